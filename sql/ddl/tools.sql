-- Which tool runs a migration's file, and in which transactions. The rules are those of each tool's source.

-- Whether a line of the text is a comment that begins with the pattern.
CREATE FUNCTION _pgdyno.has_mark(p_text text, p_pattern text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_text ~* ('(?n)^[ \t]*--[ \t]*' || p_pattern) $$;

CREATE FUNCTION _pgdyno.base_name(p_path text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT regexp_replace(p_path, '^.*[/\\]', '') $$;

CREATE FUNCTION _pgdyno.is_flyway_file(p_name text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(_pgdyno.base_name(p_name) ~ '^([VB][0-9][0-9._]*|R)__', false) $$;

-- V7_1__a.sql comes between V7__b.sql and V10__c.sql. A repeatable file has no version, and comes last.
CREATE FUNCTION _pgdyno.flyway_version(p_name text) RETURNS numeric[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_remove(regexp_split_to_array(substr(split_part(name, '__', 1), 2), '[._]'), '')::numeric[]
    FROM _pgdyno.base_name(p_name) name WHERE name !~ '^R'
$$;

-- Django and Alembic write BEGIN themselves, so their files are read as psql runs them.
CREATE FUNCTION _pgdyno.tool_of(p_file _pgdyno.migration_file) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN _pgdyno.has_mark(p_file.text, 'pgdyno:\s*no transaction') THEN 'psql'
        WHEN _pgdyno.has_mark(p_file.text, '\+goose\s+up\M') THEN 'goose'
        WHEN _pgdyno.has_mark(p_file.text, '\+migrate\s+up\M') THEN 'sql-migrate'
        WHEN _pgdyno.has_mark(p_file.text, 'migrate:up\M') THEN 'dbmate'
        WHEN _pgdyno.has_mark(p_file.text, '-- (create above / drop below|tern: disable-tx) ----') THEN 'tern'
        WHEN _pgdyno.is_flyway_file(name) THEN 'Flyway'
        WHEN name = 'up.sql' THEN 'Diesel'
        WHEN name ~ '^(.*\.|[0-9]+_)up\.sql$' THEN 'golang-migrate'
        WHEN name = 'migration.sql'
          OR p_file.text ~ '(?n)^-- (CreateIndex|CreateTable|AlterTable|DropIndex|AddForeignKey)$' THEN 'Prisma'
        ELSE 'psql' END
    FROM _pgdyno.base_name(p_file.name) name
$$;

-- Those that Flyway knows not to wrap.
CREATE FUNCTION _pgdyno.flyway_runs_alone(p_outline text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT left(p_outline, 200) ~* ('^((create( unique)?|drop) index concurrently'
                                    '|(create|drop) (database|tablespace|subscription)'
                                    '|reindex (\([^ ]* )?(schema|database|system)|alter system|vacuum|discard all)\M')
$$;

-- Flyway wraps a file unless all of its statements must run alone, and refuses one that has both kinds.
CREATE FUNCTION _pgdyno.flyway_sending(p_file _pgdyno.migration_file, p_statements _pgdyno.written_statement[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    lone_line int := (SELECT min(line) FROM unnest(p_statements) WHERE _pgdyno.flyway_runs_alone(outline));
BEGIN
    IF lone_line IS NOT NULL AND EXISTS (SELECT FROM unnest(p_statements) WHERE NOT _pgdyno.flyway_runs_alone(outline))
    THEN
        PERFORM _pgdyno.refuse_at(p_file.name, lone_line,
            'Flyway refuses this file, since it mixes a statement that cannot run in a transaction with others',
            'Give that statement a file of its own. If Flyway has mixed=true, add the line '
            '"-- pgdyno: no transaction".');
    END IF;
    RETURN CASE WHEN lone_line IS NOT NULL OR _pgdyno.has_mark(p_file.text, 'executeInTransaction\s*=\s*false')
                THEN 'statements' ELSE 'transaction' END;
END $$;

-- Prisma sends a file as one message. From 7.4 on it sends the statements one by one, if its own parser can read them
-- all. A file shows no version, so it is taken for one message unless it can run only in the other way.
CREATE FUNCTION _pgdyno.prisma_sending(p_statements _pgdyno.written_statement[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN bool_or(outline ~* '^create( unique)? index concurrently ')
                 AND bool_and(outline ~* '^(create (unique|index|table|type)|(alter|drop) table|insert|update|delete'
                                         '|set|drop index(?! concurrently))\M')
                THEN 'statements' ELSE 'message' END
    FROM unnest(p_statements)
$$;

-- The first batch begins at line 0.
CREATE FUNCTION _pgdyno.batches_of(
    p_file _pgdyno.migration_file, p_tool text, p_statements _pgdyno.written_statement[])
RETURNS SETOF _pgdyno.batch LANGUAGE plpgsql AS $$
DECLARE
    is_unwrapped boolean := _pgdyno.has_mark(p_file.text, CASE p_tool
        WHEN 'goose' THEN '\+goose\s+no\s+transaction'
        WHEN 'sql-migrate' THEN '\+migrate\s+up\s.*\mnotransaction\M'
        WHEN 'tern' THEN '-- tern: disable-tx ----'
        WHEN 'Diesel' THEN 'run_in_transaction\s*=\s*false' END);
    sending      text;
BEGIN
    CASE p_tool
    WHEN 'Flyway' THEN sending := _pgdyno.flyway_sending(p_file, p_statements);
    WHEN 'Prisma' THEN sending := _pgdyno.prisma_sending(p_statements);
    WHEN 'psql' THEN sending := 'statements';
    WHEN 'golang-migrate', 'dbmate' THEN sending := 'message';
    WHEN 'Diesel' THEN sending := CASE WHEN is_unwrapped THEN 'message' ELSE 'transaction' END;
    ELSE sending := CASE WHEN is_unwrapped THEN 'statements' ELSE 'transaction' END;
    END CASE;
    RETURN NEXT ROW(0, sending);

    IF p_tool = 'dbmate' THEN
        RETURN QUERY
        SELECT number::int, CASE WHEN line ~ '\stransaction:false(\s|$)' THEN 'message' ELSE 'transaction' END
        FROM unnest(string_to_array(p_file.text, E'\n')) WITH ORDINALITY lines (line, number)
        WHERE _pgdyno.has_mark(line, 'migrate:up\M');
    ELSIF p_tool IN ('goose', 'sql-migrate') AND is_unwrapped THEN
        RETURN QUERY
        SELECT number::int, CASE WHEN line ~* 'statementbegin' THEN 'message' ELSE 'statements' END
        FROM unnest(string_to_array(p_file.text, E'\n')) WITH ORDINALITY lines (line, number)
        WHERE _pgdyno.has_mark(line, '\+(goose|migrate)\s+statement(begin|end)');
    END IF;
END $$;

-- How a statement gets out of the transaction that it stands in.
CREATE FUNCTION _pgdyno.way_out_of_transaction(p_statement _pgdyno.statement) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE CASE WHEN p_statement.is_wrapped THEN p_statement.tool END
        WHEN 'goose' THEN 'Add "-- +goose NO TRANSACTION", and let it share no StatementBegin with another statement.'
        WHEN 'sql-migrate' THEN 'Put notransaction after "-- +migrate Up", and let it share no StatementBegin with '
                                'another statement.'
        WHEN 'dbmate' THEN 'Make it the only statement of a file that has "-- migrate:up transaction:false".'
        WHEN 'tern' THEN 'Add the line "---- tern: disable-tx ----".'
        WHEN 'Flyway' THEN 'Give it a file of its own, and beside that a file of the same name with .conf added, '
                           'which says executeInTransaction=false.'
        WHEN 'Diesel' THEN 'Make it the only statement of a migration whose metadata.toml says '
                           'run_in_transaction = false.'
        WHEN 'Prisma' THEN 'Make it the only statement of its migration.'
        WHEN 'golang-migrate' THEN 'Make it the only statement of its file. If you use x-multi-statement, add the line '
                                   '"-- pgdyno: no transaction".'
        ELSE 'Take the statement out from between BEGIN and COMMIT.' END
$$;

CREATE FUNCTION _pgdyno.is_in_transaction(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_statement.is_wrapped OR p_statement.transaction IS NOT NULL $$;
