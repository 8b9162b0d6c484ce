-- A sweep's sources, each with the dataset of all its rows.

-- A piece is what a crash can cost: some seconds of loading.
CREATE FUNCTION _pgdyno.pieces_for(p_bytes numeric) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT greatest(1, ceil(p_bytes / greatest(8192, pg_size_bytes(piece_size))))::int
    FROM coalesce(nullif(current_setting('pgdyno.piece_size', true), ''), '256MB') piece_size
$$;

CREATE FUNCTION _pgdyno.add_whole_dataset(
    p_source _pgdyno.source, p_rows bigint, p_heap_bytes numeric, p_toast_bytes numeric)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.dataset (sweep_id, source_id, rows, heap_bytes, toast_bytes, pieces)
    VALUES (p_source.sweep_id, p_source.id, p_rows, p_heap_bytes, p_toast_bytes,
            _pgdyno.pieces_for(p_heap_bytes + p_toast_bytes))
$$;

CREATE FUNCTION _pgdyno.add_generated_source(p_sweep _pgdyno.sweep, p_ordering text, p_row_bytes numeric)
RETURNS _pgdyno.source LANGUAGE plpgsql AS $$
DECLARE
    is_toasted    boolean := p_row_bytes > 2032;
    -- Each row also has a pointer of 4 bytes, and each page a header of 24.
    rows_per_page numeric := floor(8168 / (CASE WHEN is_toasted THEN 48 ELSE _pgdyno.aligned(p_row_bytes) END + 4));
    added         _pgdyno.source;
BEGIN
    INSERT INTO _pgdyno.source (sweep_id, ordering, is_partitioned) VALUES (p_sweep.id, p_ordering, false)
    RETURNING * INTO added;
    PERFORM _pgdyno.add_whole_dataset(added, p_sweep.rows, 8192 * ceil(p_sweep.rows / rows_per_page),
                                      CASE WHEN is_toasted THEN p_sweep.rows * p_row_bytes * 1.3 ELSE 0 END);
    RETURN added;
END $$;

-- On the table's own server, all are.
CREATE FUNCTION _pgdyno.with_copied(p_sweep _pgdyno.sweep, p_columns _pgdyno.source_column[], p_names text[])
RETURNS _pgdyno.source_column[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    each    _pgdyno.source_column;
    columns _pgdyno.source_column[] := '{}';
BEGIN
    FOREACH each IN ARRAY coalesce(p_columns, '{}') LOOP
        each.is_copied := each.name = ANY (p_names) OR NOT _pgdyno.has_own_source(p_sweep);
        columns := columns || each;
    END LOOP;
    RETURN columns;
END $$;

-- The columns whose values the copy needs.
CREATE FUNCTION _pgdyno.needed_columns(p_sweep _pgdyno.sweep, p_source _pgdyno.source, p_table _pgdyno.table_facts)
RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT name FROM unnest(p_table.columns)
        WHERE (p_source.drawing IS NULL OR NOT p_sweep.is_migration) AND position IN (
                  SELECT number FROM unnest(p_table.probed_indexes) probed, unnest(probed.used_columns)
                  WHERE probed.problem IS NULL
                  UNION SELECT unnest(needed_columns) FROM _pgdyno.builds_on(p_sweep.id, p_table)
                  UNION SELECT unnest(needed_columns) FROM _pgdyno.reach
                        WHERE sweep_id = p_sweep.id AND table_name = p_source.table_name AND reach.position IS NULL)
           OR p_source.drawing IS NOT NULL AND (
                  -- The statements that are not timed here run all the same, and must do what they really do.
                  position IN (SELECT unnest(needed_columns)
                               FROM _pgdyno.reach JOIN _pgdyno.statement USING (sweep_id, position)
                               WHERE sweep_id = p_sweep.id AND table_name = p_source.table_name
                                 AND (needs_timing OR was_drawn_for OR role = 'written' OR 'build' = ANY (work))
                                 AND reach.position <= (SELECT max(position) FROM _pgdyno.timed_reach(p_sweep.id)))
                  -- The statement may have dropped a column that it read.
                  OR name IN (SELECT unnest(_pgdyno.names_in(sql))
                              FROM _pgdyno.timed_reach(p_sweep.id) JOIN _pgdyno.statement USING (sweep_id, position)
                              WHERE table_name = p_source.table_name AND role <> 'referenced' AND sql ~* '\mdrop\M'))
           OR name IN (SELECT unnest(_pgdyno.names_in(query)) FROM unnest(p_sweep.queries) query
                       WHERE p_source.drawing IS NULL)
           OR name IN (SELECT unnest(_pgdyno.names_in(partition_key)) FROM unnest(p_table.relations)))
$$;

CREATE FUNCTION _pgdyno.note_shape(p_source _pgdyno.source, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno.relation WHERE source_id = p_source.id;
    DELETE FROM _pgdyno.source_column WHERE source_id = p_source.id;
    DELETE FROM _pgdyno.present_index WHERE source_id = p_source.id;
    INSERT INTO _pgdyno.present_index
    SELECT p_source.id, name, clause, is_unique, is_constraint FROM unnest(p_table.present_indexes);
    INSERT INTO _pgdyno.relation
    SELECT p_source.id, position, parent, name, bound, partition_key, is_unlogged, access_method,
           tablespace, may_use_tablespace, options, storage, heap_bytes, toast_bytes, relation_oid
    FROM unnest(p_table.relations);
    INSERT INTO _pgdyno.source_column
    SELECT p_source.id, position, own.name, is_virtual, is_unchecked, type, storage, alignment, length, is_copied,
           is_generated, is_required
    FROM _pgdyno.get_sweep(p_source.sweep_id) sweep,
         _pgdyno.needed_columns(sweep, p_source, p_table) needed,
         unnest(_pgdyno.with_copied(sweep, p_table.columns, needed)) own;
$$;

CREATE FUNCTION _pgdyno.is_empty(p_table _pgdyno.table_facts) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_table.probed_rows = 0 AND _pgdyno.share_to_probe(sum(heap_bytes), count(*)) = 1
    FROM unnest(p_table.relations) WHERE partition_key IS NULL
$$;

-- p_server is the one that has the table.
CREATE FUNCTION _pgdyno.add_table_source(
    p_server _pgdyno.server, p_table _pgdyno.table_facts, p_drawing text DEFAULT NULL)
RETURNS _pgdyno.source LANGUAGE plpgsql AS $$
DECLARE
    found_one _pgdyno.source := p_table.source;
    heap      numeric := (SELECT sum(heap_bytes) FROM unnest(p_table.relations));
    toast     numeric := (SELECT sum(toast_bytes) FROM unnest(p_table.relations));
    added     _pgdyno.source;
BEGIN
    IF _pgdyno.is_empty(p_table) THEN
        PERFORM _pgdyno.refuse(format('%s has no rows', found_one.table_name),
                               'Rehearse on a table that holds the real data.');
    END IF;
    INSERT INTO _pgdyno.source (sweep_id, server_id, table_name, bare_name, is_partitioned, copy_owner, drawing)
    VALUES (p_server.sweep_id, p_server.id, found_one.table_name, found_one.bare_name, found_one.is_partitioned,
            _pgdyno.owner_of_copy(p_server, p_table), p_drawing)
    RETURNING * INTO added;
    PERFORM _pgdyno.note_shape(added, p_table);
    -- Filler has no TOAST.
    IF NOT p_server.is_target AND NOT _pgdyno.keeps_toast(added)
       AND NOT EXISTS (SELECT FROM _pgdyno.source_column WHERE source_id = added.id AND is_copied AND length < 0) THEN
        toast := 0;
    END IF;
    PERFORM _pgdyno.add_whole_dataset(added, (p_table.probed_rows / reach)::bigint, heap, toast)
    FROM _pgdyno.strips_to_probe(p_table, _pgdyno.server_setting(p_server, 'block_size')::int);
    RETURN added;
END $$;
