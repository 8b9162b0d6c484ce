-- What a gate cannot speak for.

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

-- Each with the position of its statement, if it has one.
CREATE FUNCTION _pgdyno.gated_answers(p_sweep _pgdyno.sweep)
RETURNS TABLE ("position" int, subject text, answer _pgdyno.answer) LANGUAGE sql STABLE AS $$
    SELECT position, subject.name, _pgdyno.answer_for(subject.id)
    FROM _pgdyno.subject
    LEFT JOIN _pgdyno.build ON build.id = build_id
    WHERE subject.sweep_id = p_sweep.id AND NOT _pgdyno.is_listed(subject)
      AND (_pgdyno.statement_of(build)).is_ignored IS NOT TRUE
$$;

-- The statements and builds of which nothing can be promised.
CREATE FUNCTION _pgdyno.unanswered(p_sweep _pgdyno.sweep) RETURNS TABLE (culprit text, why text, fails boolean)
LANGUAGE sql STABLE AS $$
    WITH answers AS MATERIALIZED (SELECT * FROM _pgdyno.gated_answers(p_sweep)),
    statements AS MATERIALIZED (
        SELECT position, state = 'fails' AS fails, CASE
                   WHEN _pgdyno.is_untimed(statement) THEN note
                   WHEN seconds IS NOT NULL THEN _pgdyno.why_it_may_time_out(statement, high_seconds) END AS why
        FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND NOT is_ignored)
    SELECT _pgdyno.culprit(p_sweep, position, subject), why, fails
    FROM (SELECT position, NULL::bigint AS subject_id, NULL AS subject, why, fails FROM statements WHERE why IS NOT NULL
          UNION ALL
          SELECT position, (answer).subject_id, subject, (answer).why_unjudged, false FROM answers
          WHERE (answer).why_unjudged IS NOT NULL
            AND NOT EXISTS (SELECT FROM statements WHERE statements.position = answers.position AND why IS NOT NULL)
          ORDER BY 1, 2) listed
    UNION ALL
    -- Only a warning knows of an index that has become no subject and is not listed.
    SELECT subject, 'it was left out', false FROM _pgdyno.warning
    WHERE sweep_id = p_sweep.id AND code IN ('not_rehearsed', 'no_concurrent_form') AND subject IS NOT NULL
      AND subject NOT IN (SELECT name FROM _pgdyno.subject WHERE sweep_id = p_sweep.id AND build_id IS NOT NULL
                          UNION SELECT name FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id)
    UNION ALL
    SELECT subject, reason, false FROM _pgdyno.listed_items(p_sweep) WHERE reason IS NOT NULL
    UNION ALL
    SELECT _pgdyno.culprit(p_sweep, position, subject), _pgdyno.bad_rows_in_words(own), kind <> 'maybe long key'
    FROM _pgdyno.telling_checks(p_sweep.id) own WHERE bad_rows > 0
    UNION ALL
    SELECT 'the migration', why_no_script, false FROM _pgdyno.statement
    WHERE sweep_id = p_sweep.id AND position = 1 AND p_sweep.is_outdated
    UNION ALL
    SELECT 'the sweep', concat('its state is ', p_sweep.state, ': ' || p_sweep.error), false
    WHERE p_sweep.state <> 'done'
$$;

-- What a verdict does not speak for.
CREATE FUNCTION _pgdyno.gate_notes(p_sweep _pgdyno.sweep) RETURNS TABLE (measure text, culprit text, message text)
LANGUAGE sql STABLE AS $$
    (SELECT 'ignored', culprit, format('The gate leaves out %s, as "-- pgdyno: ignore" asks.', culprit)
     FROM _pgdyno.statement, _pgdyno.culprit(p_sweep, position, NULL) culprit
     WHERE sweep_id = p_sweep.id AND is_ignored ORDER BY position)
    UNION ALL
    SELECT 'unchecked', _pgdyno.culprit(p_sweep, position, subject), _pgdyno.unchecked_in_words(own)
    FROM _pgdyno.telling_checks(p_sweep.id) own WHERE problem IS NOT NULL
    UNION ALL
    SELECT 'script', NULL, 'The gate judged the script that --format sql gives, in the form that blocks least. '
                           'The file as it is written does not have that.'
    WHERE EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND is_reshaped)
       OR _pgdyno.forms_to_time(p_sweep.id) > 1
$$;
