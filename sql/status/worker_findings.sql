-- Warnings about the parallel workers of a series' builds.

-- Why a candidate's builds had fewer workers than were asked for or allowed. The lowest rank explains most.
CREATE FUNCTION _pgdyno.missing_workers(
    p_server _pgdyno.server, p_candidate _pgdyno.candidate, p_requested int, p_launched int)
RETURNS TABLE (rank int, code text, message text, hint text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    definition  _pgdyno.definition := _pgdyno.get_definition(p_candidate.definition_id);
    dataset     _pgdyno.dataset := _pgdyno.get_dataset((_pgdyno.get_series(p_candidate.series_id)).dataset_id);
    is_parallel boolean := _pgdyno.builds_in_parallel(p_server, definition);
BEGIN
    IF NOT is_parallel AND p_candidate.workers > 0 THEN
        RETURN QUERY SELECT 1, 'workers_no_effect',
            format('Workers have no effect: this server (PostgreSQL %s) builds %s indexes serially.',
                   p_server.version, definition.method),
            concat('Leave max_parallel_maintenance_workers out of the sweep.',
                   ' This method builds in parallel from PostgreSQL '
                       || (_pgdyno.traits(definition.method)).parallel_since / 10000 || ' on.');
    ELSIF definition.unsafe_function IS NOT NULL AND p_launched = 0 THEN
        RETURN QUERY SELECT 2, 'workers_not_launched',
            format('No worker was launched, because %s is not PARALLEL SAFE.', definition.unsafe_function),
            format('If it is safe: ALTER FUNCTION %s PARALLEL SAFE;', definition.unsafe_function);
    ELSIF is_parallel AND p_launched < p_requested THEN
        RETURN QUERY SELECT 3, 'workers_not_launched',
            format('%s requested and %s launched: the server had no more to give '
                   '(max_parallel_workers = %s, max_worker_processes = %s).',
                   _pgdyno.plural(p_requested, 'worker'), p_launched,
                   _pgdyno.value_in(p_candidate.settings || p_server.settings, 'max_parallel_workers'),
                   _pgdyno.server_setting(p_server, 'max_worker_processes')),
            'Raise those limits, or build when parallel queries are not using the workers.';
    ELSIF is_parallel AND p_launched = 0 AND p_candidate.workers IS NULL AND dataset.toast_bytes > dataset.heap_bytes
          AND dataset.heap_bytes < _pgdyno.server_bytes(p_server, 'min_parallel_table_scan_size') THEN
        RETURN QUERY SELECT 4, 'workers_not_launched',
            format('No worker was launched: workers follow the size of the heap (%s), which leaves out TOAST (%s).',
                   _pgdyno.size(dataset.heap_bytes), _pgdyno.size(dataset.toast_bytes)),
            'Vary max_parallel_maintenance_workers, which also sets the table''s parallel_workers, '
            'or store the column PLAIN.';
    END IF;
END $$;

CREATE FUNCTION _pgdyno.worker_findings(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE sql STABLE AS $$
    WITH result AS (
        SELECT candidate, summary.workers_requested, summary.workers_launched
        FROM _pgdyno.summaries(p_series.id) summary JOIN _pgdyno.candidate ON candidate.id = summary.candidate_id)
    SELECT 'workers_varied',
           format('Memory was not the only thing that changed: the server launched from %s to %s, '
                  'since each process needs 32MB.',
                  min(workers_launched), _pgdyno.plural(max(workers_launched), 'worker')),
           'Fix or vary max_parallel_maintenance_workers to tell memory and workers apart.'
    FROM result WHERE (candidate).workers IS NULL AND p_sweep.vary IS NOT NULL
    HAVING min(workers_launched) < max(workers_launched)
    UNION ALL
    (SELECT missing.code, missing.message, missing.hint
     FROM result, _pgdyno.build_server(p_sweep.id) server,
          coalesce((candidate).workers,
                   _pgdyno.server_setting(server, 'max_parallel_maintenance_workers')::int) allowed,
          _pgdyno.missing_workers(server, candidate, workers_requested, workers_launched) missing
     WHERE allowed > 0
     ORDER BY missing.rank, allowed DESC LIMIT 1)
$$;
