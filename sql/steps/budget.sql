-- How a sweep's budget is shared out.

-- How long the next build may take; NULL for no limit.
CREATE FUNCTION _pgdyno.time_allowed(p_sweep _pgdyno.sweep) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(p_sweep.trial_timeout,
                 CASE WHEN p_sweep.budget IS NOT NULL THEN greatest(p_sweep.budget - p_sweep.spent, '1 ms') END)
$$;

-- How long a candidate's next trial may be expected to take: by its own, by the others in its series, or else by
-- the subject's other sizes. NULL before the subject's first build.
CREATE FUNCTION _pgdyno.expected_duration(p_series _pgdyno.series, p_candidate_id bigint) RETURNS interval
LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(took) FILTER (WHERE candidate.id = p_candidate_id),
                    avg(took) FILTER (WHERE series.id = p_series.id),
                    sum(took) * ((_pgdyno.get_dataset(p_series.dataset_id)).rows / greatest(1, sum(dataset.rows))))
    FROM _pgdyno.series
    JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    JOIN _pgdyno.candidate ON candidate.series_id = series.id
    JOIN _pgdyno.trial ON trial.candidate_id = candidate.id AND trial.outcome = 'ok'
    CROSS JOIN LATERAL (SELECT finished_at - started_at - coalesce(waited_seconds, 0) * interval '1 s' AS took) timed
    WHERE series.subject_id = p_series.subject_id
$$;

-- Open subjects share what is left of the budget equally, after the loading still to come. A subject's series count
-- as one.
CREATE FUNCTION _pgdyno.fits_budget(p_sweep _pgdyno.sweep, p_series _pgdyno.series, p_candidate_id bigint)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    expected      interval := _pgdyno.expected_duration(p_series, p_candidate_id);
    own_trials    interval;
    own_loading   interval;
    open_subjects int;
    open_datasets int;
    to_share      interval;
BEGIN
    SELECT sum(series.spent), sum(dataset.spent) INTO own_trials, own_loading
    FROM _pgdyno.series JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    WHERE series.subject_id = p_series.subject_id;
    SELECT count(*), count(DISTINCT dataset_id) INTO open_subjects, open_datasets
    FROM _pgdyno.series_of(p_sweep.id) WHERE state = 'open' AND NOT is_sample;

    to_share := p_sweep.budget - p_sweep.spent + own_trials - (open_datasets - 1) * own_loading;
    RETURN p_sweep.spent < p_sweep.budget AND (expected IS NULL OR own_trials + expected <= to_share / open_subjects);
END $$;
