-- A migration, statement by statement.

CREATE FUNCTION pgdyno.statements(sweep text)
RETURNS TABLE ("position" int, file text, line int, place text, statement text, state text, note text,
               may_scan boolean, subjects text[], blocks text,
               seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, work text[], locks text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off
ROWS 10 AS $$
    WITH asked AS MATERIALIZED (SELECT * FROM _pgdyno.sweep_named(sweep)),
    built AS (
        SELECT written_at, array_agg(subject.name ORDER BY subject.id) AS subjects,
               _pgdyno.most_blocking(array_agg(blocks)) AS blocks,
               min(_pgdyno.why_unanswered(subject)) FILTER (WHERE seconds IS NULL) AS trouble,
               sum(seconds) AS seconds, sum(low_seconds) AS low_seconds, sum(high_seconds) AS high_seconds,
               sum(index_bytes) AS index_bytes, max(temp_bytes) AS temp_bytes, sum(wal_bytes) AS wal_bytes
        FROM (SELECT written_at, subject AS name, _pgdyno.most_blocking(array_agg((line).blocks)) AS blocks,
                     sum(seconds) AS seconds, sum(low_seconds) AS low_seconds, sum(high_seconds) AS high_seconds,
                     sum(index_bytes) AS index_bytes, max(temp_bytes) AS temp_bytes, sum(wal_bytes) AS wal_bytes
              FROM _pgdyno.migration_runbook(_pgdyno.sweep_named(sweep))
              WHERE (line).kind = 'build' GROUP BY written_at, subject) of_subject
        JOIN _pgdyno.subject ON (subject.sweep_id, subject.name) = ((SELECT id FROM asked), of_subject.name)
        GROUP BY written_at),
    files AS (SELECT count(DISTINCT file) FROM _pgdyno.statement WHERE sweep_id = (SELECT id FROM asked))
    SELECT position, file, line, _pgdyno.place(CASE WHEN (SELECT count > 1 FROM files) THEN file END, line), sql,
           CASE WHEN is_ignored THEN 'ignored' WHEN trouble IS NOT NULL THEN 'no_answer' ELSE state END,
           coalesce(note, trouble), may_scan, subjects, _pgdyno.most_blocking(ARRAY[built.blocks, statement.blocks]),
           seconds, low_seconds, high_seconds, index_bytes::bigint, temp_bytes, wal_bytes::bigint, work, locks
    FROM _pgdyno.statement LEFT JOIN built ON written_at = position
    WHERE sweep_id = (SELECT id FROM asked)
    ORDER BY position
$$;
COMMENT ON FUNCTION pgdyno.statements IS
    'A row for each statement of a migration: whether it was rehearsed, what it blocks, and its figures.';
