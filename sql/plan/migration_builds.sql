-- What the probe and the real table show of a migration's builds.

-- Whether a migration's new index finds its name in use. An earlier statement may free it: by naming it, or by
-- dropping a column or the table.
CREATE FUNCTION _pgdyno.finds_name_taken(p_wanted _pgdyno.wanted_index) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    top   _pgdyno.real_index := p_wanted.members[1];
    build _pgdyno.effect := _pgdyno.get_effect(p_wanted.effect_id);
BEGIN
    IF build.new_name IS NULL OR top.index_name = build.new_name AND top.state = 'missing' THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (SELECT FROM _pgdyno.statement
                       WHERE sweep_id = build.sweep_id AND position <= build.position
                         AND strpos(lower(sql), lower(build.new_name)) > 0 AND sql ~* '\m(drop|rename)\M')
       AND NOT EXISTS (SELECT FROM _pgdyno.effect
                       WHERE sweep_id = build.sweep_id AND position <= build.position
                         AND (kind = 'drop_table' OR kind = 'drop_column' AND real_table = build.real_table));
END $$;

-- Why a migration's build takes no time, or NULL.
CREATE FUNCTION _pgdyno.why_no_work(p_table _pgdyno.table_facts, p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    build _pgdyno.effect := _pgdyno.get_effect(p_wanted.effect_id);
BEGIN
    IF build.id IS NULL THEN
        RETURN NULL;
    ELSIF build.kind = 'index' AND build.is_conditional AND _pgdyno.finds_name_taken(p_wanted) THEN
        RETURN 'an index of that name is there already';
    END IF;
    RETURN CASE WHEN _pgdyno.is_empty(p_table) THEN 'its table is empty' END;
END $$;

-- IF NOT EXISTS passes over what a failed concurrent build has left. NULL if there is nothing of the kind.
CREATE FUNCTION _pgdyno.why_it_stays_invalid(p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('an INVALID index has that name, and would stay so; first run %s %s',
                  CASE WHEN cardinality(p_wanted.members) = 1 THEN 'DROP INDEX CONCURRENTLY' ELSE 'DROP INDEX' END,
                  _pgdyno.printable(_pgdyno.sql_name(p_wanted.members[1])))
    FROM _pgdyno.get_effect(p_wanted.effect_id) build
    WHERE build.kind = 'index' AND build.is_conditional AND (p_wanted.members[1]).state = 'invalid'
      AND _pgdyno.finds_name_taken(p_wanted)
$$;

-- Code can change the search_path, and another role has another "$user". NULL if the name can stand for no other table.
CREATE FUNCTION _pgdyno.why_table_is_in_doubt(p_build _pgdyno.effect) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('after %s the name may stand for %s; write its schema',
                  _pgdyno.place_at(p_build.sweep_id, min(position)), p_build.namesake)
    FROM _pgdyno.effect earlier
    WHERE p_build.namesake IS NOT NULL AND sweep_id = p_build.sweep_id AND position < p_build.position
      AND (kind = 'code' OR kind = 'setting' AND new_name IN ('role', 'session_authorization'))
      AND (_pgdyno.statement_of(earlier)).file IS NOT DISTINCT FROM (_pgdyno.statement_of(p_build)).file
    HAVING count(*) > 0
$$;

-- Why the time on the copy is not that of the statement as it will run, or NULL.
CREATE FUNCTION _pgdyno.why_unlike(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts, p_build _pgdyno.effect)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'it fails as it is written, since no index on a partitioned table can be built CONCURRENTLY; '
           '--format sql gives the statements that do the same'
    WHERE p_build.kind = 'index' AND p_build.is_concurrent AND (p_table.source).is_partitioned
      AND NOT p_sweep.is_concurrent
    UNION ALL
    SELECT format('the copy lacks the values that %s gives the new column %I',
                  _pgdyno.place_at(p_sweep.id, coalesce(filled_at, added.position)), column_name)
    FROM _pgdyno.column_changes(p_sweep.id, p_build.real_table) added, LATERAL (
        SELECT min(position) AS filled_at FROM _pgdyno.effect filling
        WHERE sweep_id = p_sweep.id AND position > added.position AND position < p_build.position
          AND (kind = 'code' OR kind = 'rows' AND real_table = p_build.real_table
               AND added.column_name = ANY (_pgdyno.names_in((_pgdyno.statement_of(filling)).sql)))) filled
    WHERE kind = 'add_column' AND column_name = ANY (_pgdyno.names_in(p_build.detail))
      AND (lacks_values OR filled_at IS NOT NULL)
    UNION ALL
    SELECT format('it has another %s than the first build, from which all were rehearsed; rehearse it apart', name)
    FROM unnest(_pgdyno.followed_settings()) name, _pgdyno.values_at_builds(p_sweep.id, name) given
    WHERE cardinality(given) > 1 AND _pgdyno.value_at(p_build, name) IS DISTINCT FROM given[1]
    LIMIT 1
$$;

-- Notes on a migration's effects what the probe and the table have shown. It comes last in a plan, since it changes
-- which indexes are wanted.
CREATE FUNCTION _pgdyno.settle_effects(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts, p_filling int[])
RETURNS void LANGUAGE sql AS $$
    WITH judged AS MATERIALIZED (
        SELECT effect_id,
               min(_pgdyno.why_no_work(p_table, wanted)) AS no_work,
               min(_pgdyno.why_it_stays_invalid(wanted)) AS stays_invalid,
               min('it cannot be built on a copy: ' || (probed).problem) AS problem,
               min('it will fail, since its name is in use') FILTER (WHERE _pgdyno.finds_name_taken(wanted)) AS clash
        FROM _pgdyno.wanted_indexes(p_sweep, p_table) wanted GROUP BY effect_id),
    settled AS (
        SELECT effect.id, EXISTS (SELECT FROM _pgdyno.subject WHERE subject.effect_id = effect.id) AS has_subject,
               no_work, stays_invalid, problem, clash,
               coalesce(clash, _pgdyno.why_unlike(p_sweep, p_table, effect)) AS unlike,
               (SELECT min('it also rebuilds what ' || _pgdyno.place_at(p_sweep.id, position) || ' has built')
                FROM _pgdyno.effect earlier
                WHERE earlier.sweep_id = p_sweep.id AND earlier.real_table = effect.real_table
                  AND earlier.kind IN ('index', 'constraint') AND earlier.position < effect.position
                  AND effect.kind = 'reindex_table' AND no_work IS NULL) AS uncounted,
               CASE WHEN no_work = 'its table is empty' THEN _pgdyno.filled_at(effect, p_filling) END AS filled_at,
               _pgdyno.why_table_is_in_doubt(effect) AS doubt
        FROM _pgdyno.effect LEFT JOIN judged ON judged.effect_id = effect.id
        WHERE sweep_id = p_sweep.id AND real_table = (p_table.source).table_name AND state = 'rehearsed')
    UPDATE _pgdyno.effect
    SET keeps_form = coalesce(doubt, stays_invalid, problem, uncounted, CASE WHEN no_work IS NULL THEN clash END)
                     IS NOT NULL,
        state = CASE WHEN has_subject THEN 'rehearsed'
                     WHEN coalesce(doubt, stays_invalid) IS NOT NULL THEN 'unrehearsed'
                     WHEN filled_at IS NULL AND (no_work IS NOT NULL OR coalesce(problem, uncounted) IS NULL)
                         THEN 'no_work'
                     ELSE 'unrehearsed' END,
        note = CASE WHEN has_subject THEN coalesce(doubt, problem, unlike, uncounted)
                    ELSE coalesce(doubt, stays_invalid,
                                  'its table is empty now, and may be filled by '
                                  || _pgdyno.place_at(p_sweep.id, filled_at),
                                  no_work, problem, uncounted, 'its table has no index') END
    FROM settled WHERE effect.id = settled.id;

    UPDATE _pgdyno.effect SET state = 'unrehearsed', note = 'the copy cannot be given the change: ' || problem
    FROM unnest(p_table.failed_changes) WHERE id = effect_id;
$$;

-- PostgreSQL would refuse these, for what their table or their index is.
CREATE FUNCTION _pgdyno.refuse_failing_rebuilds(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(statement.file, statement.line,
        'this statement will fail, since PostgreSQL cannot rebuild the index of an exclusion constraint concurrently',
        'Leave out CONCURRENTLY. The statement then blocks reads and writes.')
    FROM _pgdyno.effect, _pgdyno.statement_of(effect) statement, unnest(p_table.existing_indexes) existing
    WHERE effect.sweep_id = p_sweep.id AND effect.real_table = (p_table.source).table_name
      AND effect.kind = 'reindex' AND effect.is_concurrent
      AND existing.name = _pgdyno.bare_name(effect.name) AND existing.exclusion IS NOT NULL;

    SELECT _pgdyno.refuse_in_transaction(statement)
    FROM _pgdyno.effect JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep.id AND effect.real_table = (p_table.source).table_name AND (p_table.source).is_partitioned
      AND effect.kind IN ('reindex', 'reindex_table')
      AND _pgdyno.is_in_transaction(statement) AND NOT statement.is_reshaped;
$$;

-- The concurrent form rebuilds each index by its name, which for that of TOAST only a superuser may do.
CREATE FUNCTION _pgdyno.refuse_partial_rebuilds(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(file, line,
        format('the concurrent form of this statement would leave out the TOAST index of %s', real_table),
        'Write CONCURRENTLY in the statement yourself, outside any transaction. Or name each index in a REINDEX INDEX.')
    FROM _pgdyno.effect JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep.id AND real_table = (p_table.source).table_name AND effect.kind = 'reindex_table'
      -- An empty TOAST table has one page, which is its index's.
      AND is_reshaped AND EXISTS (
          SELECT FROM unnest(p_table.relations)
          WHERE toast_bytes > _pgdyno.server_setting(_pgdyno.real_server(p_sweep.id), 'block_size')::int)
$$;

-- The last part of a migration's plan.
CREATE FUNCTION _pgdyno.settle_migration(p_sweep _pgdyno.sweep, p_tables _pgdyno.table_facts[]) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.settle_effects(p_sweep, each, filling)
    FROM _pgdyno.filling_positions(p_sweep.id) filling, unnest(p_tables) each;
    SELECT _pgdyno.settle_forms(p_sweep.id);
    SELECT _pgdyno.refuse_failing_rebuilds(p_sweep, each) FROM unnest(p_tables) each;
    SELECT _pgdyno.refuse_partial_rebuilds(p_sweep, each) FROM unnest(p_tables) each;
    SELECT _pgdyno.warn_of_statements(p_sweep);
$$;
