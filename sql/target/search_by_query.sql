-- On the target: the recall of the user's own search, for each of the held-out vectors. Rows are compared by a hash of
-- their text.

-- Once for each copy: what the query returns with no vector index. That stays as the comment of the held-out rows.
-- Where the last row has ties, any of them will do.
CREATE FUNCTION _pgdyno.search_exactly() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    fewest    constant int := 20; -- searches, where they are slow
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    held      regclass := request->>'held';
    last_rows text := substring(request->>'template' FROM '(?i)\mlimit (\d+)$');
    statement text;
    found     int[];
    exact     jsonb[] := '{}';
    problem   text;
BEGIN
    PERFORM set_config('pgdyno.reply', '{}', true);
    IF obj_description(held, 'pg_class') IS NOT NULL THEN
        RETURN;
    END IF;
    BEGIN
        EXECUTE request->>'preparing';
        EXECUTE format('DO %L', request->>'drawing');
        SET LOCAL transaction_read_only = on;
        FOREACH statement IN ARRAY current_setting('pgdyno.drawn', true)::text[] LOOP
            EXECUTE format('SELECT ARRAY(SELECT hashtext(pgdyno_row::text) FROM (%s) pgdyno_row)',
                           regexp_replace(statement, '(?i)\mlimit (\d+)$', 'FETCH FIRST \1 ROWS WITH TIES'))
            INTO found;
            exact := exact || jsonb_build_object('wanted', least(cardinality(found), last_rows::int), 'rows', found);
            EXIT WHEN cardinality(exact) >= fewest
                  AND clock_timestamp() - statement_timestamp() > fewest / 2 * (request->>'limit')::interval;
        END LOOP;
        RAISE SQLSTATE 'DY000';
    EXCEPTION
        WHEN SQLSTATE 'DY000' THEN
            SELECT CASE WHEN sum((own->>'wanted')::int) = 0 THEN 'returns no row on the copy'
                        WHEN sum(different) < 0.9 * sum((own->>'wanted')::int)
                            THEN 'returns rows that cannot be told apart' END
            INTO problem FROM unnest(exact) own,
                 LATERAL (SELECT count(DISTINCT hash) AS different FROM jsonb_array_elements(own->'rows') hash) counted;
        WHEN query_canceled THEN
            IF clock_timestamp() - statement_timestamp() < fewest * (request->>'limit')::interval THEN
                RAISE;
            END IF;
            problem := 'reached its time limit as an exact search';
        WHEN SQLSTATE 'DYQ01' THEN
            problem := SQLERRM;
        WHEN read_only_sql_transaction THEN
            problem := 'writes';
        WHEN insufficient_resources OR operator_intervention OR transaction_rollback OR lock_not_available THEN
            RAISE;
        WHEN OTHERS THEN
            problem := format('failed on the copy with SQLSTATE %s', SQLSTATE);
    END;
    IF problem IS NULL THEN
        EXECUTE format('COMMENT ON TABLE %s IS %L', held, to_jsonb(exact));
    END IF;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('problem', (request->>'name') || ' ' || problem)::text, true);
END $$;

-- For each kind of scan, at rising values of the search setting until the recall is enough. A value that is hopeless
-- after the first few searches gets no more.
CREATE FUNCTION _pgdyno.search_by_query() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first_few constant int := 20;
    far_off   constant float8 := 0.15;
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    copy       text := request->>'copy'; -- which it may be called only once it is prepared
    exact      jsonb[] := ARRAY(SELECT jsonb_array_elements(
                              obj_description((request->>'held')::regclass, 'pg_class')::jsonb));
    statements text[];
    held       text[];
    scan       text;
    value      int;
    began      timestamptz;
    found      int[];
    wanted     int;
    plan       jsonb;
    plans      jsonb;
    before     jsonb;
    use        jsonb;
    used       text[];
    times      float8[];
    recalls    float8[];
    returned   int[];
    is_short   boolean;
    recall     float8;
    measured   jsonb[] := '{}';
    problem    text;
BEGIN
    PERFORM set_config('pgdyno.reply', '{}', true);
    IF exact = '{}' THEN
        RETURN;
    END IF;
    EXECUTE request->>'preparing';
    EXECUTE format('DO %L', request->>'drawing');
    statements := (current_setting('pgdyno.drawn', true)::text[])[:cardinality(exact)];
    held := ARRAY(SELECT relation || mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0);
    SET LOCAL transaction_read_only = on;
    FOR scan IN SELECT jsonb_array_elements_text(request->'scans') LOOP
        PERFORM set_config(request->>'scan_setting', scan, true) WHERE scan <> 'off';
        FOR value IN SELECT jsonb_array_elements_text(request->'values') LOOP
            PERFORM set_config(request->>'setting', value::text, true) WHERE value > 0;
            SELECT '[]', '{}', '{}', '{}', false INTO plans, times, recalls, returned, is_short;
            EXECUTE request->>'index_use' INTO before USING copy, plans;
            -- These also warm the cache.
            FOR turn IN 1..least(first_few, cardinality(statements)) LOOP
                EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, BUFFERS, FORMAT JSON) ' || statements[turn] INTO plan;
                plans := plans || plan;
            END LOOP;
            EXECUTE request->>'index_use' INTO use USING copy, plans;
            used := ARRAY(SELECT name FROM jsonb_each(use) own (name, last)
                          WHERE (last->>'is_planned')::boolean OR last->'scans' > before->name->'scans' ORDER BY name);
            FOR turn IN 1..cardinality(statements) LOOP
                wanted := exact[turn]->>'wanted';
                began := clock_timestamp();
                EXECUTE format('SELECT ARRAY(SELECT hashtext(pgdyno_row::text) FROM (%s) pgdyno_row)', statements[turn])
                INTO found;
                times := times || 1000 * extract(epoch FROM clock_timestamp() - began)::float8;
                returned := returned || cardinality(found);
                is_short := is_short OR cardinality(found) < wanted;
                recalls := recalls || ARRAY(SELECT least(1, count(*)::float8 / wanted) FROM unnest(found) hash
                                            WHERE exact[turn]->'rows' @> to_jsonb(hash) HAVING wanted > 0);
                recall := (SELECT avg(own) FROM unnest(recalls) own);
                EXIT WHEN cardinality(recalls) >= first_few
                      AND (is_short OR NOT request->'vector_indexes' ?| used
                           OR recall < (request->>'recall')::float8 - far_off);
            END LOOP;
            SELECT measured || jsonb_build_object(
                'query', 0, 'search_value', value, 'iterative_scan', scan, 'timed_out', false, 'is_short', is_short,
                'used_index', request->>'index' = ANY (used), 'present_indexes', array_remove(used, request->>'index'),
                'ms', percentile_cont(0.5) WITHIN GROUP (ORDER BY ms), 'rows_returned', avg(row_count),
                'buffers', (SELECT round(avg((top->>'Shared Hit Blocks')::int8 + (top->>'Shared Read Blocks')::int8))
                            FROM jsonb_path_query(plans, '$[*].Plan') top),
                'recall', avg(own), 'recall_error', stddev_pop(own) / sqrt(count(own)))
            INTO measured FROM unnest(times, returned, recalls) searches (ms, row_count, own);
            -- A search that the planner leaves to no vector index is exact, and stays so at higher values.
            EXIT WHEN NOT request->'vector_indexes' ?| used
                   OR NOT is_short AND recall >= (request->>'enough')::float8
                   OR clock_timestamp() - statement_timestamp() > (request->>'limit')::interval;
        END LOOP;
    END LOOP;
    EXECUTE request->>'uncopied_table' INTO problem USING request->'tables', held;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'measurements', measured, 'problem', (request->>'name') || ' ' || problem)::text, true);
END $$;
