-- In a twin: the relations that the session has locked and those in $1, or with $2 all, for twin.relation. Two such
-- looks tell what a statement has done. Only with $3 do they have sizes. This body travels as a query.

CREATE FUNCTION _pgdyno.relations_now(oid[], boolean, boolean)
RETURNS TABLE (oid oid, table_oid oid, root_oid oid, file oid, kind text, name text, shape bigint, modes text[],
               scans bigint, read_rows bigint, inserted bigint, changed bigint, bytes bigint, method text)
LANGUAGE sql AS $$
    WITH locked AS (
        SELECT relation AS oid, array_agg(mode) AS modes FROM pg_lock_status()
        WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384 GROUP BY relation),
    -- A change to these can change what an index computes.
    code AS (
        SELECT unnest('{pg_proc, pg_enum, pg_operator, pg_collation, pg_ts_config, pg_ts_config_map,
                        pg_ts_dict}'::regclass[])::oid AS oid),
    listed AS (
        SELECT oid FROM locked UNION SELECT unnest($1::oid[]) UNION SELECT oid FROM code
        UNION SELECT oid FROM pg_class WHERE $2::boolean AND oid >= 16384)
    SELECT listed.oid,
           coalesce(indrelid, listed.oid),
           coalesce(CASE WHEN relkind = 'p' OR relkind = 'r' AND relispartition
                         THEN pg_partition_root(listed.oid)::oid END, 0),
           CASE WHEN relkind IN ('r', 'm', 'i') AND listed.oid >= 16384 THEN relfilenode ELSE 0 END,
           CASE WHEN listed.oid < 16384 THEN 'catalog of code'
                WHEN relkind = 'i' THEN CASE WHEN indisexclusion THEN 'exclusion index' ELSE 'index' END
                WHEN relkind = 'I' THEN 'partitioned index'
                WHEN relkind = 'p' THEN 'partitioned table'
                WHEN relkind = 'm' THEN 'materialized view'
                WHEN relkind IS NOT NULL THEN 'other' ELSE '' END,
           coalesce(relnamespace::regnamespace || '.' || quote_ident(relname), ''),
           CASE WHEN relkind IN ('r', 'p', 'm') AND listed.oid >= 16384 THEN hashtextextended(concat(
               relnamespace, relname, ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = listed.oid),
               ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
                     WHERE attrelid = listed.oid AND attnum > 0 ORDER BY attnum)), 0) ELSE 0 END,
           modes,
           pg_stat_get_xact_numscans(listed.oid),
           pg_stat_get_xact_tuples_returned(listed.oid),
           pg_stat_get_xact_tuples_inserted(listed.oid),
           pg_stat_get_xact_tuples_updated(listed.oid) + pg_stat_get_xact_tuples_deleted(listed.oid),
           coalesce(CASE WHEN $3::boolean AND relkind IN ('r', 'm', 'i') AND listed.oid >= 16384
                         THEN pg_table_size(listed.oid) END, 0),
           coalesce((SELECT amname::text FROM pg_am WHERE pg_am.oid = relam), '')
    FROM listed
    LEFT JOIN locked USING (oid)
    LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE pg_class.oid = listed.oid OFFSET 0) class ON true
    LEFT JOIN LATERAL (SELECT * FROM pg_index WHERE indexrelid = listed.oid OFFSET 0) index ON true
    WHERE relnamespace IS NULL OR relnamespace::regnamespace::text NOT LIKE 'pg\_toast%'
    ORDER BY listed.oid
$$;

-- Which indexes to time, of those in $1 that have been built. That of a partitioned table in $3 stands for those of its
-- partitions, if it is among the new ones in $2 or all of them were built. This body travels as a query.
CREATE FUNCTION _pgdyno.top_indexes(oid[], oid[], oid[])
RETURNS TABLE (table_oid oid, index_oid oid, table_name text, index_name text) LANGUAGE sql AS $$
    WITH built AS (SELECT oid, pg_partition_root(oid)::oid AS root FROM unnest($1::oid[]) oid),
    whole AS (
        SELECT root FROM built JOIN pg_index ON indexrelid = root
        WHERE indrelid = ANY ($3::oid[]) GROUP BY root
        HAVING root = ANY ($2::oid[]) OR count(*) = (SELECT count(*) FROM pg_partition_tree(root) WHERE isleaf))
    SELECT indrelid, indexrelid, format('%s.%I', own.relnamespace::regnamespace, own.relname), index.relname::text
    FROM pg_index JOIN pg_class index ON index.oid = indexrelid JOIN pg_class own ON own.oid = indrelid
    WHERE indexrelid = ANY (ARRAY(SELECT CASE WHEN root IN (TABLE whole) THEN root ELSE oid END FROM built))
    ORDER BY index.relname, indexrelid
$$;

-- In a twin: locks the tables that pgdyno.statement names, or else some of all, as a session that writes to them does.
-- It passes over what it would have to wait for.
CREATE FUNCTION _pgdyno.hold_as_writer() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    most_tables constant int := 100;
    statement text := lower(current_setting('pgdyno.statement'));
    named     oid[] := ARRAY(SELECT coalesce(indrelid, oid) FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
                             WHERE oid >= 16384 AND strpos(statement, lower(relname)) > 0);
    locking   text;
BEGIN
    SET LOCAL lock_timeout = '1ms';
    SET LOCAL statement_timeout = 0;
    FOR locking IN
        SELECT format(pattern, oid::regclass)
        FROM (SELECT oid FROM pg_class
              WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't'
                AND (named = '{}' OR oid = ANY (named) OR pg_partition_root(oid) = ANY (named))
              ORDER BY oid <> ALL (named) LIMIT most_tables) tables,
             -- To plan a query is to lock the table's indexes too.
             unnest(ARRAY['SELECT FROM ONLY %s LIMIT 0', 'EXPLAIN DELETE FROM ONLY %s']) pattern
    LOOP
        BEGIN
            EXECUTE locking;
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
    END LOOP;
END $$;
