-- On the target: plans one query against the copy or the probe and, if it is_timed, runs it a few times. It may only
-- read, and no row of its result leaves the server. Its locks tell which tables it has used, in functions too.

CREATE FUNCTION _pgdyno.time_query() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    enough_time constant interval := '0.3 s';
    most_runs   constant int := 25;
    a_name      constant text := '(?:"(?:[^"]|"")*"|\w+)';
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    copy     regclass := request->>'copy';
    is_timed boolean := request->>'is_timed';
    allowed  interval := request->>'limit';
    held     text[] := ARRAY(SELECT relation || mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0);
    indexes  oid[] := ARRAY(SELECT indexrelid FROM pg_index
                            WHERE coalesce(pg_partition_root(indrelid), indrelid) = copy);
    before   bigint;
    scans    bigint[] := '{}'; -- of those indexes: by planning alone, and then in each run
    options  text := 'VERBOSE,';
    began    timestamptz;
    explain  text;
    plan     jsonb;
    times    float8[] := '{}';
    problem  text;
BEGIN
    BEGIN
        SET LOCAL transaction_read_only = on;
        LOOP
            explain := format('EXPLAIN (%s FORMAT JSON) %s', options, request->>'query');
            SELECT sum(pg_stat_get_xact_numscans(each)) INTO before FROM unnest(indexes) each;
            PERFORM set_config('search_path', request->>'search_path', true);
            EXECUTE explain INTO plan;
            SET LOCAL search_path = pg_catalog, pg_temp;
            scans := scans || (SELECT sum(pg_stat_get_xact_numscans(each))::int8 - before FROM unnest(indexes) each);

            SELECT CASE WHEN bool_or(mode <> 'AccessShareLock') THEN 'writes, or locks rows'
                        ELSE format('reads %s, which is not copied', min(oid::regclass::text)) END
            INTO problem FROM pg_locks JOIN pg_class ON oid = relation
            WHERE pid = pg_backend_pid() AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f')
              AND relation || mode <> ALL (held)
              AND (mode <> 'AccessShareLock' OR coalesce(pg_partition_root(oid), oid) <> copy)
            HAVING count(*) > 0;
            -- Filler may be passed on to the result. Nothing may be computed from it, or compared with it.
            IF problem IS NULL AND options = 'VERBOSE,' AND request->'filler' <> '[]' THEN
                WITH node AS (SELECT node FROM jsonb_path_query(plan, 'strict $.**') node WHERE node ? 'Node Type'),
                computed AS (
                    SELECT regexp_replace(expression #>> '{}', $re$'[^']*'$re$, '', 'g') AS expression
                    FROM node, jsonb_each(node) part, jsonb_path_query(part.value, 'strict $.**') expression
                    WHERE part.key ~ '(Cond|Filter|Key|Sets|Call|Order By|Output)$'
                      AND jsonb_typeof(expression) = 'string'
                      AND (part.key <> 'Output' OR node->>'Node Type' IN ('SetOp', 'Recursive Union')
                           OR node ? 'Subplan Name' AND node->>'Subplan Name' NOT LIKE 'CTE %'
                           OR expression #>> '{}' !~ format('^(%1$s\.)?(%1$s|\*)$', a_name)))
                SELECT 'uses a column by * or as part of a whole row, and only those that it names leave the source'
                INTO problem
                FROM computed,
                     regexp_matches(expression, format('(?<![:\w"])(?:(%1$s)\.)?(%1$s|(?<=\.)\*)(?![\w(".])', a_name),
                                    'g') used
                WHERE used[2] = '*' OR request->'filler' ? used[2]
                   -- A list of aliases has given the column another name.
                   OR used[1] IN (SELECT quote_ident(node->>'Alias') FROM node WHERE node ? 'Relation Name')
                      AND used[2] NOT IN (SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = copy)
                LIMIT 1;
                -- A plan does not show what its functions compute.
                WITH RECURSIVE called (name, body) AS (
                    SELECT NULL::name, plan::text COLLATE "C"
                    UNION
                    SELECT proname, pg_get_functiondef(pg_proc.oid)
                    FROM called JOIN pg_proc ON strpos(lower(body), lower(proname)) > 0
                    JOIN pg_language ON pg_language.oid = prolang
                    WHERE pg_proc.oid >= 16384 AND prokind = 'f' AND (lanispl OR lanname = 'sql'))
                SELECT coalesce(problem, min(format('calls %I(), which may read columns that did not leave the source',
                                                    name)))
                INTO problem FROM called JOIN pg_class ON strpos(lower(body), lower(relname)) > 0
                WHERE name IS NOT NULL AND coalesce(pg_partition_root(oid), oid) = copy;
            END IF;
            EXIT WHEN problem IS NOT NULL OR NOT is_timed;

            IF options LIKE 'ANALYZE%' THEN
                times := times || (plan->0->>'Planning Time')::float8 + (plan->0->>'Execution Time')::float8;
                began := coalesce(began, clock_timestamp());
            END IF;
            EXIT WHEN cardinality(times) > most_runs OR clock_timestamp() - statement_timestamp() > allowed / 3
                   AND times <> '{}'
                   OR cardinality(times) > 3 AND clock_timestamp() - began > enough_time;
            options := 'ANALYZE, TIMING OFF, BUFFERS,';
        END LOOP;
        RAISE SQLSTATE 'DY000';
    EXCEPTION
        WHEN SQLSTATE 'DY000' THEN
            NULL;
        WHEN query_canceled THEN
            IF (clock_timestamp() - statement_timestamp() >= allowed) IS NOT TRUE THEN
                RAISE;
            END IF;
        WHEN read_only_sql_transaction THEN
            problem := 'writes';
        WHEN insufficient_resources OR operator_intervention OR transaction_rollback OR lock_not_available THEN
            RAISE;
        WHEN OTHERS THEN
            -- On real rows a message may quote one.
            problem := CASE WHEN is_timed THEN format('failed on the copy with SQLSTATE %s', SQLSTATE)
                            ELSE 'cannot be run on a copy of the table: ' || SQLERRM END;
            -- A twin's other tables are closed, since they have no rows.
            SELECT coalesce(min(format('reads %s, which is not copied', oid::regclass)), problem) INTO problem
            FROM pg_class
            WHERE SQLSTATE = '42501' AND relkind IN ('r', 'p', 'm') AND NOT has_table_privilege(oid, 'SELECT')
              AND right(SQLERRM, length(relname) + 1) = ' ' || relname;
    END;

    problem := (request->>'name') || ' ' || problem;
    IF problem IS NOT NULL AND NOT is_timed THEN
        RAISE invalid_parameter_value USING MESSAGE = problem, HINT = request->>'way_out';
    END IF;
    -- The first run has only warmed the cache.
    times := CASE WHEN cardinality(times) > 1 THEN times[2:] ELSE times END;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('problem', problem, 'measurements', ARRAY(
        SELECT jsonb_build_object(
            'query', request->'number',
            'search_value', 0,
            -- A plan does not show what its functions scan.
            'used_index', (plan @? '$.**."Index Name"' OR scans[cardinality(scans)] > scans[1]) IS TRUE,
            'timed_out', times = '{}',
            'ms', coalesce(percentile_cont(0.5) WITHIN GROUP (ORDER BY ms), 1000 * extract(epoch FROM allowed)),
            'buffers', (plan->0->'Plan'->>'Shared Hit Blocks')::int8 + (plan->0->'Plan'->>'Shared Read Blocks')::int8)
        FROM unnest(times) ms HAVING problem IS NULL))::text, true);
END $$;
