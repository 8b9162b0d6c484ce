-- Which step comes next. A target works its sweeps one after another:
--
--   inspect, then for each dataset: load (a step a piece), freeze, trials, cleanup
--
-- A subject's samples take turns round by round, so that drift is not mistaken for an effect of size.
--
-- Whoever changes a sweep's step locks the sweep first and the step second.

-- The first half of each advisory lock's key, 'dyn' and a digit in ASCII. The second is a target's id.
CREATE OR REPLACE FUNCTION _pgdyno.lock_class(p_purpose text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT x'64796e30'::int + array_position('{install,schedule,lease,presence,build}'::text[], p_purpose)
$$;

-- Scratch tables that nothing needs any more, but for those that could not be dropped.
CREATE OR REPLACE FUNCTION _pgdyno.garbage(p_target_id int) RETURNS TABLE (table_name text, sweep_id bigint, keep boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
    SELECT t.table_name, s.id, coalesce(s.keep AND d.ready, false)
    FROM _pgdyno.scratch t LEFT JOIN _pgdyno.dataset d ON d.id = t.dataset_id LEFT JOIN _pgdyno.sweep s ON s.id = d.sweep_id
    WHERE t.target_id = p_target_id AND t.problem IS NULL
      AND (d.id IS NULL OR (NOT t.kept AND (s.state IN ('failed', 'cancelled')
           OR NOT EXISTS (SELECT FROM _pgdyno.subject j WHERE j.dataset_id = d.id AND j.state = 'open'))))
$$;

CREATE OR REPLACE FUNCTION _pgdyno.enqueue_step(p_target_id int, p_kind text, p_sweep_id bigint, p_subject_id bigint, p_table text)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.step (target_id, job_id, kind, sweep_id, subject_id, table_name)
    VALUES (p_target_id, _pgdyno.insert_job(p_target_id, p_kind), p_kind, p_sweep_id, p_subject_id, p_table)
$$;

-- A sweep has failed if all of its subjects have.
CREATE OR REPLACE FUNCTION _pgdyno.conclude(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.sweep s
    SET state = CASE WHEN failure.error IS NULL THEN 'done' ELSE 'failed' END,
        error = failure.error, hint = failure.hint, finished_at = clock_timestamp()
    FROM (SELECT CASE WHEN bool_and(j.state = 'failed') THEN (array_agg(j.error ORDER BY j.id))[1] END,
                 CASE WHEN bool_and(j.state = 'failed') THEN (array_agg(j.hint ORDER BY j.id))[1] END
          FROM _pgdyno.subject j WHERE j.sweep_id = p_sweep_id AND j.sample_of IS NULL) failure (error, hint)
    WHERE s.id = p_sweep_id
$$;

-- Enqueues the sweep's next step, or else moves it on by one subject or to its end.
CREATE OR REPLACE FUNCTION _pgdyno.move_on(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    subject _pgdyno.subject;
    dataset _pgdyno.dataset;
BEGIN
    IF NOT p_sweep.inspected AND p_sweep.spent >= p_sweep.budget THEN
        PERFORM _pgdyno.fail_sweep(p_sweep.id, 'the budget ran out while waiting for ' || p_sweep.obstacle, 'Start the sweep again when that is over.');
        RETURN;
    ELSIF NOT p_sweep.inspected THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'inspect', p_sweep.id, NULL, NULL);
        RETURN;
    END IF;
    SELECT * INTO subject FROM _pgdyno.subject j WHERE j.sweep_id = p_sweep.id AND j.state = 'open'
    ORDER BY coalesce(j.sample_of, j.id), j.sample_of IS NULL, j.round, j.id LIMIT 1;
    IF NOT FOUND THEN
        PERFORM _pgdyno.conclude(p_sweep.id);
    ELSIF _pgdyno.is_sampled(subject.id) AND NOT _pgdyno.has_finalists(subject.id) THEN
        PERFORM _pgdyno.end_sampling(p_sweep, subject);
    ELSIF _pgdyno.settle(p_sweep, subject) THEN
        SELECT * INTO dataset FROM _pgdyno.dataset d WHERE d.id = subject.dataset_id;
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id,
            CASE WHEN dataset.ready THEN 'trial' WHEN dataset.pieces_done = dataset.pieces THEN 'freeze' ELSE 'load' END,
            p_sweep.id, subject.id, dataset.table_name);
    END IF;
END $$;

-- Gives a target a step if it has none and there is work. It waits for no lock, since its caller may
-- be a user's open transaction; what is passed over, a runner's next heartbeat picks up.
CREATE OR REPLACE FUNCTION _pgdyno.advance(p_target_id int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep;
    garbage record;
BEGIN
    -- In an older snapshot another's step would not be seen.
    IF current_setting('transaction_isolation') <> 'read committed'
       OR EXISTS (SELECT FROM _pgdyno.step t WHERE t.target_id = p_target_id)
       OR NOT pg_try_advisory_xact_lock(_pgdyno.lock_class('schedule'), p_target_id) THEN
        RETURN;
    END IF;
    WHILE NOT EXISTS (SELECT FROM _pgdyno.step t WHERE t.target_id = p_target_id) LOOP
        SELECT * INTO garbage FROM _pgdyno.garbage(p_target_id) LIMIT 1;
        IF FOUND THEN
            PERFORM _pgdyno.enqueue_step(p_target_id, 'cleanup', garbage.sweep_id, NULL, garbage.table_name);
            RETURN;
        END IF;
        SELECT * INTO sweep FROM _pgdyno.sweep s
        WHERE s.id = (SELECT w.id FROM _pgdyno.sweep w WHERE w.target_id = p_target_id AND w.state IN ('queued', 'running')
                      ORDER BY w.state = 'running' DESC, w.id LIMIT 1)
          AND s.state IN ('queued', 'running')
        FOR NO KEY UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        PERFORM _pgdyno.move_on(sweep);
    END LOOP;
END $$;

-- Takes a step back: its job is fenced out, and an attempt under way is interrupted.
CREATE OR REPLACE FUNCTION _pgdyno.withdraw(p_job_id bigint, p_why text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno.step WHERE job_id = p_job_id;
    UPDATE _pgdyno.trial SET outcome = 'interrupted', error = p_why, finished_at = clock_timestamp() WHERE job_id = p_job_id AND outcome IS NULL;
    SELECT _pgdyno.discard_job(p_job_id);
$$;

-- The fence: the job's step, locked, or NULL if the job no longer counts.
CREATE OR REPLACE FUNCTION _pgdyno.hold_step(p_job_id bigint) RETURNS _pgdyno.step
LANGUAGE sql AS $$
    SELECT FROM _pgdyno.sweep s WHERE s.id = (SELECT t.sweep_id FROM _pgdyno.step t WHERE t.job_id = p_job_id) FOR NO KEY UPDATE;
    SELECT * FROM _pgdyno.step t WHERE t.job_id = p_job_id FOR UPDATE;
$$;

-- Called once the runner has the target's build lock. Returns the scripts whose replies the step
-- needs, or NULL if the job no longer counts.
CREATE OR REPLACE FUNCTION _pgdyno.begin_step(p_job_id bigint) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    dataset _pgdyno.dataset := _pgdyno.dataset_of(step);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE _pgdyno.step t SET started_at = clock_timestamp() WHERE t.job_id = p_job_id;
    UPDATE _pgdyno.sweep s SET state = 'running', started_at = coalesce(s.started_at, clock_timestamp())
    WHERE s.id = step.sweep_id AND s.state = 'queued' AND step.kind <> 'cleanup';
    IF step.kind = 'load' THEN
        INSERT INTO _pgdyno.scratch (table_name, target_id, dataset_id) VALUES (dataset.table_name, step.target_id, dataset.id)
        ON CONFLICT (table_name) DO UPDATE SET kept = false, problem = NULL, dataset_id = excluded.dataset_id;
    ELSE
        -- Only the note that a table may exist has to survive a crash.
        SET LOCAL synchronous_commit = off;
    END IF;
    RETURN CASE
        WHEN step.kind IN ('load', 'freeze') THEN _pgdyno.load_surveys(dataset)
        WHEN step.kind = 'trial' THEN _pgdyno.trial_surveys(dataset)
        ELSE '{}' END;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.dataset_of(p_step _pgdyno.step) RETURNS _pgdyno.dataset
LANGUAGE sql STABLE AS $$
    SELECT d.* FROM _pgdyno.dataset d JOIN _pgdyno.subject j ON j.dataset_id = d.id WHERE j.id = p_step.subject_id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.merged(p_replies jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_object_agg(e.key, e.value), '{}') FROM jsonb_array_elements(p_replies) r, jsonb_each(r) e
$$;

-- Ends a step that is held, charges its time to the budget, and enqueues the next.
CREATE OR REPLACE FUNCTION _pgdyno.end_step(p_step _pgdyno.step, p_obstacle text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- Handing a step over counts; waiting for a runner does not.
    took interval := coalesce(clock_timestamp() - p_step.started_at + least(p_step.started_at - p_step.enqueued_at, interval '1 s'), '0');
BEGIN
    DELETE FROM _pgdyno.step t WHERE t.job_id = p_step.job_id;
    UPDATE _pgdyno.sweep s SET spent = s.spent + took, obstacle = p_obstacle, setbacks = CASE WHEN p_obstacle IS NULL THEN 0 ELSE s.setbacks END
    WHERE s.id = p_step.sweep_id;
    IF p_step.kind = 'trial' THEN
        UPDATE _pgdyno.subject j SET spent = j.spent + took WHERE j.id = p_step.subject_id;
    ELSIF p_step.kind IN ('load', 'freeze') THEN
        UPDATE _pgdyno.dataset d SET spent = d.spent + took WHERE d.id = (_pgdyno.dataset_of(p_step)).id;
    END IF;
    PERFORM _pgdyno.advance(p_step.target_id);
END $$;
