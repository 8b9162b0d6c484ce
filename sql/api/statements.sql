-- A migration, statement by statement.

CREATE FUNCTION pgdyno.statements(sweep text)
RETURNS TABLE ("position" int, file text, line int, place text, statement text, state text, note text,
               may_scan boolean, subjects text[], blocks text,
               seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, work text[], locks text,
               table_bytes bigint, locked_rows bigint, bad_rows bigint, is_forecast boolean,
               written_blocks text, written_seconds float8, bytes_are_upper_bounds boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off
ROWS 10 AS $$
    WITH asked AS MATERIALIZED (SELECT * FROM _pgdyno.sweep_named(sweep)),
    lines AS MATERIALIZED (
        SELECT * FROM _pgdyno.migration_runbook(_pgdyno.sweep_named(sweep))
        WHERE (line).kind = 'build' OR seconds IS NOT NULL),
    figures AS (
        SELECT written_at, _pgdyno.most_blocking(array_agg((line).blocks)) AS blocks,
               sum(seconds) AS seconds, sum(low_seconds) AS low_seconds, sum(high_seconds) AS high_seconds,
               sum(index_bytes) AS index_bytes, max(temp_bytes) AS temp_bytes, sum(wal_bytes) AS wal_bytes,
               sum(table_bytes) AS table_bytes
        FROM lines GROUP BY written_at),
    built AS (
        SELECT written_at, array_agg(subject.name ORDER BY subject.id) AS subjects,
               min(_pgdyno.why_unanswered(subject)) FILTER (WHERE seconds IS NULL) AS trouble,
               bool_or(_pgdyno.rests_on_samples(subject.id)) AS is_forecast
        FROM (SELECT written_at, subject AS name, sum(seconds) AS seconds FROM lines GROUP BY written_at, subject) each
        JOIN _pgdyno.subject ON (subject.sweep_id, subject.name) = ((SELECT id FROM asked), each.name)
        GROUP BY written_at),
    files AS (SELECT count(DISTINCT file) FROM _pgdyno.statement WHERE sweep_id = (SELECT id FROM asked))
    SELECT position, file, line, _pgdyno.place(CASE WHEN (SELECT count > 1 FROM files) THEN file END, line), sql,
           CASE WHEN is_ignored THEN 'ignored' WHEN trouble IS NOT NULL AND state <> 'fails' THEN 'no_answer'
                ELSE state END,
           coalesce(note, trouble), may_scan AND statement.seconds IS NULL AND written_seconds IS NULL, subjects,
           CASE WHEN was_drawn_for AND _pgdyno.has_safe_form(statement) THEN coalesce(figures.blocks, statement.blocks)
                ELSE _pgdyno.most_blocking(ARRAY[figures.blocks, statement.blocks]) END,
           figures.seconds, figures.low_seconds, figures.high_seconds, figures.index_bytes::bigint, figures.temp_bytes,
           figures.wal_bytes::bigint, work, locks, figures.table_bytes::bigint, locked_rows, bad_rows,
           CASE WHEN figures.seconds IS NOT NULL THEN statement.is_forecast IS TRUE OR built.is_forecast IS TRUE END,
           coalesce(written_blocks, statement.blocks),
           CASE WHEN NOT is_reshaped OR written_seconds IS NOT NULL THEN coalesce(written_seconds, figures.seconds) END,
           position IN (SELECT bounded.position FROM _pgdyno.bounded_sizes((SELECT id FROM asked)) bounded
                        WHERE bounded.position IS NOT NULL)
    FROM _pgdyno.statement
    LEFT JOIN figures ON figures.written_at = position
    LEFT JOIN built ON built.written_at = position
    WHERE sweep_id = (SELECT id FROM asked)
    ORDER BY position
$$;
COMMENT ON FUNCTION pgdyno.statements IS
    'A row for each statement of a migration: whether it was rehearsed, what it blocks, and its figures.';
