-- How the trials of a series are compared. The machine drifts between rounds, so times are
-- compared within a round: ln(seconds) = candidate + round + noise. docs/method.md explains the rules.

-- Student's t at 97.5%, by a series in the degrees of freedom.
CREATE FUNCTION _pgdyno.t_quantile(p_degrees int) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT 1.96 + 2.372 / degrees + 2.823 / degrees ^ 2 + 2.556 / degrees ^ 3 + 3 / degrees ^ 4
    FROM CAST(nullif(p_degrees, 0) AS float8) degrees
$$;

-- Half the width of a 95% interval for the difference of two trimmed means, whose standard error is 5% above that
-- of plain ones.
CREATE FUNCTION _pgdyno.margin(p_noise float8, p_degrees int, p_n int, p_other_n int) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.t_quantile(p_degrees) * 1.05 * p_noise * sqrt(1.0 / p_n + 1.0 / p_other_n)
$$;

CREATE FUNCTION _pgdyno.log_tolerance(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT ln(1 + p_sweep.tolerance::float8 / 100) $$;

-- A row for each candidate that has times and has not failed. Once a build fits, more memory changes nothing:
-- candidates that differ in nothing else do the same build, and the preferred one is the twin of them all.
CREATE FUNCTION _pgdyno.contenders(p_series_id bigint)
RETURNS TABLE (candidate_id bigint, preference bigint, needs_option boolean, twin bigint, is_dropped boolean,
               rounds int[], seconds float8[])
LANGUAGE sql STABLE ROWS 7 AS $$
    SELECT candidate.id, preferred.preference, preferred.needs_option,
           CASE WHEN timed.fits THEN first_value(candidate.id) OVER same_build ELSE candidate.id END,
           candidate.state = 'dropped', timed.rounds, timed.seconds
    FROM _pgdyno.candidate
    JOIN _pgdyno.preferences(p_series_id, 1) preferred ON preferred.candidate_id = candidate.id
    CROSS JOIN LATERAL (
        SELECT array_agg(round) AS rounds, array_agg(seconds) AS seconds, avg(workers_launched) AS workers,
               bool_and(spilled IS FALSE) AND min(workers_launched) = max(workers_launched) AS fits
        FROM _pgdyno.timed_trials(candidate.id) HAVING count(*) > 0) timed
    WHERE candidate.series_id = p_series_id AND candidate.state IN ('active', 'dropped')
    WINDOW same_build AS (PARTITION BY timed.fits, timed.workers, candidate.variant ORDER BY preferred.preference)
$$;

-- Each contender's standing. is_too_slow says that it is surely slower than the fastest by more than the tolerance,
-- and noise is the standard deviation of one trial's logarithm.
CREATE FUNCTION _pgdyno.standings(p_series_id bigint)
RETURNS TABLE (standing _pgdyno.standing, is_too_slow boolean, noise float8)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 7 AS $$
#variable_conflict use_column
DECLARE
    tolerance float8 := _pgdyno.log_tolerance(_pgdyno.sweep_of_subject((_pgdyno.get_series(p_series_id)).subject_id));
BEGIN
    RETURN QUERY
    WITH contender AS MATERIALIZED (SELECT * FROM _pgdyno.contenders(p_series_id)),
    timed AS (
        SELECT contender.twin, trial.round, ln(trial.seconds) AS log_time,
               cardinality(contender.rounds) = max(cardinality(contender.rounds)) OVER () AS ran_throughout
        FROM contender, unnest(contender.rounds, contender.seconds) trial (round, seconds)),
    -- A first idea of each round's level comes from the candidates that ran in all of them.
    levelled AS (
        SELECT *, log_time - avg(log_time) FILTER (WHERE ran_throughout) OVER (PARTITION BY round) AS above_level
        FROM timed),
    usual AS (SELECT *, avg(above_level) OVER (PARTITION BY twin) AS usually_above FROM levelled),
    -- A better one comes from how far everyone in the round was from their usual place.
    paired AS (
        SELECT twin, log_time - avg(log_time - usually_above) OVER (PARTITION BY round) AS deviation FROM usual),
    ranked AS (
        SELECT *, row_number() OVER (PARTITION BY twin ORDER BY deviation) AS place,
               count(*) OVER (PARTITION BY twin) AS n
        FROM paired),
    score AS (
        SELECT twin, n::int, var_pop(deviation) * n AS sum_of_squares,
               avg(deviation) FILTER (WHERE place > (n + 2) / 5 AND place <= n - (n + 2) / 5) AS trimmed_mean
        FROM ranked GROUP BY twin, n),
    residual AS (
        SELECT sum(sum_of_squares) AS sum_of_squares,
               greatest(0, sum(n) - count(*) - (SELECT count(DISTINCT round) FROM timed) + 1)::int AS degrees
        FROM score),
    spread AS (SELECT degrees, sqrt(sum_of_squares / nullif(degrees, 0)) AS noise FROM residual),
    fastest AS (SELECT trimmed_mean, n FROM score ORDER BY trimmed_mean LIMIT 1),
    compared AS (
        SELECT contender.*, spread.noise, score.trimmed_mean - fastest.trimmed_mean AS gap,
               _pgdyno.margin(spread.noise, spread.degrees, score.n, score.n) / sqrt(2) AS error,
               _pgdyno.margin(spread.noise, spread.degrees, score.n, fastest.n) AS margin_to_fastest
        FROM score JOIN contender USING (twin), fastest, spread)
    SELECT ROW(candidate_id, preference, needs_option, twin, gap, error, cardinality(rounds), is_dropped, NULL)
               ::_pgdyno.standing,
           is_dropped OR (gap - margin_to_fastest > tolerance) IS TRUE,
           noise
    FROM compared;
END $$;
