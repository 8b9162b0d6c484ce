-- What samples and the choice among definitions need to know.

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
