-- In a throw-away copy of a twin: runs one write many times, each in a transaction of its own, as an application does.
-- The figures are those of a busy table between two checkpoints: the first runs only warm up, and pay for the full
-- pages in the WAL. Should a checkpoint begin meanwhile, the WAL is that of the runs that logged no full page. A commit
-- does not wait for the disk, which no index changes.
--
-- An UPDATE that changes a row each time goes round the same rows. A statement that can do its work only once gets
-- other values each time, and a pass that is rolled back warms up for it.

CREATE PROCEDURE _pgdyno.time_write()
LANGUAGE plpgsql AS $$
DECLARE
    most_runs    constant int := 20000;
    cycles       constant int := 20;
    pass_time    constant interval := '3 s';
    commit_bytes constant int := 34; -- of the record, which no plan counts
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    written    regclass := request->>'written';
    members    oid[] := ARRAY(SELECT written::oid UNION SELECT relid FROM pg_partition_tree(written));
    runs       int := (SELECT least(most_runs, greatest(10 * cycles, sum(reltuples) / 10)) FROM pg_class
                       WHERE oid = ANY (members) AND relkind <> 'p');
    -- A GIN index puts off its work.
    catching_up text := (SELECT 'SELECT ' || string_agg(format('gin_clean_pending_list(%s::oid)', indexrelid), ', ')
                         FROM pg_index JOIN pg_class ON oid = indexrelid JOIN pg_am ON pg_am.oid = relam
                         WHERE indrelid = ANY (members) AND relkind = 'i' AND amhandler = 'ginhandler'::regproc);
    running    constant text := 'EXPLAIN (ANALYZE, WAL, TIMING OFF, FORMAT JSON) SELECT pg_temp.pgdyno_run($1)';
    marking    constant text := 'INSERT INTO pgdyno_checkpoints.canary DEFAULT VALUES';
    counting   text := format($count$
        SELECT ARRAY[sum(pg_stat_get_xact_tuples_inserted(own) + pg_stat_get_xact_tuples_updated(own)
                         + pg_stat_get_xact_tuples_deleted(own)),
                     sum(pg_stat_get_xact_tuples_updated(own)), sum(pg_stat_get_xact_tuples_hot_updated(own))]::int8[]
        FROM unnest(%L::oid[]) own$count$, members);
    replays    boolean := request->'parameters' @> '[{"role": "inserted"}]';
    is_once    boolean := replays OR (request->>'may_be_idempotent')::boolean;
    statements text[];
    statement  text;
    held       text[];
    plan       jsonb;
    use        jsonb;
    before     bigint[]; -- rows written, updated, and updated HOT
    after      bigint[];
    sums       bigint[] := '{0, 0, 0}';
    began      timestamptz;
    committing timestamptz;
    warmed     int;
    done       int := 0;
    failed     int := 0;
    code       text;
    ms         float8 := 0;
    logged     bigint[];       -- the bytes of WAL of each run
    images     bigint[];       -- and its full pages
    put_off    jsonb := '{"WAL Bytes": 0, "WAL FPI": 0}';
    is_calm    boolean;        -- no checkpoint began
    wal_bytes  float8;
    timed_out  boolean := false;
    problem    text;
BEGIN
    CREATE FUNCTION pg_temp.pgdyno_run(text) RETURNS void LANGUAGE plpgsql
        AS 'BEGIN EXECUTE $1; SET CONSTRAINTS ALL IMMEDIATE; END';
    PERFORM set_config(name, value, false)
    FROM jsonb_to_recordset(request->'settings') AS wanted (name text, value text) WHERE value IS NOT NULL;
    SET synchronous_commit = off;
    -- No view shows a checkpoint until it ends, but a page's first change after its start logs the whole page.
    CREATE SCHEMA pgdyno_checkpoints CREATE TABLE canary ();
    BEGIN
        PERFORM set_config('pgdyno.count', runs::text, true),
                set_config('pgdyno.cycle', CASE WHEN replays THEN runs ELSE runs / cycles END::text, true);
        EXECUTE format('DO %L', request->>'drawing');
        statements := current_setting('pgdyno.drawn', true);
        -- The rows that it brings are the table's last ones, so those go first. An upsert still finds every other one.
        IF replays THEN
            FOR statement IN
                SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint
                WHERE confrelid = written AND conparentid = 0
                UNION ALL
                SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname) FROM pg_trigger
                WHERE tgrelid = ANY (members) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
                UNION ALL
                SELECT format('DELETE FROM %1$s WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM %1$s '
                              'ORDER BY ctid DESC LIMIT %2$s) AND hashtid(ctid) %% %3$s = 0', written,
                              cardinality(statements) * (SELECT max((own->>'row_offset')::int) + 1
                                                         FROM jsonb_array_elements(request->'parameters') own),
                              CASE WHEN request->>'template' ~* '\mon conflict\M' THEN 2 ELSE 1 END)
                UNION ALL
                SELECT format('ALTER TABLE %s ENABLE TRIGGER %I', tgrelid::regclass, tgname) FROM pg_trigger
                WHERE tgrelid = ANY (members) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
            LOOP
                EXECUTE statement;
            END LOOP;
        END IF;

        held := ARRAY(SELECT relation || mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0);
        -- The first that writes a row shows whether it can do so again, and what it uses.
        FOREACH statement IN ARRAY statements[:runs / cycles] LOOP
            after := NULL;
            BEGIN
                EXECUTE 'EXPLAIN (FORMAT JSON) ' || statement INTO plan;
                EXECUTE request->>'index_use' INTO use USING request->>'copy', plan;
                FOR attempt IN 1..2 LOOP
                    EXECUTE counting INTO before;
                    EXECUTE running USING statement;
                    EXECUTE counting INTO after;
                    EXIT WHEN after[1] = before[1] AND attempt = 1;
                    is_once := is_once OR after[1] = before[1];
                    warmed := 0;
                END LOOP;
                EXECUTE request->>'uncopied_table' INTO problem USING request->'tables', held;
                RAISE SQLSTATE 'DY000';
            EXCEPTION
                WHEN SQLSTATE 'DY000' THEN
                    NULL;
                WHEN integrity_constraint_violation OR raise_exception THEN
                    is_once := is_once OR warmed = 0 IS TRUE;
            END;
            EXIT WHEN warmed = 0 OR problem IS NOT NULL;
        END LOOP;
        IF is_once AND NOT replays THEN
            PERFORM set_config('pgdyno.cycle', runs::text, true);
            EXECUTE format('DO %L', request->>'drawing');
            statements := ARRAY(SELECT own FROM unnest(current_setting('pgdyno.drawn', true)::text[])
                                                    WITH ORDINALITY drawn (own, place)
                                GROUP BY own ORDER BY min(place));
        END IF;
    EXCEPTION
        WHEN SQLSTATE 'DYQ01' THEN
            problem := SQLERRM;
        WHEN query_canceled THEN
            timed_out := true;
        WHEN insufficient_resources OR operator_intervention OR transaction_rollback OR lock_not_available THEN
            RAISE;
        WHEN OTHERS THEN
            problem := format('failed on the copy with SQLSTATE %s', SQLSTATE);
    END;
    COMMIT;

    runs := CASE WHEN is_once THEN cardinality(statements) ELSE runs END;
    warmed := 0;
    EXECUTE marking;
    FOR pass IN 0..1 LOOP
        EXIT WHEN problem IS NOT NULL OR timed_out;
        began := clock_timestamp();
        FOR turn IN CASE WHEN is_once THEN 0 ELSE warmed END..runs - 1 LOOP
            EXIT WHEN pass = 0 AND turn >= runs / 4 AND NOT is_once OR pass = 1 AND turn >= warmed AND is_once;
            EXECUTE counting INTO before;
            BEGIN
                EXECUTE running INTO plan USING statements[turn % cardinality(statements) + 1];
                EXECUTE counting INTO after;
                IF pass = 0 AND is_once THEN
                    RAISE SQLSTATE 'DY000';
                END IF;
            EXCEPTION
                WHEN SQLSTATE 'DY000' THEN
                    NULL;
                WHEN query_canceled THEN
                    timed_out := true;
                    EXIT;
                WHEN insufficient_resources OR operator_intervention OR transaction_rollback THEN
                    RAISE;
                WHEN OTHERS THEN
                    after := before;
                    failed := failed + pass;
                    code := SQLSTATE;
            END;
            committing := clock_timestamp();
            COMMIT;
            IF pass = 0 THEN
                warmed := turn + 1;
            ELSIF after[1] > before[1] THEN
                ms := ms + (plan->0->>'Execution Time')::float8
                         + 1000 * extract(epoch FROM clock_timestamp() - committing);
                sums := ARRAY[sums[1] + after[1] - before[1], sums[2] + after[2] - before[2],
                              sums[3] + after[3] - before[3]];
                done := done + 1;
                logged[done] := (plan->0->'Plan'->>'WAL Bytes')::bigint + commit_bytes;
                images[done] := plan->0->'Plan'->>'WAL FPI';
            END IF;
            EXIT WHEN clock_timestamp() - began > pass_time;
        END LOOP;
        IF catching_up IS NOT NULL AND NOT timed_out THEN
            EXECUTE running INTO plan USING catching_up;
            ms := ms + pass * (plan->0->>'Execution Time')::float8;
            put_off := CASE pass WHEN 1 THEN plan->0->'Plan' ELSE put_off END;
        END IF;
    END LOOP;

    EXECUTE running INTO plan USING marking;
    is_calm := (plan->0->'Plan'->>'WAL FPI')::int = 0;
    SELECT avg(bytes) + (put_off->>'WAL Bytes')::float8 / nullif(done, 0) INTO wal_bytes
    FROM unnest(logged, images) run (bytes, pages)
    WHERE is_calm OR pages = 0 AND (put_off->>'WAL FPI')::bigint = 0;

    IF timed_out AND clock_timestamp() - statement_timestamp() < current_setting('statement_timeout')::interval THEN
        RAISE query_canceled;
    END IF;
    problem := coalesce(problem, CASE WHEN failed > done THEN format('failed on the copy with SQLSTATE %s', code)
                                      WHEN done = 0 AND NOT timed_out THEN 'wrote no row on the copy' END);
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'problem', (request->>'name') || ' ' || problem,
        'measurements', ARRAY(
            SELECT jsonb_build_object(
                'query', request->'number',
                'used_index', (use->(request->>'index')->>'is_planned')::boolean IS TRUE,
                'present_indexes', ARRAY(SELECT key FROM jsonb_each(use)
                                         WHERE (value->>'is_planned')::boolean AND key <> request->>'index'),
                'timed_out', done = 0,
                'ms', coalesce(ms / nullif(done, 0), 1000 * extract(epoch FROM (request->>'limit')::interval)),
                'rows_returned', sums[1]::float8 / nullif(done, 0),
                'wal_bytes', CASE WHEN NOT (request->>'is_unlogged')::boolean THEN round(wal_bytes)::int8 END,
                'hot_share', sums[3]::float8 / nullif(sums[2], 0))
            WHERE problem IS NULL))::text, false);
END $$;
