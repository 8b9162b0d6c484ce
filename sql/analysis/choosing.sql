-- How candidates are compared, and which is picked. The machine drifts between rounds, so times are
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

-- A row for each candidate that has times and has not failed. gap is the logarithm of its ratio to
-- the fastest, margin the uncertainty of that, and cost its rank by memory and then by workers.
CREATE OR REPLACE FUNCTION _pgdyno.standings(p_subject_id bigint)
RETURNS TABLE (candidate_id bigint, cost bigint, n int, gap float8, margin float8, too_slow boolean, noise float8, freedom int)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 7 AS $$
#variable_conflict use_column
DECLARE
    tolerance float8 := _pgdyno.log_tolerance(p_subject_id);
BEGIN
    RETURN QUERY
    WITH timed AS (
        SELECT c.id, t.round, ln(t.seconds) AS y, t.workers_launched, count(*) OVER (PARTITION BY c.id) AS n
        FROM _pgdyno.candidate c, LATERAL (SELECT * FROM _pgdyno.trial t WHERE t.candidate_id = c.id OFFSET 0) t
        WHERE c.subject_id = p_subject_id AND c.state IN ('active', 'dropped') AND t.outcome = 'ok' AND t.round > 0),
    -- A first idea of each round's level, from the candidates that ran in all of them; then a better
    -- one, from how far everyone in the round was from their usual place.
    levelled AS (SELECT *, y - avg(y) FILTER (WHERE n = (SELECT max(n) FROM timed)) OVER (PARTITION BY round) AS above FROM timed),
    usual AS (SELECT *, avg(above) OVER (PARTITION BY id) AS usually FROM levelled),
    paired AS (SELECT id, round, n, workers_launched, y - avg(y - usually) OVER (PARTITION BY round) AS y FROM usual),
    ranked AS (SELECT *, row_number() OVER (PARTITION BY id ORDER BY y) AS place FROM paired),
    scores AS (
        SELECT id, n::int, avg(y) FILTER (WHERE place > (n + 2) / 5 AND place <= n - (n + 2) / 5) AS score,
               var_pop(y) * n AS squares, avg(workers_launched) AS workers
        FROM ranked GROUP BY id, n),
    spread AS (
        SELECT f.freedom, sqrt(f.squares / nullif(f.freedom, 0)) AS noise
        FROM (SELECT sum(squares) AS squares, (sum(n) - count(*) - (SELECT count(DISTINCT round) FROM timed) + 1)::int AS freedom FROM scores) f),
    leader AS (SELECT score, n FROM scores ORDER BY score LIMIT 1)
    SELECT s.id, row_number() OVER (ORDER BY c.memory_kb, coalesce(s.workers, c.workers), c.id), s.n, s.score - leader.score, m.margin,
           c.state = 'dropped' OR coalesce(s.score - leader.score - m.margin > tolerance, false), spread.noise, spread.freedom
    FROM scores s JOIN _pgdyno.candidate c ON c.id = s.id, leader, spread,
         _pgdyno.margin(spread.noise, spread.freedom, s.n, leader.n) m (margin);
END $$;

-- The pick is the cheapest candidate within the tolerance of the fastest. A rival is one that could
-- still take its place: cheaper and perhaps fast enough, or perhaps faster by more than the tolerance.
CREATE OR REPLACE FUNCTION _pgdyno.judge(p_subject_id bigint,
    OUT pick bigint, OUT verdict text, OUT settled boolean, OUT rivals bigint[], OUT untried int, OUT rounds int,
    OUT noise float8, OUT margin float8)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    tolerance  float8 := _pgdyno.log_tolerance(p_subject_id);
    measured   int;
    alike      boolean;
    one_slower boolean;
BEGIN
    WITH standing AS MATERIALIZED (SELECT * FROM _pgdyno.standings(p_subject_id)),
    picked AS (SELECT * FROM standing WHERE gap <= tolerance ORDER BY cost LIMIT 1)
    SELECT p.candidate_id, p.n, p.noise, p.margin, count(*), max(s.gap) <= tolerance,
           -- A wider margin, since the slowest of many equal candidates looks slower by chance.
           bool_or(s.too_slow OR s.gap > greatest(tolerance, 1.5 * s.margin)),
           array_agg(s.candidate_id ORDER BY s.cost) FILTER (WHERE s.candidate_id <> p.candidate_id AND NOT s.too_slow AND
               (s.cost < p.cost OR (p.gap - s.gap + _pgdyno.margin(p.noise, p.freedom, p.n, s.n) <= tolerance) IS NOT TRUE))
    INTO pick, rounds, noise, margin, measured, alike, one_slower, rivals
    FROM picked p, standing s GROUP BY p.candidate_id, p.n, p.noise, p.margin;

    untried := (SELECT count(*) FROM _pgdyno.candidate c WHERE c.subject_id = p_subject_id AND c.state IN ('active', 'dropped')) - measured;
    verdict := CASE
        WHEN pick IS NULL THEN NULL
        WHEN measured = 1 AND untried = 0 THEN 'no_difference'
        WHEN rounds < 5 OR untried > 0 THEN 'provisional'
        WHEN alike AND margin <= tolerance THEN 'no_difference'
        WHEN rivals IS NULL AND one_slower THEN 'clear'
        ELSE 'provisional' END;
    settled := verdict <> 'provisional' AND rivals IS NULL AND rounds >= 5;
END $$;
