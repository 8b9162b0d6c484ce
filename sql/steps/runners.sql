-- Runners and recovery. One runner at a time holds a target's lease, an advisory lock that ends with
-- its session. So any job of that target in other hands is an orphan, whatever became of its runner.

-- The first half of each advisory lock's key, 'dyn' and a digit in ASCII. The second is a target's id.
CREATE FUNCTION _pgdyno.lock_class(p_purpose text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT x'64796e30'::int + array_position('{install,schedule,lease,presence,build}'::text[], p_purpose)
$$;

-- A target is stranded if it is out of reach and only clean-up waits for it.
CREATE FUNCTION _pgdyno.targets_with_work()
RETURNS TABLE (id int, name text, conninfo text, token text, queue text, stranded boolean)
LANGUAGE sql STABLE AS $$
    SELECT id, name, conninfo, token, _pgdyno.queue_of(id), problem IS NOT NULL AND sweep_id IS NULL
    FROM _pgdyno.target, _pgdyno.next_sweep(target.id) sweep_id
    WHERE sweep_id IS NOT NULL
       OR EXISTS (SELECT FROM _pgdyno.step WHERE step.target_id = target.id)
       OR EXISTS (SELECT FROM _pgdyno.garbage(target.id))
$$;

-- Shows for as long as the session lasts that a runner serves this target, or with 0 all of them.
-- Each new runner has another try at the tables that could not be dropped.
CREATE FUNCTION _pgdyno.announce_runner(p_target_id int) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.retry_leftovers(p_target_id);
    SELECT pg_advisory_lock_shared(_pgdyno.lock_class('presence'), p_target_id);
$$;

CREATE FUNCTION _pgdyno.take_lease(p_target_id int) RETURNS boolean
LANGUAGE sql AS $$ SELECT pg_try_advisory_lock(_pgdyno.lock_class('lease'), p_target_id) $$;

CREATE FUNCTION _pgdyno.is_locked(p_purpose text, p_target_ids int[]) RETURNS boolean
LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = pg_locks.database
        WHERE datname = current_database() AND locktype = 'advisory' AND granted AND objsubid = 2
          AND classid = _pgdyno.lock_class(p_purpose)::oid AND objid = ANY (p_target_ids::oid[]))
$$;

CREATE FUNCTION _pgdyno.note_target_problem(p_target_id int, p_problem text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.target SET problem = p_problem WHERE id = p_target_id AND problem IS DISTINCT FROM p_problem
$$;

-- The lease holder's call, twice a second. Replaces an orphaned step, and returns the live job's id,
-- or NULL if there is none. It writes nothing while all is well.
CREATE FUNCTION _pgdyno.heartbeat(p_target_id int, p_client text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    orphan bigint := (SELECT job_id FROM _pgdyno.step
                      WHERE target_id = p_target_id AND NOT _pgdyno.job_is_alive(job_id, p_client));
BEGIN
    IF orphan IS NOT NULL AND (_pgdyno.hold_step(orphan)).job_id IS NOT NULL THEN
        PERFORM _pgdyno.withdraw(orphan, 'the runner stopped, or lost the store');
    END IF;
    PERFORM _pgdyno.advance_for_runner(p_target_id);
    RETURN (SELECT job_id FROM _pgdyno.step WHERE target_id = p_target_id);
END $$;

CREATE FUNCTION _pgdyno.note_progress(p_target_id int, p_job_id bigint, p_phase text, p_waiting_for text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.progress VALUES (p_target_id, p_job_id, nullif(p_phase, ''), nullif(p_waiting_for, ''))
    ON CONFLICT (target_id) DO UPDATE
    SET job_id = excluded.job_id, phase = excluded.phase, waiting_for = excluded.waiting_for
$$;
