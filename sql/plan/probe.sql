-- The question that tries a table's indexes on the probe: the empty table in the twin or, without one, an empty table
-- like it that is rolled back. See make_probe.sql and try_indexes.sql in target/.

-- What follows the name of a function that would gain rights.
CREATE FUNCTION _pgdyno.foreign_function_refusal(
    p_server _pgdyno.server, p_table _pgdyno.table_facts, OUT refusal text, OUT way_out text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(' would run with the rights of role "%s", which has more than "%s", the owner of %s',
                  p_server.role, (p_table.owner).name, (p_table.source).table_name),
           format('Connect as "%s", or as a role that may only read that role''s tables.', (p_table.owner).name)
$$;

-- The role that must own the copy, or NULL if the runner's may. Refuses if it cannot be given the copy.
CREATE FUNCTION _pgdyno.owner_of_copy(p_server _pgdyno.server, p_table _pgdyno.table_facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    function text := (SELECT min(foreign_function) FROM unnest(p_table.probed_indexes));
BEGIN
    IF function IS NULL THEN
        RETURN NULL;
    ELSIF NOT (p_table.owner).may_be_given_tables THEN
        PERFORM _pgdyno.refuse(function || refusal, way_out) FROM _pgdyno.foreign_function_refusal(p_server, p_table);
    END IF;
    RETURN (p_table.owner).name;
END $$;

-- All the SQL that will run on a table's copy.
CREATE FUNCTION _pgdyno.sql_on_copy(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS text
LANGUAGE sql AS $$
    SELECT concat_ws(' ',
        (SELECT string_agg((asked).clause, ' ') FROM _pgdyno.asked_indexes(p_sweep, p_table)),
        (SELECT string_agg(DISTINCT partition_key, ' ') FROM unnest(p_table.relations)),
        array_to_string(p_sweep.queries, E'\n'))
$$;

-- The probe has the true type of each column that an index may use, and on the table's own server of all.
CREATE FUNCTION _pgdyno.probed_columns(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts)
RETURNS _pgdyno.source_column[] LANGUAGE sql AS $$
    SELECT _pgdyno.with_copied(p_sweep, p_table.columns, _pgdyno.names_in(_pgdyno.sql_on_copy(p_sweep, p_table)))
$$;

-- A table in p_schema with the name of the real one, or for generated rows your_table.
CREATE FUNCTION _pgdyno.namesake(p_schema text, p_table text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_schema, coalesce((parse_ident(p_table))[2], 'your_table')) $$;

CREATE FUNCTION _pgdyno.probe_schema(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT 'pgdyno_probe_' || left(md5(p_sweep.id || ' ' || extract(epoch FROM p_sweep.created_at)), 12)
$$;

-- Outside a twin. The probe comes first, and has the source's name, which a predicate may mention. A unique index must
-- suit the partition keys at every level, so each other key has a table too.
CREATE FUNCTION _pgdyno.probe_tables(p_table _pgdyno.table_facts, p_schema text)
RETURNS TABLE (name text, partition_key text) LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.namesake(p_schema, (p_table.source).table_name),
           (p_table.relations[1]).partition_key
    UNION ALL
    SELECT format('%I.pgdyno_level_%s', p_schema, min(position)), partition_key
    FROM unnest(p_table.relations) WHERE partition_key <> (p_table.relations[1]).partition_key
    GROUP BY partition_key
$$;

CREATE FUNCTION _pgdyno.probe_statements(
    p_sweep _pgdyno.sweep, p_target _pgdyno.server, p_table _pgdyno.table_facts, p_schema text)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    probe record;
BEGIN
    FOR probe IN SELECT * FROM _pgdyno.probe_tables(p_table, p_schema) LOOP
        RETURN NEXT concat_ws(' ',
            'CREATE', CASE WHEN p_sweep.unlogged AND probe.partition_key IS NULL THEN 'UNLOGGED' END,
            'TABLE', probe.name,
            coalesce('(LIKE ' || (p_table.source).table_name || ')',
                     format('(id %s, name text)', _pgdyno.key_type(p_sweep.key, p_target.vector_schema))),
            'PARTITION BY ' || probe.partition_key);
        RETURN QUERY SELECT format('ALTER TABLE %s DROP %I', probe.name, virtual.name)
                     FROM unnest(p_table.columns) virtual WHERE virtual.is_virtual;
    END LOOP;
    -- A publication shows a partitioned table only by its partitions.
    IF (p_table.source).is_partitioned AND NOT p_sweep.unlogged THEN
        RETURN NEXT format('CREATE TABLE %I.pgdyno_leaf (id int)', p_schema);
    END IF;
END $$;

-- A twin has no tablespaces.
CREATE FUNCTION _pgdyno.index_to_try(p_sweep _pgdyno.sweep, p_probes text[], p_asked _pgdyno.index_statement)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_build_object(
        'statements', string_agg(_pgdyno.create_index(p_asked.is_unique, false, NULL, probe, clause), '; '),
        'names_tablespace', clause ~* '\mtablespace\M')
    FROM unnest(p_probes) WITH ORDINALITY listed (probe, place),
         concat(CASE WHEN p_sweep.has_twins THEN regexp_replace(p_asked.clause, _pgdyno.tablespace_pattern(), '')
                     ELSE p_asked.clause END) clause
    WHERE place = 1 OR p_asked.is_unique
    GROUP BY clause
$$;

-- Outside a twin, the functions that no owner of the copy would keep from the runner's rights: those of a partition
-- key, which whoever inserts computes, and all if the copy cannot be handed over.
CREATE FUNCTION _pgdyno.function_guard(p_sweep _pgdyno.sweep, p_server _pgdyno.server, p_table _pgdyno.table_facts)
RETURNS jsonb LANGUAGE sql AS $$
    SELECT to_jsonb(words) || jsonb_build_object(
        'owner', CASE WHEN (p_table.owner).may_be_given_tables THEN (p_table.owner).name END,
        'foreign_function_query', _pgdyno.body_of('_pgdyno.foreign_function'),
        'partitioned_tables', ARRAY(SELECT name FROM unnest(p_table.relations) WHERE partition_key IS NOT NULL),
        'function_names', _pgdyno.possible_calls(CASE WHEN NOT (p_table.owner).may_be_given_tables
                                                      THEN _pgdyno.sql_on_copy(p_sweep, p_table) END))
    FROM _pgdyno.foreign_function_refusal(p_server, p_table) words
    WHERE (p_table.owner).is_outranked AND NOT p_sweep.has_twins
$$;

-- The script gets a constant such as '1/2/2024' as the probe has read it, so a twin reads it as the source would.
CREATE FUNCTION _pgdyno.probe_preparation(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    home   _pgdyno.server := _pgdyno.server_in(p_sweep, _pgdyno.real_facts(p_facts));
    schema text := _pgdyno.probe_schema(p_sweep);
BEGIN
    IF p_sweep.has_twins THEN
        RETURN (SELECT string_agg(format('SET LOCAL %I = %L', name, value), '; ')
                FROM unnest(_pgdyno.date_settings(home.settings)));
    END IF;
    RETURN _pgdyno.call_of('_pgdyno.make_probe',
        coalesce(_pgdyno.function_guard(p_sweep, home, p_table), '{}') || jsonb_build_object(
            'schema', schema, 'statements', ARRAY(SELECT _pgdyno.probe_statements(p_sweep, home, p_table, schema))));
END $$;

CREATE FUNCTION _pgdyno.probe_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    home   _pgdyno.server := _pgdyno.server_in(p_sweep, _pgdyno.real_facts(p_facts));
    schema text := _pgdyno.probe_schema(p_sweep);
    probes text[] := CASE WHEN p_sweep.has_twins THEN ARRAY[(p_table.source).table_name]
                          ELSE ARRAY(SELECT name FROM _pgdyno.probe_tables(p_table, schema)) END;
BEGIN
    RETURN concat_ws('; ', _pgdyno.probe_preparation(p_sweep, p_facts, p_table),
        _pgdyno.call_of('_pgdyno.try_indexes',
            coalesce(_pgdyno.function_guard(p_sweep, home, p_table), '{}') || jsonb_build_object(
                'schema', schema,
                'probe', probes[1],
                'search_path', p_sweep.search_path,
                'describing', _pgdyno.body_of('_pgdyno.describe_index'),
                'indexes', ARRAY(SELECT _pgdyno.index_to_try(p_sweep, probes, asked)
                                 FROM _pgdyno.asked_indexes(p_sweep, p_table)))));
END $$;
