-- The trial step: drop the index, CHECKPOINT, SET, and a timed CREATE INDEX.

CREATE OR REPLACE FUNCTION _pgdyno.trial_surveys(p_dataset _pgdyno.dataset) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[_pgdyno.script('_pgdyno.feel_pulse', jsonb_build_object(
                     'table', _pgdyno.in_scratch(p_dataset.table_name), 'canary', _pgdyno.in_scratch(_pgdyno.canary_of(p_dataset.table_name)))),
                 _pgdyno.survey_script(p_dataset)]
$$;

-- The table's own parallel_workers overrides the rules by heap size and by memory.
CREATE OR REPLACE FUNCTION _pgdyno.workers_statement(p_table text, p_workers int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('ALTER TABLE %s %s', p_table, coalesce('SET (parallel_workers = ' || p_workers || ')', 'RESET (parallel_workers)'))
$$;

-- The queries just before and just after the build. The first reads the clock last. In the second,
-- now() is the moment at which the server turned to it.
CREATE OR REPLACE FUNCTION _pgdyno.stopwatch(p_sweep _pgdyno.sweep, p_settings jsonb, OUT start text, OUT stop text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format($q$SELECT jsonb_build_object('settings', jsonb_build_object(%s), %s'at', clock_timestamp())$q$,
                  (SELECT string_agg(format('%1$L, current_setting(%1$L)', name), ', ')
                   FROM (SELECT jsonb_object_keys(p_settings)
                         UNION SELECT unnest('{maintenance_work_mem,max_parallel_maintenance_workers,max_parallel_workers,server_version}'::text[])) n (name)),
                  readings),
           format($q$SELECT jsonb_build_object(%s'at', now())$q$, readings)
    FROM (SELECT CASE WHEN (p_sweep.server->>'reads_wal')::boolean THEN
              $q$'lsn', pg_current_wal_insert_lsn(), 'redo', (pg_control_checkpoint()).redo_lsn, $q$ END) w (wal),
         concat(wal, $q$'other_builds', EXISTS (SELECT FROM pg_stat_get_progress_info('CREATE INDEX')), $q$) readings
$$;

-- Commits the attempt, and returns what to run. With no "build", the step has nothing to do.
CREATE OR REPLACE FUNCTION _pgdyno.begin_trial(p_job_id bigint, p_replies jsonb,
    OUT clear text, OUT configure text, OUT start text, OUT build text, OUT stop text, OUT survey text, OUT private_rows boolean)
LANGUAGE plpgsql AS $$
DECLARE
    step      _pgdyno.step := _pgdyno.hold_step(p_job_id);
    sweep     _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = step.sweep_id);
    subject   _pgdyno.subject := (SELECT j FROM _pgdyno.subject j WHERE j.id = step.subject_id);
    dataset   _pgdyno.dataset := _pgdyno.dataset_of(step);
    seen      jsonb := _pgdyno.merged(p_replies);
    warm      boolean := coalesce(subject.warm_in = seen->>'life', false);
    index     text := dataset.table_name || '_idx';
    candidate _pgdyno.candidate;
BEGIN
    private_rows := dataset.source IS NOT NULL;
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    PERFORM _pgdyno.account_for_crash(subject, seen->>'token') WHERE (seen->>'after_crash')::boolean AND NOT warm;
    IF NOT (seen->>'intact')::boolean THEN
        PERFORM _pgdyno.unload(dataset.id);
        RETURN;
    END IF;
    candidate := _pgdyno.next_candidate(sweep, subject);
    IF candidate.id IS NULL THEN
        RETURN;
    ELSIF NOT warm THEN
        candidate := _pgdyno.warmup_candidate(sweep, subject);
    END IF;
    INSERT INTO _pgdyno.trial (candidate_id, round, job_id, server_life, table_rows)
    VALUES (candidate.id, CASE WHEN warm THEN subject.round ELSE 0 END, p_job_id, seen->>'life', dataset.rows);

    clear := concat_ws('; ', format('DROP INDEX IF EXISTS %s', _pgdyno.in_scratch(index)), (
        SELECT string_agg(_pgdyno.workers_statement(_pgdyno.in_scratch(l.name), coalesce(candidate.workers, l.parallel_workers)), '; ')
        FROM _pgdyno.leaves(dataset) l WHERE candidate.workers IS DISTINCT FROM 0));
    configure := concat_ws('; ',
        CASE WHEN subject.tablespace IS NOT NULL THEN format('SET default_tablespace = %L', subject.tablespace) END,
        (SELECT string_agg(_pgdyno.set_statement(s.key, s.value), '; ') FROM jsonb_each_text(candidate.settings) s),
        format('SET trace_sort = %s; SET client_min_messages = debug1; SET lock_timeout = 0', subject.traced::text),
        'SET statement_timeout = ' || ceil(1000 * extract(epoch FROM _pgdyno.time_allowed(sweep))));
    SELECT w.start, w.stop INTO start, stop FROM _pgdyno.stopwatch(sweep, candidate.settings) w;
    build := _pgdyno.create_index(subject.is_unique, subject.is_concurrent, index,
                                  _pgdyno.in_scratch(dataset.table_name), subject.definition);
    survey := _pgdyno.survey_script(dataset, jsonb_build_object('index', _pgdyno.in_scratch(index)));
END $$;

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
        spilled = CASE WHEN p_subject.method = 'hnsw' THEN trace.graph_full_at IS NOT NULL
                       -- GIN empties its memory into the index, or into the sort, without a word.
                       WHEN p_subject.method = 'gin' THEN nullif(trace.spilled, false)
                       WHEN p_subject.method IN ('brin', 'spgist') THEN coalesce(trace.spilled, false)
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

CREATE OR REPLACE FUNCTION _pgdyno.finish_trial(p_job_id bigint, p_report jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    trial   _pgdyno.trial := (SELECT t FROM _pgdyno.trial t WHERE t.job_id = p_job_id);
    chatty  boolean := (p_report->'trace'->>'sorts_per_table')::float8 > 1000;
    spoiled text := CASE
        WHEN NOT (p_report->'surveys'->0->>'intact')::boolean THEN 'the scratch table was changed during the build'
        WHEN (p_report->'surveys'->0->>'index_valid')::boolean IS NOT TRUE THEN 'the index was missing or invalid after the build'
        -- A runner that does not read lets the socket fill up with the trace, and then the build waits.
        WHEN (p_report->'trace'->>'lines')::int > 200 AND (p_report->'watched'->>'frozen_seconds')::float8 > 0.02 * _pgdyno.build_seconds(p_report)
            THEN 'the runner stood still, and the build may have waited for it'
        WHEN chatty THEN 'the index''s expression sorts for every row, and tracing that slowed the build'
        WHEN _pgdyno.build_seconds(p_report) <= 0 THEN 'the server''s clock went backwards' END;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF trial.id IS NOT NULL AND spoiled IS NOT NULL THEN
        PERFORM _pgdyno.interrupt(trial, 'DY001', spoiled);
        UPDATE _pgdyno.subject j SET traced = false WHERE j.id = step.subject_id AND chatty;
    ELSIF trial.id IS NOT NULL THEN
        PERFORM _pgdyno.record_build(trial.id, s.server, j, p_report)
        FROM _pgdyno.subject j JOIN _pgdyno.sweep s ON s.id = j.sweep_id WHERE j.id = step.subject_id;
        IF trial.round = 0 THEN
            UPDATE _pgdyno.subject j SET warm_in = trial.server_life WHERE j.id = step.subject_id;
        ELSE
            PERFORM _pgdyno.flag_outliers(trial.candidate_id);
        END IF;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
