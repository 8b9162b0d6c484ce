-- A migration's runbook: its statements as they are written, with the advised settings around each build.

-- Those of one statement, the slowest first: it decides the settings.
CREATE FUNCTION _pgdyno.subjects_at(p_statement _pgdyno.statement) RETURNS _pgdyno.advised_subject[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(subject, advice)::_pgdyno.advised_subject ORDER BY advice.seconds DESC NULLS LAST, subject.id)
    FROM _pgdyno.effect JOIN _pgdyno.subject ON subject.effect_id = effect.id,
         _pgdyno.recommendation_for(subject.id) advice
    WHERE effect.sweep_id = p_statement.sweep_id AND effect.position = p_statement.position
$$;

-- The concurrent form of a statement. What a constant or a name means depends on the session and on the statements
-- before, so a definition that has any stays as it is written. A REINDEX may be there for what those have changed.
CREATE FUNCTION _pgdyno.reshaped_lines(p_job _pgdyno.real_job) RETURNS _pgdyno.runbook_line[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    build      _pgdyno.effect := _pgdyno.get_effect((p_job.subject).effect_id);
    definition _pgdyno.definition := p_job.definition;
BEGIN
    IF build.kind = 'index' AND NOT _pgdyno.has_only_columns(definition.id) THEN
        definition.clause := (_pgdyno.read_ddl((_pgdyno.statement_of(build)).sql)).clause;
        p_job.definition := definition;
    END IF;
    -- A primary key looks for NULLs when it takes the index over.
    RETURN ARRAY(
        SELECT CASE WHEN _pgdyno.is_unmeasured_scan(build) AND line.statement LIKE '%ADD CONSTRAINT%'
                    THEN _pgdyno.line('written', rtrim(line.statement, ';'), line.blocks,
                                      format('Not timed, and may take long. Blocks %s.', line.blocks))
                    ELSE _pgdyno.never_skipped(line) END
        FROM _pgdyno.building_lines(p_job) line);
END $$;

-- The lines for one subject. p_is_alone says that the statement builds no other, so that an old index's disk is
-- free when it ends.
CREATE FUNCTION _pgdyno.migrated_lines(p_advised _pgdyno.advised_subject, p_blocks text, p_is_alone boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    job     _pgdyno.real_job := _pgdyno.job_for(p_advised.subject, p_advised.advice);
    written _pgdyno.statement := _pgdyno.statement_of(_pgdyno.get_effect((job.subject).effect_id));
BEGIN
    job.definition := _pgdyno.asked_definition((job.subject).id);
    RETURN QUERY SELECT * FROM _pgdyno.carried_lines(written, false);
    RETURN QUERY SELECT * FROM _pgdyno.advised_lines(p_advised, written, false);
    IF written.is_reshaped AND _pgdyno.sets_lock_timeout(written.sweep_id) THEN
        -- The migration's own timeout is for statements that block, and would throw a concurrent build away.
        RETURN QUERY SELECT * FROM _pgdyno.with_lock_timeouts(_pgdyno.reshaped_lines(job));
        RETURN NEXT _pgdyno.restoring_line(_pgdyno.place_in_session(written), 'lock_timeout', false);
    ELSIF written.is_reshaped THEN
        RETURN QUERY SELECT * FROM unnest(_pgdyno.reshaped_lines(job));
    ELSE
        -- REINDEX of a partitioned table cannot stand in the block that has the option.
        RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
            _pgdyno.build_line(written.sql, p_blocks, 1,
                               _pgdyno.exists_now(job) AND p_is_alone AND written.transaction IS NULL),
            CASE WHEN NOT _pgdyno.exists_now(job) OR p_is_alone AND (job.tree[1]).is_leaf
                 THEN _pgdyno.tables_needing_option(job) END, (job.pick).workers);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.advised_lines(p_advised, written, true);
    RETURN QUERY SELECT * FROM _pgdyno.carried_lines(written, true);
END $$;

-- Each row's place is 1 if it begins a line, and 0 if it adds another subject's figures to the line before it.
CREATE FUNCTION _pgdyno.build_statement_lines(p_statement _pgdyno.statement, p_blocks text)
RETURNS SETOF _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    subjects    _pgdyno.advised_subject[] := _pgdyno.subjects_at(p_statement);
    is_reshaped boolean := p_statement.is_reshaped;
    slowest     _pgdyno.advised_subject;
    other       _pgdyno.advised_subject;
    line        _pgdyno.runbook_line;
    costed      _pgdyno.costed_line;
BEGIN
    FOREACH slowest IN ARRAY CASE WHEN is_reshaped THEN subjects ELSE subjects[:1] END LOOP
        FOR line IN SELECT * FROM _pgdyno.migrated_lines(slowest, p_blocks, cardinality(subjects) = 1) LOOP
            costed := _pgdyno.costed(line, slowest);
            costed.place := 1;
            RETURN NEXT costed;
            CONTINUE WHEN is_reshaped OR line.kind <> 'build';
            FOREACH other IN ARRAY subjects[2:] LOOP
                costed := _pgdyno.costed(line, other);
                costed.place := 0;
                RETURN NEXT costed;
            END LOOP;
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.plain_costed(p_line _pgdyno.runbook_line) RETURNS _pgdyno.costed_line
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    costed _pgdyno.costed_line;
BEGIN
    costed.place := 1;
    costed.line := p_line;
    RETURN costed;
END $$;

CREATE FUNCTION _pgdyno.unrehearsed_line(p_statement _pgdyno.statement, p_blocks text, p_is_untimed boolean)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line(
        CASE p_statement.kind WHEN 'psql' THEN 'psql' ELSE 'written' END, p_statement.sql, p_blocks,
        CASE WHEN p_is_untimed OR p_blocks <> 'nothing' THEN concat(
            'Not rehearsed', CASE WHEN p_is_untimed THEN ', and may take long' END, '.',
            ' Blocks ' || nullif(p_blocks, 'nothing') || '.')
        END)
$$;

-- Each file starts from the same settings, as it would in a session of its own. The search_path is left alone: a name
-- means what it does for the role that runs the file.
CREATE FUNCTION _pgdyno.file_preamble(p_sweep_id bigint, p_is_first boolean) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    made text[] := ARRAY(SELECT new_name FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND kind = 'setting');
BEGIN
    IF p_is_first OR made <> '{}' THEN
        RETURN QUERY SELECT line.*
                     FROM unnest('{session_authorization,role,all}'::text[]) name,
                          _pgdyno.line('preamble', 'RESET ' || upper(name)) line
                     WHERE NOT p_is_first AND (name = 'all' OR name = ANY (made));
        RETURN QUERY SELECT * FROM _pgdyno.preamble(_pgdyno.real_server(p_sweep_id), NULL);
    END IF;
    IF p_is_first THEN
        RETURN QUERY SELECT * FROM _pgdyno.name_checks(p_sweep_id);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.migration_lines(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    built_at int[] := ARRAY(SELECT position FROM _pgdyno.effect JOIN _pgdyno.subject ON effect_id = effect.id
                            WHERE effect.sweep_id = p_sweep.id);
    judged   record;
    written  _pgdyno.statement;
    last     _pgdyno.statement;
    costed   _pgdyno.costed_line;
BEGIN
    FOR judged IN
        SELECT * FROM _pgdyno.judged_statements(p_sweep.id) each
        ORDER BY coalesce((each.written).transaction, (each.written).position),
                 CASE (each.written).moved WHEN 'before' THEN -1 WHEN 'after' THEN 1 ELSE 0 END,
                 (each.written).position
    LOOP
        written := judged.written;
        IF last.position IS NULL OR written.file IS DISTINCT FROM last.file THEN
            RETURN QUERY SELECT (_pgdyno.plain_costed(line)).*
                         FROM _pgdyno.file_preamble(p_sweep.id, last.position IS NULL) line;
        END IF;
        last := written;
        IF written.position = ANY (built_at) THEN
            FOR costed IN SELECT * FROM _pgdyno.build_statement_lines(written, judged.blocks) LOOP
                costed.written_at := written.position;
                RETURN NEXT costed;
            END LOOP;
        ELSE
            costed := _pgdyno.plain_costed(_pgdyno.unrehearsed_line(written, judged.blocks, judged.is_untimed));
            costed.written_at := written.position;
            RETURN NEXT costed;
        END IF;
        IF judged.state <> 'not_rehearsed' THEN
            RETURN QUERY SELECT (_pgdyno.plain_costed(line)).* FROM _pgdyno.validity_checks(written) line;
        END IF;
    END LOOP;
END $$;

-- A migration that sets lock_timeout itself keeps its own.
CREATE FUNCTION _pgdyno.migration_runbook(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_own   boolean := _pgdyno.sets_lock_timeout(p_sweep.id);
    in_effect text := '';
    wanted    text;
    costed    _pgdyno.costed_line;
    setting   _pgdyno.costed_line;
    place     bigint := 0;
BEGIN
    IF (_pgdyno.real_server(p_sweep.id)).id IS NULL THEN
        RETURN;
    END IF;
    FOR costed IN SELECT * FROM _pgdyno.migration_lines(p_sweep) LOOP
        wanted := _pgdyno.lock_timeout_for(costed.line);
        IF (costed.line).kind = 'preamble' THEN
            in_effect := '';
        ELSIF wanted <> in_effect AND NOT has_own THEN
            in_effect := wanted;
            setting := _pgdyno.plain_costed(_pgdyno.line('setting', wanted));
            place := place + 1;
            setting.place := place;
            RETURN NEXT setting;
        END IF;
        place := place + costed.place;
        costed.place := place;
        RETURN NEXT costed;
    END LOOP;
END $$;
