-- A subject's answer is kept in _pgdyno.answer once the facts beneath it have come to rest. The subjects of a source
-- share its datasets, whose sizes and disk speed are measured as each takes its turn, so that is when the trials of
-- all of them have ended.
--
-- From then on only four things change those facts. A new plan deletes the subject, and with it the answer. An
-- extension and a second look at the tables call forget_answers(). An upgrade decides all answers anew.
--
-- Where none is kept, a reader works one out and forgets it, since a reader may not write.

CREATE FUNCTION _pgdyno.answer_for(p_subject_id bigint) RETURNS _pgdyno.answer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT answer FROM _pgdyno.answer WHERE subject_id = p_subject_id), _pgdyno.decide(p_subject_id));
END $$;

-- Keeps those that are due, but begins none after p_until.
CREATE FUNCTION _pgdyno.keep_answers(p_sweep _pgdyno.sweep, p_until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    due bigint;
BEGIN
    FOR due IN
        SELECT id FROM _pgdyno.subject
        WHERE sweep_id = p_sweep.id AND p_sweep.inspected
          AND NOT EXISTS (SELECT FROM _pgdyno.answer WHERE subject_id = subject.id)
          AND NOT EXISTS (SELECT FROM _pgdyno.dataset JOIN _pgdyno.series ON dataset_id = dataset.id
                          WHERE dataset.source_id = subject.source_id AND series.state = 'open')
        ORDER BY id
    LOOP
        EXIT WHEN clock_timestamp() > p_until;
        INSERT INTO _pgdyno.answer SELECT * FROM _pgdyno.decide(due);
    END LOOP;
END $$;
