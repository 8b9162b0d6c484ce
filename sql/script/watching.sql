-- What pgdyno watch needs to know of a sweep's script, and what it tells the store.

-- The statements that take time, in their order. The texts are those by which one is known on the server: the script's,
-- and the one that the user wrote.
CREATE FUNCTION _pgdyno.watched_lines(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.watched_line
LANGUAGE sql STABLE AS $$
    WITH lines AS MATERIALIZED (SELECT * FROM _pgdyno.sweep_runbook(p_sweep)),
    timed AS (
        SELECT *, count(*) OVER (PARTITION BY subject) = 1 AS is_whole_subject
        FROM _pgdyno.summed(ARRAY(SELECT ROW(lines.*)::_pgdyno.costed_line FROM lines))
        WHERE (line).kind = 'build' OR seconds IS NOT NULL)
    SELECT coalesce(timed.subject, _pgdyno.place_at(p_sweep.id, written_at)),
           coalesce(top.table_name, written.tables[1]),
           CASE WHEN is_whole_subject THEN top.index_name END,
           top.state = 'missing' AND is_whole_subject,
           array_remove(ARRAY[(timed.line).statement, written.sql,
                              CASE WHEN written.sql IS NULL AND (_pgdyno.get_definition(answer.definition_id)).is_asked
                                                                IS NOT FALSE AND is_whole_subject THEN p_sweep.ddl END],
                        NULL),
           (timed.line).statement ~* '\mconcurrently\M',
           timed.seconds, timed.low_seconds, timed.high_seconds,
           ARRAY(SELECT ROW(phase, share)::_pgdyno.phase_share
                 FROM _pgdyno.phase_shares(answer.pick, answer.is_forecast)
                 WHERE answer.pick IS NOT NULL AND (SELECT count(*) FROM lines WHERE place = timed.place) = 1),
           cliff.rows_before, cliff.time_before
    FROM timed
    LEFT JOIN _pgdyno.statement written ON (written.sweep_id, written.position) = (p_sweep.id, written_at)
    LEFT JOIN _pgdyno.subject own ON (own.sweep_id, own.name) = (p_sweep.id, timed.subject)
    LEFT JOIN LATERAL (SELECT * FROM _pgdyno.answer_for(own.id) WHERE own.id IS NOT NULL) answer ON true
    LEFT JOIN _pgdyno.real_index top
        ON top.definition_id = (_pgdyno.get_candidate(answer.pick)).definition_id AND top.position = 0
    LEFT JOIN LATERAL (SELECT * FROM _pgdyno.graph_cliff(answer.pick) WHERE answer.pick IS NOT NULL) cliff ON true
    ORDER BY place
$$;

-- A script may be tried on another server first. A primary has its standby's OIDs, and a life of its own.
CREATE FUNCTION _pgdyno.is_on_real_table(p_sweep_id bigint, p_build _pgdyno.watched_build) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (is_standby OR abs(started_at::numeric - extract(epoch FROM p_build.server_started_at)) < 0.001) AND EXISTS (
        SELECT FROM _pgdyno.source JOIN _pgdyno.relation ON source_id = source.id
        WHERE source.sweep_id = p_sweep_id AND relation_oid::bigint = p_build.table_oid)
    FROM _pgdyno.real_server(p_sweep_id)
$$;

-- Two that watch one build leave one row, and the one that knows its sweep has the last word.
CREATE FUNCTION _pgdyno.record_real_build(p_sweep text, p_build _pgdyno.watched_build) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.real_build (sweep_id, subject, source_name, target_name, pid, started_at, seconds,
                                    waited_seconds, is_comparable, is_valid, forecast_seconds, learned_ratio)
    SELECT sweep.id, p_build.subject, sweep.source_name, sweep.target_name, p_build.pid, p_build.started_at,
           p_build.seconds, p_build.waited_seconds,
           (p_build.was_seen_whole AND p_build.is_as_scripted AND _pgdyno.is_on_real_table(sweep.id, p_build)) IS TRUE,
           p_build.is_valid, p_build.forecast_seconds, sweep.learned_ratio
    FROM (SELECT) one LEFT JOIN _pgdyno.sweep ON name = p_sweep
    ON CONFLICT ON CONSTRAINT one_row_per_real_build DO UPDATE
    SET (sweep_id, subject, source_name, target_name, forecast_seconds, learned_ratio, is_comparable)
      = (excluded.sweep_id, excluded.subject, excluded.source_name, excluded.target_name, excluded.forecast_seconds,
         excluded.learned_ratio, excluded.is_comparable)
    WHERE real_build.sweep_id IS NULL
$$;

-- As a word for a shell, on one line.
CREATE FUNCTION _pgdyno.shell_word(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN p_text ~ '^\w[\w@%+=:,./-]*$' THEN p_text ELSE '''' || replace(p_text, '''', '''\''''') || '''' END
$$;

-- The store has no password, and knows no way to itself or to a standby's primary.
CREATE FUNCTION _pgdyno.watch_command(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_sweep.name LIKE '-%' THEN format('pgdyno watch%s -- %s', flag, name)
                ELSE format('pgdyno watch %s%s', name, flag) END
    FROM _pgdyno.shell_word(p_sweep.name) name,
         concat(' --source ' || CASE WHEN (_pgdyno.real_server(p_sweep.id)).is_standby THEN 'PRIMARY_URL' ELSE (
             SELECT _pgdyno.shell_word(conninfo) FROM _pgdyno.target
             WHERE id = coalesce(p_sweep.source_address_id, p_sweep.target_id)) END) flag
$$;
