-- Observations that count for one statement: its safe form's steps, and what it has deferred.

-- An observation, with the work of another that counts as its own. That may be NULL.
CREATE FUNCTION _pgdyno.with_work_of(p_seen _pgdyno.observed_statement, p_other _pgdyno.observed_statement)
RETURNS _pgdyno.observed_statement LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    p_seen.cost := ROW((p_seen.cost).seconds + coalesce((p_other.cost).seconds, 0),
                       (p_seen.cost).wal_bytes + coalesce((p_other.cost).wal_bytes, 0));
    p_seen.tables := p_seen.tables || p_other.tables;
    RETURN p_seen;
END $$;

-- Those of a safe form's steps, as one for their statement.
CREATE FUNCTION _pgdyno.by_statement(p_observations _pgdyno.observed_statement[]) RETURNS _pgdyno.observed_statement[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    seen   _pgdyno.observed_statement;
    whole  _pgdyno.observed_statement;
    summed _pgdyno.observed_statement[] := '{}';
BEGIN
    FOR seen IN SELECT * FROM unnest(p_observations) WHERE position > 0 ORDER BY position LOOP
        IF seen.position = whole.position THEN
            seen := _pgdyno.with_work_of(seen, whole);
            seen.error := coalesce(seen.error, whole.error);
            summed := trim_array(summed, 1);
        END IF;
        whole := seen;
        summed := summed || seen;
    END LOOP;
    RETURN summed;
END $$;

-- Whether what follows a statement in its transaction may count as its work, and not as an earlier one's.
CREATE FUNCTION _pgdyno.takes_deferred_work(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT p_statement.is_only_tried AND NOT (p_statement.is_ignored AND EXISTS (
        SELECT FROM _pgdyno.statement
        WHERE sweep_id = p_statement.sweep_id AND transaction = p_statement.transaction
          AND position < p_statement.position AND needs_timing AND NOT is_only_tried AND NOT is_ignored))
$$;

-- Deferred triggers and foreign keys work and fail at a commit, or at SET CONSTRAINTS. This sums those that follow a
-- statement, up to the next one to time. With p_passes_unjudged, one that is only tried does not count as that, nor
-- does one that would take the work out of the gate's sight.
CREATE FUNCTION _pgdyno.deferred_after(
    p_statement _pgdyno.statement, p_observations _pgdyno.observed_statement[], p_passes_unjudged boolean)
RETURNS _pgdyno.observed_statement LANGUAGE plpgsql STABLE AS $$
DECLARE
    later    _pgdyno.statement;
    seen     _pgdyno.observed_statement;
    deferred _pgdyno.observed_statement;
BEGIN
    deferred.cost := ROW(0, 0);
    FOR later IN
        SELECT * FROM _pgdyno.statement
        WHERE sweep_id = p_statement.sweep_id AND transaction = p_statement.transaction
          AND position > p_statement.position ORDER BY position
    LOOP
        EXIT WHEN later.needs_timing
              AND NOT (p_passes_unjudged AND (later.is_only_tried OR later.is_ignored AND NOT p_statement.is_ignored));
        CONTINUE WHEN (later.kind = 'commit' OR later.command IN ('COMMIT', 'SET CONSTRAINTS')) IS NOT TRUE;
        SELECT * INTO seen FROM unnest(p_observations) WHERE position = later.position;
        -- A foreign key that no timed statement needs has a stand-in, which cannot be deferred.
        CONTINUE WHEN later.command = 'SET CONSTRAINTS' AND (seen.error).code = '42809';
        deferred := _pgdyno.with_work_of(deferred, seen);
        deferred.error := seen.error;
        EXIT WHEN (deferred.error).code IS NOT NULL;
    END LOOP;
    -- The transaction's light statements defer checks too, on tables of which the twin needs no rows.
    deferred.tables := ARRAY(
        SELECT use FROM unnest(deferred.tables) use
        WHERE NOT ARRAY[origin, root_origin] && ARRAY(
            SELECT table_name FROM _pgdyno.reach JOIN _pgdyno.statement USING (sweep_id, position)
            WHERE sweep_id = p_statement.sweep_id AND transaction = p_statement.transaction
            EXCEPT SELECT table_name FROM _pgdyno.timed_reach(p_statement.sweep_id)));
    RETURN deferred;
END $$;
