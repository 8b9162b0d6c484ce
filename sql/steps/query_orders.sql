-- The statements that run the user's queries after a build. The routines are in target/.

CREATE FUNCTION _pgdyno.running_request(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_query _pgdyno.query)
RETURNS jsonb LANGUAGE sql AS $$
    SELECT _pgdyno.query_request(p_sweep, p_query.number, copy) || jsonb_build_object(
        'parameters', ARRAY(
            SELECT to_jsonb(own) || CASE role
                WHEN 'held vector' THEN jsonb_build_object('table_name', held, 'expression', (
                    SELECT (_pgdyno.first_vector_definition(id)).first_key FROM _pgdyno.subject
                    WHERE source_id = p_dataset.source_id))
                ELSE jsonb_build_object('table_name', coalesce(table_name, copy)) END
            FROM unnest(p_query.parameters) own),
        'seed', p_sweep.seed,
        'held', held,
        'index', p_dataset.table_name || '_idx',
        'tables', copy || ARRAY(SELECT table_name FROM _pgdyno.timed_reach(p_sweep.id)),
        'locks_rows', p_query.locks_rows,
        'limit', extract(epoch FROM _pgdyno.query_limit(p_sweep)) || ' s',
        'drawing', _pgdyno.body_of('_pgdyno.draw_statements'),
        'index_use', _pgdyno.body_of('_pgdyno.index_use'),
        'uncopied_table', _pgdyno.body_of('_pgdyno.uncopied_table'))
    FROM concat(CASE WHEN p_sweep.has_twins THEN _pgdyno.built_name(p_dataset)
                     ELSE 'pgdyno_scratch.your_table' END) copy,
         _pgdyno.in_scratch(p_dataset.table_name || '_held') held
$$;

-- Generated rows are your_table, for the length of a transaction that is rolled back.
CREATE FUNCTION _pgdyno.renaming(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('ALTER TABLE %s RENAME TO your_table', _pgdyno.built_name(p_dataset)) WHERE NOT p_sweep.has_twins
$$;

-- Undone with the transaction or the copy of the twin that it stands in.
CREATE FUNCTION _pgdyno.hiding(p_indexes text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'DROP INDEX IF EXISTS ' || string_agg(name, ', ') FROM unnest(p_indexes) name $$;

CREATE FUNCTION _pgdyno.replacing(p_definition _pgdyno.definition) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.hiding(ARRAY[name]) FROM _pgdyno.replaced_index(p_definition.subject_id) name
    WHERE NOT _pgdyno.builds_nothing(p_definition)
$$;

-- Each set of values has the time limit. A sample's plan with no new index is compared with the source's.
CREATE FUNCTION _pgdyno.reading_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition, p_query _pgdyno.query)
RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('; ', _pgdyno.renaming(p_sweep, p_dataset), _pgdyno.replacing(p_definition),
        format('SET LOCAL statement_timeout = %s', _pgdyno.query_timeout(p_sweep, value_sets)),
        _pgdyno.call_of('_pgdyno.time_query', request || jsonb_build_object(
            'count', value_sets,
            'planning', CASE WHEN p_dataset.share < 1 AND _pgdyno.builds_nothing(p_definition)
                                  AND p_query.source_plan IS NOT NULL
                             THEN _pgdyno.body_of('_pgdyno.plan_generically') END)))
    FROM (SELECT CASE p_query.parameters WHEN '{}' THEN 1 ELSE 8 END AS value_sets) counted,
         _pgdyno.running_request(p_sweep, p_dataset, p_query) request
$$;

-- In milliseconds.
CREATE FUNCTION _pgdyno.query_timeout(p_sweep _pgdyno.sweep, p_runs int) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(2 ^ 31 - 1, ceil(1000 * p_runs * extract(epoch FROM _pgdyno.query_limit(p_sweep))))::bigint
$$;

-- A write runs a few times before it is timed, and then for some seconds.
CREATE FUNCTION _pgdyno.write_order_for(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition, p_settings _pgdyno.setting[])
RETURNS _pgdyno.write_order LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT ROW(ARRAY[
            format('SELECT set_config(''pgdyno.request'', %L, false); SET statement_timeout = %s; %s',
                   _pgdyno.running_request(p_sweep, p_dataset, query) || jsonb_build_object(
                       'written', table_name, 'is_unlogged', p_sweep.unlogged,
                       'may_be_idempotent', _pgdyno.may_be_idempotent(p_sweep.queries[number]),
                       'settings', _pgdyno.context_of(p_sweep, p_definition) || p_settings),
                   least(2 ^ 31 - 1, _pgdyno.query_timeout(p_sweep, 5) + 30000), _pgdyno.replacing(p_definition)),
            format('DO %L', _pgdyno.body_of('_pgdyno.time_write')),
            'SELECT pg_catalog.current_setting(''pgdyno.reply'')'])::_pgdyno.write_script
        FROM _pgdyno.query
        WHERE sweep_id = p_sweep.id AND _pgdyno.is_write(query) AND _pgdyno.is_timed_on(p_dataset, p_definition)
        ORDER BY number),
        (_pgdyno.target_server(p_sweep.id)).version_num >= 150000
$$;

CREATE FUNCTION _pgdyno.vector_index_names(p_dataset _pgdyno.dataset) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT present.name FROM _pgdyno.subject, _pgdyno.present_vector_indexes(subject.id) present
                 WHERE subject.source_id = p_dataset.source_id)
$$;

CREATE FUNCTION _pgdyno.exact_search_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_query _pgdyno.query)
RETURNS text LANGUAGE sql AS $$
    SELECT format('SET LOCAL statement_timeout = %s; ', _pgdyno.query_timeout(p_sweep, 20))
        || _pgdyno.call_of('_pgdyno.search_exactly',
        _pgdyno.running_request(p_sweep, p_dataset, p_query) || jsonb_build_object(
            'count', _pgdyno.held_rows_for_a_query(),
            'preparing', concat_ws('; ',
                _pgdyno.hiding(format('%s.%s_idx', (members[1]).schema_name, name)
                               || _pgdyno.vector_index_names(p_dataset)),
                _pgdyno.renaming(p_sweep, p_dataset))))
    FROM _pgdyno.built_table(p_dataset)
$$;

-- A new vector index takes the place of those that the table has. On a sample the planner would sort the few rows that
-- it searches for in the index on all of them.
CREATE FUNCTION _pgdyno.query_search_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition, p_query _pgdyno.query)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    searched _pgdyno.definition := _pgdyno.searched_definition(p_definition);
    method   _pgdyno.method := _pgdyno.traits(searched.method);
    is_new   boolean := _pgdyno.is_approximate(p_definition);
    present  text[] := _pgdyno.vector_index_names(p_dataset);
    is_forced boolean := p_dataset.share < 1 AND (is_new OR _pgdyno.builds_nothing(p_definition) AND present <> '{}');
    iterates boolean := (SELECT every(_pgdyno.version_parts(pgvector) >= '{0,8}') FROM _pgdyno.server
                         WHERE sweep_id = p_sweep.id);
BEGIN
    RETURN _pgdyno.call_of('_pgdyno.search_by_query',
        _pgdyno.running_request(p_sweep, p_dataset, p_query) || jsonb_build_object(
            'count', _pgdyno.held_rows_for_a_query(),
            'preparing', concat_ws('; ', _pgdyno.renaming(p_sweep, p_dataset),
                                   CASE WHEN is_new THEN _pgdyno.hiding(present) END,
                                   CASE WHEN is_forced THEN 'SET LOCAL enable_sort = off; SET LOCAL jit = off' END),
            'vector_indexes', CASE WHEN is_new THEN ARRAY[p_dataset.table_name || '_idx']
                                   ELSE ARRAY(SELECT _pgdyno.bare_name(name) FROM unnest(present) name) END,
            'setting', method.search_setting,
            'values', CASE WHEN method.search_setting IS NULL THEN '{0}'
                           ELSE _pgdyno.search_values(searched, false) END,
            'scan_setting', _pgdyno.iterative_setting(searched),
            'scans', text 'off' || CASE WHEN iterates THEN method.iterative_scans END,
            'recall', p_sweep.recall,
            'enough', _pgdyno.enough_recall(p_sweep, searched, _pgdyno.deciding_dataset(p_dataset)),
            'limit', extract(epoch FROM 10 * _pgdyno.query_limit(p_sweep)) || ' s'));
END $$;
