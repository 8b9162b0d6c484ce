-- The concurrency test measures how builds that run together slow each other on the target. A round has 1, 2, 4 and
-- more sessions build at once, until twice as many get little more done.

-- None where there is nothing to run side by side, or too little to gain by it.
CREATE FUNCTION _pgdyno.concurrency_rounds(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN count(*) < 2 OR sum(seconds) < 1 THEN 0 WHEN sum(seconds) < 10 THEN 1 ELSE 3 END
    FROM (SELECT _pgdyno.rough_seconds(listed) FROM _pgdyno.listed_index listed
          WHERE sweep_id = p_sweep.id AND kind = 'index'
          UNION ALL
          SELECT _pgdyno.rough_seconds_of(subject) FROM _pgdyno.subject
          WHERE sweep_id = p_sweep.id AND p_sweep.why_no_schedule IS NULL AND NOT _pgdyno.is_listed(subject)
    ) builds (seconds)
$$;

-- NULLs when there is no more to measure.
CREATE FUNCTION _pgdyno.next_concurrency_test(p_sweep _pgdyno.sweep, OUT round int, OUT builds int)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    least_gain  constant float8 := 1.25;
    -- The runner has a few sessions of its own.
    most_builds constant int := least(16, nullif((_pgdyno.target_server(p_sweep.id)).connection_limit, -1) - 4);
    last   _pgdyno.concurrency_test := (
        SELECT test FROM _pgdyno.concurrency_test test WHERE sweep_id = p_sweep.id
        ORDER BY test.round DESC, test.builds DESC LIMIT 1);
    before _pgdyno.concurrency_test := (
        SELECT test FROM _pgdyno.concurrency_test test
        WHERE (sweep_id, test.round, 2 * test.builds) = (p_sweep.id, last.round, last.builds));
BEGIN
    IF p_sweep.spent >= p_sweep.budget OR last.round IS NOT NULL AND last.seconds IS NULL THEN
        RETURN;
    ELSIF 2 * last.builds <= most_builds AND (2 * before.seconds / last.seconds < least_gain) IS NOT TRUE THEN
        round := last.round;
        builds := 2 * last.builds;
    ELSIF coalesce(last.round, 0) < _pgdyno.concurrency_rounds(p_sweep) AND most_builds >= 2 THEN
        round := coalesce(last.round, 0) + 1;
        builds := 1;
    END IF;
END $$;

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.concurrency_order_for(p_job_id bigint) RETURNS _pgdyno.concurrency_order
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.next_concurrency_test(sweep)).builds,
           'SET LOCAL statement_timeout = ''1min''; '
           || _pgdyno.call_of('_pgdyno.time_builds', jsonb_build_object('is_unlogged', sweep.unlogged))
    FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = step.sweep_id WHERE job_id = p_job_id
$$;

CREATE FUNCTION _pgdyno.note_concurrency_test(p_sweep_id bigint, p_seconds float8) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.concurrency_test
    SELECT p_sweep_id, round, builds, p_seconds FROM _pgdyno.next_concurrency_test(_pgdyno.get_sweep(p_sweep_id))
    WHERE builds IS NOT NULL
$$;

-- p_seconds has each session's time for a build. The slowest counts, since the others had less company at the end.
CREATE FUNCTION _pgdyno.finish_concurrency_test(p_job_id bigint, p_seconds float8[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NOT NULL THEN
        PERFORM _pgdyno.note_concurrency_test(step.sweep_id, max(seconds)) FROM unnest(p_seconds) seconds;
        PERFORM _pgdyno.end_step(step);
    END IF;
END $$;
