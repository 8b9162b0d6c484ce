-- The words of a recommendation.

-- What a candidate's builds did, as far as the evidence goes: 'spills 12 runs, merged in 1 pass'.
CREATE FUNCTION _pgdyno.nature(p_candidate _pgdyno.candidate) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(concat_ws(', ',
        CASE WHEN graph_full_at IS NOT NULL THEN format('the graph stops fitting after %s rows', graph_full_at)
             WHEN _pgdyno.family_of(_pgdyno.get_definition(p_candidate.definition_id)) = 'graph'
                 THEN 'the graph fits in memory'
             WHEN spilled THEN format('the sort spills %s and merges them in %s',
                                      _pgdyno.plural(sort_runs, 'run'), _pgdyno.plural(merge_passes, 'pass'))
             WHEN NOT spilled AND sort_runs IS NOT NULL THEN 'the sort fits in memory' END,
        CASE WHEN workers_launched > 0 THEN _pgdyno.plural(workers_launched, 'worker') || ' launched' END), '')
    FROM _pgdyno.summaries(p_candidate.series_id) WHERE candidate_id = p_candidate.id
$$;

-- ' (the sort fits in memory)', or nothing.
CREATE FUNCTION _pgdyno.aside_on_nature(p_standing _pgdyno.standing) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(' (' || coalesce(p_standing.nature, _pgdyno.nature(_pgdyno.get_candidate(p_standing.candidate_id)))
                  || ')')
$$;

-- The first four by name; NULL for none.
CREATE FUNCTION _pgdyno.list_candidates(p_ids bigint[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(CASE WHEN label LIKE '%,%' THEN '(' || label || ')' ELSE label END, ', ' ORDER BY place)
           || CASE WHEN cardinality(p_ids) > 4 THEN format(' and %s more', cardinality(p_ids) - 4) ELSE '' END
    FROM unnest(p_ids[:4]) WITH ORDINALITY listed (id, place) JOIN _pgdyno.candidate USING (id)
$$;

CREATE FUNCTION _pgdyno.how_much_longer(p_ratio float8) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_ratio < 1.95 THEN _pgdyno.percent(p_ratio - 1) || ' longer'
                WHEN p_ratio < 2.05 THEN 'twice as long'
                ELSE trim_scale(round(p_ratio::numeric, 1)) || ' times as long' END
$$;

-- The share of the current setting's time that the pick saves; NULL if that setting has no time.
CREATE FUNCTION _pgdyno.gain(p_standings _pgdyno.standing[], p_pick bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT 1 - exp(pick.gap - current.gap)
    FROM unnest(p_standings) pick, unnest(p_standings) current
    JOIN _pgdyno.candidate ON candidate.id = current.candidate_id
    WHERE pick.candidate_id = p_pick AND candidate.baseline
$$;

-- With less memory than the pick and with more, the nearest candidate that is surely a fifth slower.
CREATE FUNCTION _pgdyno.cliffs(p_sweep _pgdyno.sweep, p_standings _pgdyno.standing[], p_pick bigint)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT string_agg(words, ' ' ORDER BY has_more)
    FROM (
        SELECT DISTINCT ON (has_more) slow.memory_kb > picked.memory_kb AS has_more,
               format('%s would take %s%s.', slow.label, _pgdyno.how_much_longer(exp(other.gap - pick.gap)),
                      _pgdyno.aside_on_nature(other)) AS words
        FROM unnest(p_standings) pick JOIN _pgdyno.candidate picked ON picked.id = pick.candidate_id,
             unnest(p_standings) other JOIN _pgdyno.candidate slow ON slow.id = other.candidate_id,
             _pgdyno.log_tolerance(p_sweep) tolerance,
             _pgdyno.multiplicity(p_standings) multiplicity
        WHERE pick.candidate_id = p_pick AND NOT slow.baseline AND other.gap - pick.gap >= ln(1.2)
          AND _pgdyno.is_surely_faster(pick, other, tolerance, multiplicity)
        ORDER BY has_more, slow.workers IS DISTINCT FROM picked.workers,
                 abs(ln(slow.memory_kb::float8 / picked.memory_kb)), other.gap DESC) cliff
$$;

-- What to do and why, then the cliffs and the failures.
CREATE FUNCTION _pgdyno.reason(p_series _pgdyno.series, p_standings _pgdyno.standing[], p_choice _pgdyno.choice)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.sweep_of_subject(p_series.subject_id);
    pick    _pgdyno.standing := (SELECT standing FROM unnest(p_standings) standing WHERE candidate_id = p_choice.pick);
    picked  text := (_pgdyno.get_candidate(p_choice.pick)).label || _pgdyno.aside_on_nature(pick);
    built   bigint := (_pgdyno.get_candidate(p_choice.pick)).definition_id;
    current text := coalesce((SELECT label FROM _pgdyno.candidates_of(p_series, built) WHERE baseline
                              ORDER BY id LIMIT 1),
                             _pgdyno.show_quantity(_pgdyno.current_memory_kb(sweep), 'kB'));
    failed  bigint[] := ARRAY(SELECT id FROM _pgdyno.candidates_of(p_series, built) candidate
                              WHERE _pgdyno.has_failed(candidate) AND NOT baseline ORDER BY id);
    advice  text;
BEGIN
    advice := CASE p_choice.ground
        WHEN 'keep' THEN 'Keep your settings: ' || CASE
            WHEN sweep.vary IS NULL AND (SELECT count(*) FROM _pgdyno.candidates_of(p_series, built)) = 1
                THEN format('pgdyno knows no gain over the current %s, and tried no other.', picked)
            WHEN cardinality(p_standings) = 1 THEN format('only the current %s has a time.', picked)
            WHEN pick.twin = ALL (SELECT twin FROM unnest(p_standings))
                THEN format('every candidate does the same build as the current %s.', picked)
            ELSE format('nothing is surely more than %s%% faster than the current %s.', sweep.tolerance, picked) END
        WHEN 'faster' THEN format('Use %s: it saves %s of the time at the current %s.',
                                  picked, _pgdyno.percent(_pgdyno.gain(p_standings, p_choice.pick)), current)
        WHEN 'by_set' THEN format('Use %s: unlike the current %s, it gets the workers without ALTER TABLE.',
                                  picked, current)
        WHEN 'needed' THEN format('Use %s: the build fails at the current %s.', picked, current)
        WHEN 'best_tried' THEN format('Of the candidates, use %s. The current settings were not among them.', picked)
        WHEN 'too_small' THEN format('Keep your settings: the current %s was no candidate, and nothing speaks for '
                                     'less; the figures are for %s.', current, picked)
        WHEN 'no_difference' THEN format('Keep your settings: no difference was measured between the candidates; '
                                         'the current %s was not one, so the figures are for %s.', current, picked)
        WHEN 'would_spill' THEN format('Use %s: no difference was measured, but the current %s, '
                                       'which was no candidate, would spill.', picked, current)
        WHEN 'only' THEN format('%s is the only candidate, so nothing was compared.', picked) END;
    RETURN concat_ws(' ', advice,
                     CASE WHEN pick.needs_option AND NOT _pgdyno.only_lends_figures(p_choice.ground)
                          THEN 'No SET gets it its workers, so the script sets the table''s parallel_workers.' END,
                     CASE WHEN p_choice.has_slower THEN _pgdyno.cliffs(sweep, p_standings, p_choice.pick) END,
                     'The build failed at ' || _pgdyno.list_candidates(failed) || '.');
END $$;

-- '32MB may be faster; 3 rounds cannot tell.' NULL for no rivals.
CREATE FUNCTION _pgdyno.open_question(p_choice _pgdyno.choice, p_evidence text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.list_candidates(p_choice.rivals)
        || CASE WHEN _pgdyno.keeps_settings(p_choice.ground) THEN ' may be faster; ' ELSE ' may be as good; ' END
        || p_evidence || ' cannot tell.'
$$;

-- Half the width of a 90% range, in log seconds. A machine drifts during the trials, and during the real build.
CREATE FUNCTION _pgdyno.drift_margin_90(p_definition_id bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT sqrt(2) * drift FROM _pgdyno.traits((_pgdyno.get_definition(p_definition_id)).method)
$$;

-- The real build is one build on another day, so its range is at least that margin.
CREATE FUNCTION _pgdyno.measured_setups(p_series _pgdyno.series, p_definition_id bigint) RETURNS _pgdyno.setup[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(id, memory_kb, workers_launched, median_seconds,
                         least(low_seconds, median_seconds / drift), greatest(high_seconds, median_seconds * drift),
                         index_bytes + spare_bytes, temp_bytes, wal_bytes)::_pgdyno.setup ORDER BY id)
    FROM _pgdyno.summaries(p_series.id) JOIN _pgdyno.candidate ON id = candidate_id,
         exp(_pgdyno.drift_margin_90(p_definition_id)) drift,
         _pgdyno.spare_bucket_bytes(_pgdyno.get_definition(p_definition_id)) spare_bytes
    WHERE definition_id = p_definition_id AND NOT _pgdyno.has_failed(candidate)
$$;

-- The answer for one definition, with the figures of its pick, which is one of p_setups.
CREATE FUNCTION _pgdyno.answer_from(p_choice _pgdyno.choice, p_standings _pgdyno.standing[], p_setups _pgdyno.setup[])
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    answer _pgdyno.answer;
BEGIN
    answer.pick := p_choice.pick;
    answer.ground := p_choice.ground;
    answer.rivals := p_choice.rivals;
    answer.gain := _pgdyno.gain(p_standings, p_choice.pick);
    answer.setups := p_setups;
    SELECT seconds, low_seconds, high_seconds, workers, index_bytes, temp_bytes, wal_bytes
    INTO answer.seconds, answer.low_seconds, answer.high_seconds, answer.workers,
         answer.index_bytes, answer.temp_bytes, answer.wal_bytes
    FROM unnest(p_setups) WHERE candidate_id = p_choice.pick;
    SELECT max(temp_bytes) INTO answer.current_temp_bytes
    FROM unnest(p_setups) JOIN _pgdyno.candidate ON id = candidate_id WHERE baseline;
    RETURN answer;
END $$;

CREATE FUNCTION _pgdyno.measured_recommendation(p_series _pgdyno.series, p_definition_id bigint)
RETURNS _pgdyno.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    judged _pgdyno.judgement := _pgdyno.judge(p_series, p_definition_id);
    choice _pgdyno.choice := judged.choice;
    advice _pgdyno.answer;
BEGIN
    IF choice.pick IS NULL THEN
        RETURN advice;
    END IF;
    advice := _pgdyno.answer_from(choice, judged.standings, _pgdyno.measured_setups(p_series, p_definition_id));
    advice.verdict := judged.verdict;
    advice.reason := concat_ws(' ', _pgdyno.reason(p_series, judged.standings, choice), CASE
        WHEN judged.verdict <> 'provisional' THEN NULL
        WHEN judged.untried > 0 THEN format('%s had no trial.', _pgdyno.plural(judged.untried, 'candidate'))
        WHEN judged.rounds >= 3 AND choice.rivals IS NOT NULL
            THEN _pgdyno.open_question(choice, judged.rounds || ' rounds')
        ELSE format('A clear verdict takes five rounds, not %s.', judged.rounds) END);
    RETURN advice;
END $$;
