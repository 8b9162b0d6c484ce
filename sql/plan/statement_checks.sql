-- The row checks of a migration: the rules of each statement, on the columns of migrated_columns.sql.

-- The search reads dates and words as the server's own settings have it.
CREATE FUNCTION _pgdyno.why_settings_differ(p_statement _pgdyno.statement, p_rule _pgdyno.row_check) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%s sets %s first', _pgdyno.place_of(earlier), setting_name)
    FROM _pgdyno.statement earlier
    WHERE sweep_id = p_statement.sweep_id AND position < p_statement.position
      AND setting_name IN ('timezone', 'datestyle', 'intervalstyle', 'lc_monetary', 'default_text_search_config')
      AND array_to_string(p_rule.condition || p_rule.keys, ' ') ~* '\m(date|time|interval|money|to_char|to_ts)'
    ORDER BY position LIMIT 1
$$;

-- Keys of two types must hash alike.
CREATE FUNCTION _pgdyno.rule_of_foreign_key(
    p_key _pgdyno.described_constraint, p_child _pgdyno.migrated_table, p_parent _pgdyno.migrated_table)
RETURNS _pgdyno.row_check LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    rule _pgdyno.row_check := _pgdyno.new_rule('orphan', p_key.name, NULL);
BEGIN
    SELECT array_agg(concat(own.expression, '::' || common)), array_agg(concat(other.expression, '::' || common)),
           CASE WHEN bool_or(other.expression IS NULL) THEN 'it points to rows that the migration makes' END
    INTO rule.keys, rule.parent_keys, rule.problem
    FROM unnest(p_key.columns, p_key.parent_columns) pair (own_number, other_number)
    JOIN unnest(p_child.columns) own ON own.number = own_number
    LEFT JOIN unnest(p_parent.columns) other ON other.number = other_number, LATERAL (
        SELECT CASE WHEN own.type = other.type THEN NULL
                    WHEN own.type ~ '^(smallint|integer|bigint)$' AND other.type ~ '^(smallint|integer|bigint)$'
                        THEN 'bigint'
                    ELSE _pgdyno.of_any_length(other.type) END AS common) both_sides;
    rule.condition := _pgdyno.all_present(rule.keys);
    rule.parent := p_parent.searched;
    RETURN rule;
END $$;

-- Adds a rule that is on these columns, unless it cannot be broken or an earlier statement has it.
CREATE FUNCTION _pgdyno.add_rule(p_sweep _pgdyno.sweep, p_statement _pgdyno.statement, p_table _pgdyno.migrated_table,
                                 p_rule _pgdyno.row_check, p_numbers int[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    used record;
BEGIN
    SELECT bool_or(expression IS NULL) AS is_unknown, bool_and(is_new AND expression IS NULL) AS is_made_up,
           bool_and(is_new AND expression IS NOT NULL) AS is_constant,
           bool_or(expression LIKE 'CAST(NULL %') AS has_null
    INTO used FROM unnest(p_table.columns) WHERE number = ANY (p_numbers);
    p_numbers := _pgdyno.columns_behind(p_table, p_numbers);
    p_rule.problem := coalesce(_pgdyno.why_rows_change(p_statement, p_table.searched, p_numbers, false),
                               _pgdyno.why_settings_differ(p_statement, p_rule), p_rule.problem);
    IF p_rule.problem IS NULL AND (
           used.is_made_up OR used.has_null AND p_rule.keys IS NOT NULL AND p_rule.condition <> 'true'
           OR used.is_constant AND (p_rule.kind LIKE '%long key' OR p_rule.kind = 'null' AND NOT used.has_null))
       OR EXISTS (SELECT FROM _pgdyno.row_check
                  WHERE sweep_id = p_sweep.id AND (searched).name = (p_table.searched).name AND kind = p_rule.kind
                    AND (rule = p_rule.rule AND (p_rule.problem IS NOT NULL OR used.is_unknown)
                         OR condition = p_rule.condition AND keys IS NOT DISTINCT FROM p_rule.keys
                            AND (parent).name IS NOT DISTINCT FROM (p_rule.parent).name))
    THEN
        RETURN;
    END IF;
    p_rule.problem := coalesce(p_rule.problem,
                               CASE WHEN used.is_unknown THEN 'the migration computes their values' END);
    p_rule.condition := CASE WHEN p_rule.problem IS NULL THEN p_rule.condition END;
    p_rule.finder := _pgdyno.printable('SELECT * FROM ' || (p_table.searched).rows || ' WHERE ' || p_rule.finder
                                           || ' LIMIT 10;');
    p_rule.position := p_statement.position;
    p_rule.searched := p_table.searched;
    p_rule.allows_own_functions := p_table.allows_own_functions AND NOT EXISTS (
        SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND position <= p_statement.position
            AND changes_code);
    PERFORM _pgdyno.add_row_check(p_sweep, p_rule);
    -- Today's rows may have no duplicate, and yet have the key of a new one.
    IF p_rule.kind = 'duplicate' AND p_rule.problem IS NULL THEN
        p_rule.condition := NULL;
        p_rule.problem := _pgdyno.why_rows_change(p_statement, p_table.searched, p_numbers, true);
        PERFORM _pgdyno.add_row_check(p_sweep, p_rule) WHERE p_rule.problem IS NOT NULL;
    END IF;
END $$;

-- The rules of the columns that a statement adds or changes. p_table is as the statement leaves it.
CREATE FUNCTION _pgdyno.add_rules_of_columns(
    p_sweep _pgdyno.sweep, p_statement _pgdyno.statement, p_old _pgdyno.migrated_column[],
    p_table _pgdyno.migrated_table, p_use _pgdyno.table_use)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    new _pgdyno.described_column;
    now _pgdyno.migrated_column;
BEGIN
    FOREACH new IN ARRAY (p_use.rules).columns LOOP
        CONTINUE WHEN new.name IS NULL;
        now := p_table.columns[new.number];
        PERFORM _pgdyno.add_rule(p_sweep, p_statement, p_table, now.rule, ARRAY(
                    SELECT number FROM unnest(p_table.columns)
                    WHERE number = new.number OR name = ANY (_pgdyno.names_in(
                              coalesce(new.generation, _pgdyno.conversion_in(p_statement.sql, new.name))))))
        WHERE (now.rule).kind IS NOT NULL;
        PERFORM _pgdyno.add_rule(p_sweep, p_statement, p_table, _pgdyno.new_rule(
                    'null', quote_ident(new.name), format('num_nulls(%s) = 1', now.expression)), ARRAY[new.number])
        WHERE new.is_required AND (p_old[new.number]).is_required IS NOT TRUE;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.add_rules_of_constraints(
    p_sweep _pgdyno.sweep, p_statement _pgdyno.statement, p_table _pgdyno.migrated_table, p_use _pgdyno.table_use,
    p_tables _pgdyno.migrated_table[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    described _pgdyno.described_constraint;
    parent    _pgdyno.migrated_table;
    rule      _pgdyno.row_check;
BEGIN
    FOREACH described IN ARRAY (p_use.rules).constraints LOOP
        CONTINUE WHEN described.definition = ANY ((p_table.facts).valid_constraints) AND NOT EXISTS (
            SELECT FROM unnest(p_table.columns) WHERE number = ANY (described.columns) AND keeps_values IS NOT TRUE);
        IF described.keys IS NOT NULL THEN
            -- Any other is among the statement's builds.
            CONTINUE WHEN NOT 'rewrite' = ANY (p_statement.work);
            rule := _pgdyno.rule_for_today(_pgdyno.rule_of_uniqueness(
                described.name, described.definition, described.keys, described.expression), p_table.columns);
            CONTINUE WHEN rule.condition <> 'true' AND _pgdyno.is_known_unique(p_table.facts, rule.keys);
        ELSIF described.parent_oid IS NULL THEN
            rule := _pgdyno.new_rule('check', described.name,
                                     'NOT ' || _pgdyno.in_todays_columns('(' || described.expression || ')',
                                                                         p_table.columns));
        ELSE
            parent := (SELECT each FROM unnest(p_tables) each WHERE each.oid = described.parent_oid);
            rule := _pgdyno.rule_of_foreign_key(described, p_table, parent);
            rule.problem := coalesce(
                _pgdyno.why_rows_change(p_statement, parent.searched, described.parent_columns, true),
                rule.problem);
            -- A column that has only NULLs points nowhere, whatever becomes of the other table.
            CONTINUE WHEN _pgdyno.why_rows_change(p_statement, p_table.searched, described.columns, false)
                IS NULL
                      AND EXISTS (SELECT FROM unnest(rule.keys) key WHERE key LIKE 'CAST(NULL %');
        END IF;
        PERFORM _pgdyno.add_rule(p_sweep, p_statement, p_table, rule, described.columns);
        PERFORM _pgdyno.add_rule(p_sweep, p_statement, p_table, _pgdyno.new_rule('check', described.name, format(
                    'num_nulls(%s) NOT IN (0, %s)', array_to_string(rule.keys, ', '), cardinality(rule.keys))),
                    described.columns)
        WHERE rule.kind = 'orphan' AND cardinality(rule.keys) > 1 AND described.definition LIKE '% MATCH FULL%';
    END LOOP;
END $$;

-- An index that is rebuilt can only have duplicates that a changed collation has let in.
CREATE FUNCTION _pgdyno.add_rules_of_build(
    p_sweep _pgdyno.sweep, p_statement _pgdyno.statement, p_table _pgdyno.migrated_table,
    p_build _pgdyno.observed_build)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    probed _pgdyno.probed_index := p_build.described;
    rule   _pgdyno.row_check;
BEGIN
    FOR rule IN SELECT * FROM _pgdyno.rules_of_index(p_build.index_name, probed) LOOP
        rule := _pgdyno.rule_for_today(rule, p_table.columns);
        CONTINUE WHEN CASE WHEN p_build.is_rebuild
                           THEN rule.kind <> 'duplicate' OR (probed.collations <@ '{C,POSIX}') IS NOT FALSE
                           ELSE rule.condition <> 'true' AND _pgdyno.is_known_unique(p_table.facts, rule.keys) END;
        PERFORM _pgdyno.add_rule(p_sweep, p_statement, p_table, rule,
                                 ARRAY(SELECT number FROM unnest(probed.used_columns)));
    END LOOP;
END $$;

-- The rules that no search is made for: a domain's, and those of a single partition.
CREATE FUNCTION _pgdyno.add_checks_out_of_reach(
    p_sweep _pgdyno.sweep, p_observations _pgdyno.observed_statement[], p_followed oid[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.row_check (sweep_id, position, kind, rule, searched, allows_own_functions, problem)
    SELECT DISTINCT ON (position) p_sweep.id, position, 'check', 'what the statement asks of them',
           ROW(origin, NULL, NULL, NULL, NULL)::_pgdyno.searched_table, false,
           'pgdyno searches only for the rules of whole tables'
    FROM unnest(p_observations) seen JOIN _pgdyno.statement USING (position), unnest(seen.tables) use
    WHERE sweep_id = p_sweep.id AND may_scan AND origin IS NOT NULL AND scans > 0
      AND (statement.command = 'ALTER DOMAIN'
           OR statement.command = 'ALTER TABLE' AND oid <> ALL (p_followed) AND root_origin IS NOT NULL
              AND _pgdyno.bare_name(origin) = ANY (_pgdyno.names_in(sql)))
$$;

-- No search tells whether an UPDATE or a trigger raises an error on some row. Only a run on all of them does. Nor
-- are the rules known of a statement that could not run without rows.
CREATE FUNCTION _pgdyno.add_checks_of_changes(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.row_check (sweep_id, position, kind, rule, searched, allows_own_functions, problem)
    SELECT DISTINCT ON (position) p_sweep_id, position, 'check', 'errors of the statement',
           ROW(table_name, NULL, NULL, NULL, NULL)::_pgdyno.searched_table, false, 'it did not run on all of them'
    FROM _pgdyno.statement JOIN _pgdyno.reach USING (sweep_id, position)
    JOIN unnest(p_facts.sizes) size ON size.name = table_name
    WHERE sweep_id = p_sweep_id AND (role = 'written' OR command IS NULL) AND bytes > 0
      AND (command IS DISTINCT FROM 'DELETE' OR is_opaque) AND (state <> 'no_answer' OR needs_timing)
    ORDER BY position, role = 'written' DESC, bytes DESC
$$;

CREATE FUNCTION _pgdyno.add_checks_of_statements(
    p_sweep _pgdyno.sweep, p_observations _pgdyno.observed_statement[], p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    tables _pgdyno.migrated_table[] := ARRAY(
        SELECT DISTINCT ON (oid) _pgdyno.todays_table(server, oid, each)
        FROM (SELECT DISTINCT oid, origin FROM unnest(p_observations) seen, unnest(seen.tables)) used
        JOIN unnest(p_tables) each ON (each.source).table_name = origin AND each.problem IS NULL);
    oids   oid[] := ARRAY(SELECT oid FROM unnest(tables));
    next   record;
    place  int;
    own    _pgdyno.migrated_table;
BEGIN
    FOR next IN
        SELECT statement, seen, use
        FROM unnest(p_observations) seen JOIN _pgdyno.statement USING (position), unnest(seen.tables) use
        WHERE sweep_id = p_sweep.id AND use.oid = ANY (oids) AND (seen.error).code IS NULL ORDER BY position
    LOOP
        place := array_position(oids, (next.use).oid);
        own := tables[place];
        CONTINUE WHEN _pgdyno.is_empty(own.facts);
        IF (next.use).rules.columns IS NOT NULL THEN
            own.columns := _pgdyno.columns_after(next.statement, own.columns, (next.use).rules.columns);
            PERFORM _pgdyno.add_rules_of_columns(p_sweep, next.statement, (tables[place]).columns, own, next.use),
                    _pgdyno.add_rules_of_constraints(p_sweep, next.statement, own, next.use, tables)
            WHERE (next.statement).work && '{scan,rewrite}';
            tables[place] := own;
        END IF;
        PERFORM _pgdyno.add_rules_of_build(p_sweep, next.statement, own, build)
        FROM unnest((next.seen).builds) build WHERE table_oid = own.oid;
    END LOOP;
    PERFORM _pgdyno.add_checks_out_of_reach(p_sweep, p_observations, oids);
END $$;
