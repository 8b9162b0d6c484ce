-- In an empty twin, or on the probe of generated rows: what a query does, and which tables and columns it needs. With
-- no index scans, its plan has each condition as the query has it.

CREATE FUNCTION _pgdyno.describe_query() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    a_name  constant text := '(?:"(?:[^"]|"")*"|\w+)';
    request jsonb := current_setting('pgdyno.request')::jsonb;
    subject regclass := request->>'copy';
    held    oid[] := ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation <> subject);
    planned jsonb;
    nodes   jsonb[];
    used    oid[];
    roles   text[];
    written regclass;
    command text;
    named   text;
    reach   jsonb;
BEGIN
    SET LOCAL jit = off;
    BEGIN
        EXECUTE format('DO %L', request->>'planning');
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
                OR invalid_schema_name OR object_not_in_prerequisite_state OR read_only_sql_transaction THEN
        RAISE invalid_parameter_value USING HINT = request->>'way_out', MESSAGE = format(
            '%s cannot be run on a copy of the table: %s', request->>'name',
            coalesce('the server cannot tell the type of $' || substring(SQLERRM FROM '\$(\d+)')::int - 100, SQLERRM));
    END;
    planned := current_setting('pgdyno.reply');
    PERFORM set_config(name, 'on', true) FROM jsonb_to_recordset(request->'settings') AS changed (name text);
    nodes := ARRAY(SELECT node || jsonb_build_object('table', to_regclass(
                       quote_ident(node->>'Schema') || '.' || quote_ident(node->>'Relation Name'))::oid)
                   FROM jsonb_path_query(planned->'plan', 'strict $.**') node WHERE node ? 'Node Type');
    SELECT (node->>'table')::oid, upper(node->>'Operation') INTO written, command
    FROM unnest(nodes) node WHERE node->>'Node Type' = 'ModifyTable' LIMIT 1;

    EXECUTE format($roles$
        SELECT array_agg(oid), array_agg(role) FROM (
            SELECT oid, CASE WHEN cascades THEN 'deleted' ELSE 'written' END AS role
            FROM (%s) planned (oid, is_searched, is_changed, locks_rows, cascades) WHERE is_changed
            UNION
            SELECT oid, 'read' FROM pg_locks JOIN pg_class ON oid = relation
            WHERE pid = pg_backend_pid() AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND oid <> ALL ($3)
        ) used$roles$, request->>'planned_tables')
    INTO used, roles USING planned->'plan', request->>'template', held;

    -- Filler may be passed on to the result, as by SELECT *. What is computed or compared needs its values.
    SELECT concat_ws(' ', request->>'words',
                     string_agg(regexp_replace(expression #>> '{}', $re$'[^']*'$re$, '', 'g'), ' '))
    INTO named
    FROM unnest(nodes) node, jsonb_each(node) part, jsonb_path_query(part.value, 'strict $.**') expression
    WHERE part.key ~ '(Cond|Filter|Key|Sets|Call|Order By|Output)$' AND jsonb_typeof(expression) = 'string'
      AND (part.key <> 'Output' OR command = 'INSERT'
           OR EXISTS (SELECT FROM unnest(nodes) other WHERE other->>'Node Type' IN ('SetOp', 'Recursive Union'))
              AND expression #>> '{}' !~ '\*$'
           OR node ? 'Subplan Name' AND node->>'Subplan Name' NOT LIKE 'CTE %'
           OR expression #>> '{}' !~ format('^(%1$s\.)?(%1$s|\*)$', a_name));
    -- A list of aliases gives columns other names.
    IF EXISTS (SELECT FROM unnest(nodes) node,
                           regexp_matches(named, format('(?<![\w"])(%1$s)\.(%1$s)', a_name), 'g') used_column
               WHERE node->>'table' IS NOT NULL AND used_column[1] = quote_ident(node->>'Alias')
                 AND used_column[2] NOT IN (SELECT quote_ident(attname) FROM pg_attribute
                                            WHERE attrelid = (node->>'table')::oid)) THEN
        named := named || ' all.*';
    END IF;

    -- A partition stands for itself if the index is on it and the query uses no other.
    EXECUTE format($reach$
        WITH reached (oid, role, named, needed, columns, parent, parent_columns, is_to_key) AS MATERIALIZED (%s),
        tables AS (
            SELECT DISTINCT oid, CASE WHEN oid = pg_partition_root($7) AND NOT EXISTS (
                       SELECT FROM unnest($3) own WHERE pg_partition_root(own) = oid
                         AND own NOT IN (SELECT relid FROM pg_partition_tree($7)) AND own IN (SELECT unnest($8)))
                       THEN $7 ELSE oid::regclass END AS copied
            FROM reached),
        -- The planner may use any index that has one of those columns.
        widened AS (
            SELECT reached.*, copied, needed || ARRAY(
                       SELECT unnest(columns) FROM pg_index, LATERAL (
                           SELECT indkey::int[] || ARRAY(
                               SELECT refobjsubid FROM pg_depend
                               WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid))
                               AS columns) own
                       WHERE indrelid = reached.oid AND array_remove(columns, 0) && named) AS wanted
            FROM reached JOIN tables USING (oid))
        SELECT jsonb_agg(jsonb_build_object(
            'table_name', copied, 'role', role, 'named_columns', named, 'child_columns', columns,
            'needed_columns', ARRAY(SELECT own.attnum FROM pg_attribute own JOIN pg_attribute top USING (attname)
                                    WHERE own.attrelid = copied AND top.attrelid = oid AND top.attnum = ANY (wanted)),
            'parent', CASE WHEN copied = oid AND parent IN (SELECT oid FROM tables WHERE copied = oid)
                           THEN parent::regclass END,
            'parent_columns', parent_columns, 'is_to_key', is_to_key))
        FROM widened$reach$, request->>'reached_tables')
    INTO reach USING named, planned->'plan', used, roles, '{}'::oid[], true, subject,
                     ARRAY(SELECT (node->>'table')::oid FROM unnest(nodes) node);

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'command', coalesce(command, 'SELECT'),
        'written_table', written,
        'written_columns', ARRAY(SELECT attname FROM pg_attribute
                                 WHERE attrelid = written AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        'unique_columns', ARRAY(
            SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
            WHERE indrelid = written AND (indisunique OR indisexclusion) AND attnum > 0
              AND (attnum = ANY (indkey) OR indexprs::text ~ format(':varattno %s\M', attnum))),
        'locks_rows', EXISTS (SELECT FROM unnest(nodes) node WHERE node->>'Node Type' = 'LockRows'),
        'calls_code', EXISTS (
            SELECT FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
            WHERE pg_proc.oid >= 16384 AND (lanispl OR lanname = 'sql') AND strpos(lower(concat(
                request->>'template', ARRAY(SELECT pg_get_viewdef(own) FROM unnest(used) own),
                ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = ANY (used)),
                ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = ANY (used)),
                ARRAY(SELECT pg_get_statisticsobjdef(oid) FROM pg_statistic_ext WHERE stxrelid = ANY (used)),
                ARRAY(SELECT pg_get_partkeydef(own) FROM unnest(used) own))), lower(proname)) > 0),
        'parameter_types', planned->'types',
        'conditions', ARRAY(
            SELECT DISTINCT expression #>> '{}'
            FROM unnest(nodes) node, jsonb_each(node) part, jsonb_path_query(part.value, 'lax $[*]') expression
            WHERE part.key ~ '(Cond|Filter|Sort Key)$' AND expression #>> '{}' ~ '\$\d{3}'
              AND node->>'Node Type' NOT IN ('Aggregate', 'Group', 'WindowAgg')),
        'scanned_tables', ARRAY(
            SELECT jsonb_build_object('alias', node->>'Alias', 'table_name', CASE
                WHEN own IN (SELECT relid FROM pg_partition_tree(subject)) THEN subject
                ELSE coalesce(pg_partition_root(own), own) END)
            FROM unnest(nodes) node, CAST((node->>'table')::oid AS regclass) own WHERE own IS NOT NULL),
        'reach', coalesce(reach, '[]'))::text, true);
END $$;
