-- The statements of a plan's builds.

CREATE FUNCTION _pgdyno.settings_of(p_sweep _pgdyno.sweep, p_setup _pgdyno.setup) RETURNS _pgdyno.setting[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    others _pgdyno.setting[] := coalesce((_pgdyno.get_candidate(p_setup.candidate_id)).settings,
                                         _pgdyno.fixed_settings(p_sweep));
BEGIN
    RETURN _pgdyno.with_workers(_pgdyno.with_memory(others, p_setup.memory_kb), p_setup.workers);
END $$;

-- An index of unknown size has a setup, so that it gets a turn and settings, but that setup's figures say nothing.
CREATE FUNCTION _pgdyno.figures_of(p_item _pgdyno.item, p_setup _pgdyno.setup) RETURNS _pgdyno.setup
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_item.basis <> 'unknown' THEN p_setup END $$;

-- A listed index needs no definition to be rebuilt, and no answer.
CREATE FUNCTION _pgdyno.job_of_item(p_sweep _pgdyno.sweep, p_item _pgdyno.item) RETURNS _pgdyno.real_job
LANGUAGE plpgsql STABLE AS $$
DECLARE
    listed  _pgdyno.listed_index := (SELECT listed_index FROM _pgdyno.listed_index
                                     WHERE sweep_id = p_sweep.id AND name = p_item.subject);
    subject _pgdyno.subject;
    leaf    _pgdyno.real_index;
    job     _pgdyno.real_job;
BEGIN
    IF listed.position IS NULL THEN
        RETURN (SELECT _pgdyno.job_for(_pgdyno.answer_for(id)) FROM _pgdyno.subject
                WHERE sweep_id = p_sweep.id AND name = p_item.subject);
    END IF;
    subject.replaces_index := true;
    subject.is_concurrent := p_item.is_concurrent;
    leaf.position := 0;
    leaf.is_leaf := true;
    leaf.table_name := listed.table_name;
    leaf.heap_bytes := greatest(1, listed.heap_bytes);
    leaf.parallel_workers := listed.parallel_workers;
    leaf.schema_name := listed.schema_name;
    leaf.index_name := listed.index_name;
    leaf.state := CASE WHEN listed.is_valid THEN 'valid' ELSE 'invalid' END;
    leaf.file_path := listed.file_path;
    leaf.leftovers := listed.leftovers;
    job.sweep := p_sweep;
    job.server := _pgdyno.real_server(p_sweep.id);
    job.subject := subject;
    job.tree := ARRAY[leaf];
    RETURN job;
END $$;

CREATE FUNCTION _pgdyno.run_lines(p_sweep _pgdyno.sweep, p_run _pgdyno.run) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    setup    _pgdyno.setup := p_run.setup;
    pick   _pgdyno.candidate := _pgdyno.get_candidate(setup.candidate_id);
    job    _pgdyno.real_job := _pgdyno.job_of_item(p_sweep, p_run.item);
    lines  _pgdyno.runbook_line[];
    line   _pgdyno.runbook_line;
    built  float8;
    costed _pgdyno.costed_line;
BEGIN
    pick.settings := _pgdyno.settings_of(p_sweep, setup);
    pick.memory_kb := setup.memory_kb;
    pick.workers := setup.workers;
    job.pick := pick;
    job.settings := pick.settings;
    costed.subject := (p_run.item).subject;
    setup := _pgdyno.figures_of(p_run.item, setup);
    costed.keeps_settings := false;
    SELECT array_agg(each), nullif(sum(share), 0) INTO lines, built FROM _pgdyno.job_runbook(job) each;
    FOREACH line IN ARRAY lines LOOP
        -- The setup is for the partitions that are built, which may not be all.
        line.share := line.share / built;
        costed.line := line;
        costed.seconds := setup.seconds * line.share;
        costed.low_seconds := setup.low_seconds * line.share;
        costed.high_seconds := setup.high_seconds * line.share;
        costed.most_seconds := costed.high_seconds;
        costed.index_bytes := setup.index_bytes * line.share;
        costed.temp_bytes := setup.temp_bytes * line.share;
        costed.wal_bytes := CASE WHEN line.share IS NOT NULL
                                 THEN _pgdyno.real_wal(p_sweep.id, setup.index_bytes, setup.wal_bytes) * line.share END;
        RETURN NEXT costed;
    END LOOP;
END $$;
