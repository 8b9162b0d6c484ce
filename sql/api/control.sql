-- Pausing, resuming, cancelling, extending and dropping a sweep.

CREATE OR REPLACE FUNCTION _pgdyno.sweep_named(p_name text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.name = p_name);
BEGIN
    IF sweep.id IS NULL THEN
        PERFORM _pgdyno.refuse(format('there is no sweep "%s"', p_name), 'pgdyno status, or the view pgdyno.sweeps, lists them.');
    END IF;
    RETURN sweep;
END $$;

-- Locks the sweep, and refuses unless it is in one of p_states, if those are given.
CREATE OR REPLACE FUNCTION _pgdyno.hold_sweep(p_name text, p_verb text, p_states text[], p_hint text) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    sweep _pgdyno.sweep;
BEGIN
    PERFORM FROM _pgdyno.sweep s WHERE s.name = p_name FOR NO KEY UPDATE;
    sweep := _pgdyno.sweep_named(p_name);
    IF sweep.state <> ALL (p_states) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot %s sweep "%s", whose state is %s', p_verb, p_name, sweep.state), HINT = p_hint;
    END IF;
    RETURN sweep;
END $$;

-- Takes back the sweep's step, unless that is its clean-up, and lets the target go on.
CREATE OR REPLACE FUNCTION _pgdyno.stop_step(p_sweep _pgdyno.sweep, p_even_if_begun boolean, p_why text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.withdraw(t.job_id, p_why) FROM _pgdyno.step t
    WHERE t.sweep_id = p_sweep.id AND t.kind <> 'cleanup' AND (p_even_if_begun OR t.started_at IS NULL);
    SELECT _pgdyno.advance(p_sweep.target_id);
$$;

CREATE OR REPLACE FUNCTION _pgdyno.requeue(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    busy boolean := EXISTS (SELECT FROM _pgdyno.step t WHERE t.sweep_id = p_sweep.id AND t.kind <> 'cleanup');
BEGIN
    IF p_sweep.target_id IS NULL THEN
        PERFORM _pgdyno.refuse(format('the target of sweep "%s" was removed', p_sweep.name), 'Start a new sweep.');
    END IF;
    UPDATE _pgdyno.sweep s SET state = CASE WHEN busy THEN 'running' ELSE 'queued' END, finished_at = NULL WHERE s.id = p_sweep.id;
    -- Other work may have had the cache meanwhile.
    UPDATE _pgdyno.subject j SET warm_in = NULL WHERE j.sweep_id = p_sweep.id AND NOT busy;
    PERFORM _pgdyno.advance(p_sweep.target_id);
END $$;

CREATE OR REPLACE FUNCTION pgdyno.pause(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(sweep, 'pause', '{queued,running,paused}', 'Only an unfinished sweep can be paused.');
BEGIN
    UPDATE _pgdyno.sweep s SET state = 'paused' WHERE s.id = held.id;
    PERFORM _pgdyno.stop_step(held, false, NULL);
END $$;
COMMENT ON FUNCTION pgdyno.pause IS 'Lets the step under way finish, and starts no other. The scratch table stays.';

CREATE OR REPLACE FUNCTION pgdyno.resume(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(sweep, 'resume', '{queued,running,paused,done}', 'Start a new sweep.');
BEGIN
    PERFORM _pgdyno.requeue(held) WHERE held.state = 'paused';
END $$;
COMMENT ON FUNCTION pgdyno.resume IS 'Puts a paused sweep back in its target''s queue.';

CREATE OR REPLACE FUNCTION pgdyno.cancel(sweep text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(sweep, 'cancel', '{queued,running,paused,cancelled}', 'It has ended already. To delete it, drop it.');
BEGIN
    UPDATE _pgdyno.sweep s SET state = 'cancelled', finished_at = coalesce(s.finished_at, clock_timestamp()) WHERE s.id = held.id;
    PERFORM _pgdyno.retry_leftovers(held.target_id);
    PERFORM _pgdyno.stop_step(held, true, 'the sweep was cancelled');
END $$;
COMMENT ON FUNCTION pgdyno.cancel IS 'Stops the build under way and ends the sweep. Its results stay; a runner drops its scratch table.';

CREATE OR REPLACE FUNCTION pgdyno.extend(sweep text, rounds int DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(sweep, 'extend', '{done}', 'Only a sweep that is done can be given more rounds.');
    more int := coalesce(rounds, 5);
BEGIN
    PERFORM _pgdyno.check_count('rounds', more, _pgdyno.limit_on('rounds') - max(j.round))
    FROM _pgdyno.subject j WHERE j.sweep_id = held.id;
    -- A round that the budget cut short is the first of the new ones. Finalists get them in place of their samples.
    UPDATE _pgdyno.subject j SET state = 'open', last_round = j.round - j.out_of_budget::int + more, out_of_budget = false
    WHERE j.sweep_id = held.id AND j.state = 'done' AND NOT _pgdyno.has_finalists(j.sample_of);
    UPDATE _pgdyno.sweep s SET budget = NULL, rounds = s.rounds + more,
        -- What the budget chose is now part of the question.
        sample = coalesce(s.sample, (SELECT max(d.rows)::text FROM _pgdyno.dataset d WHERE d.sweep_id = s.id AND d.sample_of IS NOT NULL))
    WHERE s.id = held.id;
    PERFORM _pgdyno.requeue(held);
END $$;
COMMENT ON FUNCTION pgdyno.extend IS 'Gives a finished sweep more rounds, five by default, of the candidates that remained, without a budget.';

-- Ends a sweep and gives up its scratch tables, kept ones too.
CREATE OR REPLACE FUNCTION _pgdyno.release_tables(p_sweep text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    held _pgdyno.sweep := _pgdyno.hold_sweep(p_sweep, 'drop', NULL, NULL);
BEGIN
    PERFORM pgdyno.cancel(p_sweep) WHERE held.state IN ('queued', 'running', 'paused');
    PERFORM _pgdyno.unload(dataset.id) FROM _pgdyno.dataset WHERE dataset.sweep_id = held.id;
    UPDATE _pgdyno.scratch SET dataset_id = NULL, problem = NULL
    WHERE table_name IN (SELECT dataset.table_name FROM _pgdyno.dataset WHERE dataset.sweep_id = held.id);
    PERFORM _pgdyno.advance(held.target_id) WHERE held.target_id IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION pgdyno.drop_sweep(sweep text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT _pgdyno.release_tables(sweep);
    DELETE FROM _pgdyno.sweep s WHERE s.name = drop_sweep.sweep;
$$;
COMMENT ON FUNCTION pgdyno.drop_sweep IS 'Cancels a sweep if need be, and deletes it with its results. A runner drops its scratch tables, kept ones too.';
