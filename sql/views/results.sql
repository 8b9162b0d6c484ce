-- What was measured. Columns are only ever appended, and what is not known is NULL.

CREATE OR REPLACE VIEW pgdyno.trials AS
SELECT sweep.name AS sweep, subject.name AS subject, trial.round, trial.round = 0 AS warmup,
       _pgdyno.shown_settings(candidate) AS settings,
       coalesce(pg_size_bytes(trial.settings_in_effect->>'maintenance_work_mem') / 1024, candidate.memory_kb)
           AS memory_kb,
       trial.table_rows, trial.outcome, trial.error, trial.started_at, trial.finished_at, trial.seconds,
       trial.checkpointed, trial.workers_launched, trial.spilled, trial.sort_runs, trial.merge_passes,
       trial.temp_bytes, trial.wal_bytes, trial.index_bytes, candidate.label AS candidate, trial.hint, trial.outlier,
       trial.workers_requested, trial.graph_full_at, trial.cpu_seconds, trial.phases, trial.checkpoint_inside,
       trial.overlapped, trial.waited_for_lock, trial.setup_seconds, trial.settings_in_effect,
       trial.id AS attempt, dataset.share, candidate.id AS candidate_id, trial.waited_seconds,
       trial.cached_bytes, trial.read_bytes
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
JOIN _pgdyno.series ON series.subject_id = subject.id
JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
JOIN _pgdyno.candidate ON candidate.series_id = series.id
JOIN _pgdyno.trial ON trial.candidate_id = candidate.id;
COMMENT ON VIEW pgdyno.trials IS
    'A row for each attempt at a build, with its evidence. Only ok trials that are not warm-ups count.';

-- A candidate's median, divided among the phases by their mean shares of its trials.
CREATE FUNCTION _pgdyno.typical_phases(p_candidate_id bigint, p_median_seconds float8, p_trials int) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_object_agg(name, round((p_median_seconds * share)::numeric, 3))
    FROM (SELECT phase.key AS name, sum(phase.value::float8 / trial.seconds) / p_trials AS share
          FROM _pgdyno.timed_trials(p_candidate_id) trial, jsonb_each_text(trial.phases) phase
          GROUP BY phase.key) shares
$$;

CREATE OR REPLACE VIEW pgdyno.results AS
SELECT sweep.name AS sweep, subject.name AS subject, _pgdyno.shown_settings(candidate) AS settings,
       candidate.memory_kb, result.table_rows, result.n,
       result.median_seconds, result.low_seconds, result.high_seconds, result.vs_fastest,
       candidate.label AS candidate, result.coverage, result.paired_ratio, result.outliers, result.workers_launched,
       result.spilled, result.sort_runs, result.merge_passes, result.graph_full_at,
       result.temp_bytes, result.wal_bytes, result.index_bytes, result.cpu_seconds,
       _pgdyno.typical_phases(candidate.id, result.median_seconds, result.n) AS phases,
       dataset.share, candidate.id AS candidate_id,
       (SELECT clause FROM _pgdyno.definition WHERE id = candidate.definition_id) AS definition
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
JOIN _pgdyno.series ON series.subject_id = subject.id
JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
CROSS JOIN LATERAL (
    SELECT summary.*, summary.median_seconds / min(summary.median_seconds) OVER () AS vs_fastest,
           exp((compared.standing).gap) AS paired_ratio
    FROM _pgdyno.summaries(series.id) summary
    LEFT JOIN _pgdyno.standings(series.id) compared ON (compared.standing).candidate_id = summary.candidate_id) result
JOIN _pgdyno.candidate ON candidate.id = result.candidate_id;
COMMENT ON VIEW pgdyno.results IS
    'A row for each subject, size and candidate that has a timed trial: the median, its interval and the evidence.';

CREATE OR REPLACE VIEW pgdyno.warnings AS
SELECT sweep.name AS sweep, finding.subject, finding.code, finding.message, finding.hint,
       _pgdyno.concern_of(finding.code) AS concerns
FROM _pgdyno.sweep, _pgdyno.findings(sweep.id) finding;
COMMENT ON VIEW pgdyno.warnings IS
    'A row for each reason to read a sweep''s numbers with care, with what to do about it.';
