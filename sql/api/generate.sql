-- One generated table, with no runner.

CREATE FUNCTION pgdyno.generate(
    table_name text, rows bigint DEFAULT NULL, ordering text DEFAULT NULL, key text DEFAULT NULL,
    distinct_keys bigint DEFAULT NULL, seed bigint DEFAULT NULL)
RETURNS regclass LANGUAGE sql AS $$
    SELECT _pgdyno.generate_table(table_name, pg_catalog.current_schema(),
                                  ROW(rows, coalesce(ordering, 'sorted'), key, distinct_keys, coalesce(seed, 0)))
$$;
COMMENT ON FUNCTION pgdyno.generate IS
    'Makes a table (id, name) with the rows that a sweep of the same seed builds on. '
    'Run VACUUM (FREEZE) on it before timing anything.';

-- p_schema is the caller's current one, for a name that has none.
CREATE FUNCTION _pgdyno.generate_table(p_name text, p_schema name, p_recipe _pgdyno.recipe)
RETURNS regclass LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET exit_on_error = off AS $$
DECLARE
    recipe        _pgdyno.recipe := _pgdyno.checked_recipe(p_recipe);
    vector_schema text := (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector');
    parts         text[];
    name          text;
BEGIN
    BEGIN
        parts := parse_ident(p_name);
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF cardinality(parts) = 1 THEN
        parts := p_schema::text || parts;
    END IF;
    IF cardinality(parts) IS DISTINCT FROM 2 THEN
        PERFORM _pgdyno.refuse(format('%L is not the name of a table', p_name),
                               'Write it as in SQL, in double quotes if it has capitals or spaces.');
    ELSIF parts[1] IS NULL THEN
        PERFORM _pgdyno.refuse('search_path has no schema to make the table in', 'Give the name with its schema.');
    END IF;
    name := format('%I.%I', parts[1], parts[2]);
    IF to_regclass(name) IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('%s exists already', name), 'Choose another name, or drop it first.');
    END IF;
    EXECUTE format('CREATE TABLE %s AS SELECT id, %L::text AS name FROM (%s) k', name, _pgdyno.filler(),
                   _pgdyno.qualified_keys_query(recipe, '0', (_pgdyno.slots(recipe) - 1)::text, vector_schema));
    EXECUTE format('ANALYZE %s', name);
    RETURN name::regclass;
END $$;
