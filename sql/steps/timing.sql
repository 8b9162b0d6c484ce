-- The timing step: one round of a migration, on a copy of a twin that has rows.

CREATE FUNCTION _pgdyno.timing_twin_of(p_step _pgdyno.step) RETURNS _pgdyno.timing_twin
LANGUAGE sql STABLE AS $$ SELECT * FROM _pgdyno.timing_twin WHERE id = (_pgdyno.dataset_of(p_step)).timing_twin_id $$;

-- A sample gets as many workers as the real table will.
CREATE FUNCTION _pgdyno.settings_for_timing(p_sweep _pgdyno.sweep, p_share float8) RETURNS _pgdyno.setting[]
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.date_settings(server.settings) || ARRAY(
        SELECT ROW(name, CASE name
                   WHEN 'min_parallel_table_scan_size'
                       THEN floor(_pgdyno.server_bytes(server, name) * p_share / 1024) || 'kB'
                   WHEN 'parallel_setup_cost' THEN (value::float8 * p_share)::text ELSE value END)::_pgdyno.setting
        FROM unnest(server.settings) WHERE name = ANY (_pgdyno.timing_settings())
        UNION ALL
        SELECT ROW('statement_timeout', ceil(1000 * extract(epoch FROM allowed))::text)::_pgdyno.setting
        FROM _pgdyno.time_allowed(p_sweep) allowed WHERE allowed IS NOT NULL)
    FROM _pgdyno.real_server(p_sweep.id) server
$$;

-- The statements of a round end with the transaction of the last one to time. A safe form's steps have the position of
-- their statement. One that gives way to concurrent builds then runs as it is written, and has none.
CREATE FUNCTION _pgdyno.statements_to_time(p_sweep_id bigint, p_is_safe_form boolean) RETURNS _pgdyno.twin_statement[]
LANGUAGE sql STABLE AS $$
    WITH run AS (
        SELECT statement, statement.*, p_is_safe_form AND _pgdyno.has_safe_form(statement) AS has_steps
        FROM _pgdyno.statement, (SELECT position, transaction FROM _pgdyno.statement
                                 WHERE sweep_id = p_sweep_id AND needs_timing ORDER BY position DESC LIMIT 1) last
        WHERE sweep_id = p_sweep_id AND twin_sql IS NOT NULL
          AND (statement.position <= last.position OR kind = 'commit' AND statement.transaction = last.transaction))
    SELECT array_agg(each ORDER BY coalesce(transaction, position), is_after, position, number NULLS LAST)
    FROM (SELECT _pgdyno.for_twin(statement, needs_timing AND NOT is_only_tried) AS each, transaction, position,
                 false AS is_after, NULL::int AS number
          FROM run WHERE NOT has_steps
          UNION ALL
          SELECT ROW(position, file, step.sql, NULL, false, false, needs_timing)::_pgdyno.twin_statement,
                 transaction, position, is_after, number
          FROM run JOIN _pgdyno.safe_step step USING (sweep_id, position) WHERE has_steps AND step.sql IS NOT NULL
          UNION ALL
          SELECT ROW(0, file, twin_sql, NULL, false, false, false)::_pgdyno.twin_statement, transaction, position,
                 false, NULL
          FROM run WHERE has_steps AND is_reshaped) listed
$$;

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.timing_order_for(p_job_id bigint) RETURNS _pgdyno.timing_order
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.members_of(twin.id), jsonb_build_object(
        'script', _pgdyno.twin_script(
            _pgdyno.statements_to_time(sweep.id, _pgdyno.times_safe_form_next(twin)), sweep.search_path,
            _pgdyno.settings_for_timing(sweep, twin.share) || '{"(check_function_bodies,off)"}'),
        'relations_query', _pgdyno.body_of('_pgdyno.relations_now'),
        'own_values_query', _pgdyno.own_values_query(),
        'plan_query', _pgdyno.body_of('_pgdyno.planned_tables'),
        'clock_query', format(
            'SELECT pg_catalog.date_part(''epoch'', pg_catalog.clock_timestamp()), %s::pg_catalog.int8',
            CASE WHEN target.may_read_wal
                 THEN 'pg_catalog.pg_wal_lsn_diff(pg_catalog.pg_current_wal_insert_lsn(), ''0/0'')' ELSE '0' END),
        'names_strategy', target.version_num >= 150000)
    FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = step.sweep_id, _pgdyno.timing_twin_of(step) twin,
         _pgdyno.target_server(sweep.id) target
    WHERE job_id = p_job_id
$$;

-- The shares that a statement met of the real rows. They differ where a table got the rows that another points to.
-- The main one is that of the largest table that it writes or else reads. One that reads no sample may read what an
-- earlier statement made of some, or have the commit's work on one.
CREATE FUNCTION _pgdyno.shares_met(p_twin _pgdyno.timing_twin, p_seen _pgdyno.observed_statement,
                                   OUT share float8, OUT least_share float8, OUT most_share float8)
LANGUAGE sql STABLE AS $$
    WITH samples AS (
        SELECT least(1, greatest(1, dataset.rows)::float8 / whole.rows) AS share, whole.rows,
               nullif(role, 'referenced') AS role,
               role IS NULL AND EXISTS (SELECT FROM unnest(p_seen.tables)
                                        WHERE source.table_name IN (origin, root_origin) AND scans + written > 0)
                   AS has_deferred_work
        FROM _pgdyno.dataset JOIN _pgdyno.source ON source.id = source_id
        CROSS JOIN _pgdyno.whole_dataset(source.id) whole
        LEFT JOIN _pgdyno.reach ON (reach.sweep_id, position, reach.table_name)
                                 = (p_twin.sweep_id, p_seen.position, source.table_name)
        WHERE dataset.timing_twin_id = p_twin.id AND drawing = 'sample' AND p_twin.share < 1)
    SELECT coalesce((array_agg(share ORDER BY role IN ('written', 'rewritten') DESC, rows DESC))[1], 1),
           coalesce(min(share), 1), coalesce(max(share), 1)
    FROM samples
    WHERE role IS NOT NULL OR NOT EXISTS (SELECT FROM samples WHERE role IS NOT NULL) AND (has_deferred_work OR EXISTS (
        SELECT FROM _pgdyno.timing
        WHERE timing_twin_id = p_twin.id AND position < p_seen.position AND timing.share < 1
          AND table_bytes + written_rows > 0))
$$;

CREATE FUNCTION _pgdyno.add_timing(
    p_twin _pgdyno.timing_twin, p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.timing (timing_twin_id, round, position, share, least_share, most_share, seconds, wal_bytes,
                                table_bytes, index_bytes, sorted_bytes, subplan_bytes, written_rows, locked_rows,
                                is_safe_form, rescans, bucket_bytes, sample_scans, triggering_rows)
    SELECT p_twin.id, p_twin.rounds + 1, p_seen.position, met.share, met.least_share, met.most_share,
           (p_seen.cost).seconds,
           CASE WHEN (_pgdyno.target_server(p_twin.sweep_id)).may_read_wal THEN (p_seen.cost).wal_bytes END,
           table_bytes, index_bytes,
           greatest(memory.sorted_bytes, largest_sort_bytes,
                    CASE WHEN p_seen.command = 'CLUSTER' OR p_statement.sql ~* '^repack\M.*\musing\s+index\M'
                         THEN table_bytes END),
           memory.subplan_bytes, written, locked, _pgdyno.times_safe_form_next(p_twin),
           _pgdyno.rescans_sample(p_twin.sweep_id, p_seen.plan), bucket_bytes,
           _pgdyno.scans_counted(p_twin, p_statement, p_seen), _pgdyno.triggering_rows(p_twin, p_seen)
    FROM _pgdyno.shares_met(p_twin, p_seen) met, _pgdyno.memory_of_plan(p_twin.sweep_id, p_seen.plan) memory, (
        SELECT coalesce(sum(table_bytes), 0) AS table_bytes, coalesce(sum(index_bytes), 0) AS index_bytes,
               coalesce(sum(written), 0) AS written,
               coalesce(sum(changed) FILTER (WHERE is_shared), 0) AS locked
        FROM unnest(p_seen.tables)) used, (
        SELECT max(bytes) FILTER (WHERE temp_per_tuple_byte > 0 OR NOT is_known) AS largest_sort_bytes,
               coalesce(sum(bytes) FILTER (WHERE repeats = 'chained'), 0) AS bucket_bytes
        FROM unnest(p_seen.tables) used, unnest(used.new_indexes) each, _pgdyno.traits(method)) built
$$;

-- Why a statement that ran on rows says nothing of the real ones, or NULL.
CREATE FUNCTION _pgdyno.why_timing_misleads(
    p_twin _pgdyno.timing_twin, p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT format('it reads %s by a way that pgdyno could not foresee, and the twin has none of its rows', origin)
         FROM unnest(p_seen.tables)
         WHERE scans > 0 AND origin IS NOT NULL
           AND NOT ARRAY[origin, root_origin] && ARRAY(SELECT table_name FROM _pgdyno.timed_reach(p_twin.sweep_id))
         LIMIT 1),
        (SELECT 'it chooses rows by their matches in ' || _pgdyno.sample_with_false_gaps(p_twin, p_seen, written)
                || ', and a sample lacks too many of those. --sample 100% times it'
         FROM (SELECT sum(written) AS written FROM unnest(p_seen.tables)) used
         WHERE p_twin.share < 1 AND written >= _pgdyno.telling_rows()))
$$;

-- A plan also shows the defaults.
CREATE FUNCTION _pgdyno.takes_twins_own_values(
    p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement, p_error _pgdyno.statement_error)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT concat(p_statement.sql, ' ', p_seen.plan) ~* _pgdyno.twins_own_values()
        OR p_seen.plan::text ~ '\mUSER\M' IS TRUE
        OR p_error.code_takes_own_values AND (p_statement.is_opaque OR _pgdyno.runs_code(p_seen))
$$;

-- Whether a statement names a table or a column whose values the timing twins do not have.
CREATE FUNCTION _pgdyno.lacks_values(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM _pgdyno.reach own
        WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position AND role <> 'referenced'
          AND NOT EXISTS (
              SELECT FROM _pgdyno.source
              WHERE sweep_id = own.sweep_id AND table_name = own.table_name AND drawing IN ('all', 'sample')
                AND own.named_columns <@ ARRAY(SELECT position::int FROM _pgdyno.source_column
                                               WHERE source_id = source.id AND is_copied)))
$$;

-- Only an error that the rows cause, and that other rows could not have prevented, is one of the real run too. Samples
-- may not join, a table that is only referenced lacks most keys, and a light change may lack the values that it reads.
CREATE FUNCTION _pgdyno.is_real_failure(
    p_twin _pgdyno.timing_twin, p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement,
    p_error _pgdyno.statement_error, p_follows_error boolean)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT p_error.code ~ '^(21|22|23|54000|P0001)' AND NOT p_follows_error
       AND NOT _pgdyno.times_safe_form_next(p_twin)
       AND (p_error.code = '23502' OR NOT _pgdyno.takes_twins_own_values(p_statement, p_seen, p_error))
       AND NOT EXISTS (SELECT FROM _pgdyno.statement
                       WHERE sweep_id = p_twin.sweep_id AND position < p_statement.position
                         AND (is_opaque AND NOT was_drawn_for OR p_twin.share < 1 AND 'rows' = ANY (work)
                              OR p_twin.share < 1 AND is_opaque
                              OR command IN ('UPDATE', 'DELETE', 'MERGE') AND NOT was_drawn_for
                                 AND altered_tables && p_statement.tables AND _pgdyno.lacks_values(statement)))
       AND CASE WHEN p_error.code = '23503'
                THEN p_twin.share = 1 AND NOT EXISTS (SELECT FROM _pgdyno.source
                                                      WHERE sweep_id = p_twin.sweep_id AND drawing = 'referenced')
                WHEN p_statement.command IN ('ALTER TABLE', 'CREATE INDEX', 'REINDEX') THEN true
                ELSE p_twin.share = 1 AND (p_error.code <> '23505' OR p_statement.command = 'UPDATE') END
$$;

CREATE FUNCTION _pgdyno.fail_timing(
    p_twin _pgdyno.timing_twin, p_statement _pgdyno.statement, p_code text, p_is_real boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sweep _pgdyno.sweep := _pgdyno.get_sweep(p_twin.sweep_id);
BEGIN
    UPDATE _pgdyno.statement
    SET needs_timing = false, state = CASE WHEN p_is_real THEN 'fails' ELSE 'no_answer' END,
        note = CASE WHEN p_is_real THEN format('on your rows it raises %s', _pgdyno.condition_name(p_code))
                    WHEN p_code = '57014' THEN 'it outlasted the budget or trial_timeout'
                    ELSE format('it raised %s in the twin, which may be for want of rows or values there',
                                _pgdyno.condition_name(p_code)) END,
        hint = CASE WHEN p_is_real
                        THEN 'The message is withheld, since it may quote a row. Run it on a clone to read that.'
                    WHEN p_code = '57014' THEN 'Raise that, or take a smaller sample.'
                    WHEN p_twin.share < 1 THEN 'Try --sample 100%.' END
    WHERE sweep_id = sweep.id AND position = p_statement.position AND seconds IS NULL AND state <> 'fails';
    PERFORM _pgdyno.give_up_timing(sweep.id, p_statement.position, format(
        'it was not timed, since %s comes before it and %s', _pgdyno.place_of(p_statement),
        CASE WHEN p_is_real OR p_statement.state = 'fails' THEN 'fails' ELSE 'has no answer' END));
END $$;

CREATE FUNCTION _pgdyno.with_work_on_rows(p_work text[], p_tables _pgdyno.table_use[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT kind FROM unnest('{build,rewrite,scan,rows}'::text[]) WITH ORDINALITY kinds (kind, place)
        WHERE kind = ANY (p_work) OR EXISTS (
            SELECT FROM unnest(p_tables)
            WHERE CASE kind WHEN 'build' THEN build_scans > 0 AND NOT has_new_file
                            WHEN 'rewrite' THEN has_new_file AND table_bytes > 0
                            WHEN 'rows' THEN written > _pgdyno.limit_on('small table') END)
        ORDER BY place)
$$;

-- Code and triggers may lock more on rows than they did in an empty twin.
CREATE FUNCTION _pgdyno.add_locks_on_rows(p_sweep_id bigint, p_observations _pgdyno.observed_statement[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    next record;
    held _pgdyno.held_locks;
    uses _pgdyno.real_use[];
BEGIN
    FOR next IN
        SELECT statement, seen
        FROM _pgdyno.statement LEFT JOIN unnest(p_observations) seen ON seen.position = statement.position
            AND needs_timing
        WHERE sweep_id = p_sweep_id AND NOT is_reshaped ORDER BY statement.position
    LOOP
        uses := ARRAY(SELECT ROW(use, 'many', NULL, NULL, false, false)::_pgdyno.real_use
                      FROM unnest((next.seen).tables) use);
        held := _pgdyno.held_after(held, next.statement, (next.seen).locks, uses);
        UPDATE _pgdyno.statement
        SET blocks = _pgdyno.most_blocking(ARRAY[blocks, held.blocks]),
            written_blocks = _pgdyno.most_blocking(ARRAY[written_blocks, held.blocks]),
            locks = coalesce(locks, held.words),
            blocked_tables = _pgdyno.united(blocked_tables, held.blocked_tables),
            closed_tables = _pgdyno.united(closed_tables, held.closed_tables),
            work = CASE WHEN is_opaque AND (next.seen).command IS NOT NULL
                        THEN _pgdyno.with_work_on_rows(work, (next.seen).tables) ELSE work END
        WHERE sweep_id = p_sweep_id AND position = (next.statement).position
          AND (held.blocks <> 'nothing' OR needs_timing);
    END LOOP;
END $$;

-- Even small tables can make much work, as when one is joined with itself.
CREATE FUNCTION _pgdyno.time_if_slow(p_tried _pgdyno.statement, p_cost _pgdyno.cost) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET is_only_tried = false, state = 'no_answer', note = _pgdyno.untimed_note(work)
    WHERE sweep_id = p_tried.sweep_id AND position = p_tried.position AND p_cost.seconds > 0.5
$$;

-- No observations say that the twin is gone, or no longer as pgdyno left it.
CREATE FUNCTION _pgdyno.finish_timing(p_job_id bigint, p_observations _pgdyno.observed_statement[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
    twin _pgdyno.timing_twin := _pgdyno.timing_twin_of(step);
    next record;
    why  text;
    is_real boolean;
    last_writer _pgdyno.statement;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF p_observations = '{}' THEN
        PERFORM _pgdyno.start_dataset_anew(step.dataset_id), _pgdyno.end_step(step);
        RETURN;
    ELSIF EXISTS (SELECT FROM unnest(p_observations) WHERE (error).code = '57014' AND (
        seconds >= extract(epoch FROM _pgdyno.time_allowed(_pgdyno.get_sweep(step.sweep_id)))) IS NOT TRUE) THEN
        PERFORM _pgdyno.end_step(step, _pgdyno.fail_other_step(
            step, ROW('target', '57014', 'a statement was cancelled', NULL, NULL, 0, NULL)));
        RETURN;
    END IF;

    p_observations := _pgdyno.by_statement(p_observations);
    PERFORM _pgdyno.add_locks_on_rows(step.sweep_id, p_observations) WHERE twin.rounds = 0;
    UPDATE _pgdyno.timing_twin SET rounds = rounds + 1 WHERE id = twin.id;
    FOR next IN
        SELECT statement, CASE WHEN NOT _pgdyno.takes_deferred_work(statement) THEN seen ELSE _pgdyno.with_work_of(
                   seen, _pgdyno.deferred_after(statement, p_observations, p_passes_unjudged => true)) END AS seen,
               (seen.error).code IS NULL AS is_error_deferred,
               coalesce((seen.error).code, (ending.error).code) AS code,
               CASE WHEN (seen.error).code IS NULL THEN ending.error ELSE seen.error END AS error,
               EXISTS (SELECT FROM unnest(p_observations) earlier
                       WHERE earlier.position < seen.position AND (earlier.error).code IS NOT NULL) AS follows_error
        FROM _pgdyno.statement JOIN unnest(p_observations) seen USING (position)
        CROSS JOIN _pgdyno.deferred_after(statement, p_observations, p_passes_unjudged => false) ending
        WHERE sweep_id = step.sweep_id AND needs_timing ORDER BY seen.position
    LOOP
        why := _pgdyno.why_timing_misleads(twin, next.statement, next.seen);
        is_real := CASE WHEN next.code IS NOT NULL
            THEN _pgdyno.is_real_failure(twin, next.statement, next.seen, next.error, next.follows_error) END;
        -- It may lack the row that it points to, which the twin cannot foresee.
        IF (next.statement).is_only_tried AND (why IS NOT NULL OR next.code IN ('23502', '23503') AND NOT is_real) THEN
            CONTINUE WHEN (next.code IS NOT NULL AND next.is_error_deferred
                           AND last_writer.transaction = (next.statement).transaction) IS NOT TRUE;
            -- The failed commit may as well be that statement's doing, and has cut its work short.
            PERFORM _pgdyno.fail_timing(twin, last_writer, next.code, p_is_real => false);
            EXIT;
        END IF;
        IF why IS NOT NULL THEN
            PERFORM _pgdyno.give_up_timing(step.sweep_id, (next.statement).position + 1, format(
                'it was not timed, since %s comes before it and has no answer', _pgdyno.place_of(next.statement)));
            PERFORM _pgdyno.give_up_timing(step.sweep_id, (next.statement).position, why);
        ELSIF next.code IS NOT NULL THEN
            PERFORM _pgdyno.fail_timing(twin, next.statement, next.code, is_real);
        END IF;
        EXIT WHEN why IS NOT NULL OR next.code IS NOT NULL;
        PERFORM _pgdyno.add_timing(twin, next.statement, next.seen);
        IF (next.statement).is_only_tried THEN
            PERFORM _pgdyno.time_if_slow(next.statement, (next.seen).cost);
        ELSIF (next.statement).is_opaque OR 'rows' = ANY ((next.statement).work) THEN
            last_writer := next.statement;
        END IF;
    END LOOP;
    PERFORM _pgdyno.add_round_if_growth_is_in_doubt(step.sweep_id) WHERE NOT _pgdyno.is_timing(step.sweep_id);
    PERFORM _pgdyno.keep_statement_answers(step.sweep_id) WHERE NOT _pgdyno.is_timing(step.sweep_id);
    PERFORM _pgdyno.end_step(step);
END $$;
