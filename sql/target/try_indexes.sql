-- On the target, in a transaction that is rolled back: builds each index on an empty table, so that
-- a bad definition is refused before any work, and measures its keys on a sample of the rows.

CREATE OR REPLACE FUNCTION _pgdyno.try_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    user_path text := current_setting('search_path');
    statement text;
    probe     regclass;
    index     pg_index;
    widths    text;
    predicate text;
    share     numeric;
    key_bytes numeric;
    sampled   bigint;
    row_bytes numeric;
    detail    text;
    indexes   jsonb := '[]';
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL client_min_messages = error;
    SET LOCAL max_parallel_maintenance_workers = 0;
    SET LOCAL row_security = off;
    FOR statement IN SELECT jsonb_array_elements_text(request->'create') LOOP
        EXECUTE statement;
    END LOOP;
    probe := (request->>'table')::regclass;
    EXECUTE format('SELECT count(*), avg(%s) FROM %s', request->>'row_bytes', request->>'sample') INTO sampled, row_bytes;

    FOR statement IN SELECT jsonb_array_elements_text(request->'indexes') LOOP
        BEGIN
            EXECUTE statement;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
                    OR invalid_schema_name OR program_limit_exceeded OR internal_error THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_HINT;
            RAISE invalid_parameter_value USING
                MESSAGE = format('the index %s cannot be built: %s', substr(statement, strpos(statement, request->>'table') + length(request->>'table') + 1), SQLERRM),
                HINT = coalesce(nullif(detail, ''), request->>'hint');
        END;

        SET LOCAL search_path = pg_catalog;
        SELECT * INTO index FROM pg_index i WHERE i.indrelid = probe;
        -- GIN's columns have the type of one entry, of which a value makes many.
        SELECT string_agg(CASE WHEN a.attlen > 0 AND am.amname <> 'gin' THEN a.attlen::text
                               ELSE format('coalesce(pg_column_size(%s), 0)', pg_get_indexdef(index.indexrelid, a.attnum, false)) END, ' + ')
        INTO widths FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_am am ON am.oid = c.relam WHERE a.attrelid = index.indexrelid;
        predicate := coalesce(pg_get_expr(index.indpred, probe), 'true');
        PERFORM set_config('search_path', user_path, true);
        BEGIN
            -- An expression may be slow, so the sample ends after a second.
            EXECUTE format('SELECT count(*) FILTER (WHERE %1$s)::numeric / nullif(count(*), 0), avg(%2$s) FILTER (WHERE %1$s)'
                           ' FROM (SELECT * FROM %3$s WHERE clock_timestamp() < $1 OFFSET 0) sample',
                           predicate, widths, request->>'sample')
                INTO share, key_bytes USING clock_timestamp() + interval '1 s';
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            share := NULL; -- the message may quote a row; the first build will fail likewise
            key_bytes := NULL;
        END;

        SET LOCAL search_path = pg_catalog;
        indexes := indexes || (
            SELECT jsonb_build_object(
                'ddl', pg_get_indexdef(c.oid),
                'method', (SELECT am.amname FROM pg_am am WHERE am.oid = c.relam),
                'options', (SELECT jsonb_object_agg(o.option_name, o.option_value) FROM pg_options_to_table(c.reloptions) o),
                'tablespace', (SELECT t.spcname FROM pg_tablespace t WHERE t.oid = c.reltablespace),
                'collations', (SELECT jsonb_agg(DISTINCT l.collname) FROM pg_collation l WHERE l.oid = ANY (index.indcollation)),
                'unsafe_function', (SELECT min(p.oid::regprocedure::text) FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid
                                    WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
                                      AND d.refclassid = 'pg_proc'::regclass AND p.proparallel <> 's'),
                'share', coalesce(share, 1),
                'key_bytes', key_bytes)
            FROM pg_class c WHERE c.oid = index.indexrelid);
        EXECUTE format('DROP INDEX %s', index.indexrelid::regclass);
        PERFORM set_config('search_path', user_path, true);
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object('sampled', sampled, 'row_bytes', row_bytes, 'indexes', indexes)::text, true);
END $$;
