-- What a sweep builds, and with which settings. Columns are only ever appended.

CREATE OR REPLACE VIEW pgdyno.subjects AS
SELECT s.name AS sweep, j.name AS subject, j.method, j.definition, j.is_unique, j.is_concurrent,
       d.source->>'name' AS source, d.ordering, s.key, s.distinct_keys, d.rows AS table_rows, d.heap_bytes, d.toast_bytes,
       j.collations, j.needed_kb, j.error,
       (SELECT 'pgdyno_scratch.' || t.table_name FROM _pgdyno.scratch t WHERE t.table_name = d.table_name) AS scratch_table,
       j.id AS position, _pgdyno.rests_on_samples(j.id) AS is_forecast
FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id
WHERE j.sample_of IS NULL;
COMMENT ON VIEW pgdyno.subjects IS 'A row for each index definition on one set of rows. Sizes are estimates until the rows are loaded.';

CREATE OR REPLACE VIEW pgdyno.candidates AS
SELECT s.name AS sweep, j.name AS subject, c.settings, c.memory_kb, c.label AS candidate, c.baseline, c.chosen_for,
       c.state, c.reason, c.hint, c.id AS position
FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.candidate c ON c.subject_id = j.id
WHERE j.sample_of IS NULL;
COMMENT ON VIEW pgdyno.candidates IS 'A row for each subject and combination of settings, whether it has results or not.';

CREATE OR REPLACE VIEW pgdyno.samples AS
SELECT s.name AS sweep, j.name AS subject, d.rows AS table_rows, d.share, d.heap_bytes, d.toast_bytes,
       (SELECT 'pgdyno_scratch.' || t.table_name FROM _pgdyno.scratch t WHERE t.table_name = d.table_name) AS scratch_table
FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id
WHERE j.sample_of IS NOT NULL;
COMMENT ON VIEW pgdyno.samples IS 'A row for each sample that stands in for a subject''s rows. Sizes are estimates until it is loaded.';
