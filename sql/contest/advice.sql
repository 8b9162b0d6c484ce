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
LANGUAGE sql IMMUTABLE AS $$
    SELECT (_pgdyno.traits(p_definition.method)).search_setting, p_value::text WHERE p_value > 0
$$;

-- The setting for a role or a session. Their other queries have other limits and filters, which lose rows below the
-- default.
CREATE FUNCTION _pgdyno.session_search(p_definition _pgdyno.definition, p_value int) RETURNS _pgdyno.setting
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.search_of(p_definition, greatest(p_value, _pgdyno.default_search_value(p_definition)))
    WHERE p_value > 0
$$;

-- NULL unless the search that reaches the recall has less than the default.
CREATE FUNCTION _pgdyno.lower_search_note(p_advice _pgdyno.answer) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('Use %s only by SET LOCAL, for a query with LIMIT %s and no filter. '
                  'Others would lose rows, so a role or a session keeps at least the default of %s.',
                  (p_advice.search).value, _pgdyno.neighbours(), (p_advice.session_search).value)
    WHERE p_advice.search <> p_advice.session_search
$$;

CREATE FUNCTION _pgdyno.describe_search(p_candidate _pgdyno.candidate_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('With %s = %s and LIMIT %s ', setting.name, setting.value, _pgdyno.neighbours()) || CASE
        WHEN share = 1 THEN format('it found %s of the exact neighbours, in %s.',
                                   _pgdyno.show_recall(recall), _pgdyno.milliseconds(median_ms))
        ELSE format('it should find %s of the exact neighbours on all rows, or %s with a margin. '
                    'On a sample of %s rows it found %s, in %s.',
                    _pgdyno.show_recall(expected_recall), _pgdyno.show_recall(low_recall), _pgdyno.grouped(table_rows),
                    _pgdyno.show_recall(recall), _pgdyno.milliseconds(median_ms)) END
    FROM unnest(ARRAY[p_candidate.search]), _pgdyno.search_of(p_candidate.definition, search_value) setting
$$;

CREATE FUNCTION _pgdyno.recall_reason(p_sweep _pgdyno.sweep, p_indexes _pgdyno.candidate_index[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN is_picked THEN format(
            'Use %s: of the definitions that reach a recall of %s in the least query time, it is the smallest. ',
            (definition).label, p_sweep.recall)
        ELSE format('No definition %s a recall of %s. The nearest is %s. ',
                    CASE (search).share WHEN 1 THEN 'reaches' ELSE 'is sure to reach' END,
                    p_sweep.recall, (definition).label) END
        || _pgdyno.describe_search(candidate)
        || CASE WHEN is_picked THEN ''
                WHEN (search).share < 1 AND (search).recall >= p_sweep.recall
                    THEN ' A larger sample, or none, may show that it does.'
                ELSE ' Other options may find more: give them in vary.' END
    FROM unnest(p_indexes) candidate ORDER BY is_picked DESC, (search).low_recall DESC LIMIT 1
$$;

CREATE FUNCTION _pgdyno.times_out(p_candidate _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (SELECT FROM unnest(p_lookups) WHERE definition_id = (p_candidate.definition).id AND timed_out)
$$;

CREATE FUNCTION _pgdyno.show_total(p_candidate _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _pgdyno.times_out(p_candidate, p_lookups) THEN 'over ' ELSE '' END
        || _pgdyno.milliseconds(_pgdyno.total_ms(p_candidate))
$$;

CREATE FUNCTION _pgdyno.query_reason(
    p_sweep _pgdyno.sweep, p_indexes _pgdyno.candidate_index[], p_lookups _pgdyno.lookup[])
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    is_one  boolean := cardinality(p_sweep.queries) = 1;
    queries text := CASE WHEN is_one THEN 'the query' ELSE 'the queries' END;
    take    text := CASE WHEN is_one THEN 'it takes' ELSE 'together they take' END;
    pick    _pgdyno.candidate_index := (SELECT candidate FROM unnest(p_indexes) candidate WHERE is_picked);
    bare    _pgdyno.candidate_index := (SELECT candidate FROM unnest(p_indexes) candidate WHERE (advice).pick IS NULL);
    place   text := (SELECT concat('On a sample of ' || _pgdyno.grouped(max(table_rows) FILTER (WHERE share < 1))
                                   || ' rows ' || take) FROM unnest(p_lookups));
    without text := _pgdyno.show_total(bare, p_lookups);
    quickest float8 := (SELECT min(_pgdyno.total_ms(candidate))
                        FROM unnest(_pgdyno.eligible_indexes(p_indexes)) candidate);
BEGIN
    place := coalesce(nullif(place, ''), upper(left(take, 1)) || substr(take, 2));
    IF NOT EXISTS (SELECT FROM unnest(p_lookups) WHERE NOT timed_out) THEN
        RETURN format('Nothing can be said: %s reached the time limit with every definition. Raise trial_timeout.',
                      queries);
    ELSIF (pick.advice).pick IS NULL THEN
        RETURN format('No index helps %s%s. %s %s with no new index.', queries,
                      CASE WHEN NOT EXISTS (SELECT FROM unnest(p_lookups) WHERE used_index)
                           THEN ': the planner used none' END, place, without);
    ELSIF (bare.definition).changes_constraint
          AND NOT EXISTS (SELECT FROM unnest(p_lookups) WHERE definition_id = (pick.definition).id AND used_index) THEN
        RETURN format('Use %s for its constraint: the planner does not use it for %s. %s %s with no new index.',
                      (pick.definition).label, queries, place, without);
    END IF;
    RETURN format('Use %s: %s. %s %s%s.', (pick.definition).label,
        CASE WHEN pick.serves THEN format('it is the smallest that serves %s within %s of the best',
                 CASE WHEN is_one THEN queries ELSE 'every query' END,
                 CASE WHEN _pgdyno.total_ms(pick) > quickest * (1 + p_sweep.tolerance / 100) THEN 'the noise'
                      ELSE p_sweep.tolerance || '%' END)
             ELSE 'none is the best for every query, and this one takes the least time for all' END,
        place, _pgdyno.show_total(pick, p_lookups), ', and ' || without || ' with no new index');
END $$;

-- An index that reads less than the pick for some query, and may only have seemed no quicker because of noise.
CREATE FUNCTION _pgdyno.unlucky_rival(p_pick _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('Times varied by %s between rounds, so %s, which reads less, may be quicker. More rounds may tell.',
                  _pgdyno.percent(noise - 1), (_pgdyno.get_definition(rival.definition_id)).label)
    FROM _pgdyno.unsteadiness(p_lookups) noise, unnest(p_lookups) own JOIN unnest(p_lookups) rival USING (query)
    WHERE own.definition_id = (p_pick.definition).id AND rival.used_index AND 2 * rival.buffers < own.buffers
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
        WHEN p_chosen_by <> 'recall' AND EXISTS (
            SELECT FROM unnest(p_indexes) WHERE (_pgdyno.traits((definition).method)).search_setting IS NOT NULL)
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
         (SELECT (SELECT candidate FROM unnest(p_indexes) candidate WHERE is_picked) AS pick) picked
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
    END IF;
    result.definition_id := (pick.definition).id;
    result.search := _pgdyno.search_of(pick.definition, (pick.search).search_value);
    result.session_search := _pgdyno.session_search(pick.definition, (pick.search).search_value);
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
