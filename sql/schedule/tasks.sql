-- From items to the tasks of one plan.

-- The first setup with less memory than it was tried with. A sort minds that little, and a graph a great deal.
CREATE FUNCTION _pgdyno.squeezed_setup(p_item _pgdyno.item, p_memory_kb bigint) RETURNS _pgdyno.setup
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    setup    _pgdyno.setup := p_item.setups[1];
    share  float8 := least(1, greatest(1, p_memory_kb)::float8 / greatest(1, least(setup.memory_kb, p_item.needed_kb)));
    factor float8 := CASE p_item.family WHEN 'graph' THEN 1 + 4 * (1 - share) ELSE 1 - 0.05 * ln(share) END;
BEGIN
    IF p_memory_kb < greatest(1024, p_item.least_kb) THEN
        RETURN NULL;
    ELSIF setup.workers > 0 AND p_memory_kb < _pgdyno.kb_per_process() * (setup.workers + 1) THEN
        factor := factor * sqrt(setup.workers + 1);
        setup.workers := 0;
    END IF;
    setup.memory_kb := p_memory_kb;
    setup.seconds := setup.seconds * factor;
    setup.high_seconds := setup.high_seconds * factor ^ 2;
    setup.temp_bytes := greatest(setup.temp_bytes, CASE WHEN share < 1 THEN setup.index_bytes END);
    RETURN setup;
END $$;

-- The quickest within that memory. One that asks for more than an earlier one must be clearly quicker. NULL if the
-- build would fail.
CREATE FUNCTION _pgdyno.setup_within(p_item _pgdyno.item, p_memory_kb bigint, p_with_workers boolean)
RETURNS _pgdyno.setup LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    clearly constant float8 := 0.9;
    setup  _pgdyno.setup;
    best _pgdyno.setup := p_item.setups[1];
    fewest_workers int := best.workers;
BEGIN
    IF best.memory_kb > p_memory_kb THEN
        RETURN _pgdyno.squeezed_setup(p_item, p_memory_kb);
    END IF;
    FOREACH setup IN ARRAY p_item.setups LOOP
        IF setup.memory_kb <= p_memory_kb AND (p_with_workers OR setup.workers = fewest_workers)
           AND setup.seconds < clearly * best.seconds THEN
            best := setup;
        END IF;
    END LOOP;
    RETURN best;
END $$;

-- Workers do the work of the plain build, and about a tenth more.
CREATE FUNCTION _pgdyno.run_of(p_item _pgdyno.item, p_setup _pgdyno.setup) RETURNS _pgdyno.run
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    plain _pgdyno.setup := p_item.setups[1];
    run   _pgdyno.run;
BEGIN
    run.cores := CASE WHEN p_setup.workers = 0 THEN 1
                      WHEN plain.workers > 0 THEN sqrt(p_setup.workers + 1)
                      ELSE least(p_setup.workers + 1, greatest(1, 1.1 * plain.seconds / p_setup.seconds)) END;
    p_item.setups := NULL;
    run.item := p_item;
    run.setup := p_setup;
    RETURN run;
END $$;

-- Each build gets at most p_usual_kb or, if that makes it clearly quicker, p_large_kb. It may have workers if it and
-- those that must take turns with it are p_share_for_workers of all the work.
CREATE FUNCTION _pgdyno.runs_within(
    p_items _pgdyno.item[], p_usual_kb bigint, p_large_kb bigint, p_share_for_workers float8)
RETURNS _pgdyno.run[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT _pgdyno.run_of(item, CASE WHEN usual.seconds <= 1.25 * large.seconds THEN usual
                                         ELSE coalesce(large, usual) END)
        FROM (SELECT item, CASE WHEN needs_table THEN sum(plain.seconds) OVER (PARTITION BY table_number)
                                ELSE plain.seconds END
                           >= p_share_for_workers * sum(plain.seconds) OVER () AS with_workers
              FROM unnest(p_items) item, unnest(setups[:1]) plain) shared,
             _pgdyno.setup_within(item, p_usual_kb, with_workers) usual,
             _pgdyno.setup_within(item, p_large_kb, with_workers) large)
$$;

-- The runs in their order, with their tasks. Builds that must take turns are one task: those of a table that one of
-- them needs for itself, and all with more than p_usual_kb. Short ones share a task, to save starting psql for each.
-- Such a batch takes half of one job's share of what is left, so that the jobs end together even if the forecasts err.
CREATE FUNCTION _pgdyno.in_tasks(p_runs _pgdyno.run[], p_jobs int, p_usual_kb bigint)
RETURNS _pgdyno.run[] LANGUAGE sql IMMUTABLE AS $$
    WITH by_table AS (
        SELECT run, (item).number, (setup).seconds,
               CASE WHEN bool_or((item).needs_table) OVER (PARTITION BY (item).table_number)
                    THEN min((item).number) OVER (PARTITION BY (item).table_number) ELSE (item).number END AS chain
        FROM unnest(p_runs) run),
    by_memory AS (
        SELECT run, number, seconds,
               CASE WHEN max((run).setup.memory_kb) OVER (PARTITION BY chain) > p_usual_kb THEN 0
                    ELSE chain END AS chain
        FROM by_table),
    chains AS (
        SELECT chain, sum(seconds) AS seconds, least(2, sum(sum(seconds)) OVER () / (8 * p_jobs)) AS short,
               sum(sum(seconds)) OVER () AS total, count(*) AS builds
        FROM by_memory GROUP BY chain),
    ordered AS (
        SELECT chain, row_number() OVER longest_first AS place, seconds < short AS is_short,
               floor(sum(builds) OVER longest_first / most_builds
                     - 2 * p_jobs * ln(total - sum(seconds) OVER longest_first + 2 * p_jobs * last_seconds)) AS batch
        FROM chains, (VALUES (200, 0.25)) batches (most_builds, last_seconds)
        WINDOW longest_first AS (ORDER BY seconds DESC, chain)),
    tasks AS (
        SELECT chain, place, dense_rank() OVER (ORDER BY is_short, CASE WHEN is_short THEN batch ELSE place END) AS task
        FROM ordered)
    SELECT ARRAY(
        SELECT ROW((run).item, (run).setup, (run).cores, task, NULL, NULL, NULL)::_pgdyno.run
        FROM by_memory JOIN tasks USING (chain) ORDER BY place, seconds DESC, number)
$$;
