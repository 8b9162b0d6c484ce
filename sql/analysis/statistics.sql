-- Statistics of one candidate's times. They assume nothing about the distribution.

-- The narrowest pair of order statistics that holds the true median with 95% confidence: the
-- rank-th from each end. Under six values even the extremes fall short, and coverage says by how much.
CREATE FUNCTION _pgdyno.median_interval(p_n int, OUT rank int, OUT coverage float8)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    -- Binomial probabilities, by their logarithm, which cannot underflow.
    log_term float8 := p_n * ln(0.5);
    tail     float8 := exp(greatest(log_term, -700));
BEGIN
    IF p_n < 2 THEN
        RETURN;
    END IF;
    rank := 1;
    LOOP
        coverage := 1 - 2 * tail;
        log_term := log_term + ln((p_n - rank + 1)::float8 / rank);
        tail := tail + exp(greatest(log_term, -700));
        EXIT WHEN 1 - 2 * tail < 0.95;
        rank := rank + 1;
    END LOOP;
END $$;

-- An outlier lies 3.5 robust standard deviations and a tenth away from the median of five or more.
CREATE FUNCTION _pgdyno.flag_outliers(p_candidate_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    median    float8;
    deviation float8; -- the median absolute one, scaled to a normal distribution's standard deviation
    reach     float8;
BEGIN
    SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) INTO median
    FROM _pgdyno.timed_trials(p_candidate_id) HAVING count(*) >= 5;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT 1.4826 * percentile_cont(0.5) WITHIN GROUP (ORDER BY abs(seconds - median)) INTO deviation
    FROM _pgdyno.timed_trials(p_candidate_id);
    reach := greatest(0.1 * median, 3.5 * deviation);
    UPDATE _pgdyno.trial SET outlier = abs(trial.seconds - median) > reach
    FROM _pgdyno.timed_trials(p_candidate_id) timed
    WHERE trial.id = timed.id AND trial.outlier IS DISTINCT FROM (abs(trial.seconds - median) > reach);
END $$;

-- Each candidate's timed trials in one row. Evidence is the median, or for counts the commonest value.
CREATE FUNCTION _pgdyno.summaries(p_series_id bigint)
RETURNS TABLE (candidate_id bigint, table_rows bigint, n int, median_seconds float8, low_seconds float8,
               high_seconds float8, coverage float8, outliers int, workers_requested int, workers_launched int,
               spilled boolean, sort_runs int, merge_passes int, graph_full_at bigint,
               temp_bytes bigint, wal_bytes bigint, index_bytes bigint, cpu_seconds float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 7 AS $$
    SELECT candidate.id, timed.table_rows, timed.n, timed.median, timed.times[bounds.rank],
           timed.times[timed.n + 1 - bounds.rank], bounds.coverage, timed.outliers, timed.requested, timed.launched,
           timed.spilled, timed.runs, timed.passes, timed.graph_full_at,
           timed.temp, timed.wal, timed.index, timed.cpu
    FROM _pgdyno.candidate
    CROSS JOIN LATERAL (
        SELECT max(table_rows) AS table_rows,
               count(*)::int AS n,
               array_agg(seconds ORDER BY seconds) AS times,
               percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) AS median,
               count(*) FILTER (WHERE outlier)::int AS outliers,
               mode() WITHIN GROUP (ORDER BY workers_requested) AS requested,
               mode() WITHIN GROUP (ORDER BY workers_launched) AS launched,
               mode() WITHIN GROUP (ORDER BY spilled) AS spilled,
               mode() WITHIN GROUP (ORDER BY sort_runs) AS runs,
               mode() WITHIN GROUP (ORDER BY merge_passes) AS passes,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY graph_full_at) AS graph_full_at,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY temp_bytes) AS temp,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY wal_bytes) AS wal,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY index_bytes) AS index,
               percentile_cont(0.5) WITHIN GROUP (ORDER BY cpu_seconds) AS cpu
        FROM _pgdyno.timed_trials(candidate.id) HAVING count(*) > 0) timed
    CROSS JOIN _pgdyno.median_interval(timed.n) bounds
    WHERE candidate.series_id = p_series_id
$$;
