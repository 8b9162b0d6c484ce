-- A sweep that has begun its work keeps its plan. But when it is extended, or a copy no longer fits the table, it
-- looks at the table again, and notes what is needed for a new copy and for the script.

-- Gives a dataset a new scratch table to load. A runner drops the old one.
CREATE FUNCTION _pgdyno.start_dataset_anew(p_dataset_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.scratch SET dataset_id = NULL WHERE dataset_id = p_dataset_id;
    UPDATE _pgdyno.dataset SET table_name = DEFAULT WHERE id = p_dataset_id;
    SELECT _pgdyno.unload(p_dataset_id);
$$;

-- Forgets that a dataset was loaded.
CREATE FUNCTION _pgdyno.unload(p_dataset_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.dataset SET ready = false, pieces_done = 0 WHERE id = p_dataset_id;
    UPDATE _pgdyno.series SET warm_in = NULL WHERE dataset_id = p_dataset_id;
$$;

-- The partitions and the columns, in a form to compare.
CREATE FUNCTION _pgdyno.shape_of(p_source_id bigint) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT (name, bound, partition_key)::text FROM _pgdyno.relation
                 WHERE source_id = p_source_id ORDER BY position)
        || ARRAY(SELECT (name, is_virtual, is_unchecked)::text FROM _pgdyno.source_column
                 WHERE source_id = p_source_id ORDER BY position)
$$;

CREATE FUNCTION _pgdyno.is_same_index(p_planned _pgdyno.definition, p_now _pgdyno.wanted_index) RETURNS boolean
LANGUAGE sql AS $$
    SELECT (p_planned.clause, p_planned.is_unique, p_planned.exclusion)
        IS NOT DISTINCT FROM (_pgdyno.probed_clause(p_now), (p_now.asked).is_unique, (p_now.existing).exclusion)
$$;

CREATE FUNCTION _pgdyno.look_again(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    known     _pgdyno.source := (SELECT source FROM _pgdyno.source WHERE sweep_id = p_sweep_id);
    old_shape text[] := _pgdyno.shape_of(known.id);
    wanted    _pgdyno.wanted_index;
    planned   _pgdyno.subject;
BEGIN
    IF (known.table_name, known.is_partitioned) <> ((p_facts.source).table_name, (p_facts.source).is_partitioned) THEN
        PERFORM _pgdyno.refuse(format('%s is no longer the table that the sweep was planned for', known.table_name),
                               'Start a new sweep.');
    END IF;
    PERFORM _pgdyno.note_shape(known.id, p_facts);
    UPDATE _pgdyno.source SET copy_owner = _pgdyno.owner_of_copy(p_facts) WHERE id = known.id;
    IF _pgdyno.shape_of(known.id) <> old_shape THEN
        PERFORM _pgdyno.start_dataset_anew(id) FROM _pgdyno.dataset WHERE source_id = known.id;
    END IF;

    FOR planned IN SELECT * FROM _pgdyno.subject WHERE source_id = known.id AND earlier_statement IS NULL LOOP
        SELECT * INTO wanted FROM _pgdyno.wanted_indexes(_pgdyno.get_sweep(p_sweep_id), p_facts) found_now
        WHERE (probed).problem IS NULL AND _pgdyno.subject_name(known, found_now) = planned.name;
        IF NOT FOUND OR NOT _pgdyno.is_same_index(_pgdyno.asked_definition(planned.id), wanted) THEN
            PERFORM _pgdyno.refuse(format('%s was dropped or changed after the sweep was planned', planned.name),
                                   'Start a new sweep.');
        END IF;
        DELETE FROM _pgdyno.real_index WHERE subject_id = planned.id;
        PERFORM _pgdyno.add_real_indexes(planned, wanted);
        DELETE FROM _pgdyno.warning
        WHERE sweep_id = p_sweep_id AND subject = planned.name
          AND code IN ('name_in_use', 'already_built', 'leftover_index');
        PERFORM _pgdyno.warn_of_real_build(_pgdyno.get_sweep(p_sweep_id), planned, wanted);
        -- The script knows the index's files only on that life of the server.
        UPDATE _pgdyno.server SET started_at = (p_facts.server).started_at WHERE id = known.server_id;
    END LOOP;
END $$;
