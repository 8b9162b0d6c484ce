-- The work that a build of any size does. It follows from arithmetic; only its price is measured.

-- How one process's share of a sort goes, as in tuplesort.c. passes leaves out the leader's merge of
-- a parallel sort, and last_runs is how many runs meet in the last of them.
CREATE OR REPLACE FUNCTION _pgdyno.sort_shape(p_version int, p_needed_kb float8, p_memory_kb float8, p_processes int,
    OUT runs float8, OUT run_kb float8, OUT passes int, OUT last_runs float8)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    memory_kb float8 := greatest(64, p_memory_kb / p_processes);
    fan_in    float8 := least(_pgdyno.most_merged_runs(), greatest(6, floor(memory_kb / _pgdyno.kb_per_merged_run(p_version))));
BEGIN
    runs := 1;
    IF p_needed_kb / p_processes > memory_kb THEN
        -- Runs come out a little shorter than the memory, and tapes take 8kB each.
        runs := ceil(p_needed_kb / p_processes / greatest(memory_kb / 2, 0.93 * memory_kb - 8 * fan_in));
    END IF;
    run_kb := p_needed_kb / p_processes / runs;
    passes := (runs > 1)::int;
    last_runs := runs;
    WHILE last_runs > fan_in LOOP
        last_runs := ceil(last_runs / fan_in);
        passes := passes + 1;
    END LOOP;
END $$;

-- The terms of a build's time, in three phases as the trace has them. Each is a count of some work at
-- a usual price in seconds, and a fit finds by what factor the price on the target differs. All runs but the
-- last are formed during the scan. Among few runs the last one's length matters, and then the first two phases are not known "apart".
CREATE OR REPLACE FUNCTION _pgdyno.sort_terms(p_version int, p_rows float8, p_needed_kb float8, p_memory_kb float8, p_workers int,
    OUT scan float8[], OUT sort float8[], OUT write float8[], OUT apart boolean)
LANGUAGE sql IMMUTABLE AS $$
    -- The terms: start, read a row, touch memory, compare, compare beyond the caches, fetch from beyond them, tape, merge, write a row.
    SELECT _pgdyno.plus(ARRAY[0, 150 * share, 1e-6 * s.run_kb, 0, 0, 0, 0, 0, 0], forming, 1 - 1 / s.runs),
           _pgdyno.plus(ARRAY[0, 0, 0, 0, 0, 0, 50 * share * early_passes, 12 * share * early_bits, 0], forming, 1 / s.runs),
           ARRAY[start, 0, 0, 0, 0, 100 * whole * missed * (1 - on_tape), 25 * whole * on_tape, 12 * whole * last_bits, 150 * whole],
           s.runs NOT BETWEEN 2 AND 5
    FROM _pgdyno.sort_shape(p_version, p_needed_kb, p_memory_kb, p_workers + 1) s,
         LATERAL (SELECT 1e-9 * p_rows, 1e-9 * p_rows / (p_workers + 1), 0.01 * (p_workers + 1),
                         ln(greatest(2, 25 * s.run_kb)) / ln(2.0::float8),
                         -- Doublings of a run beyond the processor's caches, and the share of it that is not in them.
                         ln(1 + s.run_kb / 16384) / ln(2.0::float8), s.run_kb / (s.run_kb + 16384),
                         (s.runs > 1 OR p_workers > 0)::int,
                         CASE WHEN p_workers > 0 THEN s.passes ELSE greatest(0, s.passes - 1) END,
                         ln(CASE WHEN p_workers > 0 THEN s.runs ELSE s.runs / s.last_runs END) / ln(2.0::float8),
                         ln(CASE WHEN p_workers > 0 THEN p_workers + 1 ELSE s.last_runs END) / ln(2.0::float8))
             t (whole, share, start, depth, far, missed, on_tape, early_passes, early_bits, last_bits),
         LATERAL (SELECT ARRAY[0, 0, 0, 7 * share * depth, 5 * share * far, 100 * share * missed * on_tape, 25 * share * on_tape, 0, 0]) f (forming)
$$;

-- For builds that are not one sort: a start, a cost for each row, one that grows with the depth of the
-- index, and one for what memory does not hold. p_needed_kb is a graph's size, or a guess at the entries'.
CREATE OR REPLACE FUNCTION _pgdyno.other_terms(p_method text, p_rows float8, p_needed_kb float8, p_memory_kb float8, p_workers int)
RETURNS float8[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_method
        WHEN 'hnsw' THEN ARRAY[0.02, 30e-6 * p_rows, 15e-6 * p_rows * depth, 120e-6 * p_rows * depth * greatest(0, 1 - graph_kb / p_needed_kb)]
        WHEN 'gin' THEN ARRAY[0.01, 1e-6 * p_rows, 0.1e-6 * p_rows * depth, 0.3e-6 * p_rows * ln(greatest(1, p_needed_kb / p_memory_kb))]
        WHEN 'brin' THEN ARRAY[0.005, 0.1e-6 * p_rows, 0, 0]
        ELSE ARRAY[0.01, 1e-6 * p_rows, 0.1e-6 * p_rows * depth, 0] END
    FROM (SELECT ln(greatest(2, p_rows)) / ln(2.0::float8), p_memory_kb - CASE WHEN p_workers > 0 AND p_memory_kb > 3072 THEN 3072 ELSE 0 END) t (depth, graph_kb)
$$;

-- Whatever the method. Without phases, scan and sort are NULL.
CREATE OR REPLACE FUNCTION _pgdyno.terms(p_version int, p_method text, p_sorts boolean, p_rows float8, p_needed_kb float8, p_memory_kb float8, p_workers int,
    OUT scan float8[], OUT sort float8[], OUT total float8[], OUT apart boolean)
LANGUAGE sql IMMUTABLE AS $$
    SELECT t.scan, t.sort, _pgdyno.plus(_pgdyno.plus(t.scan, t.sort), t.write), t.apart
    FROM _pgdyno.sort_terms(p_version, p_rows, greatest(1, p_needed_kb), p_memory_kb, p_workers) t WHERE p_sorts
    UNION ALL
    SELECT NULL, NULL, _pgdyno.other_terms(p_method, p_rows, greatest(1, p_needed_kb), p_memory_kb, p_workers), false WHERE NOT p_sorts
$$;
