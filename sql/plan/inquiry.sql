-- Before a sweep is planned its target is asked a few questions, each resting on the answers so far.

CREATE FUNCTION _pgdyno.check_server(p_sweep _pgdyno.sweep, p_server _pgdyno.server) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_server.is_standby THEN
        PERFORM _pgdyno.refuse('the target is a standby, where no index can be built',
                               'Promote a clone of it, or use the primary.');
    ELSIF p_server.is_read_only THEN
        PERFORM _pgdyno.refuse(format('sessions of role "%s" on the target are read-only', p_server.role),
                               'Use a role that has default_transaction_read_only off.');
    ELSIF NOT p_server.may_create THEN
        PERFORM _pgdyno.refuse(
            format('role "%s" may not create the scratch schema in database "%s"', p_server.role, p_server.database),
            format('GRANT CREATE ON DATABASE %I TO %I;', p_server.database, p_server.role));
    ELSIF NOT p_server.may_use_scratch THEN
        PERFORM _pgdyno.refuse(
            format('the schema pgdyno_scratch on the target belongs to another role than "%s"', p_server.role),
            'Wait for that role''s sweep to end, or have it drop the schema.');
    ELSIF p_server.publications <> '{}' AND NOT p_sweep.unlogged THEN
        PERFORM _pgdyno.refuse(
            format('publication "%s" is FOR ALL TABLES or covers the scratch schema: it would send scratch tables '
                   'to subscribers, and stop those that lack them', p_server.publications[1]),
            'Use unlogged (--unlogged): unlogged tables are never published.');
    ELSIF p_server.connection_limit BETWEEN 0 AND 4 THEN
        PERFORM _pgdyno.refuse(format('role "%s" may have only %s, and a runner needs more',
                                      p_server.role, _pgdyno.plural(p_server.connection_limit, 'connection')),
                               format('ALTER ROLE %I CONNECTION LIMIT 20;', p_server.role));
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

CREATE FUNCTION _pgdyno.server_question(p_search_path text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.call_of('_pgdyno.describe_server', jsonb_build_object('search_path', p_search_path))
$$;

-- The catalog suffices for all values but strings.
CREATE FUNCTION _pgdyno.settings_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.try_settings',
                           coalesce(jsonb_agg(jsonb_build_object('name', entry.name, 'value', one_value)), '[]'))
    FROM _pgdyno.with_canonical_settings(p_sweep, p_facts.catalog, true) checked,
         jsonb_each(coalesce(checked.vary, '{}') || checked.settings) given,
         jsonb_path_query(given.value, 'lax $[*]') one_value,
         unnest(p_facts.catalog) entry
    WHERE entry.name = given.key AND entry.type = 'string'
$$;

CREATE FUNCTION _pgdyno.source_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.describe_source', jsonb_build_object(
        'search_path', p_facts.search_path,
        'index', p_sweep.index_name,
        'table', coalesce(p_sweep.indexes_of, (_pgdyno.read_ddl(p_sweep.ddl)).table_name),
        'lists_indexes', p_sweep.ddl IS NULL))
$$;

CREATE FUNCTION _pgdyno.locating_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.locate_indexes', jsonb_build_object(
        'relations', p_facts.relations,
        'indexes', ARRAY(
            SELECT jsonb_build_object(
                'existing', (existing).qualified_name,
                'asked_name', CASE WHEN p_sweep.ddl IS NOT NULL THEN (asked).index_name END,
                'columns', (SELECT coalesce(string_agg(name, '_'), 'expr') FROM unnest((probed).columns)),
                'is_unique', (asked).is_unique,
                'clause', _pgdyno.probed_clause(wanted))
            FROM _pgdyno.wanted_indexes(p_sweep, p_facts) wanted)))
$$;

-- The statements to run on the target next, or NULL when the facts suffice.
CREATE FUNCTION _pgdyno.next_question(p_sweep_id bigint, p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    sweep        _pgdyno.sweep := _pgdyno.get_sweep(p_sweep_id);
    is_rehearsal boolean := _pgdyno.is_rehearsal(sweep);
BEGIN
    IF p_facts.catalog IS NULL THEN
        RETURN _pgdyno.question(_pgdyno.server_question(sweep.search_path));
    ELSIF p_facts.settings_hold IS NULL THEN
        PERFORM _pgdyno.check_server(sweep, p_facts.server);
        RETURN _pgdyno.question(_pgdyno.settings_question(sweep, p_facts));
    ELSIF is_rehearsal AND p_facts.relations IS NULL THEN
        RETURN _pgdyno.question(_pgdyno.source_question(sweep, p_facts));
    ELSIF is_rehearsal AND (p_facts.owner).name IS NULL THEN
        RETURN _pgdyno.question(
            _pgdyno.call_of('_pgdyno.describe_owner', jsonb_build_object('table', (p_facts.source).table_name)));
    ELSIF p_facts.probed_indexes IS NULL THEN
        PERFORM _pgdyno.check_some_are_wanted(sweep, p_facts);
        RETURN _pgdyno.question(_pgdyno.probe_question(sweep, p_facts));
    END IF;

    PERFORM _pgdyno.refuse(message, hint) FROM _pgdyno.publication_refusal(p_facts.publication)
    WHERE p_facts.publication IS NOT NULL AND NOT sweep.unlogged;
    PERFORM _pgdyno.check_some_can_be_built(sweep, p_facts);
    IF is_rehearsal AND p_facts.located_indexes IS NULL THEN
        RETURN _pgdyno.question(_pgdyno.locating_question(sweep, p_facts));
    END IF;
    RETURN NULL;
END $$;

-- Plans a sweep whose target is the store, with no runner.
CREATE FUNCTION _pgdyno.plan_here(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    replies  jsonb := '[]';
    facts    _pgdyno.facts;
    question text;
BEGIN
    LOOP
        facts := _pgdyno.facts_in(replies);
        question := _pgdyno.next_question(p_sweep_id, facts);
        EXIT WHEN question IS NULL;
        replies := replies || _pgdyno.ask_here(question);
    END LOOP;
    PERFORM _pgdyno.plan(p_sweep_id, facts);
END $$;
