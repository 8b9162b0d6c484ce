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
