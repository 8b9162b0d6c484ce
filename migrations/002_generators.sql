-- The data generators. Each returns the text of a query that needs nothing installed, so that it
-- runs on any target. They are a migration because a seed must give the same rows in every release.
--
-- A table is a walk over numbered slots. A slot yields at most one ordinal from 1 to rows, by
-- arithmetic alone, so any range of slots can be made by itself and in constant memory.

CREATE TYPE _pgdyno.recipe AS (rows bigint, ordering text, key text, distinct_keys bigint, seed bigint);

-- 60 bits that depend on the seed and the purpose alone.
CREATE FUNCTION _pgdyno.seeded(p_seed bigint, p_purpose text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT ('x' || left(md5(p_seed || ':' || p_purpose), 15))::bit(60)::bigint
$$;

CREATE FUNCTION _pgdyno.bits_for(p_count bigint) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT min(bits) FROM generate_series(1, 62) bits WHERE 1::bigint << bits >= p_count
$$;

CREATE FUNCTION _pgdyno.slots(p_recipe _pgdyno.recipe) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_recipe.ordering WHEN 'random' THEN 1::bigint << _pgdyno.bits_for(p_recipe.rows)
                                  ELSE p_recipe.rows END
$$;

-- Multiplying by an odd number and folding the high half into the low are both one-to-one on
-- n-bit numbers. Three such rounds shuffle 0..2^n-1, and leaving out what is too large leaves an
-- exact permutation of any count. OFFSET 0 keeps the planner from computing a round twice.
CREATE FUNCTION _pgdyno.shuffle_query(p_recipe _pgdyno.recipe, p_slots text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    bits  int := _pgdyno.bits_for(p_recipe.rows);
    fold  text := format('(x # (x >> %s))', (bits + 1) / 2);
    mixed text := p_slots;
    query text;
BEGIN
    FOR round IN 1..3 LOOP
        -- Factors of 26 bits keep the product of a 36-bit slot within bigint.
        query := format('SELECT (%s * %s + %s) & %s AS x %s OFFSET 0',
            mixed,
            (_pgdyno.seeded(p_recipe.seed, 'factor ' || round) & 67108863) | 33554433,
            _pgdyno.seeded(p_recipe.seed, 'offset ' || round),
            (1::bigint << bits) - 1,
            'FROM (' || query || ') r');
        mixed := fold;
    END LOOP;
    RETURN format('SELECT %s + 1 AS v FROM (%s) r', fold, query)
        || CASE WHEN p_recipe.rows < 1::bigint << bits THEN format(' WHERE %s < %s', fold, p_recipe.rows) ELSE '' END;
END $$;

-- Every hundredth row changes places with another such row, far away.
CREATE FUNCTION _pgdyno.scatter_query(p_recipe _pgdyno.recipe, p_slots text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    movers bigint := (p_recipe.rows + 99) / 100;
    stride bigint := greatest(1, (movers * 0.618)::bigint);
BEGIN
    WHILE gcd(stride, movers) <> 1 LOOP
        stride := stride + 1;
    END LOOP;
    RETURN format(
        'SELECT CASE WHEN x %% 100 = 0 THEN (x / 100 * %s + %s) %% %s * 100 ELSE x END + 1 AS v FROM (SELECT %s AS x) r',
        stride, _pgdyno.seeded(p_recipe.seed, 'scatter') % movers, movers, p_slots);
END $$;

-- A key that rises strictly with v, so that an ordering means the same for every type.
CREATE FUNCTION _pgdyno.key_expression(p_recipe _pgdyno.recipe) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    keys bigint := coalesce(p_recipe.distinct_keys, p_recipe.rows);
    salt bigint := _pgdyno.seeded(p_recipe.seed, 'key');
    -- Spread over all 128 bits as real identifiers are, or abbreviated keys would not work.
    hex  text := format(
        'encode(int8send(((v - 1) * %1$s + (hashint8extended(v, %2$s) & 9223372036854775807) %% %1$s) << 1)'
        ' || int8send(hashint8extended(v, %2$s + 1)), ''hex'')', 9223372036854775807 / keys, salt);
    unit text := format('(hashint8extended(v, %s + %%s) & 16777215)::float8 / 16777216', salt);
BEGIN
    RETURN CASE p_recipe.key
        WHEN 'int4' THEN 'v::int4'
        WHEN 'int8' THEN 'v'
        WHEN 'uuid' THEN hex || '::uuid'
        WHEN 'text' THEN hex
        WHEN 'timestamptz' THEN 'timestamptz ''2020-01-01 00:00+00'' + v * interval ''1 second'''
        WHEN 'numeric' THEN 'v * 0.01'
        WHEN 'point' THEN format('point(v::float8 / %s, %s)', keys, format(unit, 0))
        WHEN 'int4[]' THEN format('ARRAY[v, floor(%s * 100), floor(%s * 1000), floor(%s * 10000)]::int4[]',
            format(unit, 0), format(unit, 1), format(unit, 2))
        ELSE format('ARRAY(SELECT CASE d WHEN 1 THEN v::float8 / %s ELSE %s END FROM generate_series(1, %s) d)::float4[]::%s',
            keys, format(unit, 'd'), substring(p_recipe.key FROM '\d+'), p_recipe.key)
    END;
END $$;

-- The query for the column id of the slots from p_first to p_last, both SQL expressions.
CREATE FUNCTION _pgdyno.keys_query(p_recipe _pgdyno.recipe, p_first text, p_last text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- In the select list generate_series streams; in FROM it would be stored first.
    slots text := format('generate_series((%s)::int8, (%s)::int8)', p_first, p_last);
    query text := CASE p_recipe.ordering
        WHEN 'sorted' THEN format('SELECT %s + 1 AS v', slots)
        WHEN 'reversed' THEN format('SELECT %s - %s AS v', p_recipe.rows, slots)
        WHEN 'random' THEN _pgdyno.shuffle_query(p_recipe, slots)
        WHEN 'nearly_sorted' THEN _pgdyno.scatter_query(p_recipe, slots)
    END;
BEGIN
    IF p_recipe.distinct_keys < p_recipe.rows THEN
        query := format(
            CASE WHEN p_recipe.rows::numeric * p_recipe.distinct_keys < 9e18
                THEN 'SELECT (v - 1) * %s / %s + 1 AS v FROM (%s) r'
                ELSE 'SELECT div((v - 1)::numeric * %s, %s)::int8 + 1 AS v FROM (%s) r' END,
            p_recipe.distinct_keys, p_recipe.rows, query);
    END IF;
    RETURN format('SELECT %s AS id FROM (%s) r', _pgdyno.key_expression(p_recipe), query);
END $$;

-- What every generated row has beside its key.
CREATE FUNCTION _pgdyno.filler() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'dyno' $$;
