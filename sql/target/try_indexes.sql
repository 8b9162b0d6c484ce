-- On the target or in a twin: builds each index on the probe, so that a bad definition is refused before any work.

CREATE FUNCTION _pgdyno.try_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request          jsonb := current_setting('pgdyno.request')::jsonb;
    probe            regclass := request->>'probe';
    present          oid[] := ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = probe);
    wanted           record;
    index            oid;
    foreign_function text;
    described        jsonb;
    hint             text;
    context          text;
    indexes          jsonb[] := '{}';
BEGIN
    SET LOCAL max_parallel_maintenance_workers = 0;
    SET LOCAL client_min_messages = error;
    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'indexes') AS asked (statements text, names_tablespace boolean)
    LOOP
        BEGIN
            PERFORM set_config('search_path', request->>'search_path', true);
            EXECUTE wanted.statements;
            SET LOCAL search_path = pg_catalog, pg_temp;
            index := (SELECT indexrelid FROM pg_index WHERE indrelid = probe AND indexrelid <> ALL (present));
            IF request->>'foreign_function_query' IS NOT NULL THEN
                EXECUTE request->>'foreign_function_query' INTO foreign_function USING ARRAY[index], '{}'::text[];
            END IF;

            PERFORM set_config('pgdyno.index', index::text, true),
                    set_config('pgdyno.foreign_function', CASE WHEN foreign_function IS NOT NULL THEN 'on' END, true),
                    set_config('search_path', request->>'search_path', true);
            EXECUTE pg_catalog.format('DO %L', pg_catalog.jsonb_object_field_text(request, 'describing'));
            described := current_setting('pgdyno.reply');
            indexes := indexes || (described || jsonb_build_object(
                'foreign_function', foreign_function,
                'tablespace', coalesce(described->>'tablespace', CASE WHEN wanted.names_tablespace THEN '' END)));
            -- Takes the index away again.
            RAISE SQLSTATE 'DY000';
        EXCEPTION
            WHEN SQLSTATE 'DY000' THEN
                NULL;
            WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
              OR invalid_schema_name OR program_limit_exceeded OR internal_error THEN
                GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
                indexes := indexes || jsonb_build_object(
                    'problem', SQLERRM, 'code', SQLSTATE, 'hint', nullif(hint, ''),
                    -- The probe's name in a message is that of its row type.
                    'takes_whole_row', strpos(SQLERRM, (request->>'schema') || '.') > 0,
                    'code_in_function', CASE WHEN context LIKE 'SQL function%' THEN SQLSTATE END);
        END;
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'probed_indexes', indexes,
        -- An event trigger may publish a table as it is made.
        'publication', (SELECT min(pubname::text) FROM pg_publication_tables WHERE schemaname = request->>'schema')
    )::text, true);
END $$;
