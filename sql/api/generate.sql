-- One generated table, with no runner.

CREATE OR REPLACE FUNCTION pgdyno.generate(
    table_name text, rows bigint DEFAULT NULL, ordering text DEFAULT NULL, key text DEFAULT NULL,
    distinct_keys bigint DEFAULT NULL, seed bigint DEFAULT NULL)
RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.checked_recipe(ROW(rows, coalesce(ordering, 'sorted'), key, distinct_keys, coalesce(seed, 0)));
    name   text;
BEGIN
    BEGIN
        name := (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident(table_name)) part HAVING count(*) <= 2);
    EXCEPTION WHEN invalid_parameter_value THEN
        name := NULL;
    END;
    IF name IS NULL THEN
        PERFORM _pgdyno.refuse(format('%L is not the name of a table', table_name),
                               'Write it as in SQL, in double quotes if it has capitals or spaces.');
    ELSIF to_regclass(name) IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('%s exists already', name), 'Choose another name, or drop it first.');
    END IF;
    EXECUTE format('CREATE TABLE %s AS SELECT id, %L::text AS name FROM (%s) k', name, _pgdyno.filler(),
                   _pgdyno.keys_query(recipe, '0', (_pgdyno.slots(recipe) - 1)::text));
    EXECUTE format('ANALYZE %s', name);
    RETURN name::regclass;
END $$;
COMMENT ON FUNCTION pgdyno.generate IS
    'Makes a table (id, name) with the rows that a sweep of the same seed builds on. Run VACUUM (FREEZE) on it before timing anything.';
