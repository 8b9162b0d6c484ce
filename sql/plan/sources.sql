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

CREATE FUNCTION _pgdyno.note_shape(p_source_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM _pgdyno.relation WHERE source_id = p_source_id;
    DELETE FROM _pgdyno.source_column WHERE source_id = p_source_id;
    INSERT INTO _pgdyno.relation
    SELECT p_source_id, position, parent, name, bound, partition_key, is_unlogged, access_method,
           tablespace, may_use_tablespace, options, storage, heap_bytes, toast_bytes
    FROM unnest(p_facts.relations);
    INSERT INTO _pgdyno.source_column
    SELECT p_source_id, position, name, is_virtual, is_unchecked FROM unnest(p_facts.columns);
$$;

CREATE FUNCTION _pgdyno.add_table_source(p_server _pgdyno.server, p_facts _pgdyno.facts)
RETURNS _pgdyno.source LANGUAGE plpgsql AS $$
DECLARE
    found_one _pgdyno.source := p_facts.source;
    heap      numeric := (SELECT sum(heap_bytes) FROM unnest(p_facts.relations));
    toast     numeric := (SELECT sum(toast_bytes) FROM unnest(p_facts.relations));
    percent   numeric := _pgdyno.percent_to_probe(heap);
    added     _pgdyno.source;
BEGIN
    IF p_facts.probed_rows = 0 AND percent = 100 THEN
        PERFORM _pgdyno.refuse(format('%s has no rows', found_one.table_name),
                               'Rehearse on a table that holds the real data.');
    END IF;
    INSERT INTO _pgdyno.source (sweep_id, server_id, table_name, bare_name, is_partitioned, copy_owner)
    VALUES (p_server.sweep_id, p_server.id, found_one.table_name, found_one.bare_name, found_one.is_partitioned,
            _pgdyno.owner_of_copy(p_facts))
    RETURNING * INTO added;
    PERFORM _pgdyno.note_shape(added.id, p_facts);
    PERFORM _pgdyno.add_whole_dataset(added, (p_facts.probed_rows * 100 / percent)::bigint, heap, toast);
    RETURN added;
END $$;

-- p_server is the one that has the table.
CREATE FUNCTION _pgdyno.add_sources(p_sweep _pgdyno.sweep, p_server _pgdyno.server, p_facts _pgdyno.facts)
RETURNS SETOF _pgdyno.source LANGUAGE plpgsql AS $$
DECLARE
    ordering text;
BEGIN
    IF _pgdyno.is_rehearsal(p_sweep) THEN
        RETURN NEXT _pgdyno.add_table_source(p_server, p_facts);
        RETURN;
    END IF;
    FOREACH ordering IN ARRAY p_sweep.ordering LOOP
        RETURN NEXT _pgdyno.add_generated_source(p_sweep, ordering, coalesce(p_facts.row_bytes, 40));
    END LOOP;
END $$;
