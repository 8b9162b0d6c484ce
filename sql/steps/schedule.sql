-- Which step comes next. A target works its sweeps one after another:
--
--   inspect, speed_test, search, then for each dataset: twin (if it has one), load (a step a piece), freeze, trials,
--   cleanup
--
-- A twin for queries gets its other tables, and is completed, after the freeze.
-- A subject on samples of a real table starts with a census. Several indexes end with concurrency tests. Before its
-- builds, a migration has its other statements timed: see timing_rounds.sql.

-- Scratch tables that nothing needs any more, but for those that could not be dropped.
CREATE FUNCTION _pgdyno.garbage(p_target_id int) RETURNS TABLE (table_name text, sweep_id bigint, keep boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT scratch.table_name, sweep.id, coalesce(sweep.keep AND dataset.ready, false)
    FROM _pgdyno.scratch
    LEFT JOIN _pgdyno.dataset ON dataset.id = scratch.dataset_id
    LEFT JOIN _pgdyno.sweep ON sweep.id = dataset.sweep_id
    WHERE scratch.target_id = p_target_id AND scratch.problem IS NULL
      AND CASE WHEN dataset.id IS NULL THEN NOT EXISTS (
                   SELECT FROM _pgdyno.step WHERE step.table_name = scratch.table_name AND kind = 'inspect')
               WHEN scratch.kept THEN false
               WHEN sweep.state IN ('failed', 'cancelled') THEN true
               WHEN dataset.timing_twin_id IS NOT NULL AND _pgdyno.is_timing(sweep.id) THEN false
               ELSE NOT EXISTS (
                   SELECT FROM _pgdyno.dataset user_of JOIN _pgdyno.series ON series.dataset_id = user_of.id
                   WHERE series.state = 'open'
                     AND (user_of.id = dataset.id OR user_of.drawn_from = dataset.id AND NOT user_of.ready)) END;
END $$;

CREATE FUNCTION _pgdyno.next_sweep(p_target_id int) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM _pgdyno.sweep WHERE target_id = p_target_id AND state IN ('queued', 'running')
            ORDER BY state = 'running' DESC, id LIMIT 1);
END $$;

-- A subject's samples take turns round by round, so that drift is not mistaken for an effect of size. Where a review
-- follows each round, none starts the next before all have finished.
CREATE FUNCTION _pgdyno.next_series(p_sweep _pgdyno.sweep) RETURNS _pgdyno.series
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT series FROM _pgdyno.series_of(p_sweep.id) series WHERE state = 'open'
            ORDER BY subject_id, is_sample DESC, round,
                     CASE WHEN _pgdyno.is_reviewed(p_sweep)
                          THEN (_pgdyno.next_candidate(p_sweep, series)).id IS NULL END, id
            LIMIT 1);
END $$;

CREATE FUNCTION _pgdyno.enqueue_step(
    p_target_id int, p_kind text, p_sweep_id bigint, p_series_id bigint, p_table text, p_dataset_id bigint DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO _pgdyno.step (target_id, job_id, kind, sweep_id, series_id, table_name, dataset_id)
    VALUES (p_target_id, _pgdyno.insert_job(p_target_id, p_kind), p_kind, p_sweep_id, p_series_id, p_table,
            p_dataset_id);
END $$;

-- The next step of a series, or first that of the sample which its own is drawn from.
CREATE FUNCTION _pgdyno.enqueue_series_step(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    dataset   _pgdyno.dataset := _pgdyno.get_dataset(p_series.dataset_id);
    companion bigint;
BEGIN
    IF (_pgdyno.get_subject(p_series.subject_id)).needs_census THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'census', p_sweep.id, p_series.id, NULL);
        RETURN;
    ELSIF dataset.pieces_done < dataset.pieces AND NOT (_pgdyno.get_dataset(dataset.drawn_from)).ready THEN
        dataset := _pgdyno.get_dataset(dataset.drawn_from);
        SELECT * INTO p_series FROM _pgdyno.series WHERE subject_id = p_series.subject_id AND dataset_id = dataset.id;
    ELSIF dataset.ready AND NOT (SELECT is_complete FROM _pgdyno.timing_twin WHERE id = dataset.timing_twin_id) THEN
        companion := (SELECT min(id) FROM _pgdyno.datasets_with(dataset.id) WHERE pieces_done < pieces);
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, CASE WHEN companion IS NULL THEN 'complete' ELSE 'load' END,
                                     p_sweep.id, p_series.id, dataset.table_name, companion);
        RETURN;
    END IF;
    PERFORM _pgdyno.enqueue_step(
        p_sweep.target_id,
        CASE WHEN dataset.ready THEN 'trial'
             WHEN p_sweep.has_twins AND NOT dataset.has_twin THEN 'twin'
             WHEN dataset.pieces_done = dataset.pieces THEN 'freeze' ELSE 'load' END,
        p_sweep.id, p_series.id, dataset.table_name);
END $$;

-- A sweep has failed if all of its subjects have. A migration may have none.
CREATE FUNCTION _pgdyno.conclude(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    best _pgdyno.series := (SELECT series FROM _pgdyno.series_of(p_sweep_id) series
                            WHERE NOT is_sample AND NOT (_pgdyno.get_sweep(p_sweep_id)).skips_failed_tables
                            ORDER BY state = 'failed', subject_id LIMIT 1);
BEGIN
    UPDATE _pgdyno.sweep
    SET state = CASE best.state WHEN 'failed' THEN 'failed' ELSE 'done' END,
        error = best.error, hint = best.hint, finished_at = clock_timestamp()
    WHERE id = p_sweep_id;
END $$;

-- Enqueues the sweep's next step, or else moves it on by one series or to its end.
CREATE FUNCTION _pgdyno.move_on(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    series _pgdyno.series := _pgdyno.next_series(p_sweep);
BEGIN
    -- A runner's call to the store must be short.
    PERFORM _pgdyno.keep_answers(p_sweep, statement_timestamp() + '2 s');
    IF series.is_sample AND p_sweep.inspected AND _pgdyno.is_reviewed(p_sweep) THEN
        PERFORM _pgdyno.review_samples(p_sweep, series);
        series := _pgdyno.get_series(series.id);
    END IF;
    IF p_sweep.spent >= p_sweep.budget AND p_sweep.obstacle IS NOT NULL AND NOT _pgdyno.sweep_has_times(p_sweep.id) THEN
        PERFORM _pgdyno.fail_sweep(p_sweep.id, 'the budget ran out while waiting for ' || p_sweep.obstacle,
                                   'Start the sweep again when that is over.');
    ELSIF NOT p_sweep.inspected THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'inspect', p_sweep.id, NULL,
            CASE WHEN p_sweep.has_twins THEN _pgdyno.new_scratch_name() END);
    ELSIF p_sweep.needs_speed_test THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'speed_test', p_sweep.id, NULL, NULL);
    ELSIF _pgdyno.is_searching(p_sweep.id) THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'search', p_sweep.id, NULL, NULL);
    ELSIF _pgdyno.is_timing(p_sweep.id) THEN
        PERFORM _pgdyno.go_on_timing(p_sweep);
    ELSIF series.id IS NULL AND (_pgdyno.next_concurrency_test(p_sweep)).builds IS NOT NULL THEN
        PERFORM _pgdyno.enqueue_step(p_sweep.target_id, 'concurrency_test', p_sweep.id, NULL, NULL);
    ELSIF series.id IS NULL THEN
        PERFORM _pgdyno.conclude(p_sweep.id);
    ELSIF NOT series.is_sample AND _pgdyno.is_sampled(series.subject_id)
          AND NOT _pgdyno.has_finalists(series.subject_id) THEN
        IF NOT _pgdyno.grow_samples(p_sweep, series.subject_id) THEN
            PERFORM _pgdyno.end_sampling(p_sweep, series);
        END IF;
    ELSIF _pgdyno.settle(p_sweep, series) THEN
        PERFORM _pgdyno.enqueue_series_step(p_sweep, series);
    ELSIF NOT series.is_sample AND _pgdyno.is_sampled(series.subject_id) THEN
        PERFORM _pgdyno.keep_models(series.subject_id);
    END IF;
END $$;

-- Gives a target a step if it has none and there is work. It waits for no lock, since its caller may
-- be a user's open transaction; what is passed over, a runner's next heartbeat picks up.
CREATE FUNCTION _pgdyno.advance(p_target_id int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    next    _pgdyno.sweep;
    next_id bigint;
    garbage record;
BEGIN
    -- In an older snapshot another's step would not be seen.
    IF current_setting('transaction_isolation') <> 'read committed'
       OR EXISTS (SELECT FROM _pgdyno.step WHERE target_id = p_target_id)
       OR NOT pg_try_advisory_xact_lock(_pgdyno.lock_class('schedule'), p_target_id) THEN
        RETURN;
    END IF;
    WHILE NOT EXISTS (SELECT FROM _pgdyno.step WHERE target_id = p_target_id) LOOP
        SELECT * INTO garbage FROM _pgdyno.garbage(p_target_id) LIMIT 1;
        IF FOUND THEN
            PERFORM _pgdyno.enqueue_step(p_target_id, 'cleanup', garbage.sweep_id, NULL, garbage.table_name);
            RETURN;
        END IF;
        next_id := _pgdyno.next_sweep(p_target_id);
        SELECT * INTO next FROM _pgdyno.sweep WHERE id = next_id AND state IN ('queued', 'running')
        FOR NO KEY UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        PERFORM _pgdyno.move_on(next);
    END LOOP;
END $$;

-- An error in finding the next step costs no result, and counts against its sweep, so that those behind it go on.
CREATE FUNCTION _pgdyno.advance_for_runner(p_target_id int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM _pgdyno.advance(p_target_id);
EXCEPTION
    WHEN lock_not_available THEN
        NULL;
    WHEN OTHERS OR query_canceled THEN
        PERFORM _pgdyno.note_store_error(_pgdyno.next_sweep(p_target_id), SQLERRM);
END $$;
