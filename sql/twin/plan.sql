-- In a twin: what the plan $1 of the statement $2 would do with each table if that had rows, for twin.plannedTable.
-- This body travels as a query.
--
-- A table is searched unless each scan of it fetches one row by a unique key, or the first few of an index. A change
-- cascades if foreign keys or deferred triggers would take it further, which on an empty twin they do not.

CREATE FUNCTION _pgdyno.planned_tables(jsonb, text)
RETURNS TABLE (oid oid, is_searched boolean, is_changed boolean, locks_rows boolean, cascades boolean,
               calls_code boolean)
LANGUAGE sql AS $fn$
    WITH node AS MATERIALIZED (
        SELECT node, node->>'Node Type' AS type, lower(node->>'Operation') AS operation,
               to_regclass(quote_ident(node->>'Schema') || '.' || quote_ident(node->>'Relation Name'))::oid AS oid,
               regexp_replace(node->>'Index Cond', $re$'[^']*'|::[a-z ]*[a-z]|[()]$re$, '', 'g') AS condition
        FROM jsonb_path_query($1::jsonb, 'strict $.**') node WHERE node ? 'Node Type'),
    scans AS (
        SELECT oid, (EXISTS (
                   SELECT FROM pg_index
                   WHERE indexrelid = to_regclass(quote_ident(node->>'Schema') || '.'
                                                  || quote_ident(node->>'Index Name'))
                     AND indisunique AND indexprs IS NULL AND NOT EXISTS (
                         SELECT FROM pg_attribute
                         WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])
                           AND strpos(concat(condition), '.' || quote_ident(attname) || ' = ') = 0))
                   OR NOT node ? 'Filter' AND $2::text !~* '\m(limit|offset|fetch)\M'
                      AND node IN (SELECT node->'Plans'->0 FROM node WHERE type = 'Limit'))
               -- A function can ask for any number of keys.
               AND NOT EXISTS (SELECT FROM node WHERE type IN ('Function Scan', 'ProjectSet', 'Recursive Union'))
                   AS is_lookup
        FROM node WHERE oid IS NOT NULL AND type <> 'ModifyTable'),
    changes AS (
        SELECT member AS oid, CASE WHEN node->>'Conflict Resolution' = 'UPDATE' THEN 'merge' ELSE operation END AS kind
        FROM node, LATERAL (SELECT oid UNION SELECT relid FROM pg_partition_tree(oid)) tree (member)
        WHERE type = 'ModifyTable'),
    fired AS (
        SELECT changes.oid, kind, tgisinternal, tgdeferrable, tgconstraint
        FROM changes JOIN pg_trigger ON tgrelid = changes.oid
        WHERE tgenabled IN ('O', 'A')
          AND tgtype & CASE kind WHEN 'insert' THEN 4 WHEN 'delete' THEN 8 WHEN 'update' THEN 16 ELSE 28 END <> 0),
    -- A plan leaves out the expressions of a VALUES list.
    code AS (
        SELECT EXISTS (SELECT FROM fired WHERE NOT tgisinternal) OR EXISTS (
            SELECT FROM (SELECT DISTINCT called[1]
                         FROM regexp_matches($1::text || (SELECT concat(min($2)) FROM node WHERE type = 'Values Scan'),
                                             '([\w$]+)(?:\\?")?\s*\(', 'g') called) called (name)
            JOIN pg_proc ON proname IN (name, lower(name)) JOIN pg_language ON pg_language.oid = prolang
            WHERE pg_proc.oid >= 16384 AND (lanispl OR lanname = 'sql'))
            -- These can make any number of rows out of a few.
            OR $1::text ~ 'generate_series\(|"Recursive Union"' AND EXISTS (TABLE scans) AS is_called)
    SELECT listed.oid,
           EXISTS (SELECT FROM scans WHERE scans.oid = listed.oid AND NOT is_lookup),
           listed.oid IN (SELECT oid FROM changes),
           EXISTS (SELECT FROM changes WHERE changes.oid = listed.oid AND kind <> 'insert')
               OR EXISTS (SELECT FROM node WHERE type = 'LockRows'),
           EXISTS (
               SELECT FROM fired LEFT JOIN pg_constraint ON pg_constraint.oid = tgconstraint
               WHERE fired.oid = listed.oid AND CASE
                   WHEN NOT tgisinternal THEN tgdeferrable
                   WHEN confrelid <> listed.oid OR kind = 'insert' THEN false
                   ELSE kind = 'delete' OR $2 ~* '\mdelete\M' OR EXISTS (
                       SELECT FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)
                         AND lower(attname) IN (
                             SELECT btrim(assigned[1], '"')
                             FROM regexp_matches(substring(lower($2) FROM '\mset\M.*'),
                                                 '(?:\mset\M|[,(])\s*("[^"]+"|\w+)\s*[=,)]', 'g') assigned))
                   END),
           is_called
    FROM code, (SELECT oid FROM scans UNION SELECT oid FROM changes UNION SELECT 0) listed
$fn$;
