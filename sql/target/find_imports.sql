-- On a source that is not the target: the objects of its own that a table's indexes need, each with the statement that
-- makes it. It reads catalogs only.
--
-- An index that is not built yet has no dependencies on record, and neither has the body of most functions. So there
-- the words count: an object is needed if its name is among them. That finds a few too many, and does no harm.

-- The objects that the columns $2 of the table $1 and the SQL $3 need, with the schemas $4 on the search_path.
-- A greater depth comes first. This body travels as a query.
CREATE FUNCTION _pgdyno.needed_objects(regclass, text[], text, name[])
RETURNS TABLE (catalog regclass, object oid, depth int) LANGUAGE sql STABLE AS $fn$
    WITH RECURSIVE member AS (SELECT classid, objid, refobjid AS extension FROM pg_depend WHERE deptype = 'e'),
    -- An extension's function that takes one of its types is found by way of that type.
    named (catalog, object, name, namespace, use) AS MATERIALIZED (
        SELECT tableoid, oid, proname, pronamespace, 'call' FROM pg_proc
        WHERE oid >= 16384 AND prokind = 'f' AND prorettype <> 'trigger'::regtype AND NOT EXISTS (
            SELECT FROM pg_type argument LEFT JOIN pg_class ON pg_class.oid = typrelid
            WHERE argument.oid = ANY (proargtypes) AND argument.oid >= 16384
              AND (relkind <> 'c' OR (pg_proc.tableoid, pg_proc.oid) IN (SELECT classid, objid FROM member)))
        UNION ALL
        SELECT tableoid, oid, oprname, oprnamespace, 'word' FROM pg_operator
        WHERE oid >= 16384
          AND (greatest(oprleft, oprright) < 16384 OR (tableoid, oid) NOT IN (SELECT classid, objid FROM member))
        UNION ALL
        SELECT tableoid, oid, typname, typnamespace, 'word' FROM pg_type
        WHERE oid >= 16384 AND (typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')
        UNION ALL
        SELECT tableoid, oid, collname, collnamespace, 'collation' FROM pg_collation
        WHERE collencoding IN (-1, pg_char_to_encoding(getdatabaseencoding()))
        UNION ALL
        SELECT tableoid, oid, opcname, opcnamespace, 'word' FROM pg_opclass WHERE oid >= 16384
        UNION ALL
        -- A default class is named only by its method, as with btree_gist.
        SELECT class.tableoid, class.oid, amname, 'pg_catalog'::regnamespace, 'word'
        FROM pg_opclass class JOIN pg_am ON pg_am.oid = opcmethod
        WHERE class.oid >= 16384 AND opcdefault AND opcintype < 16384
          AND NOT EXISTS (SELECT FROM pg_opclass own WHERE own.oid < 16384 AND own.opcdefault
                          AND (own.opcmethod, own.opcintype) = (class.opcmethod, class.opcintype))
          AND opcintype IN (SELECT unnest(ARRAY[oid, typbasetype, CASE typtype WHEN 'e' THEN 'anyenum'::regtype END,
                                                CASE typcategory WHEN 'S' THEN 'text'::regtype END])
                            FROM pg_type
                            WHERE oid IN (SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attname = ANY ($2)))
        UNION ALL
        SELECT tableoid, oid, amname, 'pg_catalog'::regnamespace, 'word' FROM pg_am WHERE oid >= 16384
        UNION ALL
        SELECT tableoid, oid, cfgname, cfgnamespace, 'word' FROM pg_ts_config WHERE oid >= 16384
        UNION ALL
        SELECT tableoid, oid, dictname, dictnamespace, 'word' FROM pg_ts_dict WHERE oid >= 16384
        UNION ALL
        SELECT tableoid, oid, relname, relnamespace, 'table' FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f')),
    needed (catalog, object, depth) AS (
        SELECT 0::oid, 0::oid, 0
        UNION
        SELECT next.catalog, next.object, next.depth
        FROM needed
        LEFT JOIN member ON (classid, objid) = (needed.catalog, needed.object)
        LEFT JOIN pg_type type ON needed.catalog = 'pg_type'::regclass AND type.oid = needed.object
        LEFT JOIN pg_proc function ON needed.catalog = 'pg_proc'::regclass AND function.oid = needed.object
        LEFT JOIN pg_language language ON language.oid = prolang AND lanname IN ('sql', 'plpgsql')
        CROSS JOIN LATERAL (
            SELECT 'pg_extension'::regclass::oid, extension, needed.depth + 1 WHERE extension IS NOT NULL
            UNION ALL
            SELECT part.*, needed.depth + 1
            FROM (SELECT atttypid, attcollation FROM pg_attribute
                  WHERE attrelid = CASE needed.catalog WHEN 0 THEN $1::oid ELSE type.typrelid END
                    AND attnum > 0 AND NOT attisdropped AND (needed.catalog <> 0 OR attname = ANY ($2))
                  UNION ALL SELECT type.typbasetype, type.typcollation
                  UNION ALL SELECT type.typelem, 0
                  UNION ALL SELECT rngsubtype, rngcollation FROM pg_range WHERE rngtypid = type.oid
                  UNION ALL SELECT rngtypid, 0 FROM pg_range WHERE rngmultitypid = type.oid) used (type, "collation"),
                 LATERAL (VALUES ('pg_type'::regclass::oid, used.type),
                                 ('pg_collation'::regclass::oid, used."collation")) part
            WHERE extension IS NULL
            UNION ALL
            SELECT refclassid, refobjid, needed.depth + 1 FROM pg_depend
            WHERE (pg_depend.classid, pg_depend.objid) = (needed.catalog, needed.object) AND extension IS NULL
              AND refclassid <> 'pg_namespace'::regclass
              AND (language.oid IS NOT NULL OR function.oid IS NOT NULL AND deptype = 'i'
                   OR needed.catalog = ANY ('{pg_extension,pg_operator,pg_ts_config,pg_ts_dict}'::regclass[]))
            UNION ALL
            SELECT named.catalog, named.object, 0
            FROM (SELECT CASE WHEN needed.catalog = 0 THEN $3
                              WHEN extension IS NULL AND language.oid IS NOT NULL THEN prosrc END) scanned (sql),
                 regexp_matches(sql, '(\mfrom\s+|\mjoin\s+|\mcollate\s+)?(?:("[^"]+"|\w+)\.)?'
                                     '("[^"]+"|[\w$]+|[-+*/<>=~!@#%^&|`?]+)(\s*\()?', 'gi') word
            JOIN named ON named.name = CASE WHEN word[3] LIKE '"%' THEN btrim(word[3], '"') ELSE lower(word[3]) END
            JOIN pg_namespace schema ON schema.oid = named.namespace
            WHERE CASE use WHEN 'call' THEN word[4] IS NOT NULL
                           WHEN 'collation' THEN word[1] ILIKE 'collate%'
                           WHEN 'table' THEN needed.catalog <> 0 AND word[1] NOT ILIKE 'collate%' AND word[4] IS NULL
                                             AND named.name <> ALL (coalesce(proargnames, '{}'))
                           ELSE true END
              AND (nspname = ANY ($4) OR nspname IN (btrim(word[2], '"'), lower(word[2])) OR schema.oid = pronamespace
                   OR strpos(proconfig::text, nspname) > 0)
        ) next (catalog, object, depth)
        WHERE next.depth < 50
          AND (next.object >= 16384 OR next.catalog = 'pg_collation'::regclass AND next.object > 951))
    -- What is a part of another object comes with that.
    SELECT catalog::regclass, object, max(depth) FROM needed
    WHERE catalog <> 0 AND NOT EXISTS (
        SELECT FROM pg_depend
        WHERE (classid, objid, objsubid) = (catalog, object, 0) AND deptype IN ('e', 'i')
          AND catalog <> 'pg_class'::regclass AND refclassid <> 'pg_class'::regclass)
    GROUP BY catalog, object
$fn$;

-- The statement that makes the object $2 of the catalog $1, whose name is $3; NULL if a role without a superuser's
-- rights cannot make it. A domain gets no constraints: its values have passed them. This body travels as a query.
CREATE FUNCTION _pgdyno.definition_of_object(regclass, oid, text) RETURNS text
LANGUAGE sql STABLE AS $fn$
    SELECT pg_get_functiondef(pg_proc.oid) FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE (pg_proc.tableoid, pg_proc.oid) = ($1, $2) AND prokind = 'f' AND lanname IN ('sql', 'plpgsql')
    UNION ALL
    SELECT CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', $3, (
            SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = $2))
        WHEN 'd' THEN concat('CREATE DOMAIN ', $3, ' AS ', format_type(typbasetype, typtypmod),
                             ' COLLATE ' || nullif(typcollation, 0)::regcollation)
        WHEN 'c' THEN (
            SELECT format('CREATE TYPE %s AS (%s)', $3, string_agg(concat(
                quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(attcollation, 0)::regcollation), ', ' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
        WHEN 'r' THEN (
            SELECT concat('CREATE TYPE ', $3, ' AS RANGE (subtype = ', rngsubtype::regtype,
                          ', collation = ' || nullif(rngcollation, 0)::regcollation,
                          ', subtype_diff = ' || CASE WHEN rngsubdiff::oid BETWEEN 1 AND 16383 THEN rngsubdiff END, ')')
            FROM pg_range WHERE rngtypid = $2 AND rngcanonical = 0) END
    FROM pg_type WHERE (tableoid, oid) = ($1, $2)
    UNION ALL
    -- The columns have other names in each version.
    SELECT concat('CREATE COLLATION ', $3, ' (', CASE collprovider
               WHEN 'c' THEN format('provider = libc, lc_collate = %L, lc_ctype = %L', collcollate, collctype)
               ELSE format('provider = %s, locale = %L', CASE collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END,
                           coalesce(own->>'colllocale', own->>'colliculocale', collcollate::text)) END,
           ', rules = ' || quote_literal(own->>'collicurules'), ', deterministic = ', collisdeterministic::text, ')')
    FROM pg_collation, to_jsonb(pg_collation) own
    WHERE (pg_collation.tableoid, oid) = ($1, $2) AND collnamespace <> 'pg_catalog'::regnamespace
    UNION ALL
    SELECT format('CREATE OPERATOR %s.%s (function = %s.%I, %srightarg = %s)', oprnamespace::regnamespace, oprname,
                  pronamespace::regnamespace, proname, 'leftarg = ' || nullif(oprleft, 0)::regtype || ', ',
                  oprright::regtype)
    FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode WHERE (pg_operator.tableoid, pg_operator.oid) = ($1, $2)
    UNION ALL
    SELECT format('CREATE TEXT SEARCH DICTIONARY %s (template = %s.%I%s)',
                  $3, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption)
    FROM pg_ts_dict JOIN pg_ts_template ON pg_ts_template.oid = dicttemplate
    WHERE (pg_ts_dict.tableoid, pg_ts_dict.oid) = ($1, $2)
    UNION ALL
    SELECT concat(format('CREATE TEXT SEARCH CONFIGURATION %s (parser = %s.%I)',
                         $3, prsnamespace::regnamespace, prsname), (
        SELECT string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s',
                                 $3, alias, list), '')
        FROM (SELECT maptokentype AS tokid, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS list
              FROM pg_ts_config_map WHERE mapcfg = $2 GROUP BY maptokentype) mapping
        JOIN ts_token_type(cfgparser) USING (tokid)))
    FROM pg_ts_config JOIN pg_ts_parser ON pg_ts_parser.oid = cfgparser
    WHERE (pg_ts_config.tableoid, pg_ts_config.oid) = ($1, $2)
$fn$;

CREATE FUNCTION _pgdyno.find_imports() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    source     regclass := request->>'table';
    schemas    name[];
    catalog    regclass;
    object     oid;
    identified record;
    extension  pg_extension;
    statement  text;
    obstacle   text;
    imports    jsonb[] := '{}';
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL jit = off;
    PERFORM set_config('search_path', request->>'search_path', true);
    schemas := pg_catalog.current_schemas(true);
    SET LOCAL search_path = pg_catalog, pg_temp;

    FOR catalog, object IN
        EXECUTE format('SELECT catalog, object FROM (%s) found (catalog, object, depth) ORDER BY depth DESC, object',
                       request->>'needed_query')
        USING source, ARRAY(SELECT jsonb_array_elements_text(request->'columns')), request->>'sql', schemas
    LOOP
        SELECT * INTO identified FROM pg_identify_object(catalog, object, 0) known,
                                      pg_identify_object_as_address(catalog, object, 0) address (kind);
        SELECT * INTO extension FROM pg_extension WHERE (tableoid, oid) = (catalog, object);
        EXECUTE request->>'definition_query' INTO statement USING catalog, object, identified.identity;
        obstacle := NULL;
        IF statement IS NULL AND extension.oid IS NULL THEN
            obstacle := CASE catalog
                WHEN 'pg_collation'::regclass THEN 'the target lacks it'
                WHEN 'pg_class'::regclass THEN 'a function of the index uses it, and only the indexed table is copied'
                ELSE 'only a superuser could make it, and pgdyno runs nothing of the source''s as one' END;
            -- It fails unless the target has one of that name.
            statement := format('SELECT pg_get_object_address(%L, %L, %L)',
                                identified.kind, identified.object_names, identified.object_args);
        END IF;

        imports := imports || jsonb_build_object(
            'kind', identified.type,
            'identity', identified.identity,
            'schema_name', coalesce((SELECT nspname FROM pg_namespace WHERE oid = extension.extnamespace),
                                    (parse_ident(identified.schema))[1], 'pg_catalog'),
            -- A type's address has its schema and its name in one.
            'names', ARRAY(
                SELECT DISTINCT coalesce(typname::text, object_names[cardinality(object_names)])
                FROM (SELECT catalog, object WHERE extension.oid IS NULL
                      UNION ALL
                      SELECT classid, objid FROM pg_depend
                      WHERE (refclassid, refobjid, deptype) = (catalog, object, 'e')) named (classid, objid)
                CROSS JOIN pg_identify_object_as_address(classid, objid, 0)
                LEFT JOIN pg_type ON (pg_type.tableoid, pg_type.oid) = (classid, objid)),
            'statement', statement,
            'obstacle', obstacle,
            'version', CASE WHEN catalog = 'pg_collation'::regclass
                            THEN pg_collation_actual_version(object) ELSE extension.extversion END);
    END LOOP;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('imports', imports)::text, true);
END $$;
