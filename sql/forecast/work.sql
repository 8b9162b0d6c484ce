-- The work that a build of any size does. It follows from arithmetic; only its price is measured.

-- The kinds of work in each family's builds, and the seconds that one unit usually takes. Those are round figures
-- from one machine. They are only the prior, and the fit replaces each that the samples say anything about.
CREATE FUNCTION _pgdyno.work_kinds(p_family text) RETURNS TABLE ("position" bigint, kind text, usual_price float8)
LANGUAGE sql IMMUTABLE ROWS 12 AS $$
    SELECT row_number() OVER (), kind, usual_price::float8
    FROM (VALUES
        ('sort',     'start',            0.006),  -- a process
        ('sort',     'read_row',         60e-9),
        ('sort',     'compare',          13e-9),
        ('sort',     'compare_uncached', 10e-9),  -- the extra for a comparison beyond the processor's caches
        ('sort',     'tape_row',         15e-9),  -- to write or to read a row of a temp file
        ('sort',     'merge_compare',    25e-9),
        ('sort',     'write_row',        110e-9),
        ('sort',     'write_page',       12e-6),
        ('sort',     'flush_page',       40e-6),  -- the extra for a page that must reach the disk during the build

        ('graph',    'start',            0.02),
        ('graph',    'search',           26e-6),  -- one level, for one row
        ('graph',    'search_uncached',  5e-6),   -- the extra for each doubling of the graph beyond the caches
        ('graph',    'search_on_disk',   65e-6),  -- and that once it no longer fits the memory

        ('inverted', 'start',            0.01),
        ('inverted', 'add_row',          1.5e-6),
        ('inverted', 'write_page',       160e-6), -- stands for the distinct keys, of which a sample has more to a row

        ('summary',  'start',            0.012),
        ('summary',  'add_row',          0.1e-6),

        ('clusters', 'start',            0.01),
        ('clusters', 'add_row',          15e-6),
        ('clusters', 'find_centres',     60e-6),  -- a row of those that k-means draws

        ('tree',     'start',            0.01),
        ('tree',     'add_row',          1e-6),
        ('tree',     'descend',          0.3e-6), -- for one row, the extra for each doubling of the tree
        ('tree',     'fetch_unbuffered', 8e-6)    -- a row's page from beyond shared buffers
    ) work (family, kind, usual_price)
    WHERE family = p_family
$$;

CREATE FUNCTION _pgdyno.kinds_of(p_family text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT kind FROM _pgdyno.work_kinds(p_family) ORDER BY position) $$;

-- The share of the inserts that miss a cache, if each goes to a random page of an index that grows to p_bytes.
CREATE FUNCTION _pgdyno.missed_share(p_bytes float8, p_cache_bytes float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 - (1 + ln(times)) / times FROM greatest(1, p_bytes / p_cache_bytes) times
$$;

-- As in tuplesort.c.
CREATE FUNCTION _pgdyno.shape_of_sort(p_build _pgdyno.build_shape) RETURNS _pgdyno.sort_shape
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    needed_kb float8 := p_build.needed_kb / (p_build.workers + 1);
    memory_kb float8 := greatest(64, p_build.memory_kb / (p_build.workers + 1));
    fan_in    float8 := least(_pgdyno.most_merged_runs(),
                              greatest(6, floor(memory_kb / _pgdyno.kb_per_merged_run(p_build.version_num))));
    shape     _pgdyno.sort_shape;
BEGIN
    shape.runs := 1;
    IF needed_kb > memory_kb THEN
        -- Runs come out a little shorter than the memory, and tapes take 8kB each.
        shape.runs := ceil(needed_kb / greatest(memory_kb / 2, 0.93 * memory_kb - 8 * fan_in));
    END IF;
    shape.run_kb := needed_kb / shape.runs;
    shape.passes := (shape.runs > 1)::int;
    shape.last_runs := shape.runs;
    WHILE shape.last_runs > fan_in LOOP
        shape.last_runs := ceil(shape.last_runs / fan_in);
        shape.passes := shape.passes + 1;
    END LOOP;
    RETURN shape;
END $$;

-- The work on the critical path of a sort, in the three phases of its trace. The processes scan and sort side by
-- side, each its share of the rows. Then the leader alone does the final merge, and writes the index.
CREATE FUNCTION _pgdyno.sort_work(p_build _pgdyno.build_shape) RETURNS TABLE (phase text, kind text, amount float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    cache_kb    constant float8 := _pgdyno.processor_cache_kb();
    rows_per_kb constant float8 := 25; -- of a run; only its logarithm counts
    -- A small index is done before a checkpoint or the system wants its pages on the disk.
    quiet_bytes constant float8 := 512e6;
    index_pages  float8 := p_build.index_bytes / 8192;
    shape        _pgdyno.sort_shape := _pgdyno.shape_of_sort(p_build);
    is_parallel  boolean := p_build.workers > 0;
    processes    int := p_build.workers + 1;
    all_rows     float8 := p_build.row_count;
    own_rows     float8 := all_rows / processes;
    on_tape      int := (shape.runs > 1 OR is_parallel)::int;
    -- The merges before the final one, and how many runs they and the final one bring together.
    early_passes int := CASE WHEN is_parallel THEN shape.passes ELSE greatest(0, shape.passes - 1) END;
    early_runs   float8 := CASE WHEN is_parallel THEN shape.runs ELSE shape.runs / shape.last_runs END;
    final_runs   float8 := CASE WHEN is_parallel THEN processes ELSE shape.last_runs END;
    run_rows     float8;
BEGIN
    RETURN QUERY VALUES ('scan', 'read_row', own_rows);

    -- All runs but the last are sorted and written during the scan.
    FOREACH phase IN ARRAY ARRAY['scan', 'sort'] LOOP
        run_rows := own_rows * CASE phase WHEN 'scan' THEN 1 - 1 / shape.runs ELSE 1 / shape.runs END;
        RETURN QUERY VALUES
            (phase, 'compare',          run_rows * _pgdyno.log2(greatest(2, rows_per_kb * shape.run_kb))),
            (phase, 'compare_uncached', run_rows * _pgdyno.log2(1 + shape.run_kb / cache_kb)),
            (phase, 'tape_row',         run_rows * on_tape);
    END LOOP;

    RETURN QUERY VALUES
        ('sort',  'tape_row',       own_rows * 2 * early_passes),
        ('sort',  'merge_compare',  own_rows * _pgdyno.log2(early_runs)),
        ('write', 'start',          processes),
        ('write', 'tape_row',       all_rows * on_tape),
        ('write', 'merge_compare',  all_rows * _pgdyno.log2(final_runs)),
        ('write', 'write_row',      all_rows),
        ('write', 'write_page',     index_pages),
        ('write', 'flush_page',     index_pages * p_build.index_bytes / (p_build.index_bytes + quiet_bytes));
END $$;

-- The work of a build that is not one sort. A family does only the kinds that it has a price for.
CREATE FUNCTION _pgdyno.insert_work(p_build _pgdyno.build_shape) RETURNS TABLE (phase text, kind text, amount float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    shared_kb constant float8 := 3072; -- what a parallel build of a graph keeps for other things
    core_kb   constant float8 := 4096; -- a tree's pages leave a core's own caches long before the shared one
    all_rows float8 := p_build.row_count;
    index_kb float8 := p_build.index_bytes / 1024;
    steps    float8 := all_rows * _pgdyno.log2(greatest(2, all_rows));
    graph_kb float8 := p_build.memory_kb
        - CASE WHEN p_build.workers > 0 AND p_build.memory_kb > shared_kb THEN shared_kb ELSE 0 END;
BEGIN
    RETURN QUERY VALUES
        ('write', 'start',            p_build.workers + 1::float8),
        ('scan',  'find_centres',     least(all_rows, p_build.centre_rows)),
        ('write', 'add_row',          all_rows),
        ('write', 'write_page',       p_build.index_bytes / 8192),
        ('write', 'descend',          all_rows * _pgdyno.log2(1 + index_kb / core_kb)),
        ('write', 'search',           steps),
        ('write', 'search_uncached',  steps * _pgdyno.log2(1 + index_kb / _pgdyno.processor_cache_kb())),
        ('write', 'search_on_disk',   steps * greatest(0, 1 - graph_kb / p_build.needed_kb)),
        ('write', 'fetch_unbuffered', all_rows * _pgdyno.missed_share(p_build.index_bytes, p_build.buffer_bytes));
END $$;

CREATE FUNCTION _pgdyno.costs_of(p_build _pgdyno.build_shape) RETURNS _pgdyno.usual_costs
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    costs _pgdyno.usual_costs;
BEGIN
    WITH work AS (
        SELECT * FROM _pgdyno.sort_work(p_build) WHERE p_build.family = 'sort'
        UNION ALL
        SELECT * FROM _pgdyno.insert_work(p_build) WHERE p_build.family <> 'sort'),
    by_kind AS (
        SELECT position,
               usual_price * coalesce(sum(amount) FILTER (WHERE phase = 'scan'), 0) AS scan,
               usual_price * coalesce(sum(amount) FILTER (WHERE phase = 'sort'), 0) AS sort,
               usual_price * coalesce(sum(amount) FILTER (WHERE phase = 'write'), 0) AS write,
               usual_price * sum(amount) AS total
        FROM _pgdyno.work_kinds(p_build.family) JOIN work USING (kind)
        GROUP BY position, usual_price)
    SELECT array_agg(scan ORDER BY position), array_agg(sort ORDER BY position),
           array_agg(write ORDER BY position), array_agg(total ORDER BY position)
    INTO costs FROM by_kind;
    RETURN costs;
END $$;
