-- One row of the model by its key. They are PL/pgSQL because that keeps the plan from call to call.

CREATE FUNCTION _pgdyno.sweep_named(p_name text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql STABLE AS $$
DECLARE
    named _pgdyno.sweep := (SELECT sweep FROM _pgdyno.sweep WHERE name = p_name);
BEGIN
    IF named.id IS NULL THEN
        PERFORM _pgdyno.refuse(format('there is no sweep "%s"', p_name),
                               'pgdyno status, or the view pgdyno.sweeps, lists them.');
    END IF;
    RETURN named;
END $$;

CREATE FUNCTION _pgdyno.get_sweep(p_id bigint) RETURNS _pgdyno.sweep
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT sweep FROM _pgdyno.sweep WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_source(p_id bigint) RETURNS _pgdyno.source
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT source FROM _pgdyno.source WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_dataset(p_id bigint) RETURNS _pgdyno.dataset
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT dataset FROM _pgdyno.dataset WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_subject(p_id bigint) RETURNS _pgdyno.subject
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT subject FROM _pgdyno.subject WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_definition(p_id bigint) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT definition FROM _pgdyno.definition WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_series(p_id bigint) RETURNS _pgdyno.series
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT series FROM _pgdyno.series WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.get_candidate(p_id bigint) RETURNS _pgdyno.candidate
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT candidate FROM _pgdyno.candidate WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.sweep_of_subject(p_subject_id bigint) RETURNS _pgdyno.sweep
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN _pgdyno.get_sweep((_pgdyno.get_subject(p_subject_id)).sweep_id); END $$;

CREATE FUNCTION _pgdyno.whole_dataset(p_source_id bigint) RETURNS _pgdyno.dataset
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT dataset FROM _pgdyno.dataset WHERE source_id = p_source_id AND share = 1);
END $$;

CREATE FUNCTION _pgdyno.full_series(p_subject_id bigint) RETURNS _pgdyno.series
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT series FROM _pgdyno.series WHERE subject_id = p_subject_id AND NOT is_sample);
END $$;

CREATE FUNCTION _pgdyno.asked_definition(p_subject_id bigint) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT definition FROM _pgdyno.definition WHERE subject_id = p_subject_id AND is_asked);
END $$;

CREATE FUNCTION _pgdyno.definition_of_candidate(p_candidate_id bigint) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN _pgdyno.get_definition((_pgdyno.get_candidate(p_candidate_id)).definition_id);
END $$;

-- "No new index" competes as a definition does.
CREATE FUNCTION _pgdyno.builds_nothing(p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_definition.clause = '' $$;

-- A script for a real table needs what the plan has noted of its indexes.
CREATE FUNCTION _pgdyno.has_script(p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.get_source(p_subject.source_id)).table_name IS NULL
        OR EXISTS (SELECT FROM _pgdyno.real_index WHERE subject_id = p_subject.id)
$$;
