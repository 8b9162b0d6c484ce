-- The names that a source's own objects have on the target.
--
-- Say that an index on the source calls app.tidy(). Beside the scratch table t_1 that function is
-- pgdyno_t_1_3.tidy(), in a schema that no session has on its search_path, and that goes with the table. "pgdyno_t_1"
-- is the table's prefix, and the name of its guest role. An extension is where the target has it, or else in
-- pgdyno_extensions.

CREATE FUNCTION _pgdyno.prefix_of(p_dataset _pgdyno.dataset) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'pgdyno_' || p_dataset.table_name $$;

CREATE FUNCTION _pgdyno.imports_of(p_source_id bigint) RETURNS _pgdyno.import[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT import FROM _pgdyno.import WHERE source_id = p_source_id ORDER BY position);
END $$;

-- Each import with its schema on the target.
CREATE FUNCTION _pgdyno.placed(p_imports _pgdyno.import[], p_prefix text) RETURNS SETOF _pgdyno.import
LANGUAGE sql IMMUTABLE AS $$
    SELECT source_id, position, kind, identity, schema_name, names, statement, obstacle,
           coalesce(copy_schema, p_prefix || '_' || min(position) OVER (PARTITION BY schema_name)),
           version, copy_version
    FROM unnest(p_imports) ORDER BY position
$$;

-- Gives each schema.name in the SQL that is an import's the other server's schema, in constants and in the bodies of
-- functions too. A quoted name with a quote in it is left alone, so that no quote can come or go.
CREATE FUNCTION _pgdyno.requalified(p_sql text, p_imports _pgdyno.import[], p_prefix text, p_for_copy boolean)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    a_name constant text := '"[^"''$\\]+"|\w+';
    placed _pgdyno.import[] := ARRAY(SELECT import FROM _pgdyno.placed(p_imports, p_prefix) import);
BEGIN
    IF cardinality(placed) = 0 OR strpos(p_sql, '.') = 0 THEN
        RETURN p_sql;
    END IF;
    RETURN (
        SELECT string_agg(CASE WHEN part[2] IS NULL THEN part[1] ELSE coalesce((
            SELECT quote_ident(CASE WHEN p_for_copy THEN copy_schema ELSE schema_name END) || '.' || part[3]
            FROM unnest(placed)
            WHERE CASE WHEN p_for_copy THEN schema_name ELSE copy_schema END = _pgdyno.unquoted(part[2])
              AND _pgdyno.unquoted(part[3]) = ANY (names)
            LIMIT 1), part[1]) END, '' ORDER BY place)
        FROM regexp_matches(p_sql, format('((%1$s)\.(%1$s|[-+*/<>=~!@#%%^&|`?]+)|\w+|[^\w"]+|")', a_name), 'g')
                 WITH ORDINALITY matched (part, place));
END $fn$;

CREATE FUNCTION _pgdyno.for_copy(p_sql text, p_imports _pgdyno.import[], p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.requalified(p_sql, p_imports, p_prefix, true) $$;

-- The source does not have an extension yet that the migration creates, and so lists none of its names.
CREATE FUNCTION _pgdyno.for_source(p_sql text, p_imports _pgdyno.import[], p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT replace(_pgdyno.requalified(p_sql, p_imports, p_prefix, false), 'pgdyno_extensions.', '')
$$;

-- The search_path on the target that does what p_path does on the source.
CREATE FUNCTION _pgdyno.path_for_copy(p_sweep _pgdyno.sweep, p_path text, p_imports _pgdyno.import[], p_prefix text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    on_path text[] := ARRAY(SELECT _pgdyno.unquoted(part[1])
                            FROM regexp_matches(p_path, '"[^"]+"|[^\s,]+', 'g') part);
    schemas text;
BEGIN
    SELECT string_agg(quote_ident(copy_schema), ', ' ORDER BY place, copy_schema) INTO schemas
    FROM (SELECT copy_schema, min(array_position(on_path, schema_name)) AS place
          FROM _pgdyno.placed(p_imports, p_prefix) WHERE copy_schema <> 'pg_catalog' GROUP BY copy_schema) listed;
    IF _pgdyno.has_own_source(p_sweep) THEN
        RETURN coalesce(schemas, 'pg_catalog');
    END IF;
    RETURN coalesce(schemas || ', ' || p_path, p_path);
END $$;

-- The collation that stands for the source's default, where the target has another.
CREATE FUNCTION _pgdyno.default_collation_for(p_imports _pgdyno.import[], p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('%I."default"', copy_schema) FROM _pgdyno.placed(p_imports, p_prefix) WHERE kind = 'default collation'
$$;

-- A role that may make roles has rights that the source's code must not get.
CREATE FUNCTION _pgdyno.guest_for(p_sweep _pgdyno.sweep, p_target _pgdyno.server, p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _pgdyno.has_own_source(p_sweep) AND p_target.may_make_roles THEN p_prefix END
$$;

-- The type of the filler that has a column's width and alignment, and its value. One of any length has no value.
CREATE FUNCTION _pgdyno.filler_for(p_column _pgdyno.source_column, OUT type text, OUT value text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT type, value
    FROM (VALUES (1, 1, 'c', 'boolean', 'f'), (2, 2, 's', 'smallint', '0'), (3, 4, 'i', 'integer', '0'),
                 (4, 8, 'd', 'bigint', '0'), (5, 16, 'c', 'uuid', '00000000000000000000000000000000'),
                 (6, 16, 'd', 'point', '0,0'), (7, 12, 'd', 'time with time zone', '00:00+00'),
                 (8, NULL, NULL, 'text', CASE WHEN p_column.length > 0 THEN repeat('x', p_column.length - 1) END))
             filler (rank, length, alignment, type, value)
    WHERE length IS NULL OR (length, alignment) = (p_column.length, p_column.alignment)
    ORDER BY rank LIMIT 1
$$;
