-- What a migration's runbook checks, so that it does what the file does and claims no more.

-- The user's statements run on the path of the role that runs them. pgdyno's own have the schemas that the rehearsal
-- found. This is the condition under which the two differ for a build, or NULL if they cannot.
CREATE FUNCTION _pgdyno.names_differ(p_build _pgdyno.build, p_written _pgdyno.statement) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws(' OR ',
        format('to_regclass(%s) IS DISTINCT FROM to_regclass(%s)',
               _pgdyno.literal(quote_ident(_pgdyno.bare_name(name))), _pgdyno.literal(name)),
        CASE WHEN p_build.table_name <> p_build.table_origin
             THEN format('current_schemas(false) <> %s', _pgdyno.literal(schemas::text)) END)
    FROM (SELECT CASE WHEN p_build.is_rebuild AND 'index' = ANY (_pgdyno.names_in(p_written.sql))
                      THEN format('%I.%I', (parse_ident(p_build.table_name))[1], p_build.index_name)
                      ELSE p_build.table_name END AS name,
                 ARRAY(SELECT _pgdyno.unquoted(part[1])
                       FROM regexp_matches((_pgdyno.get_sweep(p_build.sweep_id)).search_path,
                                           '"(?:[^"]|"")+"|[^\s,]+', 'g') part) AS schemas) facts
    WHERE _pgdyno.has_bare_name(p_written.sql, name)
      AND (p_written.search_path IS NULL OR strpos(p_written.search_path, '$user') > 0)
$$;

-- These come before all else, so that a script which would mean something else changes nothing.
CREATE FUNCTION _pgdyno.name_checks(p_sweep_id bigint) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.line('guard', _pgdyno.do_block(concat(
               E'\n  PERFORM set_config(''role'', ' || _pgdyno.literal(role) || ', true);',
               E'\n  PERFORM set_config(''search_path'', ' || _pgdyno.literal(search_path) || ', true);',
               format(E'\n  IF %s THEN\n  RAISE USING MESSAGE = %s,\n  HINT = %s;\n  END IF; ', condition,
                      _pgdyno.literal(format('with this search_path, names in %s may stand for other objects '
                                             'than in the rehearsal', _pgdyno.place_at(p_sweep_id, min(position)))),
                      _pgdyno.literal('Nothing was changed. Rehearse with this role''s search_path.')))),
           p_purpose => 'Stops if the names mean something else for this role than in the rehearsal.')
    FROM _pgdyno.build
    JOIN _pgdyno.statement USING (sweep_id, position)
    JOIN _pgdyno.subject ON subject.build_id = build.id,
         _pgdyno.names_differ(build, statement) condition,
         _pgdyno.unquoted(_pgdyno.value_at(statement, 'role')) role
    WHERE build.sweep_id = p_sweep_id AND condition IS NOT NULL
      AND (is_reshaped OR _pgdyno.tables_needing_option(_pgdyno.job_for(_pgdyno.answer_for(subject.id))) IS NOT NULL)
    GROUP BY condition, role, search_path
    ORDER BY min(position)
$$;

-- IF NOT EXISTS succeeds on the invalid index that a failed build has left.
CREATE FUNCTION _pgdyno.validity_checks(p_written _pgdyno.statement) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.line('check', _pgdyno.do_block(format(
        E' IF EXISTS (SELECT FROM pg_catalog.pg_index JOIN pg_catalog.pg_class class ON class.oid = indexrelid\n'
         '  WHERE indrelid = %s AND relname = %s AND NOT indisvalid)\n'
         '  THEN RAISE USING MESSAGE = %s; END IF; ',
        _pgdyno.regclass_literal(table_name), _pgdyno.literal(index_name::name),
        _pgdyno.literal(format('index %I is invalid: drop it, and build it again', index_name)))))
    FROM _pgdyno.read_ddl(CASE WHEN p_written.sql ~* '\mif\s+not\s+exists\M' THEN p_written.sql END)
    WHERE index_name IS NOT NULL AND NOT is_only AND NOT p_written.is_reshaped
$$;
