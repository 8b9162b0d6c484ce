-- From estimates to times: each with its range, and with its standing against the fastest.

-- What the model itself may be off by, as half the width of a 90% range in log seconds. Its errors add up over the
-- doublings of the size as a random walk, with steps that the method's traits have from benchmarks. A check that went
-- badly, or none, makes them larger.
CREATE FUNCTION _pgdyno.model_margin_90(p_estimate _pgdyno.estimate) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT sqrt(p_estimate.doublings)
         * greatest(error_per_doubling, coalesce((p_estimate.model).miss_beyond_noise, 2 * error_per_doubling))
    FROM _pgdyno.traits((_pgdyno.get_definition((p_estimate.model).definition_id)).method)
$$;

-- The variance of a time's logarithm that comes from the fitted prices.
CREATE FUNCTION _pgdyno.price_variance(p_prediction _pgdyno.prediction) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.variance_along((p_prediction.estimate).costs, (p_prediction.estimate).model.covariance)
         / p_prediction.seconds ^ 2
$$;

-- The range is meant to hold 90% of real builds. The benchmarks' errors include those of the prices, which count only
-- where they are larger.
-- p_model_seconds is the time without the disk's part.
CREATE FUNCTION _pgdyno.with_range(p_prediction _pgdyno.prediction, p_model_seconds float8)
RETURNS _pgdyno.prediction LANGUAGE plpgsql STABLE AS $$
DECLARE
    slow_disk constant float8 := 1.5; -- a guess, for one that was not measured
    estimate      _pgdyno.estimate := p_prediction.estimate;
    launched      int := (estimate.build).workers;
    half_width    float8 := sqrt(_pgdyno.drift_margin_90((estimate.model).definition_id) ^ 2 + greatest(
        _pgdyno.model_margin_90(estimate) ^ 2,
        _pgdyno.z_for_90() ^ 2 * least(1, _pgdyno.price_variance(p_prediction))));
BEGIN
    -- The low end is for a machine that is left alone, and a disk that keeps ahead of the build.
    p_prediction.low_seconds := p_model_seconds * least(1, estimate.quickest_share) * exp(-half_width);
    p_prediction.high_seconds := exp(half_width)
        * greatest(p_prediction.seconds, p_model_seconds + (estimate.disk).most_seconds);
    p_prediction.low_seconds := least(p_prediction.low_seconds, (estimate.bounds).least_seconds);
    p_prediction.high_seconds := greatest(p_prediction.high_seconds, exp(half_width) * (estimate.bounds).most_seconds);
    IF (estimate.disk).outgrows_cache AND (estimate.disk).seconds_per_byte IS NULL THEN
        p_prediction.high_seconds := p_prediction.high_seconds * slow_disk;
    END IF;
    IF estimate.wanted_family <> (estimate.model).family THEN
        p_prediction.low_seconds := p_prediction.low_seconds / 2;
        p_prediction.high_seconds := p_prediction.high_seconds * 2;
    END IF;
    IF estimate.wanted_workers < launched THEN
        p_prediction.high_seconds := p_prediction.high_seconds * (launched + 1) / (estimate.wanted_workers + 1);
    END IF;
    RETURN p_prediction;
END $$;

-- A 95% margin for the logarithm of a time's ratio to the fastest. Most of a model's error is common to both times,
-- and within one model so is part of the error in the prices.
CREATE FUNCTION _pgdyno.ratio_margin_95(p_own _pgdyno.prediction, p_fastest _pgdyno.prediction) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    least_margin        constant float8 := 0.05;
    margin_per_doubling constant float8 := 0.04;
    own      _pgdyno.estimate := p_own.estimate;
    fastest  _pgdyno.estimate := p_fastest.estimate;
    variance float8;
BEGIN
    IF own.model = fastest.model THEN
        variance := _pgdyno.variance_along(_pgdyno.plus(own.costs, fastest.costs, -p_own.seconds / p_fastest.seconds),
                                           (own.model).covariance) / p_own.seconds ^ 2;
    ELSE
        variance := _pgdyno.price_variance(p_own) + _pgdyno.price_variance(p_fastest);
    END IF;
    RETURN sqrt(2 ^ 2 * variance + least_margin ^ 2 + (margin_per_doubling * own.doublings) ^ 2);
END $$;

-- A row for each of a subject's candidates that something can be said of. p_rows is by default the full size,
-- and the definitions are by default all.
CREATE FUNCTION _pgdyno.predictions(
    p_subject_id bigint, p_rows bigint DEFAULT NULL, p_definition_id bigint DEFAULT NULL)
RETURNS SETOF _pgdyno.prediction LANGUAGE plpgsql STABLE SET jit = off ROWS 7 AS $$
DECLARE
    series     _pgdyno.series := _pgdyno.full_series(p_subject_id);
    full_rows  float8 := greatest(1, (_pgdyno.get_dataset(series.dataset_id)).rows);
    size       float8 := coalesce(p_rows, full_rows);
    timed      record;
    prediction _pgdyno.prediction;
    fastest    _pgdyno.prediction;
    standing   _pgdyno.standing;
BEGIN
    -- The candidates of one model that fit in memory do the same build, so they share their residuals and their time.
    FOR timed IN
        WITH modelled AS (
            SELECT estimate, preferred.preference, preferred.needs_option,
                   first_value(estimate.candidate_id) OVER same_build AS twin,
                   greatest(1e-6, _pgdyno.dot(estimate.costs, (estimate.model).price_factors))
                       * exp(avg(estimate.residual) OVER same_build) AS model_seconds
            FROM _pgdyno.definition
            CROSS JOIN _pgdyno.estimates(definition, size) estimate
            JOIN _pgdyno.preferences(series.id, size / full_rows) preferred USING (candidate_id)
            WHERE definition.subject_id = p_subject_id AND definition.id = coalesce(p_definition_id, definition.id)
            WINDOW same_build AS (
                PARTITION BY (estimate.model).variant, (estimate.model).workers, (estimate.model).family,
                             CASE WHEN estimate.spills IS NOT FALSE THEN estimate.candidate_id END
                ORDER BY preferred.preference ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))
        SELECT *, greatest(model_seconds + coalesce((estimate).disk.seconds, 0),
                           (estimate).disk.busy_seconds) AS seconds
        FROM modelled
        ORDER BY seconds, model_seconds
    LOOP
        prediction.estimate := timed.estimate;
        prediction.seconds := timed.seconds;
        standing.candidate_id := (timed.estimate).candidate_id;
        standing.preference := timed.preference;
        standing.needs_option := timed.needs_option;
        standing.twin := timed.twin;
        IF fastest.seconds IS NULL THEN
            fastest := prediction;
            fastest.standing := standing;
        END IF;
        standing.gap := ln(prediction.seconds / fastest.seconds);
        standing.error := CASE WHEN standing.twin = (fastest.standing).twin THEN 0
                               ELSE _pgdyno.ratio_margin_95(prediction, fastest) END;
        standing.rounds := (timed.estimate).model.rounds;
        standing.is_dropped := false;
        standing.nature := _pgdyno.forecast_nature(timed.estimate);
        prediction.standing := standing;
        RETURN NEXT _pgdyno.with_range(prediction, timed.model_seconds);
    END LOOP;
END $$;
