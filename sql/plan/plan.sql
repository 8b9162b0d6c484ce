-- Turns a sweep's question and the facts about its servers into the rows of the model.

-- Of the server's settings, those that bear on a build are kept, and none that could be secret.
CREATE FUNCTION _pgdyno.server_in(p_sweep _pgdyno.sweep, p_facts _pgdyno.server_facts) RETURNS _pgdyno.server
LANGUAGE plpgsql AS $$
DECLARE
    kept text[] := ARRAY(SELECT _pgdyno.named_settings(p_sweep)) || p_sweep.query_settings || '{
        maintenance_work_mem, work_mem, shared_buffers, effective_cache_size, huge_pages, block_size,
        max_parallel_maintenance_workers, max_parallel_workers, max_worker_processes, min_parallel_table_scan_size,
        wal_level, wal_compression, wal_buffers, wal_segment_size, max_wal_size,
        checkpoint_timeout, checkpoint_completion_target, fsync, synchronous_commit, full_page_writes, data_checksums,
        io_method, effective_io_concurrency, maintenance_io_concurrency, temp_file_limit, temp_tablespaces,
        default_tablespace, default_toast_compression, statement_timeout, transaction_timeout, lock_timeout}';
    server _pgdyno.server := p_facts.server;
BEGIN
    server.has_cache_size := (SELECT is_configured FROM unnest(p_facts.catalog) WHERE name = 'effective_cache_size');
    server.settings := ARRAY(
        SELECT ROW(name, CASE WHEN type IN ('integer', 'real') THEN _pgdyno.show_quantity(value::numeric, unit)
                              ELSE value END)::_pgdyno.setting
        FROM unnest(p_facts.catalog)
        WHERE name = ANY (kept) OR p_sweep.has_twins AND name IN ('timezone', 'datestyle')
           OR p_sweep.is_migration AND name = ANY (_pgdyno.timing_settings())
        ORDER BY name);
    server.privileged_settings := ARRAY(SELECT name FROM unnest(p_facts.catalog)
                                        WHERE context <> 'user' AND name IN (SELECT _pgdyno.named_settings(p_sweep)));
    server.twin_extensions := ARRAY(SELECT name FROM unnest(p_facts.extensions)
                                    WHERE is_trusted OR name = ANY (_pgdyno.safe_extensions()));
    -- A twin gets pgvector whether or not the target's own database has it.
    server.pgvector := coalesce(server.pgvector,
                                (SELECT version FROM unnest(p_facts.extensions) WHERE name = 'vector'));
    RETURN server;
END $$;

CREATE FUNCTION _pgdyno.add_server(p_sweep _pgdyno.sweep, p_facts _pgdyno.server_facts, p_is_target boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    added _pgdyno.server := _pgdyno.server_in(p_sweep, p_facts);
BEGIN
    added.id := nextval(pg_get_serial_sequence('_pgdyno.server', 'id'));
    added.sweep_id := p_sweep.id;
    added.address_id := CASE WHEN p_is_target THEN p_sweep.target_id ELSE p_sweep.source_address_id END;
    added.is_target := p_is_target;
    INSERT INTO _pgdyno.server OVERRIDING SYSTEM VALUE SELECT added.*;
END $$;

-- The width of a key that was not measured is known if all of its columns have a fixed length.
CREATE FUNCTION _pgdyno.key_of(p_probed _pgdyno.probed_index, p_measured_bytes numeric) RETURNS _pgdyno.key_shape
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_measured_bytes, (SELECT (sum(length) + 7) / 8 * 8 FROM unnest(p_probed.columns)
                                       HAVING min(length) > 0)),
           (p_probed.columns[1]).type, (p_probed.columns[1]).modifier, p_probed.options
$$;

CREATE FUNCTION _pgdyno.add_definition(p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index, p_keys_query text)
RETURNS _pgdyno.definition LANGUAGE plpgsql AS $$
DECLARE
    target       _pgdyno.server := _pgdyno.target_server(p_subject.sweep_id);
    home         _pgdyno.server := _pgdyno.real_server(p_subject.sweep_id);
    probed       _pgdyno.probed_index := p_wanted.probed;
    existing     _pgdyno.existing_index := p_wanted.existing;
    dataset      _pgdyno.dataset := _pgdyno.whole_dataset(p_subject.source_id);
    method       _pgdyno.method := _pgdyno.traits(probed.method);
    key          _pgdyno.key_shape := _pgdyno.key_of(probed, (p_wanted.measured).key_bytes);
    per_row      _pgdyno.bytes_per_row := _pgdyno.bytes_for_a_row(target.version_num, method, key);
    indexed_rows numeric := round(dataset.rows * (p_wanted.measured).share);
    rows_at_once numeric := indexed_rows * _pgdyno.largest_leaf_share(dataset);
    added        _pgdyno.definition;
BEGIN
    added.id := nextval(pg_get_serial_sequence('_pgdyno.definition', 'id'));
    added.subject_id := p_subject.id;
    added.is_asked := p_wanted.is_rival IS NOT TRUE;
    added.method := probed.method;
    added.clause := _pgdyno.probed_clause(p_wanted);
    added.is_unique := _pgdyno.is_unique(p_wanted);
    added.exclusion := _pgdyno.exclusion_of(p_wanted);
    added.tablespace := CASE
        WHEN (_pgdyno.get_sweep(p_subject.sweep_id)).has_twins THEN coalesce(existing.tablespace, _pgdyno.unquoted(
            substring(coalesce((_pgdyno.statement_of(_pgdyno.get_build(p_wanted.build_id))).sql,
                               (p_wanted.asked).clause)
                      FROM _pgdyno.tablespace_pattern())))
        WHEN existing.may_use_tablespace THEN existing.tablespace
        ELSE probed.tablespace END;
    added.collations := probed.collations;
    added.unsafe_function := probed.unsafe_function;
    added.repeats_matter := _pgdyno.keys_of_a_row(p_wanted.probed) IS NOT NULL OR method.family = 'inverted';
    added.keys_query := p_keys_query;
    added.is_counted := false;
    added.changes_constraint := false;
    added.has_expressions := probed.has_expressions;
    added.predicate := probed.predicate;
    added.first_key := (probed.columns[1]).expression;
    added.first_class := (probed.columns[1]).operator_class;
    added.indexed_share := coalesce((p_wanted.measured).share, 1);
    added.least_kb := _pgdyno.least_memory_kb(method, key, rows_at_once);
    added.needed_kb := ceil(rows_at_once * per_row.memory / 1024);
    added.most_sort_kb := _pgdyno.most_sort_kb(method, per_row);
    added.real_needed_kb := ceil(rows_at_once * (_pgdyno.bytes_for_a_row(home.version_num, method, key)).memory / 1024);
    added.index_bytes := coalesce(nullif(existing.bytes, 0),
                                  indexed_rows * per_row.index
                                  + _pgdyno.bytes_besides_rows(method, key, dataset.heap_bytes));
    added.temp_bytes := rows_at_once * per_row.temp;
    INSERT INTO _pgdyno.definition SELECT added.*;
    RETURN added;
END $$;

-- ON ONLY, and the invalid index that it leaves, are the start of a build that lets writes go on. A migration's
-- statement is given that form only if it does nothing else.
CREATE FUNCTION _pgdyno.is_built_concurrently(
    p_sweep _pgdyno.sweep, p_source _pgdyno.source, p_wanted _pgdyno.wanted_index)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    build _pgdyno.build := _pgdyno.get_build(p_wanted.build_id);
BEGIN
    IF build.id IS NULL THEN
        RETURN p_sweep.is_concurrent OR (p_wanted.asked).is_concurrent
            OR p_source.is_partitioned AND ((p_wanted.asked).is_only OR (p_wanted.members[1]).state = 'invalid');
    END IF;
    RETURN build.is_concurrent OR p_sweep.is_concurrent AND _pgdyno.exclusion_of(p_wanted) IS NULL
        AND _pgdyno.only_builds(_pgdyno.statement_of(build));
END $$;

-- A subject, with its series at full size and its candidates.
CREATE FUNCTION _pgdyno.add_subject(
    p_sweep _pgdyno.sweep, p_source _pgdyno.source, p_table _pgdyno.table_facts, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    plain_name  text := _pgdyno.subject_name(p_source, p_wanted);
    namesakes   int := (SELECT count(*) FROM _pgdyno.subject
                        WHERE sweep_id = p_sweep.id AND (name = plain_name OR starts_with(name, plain_name || ' #'))
                          AND p_sweep.is_migration);
    new_subject _pgdyno.subject;
    new_series  _pgdyno.series;
BEGIN
    INSERT INTO _pgdyno.subject (sweep_id, source_id, build_id, name, is_concurrent)
    VALUES (p_sweep.id, p_source.id, p_wanted.build_id, concat(plain_name, ' #' || nullif(namesakes, 0) + 1),
            _pgdyno.is_built_concurrently(p_sweep, p_source, p_wanted))
    RETURNING * INTO new_subject;
    new_subject := _pgdyno.note_consequences(p_sweep, new_subject.id);
    INSERT INTO _pgdyno.series (subject_id, dataset_id, is_sample, last_round)
    VALUES (new_subject.id, (_pgdyno.whole_dataset(p_source.id)).id, false,
            CASE WHEN _pgdyno.is_contest(p_sweep) THEN _pgdyno.sampled_rounds(p_sweep) ELSE p_sweep.rounds END)
    RETURNING * INTO new_series;
    PERFORM _pgdyno.add_real_indexes(new_subject, _pgdyno.add_definition(
        new_subject, p_wanted, _pgdyno.census_query(p_sweep, p_table, p_wanted)), p_wanted);
    PERFORM _pgdyno.add_rivals(p_sweep, new_subject, p_table) WHERE _pgdyno.is_contest(p_sweep);
    PERFORM _pgdyno.add_candidates(p_sweep, new_series, definition) FROM _pgdyno.definition
    WHERE subject_id = new_subject.id AND (label IS NOT NULL OR NOT _pgdyno.is_contest(p_sweep)) ORDER BY id;
END $$;

-- A source for the table, or one for each ordering of generated rows, with a subject for each index to build there.
CREATE FUNCTION _pgdyno.plan_table(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    built    _pgdyno.wanted_index[] := ARRAY(
        SELECT wanted FROM _pgdyno.wanted_indexes(p_sweep, p_table) wanted
        WHERE (probed).problem IS NULL AND is_rival IS NOT TRUE
          AND (build_id IS NULL OR NOT _pgdyno.is_empty(p_table)));
    ordering text;
    source   _pgdyno.source;
BEGIN
    FOREACH ordering IN ARRAY coalesce(p_sweep.ordering, ARRAY[NULL]) LOOP
        EXIT WHEN built = '{}';
        source := CASE WHEN ordering IS NULL THEN _pgdyno.add_table_source(_pgdyno.real_server(p_sweep.id), p_table,
                                                      CASE WHEN p_sweep.queries IS NOT NULL THEN 'sample' END)
                       ELSE _pgdyno.add_generated_source(p_sweep, ordering, coalesce(p_table.row_bytes, 40)) END;
        PERFORM _pgdyno.note_replay(source, p_table);
        PERFORM _pgdyno.add_subject(p_sweep, source, p_table, wanted) FROM unnest(built) wanted;
    END LOOP;
END $$;

-- Replaces any earlier plan: a sweep is planned when it is enqueued, and again when its turn comes.
CREATE FUNCTION _pgdyno.plan(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target  _pgdyno.server_facts := p_facts.target;
    planned _pgdyno.sweep := _pgdyno.with_canonical_settings(_pgdyno.get_sweep(p_sweep_id), target.catalog, true);
    tables  _pgdyno.table_facts[] := ARRAY(SELECT each FROM _pgdyno.tables_in(planned, p_facts) each);
BEGIN
    UPDATE _pgdyno.sweep
    SET vary = planned.vary, settings = planned.settings, search_path = (_pgdyno.real_facts(p_facts)).search_path,
        sample = _pgdyno.sample_for(planned, tables),
        migration_settings = _pgdyno.settings_of_migration(p_sweep_id, target.catalog)
    WHERE id = p_sweep_id RETURNING * INTO planned;
    DELETE FROM _pgdyno.source WHERE sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.timing_twin WHERE sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.server WHERE sweep_id = p_sweep_id;
    DELETE FROM _pgdyno.warning WHERE sweep_id = p_sweep_id;

    PERFORM _pgdyno.add_server(planned, target, true);
    PERFORM _pgdyno.add_server(planned, p_facts.source, false) WHERE _pgdyno.has_own_source(planned);
    IF planned.is_cold THEN
        UPDATE _pgdyno.server
        SET buffer_eviction = _pgdyno.buffer_eviction(p_facts), file_eviction = _pgdyno.file_eviction(p_facts)
        WHERE sweep_id = p_sweep_id AND is_target;
    END IF;
    PERFORM _pgdyno.add_queries(planned, p_facts);
    PERFORM CASE WHEN _pgdyno.is_rebuild(planned) THEN _pgdyno.plan_listed_table(planned, each)
                 ELSE _pgdyno.plan_table(planned, each) END
    FROM unnest(tables) each;
    PERFORM _pgdyno.add_companions(planned, tables) WHERE planned.has_twins AND planned.queries IS NOT NULL;
    PERFORM _pgdyno.plan_samples(planned);
    PERFORM _pgdyno.limit_rounds(planned) WHERE _pgdyno.is_rebuild(planned) OR _pgdyno.asks_briefly(planned);
    PERFORM _pgdyno.settle_migration(planned, p_facts, tables) WHERE planned.is_migration;
    PERFORM _pgdyno.plan_speed(planned);
    PERFORM _pgdyno.plan_row_checks(planned, p_facts, tables);
    PERFORM _pgdyno.check_disk(p_sweep_id, planned.disk_limit, 'disk_limit is',
                               'Raise disk_limit, or build on fewer rows or on a sample.');
    PERFORM _pgdyno.note_risks(planned, p_facts, tables);
END $$;

-- As much as can be done when a sweep is enqueued.
CREATE FUNCTION _pgdyno.begin_planning(p_sweep _pgdyno.sweep, p_target _pgdyno.target) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own_facts _pgdyno.server_facts;
BEGIN
    PERFORM _pgdyno.add_statements(p_sweep) WHERE p_sweep.is_migration;
    IF p_target.conninfo IS NULL AND NOT p_sweep.has_twins THEN
        PERFORM _pgdyno.plan_here(p_sweep.id);
    ELSE
        -- SQL can reach no other server or database. A runner checks the rest.
        own_facts := jsonb_populate_record(own_facts, _pgdyno.ask_here(_pgdyno.server_question(NULL)));
        PERFORM _pgdyno.with_canonical_settings(p_sweep, own_facts.catalog, false);
    END IF;
END $$;
