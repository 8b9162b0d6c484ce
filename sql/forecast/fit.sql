-- The prices of work on this server. There is a model for each variant, family and number of workers, fitted to the
-- builds that differ only in size and memory: seconds = the sum, over the kinds of work, of usual cost times price
-- factor.

-- The standard deviation of one trial's logarithm, pooled over the observations. Two degrees of freedom at a usual
-- 8% steady it where few builds were repeated.
CREATE FUNCTION _pgdyno.pooled_noise(p_observations _pgdyno.observation[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sqrt((sum(sum_of_squares) + 2 * 0.08 ^ 2) / (sum(n - 1) + 2)) FROM unnest(p_observations)
$$;

-- Each phase that the trace tells apart is an equation of its own. The variance of the whole build, from noise and
-- from what the model cannot explain, is shared among them by their length.
CREATE FUNCTION _pgdyno.equations(p_behaviour _pgdyno.behaviour, p_seen _pgdyno.observation, p_noise float8)
RETURNS SETOF _pgdyno.equation LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    unexplained    constant float8 := 0.03;  -- as a share of the build's time
    least_share    constant float8 := 0.1;   -- of the variance, for however short a phase
    build             _pgdyno.build_shape := _pgdyno.observed_build(p_behaviour, p_seen);
    usual             _pgdyno.usual_costs := _pgdyno.costs_of(build);
    relative_variance float8 := p_noise ^ 2 / p_seen.n + unexplained ^ 2;
    -- Among a few runs, where the scan ends depends on the length of the last run, which is not known.
    has_two_phases    boolean := build.family = 'clusters' OR (_pgdyno.shape_of_sort(build)).runs BETWEEN 2 AND 5;
    sort_seconds      float8 := coalesce(p_seen.sort_seconds, 0);
    -- The progress view is read less often than the trace counts.
    rounding          float8 := CASE build.family WHEN 'sort' THEN 0.005 ELSE 0.05 END;
BEGIN
    IF build.family NOT IN ('sort', 'clusters') OR p_seen.scan_seconds IS NULL THEN
        RETURN NEXT ROW(usual.total, p_seen.seconds, p_seen.seconds * sqrt(relative_variance));
        RETURN;
    END IF;
    RETURN QUERY
    WITH phase (costs, seconds) AS (
        SELECT _pgdyno.plus(usual.scan, usual.sort), p_seen.scan_seconds + sort_seconds WHERE has_two_phases
        UNION ALL
        SELECT usual.scan, p_seen.scan_seconds WHERE NOT has_two_phases
        UNION ALL
        SELECT usual.sort, sort_seconds WHERE NOT has_two_phases
        UNION ALL
        SELECT usual.write, p_seen.seconds - p_seen.scan_seconds - sort_seconds)
    SELECT phase.costs, phase.seconds,
           sqrt(p_seen.seconds * greatest(phase.seconds, least_share * p_seen.seconds) * relative_variance
                + rounding ^ 2)
    FROM phase;
END $$;

-- Where no sample did a kind of work, the measured kind that sets a limit on its factor, or NULL. A merge is no dearer
-- than the sort's comparisons, however dear it is to fill a page. If rows cost no more as a tree grows, they come in
-- its own order and go to the pages of the last ones, so they will not miss shared buffers either.
CREATE FUNCTION _pgdyno.limiting_kind(p_behaviour _pgdyno.behaviour, p_kind text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_kind IN ('tape_row', 'merge_compare') THEN 'compare'
                WHEN p_kind = 'fetch_unbuffered' AND p_behaviour.may_follow_order THEN 'descend' END
$$;

-- The prior for a factor is the overall speed: the seconds of the work on rows over its usual cost. That includes how
-- dear the keys are, which says nothing of moving a page to the disk or into shared buffers. The start is as the sizes
-- show it, where it is most of the smallest build.
CREATE FUNCTION _pgdyno.fit_prices(p_behaviour _pgdyno.behaviour, p_observations _pgdyno.observation[])
RETURNS _pgdyno.regression LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    spread constant float8 := 0.6; -- by so much a price usually differs from its prior
    noise     float8 := _pgdyno.pooled_noise(p_observations);
    equations _pgdyno.equation[] := ARRAY(
        SELECT equation FROM unnest(p_observations) seen, _pgdyno.equations(p_behaviour, seen, noise) equation);
    seconds   float8 := (SELECT sum(seen.seconds) FROM unnest(p_observations) seen);
    usual     float8 := (SELECT sum(cost) FROM unnest(equations), unnest(costs) cost);
    starting  float8 := (SELECT sum(costs[1]) FROM unnest(equations)); -- the first kind of each family
    startup   _pgdyno.startup := _pgdyno.startup_of(p_observations);
    start     float8 := CASE WHEN startup.of_smallest > 0.5
                             THEN startup.seconds * cardinality(p_observations) / starting
                             ELSE least(1, seconds / usual) END;
    -- Where nothing is left for the rows, their usual prices are all that is known.
    overall   float8 := greatest((seconds - start * starting) / (usual - starting), least(1, seconds / usual));
    kinds     text[] := _pgdyno.kinds_of(p_behaviour.family);
    priors    float8[] := ARRAY(
        SELECT CASE WHEN kind IN ('flush_page', 'fetch_unbuffered') THEN 1 WHEN kind = 'start' THEN start
                    ELSE overall END
        FROM unnest(kinds) kind);
    fitted    _pgdyno.regression := _pgdyno.least_squares(equations, priors, spread);
    limited   float8[];
BEGIN
    limited := ARRAY(
        SELECT CASE WHEN EXISTS (SELECT FROM unnest(equations) WHERE costs[place] > 0) OR most IS NULL THEN prior
                    ELSE least(prior, greatest(0.01, most)) END
        FROM unnest(kinds, priors) WITH ORDINALITY listed (kind, prior, place),
             LATERAL (SELECT fitted.factors[array_position(kinds, _pgdyno.limiting_kind(p_behaviour, kind))]) own (most)
        ORDER BY place);
    RETURN CASE WHEN limited = priors THEN fitted ELSE _pgdyno.least_squares(equations, limited, spread) END;
END $$;

-- The logarithm of an observation's time over the time that these factors give it.
CREATE FUNCTION _pgdyno.log_residual(p_behaviour _pgdyno.behaviour, p_seen _pgdyno.observation, p_factors float8[])
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT ln(p_seen.seconds / greatest(1e-9, _pgdyno.dot(usual.total, p_factors)))
    FROM _pgdyno.costs_of(_pgdyno.observed_build(p_behaviour, p_seen)) usual
$$;

-- The check of a model: fitted without its largest size, by how much does it overshoot that? miss is the mean, as a
-- logarithm, and NULL if there is one size. beyond_noise is its size less a 90% margin for the noise, for one
-- doubling of the rows. Noise is taken off because the covariance of the factors counts it already.
CREATE FUNCTION _pgdyno.holdout_check(p_behaviour _pgdyno.behaviour, p_observations _pgdyno.observation[],
    OUT miss float8, OUT beyond_noise float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    largest        bigint := (SELECT max(row_count) FROM unnest(p_observations));
    smaller        _pgdyno.observation[] := ARRAY(SELECT seen FROM unnest(p_observations) seen
                                                  WHERE row_count < largest);
    factors        float8[];
    standard_error float8;
BEGIN
    IF cardinality(smaller) = 0 THEN
        RETURN;
    END IF;
    factors := (_pgdyno.fit_prices(p_behaviour, smaller)).factors;
    SELECT -avg(_pgdyno.log_residual(p_behaviour, seen, factors)),
           _pgdyno.pooled_noise(p_observations) * sqrt(1.0 / sum(seen.n) + 1.0 / (SELECT sum(n) FROM unnest(smaller)))
    INTO miss, standard_error
    FROM unnest(p_observations) seen WHERE seen.row_count = largest;
    beyond_noise := greatest(0, abs(miss) - _pgdyno.z_for_90() * standard_error)
                  / sqrt(greatest(1, _pgdyno.log2(largest::float8 / (SELECT max(row_count) FROM unnest(smaller)))));
END $$;

-- A range holds 90% of a normal distribution within so many standard deviations.
CREATE FUNCTION _pgdyno.z_for_90() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 1.64::float8 $$;

CREATE FUNCTION _pgdyno.fit_models(p_definition _pgdyno.definition, p_samples_only boolean)
RETURNS SETOF _pgdyno.model LANGUAGE plpgsql STABLE AS $$
DECLARE
    observations _pgdyno.observation[] := _pgdyno.observations(p_definition, p_samples_only);
    behaviour    _pgdyno.behaviour;
    own          _pgdyno.observation[];
    fitted       _pgdyno.regression;
    model        _pgdyno.model;
BEGIN
    model.definition_id := p_definition.id;
    model.samples_only := p_samples_only;
    model.trials := (SELECT sum(n) FROM unnest(observations));
    model.table_rows := _pgdyno.rows_of(p_definition);
    FOR own IN SELECT array_agg(seen) FROM unnest(observations) seen GROUP BY variant, workers, family LOOP
        model.family := (own[1]).family;
        model.kinds := _pgdyno.kinds_of(model.family);
        behaviour := _pgdyno.behaviour_of(p_definition, _pgdyno.of_family(observations, model.family));
        SELECT min(variant), min(workers), mode() WITHIN GROUP (ORDER BY workers_launched),
               min(n), min(row_count), max(row_count)
        INTO model.variant, model.workers, model.workers_launched,
             model.rounds, model.smallest_rows, model.largest_rows
        FROM unnest(own);
        fitted := _pgdyno.fit_prices(behaviour, own);
        model.price_factors := fitted.factors;
        model.covariance := fitted.covariance;
        SELECT miss, beyond_noise INTO model.miss, model.miss_beyond_noise FROM _pgdyno.holdout_check(behaviour, own);
        RETURN NEXT model;
    END LOOP;
END $$;
