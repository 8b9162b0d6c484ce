-- On the source: the statements that make its tables and views, and all that belongs to those. This body travels as a
-- query, and schema.sql has its request.
--
-- A table that is to be copied is a plain one that autovacuum leaves alone. It has filler for the columns that stay on
-- the source, computes none, and has its triggers off. In a twin with constraints it has only the filler, and lacks the
-- indexes and constraints on that.

CREATE FUNCTION _pgdyno.table_statements(jsonb) RETURNS SETOF _pgdyno.schema_object
LANGUAGE sql STABLE AS $fn$
    WITH RECURSIVE copies AS (
        SELECT pg_class.oid, filler, true AS is_top,
               -- These must be NOT NULL in each partition, which before PostgreSQL 17 has no identity itself.
               ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = pg_class.oid AND attidentity <> '') AS identities
        FROM jsonb_to_recordset($1->'copies') copy (name text, filler jsonb)
        JOIN pg_class ON pg_class.oid = to_regclass(copy.name)
        UNION ALL
        SELECT inhrelid, filler, false, identities FROM copies JOIN pg_inherits ON inhparent = copies.oid
        WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)),
    -- A twin for a few indexes has only the other tables that some code names, or that are a column's type.
    named AS (
        SELECT DISTINCT lower(word) AS word
        FROM (SELECT prosrc FROM pg_proc WHERE oid >= 16384 AND NOT ($1->>'is_whole')::boolean
                AND pronamespace::regnamespace::text !~ '^_?pgdyno'
              UNION ALL SELECT format_type(atttypid, NULL) FROM pg_attribute JOIN copies ON copies.oid = attrelid) code,
             regexp_split_to_table(prosrc, '\W+') word),
    tables AS MATERIALIZED (
        SELECT pg_class.tableoid AS catalog, pg_class.*, pg_class.oid::regclass AS name, filler, is_top, identities,
               copies.oid IS NOT NULL AS has_rows,
               copies.oid IS NOT NULL AND NOT ($1->>'has_constraints')::boolean AS is_copy,
               copies.oid IS NULL AND ($1->>'is_for_rows')::boolean AS is_closed
        FROM pg_class LEFT JOIN copies USING (oid)
        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S') AND relpersistence <> 't'
          AND relnamespace::regnamespace::text !~ '^(_pgdyno(_river)?|pgdyno(_scratch)?)$'
          AND (copies.oid IS NOT NULL
               OR (($1->>'is_whole')::boolean OR lower(relname) IN (TABLE named))
                  AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'))),
    constrained AS (SELECT * FROM tables WHERE ($1->>'has_constraints')::boolean),
    left_out AS MATERIALIZED (
        SELECT classid AS catalog, objid AS oid
        FROM constrained JOIN pg_attribute ON attrelid = constrained.oid AND filler ? attname
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = (constrained.catalog, attrelid, attnum)
        UNION
        SELECT pg_constraint.tableoid, pg_constraint.oid FROM pg_constraint
        JOIN constrained ON constrained.oid = conrelid
        WHERE has_rows AND contype = 'f' AND NOT $1->'foreign_keys' @> jsonb_build_array(jsonb_build_object(
            'child', name::text, 'parent', confrelid::regclass::text, 'columns', ARRAY(
                SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey))))),
    -- These get their inherited columns from their parents, and so lose them as the real tables do. Another child would
    -- have its columns in another order then, so it declares them all and joins its parents later.
    heirs AS MATERIALIZED (
        SELECT oid, string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) AS parents
        FROM constrained JOIN pg_inherits ON inhrelid = oid WHERE NOT relispartition AND NOT is_copy GROUP BY oid
        HAVING ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped
                     ORDER BY attnum)
             = ARRAY(SELECT attname
                     FROM (SELECT inhparent, inhseqno FROM pg_inherits WHERE inhrelid = oid
                           UNION ALL SELECT oid, 2147483647) giver (attrelid, turn)
                     JOIN pg_attribute USING (attrelid) WHERE attnum > 0 AND NOT attisdropped
                     GROUP BY attname ORDER BY min(ARRAY[turn, attnum]))),
    -- Those of the extensions that the twin lacks.
    absent_types AS (
        SELECT unnest(ARRAY[pg_type.oid, typarray]) AS oid, extname
        FROM pg_extension
        JOIN pg_depend ON (refclassid, refobjid, deptype) = (pg_extension.tableoid, pg_extension.oid, 'e')
        JOIN pg_type ON (pg_type.tableoid, pg_type.oid) = (classid, objid)
        WHERE NOT $1->'extensions' ? extname),
    -- That of a serial or an identity column has the column.
    sequences AS (
        SELECT seqrelid AS sequence, seqtypid, refobjid AS attrelid, refobjsubid AS attnum,
               (deptype = 'i') IS TRUE AS is_identity,
               format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s', seqincrement, seqmin, seqmax,
                      seqstart, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END) AS counting
        FROM pg_sequence
        LEFT JOIN pg_depend ON (classid, objid, refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
                           AND refobjsubid > 0),
    -- PostgreSQL 18 has these as constraints.
    not_null AS (
        SELECT conrelid AS attrelid, conkey[1] AS attnum, conname, convalidated, conislocal, connoinherit
        FROM pg_constraint WHERE contype = 'n'),
    columns AS MATERIALIZED (
        SELECT attrelid, attnum, attname, tables.name, stand_in, extname,
               CASE WHEN attgenerated = '' AND stand_in IS NULL THEN pg_get_expr(adbin, adrelid) END AS default_sql,
               CASE WHEN is_declared THEN concat(quote_ident(attname), ' ', coalesce(stand_in, concat(
                   format_type(atttypid, atttypmod),
                   CASE attcompression WHEN 'p' THEN ' COMPRESSION pglz' WHEN 'l' THEN ' COMPRESSION lz4' END,
                   ' COLLATE ' || nullif(attcollation, typcollation)::regcollation,
                   CASE WHEN is_identity THEN format(' GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
                       CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, sequence::regclass, counting) END,
                   CASE WHEN attgenerated <> '' AND NOT is_copy AND NOT is_inherited
                        THEN format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid),
                                    CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END)),
                   CASE WHEN is_required THEN concat(' CONSTRAINT ' || quote_ident(conname), ' NOT NULL',
                                                     CASE WHEN connoinherit THEN ' NO INHERIT' END) END)
               END AS definition,
               -- A virtual column takes no room. Filler is never compressed, so that it keeps its width.
               CASE WHEN filler ? attname AND attgenerated = 'v' THEN format('DROP %I', attname)
               ELSE nullif(concat_ws(', ',
                   CASE WHEN attlen < 0 AND (stand_in IS NOT NULL OR attstorage <> typstorage)
                        THEN altering || 'STORAGE ' || CASE
                            WHEN attstorage = 'p' THEN 'PLAIN' WHEN attstorage = 'e' OR filler ? attname THEN 'EXTERNAL'
                            WHEN attstorage = 'm' THEN 'MAIN' ELSE 'EXTENDED' END END,
                   CASE WHEN is_required AND NOT is_declared THEN altering || 'NOT NULL' END,
                   altering || 'STATISTICS ' || nullif(attstattarget, -1),
                   -- A build of PostgreSQL may keep options of its own there, which another would refuse.
                   (SELECT altering || '(' || string_agg(option, ', ') || ')' FROM unnest(attoptions) option
                    WHERE option ~ '^n_distinct(_inherited)?=')), '') END AS alteration
        FROM tables
        JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type ON pg_type.oid = atttypid
        LEFT JOIN heirs ON heirs.oid = attrelid AND attinhcount > 0
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        LEFT JOIN (SELECT * FROM sequences WHERE is_identity) counter USING (attrelid, attnum)
        LEFT JOIN not_null USING (attrelid, attnum)
        LEFT JOIN absent_types ON absent_types.oid = atttypid AND (filler ? attname) IS NOT TRUE
        CROSS JOIN LATERAL (
            SELECT coalesce(filler->>attname, CASE WHEN extname IS NOT NULL THEN 'text' END) AS stand_in,
                   format('ALTER %I SET ', attname) AS altering, heirs.oid IS NOT NULL AS is_inherited,
                   heirs.oid IS NULL OR attislocal AS is_declared,
                   attnotnull AND convalidated IS NOT FALSE AND (heirs.oid IS NULL OR conislocal IS NOT FALSE)
                       AND CASE WHEN is_copy THEN attidentity <> '' OR attname = ANY (identities)
                                ELSE (filler ? attname) IS NOT TRUE END AS is_required) own
        WHERE relkind <> 'S'),
    -- From PostgreSQL 18 on, a build counts a table's rows for the planner only if autovacuum is on for the table.
    -- Later plans go by that count, and so do a hash index's buckets. So where the real build will count, a twin that
    -- runs statements has it on, with thresholds out of reach.
    recounted AS (
        SELECT oid FROM tables
        WHERE has_rows AND NOT is_copy AND ($1->>'target_version_num')::int >= 180000
          AND (current_setting('server_version_num')::int < 180000
               OR current_setting('autovacuum')::boolean AND current_setting('track_counts')::boolean
                  AND NOT EXISTS (
                      SELECT FROM pg_options_to_table(reloptions)
                      WHERE CASE option_name WHEN 'autovacuum_enabled' THEN NOT option_value::boolean END))),
    options AS (
        SELECT oid, ' WITH (' || string_agg(option, ', ') || ')' AS clause
        FROM tables, LATERAL (
            SELECT format('%s%I = %L', prefix, option_name, option_value)
            FROM (SELECT '', reloptions
                  UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = tables.reltoastrelid
                 ) given (prefix, list), pg_options_to_table(list)
            WHERE NOT has_rows OR option_name !~ 'vacuum|user_catalog_table'
            UNION ALL
            SELECT CASE WHEN tables.oid IN (TABLE recounted)
                        THEN 'autovacuum_vacuum_threshold = 2147483647, autovacuum_vacuum_max_threshold = -1,'
                             ' autovacuum_analyze_threshold = 2147483647, autovacuum_vacuum_insert_threshold = -1'
                        ELSE 'autovacuum_enabled = off' END || ', toast.autovacuum_enabled = off'
            WHERE has_rows AND relkind <> 'p'
        ) each (option)
        GROUP BY oid),
    described AS (
        SELECT tables.*, definitions, clause, '; ALTER TABLE ' || name || ' ' || nullif(concat_ws(', ', alterations,
                   CASE WHEN NOT is_copy THEN 'OF ' || nullif(reloftype, 0)::regtype END,
                   CASE WHEN NOT is_copy AND relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
                   CASE WHEN relreplident = 'f' THEN 'REPLICA IDENTITY FULL'
                        WHEN relreplident = 'n' AND relkind = 'r' THEN 'REPLICA IDENTITY NOTHING' END), '') AS altering
        FROM tables LEFT JOIN options USING (oid)
        LEFT JOIN (SELECT attrelid AS oid, string_agg(definition, ', ' ORDER BY attnum) AS definitions,
                          string_agg(alteration, ', ') AS alterations
                   FROM columns GROUP BY attrelid) listed USING (oid)),
    -- How a trigger or a rule is switched, unless it is simply on.
    switches (enabled, switch) AS (VALUES ('D', 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS'))

    -- A table that has no rows here is closed, so that nothing takes it for empty.
    SELECT catalog, oid, relname::text, 0::oid, 2, concat(
               'CREATE ', CASE WHEN relkind <> 'p' AND (relpersistence = 'u' OR has_rows AND $1->'unlogged' = 'true')
                               THEN 'UNLOGGED ' END,
               'TABLE ', name, ' (', definitions, ')', ' INHERITS (' || parents || ')',
               ' PARTITION BY ' || pg_get_partkeydef(oid),
               (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE pg_am.oid = relam AND amname <> 'heap'),
               clause, altering, CASE WHEN is_closed THEN format('; REVOKE SELECT ON %s FROM CURRENT_USER', name) END)
    FROM described LEFT JOIN heirs USING (oid) WHERE relkind IN ('r', 'p') OR has_rows
    UNION ALL
    SELECT catalog, oid, relname, 0, 2, concat(
               CASE relkind WHEN 'v' THEN 'CREATE VIEW ' ELSE 'CREATE MATERIALIZED VIEW ' END, name, clause, ' AS ',
               rtrim(pg_get_viewdef(oid), ';'), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END, altering)
    FROM described WHERE relkind IN ('v', 'm') AND NOT has_rows
    UNION ALL
    SELECT catalog, oid, relname, 0, 2, format('CREATE SEQUENCE %s AS %s %s', name, seqtypid::regtype, counting)
    FROM tables JOIN sequences ON sequence = oid WHERE NOT is_identity
    UNION ALL
    SELECT catalog, oid, relname, 0, 3, format('ALTER SEQUENCE %s OWNED BY %s.%I', tables.name, columns.name, attname)
    FROM tables JOIN sequences ON sequence = oid JOIN columns USING (attrelid, attnum) WHERE NOT is_identity
    UNION ALL
    SELECT 'pg_extension'::regclass, pg_extension.oid, attname, attrelid, 3, NULL
    FROM columns JOIN pg_extension USING (extname)
    UNION ALL
    SELECT pg_attrdef.tableoid, pg_attrdef.oid, '', attrelid, 3,
           format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', name, attname, default_sql)
    FROM columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE default_sql IS NOT NULL
    UNION ALL
    SELECT child.catalog, child.oid, child.relname, parent.oid, 3, CASE WHEN child.relispartition
               THEN format('ALTER TABLE %s ATTACH PARTITION %s %s', parent.name, child.name,
                           pg_get_expr(child.relpartbound, child.oid))
               ELSE format('ALTER TABLE %s INHERIT %s', child.name, parent.name) END
    FROM pg_inherits JOIN tables child ON child.oid = inhrelid JOIN tables parent ON parent.oid = inhparent
    WHERE NOT (child.is_copy AND child.is_top) AND child.is_copy = parent.is_copy
      AND child.oid NOT IN (SELECT oid FROM heirs)
    UNION ALL
    -- A check and a foreign key pass on to partitions. The other kinds are attached, as indexes are.
    SELECT pg_constraint.tableoid, pg_constraint.oid, conname, conrelid, CASE contype WHEN 'f' THEN 6 ELSE 4 END,
           format('ALTER TABLE %s%s ADD CONSTRAINT %I %s', CASE WHEN contype IN ('p', 'u', 'x') THEN 'ONLY ' END,
                  name, conname, pg_get_constraintdef(pg_constraint.oid))
    FROM pg_constraint JOIN constrained ON constrained.oid = conrelid
    WHERE CASE contype WHEN 'c' THEN conislocal WHEN 'f' THEN conparentid = 0
                       WHEN 'n' THEN conislocal AND NOT convalidated ELSE contype IN ('p', 'u', 'x') END
      AND (pg_constraint.tableoid, pg_constraint.oid) NOT IN (TABLE left_out)
    UNION ALL
    -- A migration may drop or rename those that a table with rows lacks.
    SELECT pg_constraint.tableoid, pg_constraint.oid, conname, conrelid, 4,
           format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (true)', name, conname)
    FROM pg_constraint JOIN tables ON tables.oid = conrelid
    WHERE is_top AND ($1->>'is_whole')::boolean AND contype IN ('c', 'f', 'p', 'u', 'x')
      AND (is_copy OR (pg_constraint.tableoid, pg_constraint.oid) IN (TABLE left_out))
    UNION ALL
    SELECT catalog, indexrelid, (SELECT relname FROM pg_class WHERE oid = indexrelid), indrelid, rank, statement
    FROM pg_index JOIN constrained ON constrained.oid = indrelid, LATERAL (
        SELECT 4, pg_get_indexdef(indexrelid)
        WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
        UNION ALL
        SELECT 5, format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, indexrelid::regclass)
        FROM pg_inherits WHERE inhrelid = indexrelid
        UNION ALL
        SELECT 5, format('ALTER INDEX %s ALTER %s SET STATISTICS %s', indexrelid::regclass, attnum, attstattarget)
        FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0
        UNION ALL
        SELECT 5, format('ALTER TABLE %s %s %I', name, action, relname)
        FROM pg_class, LATERAL (VALUES ('CLUSTER ON', indisclustered), ('REPLICA IDENTITY USING INDEX', indisreplident))
            marks (action, applies)
        WHERE pg_class.oid = indexrelid AND applies) each (rank, statement)
    WHERE (catalog, indexrelid) NOT IN (TABLE left_out)
      -- A partitioned index that is not complete has valid ones on some partitions.
      AND (indisvalid OR relkind = 'p' OR NOT ($1->>'is_for_queries')::boolean)
    UNION ALL
    SELECT pg_statistic_ext.tableoid, pg_statistic_ext.oid, stxname, stxrelid, 7,
           concat(pg_get_statisticsobjdef(pg_statistic_ext.oid),
                  format('; ALTER STATISTICS %s.%I SET STATISTICS ', stxnamespace::regnamespace, stxname)
                      || nullif(stxstattarget, -1))
    FROM pg_statistic_ext JOIN constrained ON constrained.oid = stxrelid
    UNION ALL
    -- A partition gets its parent's triggers, and may have them off. A copy has only those that fire.
    SELECT pg_trigger.tableoid, pg_trigger.oid, tgname, tgrelid, 7, concat(
               CASE tgparentid WHEN 0 THEN pg_get_triggerdef(pg_trigger.oid) END,
               '; ALTER TABLE ' || name || ' ' || CASE WHEN is_copy THEN 'DISABLE' ELSE switch END
                   || ' TRIGGER ' || quote_ident(tgname))
    FROM pg_trigger JOIN tables ON tables.oid = tgrelid LEFT JOIN switches ON enabled = tgenabled::text
    WHERE ($1->>'is_whole')::boolean AND NOT (is_copy AND tgenabled IN ('D', 'R'))
      AND CASE tgparentid WHEN 0 THEN NOT tgisinternal
                          ELSE tgenabled <> 'O' AND tgconstraint = 0 AND NOT is_copy END
    UNION ALL
    SELECT pg_rewrite.tableoid, pg_rewrite.oid, rulename, ev_class, 7, concat(pg_get_ruledef(pg_rewrite.oid),
               ' ALTER TABLE ' || name || ' ' || switch || ' RULE ' || quote_ident(rulename))
    FROM pg_rewrite JOIN tables ON tables.oid = ev_class LEFT JOIN switches ON enabled = ev_enabled::text
    WHERE ($1->>'is_whole')::boolean AND ev_type <> '1'
    UNION ALL
    -- The twin has none of the source's roles. Its own sees every row, as one that migrates must.
    SELECT pg_policy.tableoid, pg_policy.oid, polname, polrelid, 7, concat(
               format('CREATE POLICY %I ON %s AS %s FOR %s', polname, name,
                      CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                      CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                  WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
               ' USING (' || pg_get_expr(polqual, polrelid) || ')',
               ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy JOIN constrained ON constrained.oid = polrelid
    UNION ALL
    SELECT catalog, oid, '', oid, 8, 'REFRESH MATERIALIZED VIEW ' || name
    FROM constrained
    WHERE relkind = 'm' AND relispopulated AND NOT has_rows AND ($1->>'part' IS NULL OR $1->'refreshed' ? name::text)
$fn$;
