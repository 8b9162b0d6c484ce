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

CREATE FUNCTION _pgdyno.wanted_rebuild(p_existing _pgdyno.existing_index) RETURNS _pgdyno.wanted_index
LANGUAGE plpgsql AS $$
DECLARE
    asked  _pgdyno.index_statement := _pgdyno.read_ddl(p_existing.ddl);
    wanted _pgdyno.wanted_index;
BEGIN
    -- The server prints every partitioned index with ONLY, and a key WITHOUT OVERLAPS as a UNIQUE index that
    -- CREATE INDEX would refuse.
    asked.is_only := false;
    asked.is_unique := asked.is_unique AND p_existing.exclusion IS NULL;
    wanted.asked := asked;
    wanted.existing := p_existing;
    RETURN wanted;
END $$;

-- Those on one table, as they were asked for.
CREATE FUNCTION _pgdyno.asked_indexes(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    wanted _pgdyno.wanted_index;
    build  _pgdyno.build := (SELECT first FROM _pgdyno.builds_on(p_sweep.id, p_table) first LIMIT 1);
BEGIN
    IF build.number IS NOT NULL THEN
        RETURN QUERY
        SELECT listed.*
        FROM _pgdyno.builds_on(p_sweep.id, p_table) WITH ORDINALITY each,
             _pgdyno.wanted_by_build(_pgdyno.get_build(each.id), p_table, p_table.probed_indexes[ordinality]) listed
        ORDER BY each.id;
    ELSIF build.is_rebuild THEN
        FOR wanted IN
            SELECT each.* FROM unnest(p_table.existing_indexes) existing, _pgdyno.wanted_rebuild(existing) each
            WHERE NOT (build.is_concurrent AND existing.exclusion IS NOT NULL)
        LOOP
            wanted.build_id := build.id;
            RETURN NEXT wanted;
        END LOOP;
    ELSIF build.id IS NOT NULL THEN
        wanted.asked := _pgdyno.read_ddl((_pgdyno.statement_of(build)).sql);
        wanted.build_id := build.id;
        RETURN NEXT wanted;
    ELSIF p_sweep.is_migration OR _pgdyno.is_companion(p_sweep, p_table) THEN
        RETURN;
    ELSIF p_sweep.ddl IS NOT NULL OR p_sweep.definition IS NOT NULL THEN
        wanted.asked := _pgdyno.read_ddl(coalesce(p_sweep.ddl, _pgdyno.ddl_of_definition(p_sweep.definition)));
        RETURN QUERY SELECT * FROM _pgdyno.with_rivals(p_sweep, p_table, wanted);
    ELSE
        RETURN QUERY SELECT each.*
                     FROM unnest(p_table.existing_indexes) existing,
                          _pgdyno.with_rivals(p_sweep, p_table, _pgdyno.wanted_rebuild(existing)) each
                     WHERE NOT _pgdyno.lacks_concurrent_form(p_sweep, existing);
    END IF;
END $$;

-- The same with what the inquiry has found out so far.
CREATE FUNCTION _pgdyno.wanted_indexes(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    place  int := 0;
    wanted _pgdyno.wanted_index;
BEGIN
    FOR wanted IN SELECT * FROM _pgdyno.asked_indexes(p_sweep, p_table) LOOP
        place := place + 1;
        wanted.probed := p_table.probed_indexes[place];
        wanted.measured := p_table.measured_keys[place];
        wanted.members := (p_table.located_indexes[place]).members;
        RETURN NEXT wanted;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.is_unique(p_wanted _pgdyno.wanted_index) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_wanted.probed).is_unique AND NOT (p_wanted.probed).is_exclusion $$;

CREATE FUNCTION _pgdyno.exclusion_of(p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce((p_wanted.existing).exclusion,
                    CASE WHEN (p_wanted.probed).is_exclusion THEN (p_wanted.probed).constraint_sql END)
$$;

CREATE FUNCTION _pgdyno.check_some_are_wanted(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_sweep.indexes_of IS NOT NULL AND cardinality(p_table.existing_indexes) = 0 THEN
        PERFORM _pgdyno.refuse(format('%s has no indexes', (p_table.source).table_name),
                               'To rehearse a new one, use ddl.');
    ELSIF NOT p_sweep.is_migration AND NOT EXISTS (SELECT FROM _pgdyno.asked_indexes(p_sweep, p_table)) THEN
        PERFORM _pgdyno.refuse(
            format('%s is behind an exclusion constraint, which PostgreSQL cannot rebuild concurrently',
                   (p_table.existing_indexes[1]).qualified_name),
            _pgdyno.way_for_exclusion(p_table.existing_indexes[1]));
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

-- One index that cannot be built on a copy does not stop the others. A migration lists them all the same.
CREATE FUNCTION _pgdyno.check_some_can_be_built(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('the index %s cannot be built: %s', (asked).clause, (probed).problem),
        coalesce(_pgdyno.search_path_hint((probed).code_in_function), (probed).hint,
                 'It must be an index that the role could build on a table like ' || (p_table.source).table_name || '.',
                 format('Generated rows have the columns id (%s) and name (text).', p_sweep.key)))
    FROM _pgdyno.wanted_indexes(p_sweep, p_table)
    WHERE NOT p_sweep.is_migration AND NOT EXISTS (SELECT FROM unnest(p_table.probed_indexes) WHERE problem IS NULL)
    LIMIT 1
$$;

-- Where two have the same, the second gets a number after it.
CREATE FUNCTION _pgdyno.subject_name(p_source _pgdyno.source, p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_source.ordering, (p_wanted.existing).name, (p_wanted.asked).index_name,
                    CASE WHEN p_wanted.build_id IS NOT NULL THEN (p_wanted.members[1]).index_name END,
                    p_source.bare_name || '_idx')
$$;

CREATE FUNCTION _pgdyno.stands_for(p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_subject.build_id IS NOT DISTINCT FROM p_wanted.build_id AND p_wanted.is_rival IS NOT TRUE
       AND ((p_wanted.existing).name IS NULL OR p_subject.name = (p_wanted.existing).name
            OR p_wanted.build_id IS NOT NULL AND starts_with(p_subject.name, (p_wanted.existing).name || ' #'))
$$;

CREATE FUNCTION _pgdyno.probed_clause(p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql AS $$ SELECT (_pgdyno.read_ddl((p_wanted.probed).ddl)).clause $$;
