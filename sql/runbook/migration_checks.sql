-- What a migration's runbook checks, so that it does what the file does and claims no more.

-- The user's statements run on the path of the role that runs them. pgdyno's own have the schemas that the rehearsal
-- found. This is the condition under which the two differ for a build, or NULL if they cannot.
CREATE FUNCTION _pgdyno.names_differ(p_build _pgdyno.effect, p_written _pgdyno.statement) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws(' OR ',
        format('to_regclass(%s) IS DISTINCT FROM to_regclass(%s)',
               _pgdyno.literal(p_build.name), _pgdyno.literal(p_build.relation)),
        CASE WHEN is_renamed THEN format('current_schemas(false) <> %s', _pgdyno.literal(schemas::text)) END)
    FROM (SELECT p_build.kind <> 'reindex' AND p_build.relation <> p_build.real_table AS is_renamed,
                 ARRAY(SELECT _pgdyno.unquoted(part[1])
                       FROM regexp_matches((_pgdyno.get_sweep(p_build.sweep_id)).search_path,
                                           '"(?:[^"]|"")+"|[^\s,]+', 'g') part) AS schemas) facts
    WHERE cardinality(_pgdyno.name_parts(p_build.name)) = 1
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
    FROM _pgdyno.effect build
    JOIN _pgdyno.statement USING (sweep_id, position)
    JOIN _pgdyno.subject ON subject.effect_id = build.id,
         _pgdyno.names_differ(build, statement) condition,
         _pgdyno.unquoted(_pgdyno.value_at(build, 'role')) role
    WHERE build.sweep_id = p_sweep_id AND condition IS NOT NULL
      AND (is_reshaped OR _pgdyno.tables_needing_option(
                              _pgdyno.job_for(subject, _pgdyno.recommendation_for(subject.id))) IS NOT NULL)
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
        _pgdyno.regclass_literal(name), _pgdyno.literal(new_name),
        _pgdyno.literal(format('index %I is invalid: drop it, and build it again', new_name)))))
    FROM _pgdyno.effect
    WHERE sweep_id = p_written.sweep_id AND position = p_written.position AND NOT p_written.is_reshaped
      AND kind = 'index' AND is_conditional AND NOT is_only AND created_at IS NULL
$$;
