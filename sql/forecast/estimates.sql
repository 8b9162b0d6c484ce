-- What a model says of each candidate that was asked for, at any size.

-- How the server would build with that memory. A method that has no buckets builds in one way at any size.
CREATE FUNCTION _pgdyno.family_at(p_definition _pgdyno.definition, p_rows float8, p_memory_kb bigint, p_measured text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN method.repeats = 'chained'
                THEN _pgdyno.family_of_build(method, _pgdyno.sorts_into_buckets(
                         p_definition, _pgdyno.real_server(subject.sweep_id),
                         p_rows * _pgdyno.largest_leaf_share(_pgdyno.whole_dataset(subject.source_id)), p_memory_kb))
                ELSE p_measured END
    FROM _pgdyno.traits(p_definition.method) method, _pgdyno.get_subject(p_definition.subject_id) subject
$$;

-- The free space that a real table has and its samples lack, as a share of its size. A copy of all its rows is
-- taken as it is.
CREATE FUNCTION _pgdyno.free_share(p_whole _pgdyno.dataset, p_observations _pgdyno.observation[]) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _pgdyno.is_copy(p_whole) AND row_count < 0.9 * p_whole.rows
                THEN greatest(0, 1 - heap_bytes::float8 / row_count * p_whole.rows / greatest(1, p_whole.heap_bytes))
                ELSE 0 END
    FROM unnest(p_observations) ORDER BY row_count DESC LIMIT 1
$$;

-- p_observations are those of p_model.
CREATE FUNCTION _pgdyno.estimate_for(p_candidate _pgdyno.candidate, p_rows float8, p_wanted_workers int,
    p_model _pgdyno.model, p_behaviour _pgdyno.behaviour, p_observations _pgdyno.observation[])
RETURNS _pgdyno.estimate LANGUAGE plpgsql STABLE AS $$
DECLARE
    definition _pgdyno.definition := _pgdyno.get_definition(p_candidate.definition_id);
    dataset    _pgdyno.dataset := _pgdyno.get_dataset((_pgdyno.get_series(p_candidate.series_id)).dataset_id);
    scale      float8 := p_rows / greatest(1, dataset.rows);
    files      record := _pgdyno.files_at(p_rows, p_candidate.memory_kb, definition, p_observations);
    build      _pgdyno.build_shape := _pgdyno.build_of(
        p_behaviour, p_rows, p_candidate.memory_kb, p_model.workers_launched, (files.index).bytes);
    estimate   _pgdyno.estimate;
BEGIN
    estimate.candidate_id := p_candidate.id;
    estimate.model := p_model;
    estimate.build := build;
    estimate.wanted_workers := p_wanted_workers;
    estimate.wanted_family := _pgdyno.family_at(definition, p_rows, p_candidate.memory_kb, p_model.family);
    estimate.costs := (_pgdyno.costs_of(build)).total;
    estimate.doublings := _pgdyno.log2(greatest(1, p_rows / p_model.largest_rows, p_model.smallest_rows / p_rows));

    SELECT coalesce(avg(_pgdyno.log_residual(p_behaviour, seen, p_model.price_factors)), 0) INTO estimate.residual
    FROM unnest(p_observations) seen WHERE p_candidate.id = ANY (seen.stands_for);
    SELECT sum(least_seconds) / sum(seconds) INTO estimate.quickest_share
    FROM unnest(p_observations) WHERE row_count = p_model.largest_rows;
    IF p_behaviour.need_is_known THEN
        -- The model knows what memory does at another size, so the residual fades. Half for each doubling is a
        -- judgement.
        estimate.residual := estimate.residual * 0.5 ^ estimate.doublings;
        estimate.spills := build.needed_kb > build.memory_kb;
        estimate.no_spill_kb := CASE WHEN _pgdyno.can_fit(build.needed_kb, p_behaviour.most_sort_kb, build.workers)
            THEN _pgdyno.no_spill_kb(build.family, ceil(build.needed_kb)::bigint, build.workers) END;
    END IF;

    estimate.index_bytes := (files.index).bytes + scale * _pgdyno.spare_bucket_bytes(definition);
    estimate.wal_bytes := (files.wal).bytes;
    estimate.temp_bytes := (files.temp).bytes;
    IF build.family = 'sort' THEN
        -- Workers hand their rows to the leader in files, which it merges.
        estimate.merge_passes := (_pgdyno.shape_of_sort(build)).passes + (build.workers > 0)::int;
        estimate.temp_bytes := CASE WHEN estimate.merge_passes > 0 THEN p_behaviour.temp_per_row * p_rows ELSE 0 END;
    ELSIF build.family = 'clusters' THEN
        -- In memory a row takes about a tenth more than in a file.
        estimate.temp_bytes := CASE WHEN build.workers > 0 OR 1.1 * build.needed_kb > build.memory_kb
                                    THEN p_behaviour.temp_per_row * p_rows ELSE 0 END;
    END IF;
    estimate.disk := _pgdyno.disk_use(
        _pgdyno.get_subject(definition.subject_id), scale, p_model.largest_rows / p_rows,
        _pgdyno.free_share(dataset, p_observations), estimate);
    estimate.bounds := _pgdyno.bounds_from_startup(estimate, p_behaviour, p_observations);
    estimate.caveat := _pgdyno.caveat(estimate, p_observations, (files.index).is_rough);
    RETURN estimate;
END $$;

-- A row for each of a definition's candidates that has not failed, and whose variant has a model. Of those models it
-- gets the one that builds as it would, and is nearest in workers.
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
    models       _pgdyno.model[] := ARRAY(
        SELECT _pgdyno.models(p_definition, samples_only, (SELECT sum(n) FROM unnest(observations))));
    asked        _pgdyno.candidate;
    wanted       int;
    nearest      _pgdyno.model;
    alike        _pgdyno.observation[];
BEGIN
    FOR asked IN
        SELECT * FROM _pgdyno.candidate
        WHERE series_id = series.id AND definition_id = p_definition.id
          AND series.state <> 'failed' AND NOT _pgdyno.has_failed(candidate)
    LOOP
        wanted := coalesce(asked.workers,
                           _pgdyno.unpinned_workers(server, p_definition, dataset, asked.memory_kb, scale));
        SELECT * INTO nearest FROM unnest(models) WHERE variant = asked.variant
        ORDER BY family <> _pgdyno.family_at(p_definition, p_rows, asked.memory_kb, family),
                 abs(workers - wanted), workers, largest_rows DESC LIMIT 1;
        CONTINUE WHEN NOT FOUND;
        alike := _pgdyno.of_family(observations, nearest.family);
        RETURN NEXT _pgdyno.estimate_for(
            asked, p_rows, wanted, nearest, _pgdyno.behaviour_of(p_definition, alike),
            ARRAY(SELECT seen FROM unnest(alike) seen WHERE variant = nearest.variant AND workers = nearest.workers));
    END LOOP;
END $$;
