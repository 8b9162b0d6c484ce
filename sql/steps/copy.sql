-- The order to copy a user's table, or a sample of it.

CREATE FUNCTION _pgdyno.copy_plan_of(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.copy_plan
LANGUAGE sql STABLE AS $$
    SELECT p_sweep, _pgdyno.real_server(p_sweep.id), _pgdyno.target_server(p_sweep.id),
           (_pgdyno.get_source(p_dataset.source_id)).table_name,
           ARRAY(SELECT source_column FROM _pgdyno.source_column
                 WHERE source_id = p_dataset.source_id ORDER BY position),
           _pgdyno.imports_of(p_dataset.source_id), _pgdyno.prefix_of(p_dataset)
$$;

-- A leaf names its source only if that is on the target too.
CREATE FUNCTION _pgdyno.scratch_table_for(p_dataset _pgdyno.dataset, p_name text) RETURNS _pgdyno.scratch_table
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.get_sweep(p_dataset.sweep_id);
    is_away boolean := _pgdyno.has_own_source(sweep);
    owner   text := (_pgdyno.get_source(p_dataset.source_id)).copy_owner;
BEGIN
    IF is_away THEN
        owner := _pgdyno.guest_for(sweep, _pgdyno.target_server(sweep.id), _pgdyno.prefix_of(p_dataset));
    END IF;
    RETURN ROW(p_name, owner, ARRAY(
        SELECT ROW(position, CASE WHEN NOT is_away THEN name END, parallel_workers)::_pgdyno.scratch_leaf
        FROM _pgdyno.leaves(p_dataset)));
END $$;

-- On another server a relation has the imports in its partition key, and none of the source's tablespaces.
CREATE FUNCTION _pgdyno.relation_for_copy(p_copy _pgdyno.copy_plan, p_relation _pgdyno.relation)
RETURNS _pgdyno.relation LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _pgdyno.has_own_source(p_copy.sweep) THEN
        p_relation.partition_key := _pgdyno.for_copy(p_relation.partition_key, p_copy.imports, p_copy.prefix);
        p_relation.tablespace := NULL;
        p_relation.storage := ARRAY(SELECT kept FROM unnest(p_relation.storage) kept
                                    WHERE column_name IN (SELECT name FROM unnest(p_copy.columns) WHERE is_copied));
    END IF;
    RETURN p_relation;
END $$;

-- The guest may enter the scratch schema only for these statements.
CREATE FUNCTION _pgdyno.changes_for(p_copy _pgdyno.copy_plan, p_dataset _pgdyno.dataset) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws('; ', 'GRANT ALL ON SCHEMA pgdyno_scratch TO ' || guest, _pgdyno.as_guest(p_copy, changes),
                     'REVOKE ALL ON SCHEMA pgdyno_scratch FROM ' || guest)
    FROM _pgdyno.change_statements(p_copy, ARRAY[_pgdyno.in_scratch(p_dataset.table_name)], false) changes,
         _pgdyno.guest_of(p_copy) guest
    WHERE changes IS NOT NULL
$$;

CREATE FUNCTION _pgdyno.original_of(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.original
LANGUAGE plpgsql STABLE AS $$
DECLARE
    copy        _pgdyno.copy_plan := _pgdyno.copy_plan_of(p_sweep, p_dataset);
    imports     text := _pgdyno.import_statements(copy);
    larger      _pgdyno.dataset := _pgdyno.get_dataset(p_dataset.drawn_from);
    leaf_blocks bigint[] := _pgdyno.leaf_blocks(p_dataset);
    seed        bigint := _pgdyno.seeded(p_sweep.seed, 'sample');
    strips      _pgdyno.strips;
    original    _pgdyno.original;
BEGIN
    original.relations := ARRAY(SELECT _pgdyno.relation_for_copy(copy, relation) FROM _pgdyno.relation
                                WHERE source_id = p_dataset.source_id ORDER BY position);
    original.columns := ARRAY(
        SELECT ROW(name, is_virtual, is_unchecked, is_copied, (_pgdyno.filler_for(own)).value,
                   storage IN ('p', 'm'))::_pgdyno.column_order
        FROM unnest(copy.columns) own);
    IF imports IS NOT NULL THEN
        original.preparation := _pgdyno.room_statements(copy) || '; ' || _pgdyno.as_guest(copy, imports);
    END IF;
    original.changes := _pgdyno.changes_for(copy, p_dataset);

    -- A scratch table does not change while it is read, and is small enough to be read whole.
    IF larger.id IS NOT NULL THEN
        original.stream := ROW(_pgdyno.template_of(copy), NULL, _pgdyno.scratch_table_for(larger, larger.table_name));
        original.blocks := larger.heap_bytes / _pgdyno.server_setting(copy.target, 'block_size')::int;
        original.sample := ROW(1024, 1024, p_dataset.share / larger.share, seed);
        RETURN original;
    ELSIF _pgdyno.has_own_source(p_sweep) THEN
        original.stream := ROW(_pgdyno.template_of(copy), _pgdyno.source_address(p_sweep.id), NULL);
    END IF;
    original.blocks := (SELECT max(blocks) FROM unnest(leaf_blocks) blocks);
    original.needs_uniqueness := EXISTS (
        SELECT FROM _pgdyno.series JOIN _pgdyno.definition USING (subject_id)
        WHERE dataset_id = p_dataset.id AND (is_unique OR exclusion IS NOT NULL));
    IF p_dataset.share < 1 THEN
        strips := _pgdyno.strips_of(leaf_blocks, p_dataset.share);
        original.sample := ROW(strips.length, strips.period, p_dataset.share / strips.reach, seed);
    END IF;
    original.reading := _pgdyno.reading_of(p_sweep, p_dataset, coalesce(strips.reach, 1));
    RETURN original;
END $$;
