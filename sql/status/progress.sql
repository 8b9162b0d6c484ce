-- Where a sweep stands: what it does, what it waits for, and how much is left.

-- A sweep without "rounds" plans for the most that it may need.
CREATE OR REPLACE FUNCTION _pgdyno.trial_counts(p_sweep_id bigint, OUT done bigint, OUT remaining bigint, OUT time_left interval)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH per_candidate AS (
        SELECT t.done, t.took, t.under_way, d.rows,
               CASE WHEN j.state = 'open' AND (c.state = 'active' OR (s.confirm AND c.state = 'forecast' AND c.place <= _pgdyno.most_finalists()
                                                                      AND NOT _pgdyno.has_finalists(j.id)))
                    THEN _pgdyno.last_round(j.last_round) - t.done ELSE 0 END AS remaining
        FROM _pgdyno.sweep s JOIN _pgdyno.subject j ON j.sweep_id = s.id JOIN _pgdyno.dataset d ON d.id = j.dataset_id,
             LATERAL (SELECT *, row_number() OVER () AS place FROM _pgdyno.candidate WHERE subject_id = j.id) c,
             LATERAL (SELECT count(*) FILTER (WHERE round > 0 AND outcome <> 'interrupted') AS done,
                             avg(finished_at - started_at) FILTER (WHERE outcome = 'ok') AS took,
                             coalesce(max(now() - started_at) FILTER (WHERE round > 0 AND outcome IS NULL), '0') AS under_way
                      FROM _pgdyno.trial WHERE candidate_id = c.id) t
        WHERE s.id = p_sweep_id),
    loading AS (
        SELECT coalesce(max(d.spent / nullif(CASE WHEN d.spent > '0' AND NOT needed THEN d.pieces ELSE d.pieces_done END, 0))
                        * sum(d.pieces - d.pieces_done) FILTER (WHERE needed), '0') AS time_left
        FROM _pgdyno.sweep s JOIN _pgdyno.dataset d ON d.sweep_id = s.id,
             LATERAL (SELECT EXISTS (SELECT FROM _pgdyno.subject j
                                     WHERE j.dataset_id = d.id AND j.state = 'open' AND (s.confirm OR NOT _pgdyno.is_sampled(j.id)))) o (needed)
        WHERE s.id = p_sweep_id)
    SELECT sum(done)::bigint, sum(remaining)::bigint,
           sum(remaining * expected - least(under_way, expected)) + (SELECT time_left FROM loading)
    FROM per_candidate, coalesce(took, (SELECT sum(took) FROM per_candidate) * (per_candidate.rows / (SELECT greatest(1, sum(o.rows)) FROM per_candidate o WHERE o.took IS NOT NULL))) expected
$$;

CREATE OR REPLACE FUNCTION _pgdyno.describe_step(p_step _pgdyno.step) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE p_step.kind
        WHEN 'inspect' THEN 'inspecting the target'
        WHEN 'load' THEN format('%s %s, piece %s of %s', CASE WHEN d.source IS NULL THEN 'loading' ELSE 'copying' END,
                                coalesce(d.ordering, d.source->>'name') || sample, least(d.pieces_done + 1, d.pieces), d.pieces)
            -- Until a build has been timed, this is all that can be said of the time left.
            || coalesce(' (' || nullif(date_trunc('second', d.spent / nullif(d.pieces_done, 0) * (d.pieces - d.pieces_done)), '0') || ' to go)', '')
        WHEN 'freeze' THEN 'freezing ' || coalesce(d.ordering, 'the copy') || sample
        WHEN 'cleanup' THEN 'cleaning up'
        ELSE (SELECT j.name FROM _pgdyno.subject j WHERE j.id = p_step.subject_id) || sample || coalesce((
            SELECT format(', %s: %s', CASE t.round WHEN 0 THEN 'warm-up' ELSE 'round ' || t.round END, c.label)
            FROM _pgdyno.trial t JOIN _pgdyno.candidate c ON c.id = t.candidate_id WHERE t.job_id = p_step.job_id), '')
    END
    FROM _pgdyno.dataset_of(p_step) d, concat(CASE WHEN d.sample_of IS NOT NULL THEN format(' (sample of %s rows)', _pgdyno.grouped(d.rows)) END) sample
$$;

CREATE OR REPLACE FUNCTION _pgdyno.activity(p_sweep_id bigint, OUT step text, OUT phase text, OUT waiting_for text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sweep    _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = p_sweep_id);
    live     _pgdyno.step := (SELECT t FROM _pgdyno.step t WHERE t.target_id = sweep.target_id);
    progress _pgdyno.progress := (SELECT p FROM _pgdyno.progress p WHERE p.job_id = live.job_id);
    problem  text := (SELECT t.problem FROM _pgdyno.target t WHERE t.id = sweep.target_id);
    own      boolean := coalesce(live.sweep_id = sweep.id, false);
    active   boolean := sweep.state IN ('queued', 'running');
    leased   boolean;
BEGIN
    IF NOT (active OR own OR EXISTS (SELECT FROM _pgdyno.garbage(sweep.target_id) g WHERE g.sweep_id = sweep.id)) THEN
        waiting_for := CASE sweep.state WHEN 'paused' THEN 'resume' END;
        RETURN;
    END IF;
    leased := _pgdyno.is_locked('lease', ARRAY[sweep.target_id]);
    IF own AND leased THEN
        step := _pgdyno.describe_step(live);
        phase := progress.phase;
    END IF;
    waiting_for := CASE
        WHEN sweep.state = 'paused' AND NOT leased THEN 'resume'
        WHEN NOT leased AND NOT _pgdyno.is_locked('presence', ARRAY[0, sweep.target_id]) THEN 'no runner'
        WHEN problem IS NOT NULL THEN 'the target: ' || problem
        WHEN sweep.state = 'paused' THEN 'the current step to end'
        WHEN NOT active THEN 'clean-up'
        WHEN NOT own AND live.job_id IS NOT NULL
            THEN coalesce((SELECT format('sweep "%s"', s.name) FROM _pgdyno.sweep s WHERE s.id = live.sweep_id), 'clean-up')
        WHEN NOT leased THEN 'a runner to take it up'
        ELSE coalesce(progress.waiting_for, sweep.obstacle) END;
END $$;
