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
CREATE FUNCTION _pgdyno.sample_scans(p_twin _pgdyno.timing_twin, p_seen _pgdyno.observed_statement) RETURNS float8
LANGUAGE sql STABLE AS $$
    WITH measured AS (
        SELECT scanned_rows / rows - build_scans AS scans
        FROM _pgdyno.samples_in(p_twin) sample JOIN unnest(p_seen.tables) ON table_name IN (origin, root_origin)
        WHERE (SELECT bool_and(role = 'referenced') FROM _pgdyno.reach
               WHERE (reach.sweep_id, reach.position, reach.table_name)
                   = (p_twin.sweep_id, p_seen.position, sample.table_name)) IS NOT TRUE
        UNION ALL
        SELECT scanned_rows / (SELECT max(rows) FROM _pgdyno.samples_in(p_twin)) - build_scans
        FROM unnest(p_seen.tables) WHERE origin IS NULL AND root_origin IS NULL)
    SELECT coalesce(sum(scans) FILTER (WHERE scans > 0), 0) FROM measured
$$;

-- The fewest rows of one sample that have set off its triggers and foreign keys, which may then write many more.
-- They are those that its plan writes, or without such a plan any that it changes. NULL if there are none.
CREATE FUNCTION _pgdyno.triggering_rows(p_twin _pgdyno.timing_twin, p_seen _pgdyno.observed_statement) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN EXISTS (SELECT FROM unnest(p_seen.tables) WHERE is_changed)
                THEN min(written) FILTER (WHERE is_changed) ELSE min(changed) FILTER (WHERE changed > 0) END
    FROM (SELECT sum(written) AS written, sum(changed) AS changed, bool_or(is_changed) AS is_changed
          FROM _pgdyno.samples_in(p_twin) JOIN unnest(p_seen.tables) ON table_name IN (origin, root_origin)
          GROUP BY table_name) by_sample
$$;
