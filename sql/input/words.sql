-- Figures as they stand in messages.

CREATE OR REPLACE FUNCTION _pgdyno.plural(p_count bigint, p_noun text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_count || ' ' || p_noun || CASE WHEN p_count = 1 THEN '' WHEN p_noun LIKE '%s' THEN 'es' ELSE 's' END
$$;

CREATE OR REPLACE FUNCTION _pgdyno.grouped(p_count bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT regexp_replace(p_count::text, '(?<=\d)(?=(\d{3})+$)', ',', 'g') $$;

-- About three digits, which is more than the noise leaves.
CREATE OR REPLACE FUNCTION _pgdyno.seconds(p_seconds float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT round((p_seconds / size)::numeric, least(3, greatest(0, 2 - floor(log(p_seconds / size))))::int) || unit
    FROM (VALUES (0, 1, ' s'), (600, 60, ' min'), (7200, 3600, ' h')) u (least, size, unit) WHERE p_seconds >= u.least ORDER BY size DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION _pgdyno.size(p_bytes numeric) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT trim_scale(round(p_bytes / u.size, (p_bytes / u.size < 100)::int)) || u.shown
    FROM _pgdyno.units() u WHERE u.kind = 'bytes' AND u.size <= greatest(p_bytes, 1) ORDER BY u.size DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION _pgdyno.percent(p_share float8) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT round(100 * p_share::numeric) || '%' $$;
