-- What the plan knows of the real server's speed before steps/speed_test.sql measures it.

-- The mean of the last real builds against their forecasts, drawn towards 1 as if one more had been just as forecast. A
-- short build says little, and one that is far off was most likely run with other settings. NULL if there is none.
CREATE FUNCTION _pgdyno.learned_ratio_for(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT exp(sum(ln(ratio)) / (count(*) + 1))
    FROM (SELECT (seconds - waited_seconds) / forecast_seconds * coalesce(learned_ratio, 1) AS ratio
          FROM _pgdyno.real_build
          WHERE (source_name, target_name) IS NOT DISTINCT FROM (p_sweep.source_name, p_sweep.target_name)
            AND is_valid AND is_comparable AND seconds IS NOT NULL AND forecast_seconds >= 1
            AND _pgdyno.is_rehearsal(p_sweep)
          ORDER BY started_at DESC LIMIT 10) recent
    WHERE ratio BETWEEN 0.25 AND 4
$$;

-- Two databases of one server are equally fast.
CREATE FUNCTION _pgdyno.plan_speed(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.sweep
    SET needs_speed_test = NOT is_one_server AND EXISTS (SELECT FROM _pgdyno.source WHERE sweep_id = p_sweep.id),
        serial_ratio = known_ratio, parallel_ratio = known_ratio, speed_doubt = NULL,
        learned_ratio = _pgdyno.learned_ratio_for(p_sweep)
    FROM (SELECT count(DISTINCT (started_at, build)) = 1 AS is_one_server FROM _pgdyno.server
          WHERE sweep_id = p_sweep.id) servers,
         LATERAL (SELECT CASE WHEN is_one_server AND _pgdyno.has_own_source(p_sweep) THEN 1 END AS known_ratio) known
    WHERE id = p_sweep.id
$$;
