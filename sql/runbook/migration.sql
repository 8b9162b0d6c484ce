-- A migration's runbook: its statements as they are written, with the advised settings around each build.

-- Those of one statement, the slowest first: it decides the settings.
CREATE FUNCTION _pgdyno.answers_at(p_statement _pgdyno.statement) RETURNS _pgdyno.answer[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(answer ORDER BY answer.seconds DESC NULLS LAST, subject.id)
    FROM _pgdyno.build JOIN _pgdyno.subject ON subject.build_id = build.id, _pgdyno.answer_for(subject.id) answer
    WHERE build.sweep_id = p_statement.sweep_id AND build.position = p_statement.position
$$;

-- The concurrent form of a statement. What a constant or a name means depends on the session and on the statements
-- before, so a definition that has any stays as it is written. A REINDEX may be there for what those have changed.
CREATE FUNCTION _pgdyno.reshaped_lines(p_job _pgdyno.real_job, p_written _pgdyno.statement)
RETURNS _pgdyno.runbook_line[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    definition _pgdyno.definition := p_job.definition;
BEGIN
    IF p_written.command = 'CREATE INDEX' AND NOT _pgdyno.has_only_columns(definition.id) THEN
        definition.clause := (_pgdyno.read_ddl(p_written.sql)).clause;
        p_job.definition := definition;
    END IF;
    -- A primary key looks for NULLs when it takes the index over, unless its safe form has done that.
    RETURN ARRAY(
        SELECT CASE WHEN p_written.may_scan AND NOT p_written.was_drawn_for AND line.statement LIKE '%ADD CONSTRAINT%'
                    THEN _pgdyno.line('written', rtrim(line.statement, ';'), line.blocks,
                                      format('Not timed, and may take long. Blocks %s.', line.blocks))
                    WHEN line.kind = 'step' AND line.blocks <> 'nothing'
                    THEN _pgdyno.line('step', _pgdyno.patiently(NULL, rtrim(line.statement, ';'), true), line.blocks,
                                      line.purpose)
                    ELSE _pgdyno.never_skipped(line) END
        FROM _pgdyno.building_lines(p_job) line);
END $$;

-- The lines for one subject. p_is_alone says that the statement builds no other, so that an old index's disk is
-- free when it ends.
CREATE FUNCTION _pgdyno.migrated_lines(p_answer _pgdyno.answer, p_is_alone boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    job     _pgdyno.real_job := _pgdyno.job_for(p_answer);
    build   _pgdyno.build := _pgdyno.get_build((job.subject).build_id);
    written _pgdyno.statement := _pgdyno.statement_of(build);
BEGIN
    job.definition := _pgdyno.asked_definition((job.subject).id);
    RETURN QUERY SELECT * FROM _pgdyno.carried_lines(written, false);
    RETURN QUERY SELECT * FROM _pgdyno.advised_lines(p_answer, written, false);
    IF written.is_reshaped AND _pgdyno.sets_lock_timeout(written.sweep_id) THEN
        -- The migration's own timeout is for statements that block, and would throw a concurrent build away.
        RETURN QUERY SELECT * FROM _pgdyno.with_lock_timeouts(_pgdyno.reshaped_lines(job, written));
        RETURN NEXT _pgdyno.restoring_line(_pgdyno.place_in_session(written), 'lock_timeout', false);
    ELSIF written.is_reshaped THEN
        RETURN QUERY SELECT * FROM unnest(_pgdyno.reshaped_lines(job, written));
    ELSE
        -- REINDEX of a partitioned table cannot stand in the block that has the option.
        RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
            _pgdyno.build_line(written.sql, CASE WHEN build.is_concurrent THEN 'nothing' ELSE written.blocks END, 1,
                               _pgdyno.exists_now(job) AND p_is_alone AND written.transaction IS NULL),
            CASE WHEN NOT _pgdyno.exists_now(job) OR p_is_alone AND (job.tree[1]).is_leaf
                 THEN _pgdyno.tables_needing_option(job) END, (job.pick).workers);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.advised_lines(p_answer, written, true);
    RETURN QUERY SELECT * FROM _pgdyno.carried_lines(written, true);
END $$;

-- Each row's place is 1 if it begins a line, and 0 if it adds another subject's figures to the line before it.
CREATE FUNCTION _pgdyno.build_statement_lines(p_statement _pgdyno.statement)
RETURNS SETOF _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    answers     _pgdyno.answer[] := _pgdyno.answers_at(p_statement);
    is_reshaped boolean := p_statement.is_reshaped;
    slowest     _pgdyno.answer;
    other       _pgdyno.answer;
    line        _pgdyno.runbook_line;
    costed      _pgdyno.costed_line;
BEGIN
    FOREACH slowest IN ARRAY CASE WHEN is_reshaped THEN answers ELSE answers[:1] END LOOP
        FOR line IN SELECT * FROM _pgdyno.migrated_lines(slowest, cardinality(answers) = 1) LOOP
            costed := _pgdyno.costed(line, slowest);
            costed.place := 1;
            RETURN NEXT costed;
            CONTINUE WHEN is_reshaped OR line.kind <> 'build';
            FOREACH other IN ARRAY answers[2:] LOOP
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

CREATE FUNCTION _pgdyno.is_untimed(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_statement.state IN ('no_answer', 'fails') $$;

-- A statement's own figures, beyond those of the builds that were timed on copies.
CREATE FUNCTION _pgdyno.with_own_figures(
    p_costed _pgdyno.costed_line, p_statement _pgdyno.statement, p_builds _pgdyno.costed_line[])
RETURNS _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    own_wal bigint := CASE WHEN p_statement.wal_bytes IS NULL OR _pgdyno.leaves_out_wal(p_statement.sweep_id)
                           THEN greatest(p_statement.wal_bytes, p_statement.table_bytes + p_statement.index_bytes)
                           ELSE p_statement.wal_bytes END;
BEGIN
    IF p_statement.seconds IS NULL THEN
        RETURN p_costed;
    END IF;
    SELECT greatest(0, p_statement.seconds - coalesce(sum(built.seconds), 0)),
           greatest(0, p_statement.low_seconds - coalesce(sum(built.low_seconds), 0)),
           greatest(0, p_statement.high_seconds - coalesce(sum(built.high_seconds), 0)),
           greatest(0, p_statement.index_bytes - coalesce(sum(built.index_bytes), 0)),
           greatest(0, own_wal - coalesce(sum(built.wal_bytes), 0))
    INTO p_costed.seconds, p_costed.low_seconds, p_costed.high_seconds, p_costed.index_bytes, p_costed.wal_bytes
    FROM unnest(p_builds) built;
    p_costed.most_seconds := p_costed.high_seconds;
    p_costed.table_bytes := p_statement.table_bytes;
    p_costed.temp_bytes := p_statement.temp_bytes;
    RETURN p_costed;
END $$;

-- A rewrite frees the old files at its commit.
CREATE FUNCTION _pgdyno.written_line(p_statement _pgdyno.statement) RETURNS _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    line _pgdyno.runbook_line := _pgdyno.line(
        CASE p_statement.kind WHEN 'psql' THEN 'psql' ELSE 'written' END, p_statement.sql, p_statement.blocks,
        nullif(concat_ws(' ', CASE p_statement.state WHEN 'no_answer' THEN 'Not timed, and may take long.'
                                                     WHEN 'fails' THEN 'It failed in the rehearsal.' END,
                         'Blocks ' || nullif(p_statement.blocks, 'nothing') || '.',
                         'Takes about ' || _pgdyno.seconds(p_statement.seconds) || '.'), ''));
BEGIN
    line.replaces := p_statement.work = '{rewrite}' AND p_statement.transaction IS NULL;
    RETURN line;
END $$;

-- Each file starts from the same settings, as it would in a session of its own. The search_path is left alone: a name
-- means what it does for the role that runs the file.
CREATE FUNCTION _pgdyno.file_preamble(p_sweep_id bigint, p_is_first boolean) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    made text[] := ARRAY(SELECT setting_name FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND setting_name <> '');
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

-- The steps of a safe form that stand in the statement's place, or those after its transaction. The first heavy one has
-- the statement's figures.
CREATE FUNCTION _pgdyno.safe_lines(p_statement _pgdyno.statement, p_is_after boolean) RETURNS SETOF _pgdyno.costed_line
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN has_figures THEN _pgdyno.with_own_figures(costed, p_statement, '{}') ELSE costed END
    FROM (SELECT *, number = min(number) FILTER (WHERE is_heavy) OVER () AS has_figures FROM _pgdyno.safe_step
          WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position AND sql IS NOT NULL) step,
         _pgdyno.plain_costed(CASE WHEN NOT is_heavy THEN _pgdyno.line('step', sql, blocks) ELSE _pgdyno.line(
             'written', sql, blocks, concat_ws(' ', format('Blocks %s.', blocks), CASE WHEN has_figures THEN coalesce(
                 'Takes about ' || _pgdyno.seconds(p_statement.seconds) || '.',
                 'Not timed, and may take long.') END)) END) costed
    WHERE is_after = p_is_after ORDER BY number
$$;

CREATE FUNCTION _pgdyno.lines_of_statement(p_written _pgdyno.statement, p_has_subjects boolean)
RETURNS SETOF _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    lines  _pgdyno.costed_line[];
    costed _pgdyno.costed_line;
BEGIN
    IF p_written.was_drawn_for AND _pgdyno.has_safe_form(p_written) THEN
        RETURN QUERY SELECT * FROM _pgdyno.safe_lines(p_written, false);
        p_written.seconds := NULL;
    ELSIF NOT p_has_subjects THEN
        RETURN NEXT _pgdyno.with_own_figures(_pgdyno.plain_costed(_pgdyno.written_line(p_written)), p_written, '{}');
    END IF;
    IF p_has_subjects THEN
        lines := ARRAY(SELECT _pgdyno.build_statement_lines(p_written));
        FOREACH costed IN ARRAY lines LOOP
            RETURN NEXT costed;
            IF (costed.line).kind = 'build' AND costed.place = 1 AND p_written.seconds IS NOT NULL THEN
                costed := _pgdyno.with_own_figures(_pgdyno.plain_costed(costed.line), p_written, lines);
                costed.place := 0;
                RETURN NEXT costed;
            END IF;
        END LOOP;
    END IF;
    IF p_written.command = 'CREATE INDEX' THEN
        RETURN QUERY SELECT (_pgdyno.plain_costed(line)).* FROM _pgdyno.validity_checks(p_written) line;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.migration_lines(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    built_at int[] := ARRAY(SELECT position FROM _pgdyno.build JOIN _pgdyno.subject ON build_id = build.id
                            WHERE build.sweep_id = p_sweep.id);
    parts    _pgdyno.skippable_part[] := ARRAY(SELECT _pgdyno.skippable_parts(p_sweep));
    next     record;
    last     _pgdyno.statement;
    costed   _pgdyno.costed_line;
BEGIN
    FOR next IN
        SELECT statement, file, position, is_after, opened, closed
        FROM _pgdyno.statement
        CROSS JOIN LATERAL (SELECT false UNION SELECT is_after FROM _pgdyno.safe_step step
                            WHERE (step.sweep_id, step.position) = (p_sweep.id, statement.position)) part (is_after)
        LEFT JOIN unnest(parts) opened ON opened.first = position AND NOT is_after
        LEFT JOIN unnest(parts) closed ON closed.last = position AND NOT is_after
        WHERE sweep_id = p_sweep.id
        ORDER BY coalesce(transaction, position),
                 CASE WHEN moved = 'before' THEN -1 WHEN moved = 'after' OR is_after THEN 1 ELSE 0 END, position
    LOOP
        IF last.position IS NULL OR next.file IS DISTINCT FROM last.file THEN
            RETURN QUERY SELECT (_pgdyno.plain_costed(line)).*
                         FROM _pgdyno.file_preamble(p_sweep.id, last.position IS NULL) line;
        END IF;
        last := next.statement;
        IF (next.opened).first IS NOT NULL THEN
            RETURN NEXT _pgdyno.plain_costed(_pgdyno.skipping_line(next.opened));
        END IF;
        IF (next.closed).mark IS NOT NULL AND (next.closed).is_transaction THEN
            RETURN NEXT _pgdyno.plain_costed(_pgdyno.marking_line(next.closed));
        END IF;
        FOR costed IN
            SELECT * FROM _pgdyno.safe_lines(last, true) WHERE next.is_after
            UNION ALL
            SELECT * FROM _pgdyno.lines_of_statement(last, last.position = ANY (built_at)) WHERE NOT next.is_after
        LOOP
            costed.written_at := last.position;
            RETURN NEXT costed;
        END LOOP;
        IF (next.closed).mark IS NOT NULL AND NOT (next.closed).is_transaction THEN
            RETURN NEXT _pgdyno.plain_costed(_pgdyno.marking_line(next.closed));
        END IF;
        IF (next.closed).last IS NOT NULL THEN
            RETURN NEXT _pgdyno.plain_costed(_pgdyno.line('psql', '\endif'));
        END IF;
    END LOOP;
    RETURN QUERY SELECT (_pgdyno.plain_costed(line)).* FROM _pgdyno.unmarking_lines(parts) line;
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
        IF (costed.line).kind = 'preamble' OR (costed.line).statement = '\endif' THEN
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
