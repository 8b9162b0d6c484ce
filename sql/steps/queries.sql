-- What a contest adds to the steps: rows that are held out before the freeze, and measurements after each build.

-- Planning a query on a table runs functions of its index, so all that follows has the rights of the table's owner.
CREATE FUNCTION _pgdyno.as_owner(p_dataset _pgdyno.dataset, p_statements text, p_has_reply boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN owner IS NULL THEN p_statements ELSE concat_ws('; ',
        format('GRANT ALL ON SCHEMA pgdyno_scratch TO %I', owner),
        _pgdyno.call_of('_pgdyno.run_as_owner', jsonb_build_object(
            'owner', owner, 'schema', 'pgdyno_scratch',
            'statements', concat(p_statements, CASE WHEN p_has_reply THEN _pgdyno.raising_reply() END))),
        CASE WHEN NOT p_has_reply THEN format('REVOKE ALL ON SCHEMA pgdyno_scratch FROM %I', owner) END) END
    FROM _pgdyno.built_table(p_dataset)
$$;

-- What hold_out.sql and search_neighbours.sql both need to know of a definition.
CREATE FUNCTION _pgdyno.vector_request(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(class) || jsonb_build_object(
        'copy', _pgdyno.built_name(p_dataset),
        'held', _pgdyno.in_scratch(p_dataset.table_name || '_held'),
        'key', p_definition.first_key,
        'predicate', coalesce(p_definition.predicate, 'true'),
        'neighbours', _pgdyno.neighbours(),
        'search_path', concat_ws(', ', 'pg_catalog', nullif(_pgdyno.build_path(p_sweep), '')))
    FROM _pgdyno.vector_class(p_definition.first_class) class
$$;

-- NULL unless the sweep asks for a recall. The distances that count are those of the asked definition.
CREATE FUNCTION _pgdyno.hold_out_order(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.hold_out_order
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_rows      constant int := _pgdyno.most_held_rows(p_dataset.share < 1);
    rows_per_chunk constant int := 4000;
    asked  _pgdyno.definition := (SELECT _pgdyno.asked_definition(id) FROM _pgdyno.subject
                                  WHERE source_id = p_dataset.source_id AND chosen_by = 'recall');
    blocks float8 := p_dataset.heap_bytes * _pgdyno.largest_leaf_share(p_dataset) / 8192;
BEGIN
    IF asked.id IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN ROW(most_rows, _pgdyno.as_owner(p_dataset, _pgdyno.call_of('_pgdyno.hold_out',
        _pgdyno.vector_request(p_sweep, p_dataset, asked) || jsonb_build_object(
            'most_rows', most_rows, 'most_share', _pgdyno.most_held_share(), 'seed', p_sweep.seed,
            'blocks_per_chunk', greatest(1, ceil(rows_per_chunk * blocks / greatest(1, p_dataset.rows))))), false));
END $$;

CREATE FUNCTION _pgdyno.query_limit(p_sweep _pgdyno.sweep) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_sweep.trial_timeout, '1 min') $$;

-- The one whose figures choose the definition: the whole table itself, or the largest of the samples.
CREATE FUNCTION _pgdyno.deciding_dataset(p_dataset _pgdyno.dataset) RETURNS _pgdyno.dataset
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.dataset WHERE source_id = p_dataset.source_id AND (share < 1) = (p_dataset.share < 1)
    ORDER BY share DESC LIMIT 1
$$;

-- A smaller sample only shows how the misses grow, and a handful of them show nothing.
CREATE FUNCTION _pgdyno.search_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.as_owner(p_dataset, _pgdyno.call_of('_pgdyno.search_neighbours',
        _pgdyno.vector_request(p_sweep, p_dataset, p_definition) || jsonb_build_object(
            'exact_key', exact->'key',
            'exact_type', exact->'type',
            'setting', (_pgdyno.traits(p_definition.method)).search_setting,
            'values', _pgdyno.search_values(p_definition, p_dataset.id = deciding.id),
            'enough', least(_pgdyno.enough_recall(p_sweep, p_definition, deciding),
                            CASE WHEN p_dataset.id <> deciding.id THEN 0.997 END),
            'may_stall', _pgdyno.family_of(p_definition) = 'graph',
            'limit', extract(epoch FROM 10 * _pgdyno.query_limit(p_sweep)) || ' s')), true)
    FROM _pgdyno.vector_request(p_sweep, p_dataset, _pgdyno.asked_definition(p_definition.subject_id)) exact,
         _pgdyno.deciding_dataset(p_dataset) deciding
$$;

-- Generated rows are your_table, for the length of a transaction that is rolled back.
CREATE FUNCTION _pgdyno.timing_statements(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_number int)
RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('; ',
        CASE WHEN NOT p_sweep.has_twins THEN format('ALTER TABLE %s RENAME TO your_table', name) END,
        format('SET LOCAL statement_timeout = %s', ceil(1000 * extract(epoch FROM allowed))),
        _pgdyno.query_statements(p_sweep, CASE WHEN p_sweep.has_twins THEN name ELSE 'pgdyno_scratch.your_table' END,
                                 _pgdyno.columns_of(p_dataset.source_id), p_number, allowed))
    FROM _pgdyno.built_name(p_dataset) name, _pgdyno.query_limit(p_sweep) allowed
$$;

-- Where earlier rounds show an unsteady machine, quick queries are timed again at intervals, to meet a quiet moment.
CREATE FUNCTION _pgdyno.retiming_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition)
RETURNS SETOF text LANGUAGE sql AS $$
    WITH earlier AS (SELECT * FROM _pgdyno.measured_lookups(p_definition.subject_id) WHERE share = p_dataset.share),
    quick AS MATERIALIZED (
        SELECT query, _pgdyno.timing_statements(p_sweep, p_dataset, query) AS statements FROM earlier
        WHERE definition_id = p_definition.id AND used_index AND median_ms < 100
          AND _pgdyno.unsteadiness(ARRAY(SELECT ROW(earlier.*)::_pgdyno.lookup FROM earlier)) IS NOT NULL)
    SELECT concat(CASE WHEN query = min(query) OVER () THEN 'SELECT pg_sleep(1); ' END, statements)
    FROM generate_series(1, 5) pass, quick ORDER BY pass, query
$$;

-- Queries are timed only where their times count.
CREATE FUNCTION _pgdyno.measuring_actions(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition)
RETURNS _pgdyno.action[] LANGUAGE plpgsql AS $$
DECLARE
    chosen_by text := (_pgdyno.get_subject(p_definition.subject_id)).chosen_by;
    is_timed  boolean := chosen_by = 'query_time' AND p_dataset.id = (_pgdyno.deciding_dataset(p_dataset)).id;
    questions text[] := ARRAY(
        SELECT _pgdyno.search_statements(p_sweep, p_dataset, p_definition) WHERE chosen_by = 'recall'
        UNION ALL
        SELECT _pgdyno.timing_statements(p_sweep, p_dataset, number)
        FROM generate_subscripts(p_sweep.queries, 1) number WHERE is_timed
        UNION ALL
        SELECT _pgdyno.retiming_statements(p_sweep, p_dataset, p_definition) WHERE is_timed);
BEGIN
    IF questions = '{}' THEN
        RETURN '{}';
    END IF;
    -- The option that gave the build its workers would give them to queries too.
    RETURN ARRAY[_pgdyno.action_of('set', p_settings => '{"(trace_sort,off)", "(client_min_messages,error)",
                                                          "(statement_timeout,0)", "(lock_timeout,2s)"}'),
                 _pgdyno.action_of('pin_workers')]
        || ARRAY(SELECT _pgdyno.action_of('analyze') WHERE is_timed AND p_definition.has_expressions)
        || ARRAY(SELECT ROW('measure', NULL, NULL, 'SET LOCAL search_path = pg_catalog, pg_temp; ' || question)
                            ::_pgdyno.action
                 FROM unnest(questions) question);
END $$;

CREATE FUNCTION _pgdyno.record_measurements(p_trial _pgdyno.trial, p_report _pgdyno.build_report) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.measurement
    SELECT DISTINCT ON (query, search_value)
           p_trial.id, query, search_value, used_index, timed_out, ms, buffers, recall, recall_error, indexed_rows
    FROM unnest(p_report.measurements) ORDER BY query, search_value, ms
$$;

-- No definition would help, so the subject fails.
CREATE FUNCTION _pgdyno.fail_query(p_trial _pgdyno.trial, p_problem text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    p_trial.outcome := 'failed';
    p_trial.error := p_problem;
    p_trial.hint := CASE
        WHEN p_problem ~ 'with SQLSTATE \w{5}$'
            THEN 'Run it in psql to see the error. pgdyno keeps no message, since that may quote a row.'
        WHEN p_problem LIKE '%leave the source' THEN 'Name each column that it computes with.'
        ELSE 'A query must run on the table alone, and only read it.' END;
    PERFORM _pgdyno.fail_trial(p_trial, 'subject');
END $$;
