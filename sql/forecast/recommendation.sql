-- The settings for one definition: by its forecast, by its trials at full size, or by both.

-- Until every finalist has a time, the samples answer for a subject that has any.
CREATE FUNCTION _pgdyno.rests_on_samples(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT _pgdyno.is_sampled(p_subject_id) AND (
        SELECT (bool_and(_pgdyno.has_result(id)) AND bool_or(EXISTS (SELECT FROM _pgdyno.timed_trials(candidate.id))))
                   IS NOT TRUE
        FROM _pgdyno.candidate
        WHERE series_id = (_pgdyno.full_series(p_subject_id)).id AND state IN ('active', 'dropped'))
$$;

-- Why the verdict of a forecast is provisional, or NULL.
CREATE FUNCTION _pgdyno.reservation(
    p_series _pgdyno.series, p_predictions _pgdyno.prediction[], p_choice _pgdyno.choice)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN startup_caveat IS NOT NULL THEN startup_caveat
        WHEN p_choice.rivals IS NOT NULL THEN _pgdyno.open_question(p_choice, 'the samples')
        WHEN missing > 0 THEN format('%s failed or had no time.', _pgdyno.plural(missing, 'candidate'))
        WHEN builds = 1 THEN NULL
        WHEN outgrows_cache THEN 'The full table will outgrow the cache, which can change the order.'
        WHEN rounds < least_rounds THEN format('A clear verdict from samples takes %s rounds, not %s.',
                                               CASE least_rounds WHEN 2 THEN 'two' ELSE 'three' END, rounds) END
    FROM (SELECT (SELECT count(*)
                  FROM _pgdyno.candidates_of(p_series, (_pgdyno.get_candidate(p_choice.pick)).definition_id))
                 - count(*) AS missing,
                 count(DISTINCT (standing).twin) AS builds,
                 bool_or((estimate).disk.outgrows_cache) AS outgrows_cache,
                 min(_pgdyno.startup_caveat(estimate)) AS startup_caveat,
                 min((standing).rounds) AS rounds
          FROM unnest(p_predictions)) field,
         _pgdyno.least_sampled_rounds(_pgdyno.get_sweep((_pgdyno.get_subject(p_series.subject_id)).sweep_id))
             least_rounds
$$;

CREATE FUNCTION _pgdyno.forecast_recommendation(p_series _pgdyno.series, p_predictions _pgdyno.prediction[])
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    standings   _pgdyno.standing[] := ARRAY(SELECT standing FROM unnest(p_predictions));
    choice      _pgdyno.choice := _pgdyno.choose(p_series, standings, 1);
    reservation text := _pgdyno.reservation(p_series, p_predictions, choice);
    picked      _pgdyno.prediction;
    advice      _pgdyno.answer;
BEGIN
    SELECT * INTO picked FROM unnest(p_predictions) WHERE (standing).candidate_id = choice.pick;
    IF NOT FOUND THEN
        RETURN advice;
    END IF;
    advice := _pgdyno.answer_from(choice, standings, ARRAY(
        SELECT ROW((estimate).candidate_id, (estimate).build.memory_kb, (estimate).build.workers,
                   seconds, low_seconds, high_seconds,
                   (estimate).index_bytes, (estimate).temp_bytes, (estimate).wal_bytes)::_pgdyno.setup
        FROM unnest(p_predictions)));
    advice.verdict := CASE WHEN reservation IS NOT NULL THEN 'provisional'
                           WHEN choice.has_slower THEN 'clear' ELSE 'no_difference' END;
    advice.reason := concat_ws(' ',
        _pgdyno.reason(p_series, standings, choice),
        format('By samples of up to %s rows, it takes %s to %s on %s rows%s.',
               _pgdyno.grouped((picked.estimate).model.largest_rows), _pgdyno.seconds(picked.low_seconds),
               _pgdyno.seconds(picked.high_seconds), _pgdyno.grouped((picked.estimate).build.row_count::bigint),
               (SELECT text ' at the target''s speed' FROM _pgdyno.sweep_of_subject(p_series.subject_id)
                WHERE 1 <> ANY (ARRAY[serial_ratio, parallel_ratio, learned_ratio]))),
        reservation);
    RETURN advice;
END $$;

-- The forecast against the facts: for the pick, and for the other finalists if it missed them.
CREATE FUNCTION _pgdyno.confirmation(p_series _pgdyno.series, p_predictions _pgdyno.prediction[], p_pick bigint)
RETURNS text LANGUAGE sql STABLE AS $$
    WITH finalist AS MATERIALIZED (
        SELECT summary.candidate_id, predicted.seconds, predicted.low_seconds, predicted.high_seconds,
               summary.median_seconds,
               summary.median_seconds BETWEEN predicted.low_seconds AND predicted.high_seconds AS is_within
        FROM unnest(p_predictions) predicted
        JOIN _pgdyno.summaries(p_series.id) summary ON summary.candidate_id = (predicted.standing).candidate_id)
    SELECT format('Only finalists were built at full size. '
                  'The samples had forecast %s (%s to %s), and it took %s, %s that range%s.',
                  _pgdyno.seconds(seconds), _pgdyno.seconds(low_seconds), _pgdyno.seconds(high_seconds),
                  _pgdyno.seconds(median_seconds), CASE WHEN is_within THEN 'within' ELSE 'outside' END,
                  '; the range missed for ' || _pgdyno.list_candidates(ARRAY(
                      SELECT candidate_id FROM finalist WHERE NOT is_within AND candidate_id <> p_pick ORDER BY 1)))
    FROM finalist WHERE candidate_id = p_pick
$$;

-- Finalists answer only for themselves, so this also heeds what the samples said of the candidates left out.
CREATE FUNCTION _pgdyno.confirmed_recommendation(p_series _pgdyno.series, p_definition_id bigint)
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    predictions _pgdyno.prediction[] := ARRAY(SELECT _pgdyno.predictions(p_series.subject_id, NULL, p_definition_id));
    forecast    _pgdyno.answer := _pgdyno.forecast_recommendation(p_series, predictions);
    measured    _pgdyno.answer := _pgdyno.measured_recommendation(p_series, p_definition_id);
    picked      text := _pgdyno.list_candidates(ARRAY[measured.pick]);
    left_out    bigint[] := ARRAY(SELECT id FROM _pgdyno.candidate
                                  WHERE id = ANY (forecast.rivals || forecast.pick) AND state = 'forecast' ORDER BY id);
BEGIN
    -- The current setting was no finalist, so only the samples have compared it.
    IF measured.gain IS NULL AND forecast.ground = 'faster' THEN
        measured.ground := 'faster';
        measured.gain := CASE WHEN measured.pick = forecast.pick THEN forecast.gain END;
        measured.reason := format('Use %s: by the samples, the current settings are surely slower than %s.', picked,
                                  CASE WHEN measured.pick = forecast.pick THEN 'that' ELSE 'the finalists' END);
    ELSIF measured.ground = 'no_difference' AND forecast.ground = 'best_tried' THEN
        measured.ground := 'best_tried';
        measured.reason := format('Of the candidates, use %s. The current settings were not among them.', picked);
    END IF;
    measured.current_temp_bytes := coalesce(measured.current_temp_bytes, forecast.current_temp_bytes);
    measured.verdict := CASE WHEN left_out <> '{}' THEN 'provisional'
                             WHEN measured.verdict = 'no_difference' THEN forecast.verdict
                             ELSE measured.verdict END;
    measured.reason := concat_ws(' ', measured.reason, _pgdyno.confirmation(p_series, predictions, measured.pick),
                                 'The samples did not rule out ' || _pgdyno.list_candidates(left_out) || '.');
    RETURN measured;
END $$;

CREATE FUNCTION _pgdyno.settings_advice(p_definition _pgdyno.definition, p_on_samples boolean)
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    series _pgdyno.series := _pgdyno.full_series(p_definition.subject_id);
BEGIN
    IF series.state = 'failed' THEN
        RETURN NULL;
    ELSIF p_on_samples THEN
        RETURN _pgdyno.forecast_recommendation(
            series, ARRAY(SELECT _pgdyno.predictions(series.subject_id, NULL, p_definition.id)));
    ELSIF _pgdyno.is_sampled(series.subject_id) THEN
        RETURN _pgdyno.confirmed_recommendation(series, p_definition.id);
    END IF;
    RETURN _pgdyno.measured_recommendation(series, p_definition.id);
END $$;
