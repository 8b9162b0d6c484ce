-- Names and values in statements that a user will run. They mean the same after a trip through a terminal,
-- a page or a comment.

-- Control codes, but for the tab and the line feed, and the marks that reorder text.
CREATE FUNCTION _pgdyno.unprintable() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '[\x01-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]'
$$;

CREATE FUNCTION _pgdyno.escaped(p_text text, p_which text, p_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(CASE WHEN letter ~ p_which THEN p_prefix || lpad(to_hex(ascii(letter)), 4, '0')
                           WHEN letter = '\' THEN '\\' ELSE letter END, '' ORDER BY place)
    FROM unnest(string_to_array(p_text, NULL)) WITH ORDINALITY letters (letter, place)
$$;

-- SQL as the server prints it, with escapes for what is unprintable. A name also stays on one line.
CREATE FUNCTION _pgdyno.printable(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $fn$
    SELECT string_agg(CASE WHEN part LIKE '"%' AND part ~ in_names THEN 'U&' || _pgdyno.escaped(part, in_names, '\')
                           WHEN part LIKE '''%' AND part ~ in_values THEN 'E' || _pgdyno.escaped(part, in_values, '\u')
                           ELSE part END, '' ORDER BY place)
    FROM regexp_matches(p_sql, $$'(?:[^']|'')*'|"(?:[^"]|"")*"|[^'"]+$$, 'g') WITH ORDINALITY found (parts, place),
         unnest(parts) part,
         _pgdyno.unprintable() in_values,
         concat(in_values, '|[\t\n]') in_names
$fn$;

CREATE FUNCTION _pgdyno.literal(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.printable('''' || replace(p_text, '''', '''''') || '''') $$;

CREATE FUNCTION _pgdyno.identifier(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.printable(quote_ident(p_name)) $$;

CREATE FUNCTION _pgdyno.regclass_literal(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.literal(p_name) || '::regclass' $$;

-- p_body is what stands between BEGIN and END, with the blanks or line breaks around it.
CREATE FUNCTION _pgdyno.do_block(p_body text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $fn$
DECLARE
    tag text := '$$';
BEGIN
    WHILE strpos(p_body, tag) > 0 LOOP
        tag := '$x' || substr(tag, 2);
    END LOOP;
    RETURN format('DO %1$s BEGIN%2$sEND %1$s', tag, p_body);
END $fn$;

-- A word of SQL as the name that it stands for.
CREATE FUNCTION _pgdyno.unquoted(p_word text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_word LIKE '"%' THEN replace(substr(p_word, 2, length(p_word) - 2), '""', '"')
                ELSE lower(p_word COLLATE "C") END
$$;

-- All that could be a name in some SQL, outside its constants.
CREATE FUNCTION _pgdyno.names_in(p_sql text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT _pgdyno.unquoted(lexeme)::name::text
                 FROM unnest((_pgdyno.lexemes(p_sql)).lexemes) lexeme
                 WHERE _pgdyno.is_word(lexeme) OR lexeme LIKE '"%')
$$;

-- A type without its length or precision. Without one, character and bit would have a length of 1.
CREATE FUNCTION _pgdyno.of_any_length(p_type text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(regexp_replace(regexp_replace(p_type, '^character\(', 'bpchar('), '^bit\(', 'varbit('),
                          '\(.*\)', '')
$$;
