-- With sample = auto, a round on the samples is spent only on the models whose noise still matters.

CREATE FUNCTION _pgdyno.is_reviewed(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_sweep.reviews_samples AND _pgdyno.is_auto(p_sweep) AND p_sweep.rounds IS NULL AND NOT p_sweep.is_extended
$$;

-- The models for which more builds could narrow the pick's range, or show that the pick is slower than a rival by
-- over twice the tolerance. Only the trials' noise counts, since no number of rounds lessens a model's own error.
CREATE FUNCTION _pgdyno.models_in_doubt(p_sweep _pgdyno.sweep, p_subject_id bigint)
RETURNS TABLE (variant int, workers int) LANGUAGE plpgsql STABLE AS $$
DECLARE
    predictions  _pgdyno.prediction[] := ARRAY(SELECT _pgdyno.predictions(p_subject_id));
    observations _pgdyno.observation[] := _pgdyno.observations(_pgdyno.asked_definition(p_subject_id), true);
    pick         bigint := (_pgdyno.choose(_pgdyno.full_series(p_subject_id),
                                           ARRAY(SELECT standing FROM unnest(predictions)), 1)).pick;
BEGIN
    RETURN QUERY
    WITH judged AS (
        SELECT (estimate).candidate_id = pick AS is_pick, (estimate).model.variant, (estimate).model.workers, seconds,
               _pgdyno.model_margin_90(estimate) AS model_margin,
               _pgdyno.z_for_90() * _pgdyno.pooled_noise(observations) / sqrt(largest.trials) AS noise_margin
        FROM unnest(predictions), LATERAL (
            SELECT sum(n) AS trials FROM unnest(observations) seen
            WHERE (seen.variant, seen.workers, seen.row_count)
                = ((estimate).model.variant, (estimate).model.workers, (estimate).model.largest_rows)) largest)
    SELECT judged.variant, judged.workers FROM judged WHERE is_pick AND noise_margin > model_margin
    UNION
    SELECT either.*
    FROM judged picked, judged rival,
         LATERAL (VALUES (picked.variant, picked.workers), (rival.variant, rival.workers)) either
    WHERE picked.is_pick AND (picked.variant, picked.workers) <> (rival.variant, rival.workers)
      AND ln(picked.seconds / rival.seconds) + sqrt(picked.noise_margin ^ 2 + rival.noise_margin ^ 2)
          > ln(1 + p_sweep.tolerance / 50);
END $$;

-- Once all of a subject's samples have finished a round: ends them, or drops the builds that need no more.
CREATE FUNCTION _pgdyno.review_samples(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    samples bigint[] := ARRAY(SELECT id FROM _pgdyno.series
                              WHERE subject_id = p_series.subject_id AND is_sample AND state = 'open');
BEGIN
    IF p_series.round < _pgdyno.least_sampled_rounds(p_sweep) OR p_series.round >= p_series.last_round OR EXISTS (
        SELECT FROM _pgdyno.series
        WHERE id = ANY (samples)
          AND (round <> p_series.round OR (_pgdyno.next_candidate(p_sweep, series)).id IS NOT NULL))
    THEN
        RETURN;
    END IF;
    -- Rounds are better spent on a larger sample, if one is to come.
    WITH in_doubt AS MATERIALIZED (
        SELECT * FROM _pgdyno.models_in_doubt(p_sweep, p_series.subject_id)
        WHERE (SELECT _pgdyno.next_share(p_sweep, p_series.subject_id)) IS NULL),
    ended AS (
        UPDATE _pgdyno.series SET last_round = round WHERE id = ANY (samples) AND NOT EXISTS (SELECT FROM in_doubt))
    UPDATE _pgdyno.candidate
    SET state = 'dropped', reason = format('more than %s rounds would not change the advice', p_series.round)
    WHERE series_id = ANY (samples) AND state = 'active' AND EXISTS (SELECT FROM in_doubt)
      AND (variant, coalesce(workers, 0)) NOT IN (SELECT * FROM in_doubt);
END $$;
