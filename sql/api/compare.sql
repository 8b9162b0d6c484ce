-- Two sweeps side by side: two server versions, say, or two machines.

-- What a sweep was run on and with.
CREATE OR REPLACE FUNCTION _pgdyno.circumstances(p_sweep _pgdyno.sweep) RETURNS TABLE (kind text, what text, value text)
LANGUAGE sql STABLE AS $$
    SELECT 'server', * FROM (VALUES ('version', p_sweep.server->>'version'), ('platform', substring(p_sweep.server->>'build' FROM ' on (.*)')),
                                    ('pgvector', p_sweep.server->>'pgvector'), ('collation', p_sweep.server->>'collation'), ('target', p_sweep.target_name)) v
    UNION ALL
    SELECT 'setting', s.key, s.value FROM jsonb_each_text(p_sweep.server->'settings') s
    UNION ALL
    SELECT 'sweep', 'SET ' || s.key, s.value FROM jsonb_each_text(p_sweep.settings) s
    UNION ALL
    SELECT 'sweep', 'SET ' || name, 'varied' FROM jsonb_object_keys(p_sweep.vary) name
    UNION ALL
    SELECT 'data', v.* FROM (SELECT string_agg(DISTINCT d.rows::text, ', '), string_agg(DISTINCT d.source->>'name', ', '), string_agg(DISTINCT j.definition, '; ')
                             FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id
                             WHERE j.sweep_id = p_sweep.id AND j.sample_of IS NULL) d (rows, source, definition),
         LATERAL (VALUES ('rows', d.rows), ('table', d.source), ('definition', d.definition), ('key', p_sweep.key),
                         ('ordering', (SELECT string_agg(o, ', ' ORDER BY o) FROM unnest(p_sweep.ordering) o)),
                         ('distinct_keys', p_sweep.distinct_keys::text), ('unlogged', p_sweep.unlogged::text)) v
$$;

CREATE OR REPLACE FUNCTION pgdyno.differences(a text, b text) RETURNS TABLE (kind text, what text, a_value text, b_value text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT d.kind, d.what, d.a_value, d.b_value
    FROM _pgdyno.sweep_named(a) first, _pgdyno.sweep_named(b) second,
         LATERAL (SELECT kind, what, max(c.value) FILTER (WHERE side = 'a') AS a_value, max(c.value) FILTER (WHERE side = 'b') AS b_value
                  FROM (SELECT 'a', * FROM _pgdyno.circumstances(first) UNION ALL SELECT 'b', * FROM _pgdyno.circumstances(second)) c (side, kind, what, value)
                  GROUP BY kind, what) d
    WHERE d.a_value IS DISTINCT FROM d.b_value
      -- A server's value of an unusual setting is on record only where the sweep set it.
      AND NOT (d.kind = 'setting' AND num_nulls(d.a_value, d.b_value) = 1
               AND (coalesce(first.vary, '{}') || first.settings || coalesce(second.vary, '{}') || second.settings) ? d.what)
    ORDER BY array_position('{server,setting,data,sweep}', d.kind), d.what <> 'version', d.what
$$;
COMMENT ON FUNCTION pgdyno.differences IS 'What differs between two sweeps'' servers, their settings, the data and what the sweeps set. SQL cannot see hardware.';

-- A sweep's candidates at full size: measured where they were, and else forecast from samples.
CREATE OR REPLACE FUNCTION _pgdyno.full_size_times(p_sweep_id bigint)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, label text, place bigint, table_rows bigint, n int,
               seconds float8, low_seconds float8, high_seconds float8, forecast boolean)
LANGUAGE sql STABLE AS $$
    SELECT j.name, t.settings, t.memory_kb, t.label, t.id, d.rows, t.n, t.seconds, t.low, t.high, t.forecast
    FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id, LATERAL (
        SELECT c.id, c.settings, c.memory_kb, c.label, coalesce(m.n, p.rounds) AS n, coalesce(m.median_seconds, p.seconds) AS seconds,
               CASE WHEN m.n IS NULL THEN p.low_seconds ELSE m.low_seconds END AS low, CASE WHEN m.n IS NULL THEN p.high_seconds ELSE m.high_seconds END AS high,
               CASE WHEN m.n IS NOT NULL THEN false WHEN p.seconds IS NOT NULL THEN true END AS forecast
        FROM _pgdyno.candidate c LEFT JOIN _pgdyno.summaries(j.id) m ON m.candidate_id = c.id
        LEFT JOIN (SELECT * FROM _pgdyno.predictions(j.id, NULL) WHERE _pgdyno.is_sampled(j.id)) p ON p.candidate_id = c.id
        WHERE c.subject_id = j.id) t
    WHERE j.sweep_id = p_sweep_id AND j.sample_of IS NULL
$$;

-- Subjects pair by name, or as they are if each sweep has one. Candidates pair by the settings that either
-- sweep varied. The sweeps did not share rounds, so a difference counts only if the intervals lie further
-- apart than the tolerance.
CREATE OR REPLACE FUNCTION pgdyno.compare(a text, b text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, candidate text, a_seconds float8, b_seconds float8, ratio float8, verdict text,
               a_low_seconds float8, a_high_seconds float8, b_low_seconds float8, b_high_seconds float8, a_n int, b_n int,
               a_rows bigint, b_rows bigint, a_is_forecast boolean, b_is_forecast boolean, differences text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 14 AS $$
    WITH timed AS (
        SELECT v.side, s.settings AS fixed, t.* FROM (VALUES ('a', a), ('b', b)) v (side, name), _pgdyno.sweep_named(v.name) s, _pgdyno.full_size_times(s.id) t),
    keyed AS (
        SELECT t.*, CASE WHEN (SELECT count(DISTINCT (side, subject)) = count(DISTINCT side) FROM timed) THEN '' ELSE t.subject END AS pair,
               (SELECT coalesce(jsonb_object_agg(e.key, e.value), '{}') FROM jsonb_each(t.settings) e
                WHERE e.key IN (SELECT k FROM timed o, jsonb_object_keys(o.settings) k WHERE NOT o.fixed ? k)) AS varied
        FROM timed t)
    SELECT concat_ws(' / ', max(x.subject) OVER paired, CASE WHEN max(x.subject) OVER paired IS DISTINCT FROM max(y.subject) OVER paired THEN max(y.subject) OVER paired END),
           coalesce(x.settings, y.settings), coalesce(x.memory_kb, y.memory_kb), coalesce(x.label, y.label), x.seconds, y.seconds, y.seconds / x.seconds,
           CASE WHEN x.seconds IS NULL OR y.seconds IS NULL THEN NULL
                WHEN least(x.n, y.n) < 3 THEN 'unclear'
                WHEN y.high_seconds * equal.within < x.low_seconds THEN 'faster'
                WHEN x.high_seconds * equal.within < y.low_seconds THEN 'slower'
                WHEN greatest(x.high_seconds / y.low_seconds, y.high_seconds / x.low_seconds) <= equal.within THEN 'no_difference'
                ELSE 'unclear' END,
           x.low_seconds, x.high_seconds, y.low_seconds, y.high_seconds, x.n, y.n, x.table_rows, y.table_rows, x.forecast, y.forecast,
           (SELECT string_agg(format('%s: %s / %s', d.what, coalesce(d.a_value, 'none'), coalesce(d.b_value, 'none')), '; ') FROM pgdyno.differences(a, b) d)
    FROM (SELECT * FROM keyed WHERE side = 'a') x FULL JOIN (SELECT * FROM keyed WHERE side = 'b') y USING (pair, varied),
         (SELECT 1 + greatest((_pgdyno.sweep_named(a)).tolerance, (_pgdyno.sweep_named(b)).tolerance)::float8 / 100) equal (within)
    WINDOW paired AS (PARTITION BY pair)
    ORDER BY min(x.place) OVER paired, min(y.place) OVER paired, 3, x.place, y.place
$$;
COMMENT ON FUNCTION pgdyno.compare IS
    'Two sweeps, candidate by candidate. ratio is b''s time over a''s; verdict says whether b is faster, slower, no_difference or unclear.';
