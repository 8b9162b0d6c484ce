-- On the source's server: what depends on a collation that can change, and those collations' versions. It reads
-- catalogs only. pg_depend would not do: it leaves out the default collation, and all that lies inside a type.
--
-- It looks at indexes, partition keys, checks, stored generated columns and range types. One is left out only if it
-- surely compares bytes. A function, operator class or type that is not PostgreSQL's may use any collation.

CREATE FUNCTION _pgdyno.find_collations() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first_user_oid constant oid := 16384;
    by_default     constant oid := 'pg_catalog."default"'::regcollation;
    -- Under a deterministic collation these work on the bytes. Any other function may use all of a collation.
    only_equates   constant text := '^((text|bpchar|name)(eq|ne|n?like|len|cat)|(array|record)_(eq|ne)|'
        'array(contains|contained|overlap)|(char|character|octet|bit)_length|length|text|varchar|bpchar|md5|left|right|'
        'substr|[blr]trim|[lr]pad|split_part|replace|translate|reverse|starts_with|strpos|position|string_to_array|'
        'hashtext(extended)?|jsonb?_(object_field|extract_path|array_element)(_text)?|jsonb_exists(_any|_all)?)$';
    -- Like PostgreSQL's own code, these use no collation but the one that they are given.
    plain_extensions constant name[] := '{btree_gin, btree_gist, cube, intarray, postgis, seg, vector}';
    database       jsonb;
    uses           jsonb;
    known          record;
    version        text;
    collations     jsonb[] := '{}';
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL jit = off;
    SELECT to_jsonb(pg_database) INTO database FROM pg_database WHERE datname = current_database();

    -- A server has hundreds of collations. These are the ones that the database may use.
    FOR known IN
        SELECT oid, oid::regcollation::text AS name, collprovider::text AS provider, collisdeterministic,
               coalesce(collcollate::text, to_jsonb(pg_collation)->>'colllocale') AS ordering,
               collctype::text AS casing, collversion AS version
        FROM pg_collation
        WHERE oid <> by_default AND oid IN (
            SELECT oid FROM pg_collation WHERE collnamespace <> 'pg_catalog'::regnamespace
            UNION
            SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_collation'::regclass AND objid <> 0
            UNION
            SELECT attcollation FROM pg_attribute
            UNION
            SELECT named.oid
            FROM pg_proc, regexp_matches(prosrc, '\mcollate\s+(?:"?pg_catalog"?\.)?(?:"([^"]+)"|(\w+))', 'gi') word,
                 pg_collation named
            WHERE named.collname = coalesce(word[1], lower(word[2]))
              AND named.collencoding IN (-1, (database->>'encoding')::int))
        UNION ALL
        SELECT by_default, 'default', coalesce(database->>'datlocprovider', 'c'), true,
               coalesce(database->>'datlocale', database->>'datcollate'), database->>'datctype',
               database->>'datcollversion'
    LOOP
        BEGIN
            IF known.oid <> by_default THEN
                version := pg_collation_actual_version(known.oid);
            ELSE
                EXECUTE 'SELECT pg_database_collation_actual_version($1)' INTO version USING (database->>'oid')::oid;
            END IF;
        EXCEPTION WHEN undefined_function OR invalid_parameter_value OR feature_not_supported THEN
            version := NULL; -- the server is of version 14, or has lost the locale
        END;
        collations := collations || jsonb_build_object(
            'oid', known.oid,
            'name', known.name,
            'is_deterministic', known.collisdeterministic,
            -- The builtin provider sorts by code point, but gets new letters with each version of Unicode.
            'order_can_change', known.provider = 'i' OR known.provider = 'c' AND known.ordering NOT IN ('C', 'POSIX'),
            'can_change', known.provider = 'i' OR known.ordering NOT IN ('C', 'POSIX')
                          OR coalesce(known.casing, 'C') NOT IN ('C', 'POSIX'),
            'recorded_version', known.version,
            'actual_version', version);
    END LOOP;

    WITH RECURSIVE plain_members AS MATERIALIZED (
        SELECT classid, objid FROM pg_depend JOIN pg_extension ON (pg_extension.tableoid, oid) = (refclassid, refobjid)
        WHERE deptype = 'e' AND extname = ANY (plain_extensions)),
    declared_keys (kind, object_oid, collation_oid, class_oid, type_oid, is_sorted) AS (
        SELECT 'index', indexrelid, key.collation_oid, key.class_oid, coalesce(plain.atttypid, stored.atttypid), true
        FROM pg_index
        CROSS JOIN unnest(indcollation::oid[], indclass::oid[], indkey::int2[])
            WITH ORDINALITY key (collation_oid, class_oid, column_number, place)
        JOIN pg_attribute stored ON (stored.attrelid, stored.attnum) = (indexrelid, key.place)
        LEFT JOIN pg_attribute plain ON (plain.attrelid, plain.attnum) = (indrelid, key.column_number)
        UNION ALL
        SELECT 'partition key', partrelid, key.collation_oid, key.class_oid, atttypid, partstrat = 'r'
        FROM pg_partitioned_table
        CROSS JOIN unnest(partcollation::oid[], partclass::oid[], partattrs::int2[])
            key (collation_oid, class_oid, column_number)
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, key.column_number)
        UNION ALL
        SELECT 'range', rngtypid, rngcollation, rngsubopc, rngsubtype, true FROM pg_range),
    keys AS (
        SELECT kind, object_oid, collation_oid, type_oid, opcname,
               class_oid < first_user_oid OR (pg_opclass.tableoid, class_oid) IN (TABLE plain_members) AS is_known,
               -- A class with one strategy has only "=". The other two compare bytes.
               CASE WHEN NOT is_sorted OR (SELECT max(amopstrategy) FROM pg_amop WHERE amopfamily = opcfamily) = 1
                      OR class_oid < first_user_oid AND opcname ~ '_pattern_ops$'
                      OR class_oid < first_user_oid AND opcname = 'text_ops' AND NOT can_order
                    THEN 'equality' ELSE 'order' END AS need,
               can_order
        FROM declared_keys
        JOIN pg_opclass ON pg_opclass.oid = class_oid
        CROSS JOIN pg_indexam_has_property(opcmethod, 'can_order') can_order),
    -- Only the stored tree of an expression says which collation a function is called with.
    trees (kind, object_oid, tree) AS (
        SELECT 'index', indexrelid, concat(indexprs, indpred) FROM pg_index
        UNION ALL
        SELECT 'partition key', partrelid, partexprs::text FROM pg_partitioned_table
        UNION ALL
        SELECT 'check', oid, conbin::text FROM pg_constraint WHERE contype = 'c'
        UNION ALL
        SELECT 'generated column', oid, adbin::text
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated = 's'),
    computed_from AS (
        SELECT DISTINCT kind, object_oid, node[1]::oid AS type_oid
        FROM trees, regexp_matches(tree, ':\w*type(?:id)? (\d+)', 'g') node),
    -- GREATEST and a comparison of rows name no function.
    calls AS (
        SELECT kind, object_oid, collation_oid::oid, proname,
               (pg_proc.oid < first_user_oid OR (pg_proc.tableoid, pg_proc.oid) IN (TABLE plain_members)) IS NOT FALSE
                   AS is_known,
               (pg_proc.oid < first_user_oid AND proname ~ only_equates) IS TRUE AS equates,
               pg_proc.oid IS NULL OR EXISTS (SELECT FROM pg_type WHERE oid = proargtypes[0] AND typtype = 'p')
                   AS takes_any_type
        FROM trees
        CROSS JOIN regexp_matches(tree, '\{[A-Z]+( [^{}]*):inputcollids? (\d+|\(o[ \d]+)', 'g') node
        CROSS JOIN unnest(string_to_array(ltrim(node[2], '(o '), ' ')) collation_oid
        LEFT JOIN pg_proc ON pg_proc.oid = substring(node[1] FROM ' :(?:op)?funcid (\d+)')::oid),
    -- The parts of a row or of a range have collations of their own.
    parts AS (
        SELECT type_oid AS whole, type_oid AS part, 0::oid AS collation_oid, true AS has_known_class
        FROM (SELECT type_oid FROM keys UNION SELECT type_oid FROM computed_from) used
        UNION
        SELECT whole, inside.* FROM parts JOIN pg_type ON pg_type.oid = part, LATERAL (
            SELECT greatest(typelem, typbasetype), 0::oid, true
            UNION ALL
            SELECT atttypid, attcollation, true FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION ALL
            SELECT rngsubtype, rngcollation, rngsubopc < first_user_oid
            FROM pg_range WHERE part IN (rngtypid, rngmultitypid)) inside),
    unknown_types AS (
        SELECT whole AS type_oid FROM parts JOIN pg_type ON pg_type.oid = part
        WHERE NOT has_known_class
           OR part >= first_user_oid AND typtype = 'b' AND typcategory <> 'A'
              AND (pg_type.tableoid, part) NOT IN (TABLE plain_members)),
    unknown AS (
        SELECT kind, object_oid FROM keys WHERE NOT is_known OR type_oid IN (TABLE unknown_types)
        UNION
        SELECT kind, object_oid FROM computed_from WHERE type_oid IN (TABLE unknown_types)
        UNION
        SELECT kind, object_oid FROM calls WHERE NOT is_known),
    -- What each takes from a collation: its 'order', only its 'equality', or 'all'.
    needs (kind, object_oid, collation_oid, need) AS (
        SELECT kind, object_oid, collation_oid, need FROM keys
        UNION
        SELECT kind, object_oid, parts.collation_oid, need FROM keys JOIN parts ON whole = type_oid
        UNION
        SELECT kind, object_oid, collation_oid, 'all' FROM computed_from JOIN parts ON whole = type_oid
        UNION
        SELECT kind, object_oid, collation_oid, CASE WHEN equates THEN 'equality' ELSE 'all' END FROM calls
        UNION
        SELECT kind, object_oid, (listed->>'oid')::oid, 'all' FROM unknown, unnest(collations) listed
        -- jsonb, its paths and text search use the database's collation, whatever their column has.
        UNION
        SELECT kind, object_oid, by_default, need FROM keys JOIN parts ON whole = type_oid
        WHERE part = 'jsonb'::regtype AND (can_order OR opcname !~ '^jsonb_')
        UNION
        SELECT kind, object_oid, by_default, 'order'
        FROM calls JOIN computed_from USING (kind, object_oid) JOIN parts ON whole = type_oid
        WHERE part = 'jsonb'::regtype AND NOT equates AND (takes_any_type OR proname ~ '^jsonb_([lg][te]|cmp)$')
        UNION
        SELECT kind, object_oid, by_default, 'all' FROM computed_from
        WHERE type_oid = ANY ('{jsonpath, regconfig, regdictionary, tsquery, tsvector}'::regtype[])),
    breakable AS (
        SELECT kind, object_oid, name
        FROM needs
        JOIN jsonb_to_recordset(to_jsonb(collations))
            AS listed (oid oid, name text, is_deterministic boolean, order_can_change boolean, can_change boolean)
            ON listed.oid = collation_oid
        WHERE CASE need WHEN 'all' THEN can_change WHEN 'order' THEN order_can_change ELSE NOT is_deterministic END
        UNION
        SELECT kind, object_oid, NULL FROM unknown)
    SELECT coalesce(jsonb_agg(seen), '[]') INTO uses
    FROM (SELECT kind, object_oid, array_remove(array_agg(name ORDER BY name), NULL) AS collations,
                 bool_or(name IS NULL) AS has_unknown_code
          FROM breakable GROUP BY kind, object_oid) seen;

    PERFORM set_config('pgdyno.reply',
                       jsonb_build_object('collation_uses', uses, 'collations', collations)::text, true);
END $$;
