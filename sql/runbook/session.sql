-- A subject's whole runbook: the session's settings around its statements. It needs nothing of another subject's.

-- The real_index rows of a definition, by default the asked one. Generated rows have one that knows only their size.
CREATE FUNCTION _pgdyno.tree_of(p_subject _pgdyno.subject, p_definition_id bigint DEFAULT NULL)
RETURNS _pgdyno.real_index[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    tree   _pgdyno.real_index[] := ARRAY(
        SELECT real_index FROM _pgdyno.real_index
        WHERE definition_id = coalesce(p_definition_id, (_pgdyno.asked_definition(p_subject.id)).id) ORDER BY position);
    leaf   _pgdyno.real_index;
BEGIN
    IF cardinality(tree) > 0 THEN
        RETURN tree;
    END IF;
    leaf.is_leaf := true;
    FOR leaf.table_name, leaf.heap_bytes, leaf.parallel_workers IN
        SELECT name, heap_bytes, parallel_workers FROM _pgdyno.leaves(_pgdyno.whole_dataset(p_subject.source_id))
    LOOP
        tree := tree || leaf;
    END LOOP;
    RETURN tree;
END $$;

CREATE FUNCTION _pgdyno.job_for(p_answer _pgdyno.answer) RETURNS _pgdyno.real_job
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject _pgdyno.subject := _pgdyno.get_subject(p_answer.subject_id);
    server  _pgdyno.server := _pgdyno.real_server(subject.sweep_id);
    job     _pgdyno.real_job;
BEGIN
    job.sweep := _pgdyno.get_sweep(subject.sweep_id);
    server.settings := (job.sweep).migration_settings || server.settings;
    job.server := server;
    job.subject := subject;
    job.definition := _pgdyno.definition_of_candidate(p_answer.pick);
    job.tree := _pgdyno.tree_of(subject, p_answer.definition_id);
    IF NOT _pgdyno.only_lends_figures(p_answer.ground) THEN
        job.pick := _pgdyno.get_candidate(p_answer.pick);
    END IF;
    job.settings := CASE WHEN _pgdyno.keeps_settings(p_answer.ground) THEN _pgdyno.fixed_settings(job.sweep)
                         ELSE (job.pick).settings END;
    RETURN job;
END $$;

CREATE FUNCTION _pgdyno.build_settings(p_job _pgdyno.real_job)
RETURNS SETOF _pgdyno.setting LANGUAGE plpgsql STABLE AS $$
DECLARE
    top        _pgdyno.real_index := p_job.tree[1];
    exists_now boolean := _pgdyno.exists_now(p_job);
    tablespace text := coalesce(CASE WHEN exists_now THEN top.tablespace END, (p_job.definition).tablespace);
BEGIN
    -- The server's definition leaves the tablespace out, and REINDEX keeps it.
    IF tablespace IS NOT NULL AND (NOT exists_now OR (top.state = 'invalid' AND NOT top.is_leaf)) THEN
        RETURN NEXT ROW('default_tablespace'::text, tablespace);
    END IF;
    RETURN QUERY SELECT * FROM unnest(p_job.settings);
    IF EXISTS (SELECT FROM unnest(p_job.tree) WHERE is_leaf
               AND _pgdyno.way_to_workers(p_job.server, p_job.pick, heap_bytes, parallel_workers) = 'setting') THEN
        RETURN NEXT ROW('min_parallel_table_scan_size'::text, '0'::text);
    END IF;
END $$;

-- SET would take a list such as 'a, b' for a single name.
CREATE FUNCTION _pgdyno.set_statement(p_name text, p_value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_value ~ '[,"]' OR p_name IN ('search_path', 'temp_tablespaces') AND p_value ~ '[A-Z]'
                THEN format('SELECT pg_catalog.set_config(%L, %L, false)', p_name, p_value)
                ELSE format('SET %I = %L', p_name, p_value) END
$$;

-- A statement that blocks makes a queue behind it while it waits for its lock, so it must not wait long. A
-- concurrent build's waits block no one, and a timeout in them would throw its work away.
CREATE FUNCTION _pgdyno.lock_timeout_for(p_line _pgdyno.runbook_line) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'SET lock_timeout = ' || CASE
        WHEN p_line.blocks <> 'nothing' THEN '''2s'''
        WHEN p_line.kind IN ('step', 'build') OR p_line.kind = 'written' AND p_line.statement ~* '\mconcurrently\M'
            THEN '0' END
$$;

CREATE FUNCTION _pgdyno.with_lock_timeouts(p_lines _pgdyno.runbook_line[])
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    line      _pgdyno.runbook_line;
    wanted    text;
    in_effect text;
BEGIN
    FOREACH line IN ARRAY p_lines LOOP
        wanted := _pgdyno.lock_timeout_for(line);
        IF wanted <> coalesce(in_effect, '') THEN
            RETURN NEXT _pgdyno.line('setting', wanted);
            in_effect := wanted;
        END IF;
        RETURN NEXT line;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.preamble(p_server _pgdyno.server, p_path text) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN NEXT _pgdyno.line('preamble', 'SET statement_timeout = 0');
    IF p_server.version_num >= 170000 THEN
        RETURN NEXT _pgdyno.line('preamble', 'SET transaction_timeout = 0');
    END IF;
    IF p_path IS NOT NULL THEN
        RETURN NEXT _pgdyno.line('preamble', 'SET search_path = ' || _pgdyno.printable(p_path));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.job_runbook(p_job _pgdyno.real_job)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    building _pgdyno.runbook_line[];
    settings _pgdyno.runbook_line[];
    resets   _pgdyno.runbook_line[];
BEGIN
    SELECT array_agg(_pgdyno.line('setting', _pgdyno.set_statement(name, value))),
           array_agg(_pgdyno.line('setting', format('RESET %I', name)))
    INTO settings, resets FROM _pgdyno.build_settings(p_job);

    -- Generated rows have no real table.
    IF (p_job.tree[1]).schema_name IS NULL THEN
        RETURN QUERY SELECT * FROM unnest(settings);
        RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
            _pgdyno.example_build(p_job), _pgdyno.tables_needing_option(p_job), (p_job.pick).workers);
        RETURN;
    END IF;
    building := ARRAY(SELECT _pgdyno.building_lines(p_job));
    RETURN QUERY SELECT * FROM _pgdyno.preamble(p_job.server, _pgdyno.build_path(p_job.sweep));
    IF EXISTS (SELECT FROM unnest(building) line WHERE line.kind <> 'psql' AND strpos(line.statement, '\') > 0) THEN
        RETURN NEXT _pgdyno.line('setting', 'SET standard_conforming_strings = on');
    END IF;
    RETURN QUERY SELECT * FROM unnest(settings);
    RETURN QUERY SELECT * FROM _pgdyno.with_lock_timeouts(building);
    RETURN QUERY SELECT * FROM unnest(resets) WHERE (p_job.sweep).resets_settings;
END $$;

CREATE FUNCTION _pgdyno.search_line(p_sweep _pgdyno.sweep, p_query _pgdyno.setting, p_session _pgdyno.setting)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line('setting', concat_ws(E'\n',
        CASE WHEN p_query = p_session
            THEN format(E'-- For a recall of %s with LIMIT %s and no filter, each session that searches, or its role,\n'
                        '-- needs at least this. A larger LIMIT or a filter needs more.',
                        p_sweep.recall, _pgdyno.neighbours())
            ELSE format(E'-- A query with LIMIT %s and no filter reaches a recall of %s, in its own transaction, with\n'
                        '--   SET LOCAL %s = %s;\n'
                        '-- Other queries would lose rows, so give a session or a role no less than the default.',
                        _pgdyno.neighbours(), p_sweep.recall, p_query.name, p_query.value) END,
        format('SET %s = %s', p_session.name, p_session.value)))
$$;

-- What the queries of a contest need after the build.
CREATE FUNCTION _pgdyno.query_lines(p_subject _pgdyno.subject, p_answer _pgdyno.answer)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _pgdyno.has_queries(p_subject.sweep_id) AND (_pgdyno.get_definition(p_answer.definition_id)).has_expressions THEN
        RETURN NEXT _pgdyno.line('setting', 'SET lock_timeout = 0');
        RETURN NEXT _pgdyno.line('step', 'ANALYZE ' || _pgdyno.printable(
            coalesce((_pgdyno.get_source(p_subject.source_id)).table_name, 'your_table')),
            p_purpose => 'Gives the planner statistics of the index''s expressions.');
    END IF;
    IF (p_answer.search).name IS NOT NULL AND (p_answer.session_search).name IS NULL THEN
        RETURN NEXT _pgdyno.line('psql', format(
            E'-- The query reaches a recall of %s, in its own transaction, with\n--   %s',
            (_pgdyno.get_sweep(p_subject.sweep_id)).recall,
            _pgdyno.set_locally(p_answer.search, p_answer.iterative_scan)));
    ELSIF (p_answer.search).name IS NOT NULL THEN
        RETURN NEXT _pgdyno.search_line(_pgdyno.get_sweep(p_subject.sweep_id), p_answer.search,
                                        p_answer.session_search);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.subject_runbook(p_answer _pgdyno.answer) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject _pgdyno.subject := _pgdyno.get_subject(p_answer.subject_id);
BEGIN
    IF p_answer.pick IS NOT NULL AND _pgdyno.has_script(subject) THEN
        RETURN QUERY SELECT * FROM _pgdyno.job_runbook(_pgdyno.job_for(p_answer));
        RETURN QUERY SELECT * FROM _pgdyno.query_lines(subject, p_answer);
    END IF;
END $$;
