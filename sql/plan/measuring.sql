-- The question that counts a table's rows, and measures its indexes' keys, on a few strips: see measure_keys.sql in
-- target/.

-- One strip at a random place in each of up to 256 equal parts. They are in no order, so that a reading which ends
-- early is spread over the table too. first_blocks is NULL where all of it is read.
CREATE FUNCTION _pgdyno.strips_to_probe(p_table _pgdyno.table_facts, p_block_size int,
    OUT first_blocks bigint[], OUT length bigint, OUT reach numeric)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    most_strips constant int := 256;
    leaf_blocks bigint[];
    longest     bigint;
    strips      int;
BEGIN
    SELECT array_agg(heap_bytes / p_block_size), max(heap_bytes / p_block_size),
           _pgdyno.share_to_probe(sum(heap_bytes), count(*))
    INTO leaf_blocks, longest, reach FROM unnest(p_table.relations) WHERE partition_key IS NULL;
    IF reach = 1 THEN
        RETURN;
    END IF;
    strips := least(most_strips, ceil(reach * longest));
    length := least(ceil(reach * longest / strips), longest / strips);
    first_blocks := ARRAY(
        SELECT part * longest / strips + abs(hashint4(part)::bigint) % (longest / strips - length + 1)
        FROM generate_series(0, strips - 1) part ORDER BY hashint4(-part));
    reach := (SELECT sum(least(length, blocks - first_block)) FROM unnest(leaf_blocks) blocks
              JOIN unnest(first_blocks) first_block ON first_block < blocks)
           / (SELECT sum(blocks) FROM unnest(leaf_blocks) blocks);
END $$;

-- The condition for the rows of one strip, the same in every partition. A query has it beside a row pgdyno_strip.
CREATE FUNCTION _pgdyno.in_strip() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT $q$ctid >= pg_catalog.format('(%s,0)', pgdyno_strip.first_block)::tid$q$
        || $q$ AND ctid < pg_catalog.format('(%s,0)', pgdyno_strip.next_block)::tid$q$
$$;

-- What stands after FROM to give the rows on which keys are measured.
CREATE FUNCTION _pgdyno.rows_to_probe(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.recipe_of(p_sweep, 'random');
    strips record;
    slots  bigint;
BEGIN
    IF _pgdyno.is_rehearsal(p_sweep) THEN
        strips := _pgdyno.strips_to_probe(
            p_table, (SELECT value::int FROM unnest((_pgdyno.real_facts(p_facts)).catalog) WHERE name = 'block_size'));
        IF strips.first_blocks IS NULL THEN
            RETURN _pgdyno.source_rows(p_table.source);
        END IF;
        RETURN format('(SELECT inside.* FROM (SELECT first_block, first_block + %s AS next_block'
                      ' FROM pg_catalog.unnest(%L::int8[]) first_block) pgdyno_strip,'
                      ' LATERAL (SELECT * FROM %s WHERE %s OFFSET 0) inside) strips',
                      strips.length, strips.first_blocks, _pgdyno.source_rows(p_table.source), _pgdyno.in_strip());
    END IF;
    slots := least(_pgdyno.slots(recipe), CASE WHEN p_sweep.key LIKE 'vector%' THEN 32 ELSE 2048 END);
    RETURN format('(SELECT id, %L::text AS name FROM (%s) keys OFFSET 0) sample', _pgdyno.filler(),
                  _pgdyno.qualified_keys_query(recipe, '0', (slots - 1)::text, (p_facts.target).server.vector_schema));
END $$;

-- Values that take the same room as a column of an index. An expression of fixed length is not computed for that.
CREATE FUNCTION _pgdyno.of_same_width(p_expression text, p_length int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_length < 0 OR strpos(p_expression, '(') = 0 THEN p_expression
                WHEN p_length = 1 THEN 'true'
                WHEN p_length IN (2, 4) THEN '0::pg_catalog.int' || p_length
                ELSE array_to_string(array_fill(text '0::pg_catalog.int8', ARRAY[(p_length + 7) / 8]), ', ') END
$$;

-- The expression for the bytes of a row's key in an index tuple, which has 8 more for a bitmap if a column is NULL.
-- A row of the values has their padding, but has them uncompressed, so their own sizes set a limit.
CREATE FUNCTION _pgdyno.key_width(p_probed _pgdyno.probed_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN is_inverted THEN value_sizes -- it has many entries for a value
        WHEN is_converted THEN format('(%s + 7) / 8 * 8', stored_sizes)
        ELSE format('(least(pg_catalog.pg_column_size(ROW(%1$s)) - 24, %2$s + %3$s) + 7) / 8 * 8'
                    ' + 8 * least(1, pg_catalog.num_nulls(%1$s))', expressions, stored_sizes, 7 * (columns - 1)) END
    FROM (SELECT (_pgdyno.traits(p_probed.method)).family = 'inverted' AS is_inverted,
                 bool_or(is_converted) AS is_converted,
                 count(*) AS columns,
                 string_agg(_pgdyno.of_same_width(expression, length), ', ') AS expressions,
                 string_agg(value_size, ' + ') AS value_sizes,
                 string_agg(stored_size, ' + ') AS stored_sizes
          FROM unnest(p_probed.columns),
               format('coalesce(pg_catalog.pg_column_size(%s), 0)', expression) value_size,
               coalesce(nullif(greatest(0, length), 0)::text, value_size) stored_size) key
    WHERE columns > 0
$$;

-- In a query a function has the rights of the role that reads, whoever owns the table. If those are more, the keys
-- are not computed on the real rows.
CREATE FUNCTION _pgdyno.may_compute_keys(
    p_sweep _pgdyno.sweep, p_server _pgdyno.server, p_table _pgdyno.table_facts, p_probed _pgdyno.probed_index)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_probed.foreign_function IS NULL AND p_probed.problem IS NULL AND p_probed.is_unlike_source IS NOT TRUE
       AND (p_sweep.has_twins AND p_probed.calls_own_function
            AND ((p_table.owner).is_outranked OR p_server.is_superuser)) IS NOT TRUE
$$;

-- The words by which some SQL may call a function: the names before a parenthesis, those after a dot, with which it can
-- be called as a field is, the types that it casts to, and its operators.
CREATE FUNCTION _pgdyno.possible_calls(p_sql text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT _pgdyno.unquoted(lexeme)
        FROM (SELECT lexeme, lag(lexeme) OVER own AS previous, lead(lexeme) OVER own AS next
              FROM unnest((_pgdyno.lexemes(p_sql)).lexemes) WITH ORDINALITY listed (lexeme, place)
              WHERE NOT _pgdyno.is_blank_or_comment(lexeme) WINDOW own AS (ORDER BY place)) paired
        WHERE next = '(' OR previous ~ '^[.:]+$' OR lower(previous) = 'as' AND next <> ','
        UNION
        SELECT run[1] FROM regexp_matches(p_sql, '[-+*/<>=~!@#%^&|`?]+', 'g') run)
$$;

-- What a row must meet to be in the index; NULL if all are. A vector index leaves out NULLs.
CREATE FUNCTION _pgdyno.indexed_condition(p_probed _pgdyno.probed_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (_pgdyno.traits(p_probed.method)).search_setting IS NULL THEN p_probed.predicate
                ELSE format('(%s) IS NOT NULL AND (%s)', p_probed.columns[1].expression,
                            coalesce(p_probed.predicate, 'true')) END
$$;

CREATE FUNCTION _pgdyno.measuring_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.measure_keys', jsonb_build_object(
        'search_path', home.search_path,
        'rows', _pgdyno.rows_to_probe(p_sweep, p_facts, p_table),
        'barred_function_query', _pgdyno.body_of('_pgdyno.barred_function'),
        'row_width', CASE WHEN _pgdyno.is_rehearsal(p_sweep) THEN '0' ELSE 'pg_column_size(ROW(id, name))' END,
        'keys', ARRAY(
            SELECT jsonb_build_object(
                'columns', coalesce((probed).migrated_values, '*'),
                'calls', CASE WHEN (probed).migrated_values IS NOT NULL
                              THEN _pgdyno.possible_calls((probed).migrated_values) END,
                'width', CASE WHEN computes THEN _pgdyno.key_width(probed) END,
                'predicate', CASE WHEN computes THEN _pgdyno.indexed_condition(probed) END)
            FROM _pgdyno.wanted_indexes(p_sweep, p_table),
                 _pgdyno.may_compute_keys(p_sweep, home.server, p_table, probed) computes)))
    FROM _pgdyno.real_facts(p_facts) home
$$;
