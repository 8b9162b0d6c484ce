-- Which candidate is preferred where times do not tell them apart: the one that changes least.

-- For a table of p_scale times the series' size. Of a partitioned one, the largest partition counts.
CREATE FUNCTION _pgdyno.preferences(p_series_id bigint, p_scale float8)
RETURNS TABLE (candidate_id bigint, preference bigint, needs_option boolean)
LANGUAGE plpgsql STABLE ROWS 7 AS $$
DECLARE
    dataset      _pgdyno.dataset := _pgdyno.get_dataset((_pgdyno.get_series(p_series_id)).dataset_id);
    server       _pgdyno.server := _pgdyno.build_server(dataset.sweep_id);
    current_kb   float8 := _pgdyno.current_memory_kb(_pgdyno.get_sweep(dataset.sweep_id));
    heap_bytes   bigint;
    table_option int;
BEGIN
    SELECT leaf.heap_bytes * p_scale, leaf.parallel_workers INTO heap_bytes, table_option
    FROM _pgdyno.leaves(dataset) leaf ORDER BY leaf.heap_bytes DESC LIMIT 1;
    RETURN QUERY
    SELECT candidate.id,
           row_number() OVER (ORDER BY candidate.baseline DESC, way = 'option',
                                       round(abs(ln(candidate.memory_kb / current_kb))::numeric, 6),
                                       candidate.memory_kb, candidate.workers NULLS FIRST, candidate.id),
           way = 'option'
    FROM _pgdyno.candidate, _pgdyno.way_to_workers(server, candidate, heap_bytes, table_option) way
    WHERE candidate.series_id = p_series_id;
END $$;
