-- Many builds side by side. With no jobs it is the number that is worth using.

CREATE FUNCTION pgdyno.schedule(sweep text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (subject text, lane int, settings jsonb, starts_at_seconds float8, ends_at_seconds float8,
               "position" int, task int, index_name text, table_name text, blocks text, basis text, reason text,
               seconds float8, low_seconds float8, high_seconds float8, is_decisive boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 100 AS $$
    SELECT (item).subject, run.lane, _pgdyno.as_json(_pgdyno.settings_of(named, setup)), starts_at, ends_at,
           run.ordinality::int, run.task, (item).index_name, (item).table_name, (item).blocks, (item).basis,
           (item).reason, figures.seconds, figures.low_seconds, figures.high_seconds,
           (figures.seconds >= max(ends_at) OVER () / 10) IS TRUE
           OR rank() OVER (ORDER BY figures.seconds DESC NULLS LAST, run.ordinality) = 1
    FROM _pgdyno.sweep_named(sweep) named, unnest(_pgdyno.plan_of(named, jobs, memory_limit)) WITH ORDINALITY run,
         _pgdyno.figures_of(item, setup) figures
    ORDER BY run.ordinality
$$;
COMMENT ON FUNCTION pgdyno.schedule IS
    'A row for each index to build: its lane, its settings, and when it starts and ends with so many jobs.';

CREATE FUNCTION pgdyno.schedule_totals(sweep text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (lanes int, is_chosen boolean, is_worth_using boolean,
               seconds float8, low_seconds float8, high_seconds float8,
               peak_bytes bigint, peak_memory_kb bigint, memory_limit_kb bigint, slowdown float8,
               restore_seconds float8, restore_low_seconds float8, restore_high_seconds float8,
               restore_options text, is_worth_restoring_with boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 4 AS $$
DECLARE
    workload _pgdyno.workload := _pgdyno.workload_of(_pgdyno.sweep_named(sweep), jobs, memory_limit);
BEGIN
    RETURN QUERY
    WITH tried AS MATERIALIZED (
        SELECT count, planned AS total, restore.total AS restoring, restore.options,
               _pgdyno.peak_disk(workload.sweep, plan, count) AS disk,
               (SELECT _pgdyno.peak_of(array_agg(task), array_agg((setup).memory_kb), count)
                FROM unnest(plan)) AS memory
        FROM (SELECT _pgdyno.job_counts(workload) UNION SELECT jobs WHERE jobs IS NOT NULL) counts (count)
        CROSS JOIN coalesce(_pgdyno.plan_for(workload, count),
                            CASE WHEN count = coalesce(jobs, 1) THEN _pgdyno.chosen_plan(workload, count) END) plan
        CROSS JOIN _pgdyno.total_of(plan) planned
        LEFT JOIN _pgdyno.restore_for(workload, count) restore ON true
        WHERE plan IS NOT NULL),
    worth AS (
        SELECT _pgdyno.jobs_worth_using(workload, array_agg(count), array_agg((total).seconds)) AS using_make,
               _pgdyno.jobs_worth_using(workload, array_agg(count), array_agg((restoring).seconds)) AS restoring
        FROM tried)
    SELECT count, count = coalesce(jobs, using_make), count = using_make,
           (total).seconds, (total).low_seconds, (total).high_seconds,
           disk, memory, _pgdyno.memory_for(workload, count), workload.slowdowns[count],
           (tried.restoring).seconds, (tried.restoring).low_seconds, (tried.restoring).high_seconds,
           options, (count = worth.restoring) IS TRUE
    FROM tried, worth ORDER BY count;
END $$;
COMMENT ON FUNCTION pgdyno.schedule_totals IS
    'The schedule in sum, and what the indexes add to pg_restore: a row each for 1, 2, 4 and more jobs.';

CREATE FUNCTION pgdyno.blocked_tables(sweep text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (table_name text, blocks text, seconds float8, high_seconds float8,
               from_seconds float8, until_seconds float8, read_seconds float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 30 AS $$
    SELECT * FROM _pgdyno.tables_blocked(_pgdyno.sweep_named(sweep), jobs, memory_limit) ORDER BY 3 DESC, 1
$$;
COMMENT ON FUNCTION pgdyno.blocked_tables IS
    'A row for each table that a schedule or a migration blocks: for how long, between which times, and its reads.';

-- make has its own marks, which also hold after a restart and on the primary of a standby.
CREATE FUNCTION pgdyno.schedule_scripts(sweep text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (subject text, "position" int, task int, lane int, label text,
               starts_at_seconds float8, ends_at_seconds float8, script text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 100 AS $$
    SELECT (item).subject, run.ordinality::int, run.task, run.lane, _pgdyno.printable((item).index_name),
           starts_at, ends_at,
           _pgdyno.for_psql(concat(statements, E'\n\n-- By this, make knows that the index is the one that it built.\n',
                                   _pgdyno.files_query((item).index_name), ' \gset'))
    FROM _pgdyno.sweep_named(sweep) named,
         unnest(_pgdyno.plan_of(named, jobs, memory_limit)) WITH ORDINALITY run,
         LATERAL (SELECT string_agg(_pgdyno.psql_text(_pgdyno.never_skipped(line), seconds), E'\n' ORDER BY ordinality)
                         AS statements
                  FROM _pgdyno.run_lines(named, ROW(item, setup, cores, task, lane, starts_at, ends_at))
                      WITH ORDINALITY) written
    ORDER BY run.ordinality
$$;
COMMENT ON FUNCTION pgdyno.schedule_scripts IS
    'A script for psql for each index of the schedule. Those of one task must run one after another.';
