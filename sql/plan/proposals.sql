-- The settings that pgdyno tries where the sweep names none to vary.

-- SQL cannot see a server's RAM. A quarter of an effective_cache_size that someone has set is
-- memory that the server has, and so is as much again as shared_buffers.
CREATE FUNCTION _pgdyno.memory_to_spare_kb(p_server _pgdyno.server) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(
        _pgdyno.server_bytes(p_server, 'maintenance_work_mem') / 1024,
        _pgdyno.server_bytes(p_server, 'shared_buffers') / 1024,
        CASE WHEN p_server.has_cache_size
             THEN _pgdyno.server_bytes(p_server, 'effective_cache_size') / 4 / 1048576 * 1024 END)
$$;

-- Both the target and the source must have it, unless the real build would be given it anyway.
CREATE FUNCTION _pgdyno.memory_ceiling_kb(p_sweep _pgdyno.sweep) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT greatest(min(_pgdyno.memory_to_spare_kb(server)),
                    _pgdyno.server_bytes(_pgdyno.build_server(p_sweep.id), 'maintenance_work_mem') / 1024)
    FROM _pgdyno.server WHERE sweep_id = p_sweep.id
$$;

-- A build that fails with less memory raises the ceiling, but not past half of the cache.
CREATE FUNCTION _pgdyno.ceiling_for(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    server    _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    usual_kb  bigint := _pgdyno.memory_ceiling_kb(p_sweep);
    enough_kb bigint := _pgdyno.enough_memory_kb(p_definition);
BEGIN
    IF enough_kb > greatest(usual_kb, _pgdyno.server_bytes(server, 'effective_cache_size') / 2048)
       AND NOT p_sweep.settings ? 'maintenance_work_mem' THEN
        PERFORM _pgdyno.refuse(
            format('%s needs at least %s of memory, which the server may not have',
                   (_pgdyno.get_subject(p_definition.subject_id)).name, _pgdyno.size(p_definition.least_kb * 1024)),
            format('Use fewer lists or, if the server has it to spare, --vary maintenance_work_mem=%s.',
                   _pgdyno.show_quantity(enough_kb, 'kB')));
    END IF;
    RETURN greatest(usual_kb, enough_kb);
END $$;

-- Memory around the points at which a build with p_workers changes its nature. "is_small" marks the values that
-- only show what too little memory costs. Below one that "ends_cliff", the build is much slower or fails.
CREATE FUNCTION _pgdyno.telling_memory(p_definition _pgdyno.definition, p_current_kb numeric, p_workers int)
RETURNS TABLE (kb numeric, is_small boolean, ends_cliff boolean, why text) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    family      text := _pgdyno.family_of(p_definition);
    needed_kb   bigint := p_definition.needed_kb;
    serial_kb   numeric := _pgdyno.no_spill_kb(family, needed_kb, 0);
    no_spill_kb numeric := _pgdyno.no_spill_kb(family, needed_kb, p_workers);
    one_pass_kb numeric := 1.25 * greatest(sqrt(needed_kb * _pgdyno.kb_per_merged_run()),
                                           needed_kb / _pgdyno.most_merged_runs());
    enough_kb   numeric := _pgdyno.enough_memory_kb(p_definition);
BEGIN
    IF family = 'graph' THEN
        RETURN QUERY VALUES (no_spill_kb, false, true, 'the graph fits'),
                            (no_spill_kb - serial_kb / 2, true, false, 'half of the graph fits');
    ELSIF needed_kb IS NOT NULL THEN
        RETURN QUERY SELECT no_spill_kb, false, false, text 'no spill'
                     WHERE _pgdyno.can_fit(needed_kb, p_definition.most_sort_kb, p_workers);
        RETURN QUERY VALUES (least(serial_kb, one_pass_kb * (p_workers + 1)), false, true,
                             'one merge pass' || CASE WHEN p_workers > 0 THEN ' in each process' ELSE '' END),
                            (least(serial_kb, one_pass_kb) / 4, true, false, 'several merge passes'),
                            (serial_kb / 2, true, false, 'a few long runs');
        RETURN QUERY SELECT sqrt(one_pass_kb * serial_kb / 2), true, false, 'between one merge pass and no spill'
                     WHERE serial_kb > 32 * one_pass_kb;
    ELSIF p_definition.least_kb > p_current_kb THEN
        RETURN QUERY VALUES (enough_kb, false, true, 'the least at which it builds'),
                            (enough_kb * 2, false, false, 'twice the least');
    ELSE
        RETURN QUERY VALUES (p_current_kb, false, false, 'the current memory'),
                            (p_current_kb * 4, false, false, 'more than now');
        RETURN QUERY SELECT p_current_kb / 16, true, false, 'much less than now'
                     WHERE p_current_kb / 16 >= coalesce(p_definition.least_kb, 0);
        RETURN QUERY SELECT p_current_kb / 4, true, false, 'less than now'
                     WHERE p_current_kb / 4 >= coalesce(p_definition.least_kb, 0);
    END IF;
END $$;

-- The numbers of workers to try: none, half and all that are allowed, or only all where time is short. NULL if workers
-- are not to be varied.
CREATE FUNCTION _pgdyno.workers_to_try(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    server  _pgdyno.server := _pgdyno.build_server(p_sweep.id);
    dataset _pgdyno.dataset := _pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id);
    allowed int := least(_pgdyno.current_value(p_sweep, 'max_parallel_maintenance_workers')::int,
                         _pgdyno.current_value(p_sweep, 'max_parallel_workers')::int,
                         _pgdyno.current_value(p_sweep, 'max_worker_processes')::int);
    is_small boolean := (_pgdyno.traits(p_definition.method)).workers_follow_heap
        AND dataset.heap_bytes + dataset.toast_bytes < _pgdyno.server_bytes(server, 'min_parallel_table_scan_size');
BEGIN
    IF p_sweep.settings ? 'max_parallel_maintenance_workers' OR allowed = 0 OR is_small
       OR NOT _pgdyno.can_use_workers(server, p_definition) THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN _pgdyno.is_auto(p_sweep) OR _pgdyno.asks_briefly(p_sweep) THEN ARRAY[allowed]
                ELSE ARRAY[0, (allowed + 1) / 2, allowed] END;
END $$;

CREATE FUNCTION _pgdyno.can_use_workers(p_server _pgdyno.server, p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_definition.unsafe_function IS NULL AND _pgdyno.builds_in_parallel(p_server, p_definition) IS TRUE
$$;

-- No setting saves much of such a one.
CREATE FUNCTION _pgdyno.is_short_build(p_definition _pgdyno.definition, p_dataset _pgdyno.dataset) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.rough_seconds(p_definition, p_dataset) < 10 $$;

-- For a brief sweep: the memory that ends a cliff. If there is none, the current memory with p_workers, where those are
-- more than it gets now and the build is long enough to gain by them.
CREATE FUNCTION _pgdyno.promising_memory(
    p_sweep _pgdyno.sweep, p_definition _pgdyno.definition, p_workers int, p_fixed_workers int)
RETURNS TABLE (kb numeric, why text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    current_kb bigint := _pgdyno.current_memory_kb(p_sweep);
    whole      _pgdyno.dataset := _pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id);
BEGIN
    RETURN QUERY SELECT telling.kb, telling.why
    FROM _pgdyno.telling_memory(p_definition, current_kb, coalesce(p_workers, p_fixed_workers, 0)) telling
    WHERE ends_cliff AND telling.kb > current_kb;
    IF NOT FOUND AND NOT _pgdyno.is_short_build(p_definition, whole)
       AND p_workers > _pgdyno.unpinned_workers(_pgdyno.build_server(p_sweep.id), p_definition, whole, current_kb) THEN
        RETURN QUERY SELECT current_kb::numeric, text 'more workers';
    END IF;
END $$;

CREATE FUNCTION _pgdyno.proposals(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition) RETURNS _pgdyno.proposal[]
LANGUAGE plpgsql AS $$
DECLARE
    fixed           _pgdyno.setting[] := _pgdyno.fixed_settings(p_sweep);
    is_memory_fixed boolean := p_sweep.settings ? 'maintenance_work_mem';
    is_brief        boolean := _pgdyno.asks_briefly(p_sweep);
    current_kb      bigint := _pgdyno.current_memory_kb(p_sweep);
    ceiling_kb      bigint := _pgdyno.ceiling_for(p_sweep, p_definition);
    varied_workers  int[] := _pgdyno.workers_to_try(p_sweep, p_definition);
    fixed_workers   int := CASE WHEN _pgdyno.can_use_workers(_pgdyno.build_server(p_sweep.id), p_definition)
                                THEN p_sweep.settings->>'max_parallel_maintenance_workers' END;
    proposals       _pgdyno.proposal[];
    proposal        _pgdyno.proposal;
    workers         int; -- NULL where they are not varied
    telling         record;
    wanted_kb       bigint;
BEGIN
    proposal.settings := _pgdyno.with_memory(fixed, current_kb);
    proposal.chosen_for := CASE WHEN is_memory_fixed THEN 'the fixed settings' ELSE 'the server''s current setting' END;
    proposals := ARRAY[proposal];

    FOREACH workers IN ARRAY coalesce(varied_workers, ARRAY[NULL::int]) LOOP
        FOR telling IN
            SELECT kb, why FROM _pgdyno.telling_memory(p_definition, current_kb, coalesce(workers, fixed_workers, 0))
            WHERE NOT is_brief AND (NOT is_small OR coalesce(workers, 0) = 0 AND NOT _pgdyno.is_auto(p_sweep))
            UNION ALL
            SELECT * FROM _pgdyno.promising_memory(p_sweep, p_definition, workers, fixed_workers) WHERE is_brief
        LOOP
            wanted_kb := _pgdyno.round_memory(
                greatest(telling.kb, CASE WHEN workers > 0 THEN _pgdyno.kb_per_process() * (workers + 1) END));
            proposal.settings := _pgdyno.with_workers(
                CASE WHEN is_memory_fixed THEN fixed ELSE _pgdyno.with_memory(fixed, least(wanted_kb, ceiling_kb)) END,
                workers);
            proposal.chosen_for := CASE
                WHEN is_memory_fixed THEN 'another number of workers'
                WHEN wanted_kb > ceiling_kb THEN 'the most that the server can be expected to have'
                WHEN wanted_kb > _pgdyno.round_memory(telling.kb) THEN 'the least that gets these workers'
                ELSE telling.why END;
            IF NOT EXISTS (SELECT FROM unnest(proposals) earlier WHERE earlier.settings = proposal.settings) THEN
                proposals := proposals || proposal;
            END IF;
        END LOOP;
    END LOOP;
    RETURN proposals;
END $$;
