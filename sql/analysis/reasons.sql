-- The words and the statements of a recommendation.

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

-- The share of the current setting's time that the pick saves, and whether that is more than noise.
CREATE OR REPLACE FUNCTION _pgdyno.gain(p_subject_id bigint, p_pick bigint, OUT share float8, OUT shown boolean, OUT same_build boolean, OUT over _pgdyno.candidate)
LANGUAGE sql STABLE AS $$
    WITH standing AS MATERIALIZED (SELECT * FROM _pgdyno.standings(p_subject_id))
    SELECT 1 - exp(p.gap - b.gap), abs(b.gap - p.gap) > _pgdyno.margin(p.noise, p.freedom, p.n, b.n), b.build = p.build, c
    FROM _pgdyno.candidate c JOIN standing b ON b.candidate_id = c.id, standing p
    WHERE c.baseline AND p.candidate_id = p_pick
$$;

-- The first four by name; NULL for none.
CREATE OR REPLACE FUNCTION _pgdyno.list_candidates(p_ids bigint[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(CASE WHEN c.label LIKE '%,%' THEN '(' || c.label || ')' ELSE c.label END, ', ' ORDER BY r.place)
           || CASE WHEN cardinality(p_ids) > 4 THEN format(' and %s more', cardinality(p_ids) - 4) ELSE '' END
    FROM unnest(p_ids[:4]) WITH ORDINALITY r (id, place) JOIN _pgdyno.candidate c ON c.id = r.id
$$;

CREATE OR REPLACE FUNCTION _pgdyno.doubt(p_subject_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN j.untried > 0 THEN format('%s had no trial', _pgdyno.plural(j.untried, 'candidate'))
        WHEN j.rivals IS NOT NULL AND j.rounds >= 3
            THEN format('after %s rounds the noise leaves room for %s', j.rounds, _pgdyno.list_candidates(j.rivals))
        WHEN j.rounds < 5 THEN format('a clear verdict takes five rounds, not %s', j.rounds)
        ELSE 'no candidate is surely slower' END
    FROM _pgdyno.judge(p_subject_id) j WHERE j.verdict = 'provisional'
$$;

CREATE OR REPLACE FUNCTION _pgdyno.reason(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_pick _pgdyno.candidate, p_verdict text)
RETURNS text LANGUAGE sql STABLE AS $$
    WITH standing AS MATERIALIZED (SELECT * FROM _pgdyno.standings(p_subject.id))
    SELECT concat_ws('; ',
        CASE WHEN (SELECT count(*) FROM standing) = 1 THEN format('%s is the only candidate with a time', p_pick.label)
             WHEN (SELECT count(DISTINCT build) FROM standing) = 1 THEN format('All candidates%s do the same build, and %s is the cheapest', CASE WHEN failed.labels IS NOT NULL THEN ' that worked' END, p_pick.label)
             WHEN p_verdict = 'no_difference' THEN format('All candidates are within %s%% of each other, and %s is the cheapest', p_sweep.tolerance, p_pick.label)
             WHEN twins > 1 THEN format('%s is the cheapest of %s candidates that do the same build and together are %s', p_pick.label, twins,
                                        CASE WHEN p.gap = 0 THEN 'the fastest' ELSE format('within %s%% of the fastest', p_sweep.tolerance) END)
             WHEN p.gap = 0 THEN format('%s is the fastest', p_pick.label)
             ELSE format('%s is the cheapest within %s%% of the fastest', p_pick.label, p_sweep.tolerance) END
            || coalesce(' (' || _pgdyno.nature(p_subject, p_pick.id) || ')', ''),
        CASE WHEN p_pick.baseline THEN 'that is the server''s current value'
             WHEN g.same_build THEN format('the current %s does the same build', (g.over).label)
             WHEN g.shown AND g.share > 0 THEN format('it saves %s of the time at the current %s', _pgdyno.percent(g.share), (g.over).label)
             WHEN g.shown THEN format('it takes %s longer than the current %s', _pgdyno.percent(-g.share), (g.over).label)
             WHEN g.share IS NOT NULL THEN format('it cannot be told apart from the current %s', (g.over).label) END,
        -- The best of the cheaper ones shows what the pick buys.
        (SELECT format('%s takes %s longer', c.label, _pgdyno.percent(exp(s.gap - p.gap) - 1))
                || coalesce(' (' || _pgdyno.nature(p_subject, c.id) || ')', '')
         FROM standing s JOIN _pgdyno.candidate c ON c.id = s.candidate_id WHERE s.cost < p.cost ORDER BY s.gap LIMIT 1),
        'no index came of ' || failed.labels,
        _pgdyno.doubt(p_subject.id)) || '.'
    FROM standing p, _pgdyno.gain(p_subject.id, p_pick.id) g, LATERAL (SELECT count(*) FROM standing s WHERE s.build = p.build) t (twins),
         _pgdyno.list_candidates(ARRAY(SELECT c.id FROM _pgdyno.candidate c
                                       WHERE c.subject_id = p_subject.id AND c.state IN ('failed', 'set_aside') ORDER BY c.id)) failed (labels)
    WHERE p.candidate_id = p_pick.id
$$;

-- Where the real table would get fewer workers than the scratch table did, it needs the option too.
CREATE OR REPLACE FUNCTION _pgdyno.statements(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_pick _pgdyno.candidate, p_launched int)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws(E';\n',
        (SELECT string_agg(_pgdyno.set_statement(s.key, s.value), E';\n' ORDER BY s.key) FROM jsonb_each_text(p_pick.settings) s),
        string_agg(_pgdyno.workers_statement(l.source, p_pick.workers), E';\n'),
        p_subject.statement,
        string_agg(_pgdyno.workers_statement(l.source, l.parallel_workers), E';\n')) || ';'
    FROM _pgdyno.dataset d, _pgdyno.leaves(d) l
    WHERE d.id = p_subject.dataset_id AND p_pick.workers > 0
      AND _pgdyno.natural_workers(p_sweep.server, p_subject.method, l.heap_bytes, l.parallel_workers, p_pick.memory_kb, p_pick.workers) < p_launched
$$;
