-- What a cold trial does besides its build, and whether it really was cold.

CREATE FUNCTION _pgdyno.cache_action(p_kind text, p_dataset _pgdyno.dataset) RETURNS _pgdyno.action
LANGUAGE sql STABLE AS $$
    SELECT p_kind, NULL::int, NULL::_pgdyno.setting[],
           -- After the build the session has the trial's settings.
           'SET LOCAL statement_timeout = 0; SET LOCAL search_path = pg_catalog, pg_temp; '
           || _pgdyno.call_of('_pgdyno.evict', jsonb_build_object(
                  'table', _pgdyno.built_name(p_dataset), 'evicts', p_kind = 'evict',
                  'buffer_eviction', server.buffer_eviction, 'file_eviction', server.file_eviction))
    FROM _pgdyno.target_server(p_dataset.sweep_id) server
$$;

-- A sample's first attempt also times the disk, for what the real build will read and the sample's does not.
CREATE FUNCTION _pgdyno.cooling(p_dataset _pgdyno.dataset) RETURNS _pgdyno.action[]
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_dataset.share < 1 AND p_dataset.disk_seconds_per_byte IS NULL
                THEN ARRAY[evict, ROW('time_reads', NULL, NULL, NULL)::_pgdyno.action, evict]
                ELSE ARRAY[evict] END
    FROM _pgdyno.cache_action('evict', p_dataset) evict
$$;

CREATE FUNCTION _pgdyno.disk_seconds_per_byte(p_reads _pgdyno.reads, p_bytes numeric) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, p_reads.first_seconds - p_reads.second_seconds) / nullif(p_bytes, 0)
    WHERE p_reads.first_seconds IS NOT NULL
$$;

-- Why a build that was to be cold cannot be called so, or NULL. Some file systems, such as ZFS, have a cache of their
-- own, and then the table is never seen in the system's, not even after the build.
CREATE FUNCTION _pgdyno.why_not_cold(p_dataset _pgdyno.dataset, p_report _pgdyno.build_report) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_report.cache_problem IS NOT NULL
            THEN 'the table could not be taken out of the cache: ' || p_report.cache_problem
        WHEN p_report.cached_before > 0.01 * p_dataset.heap_bytes
            THEN format('%s of the table stayed in the cache', _pgdyno.size(p_report.cached_before))
        WHEN (p_report.cached_after > 0) IS NOT TRUE
            THEN 'the build was not seen to read the table from the disk' END
    WHERE (_pgdyno.get_sweep(p_dataset.sweep_id)).is_cold
$$;

-- Someone may have read the table at the wrong moment, but not three times in a row.
CREATE FUNCTION _pgdyno.reject_warm_build(p_step _pgdyno.step, p_trial _pgdyno.trial, p_why text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.interrupt(p_trial, 'DY006', 'it was not cold: ' || p_why);
    SELECT _pgdyno.fail_sweep(p_step.sweep_id, 'three builds in a row were not cold: ' || p_why,
        'The table must be on a disk, and in the system''s own cache: not on tmpfs or ZFS, and without direct I/O. '
        'Without pgfincore, each runner must be able to read the server''s files.')
    FROM _pgdyno.attempts_since_success(p_trial.candidate_id) WHERE error_code = 'DY006' HAVING count(*) >= 3;
$$;
