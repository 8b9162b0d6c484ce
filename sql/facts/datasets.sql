-- What a dataset's rows are, and where they lie.

CREATE FUNCTION _pgdyno.in_scratch(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('pgdyno_scratch.%I', p_name) $$;

-- The name of its database and its role.
CREATE FUNCTION _pgdyno.twin_name(p_table_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'pgdyno_' || p_table_name $$;

-- Where a user finds a scratch table: in a twin, its name begins with the database's.
CREATE FUNCTION _pgdyno.scratch_name(p_scratch _pgdyno.scratch, p_source _pgdyno.source) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_scratch.is_twin
                THEN concat_ws('.', 'pgdyno_' || p_scratch.table_name,
                               coalesce(p_source.built_name, p_source.table_name))
                ELSE 'pgdyno_scratch.' || p_scratch.table_name END
$$;

CREATE FUNCTION _pgdyno.is_copy(p_dataset _pgdyno.dataset) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT (_pgdyno.get_source(p_dataset.source_id)).table_name IS NOT NULL $$;

-- The real tables that hold a dataset's rows, with their real sizes. Generated rows have one of their own size.
CREATE FUNCTION _pgdyno.leaves(p_dataset _pgdyno.dataset)
RETURNS TABLE ("position" int, name text, heap_bytes bigint, parallel_workers int, is_unlogged boolean)
LANGUAGE plpgsql STABLE ROWS 2 AS $$
BEGIN
    RETURN QUERY
    SELECT relation.position, relation.name, relation.heap_bytes,
           _pgdyno.value_in(relation.options, 'parallel_workers')::int, relation.is_unlogged
    FROM _pgdyno.relation
    WHERE relation.source_id = p_dataset.source_id AND relation.partition_key IS NULL
    ORDER BY relation.position;
    IF NOT FOUND THEN
        RETURN QUERY SELECT 0, 'your_table', p_dataset.heap_bytes, NULL::int, false;
    END IF;
END $$;

-- Partitions are built one after another, so the largest decides the memory and the temp files.
CREATE FUNCTION _pgdyno.largest_leaf_share(p_dataset _pgdyno.dataset) RETURNS numeric
LANGUAGE sql STABLE AS $$ SELECT max(heap_bytes) / greatest(1, sum(heap_bytes)) FROM _pgdyno.leaves(p_dataset) $$;

-- What stands after FROM to read a source. Partitions are read through their parent, on which alone the role needs
-- SELECT. Children by plain inheritance are no part of an index on the parent.
CREATE FUNCTION _pgdyno.source_rows(p_source _pgdyno.source) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_source.is_partitioned THEN '' ELSE 'ONLY ' END || p_source.table_name
$$;

-- The share of a table's blocks that the plan reads for its estimates: about 8MB, or 128kB for each partition.
CREATE FUNCTION _pgdyno.share_to_probe(p_heap_bytes numeric, p_leaves bigint) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT least(1, greatest(8388608.0, 131072 * p_leaves) / greatest(1, p_heap_bytes)) $$;

CREATE FUNCTION _pgdyno.was_counted_whole(p_dataset _pgdyno.dataset) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.share_to_probe(sum(heap_bytes), count(*)) = 1 FROM _pgdyno.leaves(p_dataset)
$$;

-- A sample keeps the rows to a key, on which deduplication depends, up to a thousand.
CREATE FUNCTION _pgdyno.dataset_recipe(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.recipe
LANGUAGE plpgsql STABLE AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.recipe_of(p_sweep, (_pgdyno.get_source(p_dataset.source_id)).ordering);
BEGIN
    recipe.rows := p_dataset.rows;
    IF p_sweep.distinct_keys IS NOT NULL THEN
        recipe.distinct_keys := least(p_sweep.distinct_keys, p_dataset.rows,
                                      greatest(ceil(p_sweep.distinct_keys * p_dataset.share), p_dataset.rows / 1000));
    END IF;
    RETURN recipe;
END $$;

-- pgvector's type is not on the search_path of pgdyno's sessions.
CREATE FUNCTION _pgdyno.key_type(p_key text, p_vector_schema text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_key LIKE 'vector%' THEN coalesce(p_vector_schema, 'public') || '.' || p_key ELSE p_key END
$$;

CREATE FUNCTION _pgdyno.qualified_keys_query(p_recipe _pgdyno.recipe, p_first text, p_last text, p_vector_schema text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT replace(_pgdyno.keys_query(p_recipe, p_first, p_last),
                   '::' || p_recipe.key, '::' || _pgdyno.key_type(p_recipe.key, p_vector_schema))
$$;
