-- The indexes that a migration builds on the source's tables. Each is timed on a copy of its table, on which the
-- statements before it have run.

CREATE FUNCTION _pgdyno.add_builds(
    p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement, p_uses _pgdyno.real_use[],
    p_past _pgdyno.migration_so_far)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.build (sweep_id, position, number, copy, table_origin, index_origin, table_name, index_name,
                               is_rebuild, is_concurrent, keeps_form, problem)
    SELECT p_statement.sweep_id, p_statement.position, ordinality, 0, table_origin, index_origin, table_name,
           index_name, is_rebuild,
           p_statement.command IN ('CREATE INDEX', 'REINDEX') AND _pgdyno.is_concurrent_by(p_seen.locks)
               AND NOT _pgdyno.is_in_transaction(p_statement),
           table_oid = ANY (p_past.grown) OR p_statement.is_opaque,
           CASE WHEN table_oid = ANY (p_past.regrouped) THEN 'the migration changes its table''s partitions first'
                WHEN ARRAY[table_oid, (own.use).root_oid] && p_past.derived
                THEN 'its table takes values from one that the migration fills, and only the indexed table is copied'
                WHEN table_oid = ANY (p_past.seeded) AND NOT is_rebuild
                 AND ((described).is_unique OR (described).is_exclusion OR (described).has_expressions)
                THEN 'a row that the migration adds first could fail it; rehearse it when that row is there'
                WHEN (own.use).root_oid NOT IN (0, table_oid) AND EXISTS (
                    SELECT FROM _pgdyno.statement
                    WHERE sweep_id = p_statement.sweep_id AND position <= p_statement.position
                      AND (table_origin = ANY (altered_tables) AND command <> 'ALTER INDEX'
                           OR (own.use).build_scans = 0 AND (own.use).root_origin = ANY (altered_tables)))
                THEN 'it is on a partition that the migration changes first' END
    FROM unnest(p_seen.builds) WITH ORDINALITY
    LEFT JOIN unnest(p_uses) own ON (own.use).oid = table_oid
    WHERE EXISTS (SELECT FROM unnest(p_uses) leaf
                  WHERE table_oid IN ((leaf.use).oid, (leaf.use).root_oid)
                    AND leaf.rows <> 'none' AND leaf.filled_at IS NULL)
    ORDER BY 3
$$;

-- The builds on a table share a copy for as long as neither the table nor any code changes between them.
CREATE FUNCTION _pgdyno.group_builds(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('the migration builds %s indexes on tables that have rows, and the limit is %s',
                                 count(*), _pgdyno.limit_on('builds')), 'Rehearse it in parts.')
    FROM _pgdyno.build WHERE sweep_id = p_sweep_id HAVING count(*) > _pgdyno.limit_on('builds');

    WITH changes AS MATERIALIZED (
        SELECT position, changes_code, altered_tables FROM _pgdyno.statement
        WHERE sweep_id = p_sweep_id AND (changes_code OR altered_tables <> '{}')),
    reads AS MATERIALIZED (
        SELECT table_name AS origin, number, min(position) AS position
        FROM _pgdyno.reach JOIN _pgdyno.statement USING (sweep_id, position), unnest(named_columns) number
        WHERE sweep_id = p_sweep_id AND changes_rows AND table_name = ANY (altered_tables) GROUP BY origin, number),
    staged AS (
        SELECT id, table_origin, (
                   SELECT max(changes.position) FROM changes
                   WHERE changes.position <= build.position AND (changes_code OR table_origin = ANY (altered_tables)))
                   AS changed_at,
               ARRAY(SELECT reads.number FROM reads WHERE origin = table_origin AND reads.position <= build.position)
                   AS columns
        FROM _pgdyno.build WHERE sweep_id = p_sweep_id)
    UPDATE _pgdyno.build SET copy = grouped.copy, needed_columns = columns
    FROM (SELECT *, 1 + min(id) OVER (PARTITION BY table_origin, changed_at) - min(id) OVER () AS copy
          FROM staged) grouped
    WHERE build.id = grouped.id
$$;

CREATE FUNCTION _pgdyno.builds_on(p_sweep_id bigint, p_table _pgdyno.table_facts) RETURNS SETOF _pgdyno.build
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.build WHERE sweep_id = p_sweep_id AND copy = _pgdyno.number_of(p_table) ORDER BY id
$$;

-- Its own statement is among them if that also changes the table, as ADD COLUMN ... UNIQUE does.
CREATE FUNCTION _pgdyno.statements_before(p_build _pgdyno.build) RETURNS SETOF _pgdyno.statement
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.statement
    WHERE sweep_id = p_build.sweep_id AND position <= p_build.position
      AND (position < p_build.position OR changes_code OR p_build.table_origin = ANY (altered_tables))
$$;

-- Those of them that change its table's rows or columns.
CREATE FUNCTION _pgdyno.changes_before(p_build _pgdyno.build) RETURNS SETOF _pgdyno.statement
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.statements_before(p_build) WHERE p_build.table_origin = ANY (altered_tables)
$$;

-- Why the statements before a build would leave a copy with other rows than the real table, or NULL.
CREATE FUNCTION _pgdyno.why_copy_would_differ(p_build _pgdyno.build, p_columns _pgdyno.used_column[], p_old_columns int)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(why, _pgdyno.place_at(p_build.sweep_id, position), column_name)
    FROM (SELECT change.position, name, CASE
              WHEN is_generated AND number <= p_old_columns AND change.changes_rows
                  THEN '%s may change the generated column %I, which a copy does not compute'
              WHEN cardinality(change.altered_tables) > 1
               AND NOT _pgdyno.words_in(_pgdyno.bare_name(p_build.table_origin)) <@ _pgdyno.words_in(change.sql)
               AND NOT _pgdyno.words_in(_pgdyno.bare_name(p_build.table_name)) <@ _pgdyno.words_in(change.sql)
                  THEN '%s changes its table by way of another, such as a parent or a partition'
              WHEN change.transaction = own.transaction AND change.may_scan AND 'rows' = ANY (change.work)
               AND change.command <> 'INSERT'
               AND NOT ((_pgdyno.get_sweep(own.sweep_id)).is_concurrent AND _pgdyno.only_builds(own))
                  THEN 'it also indexes the old rows that %s leaves until the commit, and a copy has none of those' END
          FROM _pgdyno.statement_of(p_build) own, _pgdyno.changes_before(p_build) change
          LEFT JOIN unnest(p_columns) ON true
          UNION ALL
          SELECT position, name, 'the copy lacks the values that %s may give the new column %I'
          FROM _pgdyno.statements_before(p_build), unnest(p_columns)
          WHERE number > p_old_columns AND is_opaque
            AND (command IS NULL OR NOT p_build.table_origin = ANY (altered_tables))
            AND position > (SELECT min(position) FROM _pgdyno.changes_before(p_build))
    ) reasons (position, column_name, why)
    WHERE why IS NOT NULL ORDER BY position DESC, column_name LIMIT 1
$$;

-- The build as the twin described it, with the reason why a copy could not time it, if there is one.
CREATE FUNCTION _pgdyno.probed_by_twin(
    p_build _pgdyno.build, p_table _pgdyno.migrated_table, p_probed _pgdyno.probed_index)
RETURNS _pgdyno.probed_index LANGUAGE plpgsql STABLE AS $$
DECLARE
    used       int[] := ARRAY(SELECT number FROM unnest(p_probed.used_columns));
    is_unknown boolean;
BEGIN
    p_probed.problem := coalesce(
        p_build.problem,
        CASE WHEN p_probed.ddl IS NULL THEN 'it is no longer as the sweep found it' END,
        _pgdyno.why_copy_would_differ(p_build, p_probed.used_columns, cardinality((p_table.facts).columns)),
        (SELECT format('it has another %s than the first build, from which all were rehearsed; rehearse it apart', name)
         FROM unnest(_pgdyno.followed_settings()) name, _pgdyno.values_at_builds(p_build.sweep_id, name) given
         WHERE cardinality(given) > 1
           AND _pgdyno.value_at(_pgdyno.statement_of(p_build), name) IS DISTINCT FROM given[1]
         LIMIT 1));
    SELECT CASE WHEN bool_or(expression <> quote_ident(name))
                THEN string_agg(format('%s AS %I', expression, name), ', ') END,
           count(expression) < cardinality(used)
    INTO p_probed.migrated_values, is_unknown FROM unnest(p_table.columns) WHERE number = ANY (used);
    p_probed.is_unlike_source := is_unknown
        OR EXISTS (SELECT FROM _pgdyno.changes_before(p_build) WHERE changes_rows)
           AND _pgdyno.why_rows_change(_pgdyno.statement_of(p_build), p_table.searched,
                                       _pgdyno.columns_behind(p_table, used), true) IS NOT NULL
        OR p_probed.calls_own_function AND EXISTS (SELECT FROM _pgdyno.statements_before(p_build) WHERE changes_code);
    RETURN p_probed;
END $$;

CREATE FUNCTION _pgdyno.wanted_by_build(
    p_build _pgdyno.build, p_table _pgdyno.table_facts, p_probed _pgdyno.probed_index)
RETURNS _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    wanted _pgdyno.wanted_index;
    asked  _pgdyno.index_statement := _pgdyno.read_ddl(p_probed.ddl);
BEGIN
    -- The server prints every partitioned index with ONLY.
    asked.is_only := false;
    asked.index_name := p_build.index_name;
    wanted.asked := asked;
    wanted.build_id := p_build.id;
    wanted.existing := (SELECT existing FROM unnest(p_table.existing_indexes) existing
                        WHERE p_build.is_rebuild AND name = p_build.index_name);
    RETURN wanted;
END $$;

-- The values that the builds of a migration have of a setting that it changes, by their first position.
CREATE FUNCTION _pgdyno.values_at_builds(p_sweep_id bigint, p_name text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT _pgdyno.value_at(_pgdyno.statement_of(build), p_name) FROM _pgdyno.build
                 WHERE sweep_id = p_sweep_id GROUP BY 1 ORDER BY min(position))
    WHERE EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND setting_name = p_name)
$$;

CREATE FUNCTION _pgdyno.followed_settings() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT '{maintenance_work_mem, max_parallel_maintenance_workers}'::text[] $$;

-- They count as the current settings. Where the builds differ in one, the first build's value does.
CREATE FUNCTION _pgdyno.settings_of_migration(p_sweep_id bigint, p_catalog _pgdyno.setting_entry[])
RETURNS _pgdyno.setting[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT ROW(entry.name, _pgdyno.canonical_value(entry, given[1]))::_pgdyno.setting
        FROM (SELECT * FROM unnest(p_catalog) WHERE name = ANY (_pgdyno.followed_settings()) OFFSET 0) entry,
             _pgdyno.values_at_builds(p_sweep_id, entry.name) given
        WHERE given[1] IS NOT NULL)
$$;

-- Tells a copy which statements run on it first. Settings and the bounds of transactions alone would change nothing.
CREATE FUNCTION _pgdyno.note_replay(p_source _pgdyno.source, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.source
    SET copy = last.copy, built_name = last.table_name,
        replay_before = (SELECT max(position) + 1 FROM _pgdyno.statements_before(last)
                         HAVING bool_or(last.number IS NOT NULL AND kind = 'sql' AND setting_name IS NULL
                                        AND command NOT IN ('CREATE INDEX', 'REINDEX', 'DROP INDEX'))),
        is_altered = EXISTS (SELECT FROM _pgdyno.changes_before(last) WHERE changes_rows)
    FROM _pgdyno.build last
    WHERE source.id = p_source.id AND last.id = (SELECT max(id) FROM _pgdyno.builds_on(p_source.sweep_id, p_table))
$$;

-- A statement is timed as a whole if one of its builds cannot be timed on a copy. It has no work if all of its tables
-- prove empty.
CREATE FUNCTION _pgdyno.settle_builds(p_sweep _pgdyno.sweep, p_tables _pgdyno.table_facts[]) RETURNS void
LANGUAGE sql AS $$
    WITH judged AS MATERIALIZED (
        SELECT build.position, bool_and(is_empty) AS is_empty,
               min(coalesce((probed).problem, 'its table is empty now, and may be filled by ' || _pgdyno.place_at(
                   p_sweep.id, filled_at))) AS problem
        FROM unnest(p_tables) each, _pgdyno.is_empty(each) is_empty, _pgdyno.wanted_indexes(p_sweep, each) wanted,
             _pgdyno.get_build(wanted.build_id) build, LATERAL (
                 SELECT min(position) AS filled_at FROM _pgdyno.statements_before(build)
                 WHERE is_empty AND (is_opaque OR changes_rows AND build.table_origin = ANY (altered_tables))) filler
        GROUP BY build.position),
    kept AS (
        UPDATE _pgdyno.build SET keeps_form = true FROM judged
        WHERE sweep_id = p_sweep.id AND build.position = judged.position AND judged.problem IS NOT NULL)
    UPDATE _pgdyno.statement
    SET state = CASE WHEN problem IS NULL THEN 'no_work' ELSE 'no_answer' END,
        note = coalesce(problem, 'its table is empty'),
        needs_timing = problem IS NOT NULL AND p_sweep.has_twins,
        work = CASE WHEN problem IS NULL THEN array_remove(work, 'build') ELSE work END
    FROM judged
    WHERE sweep_id = p_sweep.id AND statement.position = judged.position AND state = 'rehearsed'
      AND (is_empty OR problem IS NOT NULL)
$$;

-- The last part of a migration's plan.
CREATE FUNCTION _pgdyno.settle_migration(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE sql AS $$
    SELECT _pgdyno.settle_builds(p_sweep, p_tables);
    SELECT _pgdyno.settle_forms(p_sweep.id);
    -- Builds that go before their transaction meet none of its changes.
    UPDATE _pgdyno.source SET replay_before = least(replay_before, transaction)
    FROM (SELECT copy, max(transaction) AS transaction
          FROM _pgdyno.build JOIN _pgdyno.statement USING (sweep_id, position)
          WHERE sweep_id = p_sweep.id GROUP BY copy HAVING bool_and(moved IS NOT DISTINCT FROM 'before')) moved
    WHERE sweep_id = p_sweep.id AND source.copy = moved.copy AND replay_before IS NOT NULL;
    SELECT _pgdyno.plan_timing(p_sweep, p_facts, p_tables) WHERE p_sweep.has_twins;
$$;
