-- The trial step: drop the index, CHECKPOINT, SET, and a timed CREATE INDEX.

CREATE FUNCTION _pgdyno.action_of(p_kind text, p_workers int DEFAULT NULL, p_settings _pgdyno.setting[] DEFAULT NULL)
RETURNS _pgdyno.action LANGUAGE sql IMMUTABLE AS $$ SELECT p_kind, p_workers, p_settings, NULL::text $$;

-- What a definition needs to mean the same in any session, and to start from where the real build would. A NULL
-- value is the role's default.
CREATE FUNCTION _pgdyno.context_of(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition) RETURNS _pgdyno.setting[]
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.with_setting(
        ROW('search_path', _pgdyno.build_path(p_sweep))::_pgdyno.setting || _pgdyno.carried_settings(p_sweep),
        'default_tablespace', CASE WHEN NOT p_sweep.has_twins THEN p_definition.tablespace END)
$$;

-- Whether the target must be kept from a parallel build that the source cannot do.
CREATE FUNCTION _pgdyno.must_stay_serial(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.has_own_source(p_sweep)
       AND _pgdyno.builds_in_parallel(_pgdyno.build_server(p_sweep.id), p_definition) IS FALSE
$$;

CREATE FUNCTION _pgdyno.trial_order_for(
    p_sweep _pgdyno.sweep, p_series _pgdyno.series, p_candidate _pgdyno.candidate, p_is_warmup boolean)
RETURNS _pgdyno.trial_order LANGUAGE plpgsql AS $$
DECLARE
    definition _pgdyno.definition := _pgdyno.get_definition(p_candidate.definition_id);
    dataset    _pgdyno.dataset := _pgdyno.get_dataset(p_series.dataset_id);
    privileged text[] := CASE WHEN p_sweep.has_twins THEN (_pgdyno.target_server(p_sweep.id)).privileged_settings END;
    settings   _pgdyno.setting[] := p_candidate.settings;
    shown      _pgdyno.setting[] := '{"(maintenance_work_mem,)", "(max_parallel_maintenance_workers,)",
                                      "(max_parallel_workers,)", "(server_version,)"}';
    trial      _pgdyno.trial_order;
BEGIN
    IF _pgdyno.must_stay_serial(p_sweep, definition) THEN
        settings := _pgdyno.with_workers(settings, 0);
    END IF;
    trial.defaults := ARRAY(SELECT each FROM unnest(settings) each WHERE name = ANY (privileged));
    settings := ARRAY(SELECT each FROM unnest(settings) each WHERE each <> ALL (trial.defaults));
    trial.before := ARRAY[_pgdyno.action_of('drop_index')];
    -- The table's own parallel_workers overrides the server's rules by heap size and by memory.
    IF p_candidate.workers IS DISTINCT FROM 0 THEN
        trial.before := trial.before || _pgdyno.action_of('pin_workers', p_workers => p_candidate.workers);
    END IF;
    trial.before := trial.before || _pgdyno.action_of('checkpoint');
    trial.after := ARRAY[_pgdyno.action_of('survey')];
    IF p_sweep.is_cold AND NOT _pgdyno.builds_nothing(definition) THEN
        trial.before := trial.before || _pgdyno.cooling(dataset);
        trial.after := _pgdyno.cache_action('count_cached', dataset) || trial.after;
    END IF;
    trial.before := trial.before || ARRAY[
        _pgdyno.action_of('set', p_settings => _pgdyno.context_of(p_sweep, definition)),
        _pgdyno.action_of('set', p_settings => settings),
        _pgdyno.action_of('show', p_settings => shown || p_candidate.settings)];
    IF NOT _pgdyno.builds_nothing(definition) THEN
        trial.index := ROW(definition.clause, definition.is_unique,
                           (_pgdyno.get_subject(p_series.subject_id)).is_concurrent, definition.exclusion);
    END IF;
    IF NOT p_is_warmup THEN
        trial.after := trial.after || _pgdyno.measuring_actions(p_sweep, dataset, definition);
        trial.writes := _pgdyno.write_order_for(p_sweep, dataset, definition, settings);
    END IF;

    trial.limit_seconds := extract(epoch FROM _pgdyno.time_allowed(p_sweep));
    trial.is_traced := p_series.is_traced;
    trial.reads_wal := (_pgdyno.target_server(p_sweep.id)).may_read_wal;
    trial.has_private_rows := _pgdyno.is_copy(dataset);
    RETURN trial;
END $$;

-- Commits the attempt, and returns its order. NULL if the step has nothing to do.
CREATE FUNCTION _pgdyno.begin_trial(p_job_id bigint, p_pulse _pgdyno.pulse) RETURNS _pgdyno.trial_order
LANGUAGE plpgsql AS $$
DECLARE
    step      _pgdyno.step := _pgdyno.hold_step(p_job_id);
    sweep     _pgdyno.sweep := _pgdyno.get_sweep(step.sweep_id);
    series    _pgdyno.series := _pgdyno.get_series(step.series_id);
    is_warm   boolean := coalesce(series.warm_in = p_pulse.life, false);
    candidate _pgdyno.candidate;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN NULL;
    ELSIF p_pulse.follows_crash AND NOT is_warm THEN
        PERFORM _pgdyno.account_for_crash(series, p_pulse.token);
        series := _pgdyno.get_series(series.id);
    END IF;
    IF NOT p_pulse.is_intact THEN
        PERFORM _pgdyno.unload(series.dataset_id);
        RETURN NULL;
    END IF;
    is_warm := is_warm OR NOT (_pgdyno.get_subject(series.subject_id)).needs_warmup;
    candidate := _pgdyno.next_candidate(sweep, series);
    IF candidate.id IS NULL OR series.state <> 'open' THEN
        RETURN NULL;
    ELSIF NOT is_warm THEN
        candidate := _pgdyno.warmup_candidate(sweep, series);
    END IF;
    INSERT INTO _pgdyno.trial (candidate_id, round, job_id, server_life, table_rows)
    VALUES (candidate.id, CASE WHEN is_warm THEN series.round ELSE 0 END, p_job_id, p_pulse.life,
            (SELECT rows - held_out FROM _pgdyno.dataset WHERE id = series.dataset_id));
    RETURN _pgdyno.trial_order_for(sweep, series, candidate, NOT is_warm);
END $$;

CREATE FUNCTION _pgdyno.trial_of(p_job_id bigint) RETURNS _pgdyno.trial
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT trial FROM _pgdyno.trial WHERE job_id = p_job_id); END $$;

CREATE FUNCTION _pgdyno.finish_trial(p_job_id bigint, p_report _pgdyno.build_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step     _pgdyno.step := _pgdyno.hold_step(p_job_id);
    trial    _pgdyno.trial := _pgdyno.trial_of(p_job_id);
    built_on _pgdyno.dataset := _pgdyno.dataset_of(step);
    is_build boolean := NOT _pgdyno.builds_nothing(_pgdyno.definition_of_candidate(trial.candidate_id));
    spoiled  text := CASE WHEN is_build OR NOT p_report.table_is_intact THEN _pgdyno.spoiled_by(p_report) END;
    not_cold text := CASE WHEN is_build THEN _pgdyno.why_not_cold(built_on, p_report) END;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF trial.id IS NOT NULL AND spoiled IS NOT NULL THEN
        PERFORM _pgdyno.interrupt(trial, 'DY001', spoiled);
        UPDATE _pgdyno.series SET is_traced = false WHERE id = step.series_id AND _pgdyno.sorts_every_row(p_report);
    ELSIF trial.id IS NOT NULL AND not_cold IS NOT NULL THEN
        PERFORM _pgdyno.reject_warm_build(step, trial, not_cold);
    ELSIF trial.id IS NOT NULL AND p_report.query_problem IS NOT NULL THEN
        PERFORM _pgdyno.fail_query(trial, p_report.query_problem);
    ELSIF trial.id IS NOT NULL THEN
        PERFORM CASE WHEN is_build THEN _pgdyno.record_build(trial, step, p_report)
                     ELSE _pgdyno.record_no_build(trial) END;
        PERFORM _pgdyno.record_measurements(trial, p_report);
        UPDATE _pgdyno.dataset SET disk_seconds_per_byte = _pgdyno.disk_seconds_per_byte(p_report.reads, heap_bytes)
        WHERE id = built_on.id AND (p_report.reads).first_seconds IS NOT NULL;
        IF trial.round = 0 THEN
            UPDATE _pgdyno.series SET warm_in = trial.server_life WHERE id = step.series_id;
        ELSE
            PERFORM _pgdyno.flag_outliers(trial.candidate_id);
        END IF;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
