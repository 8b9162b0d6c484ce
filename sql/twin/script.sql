-- The orders to run a migration's statements in a twin.

-- twin.Script.
CREATE FUNCTION _pgdyno.twin_script(
    p_statements _pgdyno.twin_statement[], p_search_path text, p_others _pgdyno.setting[])
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_build_object(
        'settings', ROW('search_path', p_search_path)::_pgdyno.setting || p_others
                    || '{"(jit,off)", "(client_min_messages,error)", "(synchronous_commit,off)"}',
        'files', ARRAY(SELECT jsonb_build_object('statements', jsonb_agg(each ORDER BY ordinality))
                       FROM unnest(p_statements) WITH ORDINALITY each GROUP BY file ORDER BY min(ordinality)))
$$;

CREATE FUNCTION _pgdyno.for_twin(p_statement _pgdyno.statement, p_is_vital boolean)
RETURNS _pgdyno.twin_statement LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement.position, p_statement.file, sql,
           CASE WHEN sql ~* '^(insert|update|delete|merge|with|select|values|table|execute|declare)\M|^\(' THEN sql
                WHEN sql ~* '^create(\s+\w+){0,2}\s+(table|materialized)\M.*\mas\M' AND sql !~* '\mno\s+data$' THEN sql
                WHEN sql <> p_statement.sql THEN substring(sql FROM '^EXPLAIN (.*)') END,
           sql ~* '^(begin|start|commit|end|rollback|abort|savepoint|release)\M',
           p_statement.is_wrapped, p_is_vital
    FROM concat(p_statement.twin_sql) sql
$$;

-- Those that decide how a constant is read. The driver needs dates in the ISO style.
CREATE FUNCTION _pgdyno.date_settings(p_settings _pgdyno.setting[]) RETURNS _pgdyno.setting[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT ROW(name, regexp_replace(value, '^(SQL|Postgres|German),', 'ISO,'))::_pgdyno.setting
                 FROM unnest(p_settings) WHERE name IN ('timezone', 'datestyle'))
$$;

-- twin.ObservationOrder. On an empty table a scan would cost least, and say nothing of a full one.
CREATE FUNCTION _pgdyno.observation_order(p_sweep_id bigint, p_search_path text, p_settings _pgdyno.setting[])
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'script', _pgdyno.twin_script(
            ARRAY(SELECT _pgdyno.for_twin(statement, false) FROM _pgdyno.statement
                  WHERE sweep_id = p_sweep_id AND twin_sql IS NOT NULL ORDER BY position),
            p_search_path,
            _pgdyno.date_settings(p_settings)
                || '{"(statement_timeout,1min)", "(enable_seqscan,off)", "(enable_bitmapscan,off)",
                     "(enable_hashjoin,off)", "(enable_mergejoin,off)", "(max_parallel_workers_per_gather,0)"}'),
        'relations_query', _pgdyno.body_of('_pgdyno.relations_now'),
        'builds_query', _pgdyno.body_of('_pgdyno.top_indexes'),
        'reach_query', _pgdyno.body_of('_pgdyno.reached_tables'),
        'signs_query', CASE WHEN (_pgdyno.get_sweep(p_sweep_id)).is_concurrent
                            THEN _pgdyno.body_of('_pgdyno.sign_objects') END,
        'own_values_query', _pgdyno.own_values_query(),
        'plan_query', _pgdyno.body_of('_pgdyno.planned_tables'),
        'describing', _pgdyno.call_of('_pgdyno.describe_index', '{}'),
        'describing_rules', _pgdyno.call_of('_pgdyno.describe_rules', '{}'),
        'holding', format('DO %L', _pgdyno.body_of('_pgdyno.hold_as_writer')))
$$;
