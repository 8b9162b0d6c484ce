-- The question that tries a table's indexes on an empty table like it: see make_probe.sql and try_indexes.sql in
-- target/.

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

-- The names before a parenthesis, among which are those of all functions that the SQL calls.
CREATE FUNCTION _pgdyno.called_names(p_sql text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT _pgdyno.unquoted(lexeme)
        FROM (SELECT lexeme, lead(lexeme) OVER (ORDER BY place) AS next
              FROM unnest((_pgdyno.lexemes(p_sql)).lexemes) WITH ORDINALITY listed (lexeme, place)
              WHERE NOT _pgdyno.is_blank_or_comment(lexeme)) paired
        WHERE next = '(')
$$;

-- The probe has the true type of each column that an index might use.
CREATE FUNCTION _pgdyno.probe_plan(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS _pgdyno.copy_plan LANGUAGE plpgsql AS $$
BEGIN
    p_sweep.search_path := (_pgdyno.real_facts(p_facts)).search_path;
    RETURN ROW(p_sweep, (_pgdyno.real_facts(p_facts)).server, (p_facts.target).server, (p_table.source).table_name,
               _pgdyno.with_copied(p_table.columns, _pgdyno.names_in(_pgdyno.sql_on_copy(p_sweep, p_table))),
               p_table.imports, _pgdyno.probe_prefix(p_sweep));
END $$;

-- A table in p_schema with the name of the real one, or for generated rows your_table.
CREATE FUNCTION _pgdyno.namesake(p_schema text, p_table text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_schema, coalesce((parse_ident(p_table))[2], 'your_table')) $$;

-- The search_path for a copy's definitions and queries. NULL is the role's own.
CREATE FUNCTION _pgdyno.path_on_copy(p_sweep _pgdyno.sweep, p_imports _pgdyno.import[], p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _pgdyno.has_own_source(p_sweep) OR p_imports <> '{}'
                THEN 'pg_catalog, ' || _pgdyno.path_for_copy(p_sweep, path, p_imports, p_prefix) ELSE path END
    FROM _pgdyno.build_path(p_sweep) path
$$;

-- Has one of the sweep's queries run on the table's namesake in p_schema, or with no p_limit only planned.
CREATE FUNCTION _pgdyno.query_statements(p_copy _pgdyno.copy_plan, p_schema text, p_number int, p_limit interval)
RETURNS text LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.time_query', jsonb_build_object(
        'number', p_number,
        'name', _pgdyno.query_name(p_number, query),
        'query', _pgdyno.for_copy(_pgdyno.redirected(query, p_copy.table_name, p_schema),
                                  p_copy.imports, p_copy.prefix),
        'copy', _pgdyno.namesake(p_schema, p_copy.table_name),
        'search_path', concat_ws(', ', quote_ident(p_schema),
                                 nullif(_pgdyno.path_on_copy(p_copy.sweep, p_copy.imports, p_copy.prefix), '')),
        'filler', ARRAY(SELECT quote_ident(name) FROM unnest(p_copy.columns)
                        WHERE NOT is_copied AND NOT is_virtual AND _pgdyno.has_own_source(p_copy.sweep)),
        'is_timed', p_limit IS NOT NULL,
        'limit', extract(epoch FROM p_limit) || ' s',
        'way_out', format(
            'A query must be valid SQL, and may only read %s. '
            'If it joins other tables or uses a view, give only the part that reads this table.%s',
            coalesce(p_copy.table_name,
                     format('your_table, which has the columns id (%s) and name (text)', (p_copy.sweep).key)),
            CASE WHEN _pgdyno.has_own_source(p_copy.sweep) THEN ' Name each column that it computes with.' END)))
    FROM unnest((p_copy.sweep).queries[p_number:p_number]) query
$$;

-- The probe comes first, and has the source's name, which a predicate may mention. A unique index must suit the
-- partition keys at every level, so each other key has a table too.
CREATE FUNCTION _pgdyno.probe_tables(p_table _pgdyno.table_facts, p_schema text)
RETURNS TABLE (name text, partition_key text) LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.namesake(p_schema, (p_table.source).table_name),
           (p_table.relations[1]).partition_key
    UNION ALL
    SELECT format('%I.pgdyno_level_%s', p_schema, min(position)), partition_key
    FROM unnest(p_table.relations) WHERE partition_key <> (p_table.relations[1]).partition_key
    GROUP BY partition_key
$$;

CREATE FUNCTION _pgdyno.probe_statements(p_copy _pgdyno.copy_plan, p_table _pgdyno.table_facts)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    sweep    _pgdyno.sweep := p_copy.sweep;
    template text := _pgdyno.template_of(p_copy);
    probe    record;
BEGIN
    FOR probe IN SELECT * FROM _pgdyno.probe_tables(p_table, p_copy.prefix) LOOP
        RETURN NEXT concat_ws(' ',
            'CREATE', CASE WHEN sweep.unlogged AND probe.partition_key IS NULL THEN 'UNLOGGED' END,
            'TABLE', probe.name,
            coalesce('(LIKE ' || coalesce(template, p_copy.table_name) || ')',
                     format('(id %s, name text)', _pgdyno.key_type(sweep.key, (p_copy.target).vector_schema))),
            'PARTITION BY ' || _pgdyno.for_copy(probe.partition_key, p_copy.imports, p_copy.prefix));
        RETURN QUERY SELECT format('ALTER TABLE %s DROP %I', probe.name, virtual.name)
                     FROM unnest(p_table.columns) virtual WHERE virtual.is_virtual AND template IS NULL;
    END LOOP;
    -- A publication shows a partitioned table only by its partitions.
    IF (p_table.source).is_partitioned AND NOT sweep.unlogged THEN
        RETURN NEXT format('CREATE TABLE %I.pgdyno_leaf (id int)', p_copy.prefix);
    END IF;
END $$;

-- The source's tablespaces are not the target's.
CREATE FUNCTION _pgdyno.tablespace_pattern() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT '(?i)(?<=\)) ?(?:using index )?tablespace ("[^"]+"|\w+)' $$;

CREATE FUNCTION _pgdyno.index_to_try(
    p_copy _pgdyno.copy_plan, p_table _pgdyno.table_facts, p_wanted _pgdyno.wanted_index)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    asked _pgdyno.index_statement := p_wanted.asked;
    sql   text := _pgdyno.for_copy(coalesce(p_wanted.constraint_sql, asked.clause), p_copy.imports, p_copy.prefix);
BEGIN
    IF _pgdyno.has_own_source(p_copy.sweep) THEN
        sql := regexp_replace(sql, _pgdyno.tablespace_pattern(), '');
    END IF;
    RETURN jsonb_build_object(
        'statements', (
            SELECT string_agg(CASE WHEN p_wanted.constraint_sql IS NULL
                                   THEN _pgdyno.create_index(asked.is_unique, false, NULL, probe.name, sql)
                                   ELSE format('ALTER TABLE %s ADD %s', probe.name, sql) END, '; ')
            FROM _pgdyno.probe_tables(p_table, p_copy.prefix) WITH ORDINALITY probe
            WHERE probe.ordinality = 1 OR asked.is_unique),
        'search_path', _pgdyno.path_for_copy(
            p_copy.sweep, coalesce(p_wanted.search_path, (p_copy.sweep).search_path), p_copy.imports, p_copy.prefix),
        'names_tablespace', sql ~* '\mtablespace\M');
END $$;

-- On the source's own server, the functions that no owner of the copy would keep from the runner's rights: those of a
-- partition key and of a new column, which whoever inserts computes, and all if the copy cannot be handed over.
CREATE FUNCTION _pgdyno.function_guard(p_copy _pgdyno.copy_plan, p_table _pgdyno.table_facts) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT to_jsonb(words) || jsonb_build_object(
        'owner', CASE WHEN (p_table.owner).may_be_given_tables THEN (p_table.owner).name END,
        'foreign_function_query', _pgdyno.body_of('_pgdyno.foreign_function'),
        'partitioned_tables', ARRAY(SELECT name FROM unnest(p_table.relations) WHERE partition_key IS NOT NULL),
        'function_names', _pgdyno.called_names(CASE WHEN (p_table.owner).may_be_given_tables
            THEN (SELECT string_agg(column_value, ' ')
                  FROM _pgdyno.column_changes((p_copy.sweep).id, p_copy.table_name))
            ELSE _pgdyno.sql_on_copy(p_copy.sweep, p_table) END))
    FROM _pgdyno.foreign_function_refusal(p_copy.source, p_table) words
    WHERE (p_table.owner).is_outranked AND NOT _pgdyno.has_own_source(p_copy.sweep)
$$;

-- Has the target read a constant such as '1/2/2024' as the source would, since the script gets what it has read.
CREATE FUNCTION _pgdyno.date_settings(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('SET LOCAL %I = %L', name,
                             regexp_replace(value, '^(SQL|Postgres|German),', 'ISO,')), '; ')
    FROM unnest((p_facts.source).catalog)
    WHERE lower(name) IN ('timezone', 'datestyle') AND strpos(_pgdyno.sql_on_copy(p_sweep, p_table), '''') > 0
$$;

CREATE FUNCTION _pgdyno.probe_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    copy   _pgdyno.copy_plan := _pgdyno.probe_plan(p_sweep, p_facts, p_table);
    guard  jsonb := coalesce(_pgdyno.function_guard(copy, p_table), '{}');
    probes text[] := ARRAY(SELECT name FROM _pgdyno.probe_tables(p_table, copy.prefix));
    trying text;
BEGIN
    trying := concat_ws('; ',
        _pgdyno.import_statements(copy),
        _pgdyno.call_of('_pgdyno.make_probe', guard || jsonb_build_object(
            'schema', copy.prefix, 'statements', ARRAY(SELECT _pgdyno.probe_statements(copy, p_table)))),
        _pgdyno.change_statements(copy, probes, true),
        (SELECT string_agg(_pgdyno.query_statements(copy, copy.prefix, number, NULL), '; ' ORDER BY number)
         FROM generate_subscripts(p_sweep.queries, 1) number),
        _pgdyno.call_of('_pgdyno.try_indexes', guard || jsonb_build_object(
            'schema', copy.prefix,
            'probe', probes[1],
            'default_collation', _pgdyno.default_collation_for(copy.imports, copy.prefix),
            'collations', ARRAY(SELECT CASE WHEN kind LIKE '%collation' THEN format('%I.%I', copy_schema, names[1]) END
                                FROM _pgdyno.placed(copy.imports, copy.prefix)),
            'indexes', ARRAY(SELECT _pgdyno.index_to_try(copy, p_table, wanted)
                             FROM _pgdyno.asked_indexes(p_sweep, p_table) wanted))));
    IF _pgdyno.guest_of(copy) IS NOT NULL THEN
        trying := trying || _pgdyno.raising_reply();
    END IF;
    RETURN concat_ws('; ', _pgdyno.date_settings(p_sweep, p_facts, p_table), _pgdyno.room_statements(copy),
                     _pgdyno.as_guest(copy, trying));
END $$;
