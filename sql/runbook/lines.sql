-- The single statements of a runbook, each with what it blocks. Each may be run again.

CREATE FUNCTION _pgdyno.line(p_kind text, p_statement text, p_blocks text DEFAULT 'nothing',
    p_purpose text DEFAULT NULL)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement || CASE p_kind WHEN 'psql' THEN '' ELSE ';' END, p_blocks, p_kind, p_purpose,
           NULL::float8, NULL::boolean, NULL, false
$$;

CREATE FUNCTION _pgdyno.create_if_missing(
    p_definition _pgdyno.definition, p_index _pgdyno.real_index, p_concurrent boolean, p_only boolean)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.printable(concat_ws(' ',
        'CREATE', CASE WHEN p_definition.is_unique THEN 'UNIQUE' END, 'INDEX',
        CASE WHEN p_concurrent THEN 'CONCURRENTLY' END, 'IF NOT EXISTS', quote_ident(p_index.index_name),
        'ON', CASE WHEN p_only THEN 'ONLY' END, p_index.table_name, p_definition.clause))
$$;

CREATE FUNCTION _pgdyno.drop_concurrently(p_schema text, p_name text) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('step', _pgdyno.printable(format('DROP INDEX CONCURRENTLY IF EXISTS %I.%I', p_schema, p_name)))
$$;

-- An index is invalid while it is being built, too, and must not be taken for a leftover then.
CREATE FUNCTION _pgdyno.refuse_if_building(p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(E' IF EXISTS (SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)\n'
                   '  WHERE datname = current_database() AND relation = %s)\n'
                   '  THEN RAISE ''a build is under way''; END IF;',
                  _pgdyno.regclass_literal(p_index.table_name))
$$;

CREATE FUNCTION _pgdyno.invalid_index_rows(p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(E'FROM pg_index WHERE indexrelid = to_regclass(%s)\n  AND indrelid = %s AND NOT indisvalid',
                  _pgdyno.literal(_pgdyno.sql_name(p_index)), _pgdyno.regclass_literal(p_index.table_name))
$$;

-- DROP INDEX CONCURRENTLY can have no condition but IF EXISTS, so an invalid index gets a name that says so.
CREATE FUNCTION _pgdyno.clear_invalid(p_index _pgdyno.real_index) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name      text := _pgdyno.sql_name(p_index);
    set_aside text := 'pgdyno_invalid_' || left(md5(name), 8);
BEGIN
    RETURN NEXT _pgdyno.line('step',
        _pgdyno.do_block(format(E'%s\n  IF EXISTS (SELECT %s) THEN\n  ALTER INDEX %s RENAME TO %s; END IF; ',
            _pgdyno.refuse_if_building(p_index), _pgdyno.invalid_index_rows(p_index), _pgdyno.printable(name),
            set_aside)),
        p_purpose => 'Sets aside an invalid index that a failed build has left, for the next statement to drop.');
    RETURN NEXT _pgdyno.drop_concurrently(p_index.schema_name, set_aside);
END $$;

-- The same where the script must stay fit for one transaction, and so cannot have CONCURRENTLY.
CREATE FUNCTION _pgdyno.clear_invalid_in_psql(p_index _pgdyno.real_index) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('psql',
        format(E'SELECT ''DROP INDEX CONCURRENTLY '' || indexrelid::regclass\n  %s\n'
                '  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)\n'
                '                  WHERE datname = current_database() AND relation = indrelid) \\gexec',
               _pgdyno.invalid_index_rows(p_index)),
        p_purpose => 'Drops an invalid index of that name, if a failed concurrent build has left one.')
$$;

CREATE FUNCTION _pgdyno.clear_leftovers(p_index _pgdyno.real_index) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN NEXT _pgdyno.line('step', _pgdyno.do_block(format(
        E'%s\n  IF EXISTS (SELECT FROM pg_index WHERE (indisvalid OR indrelid <> %s)\n'
         '  AND indexrelid IN (%s))\n  THEN RAISE ''an index to drop is no leftover''; END IF; ',
        _pgdyno.refuse_if_building(p_index), _pgdyno.regclass_literal(p_index.table_name),
        (SELECT string_agg(format('to_regclass(%s)', _pgdyno.literal(format('%I.%I', p_index.schema_name, name))), ', ')
         FROM unnest(p_index.leftovers) name))),
        p_purpose => 'Makes sure that what the next statements drop is what a failed REINDEX has left.');
    RETURN QUERY SELECT line.* FROM unnest(p_index.leftovers) name,
                                    _pgdyno.drop_concurrently(p_index.schema_name, name) line;
END $$;

-- A new file means that the index was rebuilt, but only on the very server where the plan saw the old one, and in its
-- folder: another database has another folder, and so has another tablespace, to which a file is only copied.
CREATE FUNCTION _pgdyno.was_rebuilt_query(p_server _pgdyno.server, p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(E'SELECT indisvalid AND starts_with(file, %L) AND file <> %L\n'
                   '  AND extract(epoch FROM pg_postmaster_start_time()) = %s AS pgdyno_done\n'
                   '  FROM pg_index, pg_relation_filepath(indexrelid) file WHERE indexrelid = %s',
                  rtrim(p_index.file_path, '0123456789'), p_index.file_path, p_server.started_at,
                  _pgdyno.regclass_literal(_pgdyno.sql_name(p_index)))
    WHERE p_index.file_path IS NOT NULL
$$;

-- A partition's index can be attached to that of a constraint only if it has the constraint too. A partition that
-- holds rows has its index by then; one that is itself partitioned gets it with the constraint.
CREATE FUNCTION _pgdyno.add_constraint(p_index _pgdyno.real_index, p_constraint text)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('step', _pgdyno.do_block(format(
        E' IF NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = to_regclass(%s) AND contype <> ''f'')'
         ' THEN\n  %s; END IF; ',
        _pgdyno.literal(_pgdyno.sql_name(p_index)),
        _pgdyno.printable(format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s', p_index.table_name, p_index.index_name,
            CASE WHEN p_index.is_leaf
                THEN format('%s USING INDEX %I%s', substring(p_constraint FROM '^(?:PRIMARY KEY|UNIQUE)'),
                            p_index.index_name, substring(p_constraint FROM ' DEFERRABLE(?: INITIALLY DEFERRED)?$'))
                ELSE p_constraint END)))),
        'reads and writes')
$$;

-- The table's own parallel_workers overrides the server's rules by heap size and by memory.
CREATE FUNCTION _pgdyno.workers_statement(p_table text, p_workers int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('ALTER TABLE %s %s', p_table,
                  coalesce('SET (parallel_workers = ' || p_workers || ')', 'RESET (parallel_workers)'))
$$;

-- A build with the table option parallel_workers on p_tables, which changes other sessions' plans too. A plain
-- build has it inside one transaction, where nobody sees it and no failure leaves it. A concurrent one cannot.
CREATE FUNCTION _pgdyno.with_workers_option(
    p_build _pgdyno.runbook_line, p_tables _pgdyno.real_index[], p_workers int)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    setting text;
    undoing text;
BEGIN
    SELECT string_agg(_pgdyno.printable(_pgdyno.workers_statement(table_name, p_workers)), E';\n  '),
           string_agg(_pgdyno.printable(_pgdyno.workers_statement(table_name, parallel_workers)), E';\n  ')
    INTO setting, undoing FROM unnest(p_tables);
    IF setting IS NULL THEN
        RETURN NEXT p_build;
    ELSIF p_build.blocks = 'nothing' THEN
        RETURN NEXT _pgdyno.line(
            'step', format(E'-- If you give up halfway, undo this with: %s;\n%s', undoing, setting));
        RETURN NEXT p_build;
        RETURN NEXT _pgdyno.line('step', undoing);
    ELSE
        p_build.statement := _pgdyno.do_block(format(E'\n  %s;\n  %s\n  %s;\n', setting, p_build.statement, undoing))
                          || ';';
        RETURN NEXT p_build;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.never_skipped(p_line _pgdyno.runbook_line) RETURNS _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN p_line.done_if := NULL; RETURN p_line; END $$;

CREATE FUNCTION _pgdyno.precaution_if(p_is boolean, p_line _pgdyno.runbook_line) RETURNS _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN p_line.is_precaution := p_is IS TRUE; RETURN p_line; END $$;
