-- Whose fault a failed step is. Bad luck is tried again; otherwise the candidate, the subject or the
-- sweep fails. Codes of pgdyno's own: DY001 a spoiled measurement, DY002 a runner told to stop,
-- DY003 the end of the budget; and of SQL's, 08001 for no connection, 08003 for a lost
-- store and 08006 for a lost target.

CREATE OR REPLACE FUNCTION _pgdyno.is_passing(p_code text, p_message text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_code ~ '^(08|40|57|DY)' OR p_code IN ('55P03', '53300', '25P03')
        -- Someone dropped the scratch table; the next survey sees that.
        OR (p_code IN ('42P01', '3F000') AND p_message LIKE '%pgdyno\_scratch%')
$$;

-- What to do about a failure that other settings may avoid; NULL if none would.
CREATE OR REPLACE FUNCTION _pgdyno.candidate_hint(p_code text, p_message text, p_file text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_file = 'dsm_impl.c' THEN 'A parallel build takes its memory from /dev/shm. Enlarge that (shm_size in Docker), or use less memory or no workers.'
        WHEN p_code = '53200' OR p_file = 'mcxt.c' THEN 'The server does not have this much memory to give. Use less.'
        WHEN p_code = '53400' THEN 'Raise temp_file_limit, or use enough memory for the sort not to spill.'
        WHEN p_code = '53100' THEN 'Free some disk, or point temp_tablespaces to a larger one.'
        WHEN p_code LIKE '53%' THEN 'The server ran short of something. Use less memory or fewer workers.'
        WHEN p_code = '54000' AND p_message LIKE '%maintenance\_work\_mem%' THEN 'This method does not spill. Use at least the memory that it asks for.'
        WHEN p_file LIKE 'guc%' THEN 'Give a value that SET accepts on the target.'
    END
$$;

CREATE OR REPLACE FUNCTION _pgdyno.on_a_sample(p_reason text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'on a sample: ' || p_reason $$;

-- A candidate that is only forecast is out with the one that was built in its place.
CREATE OR REPLACE FUNCTION _pgdyno.pass_on_failures(p_subject_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.candidate c
    SET state = f.state, hint = f.hint, reason = CASE WHEN c.subject_id = f.subject_id THEN f.reason ELSE _pgdyno.on_a_sample(f.reason) END
    FROM _pgdyno.candidate f
    WHERE f.subject_id = p_subject_id AND f.state IN ('failed', 'set_aside') AND c.id = ANY (f.stands_for) AND c.state = 'forecast'
$$;

CREATE OR REPLACE FUNCTION _pgdyno.fail_trial(p_trial _pgdyno.trial, p_outcome text, p_code text, p_error text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.trial SET outcome = p_outcome, error_code = p_code, error = p_error, hint = p_hint,
                             finished_at = coalesce(finished_at, clock_timestamp())
    WHERE id = p_trial.id;
    UPDATE _pgdyno.candidate SET state = 'failed', reason = p_error, hint = p_hint WHERE id = p_trial.candidate_id;
    SELECT _pgdyno.pass_on_failures(subject_id) FROM _pgdyno.candidate WHERE id = p_trial.candidate_id;
$$;

-- A candidate's attempts since it last built an index.
CREATE OR REPLACE FUNCTION _pgdyno.attempts_since_success(p_candidate_id bigint) RETURNS SETOF _pgdyno.trial
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.trial t
    WHERE t.candidate_id = p_candidate_id
      AND t.id > coalesce((SELECT max(o.id) FROM _pgdyno.trial o WHERE o.candidate_id = p_candidate_id AND o.outcome = 'ok'), 0)
$$;

-- What cuts off five attempts in a row is no bad luck: a watchdog, or a proxy's time limit.
CREATE OR REPLACE FUNCTION _pgdyno.interrupt(p_trial _pgdyno.trial, p_code text, p_error text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE _pgdyno.trial t SET outcome = 'interrupted', error_code = p_code, error = p_error, finished_at = clock_timestamp() WHERE t.id = p_trial.id;
    IF (SELECT count(*) FROM _pgdyno.attempts_since_success(p_trial.candidate_id) a WHERE a.error_code NOT IN ('DY002', 'DY003', '08003')) >= 5 THEN
        PERFORM _pgdyno.fail_trial(p_trial, 'failed', p_code, 'cut off five times in a row, last by: ' || p_error,
                                   'Look for something that ends long statements or connections on the target.');
    END IF;
END $$;

-- Called after a crash of the target. The attempt that it cut off is to blame, unless the server
-- said that it was being shut down. A second time in a row sets the candidate aside.
CREATE OR REPLACE FUNCTION _pgdyno.account_for_crash(p_subject _pgdyno.subject, p_token text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    advice  constant text := 'The server''s log says why; most often the kernel ended it for want of memory. Use less.';
    last    _pgdyno.trial;
    culprit _pgdyno.candidate;
BEGIN
    SELECT t.* INTO last FROM _pgdyno.trial t JOIN _pgdyno.candidate c ON c.id = t.candidate_id
    WHERE c.subject_id = p_subject.id ORDER BY t.id DESC LIMIT 1;
    IF (last.outcome = 'interrupted' AND NOT starts_with(last.server_life, p_token) AND coalesce(last.error_code, '08') ~ '^(08|57P02)') IS NOT TRUE THEN
        RETURN;
    END IF;
    UPDATE _pgdyno.trial t SET crashed = true, error = 'the server crashed during the build' WHERE t.id = last.id;
    IF (SELECT count(*) FROM _pgdyno.attempts_since_success(last.candidate_id) a WHERE a.crashed) < 2 THEN
        RETURN;
    END IF;

    SELECT * INTO culprit FROM _pgdyno.candidate c WHERE c.id = last.candidate_id;
    PERFORM _pgdyno.fail_trial(last, 'failed', last.error_code, 'the server crashed twice during this build', advice);
    WITH larger AS (
        UPDATE _pgdyno.candidate c
        SET state = 'set_aside', hint = advice, reason = format('set aside, since the server crashed twice at %s', culprit.label)
        WHERE c.subject_id = p_subject.id AND c.state = 'active' AND c.memory_kb > culprit.memory_kb RETURNING c.*)
    INSERT INTO _pgdyno.trial (candidate_id, round, outcome, error, hint, table_rows, started_at, finished_at)
    SELECT l.id, greatest(p_subject.round, (SELECT max(t.round) + 1 FROM _pgdyno.trial t WHERE t.candidate_id = l.id AND t.outcome = 'ok')),
           'skipped', l.reason, l.hint, last.table_rows, now(), now()
    FROM larger l;
    PERFORM _pgdyno.pass_on_failures(p_subject.id);
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.fail_build(p_step _pgdyno.step, p_trial _pgdyno.trial, p_failure jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = p_step.sweep_id);
    code    text := p_failure->>'code';
    message text := replace(p_failure->>'message', '"' || _pgdyno.index_of(p_step.table_name) || '"',
                            (SELECT '"' || j.name || '"' FROM _pgdyno.subject j WHERE j.id = p_step.subject_id));
    advice  text := _pgdyno.candidate_hint(code, message, p_failure->>'file');
BEGIN
    -- A timeout and a cancel have one code, and the message may be in any language.
    IF code = '57014' AND make_interval(secs => (p_failure->>'build_seconds')::float8) >= _pgdyno.time_allowed(sweep) THEN
        IF _pgdyno.time_allowed(sweep) = sweep.trial_timeout THEN
            PERFORM _pgdyno.fail_trial(p_trial, 'timed_out', code, format('%s (trial_timeout is %s)', message, sweep.trial_timeout),
                                       'Raise trial_timeout to learn how long it takes.');
        ELSE
            PERFORM _pgdyno.interrupt(p_trial, 'DY003', 'the budget ran out');
        END IF;
    ELSIF _pgdyno.is_passing(code, message) THEN
        PERFORM _pgdyno.interrupt(p_trial, code, message);
    ELSIF advice IS NOT NULL THEN
        PERFORM _pgdyno.fail_trial(p_trial, 'failed', code, message, advice);
    ELSE
        advice := coalesce(nullif(p_failure->>'hint', ''), CASE code WHEN '23505' THEN 'Some rows have the same key. Remove the duplicates, or leave out UNIQUE.'
                                                           ELSE 'No setting would help. Change the index or the data.' END);
        PERFORM _pgdyno.fail_trial(p_trial, 'failed', code, message, advice);
        UPDATE _pgdyno.subject j SET state = 'failed', error = message, hint = advice
        FROM _pgdyno.subject own WHERE own.id = p_step.subject_id AND (j.id = own.id OR own.sample_of IN (j.id, j.sample_of));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.fail_sweep(p_sweep_id bigint, p_error text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.sweep SET state = 'failed', error = p_error, hint = nullif(p_hint, ''), finished_at = clock_timestamp() WHERE id = p_sweep_id
$$;

-- p_failure has code, message, hint, file and build_seconds.
CREATE OR REPLACE FUNCTION _pgdyno.fail_step(p_job_id bigint, p_failure jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step     _pgdyno.step := _pgdyno.hold_step(p_job_id);
    trial    _pgdyno.trial := (SELECT t FROM _pgdyno.trial t WHERE t.job_id = p_job_id);
    code     text := p_failure->>'code';
    message  text := p_failure->>'message';
    obstacle text;
    setbacks int;
BEGIN
    IF step.job_id IS NULL THEN
        -- Another runner took over first, without knowing that the server had been shut down.
        UPDATE _pgdyno.trial t SET error_code = code, error = message, crashed = false
        WHERE t.id = trial.id AND t.outcome = 'interrupted' AND code = '57P01';
        RETURN;
    END IF;
    PERFORM _pgdyno.discard_job(p_job_id);

    IF code = '55P03' AND (p_failure->>'build_seconds')::float8 = 0 THEN
        -- No build began, so there was no attempt.
        DELETE FROM _pgdyno.trial t WHERE t.id = trial.id;
        obstacle := 'a lock that another session holds on the table';
    ELSIF trial.id IS NOT NULL THEN
        PERFORM _pgdyno.fail_build(step, trial, p_failure);
    ELSIF _pgdyno.is_passing(code, message) THEN
        obstacle := CASE WHEN code <> 'DY002' THEN 'another try after: ' || message END;
        -- A server that takes no connections is waited for; one that ends every step is not.
        UPDATE _pgdyno.sweep s SET setbacks = s.setbacks + 1 WHERE s.id = step.sweep_id AND code ~ '^(57|08006)' AND step.kind <> 'cleanup'
        RETURNING s.setbacks INTO setbacks;
        PERFORM _pgdyno.fail_sweep(step.sweep_id, format('the %s step was cut off ten times in a row, last by: %s', step.kind, message),
                                   'Look for something that ends long statements or connections on the target, and at its log.')
        WHERE setbacks >= 10;
    ELSIF step.kind = 'cleanup' THEN
        UPDATE _pgdyno.scratch t SET problem = message WHERE t.table_name = step.table_name;
    ELSE
        PERFORM _pgdyno.fail_sweep(step.sweep_id, message, p_failure->>'hint');
    END IF;
    PERFORM _pgdyno.end_step(step, obstacle);
END $$;
