-- The life of one step: it is begun, and then ended or withdrawn. Each call of a runner first passes the fence.
--
-- Whoever changes a sweep's step locks the sweep first and the step second.

-- The fence: the job's step, locked, or NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.hold_step(p_job_id bigint) RETURNS _pgdyno.step
LANGUAGE plpgsql AS $$
DECLARE
    held _pgdyno.step;
BEGIN
    PERFORM FROM _pgdyno.sweep WHERE id = (SELECT sweep_id FROM _pgdyno.step WHERE job_id = p_job_id) FOR NO KEY UPDATE;
    SELECT * INTO held FROM _pgdyno.step WHERE job_id = p_job_id FOR UPDATE;
    RETURN held;
END $$;

CREATE FUNCTION _pgdyno.dataset_of(p_step _pgdyno.step) RETURNS _pgdyno.dataset
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.get_dataset(coalesce(p_step.dataset_id, (_pgdyno.get_series(p_step.series_id)).dataset_id))
$$;

-- Called once the runner has the target's build lock. Returns the step's scratch table, which has no name in a
-- step that needs none, or NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.begin_step(p_job_id bigint) RETURNS _pgdyno.scratch_table
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    dataset _pgdyno.dataset := _pgdyno.dataset_of(step);
    in_twin boolean := coalesce((SELECT is_twin FROM _pgdyno.scratch WHERE table_name = step.table_name),
                                step.table_name IS NOT NULL AND (_pgdyno.get_sweep(step.sweep_id)).has_twins);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE _pgdyno.step SET started_at = clock_timestamp() WHERE job_id = p_job_id;
    IF step.kind <> 'cleanup' THEN
        UPDATE _pgdyno.sweep SET state = 'running', started_at = coalesce(started_at, clock_timestamp())
        WHERE id = step.sweep_id AND state = 'queued';
    END IF;
    IF step.kind IN ('inspect', 'twin', 'load') AND step.table_name IS NOT NULL THEN
        INSERT INTO _pgdyno.scratch (table_name, target_id, dataset_id, is_twin)
        VALUES (step.table_name, step.target_id, (SELECT min(id) FROM _pgdyno.datasets_with(dataset.id)), in_twin)
        ON CONFLICT (table_name) DO UPDATE SET kept = false, problem = NULL, dataset_id = excluded.dataset_id;
    ELSE
        -- Only the note that a table may exist has to survive a crash.
        SET LOCAL synchronous_commit = off;
    END IF;
    RETURN _pgdyno.scratch_table_for(dataset, step.table_name, in_twin, step.kind = 'trial');
END $$;

-- Ends a step that is held, and charges its time to the budget. p_obstacle is why it has to be tried again.
CREATE FUNCTION _pgdyno.close_step(p_step _pgdyno.step, p_obstacle text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- Handing a step over counts; waiting for a runner does not.
    handover interval := least(p_step.started_at - p_step.enqueued_at, interval '1 s');
    took     interval := coalesce(clock_timestamp() - p_step.started_at + handover, '0');
BEGIN
    DELETE FROM _pgdyno.step WHERE job_id = p_step.job_id;
    UPDATE _pgdyno.sweep
    SET spent = spent + took, obstacle = p_obstacle, setbacks = CASE WHEN p_obstacle IS NULL THEN 0 ELSE setbacks END
    WHERE id = p_step.sweep_id;
    IF p_step.kind = 'trial' THEN
        UPDATE _pgdyno.series SET spent = spent + took WHERE id = p_step.series_id;
    ELSIF p_step.kind IN ('twin', 'load', 'freeze', 'complete') THEN
        UPDATE _pgdyno.dataset SET spent = spent + took WHERE id = (_pgdyno.dataset_of(p_step)).id;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.end_step(p_step _pgdyno.step, p_obstacle text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM _pgdyno.close_step(p_step, p_obstacle);
    PERFORM _pgdyno.advance_for_runner(p_step.target_id);
END $$;

-- Takes a step back: its job is fenced out, and an attempt under way is interrupted.
CREATE FUNCTION _pgdyno.withdraw(p_job_id bigint, p_why text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno.step WHERE job_id = p_job_id;
    UPDATE _pgdyno.trial SET outcome = 'interrupted', error = p_why, finished_at = clock_timestamp()
    WHERE job_id = p_job_id AND outcome IS NULL;
    SELECT _pgdyno.discard_job(p_job_id);
$$;
