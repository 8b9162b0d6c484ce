-- On the source's server: the sizes of the tables that a migration uses, and its invalid indexes. It reads no row.

CREATE FUNCTION _pgdyno.describe_sizes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names  text[] := ARRAY(SELECT jsonb_array_elements_text(current_setting('pgdyno.request')::jsonb));
    -- Asking for the size of these would wait.
    locked oid[] := ARRAY(SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0);
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL jit = off;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'sizes', ARRAY(
            WITH RECURSIVE own AS MATERIALIZED (
                SELECT oid, relname, format('%s.%I', relnamespace::regnamespace, relname) AS name FROM pg_class
                WHERE oid >= 16384 AND relpersistence <> 't'),
            tree AS (
                SELECT oid AS root, oid AS member FROM own JOIN unnest(names) name USING (name)
                UNION ALL
                SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
                WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)),
            summed AS (
                SELECT root, sum(CASE
                    WHEN relkind = 'f' OR member = ANY (locked) OR relpersistence = 'u' AND pg_is_in_recovery()
                        THEN 1::bigint << 40
                    WHEN relkind IN ('r', 'm') THEN pg_relation_size(member) ELSE 0 END) AS bytes
                FROM tree JOIN pg_class ON oid = member GROUP BY root)
            SELECT jsonb_build_object('name', own.name, 'bytes', bytes, 'namesake', min(other.name))
            FROM summed JOIN own ON own.oid = root
            LEFT JOIN own other ON other.relname = own.relname AND other.oid <> own.oid AND other.name !~ '^_?pgdyno'
            GROUP BY own.name, bytes),
        'invalid_indexes', ARRAY(
            SELECT jsonb_build_object(
                'name', relname, 'qualified_name', oid::regclass::text, 'is_partitioned', relkind = 'I')
            FROM pg_index JOIN pg_class ON oid = indexrelid WHERE NOT indisvalid))::text, true);
END $$;
