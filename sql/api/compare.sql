-- Two sweeps side by side: two server versions, say, or two machines.

CREATE FUNCTION _pgdyno.full_size_times(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.full_size_time
LANGUAGE sql STABLE AS $$
    SELECT subject.name, timed.candidate, (_pgdyno.whole_dataset(subject.source_id)).rows,
           timed.n, timed.seconds, timed.low_seconds, timed.high_seconds, timed.is_forecast, timed.index_bytes
    FROM _pgdyno.subject
    CROSS JOIN _pgdyno.full_series(subject.id) series
    CROSS JOIN LATERAL (
        WITH known AS (
            SELECT candidate_id, n, median_seconds AS seconds, low_seconds, high_seconds, false AS is_forecast,
                   index_bytes
            FROM _pgdyno.summaries(series.id)
            UNION ALL
            SELECT (standing).candidate_id, (standing).rounds, seconds, low_seconds, high_seconds, true,
                   (estimate).index_bytes
            FROM _pgdyno.predictions(subject.id) WHERE _pgdyno.is_sampled(subject.id))
        SELECT DISTINCT ON (candidate.id) candidate, known.*
        FROM _pgdyno.candidate LEFT JOIN known ON known.candidate_id = candidate.id
        WHERE candidate.series_id = series.id AND NOT _pgdyno.builds_nothing(_pgdyno.get_definition(definition_id))
        ORDER BY candidate.id, known.is_forecast) timed
    WHERE subject.sweep_id = p_sweep.id
$$;

-- The sweeps did not share rounds, so a difference counts only if the intervals lie further apart than the tolerance.
CREATE FUNCTION _pgdyno.verdict_on_b(p_a _pgdyno.full_size_time, p_b _pgdyno.full_size_time, p_within float8)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_a.seconds IS NULL OR p_b.seconds IS NULL THEN NULL
        WHEN least(p_a.n, p_b.n) < 3 THEN 'unclear'
        WHEN p_b.high_seconds * p_within < p_a.low_seconds THEN 'faster'
        WHEN p_a.high_seconds * p_within < p_b.low_seconds THEN 'slower'
        WHEN greatest(p_a.high_seconds / p_b.low_seconds, p_b.high_seconds / p_a.low_seconds) <= p_within
            THEN 'no_difference'
        ELSE 'unclear' END
$$;

-- Subjects pair by name, or as they are if each sweep has one. Candidates pair by the settings that either
-- sweep varied, and where several definitions compete by those too.
CREATE FUNCTION pgdyno.compare(a text, b text)
RETURNS TABLE (subject text, settings jsonb, memory_kb bigint, candidate text, a_seconds float8, b_seconds float8,
               ratio float8, verdict text, a_low_seconds float8, a_high_seconds float8, b_low_seconds float8,
               b_high_seconds float8, a_n int, b_n int, a_rows bigint, b_rows bigint,
               a_is_forecast boolean, b_is_forecast boolean, differences text,
               a_index_bytes bigint, b_index_bytes bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 14 AS $$
    WITH side AS (
        SELECT 'a' AS letter, _pgdyno.sweep_named(a) AS sweep
        UNION ALL
        SELECT 'b', _pgdyno.sweep_named(b)),
    timed AS (
        SELECT side.*, timing, definition.clause, definition.label IS NOT NULL AS competes
        FROM side, _pgdyno.full_size_times(side.sweep) timing
        JOIN _pgdyno.definition ON definition.id = (timing.candidate).definition_id),
    varied AS (
        SELECT DISTINCT setting.name FROM timed, unnest((timing).candidate.settings) setting
        WHERE NOT (sweep).settings ? setting.name AND ((sweep).vary ? setting.name OR NOT competes)),
    keyed AS (
        SELECT letter, timing,
               CASE WHEN (SELECT count(DISTINCT (letter, (timing).subject)) = count(DISTINCT letter) FROM timed) THEN ''
                    ELSE (timing).subject END AS pair,
               ARRAY(SELECT setting FROM unnest((timing).candidate.settings) setting
                     WHERE setting.name IN (SELECT name FROM varied))::text
               || CASE WHEN bool_or(competes) OVER () THEN clause ELSE '' END AS varied_settings
        FROM timed),
    paired AS (
        SELECT pair, of_a.timing AS x, of_b.timing AS y,
               coalesce((of_a.timing).candidate, (of_b.timing).candidate) AS either
        FROM (SELECT * FROM keyed WHERE letter = 'a') of_a
        FULL JOIN (SELECT * FROM keyed WHERE letter = 'b') of_b USING (pair, varied_settings))
    SELECT concat_ws(' / ', max((x).subject) OVER subject,
                     nullif(max((y).subject) OVER subject, max((x).subject) OVER subject)),
           _pgdyno.shown_settings(either), (either).memory_kb, (either).label,
           (x).seconds, (y).seconds, (y).seconds / (x).seconds,
           _pgdyno.verdict_on_b(x, y, (SELECT 1 + max((sweep).tolerance)::float8 / 100 FROM side)),
           (x).low_seconds, (x).high_seconds, (y).low_seconds, (y).high_seconds,
           (x).n, (y).n, (x).table_rows, (y).table_rows, (x).is_forecast, (y).is_forecast,
           (SELECT string_agg(format('%s: %s / %s', what, coalesce(a_value, 'none'), coalesce(b_value, 'none')), '; ')
            FROM pgdyno.differences(a, b)),
           (x).index_bytes, (y).index_bytes
    FROM paired
    WINDOW subject AS (PARTITION BY pair)
    ORDER BY min((x).candidate.id) OVER subject, min((y).candidate.id) OVER subject,
             (either).memory_kb, (x).candidate.id, (y).candidate.id
$$;
COMMENT ON FUNCTION pgdyno.compare IS
    'Two sweeps, candidate by candidate. ratio is b''s time over a''s; '
    'verdict says whether b is faster, slower, no_difference or unclear.';
