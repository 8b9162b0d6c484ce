-- What to run on the real table, and what it blocks.

CREATE FUNCTION pgdyno.runbook(sweep text)
RETURNS TABLE (subject text, "position" int, statement text, blocks text,
               seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, is_repeated boolean, short_form text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 10 AS $$
    WITH asked AS (SELECT sweep_named AS sweep FROM _pgdyno.sweep_named(runbook.sweep)),
    listed AS MATERIALIZED (SELECT lines.* FROM asked, _pgdyno.summed_lines(asked.sweep) lines),
    short AS (
        SELECT forms.*
        FROM asked, (SELECT array_agg(place) AS places, array_agg(line) AS lines FROM listed GROUP BY subject) own,
             _pgdyno.short_forms(places, lines, _pgdyno.real_server((asked.sweep).id)) forms
        WHERE NOT EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = (asked.sweep).id))
    SELECT listed.subject, row_number() OVER (ORDER BY listed.place)::int, (listed.line).statement,
           (listed.line).blocks, listed.seconds, listed.low_seconds, listed.high_seconds,
           listed.index_bytes, listed.temp_bytes, listed.wal_bytes,
           ((listed.line).kind = 'preamble'
            AND listed.subject <> first_value(listed.subject) OVER (ORDER BY listed.place)) IS TRUE,
           short.short_form
    FROM listed LEFT JOIN short USING (place)
    WHERE (listed.line).kind <> 'psql'
    ORDER BY listed.place
$$;
COMMENT ON FUNCTION pgdyno.runbook IS
    'The statements for the real table, to run one by one in one session: what each blocks, and each build''s figures.';

CREATE FUNCTION pgdyno.script(sweep text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    asked          _pgdyno.sweep := _pgdyno.sweep_named(sweep);
    has_written    boolean; -- statements of the user's
    why_none       text;
    statements     text;
    scripted       text[];
    left_out       text;
    warnings       text;
    is_generated   boolean := EXISTS (SELECT FROM _pgdyno.source WHERE sweep_id = asked.id AND table_name IS NULL);
    has_partitions boolean;
BEGIN
    SELECT count(*) > 0, min(why_no_script) INTO has_written, why_none FROM _pgdyno.statement WHERE sweep_id = asked.id;
    SELECT string_agg(_pgdyno.psql_text(line, seconds), E'\n' ORDER BY place), array_agg(DISTINCT subject)
    INTO statements, scripted
    FROM (SELECT *, first_value(subject) OVER (ORDER BY place) AS first_subject FROM _pgdyno.summed_lines(asked)) listed
    WHERE ((line).kind = 'preamble' AND subject <> first_subject) IS NOT TRUE;
    IF statements IS NULL OR has_written AND asked.state <> 'done' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('sweep "%s" has no script', sweep), HINT = 'Its report says why.';
    ELSIF why_none IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('sweep "%s" has no script, since %s', sweep, why_none),
            HINT = 'Run your own file, with the settings of the report.';
    END IF;
    SELECT string_agg(format(E'-- %s is left out: the report says why.\n', _pgdyno.identifier(name)), '' ORDER BY id)
    INTO left_out FROM _pgdyno.subject
    WHERE sweep_id = asked.id AND name <> ALL (scripted) AND build_id IS NULL;
    SELECT string_agg('-- ' || regexp_replace(concat_ws(': ', 'Warning', found.subject, found.message),
                                              _pgdyno.unprintable() || '|\n', ' ', 'g') || E'\n', '')
    INTO warnings FROM _pgdyno.findings(asked.id) found WHERE _pgdyno.concern_of(found.code) = 'real build';
    SELECT bool_or(position > 0) INTO has_partitions
    FROM _pgdyno.real_index JOIN _pgdyno.subject ON subject.id = subject_id
    WHERE sweep_id = asked.id AND name = ANY (scripted);
    RETURN concat(
        format(E'-- From the pgdyno sweep %s, measured on PostgreSQL %s.\n',
               _pgdyno.identifier(sweep), (_pgdyno.target_server(asked.id)).version),
        CASE WHEN _pgdyno.has_own_source(asked)
             THEN format(E'-- It is for the source, with PostgreSQL %s, or for the primary if that is a standby.\n',
                         (_pgdyno.real_server(asked.id)).version) END,
        CASE WHEN NOT is_generated
             THEN E'-- Run it with psql -f, as the table''s owner, and not in a transaction.\n'
             ELSE E'-- The rows were generated, so put your own table and column in.\n' END,
        CASE WHEN NOT is_generated THEN format(E'-- To follow it: %s\n', _pgdyno.watch_command(asked)) END,
        CASE WHEN has_written
             THEN E'-- It is the whole migration, and does not tell your migration tool that it has run.\n'
             WHEN NOT is_generated THEN E'-- If it stops, as at a lock timeout, run it again.\n' END,
        (SELECT E'-- A concurrent build stands outside its transaction, and stays if that fails.\n'
         FROM _pgdyno.statement WHERE sweep_id = asked.id AND moved IS NOT NULL LIMIT 1),
        (SELECT E'-- A constraint is validated after its transaction, which stays if that fails.\n'
         FROM _pgdyno.safe_step WHERE sweep_id = asked.id AND is_after LIMIT 1),
        CASE WHEN has_partitions
             THEN E'-- If partitions were added or dropped since the rehearsal, rehearse again.\n' END,
        left_out,
        warnings,
        _pgdyno.for_psql(statements));
END $$;
COMMENT ON FUNCTION pgdyno.script IS
    'The runbook as a script for psql -f, with comments on what each statement blocks.';
