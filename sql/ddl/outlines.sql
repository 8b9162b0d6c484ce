-- Cuts a file into statements, and gives each an outline.
--
-- An outline is the statement with one space between its words, and no other space. A word is a keyword, a name with
-- its schema, a constant, a comma, or all that stands in a pair of parentheses. A space within a word is chr(1).
-- So CREATE INDEX ON "a b" (x, y) has five words, and no keyword can be mistaken for a part of a name or a constant.

CREATE FUNCTION _pgdyno.as_sql(p_outline text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT replace(p_outline, chr(1), ' ') $$;

CREATE FUNCTION _pgdyno.first_word(p_outline text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT split_part(p_outline, ' ', 1) $$;

-- p_phrase, here and below, is keywords in lower case.
CREATE FUNCTION _pgdyno.begins(p_outline text, p_phrase text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT rtrim(lower(left(p_outline, length(p_phrase) + 1) COLLATE "C")) = p_phrase
$$;

CREATE FUNCTION _pgdyno.has_phrase(p_outline text, p_phrase text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT strpos(' ' || lower(p_outline COLLATE "C") || ' ', ' ' || p_phrase || ' ') > 0
$$;

-- The word after the first place of a phrase, or NULL.
CREATE FUNCTION _pgdyno.word_after(p_outline text, p_phrase text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.first_word(substr(
        p_outline,
        nullif(strpos(' ' || lower(p_outline COLLATE "C"), ' ' || p_phrase || ' '), 0) + length(p_phrase) + 1))
$$;

-- The last part of a name, as the catalog has it.
CREATE FUNCTION _pgdyno.bare_name(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$ SELECT parts[cardinality(parts)] FROM parse_ident(p_name) parts $$;

-- p_depth is that of the parentheses around the lexeme.
CREATE FUNCTION _pgdyno.in_outline(p_lexeme text, p_is_blank boolean, p_depth bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_depth > 0 THEN CASE WHEN p_is_blank THEN chr(1) ELSE replace(p_lexeme, ' ', chr(1)) END
        WHEN p_is_blank THEN ' '
        WHEN p_lexeme IN ('(', '[') THEN ' ' || p_lexeme
        WHEN p_lexeme IN (')', ']') THEN p_lexeme || ' '
        WHEN p_lexeme = ',' OR left(p_lexeme, 1) = '"' THEN ' ' || replace(p_lexeme, ' ', chr(1)) || ' '
        ELSE replace(p_lexeme, ' ', chr(1)) END
$$;

CREATE FUNCTION _pgdyno.line_breaks(p_text text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT octet_length(p_text) - octet_length(replace(p_text, E'\n', '')) $$;

-- Django prints this comment in place of a step in Python, which counts as a statement.
CREATE FUNCTION _pgdyno.is_python_step(p_lexeme text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT left(p_lexeme, 2) = '--' AND p_lexeme ~ '^-- (THIS|MIGRATION NOW PERFORMS) .*CANNOT BE WRITTEN AS SQL'
$$;

-- A statement ends with a semicolon outside parentheses, or with one of psql's commands.
CREATE FUNCTION _pgdyno.written_statements(p_file _pgdyno.migration_file) RETURNS SETOF _pgdyno.written_statement
LANGUAGE plpgsql SET work_mem = '32MB' AS $$
DECLARE
    lexed     record := _pgdyno.lexemes(p_file.text);
    control   int := strpos(p_file.text, chr(1));
    statement record;
BEGIN
    IF control > 0 THEN
        PERFORM _pgdyno.refuse_at(p_file.name, 1 + _pgdyno.line_breaks(left(p_file.text, control)),
                                  'this is not text', 'Give a file of SQL, not an archive of pg_dump.');
    ELSIF lexed.unclosed IS NOT NULL THEN
        PERFORM _pgdyno.refuse_at(p_file.name, 1 + _pgdyno.line_breaks(array_to_string(lexed.lexemes, '')),
                                  'a quote or a comment is never closed, at: ' || lexed.unclosed, 'Close it.');
    END IF;

    FOR statement IN
        WITH marked AS (
            SELECT place, lexeme,
                   _pgdyno.is_blank_or_comment(lexeme) AND NOT _pgdyno.is_python_step(lexeme) AS is_blank,
                   left(lexeme, 1) = '\' OR _pgdyno.is_python_step(lexeme) AS is_last,
                   left(lexeme, 2) = '--' AND lexeme ~* '^--\s*pgdyno:(?!\s*no transaction)' AS is_directive,
                   (lexeme IN ('(', '['))::int AS opens, (lexeme IN (')', ']'))::int AS closes
            FROM unnest(lexed.lexemes) WITH ORDINALITY listed (lexeme, place)),
        nested AS (
            SELECT *, sum(opens - closes) OVER so_far - opens AS depth,
                   1 + sum(_pgdyno.line_breaks(lexeme)) OVER so_far - _pgdyno.line_breaks(lexeme) AS line
            FROM marked WINDOW so_far AS (ORDER BY place ROWS UNBOUNDED PRECEDING)),
        numbered AS (
            SELECT *, count(*) FILTER (WHERE lexeme = ';' AND depth <= 0 OR is_last) OVER before AS number,
                      max(line) FILTER (WHERE NOT is_blank) OVER before AS last_line_of_sql
            FROM nested WINDOW before AS (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)),
        bounded AS (
            SELECT *, min(place) FILTER (WHERE NOT is_blank) OVER own AS first,
                      max(place) FILTER (WHERE NOT is_blank) OVER own AS last
            FROM numbered WHERE lexeme <> ';' OR depth > 0 WINDOW own AS (PARTITION BY number))
        SELECT min(line) FILTER (WHERE place >= first)::int AS line,
               -- A page that the statement was copied from may have given it other blanks.
               string_agg(CASE WHEN is_blank THEN translate(lexeme, U&'\00A0\FEFF', ' ') ELSE lexeme END, ''
                          ORDER BY place) FILTER (WHERE place >= first) AS sql,
               string_agg(_pgdyno.in_outline(lexeme, is_blank, depth), '' ORDER BY place) AS outline,
               min(depth) >= 0 AND sum(opens - closes) = 0 AS is_balanced,
               bool_or(is_directive) AS is_ignored,
               min(line) FILTER (WHERE is_directive AND (
                   place < first AND line > coalesce(last_line_of_sql, 0) AND lexeme ~* '^--\s*pgdyno:\s*ignore\M'
                   ) IS NOT TRUE)::int AS stray_line
        FROM bounded WHERE place BETWEEN first AND last OR is_directive GROUP BY number ORDER BY number
    LOOP
        IF statement.stray_line IS NOT NULL THEN
            PERFORM _pgdyno.refuse_at(p_file.name, statement.stray_line, 'pgdyno cannot follow this comment',
                'To accept a statement that has no answer, put "-- pgdyno: ignore" on a line of its own before it.');
        ELSIF NOT statement.is_balanced THEN
            PERFORM _pgdyno.refuse_at(p_file.name, statement.line,
                                      'the parentheses of this statement do not match', 'Close each one that is open.');
        END IF;
        RETURN NEXT ROW(statement.line, statement.sql,
                        btrim(regexp_replace(regexp_replace(statement.outline, ' {2,}', ' ', 'g'),
                                             ' \. ?|\. (?![a-zA-Z])', '.', 'g')),
                        statement.is_ignored);
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.outline_of(p_statement text) RETURNS text
LANGUAGE sql AS $$ SELECT outline FROM _pgdyno.written_statements(ROW(NULL, p_statement)) $$;

CREATE FUNCTION _pgdyno.creates_index(p_outline text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_outline ~* '^create (unique )?index\M' $$;
