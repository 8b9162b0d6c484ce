-- On the source's server: what each index needs of which collation, and those collations' versions. It reads catalogs
-- only. pg_depend would not do: it leaves out the default collation, and all that lies inside a type.

CREATE FUNCTION _pgdyno.find_collations() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    by_default   constant oid := '"default"'::regcollation;
    -- Under a deterministic collation these work on the bytes. Any other function may use all of a collation.
    only_equates constant text := '^((text|bpchar|name)(eq|ne|n?like|len|cat)|(array|record)_(eq|ne)|'
        'array(contains|contained|overlap)|(char|character|octet|bit)_length|length|text|varchar|bpchar|md5|left|right|'
        'substr|[blr]trim|[lr]pad|split_part|replace|translate|reverse|starts_with|strpos|position|string_to_array|'
        'hashtext(extended)?|jsonb?_(object_field|extract_path|array_element)(_text)?|jsonb_exists(_any|_all)?)$';
    database     jsonb := (SELECT to_jsonb(pg_database) FROM pg_database WHERE datname = current_database());
    uses         jsonb;
    known        record;
    version      text;
    collations   jsonb[] := '{}';
BEGIN
    SET LOCAL jit = off;
    WITH RECURSIVE keys AS (
        SELECT indexrelid, key.collation_oid, opcname, opcnamespace = 'pg_catalog'::regnamespace AS is_core,
               pg_indexam_has_property(opcmethod, 'can_order') AS can_order,
               coalesce(plain.atttypid, stored.atttypid) AS type_oid
        FROM pg_index
        CROSS JOIN unnest(indcollation::oid[], indclass::oid[], indkey::int2[])
            WITH ORDINALITY key (collation_oid, class_oid, column_number, place)
        JOIN pg_opclass ON pg_opclass.oid = key.class_oid
        JOIN pg_attribute stored ON (stored.attrelid, stored.attnum) = (indexrelid, key.place)
        LEFT JOIN pg_attribute plain ON (plain.attrelid, plain.attnum) = (indrelid, key.column_number)),
    computed_from AS (
        SELECT indexrelid, node[1]::oid AS type_oid
        FROM pg_index, regexp_matches(concat(indexprs, indpred), ':vartype (\d+)', 'g') node),
    -- The parts of a row or of a range have collations of their own.
    parts AS (
        SELECT type_oid AS whole, type_oid AS part, 0::oid AS collation_oid
        FROM (SELECT type_oid FROM keys UNION SELECT type_oid FROM computed_from) used
        UNION
        SELECT whole, inside.* FROM parts JOIN pg_type ON pg_type.oid = part, LATERAL (
            SELECT greatest(typelem, typbasetype), 0::oid
            UNION ALL
            SELECT atttypid, attcollation FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION ALL
            SELECT rngsubtype, rngcollation FROM pg_range WHERE part IN (rngtypid, rngmultitypid)) inside),
    -- Only the stored tree says which collation a function is called with.
    calls AS (
        SELECT indexrelid, collation_oid::oid, proname
        FROM pg_index
        CROSS JOIN regexp_matches(concat(indexprs, indpred),
                                  '\{[A-Z]+( [^{}]*):inputcollids? (\d+|\(o[ \d]+)', 'g') node
        CROSS JOIN unnest(string_to_array(ltrim(node[2], '(o '), ' ')) collation_oid
        LEFT JOIN pg_proc ON pg_proc.oid = substring(node[1] FROM ' :(?:op)?funcid (\d+)')::oid
                         AND pronamespace = 'pg_catalog'::regnamespace)
    SELECT coalesce(jsonb_agg(seen), '[]') INTO uses FROM (
        SELECT indexrelid, collation_oid,
               CASE WHEN NOT is_core THEN 'all'
                    WHEN opcname ~ '_(pattern|bloom)_ops$' OR opcname = 'text_ops' AND NOT can_order THEN 'equality'
                    ELSE 'order' END
        FROM keys
        UNION
        SELECT indexrelid, parts.collation_oid, 'order' FROM keys JOIN parts ON whole = type_oid
        UNION
        SELECT indexrelid, parts.collation_oid, 'all' FROM computed_from JOIN parts ON whole = type_oid
        UNION
        SELECT indexrelid, collation_oid, CASE WHEN proname ~ only_equates THEN 'equality' ELSE 'all' END FROM calls
        -- The rest use the database's, whatever their column has.
        UNION
        SELECT indexrelid, by_default, 'order' FROM keys JOIN parts ON whole = type_oid
        WHERE part = 'jsonb'::regtype AND (can_order OR opcname = 'array_ops')
        UNION
        SELECT indexrelid, by_default, 'all' FROM keys WHERE opcname ~ '_trgm_ops$|^citext_'
        UNION
        SELECT indexrelid, by_default, 'all' FROM calls WHERE proname ~ 'to_tsvector$|^jsonb_([lg][te]$|cmp|path_)'
        UNION
        -- Nothing says what the body of a user's function does.
        SELECT objid, by_default, 'all'
        FROM pg_depend JOIN pg_proc ON (pg_proc.tableoid, pg_proc.oid) = (refclassid, refobjid)
        JOIN pg_language ON pg_language.oid = prolang
        WHERE classid = 'pg_class'::regclass AND refobjid >= 16384 AND lanname NOT IN ('c', 'internal')
    ) seen (index_oid, collation_oid, need)
    WHERE collation_oid <> 0;

    FOR known IN
        SELECT oid, oid::regcollation::text AS name, collprovider::text AS provider, collisdeterministic,
               coalesce(collcollate::text, to_jsonb(pg_collation)->>'colllocale') AS ordering,
               collctype::text AS casing, collversion AS version
        FROM pg_collation
        WHERE oid <> by_default AND oid IN (SELECT (use->>'collation_oid')::oid FROM jsonb_array_elements(uses) use
                                            UNION SELECT attcollation FROM pg_attribute)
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
    PERFORM set_config('pgdyno.reply',
                       jsonb_build_object('collation_uses', uses, 'collations', collations)::text, true);
END $$;
