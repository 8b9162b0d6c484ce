-- Warnings that follow from the trials of one series. Each names what to do next.

CREATE FUNCTION _pgdyno.failure_findings(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_series.state = 'failed' AND NOT p_series.is_sample THEN
        RETURN QUERY SELECT 'subject_failed', p_series.error, p_series.hint;
    END IF;
    -- A sample's failure is told of the candidates that it stands for, if it has any.
    RETURN QUERY
    SELECT 'candidate_failed', format('%s: %s', string_agg(label, '; ' ORDER BY id), reason), hint
    FROM _pgdyno.candidate
    WHERE series_id = p_series.id AND _pgdyno.has_failed(candidate)
      AND (NOT p_series.is_sample OR stands_for = '{}')
      AND reason IS DISTINCT FROM p_series.error AND reason IS DISTINCT FROM _pgdyno.on_a_sample(p_series.error)
    GROUP BY reason, hint;
    IF p_series.out_of_budget THEN
        RETURN QUERY SELECT 'out_of_budget',
            CASE WHEN p_series.is_sample OR _pgdyno.has_finalists(p_series.subject_id)
                 THEN format('The budget of %s ended the trials in round %s.', p_sweep.budget, p_series.round)
                 ELSE format('The budget of %s left no time to build the finalists at full size.', p_sweep.budget) END,
            'For more rounds, use pgdyno extend or pgdyno.extend().';
    END IF;
END $$;

CREATE FUNCTION _pgdyno.noise_findings(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    typical_t constant float8 := 2.1;
    tolerance float8 := _pgdyno.log_tolerance(p_sweep);
    judged    _pgdyno.judgement := _pgdyno.judge(p_series, (_pgdyno.asked_definition(p_series.subject_id)).id);
    spread    float8;
    needed    bigint;
BEGIN
    IF judged.verdict = 'provisional' AND judged.rounds >= 3 AND (judged.choice).rivals IS NOT NULL
       AND judged.margin > tolerance THEN
        spread := (SELECT noise FROM _pgdyno.standings(p_series.id) LIMIT 1);
        needed := greatest(5, judged.rounds + 1, ceil(2 * (typical_t * spread / tolerance) ^ 2));
        RETURN QUERY SELECT 'noisy',
            format('Runs of one build vary by about %s, too much to see a difference of %s%% in %s.',
                   _pgdyno.percent(spread), p_sweep.tolerance, _pgdyno.plural(judged.rounds, 'round')),
            format('About %s would help (pgdyno extend), or a wider tolerance, more rows or a quieter machine.',
                   _pgdyno.plural(needed - judged.rounds, 'more round'));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.likeness_findings(p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE sql STABLE AS $$
    SELECT 'all_alike', format('Every candidate built the index in the same way: %s.', nature),
           'Differences in time are likely noise. Use more rows, or values far enough apart to change the build.'
    FROM (SELECT min(candidate.id) AS first_id
          FROM _pgdyno.candidate LEFT JOIN _pgdyno.summaries(p_series.id) ON candidate_id = candidate.id
          WHERE series_id = p_series.id
          HAVING count(DISTINCT memory_kb) > 1 AND count(spilled) = count(*)
             AND count(DISTINCT (spilled, sort_runs, graph_full_at, workers_launched)) = 1) alike,
         _pgdyno.nature(_pgdyno.get_candidate(first_id)) nature
    WHERE nature IS NOT NULL
$$;

CREATE FUNCTION _pgdyno.disturbance_findings(p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE sql STABLE AS $$
    WITH timed AS (
        SELECT trial.*, overlapped OR (waited_for_lock AND blocker IS NULL) AS is_disturbed,
               settings_in_effect->>'server_version' AS version
        FROM _pgdyno.candidate, _pgdyno.timed_trials(candidate.id) trial WHERE series_id = p_series.id)
    SELECT 'disturbed',
           format('%s of %s overlapped another index build or waited for a lock.',
                  count(*) FILTER (WHERE is_disturbed), _pgdyno.plural(count(*), 'trial')),
           'pgdyno.trials shows which. Add rounds when the server is quiet.'
    FROM timed HAVING bool_or(is_disturbed)
    UNION ALL
    SELECT 'waited',
           format('Builds waited %s in all for other transactions, last for %s. Their times leave that out.',
                  _pgdyno.seconds(sum(waited_seconds)), (array_agg(blocker ORDER BY trial.id DESC))[1]),
           'The real build will wait for such transactions too. Look for them in pg_stat_activity before you start it.'
    FROM _pgdyno.candidate JOIN _pgdyno.trial ON trial.candidate_id = candidate.id
    WHERE series_id = p_series.id AND blocker IS NOT NULL HAVING count(*) > 0
    UNION ALL
    SELECT 'checkpoint_inside', 'A checkpoint ran during some builds; pgdyno.trials shows which.',
           'The real build will meet them too. A larger max_wal_size or checkpoint_timeout makes them rarer.'
    FROM timed HAVING bool_or(checkpoint_inside)
    UNION ALL
    SELECT 'server_changed',
           format('The server''s version changed during the sweep: %s.', string_agg(DISTINCT version, ' and ')),
           'Run a new sweep, so that all times come from one version.'
    FROM timed HAVING count(DISTINCT version) > 1
$$;

CREATE FUNCTION _pgdyno.series_findings(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS SETOF _pgdyno.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM _pgdyno.failure_findings(p_sweep, p_series);
    IF NOT p_series.is_sample AND (_pgdyno.get_subject(p_series.subject_id)).chosen_by = 'build_time' THEN
        RETURN QUERY SELECT * FROM _pgdyno.noise_findings(p_sweep, p_series) WHERE p_series.state = 'done';
        RETURN QUERY SELECT * FROM _pgdyno.likeness_findings(p_series) WHERE p_sweep.vary IS NOT NULL;
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.worker_findings(p_sweep, p_series);
    RETURN QUERY SELECT * FROM _pgdyno.disturbance_findings(p_series);
END $$;
