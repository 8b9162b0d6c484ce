-- On the target or in a twin: the index that the setting pgdyno.index has, as a probed_index.

CREATE FUNCTION _pgdyno.describe_index() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    by_default      constant oid := 100; -- the database's collation
    user_path       text := pg_catalog.current_setting('search_path');
    index           pg_catalog.pg_index;
    own             pg_catalog.regclass;
    functions       oid[];
    unsafe_function text;
    explaining      text;
    plan            json;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL DateStyle = ISO;
    SELECT * INTO index FROM pg_index WHERE indexrelid = current_setting('pgdyno.index', true)::oid;
    own := index.indrelid;
    -- Those in SQL or a procedural language, and what their bodies name in turn.
    functions := ARRAY(
        WITH RECURSIVE used (oid) AS (
            SELECT coalesce(oprcode, refobjid) FROM pg_depend
            LEFT JOIN pg_operator ON (pg_operator.tableoid, pg_operator.oid) = (refclassid, refobjid)
            WHERE (classid, objid) = ('pg_class'::regclass, index.indexrelid)
              AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
            UNION
            SELECT callee.oid
            FROM used JOIN pg_proc caller USING (oid),
                 regexp_matches(pg_get_functiondef(caller.oid), '(?:"([^"]+)"|([\w$]+))\s*\(', 'g') named
            JOIN pg_proc callee ON callee.proname = coalesce(named[1], lower(named[2]))::name
            WHERE callee.oid >= 16384 AND callee.prokind = 'f')
        SELECT pg_proc.oid FROM used JOIN pg_proc USING (oid) JOIN pg_language ON pg_language.oid = prolang
        WHERE (lanispl OR lanname = 'sql') AND pg_proc.oid >= 16384);

    SELECT min(pg_proc.oid::regprocedure::text) INTO unsafe_function
    FROM pg_depend JOIN pg_proc ON pg_proc.oid = refobjid
    WHERE classid = 'pg_class'::regclass AND objid = index.indexrelid
      AND refclassid = 'pg_proc'::regclass AND proparallel <> 's';
    -- The server judges only the functions that are left after inlining, as in a plan. Planning may call one.
    IF unsafe_function IS NOT NULL AND current_setting('pgdyno.foreign_function', true) IS DISTINCT FROM 'on' THEN
        explaining := format('EXPLAIN (VERBOSE, FORMAT JSON) SELECT %s FROM ONLY %s',
            concat_ws(', ', pg_get_expr(index.indexprs, own), pg_get_expr(index.indpred, own)), own);
        PERFORM set_config('search_path', 'pg_catalog, ' || user_path, true);
        EXECUTE explaining INTO plan;
        SET LOCAL search_path = pg_catalog, pg_temp;
        SELECT (array_agg(oid::regprocedure::text ORDER BY oid::regprocedure::text <> unsafe_function))[1]
        INTO unsafe_function
        FROM pg_proc, json_array_elements_text(plan->0->'Plan'->'Output') output
        WHERE proparallel <> 's' AND provolatile = 'i'
          AND strpos(' ' || translate(replace(output, '(', '( '), '.[', '  '),
                     ' ' || translate(replace(quote_ident(proname), '(', '( '), '.[', '  ') || '(') > 0;
    END IF;

    PERFORM set_config('pgdyno.reply', to_jsonb(seen)::text, true) FROM (
        SELECT pg_get_indexdef(class.oid) AS ddl,
               (SELECT pg_get_constraintdef(oid) FROM pg_constraint
                WHERE conindid = class.oid AND conrelid = own AND contype <> 'f') AS constraint_sql,
               index.indisexclusion AS is_exclusion,
               index.indisunique AS is_unique,
               amname AS method,
               ARRAY(SELECT jsonb_build_object('name', option_name, 'value', option_value)
                     FROM pg_options_to_table(class.reloptions)) AS options,
               (SELECT spcname FROM pg_tablespace WHERE oid = class.reltablespace) AS tablespace,
               (SELECT array_agg(DISTINCT collname) FROM pg_collation WHERE oid = ANY (index.indcollation))
                   AS collations,
               unsafe_function,
               functions <> '{}' AS calls_own_function,
               (SELECT min(read.oid::regclass::text)
                FROM unnest(functions) function,
                     regexp_matches(pg_get_functiondef(function),
                         '\m(?:from|join)\s+(?:(?:"[^"]+"|\w+)\.)?(?:"([^"]+)"|(\w+)\M)(?!\s*[(.])', 'gi') word
                JOIN pg_class read ON read.relname = coalesce(word[1], lower(word[2]))::name
                WHERE read.oid >= 16384 AND read.relkind IN ('r', 'p', 'v', 'm')) AS read_table,
               concat(index.indexprs, index.indpred) LIKE '%:varattno 0 %' AS takes_whole_row,
               keys.columns,
               pg_get_expr(index.indpred, own) AS predicate,
               -- All collations that are deterministic agree on what is equal.
               ARRAY(SELECT DISTINCT concat_ws(' ',
                         pg_get_indexdef(class.oid, number, false),
                         coalesce(amopopr::regoperator::text, opcname),
                         (SELECT oid::regcollation FROM pg_collation
                          WHERE oid = index.indcollation[number - 1] AND NOT collisdeterministic),
                         -- PostgreSQL 14 lacks this column.
                         to_jsonb(index)->>'indnullsnotdistinct')
                     FROM generate_series(1, index.indnkeyatts) number
                     JOIN pg_opclass ON pg_opclass.oid = index.indclass[number - 1]
                     LEFT JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy)
                                        = (opcfamily, opcintype, opcintype, 3)
                     WHERE index.indisunique ORDER BY 1) AS unique_keys,
               index.indexprs IS NOT NULL AS has_expressions,
               ARRAY(SELECT jsonb_build_object(
                         'number', attnum, 'name', attname, 'is_generated', attgenerated <> '', 'storage', attstorage)
                     FROM pg_attribute WHERE attrelid = own AND attnum = ANY (used.columns)) AS used_columns,
               keys.uses_locale
                   OR index.indexprs::text ~ format(':inputcollid %s\M', by_default)
                   OR functions <> '{}' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = own
                                                    AND attnum = ANY (used.columns) AND attcollation <> 0)
                   OR EXISTS (SELECT FROM pg_partitioned_table
                              WHERE partrelid = own AND partstrat = 'r' AND by_default = ANY (partcollation))
                   AS uses_locale
        FROM pg_class class JOIN pg_am ON pg_am.oid = class.relam, LATERAL (
            SELECT array_remove(index.indkey::int[], 0) || ARRAY(
                SELECT refobjsubid FROM pg_depend
                WHERE classid = 'pg_class'::regclass AND objid = class.oid
                  AND refclassid = 'pg_class'::regclass AND refobjid = own AND refobjsubid > 0) AS columns) used,
        LATERAL (
            SELECT array_agg(jsonb_build_object(
                       'name', attname, 'expression', expression, 'is_key', attnum <= index.indnkeyatts,
                       'length', attlen, 'type', atttypid::regtype, 'modifier', atttypmod,
                       'is_converted', opckeytype <> 0, 'operator_class', opcname,
                       'loose_collation', (SELECT oid::regcollation::text FROM pg_collation
                                           WHERE oid = key_collation AND NOT collisdeterministic),
                       'is_equal_image', EXISTS (
                           SELECT FROM pg_amproc
                           WHERE amprocfamily = opcfamily AND amproclefttype = opcintype AND amprocnum = 4
                             AND NOT EXISTS (SELECT FROM pg_collation
                                             WHERE oid = key_collation AND NOT collisdeterministic)))
                       ORDER BY attnum) AS columns,
                   -- A class with one strategy has only "=". Text search and trigrams need to know what a letter is.
                   bool_or(key_collation = by_default AND opcname NOT LIKE '%pattern\_ops'
                           AND (SELECT max(amopstrategy) FROM pg_amop WHERE amopfamily = opcfamily) > 1
                           OR opcintype = 'tsvector'::regtype AND index.indkey[attnum - 1] = 0) AS uses_locale
            FROM pg_attribute
            CROSS JOIN pg_get_indexdef(attrelid, attnum, false) expression
            CROSS JOIN LATERAL (SELECT index.indcollation[attnum - 1] AS key_collation) collated
            LEFT JOIN pg_opclass ON pg_opclass.oid = index.indclass[attnum - 1]
            WHERE attrelid = class.oid) keys
        WHERE class.oid = index.indexrelid) seen;
END $$;
