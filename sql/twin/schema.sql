-- The order to make a twin. Its schema is read from the source's catalogs, which takes no privilege and no lock on a
-- table, and works between any two versions. pg_dump would need SELECT on every table and partition, and a binary at
-- least as new as the source.

-- With the source's locale or, where the target lacks that, with C. plan/twins.sql refuses an index that would notice.
CREATE FUNCTION _pgdyno.twin_locales(p_source _pgdyno.server, p_target _pgdyno.server) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT format('ENCODING %L ', p_source.encoding)
               || CASE WHEN p_target.version_num < 150000 THEN replace(locale, ' LOCALE_PROVIDER libc', '')
                       ELSE locale END
        FROM unnest(ARRAY[p_source.locale, 'LC_COLLATE ''C'' LC_CTYPE ''C'' LOCALE_PROVIDER libc']) locale)
$$;

-- The type of the filler that has a column's width and alignment, and its value. One of any length has no value. A time
-- keeps its type, since migrations often give it a default or name it in a view.
CREATE FUNCTION _pgdyno.filler_for(p_column _pgdyno.source_column, OUT type text, OUT value text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT type, value
    FROM (SELECT 0, p_column.length, p_column.alignment, p_column.type, '2000-01-01'
          WHERE p_column.type ~ '^(date$|timestamp[ (])' AND p_column.length > 0
          UNION ALL
          VALUES (1, 1, 'c', 'boolean', 'f'), (2, 2, 's', 'smallint', '0'), (3, 4, 'i', 'integer', '0'),
                 (4, 8, 'd', 'bigint', '0'), (5, 16, 'c', 'uuid', '00000000000000000000000000000000'),
                 (6, 16, 'd', 'point', '0,0'), (7, 12, 'd', 'time with time zone', '00:00+00'),
                 (8, NULL, NULL, 'text', CASE WHEN p_column.length > 0 THEN repeat('x', p_column.length - 1) END))
             filler (rank, length, alignment, type, value)
    WHERE length IS NULL OR (length, alignment) = (p_column.length, p_column.alignment)
    ORDER BY rank LIMIT 1
$$;

CREATE FUNCTION _pgdyno.copy_request(
    p_table text, p_columns _pgdyno.source_column[], p_keeps_virtual boolean DEFAULT false)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_build_object('name', p_table, 'filler', coalesce(jsonb_object_agg(name, filler.type), '{}'))
    FROM unnest(p_columns) own, _pgdyno.filler_for(own) filler WHERE NOT is_copied OR is_virtual AND NOT p_keeps_virtual
$$;

-- The query has a row for each twin.Object. What is a part of an extension or a type comes with that.
CREATE FUNCTION _pgdyno.twin_order_for(
    p_sweep _pgdyno.sweep, p_source _pgdyno.server, p_target _pgdyno.server, p_contents _pgdyno.twin_contents)
RETURNS _pgdyno.twin_order LANGUAGE sql STABLE AS $fn$
    SELECT _pgdyno.twin_locales(p_source, p_target), format($query$
        SELECT kind, identity, name, table_name, statement, rank, kind = 'extension' AND name = ANY (%3$L)
        FROM (SELECT known.type AS kind, known.identity, part.name,
                     nullif(table_oid, 0)::regclass::text AS table_name,
                     statement, rank, object
              FROM (%1$s UNION ALL (%2$s)) part (catalog, object, name, table_oid, rank, statement),
                   pg_identify_object(catalog, object, 0) known
              WHERE object >= 16384
                AND coalesce(known.schema, part.name)
                    !~ '^(_pgdyno(_river)?|pgdyno(_scratch)?|pg_(toast_)?temp_[0-9]+)$'
                AND CASE %5$L WHEN 'tables' THEN rank <= 3
                              -- A view may need a key.
                              WHEN 'rest' THEN rank > 3 OR known.type LIKE '%%view' ELSE true END
                AND (catalog, object) NOT IN (
                    SELECT classid, objid FROM pg_depend
                    WHERE deptype = 'e' AND classid <> 'pg_class'::regclass
                       OR deptype = 'i' AND refclassid = 'pg_type'::regclass AND classid <> 'pg_class'::regclass)
              UNION ALL
              SELECT 'extension', name, name, NULL, statement, 1, 4294967295
              FROM jsonb_to_recordset(%4$L) added (name text, statement text)) listed
        ORDER BY rank, object$query$,
        replace(_pgdyno.body_of('_pgdyno.code_statements'), '$1', request),
        replace(_pgdyno.body_of('_pgdyno.table_statements'), '$1', request),
        _pgdyno.safe_extensions(),
        (SELECT coalesce(jsonb_agg(added), '[]') FROM _pgdyno.new_extensions(p_sweep, p_target) added
         WHERE p_contents.part IS DISTINCT FROM 'rest'),
        p_contents.part),
        p_sweep.search_path
    FROM format('(%L::jsonb)', to_jsonb(p_contents) || jsonb_build_object(
             'extensions', p_target.twin_extensions, 'unlogged', p_sweep.unlogged,
             'target_version_num', p_target.version_num)) request
$fn$;

-- Those that a migration creates, and that the twin's role could not. A twin has them from the start.
CREATE FUNCTION _pgdyno.new_extensions(p_sweep _pgdyno.sweep, p_target _pgdyno.server)
RETURNS TABLE (name text, statement text) LANGUAGE sql STABLE AS $$
    SELECT name, format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I', name, _pgdyno.unquoted(coalesce(
               substring(sql FROM '(?i)\mschema\s+("[^"]+"|\w+)'),
               substring(coalesce(search_path, p_sweep.search_path, 'public') FROM '^"[^"]+"|^\w+'))))
    FROM _pgdyno.statement, _pgdyno.created_extension(twin_sql) name
    WHERE sweep_id = p_sweep.id AND twin_sql ILIKE 'create%'
      AND name = ANY (_pgdyno.safe_extensions()) AND name = ANY (p_target.twin_extensions)
    ORDER BY position
$$;
