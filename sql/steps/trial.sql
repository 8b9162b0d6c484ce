-- The trial step: drop the index, CHECKPOINT, SET, and a timed CREATE INDEX.

CREATE OR REPLACE FUNCTION _pgdyno.trial_surveys(p_dataset _pgdyno.dataset) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[_pgdyno.script('_pgdyno.feel_pulse', jsonb_build_object(
                     'table', _pgdyno.in_scratch(p_dataset.table_name), 'canary', _pgdyno.in_scratch(_pgdyno.canary_of(p_dataset.table_name)))),
                 _pgdyno.survey_script(p_dataset)]
$$;

-- The table's own parallel_workers overrides the rules by heap size and by memory.
CREATE OR REPLACE FUNCTION _pgdyno.workers_statement(p_table text, p_workers int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('ALTER TABLE %s %s', p_table, coalesce('SET (parallel_workers = ' || p_workers || ')', 'RESET (parallel_workers)'))
$$;

-- The queries just before and just after the build. The first reads the clock last. In the second,
-- now() is the moment at which the server turned to it. Both run on the user's search_path.
CREATE OR REPLACE FUNCTION _pgdyno.stopwatch(p_sweep _pgdyno.sweep, p_settings jsonb, OUT start text, OUT stop text)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    always   constant text[] :=
        '{maintenance_work_mem,max_parallel_maintenance_workers,max_parallel_workers,server_version}';
    readings text := $q$'other_builds', EXISTS (SELECT FROM pg_catalog.pg_stat_get_progress_info('CREATE INDEX'))$q$;
    settings text;
BEGIN
    IF (p_sweep.server->>'reads_wal')::boolean THEN
        readings := $q$'lsn', pg_catalog.pg_current_wal_insert_lsn(), $q$
                 || $q$'redo', (pg_catalog.pg_control_checkpoint()).redo_lsn, $q$ || readings;
    END IF;
    SELECT string_agg(format('%1$L, pg_catalog.current_setting(%1$L)', name), ', ') INTO settings
    FROM (SELECT jsonb_object_keys(p_settings) AS name UNION SELECT unnest(always)) names;
    start := format($q$SELECT pg_catalog.jsonb_build_object('settings', pg_catalog.jsonb_build_object(%s), %s, $q$
                    || $q$'at', pg_catalog.clock_timestamp())$q$, settings, readings);
    stop := format($q$SELECT pg_catalog.jsonb_build_object(%s, 'at', pg_catalog.now())$q$, readings);
END $$;

-- What follows ADD CONSTRAINT name, if the subject is behind an exclusion constraint. Checking that is part of a
-- REINDEX, and can take many times as long as the index itself.
CREATE OR REPLACE FUNCTION _pgdyno.exclusion_of(p_subject _pgdyno.subject) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT constraint_sql FROM _pgdyno.real_index
    WHERE subject_id = coalesce(p_subject.sample_of, p_subject.id) AND position = 0 AND is_exclusion
$$;

-- The statements that are timed. A concurrent build on a partitioned table is one on each partition, and then
-- one on the table that only attaches those. statement_timeout is then lowered as time goes by.
CREATE OR REPLACE FUNCTION _pgdyno.timed_statements(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject,
    p_dataset _pgdyno.dataset)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    by_partition boolean := p_subject.is_concurrent AND (p_dataset.source->>'partitioned')::boolean IS TRUE;
    allowed      interval := CASE WHEN by_partition THEN _pgdyno.time_allowed(p_sweep) END;
    statements   text[] := '{}';
    name         text;
BEGIN
    IF _pgdyno.exclusion_of(p_subject) IS NOT NULL THEN
        RETURN ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I %s', _pgdyno.in_scratch(p_dataset.table_name),
                            _pgdyno.index_of(p_dataset.table_name), _pgdyno.exclusion_of(p_subject))];
    ELSIF allowed IS NOT NULL THEN
        statements := ARRAY[format(
            $q$SELECT pg_catalog.set_config('pgdyno.deadline', (pg_catalog.clock_timestamp() + interval %L)::text, false)$q$,
            extract(epoch FROM allowed) || ' s')];
    END IF;
    FOR name IN SELECT leaf.name FROM _pgdyno.leaves(p_dataset) leaf WHERE by_partition LOOP
        statements := statements || _pgdyno.create_index(
            p_subject.is_unique, true, _pgdyno.index_of(name), _pgdyno.in_scratch(name), p_subject.definition);
        IF allowed IS NOT NULL THEN
            statements := statements || $q$
                SELECT pg_catalog.set_config('statement_timeout', greatest(1, 1 + 1000 * pg_catalog.date_part('epoch',
                    pg_catalog.current_setting('pgdyno.deadline')::timestamptz - pg_catalog.clock_timestamp()
                ))::int8::text, false)$q$::text;
        END IF;
    END LOOP;
    RETURN statements || _pgdyno.create_index(p_subject.is_unique, p_subject.is_concurrent AND NOT by_partition,
        _pgdyno.index_of(p_dataset.table_name), _pgdyno.in_scratch(p_dataset.table_name), p_subject.definition);
END $$;

-- Commits the attempt, and returns what to run. With no "build", the step has nothing to do.
CREATE OR REPLACE FUNCTION _pgdyno.begin_trial(p_job_id bigint, p_replies jsonb,
    OUT clear text, OUT configure text, OUT start text, OUT build text[], OUT stop text, OUT survey text, OUT private_rows boolean)
LANGUAGE plpgsql AS $$
DECLARE
    step      _pgdyno.step := _pgdyno.hold_step(p_job_id);
    sweep     _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = step.sweep_id);
    subject   _pgdyno.subject := (SELECT j FROM _pgdyno.subject j WHERE j.id = step.subject_id);
    dataset   _pgdyno.dataset := _pgdyno.dataset_of(step);
    seen      jsonb := _pgdyno.merged(p_replies);
    warm      boolean := coalesce(subject.warm_in = seen->>'life', false);
    index     text := _pgdyno.index_of(dataset.table_name);
    candidate _pgdyno.candidate;
BEGIN
    private_rows := dataset.source IS NOT NULL;
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    PERFORM _pgdyno.account_for_crash(subject, seen->>'token') WHERE (seen->>'after_crash')::boolean AND NOT warm;
    IF NOT (seen->>'intact')::boolean THEN
        PERFORM _pgdyno.unload(dataset.id);
        RETURN;
    END IF;
    candidate := _pgdyno.next_candidate(sweep, subject);
    IF candidate.id IS NULL THEN
        RETURN;
    ELSIF NOT warm THEN
        candidate := _pgdyno.warmup_candidate(sweep, subject);
    END IF;
    INSERT INTO _pgdyno.trial (candidate_id, round, job_id, server_life, table_rows)
    VALUES (candidate.id, CASE WHEN warm THEN subject.round ELSE 0 END, p_job_id, seen->>'life', dataset.rows);

    clear := concat_ws('; ',
        CASE WHEN dataset.source IS NOT NULL
             THEN format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', _pgdyno.in_scratch(dataset.table_name), index) END,
        format('DROP INDEX IF EXISTS %s', _pgdyno.in_scratch(index)), (
        -- A concurrent build that was cut off leaves the indexes of some partitions.
        SELECT 'DROP INDEX IF EXISTS ' || string_agg(_pgdyno.in_scratch(_pgdyno.index_of(l.name)), ', ')
        FROM _pgdyno.leaves(dataset) l WHERE l.name <> dataset.table_name), (
        SELECT string_agg(_pgdyno.workers_statement(_pgdyno.in_scratch(l.name), coalesce(candidate.workers, l.parallel_workers)), '; ')
        FROM _pgdyno.leaves(dataset) l WHERE candidate.workers IS DISTINCT FROM 0));
    configure := concat_ws('; ',
        CASE WHEN subject.tablespace IS NOT NULL THEN format('SET default_tablespace = %L', subject.tablespace) END,
        (SELECT string_agg(_pgdyno.set_statement(s.key, s.value), '; ') FROM jsonb_each_text(candidate.settings) s),
        CASE WHEN NOT candidate.settings ? 'search_path' THEN 'SET search_path = ' || _pgdyno.build_path(sweep) END,
        format('SET trace_sort = %s; SET client_min_messages = debug1; SET lock_timeout = 0', subject.traced::text),
        'SET statement_timeout = ' || ceil(1000 * extract(epoch FROM _pgdyno.time_allowed(sweep))));
    SELECT w.start, w.stop INTO start, stop FROM _pgdyno.stopwatch(sweep, candidate.settings) w;
    build := _pgdyno.timed_statements(sweep, subject, dataset);
    survey := _pgdyno.survey_script(dataset, jsonb_build_object('index', _pgdyno.in_scratch(index)));
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.finish_trial(p_job_id bigint, p_report jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    trial   _pgdyno.trial := (SELECT t FROM _pgdyno.trial t WHERE t.job_id = p_job_id);
    spoiled text := _pgdyno.spoiled_by(p_report);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF trial.id IS NOT NULL AND spoiled IS NOT NULL THEN
        PERFORM _pgdyno.interrupt(trial, 'DY001', spoiled);
        UPDATE _pgdyno.subject j SET traced = false WHERE j.id = step.subject_id AND _pgdyno.sorts_every_row(p_report);
    ELSIF trial.id IS NOT NULL THEN
        PERFORM _pgdyno.record_build(trial.id, s.server, j, p_report)
        FROM _pgdyno.subject j JOIN _pgdyno.sweep s ON s.id = j.sweep_id WHERE j.id = step.subject_id;
        IF trial.round = 0 THEN
            UPDATE _pgdyno.subject j SET warm_in = trial.server_life WHERE j.id = step.subject_id;
        ELSE
            PERFORM _pgdyno.flag_outliers(trial.candidate_id);
        END IF;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
