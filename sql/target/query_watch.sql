-- What a query was seen to use. These bodies travel as queries.

-- Locks tell which tables it has used, in functions too. $1 are those that it may, and $2 the locks from before.
CREATE FUNCTION _pgdyno.uncopied_table(jsonb, text[]) RETURNS text
LANGUAGE sql AS $$
    WITH copied AS (
        SELECT member FROM jsonb_array_elements_text($1::jsonb) name, to_regclass(name) own,
                           LATERAL (SELECT own UNION SELECT relid FROM pg_partition_tree(own)) tree (member))
    SELECT 'reads ' || min(format('%s.%I', relnamespace::regnamespace, relname)) || ', which is not copied'
    FROM pg_locks JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND oid >= 16384 AND relkind IN ('r', 'm', 'f') AND relpersistence <> 't'
      AND relation || mode <> ALL ($2::text[]) AND oid NOT IN (TABLE copied)
$$;

-- For each index of the table $1: how often this transaction has scanned it, and whether one of the plans $2 has it. A
-- plan does not show what its functions scan, and the counters lack what workers do.
CREATE FUNCTION _pgdyno.index_use(regclass, jsonb) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(name, jsonb_build_object('scans', scans, 'is_planned', is_planned)), '{}')
    FROM (SELECT top.relname AS name, sum(pg_stat_get_xact_numscans(indexrelid)) AS scans,
                 bool_or(to_jsonb(own.relname) <@ jsonb_path_query_array($2::jsonb, 'strict $.**."Index Name"'))
                     AS is_planned
          FROM pg_index JOIN pg_class own ON own.oid = indexrelid
          JOIN pg_class top ON top.oid = coalesce(pg_partition_root(indexrelid), indexrelid)
          WHERE indrelid = $1::regclass OR indrelid IN (SELECT relid FROM pg_partition_tree($1))
          GROUP BY top.relname) indexes
$$;
