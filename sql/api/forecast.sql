-- How long, and how much disk, at any size.

CREATE OR REPLACE FUNCTION pgdyno.forecast(sweep text, rows bigint DEFAULT NULL)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, low_seconds float8, high_seconds float8,
               temp_bytes bigint, wal_bytes bigint, index_bytes bigint, caveat text,
               candidate text, table_rows bigint, workers int, spills boolean, merge_passes int, no_spill_kb bigint,
               measured_rows bigint, check_percent numeric, measured_seconds float8, picked boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 14 AS $$
    SELECT _pgdyno.check_count('rows', rows, _pgdyno.limit_on('forecast'));
    SELECT j.name, f.settings, f.memory_kb, f.seconds, f.low_seconds, f.high_seconds, f.temp_bytes, f.wal_bytes, f.index_bytes,
           CASE WHEN f.seconds IS NOT NULL THEN f.caveat
                ELSE coalesce(j.error, CASE WHEN f.state IN ('failed', 'set_aside') THEN f.reason END, 'There is no timed build to go by.') END,
           f.label, coalesce(forecast.rows, d.rows), f.workers, f.spills, f.merge_passes, f.no_spill_kb,
           f.measured_rows, round(100 * (exp(f.miss) - 1)::numeric, 1), f.median_seconds,
           CASE WHEN f.seconds IS NOT NULL THEN f.id = f.pick END
    FROM _pgdyno.sweep_named(sweep) s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id, LATERAL (
        WITH predicted AS MATERIALIZED (SELECT * FROM _pgdyno.predictions(j.id, forecast.rows)),
        choice AS MATERIALIZED (
            SELECT pick FROM _pgdyno.choose(j, ARRAY(SELECT standing FROM predicted),
                                            coalesce(forecast.rows::float8 / greatest(1, d.rows), 1)))
        SELECT c.id, c.settings, c.memory_kb, c.label, c.state, c.reason, p.*, m.median_seconds, choice.pick
        FROM choice, _pgdyno.candidate c
        LEFT JOIN predicted p ON p.candidate_id = c.id
        LEFT JOIN _pgdyno.summaries(j.id) m ON m.candidate_id = c.id AND m.table_rows = coalesce(forecast.rows, d.rows)
        WHERE c.subject_id = j.id) f
    WHERE j.sample_of IS NULL
    ORDER BY j.id, f.id
$$;
COMMENT ON FUNCTION pgdyno.forecast IS
    'For each subject and candidate, the time and the bytes of a build on so many rows, by default the full size. Read the caveat.';
