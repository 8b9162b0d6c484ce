-- The disk and the WAL that a sweep needs on its target.

-- Those of a migration.
CREATE FUNCTION _pgdyno.timing_twins(p_sweep_id bigint) RETURNS TABLE (bytes numeric, last_round int)
LANGUAGE sql STABLE AS $$
    SELECT sum(heap_bytes + toast_bytes), last_round
    FROM _pgdyno.timing_twin twin JOIN _pgdyno.dataset ON timing_twin_id = twin.id
    WHERE twin.sweep_id = p_sweep_id AND NOT _pgdyno.has_queries(p_sweep_id) GROUP BY twin.id
$$;

-- With the other tables in its twin, whose indexes are taken to be half as large as they are.
CREATE FUNCTION _pgdyno.loaded_bytes(p_dataset _pgdyno.dataset) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT (sum(heap_bytes + toast_bytes) * CASE WHEN p_dataset.timing_twin_id IS NULL THEN 1 ELSE 1.5 END)::bigint
    FROM _pgdyno.datasets_with(p_dataset.id)
$$;

-- The series that will have builds: without confirm, a sampled subject has none at full size.
CREATE FUNCTION _pgdyno.built_series(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.series
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.series_of(p_sweep.id) WHERE p_sweep.confirm OR is_sample OR NOT _pgdyno.is_sampled(subject_id)
$$;

-- With wal_level = minimal an index that is new in its transaction goes to disk and not into the WAL. A concurrent
-- build commits the empty index first.
CREATE FUNCTION _pgdyno.logs_indexes(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT sweep.unlogged
       AND (subject.is_concurrent OR _pgdyno.server_setting(_pgdyno.target_server(sweep.id), 'wal_level') <> 'minimal')
    FROM _pgdyno.subject JOIN _pgdyno.sweep ON sweep.id = subject.sweep_id WHERE subject.id = p_subject_id
$$;

-- The most that is on disk at one time, if every sort spills.
CREATE FUNCTION _pgdyno.disk_needs(p_sweep_id bigint,
    OUT table_bytes bigint, OUT index_bytes bigint, OUT temp_bytes bigint, OUT wal_bytes bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sweep  _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    logged boolean := EXISTS (SELECT FROM _pgdyno.subject WHERE sweep_id = p_sweep_id AND _pgdyno.logs_indexes(id))
                   OR EXISTS (SELECT FROM _pgdyno.timing_twins(p_sweep_id));
    -- A write is timed on a copy of the twin.
    copies int := 1 + EXISTS (SELECT FROM _pgdyno.query WHERE sweep_id = p_sweep_id AND _pgdyno.is_write(query))::int;
BEGIN
    WITH per_dataset AS (
        SELECT dataset.source_id, copies * _pgdyno.loaded_bytes(dataset) AS tables,
               (copies * max(definition.index_bytes) * dataset.share)::bigint AS indexes,
               (max(definition.temp_bytes) * dataset.share)::bigint AS temp
        FROM _pgdyno.built_series(sweep) series
        JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
        JOIN _pgdyno.definition USING (subject_id)
        GROUP BY dataset.id),
    -- The samples of a source are there together.
    per_source AS (
        SELECT sum(tables) AS tables, sum(indexes) AS indexes, max(temp) AS temp FROM per_dataset GROUP BY source_id
        UNION ALL
        -- A round has a copy of its twin, and may rewrite that. Indexes are taken to be half as large as their tables.
        SELECT sum(bytes) + 2 * max(bytes), (sum(bytes) + 2 * max(bytes)) / 2, max(bytes) / 2
        FROM _pgdyno.timing_twins(p_sweep_id) HAVING count(*) > 0)
    SELECT CASE WHEN sweep.keep THEN sum(tables) ELSE max(tables) END,
           CASE WHEN sweep.keep THEN sum(indexes) ELSE max(indexes) END,
           max(temp)
    INTO table_bytes, index_bytes, temp_bytes FROM per_source;
    -- What floods shared buffers is gone before the build begins.
    SELECT greatest(temp_bytes, max(8 * _pgdyno.server_bytes(server, 'shared_buffers'))) INTO temp_bytes
    FROM _pgdyno.target_server(p_sweep_id) server WHERE buffer_eviction = 'flood';
    IF table_bytes IS NOT NULL THEN
        wal_bytes := CASE WHEN sweep.unlogged THEN 0 ELSE least(
            table_bytes + index_bytes * logged::int,
            _pgdyno.server_bytes(_pgdyno.target_server(p_sweep_id), 'max_wal_size')) END;
    END IF;
END $$;

-- The WAL that a whole sweep writes, at most: each table once, and each index for a warm-up and every trial.
CREATE FUNCTION _pgdyno.total_wal(p_sweep_id bigint) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH per_dataset AS (
        SELECT sweep.unlogged, _pgdyno.loaded_bytes(dataset) + sum(
                   _pgdyno.logs_indexes(series.subject_id)::int * (definition.index_bytes * dataset.share)::bigint
                   * (1 + _pgdyno.last_round(series) * tried.candidates)) AS bytes
        FROM _pgdyno.sweep
        CROSS JOIN _pgdyno.built_series(sweep) series
        JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
        JOIN _pgdyno.definition USING (subject_id)
        CROSS JOIN LATERAL (
            SELECT least(count(*), CASE WHEN NOT series.is_sample AND _pgdyno.is_sampled(series.subject_id)
                                        THEN _pgdyno.most_finalists() END) AS candidates
            FROM _pgdyno.candidate WHERE series_id = series.id AND definition_id = definition.id) tried
        WHERE sweep.id = p_sweep_id
        GROUP BY sweep.id, dataset.id
        UNION ALL
        -- As if each statement rewrote all tables once, after they were loaded and compacted.
        SELECT sweep.unlogged, 1.5 * bytes * (2 + last_round * (
                   SELECT count(*) FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND needs_timing))
        FROM _pgdyno.get_sweep(p_sweep_id) sweep, _pgdyno.timing_twins(p_sweep_id))
    SELECT sum(CASE WHEN unlogged THEN 0 ELSE bytes END)::bigint FROM per_dataset
$$;

CREATE FUNCTION _pgdyno.check_disk(p_sweep_id bigint, p_available numeric, p_what text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('the sweep needs about %s of disk (table %s + index %s + temp files %s + WAL %s), but %s %s',
               _pgdyno.size(total), _pgdyno.size(table_bytes), _pgdyno.size(index_bytes), _pgdyno.size(temp_bytes),
               _pgdyno.size(wal_bytes), p_what, _pgdyno.size(p_available)),
        p_hint)
    FROM _pgdyno.disk_needs(p_sweep_id),
         LATERAL (SELECT table_bytes + index_bytes + temp_bytes + wal_bytes AS total) summed
    WHERE total > p_available
$$;

CREATE FUNCTION _pgdyno.full_disk_hint() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'Free some, or build on fewer rows or on a smaller sample. PGDYNO_DIR puts a private server on another disk.'
$$;

-- p_free_bytes is NULL if the runner cannot see the target's disks. A dry run is asked for to learn what a sweep
-- needs, so it shows its plan all the same.
CREATE FUNCTION _pgdyno.check_free_disk(p_sweep_id bigint, p_free_bytes bigint, p_is_dry_run boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM _pgdyno.check_disk(p_sweep_id, p_free_bytes, 'the target''s disk has only', _pgdyno.full_disk_hint());
EXCEPTION WHEN invalid_parameter_value THEN
    IF NOT p_is_dry_run THEN
        RAISE;
    END IF;
    PERFORM _pgdyno.warn(p_sweep_id, NULL, 'too_little_disk', format('A run would be refused: %s.', SQLERRM),
                         _pgdyno.full_disk_hint());
END $$;
