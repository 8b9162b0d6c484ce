-- Attempts that were cut off are made again, unless that keeps happening to one candidate.

-- A candidate's attempts since it last built an index.
CREATE FUNCTION _pgdyno.attempts_since_success(p_candidate_id bigint) RETURNS SETOF _pgdyno.trial
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.trial
    WHERE candidate_id = p_candidate_id
      AND id > (SELECT coalesce(max(id), 0) FROM _pgdyno.trial WHERE candidate_id = p_candidate_id AND outcome = 'ok')
$$;

-- What cuts off five attempts in a row is no bad luck: a watchdog, or a proxy's time limit.
CREATE FUNCTION _pgdyno.interrupt(p_trial _pgdyno.trial, p_code text, p_error text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    blameless constant text[] := '{DY002,DY003,DY004,DY005,08003}';
BEGIN
    UPDATE _pgdyno.trial
    SET outcome = 'interrupted', error_code = p_code, error = p_error, finished_at = clock_timestamp()
    WHERE id = p_trial.id;
    IF 5 <= (SELECT count(*) FROM _pgdyno.attempts_since_success(p_trial.candidate_id)
             WHERE error_code <> ALL (blameless)) THEN
        p_trial.outcome := 'failed';
        p_trial.error_code := p_code;
        p_trial.error := 'cut off five times in a row, last by: ' || p_error;
        p_trial.hint := 'Look for something that ends long statements or connections on the target.';
        PERFORM _pgdyno.fail_trial(p_trial);
    END IF;
END $$;

-- Candidates with more memory than the one that crashed the server are not even tried.
CREATE FUNCTION _pgdyno.set_larger_aside(p_series _pgdyno.series, p_crash _pgdyno.trial) RETURNS void
LANGUAGE sql AS $$
    WITH larger AS (
        UPDATE _pgdyno.candidate
        SET state = 'set_aside', hint = p_crash.hint,
            reason = format('set aside, since the server crashed twice at %s', culprit.label)
        FROM _pgdyno.candidate culprit
        WHERE culprit.id = p_crash.candidate_id AND culprit.state = 'failed'
          AND candidate.series_id = p_series.id AND candidate.state = 'active'
          AND candidate.memory_kb > culprit.memory_kb
        RETURNING candidate.*)
    INSERT INTO _pgdyno.trial (candidate_id, round, outcome, error, hint, table_rows, started_at, finished_at)
    SELECT id, greatest(p_series.round, (SELECT max(round) + 1 FROM _pgdyno.timed_trials(larger.id))),
           'skipped', reason, hint, p_crash.table_rows, now(), now()
    FROM larger;
    SELECT _pgdyno.pass_on_failures(p_series.id);
$$;

-- Called after a crash of the target. The attempt that it cut off is to blame, unless the server said that it was
-- being shut down. A second time in a row fails the candidate.
CREATE FUNCTION _pgdyno.account_for_crash(p_series _pgdyno.series, p_token text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last _pgdyno.trial := (SELECT trial FROM _pgdyno.trial JOIN _pgdyno.candidate ON candidate.id = trial.candidate_id
                           WHERE series_id = p_series.id ORDER BY trial.id DESC LIMIT 1);
    was_cut_off boolean := last.outcome = 'interrupted' AND coalesce(last.error_code ~ '^(08|57P02)', true);
BEGIN
    IF (was_cut_off AND NOT starts_with(last.server_life, p_token)) IS NOT TRUE THEN
        RETURN;
    END IF;
    UPDATE _pgdyno.trial SET crashed = true, error = 'the server crashed during the build' WHERE id = last.id;
    IF 2 <= (SELECT count(*) FROM _pgdyno.attempts_since_success(last.candidate_id) WHERE crashed) THEN
        last.outcome := 'failed';
        last.error := 'the server crashed twice during this build';
        last.hint := 'The server''s log says why; most often the kernel ended it for want of memory. Use less.';
        PERFORM _pgdyno.fail_trial(last);
        PERFORM _pgdyno.set_larger_aside(p_series, last);
    END IF;
END $$;
