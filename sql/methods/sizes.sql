-- How much memory and disk a build takes, by its method's family.

-- The links to a node that pgvector gives a graph.
CREATE FUNCTION _pgdyno.default_m() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 16 $$;

CREATE FUNCTION _pgdyno.aligned(p_bytes numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT ceil(p_bytes / 8) * 8 $$;

-- What a tuple takes in a sort's memory. The allocator's overhead has shrunk from version to version.
CREATE FUNCTION _pgdyno.sort_bytes(p_version_num int, p_tuple_bytes numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_version_num / 10000
        WHEN 14 THEN 40 + 2 ^ ceil(log(2, p_tuple_bytes))
        WHEN 15 THEN 48 + p_tuple_bytes
        WHEN 16 THEN 32 + p_tuple_bytes
        ELSE 24 + p_tuple_bytes END
$$;

CREATE FUNCTION _pgdyno.bytes_for_a_row(p_version_num int, p_method _pgdyno.method, p_key _pgdyno.key_shape)
RETURNS _pgdyno.bytes_per_row LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    key_bytes   numeric := coalesce(p_method.fixed_key_bytes, p_key.bytes, 32);
    tuple_bytes numeric := 8 + key_bytes;
    neighbours  int;
    bytes       _pgdyno.bytes_per_row;
BEGIN
    bytes.index := p_method.index_per_tuple_byte * tuple_bytes + p_method.index_per_row;
    bytes.temp := p_method.temp_per_tuple_byte * tuple_bytes + p_method.temp_per_row;
    IF p_method.has_known_sort_memory THEN
        bytes.memory := _pgdyno.sort_bytes(p_version_num, tuple_bytes);
    ELSIF p_method.family = 'graph' THEN
        neighbours := coalesce(_pgdyno.value_in(p_key.options, 'm')::int, _pgdyno.default_m());
        bytes.memory := key_bytes + 32 * neighbours + 202;
        bytes.index := (key_bytes + 12 * neighbours + 100) * 1.2;
    ELSIF p_method.family = 'clusters' THEN
        bytes.index := 8160 / greatest(1, floor(8160 / (tuple_bytes + 4)));
    END IF;
    RETURN bytes;
END $$;

-- Roughly, from the size of an index that exists. NULL where no amount is known at which it stops spilling.
CREATE FUNCTION _pgdyno.memory_per_index_byte(p_method _pgdyno.method) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_method.has_known_sort_memory THEN 2 WHEN p_method.family = 'graph' THEN 1.5 END
$$;

-- The server has printed the clause, so it has this form.
CREATE FUNCTION _pgdyno.option_of(p_definition _pgdyno.definition, p_name text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT substring(p_definition.clause FROM 'WITH \((?:[^)]*, )?' || p_name || '=''(\d+)''[,)]')::int
$$;

CREATE FUNCTION _pgdyno.clusters_of(p_definition _pgdyno.definition) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(_pgdyno.option_of(p_definition, 'lists'), 100) WHERE _pgdyno.family_of(p_definition) = 'clusters'
$$;

-- k-means draws at most so many rows.
CREATE FUNCTION _pgdyno.rows_for_centres(p_lists numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(10000, 50 * p_lists) $$;

-- What an index takes whatever the count of rows: a page for each cluster, or two bounds for each range of pages.
CREATE FUNCTION _pgdyno.bytes_besides_rows(p_method _pgdyno.method, p_key _pgdyno.key_shape, p_heap_bytes numeric)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_method.family
        WHEN 'clusters' THEN 8192 * coalesce(_pgdyno.value_in(p_key.options, 'lists')::bigint, 0)
        WHEN 'summary' THEN round((2 * coalesce(p_key.bytes, 32) + 14) * p_heap_bytes / 8192
                                  / coalesce(_pgdyno.value_in(p_key.options, 'pages_per_range')::int, 128))
        ELSE 0 END
$$;

-- The memory below which a build fails; NULL for a family that spills instead. k-means keeps in memory the rows
-- that it draws, two sets of centres, and a bound for each row and centre.
CREATE FUNCTION _pgdyno.least_memory_kb(p_method _pgdyno.method, p_key _pgdyno.key_shape, p_rows numeric)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lists        numeric;
    vector_bytes numeric;
    room         numeric;
    drawn        numeric;
BEGIN
    IF p_method.family <> 'clusters' THEN
        RETURN NULL;
    END IF;
    lists := coalesce(_pgdyno.value_in(p_key.options, 'lists')::int, 100);
    vector_bytes := _pgdyno.aligned(8 + p_key.dimensions * CASE
        WHEN p_key.type LIKE '%halfvec' THEN 2 WHEN p_key.type = 'bit' THEN 0.125 ELSE 4 END);
    room := _pgdyno.rows_for_centres(lists);
    -- The count of rows is an estimate.
    drawn := least(room, 1.1 * p_rows);
    RETURN ceil(((room + 2 * lists) * vector_bytes + 4 * lists * (p_key.dimensions + drawn + lists + 3) + 8 * drawn)
                / 1024);
END $$;

-- Up to a figure that someone would type: 1MB to 8MB, then 10, 12, 14, 16, 20, 24 and so on.
CREATE FUNCTION _pgdyno.round_memory(p_kb numeric) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT (ceil(greatest(p_kb, 1024) / stride) * stride)::bigint
    FROM greatest(1024, 2 ^ (floor(log(2, greatest(p_kb, 1024))) - 2)) stride
$$;

-- The memory to ask for so that a build does not spill: a tenth more than its need, which is an estimate.
CREATE FUNCTION _pgdyno.no_spill_kb(p_family text, p_needed_kb bigint, p_workers int) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT _pgdyno.round_memory(CASE
        WHEN p_workers = 0 THEN serial_kb
        -- A parallel build of a graph keeps about 4MB for other things.
        WHEN p_family = 'graph' THEN serial_kb + 4096
        -- The processes of a sort get equal shares of the memory, but not of the rows.
        ELSE serial_kb * 1.4 END)
    FROM _pgdyno.round_memory(p_needed_kb * 1.1) serial_kb
$$;

-- One process sorts at most 2^31 tuples in memory, however much it has.
CREATE FUNCTION _pgdyno.most_sort_kb(p_method _pgdyno.method, p_bytes _pgdyno.bytes_per_row) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT (2 ^ 31 * p_bytes.memory / 1024)::bigint WHERE p_method.has_known_sort_memory $$;

CREATE FUNCTION _pgdyno.usable_kb(p_memory_kb float8, p_most_sort_kb bigint, p_workers int) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT least(p_memory_kb, p_most_sort_kb * (p_workers + 1)) $$;

CREATE FUNCTION _pgdyno.can_fit(p_needed_kb float8, p_most_sort_kb bigint, p_workers int) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.usable_kb(p_needed_kb, p_most_sort_kb, p_workers) = p_needed_kb $$;

CREATE FUNCTION _pgdyno.enough_memory_kb(p_definition _pgdyno.definition) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.round_memory(p_definition.least_kb * 1.05) WHERE p_definition.least_kb IS NOT NULL
$$;

-- What a merge takes for each run, and how many runs it takes at most, as in tuplesort.c.
CREATE FUNCTION _pgdyno.kb_per_merged_run(p_version_num int DEFAULT NULL) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_version_num < 150000 THEN 264.0 ELSE 272.0 END $$;

CREATE FUNCTION _pgdyno.most_merged_runs() RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT 500.0 $$;

-- A guess that is good to a factor of three.
CREATE FUNCTION _pgdyno.rough_seconds(p_method _pgdyno.method, p_table_bytes float8, p_index_bytes float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT 1e-9 * (3 * p_table_bytes + p_method.rough_ns_per_index_byte * p_index_bytes)
$$;

CREATE FUNCTION _pgdyno.rough_seconds(p_definition _pgdyno.definition, p_dataset _pgdyno.dataset) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.rough_seconds(_pgdyno.traits(p_definition.method), p_dataset.heap_bytes + p_dataset.toast_bytes,
                                 p_definition.index_bytes)
$$;

-- The same from what the catalogs say. The index's size hides the keys that it has merged or compressed.
CREATE FUNCTION _pgdyno.rough_seconds(p_index _pgdyno.listed_index) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds_to_commit constant float8 := 0.003;
    seconds_per_call  constant float8 := 5e-6;
    method   _pgdyno.method := _pgdyno.traits(p_index.method);
    is_plain boolean := method.family IN ('sort', 'summary') AND NOT p_index.is_computed;
    bytes    float8 := CASE method.family WHEN 'summary' THEN p_index.index_bytes
                                          ELSE greatest(p_index.index_bytes, 24 * p_index.rows) END;
BEGIN
    RETURN seconds_to_commit + seconds_per_call * p_index.rows * p_index.calls_own_function::int
        + _pgdyno.rough_seconds(
            method, p_index.heap_bytes + CASE WHEN is_plain THEN 0 ELSE p_index.toast_bytes END,
            bytes * CASE WHEN method.family = 'inverted' THEN 4 WHEN p_index.collations <> '{}' THEN 1.5 ELSE 1 END);
END $$;

-- What it may take if its function is slow, which the catalogs cannot tell.
CREATE FUNCTION _pgdyno.most_rough_seconds(p_index _pgdyno.listed_index) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.rough_seconds(p_index)
         + p_index.rows * CASE WHEN p_index.calls_own_function THEN 1e-4 WHEN p_index.is_computed THEN 2e-6 ELSE 0 END
$$;
