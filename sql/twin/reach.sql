-- In a twin: the tables whose rows the statement $1 needs, for twin.Reach. $2 is its plan, and $3 has the relations
-- that it was seen to use, each in the role in $4. $5 are partitions that the source has as tables of their own. With
-- $6 a materialized view is a table like any other. This body travels as a query.
--
-- No trigger fires in an empty twin, so code is followed by the names in it. That only decides what is copied: a
-- statement that then reads a table which is not there gets no answer.

CREATE FUNCTION _pgdyno.reached_tables(text, jsonb, oid[], text[], oid[], boolean)
RETURNS TABLE (oid oid, role text, named_columns int[], needed_columns int[],
               columns int[], parent oid, parent_columns int[], is_to_key boolean, batch_rows bigint)
LANGUAGE sql AS $fn$
    -- A row is a relation in a role, or some SQL: 'code', which may use any table, or a table's 'definition'.
    WITH RECURSIVE work (role, object, code) AS (
        SELECT CASE WHEN $1::text ~* '^do\M' THEN 'code' ELSE 'definition' END, 0::oid, $1 COLLATE "C"
        UNION
        SELECT role, coalesce(pg_partition_root(oid)::oid, oid), '' FROM unnest($3::oid[], $4::text[]) given (oid, role)
        UNION
        SELECT next.role, coalesce(pg_partition_root(next.object)::oid, next.object), next.code COLLATE "C"
        FROM work, LATERAL (
            SELECT named.*
            FROM regexp_matches(code, '(?:"([^"\n]+)"|([\w$]+))(\s*\()?', 'g') word,
                 CAST(coalesce(word[1], lower(word[2])) AS name) wanted, LATERAL (
                SELECT 'code', 0::oid, pg_get_functiondef(oid) FROM pg_proc
                WHERE word[3] IS NOT NULL AND proname = wanted AND oid >= 16384 AND prokind <> 'a'
                UNION ALL
                SELECT 'definition', conrelid, pg_get_constraintdef(oid) FROM pg_constraint
                WHERE object = 0 AND conname = wanted AND conrelid >= 16384
                UNION ALL
                SELECT 'definition', indrelid, pg_get_indexdef(oid) FROM pg_class JOIN pg_index ON indexrelid = oid
                WHERE object = 0 AND relname = wanted AND oid >= 16384) named
            UNION ALL
            SELECT CASE WHEN use[1] ~* '^(delete|truncate)' THEN 'deleted'
                        WHEN use[1] ~* '^(insert|update|merge)' THEN 'written' ELSE 'read' END, pg_class.oid, ''
            FROM regexp_matches(code,
                     '(\m(?:(?:insert|merge)\s+into|update|delete\s+from|truncate|from|join|using|table)\M|,)[\s(]*'
                     '(?:only\s+)?(?:(?:"[^"\n]+"|\w+)\.)?(?:"([^"\n]+)"|(\w+))', 'gi') use
            JOIN pg_class ON relname = coalesce(use[2], lower(use[3]))::name
            WHERE role = 'code' AND pg_class.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm')
            UNION ALL
            SELECT 'code', 0, pg_get_viewdef(oid) FROM pg_class
            WHERE oid = object AND (relkind = 'v' OR relkind = 'm' AND NOT $6::boolean)
              AND role IN ('read', 'written', 'deleted', 'rewritten')
            UNION ALL
            SELECT own.*
            FROM (SELECT object UNION SELECT relid FROM pg_partition_tree(object)) tree (member), LATERAL (
                SELECT 'definition', member, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = member
                UNION ALL
                SELECT 'definition', member, concat(attname, ' ', pg_get_expr(adbin, adrelid))
                FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                WHERE adrelid = member AND attgenerated <> ''
                UNION ALL
                SELECT 'definition', member, pg_get_constraintdef(oid) FROM pg_constraint
                WHERE conrelid = member AND contype = 'c' AND role <> 'rewritten'
                UNION ALL
                SELECT 'referenced', confrelid, '' FROM pg_constraint
                WHERE conrelid = member AND contype = 'f' AND role <> 'rewritten'
                UNION ALL
                SELECT CASE WHEN confdeltype = 'c' THEN 'deleted'
                            WHEN confdeltype IN ('n', 'd') OR confupdtype IN ('c', 'n', 'd') THEN 'written'
                            ELSE 'read' END, conrelid, ''
                FROM pg_constraint WHERE confrelid = member AND role = 'deleted'
                UNION ALL
                SELECT 'definition', 0, pg_get_triggerdef(oid) FROM pg_trigger
                WHERE tgrelid = member AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND role <> 'rewritten'
                UNION ALL
                SELECT 'code', 0, pg_get_ruledef(oid) FROM pg_rewrite
                WHERE ev_class = member AND ev_type <> '1' AND role <> 'rewritten') own
            WHERE role IN ('written', 'deleted', 'rewritten')) next (role, object, code)),
    used AS MATERIALIZED (
        SELECT object, role FROM work
        UNION
        SELECT attached, role FROM work JOIN unnest($5::oid[]) attached ON pg_partition_root(attached) = object),
    words AS MATERIALIZED (
        SELECT object, array_agg(DISTINCT word) AS words
        FROM work, regexp_split_to_table(lower(code COLLATE "default"), '\W+') word WHERE code <> '' GROUP BY object),
    -- Where a whole row is taken or given, or two tables must be alike, no column can be filler.
    whole AS (
        SELECT bool_or(code ~* ('\.\s*\*|(?<![.\w])select\s+\*|\mattach\s+partition\M|\minherit\M'
                                '|\minsert\s+into\s+[^\s(]+\s+(select|values|table)\M|\m(as|union|all)\s+table\M'))
               OR $2::text ~ '[\w"]\.\*[),]' IS TRUE AS takes_all
        FROM work WHERE object = 0),
    -- A loop with a LIMIT works in batches. Where that is a variable, the largest number nearby stands for it.
    batch AS (
        SELECT max(coalesce(bound[1]::bigint, (
                   SELECT max(number[1]::bigint)
                   FROM regexp_matches(concat(code, ' ', $1), '\m(\d{1,6})\M', 'g') number))) AS batch_rows
        FROM work, regexp_matches(code, '\m(?:limit|fetch\s+(?:first|next))\M\s*(\d{1,18})?', 'gi') bound
        WHERE role = 'code' AND code ~* '\mloop\M' AND $1 ~* '^(do|call|select)\M'),
    named AS MATERIALIZED (
        SELECT attrelid, array_agg(attnum) FILTER (WHERE words.object = 0) AS by_code, array_agg(attnum) AS by_any
        FROM whole, pg_attribute JOIN words ON words.object IN (0, attrelid)
        WHERE attrelid IN (SELECT object FROM used WHERE role <> 'referenced') AND attnum > 0 AND NOT attisdropped
          AND (takes_all OR array_remove(regexp_split_to_array(lower(attname::text COLLATE "default"), '\W+'), '')
                            <@ words)
        GROUP BY attrelid),
    -- A foreign key is validated against a table that an empty twin only locks.
    roles AS (
        SELECT object, role FROM used WHERE role NOT IN ('code', 'definition', 'locked')
        UNION
        SELECT confrelid, 'read' FROM pg_constraint JOIN named ON attrelid = conrelid AND conkey && by_any
        WHERE $1 ~* '^(alter|do)\M' AND contype = 'f' AND confrelid IN (SELECT object FROM work WHERE role = 'locked')
          AND conrelid IN (SELECT object FROM work WHERE role IN ('read', 'rewritten'))),
    tables AS MATERIALIZED (
        SELECT pg_class.oid, by_code, by_any, bool_or(role = 'deleted') AS is_deleted,
               bool_or(role IN ('written', 'deleted')) AS is_written,
               CASE WHEN relkind = 'm' AND NOT $6 THEN 'materialized view'
                    WHEN bool_or(role = 'rewritten') THEN 'rewritten'
                    WHEN bool_or(role IN ('written', 'deleted')) THEN 'written'
                    WHEN bool_or(role = 'read') THEN 'read' ELSE 'referenced' END AS role
        FROM roles JOIN pg_class ON pg_class.oid = object LEFT JOIN named ON attrelid = object
        WHERE relkind IN ('r', 'p', 'm') GROUP BY pg_class.oid, relkind, by_code, by_any),
    node AS MATERIALIZED (SELECT node FROM jsonb_path_query($2::jsonb, 'strict $.**') node WHERE node ? 'Node Type'),
    -- The scans of partitions have numbers after their table's alias.
    aliases AS MATERIALIZED (
        SELECT DISTINCT alias, coalesce(pg_partition_root(oid)::oid, oid) AS oid
        FROM node, to_regclass(quote_ident(node->>'Schema') || '.' || quote_ident(node->>'Relation Name')) oid,
             unnest(ARRAY[node->>'Alias', CASE WHEN pg_partition_root(oid) <> oid
                                               THEN regexp_replace(node->>'Alias', '_\d+$', '') END]) alias),
    joined AS (
        SELECT array_agg(attrelid ORDER BY side) AS tables, array_agg(attnum ORDER BY side) AS columns,
               array_agg(EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indnkeyatts = 1
                                   AND indkey[0] = attnum AND indpred IS NULL) ORDER BY side) AS are_keys
        FROM (SELECT DISTINCT equal
              FROM node, regexp_matches(regexp_replace(
                       concat_ws(' ', node->>'Index Cond', node->>'Join Filter', node->>'Filter', node->>'Hash Cond',
                                 node->>'Merge Cond'), '::[a-z ]*[a-z]|[()]', '', 'g'),
                       '("[^"]+"|\w+)\.("[^"]+"|\w+) = ("[^"]+"|\w+)\.("[^"]+"|\w+)', 'g') equal) equalities
        CROSS JOIN generate_series(1, 2) side
        JOIN aliases ON alias = btrim(equal[2 * side - 1], '"')
        JOIN pg_attribute ON attrelid = aliases.oid AND attname = btrim(equal[2 * side], '"')
        GROUP BY equal HAVING count(*) = 2 AND count(DISTINCT (attrelid, attnum)) = 2),
    links (child, columns, parent, parent_columns, is_to_key) AS MATERIALIZED (
        SELECT conrelid, conkey, confrelid, confkey, true
        FROM pg_constraint JOIN tables child ON child.oid = conrelid JOIN tables parent ON parent.oid = confrelid
        WHERE child.is_written OR parent.is_deleted OR conkey <@ child.by_any
           OR confkey <@ parent.by_code AND child.role <> 'referenced'
        UNION
        SELECT tables[3 - parent], ARRAY[columns[3 - parent]], tables[parent], ARRAY[columns[parent]], are_keys[parent]
        FROM joined, LATERAL (SELECT CASE WHEN are_keys[1] AND NOT are_keys[2] THEN 1 ELSE 2 END AS parent) direction),
    wanted AS (
        SELECT tables.*, ARRAY(
                   SELECT unnest(by_any) WHERE role <> 'referenced'
                   UNION SELECT unnest(columns) FROM links WHERE child = tables.oid
                   UNION SELECT unnest(parent_columns) FROM links WHERE parent = tables.oid
                   UNION SELECT attnum FROM pg_attribute WHERE attrelid = tables.oid AND attnum > 0 AND EXISTS (
                       SELECT FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
                       WHERE tables.oid IN (inhrelid, inhparent) AND NOT relispartition)) AS columns
        FROM tables)
    SELECT wanted.oid, role, coalesce(by_code, '{}')::int[], ARRAY(
               SELECT unnest(wanted.columns)
               UNION
               -- A query or a foreign key may use an index that begins with one of those.
               SELECT unnest(indkey::int2[]) FROM pg_index
               WHERE indrelid = wanted.oid AND indkey[0] = ANY (wanted.columns)
                 AND ($1 !~* '^(alter|create\s+(unique\s+)?index)\M'
                      OR indisunique AND indkey[0] IN (SELECT unnest(parent_columns) FROM links
                                                       WHERE parent = wanted.oid))
               UNION
               SELECT base.attnum
               FROM pg_attribute own JOIN pg_attrdef ON (adrelid, adnum) = (own.attrelid, own.attnum)
               JOIN pg_attribute base ON base.attrelid = adrelid AND adbin::text ~ format(':varattno %s\M', base.attnum)
               WHERE own.attrelid = wanted.oid AND own.attgenerated <> '' AND own.attnum = ANY (wanted.columns))::int[],
           links.columns::int[], coalesce(parent, 0), parent_columns::int[], is_to_key IS TRUE, (TABLE batch)
    FROM wanted LEFT JOIN links ON child = wanted.oid
$fn$;
