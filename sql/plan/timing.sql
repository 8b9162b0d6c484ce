-- Which of a migration's statements are timed on rows, and which rows their twins get.
--
-- All run in order in one twin, which has the same share of each large table and all of a small one. With a share
-- below 1 a second twin has a quarter of that, which tells how the work grows.

CREATE FUNCTION _pgdyno.add_reach(p_sweep_id bigint, p_position int, p_reach _pgdyno.reached_table[]) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.reach (sweep_id, position, table_name, role, named_columns, needed_columns, batch_rows)
    SELECT DISTINCT p_sweep_id, p_position, table_name, role, named_columns, needed_columns, batch_rows
    FROM unnest(p_reach);
    INSERT INTO _pgdyno.link (sweep_id, position, child, child_columns, parent, parent_columns, is_to_key)
    SELECT p_sweep_id, p_position, table_name, child_columns, parent, parent_columns, is_to_key
    FROM unnest(p_reach) WHERE parent IS NOT NULL;
$$;

-- A statement is not timed after one whose effect no twin has, unless that is ignored and it builds nothing. One that
-- is ignored itself is timed only for the sake of a later one.
CREATE FUNCTION _pgdyno.limit_timing(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement
    SET needs_timing = false,
        note = CASE WHEN NOT is_only_tried THEN format(
            'it was not timed, since %s comes before it and %s', _pgdyno.place_at(p_sweep_id, obstacle.position),
            CASE obstacle.state WHEN 'fails' THEN 'fails' WHEN 'no_answer' THEN 'has no answer'
                                ELSE 'cannot be tried on its rows' END) END
    FROM (SELECT DISTINCT ON (later.position) later.position AS hindered, earlier.position, earlier.state
          FROM _pgdyno.statement earlier JOIN _pgdyno.statement later USING (sweep_id)
          WHERE sweep_id = p_sweep_id AND later.needs_timing AND earlier.position < later.position
            AND (earlier.state = 'fails'
                 OR earlier.is_only_tried AND NOT earlier.needs_timing AND NOT later.is_only_tried
                 OR earlier.is_opaque AND earlier.state = 'no_answer' AND NOT earlier.needs_timing
                 OR earlier.changes_rows AND earlier.may_scan AND earlier.state = 'no_answer'
                    AND NOT earlier.needs_timing)
            AND (NOT earlier.is_ignored OR 'build' = ANY (later.work))
          ORDER BY later.position, earlier.position) obstacle
    WHERE sweep_id = p_sweep_id AND statement.position = hindered;

    UPDATE _pgdyno.statement SET needs_timing = false
    WHERE sweep_id = p_sweep_id AND needs_timing AND position > (
        SELECT coalesce(max(position), 0) FROM _pgdyno.statement
        WHERE sweep_id = p_sweep_id AND needs_timing AND NOT is_ignored);
$$;

-- The tables that timed statements need, and that the plan does not describe for a build anyway. Their numbers come
-- after those.
CREATE FUNCTION _pgdyno.unbuilt_tables(p_sweep_id bigint) RETURNS TABLE (name text, number int)
LANGUAGE sql STABLE AS $$
    SELECT table_name, (_pgdyno.limit_on('builds') + row_number() OVER (ORDER BY table_name))::int
    FROM _pgdyno.reach JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep_id AND role <> 'materialized view'
      AND (needs_timing OR was_drawn_for OR 'build' = ANY (work))
      AND table_name NOT IN (SELECT table_origin FROM _pgdyno.build WHERE sweep_id = p_sweep_id)
    GROUP BY table_name
$$;

-- Takes the timing from statements whose tables cannot be copied as they need them.
CREATE FUNCTION _pgdyno.check_reach(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE sql AS $$
    WITH described AS MATERIALIZED (
        SELECT coalesce((each.source).table_name, unbuilt.name) AS table_name, each.problem, each.columns
        FROM unnest(p_tables) each
        LEFT JOIN _pgdyno.unbuilt_tables(p_sweep.id) unbuilt ON unbuilt.number = _pgdyno.number_of(each)),
    hindered AS (
        SELECT position, min(CASE
            WHEN described.table_name IS NULL THEN format('the plan has not looked at %s', reach.table_name)
            WHEN problem IS NOT NULL THEN format('it needs the rows of %s, and %s', reach.table_name, problem)
            WHEN (p_facts.twin).server.locale <> (_pgdyno.real_facts(p_facts)).server.locale AND EXISTS (
                SELECT FROM unnest(columns) own
                WHERE own.position = ANY (needed_columns) AND own.type ~ '^(text|character|(\w+\.)?citext)')
            THEN format('it works on text, and the target lacks the source''s default collation, %s',
                        (_pgdyno.real_facts(p_facts)).server.default_collation) END) AS why
        FROM _pgdyno.timed_reach(p_sweep.id) reach LEFT JOIN described USING (table_name)
        WHERE role <> 'materialized view' GROUP BY position)
    UPDATE _pgdyno.statement SET needs_timing = false, note = CASE WHEN NOT is_only_tried THEN why END
    FROM hindered WHERE sweep_id = p_sweep.id AND statement.position = hindered.position AND why IS NOT NULL
$$;

-- For auto, the samples together have 64MB, and more for larger tables, since they have further to carry.
CREATE FUNCTION _pgdyno.timing_share(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    usual_bytes      constant float8 := pg_size_bytes('64MB');
    seconds_per_byte constant float8 := 50e-9; -- roughly, of the load or of one statement in one round
    bytes     float8;
    most_rows bigint;
    passes    int := 1 + _pgdyno.sampled_rounds(p_sweep)
                         * (SELECT count(*) FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND needs_timing);
    share     float8;
BEGIN
    SELECT sum(heap_bytes + toast_bytes), max(rows) INTO bytes, most_rows
    FROM _pgdyno.source JOIN _pgdyno.dataset ON source_id = source.id
    WHERE source.sweep_id = p_sweep.id AND drawing = 'sample';
    IF bytes IS NULL THEN
        RETURN 1;
    ELSIF p_sweep.sample IS NOT NULL AND NOT _pgdyno.is_auto(p_sweep) THEN
        share := _pgdyno.read_sample(p_sweep.sample, most_rows);
    ELSE
        share := least(1, extract(epoch FROM p_sweep.budget) / 2 / (passes * bytes * seconds_per_byte),
                       CASE WHEN _pgdyno.is_auto(p_sweep)
                            THEN usual_bytes * sqrt(greatest(1, bytes / pg_size_bytes('4GB'))) / bytes END);
        share := CASE WHEN share > 0.5 THEN 1 ELSE share END;
    END IF;
    RETURN least(1, greatest(share, 4.0 * _pgdyno.smallest_sample(p_sweep) / most_rows));
END $$;

-- Two samples join if both are drawn by a hash of the joined columns. A table has only one such key, so the largest
-- pairs come first. The others are joined by bringing the rows that a sample points to. A sample that is built on must
-- stay a fair one: it is drawn only by a unique key, and gets no other rows.
CREATE FUNCTION _pgdyno.choose_drawing_keys(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    link record;
BEGIN
    FOR link IN
        SELECT (child).id AS child_id, child_columns, (parent).id AS parent_id, parent_columns
        FROM _pgdyno.timed_links(p_sweep_id)
        WHERE (child).drawing = 'sample' AND (parent).drawing = 'sample' AND (child).id <> (parent).id
          AND NOT _pgdyno.has_subject((child).id) AND (is_to_key OR NOT _pgdyno.has_subject((parent).id))
        ORDER BY _pgdyno.has_subject((parent).id) DESC,
                 (_pgdyno.whole_dataset((parent).id)).rows DESC, (_pgdyno.whole_dataset((child).id)).rows DESC
    LOOP
        UPDATE _pgdyno.source SET drawn_by = CASE id WHEN link.child_id THEN link.child_columns
            ELSE link.parent_columns END
        WHERE id IN (link.child_id, link.parent_id) AND NOT EXISTS (
            SELECT FROM _pgdyno.source other
            WHERE other.id = link.child_id AND other.drawn_by <> link.child_columns
               OR other.id = link.parent_id AND other.drawn_by <> link.parent_columns);
    END LOOP;
END $$;

-- Gives a twin a dataset of each drawn source that is not built on. p_larger_id is the twin that they are drawn from,
-- if that is not the source.
CREATE FUNCTION _pgdyno.add_drawn_datasets(p_twin_id bigint, p_name text, p_larger_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    twin _pgdyno.timing_twin := (SELECT timing_twin FROM _pgdyno.timing_twin WHERE id = p_twin_id);
BEGIN
    IF twin.share = 1 THEN
        UPDATE _pgdyno.dataset
        SET timing_twin_id = twin.id, table_name = p_name,
            pieces = CASE drawing WHEN 'referenced' THEN 0 ELSE pieces END
        FROM _pgdyno.source WHERE source.id = source_id AND source.sweep_id = twin.sweep_id AND drawing IS NOT NULL;
        RETURN;
    END IF;
    INSERT INTO _pgdyno.dataset (sweep_id, source_id, timing_twin_id, table_name, drawn_from, share, rows, heap_bytes,
                                 toast_bytes, pieces)
    SELECT twin.sweep_id, source.id, twin.id, p_name, larger.id, twin.share, whole.rows * kept, whole.heap_bytes * kept,
           whole.toast_bytes * kept, CASE
               WHEN drawing = 'referenced' THEN 0
               WHEN larger.id IS NOT NULL THEN _pgdyno.pieces_for(larger.heap_bytes + larger.toast_bytes)
               ELSE _pgdyno.pieces_for(
                   (whole.toast_bytes * kept + whole.heap_bytes * (_pgdyno.strips_for(whole, kept)).reach)::numeric) END
    FROM _pgdyno.source
    JOIN _pgdyno.dataset whole ON whole.source_id = source.id AND whole.share = 1
    LEFT JOIN _pgdyno.dataset larger ON larger.source_id = source.id AND larger.timing_twin_id = p_larger_id
    CROSS JOIN LATERAL (SELECT CASE drawing WHEN 'all' THEN 1 ELSE twin.share END AS kept) drawn
    WHERE source.sweep_id = twin.sweep_id AND drawing IS NOT NULL AND NOT _pgdyno.has_subject(source.id)
    ORDER BY source.id;
END $$;

CREATE FUNCTION _pgdyno.add_timing_twin(p_sweep _pgdyno.sweep, p_share float8, p_larger_id bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    twin_id bigint;
BEGIN
    INSERT INTO _pgdyno.timing_twin (sweep_id, share, last_round)
    VALUES (p_sweep.id, p_share, _pgdyno.sampled_rounds(p_sweep) * _pgdyno.forms_to_time(p_sweep.id))
    RETURNING id INTO twin_id;
    PERFORM _pgdyno.add_drawn_datasets(twin_id, _pgdyno.new_scratch_name(), p_larger_id);
    RETURN twin_id;
END $$;

-- A source for each table that has rows and is needed.
CREATE FUNCTION _pgdyno.add_drawn_sources(p_sweep _pgdyno.sweep, p_tables _pgdyno.table_facts[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    block_size int := _pgdyno.server_setting(_pgdyno.real_server(p_sweep.id), 'block_size');
BEGIN
    PERFORM _pgdyno.add_table_source(_pgdyno.real_server(p_sweep.id), facts, CASE
                WHEN (facts).probed_rows / (_pgdyno.strips_to_probe(facts, block_size)).reach
                     <= _pgdyno.limit_on('small table') THEN 'all'
                WHEN is_only_referenced THEN 'referenced' ELSE 'sample' END)
    FROM (SELECT DISTINCT ON (table_name) each AS facts, is_only_referenced
          FROM (SELECT table_name, bool_and(role = 'referenced') AS is_only_referenced
                FROM _pgdyno.timed_reach(p_sweep.id) WHERE role <> 'materialized view' GROUP BY table_name) reached
          JOIN unnest(p_tables) each ON (each.source).table_name = reached.table_name
          WHERE NOT _pgdyno.is_empty(each) AND table_name NOT IN (
              SELECT table_name FROM _pgdyno.source WHERE sweep_id = p_sweep.id AND drawing IS NOT NULL)
          ORDER BY table_name) listed;
END $$;

CREATE FUNCTION _pgdyno.plan_timing(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    share      float8;
    largest_id bigint;
BEGIN
    PERFORM _pgdyno.check_reach(p_sweep, p_facts, p_tables);
    PERFORM _pgdyno.limit_timing(p_sweep.id);
    DELETE FROM _pgdyno.safe_step WHERE sweep_id = p_sweep.id;
    PERFORM _pgdyno.plan_safe_forms(p_sweep, p_facts, p_tables) WHERE p_sweep.is_concurrent;
    PERFORM _pgdyno.plan_reruns(p_sweep.id, p_facts.observations) WHERE p_sweep.is_concurrent;
    UPDATE _pgdyno.statement SET was_drawn_for = true WHERE sweep_id = p_sweep.id AND needs_timing;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM _pgdyno.add_drawn_sources(p_sweep, p_tables);
    share := _pgdyno.timing_share(p_sweep);
    PERFORM _pgdyno.choose_drawing_keys(p_sweep.id) WHERE share < 1;
    largest_id := _pgdyno.add_timing_twin(p_sweep, share, NULL);
    PERFORM _pgdyno.add_timing_twin(p_sweep, share / 4, largest_id) WHERE share < 1;
END $$;
