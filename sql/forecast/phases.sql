-- How a candidate's build at full size divides its time.

-- The names are those of a trial's phases: the trace's, or else the progress view's. A sort that spills only at full
-- size does most of its work during the scan, so for a forecast the model divides what is not validation.
CREATE FUNCTION _pgdyno.phase_shares(p_candidate_id bigint, p_is_forecast boolean)
RETURNS TABLE (phase text, share float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    asked    _pgdyno.candidate := _pgdyno.get_candidate(p_candidate_id);
    subject  bigint := (_pgdyno.get_series(asked.series_id)).subject_id;
    modelled _pgdyno.estimate;
    costs    _pgdyno.usual_costs;
BEGIN
    IF p_is_forecast THEN
        modelled := _pgdyno.estimate_of(asked);
        costs := CASE WHEN (modelled.build).family = 'sort' THEN _pgdyno.costs_of(modelled.build) END;
    END IF;
    RETURN QUERY
    WITH timed AS (
        SELECT trial.phases, rank() OVER (ORDER BY dataset.share DESC, built.id = asked.id DESC,
                                                   asked.id = ANY (built.stands_for) IS TRUE DESC) AS place
        FROM _pgdyno.series JOIN _pgdyno.dataset ON dataset.id = dataset_id
        JOIN _pgdyno.candidate built ON built.series_id = series.id, _pgdyno.timed_trials(built.id) trial
        WHERE subject_id = subject AND built.definition_id = asked.definition_id AND trial.phases IS NOT NULL),
    seen AS (
        SELECT key AS name, sum(value::float8) / nullif(sum(sum(value::float8)) OVER (), 0) AS part
        FROM timed, jsonb_each_text(phases) WHERE place = 1 GROUP BY key),
    priced AS (
        SELECT name, _pgdyno.dot(own, (modelled.model).price_factors)
                     / _pgdyno.dot(costs.total, (modelled.model).price_factors) AS part
        FROM (VALUES ('scan', costs.scan), ('sort', costs.sort), ('write', costs.write)) listed (name, own)
        WHERE costs.total IS NOT NULL AND EXISTS (SELECT FROM seen WHERE name = 'scan'))
    -- The model counts the validation with the writing.
    SELECT name, CASE WHEN name = 'write'
                      THEN greatest(priced.part / 4,
                                    priced.part - coalesce((SELECT part FROM seen WHERE name = 'validate'), 0))
                      ELSE priced.part END
    FROM priced
    UNION ALL
    SELECT name, part FROM seen WHERE part IS NOT NULL AND name NOT IN (SELECT name FROM priced);
END $$;

CREATE FUNCTION _pgdyno.estimate_of(p_candidate _pgdyno.candidate) RETURNS _pgdyno.estimate
LANGUAGE sql STABLE AS $$
    SELECT estimate.*
    FROM _pgdyno.get_dataset((_pgdyno.get_series(p_candidate.series_id)).dataset_id) whole,
         _pgdyno.estimates(_pgdyno.get_definition(p_candidate.definition_id), greatest(1, whole.rows)) estimate
    WHERE candidate_id = p_candidate.id
$$;

-- The share of a parallel build in which its workers have work. The leader does the rest alone.
CREATE FUNCTION _pgdyno.parallel_share(p_candidate_id bigint, p_is_forecast boolean) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT 1 - coalesce(sum(share), 0) FROM _pgdyno.phase_shares(p_candidate_id, p_is_forecast)
    WHERE phase ~ '^(write|validate|index validation:.*|merging tuples|performing k-means)$'
$$;

-- For a graph that outgrows its memory: the share of the rows that fit, and of the time that those take. Else NULLs.
CREATE FUNCTION _pgdyno.graph_cliff(p_candidate_id bigint, OUT rows_before float8, OUT time_before float8)
LANGUAGE sql STABLE AS $$
    SELECT fitting, fitting * (1 - costs[position] * (model).price_factors[position]
                                   / _pgdyno.dot(costs, (model).price_factors))
    FROM _pgdyno.get_candidate(p_candidate_id) asked, _pgdyno.estimate_of(asked),
         _pgdyno.work_kinds((build).family), CAST((build).memory_kb / (build).needed_kb AS float8) fitting
    WHERE kind = 'search_on_disk' AND fitting < 1
$$;
