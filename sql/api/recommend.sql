-- What to set.

CREATE OR REPLACE FUNCTION pgdyno.recommend(sweep text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, verdict text, reason text, statement text,
               candidate text, workers_launched int, gain_percent numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
    SELECT j.name, c.settings, c.memory_kb, m.median_seconds, CASE WHEN c.id IS NOT NULL THEN v.verdict END,
           CASE WHEN c.id IS NULL THEN coalesce(j.error, 'No trial has finished.') ELSE _pgdyno.reason(s, j, c, v.verdict) END,
           CASE WHEN c.id IS NOT NULL THEN _pgdyno.statements(s, j, c, m.workers_launched) END,
           c.label, m.workers_launched, round(100 * (_pgdyno.gain(j.id, c.id)).share::numeric, 1)
    FROM _pgdyno.sweep_named(sweep) s JOIN _pgdyno.subject j ON j.sweep_id = s.id
    CROSS JOIN LATERAL _pgdyno.judge(j.id) v
    LEFT JOIN _pgdyno.candidate c ON c.id = v.pick AND j.state <> 'failed'
    LEFT JOIN LATERAL _pgdyno.summaries(j.id) m ON m.candidate_id = c.id
    ORDER BY j.id
$$;
COMMENT ON FUNCTION pgdyno.recommend IS
    'For each subject, the cheapest settings within the tolerance of the fastest: how sure that is, why, and the statements to paste.';
