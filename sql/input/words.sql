-- Figures as they stand in messages.

CREATE FUNCTION _pgdyno.plural(p_count bigint, p_noun text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_count || ' ' || p_noun || CASE WHEN p_count = 1 THEN '' WHEN p_noun LIKE '%s' THEN 'es' ELSE 's' END
$$;

CREATE FUNCTION _pgdyno.grouped(p_count bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT regexp_replace(p_count::text, '(?<=\d)(?=(\d{3})+$)', ',', 'g') $$;

-- About three digits, which is more than the noise leaves.
CREATE FUNCTION _pgdyno.seconds(p_seconds float8) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    unit  text := CASE WHEN p_seconds >= 7200 THEN 'h' WHEN p_seconds >= 600 THEN 'min' ELSE 's' END;
    count numeric := p_seconds / CASE unit WHEN 'h' THEN 3600 WHEN 'min' THEN 60 ELSE 1 END;
BEGIN
    RETURN round(count, least(3, greatest(0, 2 - floor(log(greatest(count, 0.001)))))::int) || ' ' || unit;
END $$;

CREATE FUNCTION _pgdyno.size(p_bytes numeric) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT trim_scale(round(p_bytes / unit.size, (p_bytes / unit.size < 100)::int)) || unit.shown
    FROM _pgdyno.units() unit
    WHERE unit.kind = 'bytes' AND unit.size <= greatest(p_bytes, 1)
    ORDER BY unit.size DESC LIMIT 1
$$;

CREATE FUNCTION _pgdyno.percent(p_share float8) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT round(100 * p_share::numeric) || '%' $$;

-- 'SQLSTATE 23502 (a NULL in a column that is NOT NULL)', for the errors that rows most often cause.
CREATE FUNCTION _pgdyno.condition_name(p_code text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT concat('SQLSTATE ', p_code, ' (' || CASE
        WHEN p_code = '23502' THEN 'a NULL in a column that is NOT NULL'
        WHEN p_code = '23503' THEN 'a violated foreign key'
        WHEN p_code = '23505' THEN 'a duplicate key'
        WHEN p_code = '23514' THEN 'a failed check'
        WHEN p_code = '23P01' THEN 'a conflict in an exclusion constraint'
        WHEN p_code = '54000' THEN 'a value that is too large'
        WHEN p_code = '21000' THEN 'more than one row where one was expected'
        WHEN p_code = '22012' THEN 'a division by zero'
        WHEN p_code IN ('22001', '22003') THEN 'a value that is too long or out of range'
        WHEN p_code LIKE '22%' THEN 'an invalid value'
        WHEN p_code = 'P0001' THEN 'an exception in its code' END || ')')
$$;
