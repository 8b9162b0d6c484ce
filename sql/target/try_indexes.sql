-- On the target, in a transaction that is rolled back: builds each index on an empty table, so that
-- a bad definition is refused before any work, and measures its keys on a sample of the rows.

-- Comes before the empty table is made, since making it, or its index, can call a function already.
CREATE OR REPLACE FUNCTION _pgdyno.refuse_foreign_functions() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    function text;
BEGIN
    EXECUTE request->>'foreign_function_query' INTO function
    USING ARRAY(SELECT name::regclass::oid FROM jsonb_array_elements_text(request->'tables') name),
          ARRAY(SELECT jsonb_array_elements_text(request->'words'));
    IF function IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = function || (request->>'refusal'), HINT = request->>'way_out';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.try_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    probe       regclass := request->>'table';
    user_path   text := request->>'search_path';
    statement   text;
    definition  text;
    index       pg_index;
    foreign_function text;
    widths      text;
    predicate   text;
    measurement text;
    share       numeric;
    key_bytes   numeric;
    sampled     bigint;
    row_bytes   numeric;
    detail      text;
    indexes     jsonb := '[]';
BEGIN
    EXECUTE format('SELECT count(*), avg(%s) FROM %s', request->>'row_bytes', request->>'sample')
    INTO sampled, row_bytes;

    FOR statement, definition IN
        SELECT wanted->>'statement', wanted->>'definition' FROM jsonb_array_elements(request->'indexes') wanted
    LOOP
      BEGIN
        BEGIN
            PERFORM set_config('search_path', user_path, true);
            EXECUTE statement;
            SET LOCAL search_path = pg_catalog, pg_temp;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
                    OR invalid_schema_name OR program_limit_exceeded OR internal_error THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_HINT;
            RAISE invalid_parameter_value USING
                MESSAGE = format('the index %s cannot be built: %s', definition, SQLERRM),
                HINT = coalesce(nullif(detail, ''), request->>'hint');
        END;

        SELECT * INTO index FROM pg_index i WHERE i.indrelid = probe;
        IF request->>'foreign_function_query' IS NOT NULL THEN
            EXECUTE request->>'foreign_function_query' INTO foreign_function
            USING ARRAY[index.indexrelid], '{}'::text[];
        END IF;
        -- GIN's columns have the type of one entry, of which a value makes many.
        SELECT string_agg(CASE WHEN a.attlen > 0 AND am.amname <> 'gin' THEN a.attlen::text
                               ELSE format('coalesce(pg_catalog.pg_column_size(%s), 0)',
                                           pg_get_indexdef(index.indexrelid, a.attnum, false)) END, ' + ')
        INTO widths
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_am am ON am.oid = c.relam
        WHERE a.attrelid = index.indexrelid;
        predicate := coalesce(pg_get_expr(index.indpred, probe), 'true');
        -- An expression may be slow, so the sample ends after a second.
        measurement := format(
            'SELECT pg_catalog.avg((%1$s IS TRUE)::int), pg_catalog.avg(%2$s) FILTER (WHERE %1$s)'
            ' FROM (SELECT * FROM %3$s WHERE pg_catalog.clock_timestamp() < %4$L OFFSET 0) sample',
            '(' || predicate || ')', widths, request->>'sample', clock_timestamp() + interval '1 s');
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

        indexes := indexes || (
            SELECT jsonb_build_object(
                'ddl', pg_get_indexdef(c.oid),
                'method', (SELECT am.amname FROM pg_am am WHERE am.oid = c.relam),
                'options', (SELECT jsonb_object_agg(o.option_name, o.option_value) FROM pg_options_to_table(c.reloptions) o),
                -- '' is the database's own, asked for by name.
                'tablespace', coalesce((SELECT t.spcname FROM pg_tablespace t WHERE t.oid = c.reltablespace),
                                       CASE WHEN definition ~* '\mtablespace\M' THEN '' END),
                'collations', (SELECT jsonb_agg(DISTINCT l.collname) FROM pg_collation l WHERE l.oid = ANY (index.indcollation)),
                'unsafe_function', (SELECT min(p.oid::regprocedure::text) FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid
                                    WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
                                      AND d.refclassid = 'pg_proc'::regclass AND p.proparallel <> 's'),
                'foreign_function', foreign_function,
                'columns', (SELECT jsonb_agg(jsonb_build_object(
                                'name', a.attname,
                                'expression', pg_get_indexdef(c.oid, a.attnum, false),
                                'is_key', a.attnum <= index.indnkeyatts,
                                'has_any_length', a.attlen < 0,
                                'type', a.atttypid::regtype,
                                'modifier', a.atttypmod) ORDER BY a.attnum)
                            FROM pg_attribute a WHERE a.attrelid = c.oid),
                'predicate', pg_get_expr(index.indpred, probe),
                'has_expressions', index.indexprs IS NOT NULL,
                'share', coalesce(share, 1),
                'key_bytes', key_bytes)
            FROM pg_class c WHERE c.oid = index.indexrelid);
        -- Unlike DROP INDEX, this also frees the locks on the index's partitions.
        RAISE SQLSTATE 'DY000';
      EXCEPTION WHEN SQLSTATE 'DY000' THEN
        NULL;
      END;
    END LOOP;

    PERFORM set_config('pgdyno.reply',
                       jsonb_build_object('sampled', sampled, 'row_bytes', row_bytes, 'indexes', indexes)::text, true);
END $$;
