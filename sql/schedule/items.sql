-- The indexes that a sweep's schedule builds, each with its setups.

-- None if the subject has no answer. Workers that only ALTER TABLE can give would lock other builds out.
CREATE FUNCTION _pgdyno.rehearsed_setups(p_answer _pgdyno.answer) RETURNS _pgdyno.setup[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT ROW(candidate_id, memory_kb, known_workers, seconds, low_seconds, high_seconds,
                   index_bytes, temp_bytes, wal_bytes)::_pgdyno.setup
        FROM (SELECT setup.*, coalesce(setup.workers, candidate.workers, 0) AS known_workers,
                     rank() OVER (ORDER BY needs_option) AS place
              FROM unnest(p_answer.setups) setup
              JOIN _pgdyno.preferences((_pgdyno.full_series(p_answer.subject_id)).id, 1) USING (candidate_id)
              JOIN _pgdyno.candidate ON candidate.id = candidate_id) ranked
        WHERE place = 1 ORDER BY known_workers, memory_kb, candidate_id)
$$;

CREATE FUNCTION _pgdyno.basis_of(p_answer _pgdyno.answer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_answer.is_forecast THEN 'forecast' ELSE 'measured' END $$;

-- The setup for a table of p_factor times the size, with a range that is wider by p_doubt.
CREATE FUNCTION _pgdyno.scaled_setup(p_setup _pgdyno.setup, p_factor float8, p_doubt float8) RETURNS _pgdyno.setup
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_setup.candidate_id, p_setup.memory_kb, p_setup.workers, p_setup.seconds * p_factor,
           p_setup.low_seconds * p_factor / p_doubt, p_setup.high_seconds * p_factor * p_doubt,
           (p_setup.index_bytes * p_factor)::bigint, (p_setup.temp_bytes * p_factor)::bigint,
           (p_setup.wal_bytes * p_factor)::bigint
$$;

-- A subject that is not listed is one item, with all its partitions. Its own runbook says what it locks.
CREATE FUNCTION _pgdyno.subject_items(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.item
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject    _pgdyno.subject;
    answer     _pgdyno.answer;
    definition _pgdyno.definition;
    top        _pgdyno.real_index;
    lines      _pgdyno.runbook_line[];
    item       _pgdyno.item;
BEGIN
    FOR subject IN
        SELECT * FROM _pgdyno.subject own WHERE sweep_id = p_sweep.id AND NOT _pgdyno.is_listed(own) ORDER BY id
    LOOP
        answer := _pgdyno.answer_for(subject.id);
        top := (_pgdyno.tree_of(subject))[1];
        lines := ARRAY(SELECT line FROM _pgdyno.subject_runbook(answer) line);
        CONTINUE WHEN top.subject_id IS NULL OR lines = '{}';
        definition := _pgdyno.asked_definition(subject.id);
        item.number := coalesce(item.number, 0) + 1;
        item.subject := subject.name;
        item.index_name := _pgdyno.sql_name(top);
        item.table_name := top.table_name;
        item.table_number := 1;
        item.family := _pgdyno.family_of(definition);
        item.basis := _pgdyno.basis_of(answer);
        item.is_concurrent := subject.is_concurrent;
        item.holds_snapshot := subject.is_concurrent AND definition.clause ~ '\(.*\(|\) WHERE ';
        item.is_constraint := top.constraint_sql IS NOT NULL;
        item.table_bytes := (_pgdyno.whole_dataset(subject.source_id)).heap_bytes;
        item.least_kb := definition.least_kb;
        item.needed_kb := definition.needed_kb;
        SELECT _pgdyno.most_blocking(array_agg(blocks) FILTER (WHERE kind = 'build')),
               bool_or(kind = 'step' OR kind = 'build' AND statement LIKE '%ALTER TABLE%'),
               CASE WHEN bool_or(replaces) THEN definition.index_bytes ELSE 0 END,
               ARRAY(SELECT _pgdyno.scaled_setup(setup, (SELECT coalesce(sum(share), 0) FROM unnest(lines)), 1)
                     FROM unnest(_pgdyno.rehearsed_setups(answer)) setup)
        INTO item.blocks, item.needs_table, item.old_bytes, item.setups FROM unnest(lines);
        RETURN NEXT item;
    END LOOP;
END $$;

-- All but its figures.
CREATE FUNCTION _pgdyno.bare_item(p_sweep _pgdyno.sweep, p_index _pgdyno.listed_index) RETURNS _pgdyno.item
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    method _pgdyno.method := _pgdyno.traits(p_index.method);
    item   _pgdyno.item;
BEGIN
    item.number := p_index.position;
    item.subject := p_index.name;
    item.index_name := _pgdyno.listed_name(p_index);
    item.table_name := p_index.table_name;
    item.table_number := p_index.table_oid::int;
    item.family := method.family;
    item.is_concurrent := p_sweep.is_concurrent AND NOT p_index.is_exclusion;
    item.blocks := _pgdyno.blocked_by_rebuild(item.is_concurrent);
    item.needs_table := item.is_concurrent OR _pgdyno.has_leftovers(p_index.leftovers);
    -- The server lets concurrent builds pass each other only where they compute nothing.
    item.holds_snapshot := p_index.is_computed OR NOT item.is_concurrent;
    item.is_constraint := p_index.is_constraint;
    item.table_bytes := p_index.heap_bytes + p_index.toast_bytes;
    item.old_bytes := p_index.index_bytes;
    item.least_kb := _pgdyno.least_memory_kb(
        method, ROW(NULL, p_index.key_type, p_index.key_modifier, p_index.options), p_index.rows);
    item.needed_kb := p_index.index_bytes / 1024 * _pgdyno.memory_per_index_byte(method);
    RETURN item;
END $$;

CREATE FUNCTION _pgdyno.listed_items(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.item
LANGUAGE plpgsql STABLE AS $$
DECLARE
    examples   _pgdyno.example[] := ARRAY(SELECT example FROM _pgdyno.examples(p_sweep) example);
    roots      oid[] := ARRAY(SELECT (index).root_oid FROM unnest(examples));
    calibrations    _pgdyno.calibration[] := ARRAY(SELECT calibration FROM _pgdyno.calibrations(examples) calibration);
    server     _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    current_kb bigint := _pgdyno.current_memory_kb(p_sweep);
    ceiling_kb bigint := _pgdyno.memory_ceiling_kb(p_sweep);
    listed     _pgdyno.listed_index;
    example    _pgdyno.example;
    item       _pgdyno.item;
BEGIN
    FOR listed IN SELECT * FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id AND kind = 'index' ORDER BY position
    LOOP
        item := _pgdyno.bare_item(p_sweep, listed);
        example := examples[array_position(roots, listed.root_oid)];
        IF (example.index).position = listed.position THEN
            item.basis := example.basis;
            item.setups := example.setups;
        ELSIF example.setups IS NOT NULL AND listed.problem IS NULL THEN
            item.basis := 'scaled';
            item.setups := _pgdyno.setups_like(example, listed);
        ELSE
            item.basis := CASE WHEN listed.has_size THEN 'rough' ELSE 'unknown' END;
            item.reason := _pgdyno.why_rough(p_sweep, listed);
            item.setups := ARRAY[_pgdyno.rough_setup(listed, item, calibrations, current_kb, ceiling_kb)];
        END IF;
        IF (item.setups[cardinality(item.setups)]).workers = 0 AND (item.setups[1]).seconds > 0.2
           AND NOT p_sweep.settings ? 'max_parallel_maintenance_workers' THEN
            item.setups := item.setups
                      || ARRAY(SELECT _pgdyno.lent_setup(listed, item.setups[1], calibrations, server));
        END IF;
        RETURN NEXT item;
    END LOOP;
END $$;

-- By the concurrency tests: the medians of the rounds, and between those a straight line. Never less than for
-- fewer builds, and where twice as many got hardly more done, that is taken for noise.
CREATE FUNCTION _pgdyno.slowdowns(p_sweep_id bigint) RETURNS float8[]
LANGUAGE sql STABLE AS $$
    WITH measured AS (
        SELECT together.builds, percentile_cont(0.5) WITHIN GROUP (ORDER BY together.seconds / alone.seconds) AS ratio
        FROM _pgdyno.concurrency_test together JOIN _pgdyno.concurrency_test alone USING (sweep_id, round)
        WHERE sweep_id = p_sweep_id AND alone.builds = 1 AND together.seconds > 0
        GROUP BY together.builds),
    doubted AS (
        SELECT builds, greatest(ratio, builds * max(no_gain / builds) FILTER (WHERE 1.2 * ratio > no_gain)
                                                OVER (ORDER BY builds)) AS ratio
        FROM (SELECT *, 2 * lag(ratio) OVER (ORDER BY builds) AS no_gain FROM measured) compared),
    rising AS (
        SELECT builds, max(ratio) OVER (ORDER BY builds) AS ratio FROM doubted),
    steps AS (
        SELECT builds, ratio, lag(builds) OVER (ORDER BY builds) AS fewer, lag(ratio) OVER (ORDER BY builds) AS lower
        FROM rising)
    SELECT 1::float8 || array_agg(lower + (ratio - lower) * (n - fewer) / (builds - fewer) ORDER BY n)
    FROM steps, generate_series(fewer + 1, builds) n
$$;

CREATE FUNCTION _pgdyno.read_memory_limit(p_text text) RETURNS bigint
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF _pgdyno.read_size('memory_limit', p_text) NOT BETWEEN 2 ^ 20 AND 2 ^ 50 THEN
        PERFORM _pgdyno.refuse(format('memory_limit is "%s", which is out of range', p_text),
                               'Give from 1MB to 1024TB, with the unit, such as 8GB.');
    END IF;
    RETURN div(_pgdyno.read_size('memory_limit', p_text), 1024);
END $$;

-- Refuses what no schedule can be made for.
CREATE FUNCTION _pgdyno.check_schedule(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.check_count('jobs', p_jobs, _pgdyno.limit_on('jobs')), _pgdyno.read_memory_limit(p_memory_limit);
    SELECT _pgdyno.refuse(
        format('sweep "%s" has no schedule, since %s', p_sweep.name, p_sweep.why_no_schedule),
        'A schedule is for a sweep with indexes_of, such as ''*''. For this one, use --format sql.')
    WHERE p_sweep.why_no_schedule IS NOT NULL;
$$;

CREATE FUNCTION _pgdyno.workload_of(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text) RETURNS _pgdyno.workload
LANGUAGE plpgsql STABLE AS $$
DECLARE
    server   _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    workload _pgdyno.workload;
BEGIN
    PERFORM _pgdyno.check_schedule(p_sweep, p_jobs, p_memory_limit);
    workload.sweep := p_sweep;
    workload.items := ARRAY(SELECT _pgdyno.listed_items(p_sweep)) || ARRAY(SELECT _pgdyno.subject_items(p_sweep));
    workload.slowdowns := _pgdyno.slowdowns_on_real_server(p_sweep, _pgdyno.slowdowns(p_sweep.id),
                                                           _pgdyno.speed_test_sessions(p_sweep));
    workload.lone_seconds := (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM _pgdyno.concurrency_test
                              WHERE sweep_id = p_sweep.id AND builds = 1);
    workload.current_kb := _pgdyno.current_memory_kb(p_sweep);
    workload.spare_kb := _pgdyno.memory_to_spare_kb(server);
    workload.limit_kb := _pgdyno.read_memory_limit(p_memory_limit);
    workload.worker_pool := least(_pgdyno.server_setting(server, 'max_parallel_workers')::int,
                                  _pgdyno.server_setting(server, 'max_worker_processes')::int);
    RETURN workload;
END $$;
