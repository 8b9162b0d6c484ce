-- Which candidate is picked, from trials or from a forecast alike. docs/method.md explains the rules.

CREATE FUNCTION _pgdyno.margin_between(p_a _pgdyno.standing, p_b _pgdyno.standing) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_a.twin = p_b.twin THEN 0 ELSE sqrt(p_a.error ^ 2 + p_b.error ^ 2) END
$$;

-- The best of many equal builds looks faster by chance, so the margin grows with the number of comparisons: of
-- each build with one, or with p_all_pairs with each other. The factor is close to Dunnett's and Tukey's at 5%.
CREATE FUNCTION _pgdyno.multiplicity(p_standings _pgdyno.standing[], p_all_pairs boolean DEFAULT false)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT sqrt(0.7 + 0.44 * ln(greatest(1, (builds - 1) * CASE WHEN p_all_pairs THEN builds ELSE 1 END)))
    FROM (SELECT count(DISTINCT twin) AS builds FROM unnest(p_standings)) counted
$$;

CREATE FUNCTION _pgdyno.is_surely_faster(
    p_a _pgdyno.standing, p_b _pgdyno.standing, p_tolerance float8, p_multiplicity float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (least(p_a.rounds, p_b.rounds) >= 2
            AND p_b.gap - p_a.gap - p_multiplicity * _pgdyno.margin_between(p_a, p_b) > p_tolerance) IS TRUE
$$;

-- The preferred one of those within the tolerance of the fastest.
CREATE FUNCTION _pgdyno.best_of(p_standings _pgdyno.standing[], p_tolerance float8) RETURNS _pgdyno.standing
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT standing FROM unnest(p_standings) standing
            WHERE gap <= (SELECT min(gap) FROM unnest(p_standings)) + p_tolerance
            ORDER BY preference LIMIT 1);
END $$;

-- One whose workers need ALTER TABLE counts only if it is surely faster than all that SET can reach.
CREATE FUNCTION _pgdyno.eligible(p_standings _pgdyno.standing[], p_tolerance float8) RETURNS _pgdyno.standing[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    multiplicity float8 := _pgdyno.multiplicity(p_standings);
BEGIN
    RETURN ARRAY(
        SELECT standing FROM unnest(p_standings) standing
        WHERE NOT standing.needs_option
           OR NOT EXISTS (SELECT FROM unnest(p_standings) plain
                          WHERE NOT plain.needs_option
                            AND NOT _pgdyno.is_surely_faster(standing, plain, p_tolerance, multiplicity)));
END $$;

-- Where the current setting has a time, the grounds for a pick are:
--   faster   it is surely faster than the current setting
--   keep     nothing is
--   by_set   nothing is, but the current setting gets the fixed workers only by ALTER TABLE
CREATE FUNCTION _pgdyno.choose_against(p_current _pgdyno.standing, p_standings _pgdyno.standing[], p_tolerance float8,
    OUT pick bigint, OUT ground text)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    eligible     _pgdyno.standing[] := _pgdyno.eligible(p_standings, p_tolerance);
    multiplicity float8 := _pgdyno.multiplicity(p_standings);
    faster       _pgdyno.standing[] := ARRAY(
        SELECT standing FROM unnest(eligible) standing
        WHERE _pgdyno.is_surely_faster(standing, p_current, p_tolerance, multiplicity));
BEGIN
    IF cardinality(faster) > 0 THEN
        pick := (_pgdyno.best_of(faster, p_tolerance)).candidate_id;
        ground := 'faster';
    ELSIF p_current.candidate_id IN (SELECT candidate_id FROM unnest(eligible)) THEN
        pick := p_current.candidate_id;
        ground := 'keep';
    ELSE
        pick := (_pgdyno.best_of(eligible, p_tolerance)).candidate_id;
        ground := 'by_set';
    END IF;
END $$;

-- Where the current setting has no time, they are:
--   needed         the build fails at the current setting
--   only           there is no other candidate
--   best_tried     some candidate is surely slower than the pick, or has failed
--   too_small      so too, but on a real table the pick has less memory than now, and more was not seen to be worse
--   would_spill    none is slower, but the pick fits in memory and the current setting would not
--   no_difference  none is slower. The pick is the nearest to the current setting
CREATE FUNCTION _pgdyno.choose_alone(p_series _pgdyno.series, p_standings _pgdyno.standing[], p_scale float8,
    OUT pick bigint, OUT ground text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sweep      _pgdyno.sweep := _pgdyno.sweep_of_subject(p_series.subject_id);
    asked      _pgdyno.definition := _pgdyno.definition_of_candidate((p_standings[1]).candidate_id);
    tolerance  float8 := _pgdyno.log_tolerance(sweep);
    current_kb bigint := _pgdyno.current_memory_kb(sweep);
    candidates _pgdyno.candidate[] := ARRAY(SELECT each FROM _pgdyno.candidates_of(p_series, asked.id) each);
    eligible   _pgdyno.standing[] := _pgdyno.eligible(p_standings, tolerance);
    best       _pgdyno.standing := _pgdyno.best_of(eligible, tolerance);
    best_kb    bigint := (_pgdyno.get_candidate(best.candidate_id)).memory_kb;
BEGIN
    pick := best.candidate_id;
    IF current_kb < asked.least_kb
       OR EXISTS (SELECT FROM unnest(candidates) tried WHERE tried.baseline AND _pgdyno.has_failed(tried)) THEN
        ground := 'needed';
    ELSIF cardinality(candidates) = 1 THEN
        ground := 'only';
    ELSIF NOT EXISTS (SELECT FROM unnest(candidates) tried WHERE _pgdyno.has_failed(tried))
      AND NOT EXISTS (SELECT FROM unnest(eligible) fast, unnest(p_standings) slow,
                                  _pgdyno.multiplicity(p_standings, true) all_pairs
                      WHERE _pgdyno.is_surely_faster(fast, slow, tolerance, all_pairs)) THEN
        pick := (SELECT candidate_id FROM unnest(eligible) ORDER BY preference LIMIT 1);
        ground := CASE WHEN asked.needed_kb * p_scale BETWEEN current_kb AND (_pgdyno.get_candidate(pick)).memory_kb
                       THEN 'would_spill' ELSE 'no_difference' END;
    ELSIF _pgdyno.is_copy(_pgdyno.get_dataset(p_series.dataset_id)) AND best_kb < current_kb AND NOT EXISTS (
        SELECT FROM _pgdyno.multiplicity(p_standings) multiplicity,
                    unnest(candidates) larger LEFT JOIN unnest(p_standings) timed ON timed.candidate_id = larger.id
        WHERE larger.memory_kb > best_kb
          AND (_pgdyno.has_failed(larger) OR _pgdyno.is_surely_faster(best, timed, tolerance, multiplicity))) THEN
        ground := 'too_small';
    ELSE
        ground := 'best_tried';
    END IF;
END $$;

-- The settings stay as they are though they were no candidate, and the pick's figures stand in for theirs.
CREATE FUNCTION _pgdyno.only_lends_figures(p_ground text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_ground IN ('no_difference', 'too_small') $$;

-- Whether the advice is to change nothing that the sweep did not fix.
CREATE FUNCTION _pgdyno.keeps_settings(p_ground text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_ground = 'keep' OR _pgdyno.only_lends_figures(p_ground) $$;

-- Among the candidates of one definition, for a table of p_scale times the series' size.
CREATE FUNCTION _pgdyno.choose(p_series _pgdyno.series, p_standings _pgdyno.standing[], p_scale float8)
RETURNS _pgdyno.choice LANGUAGE plpgsql STABLE AS $$
DECLARE
    tolerance    float8 := _pgdyno.log_tolerance(_pgdyno.sweep_of_subject(p_series.subject_id));
    multiplicity float8 := _pgdyno.multiplicity(p_standings);
    current      _pgdyno.standing := (SELECT standing FROM unnest(p_standings) standing
                                      JOIN _pgdyno.candidate ON candidate.id = standing.candidate_id
                                      WHERE candidate.baseline ORDER BY candidate.id LIMIT 1);
    picked       _pgdyno.standing;
    choice       _pgdyno.choice;
BEGIN
    IF coalesce(cardinality(p_standings), 0) = 0 THEN
        RETURN choice;
    ELSIF current.candidate_id IS NULL THEN
        SELECT * INTO choice.pick, choice.ground FROM _pgdyno.choose_alone(p_series, p_standings, p_scale);
    ELSE
        SELECT * INTO choice.pick, choice.ground FROM _pgdyno.choose_against(current, p_standings, tolerance);
    END IF;

    SELECT * INTO picked FROM unnest(p_standings) WHERE candidate_id = choice.pick;
    -- A rival is preferred and perhaps fast enough, or perhaps faster by more than the tolerance.
    SELECT array_agg(other.candidate_id ORDER BY other.preference) INTO choice.rivals
    FROM unnest(p_standings) other, _pgdyno.margin_between(other, picked) margin
    WHERE other.twin = other.candidate_id AND other.twin <> picked.twin AND NOT other.is_dropped
      AND (CASE WHEN other.preference < picked.preference THEN other.gap - picked.gap - margin > tolerance
                ELSE picked.gap - other.gap + margin <= tolerance END) IS NOT TRUE;
    choice.has_slower := choice.ground NOT IN ('no_difference', 'would_spill') AND EXISTS (
        SELECT FROM unnest(p_standings) other WHERE _pgdyno.is_surely_faster(picked, other, tolerance, multiplicity));
    RETURN choice;
END $$;

CREATE FUNCTION _pgdyno.judge(p_series _pgdyno.series, p_definition_id bigint) RETURNS _pgdyno.judgement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clear_after constant int := 5;
    tolerance  float8 := _pgdyno.log_tolerance(_pgdyno.sweep_of_subject(p_series.subject_id));
    standings  _pgdyno.standing[] := ARRAY(
        SELECT standing FROM _pgdyno.standings(p_series.id)
        WHERE (standing).candidate_id IN (SELECT id FROM _pgdyno.candidates_of(p_series, p_definition_id)));
    choice     _pgdyno.choice := _pgdyno.choose(p_series, standings, 1);
    picked     _pgdyno.standing := (SELECT standing FROM unnest(standings) standing WHERE candidate_id = choice.pick);
    widest_gap float8;
    one_failed boolean;
    judged     _pgdyno.judgement;
BEGIN
    judged.standings := standings;
    judged.choice := choice;
    judged.rounds := picked.rounds;
    SELECT max(other.gap) - min(other.gap),
           max(_pgdyno.margin_between(other, picked)) FILTER (WHERE NOT other.is_dropped)
    INTO widest_gap, judged.margin FROM unnest(standings) other;
    SELECT count(*) FILTER (WHERE state IN ('active', 'dropped')) - cardinality(standings),
           bool_or(_pgdyno.has_failed(candidate))
    INTO judged.untried, one_failed FROM _pgdyno.candidates_of(p_series, p_definition_id) candidate;

    judged.verdict := CASE
        WHEN choice.pick IS NULL THEN NULL
        WHEN cardinality(standings) = 1 AND judged.untried = 0 AND NOT one_failed THEN 'no_difference'
        WHEN judged.rounds < clear_after OR judged.untried > 0 THEN 'provisional'
        WHEN widest_gap <= tolerance AND judged.margin <= tolerance AND NOT one_failed THEN 'no_difference'
        WHEN choice.rivals IS NOT NULL THEN 'provisional'
        WHEN choice.has_slower OR one_failed THEN 'clear'
        ELSE 'no_difference' END;
    judged.is_settled := judged.verdict <> 'provisional' AND choice.rivals IS NULL AND judged.rounds >= clear_after;
    RETURN judged;
END $$;
