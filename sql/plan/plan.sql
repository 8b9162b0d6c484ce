-- Turns a sweep's question and the facts about its target into datasets, subjects and candidates.

-- What is kept of the server's description: the settings that matter, and none that could be secret.
CREATE OR REPLACE FUNCTION _pgdyno.server_record(p_sweep _pgdyno.sweep, p_server jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_server - '{catalog,search_path}'::text[] || jsonb_build_object(
        'cache_size_configured', p_server->'catalog'->'effective_cache_size'->'configured',
        'settings', jsonb_object_agg(s.key, CASE WHEN s.value->>'type' IN ('integer', 'real')
            THEN _pgdyno.show_quantity((s.value->>'value')::numeric, s.value->>'unit') ELSE s.value->>'value' END))
    FROM jsonb_each(p_server->'catalog') s
    WHERE p_sweep.vary ? s.key OR p_sweep.settings ? s.key OR s.key = ANY ('{
        maintenance_work_mem, work_mem, shared_buffers, effective_cache_size, huge_pages, block_size,
        max_parallel_maintenance_workers, max_parallel_workers, max_worker_processes, min_parallel_table_scan_size,
        wal_level, wal_compression, wal_buffers, wal_segment_size, max_wal_size, checkpoint_timeout, checkpoint_completion_target,
        fsync, synchronous_commit, full_page_writes, data_checksums, io_method, effective_io_concurrency, maintenance_io_concurrency,
        temp_file_limit, temp_tablespaces, default_tablespace, statement_timeout, transaction_timeout, lock_timeout}'::text[])
$$;

-- A piece is what a crash can cost: some seconds of loading.
CREATE OR REPLACE FUNCTION _pgdyno.pieces_for(p_bytes numeric) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT greatest(1, ceil(p_bytes / greatest(8192, pg_size_bytes(coalesce(nullif(current_setting('pgdyno.piece_size', true), ''), '256MB')))))::int
$$;

CREATE OR REPLACE FUNCTION _pgdyno.add_datasets(p_sweep _pgdyno.sweep, p_facts jsonb) RETURNS SETOF _pgdyno.dataset
LANGUAGE plpgsql AS $$
DECLARE
    source    jsonb := p_facts->'source';
    row_bytes numeric := coalesce((p_facts->'indexes'->>'row_bytes')::numeric, 40);
    toasted   boolean := row_bytes > 2032;
    count     bigint := p_sweep.rows;
    heap      numeric;
    toast     numeric;
BEGIN
    IF source IS NULL THEN
        heap := 8192 * ceil(count / floor(8168 / (CASE WHEN toasted THEN 48 ELSE _pgdyno.aligned(row_bytes) END + 4)));
        toast := CASE WHEN toasted THEN count * row_bytes * 1.3 ELSE 0 END;
    ELSE
        count := (p_facts->'indexes'->>'sampled')::numeric * 100 / _pgdyno.sample_percent(source);
        SELECT sum((r->>'heap_bytes')::bigint), sum((r->>'toast_bytes')::bigint) INTO heap, toast FROM jsonb_array_elements(source->'relations') r;
        IF count = 0 AND _pgdyno.sample_percent(source) = 100 THEN
            PERFORM _pgdyno.refuse(format('%s has no rows', source->>'name'), 'Rehearse on a table that holds the real data.');
        END IF;
    END IF;
    RETURN QUERY
        INSERT INTO _pgdyno.dataset (sweep_id, ordering, source, rows, heap_bytes, toast_bytes, pieces, owner)
        SELECT p_sweep.id, o.ordering, source - 'indexes', count, heap, toast, _pgdyno.pieces_for(heap + toast),
               _pgdyno.owner_of_copy(p_facts)
        FROM unnest(coalesce(p_sweep.ordering, '{NULL}')) WITH ORDINALITY o (ordering, place) ORDER BY o.place
        RETURNING *;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.add_subjects(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_facts jsonb)
RETURNS SETOF _pgdyno.subject LANGUAGE sql AS $$
    INSERT INTO _pgdyno.subject (sweep_id, dataset_id, name, method, definition, is_unique, is_concurrent, tablespace,
                                 collations, unsafe_function, least_kb, needed_kb, index_bytes, temp_bytes, last_round)
    SELECT p_sweep.id, p_dataset.id,
           coalesce(p_dataset.ordering, w.existing->>'name', asked.index_name, (p_dataset.source->>'bare_name') || '_idx'),
           tried.index->>'method',
           -- As the server prints it, so that every name in it is qualified.
           (_pgdyno.read_ddl(tried.index->>'ddl')).definition,
           asked.is_unique,
           -- ON ONLY, and the invalid index that it leaves, are the start of a build that lets writes go on.
           p_sweep.is_concurrent OR asked.is_concurrent OR (
               (p_dataset.source->>'partitioned')::boolean
               AND (asked.is_only AND w.existing IS NULL
                    OR p_facts->'real_indexes'->(w.place::int - 1)->0->>'state' = 'invalid')) IS TRUE,
           CASE WHEN (w.existing->>'may_use_tablespace')::boolean THEN w.existing->>'tablespace' ELSE tried.index->>'tablespace' END,
           (SELECT array_agg(c) FROM jsonb_array_elements_text(nullif(tried.index->'collations', 'null')) c),
           tried.index->>'unsafe_function',
           _pgdyno.least_memory_kb(tried.index, indexed * largest.share),
           ceil(indexed * largest.share * per_row.memory / 1024),
           coalesce(nullif((w.existing->>'bytes')::numeric, 0), indexed * per_row.index + 8192 * coalesce((tried.index->'options'->>'lists')::int, 0)),
           coalesce(indexed * largest.share * per_row.temp, 0),
           p_sweep.rounds
    FROM _pgdyno.wanted_indexes(p_sweep, p_facts->'source') w,
         _pgdyno.read_ddl(w.ddl) asked,
         _pgdyno.tried_index(p_facts, w.place) tried (index),
         _pgdyno.bytes_per_row(p_sweep.server, tried.index) per_row,
         round(p_dataset.rows * (tried.index->>'share')::numeric) indexed,
         -- Partitions are built one after another.
         (SELECT max(l.heap_bytes)::numeric / greatest(1, sum(l.heap_bytes)) FROM _pgdyno.leaves(p_dataset) l) largest (share)
    ORDER BY w.place
    RETURNING *
$$;

-- Replaces any earlier plan: a sweep is planned when it is enqueued, and again when its turn comes.
CREATE OR REPLACE FUNCTION _pgdyno.plan(p_sweep_id bigint, p_facts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = p_sweep_id);
    dataset _pgdyno.dataset;
    subject _pgdyno.subject;
    place   int := 0;
BEGIN
    sweep := _pgdyno.with_canonical_settings(sweep, p_facts->'server'->'catalog', true);
    UPDATE _pgdyno.sweep s
    SET vary = sweep.vary, settings = sweep.settings, server = _pgdyno.server_record(sweep, p_facts->'server'),
        search_path = p_facts->'server'->>'search_path'
    WHERE s.id = p_sweep_id RETURNING * INTO sweep;
    DELETE FROM _pgdyno.dataset d WHERE d.sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.warning w WHERE w.sweep_id = p_sweep_id;

    FOR dataset IN SELECT * FROM _pgdyno.add_datasets(sweep, p_facts) LOOP
        FOR subject IN SELECT * FROM _pgdyno.add_subjects(sweep, dataset, p_facts) LOOP
            PERFORM _pgdyno.add_candidates(sweep, subject, dataset);
        END LOOP;
    END LOOP;
    PERFORM _pgdyno.plan_samples(sweep);
    PERFORM _pgdyno.check_disk(p_sweep_id, sweep.disk_limit, 'disk_limit is', 'Raise disk_limit, or build on fewer rows or on a sample.');
    PERFORM _pgdyno.note_risks(sweep, p_facts);

    -- A rehearsal has one dataset, and a subject for each of the wanted indexes in their order.
    FOR subject IN
        SELECT * FROM _pgdyno.subject j
        WHERE j.sweep_id = p_sweep_id AND j.sample_of IS NULL AND _pgdyno.is_rehearsal(sweep) ORDER BY j.id
    LOOP
        place := place + 1;
        PERFORM _pgdyno.add_real_indexes(subject, p_facts, place);
        PERFORM _pgdyno.note_real_risks(sweep, subject, p_facts, place);
    END LOOP;
END $$;
