-- What a sweep builds, and with which settings. Columns are only ever appended.

CREATE OR REPLACE VIEW pgdyno.subjects AS
SELECT sweep.name AS sweep, subject.name AS subject,
       definition.method, definition.clause AS definition, definition.is_unique, subject.is_concurrent,
       source.table_name AS source, source.ordering, sweep.key, sweep.distinct_keys,
       dataset.rows AS table_rows, dataset.heap_bytes, dataset.toast_bytes,
       definition.collations, definition.needed_kb, series.error,
       _pgdyno.scratch_name(scratch, source) AS scratch_table,
       subject.id AS position, _pgdyno.rests_on_samples(subject.id) AS is_forecast,
       (SELECT coalesce(array_agg(name ORDER BY position) FILTER (WHERE is_copied AND NOT is_virtual), '{}')
        FROM _pgdyno.source_column WHERE source_id = source.id HAVING count(*) > 0) AS copied_columns
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
JOIN _pgdyno.source ON source.id = subject.source_id
JOIN _pgdyno.definition ON definition.subject_id = subject.id AND definition.is_asked
JOIN _pgdyno.series ON series.subject_id = subject.id AND NOT series.is_sample
JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
LEFT JOIN _pgdyno.scratch ON scratch.table_name = dataset.table_name;
COMMENT ON VIEW pgdyno.subjects IS
    'A row for each index definition on one set of rows. Sizes are estimates until the rows are loaded.';

CREATE OR REPLACE VIEW pgdyno.candidates AS
SELECT sweep.name AS sweep, subject.name AS subject,
       _pgdyno.shown_settings(candidate) AS settings, candidate.memory_kb, candidate.label AS candidate,
       candidate.baseline, candidate.chosen_for, candidate.state, candidate.reason, candidate.hint,
       candidate.id AS position, nullif(definition.clause, '') AS definition
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
JOIN _pgdyno.series ON series.subject_id = subject.id AND NOT series.is_sample
JOIN _pgdyno.candidate ON candidate.series_id = series.id
JOIN _pgdyno.definition ON definition.id = candidate.definition_id;
COMMENT ON VIEW pgdyno.candidates IS
    'A row for each subject and combination of settings, whether it has results or not.';

CREATE OR REPLACE VIEW pgdyno.samples AS
SELECT sweep.name AS sweep, subject.name AS subject,
       dataset.rows AS table_rows, dataset.share, dataset.heap_bytes, dataset.toast_bytes,
       _pgdyno.scratch_name(scratch, source) AS scratch_table
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
JOIN _pgdyno.source ON source.id = subject.source_id
JOIN _pgdyno.series ON series.subject_id = subject.id AND series.is_sample
JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
LEFT JOIN _pgdyno.scratch ON scratch.table_name = dataset.table_name;
COMMENT ON VIEW pgdyno.samples IS
    'A row for each sample that stands in for a subject''s rows. Sizes are estimates until it is loaded.';
