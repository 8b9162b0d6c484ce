-- On the target: builds each index on the probe, so that a bad definition is refused before any work.

CREATE FUNCTION _pgdyno.try_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    whole_row constant text := 'an expression takes the whole row';
    request          jsonb := current_setting('pgdyno.request')::jsonb;
    probe            regclass := request->>'probe';
    -- The collation that is the source's default, if the target has another.
    source_default   oid := to_regcollation(request->>'default_collation');
    wanted           record;
    index            pg_index;
    foreign_function text;
    unsafe_function  text;
    explaining       text;
    plan             json;
    hint             text;
    context          text;
    indexes          jsonb[] := '{}';
BEGIN
    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'indexes')
            AS asked (statements text, search_path text, names_tablespace boolean)
    LOOP
        BEGIN
            PERFORM set_config('search_path', wanted.search_path, true);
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

            SELECT min(pg_proc.oid::regprocedure::text) INTO unsafe_function
            FROM pg_depend JOIN pg_proc ON pg_proc.oid = refobjid
            WHERE classid = 'pg_class'::regclass AND objid = index.indexrelid
              AND refclassid = 'pg_proc'::regclass AND proparallel <> 's';
            -- The server judges only the functions that are left after inlining, as in a plan. Planning may call one.
            IF unsafe_function IS NOT NULL AND foreign_function IS NULL THEN
                explaining := format('EXPLAIN (VERBOSE, FORMAT JSON) SELECT %s FROM %s',
                    concat_ws(', ', pg_get_expr(index.indexprs, probe), pg_get_expr(index.indpred, probe)), probe);
                PERFORM set_config('search_path', 'pg_catalog, ' || wanted.search_path, true);
                EXECUTE explaining INTO plan;
                SET LOCAL search_path = pg_catalog, pg_temp;
                SELECT (array_agg(oid::regprocedure::text ORDER BY oid::regprocedure::text <> unsafe_function))[1]
                INTO unsafe_function
                FROM pg_proc, json_array_elements_text(plan->0->'Plan'->'Output') output
                WHERE proparallel <> 's' AND provolatile = 'i'
                  AND strpos(' ' || translate(replace(output, '(', '( '), '.[', '  '),
                             ' ' || translate(replace(quote_ident(proname), '(', '( '), '.[', '  ') || '(') > 0;
            END IF;

            SELECT indexes || to_jsonb(seen) INTO indexes FROM (
                SELECT pg_get_indexdef(class.oid) AS ddl,
                       (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conindid = class.oid)
                           AS constraint_sql,
                       index.indisexclusion AS is_exclusion,
                       index.indisunique AS is_unique,
                       (SELECT amname FROM pg_am WHERE oid = class.relam) AS method,
                       ARRAY(SELECT jsonb_build_object('name', option_name, 'value', option_value)
                             FROM pg_options_to_table(class.reloptions)) AS options,
                       coalesce((SELECT spcname FROM pg_tablespace WHERE oid = class.reltablespace),
                                CASE WHEN wanted.names_tablespace THEN '' END) AS tablespace,
                       (SELECT array_agg(DISTINCT collname) FROM pg_collation WHERE oid = ANY (index.indcollation))
                           AS collations,
                       unsafe_function,
                       foreign_function,
                       keys.*,
                       pg_get_expr(index.indpred, probe) AS predicate,
                       -- All collations that are deterministic agree on what is equal.
                       ARRAY(SELECT DISTINCT concat_ws(' ',
                                 pg_get_indexdef(class.oid, number, false),
                                 coalesce(amopopr::regoperator::text, opcname),
                                 (SELECT oid::regcollation FROM pg_collation
                                  WHERE oid = index.indcollation[number - 1] AND NOT collisdeterministic),
                                 -- PostgreSQL 14 lacks this column.
                                 to_jsonb(index)->>'indnullsnotdistinct')
                             FROM generate_series(1, index.indnkeyatts) number
                             JOIN pg_opclass ON pg_opclass.oid = index.indclass[number - 1]
                             LEFT JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy)
                                                = (opcfamily, opcintype, opcintype, 3)
                             WHERE index.indisunique ORDER BY 1) AS unique_keys,
                       index.indexprs IS NOT NULL AS has_expressions,
                       index.indkey::int[] || ARRAY(
                           SELECT refobjsubid FROM pg_depend
                           WHERE classid = 'pg_class'::regclass AND objid = class.oid
                             AND refclassid = 'pg_class'::regclass AND refobjid = probe) AS used_columns
                FROM pg_class class, LATERAL (
                    SELECT array_agg(jsonb_build_object(
                               'name', attname, 'expression', expression, 'is_key', attnum <= index.indnkeyatts,
                               'length', attlen, 'type', atttypid::regtype, 'modifier', atttypmod,
                               'is_converted', opckeytype <> 0, 'operator_class', opcname,
                               'is_equal_image', EXISTS (
                                   SELECT FROM pg_amproc
                                   WHERE amprocfamily = opcfamily AND amproclefttype = opcintype AND amprocnum = 4
                                     AND NOT EXISTS (SELECT FROM pg_collation
                                                     WHERE oid = key_collation AND NOT collisdeterministic)))
                               ORDER BY attnum) AS columns,
                           array_agg(DISTINCT expression)
                               FILTER (WHERE source_default IS NOT NULL AND key_collation = '"default"'::regcollation
                                         AND index.indkey[attnum - 1] = 0) AS default_collated,
                           bool_or(key_collation IN (source_default, '"default"'::regcollation)
                                   AND pg_index_column_has_property(attrelid, attnum, 'orderable')
                                   AND opcname NOT LIKE '%pattern\_ops') AS sorts_by_default
                    FROM pg_attribute
                    CROSS JOIN pg_get_indexdef(attrelid, attnum, false) expression
                    CROSS JOIN LATERAL (SELECT index.indcollation[attnum - 1] AS key_collation) collated
                    LEFT JOIN pg_opclass ON pg_opclass.oid = index.indclass[attnum - 1]
                    WHERE attrelid = class.oid) keys
                WHERE class.oid = index.indexrelid) seen;
            -- Takes the index away again.
            RAISE SQLSTATE 'DY000';
        EXCEPTION
            WHEN SQLSTATE 'DY000' THEN
                NULL;
            WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
              OR invalid_schema_name OR program_limit_exceeded OR internal_error THEN
                GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
                -- The probe's name in a message is that of its row type.
                IF SQLERRM = whole_row OR strpos(SQLERRM, (request->>'schema') || '.') > 0 THEN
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
        'probed_indexes', indexes,
        'failed_changes', nullif(current_setting('pgdyno.failed_changes', true), '')::jsonb,
        'lacks_default_collation', obj_description(source_default, 'pg_collation') IS NOT NULL,
        'is_partitioned_by_default', EXISTS (
            SELECT FROM pg_partitioned_table WHERE partstrat = 'r' AND source_default = ANY (partcollation)),
        'collation_versions', ARRAY(SELECT pg_collation_actual_version(to_regcollation(name))
                                    FROM jsonb_array_elements_text(request->'collations') name),
        -- An event trigger may publish a table as it is made.
        'publication', (SELECT min(pubname::text) FROM pg_publication_tables WHERE schemaname = request->>'schema')
    )::text, true);
END $$;
