-- The runbook in sum.

-- The sums of the lines that have figures, but for those of a migration's statements at p_left_out. The sum of all
-- has no subject. It lacks_time if a build in it has none.
CREATE FUNCTION _pgdyno.timed_totals(p_sweep _pgdyno.sweep, p_left_out int[])
RETURNS TABLE (subject text, blocks text, blocks_briefly text, seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, peak_bytes bigint,
               has_concurrent_form boolean, keeps_settings boolean,
               blocking_seconds float8, blocking_low_seconds float8, blocking_high_seconds float8,
               lacks_time boolean)
LANGUAGE sql STABLE ROWS 3 AS $$
    -- An exclusion constraint has none.
    WITH with_concurrent_form AS (
        SELECT name FROM _pgdyno.subject
        WHERE sweep_id = p_sweep.id AND NOT is_concurrent
          AND NOT EXISTS (SELECT FROM _pgdyno.real_index WHERE subject_id = subject.id AND is_exclusion)
        UNION
        SELECT name FROM _pgdyno.listed_index
        WHERE sweep_id = p_sweep.id AND NOT p_sweep.is_concurrent AND NOT is_exclusion),
    lines AS (
        SELECT listed.*, (line).blocks, (line).kind = 'build' AS is_build,
               CASE WHEN NOT (line).replaces THEN index_bytes ELSE 0 END AS added_bytes,
               index_bytes + coalesce(temp_bytes, 0) AS working_bytes
        FROM _pgdyno.sweep_runbook(p_sweep) WITH ORDINALITY listed
        WHERE (written_at = ANY (p_left_out)) IS NOT TRUE),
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
            + least(sum(wal_bytes), _pgdyno.most_wal_kept(p_sweep.id)))::bigint,
           count(with_concurrent_form.name) > 0,
           bool_and(keeps_settings) IS NOT FALSE,
           coalesce(sum(seconds) FILTER (WHERE is_blocking), 0),
           coalesce(sum(low_seconds) FILTER (WHERE is_blocking), 0),
           coalesce(sum(high_seconds) FILTER (WHERE is_blocking), 0),
           bool_or(is_build AND seconds IS NULL)
    FROM stacked LEFT JOIN with_concurrent_form ON with_concurrent_form.name = stacked.subject
    GROUP BY ROLLUP (stacked.subject)
    -- A migration's other statements count only in the sum.
    HAVING CASE GROUPING(stacked.subject) WHEN 1 THEN count(*) > 0
                                          ELSE stacked.subject IS NOT NULL AND count(keeps_settings) > 0 END
    ORDER BY stacked.subject IS NULL, min(place), min(ordinality)
$$;

-- Untimed work is not zero, so a sum that has some is not known. Nor is it known to block nothing.
CREATE FUNCTION pgdyno.totals(sweep text)
RETURNS TABLE (subject text, blocks text, blocks_briefly text, seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint, peak_bytes bigint,
               has_concurrent_form boolean, keeps_settings boolean,
               blocking_seconds float8, blocking_low_seconds float8, blocking_high_seconds float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    WITH untimed AS MATERIALIZED (
        SELECT array_agg(blocks) AS blocks
        FROM _pgdyno.statement WHERE sweep_id = (_pgdyno.sweep_named(sweep)).id AND _pgdyno.is_untimed(statement))
    SELECT total.subject,
           CASE WHEN total.subject IS NULL AND untimed.blocks IS NOT NULL
                THEN nullif(_pgdyno.most_blocking(untimed.blocks || total.blocks), 'nothing')
                ELSE total.blocks END,
           total.blocks_briefly, known.seconds, known.low_seconds, known.high_seconds,
           total.index_bytes, known.temp_bytes, known.wal_bytes, known.peak_bytes,
           total.has_concurrent_form, total.keeps_settings,
           known.blocking_seconds, known.blocking_low_seconds, known.blocking_high_seconds
    FROM untimed
    CROSS JOIN _pgdyno.timed_totals(_pgdyno.sweep_named(sweep), '{}') WITH ORDINALITY total
    LEFT JOIN LATERAL (SELECT total.*) known
           ON NOT total.lacks_time AND (total.subject IS NOT NULL OR untimed.blocks IS NULL)
    ORDER BY total.ordinality
$$;
COMMENT ON FUNCTION pgdyno.totals IS
    'The runbook in sum: a row for each subject, and one with NULL for all. peak_bytes is the disk that it needs.';
