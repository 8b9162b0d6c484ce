-- An answer's times are measured on the target, and carried to the real server here.

-- A smaller ratio between two servers' speeds may be noise.
CREATE FUNCTION _pgdyno.speed_drift() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 1.15::float8 $$;

-- NULL if nothing is known of the real server's speed.
CREATE FUNCTION _pgdyno.speed_ratio(p_sweep _pgdyno.sweep, p_parallel_share float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(measured * p_sweep.learned_ratio, measured, p_sweep.learned_ratio)
    FROM CAST(p_sweep.serial_ratio + p_parallel_share * (p_sweep.parallel_ratio - p_sweep.serial_ratio) AS float8)
        measured
$$;

CREATE FUNCTION _pgdyno.speed_ratio_of(p_sweep _pgdyno.sweep, p_setup _pgdyno.setup, p_is_forecast boolean)
RETURNS float8 LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.speed_ratio(p_sweep, CASE
        WHEN p_setup.workers > 0 AND p_sweep.parallel_ratio <> p_sweep.serial_ratio
        THEN _pgdyno.parallel_share(p_setup.candidate_id, p_is_forecast) ELSE 0 END)
$$;

CREATE FUNCTION _pgdyno.on_real_server(p_sweep _pgdyno.sweep, p_answer _pgdyno.answer) RETURNS _pgdyno.answer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    doubt  float8 := coalesce(p_sweep.speed_doubt, 1);
    setups _pgdyno.setup[] := '{}';
    setup  _pgdyno.setup;
    ratio  float8;
BEGIN
    IF _pgdyno.speed_ratio(p_sweep, 0) IS NULL OR p_answer.setups IS NULL THEN
        RETURN p_answer;
    END IF;
    FOREACH setup IN ARRAY p_answer.setups LOOP
        ratio := _pgdyno.speed_ratio_of(p_sweep, setup, p_answer.is_forecast);
        setup.seconds := setup.seconds * ratio;
        setup.low_seconds := setup.low_seconds * ratio / doubt;
        setup.high_seconds := setup.high_seconds * ratio * doubt;
        setups := setups || setup;
        IF setup.candidate_id = p_answer.pick THEN
            p_answer.speed_ratio := ratio;
            p_answer.seconds := setup.seconds;
            p_answer.low_seconds := setup.low_seconds;
            p_answer.high_seconds := setup.high_seconds;
        END IF;
    END LOOP;
    p_answer.setups := setups;
    RETURN p_answer;
END $$;

-- A statement that is timed as a whole may use workers or not, so its range has room for both.
CREATE FUNCTION _pgdyno.statement_on_real_server(p_statement _pgdyno.statement) RETURNS _pgdyno.statement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep    _pgdyno.sweep := _pgdyno.get_sweep(p_statement.sweep_id);
    alone    float8 := coalesce(_pgdyno.speed_ratio(sweep, 0), 1);
    together float8 := _pgdyno.speed_ratio(sweep, ('build' = ANY (p_statement.work))::int);
    doubt    float8 := coalesce(sweep.speed_doubt, 1);
BEGIN
    p_statement.seconds := p_statement.seconds * alone;
    p_statement.low_seconds := p_statement.low_seconds * least(alone, together) / doubt;
    p_statement.high_seconds := p_statement.high_seconds * greatest(alone, together) * doubt;
    RETURN p_statement;
END $$;

-- Over all of a sweep's builds.
CREATE FUNCTION _pgdyno.applied_speed_ratio(p_sweep_id bigint) RETURNS float8
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(seconds) / nullif(sum(seconds / speed_ratio), 0),
                    _pgdyno.speed_ratio(_pgdyno.get_sweep(p_sweep_id), 0))
    FROM _pgdyno.answer JOIN _pgdyno.subject ON subject.id = subject_id WHERE sweep_id = p_sweep_id
$$;

-- As many as a build may have processes, and two where a schedule may run builds side by side.
CREATE FUNCTION _pgdyno.speed_test_sessions(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT greatest(1, least(4, connections, greatest(processes, CASE WHEN has_several_builds THEN 2 ELSE 1 END)))
    FROM (SELECT 1 + max(coalesce(workers, _pgdyno.current_value(p_sweep, 'max_parallel_maintenance_workers')::int))
          FROM _pgdyno.series_of(p_sweep.id) series JOIN _pgdyno.candidate ON series_id = series.id
          WHERE _pgdyno.can_use_workers(_pgdyno.build_server(p_sweep.id), _pgdyno.get_definition(definition_id)))
             built (processes),
         (SELECT min(nullif(connection_limit, -1) - CASE WHEN is_target THEN 4 ELSE 1 END)
          FROM _pgdyno.server WHERE sweep_id = p_sweep.id) allowed (connections),
         (SELECT p_sweep.why_no_schedule IS NULL AND (p_sweep.needs_every_index OR count(*) > 1)
          FROM _pgdyno.subject WHERE sweep_id = p_sweep.id) scheduled (has_several_builds)
$$;

-- p_slowdowns are those of 1, 2 and more builds together on the target. The source's are known up to the p_sessions of
-- the speed test. If it lost more by company, it is taken to have no processor beyond those. Either ratio may drift.
CREATE FUNCTION _pgdyno.slowdowns_on_real_server(p_sweep _pgdyno.sweep, p_slowdowns float8[], p_sessions int)
RETURNS float8[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(ln(crowding)) > 2 * ln(_pgdyno.speed_drift()) AND p_sessions > 1 THEN ARRAY(
               SELECT greatest(1, slowdown * crowding ^ least(1, (builds - 1.0) / (p_sessions - 1)))
               FROM unnest(p_slowdowns) WITH ORDINALITY measured (slowdown, builds)
               WHERE builds <= p_sessions OR crowding < 1 ORDER BY builds)
           ELSE p_slowdowns END
    FROM CAST(p_sweep.parallel_ratio / p_sweep.serial_ratio AS float8) crowding
$$;
