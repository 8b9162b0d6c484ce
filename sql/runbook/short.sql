-- The short form of a runbook: what to run once, by hand, on the table as the rehearsal found it.

-- A timeout matters where the rehearsal's role has one, and for a concurrent build, which it would leave invalid.
-- The usual search_path matters for the names in an expression.
CREATE FUNCTION _pgdyno.setting_matters(p_statement text, p_build _pgdyno.runbook_line, p_server _pgdyno.server)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN lifted IS NOT NULL
                    THEN p_build.blocks = 'nothing' OR _pgdyno.server_setting(p_server, lifted) <> '0'
                WHEN p_statement = 'SET search_path = public;' THEN p_build.statement ~ '\(.*\(|\) WHERE '
                ELSE true END
    FROM substring(p_statement FROM '^SET (\w+_timeout) = 0;$') lifted
$$;

-- Of one subject's lines, by their places. It has none unless it is one build, since by hand a later step would follow
-- a failed one. That build has no IF NOT EXISTS, which would pass over the invalid index of a failed try.
CREATE FUNCTION _pgdyno.short_forms(p_places bigint[], p_lines _pgdyno.runbook_line[], p_server _pgdyno.server)
RETURNS TABLE (place bigint, short_form text) LANGUAGE sql IMMUTABLE AS $$
    WITH needed AS (
        SELECT p_places[number] AS place, p_lines[number] AS line FROM generate_subscripts(p_lines, 1) number
        WHERE NOT (p_lines[number]).is_precaution AND (p_lines[number]).kind NOT IN ('check', 'psql')),
    single AS (
        SELECT (array_agg(line) FILTER (WHERE (line).kind = 'build'))[1] AS build FROM needed
        HAVING count(*) FILTER (WHERE (line).kind = 'build') = 1
           AND every((line).kind <> 'step' OR (line).blocks = 'nothing'))
    SELECT place, CASE WHEN (line).kind <> 'build' THEN (line).statement ELSE regexp_replace(
               (line).statement, '((?:^|;\n  )CREATE (?:UNIQUE )?INDEX (?:CONCURRENTLY )?)IF NOT EXISTS ', '\1') END
    FROM needed, single WHERE _pgdyno.setting_matters((line).statement, build, p_server)
$$;
