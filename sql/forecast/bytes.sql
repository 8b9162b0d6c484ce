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

-- One logged partition is enough.
CREATE FUNCTION _pgdyno.writes_wal(p_subject_id bigint, p_dataset _pgdyno.dataset) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.logs_indexes(p_subject_id) AND EXISTS (SELECT FROM _pgdyno.leaves(p_dataset) WHERE NOT is_unlogged)
$$;

CREATE FUNCTION _pgdyno.classes_of(p_definition _pgdyno.definition) RETURNS _pgdyno.key_class[]
LANGUAGE sql STABLE AS $$ SELECT array_agg(key_class) FROM _pgdyno.key_class WHERE definition_id = p_definition.id $$;

-- Only the most that an index can take is known where a real table's keys may repeat in a way that the measured rows
-- do not show, and no census has told how.
CREATE FUNCTION _pgdyno.size_is_only_bounded(p_definition _pgdyno.definition, p_rows float8, p_measured_rows float8)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT p_definition.repeats_matter AND p_measured_rows < p_rows / 2 AND _pgdyno.classes_of(p_definition) IS NULL
       AND _pgdyno.is_copy(_pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id))
$$;

-- A parallel GIN build sorts all its entries. A serial one inserts them each time that its memory is full, at about 9
-- bytes for each row of a key. A second batch changes little.
CREATE FUNCTION _pgdyno.is_one_batch(p_definition _pgdyno.definition, p_share float8, p_memory_kb float8, p_workers int)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT p_workers > 0 OR 9 * p_share * sum(keys * strips * rows_per_strip) < 2 * 1024 * p_memory_kb
    FROM _pgdyno.key_class WHERE definition_id = p_definition.id
$$;

-- What the layout of its pages gives for a btree or a GIN index on a share of the real table.
CREATE FUNCTION _pgdyno.layout_of(
    p_definition _pgdyno.definition, p_whole _pgdyno.dataset, p_share float8, p_memory_kb float8, p_workers int)
RETURNS _pgdyno.layout LANGUAGE sql STABLE AS $$
    SELECT sum((layout).beside_keys), sum((layout).lone_pages), sum((layout).trees)
    FROM _pgdyno.leaf_blocks(p_whole) leaves, greatest(p_share, (_pgdyno.strips_for(p_whole, p_share)).reach) reach,
         _pgdyno.is_one_batch(p_definition, p_share * _pgdyno.largest_leaf_share(p_whole), p_memory_kb, p_workers),
         _pgdyno.key_class, LATERAL (
             SELECT CASE (_pgdyno.traits(p_definition.method)).repeats
                 WHEN 'merged' THEN ROW(_pgdyno.merged_bytes(key_class, p_share, reach), 0, 0)::_pgdyno.layout
                 ELSE _pgdyno.inverted_layout(key_class, p_share, reach,
                                              (SELECT max(blocks) FROM unnest(leaves) blocks), is_one_batch) END
                 AS layout OFFSET 0) of_class
    WHERE definition_id = p_definition.id
$$;

-- An index of buckets follows from its rows alone. Without a census, keys repeat evenly, and for an upper bound they
-- are all the same. At another size each key has as many rows.
CREATE FUNCTION _pgdyno.bucket_bytes_at(
    p_rows float8, p_definition _pgdyno.definition, p_whole _pgdyno.dataset, p_is_bound boolean)
RETURNS float8 LANGUAGE sql STABLE AS $$
    SELECT sum(alike * _pgdyno.chained_bytes(_pgdyno.buckets_for(p_definition, p_rows * share), classes,
                                             share * p_rows / greatest(1, p_whole.rows)))
    FROM greatest(1, CASE WHEN p_is_bound THEN 1
                          ELSE coalesce((_pgdyno.get_sweep(p_whole.sweep_id)).distinct_keys, p_whole.rows) END) keys,
         LATERAL (SELECT coalesce(_pgdyno.classes_of(p_definition),
                                  ARRAY[ROW(0, 0, keys, p_whole.rows::float8 / keys, 1, 0)::_pgdyno.key_class])
                  AS classes OFFSET 0) known,
         (SELECT heap_bytes / greatest(1, sum(heap_bytes * count(*)) OVER ()) AS share, count(*) AS alike
          FROM _pgdyno.leaves(p_whole) GROUP BY heap_bytes) leaves
$$;

-- The size that follows from how the keys repeat, or NULL if the samples' line must do. The layout's own error is
-- the same on the largest sample, which so corrects it, unless that index has only a few pages. It does so only as far
-- as both have the same kinds of page: lists beside their keys say nothing of posting trees.
CREATE FUNCTION _pgdyno.index_bytes_by_keys(
    p_rows float8, p_memory_kb bigint, p_definition _pgdyno.definition, p_whole _pgdyno.dataset,
    p_largest _pgdyno.observation)
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
DECLARE
    share        float8 := p_largest.row_count::float8 / greatest(1, p_whole.rows);
    -- Each index has a first page, and a last one that is half empty.
    empty_bytes  float8 := (SELECT 1.5 * 8192 * count(*) FROM _pgdyno.leaves(p_whole));
    steadying    float8 := 4 * empty_bytes;
    whole        _pgdyno.layout;
    sampled      _pgdyno.layout;
    correction   float8;
BEGIN
    IF p_rows < 1.1 * p_largest.row_count THEN
        RETURN NULL;
    ELSIF (_pgdyno.traits(p_definition.method)).repeats = 'chained' THEN
        RETURN _pgdyno.bucket_bytes_at(p_rows, p_definition, p_whole,
                                       _pgdyno.size_is_only_bounded(p_definition, p_rows, p_largest.row_count));
    ELSIF share > 0.9 OR _pgdyno.classes_of(p_definition) IS NULL THEN
        RETURN NULL;
    END IF;
    whole := _pgdyno.layout_of(p_definition, p_whole, 1, p_memory_kb, p_largest.workers_launched);
    sampled := _pgdyno.layout_of(p_definition, p_whole, share, p_largest.memory_kb, p_largest.workers_launched);
    correction := (greatest(0, p_largest.index_bytes - empty_bytes) + steadying)
                / (_pgdyno.bytes_of(sampled) + steadying);
    RETURN empty_bytes + p_rows / p_whole.rows * _pgdyno.bytes_of(whole)
                       * correction ^ _pgdyno.likeness(whole, sampled);
END $$;

-- All three for one model's observations. Where those are too small to tell, the plan's estimate of the index decides.
CREATE FUNCTION _pgdyno.files_at(
    p_rows float8, p_memory_kb bigint, p_definition _pgdyno.definition, p_observations _pgdyno.observation[],
    OUT index _pgdyno.bytes_estimate, OUT wal _pgdyno.bytes_estimate, OUT temp _pgdyno.bytes_estimate)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dataset       _pgdyno.dataset := _pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id);
    clusters      int := coalesce(_pgdyno.clusters_of(p_definition), 0);
    index_per_row float8 := greatest(0, p_definition.index_bytes - 8192.0 * clusters) / greatest(1, dataset.rows);
    -- WAL leaves out the free space in a page.
    wal_per_row   float8 := 0.9 * index_per_row;
    -- Each partition has a last page, and so has each cluster.
    one_page_each float8 := (SELECT 8192 * count(*) * greatest(1, clusters) FROM _pgdyno.leaves(dataset));
    largest       _pgdyno.observation := (
        SELECT seen FROM unnest(p_observations) seen ORDER BY row_count DESC, memory_kb DESC LIMIT 1);
    by_keys       float8 := _pgdyno.index_bytes_by_keys(p_rows, p_memory_kb, p_definition, dataset, largest);
    measured      record;
BEGIN
    SELECT array_agg(row_count) AS sizes, array_agg(index_bytes) AS indexes, array_agg(wal_bytes) AS wals
    INTO measured FROM unnest(p_observations);
    index := _pgdyno.bytes_at(p_rows, measured.sizes, measured.indexes, index_per_row, one_page_each);
    wal := _pgdyno.bytes_at(p_rows, measured.sizes, measured.wals, wal_per_row, 8 * one_page_each);
    temp := ROW((largest.temp_bytes * p_rows / largest.row_count)::bigint, false);
    IF clusters > 0 AND p_rows > largest.row_count THEN
        -- On a sample a cluster's one page may be nearly empty. More rows fill it, until half a page is to spare.
        index.bytes := greatest(largest.index_bytes, index.bytes - least(one_page_each / 2, greatest(
            0, largest.index_bytes - index_per_row * (largest.row_count + clusters) - one_page_each / 2)));
    ELSIF by_keys IS NOT NULL THEN
        wal.bytes := wal.bytes * by_keys / greatest(1, index.bytes);
        index := ROW(by_keys::bigint, false);
    END IF;
    IF p_rows > largest.row_count AND NOT _pgdyno.writes_wal(p_definition.subject_id, dataset) THEN
        -- What was seen is the catalog's and other sessions', which does not grow with the rows.
        wal := ROW((SELECT min(seen) FROM unnest(measured.wals) seen), false);
    END IF;
END $$;
