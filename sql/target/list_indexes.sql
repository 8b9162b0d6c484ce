-- On the source's server: the indexes of a table, a schema or the database. It reads catalogs only.

CREATE FUNCTION _pgdyno.list_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first_user_oid constant oid := 16384;
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    block_size  bigint := current_setting('block_size');
    only_schema oid := (SELECT oid FROM pg_namespace WHERE nspname = request->>'schema');
    only_table  oid;
    -- Asking for the size of these would wait, so their statistics stand in.
    locked      oid[] := ARRAY(SELECT relation FROM pg_locks
                               WHERE mode = 'AccessExclusiveLock' AND relation > 0
                                 AND database IN (SELECT 0 UNION SELECT oid FROM pg_database
                                                                 WHERE datname = current_database()));
    listed      jsonb;
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL jit = off;
    PERFORM set_config('search_path', request->>'search_path', true);
    BEGIN
        only_table := pg_catalog.to_regclass(request->>'table');
    EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
        only_table := NULL;
    END;
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF coalesce(request->>'schema', request->>'table') IS NOT NULL AND only_schema IS NULL
       AND NOT EXISTS (SELECT FROM pg_class WHERE oid = only_table AND relkind IN ('r', 'p', 'm')) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('there is no %s in database "%s"',
                             coalesce('schema ' || quote_ident(request->>'schema'), 'table ' || (request->>'table')),
                             current_database()),
            HINT = 'Write the name as in SQL: in double quotes if it has capitals or spaces.';
    END IF;

    WITH RECURSIVE tree AS (
        SELECT oid AS root, oid AS member FROM pg_class WHERE relkind IN ('p', 'I') AND NOT relispartition
        UNION
        SELECT only_table, only_table
        UNION
        SELECT root, inhrelid FROM tree
        JOIN pg_inherits ON inhparent = member JOIN pg_class ON oid = inhrelid AND relispartition),
    in_scope AS MATERIALIZED (
        SELECT pg_index.*, nspname, index.relname, index.relkind, index.relam, index.reloptions, heap.reltoastrelid,
               heap.reloptions AS table_options,
               heap.relpersistence = 'u' AND heap.relkind = 'r' AND pg_is_in_recovery() AS is_on_primary_only,
               CASE WHEN heap.relpages > 0 AND heap.reltuples > 0 THEN heap.reltuples / heap.relpages
                    ELSE block_size / 100 END AS rows_per_page,
               CASE WHEN indpred IS NOT NULL AND indisvalid AND index.reltuples >= 0 AND heap.reltuples > 0
                    THEN least(1, index.reltuples / heap.reltuples) ELSE 1 END AS share
        FROM pg_index
        JOIN pg_class index ON index.oid = indexrelid
        JOIN pg_class heap ON heap.oid = indrelid
        JOIN pg_namespace ON pg_namespace.oid = heap.relnamespace
        WHERE heap.relkind IN ('r', 'm', 'p') AND heap.relpersistence <> 't'
          AND (index.relkind = 'i' OR NOT indisvalid)
          AND heap.relnamespace = coalesce(only_schema, heap.relnamespace)
          AND (only_table IS NULL OR indrelid IN (SELECT member FROM tree WHERE root = only_table))),
    sized AS MATERIALIZED (
        SELECT oid, coalesce(on_disk, block_size * greatest(0, relpages)) AS bytes,
               on_disk IS NOT NULL OR relpages > 0 AS is_known
        FROM pg_class, LATERAL (
            SELECT CASE WHEN oid <> ALL (locked) AND NOT (relpersistence = 'u' AND pg_is_in_recovery())
                        THEN pg_relation_size(oid) END AS on_disk OFFSET 0) file
        WHERE oid IN (SELECT unnest(ARRAY[indexrelid, indrelid, reltoastrelid]) FROM in_scope))
    SELECT coalesce(jsonb_agg(seen), '[]') INTO listed FROM (
        SELECT CASE WHEN indexrelid < first_user_oid THEN 'catalog'
                    WHEN nspname ~ '^(_pgdyno(_river)?|pgdyno_scratch|pgdyno_t_[0-9a-f]{12}.*)$' THEN 'own'
                    WHEN relkind = 'I' THEN 'incomplete'
                    WHEN NOT indisvalid AND relname ~ '_cc(new|old)\d*$' THEN 'leftover'
                    ELSE 'index' END AS kind,
               indexrelid AS index_oid,
               indrelid AS table_oid,
               coalesce(tree.root, indexrelid) AS root_oid,
               nspname AS schema_name,
               relname AS index_name,
               indrelid::regclass::text AS table_name,
               amname AS method,
               ARRAY(SELECT jsonb_build_object('name', option_name, 'value', option_value)
                     FROM pg_options_to_table(reloptions)) AS options,
               format_type(atttypid, NULL) AS key_type,
               atttypmod AS key_modifier,
               indisvalid AS is_valid,
               indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x')) AS is_constraint,
               indisexclusion AS is_exclusion,
               num_nonnulls(indexprs, indpred) > 0 AS is_computed,
               indexrelid IN (SELECT objid FROM pg_depend
                              WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_proc'::regclass
                                AND refobjid >= first_user_oid) AS calls_own_function,
               (share * rows_per_page * heap.bytes / block_size)::bigint AS rows,
               heap.bytes AS heap_bytes,
               coalesce(toast.bytes, 0) AS toast_bytes,
               index.bytes AS index_bytes,
               (SELECT option_value::int FROM pg_options_to_table(table_options)
                WHERE option_name = 'parallel_workers') AS parallel_workers,
               heap.is_known AS has_size,
               uniqueness.keys AS unique_keys, uniqueness.condition AS unique_condition,
               CASE WHEN is_on_primary_only
                        THEN 'its table is unlogged, and so cannot be read on a standby: use the primary as the source'
                    WHEN NOT heap.is_known
                        THEN 'its table was locked and has no statistics, so its size is not known' END AS problem
        FROM in_scope
        JOIN pg_am ON pg_am.oid = relam
        JOIN pg_attribute ON attrelid = indexrelid AND attnum = 1
        JOIN sized heap ON heap.oid = indrelid
        JOIN sized index ON index.oid = indexrelid
        LEFT JOIN sized toast ON toast.oid = reltoastrelid
        LEFT JOIN tree ON tree.member = indexrelid
        LEFT JOIN LATERAL (
            SELECT array_agg(concat(key, ' COLLATE ' || loose.oid::regcollation) ORDER BY number) AS keys,
                   format('CASE WHEN %s THEN %s END', coalesce(pg_get_expr(indpred, indrelid), 'true'),
                          -- PostgreSQL 14 lacks this column.
                          CASE WHEN to_jsonb(in_scope)->>'indnullsnotdistinct' = 'true' THEN 'true'
                               ELSE format('num_nulls(%s) = 0', string_agg(key, ', ')) END) AS condition
            FROM generate_series(1, indnkeyatts) number CROSS JOIN pg_get_indexdef(indexrelid, number, false) key
            LEFT JOIN pg_collation loose ON loose.oid = indcollation[number - 1] AND NOT collisdeterministic
            WHERE indisunique AND NOT indisexclusion AND indexrelid >= first_user_oid AND indrelid <> ALL (locked)
              AND (NOT indisvalid OR 0 <> ANY (indcollation::oid[]) OR indexprs IS NOT NULL)
            HAVING count(*) > 0) uniqueness ON true) seen;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('listed_indexes', listed)::text, true);
END $$;
