-- Whether the real run stays within limits.

-- A sum that lacks a statement can be over a limit, but never within one.
CREATE FUNCTION pgdyno.gate(sweep text, fail_over text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (measure text, passes boolean, upper_end float8, allowed float8, statement text, message text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    WITH unanswered AS MATERIALIZED (SELECT * FROM _pgdyno.unanswered(_pgdyno.sweep_named(sweep))),
    reached AS MATERIALIZED (
        SELECT ends.* FROM _pgdyno.sweep_named(sweep) named, _pgdyno.gated_runs(named, jobs, memory_limit) runs,
                           _pgdyno.upper_ends(named, runs) ends),
    judged AS (
        SELECT measure, asked.ordinality, given, asked.amount AS allowed, reached.amount, culprit,
               _pgdyno.upper_end_in_words(measure, reached.amount, table_name, lacks_settings) AS words,
               CASE WHEN reached.amount > asked.amount THEN 'over'
                    WHEN reached.amount IS NULL OR EXISTS (SELECT FROM unanswered) THEN 'unknown'
                    ELSE 'within' END AS verdict
        FROM _pgdyno.read_limits(fail_over) WITH ORDINALITY asked JOIN reached USING (measure))
    (SELECT measure, verdict = 'within', CASE WHEN verdict <> 'unknown' THEN amount END, allowed, culprit,
            CASE verdict
                WHEN 'over' THEN format('%s, over the limit %s=%s. The largest part is %s.',
                                        words, measure, given, culprit)
                WHEN 'within' THEN format('%s, within %s=%s.', words, measure, given)
                ELSE format('Whether it stays within %s=%s is not known.', measure, given) END
     FROM judged ORDER BY ordinality)
    UNION ALL
    SELECT 'answer', false, NULL, NULL, culprit,
           format(CASE WHEN fails THEN 'It will fail at %s: %s.' ELSE 'There is no answer for %s: %s.' END,
                  culprit, rtrim(why, '.'))
    FROM unanswered
    UNION ALL
    SELECT measure, true, NULL, NULL, culprit, message FROM _pgdyno.gate_notes(_pgdyno.sweep_named(sweep))
$$;
COMMENT ON FUNCTION pgdyno.gate IS
    'Holds the upper end of the real run to limits such as time=10m,disk=50GB,blocking=5s. All rows must pass.';
