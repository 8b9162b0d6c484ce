-- On the target: builds each index on the probe, so that a bad definition is refused before any work, and measures
-- its keys on a few of the real rows.

CREATE FUNCTION _pgdyno.try_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    whole_row constant text := 'an expression takes the whole row';
    request          jsonb := current_setting('pgdyno.request')::jsonb;
    probe            regclass := request->>'probe';
    user_path        text := request->>'search_path';
    wanted           record;
    index            pg_index;
    foreign_function text;
    key_width        text;
    predicate        text;
    measurement      text;
    share            numeric;
    key_bytes        numeric;
    probed_rows      bigint;
    row_bytes        numeric;
    hint             text;
    context          text;
    indexes          jsonb := '[]';
BEGIN
    EXECUTE format('SELECT count(*), avg(%s) FROM %s', request->>'row_width', request->>'rows')
    INTO probed_rows, row_bytes;

    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'indexes')
            AS asked (statements text, names_tablespace boolean, measures_values boolean)
    LOOP
        BEGIN
            PERFORM set_config('search_path', user_path, true);
            EXECUTE wanted.statements;
            SET LOCAL search_path = pg_catalog, pg_temp;

            SELECT * INTO index FROM pg_index WHERE indrelid = probe;
            IF concat(index.indexprs, index.indpred) LIKE '%:varattno 0 %' THEN
                RAISE feature_not_supported USING MESSAGE = whole_row;
            END IF;
            IF request->>'foreign_function_query' IS NOT NULL THEN
                EXECUTE request->>'foreign_function_query' INTO foreign_function
                USING ARRAY[index.indexrelid], '{}'::text[];
            END IF;

            SELECT string_agg(CASE WHEN attlen > 0 AND NOT wanted.measures_values THEN attlen::text
                                   ELSE format('coalesce(pg_catalog.pg_column_size(%s), 0)',
                                               pg_get_indexdef(attrelid, attnum, false)) END, ' + ')
            INTO key_width FROM pg_attribute WHERE attrelid = index.indexrelid;
            predicate := pg_get_expr(index.indpred, probe);
            -- An expression may be slow, so the rows end after a second.
            measurement := format(
                'SELECT pg_catalog.avg(((%1$s) IS TRUE)::int), pg_catalog.avg(%2$s) FILTER (WHERE %1$s)'
                ' FROM (SELECT * FROM %3$s WHERE pg_catalog.clock_timestamp() < %4$L OFFSET 0) sample',
                coalesce(predicate, 'true'), key_width, request->>'rows', clock_timestamp() + interval '1 s');
            share := NULL;
            key_bytes := NULL;
            -- In a query a function has the runner's rights, whoever owns the table.
            IF foreign_function IS NULL THEN
                BEGIN
                    PERFORM set_config('search_path', 'pg_catalog, ' || user_path, true);
                    EXECUTE measurement INTO share, key_bytes;
                    SET LOCAL search_path = pg_catalog, pg_temp;
                EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
                    NULL; -- the message may quote a row; the first build will fail likewise
                END;
            END IF;

            SELECT indexes || to_jsonb(seen) INTO indexes FROM (
                SELECT pg_get_indexdef(class.oid) AS ddl,
                       (SELECT amname FROM pg_am WHERE oid = class.relam) AS method,
                       ARRAY(SELECT jsonb_build_object('name', option_name, 'value', option_value)
                             FROM pg_options_to_table(class.reloptions)) AS options,
                       coalesce((SELECT spcname FROM pg_tablespace WHERE oid = class.reltablespace),
                                CASE WHEN wanted.names_tablespace THEN '' END) AS tablespace,
                       (SELECT array_agg(DISTINCT collname) FROM pg_collation WHERE oid = ANY (index.indcollation))
                           AS collations,
                       (SELECT min(pg_proc.oid::regprocedure::text)
                        FROM pg_depend JOIN pg_proc ON pg_proc.oid = refobjid
                        WHERE classid = 'pg_class'::regclass AND objid = class.oid
                          AND refclassid = 'pg_proc'::regclass AND proparallel <> 's') AS unsafe_function,
                       foreign_function,
                       ARRAY(SELECT jsonb_build_object(
                                 'name', attname, 'expression', pg_get_indexdef(attrelid, attnum, false),
                                 'is_key', attnum <= index.indnkeyatts, 'has_any_length', attlen < 0,
                                 'type', atttypid::regtype, 'modifier', atttypmod)
                             FROM pg_attribute WHERE attrelid = class.oid ORDER BY attnum) AS columns,
                       predicate,
                       index.indexprs IS NOT NULL AS has_expressions,
                       coalesce(share, 1) AS share,
                       key_bytes
                FROM pg_class class WHERE class.oid = index.indexrelid) seen;
            -- Takes the index away again.
            RAISE SQLSTATE 'DY000';
        EXCEPTION
            WHEN SQLSTATE 'DY000' THEN
                NULL;
            WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
              OR invalid_schema_name OR program_limit_exceeded OR internal_error THEN
                GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
                -- The probe's name in a message is that of its row type.
                IF SQLERRM = whole_row OR strpos(SQLERRM, request->>'schema') > 0 THEN
                    indexes := indexes || jsonb_build_object('problem', whole_row, 'hint',
                        'The copy is another table, with another row type. Name the columns, or build it unrehearsed.');
                ELSE
                    indexes := indexes || jsonb_build_object(
                        'problem', SQLERRM, 'hint', nullif(hint, ''),
                        'code_in_function', CASE WHEN context LIKE 'SQL function%' THEN SQLSTATE END);
                END IF;
        END;
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'probed_rows', probed_rows, 'row_bytes', row_bytes, 'probed_indexes', indexes,
        -- An event trigger may publish a table as it is made.
        'publication', (SELECT min(pubname::text) FROM pg_publication_tables WHERE schemaname = request->>'schema')
    )::text, true);
END $$;
