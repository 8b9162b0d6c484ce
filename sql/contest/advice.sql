-- The advice where definitions compete, and its words.

CREATE FUNCTION _pgdyno.milliseconds(p_ms float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN p_ms >= 1000 THEN _pgdyno.seconds(p_ms / 1000)
                ELSE round(p_ms::numeric, least(3, 2 - floor(log(greatest(p_ms, 0.001))))::int) || ' ms' END
$$;

-- Down, so that a recall which is missed never reads as reached.
CREATE FUNCTION _pgdyno.show_recall(p_recall float8) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT trunc(p_recall::numeric, 3) $$;

CREATE FUNCTION _pgdyno.search_of(p_definition _pgdyno.definition, p_value int) RETURNS _pgdyno.setting
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.traits((_pgdyno.searched_definition(p_definition)).method)).search_setting, p_value::text
    WHERE p_value > 0
$$;

CREATE FUNCTION _pgdyno.iterative_scan_of(p_search _pgdyno.lookup) RETURNS _pgdyno.setting
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.iterative_setting(_pgdyno.searched_definition(_pgdyno.get_definition(p_search.definition_id))),
           p_search.iterative_scan
    WHERE p_search.iterative_scan <> 'off'
$$;

CREATE FUNCTION _pgdyno.set_locally(VARIADIC p_settings _pgdyno.setting[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(format('SET LOCAL %s = %s;', name, value), ' ') FROM unnest(p_settings) WHERE name IS NOT NULL
$$;

-- The setting for a role or a session. Their other queries have other limits and filters, which lose rows below the
-- default.
CREATE FUNCTION _pgdyno.session_search(p_definition _pgdyno.definition, p_value int) RETURNS _pgdyno.setting
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.search_of(p_definition, greatest(p_value, _pgdyno.default_search_value(p_definition)))
    WHERE p_value > 0
$$;

-- NULL unless the search that reaches the recall has less than the default.
CREATE FUNCTION _pgdyno.lower_search_note(p_advice _pgdyno.answer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('Use %s only by SET LOCAL, for a query with LIMIT %s and no filter. '
                  'Others would lose rows, so a role or a session keeps at least the default of %s.',
                  (p_advice.search).value, _pgdyno.neighbours(), (p_advice.session_search).value)
    WHERE (p_advice.search).value <> (p_advice.session_search).value
$$;

CREATE FUNCTION _pgdyno.describe_search(p_candidate _pgdyno.candidate_index, p_has_query boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_has_query THEN 'With ' || _pgdyno.set_locally(setting, _pgdyno.iterative_scan_of(search)) || ' '
                ELSE format('With %s = %s and LIMIT %s ', setting.name, setting.value, _pgdyno.neighbours()) END || CASE
        WHEN is_short THEN 'it returned fewer rows than the exact search.'
        WHEN share = 1 THEN format('it found %s of the exact neighbours, in %s.',
                                   _pgdyno.show_recall(recall), _pgdyno.milliseconds(median_ms))
        ELSE format('it should find %s of the exact neighbours on all rows, or %s with a margin. '
                    'On a sample of %s rows it found %s, in %s.',
                    _pgdyno.show_recall(expected_recall), _pgdyno.show_recall(low_recall), _pgdyno.grouped(table_rows),
                    _pgdyno.show_recall(recall), _pgdyno.milliseconds(median_ms)) END
    FROM unnest(ARRAY[p_candidate.search]) search, _pgdyno.search_of(p_candidate.definition, search_value) setting
$$;

-- For the pick of a search by the user's query.
CREATE FUNCTION _pgdyno.search_notes(p_pick _pgdyno.candidate_index, p_indexes _pgdyno.candidate_index[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(
        (SELECT format(' With no new index it takes %s.', _pgdyno.milliseconds((search).median_ms))
         FROM unnest(p_indexes)
         WHERE _pgdyno.builds_nothing(definition) AND costs IS NOT NULL AND NOT is_picked),
        CASE (p_pick.search).iterative_scan WHEN 'relaxed_order' THEN ' Its rows may come slightly out of order.' END,
        (SELECT ' It was measured without ' || string_agg(name, ', ')
                || ', which the planner may prefer while it is there.'
         FROM _pgdyno.present_vector_indexes((p_pick.definition).subject_id)
         WHERE _pgdyno.is_approximate(p_pick.definition) AND (p_pick.search).present_indexes IS NOT NULL))
$$;

CREATE FUNCTION _pgdyno.recall_reason(p_sweep _pgdyno.sweep, p_indexes _pgdyno.candidate_index[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN is_picked AND _pgdyno.builds_nothing(definition)
            THEN format('No new index is needed: none reaches a recall of %s in less time. ', p_sweep.recall)
        WHEN is_picked THEN format(
            'Use %s: of the definitions that reach a recall of %s in the least query time, it is the smallest. ',
            (definition).label, p_sweep.recall)
        ELSE format('No definition %s a recall of %s. The nearest is %s. ',
                    CASE (search).share WHEN 1 THEN 'reaches' ELSE 'is sure to reach' END,
                    p_sweep.recall, (definition).label) END
        || CASE WHEN _pgdyno.is_exact(search)
                THEN format('The search is exact, and takes %s%s.', _pgdyno.milliseconds((search).median_ms),
                            ' on a sample of ' || CASE WHEN (search).share < 1
                                                       THEN _pgdyno.grouped((search).table_rows) END || ' rows')
                ELSE _pgdyno.describe_search(candidate, _pgdyno.has_queries(p_sweep.id)) END
        || CASE WHEN is_picked THEN _pgdyno.search_notes(candidate, p_indexes)
                WHEN (search).share < 1 AND (search).recall >= p_sweep.recall
                    THEN ' A larger sample, or none, may show that it does.'
                ELSE ' Other options may find more: give them in vary.' END
    FROM unnest(p_indexes) candidate ORDER BY is_picked DESC, (search).low_recall DESC LIMIT 1
$$;

-- An index that reads less than the pick for some query, and may only have seemed no quicker because of noise.
CREATE FUNCTION _pgdyno.unlucky_rival(p_pick _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('Times varied by %s between rounds, so %s, which reads less, may be quicker. More rounds may tell.',
                  _pgdyno.percent(noise - 1), (_pgdyno.get_definition(rival.definition_id)).label)
    FROM _pgdyno.unsteadiness(p_lookups) noise, unnest(p_lookups) own JOIN unnest(p_lookups) rival USING (query)
    WHERE own.definition_id = (p_pick.definition).id AND rival.used_index AND NOT own.is_write
      AND rival.definition_id NOT IN (SELECT definition_id FROM _pgdyno.lossy_lookups(p_lookups))
      AND 2 * rival.buffers < own.buffers
      AND NOT (_pgdyno.get_definition(rival.definition_id)).changes_constraint
      AND rival.median_ms BETWEEN own.median_ms / 1.2 AND own.median_ms * noise / 1.2
    ORDER BY own.median_ms DESC LIMIT 1
$$;

-- Why the verdict of a contest is provisional, or NULL.
CREATE FUNCTION _pgdyno.contest_reservation(
    p_chosen_by text, p_series _pgdyno.series, p_indexes _pgdyno.candidate_index[], p_lookups _pgdyno.lookup[])
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN missing > 0 THEN format('%s had no trial.', _pgdyno.plural(missing, 'definition'))
        WHEN _pgdyno.times_out(pick, p_lookups) THEN 'A query reached its time limit, which trial_timeout sets.'
        WHEN EXISTS (SELECT FROM _pgdyno.warning WHERE sweep_id = subject.sweep_id AND code = 'twin_differs')
            THEN 'The copy lacks something that the real tables have.'
        WHEN _pgdyno.rests_on_samples(p_series.subject_id)
             AND EXISTS (SELECT FROM _pgdyno.warning WHERE sweep_id = subject.sweep_id AND code = 'plan_differs')
            THEN 'The source plans a query otherwise than the sample does, so the whole table may rank them otherwise; '
                 'a sweep with confirm checks that.'
        WHEN p_chosen_by <> 'recall' AND EXISTS (SELECT FROM unnest(p_indexes) WHERE _pgdyno.is_approximate(definition))
            THEN 'A vector index may be quick or small because it misses neighbours: choose it by a recall instead.'
        WHEN _pgdyno.rests_on_samples(p_series.subject_id)
            THEN 'The whole table may differ; a sweep with confirm checks that.'
        WHEN p_chosen_by <> 'recall' AND rounds < 3
            THEN format('A clear verdict takes three rounds, not %s.', rounds)
        ELSE _pgdyno.unlucky_rival(pick, p_lookups)
    END
    FROM (SELECT count(DISTINCT definition_id) AS missing FROM _pgdyno.candidate
          WHERE series_id = p_series.id AND NOT _pgdyno.has_failed(candidate)
            AND (state <> 'forecast' OR _pgdyno.rests_on_samples(p_series.subject_id))
            AND definition_id NOT IN (SELECT (definition).id FROM unnest(p_indexes)
                                      UNION SELECT definition_id FROM unnest(p_lookups))) untried,
         (SELECT min(n) AS rounds FROM _pgdyno.summaries(p_series.id)) measured,
         (SELECT (SELECT candidate FROM unnest(p_indexes) candidate WHERE is_picked) AS pick) picked,
         _pgdyno.get_subject(p_series.subject_id) subject
$$;

-- Names the indexes that were measured but could not be picked. NULL for none.
CREATE FUNCTION _pgdyno.constraint_note(p_indexes _pgdyno.candidate_index[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('Only a definition that enforces the same uniqueness or exclusion as the first can be picked, '
                  'which rules out %s.',
                  CASE WHEN count(*) > 3 THEN count(*) || ' others'
                       ELSE string_agg((definition).label, '; ' ORDER BY (definition).id) END)
    FROM unnest(p_indexes) WHERE (definition).changes_constraint AND (advice).pick IS NOT NULL
    HAVING count(*) > 0
$$;

-- What there is to say of the settings, once the definition is chosen.
CREATE FUNCTION _pgdyno.settings_reason(p_sweep _pgdyno.sweep, p_advice _pgdyno.answer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_sweep.vary IS NOT NULL THEN p_advice.reason
                WHEN memory_kb > _pgdyno.current_memory_kb(p_sweep)
                    THEN format('The build gets %s, since it needs more than the current memory.',
                                _pgdyno.show_quantity(memory_kb, 'kB')) END
    FROM _pgdyno.get_candidate(p_advice.pick)
$$;

-- Where no index helps, none reaches the recall or the one that exists wins, it has a reason but no pick.
CREATE FUNCTION _pgdyno.definition_advice(p_subject _pgdyno.subject, p_on_samples boolean)
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep       _pgdyno.sweep := _pgdyno.get_sweep(p_subject.sweep_id);
    series      _pgdyno.series := _pgdyno.full_series(p_subject.id);
    indexes     _pgdyno.candidate_index[] := ARRAY(SELECT _pgdyno.judged_indexes(p_subject.id, p_on_samples));
    lookups     _pgdyno.lookup[] := ARRAY(SELECT each FROM _pgdyno.lookups(p_subject.id, p_on_samples) each);
    pick        _pgdyno.candidate_index := (SELECT candidate FROM unnest(indexes) candidate WHERE is_picked);
    reservation text := _pgdyno.contest_reservation(p_subject.chosen_by, series, indexes, lookups);
    result      _pgdyno.answer := pick.advice;
    is_kept     boolean := p_subject.replaces_index AND (pick.definition).is_asked AND EXISTS (
        SELECT FROM _pgdyno.real_index WHERE definition_id = (pick.definition).id AND position = 0 AND state = 'valid');
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(_pgdyno.eligible_indexes(indexes)) WHERE (advice).pick IS NOT NULL) THEN
        RETURN NULL;
    ELSIF _pgdyno.lacks_baseline(p_subject.id, indexes) THEN
        result.reason := 'The queries have not been timed with no new index, so nothing shows that one helps. '
                         'If the budget has ended the sweep, extend it.';
        RETURN result;
    END IF;
    result.definition_id := (pick.definition).id;
    IF NOT _pgdyno.is_exact(pick.search) THEN
        result.search := _pgdyno.search_of(pick.definition, (pick.search).search_value);
        result.iterative_scan := _pgdyno.iterative_scan_of(pick.search);
        -- What was measured on a query is for that query alone.
        result.session_search := CASE WHEN NOT _pgdyno.has_queries(sweep.id)
                                      THEN _pgdyno.session_search(pick.definition, (pick.search).search_value) END;
    END IF;
    result.verdict := CASE WHEN reservation IS NULL THEN 'clear' ELSE 'provisional' END;
    result.reason := concat_ws(' ',
        CASE p_subject.chosen_by
             WHEN 'recall' THEN _pgdyno.recall_reason(sweep, indexes)
             WHEN 'query_time' THEN _pgdyno.query_reason(sweep, indexes, lookups)
             ELSE format('Use %s: it is the smallest, and of equal sizes the quickest to build. '
                         'No query was given, so nothing says how well it serves.', (pick.definition).label) END,
        _pgdyno.lower_search_note(result),
        _pgdyno.constraint_note(indexes),
        CASE WHEN is_kept THEN 'That is the index that you have, so there is nothing to build. '
                               'Its figures are those of a fresh one.'
             ELSE _pgdyno.settings_reason(sweep, pick.advice) END,
        reservation);
    IF is_kept THEN
        result.pick := NULL;
    END IF;
    RETURN result;
END $$;
