-- What the plan notes of the real table for the runbook, and what it warns the real build of.

CREATE FUNCTION _pgdyno.sql_name(p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_index.schema_name, p_index.index_name) $$;

-- A migration's new index is made as it is written, whatever has its name now. Its table may have another name by then.
CREATE FUNCTION _pgdyno.add_real_indexes(
    p_subject _pgdyno.subject, p_definition _pgdyno.definition, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE sql AS $$
    DELETE FROM _pgdyno.real_index WHERE definition_id = p_definition.id;
    INSERT INTO _pgdyno.real_index (
        subject_id, position, parent, table_name, is_leaf, heap_bytes, parallel_workers, schema_name, index_name,
        state, is_attached, constraint_sql, is_exclusion, tablespace, file_path, leftovers, definition_id)
    SELECT p_subject.id, position, relation.parent, relation.name, relation.partition_key IS NULL, relation.heap_bytes,
           _pgdyno.value_in(relation.options, 'parallel_workers')::int, located.schema_name, located.index_name,
           located.state, located.is_attached, located.constraint_sql, located.is_exclusion, located.tablespace,
           located.file_path, located.leftovers, p_definition.id
    FROM unnest(p_wanted.members) located JOIN _pgdyno.relation USING (position)
    WHERE relation.source_id = p_subject.source_id;

    UPDATE _pgdyno.real_index
    SET state = 'missing', is_attached = false, constraint_sql = NULL
    WHERE definition_id = p_definition.id AND (position = 0 OR is_attached)
      AND NOT (_pgdyno.get_build(p_wanted.build_id)).is_rebuild;
    UPDATE _pgdyno.real_index
    SET index_name = build.index_name, table_name = build.table_name, schema_name = (parse_ident(build.table_name))[1],
        constraint_sql = (p_wanted.probed).constraint_sql, is_exclusion = (p_wanted.probed).is_exclusion
    FROM _pgdyno.get_build(p_wanted.build_id) build
    WHERE definition_id = p_definition.id AND real_index.position = 0 AND build.number IS NOT NULL;
$$;

CREATE FUNCTION _pgdyno.warn_of_real_build(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    built   _pgdyno.definition := _pgdyno.definition_for(p_subject.id, p_wanted);
    top     _pgdyno.real_index := (SELECT real_index FROM _pgdyno.real_index
                                   WHERE definition_id = built.id AND position = 0);
    is_new  boolean := (p_wanted.existing).name IS NULL;
BEGIN
    PERFORM _pgdyno.warn_of_migrated_build(p_sweep, p_subject, p_wanted) WHERE p_subject.build_id IS NOT NULL;
    -- Indexes are compared by the names of their columns, which a migration may pass on to others.
    PERFORM _pgdyno.warn_of_overlap(p_sweep, built, top.state = 'valid')
    WHERE is_new AND NOT _pgdyno.is_rebuild(p_sweep) AND NOT EXISTS (
        SELECT FROM unnest((p_wanted.probed).used_columns) used JOIN _pgdyno.source_column today USING (name)
        WHERE p_sweep.is_migration AND p_sweep.has_twins AND source_id = p_subject.source_id
          AND today.position <> used.number);
    IF is_new AND (p_wanted.asked).index_name::name <> top.index_name AND top.state <> 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'name_in_use',
            format('That name is taken in the table''s schema, so the script calls the index %I.', top.index_name),
            'Give the index another name, or drop what has this one first.');
    END IF;
    IF is_new AND top.state = 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'already_built',
            format('%s has this index already, so there the script builds nothing.', top.table_name),
            format('To rebuild it, use --index %s. For a second one, give it another name.', _pgdyno.sql_name(top)));
    END IF;
    IF top.is_exclusion THEN
        PERFORM _pgdyno.warn_of_definition(built, 'exclusion_constraint',
            'Much of the time is the check of the exclusion constraint, which searches the index for each row.',
            'Allow extra time if the real index will not stay in the cache.');
    END IF;
    IF NOT is_new AND top.state = 'invalid' AND top.index_name ~ '_cc(new|old)\d*$' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'leftover_index',
            'This is what a failed REINDEX CONCURRENTLY has left, and most likely of no use.',
            format(E'Drop it rather than rebuild it:\nDROP INDEX CONCURRENTLY %s;',
                   _pgdyno.printable(_pgdyno.sql_name(top))));
    END IF;
    IF is_new AND p_sweep.index_name IS NOT NULL AND top.state <> 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'old_index_stays',
            format('The script makes the new index %I, and leaves the old one.', top.index_name),
            coalesce('The constraint ' || old.constraint_sql || ' needs that. If only options differ, '
                     || 'set them on the old index and rebuild it instead.',
                     'Drop that yourself, once the new one serves and no constraint needs the old.'))
        FROM _pgdyno.real_index old
        WHERE old.definition_id = (_pgdyno.asked_definition(p_subject.id)).id AND old.position = 0;
    END IF;
END $$;

-- The indexes of a table that are a subject's definitions, each once.
CREATE FUNCTION _pgdyno.wanted_for(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE sql AS $$
    SELECT DISTINCT ON (known.id) wanted.*
    FROM (SELECT wanted, row_number() OVER () AS place FROM _pgdyno.wanted_indexes(p_sweep, p_table) wanted
          WHERE (probed).problem IS NULL AND (is_rival OR _pgdyno.stands_for(p_subject, wanted))) listed,
         unnest(ARRAY[listed.wanted]) wanted, _pgdyno.definition_for(p_subject.id, listed.wanted) known
    WHERE known.id IS NOT NULL ORDER BY known.id, place
$$;
