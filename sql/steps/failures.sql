-- Whose fault a failed step is. Bad luck is tried again; otherwise the candidate, the subject or the sweep fails.
--
-- Besides the server's codes there are:
--   DY001  a spoiled measurement         DY004  a time limit reached while waiting for another transaction
--   DY002  a runner told to stop         DY005  an error of the store
--   DY003  the end of the budget         DY006  a build that was not cold
--   DYP01  a publication, which the message names, took in a scratch table
--   08001  no connection to a server     08003  a lost store      08006  a lost target or source

CREATE FUNCTION _pgdyno.is_passing(p_failure _pgdyno.failure) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_failure.code ~ '^(08|40|57|DY0)' OR p_failure.code IN ('55P03', '53300', '25P03')
        -- Someone dropped the scratch table; the next survey sees that.
        OR (p_failure.code IN ('42P01', '3F000') AND p_failure.message LIKE '%pgdyno\_scratch%')
$$;

-- What to do about a failure that other settings may avoid; NULL if none would.
CREATE FUNCTION _pgdyno.candidate_hint(p_failure _pgdyno.failure) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_failure.file = 'dsm_impl.c'
            THEN 'A parallel build takes its memory from /dev/shm. '
                 'Enlarge that (shm_size in Docker), or use less memory or no workers.'
        WHEN p_failure.code = '53200' OR p_failure.file = 'mcxt.c'
            THEN 'The server does not have this much memory to give. Use less.'
        WHEN p_failure.code = '53400' THEN 'Raise temp_file_limit, or use enough memory for the sort not to spill.'
        WHEN p_failure.code = '53100' THEN 'Free some disk, or point temp_tablespaces to a larger one.'
        WHEN p_failure.code LIKE '53%' THEN 'The server ran short of something. Use less memory or fewer workers.'
        WHEN p_failure.code = '54000' AND p_failure.message LIKE '%maintenance\_work\_mem%'
            THEN 'This method does not spill. Use at least the memory that it asks for.'
        WHEN p_failure.file LIKE 'guc%' THEN 'Give a value that SET accepts on the target.'
    END
$$;

CREATE FUNCTION _pgdyno.subject_hint(p_failure _pgdyno.failure) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN _pgdyno.search_path_hint(p_failure.code) IS NOT NULL
            THEN concat_ws(' ', _pgdyno.search_path_hint(p_failure.code), p_failure.hint)
        WHEN p_failure.hint IS NOT NULL THEN p_failure.hint
        WHEN p_failure.code = '23505' THEN 'Some rows have the same key. Remove the duplicates, or leave out UNIQUE.'
        ELSE 'No setting would help. Change the index or the data.' END
$$;

-- The transaction for which a build waited a good part of its time, or NULL.
CREATE FUNCTION _pgdyno.held_up_by(p_failure _pgdyno.failure) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_failure.watched).blocker WHERE (p_failure.watched).waited_seconds > 0.1 * p_failure.build_seconds
$$;

CREATE FUNCTION _pgdyno.fail_build(p_step _pgdyno.step, p_trial _pgdyno.trial, p_failure _pgdyno.failure) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.get_sweep(p_step.sweep_id);
    subject _pgdyno.subject := _pgdyno.get_subject((_pgdyno.get_series(p_step.series_id)).subject_id);
    allowed interval := _pgdyno.time_allowed(sweep);
    rival   text := (SELECT index_name FROM _pgdyno.definition_of_candidate(p_trial.candidate_id) built
                     JOIN _pgdyno.real_index ON definition_id = built.id AND position = 0 WHERE NOT built.is_asked);
    -- A timeout and a cancel have one code, and the message may be in any language.
    ran_out boolean := p_failure.code = '57014' AND p_failure.build_seconds >= extract(epoch FROM allowed);
BEGIN
    p_trial.outcome := 'failed';
    p_trial.error_code := p_failure.code;
    p_trial.error := replace(p_failure.message, format('"%s_idx"', p_step.table_name),
                             format('"%s"', coalesce(rival, subject.name)));
    p_trial.hint := _pgdyno.candidate_hint(p_failure);

    IF ran_out AND allowed IS DISTINCT FROM sweep.trial_timeout THEN
        PERFORM _pgdyno.interrupt(p_trial, 'DY003', 'the budget ran out');
    ELSIF ran_out AND _pgdyno.held_up_by(p_failure) IS NOT NULL THEN
        PERFORM _pgdyno.interrupt(p_trial, 'DY004',
                                  'trial_timeout passed while waiting for ' || _pgdyno.held_up_by(p_failure));
        -- Each try is a whole build.
        PERFORM _pgdyno.fail_sweep(sweep.id,
            'trial_timeout passed three times in a row while waiting for ' || _pgdyno.held_up_by(p_failure),
            'End that transaction, or raise trial_timeout. The real build would wait for it too.')
        WHERE _pgdyno.note_setback(sweep.id, _pgdyno.held_up_by(p_failure)) >= 3;
    ELSIF ran_out THEN
        p_trial.outcome := 'timed_out';
        p_trial.error := format('%s (trial_timeout is %s)', p_trial.error, sweep.trial_timeout);
        p_trial.hint := 'Raise trial_timeout to learn how long it takes.';
        PERFORM _pgdyno.fail_trial(p_trial);
    ELSIF _pgdyno.is_passing(p_failure) THEN
        PERFORM _pgdyno.interrupt(p_trial, p_failure.code, p_trial.error);
    ELSIF p_trial.hint IS NOT NULL THEN
        PERFORM _pgdyno.fail_trial(p_trial);
    ELSE
        p_trial.hint := _pgdyno.subject_hint(p_failure);
        PERFORM _pgdyno.fail_trial(
            p_trial, CASE subject.chosen_by WHEN 'build_time' THEN 'subject' ELSE 'definition' END);
    END IF;
END $$;

-- Counts a setback, and returns how many the sweep has had in a row.
CREATE FUNCTION _pgdyno.note_setback(p_sweep_id bigint, p_obstacle text) RETURNS int
LANGUAGE sql AS $$
    UPDATE _pgdyno.sweep SET setbacks = setbacks + 1, obstacle = p_obstacle WHERE id = p_sweep_id RETURNING setbacks
$$;

CREATE FUNCTION _pgdyno.note_store_error(p_sweep_id bigint, p_message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _pgdyno.note_setback(p_sweep_id, 'another try after an error of the store: ' || p_message) >= 3 THEN
        PERFORM _pgdyno.fail_sweep(p_sweep_id, 'the store failed three times in a row, last with: ' || p_message,
            'The index and the target are not at fault. See the store''s log. A runner''s call there may take 9 s.');
    END IF;
END $$;

-- The source is not what the plan found. If it has other columns or partitions, the sweep looks at it again.
CREATE FUNCTION _pgdyno.fail_copy(p_dataset _pgdyno.dataset, p_failure _pgdyno.failure) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    source text := (_pgdyno.get_source(p_dataset.source_id)).table_name;
BEGIN
    IF p_failure.code IN ('42P01', '3F000') THEN
        PERFORM _pgdyno.fail_table(p_dataset,
            format('%s was dropped or renamed before its copy was complete', source),
            'Start a new sweep when the table is back.');
    ELSIF p_failure.code = '42501' THEN
        PERFORM _pgdyno.fail_table(p_dataset,
            format('%s can no longer be read: %s', source, p_failure.message),
            'Give the role SELECT on all of its rows again, and start a new sweep.');
    ELSIF p_failure.code ~ '^(42703|42804|23|22P0[24]|2200[1378])' THEN
        PERFORM _pgdyno.start_dataset_anew(p_dataset.id);
        UPDATE _pgdyno.sweep SET inspected = false WHERE id = p_dataset.sweep_id;
        PERFORM _pgdyno.note_restart(p_dataset, 'altered', CASE WHEN p_failure.code LIKE '22%'
            THEN format('or has values that the target cannot read (%s)', p_failure.message)
            ELSE 'as by a new column or partition' END);
    ELSE
        PERFORM _pgdyno.fail_table(p_dataset,
            format('%s could not be read: %s', source, p_failure.message), p_failure.hint);
    END IF;
END $$;

-- A source that is away or locked is waited for, as a target is. One that ends every read is not.
CREATE FUNCTION _pgdyno.await_source(p_step _pgdyno.step, p_failure _pgdyno.failure) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    obstacle text := concat('the source, after: ', p_failure.message, '. ' || nullif(p_failure.hint, ''));
BEGIN
    IF p_failure.code ~ '^(40|57|08006)' THEN
        PERFORM _pgdyno.fail_sweep(p_step.sweep_id,
            format('reading the source was cut off twenty times in a row, last by: %s', p_failure.message),
            'On a standby, raise max_standby_streaming_delay or turn hot_standby_feedback on. '
            'Else look for something that ends long statements or connections.')
        WHERE _pgdyno.note_setback(p_step.sweep_id, obstacle) >= 20;
    END IF;
    RETURN obstacle;
END $$;

-- For a step with no attempt at a build. Returns why it has to be tried again, or NULL.
CREATE FUNCTION _pgdyno.fail_other_step(p_step _pgdyno.step, p_failure _pgdyno.failure) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    obstacle text := 'another try after: ' || p_failure.message;
BEGIN
    IF p_failure.code = 'DY002' THEN
        RETURN NULL;
    ELSIF p_step.kind = 'concurrency_test'
          AND (p_failure.code ~ '^(40|57014|53300)' OR NOT _pgdyno.is_passing(p_failure)) THEN
        -- The schedule makes do with what has been measured.
        PERFORM _pgdyno.note_concurrency_test(p_step.sweep_id, NULL);
    ELSIF p_step.kind = 'speed_test'
          AND (p_failure.code ~ '^(40|57014|53300)' OR NOT _pgdyno.is_passing(p_failure)) THEN
        PERFORM _pgdyno.give_up_speed_test(p_step.sweep_id, p_failure.message);
    ELSIF p_step.kind = 'census' AND (p_failure.code ~ '^(40|57014)' OR NOT _pgdyno.is_passing(p_failure)) THEN
        -- The forecast can do without it, also if it was cancelled. If the table is gone, the copy will say so.
        PERFORM _pgdyno.end_census((_pgdyno.subject_of(p_step)).id);
    ELSIF p_step.kind = 'search' AND p_failure.code = '57014' THEN
        PERFORM _pgdyno.give_up_search(p_step.sweep_id, 'a piece of the search took too long, or was cancelled');
    ELSIF p_step.kind = 'search' AND NOT _pgdyno.is_passing(p_failure) THEN
        PERFORM _pgdyno.give_up_search(p_step.sweep_id, 'the search failed with: ' || p_failure.message);
    ELSIF _pgdyno.is_passing(p_failure) AND p_failure.origin = 'source' THEN
        RETURN _pgdyno.await_source(p_step, p_failure);
    ELSIF _pgdyno.is_passing(p_failure) THEN
        -- A server that takes no connections is waited for; one that ends every step is not.
        IF p_failure.code ~ '^(57|08006)' AND p_step.kind <> 'cleanup' THEN
            PERFORM _pgdyno.fail_sweep(p_step.sweep_id,
                format('the %s step was cut off ten times in a row, last by: %s', p_step.kind, p_failure.message),
                'Look for something that ends long statements or connections on the target, and at its log.')
            WHERE _pgdyno.note_setback(p_step.sweep_id, obstacle) >= 10;
        END IF;
        RETURN obstacle;
    ELSIF p_step.kind = 'cleanup' THEN
        UPDATE _pgdyno.scratch SET problem = p_failure.message WHERE table_name = p_step.table_name;
    ELSIF p_failure.code = 'DYP01' THEN
        PERFORM _pgdyno.fail_sweep(p_step.sweep_id, message, hint) FROM _pgdyno.publication_refusal(p_failure.message);
    ELSIF p_failure.code = '53100' AND p_failure.origin = 'target'
          AND (_pgdyno.dataset_of(p_step)).id IS NOT NULL THEN
        PERFORM _pgdyno.fail_table(_pgdyno.dataset_of(p_step), p_failure.message, _pgdyno.full_disk_hint());
    ELSIF p_failure.origin = 'source' AND p_step.kind <> 'inspect' THEN
        PERFORM _pgdyno.fail_copy(_pgdyno.dataset_of(p_step), p_failure);
    ELSIF p_step.series_id IS NOT NULL THEN
        PERFORM _pgdyno.fail_table(_pgdyno.dataset_of(p_step), p_failure.message, p_failure.hint);
    ELSE
        PERFORM _pgdyno.fail_sweep(p_step.sweep_id, p_failure.message, p_failure.hint);
    END IF;
    RETURN NULL;
END $$;

-- A lost connection or a lock is an outage, and a refusal in planning is an answer.
CREATE FUNCTION _pgdyno.is_store_error(p_step _pgdyno.step, p_failure _pgdyno.failure) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_failure.origin = 'store' AND p_step.kind <> 'cleanup'
       AND p_failure.code NOT IN ('08003', '55P03', '53300', '40P01')
       AND NOT (p_step.kind = 'inspect' AND p_failure.code = '22023')
$$;

CREATE FUNCTION _pgdyno.fail_step(p_job_id bigint, p_failure _pgdyno.failure) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    attempt _pgdyno.trial := _pgdyno.trial_of(p_job_id);
BEGIN
    IF step.job_id IS NULL THEN
        -- Another runner took over first, without knowing that the server had been shut down.
        UPDATE _pgdyno.trial SET error_code = p_failure.code, error = p_failure.message, crashed = false
        WHERE id = attempt.id AND outcome = 'interrupted' AND p_failure.code = '57P01';
        RETURN;
    END IF;
    PERFORM _pgdyno.discard_job(p_job_id);

    IF _pgdyno.is_store_error(step, p_failure) THEN
        PERFORM _pgdyno.interrupt(attempt, 'DY005', 'an error of the store: ' || p_failure.message);
        -- The store may be slow, so the next step is left to the heartbeat.
        PERFORM _pgdyno.close_step(step, 'the store');
        PERFORM _pgdyno.note_store_error(step.sweep_id, p_failure.message);
    ELSIF p_failure.code = '55P03' AND p_failure.origin <> 'store' AND p_failure.build_seconds = 0 THEN
        -- No build began, so there was no attempt.
        DELETE FROM _pgdyno.trial WHERE id = attempt.id;
        PERFORM _pgdyno.end_step(step, 'a lock that another session holds on the table');
    ELSIF attempt.id IS NOT NULL AND p_failure.origin = 'store' THEN
        PERFORM _pgdyno.interrupt(attempt, '08003', p_failure.message);
        PERFORM _pgdyno.end_step(step);
    ELSIF attempt.id IS NOT NULL THEN
        PERFORM _pgdyno.fail_build(step, attempt, p_failure);
        PERFORM _pgdyno.end_step(step, _pgdyno.held_up_by(p_failure));
    ELSE
        PERFORM _pgdyno.end_step(step, _pgdyno.fail_other_step(step, p_failure));
    END IF;
END $$;
