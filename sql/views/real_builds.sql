-- The builds that pgdyno watch has followed. Columns are only ever appended.

CREATE OR REPLACE VIEW pgdyno.real_builds AS
SELECT sweep.name AS sweep, built.subject, built.started_at, built.seconds, built.waited_seconds,
       built.forecast_seconds, built.is_valid
FROM _pgdyno.real_build built LEFT JOIN _pgdyno.sweep ON sweep.id = built.sweep_id;
COMMENT ON VIEW pgdyno.real_builds IS 'A row for each build that was watched on a real server, with its forecast.';
