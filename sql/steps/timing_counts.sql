-- What a twin's counters say of a statement's work on the samples. No plan shows that of functions, triggers and
-- foreign keys.

CREATE FUNCTION _pgdyno.samples_in(p_twin _pgdyno.timing_twin) RETURNS TABLE (table_name text, rows float8)
LANGUAGE sql STABLE AS $$
    SELECT source.table_name, greatest(1, dataset.rows)
    FROM _pgdyno.dataset JOIN _pgdyno.source ON source.id = source_id
    WHERE dataset.timing_twin_id = p_twin.id AND drawing = 'sample'
$$;

-- How many times over it has read them, other than to build indexes. A table that the migration has made is measured
-- by the largest sample. One that is only pointed to is left out: it has an index for that, which a tiny sample's plan
-- may pass over.
CREATE FUNCTION _pgdyno.scans_counted(
    p_twin _pgdyno.timing_twin, p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement)
RETURNS _pgdyno.sample_scans[] LANGUAGE sql STABLE AS $$
    WITH only_referenced AS (
        SELECT table_name FROM _pgdyno.reach JOIN _pgdyno.statement USING (sweep_id, position)
        WHERE sweep_id = p_statement.sweep_id AND needs_timing
          AND (position = p_statement.position
               OR transaction = p_statement.transaction AND position < p_statement.position)
        GROUP BY table_name HAVING bool_and(role = 'referenced')),
    measured AS (
        SELECT table_name, scanned_rows / rows - build_scans AS scans, lookups, found_rows
        FROM _pgdyno.samples_in(p_twin) JOIN unnest(p_seen.tables) ON table_name IN (origin, root_origin)
        WHERE table_name NOT IN (TABLE only_referenced)
        UNION ALL
        SELECT NULL, scanned_rows / (SELECT max(rows) FROM _pgdyno.samples_in(p_twin)) - build_scans,
               lookups, found_rows
        FROM unnest(p_seen.tables) WHERE origin IS NULL AND root_origin IS NULL)
    SELECT ARRAY(SELECT ROW(table_name, sum(greatest(0, scans)), sum(lookups), sum(found_rows))::_pgdyno.sample_scans
                 FROM measured WHERE scans > 0 OR lookups > 0 GROUP BY table_name ORDER BY table_name)
$$;

-- The fewest rows of one sample that have set off its triggers and foreign keys, which may then write many more.
-- They are those that its plan writes, or without such a plan those that it changes in a table that another
-- points to. NULL if there are none.
CREATE FUNCTION _pgdyno.triggering_rows(p_twin _pgdyno.timing_twin, p_seen _pgdyno.observed_statement) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN EXISTS (SELECT FROM unnest(p_seen.tables) WHERE is_changed)
                THEN min(written) FILTER (WHERE is_changed)
                ELSE min(changed) FILTER (WHERE changed > 0 AND table_name IN (
                    SELECT parent FROM _pgdyno.link
                    WHERE sweep_id = p_twin.sweep_id AND position = p_seen.position)) END
    FROM (SELECT table_name, sum(written) AS written, sum(changed) AS changed, bool_or(is_changed) AS is_changed
          FROM _pgdyno.samples_in(p_twin) JOIN unnest(p_seen.tables) ON table_name IN (origin, root_origin)
          GROUP BY table_name) by_sample
$$;
