-- On any server: a query's plan for any values of its parameters, which it neither needs nor runs. The shape has how
-- each table is read, and the kinds of joins. The query's parameters are numbered from 101, since a plan has its own.

CREATE FUNCTION _pgdyno.plan_generically() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    own_path  text := current_setting('search_path');
    types     text[] := array_fill('unknown'::text, ARRAY[(request->>'last_number')::int]);
    preparing text;
    planning  text;
    plan      jsonb;
BEGIN
    SELECT format('PREPARE pgdyno_query (%s) AS %s',
                  string_agg(CASE WHEN request->'numbers' @> to_jsonb(number - 100) THEN 'unknown' ELSE 'int' END, ', '
                             ORDER BY number),
                  format(request->>'template',
                         VARIADIC ARRAY(SELECT '$' || 100 + generate_subscripts(types, 1)))),
           format('EXPLAIN (VERBOSE, FORMAT JSON) EXECUTE pgdyno_query (%s)', string_agg('NULL', ', '))
    INTO preparing, planning FROM generate_series(1, 100 + cardinality(types)) number;
    BEGIN
        SET LOCAL transaction_read_only = on;
        SET LOCAL lock_timeout = '2s';
        SET LOCAL plan_cache_mode = force_generic_plan;
        SET LOCAL enable_partition_pruning = off;
        PERFORM set_config(name, value, true)
        FROM jsonb_to_recordset(request->'settings') AS wanted (name text, value text);
        PERFORM set_config('search_path', request->>'search_path', true);
        EXECUTE preparing;
        EXECUTE planning INTO plan;
        SET LOCAL search_path = pg_catalog, pg_temp;
        SELECT ARRAY(SELECT format_type(type, -1) FROM unnest(parameter_types[101:]) type) INTO types
        FROM pg_prepared_statements WHERE name = 'pgdyno_query';
        DEALLOCATE pgdyno_query;
    -- A prepared statement outlives a rollback.
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        IF EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE name OPERATOR(pg_catalog.=) 'pgdyno_query') THEN
            DEALLOCATE pgdyno_query;
        END IF;
        RAISE;
    END;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('plan', plan, 'types', types, 'shape', ARRAY(
        SELECT DISTINCT CASE
            WHEN node ? 'Index Name' THEN (
                SELECT min(coalesce(pg_partition_root(oid), oid)::regclass::text) FROM pg_class
                WHERE relname = node->>'Index Name' AND relkind = 'i')
            WHEN node ? 'Relation Name' THEN (
                SELECT 'a scan of ' || coalesce(pg_partition_root(own), own)
                FROM to_regclass(format('%I.%I', node->>'Schema', node->>'Relation Name')) own)
            ELSE 'a ' || lower(node->>'Node Type') END
        FROM jsonb_path_query(plan, 'strict $.**') node
        WHERE node->>'Node Type' IN ('Seq Scan', 'Index Scan', 'Index Only Scan', 'Bitmap Index Scan',
                                     'Nested Loop', 'Hash Join', 'Merge Join')
        ORDER BY 1))::text, true);
    PERFORM set_config('search_path', own_path, true);
END $$;
