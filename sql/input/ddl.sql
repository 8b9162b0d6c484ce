-- The reader of CREATE INDEX statements. It finds where the head ends and makes sure that nothing
-- follows the statement; the rest is for the target's own parser to judge.

-- Splits SQL as the server's lexer does. A run of blanks and comments becomes one ' '.
CREATE OR REPLACE FUNCTION _pgdyno.tokens(p_argument text, p_sql text) RETURNS text[]
LANGUAGE plpgsql AS $fn$
DECLARE
    blank    constant text := '^(?:[ \t\n\r\f\v\u00a0\ufeff]|--[^\n\r]*)+';
    letter   constant text := '[a-zA-Z_]|[^\x01-\x7f\u00a0\ufeff]';
    -- A string goes on after a line break.
    joint    constant text := $$'[ \t]*[\n\r][ \t\n\r]*'$$;
    lexeme   constant text := format(
        $$^(?:[eE]'(?:[^'\\]|\\.|''|%2$s)*'|'(?:[^']|''|%2$s)*'|"(?:[^"]|"")*"|(?:%1$s)(?:%1$s|[0-9$])*|[^'"])$$, letter, joint);
    dollars  constant text := format('^\$(?:(?:%1$s)(?:%1$s|[0-9])*)?\$', letter);
    rest     text := p_sql;
    result   text[] := '{}';
    token    text;
    tag      text;
    depth    int;
    skipping boolean;
BEGIN
    IF length(p_sql) > _pgdyno.limit_on('statement') THEN
        PERFORM _pgdyno.refuse(format('%s is %s characters long', p_argument, length(p_sql)),
                               format('Give one statement of at most %s characters.', _pgdyno.limit_on('statement')));
    END IF;
    WHILE rest <> '' LOOP
        token := substring(rest FROM blank);
        skipping := token IS NOT NULL OR rest LIKE '/*%';
        IF rest LIKE '/*%' THEN
            token := '/*';
            depth := 1;
            WHILE depth > 0 AND token IS NOT NULL LOOP
                token := token || substring(substr(rest, length(token) + 1) FROM '^.*?(?:/\*|\*/)');
                depth := depth + CASE right(token, 2) WHEN '/*' THEN 1 ELSE -1 END;
            END LOOP;
        ELSIF rest ~ dollars THEN
            tag := substring(rest FROM dollars);
            token := left(rest, nullif(strpos(substr(rest, length(tag) + 1), tag), 0) + 2 * length(tag) - 1);
        ELSIF NOT skipping THEN
            token := substring(rest FROM lexeme);
        END IF;
        IF token IS NULL THEN
            PERFORM _pgdyno.refuse(format('%s has a quote or a comment that is never closed, at: %s', p_argument, left(rest, 40)),
                                   'Close it.');
        ELSIF NOT skipping THEN
            result := result || token;
        ELSIF result[cardinality(result)] <> ' ' THEN
            result := result || ' '::text;
        END IF;
        rest := substr(rest, length(token) + 1);
    END LOOP;
    RETURN result;
END $fn$;

-- The tokens of a single statement, without its closing semicolon.
CREATE OR REPLACE FUNCTION _pgdyno.statement_tokens(p_argument text, p_sql text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    tokens text[] := _pgdyno.tokens(p_argument, p_sql);
BEGIN
    WHILE tokens[cardinality(tokens)] IN (' ', ';') LOOP
        tokens := trim_array(tokens, 1);
    END LOOP;
    IF ';' = ANY (tokens) THEN
        PERFORM _pgdyno.refuse(
            format('%s holds a second statement: %s', p_argument,
                   left(btrim(array_to_string(tokens[array_position(tokens, ';') + 1:], '')), 60)),
            'Give the one index alone, without BEGIN, SET, COMMIT or anything else.');
    END IF;
    RETURN tokens;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.read_ddl(p_ddl text,
    OUT is_unique boolean, OUT is_concurrent boolean, OUT index_name text, OUT table_name text,
    OUT is_only boolean, OUT definition text)
LANGUAGE plpgsql AS $$
DECLARE
    tokens text[] := _pgdyno.statement_tokens('ddl', p_ddl);
    places int[];  -- of the tokens that are not blank
    words  text[];
    at     int := 2;
    name   constant text := '^(?:[a-z_]|"..|[^\x01-\x7f])';
    valid  boolean;
    statement text := array_to_string(tokens, '');
BEGIN
    SELECT array_agg(t.place::int ORDER BY t.place), array_agg(lower(t.token COLLATE "C") ORDER BY t.place) INTO places, words
    FROM unnest(tokens) WITH ORDINALITY t (token, place) WHERE t.token <> ' ';

    is_unique := words[at] = 'unique';
    at := at + is_unique::int;
    valid := words[1] = 'create' AND words[at] = 'index';
    is_concurrent := words[at + 1] = 'concurrently';
    at := at + 1 + is_concurrent::int;
    IF words[at:at + 2] = '{if,not,exists}' THEN
        at := at + 3;
        valid := valid AND words[at] <> 'on';
    END IF;
    IF words[at] <> 'on' AND words[at] ~ name THEN
        index_name := (parse_ident(tokens[places[at]]))[1];
        at := at + 1;
    END IF;
    valid := valid AND words[at] = 'on';
    is_only := words[at + 1] = 'only';
    at := at + 1 + is_only::int;
    LOOP
        valid := valid AND words[at] ~ name;
        table_name := concat_ws('.', table_name, tokens[places[at]]);
        EXIT WHEN words[at + 1] IS DISTINCT FROM '.';
        at := at + 2;
    END LOOP;
    at := at + 1 + (words[at + 1] = '*')::int;

    IF (valid AND words[at] IN ('using', '(')) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(format('ddl is not a CREATE INDEX statement: %s', left(statement, 80)),
            CASE WHEN words[1] = 'reindex' THEN 'To rehearse rebuilding an index, give its name in index (--index).'
                 WHEN statement ~* '^\S+\.sql$' THEN 'Give the text rather than the file: --ddl "$(cat FILE)".'
                 ELSE 'Give one statement, such as CREATE INDEX ON orders (customer_id). An index''s name takes no schema.' END);
    END IF;
    definition := array_to_string(tokens[places[at]:], '');
END $$;

-- The statement for a definition such as 'hash (id)', '(id, name)' or 'UNIQUE btree (id)'.
CREATE OR REPLACE FUNCTION _pgdyno.ddl_of_definition(p_definition text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    part text[] := regexp_match(array_to_string(_pgdyno.statement_tokens('definition', p_definition), ''),
                                '^(unique\M ?)?(?:using )?(\w+ ?)?(\(.*)$', 'i');
BEGIN
    IF part IS NULL THEN
        PERFORM _pgdyno.refuse(format('definition "%s" does not describe an index', left(p_definition, 80)),
            'Give the method and the columns, such as btree (id). A whole CREATE INDEX statement belongs in ddl.');
    END IF;
    RETURN format('CREATE %sINDEX ON your_table USING %s %s',
                  CASE WHEN part[1] IS NOT NULL THEN 'UNIQUE ' END, coalesce(btrim(part[2]), 'btree'), part[3]);
END $$;
