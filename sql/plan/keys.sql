-- The keys that an index makes of a row, for the census in target/count_keys.sql. Only an index that stores a repeated
-- key once, or whose size depends on repeats in another way, needs one.

-- A query for what a GIN operator class extracts from the value pgdyno_value, or NULL if that is not known. The paths
-- of jsonb_path_ops are told apart by their last key only. %1$I stands for the schema of pg_trgm.
CREATE FUNCTION _pgdyno.entries_query(p_operator_class text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_operator_class
        WHEN 'array_ops' THEN 'SELECT pg_catalog.unnest(pgdyno_value)'
        WHEN 'tsvector_ops' THEN 'SELECT pg_catalog.unnest(pg_catalog.tsvector_to_array(pgdyno_value))'
        WHEN 'gin_trgm_ops' THEN 'SELECT pg_catalog.hashtext(pg_catalog.unnest(%1$I.show_trgm(pgdyno_value::text)))'
        WHEN 'jsonb_ops' THEN $q$
            SELECT pg_catalog.left(pg_catalog.jsonb_path_query(pgdyno_value, path) #>> '{}'::text[], 125)
            FROM (VALUES (jsonpath 'strict $.** ? (@.type() == "object").keyvalue().key'),
                         ('strict $.** ? (@.type() != "object" && @.type() != "array")')) paths (path)$q$
        WHEN 'jsonb_path_ops' THEN $q$
            SELECT pg_catalog.hashtext(pair.key) # pg_catalog.jsonb_hash(
                       pg_catalog.jsonb_path_query(pair.value, 'lax $ ? (@.type() != "object")'))
            FROM pg_catalog.jsonb_path_query(pgdyno_value, 'strict $.** ? (@.type() == "object")') object,
                 pg_catalog.jsonb_each(object) pair$q$ END
$$;

CREATE FUNCTION _pgdyno.as_template(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT replace(p_sql, '%', '%%') $$;

-- What follows a row in FROM, to give the hash and the bytes of each of its keys. NULL if repeats do not matter, or
-- the keys are not known. A partition has an index of its own, so its keys are its own too.
CREATE FUNCTION _pgdyno.keys_of_a_row(p_probed _pgdyno.probed_index) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    repeats text := (_pgdyno.traits(p_probed.method)).repeats;
    key     record;
BEGIN
    SELECT string_agg(expression, ', ') AS expressions,
           bool_and(is_key AND is_equal_image) AS may_merge,
           bool_and(_pgdyno.entries_query(operator_class) IS NOT NULL) AS has_known_entries,
           string_agg(format(
               'SELECT pg_catalog.hash_record_extended(ROW(pgdyno_leaf, %s, entry), 0), '
               'pg_catalog.pg_column_size(ROW(entry)) - 24 '
               'FROM (SELECT %s OFFSET 0) computed (pgdyno_value), LATERAL (%s OFFSET 0) extracted (entry)',
               ordinality, _pgdyno.as_template(expression), _pgdyno.entries_query(operator_class)), ' UNION ALL ')
               AS entries
    INTO key FROM unnest(p_probed.columns) WITH ORDINALITY;

    IF repeats = 'inverted' AND key.has_known_entries THEN
        RETURN key.entries;
    ELSIF repeats = 'chained' THEN
        RETURN _pgdyno.as_template(format(
            'SELECT pg_catalog.hash_record_extended(ROW(pgdyno_leaf, %1$s), 0), 0 '
            'WHERE pg_catalog.num_nulls(%1$s) = 0', key.expressions));
    ELSIF repeats = 'merged' AND key.may_merge AND NOT p_probed.is_unique
          AND coalesce(_pgdyno.value_in(p_probed.options, 'deduplicate_items')::boolean, true) THEN
        RETURN _pgdyno.as_template(format('SELECT pg_catalog.hash_record_extended(ROW(pgdyno_leaf, %s), 0), %s',
                                          key.expressions, _pgdyno.key_width(p_probed)));
    END IF;
    RETURN NULL;
END $$;

-- A template for format(): the query for the keys in one strip of the real table.
CREATE FUNCTION _pgdyno.census_query(
    p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts, p_wanted _pgdyno.wanted_index)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'SELECT pgdyno_key.*, pg_catalog.hashtidextended(pgdyno_place, pgdyno_leaf::int8) AS place FROM '
        || _pgdyno.as_template(format(
               '(SELECT * FROM (SELECT tableoid AS pgdyno_leaf, ctid AS pgdyno_place, %s FROM %s WHERE %s) pgdyno_row'
               ' WHERE %s) pgdyno_row', coalesce(probed.migrated_values, '*'),
               _pgdyno.source_rows(p_table.source), _pgdyno.in_strip(), coalesce(probed.predicate, 'true')))
        || ', LATERAL (' || _pgdyno.keys_of_a_row(probed) || ') pgdyno_key (hash, bytes)'
    FROM unnest(ARRAY[p_wanted.probed]) probed
    WHERE _pgdyno.is_rehearsal(p_sweep) AND (p_wanted.measured).barred_function IS NULL
      AND _pgdyno.may_compute_keys(p_sweep, _pgdyno.real_server(p_sweep.id), p_table, probed)
$$;
