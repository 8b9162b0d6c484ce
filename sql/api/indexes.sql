-- What a sweep about a schema or a database has found there.

CREATE FUNCTION pgdyno.indexes(sweep text)
RETURNS TABLE (subject text, index_name text, table_name text, method text, kind text, is_valid boolean,
               index_bytes bigint, collations text[], mismatched text[], is_rehearsed boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 100 AS $$
    SELECT listed.name, _pgdyno.listed_name(listed), listed.table_name, listed.method, listed.kind, listed.is_valid,
           listed.index_bytes, listed.collations,
           ARRAY(SELECT name FROM _pgdyno.listed_collation used
                 WHERE sweep_id = named.id AND name = ANY (listed.collations) AND _pgdyno.has_mismatch(used)
                 ORDER BY name),
           EXISTS (SELECT FROM _pgdyno.subject WHERE sweep_id = named.id AND name = listed.name)
    FROM _pgdyno.sweep_named(sweep) named JOIN _pgdyno.listed_index listed ON listed.sweep_id = named.id
    WHERE listed.kind <> 'own'
    ORDER BY listed.position
$$;
COMMENT ON FUNCTION pgdyno.indexes IS
    'A row for each index in the scope of a rebuild: its collations that can change, and those that have.';

-- A new version may be recorded only when no index is left that was built with the old one.
CREATE FUNCTION pgdyno.collations(sweep text)
RETURNS TABLE (name text, recorded_version text, actual_version text, has_mismatch boolean, indexes bigint,
               refresh text, version_check text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    SELECT used.name, used.recorded_version, used.actual_version, _pgdyno.has_mismatch(used), counted.indexes,
           CASE WHEN used.recorded_version <> used.actual_version AND named.covers_collations
                THEN _pgdyno.refresh_statement(used) END,
           CASE WHEN used.recorded_version <> used.actual_version THEN _pgdyno.version_check(used) END
    FROM _pgdyno.sweep_named(sweep) named
    JOIN _pgdyno.listed_collation used ON used.sweep_id = named.id
    CROSS JOIN LATERAL (SELECT count(*) AS indexes FROM _pgdyno.listed_index
                        WHERE sweep_id = named.id AND kind = 'index' AND used.name = ANY (collations)) counted
    WHERE counted.indexes > 0 OR _pgdyno.has_mismatch(used)
    ORDER BY used.name
$$;
COMMENT ON FUNCTION pgdyno.collations IS
    'The collations of a rebuild, with their versions. refresh is what make refresh runs after its checks.';
