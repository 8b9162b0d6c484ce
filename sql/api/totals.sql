-- The runbook in sum.

-- Untimed work is not zero, so a sum that has some is not known. Nor is it known to block nothing.
CREATE FUNCTION pgdyno.totals(sweep text)
RETURNS TABLE (subject text, blocks text, blocks_briefly text, seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, peak_bytes bigint,
               has_concurrent_form boolean, keeps_settings boolean,
               blocking_seconds float8, blocking_low_seconds float8, blocking_high_seconds float8,
               table_bytes bigint, bytes_are_upper_bounds boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    WITH asked AS MATERIALIZED (SELECT named, id, is_concurrent FROM _pgdyno.sweep_named(sweep) named),
    -- An exclusion constraint has none.
    with_concurrent_form AS (
        SELECT name FROM _pgdyno.subject
        WHERE sweep_id = (SELECT id FROM asked) AND NOT is_concurrent
          AND NOT EXISTS (SELECT FROM _pgdyno.real_index WHERE subject_id = subject.id AND is_exclusion)
        UNION
        SELECT name FROM _pgdyno.listed_index
        WHERE sweep_id = (SELECT id FROM asked WHERE NOT is_concurrent) AND NOT is_exclusion),
    lines AS (
        SELECT costed, costed.*, (line).blocks, (line).kind = 'build' OR seconds IS NOT NULL AS is_build,
               row_number() OVER () AS number
        FROM _pgdyno.sweep_runbook((SELECT named FROM asked)) costed),
    total AS (
        SELECT lines.subject, min(number) AS number, bool_or(is_build AND seconds IS NULL) AS lacks_time,
               _pgdyno.most_blocking(array_agg(blocks) FILTER (WHERE is_build)) AS blocks,
               _pgdyno.most_blocking(array_agg(blocks) FILTER (WHERE NOT is_build)) AS blocks_briefly,
               coalesce(sum(seconds), 0) AS seconds,
               coalesce(sum(low_seconds), 0) AS low_seconds,
               coalesce(sum(high_seconds), 0) AS high_seconds,
               sum(index_bytes)::bigint AS index_bytes, max(temp_bytes) AS temp_bytes,
               sum(wal_bytes)::bigint AS wal_bytes, sum(table_bytes)::bigint AS table_bytes,
               nullif(_pgdyno.peak_disk((SELECT named FROM asked),
                                        _pgdyno.serial_runs(array_agg(costed) FILTER (WHERE is_build)), 1), 0) AS peak,
               count(with_concurrent_form.name) > 0 AS has_concurrent_form,
               bool_and(keeps_settings) IS NOT FALSE AS keeps_settings,
               coalesce(sum(seconds) FILTER (WHERE blocks <> 'nothing'), 0) AS blocking,
               coalesce(sum(low_seconds) FILTER (WHERE blocks <> 'nothing'), 0) AS low_blocking,
               coalesce(sum(high_seconds) FILTER (WHERE blocks <> 'nothing'), 0) AS high_blocking
        FROM lines LEFT JOIN with_concurrent_form ON with_concurrent_form.name = lines.subject
        GROUP BY ROLLUP (lines.subject)
        -- A migration's other statements count only in the sum.
        HAVING CASE GROUPING(lines.subject) WHEN 1 THEN count(*) > 0
                                            ELSE lines.subject IS NOT NULL AND count(keeps_settings) > 0 END),
    bounded AS MATERIALIZED (SELECT * FROM _pgdyno.bounded_sizes((SELECT id FROM asked))),
    untimed AS (
        SELECT array_agg(blocks) AS blocks, bool_or(state = 'no_answer' AND work IS NULL) AS has_unseen_locks
        FROM _pgdyno.statement WHERE sweep_id = (SELECT id FROM asked) AND _pgdyno.is_untimed(statement))
    SELECT total.subject,
           CASE WHEN total.subject IS NOT NULL OR untimed.blocks IS NULL THEN total.blocks
                WHEN seen_blocks = 'reads and writes' OR NOT untimed.has_unseen_locks
                THEN nullif(seen_blocks, 'nothing') END,
           total.blocks_briefly, known.seconds, known.low_seconds, known.high_seconds,
           total.index_bytes, known.temp_bytes, known.wal_bytes, known.peak,
           total.has_concurrent_form, total.keeps_settings, known.blocking, known.low_blocking, known.high_blocking,
           known.table_bytes,
           EXISTS (SELECT FROM bounded WHERE bounded.subject = total.subject OR total.subject IS NULL)
    FROM untimed CROSS JOIN total CROSS JOIN _pgdyno.most_blocking(untimed.blocks || total.blocks) seen_blocks
    LEFT JOIN LATERAL (SELECT total.*) known
           ON NOT total.lacks_time AND (total.subject IS NOT NULL OR untimed.blocks IS NULL)
    ORDER BY total.subject IS NULL, total.number
$$;
COMMENT ON FUNCTION pgdyno.totals IS
    'The runbook in sum: a row for each subject, and one with NULL for all. peak_bytes is the disk that it needs.';
