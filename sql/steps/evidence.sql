-- What a runner's report of a build means: whether its time can be trusted, and what the build did.

CREATE FUNCTION _pgdyno.elapsed_seconds(p_report _pgdyno.build_report) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT extract(epoch FROM (p_report.stop).at - (p_report.start).at)::float8 $$;

-- Waiting for other transactions is no part of a build's work.
CREATE FUNCTION _pgdyno.build_seconds(p_report _pgdyno.build_report) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.elapsed_seconds(p_report) - coalesce((p_report.watched).waited_seconds, 0)
$$;

CREATE FUNCTION _pgdyno.sorts_every_row(p_report _pgdyno.build_report) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_report.trace).sorts_per_table > 1000 $$;

-- Why the build's time must not count, or NULL.
CREATE FUNCTION _pgdyno.spoiled_by(p_report _pgdyno.build_report) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds float8 := _pgdyno.build_seconds(p_report);
BEGIN
    RETURN CASE
        WHEN NOT p_report.table_is_intact THEN 'the scratch table was changed during the build'
        WHEN p_report.index_is_valid IS NOT TRUE THEN 'the index was missing or invalid after the build'
        -- The runner's stopwatch spans the build, and neither jumps nor runs while a laptop sleeps.
        WHEN seconds <= 0 OR _pgdyno.elapsed_seconds(p_report) > 1.02 * p_report.runner_seconds + 0.1
            THEN 'the server''s clock jumped, or the machine slept'
        -- A runner that does not read lets the socket fill up with the trace, and then the build waits.
        WHEN (p_report.trace).lines > 200 AND (p_report.watched).frozen_seconds > 0.02 * seconds
            THEN 'the runner stood still, and the build may have waited for it'
        WHEN _pgdyno.sorts_every_row(p_report)
            THEN 'the index''s expression sorts for every row, and tracing that slowed the build'
    END;
END $$;

-- A checkpoint that began inside the build may end after it, so its causes are checked as well.
CREATE FUNCTION _pgdyno.checkpoint_fell_inside(p_server _pgdyno.server, p_report _pgdyno.build_report) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    segment          numeric := _pgdyno.server_bytes(p_server, 'wal_segment_size');
    spread           numeric := _pgdyno.server_setting(p_server, 'checkpoint_completion_target');
    segments_allowed numeric := floor(_pgdyno.server_bytes(p_server, 'max_wal_size') / segment / (1 + spread));
    segments_written numeric := floor(((p_report.stop).lsn - '0/0') / segment)
                              - floor(((p_report.start).redo - '0/0') / segment);
    timeout          interval := _pgdyno.server_setting(p_server, 'checkpoint_timeout');
BEGIN
    RETURN (p_report.start).redo <> (p_report.stop).redo
        OR segments_written >= greatest(1, segments_allowed)
        OR (p_report.stop).at - (p_report.start).at >= timeout
        -- Without a checkpoint of our own, nobody knows when the timer runs out.
        OR CASE WHEN p_report.checkpointed THEN false END;
END $$;

-- NULL where the trace does not tell.
CREATE FUNCTION _pgdyno.has_spilled(p_method _pgdyno.method, p_trace _pgdyno.trace) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_method.never_spills_untraced THEN p_trace.graph_full_at IS NOT NULL OR p_trace.spilled IS TRUE
        -- An inverted index empties its memory without a word. A trace with no phases is that of a concurrent
        -- build's validation, and says nothing of the build itself.
        WHEN p_method.family = 'inverted' OR p_trace.phases IS NULL THEN nullif(p_trace.spilled, false)
        ELSE p_trace.spilled END
$$;

-- The trace says what the sorts did. What its silence means depends on the method.
CREATE FUNCTION _pgdyno.record_build(p_trial _pgdyno.trial, p_step _pgdyno.step, p_report _pgdyno.build_report)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server        _pgdyno.server := _pgdyno.target_server(p_step.sweep_id);
    method        _pgdyno.method := _pgdyno.traits((_pgdyno.definition_of_candidate(p_trial.candidate_id)).method);
    trace         _pgdyno.trace := p_report.trace;
    watched       _pgdyno.watch := p_report.watched;
    silence_is_no boolean := method.is_known AND (_pgdyno.get_series(p_step.series_id)).is_traced;
BEGIN
    UPDATE _pgdyno.trial SET
        outcome = 'ok',
        finished_at = clock_timestamp(),
        seconds = _pgdyno.build_seconds(p_report),
        checkpointed = p_report.checkpointed,
        setup_seconds = p_report.setup_seconds,
        settings_in_effect = _pgdyno.as_json(p_report.settings),
        workers_requested = trace.workers_requested,
        workers_launched = coalesce(trace.workers_launched,
                                    CASE WHEN trace.workers_requested = 0 OR silence_is_no THEN 0 END),
        spilled = _pgdyno.has_spilled(method, trace),
        sort_runs = trace.sort_runs,
        merge_passes = trace.merge_passes,
        graph_full_at = trace.graph_full_at,
        temp_bytes = coalesce(trace.temp_blocks * _pgdyno.server_setting(server, 'block_size')::int,
                              CASE WHEN silence_is_no AND NOT method.has_untraced_files THEN 0 END),
        wal_bytes = (p_report.stop).lsn - (p_report.start).lsn,
        index_bytes = p_report.index_bytes,
        cpu_seconds = CASE WHEN method.trace_covers_build THEN trace.cpu_seconds END,
        phases = coalesce(CASE WHEN method.trace_covers_build THEN trace.phases END, watched.phases),
        checkpoint_inside = _pgdyno.checkpoint_fell_inside(server, p_report),
        overlapped = (p_report.start).other_builds OR watched.overlapped OR (p_report.stop).other_builds,
        waited_for_lock = watched.waited_for_lock,
        waited_seconds = watched.waited_seconds,
        blocker = watched.blocker,
        cached_bytes = p_report.cached_before,
        read_bytes = nullif(greatest(0, p_report.cached_after - p_report.cached_before), 0)
    WHERE id = p_trial.id;
END $$;

CREATE FUNCTION _pgdyno.record_no_build(p_trial _pgdyno.trial) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.trial SET outcome = 'ok', finished_at = clock_timestamp(), seconds = 0, index_bytes = 0
    WHERE id = p_trial.id
$$;
