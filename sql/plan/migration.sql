-- Which real table each effect of a migration concerns, and what is to be done with it.

CREATE FUNCTION _pgdyno.names_question(p_sweep _pgdyno.sweep, p_path text) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.resolve_names', jsonb_build_object(
        'lists_tables', EXISTS (SELECT FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND kind = 'reindex_schema'),
        'columns', ARRAY(
            SELECT jsonb_build_object('effect_id', id, 'type', column_type,
                                      'search_path', coalesce((_pgdyno.statement_of(effect)).search_path, p_path))
            FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND kind = 'add_column'),
        'names', ARRAY(
            SELECT jsonb_build_object('name', name, 'search_path', path, 'parts', _pgdyno.name_parts(name))
            FROM (SELECT DISTINCT name, coalesce((_pgdyno.statement_of(effect)).search_path, p_path) AS path
                  FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND name IS NOT NULL) named)))
$$;

-- An effect's may_scan, now that its table is known.
CREATE FUNCTION _pgdyno.may_scan_on(p_effect _pgdyno.effect, p_table _pgdyno.resolved_name) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT CASE
        -- A new partition's rows are looked for in the default one, and a detached one's in the tables that point here.
        WHEN p_effect.kind = 'lock' AND p_effect.detail = 'partition' THEN p_table.has_default_partition
        WHEN p_effect.kind = 'lock' AND p_effect.detail = 'detach' THEN p_table.is_referenced
        -- The search for NULLs is no part of the timed build.
        WHEN p_effect.kind = 'constraint' AND _pgdyno.begins(p_effect.detail, 'primary key')
            THEN NOT _pgdyno.names_in(substring(p_effect.detail FROM '\(([^)]*)')) <@ p_table.not_null_columns
        ELSE p_effect.may_scan END IS NOT FALSE
$$;

-- Whether the table, as it is before the migration, leaves an effect that may scan little to do.
CREATE FUNCTION _pgdyno.is_light_on(p_effect _pgdyno.effect, p_table _pgdyno.resolved_name) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_effect.kind = 'lock' AND p_effect.detail = 'insert' THEN p_table.has_insert_triggers IS NOT TRUE
        -- The role that runs the file may find a larger table of that name.
        WHEN p_table.is_tiny IS NOT TRUE OR p_table.namesake IS NOT NULL THEN false
        WHEN p_effect.kind = 'constraint' THEN true
        -- Such as the table in which a tool notes its version.
        ELSE NOT p_table.has_triggers
         AND (SELECT sql ~* '^update\M' AND _pgdyno.is_self_contained(sql) FROM _pgdyno.statement_of(p_effect)) END
$$;

-- What the names stand for before the migration. ON ONLY a partitioned table builds nothing.
CREATE FUNCTION _pgdyno.note_names(p_sweep_id bigint, p_facts _pgdyno.facts, p_path text) RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    DELETE FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND kind = 'reindex_table' AND name IS NULL;
    UPDATE _pgdyno.effect
    SET relation = format('%I.%I', resolved.schema_name, _pgdyno.bare_name(effect.name)),
        new_relation = CASE kind WHEN 'rename_table' THEN format('%I.%I',
            coalesce(detail, resolved.schema_name), coalesce(new_name, _pgdyno.bare_name(effect.name))) END,
        real_table = CASE WHEN kind NOT IN ('enum', 'reindex_schema') THEN resolved.table_name END,
        created_at = NULL,
        keeps_form = false,
        namesake = resolved.namesake,
        may_scan = _pgdyno.may_scan_on(effect, resolved),
        is_light = _pgdyno.is_light_on(effect, resolved),
        state = CASE WHEN _pgdyno.is_build(kind) AND is_only AND resolved.is_partitioned THEN 'no_work' END,
        note = CASE WHEN _pgdyno.is_build(kind) AND is_only AND resolved.is_partitioned
                    THEN 'it is on the partitioned table only' END
    FROM unnest(p_facts.names) resolved
    WHERE sweep_id = p_sweep_id AND resolved.name = effect.name
      AND resolved.search_path = coalesce((_pgdyno.statement_of(effect)).search_path, p_path);

    INSERT INTO _pgdyno.effect (sweep_id, position, kind, blocks, may_scan, is_concurrent, is_only, is_conditional,
                                real_table)
    SELECT sweep_id, position, 'reindex_table', blocks, false, is_concurrent, false, false, indexed.table_name
    FROM _pgdyno.effect, unnest(p_facts.indexed_tables) indexed
    WHERE sweep_id = p_sweep_id AND kind = 'reindex_schema'
      AND indexed.schema_name = coalesce(_pgdyno.bare_name(effect.name), indexed.schema_name);
    UPDATE _pgdyno.effect SET state = 'unrehearsed', note = 'there is no such schema, or it has no index yet'
    WHERE sweep_id = p_sweep_id AND kind = 'reindex_schema'
      AND _pgdyno.bare_name(name) NOT IN (SELECT schema_name FROM unnest(p_facts.indexed_tables));

    -- The source knows nothing yet of a domain that the migration makes or changes.
    WITH domain AS MATERIALIZED (
        SELECT position, _pgdyno.words_in(regexp_replace(named[1], '^.*\.', '')) AS name
        FROM _pgdyno.statement, regexp_matches(sql, '\m(?:create|alter)\s+domain\s+((?:"[^"]+"|[\w.])+)', 'gi') named
        WHERE sweep_id = p_sweep_id),
    added AS MATERIALIZED (
        SELECT id, position, _pgdyno.words_in(column_type) AS type
        FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND kind = 'add_column')
    UPDATE _pgdyno.effect SET may_scan = true
    WHERE id = ANY (ARRAY(SELECT id FROM added JOIN domain ON domain.position < added.position AND type @> name));

    -- A domain's default and checks may call anything, so the copy's column gets the type that it rests on.
    UPDATE _pgdyno.effect
    SET column_type = base_type, detail = base_type || substr(detail, length(column_type) + 1),
        lacks_values = coalesce(lacks_values, has_default AND column_value IS NULL),
        may_scan = may_scan OR has_default OR has_checks
    FROM unnest(p_facts.domains) WHERE id = effect_id;
$$;

-- The last statement before p_effect's that created, dropped or renamed a table of that name.
CREATE FUNCTION _pgdyno.last_event(p_effect _pgdyno.effect) RETURNS _pgdyno.effect
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT event FROM (
        (SELECT effect AS event, position FROM _pgdyno.effect
         WHERE sweep_id = p_effect.sweep_id AND relation = p_effect.relation
           AND kind IN ('create_table', 'drop_table', 'rename_table')
           -- CREATE TABLE AS fills the table that it creates.
           AND position <= p_effect.position AND id < p_effect.id
         ORDER BY position DESC LIMIT 1)
        UNION ALL
        (SELECT effect, position FROM _pgdyno.effect
         WHERE sweep_id = p_effect.sweep_id AND new_relation = p_effect.relation AND position < p_effect.position
         ORDER BY position DESC LIMIT 1)) events
        ORDER BY position DESC LIMIT 1);
END $$;

-- What the names stand for by the time of each statement.
CREATE FUNCTION _pgdyno.follow_tables(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    next  _pgdyno.effect;
    event _pgdyno.effect;
BEGIN
    FOR next IN
        SELECT * FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND relation IS NOT NULL AND kind <> 'enum'
        ORDER BY position, id
    LOOP
        event := _pgdyno.last_event(next);
        CONTINUE WHEN event.id IS NULL AND next.kind <> 'create_table';
        IF event.kind = 'create_table' OR event.new_relation = next.relation THEN
            next.real_table := event.real_table;
            next.created_at := event.created_at;
        ELSIF event.id IS NOT NULL THEN
            next.real_table := NULL;
        END IF;
        IF next.kind = 'create_table'
           AND NOT (next.is_conditional AND num_nonnulls(next.real_table, next.created_at) > 0) THEN
            next.note := CASE WHEN next.real_table IS NOT NULL THEN 'a table of that name is there already' END;
            next.real_table := NULL;
            next.created_at := next.position;
        END IF;
        UPDATE _pgdyno.effect SET real_table = next.real_table, created_at = next.created_at, note = next.note
        WHERE id = next.id;
    END LOOP;
END $$;

-- 'line 3'
CREATE FUNCTION _pgdyno.place_at(p_sweep_id bigint, p_position int) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.place_of(statement) FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND position = p_position
$$;

-- The statements that may give many rows to a table. By partitions, parents and triggers, that can be any table.
CREATE FUNCTION _pgdyno.filling_positions(p_sweep_id bigint) RETURNS int[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT position FROM _pgdyno.effect
        WHERE sweep_id = p_sweep_id AND CASE kind
            WHEN 'hidden_rows' THEN true
            WHEN 'lock' THEN detail = 'inherit'
            WHEN 'rows' THEN detail = 'attach'
                          OR may_scan AND (_pgdyno.statement_of(effect)).sql !~* '^(update|delete|alter)\M' END
        ORDER BY 1)
$$;

-- The first of those that may have filled the effect's table before it, or NULL.
CREATE FUNCTION _pgdyno.filled_at(p_effect _pgdyno.effect, p_filling int[]) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT position
    FROM (SELECT p_filling[width_bucket(coalesce(p_effect.created_at, 0) - 1, p_filling) + 1] AS position) first
    WHERE position < p_effect.position
$$;

-- A table that the migration creates is light too. None stays so once it may have other rows, or a new trigger.
CREATE FUNCTION _pgdyno.settle_light_effects(p_sweep_id bigint, p_filling int[]) RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    UPDATE _pgdyno.effect SET is_light = kind <> 'rows'
    WHERE sweep_id = p_sweep_id AND may_scan AND created_at IS NOT NULL;

    UPDATE _pgdyno.effect SET is_light = false
    WHERE sweep_id = p_sweep_id AND may_scan AND is_light AND detail IS DISTINCT FROM 'insert'
      AND (_pgdyno.filled_at(effect, p_filling) IS NOT NULL OR real_table <> relation);

    WITH trigger AS MATERIALIZED (
        SELECT relation, min(position) AS position FROM _pgdyno.effect
        WHERE sweep_id = p_sweep_id AND kind = 'lock' AND detail = 'trigger' GROUP BY relation)
    UPDATE _pgdyno.effect SET is_light = false
    FROM trigger
    WHERE sweep_id = p_sweep_id AND is_light AND (kind = 'rows' OR detail = 'insert')
      AND trigger.relation = effect.relation AND trigger.position < effect.position;
$$;

-- For a build on no table that the source has.
CREATE FUNCTION _pgdyno.settle_tableless(
    p_build _pgdyno.effect, p_first_code int, p_filling int[], OUT state text, OUT note text)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    statement _pgdyno.statement;
    cause     int;
BEGIN
    state := 'unrehearsed';
    IF p_build.kind = 'hidden_build' THEN
        note := 'it may build an index that pgdyno cannot see';
    ELSIF p_build.created_at IS NOT NULL THEN
        cause := _pgdyno.filled_at(p_build, p_filling);
        state := CASE WHEN cause IS NULL THEN 'no_work' ELSE state END;
        note := coalesce('its table is new, and may be filled by ' || _pgdyno.place_at(p_build.sweep_id, cause),
                         'its table is new and empty');
    ELSIF p_build.kind = 'reindex' AND EXISTS (
        SELECT FROM _pgdyno.effect
        WHERE sweep_id = p_build.sweep_id AND position < p_build.position
          AND new_name = _pgdyno.bare_name(p_build.name))
    THEN
        note := 'the migration makes that index itself';
    ELSIF p_first_code < p_build.position THEN
        note := format('%s is not there yet, unless %s makes it',
                       p_build.name, _pgdyno.place_at(p_build.sweep_id, p_first_code));
    ELSIF p_build.is_conditional AND p_build.kind = 'constraint' THEN
        state := 'no_work';
        note := 'there is no such table';
    ELSE
        statement := _pgdyno.statement_of(p_build);
        PERFORM _pgdyno.refuse_at(statement.file, statement.line,
            format('there is no %s %s', CASE p_build.kind WHEN 'reindex' THEN 'index' ELSE 'table' END, p_build.name),
            'If an earlier migration makes it, give that file too. Else check the database and the search_path.');
    END IF;
END $$;

-- A change of a column is replayed on the copy if a later build, or a change that is replayed, names the column.
CREATE FUNCTION _pgdyno.choose_replays(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    next      _pgdyno.effect;
    on_table  text;
    mentioned text[];
BEGIN
    FOR next IN
        SELECT * FROM _pgdyno.effect
        WHERE sweep_id = p_sweep_id AND real_table IS NOT NULL AND (state = 'rehearsed' OR column_name IS NOT NULL)
        ORDER BY real_table, position DESC, id DESC
    LOOP
        IF next.real_table IS DISTINCT FROM on_table THEN
            on_table := next.real_table;
            mentioned := '{}';
        END IF;
        IF next.state = 'rehearsed' THEN
            mentioned := ARRAY(SELECT DISTINCT unnest(mentioned || _pgdyno.names_in(next.detail)));
        ELSIF ARRAY[next.column_name, next.new_name] && mentioned THEN
            mentioned := mentioned || next.column_name || _pgdyno.names_in(next.column_value);
            UPDATE _pgdyno.effect SET state = 'replayed' WHERE id = next.id;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.check_count_of_builds(p_count bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('the migration builds %s indexes on tables that exist, and the limit is %s',
                                 p_count, _pgdyno.limit_on('builds')), 'Rehearse it in parts.')
    WHERE p_count > _pgdyno.limit_on('builds')
$$;

CREATE FUNCTION _pgdyno.resolve_effects(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_path text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first_code int := (SELECT min(position) FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND kind = 'code');
    filling    int[] := _pgdyno.filling_positions(p_sweep.id);
    build      _pgdyno.effect;
BEGIN
    PERFORM _pgdyno.note_names(p_sweep.id, p_facts, p_path);
    PERFORM _pgdyno.follow_tables(p_sweep.id);
    PERFORM _pgdyno.settle_light_effects(p_sweep.id, filling);
    UPDATE _pgdyno.effect SET state = 'rehearsed'
    WHERE sweep_id = p_sweep.id AND _pgdyno.is_build(kind) AND real_table IS NOT NULL AND state IS NULL;
    PERFORM _pgdyno.check_count_of_builds(count(*))
    FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND state = 'rehearsed';
    FOR build IN
        SELECT * FROM _pgdyno.effect
        WHERE sweep_id = p_sweep.id AND _pgdyno.is_build(kind) AND kind <> 'reindex_schema' AND real_table IS NULL
        ORDER BY position
    LOOP
        UPDATE _pgdyno.effect SET (state, note) = (SELECT * FROM _pgdyno.settle_tableless(build, first_code, filling))
        WHERE id = build.id;
    END LOOP;
    PERFORM _pgdyno.choose_replays(p_sweep.id);
END $$;

CREATE FUNCTION _pgdyno.column_changes(p_sweep_id bigint, p_table text) RETURNS SETOF _pgdyno.effect
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND real_table = p_table AND state = 'replayed'
    ORDER BY position, id
$$;

-- Replays the changes on each of p_tables. A column that is dropped only loses its name, so that the others keep
-- their places. NULL if there are no changes.
CREATE FUNCTION _pgdyno.change_statements(p_copy _pgdyno.copy_plan, p_tables text[], p_is_probe boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.call_of('_pgdyno.change_columns', jsonb_build_object('is_probe', p_is_probe, 'changes', jsonb_agg(
        jsonb_build_object(
            'effect_id', change.id,
            'search_path', _pgdyno.path_for_copy(
                p_copy.sweep, coalesce((_pgdyno.statement_of(change)).search_path, (p_copy.sweep).search_path),
                p_copy.imports, p_copy.prefix),
            'sql', 'ALTER TABLE ' || copy || CASE change.kind
                WHEN 'add_column' THEN format(' ADD COLUMN %s%I %s',
                    CASE WHEN change.is_conditional THEN 'IF NOT EXISTS ' END, change.column_name,
                    _pgdyno.for_copy(change.detail, p_copy.imports, p_copy.prefix))
                ELSE format(' RENAME COLUMN %I TO %I', change.column_name,
                            coalesce(change.new_name, 'pgdyno_dropped_' || change.id)) END)
        ORDER BY change.position, change.id)))
    FROM _pgdyno.column_changes((p_copy.sweep).id, p_copy.table_name) change, unnest(p_tables) copy
    HAVING count(*) > 0
$$;

-- The values that the builds of a migration have of a setting that it changes, by their first position.
CREATE FUNCTION _pgdyno.values_at_builds(p_sweep_id bigint, p_name text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT _pgdyno.value_at(effect, p_name) FROM _pgdyno.effect
                 WHERE sweep_id = p_sweep_id AND state = 'rehearsed' GROUP BY 1 ORDER BY min(position))
    WHERE EXISTS (SELECT FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND kind = 'setting' AND new_name = p_name)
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
