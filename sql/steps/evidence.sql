-- What a runner's report of a build means: whether its time can be trusted, and what the build did.

-- A checkpoint that began inside the build may end after it, so its causes are checked as well.
CREATE OR REPLACE FUNCTION _pgdyno.checkpoint_fell_inside(p_server jsonb, p_report jsonb, p_seconds float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_report->'start'->>'redo' <> p_report->'stop'->>'redo'
        OR floor(((p_report->'stop'->>'lsn')::pg_lsn - '0/0') / segment) - floor(((p_report->'start'->>'redo')::pg_lsn - '0/0') / segment)
           >= greatest(1, floor(pg_size_bytes(_pgdyno.server_setting(p_server, 'max_wal_size')) / segment
                                / (1 + _pgdyno.server_setting(p_server, 'checkpoint_completion_target')::numeric)))
        OR p_seconds * 1000 >= _pgdyno.read_quantity(_pgdyno.server_setting(p_server, 'checkpoint_timeout'), 'ms')
        -- Without a checkpoint of our own, nobody knows when the timer runs out.
        OR CASE WHEN (p_report->>'checkpointed')::boolean THEN false END
    FROM pg_size_bytes(_pgdyno.server_setting(p_server, 'wal_segment_size')) segment
$$;

-- The trace says what the sorts did. What its silence means depends on the method.
CREATE OR REPLACE FUNCTION _pgdyno.record_build(p_trial_id bigint, p_server jsonb, p_subject _pgdyno.subject, p_report jsonb) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.trial SET
        outcome = 'ok', finished_at = clock_timestamp(), seconds = clock.seconds,
        checkpointed = (p_report->>'checkpointed')::boolean,
        setup_seconds = (p_report->>'setup_seconds')::float8,
        settings_in_effect = p_report->'start'->'settings',
        workers_requested = trace.workers_requested,
        workers_launched = coalesce(trace.workers_launched, CASE WHEN trace.workers_requested = 0 OR known THEN 0 END),
        spilled = CASE WHEN p_subject.method = 'hnsw' THEN trace.graph_full_at IS NOT NULL OR trace.spilled IS TRUE
                       WHEN p_subject.method IN ('brin', 'spgist') THEN coalesce(trace.spilled, false)
                       -- GIN empties its memory without a word. A trace with no phases is that of a
                       -- concurrent build's validation, and says nothing of the build itself.
                       WHEN p_subject.method = 'gin' OR trace.phases IS NULL THEN nullif(trace.spilled, false)
                       ELSE trace.spilled END,
        sort_runs = trace.sort_runs, merge_passes = trace.merge_passes, graph_full_at = trace.graph_full_at,
        -- A GiST build that does not sort may buffer in a file of its own.
        temp_bytes = coalesce(trace.temp_blocks * _pgdyno.server_setting(p_server, 'block_size')::int, CASE WHEN known AND p_subject.method <> 'gist' THEN 0 END),
        wal_bytes = (p_report->'stop'->>'lsn')::pg_lsn - (p_report->'start'->>'lsn')::pg_lsn,
        index_bytes = (p_report->'surveys'->0->>'index_bytes')::bigint,
        -- IVFFlat does much of its work before its sort begins.
        cpu_seconds = CASE WHEN p_subject.method <> 'ivfflat' THEN trace.cpu_seconds END,
        phases = coalesce(CASE WHEN p_subject.method <> 'ivfflat' THEN trace.phases END, nullif(p_report->'watched'->'phases', 'null')),
        checkpoint_inside = _pgdyno.checkpoint_fell_inside(p_server, p_report, clock.seconds),
        overlapped = 'true' IN (p_report->'start'->>'other_builds', p_report->'watched'->>'overlapped', p_report->'stop'->>'other_builds'),
        waited_for_lock = (p_report->'watched'->>'waited_for_lock')::boolean
    FROM jsonb_to_record(p_report->'trace') trace (workers_requested int, workers_launched int, spilled boolean, sort_runs int,
                                                   merge_passes int, temp_blocks bigint, graph_full_at bigint, cpu_seconds float8, phases jsonb),
         (SELECT _pgdyno.build_seconds(p_report)) clock (seconds),
         (SELECT p_subject.traced AND _pgdyno.builds_in_parallel(p_server, p_subject.method) IS NOT NULL) method (known)
    WHERE id = p_trial_id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.build_seconds(p_report jsonb) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT extract(epoch FROM (p_report->'stop'->>'at')::timestamptz - (p_report->'start'->>'at')::timestamptz)::float8
$$;

CREATE OR REPLACE FUNCTION _pgdyno.sorts_every_row(p_report jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_report->'trace'->>'sorts_per_table')::int > 1000 $$;

-- Why the build's time must not count, or NULL.
CREATE OR REPLACE FUNCTION _pgdyno.spoiled_by(p_report jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN NOT (p_report->'surveys'->0->>'intact')::boolean THEN 'the scratch table was changed during the build'
        WHEN (p_report->'surveys'->0->>'index_valid')::boolean IS NOT TRUE THEN 'the index was missing or invalid after the build'
        -- The runner's stopwatch spans the build, and neither jumps nor runs while a laptop sleeps.
        WHEN seconds <= 0 OR seconds > 1.02 * (p_report->>'runner_seconds')::float8 + 0.1
            THEN 'the server''s clock jumped, or the machine slept'
        -- A runner that does not read lets the socket fill up with the trace, and then the build waits.
        WHEN (p_report->'trace'->>'lines')::int > 200 AND (p_report->'watched'->>'frozen_seconds')::float8 > 0.02 * seconds
            THEN 'the runner stood still, and the build may have waited for it'
        WHEN _pgdyno.sorts_every_row(p_report) THEN 'the index''s expression sorts for every row, and tracing that slowed the build'
    END
    FROM _pgdyno.build_seconds(p_report) seconds
$$;
