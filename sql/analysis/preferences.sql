-- Which candidate is preferred where times do not tell them apart: the one that changes least.

CREATE OR REPLACE FUNCTION _pgdyno.current_memory_kb(p_sweep _pgdyno.sweep) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.kilobytes(coalesce(p_sweep.settings->>'maintenance_work_mem',
                                      _pgdyno.server_setting(p_sweep.server, 'maintenance_work_mem')))
$$;

-- How a table of that size gets a candidate's workers: 'as it is', by a 'setting' (min_parallel_table_scan_size),
-- or only by its 'option' parallel_workers.
CREATE OR REPLACE FUNCTION _pgdyno.way_to_workers(p_server jsonb, p_subject _pgdyno.subject,
    p_candidate _pgdyno.candidate, p_heap_bytes bigint, p_table_option int)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    wanted int := p_candidate.workers;
BEGIN
    IF coalesce(wanted, 0) = 0 OR p_subject.unsafe_function IS NOT NULL
       OR _pgdyno.builds_in_parallel(p_server, p_subject.method) IS FALSE
       OR wanted = _pgdyno.natural_workers(
           p_server, p_subject.method, p_heap_bytes, p_table_option, p_candidate.memory_kb, wanted) THEN
        RETURN 'as it is';
    ELSIF wanted = _pgdyno.natural_workers(
           jsonb_set(p_server, '{settings,min_parallel_table_scan_size}', '"0"'),
           p_subject.method, p_heap_bytes, p_table_option, p_candidate.memory_kb, wanted) THEN
        RETURN 'setting';
    END IF;
    RETURN 'option';
END $$;

-- For a table of p_scale times the subject's size. Of a partitioned one, the largest partition counts.
CREATE OR REPLACE FUNCTION _pgdyno.preferences(p_subject_id bigint, p_scale float8)
RETURNS TABLE (candidate_id bigint, preference bigint, needs_option boolean)
LANGUAGE plpgsql STABLE ROWS 7 AS $$
DECLARE
    subject    _pgdyno.subject := (SELECT j FROM _pgdyno.subject j WHERE j.id = p_subject_id);
    sweep      _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = subject.sweep_id);
    current_kb float8 := _pgdyno.current_memory_kb(sweep);
    heap_bytes bigint;
    option     int;
BEGIN
    SELECT leaf.heap_bytes * p_scale, leaf.parallel_workers INTO heap_bytes, option
    FROM _pgdyno.dataset, _pgdyno.leaves(dataset) leaf
    WHERE dataset.id = subject.dataset_id ORDER BY leaf.heap_bytes DESC LIMIT 1;
    RETURN QUERY
    SELECT candidate.id,
           row_number() OVER (ORDER BY candidate.baseline DESC, way = 'option',
                                       round(abs(ln(candidate.memory_kb / current_kb))::numeric, 6),
                                       candidate.memory_kb, candidate.workers NULLS FIRST, candidate.id),
           way = 'option'
    FROM _pgdyno.candidate, _pgdyno.way_to_workers(sweep.server, subject, candidate, heap_bytes, option) way
    WHERE candidate.subject_id = p_subject_id;
END $$;
