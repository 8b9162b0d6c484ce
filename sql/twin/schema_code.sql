-- On the source: the statements that make its schemas, types and routines. An object that no twin can have has none.
-- This body travels as a query, and schema.sql has its request.

CREATE FUNCTION _pgdyno.code_statements(jsonb) RETURNS SETOF _pgdyno.schema_object
LANGUAGE sql STABLE AS $fn$
    SELECT tableoid, oid, nspname::text, 0::oid, 0, format('CREATE SCHEMA IF NOT EXISTS %I', nspname) FROM pg_namespace
    UNION ALL
    SELECT tableoid, oid, extname, 0, 1,
           CASE WHEN $1->'extensions' ? extname
                THEN format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s', extname, extnamespace::regnamespace) END
    FROM pg_extension
    UNION ALL
    -- Its tables and views are missing with it.
    SELECT pg_extension.tableoid, pg_extension.oid, relname, 0, 1, NULL
    FROM pg_extension
    JOIN pg_depend ON (refclassid, refobjid, deptype) = (pg_extension.tableoid, pg_extension.oid, 'e')
    JOIN pg_class ON (pg_class.tableoid, pg_class.oid) = (classid, objid)
    WHERE NOT $1->'extensions' ? extname
    UNION ALL
    -- The columns have other names in each version.
    SELECT pg_collation.tableoid, oid, collname, 0, 2,
           concat('CREATE COLLATION ', oid::regcollation, ' (', CASE collprovider
               WHEN 'c' THEN format('provider = libc, lc_collate = %L, lc_ctype = %L', collcollate, collctype)
               ELSE format('provider = %s, locale = %L', CASE collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END,
                           coalesce(own->>'colllocale', own->>'colliculocale', collcollate::text)) END,
           ', rules = ' || quote_literal(own->>'collicurules'), ', deterministic = ', collisdeterministic::text, ')')
    FROM pg_collation, to_jsonb(pg_collation) own WHERE collnamespace <> 'pg_catalog'::regnamespace
    UNION ALL
    SELECT tableoid, oid, typname, 0, 2, CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', oid::regtype, (
            SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
            FROM pg_enum WHERE enumtypid = pg_type.oid))
        WHEN 'd' THEN concat('CREATE DOMAIN ', oid::regtype, ' AS ', format_type(typbasetype, typtypmod),
            (SELECT ' COLLATE ' || pg_type.typcollation::regcollation FROM pg_type base
             WHERE base.oid = pg_type.typbasetype AND base.typcollation <> pg_type.typcollation),
            ' DEFAULT ' || pg_get_expr(typdefaultbin, 0),
            CASE WHEN typnotnull AND ($1->>'has_constraints')::boolean THEN concat((
                SELECT ' CONSTRAINT ' || quote_ident(min(conname::text))
                FROM pg_constraint WHERE contypid = pg_type.oid AND contype = 'n'), ' NOT NULL') END)
        WHEN 'c' THEN (
            SELECT format('CREATE TYPE %s AS (%s)', pg_type.oid::regtype, string_agg(concat(
                quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(attcollation, 0)::regcollation), ', ' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
        WHEN 'r' THEN (
            SELECT concat('CREATE TYPE ', rngtypid::regtype, ' AS RANGE (subtype = ', rngsubtype::regtype,
                          ', multirange_type_name = ', rngmultitypid::regtype,
                          ', collation = ' || nullif(rngcollation, 0)::regcollation,
                          (SELECT format(', subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
                           FROM pg_opclass WHERE pg_opclass.oid = rngsubopc AND NOT opcdefault),
                          ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc, ')')
            FROM pg_range WHERE rngtypid = pg_type.oid AND rngcanonical = 0) END
    FROM pg_type
    WHERE typtype <> 'm' AND (typcategory <> 'A' OR typtype = 'd')
      AND (typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')
    UNION ALL
    -- Early, since a domain can get none once a table has it within a composite type.
    SELECT tableoid, oid, conname, 0, 2,
           format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', contypid::regtype, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE contypid <> 0 AND contype = 'c' AND ($1->>'has_constraints')::boolean
    UNION ALL
    -- Only a superuser may call a function leakproof.
    SELECT tableoid, oid, proname, 0, 2,
           regexp_replace(pg_get_functiondef(oid), '(\n LANGUAGE \w+\n [A-Z ]*)LEAKPROOF', '\1')
    FROM pg_proc WHERE oid >= 16384 AND prokind <> 'a'
    UNION ALL
    SELECT pg_proc.tableoid, oid, proname, 0, 2, concat(
               format('CREATE AGGREGATE %s.%I (%s) (sfunc = %s, stype = %s', pronamespace::regnamespace, proname,
                      coalesce(nullif(pg_get_function_arguments(oid), ''), '*'), aggtransfn, aggtranstype::regtype),
               ', initcond = ' || quote_literal(agginitval), ', finalfunc = ' || nullif(aggfinalfn::oid, 0)::regproc,
               ', combinefunc = ' || nullif(aggcombinefn::oid, 0)::regproc,
               ', sortop = OPERATOR(' || (SELECT format('%s.%s', oprnamespace::regnamespace, oprname)
                                          FROM pg_operator WHERE oid = aggsortop) || ')',
               CASE proparallel WHEN 's' THEN ', parallel = safe' WHEN 'r' THEN ', parallel = restricted' END,
               CASE WHEN aggkind = 'h' THEN ', hypothetical' END,
               CASE WHEN aggfinalextra THEN ', finalfunc_extra' END, ')')
    FROM pg_aggregate JOIN pg_proc ON oid = aggfnoid
    UNION ALL
    SELECT tableoid, oid, oprname, 0, 2,
           concat('CREATE OPERATOR ', oprnamespace::regnamespace, '.', oprname, ' (function = ', oprcode,
                  ', leftarg = ' || nullif(oprleft, 0)::regtype, ', rightarg = ', oprright::regtype,
                  ', restrict = ' || nullif(oprrest::oid, 0)::regproc, ', join = ' || nullif(oprjoin::oid, 0)::regproc,
                  CASE WHEN oprcanhash THEN ', hashes' END, CASE WHEN oprcanmerge THEN ', merges' END,
                  (SELECT string_agg(format(', %s = OPERATOR(%s.%s)', role, oprnamespace::regnamespace, oprname), '')
                   FROM (VALUES ('commutator', own.oprcom), ('negator', own.oprnegate)) linked (role, oid)
                   JOIN pg_operator USING (oid)), ')')
    FROM pg_operator own WHERE oid >= 16384 AND oprcode <> 0
    UNION ALL
    SELECT tableoid, oid, '', 0, 2, format('CREATE CAST (%s AS %s) %s%s', castsource::regtype, casttarget::regtype,
               CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure
                               WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
               CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END)
    FROM pg_cast
    UNION ALL
    SELECT pg_ts_dict.tableoid, pg_ts_dict.oid, dictname, 0, 2,
           format('CREATE TEXT SEARCH DICTIONARY %s (template = %s.%I%s)',
                  pg_ts_dict.oid::regdictionary, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption)
    FROM pg_ts_dict JOIN pg_ts_template ON pg_ts_template.oid = dicttemplate
    UNION ALL
    SELECT config.tableoid, config.oid, cfgname, 0, 2, concat(
        format('CREATE TEXT SEARCH CONFIGURATION %s (parser = %s.%I)',
               config.oid::regconfig, prsnamespace::regnamespace, prsname),
        (SELECT string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s',
                                  config.oid::regconfig, alias, list), '')
         FROM (SELECT maptokentype AS tokid, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS list
               FROM pg_ts_config_map WHERE mapcfg = config.oid GROUP BY maptokentype) mapping
         JOIN ts_token_type(cfgparser) USING (tokid)))
    FROM pg_ts_config config JOIN pg_ts_parser ON pg_ts_parser.oid = cfgparser
    UNION ALL
    -- These reach outside a database, or take a superuser.
    SELECT pg_class.tableoid, oid, relname, coalesce(inhparent, 0), 9, NULL
    FROM pg_class LEFT JOIN pg_inherits ON inhrelid = oid WHERE relkind = 'f'
    UNION ALL
    SELECT catalog, object, name, 0, 9, NULL
    FROM (SELECT tableoid, oid, srvname FROM pg_foreign_server
          UNION ALL SELECT 'pg_subscription'::regclass, oid, subname FROM pg_subscription
          UNION ALL SELECT tableoid, oid, pubname FROM pg_publication
          UNION ALL SELECT tableoid, oid, spcname FROM pg_tablespace
          UNION ALL SELECT tableoid, oid, evtname FROM pg_event_trigger
          UNION ALL SELECT tableoid, oid, lanname FROM pg_language
          UNION ALL SELECT tableoid, oid, amname FROM pg_am
          UNION ALL SELECT tableoid, oid, opcname FROM pg_opclass
          UNION ALL SELECT tableoid, oid, opfname FROM pg_opfamily
          UNION ALL SELECT tableoid, oid, conname FROM pg_conversion
          UNION ALL SELECT tableoid, oid, prsname FROM pg_ts_parser
          UNION ALL SELECT tableoid, oid, tmplname FROM pg_ts_template) left_out (catalog, object, name)
$fn$;
