-- The recommendation by a forecast, and how the finalists bear it out.

-- Until every finalist has a time, the samples answer for a subject that has any.
CREATE OR REPLACE FUNCTION _pgdyno.rests_on_samples(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN _pgdyno.is_sampled(p_subject_id)
        THEN (SELECT (j.choice).pick IS NULL OR j.untried > 0 FROM _pgdyno.judge(p_subject_id) j) ELSE false END
$$;

CREATE OR REPLACE FUNCTION _pgdyno.forecast_nature(p_method text, p_spills boolean, p_passes int, p_workers int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(concat_ws(', ',
        CASE WHEN p_method = 'hnsw' THEN CASE WHEN p_spills THEN 'the graph will not fit in memory' ELSE 'the graph will fit in memory' END
             WHEN p_spills THEN 'the sort will spill and merge in ' || _pgdyno.plural(p_passes, 'pass')
             WHEN NOT p_spills THEN 'the sort will fit in memory' END,
        CASE WHEN p_workers > 0 THEN 'with ' || _pgdyno.plural(p_workers, 'worker') END), '')
$$;

CREATE OR REPLACE FUNCTION _pgdyno.forecast_recommendation(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject)
RETURNS _pgdyno.recommendation LANGUAGE sql STABLE AS $$
    WITH predicted AS MATERIALIZED (SELECT * FROM _pgdyno.predictions(p_subject.id, NULL)),
    field AS MATERIALIZED (
        SELECT array_agg(standing) AS standings, count(DISTINCT (standing).build) AS builds,
               bool_or(outgrows_cache) AS outgrows, min(rounds) AS rounds,
               (SELECT count(*) FROM _pgdyno.candidate WHERE subject_id = p_subject.id) - count(*) AS missing
        FROM predicted)
    SELECT choice.pick, choice.ground,
           CASE WHEN doubt.words IS NOT NULL THEN 'provisional'
                WHEN choice.has_slower THEN 'clear' ELSE 'no_difference' END,
           concat_ws(' ', _pgdyno.reason(p_sweep, p_subject, field.standings, choice),
                     format('By samples of up to %s rows, it takes %s to %s on %s rows.',
                            _pgdyno.grouped(pick.measured_rows), _pgdyno.seconds(pick.low_seconds),
                            _pgdyno.seconds(pick.high_seconds), _pgdyno.grouped(pick.table_rows)),
                     doubt.words),
           _pgdyno.gain(field.standings, choice.pick), choice.rivals,
           pick.seconds, pick.low_seconds, pick.high_seconds,
           pick.workers, pick.index_bytes, pick.temp_bytes, pick.wal_bytes
    FROM field, _pgdyno.choose(p_subject, field.standings, 1) choice
    JOIN predicted pick ON pick.candidate_id = choice.pick,
    LATERAL (SELECT CASE
        WHEN choice.rivals IS NOT NULL THEN _pgdyno.open_question(choice, 'the samples')
        WHEN field.missing > 0 THEN format('%s failed or had no time.', _pgdyno.plural(field.missing, 'candidate'))
        WHEN field.builds = 1 THEN NULL
        WHEN field.outgrows THEN 'The full table will outgrow the cache, which can change the order.'
        WHEN field.rounds < 3 THEN format('A clear verdict from samples takes three rounds, not %s.', field.rounds)
        END AS words) doubt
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
           || concat('; the range missed for ' || _pgdyno.list_candidates(ARRAY(SELECT o.candidate_id FROM finalist o WHERE NOT o.within AND o.candidate_id <> p_pick ORDER BY o.candidate_id)), '.')
    FROM finalist f WHERE f.candidate_id = p_pick
$$;
