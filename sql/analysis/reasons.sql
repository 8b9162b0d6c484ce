-- The words of a recommendation.

-- What a candidate's builds did, as far as the evidence goes: 'spills 12 runs, merged in 1 pass'.
CREATE OR REPLACE FUNCTION _pgdyno.nature(p_subject _pgdyno.subject, p_candidate_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(concat_ws(', ',
        CASE WHEN m.graph_full_at IS NOT NULL THEN format('the graph stops fitting after %s rows', m.graph_full_at)
             WHEN p_subject.method = 'hnsw' THEN 'the graph fits in memory'
             WHEN m.spilled THEN format('the sort spills %s and merges them in %s', _pgdyno.plural(m.sort_runs, 'run'), _pgdyno.plural(m.merge_passes, 'pass'))
             WHEN NOT m.spilled AND m.sort_runs IS NOT NULL THEN 'the sort fits in memory' END,
        CASE WHEN m.workers_launched > 0 THEN _pgdyno.plural(m.workers_launched, 'worker') || ' launched' END), '')
    FROM _pgdyno.summaries(p_subject.id) m WHERE m.candidate_id = p_candidate_id
$$;

-- The first four by name; NULL for none.
CREATE OR REPLACE FUNCTION _pgdyno.list_candidates(p_ids bigint[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(CASE WHEN c.label LIKE '%,%' THEN '(' || c.label || ')' ELSE c.label END, ', ' ORDER BY r.place)
           || CASE WHEN cardinality(p_ids) > 4 THEN format(' and %s more', cardinality(p_ids) - 4) ELSE '' END
    FROM unnest(p_ids[:4]) WITH ORDINALITY r (id, place) JOIN _pgdyno.candidate c ON c.id = r.id
$$;

-- '96MB (the sort fits in memory)'
CREATE OR REPLACE FUNCTION _pgdyno.label_with_nature(p_subject _pgdyno.subject, p_standing _pgdyno.standing)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT candidate.label
        || coalesce(' (' || coalesce(p_standing.nature, _pgdyno.nature(p_subject, candidate.id)) || ')', '')
    FROM _pgdyno.candidate WHERE candidate.id = p_standing.candidate_id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.how_much_longer(p_ratio float8) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_ratio < 1.95 THEN _pgdyno.percent(p_ratio - 1) || ' longer'
                WHEN p_ratio < 2.05 THEN 'twice as long'
                ELSE trim_scale(round(p_ratio::numeric, 1)) || ' times as long' END
$$;

-- The share of the current setting's time that the pick saves; NULL if that setting has no time.
CREATE OR REPLACE FUNCTION _pgdyno.gain(p_standings _pgdyno.standing[], p_pick bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT 1 - exp(pick.gap - current.gap)
    FROM unnest(p_standings) pick, unnest(p_standings) current
    JOIN _pgdyno.candidate ON candidate.id = current.candidate_id
    WHERE pick.candidate_id = p_pick AND candidate.baseline
$$;

-- With less memory than the pick and with more, the nearest candidate that is surely a fifth slower.
CREATE OR REPLACE FUNCTION _pgdyno.cliffs(p_subject _pgdyno.subject, p_standings _pgdyno.standing[], p_pick bigint)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT string_agg(words, ' ' ORDER BY has_more)
    FROM (
        SELECT DISTINCT ON (has_more) slow.memory_kb > picked.memory_kb AS has_more,
               format('%s would take %s%s.', slow.label, _pgdyno.how_much_longer(exp(other.gap - pick.gap)),
                      ' (' || coalesce(other.nature, _pgdyno.nature(p_subject, slow.id)) || ')') AS words
        FROM unnest(p_standings) pick JOIN _pgdyno.candidate picked ON picked.id = pick.candidate_id,
             unnest(p_standings) other JOIN _pgdyno.candidate slow ON slow.id = other.candidate_id,
             _pgdyno.log_tolerance(p_subject.id) tolerance,
             _pgdyno.multiplicity(p_standings) multiplicity
        WHERE pick.candidate_id = p_pick AND NOT slow.baseline AND other.gap - pick.gap >= ln(1.2)
          AND _pgdyno.is_surely_faster(pick, other, tolerance, multiplicity)
        ORDER BY has_more, slow.workers IS DISTINCT FROM picked.workers,
                 abs(ln(slow.memory_kb::float8 / picked.memory_kb)), other.gap DESC) cliff
$$;

-- What to do and why, then the cliffs and the failures.
CREATE OR REPLACE FUNCTION _pgdyno.reason(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_standings _pgdyno.standing[], p_choice _pgdyno.choice)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    pick    _pgdyno.standing := (SELECT s FROM unnest(p_standings) s WHERE s.candidate_id = p_choice.pick);
    picked  text := _pgdyno.label_with_nature(p_subject, pick);
    current text := coalesce((SELECT c.label FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id AND c.baseline
                              ORDER BY c.id LIMIT 1),
                             _pgdyno.show_quantity(_pgdyno.current_memory_kb(p_sweep), 'kB'));
    failed  bigint[] := ARRAY(SELECT c.id FROM _pgdyno.candidate c
                              WHERE c.subject_id = p_subject.id AND c.state IN ('failed', 'set_aside')
                                AND NOT c.baseline ORDER BY c.id);
    advice  text;
BEGIN
    advice := CASE p_choice.ground
        WHEN 'keep' THEN 'Keep your settings: ' || CASE
            WHEN cardinality(p_standings) = 1 THEN format('only the current %s has a time.', picked)
            WHEN pick.build = ALL (SELECT s.build FROM unnest(p_standings) s)
                THEN format('every candidate does the same build as the current %s.', picked)
            ELSE format('nothing is surely more than %s%% faster than the current %s.', p_sweep.tolerance, picked) END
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
                     CASE WHEN p_choice.has_slower THEN _pgdyno.cliffs(p_subject, p_standings, p_choice.pick) END,
                     'The build failed at ' || _pgdyno.list_candidates(failed) || '.');
END $$;

-- '32MB may be faster; 3 rounds cannot tell.' NULL for no rivals.
CREATE OR REPLACE FUNCTION _pgdyno.open_question(p_choice _pgdyno.choice, p_evidence text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.list_candidates(p_choice.rivals)
        || CASE WHEN _pgdyno.keeps_settings(p_choice.ground) THEN ' may be faster; ' ELSE ' may be as good; ' END
        || p_evidence || ' cannot tell.'
$$;

-- The recommendation by trials at full size.
CREATE OR REPLACE FUNCTION _pgdyno.measured_recommendation(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject)
RETURNS _pgdyno.recommendation LANGUAGE sql STABLE AS $$
    SELECT (judged.choice).pick, (judged.choice).ground, judged.verdict,
           concat_ws(' ', _pgdyno.reason(p_sweep, p_subject, judged.standings, judged.choice), CASE
               WHEN judged.verdict <> 'provisional' THEN NULL
               WHEN judged.untried > 0 THEN format('%s had no trial.', _pgdyno.plural(judged.untried, 'candidate'))
               WHEN judged.rounds >= 3 AND (judged.choice).rivals IS NOT NULL
                   THEN _pgdyno.open_question(judged.choice, judged.rounds || ' rounds')
               ELSE format('A clear verdict takes five rounds, not %s.', judged.rounds) END),
           _pgdyno.gain(judged.standings, (judged.choice).pick), (judged.choice).rivals,
           -- The real build is one build on another day, so its range is at least a machine's usual drift.
           summary.median_seconds,
           least(summary.low_seconds, summary.median_seconds / drift),
           greatest(summary.high_seconds, summary.median_seconds * drift),
           summary.workers_launched, summary.index_bytes, summary.temp_bytes, summary.wal_bytes
    FROM _pgdyno.judge(p_subject.id) judged
    JOIN _pgdyno.summaries(p_subject.id) summary ON summary.candidate_id = (judged.choice).pick,
         exp(_pgdyno.model_doubt(p_subject.method, 0, 0)) drift
$$;
