-- The order of a migration's rounds in its twins, and when they stop.

CREATE FUNCTION _pgdyno.end_timing(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.timing_twin SET last_round = rounds WHERE sweep_id = p_sweep_id;
    SELECT _pgdyno.keep_statement_answers(p_sweep_id);
$$;

-- For the statements from p_position on.
CREATE FUNCTION _pgdyno.give_up_timing(p_sweep_id bigint, p_position int, p_why text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET note = p_why
    WHERE sweep_id = p_sweep_id AND needs_timing AND position >= p_position AND seconds IS NULL AND state <> 'fails'
      AND NOT is_only_tried;
    UPDATE _pgdyno.statement SET needs_timing = false WHERE sweep_id = p_sweep_id AND position >= p_position;
    SELECT _pgdyno.end_timing(p_sweep_id)
    WHERE NOT EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND needs_timing);
$$;

-- The twins are filled, the larger first, and then take turns. The builds keep half of the budget, once each has had a
-- round. Statements that take a moment on all rows need no second.
CREATE FUNCTION _pgdyno.go_on_timing(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    brief_seconds constant float8 := 0.1;
    twin _pgdyno.timing_twin;
    next _pgdyno.dataset;
    has_had_round boolean;
BEGIN
    SELECT * INTO twin FROM _pgdyno.timing_twin WHERE sweep_id = p_sweep.id ORDER BY rounds, share LIMIT 1;
    has_had_round := twin.rounds >= _pgdyno.forms_to_time(p_sweep.id);
    IF p_sweep.spent >= p_sweep.budget / (CASE WHEN has_had_round THEN 2 ELSE 1 END)
       OR has_had_round AND p_sweep.rounds IS NULL AND NOT p_sweep.is_extended AND twin.share = 1
          AND (SELECT sum(seconds) FROM _pgdyno.timing WHERE timing_twin_id = twin.id) < brief_seconds THEN
        PERFORM _pgdyno.end_timing(p_sweep.id);
        RETURN;
    END IF;
    SELECT * INTO next FROM _pgdyno.dataset
    WHERE sweep_id = p_sweep.id AND timing_twin_id IS NOT NULL AND (NOT ready OR timing_twin_id = twin.id)
    ORDER BY ready, share DESC, pieces_done = pieces, id LIMIT 1;
    PERFORM _pgdyno.enqueue_step(
        p_sweep.target_id,
        CASE WHEN next.ready THEN 'timing' WHEN NOT next.has_twin THEN 'twin'
             WHEN next.pieces_done < next.pieces THEN 'load' ELSE 'complete' END,
        p_sweep.id, NULL, next.table_name, next.id);
END $$;

-- One stall looks like time that grows faster or slower than the rows. Such a time gets rounds enough for a median that
-- leaves a stall out, even in a sweep that asked for fewer. The budget may still end them.
CREATE FUNCTION _pgdyno.add_round_if_growth_is_in_doubt(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    telling_rounds constant int := 3;
BEGIN
    UPDATE _pgdyno.timing_twin SET last_round = rounds + _pgdyno.forms_to_time(p_sweep_id)
    WHERE sweep_id = p_sweep_id AND EXISTS (
        SELECT FROM _pgdyno.statement, unnest('{false, true}'::boolean[]) is_safe_form,
                    LATERAL (SELECT ARRAY(SELECT _pgdyno.timings_of(statement, is_safe_form)) AS twins) timed,
                    unnest(twins[1:1]) large, unnest(twins[2:2]) small
        WHERE statement.sweep_id = p_sweep_id AND needs_timing AND NOT is_only_tried AND state <> 'fails'
          AND large.share < 1 AND large.rounds < telling_rounds
          AND (_pgdyno.time_outgrows_rows(large.share, large.least_seconds + 2 * large.spread,
                                          small.share, small.least_seconds)
               OR large.seconds / large.share > _pgdyno.telling_seconds()
                  AND _pgdyno.time_lags_rows(large.share, large.seconds, small.share, small.seconds))
          AND _pgdyno.why_reading_misleads(statement, large, small) IS NULL);
END $$;
