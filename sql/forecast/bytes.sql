-- The size of an index, of its WAL or of its temp files, at any number of rows.

-- Beyond the largest measured size, the bytes follow the line through the two largest. That leaves out what every
-- index has, such as its first pages. Files grow by pages, so each measured figure may be off by p_slack, and within
-- that the line takes the slope nearest to p_guess_per_row. p_bytes[i] was measured on p_sizes[i] rows.
CREATE FUNCTION _pgdyno.bytes_at(
    p_rows float8, p_sizes bigint[], p_bytes bigint[], p_guess_per_row float8, p_slack float8)
RETURNS _pgdyno.bytes_estimate LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    largest       record;
    in_proportion float8;
    slope         float8;
    bytes         float8;
    uncertain     float8;
BEGIN
    WITH sized AS (
        SELECT row_count::float8, percentile_cont(0.5) WITHIN GROUP (ORDER BY measured) AS median
        FROM unnest(p_sizes, p_bytes) seen (row_count, measured) WHERE measured IS NOT NULL GROUP BY row_count)
    SELECT row_count, median,
           row_count - lag(row_count, 1, 0::float8) OVER rising AS more_rows,
           median - lag(median, 1, p_slack) OVER rising AS more_bytes
    INTO largest FROM sized WINDOW rising AS (ORDER BY row_count) ORDER BY row_count DESC LIMIT 1;

    in_proportion := largest.median * p_rows / largest.row_count;
    slope := greatest(0, largest.more_bytes - p_slack,
                      least(largest.more_bytes + p_slack, p_guess_per_row * largest.more_rows)) / largest.more_rows;
    bytes := CASE WHEN p_rows > largest.row_count THEN largest.median + slope * (p_rows - largest.row_count)
                  ELSE in_proportion END;
    -- By a bend in the line, or by the slack.
    uncertain := greatest(abs(bytes - in_proportion), p_slack * (p_rows - largest.row_count) / largest.more_rows);
    RETURN ROW(bytes::bigint, p_rows > 1.1 * largest.row_count AND uncertain > greatest(0.05 * bytes, 1048576));
END $$;

CREATE FUNCTION _pgdyno.writes_wal(p_dataset _pgdyno.dataset) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT (_pgdyno.get_sweep(p_dataset.sweep_id)).unlogged
       AND _pgdyno.server_setting(_pgdyno.target_server(p_dataset.sweep_id), 'wal_level') <> 'minimal'
       AND NOT EXISTS (SELECT FROM _pgdyno.relation WHERE source_id = p_dataset.source_id AND is_unlogged)
$$;

-- All three for one model's observations. Where those are too small to tell, the plan's estimate of the index decides.
CREATE FUNCTION _pgdyno.files_at(p_rows float8, p_definition _pgdyno.definition, p_observations _pgdyno.observation[],
    OUT index _pgdyno.bytes_estimate, OUT wal _pgdyno.bytes_estimate, OUT temp _pgdyno.bytes_estimate)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dataset       _pgdyno.dataset := _pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id);
    index_per_row float8 := p_definition.index_bytes::float8 / greatest(1, dataset.rows);
    -- WAL leaves out the free space in a page.
    wal_per_row   float8 := CASE WHEN _pgdyno.writes_wal(dataset) THEN 0.9 * index_per_row ELSE 0 END;
    one_page_each float8 := (SELECT 8192 * count(*) FROM _pgdyno.leaves(dataset));
    measured      record;
BEGIN
    SELECT array_agg(row_count) AS sizes, array_agg(index_bytes) AS indexes,
           array_agg(wal_bytes) AS wals, array_agg(temp_bytes) AS temps
    INTO measured FROM unnest(p_observations);
    index := _pgdyno.bytes_at(p_rows, measured.sizes, measured.indexes, index_per_row, one_page_each);
    wal := _pgdyno.bytes_at(p_rows, measured.sizes, measured.wals, wal_per_row, 8 * one_page_each);
    temp := _pgdyno.bytes_at(p_rows, measured.sizes, measured.temps, 0, 0);
END $$;
