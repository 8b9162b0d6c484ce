-- With sample = auto, a subject gets larger samples until their builds are long enough, and the work on rows is most
-- of their time. The plan can only guess their size, from a rough speed for each method.

CREATE FUNCTION _pgdyno.largest_sample(p_subject_id bigint) RETURNS _pgdyno.series
LANGUAGE sql STABLE AS $$
    SELECT series.* FROM _pgdyno.series JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    WHERE subject_id = p_subject_id AND is_sample ORDER BY share DESC LIMIT 1
$$;

-- The share for a subject's next sample, or NULL if it needs none or its part of the budget would not pay for one.
-- It aims well below the half at which a forecast is in doubt, since the start-up is measured with noise.
CREATE FUNCTION _pgdyno.next_share(p_sweep _pgdyno.sweep, p_subject_id bigint) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_startup constant float8 := 1.0 / 3;
    growth       constant float8 := 4;
    most_share   constant float8 := 0.5;
    series        _pgdyno.series := _pgdyno.largest_sample(p_subject_id);
    sample        _pgdyno.dataset := _pgdyno.get_dataset(series.dataset_id);
    longest       float8 := (SELECT max(median_seconds) FROM _pgdyno.summaries(series.id));
    least_seconds float8 := (_pgdyno.traits((_pgdyno.asked_definition(p_subject_id)).method)).least_sample_seconds;
    open_subjects int := (SELECT count(*) FROM _pgdyno.series_of(p_sweep.id) WHERE state = 'open' AND NOT is_sample);
BEGIN
    IF NOT _pgdyno.is_auto(p_sweep) OR 1.5 * sample.share > most_share
       OR series.state = 'failed' OR series.out_of_budget OR NOT _pgdyno.has_times(series.id)
       OR growth * (sample.spent + series.spent) > (p_sweep.budget - p_sweep.spent) / open_subjects THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN _pgdyno.startup_share(p_subject_id) > most_startup
                  OR p_sweep.reviews_samples AND 2 * longest < least_seconds
                THEN least(most_share, growth * sample.share) END;
END $$;

-- Says whether it has added a sample. The indexes of a table share those that one of them has needed.
CREATE FUNCTION _pgdyno.grow_samples(p_sweep _pgdyno.sweep, p_subject_id bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    wanted  float8 := _pgdyno.next_share(p_sweep, p_subject_id);
    largest _pgdyno.series := _pgdyno.largest_sample(p_subject_id);
    smaller _pgdyno.dataset := _pgdyno.get_dataset(largest.dataset_id);
    sample  _pgdyno.dataset;
BEGIN
    IF wanted IS NULL THEN
        RETURN false;
    END IF;
    SELECT * INTO sample FROM _pgdyno.dataset
    WHERE source_id = smaller.source_id AND share > smaller.share AND share < 1 ORDER BY share LIMIT 1;
    IF NOT FOUND THEN
        sample := _pgdyno.add_sample_dataset(_pgdyno.whole_dataset(smaller.source_id), wanted);
    END IF;
    PERFORM _pgdyno.add_sample_series(p_sweep, p_subject_id, sample, true);
    -- A rebuild gives its indexes fewer rounds.
    UPDATE _pgdyno.series SET last_round = largest.last_round
    WHERE subject_id = p_subject_id AND dataset_id = sample.id AND NOT _pgdyno.is_reviewed(p_sweep);
    PERFORM _pgdyno.check_disk(p_sweep.id, p_sweep.disk_limit, 'disk_limit is', '');
    RETURN true;
EXCEPTION WHEN invalid_parameter_value THEN
    -- It would pass disk_limit, and is taken back.
    RETURN false;
END $$;

-- For samples that have ended: what they could not tell.
CREATE FUNCTION _pgdyno.warn_of_doubts(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_estimates _pgdyno.estimate[])
RETURNS void LANGUAGE sql AS $$
    DELETE FROM _pgdyno.warning
    WHERE sweep_id = p_sweep.id AND subject = p_subject.name AND code IN ('time_unchecked', 'keys_uncounted');
    SELECT _pgdyno.warn_of_definition(_pgdyno.definition_of_candidate(candidate_id), 'keys_uncounted', caveat_text,
                                      'A larger sample comes nearer, and --confirm builds on all rows.')
    FROM unnest(p_estimates) estimate, _pgdyno.repeats_caveat(estimate) caveat_text
    WHERE caveat_text IS NOT NULL AND NOT p_sweep.confirm;
    SELECT _pgdyno.warn_of_definition(_pgdyno.definition_of_candidate(candidate_id), 'time_unchecked', caveat_text,
        'Give a larger sample or, with --sample auto, a larger budget or disk_limit. --confirm builds on all rows.')
    FROM unnest(p_estimates) estimate, _pgdyno.startup_caveat(estimate) caveat_text
    WHERE caveat_text IS NOT NULL;
$$;
