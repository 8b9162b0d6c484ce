-- The order to copy a user's table, or a sample of it.

CREATE FUNCTION _pgdyno.columns_of(p_source_id bigint) RETURNS _pgdyno.source_column[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT source_column FROM _pgdyno.source_column WHERE source_id = p_source_id ORDER BY position)
$$;

-- The table and its partitions have their real names in a twin. p_is_replayed gives the table the name that a
-- migration leaves it with. A leaf names its source only outside a twin, where it can be compared with that.
CREATE FUNCTION _pgdyno.scratch_table_for(
    p_dataset _pgdyno.dataset, p_name text, p_is_twin boolean, p_is_replayed boolean)
RETURNS _pgdyno.scratch_table LANGUAGE plpgsql STABLE AS $$
DECLARE
    source  _pgdyno.source := _pgdyno.get_source(p_dataset.source_id);
    members _pgdyno.scratch_member[];
BEGIN
    SELECT array_agg(CASE WHEN p_is_twin THEN ROW(quote_ident(parts[1]), quote_ident(parts[2]))::_pgdyno.scratch_member
                          ELSE ROW('pgdyno_scratch', concat(p_name, '_p' || nullif(position, 0)))
                                   ::_pgdyno.scratch_member
                     END ORDER BY position)
    INTO members
    FROM (SELECT position, name FROM _pgdyno.relation WHERE source_id = source.id AND position > 0
          UNION ALL
          SELECT 0, coalesce(CASE WHEN p_is_replayed THEN source.built_name END, source.table_name)) listed,
         parse_ident(name) parts;
    RETURN ROW(p_name, source.copy_owner, CASE WHEN p_is_twin THEN _pgdyno.twin_name(p_name) END, members, ARRAY(
        SELECT ROW(position, CASE WHEN NOT p_is_twin THEN name END, parallel_workers)::_pgdyno.scratch_leaf
        FROM _pgdyno.leaves(p_dataset)));
END $$;

-- As its trials find it.
CREATE FUNCTION _pgdyno.built_table(p_dataset _pgdyno.dataset) RETURNS _pgdyno.scratch_table
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.scratch_table_for(
        p_dataset, p_dataset.table_name, (_pgdyno.get_sweep(p_dataset.sweep_id)).has_twins, true)
$$;

CREATE FUNCTION _pgdyno.built_name(p_dataset _pgdyno.dataset) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT (members[1]).schema_name || '.' || (members[1]).name FROM _pgdyno.built_table(p_dataset)
$$;

-- The way to the rows of a twin's table, which may be in the target's own database.
CREATE FUNCTION _pgdyno.address_of_rows(p_sweep _pgdyno.sweep) RETURNS _pgdyno.address
LANGUAGE sql STABLE AS $$
    SELECT name, token, conninfo FROM _pgdyno.target WHERE id = coalesce(p_sweep.source_address_id, p_sweep.target_id)
$$;

CREATE FUNCTION _pgdyno.original_of(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.original
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source      _pgdyno.source := _pgdyno.get_source(p_dataset.source_id);
    is_sampled  boolean := p_dataset.share < 1 AND coalesce(source.drawing, 'sample') = 'sample';
    has_rules   boolean := p_dataset.timing_twin_id IS NOT NULL; -- its twin has constraints, and generates columns
    keeps_toast boolean := _pgdyno.keeps_toast(source);
    larger      _pgdyno.dataset := _pgdyno.get_dataset(p_dataset.drawn_from);
    leaf_blocks bigint[] := _pgdyno.leaf_blocks(p_dataset);
    seed        bigint := _pgdyno.seeded(p_sweep.seed, 'sample');
    strips      _pgdyno.strips;
    original    _pgdyno.original;
BEGIN
    original.search_path := CASE WHEN has_rules THEN 'pg_catalog, ' || p_sweep.search_path END;
    original.compression := nullif(
        _pgdyno.server_setting(_pgdyno.real_server(p_sweep.id), 'default_toast_compression'),
        _pgdyno.server_setting(_pgdyno.target_server(p_sweep.id), 'default_toast_compression'));
    original.relations := ARRAY(SELECT relation FROM _pgdyno.relation
                                WHERE source_id = p_dataset.source_id ORDER BY position);
    original.columns := ARRAY(
        SELECT ROW(name, is_virtual OR is_generated AND is_copied AND has_rules, is_unchecked,
                   is_copied, (_pgdyno.filler_for(own)).value, storage IN ('p', 'm'), keeps_toast)::_pgdyno.column_order
        FROM unnest(_pgdyno.columns_of(p_dataset.source_id)) own);

    -- A scratch table does not change while it is read, and is small enough to be read whole.
    IF larger.id IS NOT NULL THEN
        original.drawn_from := _pgdyno.built_table(larger);
        original.blocks := larger.heap_bytes
                         / _pgdyno.server_setting(_pgdyno.target_server(p_sweep.id), 'block_size')::int;
        IF is_sampled THEN
            original.sample := ROW(1024, 1024, p_dataset.share / CASE WHEN source.drawn_by IS NULL THEN larger.share
                                                                      ELSE 1 END, seed, source.drawn_by);
        END IF;
        RETURN original;
    ELSIF p_sweep.has_twins THEN
        original.source := _pgdyno.address_of_rows(p_sweep);
    END IF;
    original.blocks := (SELECT max(blocks) FROM unnest(leaf_blocks) blocks);
    original.needs_uniqueness := has_rules OR EXISTS (
        SELECT FROM _pgdyno.series JOIN _pgdyno.definition USING (subject_id)
        WHERE dataset_id = p_dataset.id AND (is_unique OR exclusion IS NOT NULL));
    IF is_sampled THEN
        strips := _pgdyno.strips_for(p_dataset, p_dataset.share);
        original.sample := ROW(strips.length, strips.period, p_dataset.share / strips.reach, seed, source.drawn_by);
    END IF;
    IF p_dataset.pieces > 0 THEN
        original.reading := _pgdyno.reading_of(p_sweep, p_dataset, coalesce(strips.reach, 1));
    END IF;
    RETURN original;
END $$;
