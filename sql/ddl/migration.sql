-- Reads a sweep's ddl into its statements, in their tool's transactions. One CREATE INDEX that comes from no file is no
-- migration, and has none.

-- Appends a statement to p_last, in the transaction that is open after that.
CREATE FUNCTION _pgdyno.add_statement(p_last _pgdyno.statement, p_written _pgdyno.written_statement)
RETURNS _pgdyno.statement LANGUAGE plpgsql AS $$
DECLARE
    added _pgdyno.statement := p_last;
BEGIN
    added.position := p_last.position + 1;
    added.kind := _pgdyno.statement_kind(p_written);
    added.transaction := coalesce(CASE WHEN p_last.kind <> 'commit' THEN p_last.transaction END,
                                  CASE WHEN added.kind = 'begin' THEN added.position END);
    added := _pgdyno.with_text(added, p_written);
    INSERT INTO _pgdyno.statement SELECT added.*;
    RETURN added;
END $$;

-- The BEGIN or the COMMIT that a tool adds.
CREATE FUNCTION _pgdyno.implied(p_sql text) RETURNS _pgdyno.written_statement
LANGUAGE sql IMMUTABLE AS $$ SELECT NULL::int, p_sql, p_sql, false $$;

CREATE FUNCTION _pgdyno.leaves_transaction_open(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_statement.transaction IS NOT NULL AND p_statement.kind <> 'commit' $$;

-- Adds one file's statements after p_last, and returns the last of them.
CREATE FUNCTION _pgdyno.add_file(p_file _pgdyno.migration_file, p_last _pgdyno.statement)
RETURNS _pgdyno.statement LANGUAGE plpgsql AS $$
DECLARE
    statements  _pgdyno.written_statement[] := ARRAY(SELECT each FROM _pgdyno.written_statements(p_file) each);
    tool        text := _pgdyno.tool_of(p_file);
    batches     _pgdyno.batch[] := ARRAY(SELECT each FROM _pgdyno.batches_of(p_file, tool, statements) each);
    first_lines int[] := ARRAY(SELECT first_line FROM unnest(batches));
    kept_path   text; -- the search_path that outlasts a transaction
    last        _pgdyno.statement := p_last;
    next        record;
BEGIN
    last.file := p_file.name;
    last.tool := tool;
    last.search_path := NULL;
    FOR next IN
        SELECT ROW(line, sql, outline, is_ignored)::_pgdyno.written_statement AS written, (batches[batch]).sending,
               count(*) OVER own = 1 AS is_alone, ordinality = max(ordinality) OVER own AS ends_batch
        FROM unnest(statements) WITH ORDINALITY, width_bucket(line, first_lines) batch
        WINDOW own AS (PARTITION BY batch) ORDER BY ordinality
    LOOP
        PERFORM _pgdyno.check_is_sql(p_file.name, next.written);
        last.is_wrapped := next.sending = 'transaction' OR next.sending = 'message' AND NOT next.is_alone;
        IF last.is_wrapped AND NOT next.is_alone AND _pgdyno.statement_kind(next.written) = 'sql'
           AND NOT _pgdyno.leaves_transaction_open(last) THEN
            last := _pgdyno.add_statement(last, _pgdyno.implied('BEGIN'));
        END IF;
        last := _pgdyno.add_statement(last, next.written);
        IF last.sql ~ $re$(?<!\\)(\\\\)*\\'$re$ AND _pgdyno.reads_old_style_string(last) THEN
            PERFORM _pgdyno.refuse_at(p_file.name, last.line,
                'with standard_conforming_strings off, pgdyno cannot tell where a string with \'' ends',
                'Write the quote twice instead.');
        END IF;
        IF last.setting_name IN ('search_path', 'all') THEN
            last.search_path := _pgdyno.path_in(last.setting_value);
            kept_path := CASE WHEN _pgdyno.sets_locally(last.sql) THEN kept_path ELSE last.search_path END;
        END IF;
        IF next.ends_batch AND last.is_wrapped AND _pgdyno.leaves_transaction_open(last) THEN
            last := _pgdyno.add_statement(last, _pgdyno.implied('COMMIT'));
        END IF;
        IF NOT _pgdyno.leaves_transaction_open(last) THEN
            last.search_path := kept_path;
        END IF;
    END LOOP;
    PERFORM _pgdyno.refuse_at(file, line, 'this transaction is never committed, so all of it would be undone',
                              'End it with COMMIT.')
    FROM _pgdyno.statement
    WHERE sweep_id = last.sweep_id AND position = last.transaction AND _pgdyno.leaves_transaction_open(last);
    RETURN last;
END $$;

-- Settles whether the sweep's ddl is a migration, and gives it the text to keep.
CREATE FUNCTION _pgdyno.with_checked_ddl(p_sweep _pgdyno.sweep) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    files      _pgdyno.migration_file[] := _pgdyno.checked_files(p_sweep.ddl);
    statements _pgdyno.written_statement[];
BEGIN
    PERFORM _pgdyno.check_no_password(file) FROM unnest(files) file;
    p_sweep.is_migration := cardinality(files) > 1 OR files[1].name IS NOT NULL
        OR length(p_sweep.ddl) > _pgdyno.limit_on('statement')
        OR p_sweep.ddl ~* '(?n)^\s*--\s*(\+goose|\+migrate|migrate:|-- create above|//@undo)';
    IF NOT p_sweep.is_migration THEN
        statements := ARRAY(SELECT each FROM _pgdyno.written_statements(files[1]) each);
        p_sweep.is_migration := cardinality(statements) > 1
            OR (statements[1].is_ignored OR NOT _pgdyno.creates_index(statements[1].outline)) IS TRUE;
    END IF;
    p_sweep.ddl := _pgdyno.text_of(files);
    PERFORM _pgdyno.read_ddl(p_sweep.ddl) WHERE NOT p_sweep.is_migration;
    RETURN p_sweep;
END $$;

CREATE FUNCTION _pgdyno.add_statements(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last _pgdyno.statement;
    file _pgdyno.migration_file;
BEGIN
    last.sweep_id := p_sweep.id;
    last.position := 0;
    last.blocks := 'nothing';
    last.tables := '{}';
    last.altered_tables := '{}';
    last.is_reshaped := false;
    last.changes_rows := false;
    last.changes_code := false;
    last.may_scan := false;
    last.needs_timing := false;
    last.was_drawn_for := false;
    last.is_only_tried := false;
    last.blocked_tables := '{}';
    last.closed_tables := '{}';
    FOR file IN SELECT * FROM _pgdyno.files_in(p_sweep.ddl) LOOP
        last := _pgdyno.add_file(file, last);
    END LOOP;
END $$;

-- The statement of a sweep that is about one CREATE INDEX, or else NULL.
CREATE FUNCTION _pgdyno.lone_index(p_sweep _pgdyno.sweep) RETURNS _pgdyno.index_statement
LANGUAGE sql AS $$ SELECT _pgdyno.read_ddl(CASE WHEN NOT p_sweep.is_migration THEN p_sweep.ddl END) $$;

CREATE FUNCTION _pgdyno.get_build(p_id bigint) RETURNS _pgdyno.build
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT build FROM _pgdyno.build WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.statement_of(p_build _pgdyno.build) RETURNS _pgdyno.statement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT statement FROM _pgdyno.statement WHERE sweep_id = p_build.sweep_id AND position = p_build.position);
END $$;

-- Its line, and its file if the migration has several.
CREATE FUNCTION _pgdyno.place_of(p_statement _pgdyno.statement) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    first_file text := (SELECT file FROM _pgdyno.statement WHERE sweep_id = p_statement.sweep_id AND position = 1);
    last_file  text := (SELECT file FROM _pgdyno.statement WHERE sweep_id = p_statement.sweep_id
                        ORDER BY position DESC LIMIT 1);
BEGIN
    RETURN _pgdyno.place(CASE WHEN first_file IS DISTINCT FROM last_file THEN p_statement.file END, p_statement.line);
END $$;

-- 'line 3'
CREATE FUNCTION _pgdyno.place_at(p_sweep_id bigint, p_position int) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.place_of(statement) FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND position = p_position
$$;
