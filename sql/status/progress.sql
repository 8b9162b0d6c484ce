-- Where a sweep stands: what it does, what it waits for, and how much is left.

-- A sweep without "rounds" plans for the most that it may need, and one with "confirm" for the most finalists.
CREATE FUNCTION _pgdyno.candidate_progress(p_sweep _pgdyno.sweep)
RETURNS TABLE (table_rows bigint, done bigint, remaining bigint, took interval, under_way interval)
LANGUAGE sql STABLE AS $$
    SELECT dataset.rows, tried.done,
           CASE WHEN series.state <> 'open' THEN 0
                WHEN candidate.state = 'active'
                  OR candidate.state = 'forecast' AND p_sweep.confirm AND candidate.place <= _pgdyno.most_finalists()
                     AND NOT _pgdyno.has_finalists(series.subject_id)
                THEN _pgdyno.last_round(series) - tried.done
                ELSE 0 END,
           tried.took, tried.under_way
    FROM _pgdyno.series_of(p_sweep.id) series
    JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    CROSS JOIN LATERAL (
        SELECT id, state, row_number() OVER () AS place FROM _pgdyno.candidate WHERE series_id = series.id) candidate
    CROSS JOIN LATERAL (
        SELECT count(*) FILTER (WHERE round > 0 AND outcome <> 'interrupted') AS done,
               avg(finished_at - started_at) FILTER (WHERE outcome = 'ok') AS took,
               coalesce(max(now() - started_at) FILTER (WHERE round > 0 AND outcome IS NULL), '0') AS under_way
        FROM _pgdyno.trial WHERE candidate_id = candidate.id) tried
$$;

-- By the slowest pieces so far. A table that was loaded and dropped again counts as whole.
CREATE FUNCTION _pgdyno.loading_left(p_sweep _pgdyno.sweep) RETURNS interval
LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(spent / nullif(CASE WHEN spent > '0' AND NOT is_needed THEN pieces ELSE pieces_done END, 0))
                    * sum(pieces - pieces_done) FILTER (WHERE is_needed), '0')
    FROM (SELECT *, id IN (SELECT dataset_id FROM _pgdyno.built_series(p_sweep) WHERE state = 'open') AS is_needed
          FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id) dataset
$$;

CREATE FUNCTION _pgdyno.trial_counts(p_sweep_id bigint, OUT done bigint, OUT remaining bigint, OUT time_left interval)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH candidate AS (SELECT * FROM _pgdyno.candidate_progress(_pgdyno.get_sweep(p_sweep_id))),
    timed AS (
        SELECT sum(took) AS took, greatest(1, sum(table_rows)) AS table_rows FROM candidate WHERE took IS NOT NULL)
    SELECT sum(done)::bigint, sum(remaining)::bigint,
           sum(remaining * expected - least(under_way, expected)) + _pgdyno.loading_left(_pgdyno.get_sweep(p_sweep_id))
    FROM candidate, timed, coalesce(candidate.took, timed.took * (candidate.table_rows / timed.table_rows)) expected
$$;

CREATE FUNCTION _pgdyno.describe_step(p_step _pgdyno.step) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dataset _pgdyno.dataset := _pgdyno.dataset_of(p_step);
    source  _pgdyno.source := _pgdyno.get_source(dataset.source_id);
    trial   _pgdyno.trial := _pgdyno.trial_of(p_step.job_id);
    sample  text := CASE WHEN dataset.share < 1 THEN format(' (sample of %s rows)', _pgdyno.grouped(dataset.rows)) END;
    -- Until a build has been timed, this is all that can be said of the time left.
    to_go   interval := dataset.spent / nullif(dataset.pieces_done, 0) * (dataset.pieces - dataset.pieces_done);
BEGIN
    RETURN CASE p_step.kind
        WHEN 'inspect' THEN 'inspecting the target'
        WHEN 'search' THEN (SELECT format('searching %s for bad rows', (searched).name)
                            FROM _pgdyno.next_checks(p_step.sweep_id) LIMIT 1)
        WHEN 'census' THEN 'taking a census of ' || source.table_name
        WHEN 'speed_test' THEN 'comparing the speeds of the source and the target'
        WHEN 'concurrency_test' THEN 'timing builds side by side'
        WHEN 'twin' THEN concat('making a twin for ', source.table_name, sample)
        WHEN 'complete' THEN 'giving a twin its indexes and constraints'
        WHEN 'timing' THEN (SELECT format('timing the migration%s, round %s',
                                          CASE WHEN share < 1 THEN ' on a sample' END, rounds + 1)
                            FROM _pgdyno.timing_twin WHERE id = dataset.timing_twin_id)
        WHEN 'load' THEN concat(coalesce('loading ' || source.ordering, 'copying ' || source.table_name), sample,
                                ', piece ', least(dataset.pieces_done + 1, dataset.pieces), ' of ', dataset.pieces,
                                ' (' || nullif(date_trunc('second', to_go), '0') || ' to go)')
        WHEN 'freeze' THEN concat(CASE WHEN source.replay_before IS NOT NULL THEN 'migrating and ' END,
                                  'freezing ', coalesce(source.ordering, 'the copy'), sample)
        WHEN 'cleanup' THEN 'cleaning up'
        ELSE concat((_pgdyno.get_subject((_pgdyno.get_series(p_step.series_id)).subject_id)).name, sample,
                    CASE trial.round WHEN 0 THEN ', warm-up' ELSE ', round ' || trial.round END,
                    ': ' || (_pgdyno.get_candidate(trial.candidate_id)).label)
    END;
END $$;

CREATE FUNCTION _pgdyno.activity(p_sweep_id bigint, OUT step text, OUT phase text, OUT waiting_for text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sweep     _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    live      _pgdyno.step := (SELECT live_step FROM _pgdyno.step live_step WHERE target_id = sweep.target_id);
    noted     _pgdyno.progress := (SELECT progress FROM _pgdyno.progress WHERE job_id = live.job_id);
    problem   text := (SELECT target.problem FROM _pgdyno.target WHERE id = sweep.target_id);
    is_own    boolean := coalesce(live.sweep_id = sweep.id, false);
    is_active boolean := sweep.state IN ('queued', 'running');
    is_leased boolean;
BEGIN
    IF NOT (is_active OR is_own
            OR EXISTS (SELECT FROM _pgdyno.garbage(sweep.target_id) WHERE sweep_id = sweep.id)) THEN
        waiting_for := CASE sweep.state WHEN 'paused' THEN 'resume' END;
        RETURN;
    END IF;
    is_leased := _pgdyno.is_locked('lease', ARRAY[sweep.target_id]);
    IF is_own AND is_leased THEN
        step := _pgdyno.describe_step(live);
        phase := noted.phase;
    END IF;
    waiting_for := CASE
        WHEN sweep.state = 'paused' AND NOT is_leased THEN 'resume'
        WHEN NOT is_leased AND NOT _pgdyno.is_locked('presence', ARRAY[0, sweep.target_id]) THEN 'no runner'
        WHEN problem IS NOT NULL THEN 'the target: ' || problem
        WHEN sweep.state = 'paused' THEN 'the current step to end'
        WHEN NOT is_active THEN 'clean-up'
        WHEN NOT is_own AND live.job_id IS NOT NULL
            THEN coalesce('sweep "' || (_pgdyno.get_sweep(live.sweep_id)).name || '"', 'clean-up')
        WHEN NOT is_leased THEN 'a runner to take it up'
        ELSE coalesce(noted.waiting_for, sweep.obstacle) END;
END $$;
