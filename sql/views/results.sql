-- What was measured. Columns are only ever appended, and what is not known is NULL.

CREATE OR REPLACE VIEW pgdyno.trials AS
SELECT s.name AS sweep, j.name AS subject, t.round, t.round = 0 AS warmup, c.settings,
       coalesce(pg_size_bytes(t.settings_in_effect->>'maintenance_work_mem') / 1024, c.memory_kb) AS memory_kb,
       t.table_rows, t.outcome, t.error, t.started_at, t.finished_at, t.seconds, t.checkpointed, t.workers_launched,
       t.spilled, t.sort_runs, t.merge_passes, t.temp_bytes, t.wal_bytes, t.index_bytes,
       c.label AS candidate, t.hint, t.outlier, t.workers_requested, t.graph_full_at, t.cpu_seconds, t.phases,
       t.checkpoint_inside, t.overlapped, t.waited_for_lock, t.setup_seconds, t.settings_in_effect, t.id AS attempt, d.share
FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id
JOIN _pgdyno.candidate c ON c.subject_id = j.id JOIN _pgdyno.trial t ON t.candidate_id = c.id;
COMMENT ON VIEW pgdyno.trials IS 'A row for each attempt at a build, with its evidence. Only ok trials that are not warm-ups count.';

CREATE OR REPLACE VIEW pgdyno.results AS
SELECT s.name AS sweep, j.name AS subject, c.settings, c.memory_kb, r.table_rows, r.n,
       r.median_seconds, r.low_seconds, r.high_seconds, r.vs_fastest,
       c.label AS candidate, r.coverage, r.paired_ratio, r.outliers, r.workers_launched, r.spilled, r.sort_runs, r.merge_passes,
       r.graph_full_at, r.temp_bytes, r.wal_bytes, r.index_bytes, r.cpu_seconds,
       (SELECT jsonb_object_agg(p.phase, round((r.median_seconds * p.share)::numeric, 3))
        FROM (SELECT e.key, sum(e.value::float8 / t.seconds) / r.n FROM _pgdyno.trial t, jsonb_each_text(t.phases) e
              WHERE t.candidate_id = c.id AND t.outcome = 'ok' AND t.round > 0 GROUP BY e.key) p (phase, share)) AS phases,
       d.share
FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id
CROSS JOIN LATERAL (
    SELECT m.*, m.median_seconds / min(m.median_seconds) OVER () AS vs_fastest, exp(p.gap) AS paired_ratio
    FROM _pgdyno.summaries(j.id) m LEFT JOIN _pgdyno.standings(j.id) p USING (candidate_id)) r
JOIN _pgdyno.candidate c ON c.id = r.candidate_id;
COMMENT ON VIEW pgdyno.results IS 'A row for each subject, size and candidate that has a timed trial: the median, its interval, and typical evidence.';

CREATE OR REPLACE VIEW pgdyno.warnings AS
SELECT s.name AS sweep, f.subject, f.code, f.message, f.hint, _pgdyno.concern_of(f.code) AS concerns
FROM _pgdyno.sweep s, _pgdyno.findings(s.id) f;
COMMENT ON VIEW pgdyno.warnings IS 'A row for each reason to read a sweep''s numbers with care, with what to do about it.';
