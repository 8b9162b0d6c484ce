-- A rebuild takes its indexes from the catalogs. Those that are worth it are then asked about, table by table, as in
-- any sweep: see effort.sql. A table that cannot be rehearsed stops nothing.

CREATE FUNCTION _pgdyno.rebuild_questions(p_sweep _pgdyno.sweep, p_search_path text) RETURNS SETOF _pgdyno.question
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.ask('source', 'sweep', _pgdyno.call_of('_pgdyno.list_indexes', jsonb_build_object(
        'search_path', p_search_path,
        'schema', _pgdyno.schema_in_scope(p_sweep),
        'table', CASE WHEN _pgdyno.schema_in_scope(p_sweep) IS NULL AND NOT _pgdyno.is_whole_database(p_sweep)
                      THEN p_sweep.indexes_of END)))
    UNION ALL
    SELECT _pgdyno.ask('source', 'sweep', _pgdyno.call_of('_pgdyno.find_collations', '{}'))
$$;

-- Those that "which" lets in, with their collations, in the order of their OIDs.
CREATE FUNCTION _pgdyno.listed_in(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.listed_index
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET jit = off AS $$
DECLARE
    seen   record;
    listed _pgdyno.listed_index;
BEGIN
    FOR seen IN
        SELECT index, use.collations
        FROM unnest(p_facts.listed_indexes) index
        LEFT JOIN unnest(p_facts.collation_uses) use ON (use.kind, use.object_oid) = ('index', index.index_oid)
        ORDER BY index.index_oid
    LOOP
        listed := seen.index;
        listed.collations := coalesce(seen.collations, '{}');
        CONTINUE WHEN p_sweep.which = 'collated' AND seen.collations IS NULL
                   OR p_sweep.which = 'invalid' AND listed.is_valid;
        RETURN NEXT listed;
    END LOOP;
END $$;

-- By OID, since the role need not be allowed into every schema.
CREATE FUNCTION _pgdyno.listed_locating_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    indexes jsonb[] := ARRAY(
        SELECT jsonb_build_object('existing', index_oid, 'relations', jsonb_build_array(
            jsonb_build_object('position', 0, 'relation_oid', table_oid)))
        FROM _pgdyno.listed_in(p_sweep, p_facts));
BEGIN
    IF cardinality(indexes) > _pgdyno.limit_on('listed indexes') THEN
        PERFORM _pgdyno.refuse(
            format('there are %s indexes, and the limit is %s', cardinality(indexes),
                   _pgdyno.limit_on('listed indexes')),
            'Plan one schema at a time, as with indexes_of ''sales.*''.');
    END IF;
    RETURN _pgdyno.call_of('_pgdyno.locate_indexes', jsonb_build_object('indexes', indexes));
END $$;

-- Replaces any earlier list. The longest builds come first, and a name has its schema only where it needs that.
CREATE FUNCTION _pgdyno.note_listed_indexes(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE sql SET enable_nestloop = off SET jit = off AS $$
    DELETE FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id;
    DELETE FROM _pgdyno.listed_collation WHERE sweep_id = p_sweep.id;

    INSERT INTO _pgdyno.listed_index
    SELECT p_sweep.id, row_number() OVER (ORDER BY _pgdyno.rough_seconds(listed) DESC, index_oid),
           CASE WHEN count(*) OVER (PARTITION BY index_name) > 1 OR index_name LIKE '%.%'
                THEN _pgdyno.listed_name(listed) ELSE index_name END,
           kind, index_oid, table_oid, root_oid, schema_name, index_name, table_name, method, options,
           key_type, key_modifier, is_valid, is_constraint, is_exclusion, is_computed, calls_own_function,
           rows, heap_bytes, toast_bytes, index_bytes, parallel_workers, collations,
           (members[1]).leftovers, NULL,
           CASE WHEN problem IS NOT NULL THEN problem
                WHEN is_exclusion AND p_sweep.is_concurrent
                THEN 'PostgreSQL cannot rebuild the index of an exclusion constraint concurrently' END,
           (members[1]).file_path, has_size, unique_keys, unique_condition
    FROM (SELECT listed, listed.*, row_number() OVER (ORDER BY index_oid) AS place
          FROM _pgdyno.listed_in(p_sweep, p_facts) listed) numbered
    JOIN unnest(p_facts.located_indexes) WITH ORDINALITY located ON located.ordinality = numbered.place
    WHERE (members[1]).state <> 'missing';

    INSERT INTO _pgdyno.listed_collation
    SELECT p_sweep.id, name, recorded_version, actual_version FROM unnest(p_facts.collations)
    WHERE name = 'default' OR _pgdyno.is_whole_database(p_sweep)
       OR name IN (SELECT unnest(collations) FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id);
$$;

-- The tables to ask about, each with the number of its topic and its subjects' names by their indexes'.
CREATE FUNCTION _pgdyno.listed_tables(p_sweep_id bigint) RETURNS TABLE (number int, name text, subjects jsonb)
LANGUAGE sql STABLE AS $$
    SELECT min(position), table_name, jsonb_object_agg(index_name, name) FROM _pgdyno.listed_index
    WHERE sweep_id = p_sweep_id AND effort IS NOT NULL GROUP BY table_name
$$;

CREATE FUNCTION _pgdyno.listed_table_of(p_sweep_id bigint, p_table _pgdyno.table_facts) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT table_name FROM _pgdyno.listed_index
    WHERE sweep_id = p_sweep_id AND position = _pgdyno.number_of(p_table)
$$;

-- Ends the work on a table of a rebuild. An index that has been timed keeps its answer.
CREATE FUNCTION _pgdyno.give_up_table(p_sweep_id bigint, p_table text, p_problem text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.listed_index SET problem = p_problem
    WHERE sweep_id = p_sweep_id AND table_name = p_table AND effort IS NOT NULL AND problem IS NULL;
    UPDATE _pgdyno.series
    SET state = CASE WHEN is_timed THEN 'done' ELSE 'failed' END, error = CASE WHEN NOT is_timed THEN p_problem END
    FROM _pgdyno.source JOIN _pgdyno.subject ON subject.source_id = source.id,
         LATERAL (SELECT bool_or(_pgdyno.has_times(id)) AS is_timed
                  FROM _pgdyno.series WHERE subject_id = subject.id) own
    WHERE source.sweep_id = p_sweep_id AND source.table_name = p_table
      AND series.subject_id = subject.id AND series.state = 'open';
$$;

CREATE FUNCTION _pgdyno.plan_listed_table(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM _pgdyno.refuse(p_table.problem, '') WHERE p_table.problem IS NOT NULL;
    PERFORM _pgdyno.plan_table(p_sweep, p_table);
    UPDATE _pgdyno.listed_index SET problem = 'it cannot be built on a copy: ' || (probed).problem
    FROM _pgdyno.wanted_indexes(p_sweep, p_table)
    WHERE sweep_id = p_sweep.id AND name = (existing).name AND (probed).problem IS NOT NULL;
EXCEPTION WHEN invalid_parameter_value THEN
    PERFORM _pgdyno.give_up_table(p_sweep.id, _pgdyno.listed_table_of(p_sweep.id, p_table), SQLERRM);
END $$;

CREATE FUNCTION _pgdyno.warn_of_rebuild(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.warn(p_sweep.id, name, 'no_concurrent_form',
        'It is rebuilt by a plain REINDEX, which blocks reads and writes: an exclusion constraint allows no other.',
        'Run the plan when its table can wait that long.')
    FROM _pgdyno.listed_index
    WHERE sweep_id = p_sweep.id AND kind = 'index' AND is_exclusion AND p_sweep.is_concurrent ORDER BY position;

    SELECT _pgdyno.warn(p_sweep.id, name, 'leftover_index',
        'It is not in the plan, since it is what a failed REINDEX CONCURRENTLY has left.',
        format(E'Drop it:\nDROP INDEX CONCURRENTLY IF EXISTS %s;', _pgdyno.printable(_pgdyno.listed_name(listed))))
    FROM _pgdyno.listed_index listed WHERE sweep_id = p_sweep.id AND kind = 'leftover' ORDER BY position;

    SELECT _pgdyno.warn(p_sweep.id, name, 'incomplete_index',
        'It is a partitioned index that is not valid, and the plan rebuilds only the parts that it has.',
        'Afterwards, rehearse it with --index for the statements that complete it.')
    FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id AND kind = 'incomplete' ORDER BY position;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'own_indexes',
        'A pgdyno store is in this database. Its indexes depend on the collation too, and are not in the plan.',
        'When no sweep is running, rebuild them after the plan, with: make unplanned')
    WHERE p_sweep.covers_collations
      AND EXISTS (SELECT FROM _pgdyno.listed_index JOIN _pgdyno.listed_collation used USING (sweep_id)
                  WHERE sweep_id = p_sweep.id AND schema_name = '_pgdyno'
                    AND used.name = ANY (collations) AND _pgdyno.has_mismatch(used));
$$;
