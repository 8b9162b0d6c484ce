-- The lines by which psql skips what an earlier run of a safe form has committed. A part is a transaction or a lone
-- statement. One that leaves no sign (see plan/reruns.sql) leaves a mark until the script ends. That is an empty large
-- object, which needs no schema and no privilege, and is committed with the part.

-- A new session lacks these, so what only fills them must run again.
CREATE FUNCTION _pgdyno.session_objects(p_sweep_id bigint) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT _pgdyno.unquoted(made[1])
        FROM _pgdyno.statement, regexp_match(sql,
            '(?i)(?:^prepare|\mtemp(?:orary)?\s+(?:table|view|sequence)(?:\s+if\s+not\s+exists)?|\mpg_temp\s*\.)'
            '\s*("[^"]+"|\w+)') made
        WHERE sweep_id = p_sweep_id AND made IS NOT NULL)
$$;

-- A concurrent build and the steps of a safe form tell for themselves whether they are done. The first name in a
-- statement is what it makes or changes.
CREATE FUNCTION _pgdyno.must_run_once(p_statement _pgdyno.statement, p_session_objects text[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_statement.kind = 'sql' AND p_statement.setting_name IS NULL AND NOT p_statement.is_reshaped
       AND (p_statement.transaction IS NOT NULL OR NOT _pgdyno.has_safe_form(p_statement))
       AND (p_statement.altered_tables <> '{}' OR p_statement.is_opaque
            OR p_statement.sql !~* '^(load|lock|analyze|vacuum|set|show)\M'
               AND (p_statement.command IS DISTINCT FROM 'SELECT' OR p_statement.changes_rows)
               AND (_pgdyno.unquoted(substring(p_statement.sql FROM
                       '(?i)\m(?:into|update|from|table|view|sequence|on|prepare|truncate)\s+'
                       '(?:if\s+(?:not\s+)?exists\s+)?(?:pg_temp\.)?("[^"]+"|\w+\M)'))
                    = ANY (p_session_objects)) IS NOT TRUE)
$$;

-- settings are those that a part makes for later statements. A mark follows from all statements up to its part, so a
-- new script has the same one after a later statement was mended.
CREATE FUNCTION _pgdyno.skippable_parts(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.skippable_part
LANGUAGE sql STABLE AS $$
    WITH hashed AS (
        SELECT statement, statement.*, sum(hashtextextended(sql, position)) OVER (ORDER BY position) AS hash_so_far
        FROM _pgdyno.statement WHERE sweep_id = p_sweep.id),
    parts AS (
        SELECT min(position) AS first, max(position) AS last,
               string_agg('(' || done_if || ')', E'\n  AND ' ORDER BY position) AS has_signs,
               string_agg(sql || E';\n', '' ORDER BY position)
                   FILTER (WHERE setting_name IS NOT NULL AND NOT _pgdyno.sets_locally(sql)) AS settings,
               -- A server's own counter reaches these numbers last.
               (4e9 + abs(sum(hash_so_far)) % 2e8)::bigint AS mark,
               bool_or(_pgdyno.must_run_once(statement, session_objects))
                   AND every(sql !~* '^(begin|start|set)\M.*\mread\s+only\M') AS runs_once,
               every(transaction IS NOT NULL) AS is_transaction,
               every(transaction IS NULL AND sql !~* '\mconcurrently\M'
                     AND command ~ '^(INSERT|UPDATE|DELETE|MERGE|SELECT|ALTER TABLE)') IS TRUE AS fits_transaction
        FROM hashed, _pgdyno.session_objects(p_sweep.id) session_objects
        WHERE moved IS NULL GROUP BY coalesce(transaction, position) HAVING every(kind <> 'psql')),
    -- A script of one part has nothing to skip.
    script AS (
        SELECT p_sweep.is_concurrent AND (
                   count(DISTINCT coalesce(transaction, position)) > 1 OR count(moved) > 0
                   OR EXISTS (SELECT FROM _pgdyno.safe_step WHERE sweep_id = p_sweep.id AND is_after)) AS has_marks
        FROM hashed WHERE kind = 'sql')
    SELECT first, last, coalesce(has_signs, format(
               'pg_catalog.obj_description(%s, ''pg_largeobject'') IS NOT DISTINCT FROM ''pgdyno: done''', mark)),
           settings, CASE WHEN has_signs IS NULL THEN mark END, is_transaction, has_signs IS NULL AND fits_transaction
    FROM parts, script WHERE has_signs IS NOT NULL OR runs_once AND has_marks
$$;

CREATE FUNCTION _pgdyno.skipping_line(p_part _pgdyno.skippable_part) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('psql', format(
        E'SELECT %s AS pgdyno_done \\gset\n\\if :pgdyno_done\n'
         '\\echo Skipping statements that an earlier run has committed.\n%s\\else%s',
        p_part.done_if, p_part.settings, CASE WHEN p_part.is_wrapped THEN E'\nBEGIN;' END),
        p_purpose => 'Skips the next statements if they have been run.')
$$;

CREATE FUNCTION _pgdyno.marking_line(p_part _pgdyno.skippable_part) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('psql', format(
        E'DO $do$ BEGIN PERFORM pg_catalog.lo_create(%1$s);\n'
         '  COMMENT ON LARGE OBJECT %1$s IS ''pgdyno: done''; END $do$;%2$s',
        p_part.mark, CASE WHEN p_part.is_wrapped THEN E'\nCOMMIT;' END),
        p_purpose => 'Leaves a mark until the script ends, so that a second run skips this.')
$$;

-- The session may have another role by then than the one that owns a mark.
CREATE FUNCTION _pgdyno.unmarking_lines(p_parts _pgdyno.skippable_part[]) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('psql', format(
        E'DO $do$ BEGIN PERFORM pg_catalog.set_config(''role'', pg_catalog.pg_get_userbyid(lomowner), true),\n'
         '  pg_catalog.lo_unlink(oid) FROM pg_catalog.pg_largeobject_metadata WHERE oid IN (%s); END $do$;',
        string_agg(mark::text, ', ')), p_purpose => 'Removes the script''s marks.')
    FROM unnest(p_parts) HAVING count(mark) > 0
$$;
