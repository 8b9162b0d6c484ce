-- A rule or an index is about the table as a migration's statements so far leave it, while the search and the census
-- read it as it is today. So each column that they add, rename or convert has an expression on today's columns.

CREATE FUNCTION _pgdyno.todays_table(p_server _pgdyno.server, p_oid oid, p_table _pgdyno.table_facts)
RETURNS _pgdyno.migrated_table LANGUAGE sql STABLE AS $$
    SELECT p_oid, p_table, _pgdyno.searched_table_of(p_server, p_table),
           ARRAY(SELECT ROW(position, name, type, quote_ident(name), is_required, false, true, NULL)
                        ::_pgdyno.migrated_column
                 FROM unnest(p_table.columns) ORDER BY position),
           _pgdyno.allows_own_functions(p_table)
$$;

-- Why the rows that a statement meets in some columns are not those of today, or NULL. New rows can give a foreign key
-- what it points to, but mend nothing else.
CREATE FUNCTION _pgdyno.why_rows_change(
    p_statement _pgdyno.statement, p_table _pgdyno.searched_table, p_columns int[], p_counts_new_rows boolean)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('%s may change them first', _pgdyno.place_of(earlier))
    FROM _pgdyno.statement earlier
    LEFT JOIN _pgdyno.reach
        ON (reach.sweep_id, reach.position, table_name) = (earlier.sweep_id, earlier.position, p_table.name)
    WHERE earlier.sweep_id = p_statement.sweep_id AND earlier.position <= p_statement.position AND CASE
        WHEN is_opaque AND command IS NULL OR command = 'TRUNCATE TABLE' AND role IS NOT NULL THEN true
        WHEN command = 'ALTER TYPE' THEN sql ~* '\mrename\s+value\M'
        -- It takes a partition's rows away, or brings some.
        WHEN p_table.rows NOT LIKE 'ONLY %' AND earlier.position < p_statement.position AND p_table.name = ANY (tables)
         AND (command = 'DROP TABLE' OR sql ~* '\m(at|de)tach\s+partition\M') THEN true
        WHEN role IS NULL OR role <> 'written' AND (role <> 'rewritten' OR command <> 'DO') THEN false
        WHEN command = 'INSERT' AND NOT is_opaque AND sql !~* '\m(update|delete)\M' THEN p_counts_new_rows
        WHEN command = 'UPDATE' AND NOT is_opaque AND sql ~* '^update\M' THEN named_columns && p_columns
        ELSE true END
    ORDER BY earlier.position LIMIT 1
$$;

-- The columns that the values of these may come from: all, if one is generated or converted.
CREATE FUNCTION _pgdyno.columns_behind(p_table _pgdyno.migrated_table, p_numbers int[]) RETURNS int[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN EXISTS (SELECT FROM unnest((p_table.facts).columns)
                             WHERE is_generated AND position = ANY (p_numbers))
                  OR EXISTS (SELECT FROM unnest(p_table.columns)
                             WHERE number = ANY (p_numbers) AND NOT is_new AND keeps_values IS NOT TRUE)
                THEN ARRAY(SELECT number FROM unnest(p_table.columns)) ELSE p_numbers END
$$;

CREATE FUNCTION _pgdyno.in_todays_columns(p_sql text, p_columns _pgdyno.migrated_column[]) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN NOT EXISTS (SELECT FROM unnest(p_columns) WHERE expression <> quote_ident(name)) THEN p_sql ELSE (
        SELECT string_agg(CASE WHEN next IS DISTINCT FROM '(' AND previous !~ '^[:.]+$'
                               THEN coalesce(expression, lexeme) ELSE lexeme END, '' ORDER BY place)
        FROM (SELECT *, lag(lexeme, 1, '') OVER own AS previous, lead(lexeme) OVER own AS next
              FROM unnest((_pgdyno.lexemes(p_sql)).lexemes) WITH ORDINALITY listed (lexeme, place)
              WINDOW own AS (ORDER BY place)) lexemes
        LEFT JOIN unnest(p_columns) ON (_pgdyno.is_word(lexeme) OR lexeme LIKE '"%')
            AND name = _pgdyno.unquoted(lexeme))
    END
$$;

CREATE FUNCTION _pgdyno.rule_for_today(p_rule _pgdyno.row_check, p_columns _pgdyno.migrated_column[])
RETURNS _pgdyno.row_check LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    p_rule.condition := _pgdyno.in_todays_columns(p_rule.condition, p_columns);
    p_rule.keys := (SELECT array_agg(_pgdyno.in_todays_columns(key, p_columns)) FROM unnest(p_rule.keys) key);
    RETURN p_rule;
END $$;

-- What an ALTER TABLE has after USING for a column, or NULL.
CREATE FUNCTION _pgdyno.conversion_in(p_sql text, p_column text) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.as_sql(parts[2])
    FROM regexp_split_to_table(_pgdyno.outline_of(p_sql), ' , ') action,
         regexp_match(action, '(?i)(?:^| )alter (?:column )?(\S+) (?:set data )?type .* using (.*)$') parts
    WHERE _pgdyno.unquoted(_pgdyno.as_sql(parts[1])) = p_column LIMIT 1
$$;

CREATE FUNCTION _pgdyno.always_converts(p_from text, p_to text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_to IN (p_from, 'text', 'character varying')
        OR array_position(widening, p_from) < array_position(widening, p_to)
        OR p_from ~ '^(date|timestamp)' AND p_to ~ '^(date|timestamp)'
        OR substring(p_from FROM '^character varying\((\d+)\)$')::int
           <= substring(p_to FROM '^character varying\((\d+)\)$')::int
    FROM CAST('{smallint, integer, bigint, numeric}' AS text[]) widening
$$;

-- Whether a value is a column as it is, or with nothing but casts after it.
CREATE FUNCTION _pgdyno.only_casts(p_value text, p_column text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT starts_with(p_value, p_column) AND substr(p_value, length(p_column) + 1) ~ '^\s*(::\s*[\w". ]+)*$'
$$;

CREATE FUNCTION _pgdyno.length_limit(p_type text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT substring(p_type FROM '^character(?: varying)?\((\d+)\)$') $$;

-- A cast pads and trims spaces as storing does, but would also cut a string that storing refuses. A new enum is not on
-- the source yet.
CREATE FUNCTION _pgdyno.as_stored(p_value text, p_column _pgdyno.described_column) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_column.labels IS NOT NULL THEN format('CAST(%s AS text)', p_value)
        WHEN p_column.type !~ '^character' THEN exact
        WHEN longest IS NULL THEN uncut
        ELSE format('(CASE WHEN length(rtrim(%s)) > %s THEN %1$s ELSE %3$s END)', uncut, longest, exact) END
    FROM format('CAST(%s AS %s)', p_value, p_column.type) exact,
         format('CAST(%s AS %s)', p_value, _pgdyno.of_any_length(p_column.type)) uncut,
         _pgdyno.length_limit(p_column.type) longest
$$;

-- The rule that a value can be stored in a column's new type.
CREATE FUNCTION _pgdyno.rule_of_conversion(p_server _pgdyno.server, p_old _pgdyno.migrated_column, p_value text,
                                           p_new _pgdyno.described_column)
RETURNS _pgdyno.row_check LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    words    text := format('the conversion of %I to %s', p_new.name, p_new.type);
    longest  text := _pgdyno.length_limit(p_new.type);
    casts    text := btrim(substr(p_value, length(p_old.expression) + 1));
    is_plain boolean := _pgdyno.only_casts(p_value, p_old.expression);
    rule     _pgdyno.row_check;
BEGIN
    IF longest IS NOT NULL THEN
        RETURN _pgdyno.new_rule('check', words, format('length(rtrim((%s)::text)) > %s', p_value, longest));
    ELSIF p_new.labels IS NOT NULL AND is_plain THEN
        RETURN _pgdyno.new_rule('check', words, format('(%s)::text <> ALL (%L)', p_old.expression, p_new.labels));
    END IF;
    rule := _pgdyno.new_rule('error', words, _pgdyno.computing(format('CAST(%s AS %s)', p_value, p_new.type)));
    IF is_plain AND p_server.version_num >= 160000
       AND (p_old.type ~ '^(text|character)' OR p_old.type ~ '^(bigint|integer)$' AND p_new.type ~ 'int') THEN
        rule.finder := format('NOT pg_input_is_valid((%s)::text, %L)', p_old.expression, p_new.type);
        -- With one cast, to the new type, that is the whole rule, and no row needs to raise an error.
        IF p_new.type ~ '^(smallint|integer|bigint|uuid|jsonb?|boolean)$'
           AND lower(casts) IN ('', '::' || p_new.type, CASE p_new.type WHEN 'integer' THEN '::int' END) THEN
            rule := _pgdyno.new_rule('check', words, rule.finder);
        END IF;
    END IF;
    RETURN rule;
END $$;

CREATE FUNCTION _pgdyno.migrated(
    p_statement _pgdyno.statement, p_columns _pgdyno.migrated_column[], p_old _pgdyno.migrated_column,
    p_new _pgdyno.described_column)
RETURNS _pgdyno.migrated_column LANGUAGE plpgsql AS $$
DECLARE
    written  text := CASE WHEN p_statement.sql ~* '^alter\M.*\musing\M'
                          THEN _pgdyno.conversion_in(p_statement.sql, p_new.name) END;
    value    text := regexp_replace(_pgdyno.in_todays_columns(written, p_columns), '^\(([^()]*)\)\s*$', '\1');
    migrated _pgdyno.migrated_column := p_old;
BEGIN
    migrated.rule := NULL;
    migrated.name := p_new.name;
    migrated.type := p_new.type;
    migrated.is_required := p_new.is_required;
    IF p_old.number IS NULL THEN
        migrated.number := p_new.number;
        migrated.is_new := p_new.generation IS NULL;
        migrated.expression := CASE
            WHEN p_new.generation IS NOT NULL
                THEN _pgdyno.as_stored(_pgdyno.in_todays_columns(p_new.generation, p_columns), p_new)
            WHEN p_new.is_constant THEN _pgdyno.as_stored(quote_nullable(p_new.value), p_new) END;
        IF p_new.generation IS NOT NULL THEN
            migrated.rule := _pgdyno.new_rule('error', format('the expression of %I', p_new.name),
                                              _pgdyno.computing(migrated.expression));
        END IF;
    ELSIF p_new.name IS NOT NULL AND (p_new.type <> p_old.type OR value IS NOT NULL) THEN
        migrated.keeps_values := p_old.keeps_values AND _pgdyno.always_converts(p_old.type, p_new.type) IS TRUE
            AND (value IS NULL OR lower(replace(value, ' ', '')) = lower(replace(
                     p_old.expression || '::' || p_new.type, ' ', '')))
            AND p_statement.command = 'ALTER TABLE';
        migrated.is_new := p_old.is_new AND value IS NULL;
        value := coalesce(value, p_old.expression);
        IF NOT migrated.keeps_values THEN
            migrated.rule := _pgdyno.rule_of_conversion(_pgdyno.real_server(p_statement.sweep_id), p_old, value, p_new);
        END IF;
        migrated.expression := CASE
            WHEN p_statement.command <> 'ALTER TABLE' OR p_old.expression IS NULL THEN NULL
            WHEN p_new.labels IS NULL THEN _pgdyno.as_stored(value, p_new)
            WHEN _pgdyno.only_casts(value, p_old.expression) THEN _pgdyno.as_stored(p_old.expression, p_new)
        END;
    END IF;
    RETURN migrated;
END $$;

-- A conversion sees the columns as they were before its statement, and a new column sees those added ahead of it.
CREATE FUNCTION _pgdyno.columns_after(
    p_statement _pgdyno.statement, p_before _pgdyno.migrated_column[], p_changed _pgdyno.described_column[])
RETURNS _pgdyno.migrated_column[] LANGUAGE plpgsql AS $$
DECLARE
    columns _pgdyno.migrated_column[] := p_before;
    new     _pgdyno.described_column;
    old     _pgdyno.migrated_column;
BEGIN
    FOREACH new IN ARRAY p_changed LOOP
        old := p_before[new.number];
        columns[new.number] := _pgdyno.migrated(
            p_statement, CASE WHEN old.number IS NULL THEN columns ELSE p_before END, old, new);
    END LOOP;
    RETURN columns;
END $$;

-- A table as the builds on its copy find it.
CREATE FUNCTION _pgdyno.table_at_builds(
    p_sweep_id bigint, p_server _pgdyno.server, p_table _pgdyno.table_facts, p_seen _pgdyno.observed_statement[])
RETURNS _pgdyno.migrated_table LANGUAGE plpgsql AS $$
DECLARE
    migrated _pgdyno.migrated_table := _pgdyno.todays_table(p_server, NULL, p_table);
    next     record;
BEGIN
    FOR next IN
        SELECT statement, (use.rules).columns
        FROM unnest(p_seen) seen JOIN _pgdyno.statement USING (position), unnest(seen.tables) use
        WHERE sweep_id = p_sweep_id AND use.origin = (p_table.source).table_name
          AND position <= (SELECT min(position) FROM _pgdyno.builds_on(p_sweep_id, p_table))
          AND (use.rules).columns IS NOT NULL AND (seen.error).code IS NULL
        ORDER BY position
    LOOP
        migrated.columns := _pgdyno.columns_after(next.statement, migrated.columns, next.columns);
    END LOOP;
    RETURN migrated;
END $$;
