-- Figures for the listed indexes that were not rehearsed, from those that were.

CREATE FUNCTION _pgdyno.examples(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.example
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.listed_index_of(subject), _pgdyno.basis_of(answer), _pgdyno.rehearsed_setups(answer)
    FROM _pgdyno.subject, _pgdyno.answer_for(subject.id) answer
    WHERE sweep_id = p_sweep.id AND _pgdyno.is_listed(subject) AND answer.pick IS NOT NULL
$$;

CREATE FUNCTION _pgdyno.sort_of_key(p_index _pgdyno.listed_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT concat_ws(' ', p_index.key_type, p_index.is_computed, p_index.collations::text) $$;

-- A function of the user's may take any time, so its index says nothing of others.
CREATE FUNCTION _pgdyno.calibrations(p_examples _pgdyno.example[]) RETURNS SETOF _pgdyno.calibration
LANGUAGE sql IMMUTABLE AS $$
    SELECT (index).method, sort_of_key,
           sum(plain.seconds) / sum(_pgdyno.rough_seconds(index)),
           max(parallel.workers),
           sum(plain.seconds) FILTER (WHERE parallel.workers > 0) / sum(parallel.seconds)
    FROM unnest(p_examples) example
    CROSS JOIN _pgdyno.sort_of_key(index) sort_of_key
    CROSS JOIN unnest(setups[:1]) plain
    LEFT JOIN LATERAL (SELECT * FROM unnest(setups) WHERE workers > plain.workers
                       ORDER BY memory_kb LIMIT 1) parallel ON true
    WHERE NOT (index).calls_own_function
    GROUP BY (index).method, ROLLUP (sort_of_key)
$$;

-- A smaller partition may not get the workers of the largest.
CREATE FUNCTION _pgdyno.setups_like(p_example _pgdyno.example, p_index _pgdyno.listed_index) RETURNS _pgdyno.setup[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT _pgdyno.scaled_setup(
            setup, _pgdyno.rough_seconds(p_index) / _pgdyno.rough_seconds(p_example.index), 1.15)
        FROM unnest(p_example.setups) setup
        WHERE workers = (p_example.setups[1]).workers OR p_index.heap_bytes > 0.5 * (p_example.index).heap_bytes)
$$;

-- NULL for one that is short enough to need no rehearsal.
CREATE FUNCTION _pgdyno.why_rough(p_sweep _pgdyno.sweep, p_index _pgdyno.listed_index) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_index.effort IS NULL THEN
        RETURN p_index.problem;
    END IF;
    RETURN coalesce(
        p_index.problem,
        (SELECT (_pgdyno.full_series(id)).error FROM _pgdyno.subject
         WHERE sweep_id = p_sweep.id AND name = p_index.name),
        CASE p_sweep.state WHEN 'done' THEN 'the budget left no time for it'
                           ELSE 'the sweep has not reached it' END);
END $$;

-- With no workers, and with the current memory unless the method needs more.
CREATE FUNCTION _pgdyno.rough_setup(p_index _pgdyno.listed_index, p_item _pgdyno.item,
    p_calibrations _pgdyno.calibration[], p_current_kb bigint, p_ceiling_kb bigint)
RETURNS _pgdyno.setup LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    calibration _pgdyno.calibration := (
        SELECT each FROM unnest(p_calibrations) each
        WHERE method = p_index.method AND (sort_of_key IS NULL OR sort_of_key = _pgdyno.sort_of_key(p_index))
        ORDER BY sort_of_key NULLS LAST LIMIT 1);
    doubt  float8 := CASE WHEN calibration.sort_of_key IS NOT NULL THEN 1.5
                          WHEN calibration.factor IS NOT NULL THEN 2 ELSE 3 END;
    setup    _pgdyno.setup;
BEGIN
    setup.memory_kb := p_current_kb;
    IF p_item.least_kb > p_current_kb THEN
        setup.memory_kb := _pgdyno.round_memory(1.05 * p_item.least_kb);
    ELSIF p_item.family = 'graph' THEN
        setup.memory_kb := greatest(p_current_kb, least(p_ceiling_kb, _pgdyno.round_memory(p_item.needed_kb)));
    END IF;
    setup.workers := 0;
    -- Without a calibration, a concurrent build's second scan is guessed too.
    setup.seconds := _pgdyno.rough_seconds(p_index)
                 * coalesce(calibration.factor, CASE WHEN p_item.is_concurrent THEN 1.5 ELSE 1 END);
    setup.low_seconds := setup.seconds / doubt;
    setup.high_seconds := greatest(setup.seconds * doubt, _pgdyno.most_rough_seconds(p_index));
    setup.index_bytes := CASE WHEN p_index.is_valid THEN p_index.index_bytes
                            ELSE greatest(p_index.index_bytes, 24 * p_index.rows) END;
    setup.temp_bytes := CASE WHEN p_item.family = 'sort' AND p_item.needed_kb > setup.memory_kb THEN setup.index_bytes
                           ELSE 0 END;
    setup.wal_bytes := setup.index_bytes;
    RETURN setup;
END $$;

-- The setup with workers, by what they gained on others of its method. None unless the server would give it them all.
CREATE FUNCTION _pgdyno.lent_setup(
    p_index _pgdyno.listed_index, p_plain _pgdyno.setup, p_calibrations _pgdyno.calibration[], p_server _pgdyno.server)
RETURNS SETOF _pgdyno.setup LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    calibration     _pgdyno.calibration := (SELECT each FROM unnest(p_calibrations) each
                                  WHERE method = p_index.method AND sort_of_key IS NULL AND speedup > 1);
    setup        _pgdyno.setup := _pgdyno.scaled_setup(p_plain, 1 / calibration.speedup, 1.15);
    definition _pgdyno.definition;
BEGIN
    definition.method := p_index.method;
    setup.workers := calibration.workers;
    setup.memory_kb := greatest(p_plain.memory_kb, _pgdyno.kb_per_process() * (setup.workers + 1));
    setup.index_bytes := p_plain.index_bytes;
    setup.wal_bytes := p_plain.wal_bytes;
    -- Workers hand their rows over in files.
    setup.temp_bytes := greatest(p_plain.temp_bytes, p_plain.index_bytes);
    IF NOT p_index.calls_own_function AND setup.workers = _pgdyno.planned_workers(
        p_server, definition, p_index.heap_bytes, p_index.parallel_workers, setup.memory_kb, setup.workers)
    THEN
        RETURN NEXT setup;
    END IF;
END $$;
