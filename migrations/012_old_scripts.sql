-- Rehearsals of revisions 1 and 2 keep their results. They noted too little of the real table for a safe script.

INSERT INTO _pgdyno.warning (sweep_id, subject, code, message, hint)
SELECT subject.sweep_id, subject.name, 'no_script',
       'An earlier pgdyno planned this sweep, and did not note what a safe script needs.',
       'Start a new sweep to get one.'
FROM _pgdyno.subject JOIN _pgdyno.source ON source.id = subject.source_id
WHERE subject.earlier_statement IS NOT NULL AND source.table_name IS NOT NULL
ORDER BY subject.id;

ALTER TABLE _pgdyno.subject DROP earlier_statement;
