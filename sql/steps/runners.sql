-- Runners and recovery. One runner at a time holds a target's lease, an advisory lock that ends with
-- its session. So any job of that target in other hands is an orphan, whatever became of its runner.

-- A target is stranded if it is out of reach and only clean-up waits for it.
CREATE OR REPLACE FUNCTION _pgdyno.targets_with_work() RETURNS TABLE (id int, name text, conninfo text, token text, queue text, stranded boolean)
LANGUAGE sql STABLE AS $$
    SELECT t.id, t.name, t.conninfo, t.token, _pgdyno.queue_of(t.id), t.problem IS NOT NULL AND NOT active
    FROM _pgdyno.target t,
         LATERAL (SELECT EXISTS (SELECT FROM _pgdyno.sweep s WHERE s.target_id = t.id AND s.state IN ('queued', 'running'))) a (active)
    WHERE active OR EXISTS (SELECT FROM _pgdyno.step p WHERE p.target_id = t.id) OR EXISTS (SELECT FROM _pgdyno.garbage(t.id))
$$;

-- Shows for as long as the session lasts that a runner serves this target, or with 0 all of them.
-- Each new runner has another try at the tables that could not be dropped.
CREATE OR REPLACE FUNCTION _pgdyno.announce_runner(p_target_id int) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.retry_leftovers(p_target_id);
    SELECT pg_advisory_lock_shared(_pgdyno.lock_class('presence'), p_target_id);
$$;

CREATE OR REPLACE FUNCTION _pgdyno.take_lease(p_target_id int) RETURNS boolean
LANGUAGE sql AS $$ SELECT pg_try_advisory_lock(_pgdyno.lock_class('lease'), p_target_id) $$;

CREATE OR REPLACE FUNCTION _pgdyno.is_locked(p_purpose text, p_target_ids int[]) RETURNS boolean
LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()
                   WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 2
                     AND l.classid = _pgdyno.lock_class(p_purpose)::oid AND l.objid = ANY (p_target_ids::oid[]))
$$;

CREATE OR REPLACE FUNCTION _pgdyno.note_target_problem(p_target_id int, p_problem text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.target SET problem = p_problem WHERE id = p_target_id AND problem IS DISTINCT FROM p_problem
$$;

-- The lease holder's call, twice a second. Replaces an orphaned step, and returns the live job's id,
-- or NULL if there is none. It writes nothing while all is well.
CREATE OR REPLACE FUNCTION _pgdyno.heartbeat(p_target_id int, p_client text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    orphan bigint := (SELECT t.job_id FROM _pgdyno.step t WHERE t.target_id = p_target_id AND NOT _pgdyno.job_is_alive(t.job_id, p_client));
BEGIN
    IF orphan IS NOT NULL AND (_pgdyno.hold_step(orphan)).job_id IS NOT NULL THEN
        PERFORM _pgdyno.withdraw(orphan, 'the runner stopped, or lost the store');
    END IF;
    PERFORM _pgdyno.advance(p_target_id);
    RETURN (SELECT t.job_id FROM _pgdyno.step t WHERE t.target_id = p_target_id);
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.note_progress(p_target_id int, p_job_id bigint, p_phase text, p_waiting_for text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.progress VALUES (p_target_id, p_job_id, nullif(p_phase, ''), nullif(p_waiting_for, ''))
    ON CONFLICT (target_id) DO UPDATE SET job_id = excluded.job_id, phase = excluded.phase, waiting_for = excluded.waiting_for
$$;
