-- A sweep that has begun its work keeps its plan. But when it is extended, or a copy no longer fits the table, it
-- looks at the table again, and notes what is needed for a new copy and for the script.

-- Gives a dataset a new scratch table to load, or all that share its twin a new one. A runner drops the old one.
CREATE FUNCTION _pgdyno.start_dataset_anew(p_dataset_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.scratch SET dataset_id = NULL
    WHERE dataset_id IN (SELECT id FROM _pgdyno.datasets_with(p_dataset_id));
    UPDATE _pgdyno.dataset SET table_name = (SELECT _pgdyno.new_scratch_name())
    WHERE id IN (SELECT id FROM _pgdyno.datasets_with(p_dataset_id));
    SELECT _pgdyno.unload(p_dataset_id);
$$;

-- Forgets that a dataset was loaded, and any that share its twin.
CREATE FUNCTION _pgdyno.unload(p_dataset_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.dataset SET ready = false, pieces_done = 0, has_twin = false
    WHERE id IN (SELECT id FROM _pgdyno.datasets_with(p_dataset_id));
    UPDATE _pgdyno.timing_twin SET is_complete = false WHERE id = (_pgdyno.get_dataset(p_dataset_id)).timing_twin_id;
    UPDATE _pgdyno.series SET warm_in = NULL WHERE dataset_id IN (SELECT id FROM _pgdyno.datasets_with(p_dataset_id));
$$;

-- The partitions and the columns, in a form to compare.
CREATE FUNCTION _pgdyno.shape_of(p_source_id bigint) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT (name, bound, partition_key)::text FROM _pgdyno.relation
                 WHERE source_id = p_source_id ORDER BY position)
        || ARRAY(SELECT (name, is_virtual, is_unchecked, is_copied OR is_virtual)::text FROM _pgdyno.source_column
                 WHERE source_id = p_source_id ORDER BY position)
$$;

CREATE FUNCTION _pgdyno.is_same_index(p_planned _pgdyno.definition, p_now _pgdyno.wanted_index) RETURNS boolean
LANGUAGE sql AS $$
    SELECT (p_planned.clause, p_planned.is_unique, p_planned.exclusion)
        IS NOT DISTINCT FROM (_pgdyno.probed_clause(p_now), _pgdyno.is_unique(p_now), _pgdyno.exclusion_of(p_now))
$$;

CREATE FUNCTION _pgdyno.look_at_table(p_sweep _pgdyno.sweep, p_known _pgdyno.source, p_table _pgdyno.table_facts)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old_shape text[] := _pgdyno.shape_of(p_known.id);
    wanted    _pgdyno.wanted_index;
    planned   _pgdyno.subject;
BEGIN
    IF p_known.is_partitioned IS DISTINCT FROM (p_table.source).is_partitioned THEN
        PERFORM _pgdyno.refuse(format('%s is no longer the table that the sweep was planned for', p_known.table_name),
                               'Start a new sweep.');
    END IF;
    PERFORM _pgdyno.note_shape(p_known, p_table);
    UPDATE _pgdyno.source SET copy_owner = _pgdyno.owner_of_copy(_pgdyno.real_server(p_sweep.id), p_table)
    WHERE id = p_known.id;
    IF _pgdyno.shape_of(p_known.id) <> old_shape THEN
        PERFORM _pgdyno.start_dataset_anew(id) FROM _pgdyno.dataset WHERE source_id = p_known.id;
    END IF;

    FOR planned IN SELECT * FROM _pgdyno.subject WHERE source_id = p_known.id AND _pgdyno.has_script(subject) LOOP
        SELECT * INTO wanted FROM _pgdyno.wanted_indexes(p_sweep, p_table) found_now
        WHERE (probed).problem IS NULL AND _pgdyno.stands_for(planned, found_now);
        IF NOT FOUND OR NOT _pgdyno.is_same_index(_pgdyno.asked_definition(planned.id), wanted) THEN
            PERFORM _pgdyno.refuse(format('%s was dropped or changed after the sweep was planned', planned.name),
                                   'Start a new sweep.');
        END IF;
        DELETE FROM _pgdyno.warning
        WHERE sweep_id = p_sweep.id AND subject = planned.name
          AND (code IN ('name_in_use', 'already_built', 'leftover_index', 'index_exists', 'index_needless')
               OR definition_id IS NOT NULL);
        FOR wanted IN SELECT * FROM _pgdyno.wanted_for(p_sweep, planned, p_table) LOOP
            PERFORM _pgdyno.add_real_indexes(planned, _pgdyno.definition_for(planned.id, wanted), wanted);
            PERFORM _pgdyno.warn_of_real_build(p_sweep, planned, wanted);
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.look_at_listed_table(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    listed text := _pgdyno.listed_table_of(p_sweep.id, p_table);
BEGIN
    PERFORM _pgdyno.refuse(p_table.problem, '') WHERE p_table.problem IS NOT NULL;
    PERFORM _pgdyno.look_at_table(p_sweep, source, p_table)
    FROM _pgdyno.source WHERE sweep_id = p_sweep.id AND table_name = listed;
EXCEPTION WHEN invalid_parameter_value THEN
    PERFORM _pgdyno.give_up_table(p_sweep.id, listed, SQLERRM);
END $$;

CREATE FUNCTION _pgdyno.look_again(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sweep  _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    tables _pgdyno.table_facts[] := ARRAY(SELECT each FROM _pgdyno.tables_in(sweep, p_facts) each);
    known  _pgdyno.source;
BEGIN
    PERFORM _pgdyno.forget_answers(p_sweep_id);
    UPDATE _pgdyno.server SET locale = now.locale, twin_extensions = now.twin_extensions,
                              privileged_settings = now.privileged_settings
    FROM (VALUES (true, p_facts.target), (false, p_facts.source)) seen (is_target, facts),
         _pgdyno.server_in(sweep, facts) now
    WHERE server.sweep_id = p_sweep_id AND server.is_target = seen.is_target;
    IF _pgdyno.is_rebuild(sweep) THEN
        PERFORM _pgdyno.look_at_listed_table(sweep, each) FROM unnest(tables) each;
        RETURN;
    END IF;
    FOR known IN SELECT * FROM _pgdyno.source WHERE sweep_id = p_sweep_id ORDER BY id LOOP
        PERFORM _pgdyno.look_at_table(sweep, known, (
            SELECT each FROM unnest(tables) each
            WHERE (each.source).table_name = known.table_name AND (known.copy = _pgdyno.number_of(each)) IS NOT FALSE
            LIMIT 1));
    END LOOP;
    -- The script knows the index's files only on that life of the server.
    UPDATE _pgdyno.server SET started_at = ((_pgdyno.real_facts(p_facts)).server).started_at
    WHERE id = (_pgdyno.real_server(p_sweep_id)).id;
END $$;

-- See sql/answer/keeping.sql.
CREATE FUNCTION _pgdyno.forget_answers(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno.answer USING _pgdyno.subject WHERE subject.id = subject_id AND sweep_id = p_sweep_id
$$;
