-- The cleanup step: drops one twin or one scratch table, and the schema with the last of those.

-- Whether the table is to be kept; NULL if it is needed again.
CREATE FUNCTION _pgdyno.cleanup_keeps(p_job_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT garbage.keep FROM _pgdyno.step JOIN _pgdyno.garbage(step.target_id) garbage USING (table_name)
    WHERE step.job_id = p_job_id
$$;

CREATE FUNCTION _pgdyno.forget_scratch(p_table text, p_kept boolean) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.unload(dataset_id) FROM _pgdyno.scratch WHERE table_name = p_table;
    DELETE FROM _pgdyno.scratch WHERE table_name = p_table AND NOT p_kept;
    UPDATE _pgdyno.scratch SET kept = true WHERE table_name = p_table;
$$;

CREATE FUNCTION _pgdyno.finish_cleanup(p_job_id bigint, p_kept boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NOT NULL THEN
        PERFORM _pgdyno.forget_scratch(step.table_name, p_kept) WHERE p_kept IS NOT NULL;
        PERFORM _pgdyno.end_step(step);
    END IF;
END $$;

-- Tables that could not be dropped. They stay on record, even after their sweep, until they are gone.
CREATE FUNCTION _pgdyno.leftovers() RETURNS TABLE (target_id int, sweep_id bigint, message text, hint text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
    SELECT scratch.target_id, dataset.sweep_id,
           format('%s is left on the target: %s', _pgdyno.scratch_name(scratch, NULL), scratch.problem),
           'Remove what is in the way. Then pgdyno work --until-idle drops the table.'
    FROM _pgdyno.scratch
    LEFT JOIN LATERAL (SELECT sweep_id FROM _pgdyno.dataset WHERE table_name = scratch.table_name LIMIT 1) dataset
        ON true
    WHERE scratch.problem IS NOT NULL
$$;

-- With 0, those of all targets.
CREATE FUNCTION _pgdyno.retry_leftovers(p_target_id int) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.scratch SET problem = NULL WHERE problem IS NOT NULL AND p_target_id IN (0, target_id)
$$;
