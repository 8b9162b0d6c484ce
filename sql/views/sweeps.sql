-- Sweeps and targets. Columns are only ever appended.

-- The column "server". A plan of revision 1 or 2 noted less.
CREATE FUNCTION _pgdyno.server_as_json(p_server _pgdyno.server) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_jsonb(shown)
        - CASE WHEN p_server.started_at IS NULL THEN '{started_at,vector_schema,unfiltered_slot}' ELSE '{}' END::text[]
        - CASE WHEN p_server.build IS NULL THEN 'build' ELSE '' END
    FROM (SELECT p_server.version, p_server.version_num, p_server.build, p_server.pgvector, p_server.vector_schema,
                 p_server.started_at, p_server.database, p_server.default_collation AS collation, p_server.role,
                 p_server.connection_limit, p_server.is_standby AS standby, p_server.is_read_only AS read_only,
                 p_server.may_create, p_server.may_use_scratch, p_server.may_checkpoint,
                 p_server.may_read_wal AS reads_wal, p_server.replicas, p_server.publications,
                 p_server.unfiltered_slot, p_server.has_cache_size AS cache_size_configured) shown
$$;

CREATE OR REPLACE VIEW pgdyno.sweeps AS
SELECT sweep.name, sweep.target_name AS target, sweep.state, activity.waiting_for,
       coalesce(counts.done, 0) AS trials_done,
       CASE WHEN sweep.state IN ('queued', 'running', 'paused') THEN counts.done + counts.remaining
            WHEN sweep.state = 'done' THEN coalesce(counts.done, 0) ELSE counts.done END AS trials_planned,
       sweep.error, sweep.hint, activity.step, activity.phase,
       CASE WHEN sweep.state IN ('queued', 'running', 'paused') AND counts.time_left IS NOT NULL
            THEN date_trunc('second', greatest(least(counts.time_left, sweep.budget - sweep.spent), '0'))
       END AS time_left,
       sweep.created_at, sweep.started_at, sweep.finished_at, sweep.spent,
       _pgdyno.shown_vary(sweep.vary, sweep.varied_options) AS vary,
       sweep.settings, sweep.rounds, sweep.tolerance, sweep.budget, sweep.trial_timeout,
       sweep.unlogged, sweep.keep, sweep.seed,
       server.version AS server_version,
       _pgdyno.as_json(server.settings) AS server_settings,
       _pgdyno.server_as_json(server) AS server,
       disk.table_bytes AS disk_table_bytes, disk.index_bytes AS disk_index_bytes,
       disk.temp_bytes AS disk_temp_bytes, disk.wal_bytes AS disk_wal_bytes,
       sweep.sample, sweep.confirm,
       _pgdyno.arguments_of(sweep.id) AS arguments,
       _pgdyno.total_wal(sweep.id) AS total_wal_bytes,
       sweep.source_name AS source, source.version AS source_version,
       _pgdyno.as_json(source.settings) AS source_settings, sweep.is_migration,
       CASE WHEN sweep.is_cold THEN 'cold' ELSE 'warm' END AS cache, sweep.which,
       _pgdyno.applied_speed_ratio(sweep.id) AS speed_ratio
FROM _pgdyno.sweep
LEFT JOIN _pgdyno.server ON server.sweep_id = sweep.id AND server.is_target
LEFT JOIN _pgdyno.server source ON source.sweep_id = sweep.id AND NOT source.is_target
CROSS JOIN _pgdyno.activity(sweep.id) activity
CROSS JOIN _pgdyno.trial_counts(sweep.id) counts
CROSS JOIN _pgdyno.disk_needs(sweep.id) disk;
COMMENT ON VIEW pgdyno.sweeps IS 'A row for each sweep: its state, what it waits for, its arguments and its server.';

CREATE OR REPLACE VIEW pgdyno.targets AS
SELECT target.name, target.conninfo, target.problem,
       ARRAY(SELECT message FROM _pgdyno.leftovers() WHERE target_id = target.id ORDER BY 1) AS leftovers
FROM _pgdyno.target;
COMMENT ON VIEW pgdyno.targets IS 'A row for each server that can be measured.';
