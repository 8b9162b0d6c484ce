-- The rows that would fail an index or a constraint, and that a sample most likely misses. The search step looks for
-- them on the source.

CREATE FUNCTION _pgdyno.searched_table_of(p_server _pgdyno.server, p_table _pgdyno.table_facts)
RETURNS _pgdyno.searched_table LANGUAGE sql STABLE AS $$
    SELECT (p_table.source).table_name, _pgdyno.source_rows(p_table.source), max(heap_bytes) / block_size,
           sum(heap_bytes)::bigint, (p_table.probed_rows / (_pgdyno.strips_to_probe(p_table, block_size)).reach)::bigint
    FROM unnest(p_table.relations), CAST(_pgdyno.server_setting(p_server, 'block_size') AS int) block_size
    GROUP BY block_size
$$;

CREATE FUNCTION _pgdyno.new_rule(p_kind text, p_rule text, p_condition text, p_keys text[] DEFAULT NULL)
RETURNS _pgdyno.row_check LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    rule _pgdyno.row_check;
BEGIN
    rule.kind := p_kind;
    rule.rule := p_rule;
    rule.condition := p_condition;
    rule.keys := p_keys;
    RETURN rule;
END $$;

-- It is never true, but computes the expressions.
CREATE FUNCTION _pgdyno.computing(p_expressions text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('num_nulls(%s) < 0', p_expressions) $$;

CREATE FUNCTION _pgdyno.all_present(p_keys text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('num_nulls(%s) = 0', array_to_string(p_keys, ', ')) $$;

-- The condition for the rows that an index has. A key is not computed for the others.
CREATE FUNCTION _pgdyno.where_indexed(p_predicate text, p_condition text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce('CASE WHEN ' || p_predicate || ' THEN ' || p_condition || ' END', p_condition)
$$;

CREATE FUNCTION _pgdyno.rule_of_uniqueness(p_rule text, p_ddl text, p_keys text[], p_predicate text)
RETURNS _pgdyno.row_check LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.new_rule('duplicate', p_rule, _pgdyno.where_indexed(p_predicate, CASE
        WHEN p_ddl ~ '\) NULLS NOT DISTINCT' THEN 'true' ELSE _pgdyno.all_present(p_keys) END), p_keys)
$$;

-- An index compresses a key as a table does, so a value that is too long as it is stored is too long there. What an
-- expression gives has not been compressed yet.
CREATE FUNCTION _pgdyno.rules_of_index(p_name text, p_probed _pgdyno.probed_index) RETURNS SETOF _pgdyno.row_check
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rule    text := 'the index ' || quote_ident(p_name);
    longest int := (_pgdyno.traits(p_probed.method)).longest_key_bytes;
    own     record;
    conflicts _pgdyno.row_check;
BEGIN
    SELECT array_agg(concat(expression, ' COLLATE ' || loose_collation)) FILTER (WHERE is_key) AS keys,
           string_agg(expression, ', ') AS expressions,
           string_agg(format('coalesce(pg_column_size(%s), 0)', expression), ' + ') AS entry_bytes,
           -- A character has up to four bytes.
           sum(CASE WHEN length > 0 OR type = 'numeric' THEN 16 WHEN modifier >= 0 THEN 4 * modifier ELSE longest END)
               >= longest AS may_be_long
    INTO own FROM unnest(p_probed.columns);
    IF p_probed.has_expressions OR p_probed.predicate ~ '::|\w\(|/' THEN
        RETURN NEXT _pgdyno.new_rule('error', rule,
                                     _pgdyno.where_indexed(p_probed.predicate, _pgdyno.computing(own.expressions)));
    END IF;
    IF p_probed.is_unique AND NOT p_probed.is_exclusion THEN
        RETURN NEXT _pgdyno.rule_of_uniqueness(rule, p_probed.ddl, own.keys, p_probed.predicate);
    END IF;
    IF p_probed.is_exclusion THEN
        conflicts := _pgdyno.new_rule('check', rule, NULL);
        conflicts.problem := 'only a build finds the conflicts in an exclusion constraint';
        RETURN NEXT conflicts;
    END IF;
    IF own.may_be_long THEN
        -- An entry has 8 bytes of its own, and a value in TOAST lacks its 4.
        RETURN NEXT _pgdyno.new_rule(
            CASE WHEN p_probed.has_expressions OR EXISTS (SELECT FROM unnest(p_probed.used_columns) WHERE storage = 'e')
                 THEN 'maybe long key' ELSE 'long key' END, rule,
            _pgdyno.where_indexed(p_probed.predicate,
                                  concat_ws(' AND ', format('%s > %s', own.entry_bytes, longest - 12), (
                SELECT string_agg(format('coalesce(pg_column_size(%I), 0)', name), ' + ') || ' > ' || longest / 2
                FROM unnest(p_probed.used_columns) WHERE p_probed.has_expressions))));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.key_names(p_keys text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg('pgdyno_key_' || number, ', ') FROM generate_subscripts(p_keys, 1) number
$$;

-- No index is used to find duplicates, since the one that should have kept them out may be corrupt.
CREATE FUNCTION _pgdyno.finder_for(p_check _pgdyno.row_check) RETURNS text
LANGUAGE sql IMMUTABLE AS $fn$
    SELECT _pgdyno.printable(CASE p_check.kind
        WHEN 'duplicate' THEN format(
            'SELECT *, count(*) FROM (SELECT %s FROM %s WHERE %s OFFSET 0) keys '
            'GROUP BY %s HAVING count(*) > 1 LIMIT 10;',
            array_to_string(p_check.keys, ', '), searched.rows, p_check.condition,
            (SELECT string_agg(number::text, ', ') FROM generate_subscripts(p_check.keys, 1) number))
        WHEN 'orphan' THEN format(
            'SELECT * FROM (SELECT %s, * FROM %s WHERE %s) child (%s) '
            'WHERE NOT EXISTS (SELECT FROM %s WHERE (%s) = (%4$s)) LIMIT 10;',
            array_to_string(p_check.keys, ', '), searched.rows, p_check.condition,
            _pgdyno.key_names(p_check.keys), (p_check.parent).rows, array_to_string(p_check.parent_keys, ', '))
        WHEN 'error' THEN _pgdyno.do_block(format(
            ' DECLARE pgdyno_row record; pgdyno_errors int := 0; BEGIN '
            'FOR pgdyno_row IN SELECT tableoid AS leaf, ctid AS place FROM %1$s LOOP '
            'BEGIN PERFORM %2$s FROM %1$s WHERE ctid = pgdyno_row.place AND tableoid = pgdyno_row.leaf; '
            'EXCEPTION WHEN OTHERS THEN '
            'RAISE NOTICE ''ctid %%: %%'', pgdyno_row.place, SQLERRM; pgdyno_errors := pgdyno_errors + 1; END; '
            'EXIT WHEN pgdyno_errors = 10; END LOOP; END; ', searched.rows, p_check.condition)) || ';'
        ELSE format('SELECT * FROM %s WHERE %s LIMIT 10;', searched.rows, p_check.condition) END)
    FROM unnest(ARRAY[p_check.searched]) searched
$fn$;

-- p_check has what is particular to it. One with a problem is only warned of.
CREATE FUNCTION _pgdyno.add_row_check(p_sweep _pgdyno.sweep, p_check _pgdyno.row_check) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.row_check (sweep_id, position, subject, definition_id, kind, rule, searched, condition, keys,
                                   parent, parent_keys, finder, allows_own_functions, problem)
    SELECT p_sweep.id, p_check.position, p_check.subject, p_check.definition_id, p_check.kind, p_check.rule,
           p_check.searched, p_check.condition, p_check.keys, p_check.parent, p_check.parent_keys,
           CASE WHEN p_check.condition IS NOT NULL THEN coalesce(p_check.finder, _pgdyno.finder_for(p_check)) END,
           p_check.allows_own_functions IS TRUE,
           coalesce(p_check.problem, CASE WHEN NOT p_sweep.check_rows THEN 'check_rows is off' END)
$$;

-- In a query a function has the rights of the role that reads, whoever owns the table.
CREATE FUNCTION _pgdyno.allows_own_functions(p_table _pgdyno.table_facts) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_table.owner).is_outranked IS FALSE $$;

-- Whether the table has a unique index on some of these keys. One that a collation could have corrupted is not listed.
CREATE FUNCTION _pgdyno.is_known_unique(p_table _pgdyno.table_facts, p_keys text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT EXISTS (SELECT FROM unnest(p_table.unique_keys) WHERE keys <@ p_keys) $$;

-- A build on all rows meets those that fail it. A unique index is searched all the same, for a count. One that exists
-- can only have duplicates that a changed collation has let in.
CREATE FUNCTION _pgdyno.add_checks_of_subjects(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    server _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    next   record;
    own    _pgdyno.row_check;
BEGIN
    FOR next IN
        SELECT subject.name, subject.build_id, built.id, needed AS rule
        FROM _pgdyno.source JOIN _pgdyno.subject ON subject.source_id = source.id,
             _pgdyno.wanted_for(p_sweep, subject, p_table) wanted, _pgdyno.definition_for(subject.id, wanted) built,
             _pgdyno.rules_of_index(subject.name, wanted.probed) needed
        WHERE source.sweep_id = p_sweep.id AND source.table_name = (p_table.source).table_name
          AND CASE WHEN (wanted.members[1]).state = 'valid'
                   THEN needed.kind = 'duplicate' AND (wanted.existing).name IS NOT NULL
                    AND NOT (wanted.probed).collations <@ '{C,POSIX}'
                   WHEN needed.kind = 'duplicate'
                   THEN NOT _pgdyno.is_known_unique(p_table, needed.keys) OR needed.condition = 'true'
                   ELSE _pgdyno.is_sampled(subject.id) END
          AND NOT (needed.kind = 'duplicate' AND _pgdyno.is_rebuild(p_sweep))
        ORDER BY subject.id, built.id
    LOOP
        own := next.rule;
        own.subject := next.name;
        own.position := (_pgdyno.get_build(next.build_id)).position;
        own.definition_id := CASE WHEN _pgdyno.is_contest(p_sweep) THEN next.id END;
        own.searched := _pgdyno.searched_table_of(server, p_table);
        own.allows_own_functions := _pgdyno.allows_own_functions(p_table);
        PERFORM _pgdyno.add_row_check(p_sweep, own);
    END LOOP;
END $$;

-- A rebuild has these for all of its unique indexes that may be corrupt, whether they are rehearsed or not.
CREATE FUNCTION _pgdyno.add_checks_of_listed(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    server _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    listed _pgdyno.listed_index;
    own    _pgdyno.row_check;
BEGIN
    FOR listed IN
        SELECT * FROM _pgdyno.listed_index
        WHERE sweep_id = p_sweep.id AND kind = 'index' AND unique_keys IS NOT NULL AND heap_bytes > 0
          AND (collations <> '{}' OR NOT is_valid) ORDER BY position
    LOOP
        own := _pgdyno.new_rule('duplicate', 'the index ' || quote_ident(listed.index_name), listed.unique_condition,
                                listed.unique_keys);
        own.subject := listed.name;
        own.searched := ROW(listed.table_name, 'ONLY ' || listed.table_name,
                            listed.heap_bytes / _pgdyno.server_setting(server, 'block_size')::int, listed.heap_bytes,
                            listed.rows);
        PERFORM _pgdyno.add_row_check(p_sweep, own);
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.plan_row_checks(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM _pgdyno.row_check WHERE sweep_id = p_sweep.id;
    IF p_facts.observations IS NOT NULL THEN
        PERFORM _pgdyno.add_checks_of_statements(p_sweep, p_facts.observations, p_tables);
        PERFORM _pgdyno.add_checks_of_changes(p_sweep.id, p_facts);
    ELSIF _pgdyno.is_rehearsal(p_sweep) THEN
        PERFORM _pgdyno.add_checks_of_subjects(p_sweep, each) FROM unnest(p_tables) each WHERE each.problem IS NULL;
        PERFORM _pgdyno.add_checks_of_listed(p_sweep);
    END IF;
END $$;
