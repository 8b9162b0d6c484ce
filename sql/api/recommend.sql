-- What to set.

CREATE FUNCTION pgdyno.recommend(sweep text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, verdict text, reason text,
               statement text, candidate text, workers_launched int, gain_percent numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
    SELECT subject.name,
           _pgdyno.as_json(advised.settings),
           advised.memory_kb,
           advice.seconds,
           advice.verdict,
           coalesce(advice.reason, (_pgdyno.full_series(subject.id)).error, 'No trial has finished.'),
           (SELECT string_agg(line.statement, E'\n' ORDER BY line.ordinality)
            FROM _pgdyno.lines_of(subject, advice) WITH ORDINALITY line WHERE line.kind <> 'psql'),
           advised.label,
           advice.workers,
           round(100 * advice.gain::numeric, 1)
    FROM _pgdyno.sweep_named(sweep) asked
    JOIN _pgdyno.subject ON subject.sweep_id = asked.id
    CROSS JOIN _pgdyno.recommendation_for(subject.id) advice
    CROSS JOIN _pgdyno.advised_candidate(asked, advice) advised
    ORDER BY subject.id
$$;
COMMENT ON FUNCTION pgdyno.recommend IS
    'For each subject, the settings to build with: how sure that is, why, and the statements of pgdyno.runbook().';

-- The pick, or the settings that stay as they are though they were no candidate.
CREATE FUNCTION _pgdyno.advised_candidate(p_sweep _pgdyno.sweep, p_advice _pgdyno.recommendation)
RETURNS _pgdyno.candidate LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _pgdyno.only_lends_figures(p_advice.ground) THEN
        RETURN _pgdyno.new_candidate(
            p_sweep, _pgdyno.with_memory(_pgdyno.fixed_settings(p_sweep), _pgdyno.current_memory_kb(p_sweep)));
    END IF;
    RETURN _pgdyno.get_candidate(p_advice.pick);
END $$;
