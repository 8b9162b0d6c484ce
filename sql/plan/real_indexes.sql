-- What the plan notes of the real table for the runbook, and what it warns the real build of.

CREATE FUNCTION _pgdyno.sql_name(p_index _pgdyno.real_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_index.schema_name, p_index.index_name) $$;

-- A migration's new index is made as it is written, whatever has its name now. Its table may have another name by then.
CREATE FUNCTION _pgdyno.add_real_indexes(
    p_subject _pgdyno.subject, p_definition _pgdyno.definition, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE sql AS $$
    DELETE FROM _pgdyno.real_index WHERE definition_id = p_definition.id;
    INSERT INTO _pgdyno.real_index (
        subject_id, position, parent, table_name, is_leaf, heap_bytes, parallel_workers, schema_name, index_name,
        state, is_attached, constraint_sql, is_exclusion, tablespace, file_path, leftovers, definition_id)
    SELECT p_subject.id, position, relation.parent, relation.name, relation.partition_key IS NULL, relation.heap_bytes,
           _pgdyno.value_in(relation.options, 'parallel_workers')::int, located.schema_name, located.index_name,
           located.state, located.is_attached, located.constraint_sql, located.is_exclusion, located.tablespace,
           located.file_path, located.leftovers, p_definition.id
    FROM unnest(p_wanted.members) located JOIN _pgdyno.relation USING (position)
    WHERE relation.source_id = p_subject.source_id;

    UPDATE _pgdyno.real_index
    SET state = 'missing', is_attached = false, constraint_sql = NULL
    WHERE definition_id = p_definition.id AND (position = 0 OR is_attached)
      AND NOT (_pgdyno.get_build(p_wanted.build_id)).is_rebuild;
    UPDATE _pgdyno.real_index
    SET index_name = build.index_name, table_name = build.table_name, schema_name = (parse_ident(build.table_name))[1],
        constraint_sql = (p_wanted.probed).constraint_sql, is_exclusion = (p_wanted.probed).is_exclusion
    FROM _pgdyno.get_build(p_wanted.build_id) build
    WHERE definition_id = p_definition.id AND real_index.position = 0 AND build.number IS NOT NULL;
$$;

-- The faults of single rows, which a sample most likely misses, each with a query that finds such rows.
CREATE FUNCTION _pgdyno.warn_of_unchecked_rows(
    p_subject _pgdyno.subject, p_definition _pgdyno.definition, p_probed _pgdyno.probed_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    advice      text := CASE WHEN EXISTS (
        SELECT FROM _pgdyno.changes_before(_pgdyno.get_build(p_subject.build_id)))
        THEN 'Run this once the statements before it have run, or use confirm. '
        ELSE 'Run this first, or use confirm. ' END;
    longest     int := (_pgdyno.traits(p_definition.method)).longest_key_bytes;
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
           bool_or(length < 0 AND type <> 'numeric' AND modifier NOT BETWEEN 0 AND safe_bytes / 4)
    INTO keys, all_present, all_counted, entry_bytes, may_be_long
    FROM unnest(p_probed.columns);

    IF p_definition.is_unique THEN
        all_present := CASE WHEN p_definition.clause ~ '\) NULLS NOT DISTINCT' THEN NULL ELSE all_present END;
        PERFORM _pgdyno.warn_of_definition(p_definition, 'unique_unchecked',
            'Duplicates would fail the build, and a sample most likely misses them.',
            advice || E'It must find no row:\n' || _pgdyno.printable(format(
                'SELECT %1$s, count(*) FROM %2$s WHERE %3$s GROUP BY %1$s HAVING count(*) > 1 LIMIT 10;', keys, source,
                coalesce(nullif(concat_ws(' AND ', p_probed.predicate, all_present), ''), 'true'))));
    END IF;
    IF may_be_long AND longest IS NOT NULL THEN
        PERFORM _pgdyno.warn_of_definition(p_definition, 'long_keys_unchecked',
            format('A key of over %s bytes would fail the build, and a sample most likely misses it.',
                   _pgdyno.grouped(longest)),
            advice || E'It finds the rows that may be too long:\n' || _pgdyno.printable(format(
                'SELECT ctid FROM %s WHERE %s;', source,
                concat_ws(' AND ', p_probed.predicate, format('%s > %s', entry_bytes, safe_bytes)))));
    ELSIF p_probed.has_expressions THEN
        PERFORM _pgdyno.warn_of_definition(p_definition, 'expression_unchecked',
            'A row on which the expression fails would fail the build, and a sample most likely misses it.',
            advice || E'It must give no error:\n' || _pgdyno.printable(format(
                'SELECT %s FROM %s%s;', all_counted, source, ' WHERE ' || p_probed.predicate)));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.warn_of_real_build(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    built   _pgdyno.definition := _pgdyno.definition_for(p_subject.id, p_wanted);
    top     _pgdyno.real_index := (SELECT real_index FROM _pgdyno.real_index
                                   WHERE definition_id = built.id AND position = 0);
    is_new  boolean := (p_wanted.existing).name IS NULL;
BEGIN
    PERFORM _pgdyno.warn_of_migrated_build(p_sweep, p_subject, p_wanted) WHERE p_subject.build_id IS NOT NULL;
    IF is_new AND (p_wanted.asked).index_name::name <> top.index_name AND top.state <> 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'name_in_use',
            format('That name is taken in the table''s schema, so the script calls the index %I.', top.index_name),
            'Give the index another name, or drop what has this one first.');
    END IF;
    IF is_new AND top.state = 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'already_built',
            format('%s has this index already, so there the script builds nothing.', top.table_name),
            format('To rebuild it, use --index %s. For a second one, give it another name.', _pgdyno.sql_name(top)));
    END IF;
    IF top.is_exclusion THEN
        PERFORM _pgdyno.warn_of_definition(built, 'exclusion_constraint',
            'Much of the time is the check of the exclusion constraint, which searches the index for each row.',
            'Allow extra time if the real index will not stay in the cache.');
    END IF;
    IF NOT is_new AND top.state = 'invalid' AND top.index_name ~ '_cc(new|old)\d*$' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'leftover_index',
            'This is what a failed REINDEX CONCURRENTLY has left, and most likely of no use.',
            format(E'Drop it rather than rebuild it:\nDROP INDEX CONCURRENTLY %s;',
                   _pgdyno.printable(_pgdyno.sql_name(top))));
    END IF;
    IF top.state <> 'valid' AND _pgdyno.is_sampled(p_subject.id) THEN
        PERFORM _pgdyno.warn_of_unchecked_rows(p_subject, built, p_wanted.probed);
    END IF;
    IF is_new AND p_sweep.index_name IS NOT NULL AND top.state <> 'valid' THEN
        PERFORM _pgdyno.warn_of_definition(built, 'old_index_stays',
            format('The script makes the new index %I, and leaves the old one.', top.index_name),
            coalesce('The constraint ' || old.constraint_sql || ' needs that. If only options differ, '
                     || 'set them on the old index and rebuild it instead.',
                     'Drop that yourself, once the new one serves and no constraint needs the old.'))
        FROM _pgdyno.real_index old
        WHERE old.definition_id = (_pgdyno.asked_definition(p_subject.id)).id AND old.position = 0;
    END IF;
END $$;

-- The indexes of a table that are a subject's definitions, each once.
CREATE FUNCTION _pgdyno.wanted_for(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE sql AS $$
    SELECT DISTINCT ON (known.id) wanted.*
    FROM (SELECT wanted, row_number() OVER () AS place FROM _pgdyno.wanted_indexes(p_sweep, p_table) wanted
          WHERE (probed).problem IS NULL AND (is_rival OR _pgdyno.stands_for(p_subject, wanted))) listed,
         unnest(ARRAY[listed.wanted]) wanted, _pgdyno.definition_for(p_subject.id, listed.wanted) known
    WHERE known.id IS NOT NULL ORDER BY known.id, place
$$;
