-- A forecast in words: what the build will do, and what to distrust.

CREATE FUNCTION _pgdyno.forecast_nature(p_estimate _pgdyno.estimate) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(concat_ws(', ',
        CASE WHEN (p_estimate.build).family = 'graph'
                 THEN format('the graph will %sfit in memory', CASE WHEN p_estimate.spills THEN 'not ' END)
             WHEN p_estimate.spills
                 THEN 'the sort will spill and merge in ' || _pgdyno.plural(p_estimate.merge_passes, 'pass')
             WHEN NOT p_estimate.spills THEN 'the sort will fit in memory' END,
        'with ' || _pgdyno.plural(nullif((p_estimate.build).workers, 0), 'worker')), '')
$$;

-- The limit is for each process.
CREATE FUNCTION _pgdyno.passes_temp_limit(p_estimate _pgdyno.estimate, p_server _pgdyno.server) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_estimate.temp_bytes > 1024 * nullif(limit_kb, -1) * ((p_estimate.model).workers_launched + 1)
    FROM _pgdyno.read_quantity(coalesce(
        _pgdyno.value_in((_pgdyno.get_candidate(p_estimate.candidate_id)).settings, 'temp_file_limit'),
        _pgdyno.server_setting(p_server, 'temp_file_limit')), 'kB') limit_kb
$$;

-- p_observations are those that the estimate's model was fitted to.
CREATE FUNCTION _pgdyno.caveat(
    p_estimate _pgdyno.estimate, p_observations _pgdyno.observation[], p_bytes_are_rough boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    model         _pgdyno.model := p_estimate.model;
    definition    _pgdyno.definition := _pgdyno.get_definition(model.definition_id);
    server        _pgdyno.server := _pgdyno.real_server((_pgdyno.get_subject(definition.subject_id)).sweep_id);
    is_other_size boolean := p_estimate.doublings > 0.1;
    caveats       text[] := '{}';
BEGIN
    caveats := caveats || _pgdyno.disk_caveat(_pgdyno.get_sweep(server.sweep_id), p_estimate.disk);
    IF p_estimate.wanted_family <> model.family THEN
        caveats := caveats || format('This build will %ssort its rows, unlike the measured ones, which can halve or '
                                     'double the time.', CASE WHEN model.family = 'sort' THEN 'not ' END);
    END IF;
    caveats := caveats || _pgdyno.repeats_caveat(p_estimate);
    IF is_other_size AND NOT (_pgdyno.traits(definition.method)).is_known THEN
        caveats := caveats || format(
            'The cost of a %s build is not modelled well, and its size need not be linear in the rows.',
            definition.method);
    ELSIF p_bytes_are_rough THEN
        caveats := caveats || text
            'The measured indexes are too small, or their size is not linear in the rows, so the bytes are rough.';
    END IF;
    IF is_other_size AND model.smallest_rows = model.largest_rows THEN
        caveats := caveats || text 'The sweep had a single size, so the model could not check itself; use sample.';
    ELSIF abs(model.miss) > 0.15 THEN
        caveats := caveats || format('Fitted without its largest size, the model missed that by %s.',
                                     _pgdyno.percent(abs(exp(model.miss) - 1)));
    END IF;
    IF p_estimate.spills AND NOT EXISTS (SELECT FROM unnest(p_observations) WHERE spilled) THEN
        caveats := caveats || text
            'This build will spill and none of the measured ones did, so the cost of that is a guess.';
    END IF;
    IF model.family = 'tree' AND p_estimate.index_bytes > 2 * (p_estimate.build).buffer_bytes
       AND (SELECT max(index_bytes) FROM unnest(p_observations)) < (p_estimate.build).buffer_bytes THEN
        caveats := caveats || text 'The index will outgrow shared_buffers and the measured ones did not, '
                                   'so the cost of that is a guess.';
    END IF;
    IF p_estimate.wanted_workers <> model.workers AND definition.unsafe_function IS NULL THEN
        caveats := caveats || format('At this size the server asks for %s, and the time is for %s.',
                                     _pgdyno.plural(p_estimate.wanted_workers, 'worker'), model.workers_launched);
    END IF;
    IF _pgdyno.startup_caveat(p_estimate) IS NOT NULL THEN
        caveats := caveats || _pgdyno.startup_caveat(p_estimate);
    ELSIF p_estimate.doublings > 1 AND (SELECT max(seconds) FROM unnest(p_observations)) < 0.1 THEN
        caveats := caveats || text 'The measured builds took under a tenth of a second, too little to scale well.';
    END IF;
    IF _pgdyno.passes_temp_limit(p_estimate, server) THEN
        caveats := caveats || text 'Its temp files will pass temp_file_limit, and the build will then fail.';
    END IF;
    RETURN nullif(array_to_string(caveats, ' '), '');
END $$;

CREATE FUNCTION _pgdyno.repeats_caveat(p_estimate _pgdyno.estimate) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT text 'The index''s keys could not be counted, so its size is an upper bound. It depends on how they repeat.'
    FROM _pgdyno.get_definition((p_estimate.model).definition_id) definition
    WHERE _pgdyno.size_is_only_bounded(definition, (p_estimate.build).row_count, (p_estimate.model).largest_rows)
$$;
