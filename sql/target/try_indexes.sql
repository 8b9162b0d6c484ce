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
    matching  bigint;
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
        SELECT string_agg(format('coalesce(pg_column_size(%s), 0)', pg_get_indexdef(index.indexrelid, n, false)), ' + ') INTO widths
        FROM generate_series(1, index.indnatts) n;
        BEGIN
            EXECUTE format('SELECT count(*), avg(%s) FROM %s WHERE %s', widths, request->>'sample',
                           coalesce(pg_get_expr(index.indpred, probe), 'true')) INTO matching, key_bytes;
        EXCEPTION WHEN OTHERS THEN
            matching := sampled; -- the message may quote a row; the first build will fail likewise
            key_bytes := NULL;
        END;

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
                'share', matching::numeric / greatest(sampled, 1),
                'key_bytes', key_bytes)
            FROM pg_class c WHERE c.oid = index.indexrelid);
        EXECUTE format('DROP INDEX %s', index.indexrelid::regclass);
        PERFORM set_config('search_path', user_path, true);
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object('sampled', sampled, 'row_bytes', row_bytes, 'indexes', indexes)::text, true);
END $$;
