-- The probe: an empty table like the one to build on, which is never committed. See target/try_indexes.sql.

CREATE OR REPLACE FUNCTION _pgdyno.foreign_function_refusal(p_facts jsonb, OUT refusal text, OUT way_out text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(' would run with the rights of role "%s", which has more than "%s", the owner of %s',
                  p_facts->'server'->>'role', p_facts->'owner'->>'name', p_facts->'source'->>'name'),
           format('Connect as "%s", or as a role that may only read that role''s tables.', p_facts->'owner'->>'name')
$$;

-- The role that must own the copy, or NULL if the runner's may. Refuses if it cannot be given the copy.
CREATE OR REPLACE FUNCTION _pgdyno.owner_of_copy(p_facts jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    function text := (SELECT min(tried->>'foreign_function')
                      FROM jsonb_array_elements(p_facts->'indexes'->'indexes') tried);
BEGIN
    IF function IS NULL THEN
        RETURN NULL;
    ELSIF NOT (p_facts->'owner'->>'may_be_given_tables')::boolean THEN
        PERFORM _pgdyno.refuse(function || words.refusal, words.way_out)
        FROM _pgdyno.foreign_function_refusal(p_facts) words;
    END IF;
    RETURN p_facts->'owner'->>'name';
END $$;

-- A partition key is computed by whoever inserts, so no owner of the copy would help. The indexes' functions
-- are looked for, by their names, only if the probe cannot be given to the table's owner.
CREATE OR REPLACE FUNCTION _pgdyno.foreign_functions_script(p_sweep _pgdyno.sweep, p_facts jsonb) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.script('_pgdyno.refuse_foreign_functions', to_jsonb(words) || jsonb_build_object(
        'foreign_function_query', _pgdyno.body_of('_pgdyno.foreign_function'),
        'tables', ARRAY(SELECT member->>'name' FROM jsonb_array_elements(p_facts->'source'->'relations') member
                        WHERE member ? 'partition_key'),
        'words', ARRAY(
            SELECT CASE WHEN called LIKE '"%' THEN btrim(called, '"') ELSE lower(called) END
            FROM _pgdyno.wanted_indexes(p_sweep, p_facts->'source') wanted,
                 regexp_matches((_pgdyno.read_ddl(wanted.ddl)).definition, '("[^"]+"|[\w$]+) ?\(', 'g') call,
                 unnest(call) called
            WHERE NOT (p_facts->'owner'->>'may_be_given_tables')::boolean)))
    FROM _pgdyno.foreign_function_refusal(p_facts) words
$$;

-- What stands after FROM to give the rows on which keys are measured.
CREATE OR REPLACE FUNCTION _pgdyno.probe_sample(p_sweep _pgdyno.sweep, p_source jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.recipe_of(p_sweep, 'random');
    slots  bigint;
BEGIN
    IF p_source IS NOT NULL THEN
        RETURN format('%s TABLESAMPLE SYSTEM (%s) REPEATABLE (1)',
                      _pgdyno.source_rows(p_source), _pgdyno.sample_percent(p_source));
    END IF;
    slots := least(_pgdyno.slots(recipe), CASE WHEN p_sweep.key LIKE 'vector%' THEN 32 ELSE 2048 END);
    RETURN format('(SELECT id, %L::text AS name FROM (%s) k OFFSET 0) sample', _pgdyno.filler(),
                  _pgdyno.qualified_keys_query(recipe, '0', (slots - 1)::text, p_sweep.server->>'vector_schema'));
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.probe_script(p_sweep _pgdyno.sweep, p_facts jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    source    jsonb := p_facts->'source';
    -- The table has the source's name, which a predicate may mention.
    schema    text := 'pgdyno_probe_' || left(md5(gen_random_uuid()::text), 12);
    name      text := coalesce(source->>'bare_name', 'your_table');
    probe     text := format('%I.%I', schema, name);
    outranked boolean := p_facts->'owner'->>'is_outranked';
    handed    boolean := outranked AND (p_facts->'owner'->>'may_be_given_tables')::boolean;
    rows      text := _pgdyno.probe_sample(p_sweep, source);
    setup     text := $setup$SET LOCAL lock_timeout = '2s'; SET LOCAL standard_conforming_strings = on;
        SET LOCAL client_min_messages = error; SET LOCAL max_parallel_maintenance_workers = 0;
        SET LOCAL row_security = off$setup$;
BEGIN
    IF p_sweep.indexes_of IS NOT NULL AND source->'indexes' = '[]' THEN
        PERFORM _pgdyno.refuse(format('%s has no indexes', source->>'name'), 'To rehearse a new one, use ddl.');
    ELSIF NOT EXISTS (SELECT FROM _pgdyno.wanted_indexes(p_sweep, source)) THEN
        PERFORM _pgdyno.refuse(
            format('%s is behind an exclusion constraint, which PostgreSQL cannot rebuild concurrently',
                   source->'indexes'->0->>'qualified_name'),
            _pgdyno.way_for_exclusion(source->'indexes'->0));
    END IF;
    RETURN concat_ws('; ',
        setup,
        CASE WHEN outranked THEN _pgdyno.foreign_functions_script(p_sweep, p_facts) END,
        format('CREATE SCHEMA %I', schema),
        _pgdyno.script('_pgdyno.make_scratch', jsonb_build_object(
            'schema', schema, 'table', name, 'owner', CASE WHEN handed THEN p_facts->'owner'->>'name' END,
            'create', _pgdyno.create_statements(p_sweep, source, schema, name))),
        _pgdyno.script('_pgdyno.refuse_published', jsonb_build_object('schema', schema, 'table', name)),
        _pgdyno.script('_pgdyno.try_indexes', jsonb_build_object(
            'table', probe,
            'search_path', p_sweep.search_path,
            'foreign_function_query', CASE WHEN outranked THEN _pgdyno.body_of('_pgdyno.foreign_function') END,
            'indexes', (
                SELECT jsonb_agg(jsonb_build_object(
                    'statement', _pgdyno.create_index(asked.is_unique, false, 'pgdyno_probe', probe, asked.definition),
                    'definition', asked.definition) ORDER BY wanted.place)
                FROM _pgdyno.wanted_indexes(p_sweep, source) wanted, _pgdyno.read_ddl(wanted.ddl) asked),
            'sample', rows,
            'row_bytes', CASE WHEN source IS NULL THEN 'pg_column_size(ROW(id, name))' ELSE '0' END,
            'hint', CASE WHEN source IS NULL
                THEN format('Generated rows have the columns id (%s) and name (text).', p_sweep.key)
                ELSE format('It must be an index that the role could build on a table like %s.', source->>'name') END
        )));
END $$;
