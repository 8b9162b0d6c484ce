-- The most that the real run may take.

-- The real run: a schedule if there is one, and else the script's builds one after another.
CREATE FUNCTION _pgdyno.gated_runs(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text) RETURNS _pgdyno.run[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    ignored int[] := ARRAY(SELECT position FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND is_ignored);
BEGIN
    IF _pgdyno.has_listed_indexes(p_sweep) OR num_nonnulls(p_jobs, p_memory_limit) > 0 THEN
        RETURN _pgdyno.plan_of(p_sweep, p_jobs, p_memory_limit);
    END IF;
    RETURN _pgdyno.serial_runs(ARRAY(
        SELECT costed FROM _pgdyno.sweep_runbook(p_sweep) costed WHERE (written_at = ANY (ignored)) IS NOT TRUE));
END $$;

-- For each measure its upper end, and what adds most to it. Blocking is that of the table which is blocked for longest.
CREATE FUNCTION _pgdyno.upper_ends(p_sweep _pgdyno.sweep, p_runs _pgdyno.run[])
RETURNS TABLE (measure text, amount float8, table_name text, culprit text, lacks_settings boolean)
LANGUAGE sql STABLE AS $$
    WITH total (measure, amount, table_name) AS (
        SELECT 'time', (_pgdyno.total_of(p_runs)).high_seconds, NULL
        UNION ALL
        SELECT 'disk', _pgdyno.peak_disk(p_sweep, p_runs, (SELECT max(lane) FROM unnest(p_runs)))
                       + coalesce(max((answer).extra_temp_bytes), 0), NULL
        FROM _pgdyno.gated_answers(p_sweep)
        UNION ALL
        SELECT 'blocking', coalesce(max(high_seconds), 0),
               (array_agg(table_name ORDER BY high_seconds DESC, table_name))[1]
        FROM _pgdyno.blocked_by(_pgdyno.blocking_runs(p_sweep, p_runs)))
    SELECT measure, amount, total.table_name,
           CASE WHEN total.table_name IS NOT NULL AND _pgdyno.has_listed_indexes(p_sweep) THEN total.table_name
                ELSE _pgdyno.culprit(p_sweep, largest.number, largest.subject) END,
           measure <> 'disk' AND largest.lacks_settings
    FROM total LEFT JOIN LATERAL (
        SELECT (item).number, (item).subject, bool_or((item).basis = 'unadvised') OVER () AS lacks_settings
        FROM unnest(CASE measure WHEN 'blocking' THEN _pgdyno.blocking_runs(p_sweep, p_runs) ELSE p_runs END)
            WITH ORDINALITY
        WHERE measure <> 'blocking' OR (item).table_name IS NOT DISTINCT FROM total.table_name
        ORDER BY CASE measure WHEN 'disk' THEN (setup).index_bytes + coalesce((setup).temp_bytes, 0)
                              ELSE (setup).high_seconds END DESC, ordinality
        LIMIT 1) largest ON true
$$;

-- 'It may take 12 s'
CREATE FUNCTION _pgdyno.upper_end_in_words(p_measure text, p_amount float8, p_table text, p_lacks_settings boolean)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat(CASE WHEN p_measure = 'disk' THEN 'It may need ' || _pgdyno.size(p_amount::numeric) || ' of disk'
                       WHEN p_measure = 'time' THEN 'It may take ' || _pgdyno.seconds(p_amount)
                       WHEN p_amount = 0 THEN 'It blocks nothing for long'
                       ELSE concat_ws(' ', 'It may block', p_table, 'for', _pgdyno.seconds(p_amount)) END,
                  CASE WHEN p_lacks_settings THEN ' without the advised settings' END)
$$;
