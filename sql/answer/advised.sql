-- The definition and the candidate that an answer stands for.

-- The one to build, or until that is known the one that was asked for.
CREATE FUNCTION _pgdyno.advised_definition(p_subject _pgdyno.subject) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$
DECLARE
    picked bigint := CASE WHEN p_subject.chosen_by <> 'build_time'
                          THEN (_pgdyno.answer_for(p_subject.id)).definition_id END;
BEGIN
    RETURN CASE WHEN picked IS NULL THEN _pgdyno.asked_definition(p_subject.id) ELSE _pgdyno.get_definition(picked) END;
END $$;

-- The pick, or the settings that stay as they are though they were no candidate, or "no new index".
CREATE FUNCTION _pgdyno.advised_candidate(p_sweep _pgdyno.sweep, p_answer _pgdyno.answer)
RETURNS _pgdyno.candidate LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _pgdyno.only_lends_figures(p_answer.ground) THEN
        RETURN _pgdyno.of_definition(
            _pgdyno.new_candidate(
                p_sweep, _pgdyno.with_memory(_pgdyno.fixed_settings(p_sweep), _pgdyno.current_memory_kb(p_sweep))),
            _pgdyno.definition_of_candidate(p_answer.pick), false);
    END IF;
    RETURN _pgdyno.shown_candidate(p_answer.pick, p_answer.definition_id);
END $$;

-- A definition that builds nothing has no pick, and its first candidate, which is at full size, stands for it.
CREATE FUNCTION _pgdyno.shown_candidate(p_pick bigint, p_definition_id bigint) RETURNS _pgdyno.candidate
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.get_candidate(
        coalesce(p_pick, (SELECT min(id) FROM _pgdyno.candidate WHERE definition_id = p_definition_id)))
$$;
