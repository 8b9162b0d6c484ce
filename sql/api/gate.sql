-- Whether the real run stays within limits.

-- 'time=10m,disk=50GB,blocking=5s' in seconds and bytes.
CREATE FUNCTION _pgdyno.read_limits(p_text text) RETURNS TABLE (measure text, given text, amount float8)
LANGUAGE plpgsql AS $$
DECLARE
    advice constant text := 'Write it like time=10m,disk=50GB,blocking=5s, with any of the three.';
    item   text;
    seen   text[] := '{}';
BEGIN
    FOREACH item IN ARRAY regexp_split_to_array(btrim(coalesce(p_text, ''), E', \t\r\n'), '\s*,\s*') LOOP
        measure := lower(btrim(split_part(item, '=', 1)));
        given := btrim(substring(item FROM '=(.*)'));
        IF measure NOT IN ('time', 'disk', 'blocking') OR given IS NULL THEN
            PERFORM _pgdyno.refuse(format('fail_over has "%s", which is no limit', item), advice);
        ELSIF measure = ANY (seen) THEN
            PERFORM _pgdyno.refuse(format('fail_over has %s twice', measure), advice);
        ELSIF given ~ '^[\d.]*[1-9][\d.]*$' THEN
            PERFORM _pgdyno.refuse(format('fail_over has %s with no unit', item), advice);
        END IF;
        seen := seen || measure;
        amount := CASE measure WHEN 'disk' THEN _pgdyno.read_quantity(given, 'B')
                               ELSE extract(epoch FROM _pgdyno.read_interval('the limit on ' || measure, given)) END;
        IF (amount >= 0) IS NOT TRUE THEN
            PERFORM _pgdyno.refuse(format('the limit on %s is "%s", which cannot be one', measure, given), advice);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- 'line 3 (CREATE INDEX a ON ...)', or the subject's name outside a migration.
CREATE FUNCTION _pgdyno.culprit(p_sweep _pgdyno.sweep, p_position int, p_subject text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT format('%s (%s%s)', _pgdyno.place_of(statement), left(one_line, 80),
                       CASE WHEN length(one_line) > 80 THEN '...' END)
         FROM _pgdyno.statement, regexp_replace(sql, '\s+', ' ', 'g') one_line
         WHERE sweep_id = p_sweep.id AND position = p_position),
        p_subject)
$$;

CREATE FUNCTION _pgdyno.is_ignored(p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.statement_of(_pgdyno.get_build(p_subject.build_id))).is_ignored IS TRUE
$$;

-- A migration is run as it is written, without the advised settings.
CREATE FUNCTION _pgdyno.why_not_judged(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN advice.pick IS NULL THEN _pgdyno.why_unanswered(p_subject)
        WHEN NOT _pgdyno.has_script(p_subject) THEN 'it has no script'
        WHEN NOT p_sweep.is_migration THEN NULL
        WHEN advice.ground = 'needed' THEN 'it fails or times out with the current settings'
        WHEN advice.gain IS NULL AND NOT (_pgdyno.get_candidate(advice.pick)).baseline
            THEN 'it was not timed at the current settings, with which the migration will run'
        WHEN 1000 * advice.high_seconds / (1 - greatest(0, advice.gain))
             > nullif(_pgdyno.read_quantity(timeout, 'ms'), 0)
            THEN format('it may outlast the migration''s own statement_timeout of %s', timeout) END
    FROM _pgdyno.recommendation_for(p_subject.id) advice,
         _pgdyno.value_at(_pgdyno.statement_of(_pgdyno.get_build(p_subject.build_id)), 'statement_timeout') timeout
$$;

-- The most temp files that one of a migration's builds writes at the current settings beyond those at the advised.
CREATE FUNCTION _pgdyno.temp_without_advice(p_sweep _pgdyno.sweep) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT greatest(0, max(coalesce(
        (SELECT temp_bytes FROM _pgdyno.summaries(current.series_id) WHERE candidate_id = current.id),
        (SELECT (estimate).temp_bytes FROM _pgdyno.predictions(subject.id) WHERE (estimate).candidate_id = current.id))
        - coalesce(advice.temp_bytes, 0)))
    FROM _pgdyno.subject, _pgdyno.recommendation_for(subject.id) advice, _pgdyno.candidate current
    WHERE sweep_id = p_sweep.id AND p_sweep.is_migration AND NOT _pgdyno.is_ignored(subject)
      AND current.series_id = (_pgdyno.full_series(subject.id)).id AND current.baseline AND current.id <> advice.pick
$$;

-- The statements and builds of which nothing can be promised.
CREATE FUNCTION _pgdyno.unanswered(p_sweep _pgdyno.sweep) RETURNS TABLE (culprit text, why text)
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.culprit(p_sweep, position, subject), why
    FROM (SELECT position, NULL::bigint AS subject_id, NULL AS subject,
                 concat(CASE state WHEN 'fails' THEN 'it will fail with: ' END, note) AS why
          FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND _pgdyno.is_untimed(statement) AND NOT is_ignored
          UNION
          SELECT (_pgdyno.get_build(build_id)).position, subject.id, subject.name, why
          FROM _pgdyno.subject, _pgdyno.why_not_judged(p_sweep, subject) why
          WHERE sweep_id = p_sweep.id AND why IS NOT NULL AND NOT _pgdyno.is_listing(p_sweep)
            AND NOT _pgdyno.is_ignored(subject)
          ORDER BY 1, 2) listed
    UNION ALL
    SELECT subject, 'it was left out' FROM _pgdyno.warning
    WHERE sweep_id = p_sweep.id AND code IN ('not_rehearsed', 'no_concurrent_form')
      AND NOT _pgdyno.has_many_tables(p_sweep)
    UNION ALL
    SELECT subject, reason FROM _pgdyno.listed_items(p_sweep) WHERE reason IS NOT NULL AND _pgdyno.is_listing(p_sweep)
    UNION ALL
    SELECT 'the migration', why_no_script FROM _pgdyno.statement
    WHERE sweep_id = p_sweep.id AND position = 1 AND p_sweep.is_outdated
    UNION ALL
    SELECT 'the sweep', concat('its state is ', p_sweep.state, ': ' || p_sweep.error) WHERE p_sweep.state <> 'done'
$$;

-- For each measure its upper end, and the statement that adds most to it.
CREATE FUNCTION _pgdyno.upper_ends(p_sweep _pgdyno.sweep)
RETURNS TABLE (measure text, amount float8, culprit text, lacks_settings boolean) LANGUAGE sql STABLE AS $$
    WITH ignored AS MATERIALIZED (
        SELECT ARRAY(SELECT position FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND is_ignored) AS positions),
    builds AS MATERIALIZED (
        SELECT written_at, subject, (line).blocks, index_bytes + coalesce(temp_bytes, 0) AS bytes,
               high_seconds / (1 - lost_gain) AS seconds, lost_gain > 0 AS lacks_settings
        FROM ignored, _pgdyno.summed_lines(p_sweep),
             greatest(0, CASE WHEN p_sweep.is_migration THEN gain END) lost_gain
        WHERE high_seconds IS NOT NULL AND (written_at = ANY (positions)) IS NOT TRUE)
    SELECT measure,
           coalesce(CASE measure WHEN 'disk'
               THEN (SELECT peak_bytes FROM ignored, _pgdyno.timed_totals(p_sweep, positions) WHERE subject IS NULL)
                    + _pgdyno.temp_without_advice(p_sweep)
               ELSE sum(part) END, 0),
           _pgdyno.culprit(p_sweep, (array_agg(written_at ORDER BY part DESC))[1],
                           (array_agg(subject ORDER BY part DESC))[1]),
           measure <> 'disk' AND bool_or(lacks_settings)
    FROM unnest('{time, blocking, disk}'::text[]) measure
    LEFT JOIN LATERAL (SELECT *, CASE measure WHEN 'disk' THEN bytes ELSE seconds END AS part FROM builds
                       WHERE measure <> 'blocking' OR blocks <> 'nothing') counted ON true
    GROUP BY measure
$$;

-- The same for a schedule. Its blocking is that of the table which is blocked for longest.
CREATE FUNCTION _pgdyno.scheduled_upper_ends(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text)
RETURNS TABLE (measure text, amount float8, culprit text, lacks_settings boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    runs  _pgdyno.run[] := _pgdyno.plan_of(p_sweep, p_jobs, p_memory_limit);
    total _pgdyno.total_time := _pgdyno.total_of(runs);
BEGIN
    RETURN QUERY
    SELECT 'time', total.high_seconds, (array_agg((item).subject ORDER BY (setup).high_seconds DESC))[1], false
    FROM unnest(runs)
    UNION ALL
    SELECT 'disk', _pgdyno.peak_disk(p_sweep, runs, max(lane)),
           (array_agg((item).subject ORDER BY (setup).index_bytes DESC))[1], false
    FROM unnest(runs)
    UNION ALL
    SELECT 'blocking', coalesce(max(high_seconds), 0), (array_agg(table_name ORDER BY high_seconds DESC))[1], false
    FROM _pgdyno.blocked_by(runs);
END $$;

-- 'Its builds may take 12 s'
CREATE FUNCTION _pgdyno.upper_end_in_words(p_measure text, p_amount float8, p_lacks_settings boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(CASE p_measure WHEN 'disk' THEN 'It may need ' || _pgdyno.size(p_amount::numeric) || ' of disk'
                                 WHEN 'time' THEN 'Its builds may take ' || _pgdyno.seconds(p_amount)
                                 ELSE 'Its builds may block for ' || _pgdyno.seconds(p_amount) END,
                  CASE WHEN p_lacks_settings THEN ' without the advised settings' END)
$$;

-- What a verdict does not speak for.
CREATE FUNCTION _pgdyno.gate_notes(p_sweep _pgdyno.sweep) RETURNS TABLE (measure text, culprit text, message text)
LANGUAGE sql STABLE AS $$
    (SELECT 'ignored', culprit, format('The gate leaves out %s, as "-- pgdyno: ignore" asks.', culprit)
     FROM _pgdyno.statement, _pgdyno.culprit(p_sweep, position, NULL) culprit
     WHERE sweep_id = p_sweep.id AND is_ignored ORDER BY position)
    UNION ALL
    SELECT 'script', NULL, 'The gate judged the script that --format sql gives, with its concurrent builds. '
                           'The file as it is written does not have those.'
    WHERE EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND is_reshaped)
$$;

-- A sum that lacks a statement can be over a limit, but never within one.
CREATE FUNCTION pgdyno.gate(sweep text, fail_over text, jobs int DEFAULT NULL, memory_limit text DEFAULT NULL)
RETURNS TABLE (measure text, passes boolean, upper_end float8, allowed float8, statement text, message text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    WITH unanswered AS MATERIALIZED (SELECT * FROM _pgdyno.unanswered(_pgdyno.sweep_named(sweep))),
    reached AS (
        SELECT ends.* FROM _pgdyno.sweep_named(sweep) named, LATERAL (
            SELECT * FROM _pgdyno.upper_ends(named) WHERE NOT _pgdyno.is_scheduled(named, jobs, memory_limit)
            UNION ALL
            SELECT * FROM _pgdyno.scheduled_upper_ends(named, jobs, memory_limit)
            WHERE _pgdyno.is_scheduled(named, jobs, memory_limit)) ends),
    judged AS (
        SELECT measure, asked.ordinality, given, asked.amount AS allowed, reached.amount, culprit,
               _pgdyno.upper_end_in_words(measure, reached.amount, lacks_settings) AS words,
               CASE WHEN reached.amount > asked.amount THEN 'over'
                    WHEN reached.amount IS NULL OR EXISTS (SELECT FROM unanswered) THEN 'unknown'
                    ELSE 'within' END AS verdict
        FROM _pgdyno.read_limits(fail_over) WITH ORDINALITY asked JOIN reached USING (measure))
    (SELECT measure, verdict = 'within', CASE WHEN verdict <> 'unknown' THEN amount END, allowed, culprit,
            CASE verdict
                WHEN 'over' THEN format('%s, over the limit %s=%s. The largest part is %s.',
                                        words, measure, given, culprit)
                WHEN 'within' THEN format('%s, within %s=%s.', words, measure, given)
                ELSE format('Whether it stays within %s=%s is not known.', measure, given) END
     FROM judged ORDER BY ordinality)
    UNION ALL
    SELECT 'answer', false, NULL, NULL, culprit, format('There is no answer for %s: %s.', culprit, rtrim(why, '.'))
    FROM unanswered
    UNION ALL
    SELECT measure, true, NULL, NULL, culprit, message FROM _pgdyno.gate_notes(_pgdyno.sweep_named(sweep))
$$;
COMMENT ON FUNCTION pgdyno.gate IS
    'Holds the upper end of the real run to limits such as time=10m,disk=50GB,blocking=5s. All rows must pass.';
