-- What to run on the real table, what it blocks, and what it takes.

CREATE FUNCTION pgdyno.runbook(sweep text)
RETURNS TABLE (subject text, "position" int, statement text, blocks text,
               seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, is_repeated boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 10 AS $$
    SELECT listed.subject, row_number() OVER (ORDER BY listed.place)::int, (listed.line).statement,
           (listed.line).blocks, listed.seconds, listed.low_seconds, listed.high_seconds,
           listed.index_bytes, listed.temp_bytes, listed.wal_bytes,
           ((listed.line).kind = 'preamble'
            AND listed.subject <> first_value(listed.subject) OVER (ORDER BY listed.place)) IS TRUE
    FROM _pgdyno.summed_lines(_pgdyno.sweep_named(sweep)) listed
    WHERE (listed.line).kind <> 'psql'
    ORDER BY listed.place
$$;
COMMENT ON FUNCTION pgdyno.runbook IS
    'The statements for the real table, to run one by one in one session: what each blocks, and each build''s figures.';

CREATE FUNCTION pgdyno.totals(sweep text)
RETURNS TABLE (subject text, blocks text, blocks_briefly text, seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, peak_bytes bigint,
               has_concurrent_form boolean, keeps_settings boolean,
               blocking_seconds float8, blocking_low_seconds float8, blocking_high_seconds float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    WITH asked AS (
        SELECT named AS sweep, _pgdyno.most_wal_kept(named.id) AS most_wal_kept FROM _pgdyno.sweep_named(sweep) named),
    -- An exclusion constraint has none.
    with_concurrent_form AS (
        SELECT name FROM asked, _pgdyno.subject
        WHERE sweep_id = (asked.sweep).id AND NOT is_concurrent
          AND NOT EXISTS (SELECT FROM _pgdyno.real_index WHERE subject_id = subject.id AND is_exclusion)
        UNION
        SELECT name FROM asked, _pgdyno.listed_index
        WHERE sweep_id = (asked.sweep).id AND NOT (asked.sweep).is_concurrent AND NOT is_exclusion),
    lines AS (
        SELECT listed.*, (line).blocks, (line).kind = 'build' AS is_build,
               CASE WHEN NOT (line).replaces THEN index_bytes ELSE 0 END AS added_bytes,
               index_bytes + coalesce(temp_bytes, 0) AS working_bytes
        FROM asked, _pgdyno.sweep_runbook(asked.sweep) WITH ORDINALITY listed),
    -- While an index is built, the new ones before it are there too.
    stacked AS (
        SELECT *, working_bytes + sum(added_bytes) OVER (PARTITION BY subject ORDER BY place) - added_bytes AS alone,
                  working_bytes + sum(added_bytes) OVER (ORDER BY place) - added_bytes AS after_others,
                  blocks <> 'nothing' AS is_blocking
        FROM lines)
    SELECT stacked.subject,
           _pgdyno.most_blocking(array_agg(blocks) FILTER (WHERE is_build)),
           _pgdyno.most_blocking(array_agg(blocks) FILTER (WHERE NOT is_build)),
           coalesce(sum(seconds), 0), coalesce(sum(low_seconds), 0), coalesce(sum(high_seconds), 0),
           sum(stacked.index_bytes)::bigint, max(stacked.temp_bytes), sum(wal_bytes)::bigint,
           (CASE WHEN stacked.subject IS NULL THEN max(after_others) ELSE max(alone) END
            + least(sum(wal_bytes), min(asked.most_wal_kept)))::bigint,
           count(with_concurrent_form.name) > 0,
           bool_and(keeps_settings) IS NOT FALSE,
           coalesce(sum(seconds) FILTER (WHERE is_blocking), 0),
           coalesce(sum(low_seconds) FILTER (WHERE is_blocking), 0),
           coalesce(sum(high_seconds) FILTER (WHERE is_blocking), 0)
    FROM asked, stacked LEFT JOIN with_concurrent_form ON with_concurrent_form.name = stacked.subject
    GROUP BY ROLLUP (stacked.subject)
    -- A migration's other statements count only in the sum, and a build with no answer has no row.
    HAVING CASE GROUPING(stacked.subject) WHEN 1 THEN count(*) > 0
                                          ELSE stacked.subject IS NOT NULL AND count(keeps_settings) > 0 END
    ORDER BY stacked.subject IS NULL, min(place), min(ordinality)
$$;
COMMENT ON FUNCTION pgdyno.totals IS
    'The runbook in sum: a row for each subject, and one with NULL for all. peak_bytes is the disk that it needs.';

CREATE FUNCTION _pgdyno.psql_text(p_line _pgdyno.runbook_line, p_seconds float8) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    comment text := concat_ws(' ', p_line.purpose, CASE
        WHEN p_line.kind = 'written' THEN NULL
        WHEN p_line.kind = 'build' AND p_seconds IS NULL THEN format('Blocks %s. It has no time.', p_line.blocks)
        WHEN p_line.kind = 'build'
            THEN format('Blocks %s. Takes about %s.', p_line.blocks, _pgdyno.seconds(greatest(p_seconds, 0.001)))
        WHEN p_line.kind = 'check' THEN 'Fails unless the index is valid. Blocks nothing.'
        WHEN p_line.blocks <> 'nothing' THEN format('Blocks %s for a moment.', p_line.blocks)
        WHEN p_line.kind IN ('step', 'psql') THEN 'Blocks nothing.' END);
    text    text := concat(E'\n-- ' || nullif(comment, '') || E'\n', p_line.statement);
BEGIN
    IF p_line.done_if IS NULL THEN
        RETURN text;
    END IF;
    RETURN concat_ws(E'\n', E'\n' || p_line.done_if || ' \gset', '\if :pgdyno_done',
                     '\echo Skipping an index that was rebuilt after the rehearsal.', '\else' || text, '\endif');
END $$;

CREATE FUNCTION _pgdyno.for_psql(p_statements text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT concat(E'\\set ON_ERROR_STOP on\n\\set AUTOCOMMIT on\n',
                  CASE WHEN p_statements ~ '[^\x01-\x7f]' THEN E'\\encoding UTF8\n' END, p_statements, E'\n')
$$;

CREATE FUNCTION pgdyno.script(sweep text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    asked          _pgdyno.sweep := _pgdyno.sweep_named(sweep);
    statements     text;
    scripted       text[];
    left_out       text;
    warnings       text;
    is_repeatable  boolean;
    has_partitions boolean;
BEGIN
    SELECT string_agg(_pgdyno.psql_text(line, seconds), E'\n' ORDER BY place), array_agg(DISTINCT subject)
    INTO statements, scripted
    FROM (SELECT *, first_value(subject) OVER (ORDER BY place) AS first_subject FROM _pgdyno.summed_lines(asked)) listed
    WHERE (line).kind <> 'preamble' OR subject = first_subject OR asked.is_migration;
    IF statements IS NULL OR asked.is_migration AND asked.state <> 'done' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('sweep "%s" has no script', sweep), HINT = 'Its report says why.';
    ELSIF EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = asked.id AND sql ~* '^copy\M.*\mfrom\s+stdin\M') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('sweep "%s" has no script, since pgdyno keeps no rows of a COPY', sweep),
            HINT = 'Run your own file, with the settings of the report.';
    END IF;
    SELECT string_agg(format(E'-- %s is left out: the report says why.\n', _pgdyno.identifier(name)), '' ORDER BY id)
    INTO left_out FROM _pgdyno.subject
    WHERE sweep_id = asked.id AND name <> ALL (scripted) AND NOT asked.is_migration;
    SELECT string_agg('-- ' || regexp_replace(concat_ws(': ', 'Warning', found.subject, found.message),
                                              _pgdyno.unprintable() || '|\n', ' ', 'g') || E'\n', '')
    INTO warnings FROM _pgdyno.findings(asked.id) found WHERE _pgdyno.concern_of(found.code) = 'real build';
    SELECT count(*) > 0, bool_or(position > 0) INTO is_repeatable, has_partitions
    FROM _pgdyno.real_index JOIN _pgdyno.subject ON subject.id = subject_id
    WHERE sweep_id = asked.id AND name = ANY (scripted);
    RETURN concat(
        format(E'-- From the pgdyno sweep %s, measured on PostgreSQL %s.\n',
               _pgdyno.identifier(sweep), (_pgdyno.target_server(asked.id)).version),
        CASE WHEN _pgdyno.has_own_source(asked)
             THEN format(E'-- It is for the source, with PostgreSQL %s, or for the primary if that is a standby.\n',
                         (_pgdyno.real_server(asked.id)).version) END,
        CASE WHEN _pgdyno.is_rehearsal(asked)
             THEN E'-- Run it with psql -f, as the table''s owner, and not in a transaction.\n'
             ELSE E'-- The rows were generated, so put your own table and column in.\n' END,
        CASE WHEN asked.is_migration
             THEN E'-- It is the whole migration, and does not tell your migration tool that it has run.\n'
             WHEN is_repeatable OR _pgdyno.is_listing(asked)
             THEN E'-- If it stops, as at a lock timeout, run it again.\n' END,
        CASE WHEN has_partitions
             THEN E'-- If partitions were added or dropped since the rehearsal, rehearse again.\n' END,
        left_out,
        warnings,
        _pgdyno.for_psql(statements));
END $$;
COMMENT ON FUNCTION pgdyno.script IS
    'The runbook as a script for psql -f, with comments on what each statement blocks.';
