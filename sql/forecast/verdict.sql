-- The pick among candidates that were only forecast, by the rule of _pgdyno.judge, and its reason.

-- Until every finalist has a time, the samples answer for a subject that has any.
CREATE OR REPLACE FUNCTION _pgdyno.rests_on_samples(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN _pgdyno.is_sampled(p_subject_id) THEN (SELECT j.pick IS NULL OR j.untried > 0 FROM _pgdyno.judge(p_subject_id) j) ELSE false END
$$;

-- gap is the logarithm of a candidate's ratio to the pick, and margin its uncertainty: that of the
-- fitted prices, and the model's own, which grows with the distance.
CREATE OR REPLACE FUNCTION _pgdyno.forecast_standings(p_subject_id bigint)
RETURNS TABLE (candidate_id bigint, cost bigint, build bigint, picked boolean, rival boolean, slower boolean, gap float8, margin float8,
               seconds float8, low_seconds float8, high_seconds float8, workers int, spills boolean, merge_passes int,
               table_rows bigint, measured_rows bigint, rounds int, outgrows_cache boolean)
LANGUAGE sql STABLE ROWS 7 AS $$
    WITH predicted AS MATERIALIZED (SELECT * FROM _pgdyno.predictions(p_subject_id, NULL))
    SELECT p.candidate_id, p.cost, p.build, p.picked,
           p.build = p.candidate_id AND p.build <> k.build AND CASE WHEN p.cost < k.cost THEN gap - margin <= tolerance ELSE margin - gap > tolerance END,
           gap - margin > tolerance, gap, margin, p.seconds, p.low_seconds, p.high_seconds, p.workers, p.spills, p.merge_passes,
           p.table_rows, p.measured_rows, p.rounds, p.outgrows_cache
    FROM predicted p JOIN predicted k ON k.picked, _pgdyno.log_tolerance(p_subject_id) tolerance, ln(p.seconds / k.seconds) gap,
         LATERAL (SELECT CASE WHEN p.model = k.model THEN _pgdyno.variance_along(_pgdyno.plus(p.terms, k.terms, -p.seconds / k.seconds), p.covariance) / p.seconds ^ 2
                              ELSE _pgdyno.variance_along(p.terms, p.covariance) / p.seconds ^ 2 + _pgdyno.variance_along(k.terms, k.covariance) / k.seconds ^ 2 END) v (fitted),
         LATERAL (SELECT CASE WHEN p.build = k.build THEN 0 ELSE sqrt(4 * fitted + 0.05 ^ 2 + (0.04 * p.doublings) ^ 2) END) m (margin)
$$;

CREATE OR REPLACE FUNCTION _pgdyno.forecast_nature(p_method text, p_spills boolean, p_passes int, p_workers int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT ' (' || nullif(concat_ws(', ',
        CASE WHEN p_method = 'hnsw' THEN CASE WHEN p_spills THEN 'the graph will not fit in memory' ELSE 'the graph will fit in memory' END
             WHEN p_spills THEN 'the sort will spill and merge in ' || _pgdyno.plural(p_passes, 'pass')
             WHEN NOT p_spills THEN 'the sort will fit in memory' END,
        CASE WHEN p_workers > 0 THEN 'with ' || _pgdyno.plural(p_workers, 'worker') END), '') || ')'
$$;

CREATE OR REPLACE FUNCTION _pgdyno.forecast_verdict(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject,
    OUT pick bigint, OUT seconds float8, OUT workers int, OUT verdict text, OUT reason text, OUT gain float8, OUT rivals bigint[])
LANGUAGE sql STABLE AS $$
    WITH standing AS MATERIALIZED (
        SELECT s.*, c.label, c.baseline, concat(_pgdyno.forecast_nature(p_subject.method, s.spills, s.merge_passes, s.workers)) AS nature
        FROM _pgdyno.forecast_standings(p_subject.id) s JOIN _pgdyno.candidate c ON c.id = s.candidate_id),
    field AS (
        SELECT count(DISTINCT build) AS builds, bool_or(slower) AS one_slower, bool_or(outgrows_cache) AS outgrows, min(rounds) AS rounds,
               array_agg(candidate_id ORDER BY seconds) FILTER (WHERE rival) AS rivals,
               (SELECT count(*) FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id) - count(*) AS missing
        FROM standing)
    SELECT p.candidate_id, p.seconds, p.workers,
           CASE WHEN doubt IS NOT NULL THEN 'provisional' WHEN f.builds = 1 THEN 'no_difference' ELSE 'clear' END,
           concat_ws('; ',
               format('By samples of up to %s rows, %s takes %s to %s on %s rows, and is ', _pgdyno.grouped(p.measured_rows), p.label,
                      _pgdyno.seconds(p.low_seconds), _pgdyno.seconds(p.high_seconds), _pgdyno.grouped(p.table_rows))
               || CASE WHEN f.builds = 1 THEN 'the cheapest way to the one build that all candidates do'
                       ELSE format('the cheapest within %s%% of the fastest', p_sweep.tolerance) END || p.nature,
               CASE WHEN p.baseline THEN 'that is the server''s current value'
                    WHEN b.build = p.build THEN format('the current %s does the same build', b.label)
                    WHEN b.gap > b.margin THEN format('it should save %s of the time at the current %s', _pgdyno.percent(1 - exp(-b.gap)), b.label) END,
               (SELECT format('%s should take %s longer', s.label, _pgdyno.percent(exp(s.gap) - 1)) || s.nature
                FROM standing s WHERE s.cost < p.cost AND s.gap > s.margin ORDER BY s.gap LIMIT 1),
               doubt) || '.',
           1 - exp(-b.gap), f.rivals
    FROM standing p LEFT JOIN standing b ON b.baseline, field f,
         LATERAL (SELECT CASE
             WHEN f.rivals IS NOT NULL THEN format('the samples cannot tell it apart from %s', _pgdyno.list_candidates(f.rivals))
             WHEN f.missing > 0 THEN format('%s failed or had no time', _pgdyno.plural(f.missing, 'candidate'))
             WHEN f.builds = 1 THEN NULL
             WHEN f.outgrows THEN 'the full table will outgrow the cache, which can change the order'
             WHEN f.rounds < 3 THEN format('a clear verdict from samples takes three rounds, not %s', f.rounds)
             WHEN NOT f.one_slower THEN 'no candidate is surely slower' END) d (doubt)
    WHERE p.picked
$$;

-- The forecast against the facts: for the pick, and for the other finalists if it missed them.
CREATE OR REPLACE FUNCTION _pgdyno.confirmation(p_subject_id bigint, p_pick bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH finalist AS MATERIALIZED (
        SELECT p.*, m.median_seconds, m.median_seconds BETWEEN p.low_seconds AND p.high_seconds AS within
        FROM _pgdyno.predictions(p_subject_id, NULL) p JOIN _pgdyno.summaries(p_subject_id) m USING (candidate_id))
    SELECT format('Only finalists were built at full size. The samples had forecast %s (%s to %s), and it took %s, %s that range',
                  _pgdyno.seconds(f.seconds), _pgdyno.seconds(f.low_seconds), _pgdyno.seconds(f.high_seconds), _pgdyno.seconds(f.median_seconds),
                  CASE WHEN f.within THEN 'within' ELSE 'outside' END)
           || concat('; the range missed for ' || _pgdyno.list_candidates(ARRAY(SELECT o.candidate_id FROM finalist o WHERE NOT o.within AND o.candidate_id <> p_pick ORDER BY o.cost)), '.')
    FROM finalist f WHERE f.candidate_id = p_pick
$$;
