-- The order of a subject's trials, and when they stop.

CREATE OR REPLACE FUNCTION _pgdyno.last_round(p_last_round int) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_last_round, 10) $$;

-- The next in this round's seeded order, or NULL when the round is complete.
CREATE OR REPLACE FUNCTION _pgdyno.next_candidate(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS _pgdyno.candidate
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT c FROM _pgdyno.candidate c
            WHERE c.subject_id = p_subject.id AND c.state = 'active'
              AND NOT EXISTS (SELECT FROM _pgdyno.trial t WHERE t.candidate_id = c.id AND t.round = p_subject.round
                                                            AND t.round > 0 AND t.outcome IS DISTINCT FROM 'interrupted')
            ORDER BY _pgdyno.seeded(p_sweep.seed, p_subject.name || ' ' || p_subject.round || ' ' || c.settings) LIMIT 1);
END $$;

-- The one nearest to the server's own memory, which is least likely to be slow or dangerous.
CREATE OR REPLACE FUNCTION _pgdyno.warmup_candidate(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS _pgdyno.candidate
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id AND c.state = 'active'
    ORDER BY abs(ln(c.memory_kb::float8 / _pgdyno.kilobytes(_pgdyno.server_setting(p_sweep.server, 'maintenance_work_mem')))), c.id LIMIT 1
$$;

-- How long the next build may take; NULL for no limit.
CREATE OR REPLACE FUNCTION _pgdyno.time_allowed(p_sweep _pgdyno.sweep) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(p_sweep.trial_timeout, CASE WHEN p_sweep.budget IS NOT NULL THEN greatest(p_sweep.budget - p_sweep.spent, '1 ms') END)
$$;

-- Open subjects share what is left of the budget equally, after the loading still to come. A subject
-- and its samples count as one.
CREATE OR REPLACE FUNCTION _pgdyno.fits_budget(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_candidate_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    WITH own AS (SELECT j.id, j.spent, d.spent AS loading, d.rows FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id
                 WHERE j.sweep_id = p_sweep.id AND coalesce(j.sample_of, j.id) = coalesce(p_subject.sample_of, p_subject.id))
    SELECT p_sweep.spent < p_sweep.budget AND (expected.took IS NULL OR used.spent + expected.took
               <= (p_sweep.budget - p_sweep.spent + used.spent - (open.datasets - 1) * used.loading) / open.subjects)
    FROM (SELECT sum(spent), sum(loading) FROM own) used (spent, loading),
         (SELECT count(*), count(DISTINCT j.dataset_id) FROM _pgdyno.subject j
          WHERE j.sweep_id = p_sweep.id AND j.state = 'open' AND j.sample_of IS NULL) open (subjects, datasets),
         (SELECT coalesce(max(t.finished_at - t.started_at) FILTER (WHERE c.id = p_candidate_id),
                          avg(t.finished_at - t.started_at) FILTER (WHERE o.id = p_subject.id),
                          sum(t.finished_at - t.started_at) * ((SELECT rows FROM own WHERE id = p_subject.id) / greatest(1, sum(o.rows))))
          FROM own o JOIN _pgdyno.candidate c ON c.subject_id = o.id JOIN _pgdyno.trial t ON t.candidate_id = c.id WHERE t.outcome = 'ok') expected (took)
$$;

CREATE OR REPLACE FUNCTION _pgdyno.close_subject(p_subject_id bigint, p_out_of_budget boolean) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.subject j
    SET state = CASE WHEN failure.error IS NULL THEN 'done' ELSE 'failed' END,
        error = failure.error, hint = failure.hint, out_of_budget = p_out_of_budget
    FROM (SELECT CASE WHEN every THEN 'every candidate failed; the first with: ' || reason END, CASE WHEN every THEN hint END
          FROM (SELECT bool_and(c.state IN ('failed', 'set_aside')) AS every,
                       (array_agg(c.reason ORDER BY c.id))[1] AS reason, (array_agg(c.hint ORDER BY c.id))[1] AS hint
                FROM _pgdyno.candidate c WHERE c.subject_id = p_subject_id) a) failure (error, hint)
    WHERE j.id = p_subject_id
$$;

-- After a complete round of a sweep without "rounds": drops what is hopeless, and says whether to stop.
CREATE OR REPLACE FUNCTION _pgdyno.is_decided(p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    judged record;
BEGIN
    IF p_subject.last_round IS NOT NULL OR p_subject.round < 3 THEN
        RETURN false;
    END IF;
    judged := _pgdyno.judge(p_subject.id);
    -- A candidate that was dropped by bad luck can come to be the pick after all.
    UPDATE _pgdyno.candidate c SET state = 'active', reason = NULL
    WHERE c.id = (judged.choice).pick AND c.state = 'dropped';
    UPDATE _pgdyno.candidate c
    SET state = 'dropped',
        reason = format('dropped after round %s, %s behind the fastest', p_subject.round, _pgdyno.percent(exp(s.gap) - 1))
    FROM _pgdyno.standings(p_subject.id) s
    WHERE s.candidate_id = c.id AND c.state = 'active' AND s.too_slow AND c.id <> (judged.choice).pick;
    RETURN coalesce(judged.settled, false);
END $$;

-- Opens the next round if this one is complete. Returns whether the subject has a trial to run,
-- and closes it if not.
CREATE OR REPLACE FUNCTION _pgdyno.settle(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    next bigint := (_pgdyno.next_candidate(p_sweep, p_subject)).id;
BEGIN
    IF next IS NULL AND p_subject.round < _pgdyno.last_round(p_subject.last_round)
       AND EXISTS (SELECT FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id AND c.state = 'active') THEN
        IF NOT _pgdyno.is_decided(p_subject) THEN
            UPDATE _pgdyno.subject j SET round = j.round + 1 WHERE j.id = p_subject.id RETURNING * INTO p_subject;
            next := (_pgdyno.next_candidate(p_sweep, p_subject)).id;
        END IF;
    END IF;
    IF next IS NOT NULL AND (p_sweep.budget IS NULL OR _pgdyno.fits_budget(p_sweep, p_subject, next)) THEN
        RETURN true;
    END IF;
    PERFORM _pgdyno.close_subject(p_subject.id, next IS NOT NULL);
    RETURN false;
END $$;
