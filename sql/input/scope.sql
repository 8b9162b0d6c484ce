-- The scope of a sweep about many indexes: indexes_of with a star, and which.

CREATE FUNCTION _pgdyno.is_whole_database(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_sweep.indexes_of ~ '^\s*\*\s*(\.\s*\*\s*)?$') IS TRUE $$;

-- The name in 'sales.*', or NULL.
CREATE FUNCTION _pgdyno.schema_in_scope(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.unquoted(substring(p_sweep.indexes_of FROM '^\s*("(?:[^"]|"")+"|[^\s".*]+)\s*\.\s*\*\s*$'))
$$;

-- Whether its indexes are listed from the catalogs, and only some of them rehearsed.
CREATE FUNCTION _pgdyno.is_rebuild(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sweep.which IS NOT NULL $$;

-- NULL for a sweep that is no rebuild, as one of all the indexes of a table is not.
CREATE FUNCTION _pgdyno.checked_which(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    which text := lower(btrim(coalesce(p_sweep.which, 'all')));
BEGIN
    IF which NOT IN ('all', 'collated', 'invalid') THEN
        PERFORM _pgdyno.refuse(format('there is no which "%s"', p_sweep.which), 'Choose all, collated or invalid.');
    ELSIF which <> 'all' AND p_sweep.indexes_of IS NULL THEN
        PERFORM _pgdyno.refuse('which chooses among the indexes of indexes_of, and this sweep has none',
                               'Add indexes_of: a table, ''sales.*'' for a schema, or ''*'' for the database.');
    ELSIF _pgdyno.is_whole_database(p_sweep) OR _pgdyno.schema_in_scope(p_sweep) IS NOT NULL THEN
        RETURN which;
    ELSIF regexp_replace(p_sweep.indexes_of, '"[^"]*"', '', 'g') LIKE '%*%' THEN
        PERFORM _pgdyno.refuse(format('indexes_of is "%s", and a star cannot stand there', p_sweep.indexes_of),
                               'Name one table, or write ''sales.*'' for a schema or ''*'' for the database.');
    END IF;
    RETURN nullif(which, 'all');
END $$;
