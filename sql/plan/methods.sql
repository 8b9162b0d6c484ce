-- What is known about index methods: which build in parallel, and how much memory and disk they take.

CREATE OR REPLACE FUNCTION _pgdyno.server_setting(p_server jsonb, p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT p_server->'settings'->>p_name $$;

-- NULL for a method that is not known here.
CREATE OR REPLACE FUNCTION _pgdyno.builds_in_parallel(p_server jsonb, p_method text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_method = 'btree' THEN true
        WHEN p_method = 'brin' THEN (p_server->>'version_num')::int >= 170000
        WHEN p_method = 'gin' THEN (p_server->>'version_num')::int >= 180000
        WHEN p_method = 'hnsw' THEN p_server->>'pgvector' !~ '^0\.[0-5]\.'
        WHEN p_method = 'ivfflat' THEN p_server->>'pgvector' !~ '^0\.[0-4]\.'
        WHEN p_method IN ('hash', 'gist', 'spgist') THEN false
    END
$$;

-- The workers that a table gets unless they are pinned: plan_create_index_workers() in short.
CREATE OR REPLACE FUNCTION _pgdyno.natural_workers(
    p_server jsonb, p_method text, p_heap_bytes bigint, p_table_option int, p_memory_kb bigint, p_allowed int)
RETURNS int LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN _pgdyno.builds_in_parallel(p_server, p_method) IS FALSE THEN 0
        WHEN p_table_option IS NOT NULL THEN least(p_table_option, p_allowed)
        WHEN p_heap_bytes < smallest OR p_memory_kb < 65536 THEN 0
        WHEN p_method = 'hnsw' THEN p_allowed
        ELSE least(p_allowed, 1 + floor(log(3, p_heap_bytes::numeric / smallest)), p_memory_kb / 32768 - 1)::int
    END
    FROM greatest(8192, pg_size_bytes(_pgdyno.server_setting(p_server, 'min_parallel_table_scan_size'))) smallest
$$;

-- The same for a subject's largest partition, if the table were p_scale times its size.
CREATE OR REPLACE FUNCTION _pgdyno.unpinned_workers(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_dataset _pgdyno.dataset, p_memory_kb bigint, p_scale float8)
RETURNS int LANGUAGE sql IMMUTABLE AS $$
    SELECT max(_pgdyno.natural_workers(p_sweep.server, p_subject.method, (l.heap_bytes * p_scale)::bigint, l.parallel_workers, p_memory_kb,
                                       _pgdyno.server_setting(p_sweep.server, 'max_parallel_maintenance_workers')::int))
    FROM _pgdyno.leaves(p_dataset) l
$$;

-- A guess that is good to a factor of three. It is for planning within a budget, and is never shown.
CREATE OR REPLACE FUNCTION _pgdyno.rough_seconds(p_method text, p_table_bytes bigint, p_index_bytes bigint) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT 3e-9 * p_table_bytes + 1e-9 * p_index_bytes * CASE WHEN p_method IN ('btree', 'hash', 'gin', 'ivfflat') THEN 30 WHEN p_method = 'hnsw' THEN 1500 ELSE 100 END
$$;

CREATE OR REPLACE FUNCTION _pgdyno.aligned(p_bytes numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT ceil(p_bytes / 8) * 8 $$;

-- Bytes for each indexed row. memory is NULL where no amount is known at which the build stops spilling.
CREATE OR REPLACE FUNCTION _pgdyno.bytes_per_row(p_server jsonb, p_index jsonb, OUT memory numeric, OUT index numeric, OUT temp numeric)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    method text := p_index->>'method';
    key    numeric := CASE method WHEN 'hash' THEN 4 ELSE coalesce((p_index->>'key_bytes')::numeric, 32) END;
    tuple  numeric := _pgdyno.aligned(8 + key);
    links  int := coalesce((p_index->'options'->>'m')::int, 16);
BEGIN
    IF method IN ('btree', 'hash', 'gist', 'ivfflat') THEN
        temp := tuple + 4;
    ELSIF method = 'gin' THEN
        temp := tuple * 2;
    END IF;
    IF method IN ('btree', 'hash') THEN
        memory := CASE (p_server->>'version_num')::int / 10000
            WHEN 14 THEN 40 + 2 ^ ceil(log(2, tuple)) WHEN 15 THEN 48 + tuple WHEN 16 THEN 32 + tuple ELSE 24 + tuple END;
    ELSIF method = 'hnsw' THEN
        memory := key + 32 * links + 202;
    END IF;
    index := CASE method
        WHEN 'btree' THEN (tuple + 4) / 0.9
        WHEN 'brin' THEN 0.01
        WHEN 'gin' THEN tuple * 3
        WHEN 'hnsw' THEN (key + 12 * links + 100) * 1.2
        ELSE (tuple + 4) * 2 END;
END $$;

-- The memory below which a build fails; NULL for a method that spills instead. IVFFlat keeps all that its
-- k-means needs in memory: the rows that it draws, two sets of centres, and a bound for each row and centre.
CREATE OR REPLACE FUNCTION _pgdyno.least_memory_kb(p_index jsonb, p_rows numeric) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lists      numeric := coalesce((p_index->'options'->>'lists')::int, 100);
    dimensions numeric := p_index->'columns'->0->>'modifier';
    type       text := p_index->'columns'->0->>'type';
    item_bytes numeric := _pgdyno.aligned(
        8 + dimensions * CASE WHEN type LIKE '%halfvec' THEN 2 WHEN type = 'bit' THEN 0.125 ELSE 4 END);
    room       numeric := greatest(10000, 50 * lists);
    -- The count of rows is an estimate.
    drawn      numeric := least(room, 1.1 * p_rows);
BEGIN
    IF p_index->>'method' <> 'ivfflat' THEN
        RETURN NULL;
    END IF;
    RETURN ceil(((room + 2 * lists) * item_bytes + 4 * lists * (dimensions + drawn + lists + 3) + 8 * drawn) / 1024);
END $$;
