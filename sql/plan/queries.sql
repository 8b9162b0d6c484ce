-- A contest's queries: the questions about them, and the twins that have all the tables which they need. The table of
-- the index is number 1. The others are its companions, which are copied as for a migration's statements.

-- What the routines of target/ need to know of a query's text.
CREATE FUNCTION _pgdyno.query_request(p_sweep _pgdyno.sweep, p_number int, p_copy text) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'number', p_number,
        'name', _pgdyno.query_name(p_number, query),
        'template', _pgdyno.query_template(query),
        'numbers', numbers,
        'last_number', coalesce(numbers[cardinality(numbers)], 1),
        'copy', p_copy,
        -- Generated rows are your_table, in the schema that is put first.
        'search_path', concat_ws(', ', CASE WHEN NOT p_sweep.has_twins THEN quote_ident((parse_ident(p_copy))[1]) END,
                                 _pgdyno.build_path(p_sweep)))
    FROM unnest(p_sweep.queries[p_number:p_number]) query, _pgdyno.parameter_numbers(query) numbers
$$;

CREATE FUNCTION _pgdyno.probe_of(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_sweep.has_twins THEN (p_table.source).table_name
                ELSE _pgdyno.namesake(_pgdyno.probe_schema(p_sweep), NULL) END
$$;

-- The words have no constants and no *, which alone needs no column's values.
CREATE FUNCTION _pgdyno.query_questions(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.question LANGUAGE sql AS $$
    SELECT _pgdyno.ask(CASE WHEN p_sweep.has_twins THEN 'twin' ELSE 'target' END, 'query ' || number, concat_ws('; ',
        _pgdyno.probe_preparation(p_sweep, p_facts, p_table),
        _pgdyno.call_of('_pgdyno.describe_query',
            _pgdyno.query_request(p_sweep, number::int, _pgdyno.probe_of(p_sweep, p_table)) || jsonb_build_object(
                'words', (SELECT string_agg(token, '') FROM unnest(_pgdyno.query_tokens(query)) token
                          WHERE token !~* '^(\*|e?''|\$)'),
                'settings', '{"(enable_indexscan,off)", "(enable_indexonlyscan,off)", "(enable_bitmapscan,off)"}'
                                ::_pgdyno.setting[],
                'planning', _pgdyno.body_of('_pgdyno.plan_generically'),
                'planned_tables', _pgdyno.body_of('_pgdyno.planned_tables'),
                'reached_tables', _pgdyno.body_of('_pgdyno.reached_tables'),
                'way_out', concat(
                    CASE WHEN p_sweep.has_twins THEN 'A query must be valid SQL, and use no foreign table.' ELSE format(
                        'A query may only read your_table, which has the columns id (%s) and name (text).', p_sweep.key)
                    END,
                    CASE WHEN _pgdyno.parameter_numbers(query) <> '{}'
                         THEN ' If a parameter is at fault, write a typical value in its place.' END)))))
    FROM unnest(p_sweep.queries) WITH ORDINALITY given (query, number)
$$;

-- Planning may call a function, which must not gain the runner's rights.
CREATE FUNCTION _pgdyno.source_plan_questions(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.question LANGUAGE sql AS $$
    SELECT _pgdyno.ask('source', topic, _pgdyno.call_of('_pgdyno.plan_generically',
               _pgdyno.query_request(p_sweep, ordinality::int, (p_table.source).table_name)
                   || jsonb_build_object('settings', ARRAY(
                          SELECT setting FROM unnest(_pgdyno.fixed_settings(p_sweep)) setting
                          WHERE name = ANY (p_sweep.query_settings)))), true)
    FROM unnest(p_facts.queries) WITH ORDINALITY
    WHERE command = 'SELECT' AND NOT locks_rows AND p_sweep.recall IS NULL
      AND NOT (calls_code AND ((p_table.owner).is_outranked OR (_pgdyno.real_facts(p_facts)).server.is_superuser))
$$;

CREATE FUNCTION _pgdyno.is_companion(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sweep.queries IS NOT NULL AND _pgdyno.number_of(p_table) > 1 $$;

CREATE FUNCTION _pgdyno.companions(p_facts _pgdyno.facts) RETURNS TABLE (name text, number int)
LANGUAGE sql IMMUTABLE AS $$
    SELECT table_name, (1 + row_number() OVER (ORDER BY table_name))::int
    FROM unnest(p_facts.queries) query, unnest(query.reach)
    WHERE table_name <> (p_facts.tables[1].source).table_name GROUP BY table_name
$$;

CREATE FUNCTION _pgdyno.check_described_query(p_sweep _pgdyno.sweep, p_query _pgdyno.query, p_other_table text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name    text := _pgdyno.query_name(p_query.number, p_sweep.queries[p_query.number]);
    lacking int[] := ARRAY(SELECT number FROM unnest(p_query.parameters) WHERE role IS NULL);
BEGIN
    IF NOT p_sweep.has_twins AND (_pgdyno.is_write(p_query) OR p_query.locks_rows) THEN
        PERFORM _pgdyno.refuse(name || ' writes, or locks rows', 'A write is timed only for a real table: use --ddl.');
    ELSIF NOT p_sweep.has_twins AND p_other_table IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('%s reads %s, which is not copied', name, p_other_table),
                               'With generated rows a query may only read your_table. For a real table, use --ddl.');
    ELSIF lacking <> '{}' THEN
        PERFORM _pgdyno.refuse(
            format('%s has no value for %s', name, _pgdyno.list_parameters(lacking)),
            'Write a typical value in its place, as in LIMIT 10 or LIKE ''abc%''. Values are drawn only for a '
            'parameter that is compared with a column, as by =, < or IN, or is all that is assigned to one.');
    ELSIF p_sweep.recall IS NOT NULL AND (_pgdyno.is_write(p_query) OR p_query.locks_rows
          OR NOT EXISTS (SELECT FROM unnest(p_query.parameters) WHERE role = 'held vector')) THEN
        PERFORM _pgdyno.refuse(format('%s is no search for the neighbours of a parameter', name),
                               'With a recall, give a SELECT such as: ... ORDER BY embedding <-> $1 LIMIT 10');
    END IF;
END $$;

CREATE FUNCTION _pgdyno.add_queries(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own_table text := _pgdyno.probe_of(p_sweep, p_facts.tables[1]);
    described _pgdyno.query_facts;
    added     _pgdyno.query;
BEGIN
    DELETE FROM _pgdyno.query WHERE sweep_id = p_sweep.id;
    DELETE FROM _pgdyno.reach WHERE sweep_id = p_sweep.id AND position IS NULL;
    DELETE FROM _pgdyno.link WHERE sweep_id = p_sweep.id AND position IS NULL;
    FOR place IN 1..cardinality(p_facts.queries) LOOP
        described := p_facts.queries[place];
        INSERT INTO _pgdyno.query
        VALUES (p_sweep.id, place, described.command, described.written_table, described.locks_rows,
                ARRAY(SELECT own FROM _pgdyno.parameters_of(p_sweep, place, described, own_table) own),
                described.shape)
        RETURNING * INTO added;
        PERFORM _pgdyno.check_described_query(p_sweep, added, min(table_name))
        FROM unnest(described.reach) WHERE table_name <> own_table;
        PERFORM _pgdyno.add_reach(p_sweep.id, NULL, described.reach) WHERE p_sweep.has_twins;
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'drawn_range', format(
                'In query %s, %s of a range: %s.', place,
                _pgdyno.list_parameters(array_agg(own.number))
                    || CASE count(*) WHEN 1 THEN ' is the end' ELSE ' are the ends' END,
                CASE WHEN bool_or(role = 'upper bound') THEN 'it was drawn to span a hundredth of the rows'
                     ELSE 'drawn from all rows, it keeps half of them on average' END),
            'If your ranges are wider or narrower, write typical values in their place.')
        FROM unnest(added.parameters) own WHERE role LIKE '%bound' HAVING count(*) > 0;
    END LOOP;
END $$;

-- A build on a partitioned table takes over an equal index of a partition, which dropping it would then drop too.
CREATE FUNCTION _pgdyno.add_companions(p_sweep _pgdyno.sweep, p_tables _pgdyno.table_facts[]) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('%s is a partition of %s, and a query uses others too', (p_tables[1].source).table_name,
               (each.source).table_name), 'Give the index for the whole table, or a query of that one partition.')
    FROM unnest(p_tables[2:]) each, unnest(each.relations) member WHERE member.name = (p_tables[1].source).table_name;
    SELECT _pgdyno.refuse(
        format('the partition %s has the new index already, as %I', table_name, index_name),
        'Queries cannot be timed without it there. Give the index and the queries for a partition that lacks it.')
    FROM _pgdyno.real_index JOIN _pgdyno.subject ON subject.id = subject_id
    WHERE sweep_id = p_sweep.id AND position > 0 AND state = 'valid' AND NOT is_attached;
    SELECT _pgdyno.add_drawn_sources(p_sweep, p_tables);
$$;

-- With sample = auto no companion is copied whole if it is large. NULL if none is. All tables give the same share, so
-- the one of the index must have rows enough for that.
CREATE FUNCTION _pgdyno.share_for_companions(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    least_share float8 := 4.0 * _pgdyno.smallest_sample(p_sweep) / p_whole.rows;
    bytes       numeric := (
        SELECT sum(heap_bytes + toast_bytes)
        FROM _pgdyno.source JOIN _pgdyno.dataset ON source_id = source.id AND share = 1
        WHERE source.sweep_id = p_sweep.id AND drawing = 'sample' AND source.id <> p_whole.source_id);
BEGIN
    IF _pgdyno.is_large_table(bytes * least(1, least_share)::numeric) THEN
        PERFORM _pgdyno.refuse(
            format('the queries need %s of other tables, and %s has too few rows for a sample of all',
                   _pgdyno.size(bytes), (_pgdyno.get_source(p_whole.source_id)).table_name),
            'Give the share to copy, such as --sample 100%.');
    END IF;
    RETURN CASE WHEN _pgdyno.is_large_table(bytes) THEN pg_size_bytes('1GB') / bytes END;
END $$;

-- Gives a dataset on which queries will run the companions' datasets in its twin.
CREATE FUNCTION _pgdyno.join_companions(p_dataset _pgdyno.dataset) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    twin_id bigint;
BEGIN
    IF (_pgdyno.get_source(p_dataset.source_id)).drawing IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO _pgdyno.timing_twin (sweep_id, share, last_round) VALUES (p_dataset.sweep_id, p_dataset.share, 0)
    RETURNING id INTO twin_id;
    UPDATE _pgdyno.dataset SET timing_twin_id = twin_id WHERE id = p_dataset.id;
    PERFORM _pgdyno.add_drawn_datasets(twin_id, p_dataset.table_name, NULL);
END $$;
