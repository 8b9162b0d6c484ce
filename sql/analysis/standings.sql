-- How candidates' trials are compared. The machine drifts between rounds, so times are
-- compared within a round: ln(seconds) = candidate + round + noise. docs/method.md explains the rules.

-- Half the width of a 95% interval for the difference of two candidates' scores. The series is
-- Student's t; 1.05 is the price of trimming.
CREATE OR REPLACE FUNCTION _pgdyno.margin(p_noise float8, p_freedom int, p_n int, p_other_n int) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT (1.96 + 2.372 / f + 2.823 / f ^ 2 + 2.556 / f ^ 3 + 3 / f ^ 4) * 1.05 * p_noise * sqrt(1.0 / p_n + 1.0 / p_other_n)
    FROM (SELECT nullif(p_freedom, 0)::float8) v (f)
$$;

CREATE OR REPLACE FUNCTION _pgdyno.log_tolerance(p_subject_id bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT ln(1 + s.tolerance::float8 / 100) FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id WHERE j.id = p_subject_id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.other_settings(p_settings jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$ SELECT p_settings - '{maintenance_work_mem,max_parallel_maintenance_workers}'::text[] $$;

-- A row for each candidate that has times and has not failed. cost is its preference. Once a build
-- fits, more memory changes nothing: candidates that differ in nothing else do the same build, which is
-- named by the preferred one.
CREATE OR REPLACE FUNCTION _pgdyno.contenders(p_subject_id bigint)
RETURNS TABLE (candidate_id bigint, cost bigint, build bigint, dropped boolean, rounds int[], seconds float8[])
LANGUAGE sql STABLE ROWS 7 AS $$
    SELECT id, cost,
           CASE WHEN fits THEN first_value(id) OVER (
               PARTITION BY fits, workers, _pgdyno.other_settings(settings) ORDER BY cost) ELSE id END,
           state = 'dropped', rounds, seconds
    FROM (SELECT c.id, c.settings, c.state, t.*, p.preference AS cost
          FROM _pgdyno.candidate c JOIN _pgdyno.preferences(p_subject_id, 1) p ON p.candidate_id = c.id, LATERAL (
              SELECT array_agg(round) AS rounds, array_agg(seconds) AS seconds, avg(workers_launched) AS workers,
                     bool_and(spilled IS FALSE) AND min(workers_launched) = max(workers_launched) AS fits
              FROM _pgdyno.trial WHERE candidate_id = c.id AND outcome = 'ok' AND round > 0 HAVING count(*) > 0) t
          WHERE c.subject_id = p_subject_id AND c.state IN ('active', 'dropped')) ranked
$$;

-- The contenders, each with the figures of its build: n trials; gap, the logarithm of its ratio to
-- the fastest; and margin, the uncertainty of that.
CREATE OR REPLACE FUNCTION _pgdyno.standings(p_subject_id bigint)
RETURNS TABLE (candidate_id bigint, cost bigint, build bigint, rounds int, n int, gap float8, margin float8, too_slow boolean,
               noise float8, freedom int)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 7 AS $$
#variable_conflict use_column
DECLARE
    tolerance float8 := _pgdyno.log_tolerance(p_subject_id);
BEGIN
    RETURN QUERY
    WITH contender AS MATERIALIZED (SELECT * FROM _pgdyno.contenders(p_subject_id)),
    timed AS (
        SELECT c.build, t.round, ln(t.seconds) AS y, cardinality(c.rounds) = max(cardinality(c.rounds)) OVER () AS ran_throughout
        FROM contender c, unnest(c.rounds, c.seconds) t (round, seconds)),
    -- A first idea of each round's level, from the candidates that ran in all of them; then a better
    -- one, from how far everyone in the round was from their usual place.
    levelled AS (SELECT *, y - avg(y) FILTER (WHERE ran_throughout) OVER (PARTITION BY round) AS above FROM timed),
    usual AS (SELECT *, avg(above) OVER (PARTITION BY build) AS usually FROM levelled),
    paired AS (SELECT build, y - avg(y - usually) OVER (PARTITION BY round) AS y FROM usual),
    ranked AS (SELECT *, row_number() OVER (PARTITION BY build ORDER BY y) AS place, count(*) OVER (PARTITION BY build) AS n FROM paired),
    scores AS (
        SELECT build, n::int, avg(y) FILTER (WHERE place > (n + 2) / 5 AND place <= n - (n + 2) / 5) AS score, var_pop(y) * n AS squares
        FROM ranked GROUP BY build, n),
    spread AS (
        SELECT f.freedom, sqrt(f.squares / nullif(f.freedom, 0)) AS noise
        FROM (SELECT sum(squares) AS squares, greatest(0, sum(n) - count(*) - (SELECT count(DISTINCT round) FROM timed) + 1)::int AS freedom FROM scores) f),
    leader AS (SELECT score, n FROM scores ORDER BY score LIMIT 1)
    SELECT c.candidate_id, c.cost, c.build, cardinality(c.rounds), s.n, s.score - leader.score, m.margin,
           c.dropped OR coalesce(s.score - leader.score - m.margin > tolerance, false), spread.noise, spread.freedom
    FROM scores s JOIN contender c USING (build), leader, spread, _pgdyno.margin(spread.noise, spread.freedom, s.n, leader.n) m (margin);
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.measured_standings(p_subject_id bigint) RETURNS _pgdyno.standing[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(candidate.id, measured.cost, preferred.needs_option, measured.build, measured.gap,
                         _pgdyno.margin(measured.noise, measured.freedom, measured.n, measured.n) / sqrt(2),
                         measured.rounds, candidate.state = 'dropped', NULL)::_pgdyno.standing)
    FROM _pgdyno.standings(p_subject_id) measured
    JOIN _pgdyno.preferences(p_subject_id, 1) preferred USING (candidate_id)
    JOIN _pgdyno.candidate ON candidate.id = measured.candidate_id
$$;
