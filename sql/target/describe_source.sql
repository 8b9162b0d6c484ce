-- On the source's server: the table to copy, its partitions, and the indexes asked for. It reads catalogs only.

CREATE FUNCTION _pgdyno.describe_source() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    named       text := coalesce(request->>'index', request->>'table');
    named_kind  text := CASE WHEN request->>'index' IS NULL THEN 'table' ELSE 'index' END;
    locks_each  int := current_setting('max_locks_per_transaction');
    lock_slots  int := current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int;
    -- From 19 on, the setting must be twice as high for the same room. The copy may be made on a server with less.
    per_lock    int := CASE WHEN current_setting('server_version_num')::int >= 190000 THEN 2 ELSE 1 END;
    lock_room   int := 0.8 * least(locks_each * lock_slots / per_lock, (request->>'target_locks')::int);
    object      regclass;
    source      regclass;
    kind        "char";
    members     regclass[]; -- the table, and then its partitions
    locks       bigint;
    relations   jsonb;
    columns     jsonb;
    indexes     jsonb;
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    PERFORM set_config('search_path', request->>'search_path', true);
    BEGIN
        object := pg_catalog.to_regclass(named);
    EXCEPTION
        WHEN invalid_name OR syntax_error OR feature_not_supported THEN
            object := NULL;
        WHEN insufficient_privilege THEN
            SET LOCAL search_path = pg_catalog, pg_temp;
            RAISE invalid_parameter_value USING
                MESSAGE = format('role "%s" may not use the schema of %s', current_user, named),
                HINT = format('GRANT USAGE ON SCHEMA %I TO %I;', (parse_ident(named))[1], current_user);
    END;
    -- From here on every name comes out with its schema.
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF object IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('there is no %s %s in database "%s"', named_kind, left(named, 200), current_database()),
            HINT = coalesce(
                (SELECT format('Did you mean %s.%I?', relnamespace::regnamespace, relname) FROM pg_class
                 WHERE lower(relname) = (SELECT lower(btrim(split_part(named, '.', -1), '"')))
                   AND relpersistence <> 't' LIMIT 1),
                'Write the name as in SQL: with its schema, and in double quotes if it has capitals or spaces. '
                'For a table on another server, give that as the target or the source.');
    END IF;

    source := CASE named_kind WHEN 'table' THEN object
                              ELSE (SELECT indrelid::regclass FROM pg_index WHERE indexrelid = object) END;
    kind := (SELECT relkind FROM pg_class WHERE oid = source AND relpersistence <> 't');
    IF source IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is not an index', object),
            HINT = 'To rehearse all indexes of a table, use indexes_of.';
    ELSIF (kind IN ('r', 'p', 'm')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a permanent table or a materialized view', source),
            HINT = 'Name the table that holds the rows. To rehearse one existing index, use index.';
    ELSIF NOT has_table_privilege(source, 'SELECT') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('role "%s" may not read %s', current_user, source),
            HINT = format('GRANT SELECT ON %s TO %I;', source, current_user);
    ELSIF row_security_active(source) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('row-level security on %s would hide rows from role "%s", so a copy would be too small',
                             source, current_user),
            HINT = 'Connect as a role that sees every row: '
                   'one with BYPASSRLS, or the owner unless the policies are forced.';
    END IF;

    -- Not pg_partition_tree, which would lock them all before they are counted.
    members := ARRAY(
        WITH RECURSIVE tree AS (
            SELECT source::oid AS member, 0 AS level
            UNION ALL
            SELECT inhrelid, tree.level + 1 FROM tree JOIN pg_inherits ON inhparent = tree.member WHERE kind = 'p')
        SELECT member FROM tree ORDER BY level, member);
    -- One transaction locks each partition and its indexes, its copy, the copy's index and the copy's TOAST.
    SELECT sum(3 + 2 * (reltoastrelid <> 0)::int + (SELECT count(*) FROM pg_index WHERE indrelid = pg_class.oid))
    INTO locks FROM pg_class WHERE oid = ANY (members);
    IF locks > lock_room THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has %s partitions, and a copy would take %s locks at once, '
                             'which could leave none for other sessions', source, cardinality(members) - 1, locks),
            HINT = format('Rehearse the index on one partition, or on a server with max_locks_per_transaction = %s.',
                          ceil(locks_each::numeric * locks / lock_room));
    ELSIF EXISTS (SELECT FROM pg_class WHERE oid = ANY (members) AND relkind = 'f') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s has a foreign table among its partitions', source),
            HINT = 'Rehearse the index on a local partition instead.';
    ELSIF pg_is_in_recovery()
          AND EXISTS (SELECT FROM pg_class WHERE oid = ANY (members) AND relkind = 'r' AND relpersistence = 'u') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s %s, and so cannot be read on a standby', source,
                             CASE kind WHEN 'p' THEN 'has an unlogged partition' ELSE 'is unlogged' END),
            HINT = 'Use the primary as the source.';
    END IF;

    SELECT jsonb_agg(seen ORDER BY seen.position) INTO relations FROM (
        SELECT member.place - 1 AS position,
               (SELECT array_position(members, inhparent::regclass) - 1 FROM pg_inherits
                WHERE inhrelid = class.oid AND member.place > 1) AS parent,
               member.oid::text AS name,
               class.oid AS relation_oid,
               CASE WHEN member.place > 1 THEN pg_get_expr(class.relpartbound, class.oid) END AS bound,
               pg_get_partkeydef(class.oid) AS partition_key,
               class.relpersistence = 'u' AS is_unlogged,
               (SELECT amname FROM pg_am WHERE oid = class.relam) AS access_method,
               (SELECT spcname FROM pg_tablespace WHERE oid = class.reltablespace) AS tablespace,
               class.reltablespace = 0 OR has_tablespace_privilege(class.reltablespace, 'CREATE') AS may_use_tablespace,
               ARRAY(SELECT jsonb_build_object('name', option_name, 'value', option_value)
                     FROM pg_options_to_table(class.reloptions)
                     WHERE option_name !~ 'vacuum|user_catalog_table') AS options,
               ARRAY(SELECT jsonb_build_object('column_name', own.attname, 'storage', own.attstorage,
                                               'compression', own.attcompression)
                     FROM pg_attribute own JOIN pg_attribute top ON top.attrelid = source AND top.attname = own.attname
                     WHERE own.attrelid = class.oid AND own.attnum > 0 AND NOT own.attisdropped
                       AND (own.attstorage, own.attcompression) <> (top.attstorage, top.attcompression)) AS storage,
               pg_relation_size(class.oid) AS heap_bytes,
               CASE class.reltoastrelid WHEN 0 THEN 0 ELSE pg_total_relation_size(class.reltoastrelid) END
                   AS toast_bytes
        FROM unnest(members) WITH ORDINALITY member (oid, place) JOIN pg_class class ON class.oid = member.oid) seen;

    SELECT jsonb_agg(seen ORDER BY seen.position) INTO columns FROM (
        SELECT row_number() OVER (ORDER BY attnum) AS position,
               attname AS name,
               attgenerated = 'v' AS is_virtual,
               attgenerated <> '' AS is_generated,
               EXISTS (SELECT FROM pg_constraint
                       WHERE conrelid = source AND contype = 'n' AND conkey = ARRAY[attnum] AND NOT convalidated)
                   AS is_unchecked,
               attnotnull AND NOT EXISTS (
                   SELECT FROM pg_constraint
                   WHERE conrelid = source AND contype = 'n' AND conkey = ARRAY[attnum] AND NOT convalidated)
                   AS is_required,
               format_type(atttypid, atttypmod) AS type,
               attstorage AS storage, attalign AS alignment, attlen AS length
        FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped) seen;

    SELECT coalesce(jsonb_agg(seen ORDER BY seen.oid), '[]') INTO indexes FROM (
        SELECT class.oid,
               coalesce(request->'subjects'->>class.relname, class.relname) AS name,
               class.oid::regclass::text AS qualified_name,
               pg_get_indexdef(class.oid) AS ddl,
               (SELECT pg_get_constraintdef(pg_constraint.oid) FROM pg_constraint
                WHERE conindid = class.oid AND conrelid = source AND contype <> 'f' AND indisexclusion) AS exclusion,
               kind = 'p' AND NOT indisvalid AS lacks_partitions,
               coalesce((SELECT spcname FROM pg_tablespace WHERE oid = class.reltablespace), '') AS tablespace,
               class.reltablespace = 0 OR has_tablespace_privilege(class.reltablespace, 'CREATE') AS may_use_tablespace,
               coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(class.oid)),
                        pg_relation_size(class.oid)) AS bytes
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid
        WHERE indrelid = source AND (request->>'lists_indexes')::boolean AND CASE
            WHEN named_kind = 'index' THEN class.oid = object
            WHEN request->>'subjects' IS NOT NULL THEN request->'subjects' ? class.relname
            -- What a failed REINDEX CONCURRENTLY has left is to be dropped, not rebuilt.
            ELSE indisvalid OR class.relname !~ '_cc(new|old)\d*$' END) seen;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'source', jsonb_build_object('table_name', source::text, 'is_partitioned', kind = 'p',
                                     'bare_name', (SELECT relname FROM pg_class WHERE oid = source)),
        'estimated_rows', (SELECT sum(greatest(reltuples, pg_relation_size(oid) / 8192)) FROM pg_class
                           WHERE oid = ANY (members) AND relkind <> 'p'),
        'valid_constraints', ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
                                   WHERE conrelid = source AND contype IN ('c', 'f') AND convalidated
                                   UNION ALL
                                   SELECT pg_get_indexdef(indexrelid) FROM pg_index
                                   WHERE indrelid = source AND indisunique AND indisvalid),
        'unique_keys', ARRAY(
            SELECT jsonb_build_object('keys', ARRAY(SELECT pg_get_indexdef(indexrelid, number, false)
                                                    FROM generate_series(1, indnkeyatts) number))
            FROM pg_index
            WHERE indrelid = source AND indisunique AND indisvalid AND NOT indisexclusion AND indpred IS NULL
              AND 0 = ALL (indcollation::oid[])),
        'present_indexes', ARRAY(
            SELECT jsonb_build_object(
                'name', indexrelid::regclass, 'is_unique', indisunique,
                'is_constraint', indisunique OR indisexclusion OR indisclustered,
                'clause', substr(ddl, strpos(ddl, ' ' || source || ' USING ') + length(source::text) + 2))
            FROM pg_index, pg_get_indexdef(indexrelid) ddl WHERE indrelid = source AND indisvalid),
        'relations', relations, 'columns', columns, 'existing_indexes', indexes)::text, true);
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING MESSAGE = format('another session holds an exclusive lock on %s', source),
        HINT = 'Try again when it has finished; pg_locks shows which session it is.';
END $$;
