-- The reader of CREATE INDEX statements. It finds where the head ends and makes sure that nothing
-- follows the statement; the rest is for the target's own parser to judge.

-- The tokens of a single statement, without its closing semicolon.
CREATE FUNCTION _pgdyno.statement_tokens(p_argument text, p_sql text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    tokens text[] := _pgdyno.tokens(p_argument, p_sql);
    last   int := cardinality(tokens);
BEGIN
    WHILE tokens[last] IN (' ', ';') LOOP
        last := last - 1;
    END LOOP;
    tokens := tokens[:last];
    IF ';' = ANY (tokens) THEN
        PERFORM _pgdyno.refuse(
            format('%s holds a second statement: %s', p_argument,
                   left(btrim(array_to_string(tokens[array_position(tokens, ';') + 1:], '')), 60)),
            format('Give the one %s alone, without BEGIN, SET, COMMIT or anything else.',
                   CASE WHEN p_argument LIKE 'query%' THEN 'query' ELSE 'index' END));
    END IF;
    RETURN tokens;
END $$;

-- CREATE [UNIQUE] INDEX [CONCURRENTLY] [[IF NOT EXISTS] name] ON [ONLY] table [*] clause
CREATE FUNCTION _pgdyno.read_ddl(p_ddl text, p_argument text DEFAULT 'ddl') RETURNS _pgdyno.index_statement
LANGUAGE plpgsql STRICT AS $$
DECLARE
    a_name constant text := '^(?:[a-z_]|"..|[^\x01-\x7f])';
    tokens   text[] := _pgdyno.statement_tokens(p_argument, p_ddl);
    whole    text := array_to_string(tokens, '');
    words    text[]; -- the tokens that are not blank, in lower case
    places   int[];  -- where each stands among the tokens
    at       int := 2;
    is_valid boolean;
    parts    _pgdyno.index_statement;
BEGIN
    SELECT array_agg(lower(token COLLATE "C") ORDER BY place), array_agg(place::int ORDER BY place)
    INTO words, places
    FROM unnest(tokens) WITH ORDINALITY listed (token, place) WHERE token <> ' ';

    parts.is_unique := words[at] = 'unique';
    at := at + parts.is_unique::int;
    is_valid := words[1] = 'create' AND words[at] = 'index';
    parts.is_concurrent := words[at + 1] = 'concurrently';
    at := at + 1 + parts.is_concurrent::int;
    IF words[at:at + 2] = '{if,not,exists}' THEN
        at := at + 3;
        is_valid := is_valid AND words[at] <> 'on';
    END IF;
    IF words[at] <> 'on' AND words[at] ~ a_name THEN
        parts.index_name := (parse_ident(tokens[places[at]]))[1];
        at := at + 1;
    END IF;
    is_valid := is_valid AND words[at] = 'on';
    parts.is_only := words[at + 1] = 'only';
    at := at + 1 + parts.is_only::int;
    -- A database, a schema and the table, at the most.
    FOR part IN 1..3 LOOP
        is_valid := is_valid AND words[at] ~ a_name;
        parts.table_name := concat_ws('.', parts.table_name, tokens[places[at]]);
        EXIT WHEN words[at + 1] IS DISTINCT FROM '.' OR part = 3;
        at := at + 2;
    END LOOP;
    at := at + 1 + (words[at + 1] = '*')::int;

    IF (is_valid AND words[at] IN ('using', '(')) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(format('%s is not a CREATE INDEX statement: %s', p_argument, left(whole, 80)),
            'Write it like CREATE INDEX name ON orders (customer_id). An index''s name takes no schema.');
    END IF;
    parts.clause := array_to_string(tokens[places[at]:], '');
    RETURN parts;
END $$;

-- The statement for a definition such as 'hash (id)', '(id, name)' or 'UNIQUE btree (id)'.
CREATE FUNCTION _pgdyno.ddl_of_definition(p_definition text) RETURNS text
LANGUAGE plpgsql STRICT AS $$
DECLARE
    whole text := array_to_string(_pgdyno.statement_tokens('definition', p_definition), '');
    head  text[] := regexp_match(split_part(whole, '(', 1), '^(unique\M ?)?(?:using )?(\w+)? ?$', 'i');
BEGIN
    IF head IS NULL OR strpos(whole, '(') = 0 THEN
        PERFORM _pgdyno.refuse(format('definition "%s" does not describe an index', left(p_definition, 80)),
            concat('Give the method and the columns, such as btree (id).',
                   CASE WHEN whole ILIKE 'create%' THEN ' A whole CREATE INDEX statement belongs in ddl.' END));
    END IF;
    RETURN format('CREATE %sINDEX ON your_table %s%s', CASE WHEN head[1] IS NOT NULL THEN 'UNIQUE ' END,
                  'USING ' || head[2] || ' ', substr(whole, strpos(whole, '(')));
END $$;

-- Never ON ONLY: on a partitioned table the work is in the leaves.
CREATE FUNCTION _pgdyno.create_index(
    p_unique boolean, p_concurrent boolean, p_name text, p_table text, p_clause text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT concat_ws(' ', 'CREATE', CASE WHEN p_unique THEN 'UNIQUE' END, 'INDEX',
                     CASE WHEN p_concurrent THEN 'CONCURRENTLY' END, quote_ident(p_name), 'ON', p_table, p_clause)
$$;

-- A whole statement, or a definition.
CREATE FUNCTION _pgdyno.read_alternative(p_text text) RETURNS _pgdyno.index_statement
LANGUAGE plpgsql AS $$
DECLARE
    parts _pgdyno.index_statement;
BEGIN
    IF lower((_pgdyno.statement_tokens('alternative', p_text))[1]) = 'create' THEN
        RETURN _pgdyno.read_ddl(p_text, 'alternative');
    END IF;
    parts := _pgdyno.read_ddl(_pgdyno.ddl_of_definition(p_text), 'alternative');
    parts.table_name := NULL;
    RETURN parts;
END $$;

-- NULL for the default one.
CREATE FUNCTION _pgdyno.method_in(p_clause text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.unquoted(substring(p_clause FROM '(?i)^using ?("[^"]+"|\w+)')) $$;

-- The clause with these options in its WITH, in place of any of the same names.
CREATE FUNCTION _pgdyno.with_options(p_clause text, p_options _pgdyno.setting[]) RETURNS text
LANGUAGE sql AS $$
    WITH nested AS (
        SELECT token, place, sum((token = '(')::int - (token = ')')::int) OVER (ORDER BY place) AS depth
        FROM unnest(_pgdyno.tokens('ddl', p_clause)) WITH ORDINALITY listed (token, place)),
    parted AS (
        SELECT *, max(CASE WHEN depth = 0 AND lower(token) = 'with' THEN 1
                           WHEN depth = 0 AND lower(token) IN ('tablespace', 'where') THEN 2 ELSE 0 END)
                      OVER (ORDER BY place) AS part,
               count(*) FILTER (WHERE token = ',') OVER (ORDER BY place) AS commas
        FROM nested),
    written AS (
        SELECT btrim(string_agg(token, '' ORDER BY place)) AS option, commas FROM parted
        WHERE part = 1 AND depth > 0 AND token NOT IN ('(', ',') GROUP BY commas)
    SELECT concat_ws(' ',
        (SELECT rtrim(string_agg(token, '' ORDER BY place)) FROM parted WHERE part = 0),
        format('WITH (%s)', array_to_string(
            ARRAY(SELECT option FROM written
                  WHERE lower(substring(option FROM '\w+')) NOT IN (SELECT name FROM unnest(p_options)) ORDER BY commas)
            || ARRAY(SELECT format('%I = %L', name, value) FROM unnest(p_options)), ', ')),
        (SELECT string_agg(token, '' ORDER BY place) FROM parted WHERE part = 2))
$$;
