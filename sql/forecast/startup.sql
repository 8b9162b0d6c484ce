-- The part of a build's time that does not grow with the rows, such as that of starting workers or mapping their
-- memory. Samples that are mostly start-up say little of the work on rows.

-- From the line through the smallest and the largest size, of builds that stand for the same candidates. Other work
-- on the machine only adds time, so the quickest trials count. p_observations are those of one model.
CREATE FUNCTION _pgdyno.startup_of(p_observations _pgdyno.observation[]) RETURNS _pgdyno.startup
LANGUAGE sql IMMUTABLE AS $$
    WITH pair AS (
        SELECT avg(small.least_seconds) AS small_seconds, avg(large.least_seconds) AS large_seconds,
               small.row_count::float8 / large.row_count AS size_ratio
        FROM unnest(p_observations) small
        JOIN unnest(p_observations) large ON small.stands_for && large.stands_for AND small.row_count < large.row_count
        GROUP BY small.row_count, large.row_count
        ORDER BY large.row_count DESC, small.row_count LIMIT 1),
    line AS (
        SELECT *, (small_seconds - size_ratio * large_seconds) / (1 - size_ratio) AS at_no_rows FROM pair),
    bounded AS (
        SELECT *, greatest(0, least(at_no_rows, small_seconds, large_seconds)) AS seconds FROM line)
    SELECT seconds, seconds / small_seconds, seconds / large_seconds FROM bounded
$$;

-- The largest share of start-up on the largest sample, among all of a subject's models. NULL with one size.
CREATE FUNCTION _pgdyno.startup_share(p_subject_id bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT max((_pgdyno.startup_of(of_model)).of_largest)
    FROM (SELECT array_agg(seen) AS of_model
          FROM _pgdyno.definition, unnest(_pgdyno.observations(definition, true)) seen
          WHERE subject_id = p_subject_id
          GROUP BY variant, workers, family) models
$$;

-- Where samples were mostly start-up, or have one size and so may have been, all that is known is that the build
-- takes no less than on the largest, and no more than if all of that time grew with the rows. NULL where they tell
-- more, where the full size is near, and where even the most is under a second.
CREATE FUNCTION _pgdyno.bounds_from_startup(
    p_estimate _pgdyno.estimate, p_behaviour _pgdyno.behaviour, p_observations _pgdyno.observation[])
RETURNS _pgdyno.time_bounds LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    model     _pgdyno.model := p_estimate.model;
    full_work float8 := _pgdyno.work_on_rows(p_estimate.costs);
    bounds    _pgdyno.time_bounds;
BEGIN
    IF NOT model.samples_only OR (p_estimate.build).row_count <= 4 * model.largest_rows
       OR (_pgdyno.startup_of(p_observations)).of_largest <= 0.5 THEN
        RETURN NULL;
    END IF;
    SELECT min(seen.least_seconds), max(seen.seconds * full_work / _pgdyno.work_on_rows(usual.total))
    INTO bounds
    FROM unnest(p_observations) seen, _pgdyno.costs_of(_pgdyno.observed_build(p_behaviour, seen)) usual
    WHERE seen.row_count = model.largest_rows;
    RETURN CASE WHEN bounds.most_seconds >= 1 THEN bounds END;
END $$;

-- Starting is the first kind of work in each family.
CREATE FUNCTION _pgdyno.work_on_rows(p_costs float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT sum(cost) FROM unnest(p_costs[2:]) cost $$;

CREATE FUNCTION _pgdyno.startup_caveat(p_estimate _pgdyno.estimate) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'The builds on samples spent most of their time starting up, so only the ends of the range are known.'
    WHERE (p_estimate.bounds).most_seconds IS NOT NULL
$$;
