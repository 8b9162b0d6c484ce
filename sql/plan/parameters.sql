-- Where each parameter of a query gets its values from. Its role says how:
--
--   value         from a row's column, or expression, that it is compared with
--   bound         the same, at one end of a range
--   upper bound   a value a hundredth of the rows above the lower bound
--   list          an array of those of several rows
--   several       the same without the array, for a list that pg_stat_statements has cut short
--   assigned      one of the values that the column of an UPDATE's SET has
--   kept          the row's own value, where another row's would break a unique index
--   inserted      from one of the table's last rows
--   held vector   from the rows that are held out for a recall

-- Those in a condition as a plan prints it, which has parentheses around each.
CREATE FUNCTION _pgdyno.comparisons_in(p_condition text) RETURNS TABLE (left_side text, operator text, right_side text)
LANGUAGE sql IMMUTABLE AS $fn$
    WITH tokens AS MATERIALIZED (
        SELECT token, place, sum((token IN ('(', '['))::int - (token IN (')', ']'))::int) OVER (ORDER BY place) AS depth
        FROM regexp_matches(p_condition, $re$'(?:[^']|'')*'|"(?:[^"]|"")*"| [-+*/<>=~!@#%^&|?]+ |[\w$]+|.$re$, 'g')
            WITH ORDINALITY found (parts, place), unnest(parts) token)
    SELECT (SELECT string_agg(token, '' ORDER BY place) FROM tokens WHERE place > opening AND place < own.place),
           btrim(own.token),
           (SELECT string_agg(token, '' ORDER BY place) FROM tokens WHERE place > own.place AND place < closing)
    FROM tokens own,
         LATERAL (SELECT coalesce(max(place), 0) + 1 AS opening FROM tokens
                  WHERE place < own.place AND depth < own.depth) before,
         LATERAL (SELECT min(place) AS closing FROM tokens WHERE place > own.place AND depth < own.depth) after
    WHERE own.token ~ '^ (=|<>|[<>]=?|@>|<@|&&|%|<[-=#+]>) $'
$fn$;

-- The items of ROW(...), or else the expression itself.
CREATE FUNCTION _pgdyno.row_items(p_expression text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_expression LIKE 'ROW(%' THEN (_pgdyno.index_parts(p_expression, false)).keys
                ELSE ARRAY[p_expression] END
$$;

-- A parameter may be compared with several columns, and then has a row for each.
CREATE FUNCTION _pgdyno.compared_parameters(p_query _pgdyno.query_facts)
RETURNS TABLE (number int, role text, is_upper boolean, excludes_row boolean, table_name text, alias text,
               expression text, row_offset int)
LANGUAGE sql IMMUTABLE AS $fn$
    WITH sides AS (
        SELECT operator, is_right, item, place, _pgdyno.row_items(other) AS columns,
               -- Without its casts and parentheses.
               regexp_replace(item, '::[\w". ]+(\([\d,]+\))?[\w ]*(\[\])?|[()]', '', 'g') AS bare
        FROM unnest(p_query.conditions) condition, _pgdyno.comparisons_in(condition),
             LATERAL (VALUES (right_side, left_side, true), (left_side, right_side, false)) each (own, other, is_right),
             unnest(_pgdyno.row_items(own)) WITH ORDINALITY items (item, place)),
    compared AS (
        SELECT *, columns[place] AS expression, ARRAY(
                   SELECT DISTINCT _pgdyno.unquoted(used[1])
                   FROM regexp_matches(columns[place],
                       $re$'(?:[^']|'')*'|::[\w".]+|("(?:[^"]|"")*"|\w+)\.(?:"(?:[^"]|"")*"|\w+\M)(?!\()$re$, 'g') used
                   WHERE used[1] IS NOT NULL) AS aliases
        FROM sides
        WHERE bare ~ '^(ANY |ALL |lower|upper)?(\$\d{3,}|ARRAY\[\$\d{3,}(, \$\d{3,})*\])$'
          AND columns[place] !~ '\$\d|(Sub|Init)Plan')
    SELECT found[1]::int - 100,
           CASE WHEN bare ~ '^(ANY|ALL) \$' THEN 'list' WHEN operator ~ '^[<>]=?$' THEN 'bound' ELSE 'value' END,
           (operator LIKE '<%') = is_right, operator IN ('<>', '<', '>'), table_name, alias,
           CASE WHEN bare LIKE 'ARRAY%' OR expression ~ '^(ANY|ALL) '
                THEN format('(%s)[1]', regexp_replace(expression, '^(ANY|ALL) ', '')) ELSE expression END,
           (ordinality - 1)::int
    FROM compared JOIN unnest(p_query.scanned_tables) ON aliases = ARRAY[alias],
         regexp_matches(bare, '\$(\d+)', 'g') WITH ORDINALITY listed (found, ordinality)
    -- These also stand between values of two types, and % is the remainder too.
    WHERE CASE WHEN operator = '%' THEN p_query.parameter_types[found[1]::int - 100] = 'text'
               WHEN operator IN ('@>', '<@') AND bare NOT LIKE 'ARRAY%'
                   THEN p_query.parameter_types[found[1]::int - 100] ~ '(\[\]|range|jsonb|hstore|ltree)$'
               ELSE true END
$fn$;

-- Those that are all that an UPDATE's SET or an INSERT's VALUES gives a column. A plan does not name those columns.
CREATE FUNCTION _pgdyno.written_parameters(p_text text, p_query _pgdyno.query_facts)
RETURNS TABLE (number int, role text, column_name text, row_offset int) LANGUAGE sql AS $$
    WITH words AS MATERIALIZED (
        SELECT token, place, lag(token) OVER in_order AS last, lag(token, 2) OVER in_order AS before_last,
               lower(lag(token, 3) OVER in_order) AS third_last,
               lower(coalesce(lead(token) OVER in_order, ')')) AS next,
               sum((token IN ('(', '['))::int - (token IN (')', ']'))::int) OVER in_order AS depth,
               bool_or(lower(token) = 'set') OVER in_order AS follows_set,
               bool_or(lower(token) = 'values') OVER in_order AS follows_values
        FROM unnest(_pgdyno.query_tokens(p_text)) WITH ORDINALITY listed (token, place)
        WHERE token <> ' ' WINDOW in_order AS (ORDER BY place)),
    keyword AS (
        SELECT * FROM words WHERE lower(token) = 'values' AND p_query.command = 'INSERT' ORDER BY place LIMIT 1),
    columns AS (
        SELECT coalesce(array_agg(_pgdyno.unquoted(own.token) ORDER BY own.place), p_query.written_columns) AS names
        FROM keyword JOIN words own ON own.place < keyword.place AND own.token NOT IN (',', ')')
        WHERE keyword.last = ')'
          AND own.place > (SELECT max(place) FROM words WHERE token = '(' AND place < keyword.place)),
    items AS (
        SELECT own.*, own.depth - keyword.depth AS level,
               count(*) FILTER (WHERE own.token = '(' AND own.depth = keyword.depth + 1) OVER in_order AS row_number,
               bool_or(own.depth <= keyword.depth AND own.token NOT IN (',', ')')) OVER in_order AS is_past
        FROM keyword JOIN words own ON own.place > keyword.place WINDOW in_order AS (ORDER BY own.place)),
    numbered AS (
        SELECT *,
               count(*) FILTER (WHERE token = ',' AND level = 1) OVER (PARTITION BY row_number ORDER BY place) AS commas
        FROM items WHERE NOT is_past)
    SELECT _pgdyno.parameter_number(token), 'inserted', names[commas + 1], (row_number - 1)::int
    FROM numbered, columns WHERE level = 1 AND last IN ('(', ',') AND next IN (',', ')', ':')
    UNION ALL
    SELECT _pgdyno.parameter_number(token), 'assigned', _pgdyno.unquoted(before_last), 0
    FROM words WHERE follows_set AND last = '=' AND third_last IN ('set', ',')
      AND next IN (',', ')', ':', 'from', 'where', 'returning', 'when')
$$;

-- p_table is that of the index. Its rows come first, since a sample has only some of those that others point to.
CREATE FUNCTION _pgdyno.parameters_of(p_sweep _pgdyno.sweep, p_number int, p_query _pgdyno.query_facts, p_table text)
RETURNS SETOF _pgdyno.parameter LANGUAGE sql AS $$
    WITH chosen AS (
        SELECT DISTINCT ON (number) * FROM _pgdyno.compared_parameters(p_query)
        ORDER BY number, table_name <> p_table, alias, expression),
    compared AS (
        SELECT *, role = 'bound' AND EXISTS (
                   SELECT FROM chosen other WHERE other.role = 'bound' AND other.is_upper <> chosen.is_upper
                     AND other.expression = chosen.expression) AS is_range
        FROM chosen),
    sources (rank, number, role, table_name, alias, expression, row_offset) AS (
        SELECT 1, number::int, 'held vector', NULL, 'held', NULL, 0
        FROM unnest(p_query.parameter_types) WITH ORDINALITY typed (type, number)
        WHERE p_sweep.recall IS NOT NULL AND type ~ '\m(vector|halfvec)$'
        UNION ALL
        SELECT 2, number, CASE
                   WHEN p_sweep.queries[p_number] ~ format('\$%s\s*/\*, \.\.\. \*/', number) THEN 'several'
                   WHEN is_range AND is_upper THEN 'upper bound' ELSE role END,
               -- With its own value, such a comparison would rule out the row that the others find.
               table_name, alias, expression, row_offset + (excludes_row AND NOT is_range)::int
        FROM compared
        UNION ALL
        SELECT 3, written.number, 'kept', table_name, alias, format('%I.%I', alias, column_name), 0
        FROM _pgdyno.written_parameters(p_sweep.queries[p_number], p_query) written
        JOIN compared ON table_name = p_query.written_table
        WHERE written.role = 'assigned' AND column_name = ANY (p_query.unique_columns)
        UNION ALL
        SELECT 4, number, role, p_query.written_table, alias, format('%I.%I', alias, column_name), row_offset
        FROM _pgdyno.written_parameters(p_sweep.queries[p_number], p_query),
             concat('pgdyno_', role, CASE role WHEN 'assigned' THEN number END) alias
        WHERE column_name = ANY (p_query.written_columns))
    SELECT DISTINCT ON (number) number, p_query.parameter_types[number], role, nullif(table_name, p_table), alias,
           expression, row_offset
    FROM unnest(_pgdyno.parameter_numbers(p_sweep.queries[p_number])) number LEFT JOIN sources USING (number)
    ORDER BY number, rank
$$;

CREATE FUNCTION _pgdyno.list_parameters(p_numbers int[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT string_agg('$' || number, ', ' ORDER BY number) FROM unnest(p_numbers) number $$;

-- Whether an UPDATE may leave a row as it is the second time, as SET state = 'done' does. It surely does not if it
-- assigns only parameters, the time, and sums.
CREATE FUNCTION _pgdyno.may_be_idempotent(p_query text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM regexp_split_to_table(
            substring(array_to_string(_pgdyno.query_tokens(p_query), '') || ' where'
                      FROM '(?i)^.*?\mset (.*?) (?:from|where|returning)\M'), ',') assignment
        WHERE assignment !~* '= ?(\$\d+|now\(\)|(current|clock|statement)_timestamp|[\w".]+ ?[-+] ?[1-9])')
$$;
