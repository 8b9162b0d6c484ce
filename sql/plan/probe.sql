-- The question that tries a sweep's indexes on an empty table: see make_probe.sql and try_indexes.sql in target/.

-- What follows the name of a function that would gain rights.
CREATE FUNCTION _pgdyno.foreign_function_refusal(p_facts _pgdyno.facts, OUT refusal text, OUT way_out text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(' would run with the rights of role "%s", which has more than "%s", the owner of %s',
                  (p_facts.server).role, (p_facts.owner).name, (p_facts.source).table_name),
           format('Connect as "%s", or as a role that may only read that role''s tables.', (p_facts.owner).name)
$$;

-- The role that must own the copy, or NULL if the runner's may. Refuses if it cannot be given the copy.
CREATE FUNCTION _pgdyno.owner_of_copy(p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    function text := (SELECT min(foreign_function) FROM unnest(p_facts.probed_indexes));
BEGIN
    IF function IS NULL THEN
        RETURN NULL;
    ELSIF NOT (p_facts.owner).may_be_given_tables THEN
        PERFORM _pgdyno.refuse(function || refusal, way_out) FROM _pgdyno.foreign_function_refusal(p_facts);
    END IF;
    RETURN (p_facts.owner).name;
END $$;

-- The names before a parenthesis in the sweep's indexes, among which are those of all functions that they call.
CREATE FUNCTION _pgdyno.called_names(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text[]
LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT CASE WHEN token LIKE '"%' THEN btrim(token, '"') ELSE lower(token) END
        FROM _pgdyno.wanted_indexes(p_sweep, p_facts) wanted,
             LATERAL (SELECT token, lead(token) OVER (ORDER BY place) AS next
                      FROM unnest(_pgdyno.tokens('ddl', (wanted.asked).clause)) WITH ORDINALITY listed (token, place)
                      WHERE token <> ' ') paired
        WHERE next = '(')
$$;

-- What stands after FROM to give the rows on which keys are measured.
CREATE FUNCTION _pgdyno.rows_to_probe(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.recipe_of(p_sweep, 'random');
    slots  bigint;
BEGIN
    IF _pgdyno.is_rehearsal(p_sweep) THEN
        RETURN format('%s TABLESAMPLE SYSTEM (%s) REPEATABLE (1)', _pgdyno.source_rows(p_facts.source),
                      _pgdyno.percent_to_probe((SELECT sum(heap_bytes) FROM unnest(p_facts.relations))));
    END IF;
    slots := least(_pgdyno.slots(recipe), CASE WHEN p_sweep.key LIKE 'vector%' THEN 32 ELSE 2048 END);
    RETURN format('(SELECT id, %L::text AS name FROM (%s) keys OFFSET 0) sample', _pgdyno.filler(),
                  _pgdyno.qualified_keys_query(recipe, '0', (slots - 1)::text, (p_facts.server).vector_schema));
END $$;

-- The probe comes first, and has the source's name, which a predicate may mention. A unique index must suit the
-- partition keys at every level, so each other key has a table too.
CREATE FUNCTION _pgdyno.probe_tables(p_facts _pgdyno.facts, p_schema text)
RETURNS TABLE (name text, partition_key text) LANGUAGE sql IMMUTABLE AS $$
    SELECT format('%I.%I', p_schema, coalesce((p_facts.source).bare_name, 'your_table')),
           (p_facts.relations[1]).partition_key
    UNION ALL
    SELECT format('%I.pgdyno_level_%s', p_schema, min(position)), partition_key
    FROM unnest(p_facts.relations) WHERE partition_key <> (p_facts.relations[1]).partition_key
    GROUP BY partition_key
$$;

CREATE FUNCTION _pgdyno.probe_statements(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_schema text)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    probe record;
BEGIN
    FOR probe IN SELECT * FROM _pgdyno.probe_tables(p_facts, p_schema) LOOP
        RETURN NEXT concat_ws(' ',
            'CREATE', CASE WHEN p_sweep.unlogged AND probe.partition_key IS NULL THEN 'UNLOGGED' END,
            'TABLE', probe.name,
            coalesce('(LIKE ' || (p_facts.source).table_name || ')',
                     format('(id %s, name text)', _pgdyno.key_type(p_sweep.key, (p_facts.server).vector_schema))),
            'PARTITION BY ' || probe.partition_key);
        RETURN QUERY SELECT format('ALTER TABLE %s DROP %I', probe.name, virtual.name)
                     FROM unnest(p_facts.columns) virtual WHERE virtual.is_virtual;
    END LOOP;
    -- A publication shows a partitioned table only by its partitions.
    IF (p_facts.source).is_partitioned AND NOT p_sweep.unlogged THEN
        RETURN NEXT format('CREATE TABLE %I.pgdyno_leaf (id int)', p_schema);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.index_to_try(p_facts _pgdyno.facts, p_asked _pgdyno.index_statement, p_schema text)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_build_object(
        'statements', string_agg(
            _pgdyno.create_index(p_asked.is_unique, false, NULL, probe.name, p_asked.clause), '; '),
        'names_tablespace', p_asked.clause ~* '\mtablespace\M',
        -- An inverted index's columns have the type of one entry, of which a value makes many.
        'measures_values',
            (_pgdyno.traits(substring(lower(p_asked.clause) FROM '^using ?"?(\w+)'))).family = 'inverted')
    FROM _pgdyno.probe_tables(p_facts, p_schema) WITH ORDINALITY probe
    WHERE probe.ordinality = 1 OR p_asked.is_unique
$$;

CREATE FUNCTION _pgdyno.probe_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    schema      text := 'pgdyno_probe_' || left(md5(gen_random_uuid()::text), 12);
    owner       _pgdyno.table_owner := p_facts.owner;
    refusal     record := _pgdyno.foreign_function_refusal(p_facts);
    guard_query text := CASE WHEN owner.is_outranked THEN _pgdyno.body_of('_pgdyno.foreign_function') END;
BEGIN
    RETURN _pgdyno.call_of('_pgdyno.make_probe', to_jsonb(refusal) || jsonb_build_object(
            'schema', schema,
            'statements', ARRAY(SELECT _pgdyno.probe_statements(p_sweep, p_facts, schema)),
            'owner', CASE WHEN owner.is_outranked AND owner.may_be_given_tables THEN owner.name END,
            'foreign_function_query', guard_query,
            -- A partition key is computed by whoever inserts, so no owner of the copy would help.
            'partitioned_tables', ARRAY(SELECT name FROM unnest(p_facts.relations) WHERE partition_key IS NOT NULL),
            'function_names', CASE WHEN owner.is_outranked AND NOT owner.may_be_given_tables
                                   THEN _pgdyno.called_names(p_sweep, p_facts) ELSE '{}' END))
        || '; ' || _pgdyno.call_of('_pgdyno.try_indexes', jsonb_build_object(
            'schema', schema,
            'probe', (SELECT name FROM _pgdyno.probe_tables(p_facts, schema) LIMIT 1),
            'search_path', p_facts.search_path,
            'foreign_function_query', guard_query,
            'rows', _pgdyno.rows_to_probe(p_sweep, p_facts),
            'row_width', CASE WHEN _pgdyno.is_rehearsal(p_sweep) THEN '0' ELSE 'pg_column_size(ROW(id, name))' END,
            'indexes', ARRAY(SELECT _pgdyno.index_to_try(p_facts, asked, schema)
                             FROM _pgdyno.wanted_indexes(p_sweep, p_facts))));
END $$;
