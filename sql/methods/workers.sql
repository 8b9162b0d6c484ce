-- How many parallel workers a build gets.

-- NULL for a method that is not known here.
CREATE FUNCTION _pgdyno.builds_in_parallel(p_server _pgdyno.server, p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    method _pgdyno.method := _pgdyno.traits(p_definition.method);
BEGIN
    IF NOT method.is_known THEN
        RETURN NULL;
    ELSIF method.parallel_since_pgvector IS NOT NULL THEN
        RETURN _pgdyno.version_parts(p_server.pgvector) >= method.parallel_since_pgvector;
    END IF;
    RETURN (p_server.version_num >= method.parallel_since) IS TRUE;
END $$;

-- The server launches a worker only if each process gets so much.
CREATE FUNCTION _pgdyno.kb_per_process() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 32768 $$;

-- The workers that the server plans for a table: plan_create_index_workers() in short.
CREATE FUNCTION _pgdyno.planned_workers(p_server _pgdyno.server, p_definition _pgdyno.definition,
    p_heap_bytes bigint, p_table_option int, p_memory_kb bigint, p_allowed int)
RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    smallest_heap bigint := greatest(8192, _pgdyno.server_bytes(p_server, 'min_parallel_table_scan_size'));
    by_memory     int := p_memory_kb / _pgdyno.kb_per_process() - 1;
BEGIN
    IF _pgdyno.builds_in_parallel(p_server, p_definition) IS FALSE THEN
        RETURN 0;
    ELSIF p_table_option IS NOT NULL THEN
        RETURN least(p_table_option, p_allowed);
    ELSIF p_heap_bytes < smallest_heap OR by_memory < 1 THEN
        RETURN 0;
    ELSIF NOT (_pgdyno.traits(p_definition.method)).workers_follow_heap THEN
        RETURN p_allowed;
    END IF;
    RETURN least(p_allowed, by_memory, 1 + floor(log(3, p_heap_bytes::numeric / smallest_heap)));
END $$;

-- The workers that the server's own settings give the largest partition, if the table were p_scale times its size.
CREATE FUNCTION _pgdyno.unpinned_workers(p_server _pgdyno.server, p_definition _pgdyno.definition,
    p_dataset _pgdyno.dataset, p_memory_kb bigint, p_scale float8 DEFAULT 1)
RETURNS int LANGUAGE sql STABLE AS $$
    SELECT max(_pgdyno.planned_workers(
        p_server, p_definition, (leaf.heap_bytes * p_scale)::bigint, leaf.parallel_workers, p_memory_kb,
        _pgdyno.server_setting(p_server, 'max_parallel_maintenance_workers')::int))
    FROM _pgdyno.leaves(p_dataset) leaf
$$;

-- How a table of that size gets a candidate's workers: 'as it is', by a 'setting' (min_parallel_table_scan_size),
-- or only by its 'option' parallel_workers.
CREATE FUNCTION _pgdyno.way_to_workers(
    p_server _pgdyno.server, p_candidate _pgdyno.candidate, p_heap_bytes bigint, p_table_option int)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted     int := coalesce(p_candidate.workers, 0);
    definition _pgdyno.definition;
BEGIN
    IF wanted = 0 THEN
        RETURN 'as it is';
    END IF;
    definition := _pgdyno.get_definition(p_candidate.definition_id);
    IF definition.unsafe_function IS NOT NULL OR _pgdyno.builds_in_parallel(p_server, definition) IS FALSE
       OR wanted = _pgdyno.planned_workers(
           p_server, definition, p_heap_bytes, p_table_option, p_candidate.memory_kb, wanted) THEN
        RETURN 'as it is';
    END IF;
    p_server.settings := _pgdyno.with_setting(p_server.settings, 'min_parallel_table_scan_size', '0');
    IF wanted = _pgdyno.planned_workers(
           p_server, definition, p_heap_bytes, p_table_option, p_candidate.memory_kb, wanted) THEN
        RETURN 'setting';
    END IF;
    RETURN 'option';
END $$;
