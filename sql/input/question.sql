-- A sweep's arguments: presets, defaults, and the checks that need no target.

CREATE FUNCTION _pgdyno.checked_recipe(p_recipe _pgdyno.recipe) RETURNS _pgdyno.recipe
LANGUAGE plpgsql AS $$
DECLARE
    orderings constant text[] := '{sorted,random,reversed,nearly_sorted}';
    keys      constant text[] := '{int4,int8,uuid,text,timestamptz,numeric,point,int4[]}';
    key       text := lower(regexp_replace(coalesce(p_recipe.key, 'int4'), '\s', '', 'g'));
    ordering  text := translate(lower(btrim(p_recipe.ordering)), '- ', '__');
BEGIN
    p_recipe.rows := coalesce(p_recipe.rows, 1000000);
    p_recipe.seed := coalesce(p_recipe.seed, floor(random() * 1e9)::bigint);
    PERFORM _pgdyno.check_count('rows', p_recipe.rows, _pgdyno.limit_on('rows'));
    PERFORM _pgdyno.check_count('distinct_keys', p_recipe.distinct_keys, p_recipe.rows);

    IF (ordering = ANY (orderings)) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(format('there is no ordering "%s"', p_recipe.ordering),
                               format('Choose from %s.', array_to_string(orderings, ', ')));
    END IF;
    key := regexp_replace(regexp_replace(key, '^(int|integer)(?=$|\[)', 'int4'), '^bigint$', 'int8');
    IF key <> ALL (keys)
       AND coalesce(substring(key FROM '^vector\(([1-9][0-9]{0,4})\)$')::int, 0) NOT BETWEEN 1 AND 16000 THEN
        PERFORM _pgdyno.refuse(format('there is no key type "%s"', p_recipe.key),
            format('Choose from %s, or vector(N) with N up to 16000.', array_to_string(keys, ', ')));
    ELSIF key IN ('int4', 'int4[]') AND coalesce(p_recipe.distinct_keys, p_recipe.rows) > 2147483647 THEN
        PERFORM _pgdyno.refuse(
            format('%s distinct keys do not fit into %s', coalesce(p_recipe.distinct_keys, p_recipe.rows), key),
            'Use the key int8, or at most 2147483647 distinct_keys.');
    END IF;
    p_recipe.key := key;
    p_recipe.ordering := ordering;
    RETURN p_recipe;
END $$;

CREATE FUNCTION _pgdyno.recipe_of(p_sweep _pgdyno.sweep, p_ordering text) RETURNS _pgdyno.recipe
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(p_sweep.rows, p_ordering, p_sweep.key, p_sweep.distinct_keys, p_sweep.seed)::_pgdyno.recipe
$$;

CREATE FUNCTION _pgdyno.is_rehearsal(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT num_nonnulls(p_sweep.index_name, p_sweep.indexes_of, p_sweep.ddl) > 0 $$;

CREATE FUNCTION _pgdyno.describes_generated_rows(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT num_nonnulls(p_sweep.rows, p_sweep.ordering, p_sweep.key, p_sweep.distinct_keys, p_sweep.definition) > 0
$$;

-- pgdyno chooses the samples, and spends as few builds as it can.
CREATE FUNCTION _pgdyno.is_auto(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (lower(p_sweep.sample) = 'auto') IS TRUE $$;

-- Those that the sweep varies or fixes.
CREATE FUNCTION _pgdyno.named_settings(p_sweep _pgdyno.sweep) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$ SELECT jsonb_object_keys(coalesce(p_sweep.vary, '{}') || p_sweep.settings) $$;

CREATE FUNCTION _pgdyno.with_preset(p_sweep _pgdyno.sweep, p_preset text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    preset text := lower(btrim(p_preset));
    given  text[] := ARRAY(SELECT lower(btrim(name)) FROM _pgdyno.named_settings(p_sweep) name);
BEGIN
    -- A sweep that names no data and nothing to vary is the classic experiment in small.
    IF preset IS NULL AND NOT _pgdyno.is_rehearsal(p_sweep)
       AND NOT _pgdyno.describes_generated_rows(p_sweep) AND p_sweep.vary IS NULL
       AND NOT _pgdyno.is_contest(p_sweep) THEN
        preset := 'quick';
    END IF;
    IF preset IS NULL THEN
        RETURN p_sweep;
    ELSIF preset NOT IN ('classic', 'quick') THEN
        PERFORM _pgdyno.refuse(format('there is no preset "%s"', p_preset), 'Choose classic or quick.');
    END IF;

    IF NOT _pgdyno.is_rehearsal(p_sweep) THEN
        p_sweep.rows := coalesce(p_sweep.rows, CASE preset WHEN 'classic' THEN 1 << 29 ELSE 1 << 19 END);
    END IF;
    IF preset = 'quick' AND p_sweep.budget IS NULL AND NOT _pgdyno.is_auto(p_sweep) THEN
        p_sweep.rounds := coalesce(p_sweep.rounds, 5);
    END IF;
    p_sweep.vary := coalesce(p_sweep.vary,
        '{"maintenance_work_mem": ["1MB", "32MB", "128MB", "512MB", "1GB", "2GB", "4GB"]}'::jsonb - given);
    p_sweep.settings := ('{"max_parallel_maintenance_workers": "0"}'::jsonb - given) || p_sweep.settings;
    RETURN p_sweep;
END $$;

-- The rows come from a table or from the generators, never both.
CREATE FUNCTION _pgdyno.with_checked_data(p_sweep _pgdyno.sweep) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.checked_recipe(_pgdyno.recipe_of(p_sweep, 'sorted'));
BEGIN
    p_sweep.seed := recipe.seed;
    IF num_nonnulls(p_sweep.index_name, p_sweep.indexes_of, p_sweep.ddl) > 1 THEN
        PERFORM _pgdyno.refuse('index, indexes_of and ddl exclude each other', 'Give one of them.');
    ELSIF _pgdyno.is_rehearsal(p_sweep) THEN
        IF _pgdyno.describes_generated_rows(p_sweep) THEN
            PERFORM _pgdyno.refuse(
                'rows, ordering, key, distinct_keys and definition describe generated rows, '
                'but this sweep copies a table',
                'Leave them out, or leave out index, indexes_of and ddl.');
        END IF;
        RETURN p_sweep;
    ELSIF p_sweep.source_name IS NOT NULL THEN
        PERFORM _pgdyno.refuse('source names the server that has a table, but this sweep generates its rows',
                               'Add index, indexes_of or ddl. The server to measure is the target.');
    END IF;

    p_sweep.rows := recipe.rows;
    p_sweep.key := recipe.key;
    p_sweep.ordering := ARRAY(
        SELECT (_pgdyno.checked_recipe(_pgdyno.recipe_of(p_sweep, o.ordering))).ordering
        FROM unnest(coalesce(p_sweep.ordering, '{sorted,random}')) WITH ORDINALITY o (ordering, place)
        GROUP BY 1 ORDER BY min(o.place));
    IF p_sweep.ordering = '{}' THEN
        PERFORM _pgdyno.refuse('ordering is an empty list', 'Name at least one, such as random.');
    END IF;
    -- A point has no btree operator class.
    p_sweep.definition := coalesce(p_sweep.definition,
                                   CASE recipe.key WHEN 'point' THEN 'gist (id)' ELSE 'btree (id)' END);
    PERFORM _pgdyno.ddl_of_definition(p_sweep.definition);
    RETURN p_sweep;
END $$;

CREATE FUNCTION _pgdyno.check_size_of_grid(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    settings     bigint := (SELECT count(*) FROM _pgdyno.named_settings(p_sweep));
    combinations numeric := 1;
    listed       jsonb;
BEGIN
    IF settings > _pgdyno.limit_on('settings') THEN
        PERFORM _pgdyno.refuse(
            format('vary and settings name %s settings, and the limit is %s', settings, _pgdyno.limit_on('settings')),
            'Leave out those that do not bear on an index build.');
    END IF;
    FOR listed IN SELECT value FROM jsonb_each(p_sweep.vary) WHERE jsonb_typeof(value) = 'array' LOOP
        combinations := combinations * greatest(1, jsonb_array_length(listed));
    END LOOP;
    IF combinations > _pgdyno.limit_on('candidates') THEN
        PERFORM _pgdyno.refuse(
            format('vary makes %s candidates, and the limit is %s', combinations, _pgdyno.limit_on('candidates')),
            'Vary fewer values, or split the sweep.');
    END IF;
END $$;

CREATE FUNCTION _pgdyno.check_object(p_argument text, p_value jsonb, p_example text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s must be a JSON object, not %s', p_argument, left(p_value::text, 80)),
                          format('Write it like %s.', p_example))
    WHERE jsonb_typeof(p_value) <> 'object'
$$;

-- statement_timeout, which enforces a limit on time, ends at 2^31 ms.
CREATE FUNCTION _pgdyno.check_time_limit(p_argument text, p_value interval) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s is %s, which is out of range', p_argument, p_value),
                          'Give a time from 1 millisecond to 24 days.')
    WHERE p_value NOT BETWEEN interval '1 ms' AND interval '24 days'
$$;

CREATE FUNCTION _pgdyno.checked_question(p_sweep _pgdyno.sweep, p_preset text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
BEGIN
    p_sweep.settings := coalesce(p_sweep.settings, '{}');
    PERFORM _pgdyno.check_object('vary', p_sweep.vary, '{"maintenance_work_mem": ["64MB", "1GB"]}');
    PERFORM _pgdyno.check_object('settings', p_sweep.settings, '{"max_parallel_maintenance_workers": 0}');
    p_sweep := _pgdyno.with_checked_data(_pgdyno.with_preset(p_sweep, p_preset));
    PERFORM _pgdyno.check_size_of_grid(p_sweep);

    PERFORM _pgdyno.check_count('rounds', p_sweep.rounds, _pgdyno.limit_on('rounds'));
    p_sweep.tolerance := coalesce(p_sweep.tolerance, 5);
    IF NOT (p_sweep.tolerance > 0 AND p_sweep.tolerance <= 100) THEN
        PERFORM _pgdyno.refuse(format('tolerance is %s, which is out of range', p_sweep.tolerance),
                               'Give a percentage above 0 and up to 100.');
    END IF;
    PERFORM _pgdyno.read_sample(p_sweep.sample, 1) WHERE NOT _pgdyno.is_auto(p_sweep);
    -- Whether a table of the user's gets samples depends on its size.
    IF p_sweep.confirm AND p_sweep.sample IS NULL AND p_sweep.budget IS NULL AND NOT _pgdyno.is_rehearsal(p_sweep) THEN
        PERFORM _pgdyno.refuse('confirm checks the answer of samples, and this sweep takes none',
                               'Add a sample, such as auto or 5%, or leave out confirm.');
    END IF;
    PERFORM _pgdyno.check_time_limit('budget', p_sweep.budget);
    PERFORM _pgdyno.check_time_limit('trial_timeout', p_sweep.trial_timeout);
    RETURN p_sweep;
END $$;

CREATE FUNCTION _pgdyno.read_size(p_argument text, p_text text) RETURNS numeric
LANGUAGE plpgsql STRICT AS $$
DECLARE
    bytes numeric := round(_pgdyno.read_quantity(p_text, 'B'));
BEGIN
    IF (bytes > 0) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(format('%s is "%s", which is not a size', p_argument, p_text),
                               'Write it like 500MB or 50GB.');
    END IF;
    RETURN bytes;
END $$;

CREATE FUNCTION _pgdyno.asks_for_cold(p_cache text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    cache text := lower(btrim(coalesce(p_cache, 'warm')));
BEGIN
    IF cache NOT IN ('warm', 'cold') THEN
        PERFORM _pgdyno.refuse(format('there is no cache "%s"', p_cache), 'Choose warm or cold.');
    END IF;
    RETURN cache = 'cold';
END $$;
