-- Which indexes a sweep is about, and which of them are left out.

-- PostgreSQL cannot build the index of an exclusion constraint concurrently, which is also how an invalid
-- partitioned index is completed.
CREATE FUNCTION _pgdyno.lacks_concurrent_form(p_sweep _pgdyno.sweep, p_existing _pgdyno.existing_index) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_existing.exclusion IS NOT NULL AND (p_sweep.is_concurrent OR p_existing.lacks_partitions)
$$;

CREATE FUNCTION _pgdyno.way_for_exclusion(p_existing _pgdyno.existing_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_existing.lacks_partitions
        THEN 'Some partitions lack the constraint. Add it to each of them, and attach its index.'
        ELSE 'Leave out concurrently, to rehearse the REINDEX that blocks reads and writes.' END
$$;

CREATE FUNCTION _pgdyno.wanted_indexes(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    statement text := coalesce(p_sweep.ddl, _pgdyno.ddl_of_definition(p_sweep.definition));
    place     int := 0;
    existing  _pgdyno.existing_index;
    asked     _pgdyno.index_statement;
BEGIN
    IF statement IS NOT NULL THEN
        RETURN NEXT ROW(_pgdyno.read_ddl(statement), existing,
                        p_facts.probed_indexes[1], (p_facts.located_indexes[1]).members);
        RETURN;
    END IF;
    FOREACH existing IN ARRAY p_facts.existing_indexes LOOP
        CONTINUE WHEN _pgdyno.lacks_concurrent_form(p_sweep, existing);
        place := place + 1;
        asked := _pgdyno.read_ddl(existing.ddl);
        -- The server prints every partitioned index with ONLY, and a key WITHOUT OVERLAPS as a UNIQUE index that
        -- CREATE INDEX would refuse.
        asked.is_only := false;
        asked.is_unique := asked.is_unique AND existing.exclusion IS NULL;
        RETURN NEXT ROW(asked, existing, p_facts.probed_indexes[place], (p_facts.located_indexes[place]).members);
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.check_some_are_wanted(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_sweep.indexes_of IS NOT NULL AND cardinality(p_facts.existing_indexes) = 0 THEN
        PERFORM _pgdyno.refuse(format('%s has no indexes', (p_facts.source).table_name),
                               'To rehearse a new one, use ddl.');
    ELSIF NOT EXISTS (SELECT FROM _pgdyno.wanted_indexes(p_sweep, p_facts)) THEN
        PERFORM _pgdyno.refuse(
            format('%s is behind an exclusion constraint, which PostgreSQL cannot rebuild concurrently',
                   (p_facts.existing_indexes[1]).qualified_name),
            _pgdyno.way_for_exclusion(p_facts.existing_indexes[1]));
    END IF;
END $$;

-- For an error with this code inside an index's function; NULL unless it is about a name that was not found.
CREATE FUNCTION _pgdyno.search_path_hint(p_code text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'A function of the index names something that is not on its search_path, '
           'which from PostgreSQL 17 on is only pg_catalog while an index is built. '
           'Write the schema in the function''s body, or use ALTER FUNCTION ... SET search_path.'
    WHERE p_code IN ('42883', '42P01', '42704')
$$;

-- One index that cannot be built on a copy does not stop the others.
CREATE FUNCTION _pgdyno.check_some_can_be_built(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('the index %s cannot be built: %s', (asked).clause, (probed).problem),
        coalesce(_pgdyno.search_path_hint((probed).code_in_function), (probed).hint,
                 'It must be an index that the role could build on a table like ' || (p_facts.source).table_name || '.',
                 format('Generated rows have the columns id (%s) and name (text).', p_sweep.key)))
    FROM _pgdyno.wanted_indexes(p_sweep, p_facts)
    WHERE NOT EXISTS (SELECT FROM unnest(p_facts.probed_indexes) WHERE problem IS NULL)
    LIMIT 1
$$;

CREATE FUNCTION _pgdyno.subject_name(p_source _pgdyno.source, p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_source.ordering, (p_wanted.asked).index_name, p_source.bare_name || '_idx')
$$;

CREATE FUNCTION _pgdyno.probed_clause(p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql AS $$ SELECT (_pgdyno.read_ddl((p_wanted.probed).ddl)).clause $$;
