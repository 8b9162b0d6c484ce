-- The speed test has the source and the target do the same work in turns: in one session, and in as many at once as a
-- build may have processes. A server may be as fast as another with one, and have no processor for a second.

-- Whether most of the builds' time goes to sorting or scanning, and not to finding each row's place in a structure.
-- Only a trial shows that a GiST build does not sort.
CREATE FUNCTION _pgdyno.mostly_sorts(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (sum(seconds) FILTER (WHERE family NOT IN ('sort', 'summary')) > sum(seconds) / 2) IS NOT TRUE
    FROM _pgdyno.subject, _pgdyno.rough_seconds_of(subject) seconds,
         _pgdyno.family_of(_pgdyno.asked_definition(subject.id)) family
    WHERE sweep_id = p_sweep_id
$$;

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.speed_order_for(p_job_id bigint) RETURNS _pgdyno.speed_order
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.address_of_rows(sweep),
           ARRAY(SELECT sessions FROM generate_series(1, 3) turn,
                                      LATERAL (SELECT 1 UNION SELECT processes) own (sessions)
                 ORDER BY turn, sessions),
           'SET LOCAL statement_timeout = ''10s''; '
               || _pgdyno.call_of('_pgdyno.time_work', jsonb_build_object('sorts', _pgdyno.mostly_sorts(sweep.id)))
    FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = step.sweep_id, _pgdyno.speed_test_sessions(sweep) processes
    WHERE job_id = p_job_id
$$;

-- The median of the turns counts if in each of them the same server is slower by more than a machine drifts. A
-- build is other work than the test's, so the doubt grows with the ratio.
CREATE FUNCTION _pgdyno.speed_in(p_turns _pgdyno.speed_turn[], p_sessions int, OUT ratio float8, OUT doubt float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN greatest(lowest, -highest) > ln(_pgdyno.speed_drift()) THEN exp(median) ELSE 1 END,
           exp((highest - lowest) / 4 + other_work * abs(median))
    FROM (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY log_ratio) AS median,
                 min(log_ratio) AS lowest, max(log_ratio) AS highest
          FROM unnest(p_turns), ln(source_seconds / target_seconds) log_ratio WHERE sessions = p_sessions) turns,
         (VALUES (0.15)) constants (other_work)
$$;

CREATE FUNCTION _pgdyno.give_up_speed_test(p_sweep_id bigint, p_why text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.sweep SET needs_speed_test = false WHERE id = p_sweep_id;
    SELECT _pgdyno.warn(p_sweep_id, NULL, 'other_server',
        format('The times are the target''s, since the source''s speed could not be measured: %s.', p_why),
        'Allow for the source''s processors.');
$$;

CREATE FUNCTION _pgdyno.finish_speed_test(p_job_id bigint, p_turns _pgdyno.speed_turn[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NOT NULL THEN
        UPDATE _pgdyno.sweep
        SET needs_speed_test = false, serial_ratio = alone.ratio, parallel_ratio = together.ratio,
            speed_doubt = greatest(alone.doubt, together.doubt)
        FROM _pgdyno.speed_in(p_turns, 1) alone,
             _pgdyno.speed_in(p_turns, (SELECT max(sessions) FROM unnest(p_turns))) together
        WHERE id = step.sweep_id;
        PERFORM _pgdyno.end_step(step);
    END IF;
END $$;
