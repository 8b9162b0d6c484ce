-- On the source's server: what the names in a migration stand for now. It reads no row.

CREATE FUNCTION _pgdyno.resolve_names() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    on_insert constant smallint := 4; -- a bit of tgtype
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    asked    record;
    relation oid;
    home     name;
    resolved jsonb[] := '{}';
    domains  jsonb[] := '{}';
    new_type oid;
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
                       class.relkind = 'p' AS is_partitioned,
                       class.relkind = 'r' AND NOT class.relhassubclass AND pg_relation_size(class.oid) <= 65536
                           AS is_tiny,
                       class.relhastriggers OR class.relhasrules AS has_triggers,
                       EXISTS (SELECT FROM pg_rewrite WHERE ev_class = class.oid)
                       OR EXISTS (SELECT FROM pg_trigger
                                  WHERE NOT tgisinternal AND tgtype & on_insert <> 0
                                    AND (tgrelid = class.oid OR class.relkind = 'p'
                                         AND class.oid IN (SELECT pg_partition_ancestors(tgrelid))))
                           AS has_insert_triggers,
                       EXISTS (SELECT FROM pg_constraint WHERE confrelid = class.oid) AS is_referenced,
                       EXISTS (SELECT FROM pg_partitioned_table JOIN pg_class part ON part.oid = partdefid
                               WHERE partrelid = class.oid AND (part.relkind <> 'r' OR pg_relation_size(part.oid) > 0))
                           AS has_default_partition,
                       ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = class.oid AND attnum > 0 AND attnotnull)
                           AS not_null_columns,
                       (SELECT min(other.oid::regclass::text) FROM pg_class other
                        WHERE cardinality(asked.parts) = 1 AND other.relname = class.relname
                          AND other.oid <> class.oid AND other.relpersistence <> 't') AS namesake
                FROM (SELECT) one
                LEFT JOIN pg_class class ON class.oid = relation
                LEFT JOIN pg_namespace ON pg_namespace.oid = class.relnamespace
                LEFT JOIN pg_index ON indexrelid = class.oid) seen);
    END LOOP;

    FOR asked IN
        SELECT * FROM jsonb_to_recordset(request->'columns') AS listed (effect_id bigint, type text, search_path text)
    LOOP
        PERFORM set_config('search_path', asked.search_path, true);
        BEGIN
            new_type := pg_catalog.to_regtype(asked.type);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
            new_type := NULL;
        END;
        SET LOCAL search_path = pg_catalog, pg_temp;
        domains := domains || ARRAY(
            WITH RECURSIVE chain AS (
                SELECT *, 0 AS depth FROM pg_type WHERE oid = new_type AND typtype = 'd'
                UNION ALL
                SELECT base.*, depth + 1 FROM chain JOIN pg_type base ON base.oid = chain.typbasetype
                WHERE base.typtype = 'd')
            SELECT jsonb_build_object(
                'effect_id', asked.effect_id,
                'base_type', (array_agg(format_type(typbasetype, typtypmod) ORDER BY depth DESC))[1],
                'has_default', bool_or(typdefault IS NOT NULL),
                'has_checks', bool_or(typnotnull OR EXISTS (SELECT FROM pg_constraint WHERE contypid = chain.oid)))
            FROM chain HAVING count(*) > 0);
    END LOOP;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'names', resolved,
        'domains', domains,
        'indexed_tables', ARRAY(
            SELECT jsonb_build_object('schema_name', nspname, 'table_name', pg_class.oid::regclass::text)
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE (request->>'lists_tables')::boolean AND relkind IN ('r', 'm') AND relpersistence <> 't'
              AND nspname !~ '^(pg_|_?pgdyno|information_schema$)'
              AND EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid)
            ORDER BY pg_class.oid))::text, true);
END $$;
