-- How long, and how much disk, at any size.

CREATE FUNCTION pgdyno.forecast(sweep text, rows bigint DEFAULT NULL)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, seconds float8, low_seconds float8, high_seconds float8,
               temp_bytes bigint, wal_bytes bigint, index_bytes bigint, caveat text,
               candidate text, table_rows bigint, workers int, spills boolean, merge_passes int, no_spill_kb bigint,
               measured_rows bigint, check_percent numeric, measured_seconds float8, picked boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 14 AS $$
DECLARE
    sweep_asked bigint := (_pgdyno.sweep_named(sweep)).id;
    asked       _pgdyno.subject;
    series      _pgdyno.series;
    full_rows   bigint;
    size        bigint;
    predictions _pgdyno.prediction[];
    advised     bigint;
    choice      _pgdyno.choice;
BEGIN
    PERFORM _pgdyno.check_count('rows', forecast.rows, _pgdyno.limit_on('forecast'));
    FOR asked IN SELECT * FROM _pgdyno.subject WHERE sweep_id = sweep_asked ORDER BY id LOOP
        series := _pgdyno.full_series(asked.id);
        full_rows := (_pgdyno.get_dataset(series.dataset_id)).rows;
        size := coalesce(forecast.rows, full_rows);
        predictions := ARRAY(SELECT _pgdyno.predictions(asked.id, forecast.rows));
        advised := (_pgdyno.advised_definition(asked)).id;
        choice := _pgdyno.choose(series, ARRAY(SELECT standing FROM unnest(predictions)
                                               WHERE (estimate).model.definition_id = advised),
                                 coalesce(forecast.rows::float8 / greatest(1, full_rows), 1));
        RETURN QUERY
        SELECT asked.name, _pgdyno.shown_settings(own), own.memory_kb,
               predicted.seconds, predicted.low_seconds, predicted.high_seconds,
               (estimate).temp_bytes, (estimate).wal_bytes, (estimate).index_bytes,
               CASE WHEN predicted.seconds IS NOT NULL THEN (estimate).caveat
                    ELSE coalesce(series.error, CASE WHEN _pgdyno.has_failed(own) THEN own.reason END,
                                  'There is no timed build to go by.') END,
               own.label, size, (estimate).build.workers, (estimate).spills, (estimate).merge_passes,
               (estimate).no_spill_kb, (estimate).model.largest_rows,
               round(100 * (exp((estimate).model.miss) - 1)::numeric, 1), summary.median_seconds,
               (estimate).candidate_id = choice.pick
        FROM _pgdyno.candidate own
        LEFT JOIN unnest(predictions) predicted ON (estimate).candidate_id = own.id
        LEFT JOIN _pgdyno.summaries(series.id) summary ON summary.candidate_id = own.id
            AND summary.table_rows + (_pgdyno.get_dataset(series.dataset_id)).held_out = size
        WHERE own.series_id = series.id AND NOT _pgdyno.builds_nothing(_pgdyno.get_definition(own.definition_id))
        ORDER BY own.id;
    END LOOP;
END $$;
COMMENT ON FUNCTION pgdyno.forecast IS
    'For each subject and candidate, the time and the bytes of a build on so many rows, by default the full size. '
    'Read the caveat.';
