-- The index phase of pg_restore -j: the largest table's indexes first, all with the same settings. A constraint is
-- added by ALTER TABLE, so pg_restore runs nothing else on its table meanwhile.

-- A restore builds every index, and none concurrently.
CREATE FUNCTION _pgdyno.tells_of_restore(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_sweep.which = 'all' AND NOT p_sweep.is_concurrent) IS TRUE $$;

-- Rows that were just loaded get their hint bits from the first build that reads them, and the load's checkpoints and
-- autovacuum go on beside the builds. No rehearsal shows that. A gigabyte usually costs as much as 25 of the crowd's
-- builds, which is good to a factor of three.
CREATE FUNCTION _pgdyno.on_fresh_rows(p_way _pgdyno.way, p_table_bytes bigint, p_lone_seconds float8)
RETURNS _pgdyno.way LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    usual_lone_seconds constant float8 := 0.25;
    seconds float8 := 25 * coalesce(p_lone_seconds, usual_lone_seconds) * p_table_bytes / 1e9;
BEGIN
    p_way.seconds := p_way.seconds + seconds;
    p_way.low_seconds := p_way.low_seconds + seconds / 3;
    p_way.high_seconds := p_way.high_seconds + seconds * 3;
    RETURN p_way;
END $$;

CREATE FUNCTION _pgdyno.restore_runs(p_workload _pgdyno.workload, p_memory_kb bigint, p_with_workers boolean)
RETURNS _pgdyno.run[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    item _pgdyno.item;
    run  _pgdyno.run;
    runs _pgdyno.run[] := '{}';
BEGIN
    FOR item IN SELECT * FROM unnest(p_workload.items) ORDER BY table_bytes DESC, table_number, index_name COLLATE "C"
    LOOP
        item.needs_table := item.is_constraint;
        run := _pgdyno.run_of(item, coalesce(
            (SELECT way FROM unnest(item.ways) way WHERE memory_kb <= p_memory_kb AND (p_with_workers OR workers = 0)
             ORDER BY workers DESC, memory_kb DESC LIMIT 1),
            _pgdyno.squeezed_way(item, p_memory_kb)));
        IF item.table_number IS DISTINCT FROM (runs[cardinality(runs)]).item.table_number THEN
            run.way := _pgdyno.on_fresh_rows(run.way, item.table_bytes, p_workload.lone_seconds);
        END IF;
        run.task := cardinality(runs) + 1;
        runs := runs || run;
    END LOOP;
    RETURN runs;
END $$;

-- With and without workers, and each with the most memory that a build gains by. No row if some build would fail.
CREATE FUNCTION _pgdyno.restore_for(p_workload _pgdyno.workload, p_jobs int)
RETURNS TABLE (total _pgdyno.total_time, options text) LANGUAGE sql IMMUTABLE AS $$
    SELECT total, format('-c maintenance_work_mem=%s -c max_parallel_maintenance_workers=%s',
                         _pgdyno.show_quantity(wanted.memory_kb, 'kB'), wanted.workers)
    FROM _pgdyno.whole_megabytes(_pgdyno.memory_for(p_workload, p_jobs) / p_jobs) equal_kb,
         LATERAL (SELECT max(way.memory_kb) AS memory_kb, max(way.workers) AS workers
                  FROM unnest('{f,t}'::boolean[]) with_workers, unnest(p_workload.items) item,
                       _pgdyno.way_within(item, equal_kb, with_workers) way
                  GROUP BY with_workers HAVING count(way.seconds) = count(*)) wanted,
         _pgdyno.total_of(_pgdyno.simulate(_pgdyno.restore_runs(p_workload, wanted.memory_kb, wanted.workers > 0),
                                           p_jobs, p_workload.slowdowns, 0)) total
    WHERE _pgdyno.tells_of_restore(p_workload.sweep)
    ORDER BY p_jobs * wanted.workers > p_workload.worker_pool,
             total.seconds * CASE WHEN wanted.workers > 0 THEN 1.02 ELSE 1 END
    LIMIT 1
$$;
