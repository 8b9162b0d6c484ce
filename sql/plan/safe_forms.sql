-- The forms that block least, for the statements that are no builds:
--
--   a check or a foreign key   NOT VALID, and then VALIDATE, which lets writes go on
--   NOT NULL                   the same with a check, which then spares SET NOT NULL its scan
--   several changes of type    one statement, and so one rewrite
--
-- Each step does nothing if it has been done, and so may be run again.

-- A statement that waits for its lock makes a queue, so it waits briefly and tries again. It may not while its
-- transaction holds other locks.
CREATE FUNCTION _pgdyno.patiently(p_unless text, p_statements text, p_retries boolean) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.printable(_pgdyno.do_block(format(E'%s\n%s\n',
        E'\n  IF ' || p_unless || ' THEN RETURN; END IF;', CASE
        WHEN NOT p_retries THEN format('  %s;', p_statements)
        ELSE format(E'  FOR attempt IN 1..60 LOOP\n'
                     '    DECLARE timeout text := current_setting(''lock_timeout'');\n'
                     '    BEGIN\n'
                     '      SET LOCAL lock_timeout = ''500ms'';\n'
                     '      %s;\n'
                     '      PERFORM set_config(''lock_timeout'', timeout, true);\n'
                     '      RETURN;\n'
                     '    EXCEPTION WHEN lock_not_available THEN\n'
                     '      IF attempt = 60 THEN RAISE; END IF;\n'
                     '      PERFORM pg_sleep(1);\n'
                     '    END;\n'
                     '  END LOOP;', p_statements) END)))
$$;

CREATE FUNCTION _pgdyno.has_constraint_sql(p_table text, p_name text, p_condition text DEFAULT NULL) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = to_regclass(%s) AND conname = %s%s)',
                  _pgdyno.literal(p_table), _pgdyno.literal(p_name), ' AND ' || p_condition)
$$;

CREATE FUNCTION _pgdyno.has_column_sql(p_table text, p_name text, p_condition text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(
        'EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass(%s) AND attname = %s AND %s)',
        _pgdyno.literal(p_table), _pgdyno.literal(p_name), p_condition)
$$;

-- NULL unless the statement is an ALTER TABLE of a table that must exist.
CREATE FUNCTION _pgdyno.alteration_in(p_sql text) RETURNS _pgdyno.alteration
LANGUAGE sql AS $$
    SELECT _pgdyno.as_sql(parts[1]), _pgdyno.as_sql(parts[2]), regexp_split_to_array(parts[3], ' , ')
    FROM regexp_match(_pgdyno.outline_of(p_sql), '(?i)^(alter table (?:only )?(\S+)) (.*)$') parts
    WHERE parts[2] !~* '^(if|all)$'
$$;

CREATE FUNCTION _pgdyno.add_safe_step(
    p_statement _pgdyno.statement, p_sql text, p_blocks text, p_is_heavy boolean, p_is_after boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.safe_step (sweep_id, position, number, sql, blocks, is_heavy, is_after)
    SELECT p_statement.sweep_id, p_statement.position, count(*) + 1, p_sql, p_blocks, p_is_heavy,
           p_is_after AND p_statement.transaction IS NOT NULL AND NOT p_statement.is_reshaped
    FROM _pgdyno.safe_step WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position
$$;

CREATE FUNCTION _pgdyno.is_first_to_lock(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_statement.is_reshaped OR NOT EXISTS (
        SELECT FROM _pgdyno.statement
        WHERE sweep_id = p_statement.sweep_id AND transaction = p_statement.transaction
          AND position < p_statement.position AND blocks <> 'nothing')
$$;

-- p_done is the condition under which nothing is left to do, and p_last are statements that follow the validation.
CREATE FUNCTION _pgdyno.add_validated(p_statement _pgdyno.statement, p_altered _pgdyno.alteration,
                                      p_name text, p_definition text, p_done text, p_last text)
RETURNS void LANGUAGE sql AS $$
    SELECT _pgdyno.add_safe_step(p_statement, _pgdyno.patiently(
        is_added,
        format('%s ADD CONSTRAINT %I %s NOT VALID', p_altered.opening, p_name, p_definition),
        _pgdyno.is_first_to_lock(p_statement) AND NOT EXISTS (
            SELECT FROM _pgdyno.safe_step
            WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position AND is_after)),
        CASE WHEN p_definition ~* '^foreign' THEN 'writes' ELSE 'reads and writes' END, false, false)
    FROM concat_ws(' OR ', p_done, _pgdyno.has_constraint_sql(p_altered.table_name, p_name)) is_added;
    SELECT _pgdyno.add_safe_step(p_statement, CASE WHEN p_done IS NULL THEN _pgdyno.printable(validating)
                                                   ELSE _pgdyno.patiently(p_done, validating, false) END,
                                 'nothing', true, true)
    FROM format('%s VALIDATE CONSTRAINT %I', p_altered.opening, p_name) validating;
    SELECT _pgdyno.add_safe_step(p_statement, _pgdyno.patiently(
               'NOT ' || _pgdyno.has_constraint_sql(p_altered.table_name, p_name), p_last, true), 'reads and writes',
               false, true)
    WHERE p_last IS NOT NULL;
$$;

CREATE FUNCTION _pgdyno.not_null_check_name(p_column text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'pgdyno_not_null_' || left(md5(p_column), 8) $$;

CREATE FUNCTION _pgdyno.add_not_null(p_statement _pgdyno.statement, p_altered _pgdyno.alteration, p_column text)
RETURNS void LANGUAGE sql AS $$
    SELECT _pgdyno.add_validated(
        p_statement, p_altered, name,
        format('CHECK (%I IS DISTINCT FROM NULL)%s', p_column,
               CASE WHEN p_altered.opening ~* '^alter\s+table\s+only\s' THEN ' NO INHERIT' END),
        _pgdyno.has_column_sql(p_altered.table_name, p_column, 'attnotnull'),
        format('%1$s ALTER %2$I SET NOT NULL; %1$s DROP CONSTRAINT %3$I', p_altered.opening, p_column, name))
    FROM _pgdyno.not_null_check_name(p_column) name
$$;

-- A later statement of its transaction that may need the constraint valid, or change what its steps name.
CREATE FUNCTION _pgdyno.obstacle_to_validation(p_statement _pgdyno.statement, p_table text) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT min(other.position)
    FROM unnest(_pgdyno.statements_in_transaction(p_statement.sweep_id, p_statement.transaction)) other
    JOIN _pgdyno.statement own ON (own.sweep_id, own.position) = (p_statement.sweep_id, other.position)
    WHERE is_barrier OR setting_name IN ('search_path', 'role', 'session_authorization')
       OR other.position > p_statement.position
          AND (other.tables && p_statement.tables OR words @> _pgdyno.words_in(_pgdyno.bare_name(p_table)))
          AND (may_redefine OR is_opaque AND NOT is_dml OR words && '{primary,identity,inherit}'
               OR own.command = 'CREATE TABLE' AND words && '{like,partition,inherits}'
               OR 'rewrite' = ANY (own.work) OR words @> '{set,not,null}' AND NOT own.needs_timing)
$$;

-- p_names are those that the twin gave the statement's constraints.
CREATE FUNCTION _pgdyno.add_validations(p_statement _pgdyno.statement, p_altered _pgdyno.alteration, p_names text[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    a_constraint constant text := '(?i)^add (?:constraint (\S+) )?((?:check|foreign key) .*)$';
    not_null     constant text := '(?i)^alter (?:column )?(\S+) set not null$';
    obstacle int := _pgdyno.obstacle_to_validation(p_statement, p_altered.table_name);
    action   text;
    parts    text[];
BEGIN
    IF EXISTS (SELECT FROM unnest(p_altered.actions) each
               WHERE each !~ not_null AND (each !~ a_constraint OR each ~* ' not (valid|enforced)\M'
                                           OR substring(each FROM a_constraint) IS NULL AND cardinality(p_names) <> 1))
    THEN
        RETURN 'Give each check, foreign key or NOT NULL an ALTER TABLE of its own.';
    ELSIF obstacle IS NOT NULL THEN
        RETURN format('Its validation would have to wait for the commit, which %s forbids. Give it a file of its own.',
                      _pgdyno.place_at(p_statement.sweep_id, obstacle));
    END IF;
    FOREACH action IN ARRAY p_altered.actions LOOP
        parts := regexp_match(action, a_constraint);
        IF parts IS NULL THEN
            PERFORM _pgdyno.add_not_null(p_statement, p_altered,
                                         _pgdyno.unquoted(_pgdyno.as_sql(substring(action FROM not_null))));
        ELSE
            PERFORM _pgdyno.add_validated(p_statement, p_altered,
                                          coalesce(_pgdyno.unquoted(_pgdyno.as_sql(parts[1])), p_names[1]),
                                          _pgdyno.as_sql(parts[2]), NULL, NULL);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- The columns whose types a statement changes, if it does nothing else.
CREATE FUNCTION _pgdyno.retyped_columns(p_altered _pgdyno.alteration) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(_pgdyno.unquoted(_pgdyno.as_sql(name)))
    FROM unnest(p_altered.actions) action,
        substring(action FROM '(?i)^alter (?:column )?(\S+) (?:set data )?type ') name
    HAVING every(name IS NOT NULL)
$$;

-- Each USING of one statement reads the old row, so none may name a column that an earlier statement has converted.
-- p_done is the condition that the first has been run, which no second run may convert again.
CREATE FUNCTION _pgdyno.merge_rewrites(p_first _pgdyno.statement, p_altered _pgdyno.alteration, p_done text)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    converted text[] := _pgdyno.retyped_columns(p_altered);
    merged    _pgdyno.statement[] := ARRAY[p_first];
    actions   text[] := p_altered.actions;
    next      _pgdyno.statement;
    altered   _pgdyno.alteration;
BEGIN
    FOR next IN
        SELECT * FROM _pgdyno.statement WHERE sweep_id = p_first.sweep_id AND position > p_first.position
        ORDER BY position
    LOOP
        EXIT WHEN (next.needs_timing AND next.work = '{rewrite}' AND next.command = 'ALTER TABLE'
                   AND next.is_ignored = p_first.is_ignored
                   AND next.file IS NOT DISTINCT FROM p_first.file) IS NOT TRUE;
        altered := _pgdyno.alteration_in(next.sql);
        EXIT WHEN (lower(altered.opening) = lower(p_altered.opening) AND altered.table_name = p_altered.table_name
                   AND _pgdyno.retyped_columns(altered) IS NOT NULL AND NOT converted && _pgdyno.names_in(next.sql))
                  IS NOT TRUE;
        converted := converted || _pgdyno.retyped_columns(altered);
        actions := actions || altered.actions;
        merged := merged || next;
    END LOOP;
    IF cardinality(merged) = 1 OR p_done IS NULL THEN
        RETURN false;
    END IF;
    PERFORM _pgdyno.add_safe_step(p_first, _pgdyno.patiently(
        p_done, p_altered.opening || ' ' || _pgdyno.as_sql(array_to_string(actions, ', ')),
        _pgdyno.is_first_to_lock(p_first)), p_first.blocks, true, false);
    PERFORM _pgdyno.add_safe_step(each, NULL, 'nothing', false, false) FROM unnest(merged[2:]) each;
    RETURN true;
END $$;

-- Gives a statement its safe form, or returns why it has none. p_rules are its table's after it, and p_before those
-- that earlier statements have changed.
CREATE FUNCTION _pgdyno.add_safe_form(p_statement _pgdyno.statement, p_table _pgdyno.table_facts,
                                      p_rules _pgdyno.table_rules, p_before _pgdyno.table_rules)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    altered _pgdyno.alteration := CASE p_statement.command WHEN 'ALTER TABLE'
        THEN _pgdyno.alteration_in(p_statement.sql) END;
BEGIN
    IF 'rows' = ANY (p_statement.work) AND NOT 'rewrite' = ANY (p_statement.work) THEN
        RETURN 'Change the rows in batches, each with a commit of its own.';
    ELSIF altered.opening IS NULL OR p_rules.columns IS NULL THEN
        RETURN 'Run it when the table can be spared for that long.';
    ELSIF EXISTS (SELECT FROM unnest(p_table.columns) old JOIN unnest(p_rules.columns) now ON number = position
                  WHERE old.is_unchecked AND now.is_required) THEN
        RETURN 'The column has a NOT NULL constraint that is not valid yet. Run VALIDATE CONSTRAINT on that first.';
    ELSIF p_statement.is_reshaped THEN
        -- A primary key looks for NULLs when it takes the index over.
        PERFORM _pgdyno.add_not_null(p_statement, altered, now.name)
        FROM unnest(p_rules.columns) now
        LEFT JOIN unnest(p_before.columns) earlier USING (number)
        LEFT JOIN unnest(p_table.columns) old ON position = number
        WHERE now.is_required AND coalesce(earlier.is_required, old.is_required) IS NOT TRUE;
    ELSIF 'rewrite' = ANY (p_statement.work) THEN
        RETURN CASE WHEN _pgdyno.merge_rewrites(p_statement, altered, (
            SELECT _pgdyno.has_column_sql(altered.table_name, now.name, format(
                'atttypid = %s::regtype AND format_type(atttypid, atttypmod) LIKE %s', _pgdyno.literal(now.type),
                _pgdyno.literal('%' || coalesce(substring(now.type FROM '\(.*'), ''))))
            FROM unnest(p_rules.columns) now JOIN unnest(p_table.columns) old ON position = number
            WHERE now.name = ANY (_pgdyno.retyped_columns(altered)) AND now.type <> old.type AND now.type !~ '^\w+\.'
              AND (now.type ~ '\(' OR old.type !~ '\(') AND number NOT IN (SELECT number FROM unnest(p_before.columns))
            LIMIT 1))
            THEN 'Its script has one rewrite for several.'
            ELSE 'A rewrite has none. Add a new column, fill it in batches, and then switch to it.' END;
    ELSIF p_statement.work <> '{scan}' THEN
        RETURN 'Give the index or the constraint a statement of its own.';
    ELSIF (p_table.source).is_partitioned AND p_statement.sql ~* '\mforeign\s+key\M'
          AND (_pgdyno.real_server(p_statement.sweep_id)).version_num < 180000 THEN
        RETURN 'Before PostgreSQL 18, add the foreign key to each partition first.';
    ELSE
        RETURN _pgdyno.add_validations(p_statement, altered, ARRAY(
            SELECT bare_name FROM unnest(p_rules.constraints) WHERE keys IS NULL
            EXCEPT SELECT bare_name FROM unnest(p_before.constraints)));
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.plan_safe_forms(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    next    record;
    way_out text;
BEGIN
    FOR next IN
        WITH seen AS MATERIALIZED (
            SELECT position, origin, name, rules, lag(rules) OVER (PARTITION BY oid ORDER BY position) AS before
            FROM unnest(p_facts.observations) observed, unnest(observed.tables) WHERE (rules).columns IS NOT NULL)
        SELECT statement, own.*
        FROM _pgdyno.statement LEFT JOIN LATERAL (
            SELECT each AS facts, rules, before FROM seen
            JOIN unnest(p_tables) each ON (each.source).table_name = origin
            WHERE seen.position = statement.position AND command = 'ALTER TABLE'
              AND _pgdyno.bare_name(seen.name) = _pgdyno.bare_name((_pgdyno.alteration_in(sql)).table_name)
              LIMIT 1) own ON true
        WHERE sweep_id = p_sweep.id AND needs_timing AND NOT is_only_tried
          AND (own_blocks <> 'nothing' OR may_scan AND blocks <> 'nothing' OR is_reshaped)
        ORDER BY position
    LOOP
        CONTINUE WHEN _pgdyno.has_safe_form(next.statement);
        way_out := _pgdyno.add_safe_form(next.statement, next.facts, next.rules, next.before);
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'no_concurrent_form',
            format('There is no form of %s that lets writes go on.', _pgdyno.place_of(next.statement)), way_out)
        WHERE way_out IS NOT NULL;
    END LOOP;
    UPDATE _pgdyno.statement SET needs_timing = false
    WHERE sweep_id = p_sweep.id AND is_reshaped AND NOT _pgdyno.has_safe_form(statement);
END $$;
