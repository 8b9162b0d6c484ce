-- What make runs around the builds of a plan. It looks at the database as it is then.

-- The expression over pg_class by which make knows an index that it built. run.sh has it too.
CREATE FUNCTION _pgdyno.built_mark() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'concat_ws(''/'', oid, pg_relation_filepath(oid), md5(relname))' $$;

-- A partitioned index has no file, so one of its parts stands for it.
CREATE FUNCTION _pgdyno.files_query(p_index_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(E'SELECT %2$s AS pgdyno_files FROM pg_class\n'
                   '  WHERE oid = coalesce((SELECT max(relid::oid) FROM pg_partition_tree(%1$s) WHERE isleaf), %1$s)',
                  _pgdyno.regclass_literal(p_index_name), _pgdyno.built_mark())
$$;

-- A routine of target/ as a reader would write it.
CREATE FUNCTION _pgdyno.routine_block(p_routine regproc) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT format(E'DO $pgdyno$%s$pgdyno$;\n', _pgdyno.body_of(p_routine)) $$;

-- Opens a transaction, and lists the collated indexes. make has put those that it built in pgdyno.rebuilt. An invalid
-- index answers no query, and only a rebuild makes it valid.
CREATE FUNCTION _pgdyno.finding_unrebuilt(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $fn$
    SELECT string_agg(statement || E'\n', '') || E'SET standard_conforming_strings = on;\nBEGIN;\n'
        || _pgdyno.routine_block('_pgdyno.find_collations')
        || $$SELECT set_config('pgdyno.unrebuilt', ARRAY(
    SELECT oid
    FROM jsonb_to_recordset(current_setting('pgdyno.reply')::jsonb->'collation_uses') AS use (kind text, object_oid oid)
    JOIN pg_index ON indexrelid = object_oid
    JOIN pg_class ON oid = indexrelid
    WHERE kind = 'index' AND indisvalid AND relkind = 'i' AND relpersistence <> 't'
      AND oid <> ALL (coalesce(current_setting('pgdyno.rebuilt', true), '{}')::oid[])
    ORDER BY oid)::text, false) \gset
$$
    FROM _pgdyno.preamble(_pgdyno.real_server(p_sweep.id), _pgdyno.build_path(p_sweep))
$fn$;

CREATE FUNCTION _pgdyno.checking_statements(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(
        _pgdyno.finding_unrebuilt(p_sweep),
        format(E'SET LOCAL pgdyno.request = %L;\n', jsonb_build_object('search_path', p_sweep.search_path)),
        _pgdyno.routine_block('_pgdyno.check_collated'),
        'COMMIT;')
$$;

-- Each build is followed by the line from which make learns of it.
CREATE FUNCTION _pgdyno.unplanned_statements(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $fn$
    SELECT _pgdyno.finding_unrebuilt(p_sweep) || format($$COMMIT;

-- What an earlier try has left.
SET lock_timeout = 0;
SELECT DISTINCT 'DROP INDEX CONCURRENTLY ' || leftover.indexrelid::regclass
FROM pg_index wanted
JOIN pg_index leftover USING (indrelid)
JOIN pg_class wanted_class ON wanted_class.oid = wanted.indexrelid
JOIN pg_class leftover_class ON leftover_class.oid = leftover.indexrelid
WHERE wanted.indexrelid = ANY (current_setting('pgdyno.unrebuilt')::oid[]) AND NOT leftover.indisvalid
  AND starts_with(wanted_class.relname, substring(leftover_class.relname FROM '^(.+)_cc(?:new|old)\d*$'))
  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
                  WHERE datname = current_database() AND relation = indrelid) \gexec

SELECT CASE WHEN is_concurrent THEN 'SET lock_timeout = 0' ELSE 'SET lock_timeout = ''2s''' END,
       concat('REINDEX INDEX ', CASE WHEN is_concurrent THEN 'CONCURRENTLY ' END, name),
       format(%L, name)
FROM (SELECT format('%%s.%%I', relnamespace::regnamespace, relname) AS name, %s AS is_concurrent
      FROM pg_index JOIN pg_class ON oid = indexrelid
      WHERE oid = ANY (current_setting('pgdyno.unrebuilt')::oid[])
      ORDER BY oid) unrebuilt \gexec$$,
        format('SELECT concat_ws('' '', ''built'', %s, oid::regclass) FROM pg_class WHERE oid = %%L::regclass',
               _pgdyno.built_mark()),
        CASE WHEN p_sweep.is_concurrent THEN 'NOT indisexclusion' ELSE 'false' END)
$fn$;
