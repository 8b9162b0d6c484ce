-- The inspect step: a sweep's plan is made anew by the runner that will work it.

-- NULL when the facts suffice, or the job no longer counts.
CREATE FUNCTION _pgdyno.inspect_question(p_job_id bigint, p_facts _pgdyno.facts) RETURNS text
LANGUAGE sql AS $$ SELECT _pgdyno.next_question(sweep_id, p_facts) FROM _pgdyno.step WHERE job_id = p_job_id $$;

CREATE FUNCTION _pgdyno.finish_inspect(p_job_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM _pgdyno.dataset WHERE sweep_id = step.sweep_id AND spent > '0') THEN
        PERFORM _pgdyno.look_again(step.sweep_id, p_facts);
    ELSE
        PERFORM _pgdyno.plan(step.sweep_id, p_facts);
    END IF;
    UPDATE _pgdyno.sweep SET inspected = true WHERE id = step.sweep_id;
    PERFORM _pgdyno.prune_jobs();
    PERFORM _pgdyno.end_step(step);
END $$;
