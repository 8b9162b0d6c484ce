-- In a twin: the objects of the tables in $1, or with NULL of all, for twin.signObject. This body travels as a query.

CREATE FUNCTION _pgdyno.sign_objects(oid[])
RETURNS TABLE (kind text, table_name text, name text, identity text) LANGUAGE sql AS $$
    SELECT kind, format('%s.%I', relnamespace::regnamespace, relname), name, concat(pg_class.oid, ' ', number)
    FROM pg_class, LATERAL (
        SELECT 1, 'table', '', 0::oid
        UNION ALL
        SELECT 2, 'column', attname::text, attnum::oid FROM pg_attribute
        WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT 3, 'constraint', conname::text, oid FROM pg_constraint
        WHERE conrelid = pg_class.oid AND contype <> 'n' AND conparentid = 0
        UNION ALL
        SELECT 4, 'not null', attname::text, attnum::oid FROM pg_attribute
        WHERE attrelid = pg_class.oid AND attnum > 0 AND attnotnull) object (rank, kind, name, number)
    WHERE pg_class.oid = ANY (coalesce($1::oid[], ARRAY(SELECT oid FROM pg_class WHERE oid >= 16384)))
      AND relkind IN ('r', 'p') AND relpersistence <> 't'
    ORDER BY rank, pg_class.oid, number
$$;
