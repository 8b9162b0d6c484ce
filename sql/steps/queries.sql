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

-- NULL unless the sweep asks for a recall.
CREATE FUNCTION _pgdyno.hold_out_order(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.hold_out_order
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_query      constant boolean := _pgdyno.has_queries(p_sweep.id);
    most_rows      constant int := CASE WHEN has_query THEN _pgdyno.held_rows_for_a_query()
                                        ELSE _pgdyno.most_held_rows(p_dataset.share < 1) END;
    rows_per_chunk constant int := 4000;
    asked  _pgdyno.definition := (SELECT _pgdyno.first_vector_definition(id) FROM _pgdyno.subject
                                  WHERE source_id = p_dataset.source_id AND chosen_by = 'recall');
    blocks float8 := p_dataset.heap_bytes * _pgdyno.largest_leaf_share(p_dataset) / 8192;
BEGIN
    IF asked.id IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN ROW(most_rows, _pgdyno.as_owner(p_dataset, _pgdyno.call_of('_pgdyno.hold_out',
        _pgdyno.vector_request(p_sweep, p_dataset, asked) || jsonb_build_object(
            'neighbours', CASE WHEN has_query THEN 0 ELSE _pgdyno.neighbours() END,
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

CREATE FUNCTION _pgdyno.is_timed_on(p_dataset _pgdyno.dataset, p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.get_subject(p_definition.subject_id)).chosen_by = 'query_time'
       AND p_dataset.id = (_pgdyno.deciding_dataset(p_dataset)).id
$$;

-- Where earlier rounds show an unsteady machine, quick queries are timed again at intervals, to meet a quiet moment.
CREATE FUNCTION _pgdyno.retiming_statements(
    p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_definition _pgdyno.definition)
RETURNS SETOF text LANGUAGE sql AS $$
    WITH earlier AS (SELECT * FROM _pgdyno.measured_lookups(p_definition.subject_id) WHERE share = p_dataset.share),
    quick AS MATERIALIZED (
        SELECT query, _pgdyno.reading_statements(p_sweep, p_dataset, p_definition, own) AS statements
        FROM earlier JOIN _pgdyno.query own ON (sweep_id, number) = (p_sweep.id, query)
        WHERE definition_id = p_definition.id AND (used_index OR present_indexes <> '{}') AND median_ms < 100
          AND NOT is_write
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
    is_timed  boolean := _pgdyno.is_timed_on(p_dataset, p_definition);
    search    _pgdyno.query := (SELECT query FROM _pgdyno.query WHERE sweep_id = p_sweep.id AND chosen_by = 'recall');
    questions text[] := ARRAY(
        SELECT CASE WHEN search.number IS NULL THEN _pgdyno.search_statements(p_sweep, p_dataset, p_definition)
                    ELSE _pgdyno.query_search_statements(p_sweep, p_dataset, p_definition, search) END
        WHERE chosen_by = 'recall'
        UNION ALL
        (SELECT _pgdyno.reading_statements(p_sweep, p_dataset, p_definition, query) FROM _pgdyno.query
         WHERE sweep_id = p_sweep.id AND is_timed AND NOT _pgdyno.is_write(query) ORDER BY number)
        UNION ALL
        SELECT _pgdyno.retiming_statements(p_sweep, p_dataset, p_definition) WHERE is_timed);
BEGIN
    IF questions = '{}' AND NOT is_timed THEN
        RETURN '{}';
    END IF;
    -- The option that gave the build its workers would give them to queries too.
    RETURN ARRAY[_pgdyno.action_of('set', p_settings => '{"(trace_sort,off)", "(client_min_messages,error)",
                                                          "(statement_timeout,0)", "(lock_timeout,2s)"}'),
                 _pgdyno.action_of('pin_workers')]
        || ARRAY(SELECT _pgdyno.action_of('analyze')
                 WHERE (is_timed OR search.number IS NOT NULL) AND p_definition.has_expressions)
        || ARRAY(SELECT ROW('measure_and_keep', NULL, NULL, _pgdyno.exact_search_statements(p_sweep, p_dataset, search))
                            ::_pgdyno.action WHERE search.number IS NOT NULL)
        || ARRAY(SELECT ROW('measure', NULL, NULL, 'SET LOCAL search_path = pg_catalog, pg_temp; ' || question)
                            ::_pgdyno.action
                 FROM unnest(questions) question);
END $$;

CREATE FUNCTION _pgdyno.record_measurements(p_trial _pgdyno.trial, p_report _pgdyno.build_report) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.measurement
    SELECT DISTINCT ON (query, search_value, iterative_scan)
           p_trial.id, query, search_value, used_index, timed_out, ms, buffers, recall, recall_error, indexed_rows,
           coalesce(iterative_scan, 'off'), rows_returned, is_short, wal_bytes, hot_share, present_indexes, plan
    FROM unnest(p_report.measurements) ORDER BY query, search_value, iterative_scan, ms;

    SELECT _pgdyno.warn(sweep.id, NULL, 'plan_differs',
        format('With today''s indexes, the source plans query %s with %s, and the sample with %s.', number,
               array_to_string(source_plan, ', '), array_to_string(plan, ', ')),
        'The ranking on the sample may not hold. --confirm, or --sample 100%, times the queries on all rows.')
    FROM _pgdyno.sweep_of_subject((_pgdyno.definition_of_candidate(p_trial.candidate_id)).subject_id) sweep
    JOIN _pgdyno.query own ON own.sweep_id = sweep.id JOIN unnest(p_report.measurements) seen ON seen.query = own.number
    WHERE NOT (plan @> source_plan AND plan <@ source_plan);
$$;

-- No definition would help, so the subject fails.
CREATE FUNCTION _pgdyno.fail_query(p_trial _pgdyno.trial, p_problem text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    p_trial.outcome := 'failed';
    p_trial.error := p_problem;
    p_trial.hint := CASE
        WHEN p_problem ~ 'with SQLSTATE \w{5}$'
            THEN format('Run it in psql, on a clone if it writes, to see more of %s. '
                        'pgdyno keeps no message, since that may quote a row. '
                        'If a drawn value is at fault, write one in place of its parameter.',
                        _pgdyno.condition_name(right(p_problem, 5)))
        WHEN p_problem LIKE '%is not copied' THEN 'A function may use only the tables that its text names.'
        WHEN p_problem LIKE '% writes' THEN 'Give the INSERT, UPDATE or DELETE itself as a query.'
        WHEN p_problem LIKE '%an exact search' THEN 'Raise trial_timeout, or use a sample.'
        WHEN p_problem LIKE '%told apart' THEN 'Have it return a key of each row.'
        ELSE 'Write values that match some rows into the query, or use a larger sample.' END;
    PERFORM _pgdyno.fail_trial(p_trial, 'subject');
END $$;
