-- The order of a series' trials, and when they stop.

-- The next in this round's seeded order, or NULL when the round is complete.
CREATE FUNCTION _pgdyno.next_candidate(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS _pgdyno.candidate
LANGUAGE plpgsql STABLE AS $$
DECLARE
    this_round text := concat_ws(' ', (_pgdyno.get_subject(p_series.subject_id)).name, p_series.round);
BEGIN
    RETURN (
        SELECT candidate FROM _pgdyno.candidate
        WHERE series_id = p_series.id AND state = 'active'
          AND NOT EXISTS (SELECT FROM _pgdyno.trial
                          WHERE candidate_id = candidate.id AND round = p_series.round
                            AND round > 0 AND outcome IS DISTINCT FROM 'interrupted')
        ORDER BY _pgdyno.seeded(p_sweep.seed, this_round || ' ' || shuffle_key), id LIMIT 1);
END $$;

-- The one nearest to the server's own memory, which is least likely to be slow or dangerous.
CREATE FUNCTION _pgdyno.warmup_candidate(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS _pgdyno.candidate
LANGUAGE sql STABLE AS $$
    SELECT candidate.*
    FROM _pgdyno.candidate, _pgdyno.server_bytes(_pgdyno.build_server(p_sweep.id), 'maintenance_work_mem') own_bytes
    WHERE series_id = p_series.id AND state = 'active'
    ORDER BY _pgdyno.builds_nothing(_pgdyno.get_definition(definition_id)),
             abs(ln(1024.0::float8 * memory_kb / own_bytes)), id LIMIT 1
$$;

-- A series has failed if all of its candidates have that build an index and could be picked.
CREATE FUNCTION _pgdyno.close_series(p_series_id bigint, p_out_of_budget boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    best _pgdyno.candidate := (SELECT candidate FROM _pgdyno.candidate WHERE series_id = p_series_id
                                 AND NOT _pgdyno.builds_nothing(_pgdyno.get_definition(definition_id))
                                 AND NOT (_pgdyno.get_definition(definition_id)).changes_constraint
                               ORDER BY _pgdyno.has_failed(candidate), id LIMIT 1);
BEGIN
    IF _pgdyno.has_failed(best) THEN
        UPDATE _pgdyno.series
        SET state = 'failed', error = 'every candidate failed; the first with: ' || best.reason, hint = best.hint
        WHERE id = p_series_id;
    ELSE
        UPDATE _pgdyno.series SET state = 'done', out_of_budget = p_out_of_budget WHERE id = p_series_id;
    END IF;
END $$;

-- After a complete round of a sweep without "rounds": drops what is hopeless, and says whether to stop.
CREATE FUNCTION _pgdyno.is_decided(p_series _pgdyno.series) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    least_rounds constant int := 3;
    judged _pgdyno.judgement;
BEGIN
    IF p_series.last_round IS NOT NULL OR p_series.round < least_rounds THEN
        RETURN false;
    END IF;
    judged := _pgdyno.judge(p_series, (_pgdyno.asked_definition(p_series.subject_id)).id);
    -- A candidate that was dropped by bad luck can come to be the pick after all.
    UPDATE _pgdyno.candidate SET state = 'active', reason = NULL WHERE id = (judged.choice).pick AND state = 'dropped';
    UPDATE _pgdyno.candidate
    SET state = 'dropped',
        reason = format('dropped after round %s, %s behind the fastest',
                        p_series.round, _pgdyno.percent(exp((standing).gap) - 1))
    FROM _pgdyno.standings(p_series.id)
    WHERE id = (standing).candidate_id AND state = 'active' AND is_too_slow AND id <> (judged.choice).pick;
    RETURN coalesce(judged.is_settled, false);
END $$;

-- Opens the next round if this one is complete. Returns whether the series has a trial to run, and closes it if not.
CREATE FUNCTION _pgdyno.settle(p_sweep _pgdyno.sweep, p_series _pgdyno.series) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    next bigint := (_pgdyno.next_candidate(p_sweep, p_series)).id;
BEGIN
    IF next IS NULL AND p_series.round < _pgdyno.last_round(p_series)
       AND EXISTS (SELECT FROM _pgdyno.candidate WHERE series_id = p_series.id AND state = 'active') THEN
        IF NOT _pgdyno.is_decided(p_series) THEN
            UPDATE _pgdyno.series SET round = round + 1 WHERE id = p_series.id RETURNING * INTO p_series;
            next := (_pgdyno.next_candidate(p_sweep, p_series)).id;
        END IF;
    END IF;
    IF next IS NOT NULL AND (p_sweep.budget IS NULL OR _pgdyno.fits_budget(p_sweep, p_series, next)) THEN
        RETURN true;
    END IF;
    PERFORM _pgdyno.close_series(p_series.id, next IS NOT NULL);
    RETURN false;
END $$;
