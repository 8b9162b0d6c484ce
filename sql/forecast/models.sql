-- A model is fitted once for its trials and kept in _pgdyno.model: sql/steps/ calls keep_models() when a subject's
-- samples end, and again when its finalists do. One fit has the samples alone, so that the finalists can check it.
-- The other adds the trials at full size, and answers for other sizes.
--
-- Where no kept model matches the trials, a forecast fits its own and forgets it, since a reader may not write. That
-- is so while trials still come in, for a sweep without samples, and for a definition with over 100 models.

CREATE FUNCTION _pgdyno.rows_of(p_definition _pgdyno.definition) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.whole_dataset((_pgdyno.get_subject(p_definition.subject_id)).source_id)).rows
$$;

CREATE FUNCTION _pgdyno.keep_models(p_subject_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- A runner's call to the store must be short.
    most_models constant int := 100;
    definition _pgdyno.definition;
BEGIN
    FOR definition IN SELECT * FROM _pgdyno.definition WHERE subject_id = p_subject_id LOOP
        DELETE FROM _pgdyno.model WHERE definition_id = definition.id;
        CONTINUE WHEN most_models < (SELECT count(DISTINCT (variant, workers)) FROM _pgdyno.candidate
                                     WHERE definition_id = definition.id);
        INSERT INTO _pgdyno.model SELECT * FROM _pgdyno.fit_models(definition, true);
        INSERT INTO _pgdyno.model SELECT * FROM _pgdyno.fit_models(definition, false)
        WHERE _pgdyno.has_times((_pgdyno.full_series(p_subject_id)).id);
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.models(p_definition _pgdyno.definition, p_samples_only boolean, p_trials bigint)
RETURNS SETOF _pgdyno.model LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept _pgdyno.model[] := ARRAY(SELECT model FROM _pgdyno.model
                                  WHERE definition_id = p_definition.id AND samples_only = p_samples_only);
BEGIN
    IF (SELECT bool_and(trials = p_trials AND table_rows = _pgdyno.rows_of(p_definition)
                        AND kinds IS NOT DISTINCT FROM _pgdyno.kinds_of(family)) FROM unnest(kept)) THEN
        RETURN QUERY SELECT * FROM unnest(kept);
    ELSE
        RETURN QUERY SELECT * FROM _pgdyno.fit_models(p_definition, p_samples_only);
    END IF;
END $$;
