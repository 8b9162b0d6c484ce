-- The inspect step: a sweep's plan is made anew by the runner that will work it.

CREATE OR REPLACE FUNCTION _pgdyno.finish_inspect(p_job_id bigint, p_facts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NOT NULL THEN
        PERFORM _pgdyno.plan(step.sweep_id, p_facts);
        UPDATE _pgdyno.sweep s SET inspected = true WHERE s.id = step.sweep_id;
        PERFORM _pgdyno.prune_jobs();
        PERFORM _pgdyno.end_step(step);
    END IF;
END $$;
