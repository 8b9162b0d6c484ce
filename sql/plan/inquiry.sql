-- Before a sweep is planned its servers are asked a few rounds of questions, each resting on the answers so far. A
-- round has a question for each table.

-- Those of the server that has the table.
CREATE FUNCTION _pgdyno.real_facts(p_facts _pgdyno.facts) RETURNS _pgdyno.server_facts
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_facts.source, p_facts.target) $$;

-- Without the long lists, which would be copied for each table.
CREATE FUNCTION _pgdyno.of_servers(p_facts _pgdyno.facts) RETURNS _pgdyno.facts
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    p_facts.listed_indexes := NULL;
    p_facts.collation_uses := NULL;
    p_facts.located_indexes := NULL;
    p_facts.observations := NULL;
    p_facts.sizes := NULL;
    p_facts.tables := NULL;
    p_facts.queries := NULL;
    RETURN p_facts;
END $$;

-- That of its topic.
CREATE FUNCTION _pgdyno.number_of(p_table _pgdyno.table_facts) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT substring(p_table.topic FROM '\d+')::int $$;

CREATE FUNCTION _pgdyno.check_server(p_sweep _pgdyno.sweep, p_server _pgdyno.server) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_server.is_standby THEN
        PERFORM _pgdyno.refuse('the target is a standby, where no index can be built',
                               'Give it as the source (--source) instead, which is only read.');
    ELSIF p_server.is_read_only THEN
        PERFORM _pgdyno.refuse(format('sessions of role "%s" on the target are read-only', p_server.role),
                               'Use a role that has default_transaction_read_only off, or give it as --source.');
    ELSIF p_server.connection_limit BETWEEN 0 AND 4 THEN
        PERFORM _pgdyno.refuse(format('role "%s" may have only %s, and a runner needs more',
                                      p_server.role, _pgdyno.plural(p_server.connection_limit, 'connection')),
                               format('ALTER ROLE %I CONNECTION LIMIT 20;', p_server.role));
    ELSIF p_sweep.has_twins AND p_server.may_make_twins THEN
        RETURN;
    ELSIF NOT p_server.may_create THEN
        PERFORM _pgdyno.refuse(
            format('role "%s" may not create the scratch schema in database "%s"', p_server.role, p_server.database),
            format('Give the server as --source, which is only read, or run: GRANT CREATE ON DATABASE %I TO %I;',
                   p_server.database, p_server.role));
    ELSIF NOT p_server.may_use_scratch THEN
        PERFORM _pgdyno.refuse(
            format('the schema pgdyno_scratch on the target belongs to another role than "%s"', p_server.role),
            'Wait for that role''s sweep to end, or have it drop the schema.');
    ELSIF p_server.publications <> '{}' AND NOT p_sweep.unlogged THEN
        PERFORM _pgdyno.refuse(
            format('publication "%s" is FOR ALL TABLES or covers the scratch schema: it would send scratch tables '
                   'to subscribers, and stop those that lack them', p_server.publications[1]),
            'Use unlogged (--unlogged): unlogged tables are never published.');
    ELSIF p_server.unfiltered_slot IS NOT NULL AND NOT p_sweep.unlogged THEN
        PERFORM _pgdyno.refuse(
            format('the logical replication slot "%s" decodes every table, so whoever reads it would get each row '
                   'of the scratch tables', p_server.unfiltered_slot),
            'Use unlogged (--unlogged): the rows of unlogged tables are not in the WAL. '
            'Or give the server as --source, which is only read.');
    ELSIF p_sweep.key LIKE 'vector%' AND p_server.pgvector IS NULL THEN
        PERFORM _pgdyno.refuse(
            format('the key %s needs pgvector, which database "%s" lacks', p_sweep.key, p_server.database),
            'Run CREATE EXTENSION vector; there.');
    END IF;
END $$;

-- For a publication that has taken in the probe, or a scratch table before its commit.
CREATE FUNCTION _pgdyno.publication_refusal(p_publication text, OUT message text, OUT hint text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('publication "%s" takes in new tables: it would send the scratch table to subscribers, '
                  'and stop those that lack it', p_publication),
           'Use unlogged (--unlogged): unlogged tables are never published. '
           'If an event trigger adds tables to the publication, have it skip schemas named pgdyno_*.'
$$;

CREATE FUNCTION _pgdyno.server_question(p_search_path text, p_lists_extensions boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.call_of('_pgdyno.describe_server',
                           jsonb_build_object('search_path', p_search_path, 'lists_extensions', p_lists_extensions))
$$;

-- The catalog suffices for all values but strings.
CREATE FUNCTION _pgdyno.settings_question(p_sweep _pgdyno.sweep, p_catalog _pgdyno.setting_entry[]) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.try_settings',
                           coalesce(jsonb_agg(jsonb_build_object('name', entry.name, 'value', one_value)), '[]'))
    FROM _pgdyno.with_canonical_settings(p_sweep, p_catalog, true) checked,
         jsonb_each(coalesce(checked.vary, '{}') || checked.settings) given,
         jsonb_path_query(given.value, 'lax $[*]') one_value,
         unnest(p_catalog) entry
    WHERE entry.name = given.key AND entry.type = 'string'
$$;

-- A sweep that has begun its work keeps its plan: see second_look.sql.
CREATE FUNCTION _pgdyno.has_begun(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.dataset WHERE sweep_id = p_sweep_id AND spent > '0') $$;

-- Whether the sweep goes on if the table of that number cannot be read.
CREATE FUNCTION _pgdyno.may_do_without(p_sweep _pgdyno.sweep, p_number int) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.is_rebuild(p_sweep) OR p_number > _pgdyno.limit_on('builds') AND p_sweep.is_migration
$$;

CREATE FUNCTION _pgdyno.source_questions(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE sql AS $$
    SELECT _pgdyno.ask('source', 'table ' || number,
        _pgdyno.call_of('_pgdyno.describe_source', jsonb_build_object(
            'search_path', (_pgdyno.real_facts(p_facts)).search_path,
            'index', index_name,
            'table', name,
            'lists_indexes', lists_indexes,
            'subjects', subjects,
            'target_locks', (SELECT max(value::int) FILTER (WHERE entry.name = 'max_locks_per_transaction')
                                    * max(value::int) FILTER (WHERE entry.name = 'max_connections')
                                    / CASE WHEN (p_facts.target).server.version_num >= 190000 THEN 2 ELSE 1 END
                             FROM unnest((p_facts.target).catalog) entry WHERE _pgdyno.has_own_source(p_sweep)))),
        p_may_fail => _pgdyno.may_do_without(p_sweep, number))
    FROM (SELECT min(table_origin), min(index_origin) FILTER (WHERE build.number IS NULL), bool_or(is_rebuild), copy,
                 NULL::jsonb
          FROM _pgdyno.build WHERE sweep_id = p_sweep.id GROUP BY copy
          UNION ALL
          SELECT name, NULL, false, number, NULL FROM _pgdyno.unbuilt_tables(p_sweep.id)
          UNION ALL
          SELECT name, NULL, false, number, NULL FROM _pgdyno.companions(p_facts)
          UNION ALL
          SELECT name, NULL, true, number, subjects FROM _pgdyno.listed_tables(p_sweep.id)
          UNION ALL
          SELECT coalesce(p_sweep.indexes_of, (_pgdyno.lone_index(p_sweep)).table_name), p_sweep.index_name,
                 p_sweep.ddl IS NULL, 1, NULL
          WHERE NOT _pgdyno.has_many_tables(p_sweep)) tables (name, index_name, lists_indexes, number, subjects)
    WHERE number > cardinality(p_facts.tables)
    ORDER BY number
$$;

CREATE FUNCTION _pgdyno.locating_question(p_sweep _pgdyno.sweep, p_server _pgdyno.server, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.locate_indexes', jsonb_build_object(
        'relations', p_table.relations,
        'indexes', ARRAY(
            SELECT jsonb_build_object(
                'existing', CASE WHEN NOT _pgdyno.has_stray_bytes(p_server, (existing).qualified_name)
                                 THEN (existing).qualified_name END,
                'asked_name', CASE WHEN (existing).name IS NULL THEN (asked).index_name END,
                'columns', CASE WHEN (probed).constraint_sql NOT LIKE 'PRIMARY KEY%' IS NOT FALSE THEN
                    (SELECT coalesce(string_agg(name, '_'), 'expr') FROM unnest((probed).columns)) END,
                'suffix', CASE left((probed).constraint_sql, 1) WHEN 'P' THEN '_pkey' WHEN 'U' THEN '_key'
                                                                WHEN 'E' THEN '_excl' ELSE '_idx' END,
                -- A statement that is run as it is written never takes another index for its own.
                'is_always_new', build_id IS NOT NULL,
                'is_rival', is_rival,
                'is_unique', _pgdyno.is_unique(wanted),
                'clause', _pgdyno.probed_clause(wanted))
            FROM _pgdyno.wanted_indexes(p_sweep, p_table) wanted)))
$$;

CREATE FUNCTION _pgdyno.check_probe(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(message, hint) FROM _pgdyno.publication_refusal(p_table.publication)
    WHERE p_table.publication IS NOT NULL AND NOT p_sweep.unlogged;
    SELECT _pgdyno.check_some_can_be_built(p_sweep, p_table);
    SELECT _pgdyno.check_probed_rivals(p_sweep, p_table) WHERE _pgdyno.is_contest(p_sweep);
$$;

-- Refuses a table by the answers of the last round.
CREATE FUNCTION _pgdyno.check_table(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _pgdyno.is_companion(p_sweep, p_table) THEN
        PERFORM _pgdyno.check_names((_pgdyno.real_facts(p_facts)).server, p_table);
        PERFORM _pgdyno.check_table_is_there(p_sweep, p_table, p_facts.missing);
    ELSIF _pgdyno.is_rehearsal(p_sweep) AND (p_table.owner).name IS NULL THEN
        PERFORM _pgdyno.check_some_are_wanted(p_sweep, p_table);
        PERFORM _pgdyno.check_names((_pgdyno.real_facts(p_facts)).server, p_table);
    ELSIF p_table.probed_indexes IS NULL THEN
        PERFORM _pgdyno.check_table_is_there(p_sweep, p_table, p_facts.missing);
    ELSIF p_table.probed_rows IS NULL THEN
        PERFORM _pgdyno.check_probe(p_sweep, p_table);
    END IF;
END $$;

-- The tables' facts, checked, and each index with its problem. A refusal may be only that table's.
CREATE FUNCTION _pgdyno.tables_in(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.table_facts
LANGUAGE plpgsql AS $$
DECLARE
    tables   _pgdyno.table_facts[] := p_facts.tables;
    building _pgdyno.observed_statement[] := ARRAY(
        SELECT seen FROM unnest(p_facts.observations) seen WHERE seen.builds IS NOT NULL);
    altering _pgdyno.observed_statement[] := ARRAY(
        SELECT seen FROM unnest(p_facts.observations) seen
        WHERE EXISTS (SELECT FROM unnest(seen.tables) WHERE (rules).columns IS NOT NULL));
    each     _pgdyno.table_facts;
    migrated _pgdyno.migrated_table;
BEGIN
    p_facts := _pgdyno.of_servers(p_facts);
    FOREACH each IN ARRAY tables LOOP
        BEGIN
            IF p_sweep.is_migration AND p_sweep.has_twins THEN
                migrated := _pgdyno.table_at_builds(p_sweep.id, (_pgdyno.real_facts(p_facts)).server, each, altering);
                each.probed_indexes := ARRAY(
                    SELECT _pgdyno.probed_by_twin(build, migrated, (seen.builds[build.number]).described)
                    FROM _pgdyno.builds_on(p_sweep.id, each) build LEFT JOIN unnest(building) seen USING (position)
                    ORDER BY id);
            ELSIF _pgdyno.is_companion(p_sweep, each) THEN
                each.probed_indexes := '{}';
            END IF;
            IF each.problem IS NULL THEN
                SELECT coalesce(array_agg(_pgdyno.with_problem(p_sweep, p_facts, probed)), each.probed_indexes)
                INTO each.probed_indexes
                FROM unnest(_pgdyno.probed_unless_stray(p_sweep, (_pgdyno.real_facts(p_facts)).server, each)) probed;
                PERFORM _pgdyno.check_table(p_sweep, p_facts, each);
            END IF;
        EXCEPTION WHEN invalid_parameter_value THEN
            IF NOT _pgdyno.may_do_without(p_sweep, _pgdyno.number_of(each)) THEN
                RAISE;
            END IF;
            each.problem := SQLERRM;
        END;
        RETURN NEXT each;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.table_questions(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.question LANGUAGE plpgsql AS $$
DECLARE
    is_rehearsal boolean := _pgdyno.is_rehearsal(p_sweep);
    home         _pgdyno.server := (_pgdyno.real_facts(p_facts)).server;
    server       text := 'source';
    questions    text[];
BEGIN
    IF p_table.problem IS NOT NULL OR p_table.probed_rows IS NOT NULL THEN
        RETURN;
    ELSIF is_rehearsal AND (p_table.owner).name IS NULL THEN
        questions := ARRAY[
            _pgdyno.call_of('_pgdyno.describe_owner', jsonb_build_object('table', (p_table.source).table_name))];
    ELSIF p_table.probed_indexes IS NULL THEN
        PERFORM _pgdyno.check_rivals(p_sweep, p_table) WHERE _pgdyno.is_contest(p_sweep);
        server := CASE WHEN p_sweep.has_twins THEN 'twin' ELSE 'target' END;
        questions := ARRAY[_pgdyno.probe_question(p_sweep, p_facts, p_table)];
    ELSE
        questions := ARRAY[_pgdyno.measuring_question(p_sweep, p_facts, p_table),
                           CASE WHEN is_rehearsal AND p_table.probed_indexes <> '{}'
                                THEN _pgdyno.locating_question(p_sweep, home, p_table) END];
    END IF;
    RETURN QUERY SELECT question.*
                 FROM unnest(array_remove(questions, NULL)) statements,
                      _pgdyno.ask(server, p_table.topic, statements,
                                  _pgdyno.may_do_without(p_sweep, _pgdyno.number_of(p_table))) question;
END $$;

CREATE FUNCTION _pgdyno.check_source(p_server _pgdyno.server) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('role "%s" may have only %s on the source, and a copy needs three',
                                 p_server.role, _pgdyno.plural(p_server.connection_limit, 'connection')),
                          format('ALTER ROLE %I CONNECTION LIMIT 5;', p_server.role))
    WHERE p_server.connection_limit BETWEEN 0 AND 2
$$;

-- The next round, or no row when the facts suffice. Without a source of its own, the target is asked for both.
CREATE FUNCTION _pgdyno.next_questions(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE plpgsql AS $$
DECLARE
    sweep     _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    has_own   boolean := _pgdyno.has_own_source(sweep);
    is_fresh  boolean := NOT _pgdyno.has_begun(p_sweep_id);
    must_list boolean := _pgdyno.is_rebuild(sweep) AND is_fresh;
    observes  boolean := sweep.is_migration AND sweep.has_twins;
    generated _pgdyno.table_facts;
BEGIN
    sweep.search_path := coalesce((_pgdyno.real_facts(p_facts)).search_path, sweep.search_path);
    IF (p_facts.target).catalog IS NULL THEN
        RETURN NEXT _pgdyno.ask('target', 'target', _pgdyno.server_question(
            CASE WHEN NOT has_own THEN sweep.search_path END, sweep.has_twins));
        RETURN QUERY SELECT * FROM _pgdyno.ask('source', 'source', _pgdyno.server_question(sweep.search_path, true))
                     WHERE has_own;
    ELSIF sweep.is_cold AND EXISTS (SELECT FROM _pgdyno.cache_questions(p_facts)) THEN
        RETURN QUERY SELECT * FROM _pgdyno.cache_questions(p_facts);
    ELSIF p_facts.settings_hold IS NULL THEN
        PERFORM _pgdyno.check_server(sweep, (p_facts.target).server), _pgdyno.check_source((p_facts.source).server);
        IF sweep.has_twins AND NOT (p_facts.target).server.may_make_twins THEN
            PERFORM _pgdyno.do_without_twins(sweep, p_facts.target) WHERE is_fresh;
            PERFORM _pgdyno.refuse_without_twins((p_facts.target).server) WHERE NOT is_fresh;
        END IF;
        RETURN NEXT _pgdyno.ask('target', 'sweep', _pgdyno.settings_question(sweep, (p_facts.target).catalog));
        RETURN QUERY SELECT * FROM _pgdyno.rebuild_questions(sweep, sweep.search_path) WHERE must_list;
    ELSIF observes AND p_facts.missing IS NULL THEN
        RETURN QUERY SELECT * FROM _pgdyno.twin_questions(sweep, p_facts);
    ELSIF observes AND p_facts.sizes IS NULL THEN
        RETURN NEXT _pgdyno.sizes_question(p_facts);
    ELSIF must_list AND p_facts.located_indexes IS NULL THEN
        RETURN NEXT _pgdyno.ask('source', 'sweep', _pgdyno.listed_locating_question(sweep, p_facts));
    ELSIF p_facts.tables = '{}' AND _pgdyno.is_rehearsal(sweep) THEN
        PERFORM _pgdyno.note_listed_indexes(sweep, p_facts),
                _pgdyno.note_stray_names(p_sweep_id, (_pgdyno.real_facts(p_facts)).server),
                _pgdyno.share_out_effort(p_sweep_id)
        WHERE must_list;
        PERFORM _pgdyno.note_observations(sweep, p_facts) WHERE observes AND is_fresh;
        RETURN QUERY SELECT * FROM _pgdyno.source_questions(sweep, p_facts);
    ELSIF p_facts.tables = '{}' THEN
        generated.topic := 'table 1';
        RETURN QUERY SELECT * FROM _pgdyno.query_questions(sweep, p_facts, generated);
        RETURN QUERY SELECT * FROM _pgdyno.table_questions(sweep, p_facts, generated);
    ELSE
        RETURN QUERY SELECT question.*
                     FROM _pgdyno.of_servers(p_facts) servers, _pgdyno.tables_in(sweep, p_facts) each,
                          _pgdyno.table_questions(sweep, servers, each) question;
        RETURN QUERY SELECT * FROM _pgdyno.twin_questions(sweep, p_facts)
                     WHERE sweep.has_twins AND p_facts.missing IS NULL;
        IF sweep.has_twins AND p_facts.queries <> '{}' AND (p_facts.tables[1]).probed_indexes IS NULL THEN
            RETURN QUERY SELECT * FROM _pgdyno.source_questions(sweep, p_facts);
            RETURN QUERY SELECT * FROM _pgdyno.source_plan_questions(sweep, p_facts, p_facts.tables[1]);
        END IF;
    END IF;
END $$;

-- Plans a sweep whose target is the store and has the table, with no runner and no twin.
CREATE FUNCTION _pgdyno.plan_here(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    replies jsonb := '[]';
    facts   _pgdyno.facts;
    round   jsonb;
BEGIN
    LOOP
        facts := _pgdyno.facts_in(replies);
        SELECT jsonb_agg(jsonb_build_object('topic', topic, 'reply', _pgdyno.ask_here(statements))) INTO round
        FROM _pgdyno.next_questions(p_sweep_id, facts);
        EXIT WHEN round IS NULL;
        replies := replies || round;
    END LOOP;
    PERFORM _pgdyno.plan(p_sweep_id, facts);
END $$;
