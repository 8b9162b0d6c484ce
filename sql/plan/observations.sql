-- What a migration's statements do on the real tables, from what they did in an empty twin.

-- Of the source's tables, by their OIDs in the twin.
CREATE FUNCTION _pgdyno.used_tables(p_facts _pgdyno.facts) RETURNS _pgdyno.used_table[]
LANGUAGE sql IMMUTABLE SET enable_nestloop = off AS $$
    SELECT coalesce(array_agg(ROW(oid, origin, namesake, CASE
               WHEN bytes = 0 THEN 'none' WHEN bytes <= 65536 AND namesake IS NULL THEN 'few' ELSE 'many' END,
               NULL)::_pgdyno.used_table), '{}')
    FROM (SELECT DISTINCT use.oid, origin FROM unnest(p_facts.observations) seen, unnest(seen.tables) use
          WHERE origin IS NOT NULL) used
    LEFT JOIN unnest(p_facts.sizes) size ON size.name = origin
$$;

CREATE FUNCTION _pgdyno.runs_code(p_seen _pgdyno.observed_statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_seen.calls_code
        OR NOT p_seen.is_planned
           AND coalesce(p_seen.command ~ '^(DO|CALL|SELECT|EXPLAIN|FETCH|MOVE|COPY|REFRESH)', true)
$$;

-- A plan says which tables are read whole, and a change looks up its foreign keys in others. Otherwise any scan counts
-- that no index build accounts for.
CREATE FUNCTION _pgdyno.real_uses(p_seen _pgdyno.observed_statement, p_tables _pgdyno.used_table[])
RETURNS _pgdyno.real_use[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT ROW(use, coalesce(known.rows, 'none'), known.namesake, known.filled_at,
                   CASE WHEN use.is_planned THEN use.is_searched
                        WHEN NOT p_seen.calls_code AND (SELECT bool_or(is_changed) FROM unnest(p_seen.tables))
                            THEN false
                        WHEN p_seen.command IN ('CREATE INDEX', 'REINDEX', 'TRUNCATE TABLE') THEN false
                        ELSE use.scans > use.build_scans END,
                   CASE WHEN p_seen.command LIKE 'REFRESH%' THEN use.is_writable OR use.has_new_file
                        ELSE use.is_changed OR use.is_created AND p_seen.is_planned
                          OR _pgdyno.runs_code(p_seen) AND (use.is_writable OR use.is_created) END)::_pgdyno.real_use
        FROM unnest(p_seen.tables) use LEFT JOIN unnest(p_tables) known USING (oid))
$$;

-- So many rows take a moment, wherever they come from.
CREATE FUNCTION _pgdyno.writes_many(p_use _pgdyno.table_use) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_use.written > _pgdyno.limit_on('small table') $$;

-- The work that grows with a table. VACUUM leaves no count.
CREATE FUNCTION _pgdyno.work_of(p_command text, p_uses _pgdyno.real_use[]) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_remove(ARRAY[
        CASE WHEN bool_or(has_rows AND (use).build_scans > 0 AND NOT (use).has_new_file) THEN 'build' END,
        CASE WHEN bool_or(is_rewritten) THEN 'rewrite' END,
        CASE WHEN bool_or(has_rows AND is_read AND NOT is_rewritten)
               OR p_command = 'VACUUM' AND bool_or((use).has_new_file) IS NOT TRUE THEN 'scan' END,
        CASE WHEN bool_or(has_rows AND is_read) AND bool_or(is_written) OR bool_or(_pgdyno.writes_many(use))
             THEN 'rows' END], NULL)
    FROM unnest(p_uses), LATERAL (
        SELECT rows <> 'none' AS has_rows,
               rows <> 'none' AND (use).has_new_file AND p_command <> 'TRUNCATE TABLE' AS is_rewritten) named
$$;

-- Why the statement may do more on the real rows than the twin saw, or NULL.
CREATE FUNCTION _pgdyno.why_opaque(p_seen _pgdyno.observed_statement, p_uses _pgdyno.real_use[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        min(format('it runs code on the rows of %s, which was not timed', (use).name)) FILTER (
            WHERE rows <> 'none' AND (is_read OR (use).locks_rows OR (use).scans > (use).build_scans)
              AND _pgdyno.runs_code(p_seen) AND p_seen.command NOT LIKE 'REFRESH%'
               OR p_seen.command = 'EXPLAIN' AND p_seen.calls_code),
        min(format('foreign keys or deferred triggers take its change of %s further, which was not timed', (use).name))
            FILTER (WHERE (use).cascades AND (rows <> 'none' OR (use).written > 0 AND NOT (use).locks_rows)))
    FROM unnest(p_uses)
$$;

-- Whether some of its work is neither a build nor bounded by a table of a few pages, such as that of a tool's versions.
CREATE FUNCTION _pgdyno.has_untimed_work(p_seen _pgdyno.observed_statement, p_uses _pgdyno.real_use[], p_work text[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_work && '{rewrite,scan,rows}' AND (
        NOT p_seen.is_planned
        OR EXISTS (SELECT FROM unnest(p_uses) WHERE is_read AND rows = 'many' OR _pgdyno.writes_many(use)))
$$;

-- Such a statement takes a moment, but a row that is there could fail it, and later ones may need what it writes.
CREATE FUNCTION _pgdyno.works_on_small_tables(p_seen _pgdyno.observed_statement, p_uses _pgdyno.real_use[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (bool_or(is_written) AND bool_and(rows <> 'many')
            AND bool_or(rows = 'few' AND (use).origin IS NOT NULL AND filled_at IS NULL AND (use).is_planned)) IS TRUE
    FROM unnest(p_uses) WHERE p_seen.is_planned
$$;

-- A statement that is neither timed nor tried runs in a twin without the rows that it reads.
CREATE FUNCTION _pgdyno.underfilled_by(
    p_statement _pgdyno.statement, p_uses _pgdyno.real_use[], p_past _pgdyno.migration_so_far)
RETURNS oid[] LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg((use).oid) FILTER (WHERE is_written AND rows <> 'many')
    FROM unnest(p_uses) WHERE NOT p_statement.needs_timing AND (p_statement.is_opaque OR p_statement.may_scan) IS FALSE
    HAVING bool_or(rows = 'many' AND (use).is_planned OR (use).oid = ANY (p_past.underfilled))
$$;

CREATE FUNCTION _pgdyno.why_rows_are_lacking(p_uses _pgdyno.real_use[], p_past _pgdyno.migration_so_far) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'it needs ' || min((use).name) || ', which the migration fills from single rows that a twin may lack'
    FROM unnest(p_uses) WHERE (use).oid = ANY (p_past.underfilled) AND ((use).is_planned OR (use).scans > 0)
$$;

-- A build is timed only on rows that the source has.
CREATE FUNCTION _pgdyno.why_build_is_untimed(p_sweep_id bigint, p_uses _pgdyno.real_use[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('its table is %s, and may be filled by %s',
                  CASE WHEN (use).origin IS NULL THEN 'new' ELSE 'empty now' END,
                  _pgdyno.place_at(p_sweep_id, filled_at))
    FROM unnest(p_uses) WHERE (use).build_scans > 0 AND NOT (use).has_new_file AND filled_at IS NOT NULL
    LIMIT 1
$$;

-- IF NOT EXISTS passes over what a failed concurrent build has left, and USING INDEX refuses it. The twin has that as a
-- sound index.
CREATE FUNCTION _pgdyno.why_it_stays_invalid(p_statement _pgdyno.statement, p_invalid _pgdyno.invalid_index[])
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('an INVALID index has that name, and would stay so; first run DROP INDEX %s%s',
                  CASE WHEN NOT is_partitioned THEN 'CONCURRENTLY ' END, _pgdyno.printable(qualified_name))
    FROM unnest(p_invalid)
    WHERE p_statement.sql ~* '\mindex\M.*\mif\s+not\s+exists\M|\musing\s+index\M'
      AND _pgdyno.has_bare_name(p_statement.sql, qualified_name)
      AND NOT EXISTS (SELECT FROM _pgdyno.build WHERE sweep_id = p_statement.sweep_id AND index_name = name)
    LIMIT 1
$$;

-- Another role has another "$user", and the twin has only its own.
CREATE FUNCTION _pgdyno.why_table_is_in_doubt(p_statement _pgdyno.statement, p_uses _pgdyno.real_use[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('after %s the name may stand for %s; write its schema',
                  _pgdyno.place_at(p_statement.sweep_id, earlier.position), namesake)
    FROM unnest(p_uses), _pgdyno.statement earlier
    WHERE namesake IS NOT NULL AND _pgdyno.has_bare_name(p_statement.sql, (use).name)
      AND earlier.sweep_id = p_statement.sweep_id AND earlier.position < p_statement.position
      AND earlier.setting_name IN ('role', 'session_authorization')
      AND earlier.file IS NOT DISTINCT FROM p_statement.file
      AND coalesce(strpos(p_statement.search_path, '$user'), 1) > 0
    LIMIT 1
$$;

CREATE FUNCTION _pgdyno.why_no_work(p_statement _pgdyno.statement, p_uses _pgdyno.real_use[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN 'build' = ANY (p_statement.work) THEN NULL
        WHEN p_statement.command IN ('CREATE INDEX', 'REINDEX', 'ALTER TABLE') IS NOT TRUE THEN NULL
        WHEN count(*) > 0 THEN format('its table is %s', CASE WHEN count((use).origin) = 0 THEN 'new and empty'
                                                              ELSE 'empty' END)
        WHEN p_statement.command = 'REINDEX' THEN 'its table has no index'
        WHEN p_statement.command = 'ALTER TABLE' THEN NULL
        WHEN p_statement.sql ~* '\mon\s+only\M' THEN 'it is on the partitioned table only'
        WHEN p_statement.sql ~* '\mif\s+not\s+exists\M' THEN 'an index of that name is there already'
        ELSE 'its table has no partition that lacks it' END
    FROM unnest(p_uses) WHERE (use).build_scans > 0 AND NOT (use).has_new_file
$$;

-- A table gets the rows that the statement reads, and after one that is opaque any table may have many.
CREATE FUNCTION _pgdyno.tables_after(
    p_tables _pgdyno.used_table[], p_statement _pgdyno.statement, p_uses _pgdyno.real_use[])
RETURNS _pgdyno.used_table[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT ROW(known.oid, known.origin, known.namesake,
                   CASE WHEN is_filled AND (p_statement.may_scan OR p_statement.is_opaque) THEN 'many'
                        WHEN is_filled AND known.rows = 'none' THEN 'few' ELSE known.rows END,
                   CASE WHEN is_filled AND known.rows = 'none' THEN p_statement.position ELSE known.filled_at END
                  )::_pgdyno.used_table
        FROM (SELECT * FROM unnest(p_tables)
              UNION ALL
              SELECT (use).oid, NULL, NULL, 'none', NULL FROM unnest(p_uses) WHERE (use).is_created) known,
             LATERAL (SELECT p_statement.is_opaque AND known.rows = 'none'
                          OR p_statement.work && '{scan,rows}' AND known.oid IN (
                                 SELECT (use).oid FROM unnest(p_uses)
                                 WHERE is_written AND (NOT is_read OR (use).written > 0))
                             AS is_filled) change)
$$;

-- Fills in what the twin has seen of a statement, apart from its locks. p_past has the statements before it.
CREATE FUNCTION _pgdyno.judged(
    p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement, p_uses _pgdyno.real_use[],
    p_past _pgdyno.migration_so_far, p_facts _pgdyno.facts)
RETURNS _pgdyno.statement LANGUAGE plpgsql STABLE AS $$
DECLARE
    long_seconds constant int := 2;
    why_opaque   text := _pgdyno.why_opaque(p_seen, p_uses);
    why_lacking  text := _pgdyno.why_rows_are_lacking(p_uses, p_past);
    why_unknown  text;
    why_untimed  text; -- the rows would not help
BEGIN
    p_statement.command := p_seen.command;
    p_statement.hint := NULL;
    p_statement.needs_timing := false;
    p_statement.is_only_tried := false;
    IF (p_seen.error).code IS NOT NULL THEN
        why_unknown := _pgdyno.why_error_proves_nothing(p_statement, p_seen, p_past, p_facts);
        IF why_unknown IS NULL THEN
            RETURN _pgdyno.failing(p_statement, p_seen.error);
        END IF;
        -- Its plan tells what it would do with the row that the twin lacks.
        why_opaque := CASE WHEN why_opaque IS NOT NULL OR NOT _pgdyno.only_lacks_rows(p_seen) THEN why_unknown END;
        why_untimed := CASE WHEN NOT starts_with(why_opaque, _pgdyno.lack_of_rows()) THEN why_opaque END;
    END IF;
    why_untimed := coalesce(why_untimed, _pgdyno.why_twin_differs(p_statement, p_uses, p_facts.missing),
                            _pgdyno.why_twin_misleads(p_statement),
                            CASE WHEN p_seen.command = 'EXPLAIN' THEN why_opaque END);
    why_opaque := coalesce(why_untimed, why_opaque);

    p_statement.work := _pgdyno.work_of(p_seen.command, p_uses);
    p_statement.may_scan := _pgdyno.has_untimed_work(p_seen, p_uses, p_statement.work);
    p_statement.is_opaque := why_opaque IS NOT NULL;
    p_statement.changes_code := p_seen.changes_code;
    SELECT coalesce(array_agg((use).origin) FILTER (WHERE (use).origin IS NOT NULL), '{}'),
           array_remove('{}' || array_agg((use).origin) FILTER (WHERE changes OR (use).is_redefined)
                             || array_agg((use).root_origin) FILTER (WHERE changes), NULL),
           bool_or(changes) IS TRUE
    INTO p_statement.tables, p_statement.altered_tables, p_statement.changes_rows
    FROM unnest(p_uses), LATERAL (
        SELECT (use).has_new_file OR is_written AND ((use).locks_rows OR is_read OR 'rows' = ANY (p_statement.work))
                   AS changes) named;

    IF p_statement.is_opaque AND p_seen.command IS NULL THEN
        p_statement.work := nullif(p_statement.work, '{}');
    END IF;
    why_untimed := coalesce(
        why_untimed,
        _pgdyno.why_table_is_in_doubt(p_statement, p_uses),
        CASE WHEN p_statement.work = '{}' THEN _pgdyno.why_it_stays_invalid(p_statement, p_facts.invalid_indexes) END,
        CASE WHEN p_seen.command = 'VACUUM' AND p_statement.work = '{scan}'
             THEN 'its time goes by the dead rows, which no copy has' END,
        CASE WHEN p_statement.may_scan OR p_statement.is_opaque THEN why_lacking END);
    p_statement.note := coalesce(
        why_untimed,
        why_opaque,
        _pgdyno.why_build_is_untimed(p_statement.sweep_id, p_uses),
        CASE WHEN p_statement.may_scan THEN _pgdyno.untimed_note(p_statement.work) END,
        CASE WHEN p_seen.seconds > long_seconds AND (p_seen.is_planned OR _pgdyno.runs_code(p_seen))
             THEN format('it took %s with no rows at all, and was not timed', _pgdyno.seconds(p_seen.seconds)) END);
    p_statement.is_only_tried := p_statement.note IS NULL AND why_lacking IS NULL
        AND _pgdyno.works_on_small_tables(p_seen, p_uses);
    p_statement.needs_timing := p_statement.note IS NOT NULL AND why_untimed IS NULL OR p_statement.is_only_tried;
    IF p_statement.note IS NOT NULL THEN
        p_statement.state := 'no_answer';
    ELSE
        p_statement.note := _pgdyno.why_no_work(p_statement, p_uses);
        p_statement.state := CASE WHEN p_statement.note IS NULL THEN 'rehearsed' ELSE 'no_work' END;
    END IF;
    RETURN p_statement;
END $$;

CREATE FUNCTION _pgdyno.untimed_note(p_work text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('it %s, and that was not timed', CASE
        WHEN 'rewrite' = ANY (p_work) THEN 'rewrites a table'
        WHEN 'rows' = ANY (p_work) THEN 'writes rows without a bound' ELSE 'scans a table' END)
$$;

CREATE FUNCTION _pgdyno.note_observations(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET jit = off AS $$
DECLARE
    tables  _pgdyno.used_table[] := _pgdyno.used_tables(p_facts);
    servers _pgdyno.facts := _pgdyno.of_servers(p_facts);
    past    _pgdyno.migration_so_far := ROW(false, NULL, '{}', '{}', '{}', '{}', '{}');
    held    _pgdyno.held_locks;
    next    record;
    judged  _pgdyno.statement;
    uses    _pgdyno.real_use[];
BEGIN
    DELETE FROM _pgdyno.build WHERE sweep_id = p_sweep.id;
    DELETE FROM _pgdyno.reach WHERE sweep_id = p_sweep.id;
    DELETE FROM _pgdyno.link WHERE sweep_id = p_sweep.id;
    FOR next IN
        SELECT statement, seen FROM _pgdyno.statement LEFT JOIN unnest(p_facts.observations) seen USING (position)
        WHERE sweep_id = p_sweep.id ORDER BY position
    LOOP
        judged := next.statement;
        uses := _pgdyno.real_uses(next.seen, tables);
        past := _pgdyno.with_uses(past, uses);
        IF judged.twin_sql IS NOT NULL THEN
            judged := _pgdyno.judged(judged, next.seen, uses, past, servers);
        END IF;
        past.underfilled := past.underfilled || _pgdyno.underfilled_by(judged, uses, past);
        held := _pgdyno.held_after(held, judged, (next.seen).locks, uses);
        PERFORM _pgdyno.save_observed(judged, held);
        PERFORM _pgdyno.add_reach(judged.sweep_id, judged.position, (next.seen).reach);
        PERFORM _pgdyno.add_builds(judged, next.seen, uses, past) WHERE (next.seen).builds IS NOT NULL;
        IF judged.command IS NULL AND judged.state IN ('fails', 'no_answer') THEN
            past.unrun_at := coalesce(past.unrun_at, judged.position);
        END IF;
        IF judged.is_opaque OR judged.work && '{scan,rows}' OR EXISTS (SELECT FROM unnest(uses) WHERE (use).is_created)
        THEN
            tables := _pgdyno.tables_after(tables, judged, uses);
        END IF;
    END LOOP;
    PERFORM _pgdyno.group_builds(p_sweep.id);
    PERFORM _pgdyno.limit_timing(p_sweep.id);
END $$;

-- A partition that changes while the top of its tree does not has joined the tree or left it, or has another name.
CREATE FUNCTION _pgdyno.with_uses(p_past _pgdyno.migration_so_far, p_uses _pgdyno.real_use[])
RETURNS _pgdyno.migration_so_far LANGUAGE sql IMMUTABLE AS $$
    SELECT p_past.has_met_rows
               OR bool_or(rows <> 'none' AND ((use).scans > (use).build_scans OR (use).is_planned)) IS TRUE,
           p_past.unrun_at,
           p_past.regrouped || array_agg((use).root_oid) FILTER (WHERE (use).is_redefined AND (use).root_oid NOT IN (
               SELECT 0 UNION ALL SELECT (top.use).oid FROM unnest(p_uses) top WHERE (top.use).is_redefined)),
           p_past.grown || array_agg((use).root_oid) FILTER (WHERE (use).is_created AND (use).root_oid <> 0),
           p_past.derived || CASE WHEN bool_or(filled_at IS NOT NULL AND ((use).origin IS NULL OR NOT is_written)) THEN
               array_agg(coalesce(nullif((use).root_oid, 0), (use).oid)) FILTER (WHERE is_written) END,
           ARRAY(SELECT unnest(p_past.seeded)
                 UNION SELECT unnest(ARRAY[(use).oid, (use).root_oid]) FROM unnest(p_uses)
                       WHERE is_written AND NOT ((use).locks_rows OR is_read OR _pgdyno.writes_many(use))),
           p_past.underfilled
    FROM unnest(p_uses)
$$;

CREATE FUNCTION _pgdyno.save_observed(p_statement _pgdyno.statement, p_held _pgdyno.held_locks) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE _pgdyno.statement
    SET command = p_statement.command, work = p_statement.work, tables = p_statement.tables,
        altered_tables = p_statement.altered_tables, changes_rows = p_statement.changes_rows,
        changes_code = p_statement.changes_code, is_opaque = p_statement.is_opaque, may_scan = p_statement.may_scan,
        state = p_statement.state, note = p_statement.note, hint = p_statement.hint,
        blocks = p_held.blocks, own_blocks = p_held.own_blocks, locks = p_held.words, is_reshaped = false, moved = NULL,
        blocked_tables = p_held.blocked_tables, closed_tables = p_held.closed_tables,
        needs_timing = p_statement.needs_timing, is_only_tried = p_statement.is_only_tried IS TRUE,
        was_drawn_for = false, written_blocks = p_held.blocks
    WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position;
END $$;
