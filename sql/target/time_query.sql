-- On the target: runs one query on the copy a few times for each of several sets of values. It may only read, and no
-- row of its result leaves the server.

CREATE FUNCTION _pgdyno.time_query() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    enough_time constant interval := '0.3 s';
    long_pass   constant interval := '3 s'; -- in which warming the cache is no large part
    most_passes constant int := 25;
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    copy       regclass := request->>'copy';
    allowed    interval := (request->>'limit')::interval * (request->>'count')::int;
    statements text[];
    statement  text;
    held       text[];
    shape      jsonb;
    plan       jsonb;
    plans      jsonb := '[]';
    use        jsonb[] := '{}'; -- of the indexes: at first, after planning alone, and after one pass
    seen       jsonb;
    began      timestamptz;
    quickest   interval; -- of the passes; by the clock, one stall would end the timing and stay in its result
    passes     int := 0;
    times      float8[] := '{}';
    used       text[];
    problem    text;
BEGIN
    BEGIN
        EXECUTE format('DO %L', request->>'drawing');
        statements := current_setting('pgdyno.drawn', true);
        held := ARRAY(SELECT relation || mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0);
        IF NOT (request->>'locks_rows')::boolean THEN
            SET LOCAL transaction_read_only = on;
        END IF;
        FOR pass IN -1..most_passes LOOP
            IF pass <= 1 THEN
                EXECUTE request->>'index_use' INTO seen USING copy, plans;
                use := use || seen;
            END IF;
            EXIT WHEN passes > 0 AND clock_timestamp() - statement_timestamp() > allowed / 3
                   OR cardinality(times) >= 3 AND passes * quickest > enough_time;
            began := clock_timestamp();
            plans := '[]';
            FOREACH statement IN ARRAY statements LOOP
                EXECUTE format('EXPLAIN (%s FORMAT JSON) %s',
                               CASE WHEN pass >= 0 THEN 'ANALYZE, TIMING OFF, BUFFERS,' END, statement) INTO plan;
                plans := plans || plan;
            END LOOP;
            IF pass >= 0 THEN
                quickest := least(quickest, clock_timestamp() - began);
            END IF;
            IF pass <= 0 THEN
                EXECUTE request->>'uncopied_table' INTO problem USING request->'tables', held;
                SELECT coalesce(problem, min('writes')) INTO problem FROM pg_locks
                WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relation || mode <> ALL (held);
                EXIT WHEN problem IS NOT NULL;
            END IF;
            CONTINUE WHEN pass < 0 OR pass = 0 AND clock_timestamp() - began < least(long_pass, allowed / 6);
            passes := passes + 1;
            times := times || ARRAY(SELECT (own->>'Planning Time')::float8 + (own->>'Execution Time')::float8
                                    FROM jsonb_array_elements(plans) own);
        END LOOP;
        IF request->>'planning' IS NOT NULL AND problem IS NULL THEN
            EXECUTE format('DO %L', request->>'planning');
            shape := current_setting('pgdyno.reply')::jsonb->'shape';
        END IF;
        RAISE SQLSTATE 'DY000';
    EXCEPTION
        WHEN SQLSTATE 'DY000' THEN
            NULL;
        WHEN SQLSTATE 'DYQ01' THEN
            problem := SQLERRM;
        WHEN query_canceled THEN
            IF clock_timestamp() - statement_timestamp() < allowed THEN
                RAISE;
            END IF;
        WHEN read_only_sql_transaction THEN
            problem := 'writes';
        WHEN insufficient_resources OR operator_intervention OR transaction_rollback OR lock_not_available THEN
            RAISE;
        WHEN OTHERS THEN
            -- On real rows a message may quote one.
            problem := format('failed on the copy with SQLSTATE %s', SQLSTATE);
    END;

    used := ARRAY(SELECT name FROM jsonb_each(use[cardinality(use)]) own (name, last)
                  WHERE (last->>'is_planned')::boolean
                     OR (last->'scans')::int8 - (use[2]->name->'scans')::int8
                        > (use[2]->name->'scans')::int8 - (use[1]->name->'scans')::int8
                  ORDER BY name);
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'problem', (request->>'name') || ' ' || problem,
        'measurements', ARRAY(
            SELECT jsonb_build_object(
                'query', request->'number',
                'used_index', request->>'index' = ANY (used),
                'present_indexes', array_remove(used, request->>'index'),
                'plan', shape,
                'timed_out', passes = 0,
                'ms', coalesce((SELECT avg(median) FROM (
                                    SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY ms) AS median
                                    FROM unnest(times) WITH ORDINALITY runs (ms, number)
                                    GROUP BY number % cardinality(statements)) sets),
                               1000 * extract(epoch FROM (request->>'limit')::interval)),
                'buffers', round(avg((top->>'Shared Hit Blocks')::int8 + (top->>'Shared Read Blocks')::int8)),
                'rows_returned', avg((top->>'Actual Rows')::float8))
            FROM jsonb_path_query(plans, '$[*].Plan') top HAVING problem IS NULL))::text, true);
END $$;
