-- What a model says of each candidate that was asked for, at any size.

-- p_observations are those of p_model.
CREATE FUNCTION _pgdyno.estimate_for(p_candidate _pgdyno.candidate, p_rows float8, p_wanted_workers int,
    p_model _pgdyno.model, p_behaviour _pgdyno.behaviour, p_observations _pgdyno.observation[])
RETURNS _pgdyno.estimate LANGUAGE plpgsql STABLE AS $$
DECLARE
    definition  _pgdyno.definition := _pgdyno.get_definition(p_candidate.definition_id);
    dataset     _pgdyno.dataset := _pgdyno.get_dataset((_pgdyno.get_series(p_candidate.series_id)).dataset_id);
    cache_bytes float8 := _pgdyno.server_bytes(_pgdyno.build_server(dataset.sweep_id), 'effective_cache_size');
    build       _pgdyno.build := _pgdyno.build_of(p_behaviour, p_rows, p_candidate.memory_kb, p_model.workers_launched);
    files       record := _pgdyno.files_at(p_rows, definition, p_observations);
    estimate    _pgdyno.estimate;
BEGIN
    estimate.candidate_id := p_candidate.id;
    estimate.model := p_model;
    estimate.build := build;
    estimate.wanted_workers := p_wanted_workers;
    estimate.costs := (_pgdyno.costs_of(build)).total;
    estimate.doublings := _pgdyno.log2(greatest(1, p_rows / p_model.largest_rows, p_model.smallest_rows / p_rows));

    SELECT coalesce(avg(_pgdyno.log_residual(p_behaviour, seen, p_model.price_factors)), 0) INTO estimate.residual
    FROM unnest(p_observations) seen WHERE p_candidate.id = ANY (seen.stands_for);
    IF p_behaviour.need_is_known THEN
        -- The model knows what memory does at another size, so the residual fades. Half for each doubling is a
        -- judgement.
        estimate.residual := estimate.residual * 0.5 ^ estimate.doublings;
        estimate.spills := build.needed_kb > build.memory_kb;
        estimate.no_spill_kb := _pgdyno.no_spill_kb(build.family, ceil(build.needed_kb)::bigint, build.workers);
    END IF;

    estimate.index_bytes := (files.index).bytes;
    estimate.wal_bytes := (files.wal).bytes;
    estimate.temp_bytes := (files.temp).bytes;
    IF build.family = 'sort' THEN
        -- Workers hand their rows to the leader in files, which it merges.
        estimate.merge_passes := (_pgdyno.shape_of_sort(build)).passes + (build.workers > 0)::int;
        estimate.temp_bytes := CASE WHEN estimate.merge_passes > 0 THEN p_behaviour.temp_per_row * p_rows ELSE 0 END;
    END IF;
    estimate.bytes_read := (dataset.heap_bytes + dataset.toast_bytes) * p_rows / greatest(1, dataset.rows)
                         + coalesce(estimate.temp_bytes, 0);
    estimate.outgrows_cache := estimate.bytes_read > cache_bytes
                           AND estimate.bytes_read * p_model.largest_rows / p_rows <= cache_bytes;
    estimate.caveat := _pgdyno.caveat(estimate, p_observations, (files.index).is_rough);
    RETURN estimate;
END $$;

-- A row for each of a definition's candidates that has not failed, and whose variant has a model. Of those models it
-- gets the one that is nearest in workers.
CREATE FUNCTION _pgdyno.estimates(p_definition _pgdyno.definition, p_rows float8)
RETURNS SETOF _pgdyno.estimate LANGUAGE plpgsql STABLE ROWS 7 AS $$
DECLARE
    series       _pgdyno.series := _pgdyno.full_series(p_definition.subject_id);
    dataset      _pgdyno.dataset := _pgdyno.get_dataset(series.dataset_id);
    server       _pgdyno.server := _pgdyno.build_server(dataset.sweep_id);
    scale        float8 := p_rows / greatest(1, dataset.rows);
    -- For its own size a sampled subject answers from its samples, so that the finalists stay a check on the forecast.
    samples_only boolean := _pgdyno.is_sampled(series.subject_id) AND (scale = 1 OR NOT _pgdyno.has_times(series.id));
    observations _pgdyno.observation[] := _pgdyno.observations(p_definition, samples_only);
    behaviour    _pgdyno.behaviour := _pgdyno.behaviour_of(p_definition, observations);
    models       _pgdyno.model[] := ARRAY(
        SELECT _pgdyno.models(p_definition, samples_only, (SELECT sum(n) FROM unnest(observations))));
    asked        _pgdyno.candidate;
    wanted       int;
    nearest      _pgdyno.model;
BEGIN
    FOR asked IN
        SELECT * FROM _pgdyno.candidate
        WHERE series_id = series.id AND definition_id = p_definition.id
          AND series.state <> 'failed' AND NOT _pgdyno.has_failed(candidate)
    LOOP
        wanted := coalesce(asked.workers,
                           _pgdyno.unpinned_workers(server, p_definition, dataset, asked.memory_kb, scale));
        SELECT * INTO nearest FROM unnest(models) WHERE variant = asked.variant
        ORDER BY abs(workers - wanted), workers LIMIT 1;
        CONTINUE WHEN NOT FOUND;
        RETURN NEXT _pgdyno.estimate_for(asked, p_rows, wanted, nearest, behaviour, ARRAY(
            SELECT seen FROM unnest(observations) seen WHERE variant = nearest.variant AND workers = nearest.workers));
    END LOOP;
END $$;
