-- The cleanup step: drops one scratch table, and the schema with the last of them.

CREATE OR REPLACE FUNCTION _pgdyno.canary_of(p_table text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT p_table || '_canary' $$;

-- NULL if the table is needed again.
CREATE OR REPLACE FUNCTION _pgdyno.plan_cleanup(p_job_id bigint, OUT script text, OUT keep boolean)
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.script('_pgdyno.drop_scratch', jsonb_build_object('tables',
               array_remove(ARRAY[_pgdyno.canary_of(g.table_name), CASE WHEN NOT g.keep THEN g.table_name END], NULL))),
           g.keep
    FROM _pgdyno.step t JOIN _pgdyno.garbage(t.target_id) g USING (table_name) WHERE t.job_id = p_job_id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.forget_scratch(p_table text, p_kept boolean) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.unload(t.dataset_id) FROM _pgdyno.scratch t WHERE t.table_name = p_table;
    DELETE FROM _pgdyno.scratch WHERE table_name = p_table AND NOT p_kept;
    UPDATE _pgdyno.scratch SET kept = true WHERE table_name = p_table;
$$;

CREATE OR REPLACE FUNCTION _pgdyno.finish_cleanup(p_job_id bigint, p_kept boolean) RETURNS void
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
CREATE OR REPLACE FUNCTION _pgdyno.leftovers() RETURNS TABLE (target_id int, sweep_id bigint, message text, hint text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
    SELECT scratch.target_id, dataset.sweep_id,
           format('%s is left on the target: %s', _pgdyno.in_scratch(scratch.table_name), scratch.problem),
           'Remove what is in the way. Then pgdyno work --until-idle drops the table.'
    FROM _pgdyno.scratch LEFT JOIN _pgdyno.dataset USING (table_name)
    WHERE scratch.problem IS NOT NULL
$$;

-- With 0, those of all targets.
CREATE OR REPLACE FUNCTION _pgdyno.retry_leftovers(p_target_id int) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.scratch SET problem = NULL WHERE problem IS NOT NULL AND p_target_id IN (0, target_id)
$$;
