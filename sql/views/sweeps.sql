-- Sweeps and targets. Columns are only ever appended.

CREATE OR REPLACE VIEW pgdyno.sweeps AS
SELECT s.name, s.target_name AS target, s.state, a.waiting_for,
       coalesce(n.done, 0) AS trials_done,
       n.done + CASE WHEN s.state IN ('queued', 'running', 'paused') THEN n.remaining ELSE 0 END AS trials_planned,
       s.error, s.hint, a.step, a.phase,
       CASE WHEN s.state IN ('queued', 'running', 'paused') AND n.time_left IS NOT NULL
            THEN date_trunc('second', greatest(least(n.time_left, s.budget - s.spent), '0')) END AS time_left,
       s.created_at, s.started_at, s.finished_at, s.spent,
       s.vary, s.settings, s.rounds, s.tolerance, s.budget, s.trial_timeout, s.unlogged, s.keep, s.seed,
       s.server->>'version' AS server_version, s.server->'settings' AS server_settings, s.server - 'settings' AS server,
       disk.table_bytes AS disk_table_bytes, disk.index_bytes AS disk_index_bytes,
       disk.temp_bytes AS disk_temp_bytes, disk.wal_bytes AS disk_wal_bytes,
       s.sample, s.confirm,
       jsonb_strip_nulls(jsonb_build_object(
           'rows', s.rows, 'ordering', s.ordering, 'key', s.key, 'distinct_keys', s.distinct_keys, 'definition', s.definition,
           'index', s.index_name, 'indexes_of', s.indexes_of, 'ddl', s.ddl, 'vary', s.vary, 'settings', nullif(s.settings, '{}'),
           'rounds', s.rounds, 'tolerance', s.tolerance, 'budget', s.budget, 'trial_timeout', s.trial_timeout, 'disk_limit', s.disk_limit || 'B',
           'unlogged', nullif(s.unlogged, false), 'keep', nullif(s.keep, false), 'target', nullif(s.target_name, 'store'), 'seed', s.seed,
           'sample', s.sample, 'confirm', nullif(s.confirm AND num_nonnulls(s.sample, s.budget) > 0, false),
           'concurrently', nullif(s.is_concurrent, false))) AS arguments,
       _pgdyno.total_wal(s.id) AS total_wal_bytes
FROM _pgdyno.sweep s, _pgdyno.activity(s.id) a, _pgdyno.trial_counts(s.id) n, _pgdyno.disk_needs(s.id) disk;
COMMENT ON VIEW pgdyno.sweeps IS 'A row for each sweep: its state, what it waits for, its arguments and its server.';

CREATE OR REPLACE VIEW pgdyno.targets AS
SELECT t.name, t.conninfo, t.problem,
       ARRAY(SELECT l.message FROM _pgdyno.leftovers() l WHERE l.target_id = t.id ORDER BY 1) AS leftovers
FROM _pgdyno.target t;
COMMENT ON VIEW pgdyno.targets IS 'A row for each server that can be measured.';
