-- What the planner writes for each kind of question.
CREATE TABLE t AS SELECT n AS a, n AS b FROM generate_series(1, 100) n;
CREATE INDEX t_a ON t (a);
SELECT count(name) FROM unnest(ARRAY[
    pgdyno.sweep('generated', rows => 100, ordering => '{random}'),
    pgdyno.sweep('queries', rows => 100, ordering => '{random}', queries => '{TABLE your_table}'),
    pgdyno.sweep('new', ddl => 'CREATE INDEX ON t (b)'),
    pgdyno.sweep('existing', index => 't_a'),
    pgdyno.sweep('alternatives', index => 't_a', alternatives => '{hash (a)}'),
    pgdyno.sweep('table', indexes_of => 't'),
    pgdyno.sweep('schema', indexes_of => 'public.*'),
    pgdyno.sweep('collated', indexes_of => '*', which => 'collated'),
    pgdyno.sweep('invalid', indexes_of => '*', which => 'invalid'),
    pgdyno.sweep('migration', ddl => 'CREATE INDEX ON t (b); REINDEX TABLE t')]) name;

SELECT name, has_twins, needs_second_look, reviews_samples, skips_failed_tables, needs_every_index, resets_settings
FROM _pgdyno.sweep ORDER BY id;

SELECT name, covers_collations, tells_of_restore, why_no_schedule, cardinality(query_settings) AS query_settings
FROM _pgdyno.sweep ORDER BY id;

SELECT sweep.name, chosen_by, replaces_index, runs_as_written, needs_warmup, has_brief_census
FROM _pgdyno.sweep JOIN _pgdyno.subject ON sweep_id = sweep.id ORDER BY subject.id;
