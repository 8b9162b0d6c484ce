-- What the gate, the scripts and the choice among definitions need in order to fail closed.

-- A migration's statements

ALTER TABLE _pgdyno.statement
    ADD tool text,                                  -- the one that runs its file
    ADD is_wrapped boolean NOT NULL DEFAULT false,  -- that tool runs it in a transaction, even if it is alone there
    ADD is_ignored boolean NOT NULL DEFAULT false,  -- by the gate
    ADD why_no_script text,
    ADD is_reshaped boolean NOT NULL DEFAULT false, -- the script has the concurrent form in its place
    ADD moved text CHECK (moved IN ('before', 'after')); -- where that form stands, outside the transaction

ALTER TABLE _pgdyno.effect
    ADD keeps_form boolean NOT NULL DEFAULT false, -- its concurrent form would do something else
    ADD is_light boolean NOT NULL DEFAULT false,   -- its table is new or tiny, so may_scan costs nothing
    ADD namesake text;                             -- what another search_path could take its name for

-- No query looks effects up by these any more.
DROP INDEX _pgdyno.effect_sweep_id_created_at_position_idx, _pgdyno.effect_sweep_id_position_idx1;

UPDATE _pgdyno.effect SET is_light = true WHERE created_at IS NOT NULL AND kind <> 'rows';

UPDATE _pgdyno.statement
SET is_reshaped = true
FROM _pgdyno.effect
JOIN _pgdyno.subject ON subject.effect_id = effect.id
JOIN _pgdyno.source ON source.id = subject.source_id
WHERE (effect.sweep_id, effect.position) = (statement.sweep_id, statement.position)
  AND subject.is_concurrent
  AND (NOT effect.is_concurrent OR effect.kind = 'index' AND source.is_partitioned);

-- These sweeps were read by rules that missed transactions and heavy statements. Their statements have no tool.
WITH unsafe AS (
    UPDATE _pgdyno.statement
    SET why_no_script = 'an earlier pgdyno read it, and may have missed transactions and heavy statements'
    WHERE position = 1
    RETURNING sweep_id, why_no_script)
INSERT INTO _pgdyno.warning (sweep_id, code, message, hint)
SELECT sweep_id, 'no_script', 'The migration has no script, since ' || why_no_script || '.', 'Start a new sweep.'
FROM unsafe;

-- Rebuilds

-- A file's number is unique only within one database and tablespace, so its path takes its place. It is NULL for an
-- earlier sweep, whose script then skips no rebuild.
ALTER TABLE _pgdyno.real_index DROP filenode, ADD file_path text;
ALTER TABLE _pgdyno.listed_index DROP filenode, ADD file_path text;

-- False if the table's files could not be read and it has no statistics either. Its sizes then say nothing.
ALTER TABLE _pgdyno.listed_index ADD has_size boolean NOT NULL DEFAULT true;

-- The choice among definitions

-- It would accept or refuse other rows than the asked definition, and so is never picked.
ALTER TABLE _pgdyno.definition ADD changes_constraint boolean NOT NULL DEFAULT false;

-- Earlier plans did not compare unique keys, so only a variation of the options is sure to have the same.
UPDATE _pgdyno.definition rival SET changes_constraint = true
FROM _pgdyno.definition asked
JOIN _pgdyno.subject ON subject.id = asked.subject_id
JOIN _pgdyno.sweep ON sweep.id = subject.sweep_id
WHERE asked.is_asked AND rival.subject_id = asked.subject_id AND NOT rival.is_asked
  AND (rival.is_unique <> asked.is_unique OR asked.exclusion IS NOT NULL
       OR asked.is_unique AND sweep.alternatives IS NOT NULL
       OR EXISTS (SELECT FROM _pgdyno.real_index WHERE definition_id = asked.id AND constraint_sql ~ ' DEFERRABLE'));

-- Rehearsals of revisions 1 and 2 keep their results. They noted too little of the real table for a safe script.

INSERT INTO _pgdyno.warning (sweep_id, subject, code, message, hint)
SELECT subject.sweep_id, subject.name, 'no_script',
       'An earlier pgdyno planned this sweep, and did not note what a safe script needs.',
       'Start a new sweep to get one.'
FROM _pgdyno.subject JOIN _pgdyno.source ON source.id = subject.source_id
WHERE subject.earlier_statement IS NOT NULL AND source.table_name IS NOT NULL
ORDER BY subject.id;

ALTER TABLE _pgdyno.subject DROP earlier_statement;
