-- Numbers as people type them, and as PostgreSQL shows them.

-- Splits '1.5 GB' into number and unit. Both are NULL for anything else.
CREATE FUNCTION _pgdyno.split_quantity(p_text text, OUT number numeric, OUT unit text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT part[1]::numeric, lower(part[2])
    FROM regexp_match(replace(p_text, '_', ''),
                      '^[\s\u00a0]*([-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?)'
                      '[\s\u00a0]*([a-zA-Z%]*)[\s\u00a0]*$') part
$$;

-- A unit's size in bytes or milliseconds. Bytes go by 1024 in every spelling, as in PostgreSQL.
CREATE FUNCTION _pgdyno.units(OUT kind text, OUT shown text, OUT spellings text[], OUT size numeric)
RETURNS SETOF record LANGUAGE sql IMMUTABLE ROWS 11 AS $$
    VALUES ('bytes', 'B', '{b}'::text[], 1::numeric), ('bytes', 'kB', '{kb,k,kib}', 1024),
           ('bytes', 'MB', '{mb,m,mib}', 1048576), ('bytes', 'GB', '{gb,g,gib}', 1073741824),
           ('bytes', 'TB', '{tb,t,tib}', 1099511627776),
           ('time', 'us', '{us}', 0.001), ('time', 'ms', '{ms}', 1), ('time', 's', '{s}', 1000),
           ('time', 'min', '{min}', 60000), ('time', 'h', '{h}', 3600000), ('time', 'd', '{d}', 86400000)
$$;

-- What a unit of pg_settings, such as '8kB', measures, and its size.
CREATE FUNCTION _pgdyno.base_unit(p_unit text, OUT kind text, OUT size numeric)
LANGUAGE sql IMMUTABLE AS $$
    SELECT u.kind, u.size * coalesce(substring(p_unit FROM '^\d+')::numeric, 1)
    FROM _pgdyno.units() u WHERE u.shown = ltrim(p_unit, '0123456789')
$$;

-- p_text counted in p_unit, which is also what a bare number means. NULL if it cannot be read.
CREATE FUNCTION _pgdyno.read_quantity(p_text text, p_unit text) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN q.unit = '' THEN q.number ELSE
        (SELECT q.number * u.size / base.size FROM _pgdyno.units() u, _pgdyno.base_unit(p_unit) base
         WHERE u.kind = base.kind AND q.unit = ANY (u.spellings)) END
    FROM _pgdyno.split_quantity(p_text) q
$$;

-- A count of p_unit in the largest unit that leaves it whole, as SHOW has it.
CREATE FUNCTION _pgdyno.show_quantity(p_count numeric, p_unit text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        (SELECT div(p_count * base.size, u.size) || u.shown FROM _pgdyno.units() u, _pgdyno.base_unit(p_unit) base
         WHERE p_count > 0 AND u.kind = base.kind AND p_count * base.size % u.size = 0
         ORDER BY u.size DESC LIMIT 1),
        trim_scale(p_count)::text)
$$;

CREATE FUNCTION _pgdyno.kilobytes(p_memory text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT pg_size_bytes(p_memory) / 1024 $$;

-- The readers below turn the text of a flag or of a sweep file into an argument of pgdyno.sweep().

CREATE FUNCTION _pgdyno.read_count(p_argument text, p_text text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    power text[] := regexp_match(p_text, '^\s*([0-9]{1,3})\s*(?:\^|\*\*)\s*([0-9]{1,3})\s*$');
    count numeric;
BEGIN
    SELECT coalesce(power[1]::numeric ^ power[2]::numeric,
                    q.number * CASE WHEN q.unit = '' THEN 1 WHEN q.unit = 'k' THEN 1e3 WHEN q.unit = 'm' THEN 1e6
                                    WHEN q.unit IN ('g', 'b') THEN 1e9 END)
    INTO count
    FROM _pgdyno.split_quantity(
        CASE WHEN p_text ~ '^\s*[0-9]{1,3}(,[0-9]{3})+\s*$' THEN replace(p_text, ',', '') ELSE p_text END) q;
    -- 5.000 is five to some and five thousand to others.
    IF count IS NULL OR count <> trunc(count) OR p_text ~ '^\s*[0-9]+\.[0-9]{3}\s*$' THEN
        PERFORM _pgdyno.refuse(format('%s is "%s", which is not a whole number', p_argument, p_text),
                               'Write it like 5000000, 5_000_000, 5M, 5e6 or 2^29.');
    ELSIF abs(count) > 9223372036854775807 THEN
        PERFORM _pgdyno.refuse(format('%s is %s, which is out of range', p_argument, p_text), 'Give a smaller number.');
    END IF;
    RETURN count::bigint;
END $$;

CREATE FUNCTION _pgdyno.read_percent(p_argument text, p_text text) RETURNS numeric
LANGUAGE plpgsql AS $$
DECLARE
    percent numeric := (SELECT q.number FROM _pgdyno.split_quantity(p_text) q WHERE q.unit IN ('', '%'));
BEGIN
    IF percent IS NULL THEN
        PERFORM _pgdyno.refuse(format('%s is "%s", which is not a percentage', p_argument, p_text),
                               'Write it like 5 or 2.5%.');
    END IF;
    RETURN percent;
END $$;

CREATE FUNCTION _pgdyno.read_fraction(p_argument text, p_text text) RETURNS numeric
LANGUAGE plpgsql AS $$
DECLARE
    fraction numeric := (SELECT trim_scale(q.number / CASE q.unit WHEN '%' THEN 100 ELSE 1 END)
                         FROM _pgdyno.split_quantity(p_text) q WHERE q.unit IN ('', '%'));
BEGIN
    IF fraction IS NULL THEN
        PERFORM _pgdyno.refuse(format('%s is "%s", which is not a fraction', p_argument, p_text),
                               'Write it like 0.95 or 95%.');
    END IF;
    RETURN fraction;
END $$;

CREATE FUNCTION _pgdyno.read_interval(p_argument text, p_text text) RETURNS interval
LANGUAGE plpgsql AS $$
BEGIN
    RETURN p_text::interval;
EXCEPTION WHEN data_exception THEN
    PERFORM _pgdyno.refuse(format('%s is "%s", which is not a length of time', p_argument, p_text),
                           'Write it like 90s, 10m or 2h30m.');
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.read_boolean(p_argument text, p_text text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN p_text::boolean;
EXCEPTION WHEN data_exception THEN
    PERFORM _pgdyno.refuse(format('%s is "%s", which is neither true nor false', p_argument, p_text),
                           'Write true or false.');
    RETURN NULL;
END $$;

-- Checked here too, since a number past the limit may not fit the argument's type.
CREATE FUNCTION _pgdyno.read_rounds(p_text text) RETURNS int
LANGUAGE sql AS $$
    SELECT _pgdyno.check_count('rounds', _pgdyno.read_count('rounds', p_text), _pgdyno.limit_on('rounds'));
    SELECT _pgdyno.read_count('rounds', p_text)::int;
$$;

-- The share of p_rows that "sample" allows: 5%, 1/8, 0.05 or a count of rows.
CREATE FUNCTION _pgdyno.read_sample(p_text text, p_rows bigint) RETURNS float8
LANGUAGE plpgsql STRICT AS $$
DECLARE
    fraction numeric[] := regexp_match(p_text, '^\s*([0-9]{1,12})\s*/\s*([1-9][0-9]{0,11})\s*$');
    share    numeric := coalesce(fraction[1] / fraction[2], (
        SELECT CASE WHEN unit = '%' THEN number / 100 WHEN unit = '' AND number < 1 THEN number END
        FROM _pgdyno.split_quantity(p_text)));
BEGIN
    IF share IS NULL THEN
        BEGIN
            share := least(1, _pgdyno.read_count('sample', p_text)::numeric / greatest(1, p_rows));
        EXCEPTION WHEN invalid_parameter_value THEN
            share := NULL;
        END;
    END IF;
    IF (share >= 1e-12 AND share <= 1) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(format('sample is "%s", which is not a part of a table', p_text),
                               'Write auto, a share above 0 and up to 100%, like 5% or 1/8, '
                               'or a number of rows, like 2M.');
    END IF;
    RETURN share;
END $$;

CREATE FUNCTION _pgdyno.log2(p_value float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT ln(p_value) / ln(2::float8) $$;
