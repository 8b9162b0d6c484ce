-- A migration's runbook: its statements as they are written, with the advised settings around each build.

-- Those of one statement, the slowest first: it decides the settings.
CREATE FUNCTION _pgdyno.subjects_at(p_statement _pgdyno.statement) RETURNS _pgdyno.advised_subject[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(subject, advice)::_pgdyno.advised_subject ORDER BY advice.seconds DESC NULLS LAST, subject.id)
    FROM _pgdyno.effect JOIN _pgdyno.subject ON subject.effect_id = effect.id,
         _pgdyno.recommendation_for(subject.id) advice
    WHERE effect.sweep_id = p_statement.sweep_id AND effect.position = p_statement.position
$$;

-- Whether the statement gives way to those that build its index concurrently.
CREATE FUNCTION _pgdyno.is_reshaped(p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_subject.is_concurrent
       AND (NOT build.is_concurrent OR build.kind = 'index' AND source.is_partitioned)
    FROM _pgdyno.get_effect(p_subject.effect_id) build, _pgdyno.get_source(p_subject.source_id) source
$$;

-- With p_undoes, the lines that give back what the migration had set. In a transaction both end with it.
CREATE FUNCTION _pgdyno.setting_lines(p_advised _pgdyno.advised_subject, p_undoes boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.line('setting', regexp_replace(
        CASE WHEN wanted IS NULL THEN format('SET %I = DEFAULT', setting.name)
             ELSE _pgdyno.set_statement(setting.name, wanted) END,
        '^SET', CASE WHEN (_pgdyno.statement_of(build)).transaction IS NULL THEN 'SET' ELSE 'SET LOCAL' END))
    FROM _pgdyno.get_effect((p_advised.subject).effect_id) build,
         _pgdyno.build_settings(_pgdyno.job_for(p_advised.subject, p_advised.advice),
                                _pgdyno.keeps_settings((p_advised.advice).ground)) setting,
         LATERAL (SELECT CASE WHEN p_undoes THEN _pgdyno.value_at(build, setting.name) ELSE value END AS wanted) chosen
    WHERE (p_advised.advice).pick IS NOT NULL
      AND (setting.name <> 'default_tablespace' OR _pgdyno.is_reshaped(p_advised.subject))
$$;

-- The lines for one subject. p_is_alone says that the statement builds no other, so that an old index's disk is
-- free when it ends.
CREATE FUNCTION _pgdyno.migrated_lines(p_advised _pgdyno.advised_subject, p_blocks text, p_is_alone boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    job     _pgdyno.real_job := _pgdyno.job_for(p_advised.subject, p_advised.advice);
    written _pgdyno.statement := _pgdyno.statement_of(_pgdyno.get_effect((job.subject).effect_id));
BEGIN
    job.definition := _pgdyno.asked_definition((job.subject).id);
    RETURN QUERY SELECT * FROM _pgdyno.setting_lines(p_advised, false);
    IF _pgdyno.is_reshaped(job.subject) THEN
        RETURN QUERY SELECT * FROM _pgdyno.building_lines(job);
    ELSE
        -- REINDEX of a partitioned table cannot stand in the block that has the option.
        RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
            _pgdyno.build_line(written.sql, p_blocks, 1,
                               _pgdyno.exists_now(job) AND p_is_alone AND written.transaction IS NULL),
            CASE WHEN NOT _pgdyno.exists_now(job) OR p_is_alone AND (job.tree[1]).is_leaf
                 THEN _pgdyno.tables_needing_option(job) END, (job.pick).workers);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.setting_lines(p_advised, true);
END $$;

-- Each row's place is 1 if it begins a line, and 0 if it adds another subject's figures to the line before it.
CREATE FUNCTION _pgdyno.build_statement_lines(p_statement _pgdyno.statement, p_blocks text)
RETURNS SETOF _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    subjects    _pgdyno.advised_subject[] := _pgdyno.subjects_at(p_statement);
    is_reshaped boolean := (SELECT bool_and(_pgdyno.is_reshaped(subject)) FROM unnest(subjects));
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

CREATE FUNCTION _pgdyno.unrehearsed_line(p_statement _pgdyno.statement, p_blocks text, p_may_scan boolean)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.line(
        CASE p_statement.kind WHEN 'psql' THEN 'psql' ELSE 'written' END, p_statement.sql, p_blocks,
        CASE WHEN p_may_scan OR p_blocks <> 'nothing' THEN concat(
            'Not rehearsed', CASE WHEN p_may_scan THEN ', and may rewrite or scan a table' END,
            '. Blocks ', p_blocks, '.')
        END)
$$;

-- Each file starts from the same settings, as it would in a session of its own.
CREATE FUNCTION _pgdyno.migration_lines(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_settings boolean := EXISTS (SELECT FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND kind = 'setting');
    built_at     int[] := ARRAY(SELECT position FROM _pgdyno.effect JOIN _pgdyno.subject ON effect_id = effect.id
                                WHERE effect.sweep_id = p_sweep.id);
    judged       record;
    written      _pgdyno.statement;
    last_file    text;
    costed       _pgdyno.costed_line;
BEGIN
    FOR judged IN SELECT * FROM _pgdyno.judged_statements(p_sweep.id) LOOP
        written := judged.written;
        IF written.position = 1 OR has_settings AND written.file IS DISTINCT FROM last_file THEN
            IF written.position > 1 THEN
                RETURN NEXT _pgdyno.plain_costed(_pgdyno.line('preamble', 'RESET ALL'));
            END IF;
            RETURN QUERY SELECT (_pgdyno.plain_costed(line)).*
                         FROM _pgdyno.preamble(_pgdyno.real_server(p_sweep.id), p_sweep.search_path) line;
        END IF;
        last_file := written.file;
        IF judged.state <> 'not_rehearsed' AND written.position = ANY (built_at) THEN
            FOR costed IN SELECT * FROM _pgdyno.build_statement_lines(written, judged.blocks) LOOP
                costed.written_at := written.position;
                RETURN NEXT costed;
            END LOOP;
        ELSE
            costed := _pgdyno.plain_costed(_pgdyno.unrehearsed_line(written, judged.blocks, judged.may_scan));
            costed.written_at := written.position;
            RETURN NEXT costed;
        END IF;
    END LOOP;
END $$;

-- A migration that sets lock_timeout itself keeps its own.
CREATE FUNCTION _pgdyno.migration_runbook(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_own   boolean := EXISTS (SELECT FROM _pgdyno.effect
                                 WHERE sweep_id = p_sweep.id AND kind = 'setting' AND new_name = 'lock_timeout');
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
