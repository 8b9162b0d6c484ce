-- What follows a subject's samples: its end or, with "confirm", trials of the finalists at full size.

-- The pick, its rivals, and the next fastest if there is no rival. A current setting that is a rival comes first
-- among those.
CREATE FUNCTION _pgdyno.finalists(p_series _pgdyno.series, p_predictions _pgdyno.prediction[])
RETURNS TABLE (candidate_id bigint, seconds float8) LANGUAGE sql STABLE AS $$
    SELECT id, seconds
    FROM (SELECT candidate.id, predicted.seconds, is_rival,
                 row_number() OVER (ORDER BY candidate.id = forecast.pick DESC, is_rival DESC,
                                             candidate.baseline AND is_rival DESC, predicted.seconds) AS place
          FROM _pgdyno.forecast_recommendation(p_series, p_predictions) forecast
          CROSS JOIN unnest(p_predictions) predicted
          JOIN _pgdyno.candidate ON candidate.id = (predicted.standing).candidate_id
          CROSS JOIN coalesce(candidate.id = ANY (forecast.rivals), false) is_rival
          WHERE (predicted.standing).twin = candidate.id) ranked
    WHERE place <= CASE WHEN is_rival THEN _pgdyno.most_finalists() ELSE 2 END
$$;

-- A sample writes less, and so builds where the full size would not.
CREATE FUNCTION _pgdyno.fail_over_temp_limit(p_sweep _pgdyno.sweep, p_estimates _pgdyno.estimate[]) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.candidate
    SET state = 'failed',
        reason = format('at full size its temp files of about %s would pass temp_file_limit',
                        _pgdyno.size(estimate.temp_bytes)),
        hint = 'Raise temp_file_limit, or give the build enough memory not to spill.'
    FROM unnest(p_estimates) estimate
    WHERE candidate.id = estimate.candidate_id AND _pgdyno.passes_temp_limit(estimate, _pgdyno.real_server(p_sweep.id))
$$;

-- Finalists are built only if the load, any warm-up and one round fit the budget.
CREATE FUNCTION _pgdyno.end_sampling(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    subject     _pgdyno.subject := _pgdyno.get_subject(p_series.subject_id);
    estimates   _pgdyno.estimate[];
    predictions _pgdyno.prediction[];
    finalists   bigint[];
    building    interval;
    loading     interval;
BEGIN
    PERFORM _pgdyno.keep_models(p_series.subject_id);
    estimates := ARRAY(SELECT estimate FROM _pgdyno.predictions(p_series.subject_id));
    PERFORM _pgdyno.warn_of_doubts(p_sweep, subject, estimates);
    PERFORM _pgdyno.fail_over_temp_limit(p_sweep, estimates);
    IF p_sweep.confirm THEN
        predictions := ARRAY(SELECT _pgdyno.predictions(p_series.subject_id));
        SELECT array_agg(candidate_id),
               make_interval(secs => least(1e9, sum(seconds) + max(seconds) * subject.needs_warmup::int))
        INTO finalists, building
        FROM (SELECT * FROM _pgdyno.finalists(p_series, predictions) WHERE subject.chosen_by = 'build_time'
              UNION ALL
              SELECT * FROM _pgdyno.contest_finalists(subject, p_series)
              WHERE subject.chosen_by <> 'build_time') either;
    END IF;
    SELECT min(spent / share) INTO loading FROM _pgdyno.dataset
    WHERE source_id = subject.source_id AND share < 1 AND spent > '0';

    IF finalists IS NULL OR p_sweep.spent + loading + building > p_sweep.budget THEN
        PERFORM _pgdyno.close_series(p_series.id, finalists IS NOT NULL);
    ELSE
        UPDATE _pgdyno.candidate
        SET state = 'active',
            stands_for = ARRAY(SELECT (standing).candidate_id FROM unnest(predictions)
                               WHERE (standing).twin = candidate.id)
        WHERE id = ANY (finalists);
    END IF;
END $$;
