-- Passwords never reach the store. A comment that may hold one is left out, and a statement is refused.

-- All that the two rules below can find has one of these words.
CREATE FUNCTION _pgdyno.may_hold_secret(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_text ~* 'pass|pw|secret|token|crypt|://|program' $$;

CREATE FUNCTION _pgdyno.holds_password(p_sql text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $fn$
    SELECT p_sql ~* '://[^/@\s]*:[^@\s]+@|[?&]\w*password=|pgpassword\s*=|\mprogram\M.*\s(-u|--user)\s+\S+:\S'
        -- That of a role or a foreign server, however the statement is put together.
        OR p_sql ~* '\m(create|alter)\s+(role|user|group|server|foreign)\M'
           AND p_sql ~* '\m(ssl)?password\M(?!\s+null\M)'
        -- A connection string.
        OR p_sql ~* '\m(host|hostaddr|port|dbname|user|service)\s*=|dblink|conninfo|\mconnection\s+e?[''$]|^\\c'
           AND p_sql ~* '\m(ssl)?password\s*='
        -- A variable of psql's, or a setting, that is named like one.
        OR p_sql ~* '\\set(env)?\s+\w*(pass|pw|secret|token)\w*[ \t]+\S'
        OR p_sql ~* '\m(set\s+(local\s+|session\s+)?|set_config\s*\(\s*'')\w+\.\w*(pass|pw|secret|token)'
        -- That of an application's user, in a column, a variable or a call.
        OR p_sql ~* (a_name || '"?(\s+(text|varchar[\d()]*))?\s*:?=\s*(\w+\s*\(\s*)*(e?''[^'']|\$\w*\$)')
        OR p_sql ~* '\m(crypt|\w*_(password|secret))\s*\(\s*e?''[^'']'
        OR p_sql ~* (an_insert || a_name || '[^)]*\)\s*values[^;]*''[^'']')
        -- The same by a SELECT that reads no table.
        OR p_sql ~* (an_insert || a_name || format('[^)]*\)\s*select\M%1$s''[^'']%1$s(\mwhere\M|;|$)', no_clause))
        -- A comment in a routine's body, which cannot be left out as others are.
        OR p_sql ~* ('(--[^\n]*|/\*[^*]*)' || a_name || '[ \t]*(is\M|:|=)[ \t]*\S')
        -- A row of a table of settings.
        OR p_sql ~* (an_insert || '\m(value|val|v)\M[^;]*''[\w.-]*(password|secret)''\s*,\s*e?''[^'']')
    FROM (SELECT '\m(\w*_)?(password|passwd|pwd?)(_hash|_digest)?\M' AS a_name,
                 '\minsert\s+into\s[^(]*\([^)]*' AS an_insert,
                 '(?:(?!\m(?:from|where)\M)[^;])*' AS no_clause) patterns
$fn$;

-- The lines stay where they are, and so does what pgdyno is told in a comment.
CREATE FUNCTION _pgdyno.comment_without_secrets(p_comment text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_comment !~* 'pass|\mpwd?\M|secret|token|://\S*@' THEN p_comment
        WHEN p_comment LIKE '/*%' THEN '/*' || regexp_replace(p_comment, '[^\n]+', '', 'g') || '*/'
        ELSE coalesce(substring(p_comment FROM '(?i)^--\s*pgdyno:\s*(?:ignore|no transaction)'), '--') END
$$;

-- The same SQL with line feeds for all line ends, and no comment that may hold a secret. Constants and quoted names
-- stay byte for byte. Text that cannot be read stays as it is, for its reader to refuse.
CREATE FUNCTION _pgdyno.cleaned(p_sql text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lexed record;
BEGIN
    IF strpos(p_sql, E'\r') = 0 AND NOT _pgdyno.may_hold_secret(p_sql) THEN
        RETURN p_sql;
    END IF;
    lexed := _pgdyno.lexemes(p_sql);
    IF lexed.unclosed IS NOT NULL THEN
        RETURN p_sql;
    END IF;
    RETURN (SELECT string_agg(CASE WHEN _pgdyno.is_blank_or_comment(lexeme)
                                   THEN _pgdyno.comment_without_secrets(regexp_replace(lexeme, '\r\n?', E'\n', 'g'))
                                   ELSE lexeme END, '' ORDER BY place)
            FROM unnest(lexed.lexemes) WITH ORDINALITY listed (lexeme, place));
END $$;

-- A constant such as '${password}' is filled in by the migration's tool.
CREATE FUNCTION _pgdyno.without_placeholders(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $fn$
    SELECT regexp_replace(p_sql, '''(\$\{[\w.]+\}|\{\{ ?[\w.]+ ?\}\})''', 'NULL', 'g')
$fn$;

-- This comes before the sweep is inserted: a row that is rolled back is in the WAL all the same.
CREATE FUNCTION _pgdyno.check_no_password(p_file _pgdyno.migration_file) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(p_file.name, line, 'this statement may hold a password, which pgdyno never stores',
                             'Put a placeholder such as ''${password}'' there, or rehearse the file without it.')
    FROM _pgdyno.written_statements(p_file)
    WHERE _pgdyno.may_hold_secret(p_file.text)
      AND (_pgdyno.holds_password(_pgdyno.without_placeholders(sql))
           OR _pgdyno.holds_password(_pgdyno.without_placeholders(_pgdyno.as_sql(outline))))
$$;

-- For the other arguments that are SQL. p_what names one of them in a refusal.
CREATE FUNCTION _pgdyno.without_secrets(p_what text, p_texts text[]) RETURNS text[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    kept text[] := ARRAY(SELECT CASE WHEN length(given) <= _pgdyno.limit_on('statement')
                                     THEN _pgdyno.cleaned(given) ELSE given END
                         FROM unnest(p_texts) given);
BEGIN
    PERFORM _pgdyno.refuse(format('%s may hold a password, which pgdyno never stores', p_what),
                           'Compare with another column, or leave that part out.')
    FROM unnest(kept) given WHERE _pgdyno.holds_password(given);
    RETURN kept;
END $$;
