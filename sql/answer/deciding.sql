-- Works out a subject's answer from its trials. Only keeping.sql calls this; all others ask answer_for().

CREATE FUNCTION _pgdyno.why_unanswered(p_subject _pgdyno.subject) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce('its build failed: ' || (_pgdyno.full_series(p_subject.id)).error, 'it has no timed build')
$$;

CREATE FUNCTION _pgdyno.why_it_may_time_out(p_statement _pgdyno.statement, p_most_seconds float8) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('it may outlast the migration''s own statement_timeout of %s', timeout)
    FROM _pgdyno.value_at(p_statement, 'statement_timeout') timeout
    WHERE 1000 * p_most_seconds > nullif(_pgdyno.read_quantity(timeout, 'ms'), 0)
$$;

-- Why nothing can be promised of the real build, or NULL.
CREATE FUNCTION _pgdyno.why_unjudged(p_subject _pgdyno.subject, p_answer _pgdyno.answer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_answer.pick IS NULL THEN
        RETURN CASE
            WHEN p_subject.chosen_by <> 'build_time' AND EXISTS (
                SELECT FROM _pgdyno.judged_indexes(p_subject.id, p_answer.is_forecast)
                WHERE is_picked AND _pgdyno.builds_nothing(definition)) THEN 'the advice is to build no new index'
            ELSE _pgdyno.why_unanswered(p_subject) END;
    ELSIF NOT _pgdyno.has_script(p_subject) THEN
        RETURN 'it has no script';
    ELSIF NOT p_subject.runs_as_written THEN
        RETURN NULL;
    END IF;
    RETURN CASE
        WHEN p_answer.ground = 'needed' THEN 'it fails or times out with the current settings'
        WHEN p_answer.gain IS NULL AND NOT (_pgdyno.get_candidate(p_answer.pick)).baseline
            THEN 'it was not timed at the current settings, with which the migration will run'
        ELSE _pgdyno.why_it_may_time_out(_pgdyno.statement_of(_pgdyno.get_build(p_subject.build_id)),
                                         p_answer.most_seconds) END;
END $$;

CREATE FUNCTION _pgdyno.decide(p_subject_id bigint) RETURNS _pgdyno.answer
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    subject    _pgdyno.subject := _pgdyno.get_subject(p_subject_id);
    on_samples boolean := _pgdyno.rests_on_samples(p_subject_id);
    answer     _pgdyno.answer;
BEGIN
    answer := CASE subject.chosen_by
        WHEN 'build_time' THEN _pgdyno.settings_advice(_pgdyno.asked_definition(p_subject_id), on_samples)
        ELSE _pgdyno.definition_advice(subject, on_samples) END;
    answer.subject_id := p_subject_id;
    answer.is_forecast := on_samples;
    answer := _pgdyno.on_real_server(_pgdyno.get_sweep(subject.sweep_id), answer);
    answer.most_seconds := answer.high_seconds;
    IF subject.runs_as_written THEN
        answer.most_seconds := answer.high_seconds / (1 - greatest(0, answer.gain));
        answer.extra_temp_bytes := greatest(0, answer.current_temp_bytes - coalesce(answer.temp_bytes, 0));
    END IF;
    answer.why_unjudged := _pgdyno.why_unjudged(subject, answer);
    RETURN answer;
END $$;
