-- What to set.

-- From builds at full size where there are any, and else from the samples. Finalists answer only for
-- themselves, so the verdict also heeds what the samples said of the candidates that were left out.
CREATE OR REPLACE FUNCTION _pgdyno.answer(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject,
    OUT pick bigint, OUT seconds float8, OUT workers int, OUT verdict text, OUT reason text, OUT gain float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    judged   record;
    forecast record;
    left_out bigint[];
BEGIN
    IF p_subject.state = 'failed' THEN
        RETURN;
    ELSIF _pgdyno.rests_on_samples(p_subject.id) THEN
        SELECT f.pick, f.seconds, f.workers, f.verdict, f.reason, f.gain INTO pick, seconds, workers, verdict, reason, gain
        FROM _pgdyno.forecast_verdict(p_sweep, p_subject) f;
        RETURN;
    END IF;
    judged := _pgdyno.judge(p_subject.id);
    SELECT c.id, m.median_seconds, m.workers_launched, judged.verdict, _pgdyno.reason(p_sweep, p_subject, c, judged.verdict), (_pgdyno.gain(p_subject.id, c.id)).share
    INTO pick, seconds, workers, verdict, reason, gain
    FROM _pgdyno.candidate c JOIN _pgdyno.summaries(p_subject.id) m ON m.candidate_id = c.id WHERE c.id = judged.pick;
    IF _pgdyno.is_sampled(p_subject.id) THEN
        forecast := _pgdyno.forecast_verdict(p_sweep, p_subject);
        left_out := ARRAY(SELECT c.id FROM _pgdyno.candidate c WHERE c.id = ANY (forecast.rivals || forecast.pick) AND c.state = 'forecast' ORDER BY c.id);
        verdict := CASE WHEN left_out <> '{}' THEN 'provisional' WHEN verdict = 'no_difference' THEN forecast.verdict ELSE verdict END;
        reason := concat_ws(' ', CASE WHEN judged.verdict = 'no_difference' AND forecast.pick = pick THEN forecast.reason ELSE reason END,
                            _pgdyno.confirmation(p_subject.id, pick),
                            'The samples did not rule out ' || _pgdyno.list_candidates(left_out) || '.');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION pgdyno.recommend(sweep text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, verdict text, reason text, statement text,
               candidate text, workers_launched int, gain_percent numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
    SELECT j.name, c.settings, c.memory_kb, a.seconds, a.verdict, coalesce(a.reason, j.error, 'No trial has finished.'),
           CASE WHEN c.id IS NOT NULL THEN _pgdyno.statements(s, j, c, a.workers) END, c.label, a.workers, round(100 * a.gain::numeric, 1)
    FROM _pgdyno.sweep_named(sweep) s JOIN _pgdyno.subject j ON j.sweep_id = s.id
    CROSS JOIN LATERAL _pgdyno.answer(s, j) a
    LEFT JOIN _pgdyno.candidate c ON c.id = a.pick
    WHERE j.sample_of IS NULL
    ORDER BY j.id
$$;
COMMENT ON FUNCTION pgdyno.recommend IS
    'For each subject, the cheapest settings within the tolerance of the fastest: how sure that is, why, and the statements to paste.';
