-- Reads a sweep's ddl into its statements and their effects. One CREATE INDEX that comes from no file is no
-- migration, and has neither.

CREATE FUNCTION _pgdyno.statement_kind(p_statement _pgdyno.written_statement) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_statement.outline ~ '(^| )\\[^ ]*$' THEN 'psql'
        WHEN left(p_statement.outline, 20) ~* '^(begin|start transaction)\M' THEN 'begin'
        WHEN left(p_statement.outline, 50) ~* '^(commit|end|rollback|abort)( work| transaction)?( and no chain)?$'
            THEN 'commit'
        ELSE 'sql' END
$$;

CREATE FUNCTION _pgdyno.checked_effects(p_file text, p_statement _pgdyno.written_statement)
RETURNS _pgdyno.effect[] LANGUAGE plpgsql AS $$
DECLARE
    outline text := p_statement.outline;
    head    text := lower(left(outline, 30));
    hint    text;
BEGIN
    IF head !~ '^(create schema|grant|revoke|alter default|explain) '
       AND (_pgdyno.has_phrase(_pgdyno.after_first_word(outline), 'create')
            OR _pgdyno.has_phrase(_pgdyno.after_first_word(outline), 'alter table')) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a second statement begins before this one has ended',
                                            HINT = 'End each statement with a semicolon.';
    END IF;
    RETURN ARRAY(SELECT effect FROM _pgdyno.effects_of(outline) effect);
EXCEPTION WHEN invalid_parameter_value OR invalid_name OR syntax_error THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    PERFORM _pgdyno.refuse_at(p_file, p_statement.line, regexp_replace(SQLERRM, '^ddl ', 'this '), CASE
        WHEN outline ~ '\$\{|\{\{' THEN 'Fill in the placeholders first, as the migration''s tool does.'
        WHEN p_file IS NULL AND outline ~* '^\S+\.sql$' THEN 'Give a file with --ddl-file.'
        ELSE coalesce(nullif(hint, ''), 'Give the migration as SQL. Django prints that with sqlmigrate, and Alembic '
                                        'with upgrade --sql.') END);
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.insert_effects(p_statement _pgdyno.statement, p_effects _pgdyno.effect[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    effect _pgdyno.effect;
BEGIN
    FOREACH effect IN ARRAY p_effects LOOP
        effect.id := nextval('_pgdyno.effect_id_seq');
        effect.sweep_id := p_statement.sweep_id;
        effect.position := p_statement.position;
        INSERT INTO _pgdyno.effect SELECT effect.*;
    END LOOP;
END $$;

-- What the store lacks of a statement, or NULL.
CREATE FUNCTION _pgdyno.why_no_script(p_written _pgdyno.written_statement) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _pgdyno.is_python_step(p_written.sql) THEN 'a step of it is written in Python'
                WHEN _pgdyno.begins(p_written.outline, 'copy') AND _pgdyno.has_phrase(p_written.outline, 'from stdin')
                    THEN 'pgdyno keeps no rows of a COPY' END
$$;

-- Appends a statement to p_last, in the transaction that is open after that.
CREATE FUNCTION _pgdyno.add_statement(p_last _pgdyno.statement, p_written _pgdyno.written_statement)
RETURNS _pgdyno.statement LANGUAGE plpgsql AS $$
DECLARE
    added _pgdyno.statement := p_last;
BEGIN
    added.position := p_last.position + 1;
    added.kind := _pgdyno.statement_kind(p_written);
    added.line := p_written.line;
    added.sql := p_written.sql;
    added.is_ignored := p_written.is_ignored;
    added.why_no_script := _pgdyno.why_no_script(p_written);
    added.is_reshaped := false;
    added.transaction := coalesce(CASE WHEN p_last.kind <> 'commit' THEN p_last.transaction END,
                                  CASE WHEN added.kind = 'begin' THEN added.position END);
    INSERT INTO _pgdyno.statement SELECT added.*;
    RETURN added;
END $$;

-- The BEGIN or the COMMIT that a tool adds.
CREATE FUNCTION _pgdyno.implied(p_sql text) RETURNS _pgdyno.written_statement
LANGUAGE sql IMMUTABLE AS $$ SELECT NULL::int, p_sql, p_sql, false $$;

CREATE FUNCTION _pgdyno.leaves_transaction_open(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_statement.transaction IS NOT NULL AND p_statement.kind <> 'commit' $$;

-- Adds one file's statements after p_last, and returns the last of them. It refuses a file that its tool cannot run.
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
    effects     _pgdyno.effect[];
    seeded      text[] := '{}'; -- the tables of the INSERTs since the last other statement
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
        effects := _pgdyno.checked_effects(p_file.name, next.written);
        -- Of thousands of rows for one table, the first tells whether they meet a trigger.
        IF effects[1].detail IS DISTINCT FROM 'insert' THEN
            seeded := '{}';
        ELSIF effects[1].name = ANY (seeded) THEN
            effects := '{}';
        ELSIF NOT (next.written).is_ignored THEN
            seeded := seeded || effects[1].name;
        END IF;
        last.is_wrapped := next.sending = 'transaction' OR next.sending = 'message' AND NOT next.is_alone;
        IF last.is_wrapped AND NOT next.is_alone AND _pgdyno.statement_kind(next.written) = 'sql'
           AND NOT _pgdyno.leaves_transaction_open(last) THEN
            last := _pgdyno.add_statement(last, _pgdyno.implied('BEGIN'));
        END IF;
        last := _pgdyno.add_statement(last, next.written);
        IF _pgdyno.is_in_transaction(last) AND _pgdyno.needs_own_transaction((next.written).outline) THEN
            PERFORM _pgdyno.refuse_in_transaction(last);
        END IF;
        PERFORM _pgdyno.insert_effects(last, effects) WHERE cardinality(effects) > 0;
        IF effects[1].kind = 'setting' AND effects[1].new_name IN ('search_path', 'all') THEN
            last.search_path := _pgdyno.path_in(effects[1].detail);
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
        p_sweep.is_migration := cardinality(statements) > 1 OR statements[1].is_ignored IS TRUE OR EXISTS (
            SELECT FROM unnest(statements) written, unnest(_pgdyno.checked_effects(NULL, written)) effect
            WHERE effect.kind <> 'index' AND _pgdyno.is_build(effect.kind));
    END IF;
    p_sweep.ddl := _pgdyno.text_of(files);
    PERFORM _pgdyno.read_ddl(p_sweep.ddl) WHERE NOT p_sweep.is_migration;
    RETURN p_sweep;
END $$;

-- The builds that only an earlier statement gives away: in a routine, or on a partition that is attached.
CREATE FUNCTION _pgdyno.add_hidden_builds(p_sweep_id bigint) RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    WITH own AS MATERIALIZED (SELECT * FROM _pgdyno.effect WHERE sweep_id = p_sweep_id),
    hidden AS (
        SELECT code.position
        FROM own code, _pgdyno.statement_of(code) calling, unnest(_pgdyno.names_in(calling.sql)) called
        WHERE code.kind = 'code' AND EXISTS (SELECT FROM own WHERE kind = 'builder')
          AND called IN (SELECT new_name FROM own WHERE kind = 'builder')
        UNION
        SELECT attach.position
        FROM own attach JOIN own built ON _pgdyno.bare_name(built.name) = _pgdyno.bare_name(attach.name)
        WHERE attach.kind = 'rows' AND attach.detail = 'attach'
          AND built.kind IN ('index', 'constraint') AND built.position < attach.position)
    INSERT INTO _pgdyno.effect (sweep_id, position, kind, blocks, may_scan, is_concurrent, is_only, is_conditional)
    SELECT p_sweep_id, position, 'hidden_build', 'writes', false, false, false, false FROM hidden
$$;

CREATE FUNCTION _pgdyno.add_statements(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last _pgdyno.statement;
    file _pgdyno.migration_file;
BEGIN
    last.sweep_id := p_sweep.id;
    last.position := 0;
    FOR file IN SELECT * FROM _pgdyno.files_in(p_sweep.ddl) LOOP
        last := _pgdyno.add_file(file, last);
    END LOOP;
    PERFORM _pgdyno.add_hidden_builds(p_sweep.id);
END $$;

-- The statement of a sweep that is about one CREATE INDEX, or else NULL.
CREATE FUNCTION _pgdyno.lone_index(p_sweep _pgdyno.sweep) RETURNS _pgdyno.index_statement
LANGUAGE sql AS $$ SELECT _pgdyno.read_ddl(CASE WHEN NOT p_sweep.is_migration THEN p_sweep.ddl END) $$;

CREATE FUNCTION _pgdyno.get_effect(p_id bigint) RETURNS _pgdyno.effect
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT effect FROM _pgdyno.effect WHERE id = p_id); END $$;

CREATE FUNCTION _pgdyno.statement_of(p_effect _pgdyno.effect) RETURNS _pgdyno.statement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT statement FROM _pgdyno.statement
            WHERE sweep_id = p_effect.sweep_id AND position = p_effect.position);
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
