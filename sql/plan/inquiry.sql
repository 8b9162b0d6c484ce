-- Before a sweep is planned its target is asked a few questions, each resting on the answers so far.
-- The answers are "facts": a JSON object with a key for each topic.

CREATE OR REPLACE FUNCTION _pgdyno.check_server(p_sweep _pgdyno.sweep, p_server jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(message, hint)
    FROM (VALUES
        (1, (p_server->>'standby')::boolean,
         'the target is a standby, where no index can be built', 'Promote a clone of it, or use the primary.'),
        (2, (p_server->>'read_only')::boolean,
         format('sessions of role "%s" on the target are read-only', p_server->>'role'),
         'Use a role that has default_transaction_read_only off.'),
        (3, NOT (p_server->>'may_create')::boolean,
         format('role "%s" may not create the scratch schema in database "%s"', p_server->>'role', p_server->>'database'),
         format('GRANT CREATE ON DATABASE %I TO %I;', p_server->>'database', p_server->>'role')),
        (4, NOT (p_server->>'may_use_scratch')::boolean,
         format('the schema pgdyno_scratch on the target belongs to another role than "%s"', p_server->>'role'),
         'Wait for that role''s sweep to end, or have it drop the schema.'),
        (5, p_server->'publications' <> '[]' AND NOT p_sweep.unlogged,
         format('publication "%s" is FOR ALL TABLES or covers the scratch schema: it would send scratch tables to subscribers, and stop those that lack them',
                p_server->'publications'->>0),
         'Use unlogged (--unlogged): unlogged tables are never published.'),
        (6, (p_server->>'connection_limit')::int BETWEEN 0 AND 4,
         format('role "%s" may have only %s, and a runner needs more', p_server->>'role', _pgdyno.plural((p_server->>'connection_limit')::int, 'connection')),
         format('ALTER ROLE %I CONNECTION LIMIT 20;', p_server->>'role')),
        (7, p_sweep.key LIKE 'vector%' AND p_server->>'pgvector' IS NULL,
         format('the key %s needs pgvector, which database "%s" lacks', p_sweep.key, p_server->>'database'),
         'Run CREATE EXTENSION vector; there.')
    ) rule (rank, broken, message, hint)
    WHERE broken ORDER BY rank LIMIT 1
$$;

-- PostgreSQL cannot build the index of an exclusion constraint concurrently, which is also how an invalid
-- partitioned index is completed.
CREATE OR REPLACE FUNCTION _pgdyno.lacks_concurrent_form(p_sweep _pgdyno.sweep, p_existing jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_existing->>'exclusion')::boolean AND (p_sweep.is_concurrent OR (p_existing->>'lacks_partitions')::boolean)
$$;

CREATE OR REPLACE FUNCTION _pgdyno.way_for_exclusion(p_existing jsonb) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (p_existing->>'lacks_partitions')::boolean
        THEN 'Some partitions lack the constraint. Add it to each of them, and attach its index.'
        ELSE 'Leave out concurrently, to rehearse the REINDEX that blocks reads and writes.' END
$$;

-- The statements that the sweep is about, as they would be run on the real table.
CREATE OR REPLACE FUNCTION _pgdyno.wanted_indexes(p_sweep _pgdyno.sweep, p_source jsonb)
RETURNS TABLE (place bigint, ddl text, existing jsonb) LANGUAGE sql AS $$
    SELECT row_number() OVER (ORDER BY i.place), i.existing->>'ddl', i.existing
    FROM jsonb_array_elements(p_source->'indexes') WITH ORDINALITY i (existing, place)
    WHERE NOT _pgdyno.lacks_concurrent_form(p_sweep, i.existing)
    UNION ALL SELECT 1, p_sweep.ddl, NULL WHERE p_sweep.ddl IS NOT NULL
    UNION ALL SELECT 1, _pgdyno.ddl_of_definition(p_sweep.definition), NULL WHERE p_sweep.definition IS NOT NULL
$$;

-- The share of a source's blocks that is read for estimates: about 8MB.
CREATE OR REPLACE FUNCTION _pgdyno.sample_percent(p_source jsonb) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(100, round(100 * 8388608.0 / greatest(1, sum((r->>'heap_bytes')::bigint)), 8))
    FROM jsonb_array_elements(p_source->'relations') r
$$;

-- The next question, or NULLs when the facts suffice.
CREATE OR REPLACE FUNCTION _pgdyno.next_inquiry(p_sweep_id bigint, p_facts jsonb, OUT topic text, OUT script text)
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = p_sweep_id);
    catalog jsonb := p_facts->'server'->'catalog';
BEGIN
    sweep.server := p_facts->'server';
    sweep.search_path := coalesce(sweep.server->>'search_path', sweep.search_path);
    IF NOT p_facts ? 'server' THEN
        topic := 'server';
        script := _pgdyno.script('_pgdyno.describe_server', jsonb_build_object('search_path', sweep.search_path));
    ELSIF NOT p_facts ? 'settings' THEN
        PERFORM _pgdyno.check_server(sweep, p_facts->'server');
        sweep := _pgdyno.with_canonical_settings(sweep, catalog, true);
        topic := 'settings';
        script := _pgdyno.script('_pgdyno.try_settings', (
            SELECT coalesce(jsonb_agg(jsonb_build_array(s.key, value)), '[]')
            FROM jsonb_each(coalesce(sweep.vary, '{}') || sweep.settings) s (key, listed), jsonb_path_query(s.listed, 'lax $[*]') value
            WHERE catalog->s.key->>'type' = 'string'));
    ELSIF _pgdyno.is_rehearsal(sweep) AND NOT p_facts ? 'source' THEN
        topic := 'source';
        script := _pgdyno.script('_pgdyno.describe_source', jsonb_build_object('search_path', sweep.search_path) || CASE
            WHEN sweep.ddl IS NULL
            THEN jsonb_build_object('index', sweep.index_name, 'table', sweep.indexes_of, 'list_indexes', true)
            ELSE (SELECT jsonb_build_object('table', d.table_name) FROM _pgdyno.read_ddl(sweep.ddl) d) END);
    ELSIF _pgdyno.is_rehearsal(sweep) AND NOT p_facts ? 'owner' THEN
        topic := 'owner';
        script := _pgdyno.script('_pgdyno.describe_owner', jsonb_build_object('table', p_facts->'source'->>'name'));
    ELSIF NOT p_facts ? 'indexes' THEN
        topic := 'indexes';
        script := _pgdyno.probe_script(sweep, p_facts);
    ELSIF _pgdyno.is_rehearsal(sweep) AND NOT p_facts ? 'real_indexes' THEN
        topic := 'real_indexes';
        script := _pgdyno.locating_script(sweep, p_facts);
    ELSE
        RETURN;
    END IF;
    script := _pgdyno.script('_pgdyno.try_and_undo', jsonb_build_object('script', script));
END $$;

-- Plans a sweep whose target is the store, with no runner.
CREATE OR REPLACE FUNCTION _pgdyno.plan_here(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    facts  jsonb := '{}';
    topic  text;
    script text;
BEGIN
    LOOP
        SELECT i.topic, i.script INTO topic, script FROM _pgdyno.next_inquiry(p_sweep_id, facts) i;
        EXIT WHEN topic IS NULL;
        facts := facts || jsonb_build_object(topic, _pgdyno.ask_here(script));
    END LOOP;
    PERFORM _pgdyno.plan(p_sweep_id, facts);
END $$;
