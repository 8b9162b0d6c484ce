-- What an application meets on the real tables, and what happens to them. None of this reads pg_locks.
CREATE SCHEMA application;

-- It knows those that were there before the migration, by either name, and reaches their new partitions.
CREATE TABLE application.known AS
SELECT oid, relname FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'S');

CREATE VIEW application.relations AS
SELECT oid, oid::regclass::text AS name, relkind FROM pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S')
  AND (oid IN (SELECT oid FROM application.known) OR relname IN (SELECT relname FROM application.known)
       OR relispartition);

CREATE FUNCTION application.waits(p_sql text) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
BEGIN
    EXECUTE p_sql;
    RETURN false;
EXCEPTION
    WHEN lock_not_available THEN RETURN true;
    WHEN object_not_in_prerequisite_state THEN RETURN false; -- a view that takes no writes, or has no rows yet
END $$;

-- A writer needs the table, then the rows that it updates, and the next number of a sequence.
CREATE FUNCTION application.blocked() RETURNS text
LANGUAGE sql AS $$
    SELECT CASE
        WHEN EXISTS (SELECT FROM application.relations WHERE application.waits(format('SELECT FROM %s LIMIT 1', name)))
            THEN 'reads and writes'
        WHEN EXISTS (SELECT FROM application.relations WHERE application.waits(format(CASE relkind
            WHEN 'S' THEN 'SELECT nextval(%L)'
            WHEN 'm' THEN 'SELECT'
            WHEN 'r' THEN 'DELETE FROM %1$s WHERE false; SELECT FROM ONLY %1$s FOR NO KEY UPDATE NOWAIT'
            ELSE 'DELETE FROM %s WHERE false' END, name))) THEN 'writes'
        ELSE 'nothing' END
$$;

-- For a transaction that stays open.
CREATE FUNCTION application.use_tables() RETURNS SETOF boolean
LANGUAGE sql AS $$
    SELECT application.waits(format(use, name))
    FROM application.relations, unnest('{SELECT FROM ONLY %s LIMIT 1, DELETE FROM ONLY %s WHERE id = -1}'::text[]) use
    WHERE relkind IN ('r', 'p') AND name ~ '^(busy|log)'
$$;

-- A table's file or an index's, with the session's counts. An index has the oid of its table.
CREATE TYPE application.file AS (
    oid oid, is_index boolean, is_exclusion boolean, node oid, pages bigint,
    rows_read bigint, pages_read bigint, rows_written bigint);

CREATE FUNCTION application.files() RETURNS application.file[]
LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT ROW(coalesce(indrelid, oid), relkind = 'i', indisexclusion, relfilenode,
                   (pg_stat_file(pg_relation_filepath(oid))).size / 8192,
                   pg_stat_get_xact_tuples_returned(oid), pg_stat_get_xact_blocks_fetched(oid),
                   pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
                       + pg_stat_get_xact_tuples_deleted(oid))::application.file
        FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
        WHERE relnamespace::regnamespace::text IN ('public', 'attic') AND relkind IN ('r', 'm', 'i'))
$$;

-- A table that has rows has 400. An index reads them once, or twice if it is concurrent or excludes, and that is no
-- scan. VACUUM counts only pages.
CREATE FUNCTION application.work(p_before application.file[], p_after application.file[], p_is_alone boolean)
RETURNS text LANGUAGE sql AS $$
    WITH tables AS (
        SELECT is_after, oid, min(node) FILTER (WHERE NOT is_index) AS node,
               min(pages) FILTER (WHERE NOT is_index) AS pages,
               sum(rows_read) FILTER (WHERE is_exclusion IS NOT TRUE) AS rows_read,
               sum(pages_read) AS pages_read, sum(rows_written) AS rows_written,
               coalesce(sum(CASE WHEN is_exclusion OR p_is_alone THEN 2 ELSE 1 END) FILTER (
                   WHERE is_index AND node NOT IN (SELECT node FROM unnest(p_before))), 0) AS passes
        FROM (SELECT false AS is_after, * FROM unnest(p_before) UNION ALL SELECT true, * FROM unnest(p_after)) files
        GROUP BY is_after, oid),
    changes AS (
        SELECT old.pages > 0 AND new.pages > 0 AND old.node <> new.node AS is_rewritten,
               old.pages > 0 AND old.node = new.node AS is_kept, new.passes,
               new.rows_read - old.rows_read - 400 * new.passes > 100
                   OR p_is_alone AND new.passes = 0 AND new.pages_read - old.pages_read >= old.pages AS is_read,
               new.rows_written - coalesce(old.rows_written, 0) > 100 AS is_written
        FROM tables new LEFT JOIN tables old ON old.oid = new.oid AND NOT old.is_after WHERE new.is_after)
    SELECT concat_ws(',', CASE WHEN bool_or(is_kept AND passes > 0) THEN 'build' END,
                          CASE WHEN bool_or(is_rewritten) THEN 'rewrite' END,
                          CASE WHEN bool_or(is_kept AND is_read) THEN 'scan' END,
                          CASE WHEN bool_or(is_written) THEN 'rows' END)
    FROM changes
$$;
