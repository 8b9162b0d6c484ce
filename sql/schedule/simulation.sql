-- Plays tasks through on a number of lanes.
--
-- All builds that run together are slowed by the same factor. So the simulation keeps a work clock, which goes slower
-- than the real one by that factor, and on which a build takes as long as it would alone.

-- Beyond what was measured, more builds get no more done.
CREATE FUNCTION _pgdyno.slowdown_at(p_slowdowns float8[], p_cores float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    most  int := cardinality(p_slowdowns);
    below int := greatest(1, floor(p_cores));
BEGIN
    IF below >= most THEN
        RETURN p_slowdowns[most] * greatest(1, p_cores / most);
    END IF;
    RETURN p_slowdowns[below] + (p_slowdowns[below + 1] - p_slowdowns[below]) * greatest(0, p_cores - below);
END $$;

-- A free lane takes the first task that the locks allow. p_seconds_per_task is the time to start one.
CREATE FUNCTION _pgdyno.simulate(p_runs _pgdyno.run[], p_jobs int, p_slowdowns float8[], p_seconds_per_task float8)
RETURNS _pgdyno.run[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seconds_per_script constant float8 := 0.002;
    -- By run:
    tasks     int[];
    tables    int[];
    is_alone  boolean[];
    waits     boolean[];
    holds     boolean[];
    cores     float8[];
    work      float8[];
    lanes     int[] := array_fill(0, ARRAY[cardinality(p_runs)]);
    starts    float8[] := array_fill(0, ARRAY[cardinality(p_runs)]);
    ends      float8[] := starts;
    waiting   int[]; -- the first runs of the tasks that have not begun
    -- By lane:
    current   int[] := array_fill(NULL::int, ARRAY[p_jobs]);
    due       float8[] := array_fill('infinity'::float8, ARRAY[p_jobs]); -- on the work clock
    working   boolean[] := array_fill(false, ARRAY[p_jobs]);
    clock     float8 := 0;
    now       float8 := 0;
    load      float8 := 0;
    run       int;
    first     int;
BEGIN
    SELECT array_agg(task), array_agg((item).table_number), array_agg((item).needs_table),
           array_agg((item).is_concurrent), array_agg((item).holds_snapshot), array_agg(listed.cores),
           array_agg((setup).seconds / _pgdyno.slowdown_at(p_slowdowns, listed.cores) + seconds_per_script
                     + p_seconds_per_task * is_first::int),
           coalesce(array_agg(ordinality) FILTER (WHERE is_first), '{}')
    INTO tasks, tables, is_alone, waits, holds, cores, work, waiting
    FROM (SELECT *, task IS DISTINCT FROM lag(task) OVER (ORDER BY ordinality) AS is_first
          FROM unnest(p_runs) WITH ORDINALITY ORDER BY ordinality) listed;
    LOOP
        first := 1;
        FOR lane IN 1..p_jobs LOOP
            IF current[lane] IS NULL THEN
                <<tasks_in_order>>
                FOR place IN 1..cardinality(waiting) LOOP
                    run := waiting[place];
                    FOR other IN 1..p_jobs LOOP
                        CONTINUE tasks_in_order WHEN tables[current[other]] = tables[run]
                                                 AND (is_alone[run] OR is_alone[current[other]]);
                    END LOOP;
                    current[lane] := run;
                    waiting := array_remove(waiting, run);
                    EXIT;
                END LOOP;
            END IF;
            run := current[lane];
            IF lanes[run] = 0 THEN
                lanes[run] := lane;
                starts[run] := now;
                due[lane] := clock + work[run];
                working[lane] := true;
                load := load + cores[run];
            END IF;
            IF due[lane] < due[first] THEN
                first := lane;
            END IF;
        END LOOP;
        run := current[first];
        EXIT WHEN run IS NULL;

        now := now + (due[first] - clock) * _pgdyno.slowdown_at(p_slowdowns, load);
        clock := due[first];
        IF working[first] THEN
            working[first] := false;
            load := load - cores[run];
            -- A concurrent build ends only when the older snapshots are gone.
            FOR other IN 1..p_jobs * waits[run]::int LOOP
                IF working[other] AND holds[current[other]] THEN
                    due[first] := greatest(due[first], due[other]);
                END IF;
            END LOOP;
        END IF;
        IF due[first] = clock THEN
            ends[run] := now;
            due[first] := 'infinity';
            current[first] := CASE WHEN tasks[run + 1] = tasks[run] THEN run + 1 END;
        END IF;
    END LOOP;
    RETURN ARRAY(
        SELECT ROW(item, setup, listed.cores, task, played.lane, played.starts_at, played.ends_at)::_pgdyno.run
        FROM unnest(p_runs) WITH ORDINALITY listed
        JOIN unnest(lanes, starts, ends) WITH ORDINALITY played (lane, starts_at, ends_at) USING (ordinality)
        ORDER BY ordinality);
END $$;

-- Half of the builds' variance is taken to be common to them, as a machine's drift is, and half to even out. The
-- range also holds the longest build's own.
CREATE FUNCTION _pgdyno.total_of(p_runs _pgdyno.run[]) RETURNS _pgdyno.total_time
LANGUAGE sql IMMUTABLE AS $$
    SELECT total, total * (1 - saving / work), greatest(total * (1 + excess / work), latest)
    FROM (SELECT coalesce(max(ends_at), 0) AS total,
                 greatest(1e-9, sum((setup).seconds)) AS work,
                 coalesce(sqrt((sum(sooner) ^ 2 + sum(sooner ^ 2)) / 2), 0) AS saving,
                 coalesce(sqrt((sum(later) ^ 2 + sum(later ^ 2)) / 2), 0) AS excess,
                 max(starts_at + (setup).high_seconds) AS latest
          FROM unnest(p_runs), LATERAL (
              SELECT (setup).seconds - (setup).low_seconds AS sooner,
                     (setup).high_seconds - (setup).seconds AS later) margins
    ) summed
$$;
