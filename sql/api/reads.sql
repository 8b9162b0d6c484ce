-- What a sweep reads of tables, besides the copies of its subjects.

CREATE FUNCTION pgdyno.reads(sweep text)
RETURNS TABLE (table_name text, purpose text, rows bigint, is_whole boolean, columns text[], twin text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    (SELECT DISTINCT ON (source.table_name) source.table_name,
           CASE WHEN _pgdyno.has_queries(source.sweep_id) THEN 'queries' ELSE 'timing' END, dataset.rows,
           drawing = 'all' OR drawing = 'sample' AND share = 1,
           ARRAY(SELECT name FROM _pgdyno.source_column WHERE source_id = source.id AND is_copied AND NOT is_virtual
                 ORDER BY position),
           _pgdyno.twin_name(scratch.table_name)
    FROM _pgdyno.source JOIN _pgdyno.dataset ON source_id = source.id AND timing_twin_id IS NOT NULL
    LEFT JOIN _pgdyno.scratch ON scratch.table_name = dataset.table_name
    WHERE source.sweep_id = (_pgdyno.sweep_named(sweep)).id AND NOT _pgdyno.has_subject(source.id)
      -- Without confirm, queries on a sample need no whole table.
      AND (NOT _pgdyno.has_queries(source.sweep_id) OR timing_twin_id IN (
          SELECT (_pgdyno.get_dataset(dataset_id)).timing_twin_id
          FROM _pgdyno.built_series(_pgdyno.sweep_named(sweep))))
    ORDER BY source.table_name, share DESC)
    UNION ALL
    (SELECT name, 'search', max(row_count), true, NULL, NULL
     FROM _pgdyno.row_check, unnest(ARRAY[searched, parent])
     WHERE sweep_id = (_pgdyno.sweep_named(sweep)).id AND name IS NOT NULL AND problem IS NULL
     GROUP BY name ORDER BY name)
$$;
COMMENT ON FUNCTION pgdyno.reads IS
    'A row for each table that is copied to time a migration or queries, or searched for bad rows.';
