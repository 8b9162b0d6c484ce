-- The warnings that the plan gives before any work.

-- p_subject is a name, or NULL for the whole sweep. The same warning is kept once.
CREATE FUNCTION _pgdyno.warn(
    p_sweep_id bigint, p_subject text, p_code text, p_message text, p_hint text, p_definition_id bigint DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.warning (sweep_id, subject, code, message, hint, definition_id)
    SELECT p_sweep_id, p_subject, p_code, p_message, p_hint, p_definition_id
    WHERE NOT EXISTS (SELECT FROM _pgdyno.warning
                      WHERE sweep_id = p_sweep_id AND subject IS NOT DISTINCT FROM p_subject AND message = p_message
                        AND definition_id IS NOT DISTINCT FROM p_definition_id)
$$;

-- In a contest it is shown only while that definition is the one to build.
CREATE FUNCTION _pgdyno.warn_of_definition(p_definition _pgdyno.definition, p_code text, p_message text, p_hint text)
RETURNS void LANGUAGE sql AS $$
    SELECT _pgdyno.warn(sweep.id, subject.name, p_code, p_message, p_hint,
                        CASE WHEN _pgdyno.is_contest(sweep) THEN p_definition.id END)
    FROM _pgdyno.get_subject(p_definition.subject_id) subject, _pgdyno.get_sweep(subject.sweep_id) sweep
$$;

CREATE FUNCTION _pgdyno.warn_of_server(p_sweep _pgdyno.sweep, p_is_proxied boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    server  _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    timeout _pgdyno.setting;
BEGIN
    IF server.replicas > 0 AND NOT p_sweep.unlogged THEN
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'replicas',
            'The target has replicas or replication slots, which get the WAL of the scratch table and of every build.',
            'Watch their lag, or use unlogged, which leaves WAL out of the times.');
    END IF;
    IF p_sweep.unlogged THEN
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'unlogged',
            'Unlogged scratch tables write no WAL, so a build on a logged table will take longer.',
            'Rely on the ranking more than on the seconds.');
    END IF;
    IF p_is_proxied THEN
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'pooler',
            'The target is reached through a proxy or a pooler. Each connection had a session of its own, '
            'so settings hold.',
            'Connect directly if you can: a proxy may cut off a long build.');
    END IF;
    FOR timeout IN
        SELECT * FROM unnest(server.settings)
        WHERE name IN ('statement_timeout', 'transaction_timeout') AND value <> '0'
    LOOP
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'role_timeout',
            format('Role "%s" has %s = %s. pgdyno lifts it in its own sessions.',
                   server.role, timeout.name, timeout.value),
            format('The real build needs SET %s = 0 too, which the script for a table has.', timeout.name));
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.warn_of_subject(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    server     _pgdyno.server := _pgdyno.build_server(p_sweep.id);
    definition _pgdyno.definition := _pgdyno.asked_definition(p_subject.id);
    ceiling_kb bigint := _pgdyno.memory_ceiling_kb(p_sweep);
    workers    int;
BEGIN
    IF _pgdyno.is_contest(p_sweep) THEN
        SELECT * INTO definition FROM _pgdyno.definition rival
        WHERE subject_id = p_subject.id AND label IS NOT NULL AND _pgdyno.family_of(rival) = 'graph'
        ORDER BY needed_kb DESC LIMIT 1;
        ceiling_kb := (SELECT max(memory_kb) FROM _pgdyno.candidate WHERE definition_id = definition.id);
    END IF;
    -- A sort that spills is seldom much slower, so only one who tries all kinds of build hears of that.
    IF definition.needed_kb > ceiling_kb AND p_sweep.vary IS NULL AND NOT p_sweep.settings ? 'maintenance_work_mem'
       AND (_pgdyno.family_of(definition) = 'graph' OR NOT _pgdyno.asks_briefly(p_sweep)) THEN
        workers := coalesce((p_sweep.settings->>'max_parallel_maintenance_workers')::int, _pgdyno.unpinned_workers(
            server, definition, _pgdyno.whole_dataset(p_subject.source_id), definition.needed_kb));
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'memory_capped',
            format('The build needs about %s to fit in memory. '
                   'pgdyno asks for at most %s, since it cannot see the server''s RAM.',
                   _pgdyno.size(definition.needed_kb * 1024), _pgdyno.show_quantity(ceiling_kb, 'kB')),
            format('If the server has it to spare: --vary maintenance_work_mem=%s,%s',
                   _pgdyno.show_quantity(ceiling_kb, 'kB'),
                   _pgdyno.show_quantity(
                       _pgdyno.no_spill_kb(_pgdyno.family_of(definition), definition.needed_kb, workers), 'kB')))
        WHERE _pgdyno.can_fit(definition.needed_kb, definition.most_sort_kb, workers);
    END IF;
    IF p_subject.is_concurrent THEN
        PERFORM _pgdyno.warn(
            p_sweep.id, CASE WHEN NOT _pgdyno.is_rebuild(p_sweep) THEN p_subject.name END, 'concurrent_build',
            'Live writes and long transactions will add to the time of a concurrent build.',
            'Build when the table is least busy. pgdyno watch lists the transactions that it would wait for.');
    END IF;
END $$;

CREATE FUNCTION _pgdyno.warn_of_table(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.warn(p_sweep.id, existing.name, 'no_concurrent_form',
        'It is left out, since PostgreSQL cannot rebuild the index of an exclusion constraint concurrently.',
        _pgdyno.way_for_exclusion(existing))
    FROM unnest(p_table.existing_indexes) existing
    WHERE _pgdyno.lacks_concurrent_form(p_sweep, existing) AND NOT p_sweep.is_migration;

    SELECT _pgdyno.warn(p_sweep.id, (existing).name, 'not_rehearsed',
        format('It is left out, since it cannot be built on a copy of the table: %s.', (probed).problem),
        coalesce(_pgdyno.search_path_hint((probed).code_in_function), (probed).hint, 'Rebuild it unrehearsed.'))
    FROM _pgdyno.wanted_indexes(p_sweep, p_table)
    WHERE (probed).problem IS NOT NULL AND (existing).name IS NOT NULL AND NOT _pgdyno.has_many_tables(p_sweep);

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'copy_differs',
        format('The role may not use tablespace "%s", so the default one stands in for it.', tablespace),
        format('GRANT CREATE ON TABLESPACE %I TO %I;', tablespace, (_pgdyno.target_server(p_sweep.id)).role))
    FROM (SELECT tablespace FROM unnest(p_table.relations) WHERE NOT may_use_tablespace
          UNION
          SELECT tablespace FROM unnest(p_table.existing_indexes) WHERE NOT may_use_tablespace) closed
    WHERE NOT p_sweep.has_twins;

    SELECT _pgdyno.warn_of_real_build(p_sweep, subject, wanted)
    FROM _pgdyno.source
    JOIN _pgdyno.subject ON subject.source_id = source.id
    CROSS JOIN _pgdyno.wanted_for(p_sweep, subject, p_table) wanted
    WHERE source.sweep_id = p_sweep.id AND source.table_name = (p_table.source).table_name
    ORDER BY subject.id;
$$;

CREATE FUNCTION _pgdyno.note_risks(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_tables _pgdyno.table_facts[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM _pgdyno.source WHERE sweep_id = p_sweep.id) THEN
        PERFORM _pgdyno.warn_of_server(p_sweep, p_facts.is_proxied);
        PERFORM _pgdyno.warn_of_other_server(p_sweep, p_facts) WHERE _pgdyno.has_own_source(p_sweep);
    END IF;
    PERFORM _pgdyno.warn_of_subject(p_sweep, subject) FROM _pgdyno.subject WHERE sweep_id = p_sweep.id ORDER BY id;
    PERFORM _pgdyno.warn_of_table(p_sweep, each) FROM unnest(p_tables) each
    WHERE _pgdyno.is_rehearsal(p_sweep) AND each.problem IS NULL;
    PERFORM _pgdyno.warn(p_sweep.id, NULL, 'query_setting',
                         format('%s is a setting of queries, and changes no build.', name), hint)
    FROM jsonb_object_keys(p_sweep.vary) name, _pgdyno.query_setting_hint(name) hint WHERE hint IS NOT NULL;
    PERFORM _pgdyno.warn_of_rebuild(p_sweep) WHERE _pgdyno.is_rebuild(p_sweep);
    PERFORM _pgdyno.warn_of_statements(p_sweep, p_facts.sizes) WHERE p_sweep.is_migration;
END $$;
