-- What the plan notes of the real table for the runbook, and what it warns the real build of.

CREATE OR REPLACE FUNCTION _pgdyno.tried_index(p_facts jsonb, p_place bigint) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$ SELECT p_facts->'indexes'->'indexes'->(p_place::int - 1) $$;

CREATE OR REPLACE FUNCTION _pgdyno.locating_script(p_sweep _pgdyno.sweep, p_facts jsonb) RETURNS text
LANGUAGE sql AS $$
    SELECT _pgdyno.script('_pgdyno.locate_indexes', jsonb_build_object(
        'relations', p_facts->'source'->'relations',
        'indexes', jsonb_agg(jsonb_build_object(
            'existing', wanted.existing->>'qualified_name',
            'asked_name', CASE WHEN wanted.existing IS NULL THEN asked.index_name END,
            'columns', (SELECT string_agg(c->>'name', '_') FROM jsonb_array_elements(tried->'columns') c),
            'is_unique', asked.is_unique,
            'definition', (_pgdyno.read_ddl(tried->>'ddl')).definition) ORDER BY wanted.place)))
    FROM _pgdyno.wanted_indexes(p_sweep, p_facts->'source') wanted,
         _pgdyno.read_ddl(wanted.ddl) asked,
         _pgdyno.tried_index(p_facts, wanted.place) tried
$$;

CREATE OR REPLACE FUNCTION _pgdyno.add_real_indexes(p_subject _pgdyno.subject, p_facts jsonb, p_place bigint)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.real_index (
        subject_id, position, parent, table_name, is_leaf, heap_bytes, parallel_workers, schema_name, index_name,
        state, is_attached, constraint_sql, is_exclusion, tablespace, filenode, leftovers)
    SELECT p_subject.id, located.position, member.parent, member.name, member.partition_key IS NULL, member.heap_bytes,
           (member.options->>'parallel_workers')::int, located.schema_name, located.index_name, located.state,
           located.is_attached, located.constraint_sql, located.is_exclusion, located.tablespace, located.filenode,
           located.leftovers
    FROM jsonb_populate_recordset(NULL::_pgdyno.real_index, p_facts->'real_indexes'->(p_place::int - 1)) located
    JOIN jsonb_to_recordset(p_facts->'source'->'relations')
        AS member (number int, parent int, name text, partition_key text, heap_bytes bigint, options jsonb)
      ON member.number = located.position
$$;

-- The faults of single rows, which a sample most likely misses, each with a query that finds such rows.
CREATE OR REPLACE FUNCTION _pgdyno.unchecked_risks(p_subject _pgdyno.subject, p_source jsonb, p_tried jsonb)
RETURNS TABLE (code text, message text, hint text) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- A third of a page, less an entry's own bytes.
    longest_key constant int := 2690;
    advice      constant text := 'Run this first, or use confirm. ';
    source      text := _pgdyno.source_rows(p_source);
    predicate   text := p_tried->>'predicate';
    keys        text;
    all_present text;
    all_counted text;
    entry_bytes text;
    may_be_long boolean;
BEGIN
    SELECT string_agg(expression, ', ') FILTER (WHERE is_key),
           string_agg(expression || ' IS NOT NULL', ' AND ') FILTER (WHERE is_key),
           string_agg(format('count(%s)', expression), ', '),
           string_agg(format('coalesce(pg_column_size(%s), 0)', expression), ' + '),
           -- A character has up to four bytes.
           bool_or(has_any_length AND type <> 'numeric' AND modifier NOT BETWEEN 0 AND longest_key / 4)
    INTO keys, all_present, all_counted, entry_bytes, may_be_long
    FROM jsonb_to_recordset(p_tried->'columns')
        AS c (expression text, is_key boolean, has_any_length boolean, type text, modifier int);
    may_be_long := may_be_long AND p_subject.method = 'btree';

    IF p_subject.is_unique THEN
        code := 'unique_unchecked';
        message := 'Duplicates would fail the build, and a sample most likely misses them.';
        hint := advice || E'It must find no row:\n' || _pgdyno.printable(format(
            'SELECT %1$s, count(*) FROM %2$s WHERE %3$s GROUP BY %1$s HAVING count(*) > 1 LIMIT 10;', keys, source,
            coalesce(nullif(concat_ws(' AND ', predicate,
                CASE WHEN p_subject.definition !~ '\) NULLS NOT DISTINCT' THEN all_present END), ''), 'true')));
        RETURN NEXT;
    END IF;
    IF may_be_long THEN
        code := 'long_keys_unchecked';
        message := 'A key of over 2,704 bytes would fail the build, and a sample most likely misses it.';
        hint := advice || E'It finds the rows that may be too long:\n' || _pgdyno.printable(format(
            'SELECT ctid FROM %s WHERE %s;', source,
            concat_ws(' AND ', predicate, format('%s > %s', entry_bytes, longest_key))));
        RETURN NEXT;
    ELSIF (p_tried->>'has_expressions')::boolean THEN
        code := 'expression_unchecked';
        message := 'A row on which the expression fails would fail the build, and a sample most likely misses it.';
        hint := advice || E'It must give no error:\n' || _pgdyno.printable(format(
            'SELECT %s FROM %s%s;', all_counted, source, ' WHERE ' || predicate));
        RETURN NEXT;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.note_real_risks(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_facts jsonb, p_place bigint)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.warning (sweep_id, subject, code, message, hint)
    SELECT p_sweep.id, p_subject.name, risk.*
    FROM _pgdyno.real_index top, LATERAL (
        SELECT 'name_in_use',
               format('That name is taken in the table''s schema, so the script calls the index %I.', top.index_name),
               'Give the index another name, or drop what has this one first.'
        FROM _pgdyno.wanted_indexes(p_sweep, p_facts->'source') wanted, _pgdyno.read_ddl(wanted.ddl) asked
        WHERE p_sweep.ddl IS NOT NULL AND asked.index_name::name <> top.index_name
        UNION ALL
        SELECT 'already_built', format('%s has this index already, so there the script builds nothing.',
                                       top.table_name),
               format('To rebuild it, use --index %s. For a second one, give it another name.', _pgdyno.sql_name(top))
        WHERE p_sweep.ddl IS NOT NULL AND top.state = 'valid'
        UNION ALL
        SELECT 'exclusion_constraint',
               'Much of the time is the check of the exclusion constraint, which searches the index for each row.',
               'Allow extra time if the real index will not stay in the cache.'
        WHERE top.is_exclusion
        UNION ALL
        SELECT 'leftover_index', 'This is what a failed REINDEX CONCURRENTLY has left, and most likely of no use.',
               format('Drop it rather than rebuild it:%sDROP INDEX CONCURRENTLY %s;', E'\n',
                      _pgdyno.printable(_pgdyno.sql_name(top)))
        WHERE p_sweep.ddl IS NULL AND top.state = 'invalid' AND top.index_name ~ '_cc(new|old)\d*$'
        UNION ALL
        SELECT * FROM _pgdyno.unchecked_risks(p_subject, p_facts->'source', _pgdyno.tried_index(p_facts, p_place))
        WHERE top.state <> 'valid' AND _pgdyno.is_sampled(p_subject.id)) risk
    WHERE top.subject_id = p_subject.id AND top.position = 0
$$;
