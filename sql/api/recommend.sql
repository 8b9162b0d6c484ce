-- What to set.

-- From builds at full size where there are any, and else from the samples. Finalists answer only for
-- themselves, so it also heeds what the samples said of the candidates that were left out.
CREATE OR REPLACE FUNCTION _pgdyno.recommendation_for(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject)
RETURNS _pgdyno.recommendation LANGUAGE plpgsql STABLE AS $$
DECLARE
    measured _pgdyno.recommendation;
    forecast _pgdyno.recommendation;
    left_out bigint[];
BEGIN
    IF p_subject.state = 'failed' THEN
        RETURN measured;
    ELSIF _pgdyno.rests_on_samples(p_subject.id) THEN
        RETURN _pgdyno.forecast_recommendation(p_sweep, p_subject);
    END IF;
    measured := _pgdyno.measured_recommendation(p_sweep, p_subject);
    IF NOT _pgdyno.is_sampled(p_subject.id) THEN
        RETURN measured;
    END IF;

    forecast := _pgdyno.forecast_recommendation(p_sweep, p_subject);
    -- The current setting was no finalist, so only the samples have compared it.
    IF measured.gain IS NULL AND forecast.ground = 'faster' THEN
        measured.ground := 'faster';
        measured.gain := CASE WHEN measured.pick = forecast.pick THEN forecast.gain END;
        measured.reason := format('Use %s: by the samples, the current settings are surely slower than %s.',
                                  _pgdyno.list_candidates(ARRAY[measured.pick]),
                                  CASE WHEN measured.pick = forecast.pick THEN 'that' ELSE 'the finalists' END);
    ELSIF measured.ground = 'no_difference' AND forecast.ground = 'best_tried' THEN
        measured.ground := 'best_tried';
        measured.reason := format('Of the candidates, use %s. The current settings were not among them.',
                                  _pgdyno.list_candidates(ARRAY[measured.pick]));
    END IF;
    left_out := ARRAY(SELECT c.id FROM _pgdyno.candidate c
                      WHERE c.id = ANY (forecast.rivals || forecast.pick) AND c.state = 'forecast' ORDER BY c.id);
    measured.verdict := CASE WHEN left_out <> '{}' THEN 'provisional'
                             WHEN measured.verdict = 'no_difference' THEN forecast.verdict
                             ELSE measured.verdict END;
    measured.reason := concat_ws(' ', measured.reason, _pgdyno.confirmation(p_subject.id, measured.pick),
                                 'The samples did not rule out ' || _pgdyno.list_candidates(left_out) || '.');
    RETURN measured;
END $$;

CREATE OR REPLACE FUNCTION pgdyno.recommend(sweep text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, verdict text, reason text, statement text,
               candidate text, workers_launched int, gain_percent numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
    SELECT subject.name, coalesce(current.settings, pick.settings), coalesce(current.memory_kb, pick.memory_kb),
           advice.seconds, advice.verdict, coalesce(advice.reason, subject.error, 'No trial has finished.'),
           (SELECT string_agg(line.statement, E'\n' ORDER BY line.ordinality)
            FROM _pgdyno.subject_runbook(asked, subject, advice) WITH ORDINALITY line WHERE line.kind <> 'psql'),
           coalesce(_pgdyno.label(current.settings, asked.settings), pick.label),
           advice.workers, round(100 * advice.gain::numeric, 1)
    FROM _pgdyno.sweep_named(sweep) asked
    JOIN _pgdyno.subject ON subject.sweep_id = asked.id AND subject.sample_of IS NULL
    CROSS JOIN LATERAL _pgdyno.recommendation_for(asked, subject) advice
    LEFT JOIN _pgdyno.candidate pick ON pick.id = advice.pick
    -- Settings that stay as they are, and were no candidate.
    LEFT JOIN LATERAL (
        SELECT memory_kb,
               asked.settings || jsonb_build_object('maintenance_work_mem', _pgdyno.show_quantity(memory_kb, 'kB'))
                   AS settings
        FROM _pgdyno.current_memory_kb(asked) memory_kb) current ON _pgdyno.only_lends_figures(advice.ground)
    ORDER BY subject.id
$$;
COMMENT ON FUNCTION pgdyno.recommend IS
    'For each subject, the settings to build with: how sure that is, why, and the statements of pgdyno.runbook().';
