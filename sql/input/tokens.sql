-- Splits SQL as the server's lexer does, in time that grows with its length and no faster.
--
-- One pass of a pattern cuts the text into pieces: words, numbers, runs of blanks, and single characters. A second
-- pass joins the pieces that make one token. Each function here returns the last piece of the token that begins at
-- p_first, or NULL if the token is never closed.

CREATE FUNCTION _pgdyno.is_word(p_piece text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_piece ~ '^(?:[a-zA-Z_]|[^\x01-\x7f\u00a0\ufeff])' $$;

CREATE FUNCTION _pgdyno.is_blank(p_piece text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_piece ~ '^[ \t\n\r\f\v\u00a0\ufeff]' $$;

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

CREATE FUNCTION _pgdyno.end_of_token(p_pieces text[], p_first int) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    piece text := p_pieces[p_first];
    next  text := p_pieces[p_first + 1];
    last  int := p_first;
BEGIN
    IF piece = '-' AND next = '-' THEN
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
    ELSIF _pgdyno.is_word(piece) THEN
        -- A name may have dollars in it.
        WHILE p_pieces[last + 1] ~ '^[$0-9]' OR _pgdyno.is_word(p_pieces[last + 1]) LOOP
            last := last + 1;
        END LOOP;
    END IF;
    RETURN last;
END $fn$;

-- A run of blanks and comments becomes one ' '. p_argument names the text in a refusal.
CREATE FUNCTION _pgdyno.tokens(p_argument text, p_sql text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    letter constant text := '[a-zA-Z_]|[^\x01-\x7f\u00a0\ufeff]';
    pieces text[];
    tokens text[] := '{}';
    parts  text[];
    first  int := 1;
    last   int;
BEGIN
    IF length(p_sql) > _pgdyno.limit_on('statement') THEN
        PERFORM _pgdyno.refuse(format('%s is %s characters long', p_argument, length(p_sql)),
                               format('Give one statement of at most %s characters.', _pgdyno.limit_on('statement')));
    END IF;
    pieces := ARRAY(SELECT match[1] FROM regexp_matches(
        p_sql, format('(?:%1$s)(?:%1$s|[0-9])*|[0-9]+|[ \t\n\r\f\v\u00a0\ufeff]+|.', letter), 'g') match);

    WHILE first <= cardinality(pieces) LOOP
        last := _pgdyno.end_of_token(pieces, first);
        IF last IS NULL THEN
            PERFORM _pgdyno.refuse(format('%s has a quote or a comment that is never closed, at: %s',
                                          p_argument, left(array_to_string(pieces[first:], ''), 40)), 'Close it.');
        ELSIF NOT _pgdyno.is_blank(pieces[first]) AND concat(pieces[first], pieces[first + 1]) NOT IN ('--', '/*') THEN
            -- A slice would copy the whole array.
            parts := '{}';
            FOR at IN first..last LOOP
                parts := array_append(parts, pieces[at]);
            END LOOP;
            tokens := array_append(tokens, array_to_string(parts, ''));
        ELSIF tokens[cardinality(tokens)] <> ' ' THEN
            tokens := array_append(tokens, ' ');
        END IF;
        first := last + 1;
    END LOOP;
    RETURN tokens;
END $$;
