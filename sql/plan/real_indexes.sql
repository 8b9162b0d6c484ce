-- What the plan notes of the real table for the runbook, and what it warns the real build of.

CREATE FUNCTION _pgdyno.sql_name(p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_index.schema_name, p_index.index_name) $$;

CREATE FUNCTION _pgdyno.add_real_indexes(p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.real_index (
        subject_id, position, parent, table_name, is_leaf, heap_bytes, parallel_workers, schema_name, index_name,
        state, is_attached, constraint_sql, is_exclusion, tablespace, filenode, leftovers)
    SELECT p_subject.id, position, relation.parent, relation.name, relation.partition_key IS NULL, relation.heap_bytes,
           _pgdyno.value_in(relation.options, 'parallel_workers')::int, located.schema_name, located.index_name,
           located.state, located.is_attached, located.constraint_sql, located.is_exclusion, located.tablespace,
           located.filenode, located.leftovers
    FROM unnest(p_wanted.members) located JOIN _pgdyno.relation USING (position)
    WHERE relation.source_id = p_subject.source_id
$$;

-- The faults of single rows, which a sample most likely misses, each with a query that finds such rows.
CREATE FUNCTION _pgdyno.warn_of_unchecked_rows(p_subject _pgdyno.subject, p_probed _pgdyno.probed_index) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    advice      constant text := 'Run this first, or use confirm. ';
    definition  _pgdyno.definition := _pgdyno.asked_definition(p_subject.id);
    longest     int := (_pgdyno.traits(definition.method)).longest_key_bytes;
    -- An entry has some bytes of its own.
    safe_bytes  int := longest - 14;
    source      text := _pgdyno.source_rows(_pgdyno.get_source(p_subject.source_id));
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
           bool_or(has_any_length AND type <> 'numeric' AND modifier NOT BETWEEN 0 AND safe_bytes / 4)
    INTO keys, all_present, all_counted, entry_bytes, may_be_long
    FROM unnest(p_probed.columns);

    IF definition.is_unique THEN
        all_present := CASE WHEN definition.clause ~ '\) NULLS NOT DISTINCT' THEN NULL ELSE all_present END;
        PERFORM _pgdyno.warn(p_subject.sweep_id, p_subject.name, 'unique_unchecked',
            'Duplicates would fail the build, and a sample most likely misses them.',
            advice || E'It must find no row:\n' || _pgdyno.printable(format(
                'SELECT %1$s, count(*) FROM %2$s WHERE %3$s GROUP BY %1$s HAVING count(*) > 1 LIMIT 10;', keys, source,
                coalesce(nullif(concat_ws(' AND ', p_probed.predicate, all_present), ''), 'true'))));
    END IF;
    IF may_be_long AND longest IS NOT NULL THEN
        PERFORM _pgdyno.warn(p_subject.sweep_id, p_subject.name, 'long_keys_unchecked',
            format('A key of over %s bytes would fail the build, and a sample most likely misses it.',
                   _pgdyno.grouped(longest)),
            advice || E'It finds the rows that may be too long:\n' || _pgdyno.printable(format(
                'SELECT ctid FROM %s WHERE %s;', source,
                concat_ws(' AND ', p_probed.predicate, format('%s > %s', entry_bytes, safe_bytes)))));
    ELSIF p_probed.has_expressions THEN
        PERFORM _pgdyno.warn(p_subject.sweep_id, p_subject.name, 'expression_unchecked',
            'A row on which the expression fails would fail the build, and a sample most likely misses it.',
            advice || E'It must give no error:\n' || _pgdyno.printable(format(
                'SELECT %s FROM %s%s;', all_counted, source, ' WHERE ' || p_probed.predicate)));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.warn_of_real_build(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    top    _pgdyno.real_index := (SELECT real_index FROM _pgdyno.real_index
                                  WHERE subject_id = p_subject.id AND position = 0);
    is_new boolean := p_sweep.ddl IS NOT NULL;
BEGIN
    IF is_new AND (p_wanted.asked).index_name::name <> top.index_name THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'name_in_use',
            format('That name is taken in the table''s schema, so the script calls the index %I.', top.index_name),
            'Give the index another name, or drop what has this one first.');
    END IF;
    IF is_new AND top.state = 'valid' THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'already_built',
            format('%s has this index already, so there the script builds nothing.', top.table_name),
            format('To rebuild it, use --index %s. For a second one, give it another name.', _pgdyno.sql_name(top)));
    END IF;
    IF top.is_exclusion THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'exclusion_constraint',
            'Much of the time is the check of the exclusion constraint, which searches the index for each row.',
            'Allow extra time if the real index will not stay in the cache.');
    END IF;
    IF NOT is_new AND top.state = 'invalid' AND top.index_name ~ '_cc(new|old)\d*$' THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'leftover_index',
            'This is what a failed REINDEX CONCURRENTLY has left, and most likely of no use.',
            format(E'Drop it rather than rebuild it:\nDROP INDEX CONCURRENTLY %s;',
                   _pgdyno.printable(_pgdyno.sql_name(top))));
    END IF;
    IF top.state <> 'valid' AND _pgdyno.is_sampled(p_subject.id) THEN
        PERFORM _pgdyno.warn_of_unchecked_rows(p_subject, p_wanted.probed);
    END IF;
END $$;
