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

-- Blanks the lines of a down part, and the rows that follow a COPY, which are not pgdyno's to keep. A line's end may
-- be part of a constant, so it stays as it is.
CREATE FUNCTION _pgdyno.up_part(p_name text, p_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Of goose, sql-migrate, dbmate, tern and MyBatis.
    down_mark constant text := '(?i)^\s*(--\s*(?:\+goose\s+|\+migrate\s+|migrate:)down\M'
                               '|---- create above / drop below ----|--\s*//@undo)';
    up_mark   constant text := '^\s*--\s*(\+goose\s+|\+migrate\s+|migrate:)up\M';
    is_down   boolean := false;
    is_data   boolean := false;
    line      text;
    line_end  text;
    kept      text[] := '{}';
BEGIN
    IF _pgdyno.is_down_file(p_name) THEN
        RETURN '';
    END IF;
    FOR line, line_end IN SELECT parts[1], parts[2] FROM regexp_matches(p_text, '([^\r\n]*)(\r\n?|\n|$)', 'g') parts
    LOOP
        IF is_data THEN
            -- The end stays, as a comment, for when the store's text is read.
            is_data := line NOT IN ('\.', '-- \.');
            line := CASE WHEN is_data THEN '' ELSE '-- \.' END;
        ELSIF strpos(line, '--') > 0 AND line ~ down_mark THEN
            is_down := true;
            line := substring(line FROM down_mark);
        ELSIF strpos(line, '--') > 0 AND line ~* up_mark THEN
            is_down := false;
        ELSIF is_down AND line !~* '\+goose\s+no\s+transaction' THEN
            line := '';
        ELSIF line ILIKE 'copy %from stdin%;%' THEN
            is_data := true;
        END IF;
        kept := array_append(kept, line || line_end);
    END LOOP;
    RETURN rtrim(array_to_string(kept, ''), E'\r\n');
END $$;

CREATE FUNCTION _pgdyno.is_empty_file(p_file _pgdyno.migration_file) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_file.text !~ '\S' AND _pgdyno.is_down_file(p_file.name) IS NOT TRUE $$;

-- The files as they stand in ddl.
CREATE FUNCTION _pgdyno.files_in(p_ddl text) RETURNS SETOF _pgdyno.migration_file
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts text[] := string_to_array(E'\n' || ltrim(p_ddl, U&'\FEFF'), E'\n' || _pgdyno.file_mark());
    file  _pgdyno.migration_file;
BEGIN
    FOR part IN 1..cardinality(parts) LOOP
        file.name := CASE WHEN part > 1 THEN split_part(parts[part], E'\n', 1) END;
        file.text := ltrim(substr(parts[part], coalesce(length(file.name), 0) + 2), U&'\FEFF');
        file.name := rtrim(file.name, E'\r');
        CONTINUE WHEN part = 1 AND cardinality(parts) > 1 AND file.text !~ '\S';
        RETURN NEXT file;
    END LOOP;
END $$;

-- The same as the store may keep them, in the order in which they will run. Flyway has an order of its own.
CREATE FUNCTION _pgdyno.checked_files(p_ddl text) RETURNS _pgdyno.migration_file[]
LANGUAGE plpgsql AS $$
DECLARE
    given      _pgdyno.migration_file[] := ARRAY(SELECT file FROM _pgdyno.files_in(p_ddl) file);
    is_flyways boolean := (SELECT bool_and(_pgdyno.is_flyway_file(name) OR _pgdyno.is_down_file(name) IS TRUE)
                           FROM unnest(given));
BEGIN
    IF (SELECT sum(octet_length(text)) FROM unnest(given)) > _pgdyno.limit_on('migration') THEN
        PERFORM _pgdyno.refuse('the migration is larger than 1MB', 'Give only the files that are yet to be run.');
    END IF;
    -- A failed export leaves such a file, and it would pass any gate.
    PERFORM _pgdyno.refuse(format('%s is empty', coalesce(min(name), 'ddl')),
                           'Check what wrote it. If it is meant to do nothing, put a comment in it.')
    FROM unnest(given) file WHERE _pgdyno.is_down_file(name) IS NOT TRUE HAVING bool_and(_pgdyno.is_empty_file(file));
    RETURN ARRAY(
        SELECT ROW(name, _pgdyno.cleaned(_pgdyno.up_part(name, text)))::_pgdyno.migration_file
        FROM unnest(given) WITH ORDINALITY
        ORDER BY CASE WHEN is_flyways AND _pgdyno.is_flyway_file(name) THEN _pgdyno.flyway_version(name) END,
                 CASE WHEN is_flyways THEN replace(_pgdyno.base_name(name), '_', ' ') END COLLATE "C", ordinality);
END $$;

-- The text that the store keeps, which reads as the given one does.
CREATE FUNCTION _pgdyno.text_of(p_files _pgdyno.migration_file[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(concat(_pgdyno.file_mark() || name || E'\n', text), E'\n' ORDER BY ordinality)
    FROM unnest(p_files) WITH ORDINALITY
$$;
