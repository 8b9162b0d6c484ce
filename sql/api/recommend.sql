-- What to set.

CREATE FUNCTION pgdyno.recommend(sweep text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, verdict text, reason text,
               statement text, candidate text, workers_launched int, gain_percent numeric,
               definition text, search_settings jsonb)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
    SELECT subject.name,
           _pgdyno.shown_settings(advised),
           advised.memory_kb,
           advice.seconds,
           advice.verdict,
           coalesce(advice.reason, (_pgdyno.full_series(subject.id)).error, 'No trial has finished.'),
           (SELECT string_agg(line.statement, E'\n' ORDER BY line.ordinality)
            FROM _pgdyno.lines_of(advice) WITH ORDINALITY line WHERE line.kind <> 'psql'),
           advised.label,
           advice.workers,
           round(100 * advice.gain::numeric, 1),
           nullif((_pgdyno.get_definition(advised.definition_id)).clause, ''),
           _pgdyno.search_as_json(
               CASE WHEN (advice.session_search).name IS NULL THEN advice.search ELSE advice.session_search END,
               advice.iterative_scan)
    FROM _pgdyno.sweep_named(sweep) asked
    JOIN _pgdyno.subject ON subject.sweep_id = asked.id
    CROSS JOIN _pgdyno.answer_for(subject.id) advice
    CROSS JOIN _pgdyno.advised_candidate(asked, advice) advised
    ORDER BY subject.id
$$;
COMMENT ON FUNCTION pgdyno.recommend IS
    'For each subject, the settings to build with: how sure that is, why, and the statements of pgdyno.runbook().';

CREATE FUNCTION _pgdyno.search_as_json(VARIADIC p_settings _pgdyno.setting[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.as_json(ARRAY(SELECT setting FROM unnest(p_settings) setting WHERE name IS NOT NULL))
$$;
