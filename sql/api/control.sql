-- Pausing, resuming, cancelling, extending and dropping a sweep.

-- Locks the sweep, and refuses unless it is in one of p_states, if those are given.
CREATE FUNCTION _pgdyno.hold_sweep(p_name text, p_verb text, p_states text[], p_hint text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    held _pgdyno.sweep;
BEGIN
    PERFORM FROM _pgdyno.sweep WHERE name = p_name FOR NO KEY UPDATE;
    held := _pgdyno.sweep_named(p_name);
    IF held.state <> ALL (p_states) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot %s sweep "%s", whose state is %s', p_verb, p_name, held.state), HINT = p_hint;
    END IF;
    RETURN held;
END $$;

-- Takes back the sweep's step, unless that is its clean-up, and lets the target go on.
CREATE FUNCTION _pgdyno.stop_step(p_sweep _pgdyno.sweep, p_even_if_begun boolean, p_why text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.withdraw(job_id, p_why) FROM _pgdyno.step
    WHERE sweep_id = p_sweep.id AND kind <> 'cleanup' AND (p_even_if_begun OR started_at IS NULL);
    SELECT _pgdyno.advance(p_sweep.target_id);
$$;

CREATE FUNCTION _pgdyno.requeue(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    is_busy boolean := EXISTS (SELECT FROM _pgdyno.step WHERE sweep_id = p_sweep.id AND kind <> 'cleanup');
BEGIN
    IF p_sweep.target_id IS NULL THEN
        PERFORM _pgdyno.refuse(format('the target of sweep "%s" was removed', p_sweep.name), 'Start a new sweep.');
    ELSIF p_sweep.source_name IS NOT NULL AND p_sweep.source_address_id IS NULL THEN
        PERFORM _pgdyno.refuse(format('the source of sweep "%s" was removed', p_sweep.name), 'Start a new sweep.');
    END IF;
    UPDATE _pgdyno.sweep SET state = CASE WHEN is_busy THEN 'running' ELSE 'queued' END, finished_at = NULL
    WHERE id = p_sweep.id;
    -- Other work may have had the cache meanwhile.
    UPDATE _pgdyno.series SET warm_in = NULL WHERE id IN (SELECT id FROM _pgdyno.series_of(p_sweep.id)) AND NOT is_busy;
    PERFORM _pgdyno.advance(p_sweep.target_id);
END $$;

CREATE FUNCTION pgdyno.pause(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(
        sweep, 'pause', '{queued,running,paused}', 'Only an unfinished sweep can be paused.');
BEGIN
    UPDATE _pgdyno.sweep SET state = 'paused' WHERE id = held.id;
    PERFORM _pgdyno.stop_step(held, false, NULL);
END $$;
COMMENT ON FUNCTION pgdyno.pause IS 'Lets the step under way finish, and starts no other. The scratch table stays.';

CREATE FUNCTION pgdyno.resume(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(sweep, 'resume', '{queued,running,paused,done}', 'Start a new sweep.');
BEGIN
    PERFORM _pgdyno.requeue(held) WHERE held.state = 'paused';
END $$;
COMMENT ON FUNCTION pgdyno.resume IS 'Puts a paused sweep back in its target''s queue.';

CREATE FUNCTION pgdyno.cancel(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(
        sweep, 'cancel', '{queued,running,paused,cancelled}', 'It has ended already. To delete it, drop it.');
BEGIN
    UPDATE _pgdyno.sweep SET state = 'cancelled', finished_at = coalesce(finished_at, clock_timestamp())
    WHERE id = held.id;
    PERFORM _pgdyno.retry_leftovers(held.target_id);
    PERFORM _pgdyno.stop_step(held, true, 'the sweep was cancelled');
END $$;
COMMENT ON FUNCTION pgdyno.cancel IS
    'Stops the build under way and ends the sweep. Its results stay; a runner drops its scratch table.';

CREATE FUNCTION pgdyno.extend(sweep text, rounds int DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(
        sweep, 'extend', '{done}', 'Only a sweep that is done can be given more rounds.');
    more int := coalesce(rounds, 5);
BEGIN
    PERFORM _pgdyno.refuse('an earlier pgdyno rehearsed this migration, with no twin', 'Start a new sweep.')
    WHERE held.is_outdated;
    PERFORM _pgdyno.check_count('rounds', more, _pgdyno.limit_on('rounds') - coalesce(max(round), 0))
    FROM _pgdyno.series_of(held.id);
    -- A round that the budget cut short is the first of the new ones. Finalists get them in place of their samples.
    UPDATE _pgdyno.series SET state = 'open', last_round = round - out_of_budget::int + more, out_of_budget = false
    WHERE id IN (SELECT id FROM _pgdyno.series_of(held.id)) AND state = 'done'
      AND NOT (is_sample AND _pgdyno.has_finalists(subject_id));
    UPDATE _pgdyno.timing_twin SET last_round = timing_twin.rounds + more * _pgdyno.forms_to_time(held.id)
    WHERE sweep_id = held.id AND EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = held.id AND needs_timing);
    PERFORM _pgdyno.forget_answers(held.id);
    DELETE FROM _pgdyno.warning WHERE sweep_id = held.id AND code IN ('extension_failed', 'source_changed');
    UPDATE _pgdyno.sweep
    SET budget = NULL, rounds = held.rounds + more, is_extended = true, setbacks = 0, obstacle = NULL,
        inspected = NOT needs_second_look,
        -- What the budget chose is now part of the question.
        sample = coalesce(held.sample, (SELECT max(dataset.rows)::text FROM _pgdyno.dataset
                                        WHERE sweep_id = held.id AND share < 1))
    WHERE id = held.id;
    PERFORM _pgdyno.requeue(held);
END $$;
COMMENT ON FUNCTION pgdyno.extend IS
    'Gives a finished sweep more rounds, five by default, of the candidates that remained, without a budget.';

-- Ends a sweep and gives up its scratch tables, kept ones too.
CREATE FUNCTION _pgdyno.release_tables(p_sweep text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(p_sweep, 'drop', NULL, NULL);
BEGIN
    PERFORM pgdyno.cancel(p_sweep) WHERE held.state IN ('queued', 'running', 'paused');
    PERFORM _pgdyno.unload(id) FROM _pgdyno.dataset WHERE sweep_id = held.id;
    UPDATE _pgdyno.scratch SET dataset_id = NULL, problem = NULL
    WHERE table_name IN (SELECT table_name FROM _pgdyno.dataset WHERE sweep_id = held.id);
    PERFORM _pgdyno.advance(held.target_id) WHERE held.target_id IS NOT NULL;
END $$;

CREATE FUNCTION pgdyno.drop_sweep(sweep text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT _pgdyno.release_tables(sweep);
    DELETE FROM _pgdyno.sweep WHERE name = drop_sweep.sweep;
$$;
COMMENT ON FUNCTION pgdyno.drop_sweep IS
    'Cancels a sweep if need be, and deletes it with its results. A runner drops its scratch tables, kept ones too.';
