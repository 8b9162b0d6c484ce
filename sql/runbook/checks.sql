-- The statement that fails a script unless the real table has what it was to build.

CREATE FUNCTION _pgdyno.raise_unless_valid(p_index _pgdyno.real_index, p_condition text, p_message text, p_hint text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT format(
        E' IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = %s\n  AND indexrelid = %s AND indisvalid%s)\n'
         '  THEN RAISE %L%s; END IF; ',
        _pgdyno.regclass_literal(p_index.table_name), _pgdyno.regclass_literal(_pgdyno.sql_name(p_index)),
        E'\n  AND ' || p_condition,
        concat('index not valid', ', or ' || p_message,
               CASE WHEN NOT p_index.is_leaf THEN '; if partitions lack it, rehearse it with --index' END),
        ' USING HINT = ' || quote_literal(p_hint))
$$;

-- A partition that came after the rehearsal may have brought its old index along.
CREATE FUNCTION _pgdyno.check_rebuilt(p_tree _pgdyno.real_index[]) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('check', _pgdyno.do_block(CASE
        WHEN (p_tree[1]).is_leaf THEN _pgdyno.raise_unless_valid(p_tree[1], NULL, NULL, NULL)
        ELSE _pgdyno.raise_unless_valid(
            p_tree[1], format('(SELECT count(*) FROM pg_partition_tree(indexrelid)) = %s', cardinality(p_tree)),
            'it has new partitions', 'Rehearse again for a script that has them.') END))
$$;

CREATE FUNCTION _pgdyno.has_only_columns(p_definition_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.get_definition(p_definition_id)).clause ~ '^USING \w+ \([A-Za-z0-9_, ]+\)$'
$$;

-- IF NOT EXISTS also passes over another index that has taken the name, so a new one is held to its whole definition.
-- How the server prints an expression, a constant or a schema depends on its version and on the session. For those it
-- is asked to print the wanted index too, on an empty table that is rolled back.
CREATE FUNCTION _pgdyno.check_created(p_index _pgdyno.real_index, p_definition _pgdyno.definition)
RETURNS _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_only_columns boolean := _pgdyno.has_only_columns(p_definition.id);
    empty_table      text := format('%I.pgdyno_check', p_index.schema_name);
    is_alike         text := CASE WHEN has_only_columns
        THEN format('right(pg_get_indexdef(indexrelid), %s) = %s',
                    length(p_definition.clause), _pgdyno.literal(p_definition.clause))
        ELSE format(
            E'(SELECT right(pg_get_indexdef(pg_index.indexrelid), length(wanted)) = wanted\n'
             '    FROM pg_index empty,\n'
             '         substring(pg_get_indexdef(empty.indexrelid) FROM ''pgdyno_check( USING .*)'') wanted\n'
             '    WHERE empty.indrelid = %s)', _pgdyno.regclass_literal(empty_table)) END;
    comparison       text := _pgdyno.raise_unless_valid(
        p_index, concat(CASE WHEN NOT p_definition.is_unique THEN 'NOT ' END, 'indisunique AND ', is_alike),
        'another has its name: rehearse again', NULL);
BEGIN
    IF has_only_columns THEN
        RETURN _pgdyno.line('check', _pgdyno.do_block(comparison));
    END IF;
    RETURN _pgdyno.line('check', _pgdyno.do_block(format(
        E' SET LOCAL client_min_messages = warning;\n  %s;\n  %s;\n %s\n'
         '  RAISE SQLSTATE ''DY000''; EXCEPTION WHEN SQLSTATE ''DY000'' THEN NULL; ',
        _pgdyno.printable(format('CREATE TABLE %s (LIKE %s)', empty_table, p_index.table_name)),
        _pgdyno.printable(_pgdyno.create_index(p_definition.is_unique, false, NULL, empty_table, p_definition.clause)),
        rtrim(comparison))),
        p_purpose => 'Compares the index with one on an empty table, which is rolled back.');
END $$;

-- Ends the builds with an error if they lack some that were asked for. Otherwise NULL.
CREATE FUNCTION _pgdyno.check_none_left_out(p_sweep _pgdyno.sweep, p_scripted text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.do_block(format(
        E' RAISE USING MESSAGE = %s,\n  HINT = ''The report says why. Rehearse again, or REINDEX by hand.''; ',
        _pgdyno.literal('the sweep has no script for ' || coalesce(string_agg(name, ', ' ORDER BY name), 'any index'))))
        || ';'
    FROM (SELECT name FROM _pgdyno.subject WHERE sweep_id = p_sweep.id
          UNION
          SELECT subject FROM _pgdyno.warning
          WHERE sweep_id = p_sweep.id AND code IN ('not_rehearsed', 'no_concurrent_form')) asked
    WHERE name <> ALL (p_scripted)
    HAVING p_sweep.needs_every_index AND (count(*) > 0 OR p_scripted = '{}' AND p_sweep.state <> 'done')
$$;
