-- Every direct use of River's table. River delivers a step; _pgdyno.step says whether it still counts.

CREATE FUNCTION _pgdyno.queue_of(p_target_id int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'target_' || p_target_id::text $$;

-- One attempt only: after a crash River may still write to an old job, so a retry is a new job.
CREATE FUNCTION _pgdyno.insert_job(p_target_id int, p_kind text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    job_queue text := _pgdyno.queue_of(p_target_id);
    job_id    bigint;
BEGIN
    INSERT INTO _pgdyno_river.river_job (kind, queue, args, max_attempts)
    VALUES ('pgdyno_' || p_kind, job_queue, '{}', 1) RETURNING id INTO job_id;
    PERFORM pg_notify('_pgdyno_river.river_insert', jsonb_build_object('queue', job_queue)::text);
    RETURN job_id;
END $$;

CREATE FUNCTION _pgdyno.discard_job(p_job_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno_river.river_job SET state = 'discarded', finalized_at = now()
    WHERE id = p_job_id AND finalized_at IS NULL
$$;

-- Whether the job is yet to be fetched, or in the hands of this River client.
CREATE FUNCTION _pgdyno.job_is_alive(p_job_id bigint, p_client text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM _pgdyno_river.river_job
        WHERE id = p_job_id AND (state = 'available' OR (state = 'running' AND p_client = ANY (attempted_by))))
$$;

-- River's leader would do this, but it also writes at any time, and so during builds.
CREATE FUNCTION _pgdyno.prune_jobs() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno_river.river_job WHERE id IN (
        SELECT id FROM _pgdyno_river.river_job
        WHERE state IN ('completed', 'discarded', 'cancelled') AND finalized_at < now() - interval '1 day'
        LIMIT 10000 FOR UPDATE SKIP LOCKED)
$$;
