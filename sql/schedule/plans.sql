-- The plan for a number of jobs, and the number that is worth using.

-- Without a limit, what the server has to spare, but no less than each job would take today.
CREATE FUNCTION _pgdyno.memory_for(p_workload _pgdyno.workload, p_jobs int) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_workload.limit_kb, greatest(
        p_workload.spare_kb,
        (p_jobs - 1) * p_workload.current_kb
        + (SELECT greatest(p_workload.current_kb, max((setups[1]).memory_kb)) FROM unnest(p_workload.items))))
$$;

CREATE FUNCTION _pgdyno.whole_megabytes(p_kb bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT p_kb / 1024 * 1024 $$;

-- Ways to share the memory out: in equal parts, or with one large part for the builds that gain much by it.
CREATE FUNCTION _pgdyno.memory_splits(p_workload _pgdyno.workload, p_jobs int)
RETURNS TABLE (usual_kb bigint, large_kb bigint) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    limit_kb bigint := _pgdyno.memory_for(p_workload, p_jobs);
    equal_kb bigint := _pgdyno.whole_megabytes(limit_kb / p_jobs);
    room_kb  bigint := _pgdyno.whole_megabytes(limit_kb - (p_jobs - 1) * least(equal_kb / 2, p_workload.current_kb));
BEGIN
    RETURN QUERY SELECT equal_kb, equal_kb;
    RETURN QUERY
    SELECT _pgdyno.whole_megabytes((limit_kb - most_kb) / (p_jobs - 1)), most_kb
    FROM (SELECT max(least(room_kb, setup.memory_kb)) AS most_kb
          FROM unnest(p_workload.items) item, unnest(item.setups) setup,
               _pgdyno.setup_within(item, equal_kb, true) equal
          WHERE setup.memory_kb > equal_kb AND (equal.seconds <= 1.25 * setup.seconds) IS NOT TRUE) wanted
    WHERE most_kb > equal_kb AND p_jobs > 1;
END $$;

-- The most that the builds of p_jobs tasks can have at one time.
CREATE FUNCTION _pgdyno.peak_of(p_tasks int[], p_amounts bigint[], p_jobs int) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(sum(amount), 0)::bigint
    FROM (SELECT max(amount) AS amount FROM unnest(p_tasks, p_amounts) runs (task, amount)
          GROUP BY task ORDER BY 1 DESC NULLS LAST LIMIT p_jobs) largest
$$;

-- NULL if some build cannot do with the memory. Workers go to none, to the builds that would end last, or to all; a
-- later policy must be quicker by more than chance.
CREATE FUNCTION _pgdyno.plan_for(p_workload _pgdyno.workload, p_jobs int) RETURNS _pgdyno.run[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds_to_start_psql constant float8 := 0.02;
    has_workers  boolean := EXISTS (SELECT FROM unnest(p_workload.items) item, unnest(item.setups) WHERE workers > 0);
    policy       record;
    runs         _pgdyno.run[];
    best         _pgdyno.run[];
    best_seconds float8 := 'infinity';
    seconds      float8;
BEGIN
    FOR policy IN
        SELECT * FROM _pgdyno.memory_splits(p_workload, p_jobs) WITH ORDINALITY split,
                      unnest(ARRAY[2, 0.8 / p_jobs, 0]) share_for_workers
        WHERE has_workers OR share_for_workers > 1
        ORDER BY split.ordinality, share_for_workers DESC
    LOOP
        runs := _pgdyno.in_tasks(
            _pgdyno.runs_within(p_workload.items, policy.usual_kb, policy.large_kb, policy.share_for_workers),
            p_jobs, policy.usual_kb);
        CONTINUE WHEN (
            SELECT count((setup).seconds) < count(*)
                OR policy.share_for_workers <= 1
                   AND _pgdyno.peak_of(array_agg(task), array_agg((setup).workers), p_jobs) > p_workload.worker_pool
            FROM unnest(runs));
        runs := _pgdyno.simulate(runs, p_jobs, p_workload.slowdowns, seconds_to_start_psql);
        seconds := (_pgdyno.total_of(runs)).seconds;
        IF seconds < 0.98 * best_seconds THEN
            best := runs;
            best_seconds := seconds;
        END IF;
    END LOOP;
    RETURN best;
END $$;

-- 1, 2, 4, and more for as long as more were measured.
CREATE FUNCTION _pgdyno.job_counts(p_workload _pgdyno.workload) RETURNS SETOF int
LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 << power FROM generate_series(0, 6) power
    WHERE 1 << power <= greatest(4, cardinality(p_workload.slowdowns))
$$;

-- The fewest that come within the tolerance of the quickest, of those that get more work done than half as many.
-- p_seconds are those of p_counts.
CREATE FUNCTION _pgdyno.jobs_worth_using(p_workload _pgdyno.workload, p_counts int[], p_seconds float8[]) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    WITH tried AS (
        SELECT * FROM unnest(p_counts, p_seconds) tried (jobs, seconds)
        WHERE jobs = (SELECT min(count) FROM unnest(p_counts) count)
           OR p_workload.slowdowns[jobs] / jobs < 0.99 * p_workload.slowdowns[jobs / 2] / (jobs / 2))
    SELECT min(jobs) FROM tried
    WHERE seconds <= (SELECT min(seconds) FROM tried) * (1 + (p_workload.sweep).tolerance / 100)
$$;

CREATE FUNCTION _pgdyno.refuse_memory(p_workload _pgdyno.workload, p_jobs int) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('a memory_limit of %s is too little for %s: %s needs %s',
               _pgdyno.size(1024.0 * p_workload.limit_kb), _pgdyno.plural(p_jobs, 'job'), subject,
               _pgdyno.size(1024.0 * greatest(1024, least_kb))),
        'Raise the limit, or use fewer jobs.')
    FROM (SELECT * FROM unnest(p_workload.items) ORDER BY least_kb DESC NULLS LAST, number LIMIT 1) hungriest
$$;

-- With no p_jobs, for the number that is worth using.
CREATE FUNCTION _pgdyno.chosen_plan(p_workload _pgdyno.workload, p_jobs int) RETURNS _pgdyno.run[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    runs _pgdyno.run[];
BEGIN
    IF p_jobs IS NULL THEN
        SELECT coalesce(_pgdyno.jobs_worth_using(
                   p_workload, array_agg(jobs), array_agg((_pgdyno.total_of(plan)).seconds)), 1)
        INTO p_jobs FROM _pgdyno.job_counts(p_workload) jobs, _pgdyno.plan_for(p_workload, jobs) plan
        WHERE plan IS NOT NULL;
    END IF;
    runs := _pgdyno.plan_for(p_workload, p_jobs);
    PERFORM _pgdyno.refuse_memory(p_workload, p_jobs) WHERE runs IS NULL;
    RETURN runs;
END $$;

CREATE FUNCTION _pgdyno.plan_of(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text) RETURNS _pgdyno.run[]
LANGUAGE sql STABLE AS $$ SELECT _pgdyno.chosen_plan(_pgdyno.workload_of(p_sweep, p_jobs, p_memory_limit), p_jobs) $$;

-- The new indexes and temp files of the largest tasks, what the builds add, and the WAL that the server keeps. Only
-- with one job or one task is it known which builds have added theirs by then.
CREATE FUNCTION _pgdyno.peak_disk(p_sweep _pgdyno.sweep, p_runs _pgdyno.run[], p_jobs int) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT (CASE least(p_jobs, max(task)) WHEN 1 THEN coalesce(max(passing + added_so_far), 0)
                 ELSE _pgdyno.peak_of(array_agg(task), array_agg(passing), p_jobs) + coalesce(sum(added), 0) END
            + least(coalesce(sum(wal_bytes), 0), _pgdyno.most_wal_kept(p_sweep.id)))::bigint
    FROM (SELECT task, added, sum(added) OVER (ORDER BY ordinality) AS added_so_far,
                 least((setup).index_bytes, (item).old_bytes) + coalesce((setup).temp_bytes, 0) AS passing,
                 _pgdyno.real_wal(p_sweep.id, (setup).index_bytes, (setup).wal_bytes) AS wal_bytes
          FROM unnest(p_runs) WITH ORDINALITY, greatest(0, (setup).index_bytes - (item).old_bytes) added) builds
$$;

-- For how long each table is blocked: builds that overlap count once.
CREATE FUNCTION _pgdyno.blocked_by(p_runs _pgdyno.run[])
RETURNS TABLE (table_name text, blocks text, seconds float8, high_seconds float8,
               from_seconds float8, until_seconds float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT table_name, _pgdyno.most_blocking(array_agg(blocks)),
           sum(added), sum(added) * (sum((setup).high_seconds) / greatest(1e-9, sum((setup).seconds))),
           min(starts_at), max(ends_at)
    FROM (SELECT (item).table_name, (item).blocks, setup, starts_at, ends_at,
                 max(ends_at) OVER (PARTITION BY (item).table_name ORDER BY starts_at
                                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS blocked_until
          FROM unnest(p_runs) WHERE (item).blocks <> 'nothing') blocking,
         greatest(0, ends_at - greatest(starts_at, blocked_until)) added
    GROUP BY table_name
$$;
