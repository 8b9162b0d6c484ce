-- The files of a migration, and the marks that migration tools leave in them.
--
-- A line "-- pgdyno file: NAME" begins a file. The command line puts one before each of --ddl-file.

CREATE FUNCTION _pgdyno.file_mark() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT '-- pgdyno file: ' $$;

-- 'V7__orders.sql, line 3'
CREATE FUNCTION _pgdyno.place(p_file text, p_line int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT concat_ws(', ', p_file, 'line ' || p_line) $$;

CREATE FUNCTION _pgdyno.refuse_at(p_file text, p_line int, p_message text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s: %s', _pgdyno.place(coalesce(p_file, 'ddl'), p_line), p_message), p_hint)
$$;

CREATE FUNCTION _pgdyno.is_down_file(p_name text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_name ~ '(^|[/\\])(([^/\\]*\.|[0-9]+_)?down\.sql|U[0-9][0-9._]*__[^/\\]*)$'
$$;

-- Blanks the lines of a down part, and the rows that follow a COPY, which are not pgdyno's to keep.
CREATE FUNCTION _pgdyno.up_part(p_name text, p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Of goose, sql-migrate, dbmate, tern and MyBatis.
    down_mark constant text := '^\s*(--\s*(\+goose\s+|\+migrate\s+|migrate:)down\M'
                               '|---- create above / drop below ----|--\s*//@undo)';
    up_mark   constant text := '^\s*--\s*(\+goose\s+|\+migrate\s+|migrate:)up\M';
    is_down   boolean := false;
    is_data   boolean := false;
    line      text;
    kept      text[] := '{}';
BEGIN
    IF _pgdyno.is_down_file(p_name) THEN
        RETURN '';
    END IF;
    FOREACH line IN ARRAY string_to_array(p_text, E'\n') LOOP
        IF is_data THEN
            -- The end stays, as a comment, for when the store's text is read.
            is_data := line NOT IN ('\.', '-- \.');
            line := CASE WHEN is_data THEN '' ELSE '-- \.' END;
        ELSIF strpos(line, '--') > 0 AND line ~* down_mark THEN
            is_down := true;
            line := CASE WHEN line ~* '\+goose|migrate' THEN line ELSE '' END;
        ELSIF strpos(line, '--') > 0 AND line ~* up_mark THEN
            is_down := false;
        ELSIF is_down AND line !~* '\+goose\s+no\s+transaction' THEN
            line := '';
        ELSIF line ILIKE 'copy %from stdin%;%' THEN
            is_data := true;
        END IF;
        kept := array_append(kept, line);
    END LOOP;
    RETURN rtrim(array_to_string(kept, E'\n'), E'\n');
END $$;

-- Of goose, sql-migrate or dbmate.
CREATE FUNCTION _pgdyno.has_up_mark(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_text ~* '(?n)^\s*--\s*(\+goose\s+|\+migrate\s+|migrate:)up\M' $$;

-- goose, sql-migrate and dbmate say so in the file. Flyway, Prisma, Diesel and golang-migrate are known by the
-- file's name, and Prisma also by its comments. Django and Alembic write BEGIN themselves, and psql wraps nothing.
CREATE FUNCTION _pgdyno.is_wrapped_by_its_tool(p_name text, p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_text !~* '(?n)^\s*--.*(\+goose\s+no\s+transaction|\+migrate\s+up\s+notransaction|transaction:false)'
       AND (_pgdyno.has_up_mark(p_text)
            OR p_text ~ '(?n)^-- (CreateIndex|CreateTable|AlterTable|DropIndex|AddForeignKey)$'
            OR coalesce(p_name, '')
               ~ '(^|[/\\])((V[0-9][0-9._]*|R)__[^/\\]*|migration\.sql|([^/\\]*\.|[0-9]+_)?up\.sql)$')
$$;

CREATE FUNCTION _pgdyno.files_of(p_ddl text) RETURNS SETOF _pgdyno.migration_file
LANGUAGE plpgsql AS $$
DECLARE
    clean text := regexp_replace(ltrim(p_ddl, U&'\FEFF'), '\r\n?', E'\n', 'g');
    parts text[] := string_to_array(E'\n' || clean, E'\n' || _pgdyno.file_mark());
    bytes bigint := 0;
    file  _pgdyno.migration_file;
BEGIN
    FOR part IN 1..cardinality(parts) LOOP
        file.name := CASE WHEN part > 1 THEN split_part(parts[part], E'\n', 1) END;
        file.text := ltrim(substr(parts[part], coalesce(length(file.name), 0) + 2), U&'\FEFF');
        bytes := bytes + octet_length(file.text);
        IF bytes > _pgdyno.limit_on('migration') THEN
            PERFORM _pgdyno.refuse('the migration is larger than 1MB', 'Give only the files that are yet to be run.');
        END IF;
        CONTINUE WHEN part = 1 AND cardinality(parts) > 1 AND file.text = '';
        -- A failed export leaves such a file, and it would pass any gate.
        IF file.text !~ '\S' AND NOT _pgdyno.is_down_file(file.name) THEN
            PERFORM _pgdyno.refuse(format('%s is empty', file.name),
                                   'Check what wrote it. If it is meant to do nothing, put a comment in it.');
        END IF;
        file.is_wrapped := _pgdyno.is_wrapped_by_its_tool(file.name, file.text);
        file.is_marked := _pgdyno.has_up_mark(file.text);
        file.text := _pgdyno.up_part(file.name, file.text);
        RETURN NEXT file;
    END LOOP;
END $$;

-- The text that the store keeps, which reads as the given one does.
CREATE FUNCTION _pgdyno.text_of(p_files _pgdyno.migration_file[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(concat(_pgdyno.file_mark() || name || E'\n', text), E'\n' ORDER BY ordinality)
    FROM unnest(p_files) WITH ORDINALITY
$$;
