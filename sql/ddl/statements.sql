-- What the text of one statement tells: whether a twin runs it, and in which words. The twin tells what it does.

CREATE FUNCTION _pgdyno.statement_kind(p_statement _pgdyno.written_statement) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_statement.outline ~ '(^| )\\[^ ]*$' THEN 'psql'
        WHEN left(p_statement.outline, 20) ~* '^(begin|start transaction)\M' THEN 'begin'
        WHEN left(p_statement.outline, 50) ~* '^(commit|end|rollback|abort)( work| transaction)?( and no chain)?$'
            THEN 'commit'
        ELSE 'sql' END
$$;

-- The server would refuse these too, but could not say that the file is no SQL at all.
CREATE FUNCTION _pgdyno.check_is_sql(p_file text, p_statement _pgdyno.written_statement) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(p_file, p_statement.line,
        format('no statement of SQL begins with "%s"', left(_pgdyno.as_sql(command), 40)), CASE
        WHEN p_statement.outline ~ '\$\{|\{\{' THEN 'Fill in the placeholders first, as the migration''s tool does.'
        WHEN p_file IS NULL AND p_statement.outline ~* '^\S+\.sql$' THEN 'Give a file with --ddl-file.'
        ELSE 'Give the migration as SQL. Django prints that with sqlmigrate, and Alembic with upgrade --sql.' END)
    FROM lower(_pgdyno.first_word(p_statement.outline)) command
    WHERE command !~ '^(\(|\\|--)' AND command <> ALL ('{
        abort, alter, analyse, analyze, begin, call, checkpoint, close, cluster, comment, commit, copy, create,
        deallocate, declare, delete, discard, do, drop, end, execute, explain, fetch, grant, import, insert, listen,
        load, lock, merge, move, notify, prepare, reassign, refresh, reindex, release, repack, reset, revoke,
        rollback, savepoint, security, select, set, show, start, table, truncate, unlisten, update, vacuum, values,
        wait, with}')
$$;

-- A string in dollar quotes may be code that has such a string in turn.
CREATE FUNCTION _pgdyno.reads_old_style_string(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.turns_off_standard_strings(_pgdyno.setting_in_force(p_statement, 'standard_conforming_strings'))
       AND EXISTS (SELECT FROM unnest((_pgdyno.lexemes(p_statement.sql)).lexemes) lexeme WHERE lexeme ~ '^[''$].*\\')
$$;

-- Why nothing can be said of a statement that no twin may run, or NULL.
CREATE FUNCTION _pgdyno.why_unknowable(p_statement _pgdyno.statement, p_written _pgdyno.written_statement)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN _pgdyno.is_python_step(p_written.sql) THEN 'it is written in Python'
        WHEN left(p_written.outline, 30) ~* '^(prepare transaction|(commit|rollback) prepared)\M'
            THEN 'a prepared transaction would outlast the twin'
        WHEN _pgdyno.as_sql(left(p_written.outline, 200)) ~* '^repack ?\([^)]*\mconcurrently\M(?! (false|off|0)\M)'
            THEN 'its last lock lasts until it has caught up with live writes, which no twin has; '
                 'without CONCURRENTLY, its copy can be timed'
        WHEN p_statement.kind = 'psql'
         AND (p_written.outline !~ '^\\((un)?(restrict|set)|q?echo|warn|pset|timing|encoding)\M'
              OR p_written.outline ~ '`|.\\') THEN 'only psql can run it'
        WHEN strpos(p_written.sql, '\') > 0 AND _pgdyno.reads_old_style_string(p_statement)
            THEN 'it has a backslash in a string while standard_conforming_strings is off, and a twin has that on; '
                 'leave it on, and write escapes as E''...''' END
$$;

CREATE FUNCTION _pgdyno.turns_off_standard_strings(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_statement.setting_name = 'standard_conforming_strings'
            AND btrim(p_statement.setting_value, '''"') !~* '^(on|t\w*|y\w*|1)$') IS TRUE
$$;

-- Statements about roles, grants and the server are listed, and do not run. Nor do the settings that the twin and its
-- observer need as they are.
CREATE FUNCTION _pgdyno.is_only_listed(p_statement _pgdyno.statement, p_outline text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement.kind = 'psql'
        OR (p_statement.setting_name ~ '^(role|session_authorization|client_encoding|default_tablespace'
                                       '|\w+_timeout|enable_\w+)$') IS TRUE
        OR left(p_outline, 200) ~* ('^(grant|revoke|reassign|security label|checkpoint|wait'
                                    '|(create|alter|drop) (role|user(?! mapping)|group)'
                                    '|alter (default privileges|system|database \S+ (re)?set(?! tablespace))'
                                    '|comment on (database|role)|set (transaction|session characteristics))\M')
$$;

CREATE FUNCTION _pgdyno.tablespace_pattern() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT '(?i)(?<=\)|distinct)\s*(?:using\s+index\s+)?tablespace\s+("[^"]+"|\w+)' $$;

CREATE FUNCTION _pgdyno.created_extension(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.unquoted(substring(p_sql FROM '(?i)^create\s+extension\s+(?:if\s+not\s+exists\s+)?("[^"]+"|\w+)'))
$$;

-- A trusted extension can do no more than a role without rights. Of the others, these open no connection and no file.
CREATE FUNCTION _pgdyno.safe_extensions() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{vector, postgis, postgis_topology, bloom, earthdistance, rum, pg_bigm, hll, ip4r, intagg, moddatetime,
             autoinc, insert_username, pg_stat_statements}'::text[]
$$;

-- Leaves constants as they are, but for the code of a DO.
CREATE FUNCTION _pgdyno.replaced_in_code(p_sql text, p_pattern text, p_replacement text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_sql !~* p_pattern THEN p_sql ELSE (
        SELECT string_agg(CASE WHEN is_constant THEN text
                               ELSE regexp_replace(text, p_pattern, p_replacement, 'gi') END, '' ORDER BY first)
        FROM (SELECT is_constant, min(place) AS first, string_agg(lexeme, '' ORDER BY place) AS text
              FROM (SELECT *, count(*) FILTER (WHERE is_constant) OVER (ORDER BY place) AS constants_so_far
                    FROM unnest((_pgdyno.lexemes(p_sql)).lexemes) WITH ORDINALITY listed (lexeme, place),
                         LATERAL (SELECT lexeme ~* '^(e?''|\$)' AND p_sql !~* '^do\M' AS is_constant) own) marked
              GROUP BY constants_so_far, is_constant) runs) END
$$;

-- A twin has one role, no tablespace and none of a COPY's rows, and has a safe extension from the start. It
-- keeps to standard strings, and only tries to turn them off, which PostgreSQL 19 refuses.
CREATE FUNCTION _pgdyno.in_twins_words(p_statement _pgdyno.statement, p_written _pgdyno.written_statement)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    a_name constant text := '(?:"[^"]+"|\w+)';
    sql    text := p_written.sql;
BEGIN
    IF _pgdyno.copies_from_file(p_written) THEN
        RETURN format('EXPLAIN INSERT INTO %s DEFAULT VALUES',
                      _pgdyno.as_sql(_pgdyno.word_after(p_written.outline, 'copy')));
    ELSIF _pgdyno.turns_off_standard_strings(p_statement) THEN
        RETURN format('SELECT set_config(%1$L, %2$L, true), set_config(%1$L, ''on'', true)',
                      p_statement.setting_name, btrim(p_statement.setting_value, '''"'));
    ELSIF sql !~* '^(create|alter|do)\M' THEN
        RETURN sql;
    ELSIF _pgdyno.created_extension(sql) = ANY (_pgdyno.safe_extensions()) THEN
        RETURN regexp_replace(sql, '^create\s+extension\s+(if\s+not\s+exists\s+)?',
                              'CREATE EXTENSION IF NOT EXISTS ', 'i');
    END IF;
    sql := _pgdyno.replaced_in_code(sql, '(?<!\m(rename|column|constraint|attribute)\s+)\mowner\s+to\s+' || a_name,
                                    'OWNER TO CURRENT_USER');
    sql := _pgdyno.replaced_in_code(
        sql, format('(\mschema\s+(?:if\s+not\s+exists\s+)?%1$s)\s+authorization\s+%1$s', a_name), '\1');
    sql := _pgdyno.replaced_in_code(
        sql, format('(\mpolicy\s+%1$s\s+on\s+%1$s(?:\.%1$s)?(?:\s+(?:as|for)\s+\w+)*\s+to\s+)%1$s(?:\s*,\s*%1$s)*',
                    a_name), '\1PUBLIC');
    RETURN _pgdyno.replaced_in_code(sql, _pgdyno.tablespace_pattern(), '');
END $$;

CREATE FUNCTION _pgdyno.copies_from_file(p_written _pgdyno.written_statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.begins(p_written.outline, 'copy') AND _pgdyno.has_phrase(p_written.outline, 'from stdin')
$$;

-- p_statement has its kind and its place in the migration. One that a twin is to run has no answer until then.
CREATE FUNCTION _pgdyno.with_text(p_statement _pgdyno.statement, p_written _pgdyno.written_statement)
RETURNS _pgdyno.statement LANGUAGE plpgsql STABLE AS $$
DECLARE
    setting _pgdyno.setting := _pgdyno.setting_made_by(_pgdyno.as_sql(left(p_written.outline, 2000)));
BEGIN
    p_statement.line := p_written.line;
    p_statement.sql := p_written.sql;
    p_statement.is_ignored := p_written.is_ignored;
    p_statement.why_no_script := CASE
        WHEN _pgdyno.is_python_step(p_written.sql) THEN 'a step of it is written in Python'
        WHEN _pgdyno.copies_from_file(p_written) THEN 'pgdyno keeps no rows of a COPY' END;
    p_statement.setting_name := setting.name;
    p_statement.setting_value := setting.value;
    p_statement.note := _pgdyno.why_unknowable(p_statement, p_written);
    p_statement.is_opaque := p_statement.note IS NOT NULL;
    p_statement.twin_sql := NULL;
    IF NOT p_statement.is_opaque AND NOT _pgdyno.is_only_listed(p_statement, p_written.outline) THEN
        p_statement.twin_sql := _pgdyno.in_twins_words(p_statement, p_written);
    END IF;
    IF p_statement.twin_sql IS NOT NULL THEN
        p_statement.note := 'no twin has run it yet';
    END IF;
    p_statement.state := CASE WHEN p_statement.note IS NULL THEN 'not_rehearsed' ELSE 'no_answer' END;
    RETURN p_statement;
END $$;

CREATE FUNCTION _pgdyno.words_in(p_text text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT word FROM regexp_split_to_table(lower(p_text), '\W+') word WHERE word <> '')
$$;

-- Whether some SQL has the last part of a name without the schema before it.
CREATE FUNCTION _pgdyno.has_bare_name(p_sql text, p_name text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (
        SELECT FROM regexp_matches(p_sql, '(\.\s*)?("(?:[^"]|"")+"|[\w$]+)', 'g') word
        WHERE word[1] IS NULL AND _pgdyno.unquoted(word[2]) = (SELECT _pgdyno.bare_name(p_name)))
$$;
