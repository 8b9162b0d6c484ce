-- The scripts that make runs around the builds of a plan.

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
