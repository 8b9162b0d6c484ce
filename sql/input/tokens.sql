-- Splits SQL as the server's lexer does, in time that grows with its length and no faster.
--
-- One pass of a pattern cuts the text into pieces: words, numbers, runs of blanks, and single characters. A second
-- pass joins the pieces that make one token. Each function here returns the last piece of the token that begins at
-- p_first, or NULL if the token is never closed.

CREATE FUNCTION _pgdyno.is_word(p_piece text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_piece ~ '^(?:[a-zA-Z_]|[^\x01-\x7f\u00a0\ufeff])' $$;

CREATE FUNCTION _pgdyno.is_blank(p_piece text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_piece ~ '^[ \t\n\r\f\v\u00a0\ufeff]' $$;

CREATE FUNCTION _pgdyno.is_blank_or_comment(p_lexeme text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.is_blank(p_lexeme) OR left(p_lexeme, 2) IN ('--', '/*') $$;

-- Comments nest.
CREATE FUNCTION _pgdyno.end_of_comment(p_pieces text[], p_first int) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    at    int := p_first;
    depth int := 0;
BEGIN
    WHILE at < cardinality(p_pieces) LOOP
        IF p_pieces[at] = '/' AND p_pieces[at + 1] = '*' THEN
            depth := depth + 1;
            at := at + 1;
        ELSIF p_pieces[at] = '*' AND p_pieces[at + 1] = '/' THEN
            depth := depth - 1;
            at := at + 1;
            IF depth = 0 THEN
                RETURN at;
            END IF;
        END IF;
        at := at + 1;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.end_of_quotes(p_pieces text[], p_first int, p_has_escapes boolean) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    quote text := p_pieces[p_first];
    at    int := p_first + 1;
BEGIN
    WHILE at <= cardinality(p_pieces) LOOP
        IF p_pieces[at] = '\' AND p_has_escapes OR p_pieces[at] = quote AND p_pieces[at + 1] = quote THEN
            at := at + 1;
        -- A string goes on after a line break.
        ELSIF p_pieces[at] = '''' AND quote = '''' AND p_pieces[at + 2] = ''''
              AND p_pieces[at + 1] ~ '^[ \t]*[\n\r][ \t\n\r]*$' THEN
            at := at + 2;
        ELSIF p_pieces[at] = quote THEN
            RETURN at;
        END IF;
        at := at + 1;
    END LOOP;
    RETURN NULL;
END $$;

-- p_tag is the word between the dollars, or NULL if there is none.
CREATE FUNCTION _pgdyno.end_of_dollars(p_pieces text[], p_first int, p_tag text) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    width int := CASE WHEN p_tag IS NULL THEN 2 ELSE 3 END;
BEGIN
    FOR at IN p_first + width .. cardinality(p_pieces) LOOP
        IF p_pieces[at] = '$' AND p_pieces[at + width - 1] = '$' AND (p_tag IS NULL OR p_pieces[at + 1] = p_tag) THEN
            RETURN at + width - 1;
        END IF;
    END LOOP;
    RETURN NULL;
END $fn$;

-- The body of a function, from BEGIN ATOMIC to its END, counts as one token: its semicolons end no statement.
CREATE FUNCTION _pgdyno.end_of_atomic(p_pieces text[], p_first int) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    at    int := p_first + 3;
    depth int := 1;
BEGIN
    WHILE at <= cardinality(p_pieces) LOOP
        IF p_pieces[at - 1] <> '.' THEN
            depth := depth + CASE lower(p_pieces[at]) WHEN 'case' THEN 1 WHEN 'end' THEN -1 ELSE 0 END;
        END IF;
        IF depth = 0 THEN
            RETURN at;
        END IF;
        at := CASE lower(p_pieces[at]) WHEN 'begin' THEN at ELSE _pgdyno.end_of_token(p_pieces, at) END + 1;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.end_of_token(p_pieces text[], p_first int) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    piece text := p_pieces[p_first];
    next  text := p_pieces[p_first + 1];
    last  int := p_first;
BEGIN
    -- A comment, or one of psql's commands.
    IF piece = '-' AND next = '-' OR piece = '\' THEN
        WHILE p_pieces[last + 1] !~ '[\n\r]' LOOP
            last := last + 1;
        END LOOP;
    ELSIF piece = '/' AND next = '*' THEN
        last := _pgdyno.end_of_comment(p_pieces, p_first);
    ELSIF piece IN ('''', '"') THEN
        last := _pgdyno.end_of_quotes(p_pieces, p_first, false);
    ELSIF piece IN ('e', 'E') AND next = '''' THEN
        last := _pgdyno.end_of_quotes(p_pieces, p_first + 1, true);
    ELSIF piece = '$' AND next = '$' THEN
        last := _pgdyno.end_of_dollars(p_pieces, p_first, NULL);
    ELSIF piece = '$' AND _pgdyno.is_word(next) AND p_pieces[p_first + 2] = '$' THEN
        last := _pgdyno.end_of_dollars(p_pieces, p_first, next);
    ELSIF lower(piece) = 'begin' AND lower(p_pieces[p_first + 2]) = 'atomic' THEN
        last := _pgdyno.end_of_atomic(p_pieces, p_first);
    ELSIF _pgdyno.is_word(piece) THEN
        -- A name may have dollars in it.
        WHILE p_pieces[last + 1] ~ '^[$0-9]' OR _pgdyno.is_word(p_pieces[last + 1]) LOOP
            last := last + 1;
        END LOOP;
    END IF;
    RETURN last;
END $fn$;

-- All of the text, cut into tokens, runs of blanks and comments. If one is never closed: those before, and its start.
CREATE FUNCTION _pgdyno.lexemes(p_sql text, OUT lexemes text[], OUT unclosed text)
LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    letter  constant text := '[a-zA-Z_]|[^\x01-\x7f\u00a0\ufeff]';
    openers constant text[] := ARRAY['-', '/', chr(39), '"', '$', '\', 'e', 'begin'];
    pieces  text[] := ARRAY(SELECT match[1] FROM regexp_matches(
        p_sql, format('(?:%1$s)(?:%1$s|[0-9])*|[0-9]+|[ \t\n\r\f\v\u00a0\ufeff]+|.', letter), 'g') match);
    parts   text[];
    first   int := 1;
    last    int;
BEGIN
    lexemes := '{}';
    WHILE first <= cardinality(pieces) LOOP
        -- Most pieces are tokens as they are.
        IF lower(pieces[first] COLLATE "C") <> ALL (openers) AND pieces[first + 1] IS DISTINCT FROM '$' THEN
            lexemes := array_append(lexemes, pieces[first]);
            first := first + 1;
            CONTINUE;
        END IF;
        last := _pgdyno.end_of_token(pieces, first);
        IF last IS NULL THEN
            unclosed := left(array_to_string(pieces[first:first + 40], ''), 40);
            RETURN;
        END IF;
        -- A slice would copy the whole array.
        parts := '{}';
        FOR at IN first..last LOOP
            parts := array_append(parts, pieces[at]);
        END LOOP;
        lexemes := array_append(lexemes, array_to_string(parts, ''));
        first := last + 1;
    END LOOP;
END $fn$;

-- A run of blanks and comments becomes one ' '. p_argument names the text in a refusal.
CREATE FUNCTION _pgdyno.tokens(p_argument text, p_sql text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    lexed  record;
    lexeme text;
    tokens text[] := '{}';
BEGIN
    IF length(p_sql) > _pgdyno.limit_on('statement') THEN
        PERFORM _pgdyno.refuse(format('%s is %s characters long', p_argument, length(p_sql)),
                               format('An index''s statement has at most %s characters.',
                                      _pgdyno.limit_on('statement')));
    END IF;
    lexed := _pgdyno.lexemes(p_sql);
    IF lexed.unclosed IS NOT NULL THEN
        PERFORM _pgdyno.refuse(
            format('%s has a quote or a comment that is never closed, at: %s', p_argument, lexed.unclosed),
            'Close it.');
    END IF;
    FOREACH lexeme IN ARRAY lexed.lexemes LOOP
        IF NOT _pgdyno.is_blank_or_comment(lexeme) THEN
            tokens := array_append(tokens, lexeme);
        ELSIF tokens[cardinality(tokens)] <> ' ' THEN
            tokens := array_append(tokens, ' ');
        END IF;
    END LOOP;
    RETURN tokens;
END $$;
