-- The inspect step: a sweep's plan is made anew by the runner that will work it.

-- The way to a sweep's source. NULL if the table is on the target.
CREATE FUNCTION _pgdyno.source_address(p_sweep_id bigint) RETURNS _pgdyno.address
LANGUAGE sql STABLE AS $$
    SELECT target.name, target.token, target.conninfo
    FROM _pgdyno.sweep JOIN _pgdyno.target ON target.id = sweep.source_address_id WHERE sweep.id = p_sweep_id
$$;

-- None when the facts suffice, or the job no longer counts.
CREATE FUNCTION _pgdyno.inspect_questions(p_job_id bigint, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE sql AS $$ SELECT _pgdyno.next_questions(sweep_id, p_facts) FROM _pgdyno.step WHERE job_id = p_job_id $$;

CREATE FUNCTION _pgdyno.finish_inspect(p_job_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF _pgdyno.has_begun(step.sweep_id) THEN
        PERFORM _pgdyno.look_again(step.sweep_id, p_facts);
    ELSE
        PERFORM _pgdyno.plan(step.sweep_id, p_facts);
        PERFORM _pgdyno.check_free_disk(step.sweep_id, p_facts.free_bytes, false);
    END IF;
    -- The runner has dropped the twin in which it planned.
    DELETE FROM _pgdyno.scratch WHERE table_name = step.table_name;
    UPDATE _pgdyno.sweep SET inspected = true WHERE id = step.sweep_id;
    PERFORM _pgdyno.prune_jobs();
    PERFORM _pgdyno.end_step(step);
END $$;
