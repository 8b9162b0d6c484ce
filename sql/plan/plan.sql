-- Turns a sweep's question and the facts about its target into the rows of the model.

-- Of the server's settings, those that bear on a build are kept, and none that could be secret.
CREATE FUNCTION _pgdyno.add_target_server(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS _pgdyno.server
LANGUAGE plpgsql AS $$
DECLARE
    kept text[] := ARRAY(SELECT _pgdyno.named_settings(p_sweep)) || '{
        maintenance_work_mem, work_mem, shared_buffers, effective_cache_size, huge_pages, block_size,
        max_parallel_maintenance_workers, max_parallel_workers, max_worker_processes, min_parallel_table_scan_size,
        wal_level, wal_compression, wal_buffers, wal_segment_size, max_wal_size,
        checkpoint_timeout, checkpoint_completion_target, fsync, synchronous_commit, full_page_writes, data_checksums,
        io_method, effective_io_concurrency, maintenance_io_concurrency, temp_file_limit, temp_tablespaces,
        default_tablespace, statement_timeout, transaction_timeout, lock_timeout}';
    added _pgdyno.server := p_facts.server;
BEGIN
    added.id := nextval(pg_get_serial_sequence('_pgdyno.server', 'id'));
    added.sweep_id := p_sweep.id;
    added.address_id := p_sweep.target_id;
    added.is_target := true;
    added.has_cache_size := (SELECT is_configured FROM unnest(p_facts.catalog) WHERE name = 'effective_cache_size');
    added.settings := ARRAY(
        SELECT ROW(name, CASE WHEN type IN ('integer', 'real') THEN _pgdyno.show_quantity(value::numeric, unit)
                              ELSE value END)::_pgdyno.setting
        FROM unnest(p_facts.catalog) WHERE name = ANY (kept) ORDER BY name);
    INSERT INTO _pgdyno.server OVERRIDING SYSTEM VALUE SELECT added.*;
    RETURN added;
END $$;

CREATE FUNCTION _pgdyno.key_of(p_probed _pgdyno.probed_index) RETURNS _pgdyno.key_shape
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_probed.key_bytes, (p_probed.columns[1]).type, (p_probed.columns[1]).modifier, p_probed.options
$$;

CREATE FUNCTION _pgdyno.add_definition(
    p_server _pgdyno.server, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS _pgdyno.definition LANGUAGE plpgsql AS $$
DECLARE
    probed       _pgdyno.probed_index := p_wanted.probed;
    existing     _pgdyno.existing_index := p_wanted.existing;
    dataset      _pgdyno.dataset := _pgdyno.whole_dataset(p_subject.source_id);
    method       _pgdyno.method := _pgdyno.traits(probed.method);
    key          _pgdyno.key_shape := _pgdyno.key_of(probed);
    per_row      _pgdyno.bytes_per_row := _pgdyno.bytes_for_a_row(p_server.version_num, method, key);
    indexed_rows numeric := round(dataset.rows * probed.share);
    -- Partitions are built one after another, so the largest decides the memory and the temp files.
    rows_at_once numeric := indexed_rows * (SELECT max(heap_bytes) / greatest(1, sum(heap_bytes))
                                            FROM _pgdyno.leaves(dataset));
    added        _pgdyno.definition;
BEGIN
    added.id := nextval(pg_get_serial_sequence('_pgdyno.definition', 'id'));
    added.subject_id := p_subject.id;
    added.is_asked := true;
    added.method := probed.method;
    added.clause := _pgdyno.probed_clause(p_wanted);
    added.is_unique := (p_wanted.asked).is_unique;
    added.exclusion := existing.exclusion;
    added.tablespace := CASE WHEN existing.may_use_tablespace THEN existing.tablespace ELSE probed.tablespace END;
    added.collations := probed.collations;
    added.unsafe_function := probed.unsafe_function;
    added.least_kb := _pgdyno.least_memory_kb(method, key, rows_at_once);
    added.needed_kb := ceil(rows_at_once * per_row.memory / 1024);
    added.index_bytes := coalesce(nullif(existing.bytes, 0),
                                  indexed_rows * per_row.index + _pgdyno.bytes_when_empty(method, key));
    added.temp_bytes := rows_at_once * per_row.temp;
    INSERT INTO _pgdyno.definition SELECT added.*;
    RETURN added;
END $$;

-- ON ONLY, and the invalid index that it leaves, are the start of a build that lets writes go on.
CREATE FUNCTION _pgdyno.is_built_concurrently(
    p_sweep _pgdyno.sweep, p_source _pgdyno.source, p_wanted _pgdyno.wanted_index)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_sweep.is_concurrent OR (p_wanted.asked).is_concurrent
        OR p_source.is_partitioned AND ((p_wanted.asked).is_only OR (p_wanted.members[1]).state = 'invalid')
$$;

-- A subject for each wanted index, with its series at full size and its candidates.
CREATE FUNCTION _pgdyno.add_subjects(p_sweep _pgdyno.sweep, p_source _pgdyno.source, p_facts _pgdyno.facts)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server      _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    wanted      _pgdyno.wanted_index;
    new_subject _pgdyno.subject;
    new_series  _pgdyno.series;
BEGIN
    FOR wanted IN SELECT * FROM _pgdyno.wanted_indexes(p_sweep, p_facts) WHERE (probed).problem IS NULL LOOP
        INSERT INTO _pgdyno.subject (sweep_id, source_id, name, is_concurrent)
        VALUES (p_sweep.id, p_source.id, _pgdyno.subject_name(p_source, wanted),
                _pgdyno.is_built_concurrently(p_sweep, p_source, wanted))
        RETURNING * INTO new_subject;
        INSERT INTO _pgdyno.series (subject_id, dataset_id, is_sample, last_round)
        VALUES (new_subject.id, (_pgdyno.whole_dataset(p_source.id)).id, false, p_sweep.rounds)
        RETURNING * INTO new_series;
        PERFORM _pgdyno.add_candidates(p_sweep, new_series, _pgdyno.add_definition(server, new_subject, wanted));
        PERFORM _pgdyno.add_real_indexes(new_subject, wanted);
    END LOOP;
END $$;

-- Replaces any earlier plan: a sweep is planned when it is enqueued, and again when its turn comes.
CREATE FUNCTION _pgdyno.plan(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    planned    _pgdyno.sweep := _pgdyno.with_canonical_settings(_pgdyno.get_sweep(p_sweep_id), p_facts.catalog, true);
    new_server _pgdyno.server;
    new_source _pgdyno.source;
BEGIN
    UPDATE _pgdyno.sweep SET vary = planned.vary, settings = planned.settings, search_path = p_facts.search_path
    WHERE id = p_sweep_id RETURNING * INTO planned;
    DELETE FROM _pgdyno.source WHERE sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.server WHERE sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.warning WHERE sweep_id = p_sweep_id;

    new_server := _pgdyno.add_target_server(planned, p_facts);
    FOR new_source IN SELECT * FROM _pgdyno.add_sources(planned, new_server, p_facts) LOOP
        PERFORM _pgdyno.add_subjects(planned, new_source, p_facts);
    END LOOP;
    PERFORM _pgdyno.plan_samples(planned);
    PERFORM _pgdyno.check_disk(p_sweep_id, planned.disk_limit, 'disk_limit is',
                               'Raise disk_limit, or build on fewer rows or on a sample.');
    PERFORM _pgdyno.note_risks(planned, p_facts);
END $$;
