-- A sweep's servers. Without a source of its own, all three are the target.

CREATE FUNCTION _pgdyno.target_server(p_sweep_id bigint) RETURNS _pgdyno.server
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT server FROM _pgdyno.server WHERE sweep_id = p_sweep_id AND is_target);
END $$;

-- The one on which the real build will run.
CREATE FUNCTION _pgdyno.real_server(p_sweep_id bigint) RETURNS _pgdyno.server
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT server FROM _pgdyno.server WHERE sweep_id = p_sweep_id ORDER BY is_target LIMIT 1);
END $$;

CREATE FUNCTION _pgdyno.has_own_source(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sweep.source_name IS NOT NULL $$;

-- What every trial sets before its candidate's settings, so as to start from where the real build would: the
-- migration's values and, in a twin, those that the role has on the real server. A server's workers come out of its
-- max_worker_processes, of which the launcher of logical replication has one.
CREATE FUNCTION _pgdyno.carried_settings(p_sweep _pgdyno.sweep) RETURNS _pgdyno.setting[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    carried constant text[] := '{maintenance_work_mem, work_mem, effective_cache_size, max_parallel_workers,
                                 max_parallel_maintenance_workers, min_parallel_table_scan_size}';
BEGIN
    IF NOT p_sweep.has_twins THEN
        RETURN p_sweep.migration_settings;
    END IF;
    RETURN p_sweep.migration_settings || ARRAY(
        SELECT ROW(name, CASE name
                   WHEN 'max_parallel_workers' THEN greatest(0, least(
                       value::int, _pgdyno.server_setting(home, 'max_worker_processes')::int - 1))::text
                   ELSE value END)::_pgdyno.setting
        FROM _pgdyno.real_server(p_sweep.id) home, unnest(home.settings)
        WHERE name = ANY (carried || p_sweep.query_settings)
          AND _pgdyno.value_in(p_sweep.migration_settings, name) IS NULL);
END $$;

CREATE FUNCTION _pgdyno.version_parts(p_version text) RETURNS int[]
LANGUAGE sql IMMUTABLE AS $$ SELECT regexp_match(p_version, '^(\d+)\.(\d+)')::int[] $$;

-- The server as the trials have it: the target with the carried settings, and able to do only what the source can too.
CREATE FUNCTION _pgdyno.build_server(p_sweep_id bigint) RETURNS _pgdyno.server
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    server  _pgdyno.server := _pgdyno.target_server(p_sweep_id);
    source  _pgdyno.server;
BEGIN
    IF NOT _pgdyno.has_own_source(sweep) THEN
        server.settings := sweep.migration_settings || server.settings;
        RETURN server;
    END IF;
    source := _pgdyno.real_server(p_sweep_id);
    -- The first of a name counts.
    server.settings := _pgdyno.carried_settings(sweep)
        || ARRAY(SELECT setting FROM unnest(source.settings) setting
                 WHERE name IN (SELECT _pgdyno.named_settings(sweep)))
        || server.settings;
    IF source.version_num < server.version_num THEN
        server.version_num := source.version_num;
        server.version := source.version;
    END IF;
    IF _pgdyno.version_parts(source.pgvector) < _pgdyno.version_parts(server.pgvector) THEN
        server.pgvector := source.pgvector;
    END IF;
    RETURN server;
END $$;
