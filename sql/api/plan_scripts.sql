-- The scripts that make runs around the builds of a plan. They look at the database as it is then.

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

CREATE FUNCTION pgdyno.plan_scripts(sweep text) RETURNS TABLE (name text, script text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 4 AS $$
    SELECT written.name, concat('-- ', purpose, E'\n', _pgdyno.for_psql(statements))
    FROM _pgdyno.sweep_named(sweep) named,
         LATERAL (SELECT ARRAY(SELECT subject FROM unnest((_pgdyno.workload_of(named, NULL, NULL)).items)) AS subjects
                  OFFSET 0) planned,
         LATERAL (SELECT string_agg(version_check, E'\n') AS version_checks, string_agg(refresh, E'\n') AS refreshes
                  FROM pgdyno.collations(sweep)) joined,
         LATERAL (VALUES
             ('versions', 'Fails on a server that lacks the versions which the sweep saw.', version_checks),
             ('left_out', 'Fails, since the plan lacks some indexes that were asked for.',
              _pgdyno.check_none_left_out(named, subjects)),
             ('check', 'For make check: fails if a collated index was not rebuilt, or a row fits no longer.',
              CASE WHEN named.covers_collations THEN _pgdyno.checking_statements(named) END),
             ('unplanned', 'For make unplanned: rebuilds the collated indexes that make has not.',
              CASE WHEN named.covers_collations THEN _pgdyno.unplanned_statements(named) END),
             ('refresh', 'For make refresh: does what check.sql does, and then records the new versions.',
              _pgdyno.checking_statements(named) || E'\n' || refreshes)) written (name, purpose, statements)
    WHERE statements IS NOT NULL
$$;
COMMENT ON FUNCTION pgdyno.plan_scripts IS
    'The scripts for psql that make runs around the builds: its checks, and the refresh of the collations'' versions.';
