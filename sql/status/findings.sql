-- Warnings that follow from a sweep's plan and trials. Each names what to do next.

-- Why a subject's builds had fewer workers than were asked for or allowed.
CREATE OR REPLACE FUNCTION _pgdyno.missing_workers(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject)
RETURNS TABLE (code text, message text, hint text) LANGUAGE sql STABLE AS $$
    SELECT w.code, w.message, w.hint
    FROM _pgdyno.dataset d, _pgdyno.candidate c JOIN _pgdyno.summaries(p_subject.id) m ON m.candidate_id = c.id,
         coalesce(c.workers, _pgdyno.server_setting(p_sweep.server, 'max_parallel_maintenance_workers')::int) allowed,
         LATERAL (VALUES
        (1, _pgdyno.builds_in_parallel(p_sweep.server, p_subject.method) IS FALSE AND c.workers > 0, 'workers_no_effect',
         format('Workers have no effect: this server (PostgreSQL %s) builds %s indexes serially.', p_sweep.server->>'version', p_subject.method),
         'Leave max_parallel_maintenance_workers out of the sweep. BRIN builds in parallel from 17 on, GIN from 18.'),
        (2, p_subject.unsafe_function IS NOT NULL AND m.workers_launched = 0, 'workers_not_launched',
         format('No worker was launched, because %s is not PARALLEL SAFE.', p_subject.unsafe_function),
         format('If it is safe: ALTER FUNCTION %s PARALLEL SAFE;', p_subject.unsafe_function)),
        (3, m.workers_launched < m.workers_requested AND _pgdyno.builds_in_parallel(p_sweep.server, p_subject.method), 'workers_not_launched',
         format('%s requested and %s launched: the server had no more to give (max_parallel_workers = %s, max_worker_processes = %s).',
                _pgdyno.plural(m.workers_requested, 'worker'), m.workers_launched,
                coalesce(c.settings->>'max_parallel_workers', _pgdyno.server_setting(p_sweep.server, 'max_parallel_workers')),
                _pgdyno.server_setting(p_sweep.server, 'max_worker_processes')),
         'Raise those limits, or build when parallel queries are not using the workers.'),
        (4, c.workers IS NULL AND m.workers_launched = 0 AND _pgdyno.builds_in_parallel(p_sweep.server, p_subject.method)
            AND d.toast_bytes > d.heap_bytes
            AND d.heap_bytes < pg_size_bytes(_pgdyno.server_setting(p_sweep.server, 'min_parallel_table_scan_size')), 'workers_not_launched',
         format('No worker was launched: workers follow the size of the heap (%s), which leaves out TOAST (%s).',
                _pgdyno.size(d.heap_bytes), _pgdyno.size(d.toast_bytes)),
         'Vary max_parallel_maintenance_workers, which also sets the table''s parallel_workers, or store the column PLAIN.')
    ) w (rank, applies, code, message, hint)
    WHERE d.id = p_subject.dataset_id AND allowed > 0 AND w.applies
    ORDER BY w.rank, allowed DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION _pgdyno.subject_findings(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject)
RETURNS TABLE (code text, message text, hint text) LANGUAGE sql STABLE AS $$
    WITH result AS MATERIALIZED (SELECT c.*, m.* FROM _pgdyno.candidate c JOIN _pgdyno.summaries(p_subject.id) m ON m.candidate_id = c.id),
    timed AS (SELECT t.* FROM result r JOIN _pgdyno.trial t ON t.candidate_id = r.id WHERE t.outcome = 'ok' AND t.round > 0)

    SELECT 'subject_failed', p_subject.error, p_subject.hint WHERE p_subject.state = 'failed' AND p_subject.sample_of IS NULL
    UNION ALL
    SELECT 'candidate_failed', format('%s: %s', string_agg(c.label, '; ' ORDER BY c.id), c.reason), c.hint
    FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id AND c.state IN ('failed', 'set_aside') AND c.reason IS DISTINCT FROM p_subject.error
      AND (p_subject.sample_of IS NULL OR c.stands_for = '{}') AND c.reason IS DISTINCT FROM _pgdyno.on_a_sample(p_subject.error)
    GROUP BY c.reason, c.hint
    UNION ALL
    SELECT 'out_of_budget', CASE WHEN _pgdyno.is_sampled(p_subject.id) AND NOT _pgdyno.has_finalists(p_subject.id)
                                 THEN format('The budget of %s left no time to build the finalists at full size.', p_sweep.budget)
                                 ELSE format('The budget of %s ended the trials in round %s.', p_sweep.budget, p_subject.round) END,
           'For more rounds, use pgdyno extend or pgdyno.extend().'
    WHERE p_subject.out_of_budget
    UNION ALL
    SELECT 'noisy', format('Runs of one build vary by about %s, too much to see a difference of %s%% in %s.',
                           _pgdyno.percent(spread.noise), p_sweep.tolerance, _pgdyno.plural(j.rounds, 'round')),
           format('About %s would help (pgdyno extend), or a wider tolerance, more rows or a quieter machine.',
                  _pgdyno.plural(greatest(5 - j.rounds, 1, ceil(2 * (2.1 * spread.noise / tolerance) ^ 2) - j.rounds)::bigint,
                                 'more round'))
    FROM _pgdyno.judge(p_subject.id) j, _pgdyno.log_tolerance(p_subject.id) tolerance,
         (SELECT noise FROM _pgdyno.standings(p_subject.id) LIMIT 1) spread
    WHERE p_subject.state = 'done' AND p_subject.sample_of IS NULL AND j.verdict = 'provisional' AND j.rounds >= 3
      AND (j.choice).rivals IS NOT NULL AND j.margin > tolerance
    UNION ALL
    SELECT 'all_alike', format('Every candidate built the index in the same way: %s.', _pgdyno.nature(p_subject, min(r.id))),
           'Differences in time are likely noise. Use more rows, or values far enough apart to change the build.'
    FROM result r
    HAVING p_subject.sample_of IS NULL AND count(DISTINCT r.memory_kb) > 1 AND count(r.spilled) = (SELECT count(*) FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id)
       AND _pgdyno.nature(p_subject, min(r.id)) IS NOT NULL
       AND count(DISTINCT (r.spilled, r.sort_runs, r.graph_full_at, r.workers_launched)) = 1
    UNION ALL
    SELECT 'workers_varied', format('Memory was not the only thing that changed: the server launched from %s to %s, since each process needs 32MB.',
                                    min(r.workers_launched), _pgdyno.plural(max(r.workers_launched), 'worker')),
           'Fix or vary max_parallel_maintenance_workers to tell memory and workers apart.'
    FROM result r WHERE r.workers IS NULL HAVING min(r.workers_launched) < max(r.workers_launched)
    UNION ALL
    SELECT * FROM _pgdyno.missing_workers(p_sweep, p_subject)
    UNION ALL
    SELECT 'disturbed', format('%s of %s overlapped another index build or waited for a lock.',
                               count(*) FILTER (WHERE t.overlapped OR t.waited_for_lock), _pgdyno.plural(count(*), 'trial')),
           'pgdyno.trials shows which. Add rounds when the server is quiet.'
    FROM timed t HAVING bool_or(t.overlapped OR t.waited_for_lock)
    UNION ALL
    SELECT 'checkpoint_inside', 'A checkpoint ran during some builds; pgdyno.trials shows which.',
           'The real build will meet them too. A larger max_wal_size or checkpoint_timeout makes them rarer.'
    FROM timed t HAVING bool_or(t.checkpoint_inside)
    UNION ALL
    SELECT 'server_changed', format('The server''s version changed during the sweep: %s.', string_agg(DISTINCT t.settings_in_effect->>'server_version', ' and ')),
           'Run a new sweep, so that all times come from one version.'
    FROM timed t HAVING count(DISTINCT t.settings_in_effect->>'server_version') > 1
$$;

CREATE OR REPLACE FUNCTION _pgdyno.findings(p_sweep_id bigint) RETURNS TABLE (subject text, code text, message text, hint text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    -- Samples of one subject often have the same to say.
    (SELECT j.name, f.code, f.message, f.hint
     FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id, _pgdyno.subject_findings(s, j) WITH ORDINALITY f (code, message, hint, place)
     WHERE s.id = p_sweep_id GROUP BY j.name, f.code, f.message, f.hint ORDER BY min(j.id), min(f.place))
    UNION ALL
    SELECT NULL, 'no_checkpoint',
           format('Role "%s" may not run CHECKPOINT, so a build can pay for the writes of the one before it.', s.server->>'role'),
           format(CASE WHEN (s.server->>'version_num')::int >= 150000 THEN 'GRANT pg_checkpoint TO %I;'
                       ELSE 'On PostgreSQL 14 only a superuser may. From 15 on: GRANT pg_checkpoint TO %I;' END, s.server->>'role')
    FROM _pgdyno.sweep s
    WHERE s.id = p_sweep_id AND NOT coalesce(
        (SELECT bool_and(t.checkpointed) FROM _pgdyno.subject j JOIN _pgdyno.candidate c ON c.subject_id = j.id
                                              JOIN _pgdyno.trial t ON t.candidate_id = c.id WHERE j.sweep_id = s.id),
        (s.server->>'may_checkpoint')::boolean)
    UNION ALL
    SELECT NULL, 'all_cached',
           format('The table (%s) is smaller than effective_cache_size (%s), so the builds most likely read it from memory.',
                  _pgdyno.size(largest.bytes), _pgdyno.size(cache)),
           CASE WHEN _pgdyno.is_rehearsal(s) THEN 'If the real table is not cached when you build, allow time to read it.'
                ELSE 'A table larger than RAM can rank the candidates otherwise. Use as many rows as the real one has.' END
    FROM _pgdyno.sweep s, pg_size_bytes(_pgdyno.server_setting(s.server, 'effective_cache_size')) cache,
         LATERAL (SELECT max(d.heap_bytes + d.toast_bytes) FROM _pgdyno.dataset d WHERE d.sweep_id = s.id) largest (bytes)
    WHERE s.id = p_sweep_id AND largest.bytes < cache
    UNION ALL
    SELECT NULL, 'cleanup_failed', l.message, l.hint FROM _pgdyno.leftovers() l WHERE l.sweep_id = p_sweep_id
    UNION ALL
    SELECT j.name, 'no_script', 'An earlier pgdyno planned this sweep, and did not note what a safe script needs.',
           'Start a new sweep to get one.'
    FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id
    WHERE s.id = p_sweep_id AND j.sample_of IS NULL AND _pgdyno.lacks_facts(s, j)
    UNION ALL
    -- What samples cannot check, a build at full size has.
    SELECT w.subject, w.code, w.message, w.hint FROM _pgdyno.warning w
    WHERE w.sweep_id = p_sweep_id
      AND NOT (w.code LIKE '%\_unchecked' AND EXISTS (
          SELECT FROM _pgdyno.subject j
          WHERE j.sweep_id = p_sweep_id AND j.name = w.subject AND j.sample_of IS NULL
            AND (j.state = 'failed' OR EXISTS (SELECT FROM _pgdyno.summaries(j.id)))))
$$;

-- Whether a warning is about what will happen when the script runs, or about how it was measured.
CREATE OR REPLACE FUNCTION _pgdyno.concern_of(p_code text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_code LIKE '%\_unchecked' OR p_code IN ('subject_failed', 'concurrent_build', 'name_in_use',
                    'already_built', 'exclusion_constraint', 'no_concurrent_form', 'no_script', 'leftover_index')
                THEN 'real build' ELSE 'rehearsal' END
$$;
