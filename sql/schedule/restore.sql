-- What the indexes add to pg_restore -j. It takes the largest table first, its rows and then its indexes, so builds
-- run beside other tables' loads. All have the same settings. A constraint is added by ALTER TABLE, so pg_restore
-- runs nothing else on its table meanwhile.

-- The time of work that no rehearsal shows, from its price for a gigabyte in builds of the concurrency test.
CREATE FUNCTION _pgdyno.seconds_for_bytes(p_builds_per_gb float8, p_bytes bigint, p_lone_seconds float8)
RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    usual_lone_seconds constant float8 := 0.25;
BEGIN
    RETURN p_builds_per_gb * coalesce(p_lone_seconds, usual_lone_seconds) * p_bytes / 1e9;
END $$;

-- The COPY of an item's table, as a run with no index. Its time only decides what overlaps, so it has no range.
CREATE FUNCTION _pgdyno.load_of(p_item _pgdyno.item, p_lone_seconds float8) RETURNS _pgdyno.run
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    item _pgdyno.item;
    setup  _pgdyno.setup;
BEGIN
    item.table_number := p_item.table_number;
    item.needs_table := true;
    item.is_concurrent := false;
    setup.workers := 0;
    setup.seconds := _pgdyno.seconds_for_bytes(60, p_item.table_bytes, p_lone_seconds);
    setup.low_seconds := setup.seconds;
    setup.high_seconds := setup.seconds;
    RETURN _pgdyno.run_of(item, setup);
END $$;

-- Rows that were just loaded get their hint bits from the first build that reads them. The price is that of a first
-- scan with checksums after a checkpoint, which logs each page again. With no checkpoint it is a quarter of that, and
-- autovacuum can add to it.
CREATE FUNCTION _pgdyno.on_fresh_rows(p_setup _pgdyno.setup, p_table_bytes bigint, p_lone_seconds float8)
RETURNS _pgdyno.setup LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds float8 := _pgdyno.seconds_for_bytes(15, p_table_bytes, p_lone_seconds);
BEGIN
    p_setup.seconds := p_setup.seconds + seconds;
    p_setup.low_seconds := p_setup.low_seconds + seconds / 3;
    p_setup.high_seconds := p_setup.high_seconds + seconds * 3;
    RETURN p_setup;
END $$;

CREATE FUNCTION _pgdyno.restore_runs(p_workload _pgdyno.workload, p_memory_kb bigint, p_with_workers boolean)
RETURNS _pgdyno.run[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    item _pgdyno.item;
    run  _pgdyno.run;
    load _pgdyno.run;
    runs _pgdyno.run[] := '{}';
BEGIN
    FOR item IN SELECT * FROM unnest(p_workload.items) ORDER BY table_bytes DESC, table_number, index_name COLLATE "C"
    LOOP
        item.needs_table := item.is_constraint;
        run := _pgdyno.run_of(item, coalesce(
            (SELECT setup FROM unnest(item.setups) setup
             WHERE memory_kb <= p_memory_kb AND (p_with_workers OR workers = 0)
             ORDER BY workers DESC, memory_kb DESC LIMIT 1),
            _pgdyno.squeezed_setup(item, p_memory_kb)));
        IF item.table_number IS DISTINCT FROM (runs[cardinality(runs)]).item.table_number THEN
            load := _pgdyno.load_of(item, p_workload.lone_seconds);
            load.task := cardinality(runs) + 1;
            runs := runs || load;
            run.setup := _pgdyno.on_fresh_rows(run.setup, item.table_bytes, p_workload.lone_seconds);
        END IF;
        run.task := cardinality(runs) + 1;
        runs := runs || run;
    END LOOP;
    RETURN runs;
END $$;

CREATE FUNCTION _pgdyno.added_by_builds(p_runs _pgdyno.run[], p_jobs int, p_slowdowns float8[])
RETURNS _pgdyno.total_time LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, whole.seconds - loads.seconds), greatest(0, whole.low_seconds - loads.seconds),
           greatest(0, whole.high_seconds - loads.seconds)
    FROM _pgdyno.total_of(_pgdyno.simulate(p_runs, p_jobs, p_slowdowns, 0)) whole,
         _pgdyno.total_of(_pgdyno.simulate(ARRAY(SELECT run FROM unnest(p_runs) run WHERE (item).number IS NULL),
                                           p_jobs, p_slowdowns, 0)) loads
$$;

-- With and without workers, and each with the most memory that a build gains by. No row if some build would fail.
CREATE FUNCTION _pgdyno.restore_for(p_workload _pgdyno.workload, p_jobs int)
RETURNS TABLE (total _pgdyno.total_time, options text) LANGUAGE sql IMMUTABLE AS $$
    SELECT total, format('-c maintenance_work_mem=%s -c max_parallel_maintenance_workers=%s',
                         _pgdyno.show_quantity(wanted.memory_kb, 'kB'), wanted.workers)
    FROM _pgdyno.whole_megabytes(_pgdyno.memory_for(p_workload, p_jobs) / p_jobs) equal_kb,
         LATERAL (SELECT max(setup.memory_kb) AS memory_kb, max(setup.workers) AS workers
                  FROM unnest('{f,t}'::boolean[]) with_workers, unnest(p_workload.items) item,
                       _pgdyno.setup_within(item, equal_kb, with_workers) setup
                  GROUP BY with_workers HAVING count(setup.seconds) = count(*)) wanted,
         _pgdyno.added_by_builds(_pgdyno.restore_runs(p_workload, wanted.memory_kb, wanted.workers > 0),
                                 p_jobs, p_workload.slowdowns) total
    WHERE (p_workload.sweep).tells_of_restore
    ORDER BY p_jobs * wanted.workers > p_workload.worker_pool,
             total.seconds * CASE WHEN wanted.workers > 0 THEN 1.02 ELSE 1 END
    LIMIT 1
$$;
