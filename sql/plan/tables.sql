-- The statements that make scratch tables and their index, and the names of both.

CREATE OR REPLACE FUNCTION _pgdyno.in_scratch(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('pgdyno_scratch.%I', p_name) $$;

CREATE OR REPLACE FUNCTION _pgdyno.index_of(p_table text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT p_table || '_idx' $$;

-- Relation 0 of a source is the table itself; the others are its partitions.
CREATE OR REPLACE FUNCTION _pgdyno.member_name(p_table text, p_number int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_number WHEN 0 THEN p_table ELSE left(p_table, 14) || '_p' || p_number END
$$;

-- The scratch tables that hold rows, each with the real table that it stands for.
CREATE OR REPLACE FUNCTION _pgdyno.leaves(p_dataset _pgdyno.dataset)
RETURNS TABLE (name text, source text, heap_bytes bigint, parallel_workers int) LANGUAGE sql IMMUTABLE ROWS 2 AS $$
    SELECT _pgdyno.member_name(p_dataset.table_name, (r->>'number')::int), r->>'name', (r->>'heap_bytes')::bigint,
           (r->'options'->>'parallel_workers')::int
    FROM jsonb_array_elements(p_dataset.source->'relations') r WHERE NOT r ? 'partition_key'
    UNION ALL
    SELECT p_dataset.table_name, 'your_table', p_dataset.heap_bytes, NULL WHERE p_dataset.source IS NULL
$$;

-- Partitions are read through their parent, on which alone the role needs SELECT. Children by
-- plain inheritance are no part of an index on the parent.
CREATE OR REPLACE FUNCTION _pgdyno.source_rows(p_source jsonb) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (p_source->>'partitioned')::boolean THEN '' ELSE 'ONLY ' END || (p_source->>'name')
$$;

CREATE OR REPLACE FUNCTION _pgdyno.create_copy_statements(p_source jsonb, p_schema text, p_name text, p_unlogged boolean)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    member jsonb;
    name   text;
    leaf   boolean;
BEGIN
    FOR member IN SELECT jsonb_array_elements(p_source->'relations') LOOP
        name := format('%I.%I', p_schema, _pgdyno.member_name(p_name, (member->>'number')::int));
        leaf := NOT member ? 'partition_key';
        RETURN NEXT concat_ws(' ', 'CREATE', CASE WHEN leaf AND (p_unlogged OR (member->>'unlogged')::boolean) THEN 'UNLOGGED' END, 'TABLE', name,
            CASE WHEN member ? 'parent'
                THEN format('PARTITION OF %I.%I %s', p_schema, _pgdyno.member_name(p_name, (member->>'parent')::int), member->>'bound')
                ELSE format('(LIKE %s INCLUDING STORAGE INCLUDING COMPRESSION)', p_source->>'name') END,
            'PARTITION BY ' || (member->>'partition_key'),
            CASE WHEN leaf THEN format('USING %I WITH (%s)', member->>'method', concat_ws(', ',
                'autovacuum_enabled = off, toast.autovacuum_enabled = off',
                (SELECT string_agg(format('%I = %L', o.key, o.value), ', ') FROM jsonb_each_text(member->'options') o))) END,
            CASE WHEN leaf AND (member->>'may_use_tablespace')::boolean THEN 'TABLESPACE ' || quote_ident(member->>'tablespace') END);
        RETURN QUERY
            SELECT format('ALTER TABLE %1$s ALTER %2$I SET STORAGE %3$s', name, s."column",
                          CASE s.storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END)
                || format(', ALTER %I SET COMPRESSION %s', s."column", CASE s.compression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' ELSE 'default' END)
            FROM jsonb_to_recordset(member->'storage') s ("column" text, storage text, compression text);
    END LOOP;
    -- LIKE makes a virtual column a stored one, which would widen the rows, and enforces a NOT NULL that is NOT VALID.
    RETURN QUERY SELECT format(CASE WHEN c.virtual THEN 'ALTER TABLE %I.%I DROP %I' ELSE 'ALTER TABLE %I.%I ALTER %I DROP NOT NULL' END, p_schema, p_name, c.name)
                 FROM jsonb_to_recordset(p_source->'columns') c (name text, virtual boolean, unchecked boolean) WHERE c.virtual OR c.unchecked;
END $$;

-- pgvector's type is not on the search_path of pgdyno's sessions.
CREATE OR REPLACE FUNCTION _pgdyno.key_type(p_key text, p_vector_schema text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_key LIKE 'vector%' THEN coalesce(p_vector_schema, 'public') || '.' || p_key ELSE p_key END
$$;

CREATE OR REPLACE FUNCTION _pgdyno.qualified_keys_query(
    p_recipe _pgdyno.recipe, p_first text, p_last text, p_vector_schema text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT replace(_pgdyno.keys_query(p_recipe, p_first, p_last),
                   '::' || p_recipe.key, '::' || _pgdyno.key_type(p_recipe.key, p_vector_schema))
$$;

CREATE OR REPLACE FUNCTION _pgdyno.create_statements(p_sweep _pgdyno.sweep, p_source jsonb, p_schema text, p_name text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_source IS NULL
        THEN ARRAY[format('CREATE %sTABLE %I.%I (id %s, name text DEFAULT %L) WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off)',
                          CASE WHEN p_sweep.unlogged THEN 'UNLOGGED ' END, p_schema, p_name,
                          _pgdyno.key_type(p_sweep.key, p_sweep.server->>'vector_schema'), _pgdyno.filler())]
        ELSE ARRAY(SELECT _pgdyno.create_copy_statements(p_source, p_schema, p_name, p_sweep.unlogged)) END
$$;

-- Never ON ONLY: on a partitioned table the work is in the leaves.
CREATE OR REPLACE FUNCTION _pgdyno.create_index(p_unique boolean, p_concurrent boolean, p_name text, p_table text, p_definition text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT concat_ws(' ', 'CREATE', CASE WHEN p_unique THEN 'UNIQUE' END, 'INDEX', CASE WHEN p_concurrent THEN 'CONCURRENTLY' END,
                     quote_ident(p_name), 'ON', p_table, p_definition)
$$;

-- The search_path for definitions as the server prints them, which leave out pg_catalog and no other schema.
-- The rest of the user's path is for the bodies of the functions that they call.
CREATE OR REPLACE FUNCTION _pgdyno.build_path(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_sweep.search_path IS NULL THEN 'DEFAULT'
                WHEN p_sweep.search_path LIKE '%, pg\_catalog%' THEN 'pg_catalog, ' || p_sweep.search_path
                ELSE p_sweep.search_path END
$$;
