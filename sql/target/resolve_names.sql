-- On the source's server: what the names in a migration stand for now. It reads catalogs only.

CREATE FUNCTION _pgdyno.resolve_names() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    asked    record;
    relation oid;
    home     name;
    resolved jsonb[] := '{}';
BEGIN
    FOR asked IN
        SELECT * FROM jsonb_to_recordset(request->'names') AS listed (name text, search_path text, parts text[])
    LOOP
        PERFORM set_config('search_path', asked.search_path, true);
        home := pg_catalog.current_schema();
        BEGIN
            relation := pg_catalog.to_regclass(asked.name);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported THEN
            -- The role may not use the schema, which the question about the table will say.
            SET LOCAL search_path = pg_catalog, pg_temp;
            relation := (SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                         WHERE nspname = asked.parts[1] AND relname = asked.parts[2]);
        END;
        SET LOCAL search_path = pg_catalog, pg_temp;
        resolved := resolved || (
            SELECT to_jsonb(seen) FROM (
                SELECT asked.name, asked.search_path,
                       coalesce(nspname, asked.parts[cardinality(asked.parts) - 1], home, 'public') AS schema_name,
                       coalesce(indrelid, class.oid)::regclass::text AS table_name,
                       class.relkind = 'p' AS is_partitioned
                FROM (SELECT) one
                LEFT JOIN pg_class class ON class.oid = relation
                LEFT JOIN pg_namespace ON pg_namespace.oid = class.relnamespace
                LEFT JOIN pg_index ON indexrelid = class.oid) seen);
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'names', resolved,
        'indexed_tables', ARRAY(
            SELECT jsonb_build_object('schema_name', nspname, 'table_name', pg_class.oid::regclass::text)
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE (request->>'lists_tables')::boolean AND relkind IN ('r', 'm') AND relpersistence <> 't'
              AND nspname !~ '^(pg_|_?pgdyno|information_schema$)'
              AND EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid)
            ORDER BY pg_class.oid))::text, true);
END $$;
