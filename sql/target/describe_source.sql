-- On the target: the table to copy, its partitions, and the indexes asked for. It reads catalogs only.

CREATE OR REPLACE FUNCTION _pgdyno.describe_source() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
    named   text := coalesce(request->>'index', request->>'table');
    wanted  text := CASE WHEN request->>'index' IS NULL THEN 'table' ELSE 'index' END;
    object  regclass;
    source  regclass;
    kind    "char";
    members regclass[];
    locks   bigint;
    room    int := 0.8 * current_setting('max_locks_per_transaction')::int
        * (current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int);
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    PERFORM set_config('search_path', request->>'search_path', true);
    BEGIN
        object := pg_catalog.to_regclass(named);
    EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
        object := NULL;
    END;
    -- From here on every name comes out qualified.
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF object IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('there is no %s %s in database "%s"', wanted, named, current_database()),
            HINT = coalesce(
                (SELECT format('Did you mean %s.%I?', c.relnamespace::regnamespace, c.relname) FROM pg_class c
                 WHERE lower(c.relname) = lower(btrim(regexp_replace(named, '^.*\.', ''), '"')) AND c.relpersistence <> 't' LIMIT 1),
                'Write the name as in SQL: with its schema, and in double quotes if it has capitals or spaces.');
    END IF;

    source := CASE wanted WHEN 'table' THEN object ELSE (SELECT i.indrelid::regclass FROM pg_index i WHERE i.indexrelid = object) END;
    kind := (SELECT c.relkind FROM pg_class c WHERE c.oid = source AND c.relpersistence <> 't');
    IF source IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is not an index', object),
            HINT = 'To rehearse all indexes of a table, use indexes_of.';
    ELSIF (kind IN ('r', 'p', 'm')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is not a permanent table or a materialized view', source),
            HINT = 'Name the table that holds the rows. To rehearse one existing index, use index.';
    ELSIF NOT has_table_privilege(source, 'SELECT') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('role "%s" may not read %s', current_user, source),
            HINT = format('GRANT SELECT ON %s TO %I;', source, current_user);
    ELSIF row_security_active(source) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('row-level security on %s would hide rows from role "%s", so a copy would be too small', source, current_user),
            HINT = 'Connect as a role that sees every row: one with BYPASSRLS, or the owner unless the policies are forced.';
    END IF;

    -- Not pg_partition_tree, which would lock them all before they are counted.
    members := ARRAY(
        WITH RECURSIVE tree AS (
            SELECT source::oid AS member, 0 AS level
            UNION ALL
            SELECT i.inhrelid, tree.level + 1 FROM tree JOIN pg_inherits i ON i.inhparent = tree.member
            WHERE kind = 'p')
        SELECT member FROM tree ORDER BY level, member);
    -- One transaction locks each partition and its indexes, its copy, the copy's index and the copy's TOAST.
    SELECT sum(3 + 2 * (c.reltoastrelid <> 0)::int + (SELECT count(*) FROM pg_index i WHERE i.indrelid = c.oid))
    INTO locks FROM pg_class c WHERE c.oid = ANY (members);
    IF locks > room THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has %s partitions, and a copy would take %s locks at once, '
                             'which could leave none for other sessions', source, cardinality(members) - 1, locks),
            HINT = format('Rehearse the index on one partition, or on a server with max_locks_per_transaction = %s.',
                          ceil(current_setting('max_locks_per_transaction')::numeric * locks / room));
    END IF;
    IF EXISTS (SELECT FROM pg_class c WHERE c.oid = ANY (members) AND c.relkind = 'f') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s has a foreign table among its partitions', source),
            HINT = 'Rehearse the index on a local partition instead.';
    END IF;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'name', source::text,
        'bare_name', (SELECT c.relname FROM pg_class c WHERE c.oid = source),
        'partitioned', kind = 'p',
        'columns', (SELECT jsonb_agg(jsonb_build_object('name', a.attname, 'virtual', a.attgenerated = 'v', 'unchecked', EXISTS (
                        SELECT FROM pg_constraint k WHERE k.conrelid = source AND k.contype = 'n' AND k.conkey = ARRAY[a.attnum] AND NOT k.convalidated))
                        ORDER BY a.attnum)
                    FROM pg_attribute a WHERE a.attrelid = source AND a.attnum > 0 AND NOT a.attisdropped),
        'relations', (
            SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
                'number', m.number - 1,
                'name', m.oid::text,
                'parent', CASE WHEN m.number > 1 THEN
                    (SELECT array_position(members, i.inhparent::regclass) - 1 FROM pg_inherits i WHERE i.inhrelid = c.oid) END,
                'bound', CASE WHEN m.number > 1 THEN pg_get_expr(c.relpartbound, c.oid) END,
                'partition_key', pg_get_partkeydef(c.oid),
                'unlogged', c.relpersistence = 'u',
                'method', (SELECT am.amname FROM pg_am am WHERE am.oid = c.relam),
                'tablespace', (SELECT t.spcname FROM pg_tablespace t WHERE t.oid = c.reltablespace),
                'may_use_tablespace', c.reltablespace = 0 OR has_tablespace_privilege(c.reltablespace, 'CREATE'),
                'options', (SELECT jsonb_object_agg(o.option_name, o.option_value) FROM pg_options_to_table(c.reloptions) o
                            WHERE o.option_name !~ 'vacuum|user_catalog_table'),
                -- Where a partition stores a column otherwise than the table does.
                'storage', (SELECT jsonb_agg(jsonb_build_object('column', a.attname, 'storage', a.attstorage, 'compression', a.attcompression))
                            FROM pg_attribute a JOIN pg_attribute top ON top.attrelid = source AND top.attname = a.attname
                            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
                              AND (a.attstorage, a.attcompression) <> (top.attstorage, top.attcompression)),
                'heap_bytes', pg_relation_size(c.oid),
                'toast_bytes', CASE c.reltoastrelid WHEN 0 THEN 0 ELSE pg_total_relation_size(c.reltoastrelid) END
            )) ORDER BY m.number)
            FROM unnest(members) WITH ORDINALITY m (oid, number) JOIN pg_class c ON c.oid = m.oid),
        'indexes', (
            SELECT coalesce(jsonb_agg(jsonb_build_object(
                'name', c.relname,
                'qualified_name', c.oid::regclass::text,
                'ddl', pg_get_indexdef(c.oid),
                'lacks_partitions', kind = 'p' AND NOT i.indisvalid,
                'is_valid', i.indisvalid,
                'exclusion', i.indisexclusion,
                'tablespace', coalesce((SELECT t.spcname FROM pg_tablespace t WHERE t.oid = c.reltablespace), ''),
                'may_use_tablespace', c.reltablespace = 0 OR has_tablespace_privilege(c.reltablespace, 'CREATE'),
                'bytes', coalesce((SELECT sum(pg_relation_size(t.relid)) FROM pg_partition_tree(c.oid) t), pg_relation_size(c.oid))
            ) ORDER BY c.oid), '[]')
            FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
            WHERE i.indrelid = source AND (request->>'list_indexes')::boolean AND (wanted = 'table' OR c.oid = object)
              -- What a failed REINDEX CONCURRENTLY has left is to be dropped, not rebuilt.
              AND (wanted = 'index' OR i.indisvalid OR c.relname !~ '_cc(new|old)\d*$'))
    )::text, true);
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING MESSAGE = format('another session holds an exclusive lock on %s', source),
        HINT = 'Try again when it has finished; pg_locks shows which session it is.';
END $$;
