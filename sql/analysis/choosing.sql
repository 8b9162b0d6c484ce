-- Which candidate is picked, from trials or from a forecast alike. docs/method.md explains the rules.

CREATE OR REPLACE FUNCTION _pgdyno.margin_between(p_a _pgdyno.standing, p_b _pgdyno.standing) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_a.build = p_b.build THEN 0 ELSE sqrt(p_a.error ^ 2 + p_b.error ^ 2) END
$$;

-- The best of many equal builds looks faster by chance, so the margin grows with the number of comparisons: of
-- each build with one, or with p_all_pairs with each other. The factor is close to Dunnett's and Tukey's at 5%.
CREATE OR REPLACE FUNCTION _pgdyno.multiplicity(p_standings _pgdyno.standing[], p_all_pairs boolean DEFAULT false)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT sqrt(0.7 + 0.44 * ln(greatest(1, (builds - 1) * CASE WHEN p_all_pairs THEN builds ELSE 1 END)))
    FROM (SELECT count(DISTINCT build) AS builds FROM unnest(p_standings)) counted
$$;

CREATE OR REPLACE FUNCTION _pgdyno.is_surely_faster(
    p_a _pgdyno.standing, p_b _pgdyno.standing, p_tolerance float8, p_multiplicity float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (least(p_a.rounds, p_b.rounds) >= 2
            AND p_b.gap - p_a.gap - p_multiplicity * _pgdyno.margin_between(p_a, p_b) > p_tolerance) IS TRUE
$$;

-- The preferred one of those within the tolerance of the fastest.
CREATE OR REPLACE FUNCTION _pgdyno.best_of(p_standings _pgdyno.standing[], p_tolerance float8) RETURNS _pgdyno.standing
LANGUAGE sql IMMUTABLE AS $$
    SELECT * FROM unnest(p_standings)
    WHERE gap <= (SELECT min(gap) FROM unnest(p_standings)) + p_tolerance
    ORDER BY preference LIMIT 1
$$;

-- The grounds for a pick:
--   keep           nothing is surely faster than the current setting
--   faster         the pick is
--   by_set         the current setting gets the fixed workers only by ALTER TABLE, and is not surely faster
--   needed         the build fails at the current setting
-- and where the current setting has no time:
--   best_tried     some candidate is surely slower than the pick, or has failed
--   too_small      so too, but on a real table, and the pick has less memory than the current setting
--   no_difference  none is. The pick is the nearest to the current setting
--   would_spill    none is, but the pick fits in memory and the current setting would not
--   only           there is no other candidate
CREATE OR REPLACE FUNCTION _pgdyno.choose(p_subject _pgdyno.subject, p_standings _pgdyno.standing[], p_scale float8)
RETURNS _pgdyno.choice LANGUAGE plpgsql STABLE AS $$
DECLARE
    tolerance    float8 := _pgdyno.log_tolerance(p_subject.id);
    multiplicity float8 := _pgdyno.multiplicity(p_standings);
    sweep        _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = p_subject.sweep_id);
    current_kb   bigint := _pgdyno.current_memory_kb(sweep);
    candidates   _pgdyno.candidate[] := ARRAY(SELECT c FROM _pgdyno.candidate c WHERE c.subject_id = p_subject.id);
    baseline     _pgdyno.candidate := (SELECT c FROM unnest(candidates) c WHERE c.baseline LIMIT 1);
    current      _pgdyno.standing := (SELECT s FROM unnest(p_standings) s WHERE s.candidate_id = baseline.id);
    eligible     _pgdyno.standing[];
    pick         _pgdyno.standing;
    pick_kb      bigint;
    choice       _pgdyno.choice;
BEGIN
    eligible := ARRAY(
        SELECT standing FROM unnest(p_standings) standing
        WHERE NOT standing.needs_option
           OR NOT EXISTS (SELECT FROM unnest(p_standings) plain
                          WHERE NOT plain.needs_option
                            AND NOT _pgdyno.is_surely_faster(standing, plain, tolerance, multiplicity)));
    IF cardinality(eligible) = 0 THEN
        RETURN choice;
    END IF;

    IF current.candidate_id IS NOT NULL THEN
        pick := _pgdyno.best_of(ARRAY(SELECT standing FROM unnest(eligible) standing
                                      WHERE _pgdyno.is_surely_faster(standing, current, tolerance, multiplicity)),
                                tolerance);
        choice.ground := 'faster';
        IF pick.candidate_id IS NULL AND current.candidate_id IN (SELECT candidate_id FROM unnest(eligible)) THEN
            pick := current;
            choice.ground := 'keep';
        ELSIF pick.candidate_id IS NULL THEN
            pick := _pgdyno.best_of(eligible, tolerance);
            choice.ground := 'by_set';
        END IF;
    ELSE
        pick := _pgdyno.best_of(eligible, tolerance);
        SELECT c.memory_kb INTO pick_kb FROM unnest(candidates) c WHERE c.id = pick.candidate_id;
        IF baseline.state IN ('failed', 'set_aside') OR current_kb < p_subject.least_kb THEN
            choice.ground := 'needed';
        ELSIF cardinality(candidates) = 1 THEN
            choice.ground := 'only';
        ELSIF EXISTS (SELECT FROM unnest(candidates) c WHERE c.state IN ('failed', 'set_aside'))
           OR EXISTS (SELECT FROM unnest(eligible) fast, unnest(p_standings) slow,
                                  _pgdyno.multiplicity(p_standings, true) all_pairs
                      WHERE _pgdyno.is_surely_faster(fast, slow, tolerance, all_pairs)) THEN
            -- Less memory than now is advised only where more was seen to be worse.
            choice.ground := CASE
                WHEN _pgdyno.is_rehearsal(sweep) AND pick_kb < current_kb AND NOT EXISTS (
                    SELECT FROM unnest(candidates) c LEFT JOIN unnest(p_standings) larger ON larger.candidate_id = c.id
                    WHERE c.memory_kb > pick_kb
                      AND (c.state IN ('failed', 'set_aside')
                           OR _pgdyno.is_surely_faster(pick, larger, tolerance, multiplicity)))
                THEN 'too_small' ELSE 'best_tried' END;
        ELSE
            SELECT * INTO pick FROM unnest(eligible) ORDER BY preference LIMIT 1;
            choice.ground := CASE
                WHEN p_subject.needed_kb * p_scale BETWEEN current_kb AND (
                    SELECT c.memory_kb FROM unnest(candidates) c WHERE c.id = pick.candidate_id)
                THEN 'would_spill' ELSE 'no_difference' END;
        END IF;
    END IF;

    choice.pick := pick.candidate_id;
    -- A rival is preferred and perhaps fast enough, or perhaps faster by more than the tolerance.
    SELECT array_agg(other.candidate_id ORDER BY other.preference) INTO choice.rivals
    FROM unnest(p_standings) other, _pgdyno.margin_between(other, pick) margin
    WHERE other.build = other.candidate_id AND other.build <> pick.build AND NOT other.is_dropped
      AND (CASE WHEN other.preference < pick.preference THEN other.gap - pick.gap - margin > tolerance
                ELSE pick.gap - other.gap + margin <= tolerance END) IS NOT TRUE;
    choice.has_slower := choice.ground NOT IN ('no_difference', 'would_spill') AND EXISTS (
        SELECT FROM unnest(p_standings) other WHERE _pgdyno.is_surely_faster(pick, other, tolerance, multiplicity));
    RETURN choice;
END $$;

-- The settings stay as they are though they were no candidate, and the pick's figures stand in for theirs.
CREATE OR REPLACE FUNCTION _pgdyno.only_lends_figures(p_ground text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_ground IN ('no_difference', 'too_small') $$;

-- Whether the advice is to change nothing that the sweep did not fix.
CREATE OR REPLACE FUNCTION _pgdyno.keeps_settings(p_ground text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_ground = 'keep' OR _pgdyno.only_lends_figures(p_ground) $$;

-- The choice by trials, and how sure it is. It is settled when more rounds would not change it.
CREATE OR REPLACE FUNCTION _pgdyno.judge(p_subject_id bigint,
    OUT standings _pgdyno.standing[], OUT choice _pgdyno.choice, OUT verdict text, OUT settled boolean,
    OUT untried int, OUT rounds int, OUT margin float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    clear_after constant int := 5;
    subject    _pgdyno.subject := (SELECT j FROM _pgdyno.subject j WHERE j.id = p_subject_id);
    tolerance  float8 := _pgdyno.log_tolerance(p_subject_id);
    pick       _pgdyno.standing;
    widest_gap float8;
    one_failed boolean;
BEGIN
    standings := _pgdyno.measured_standings(p_subject_id);
    choice := _pgdyno.choose(subject, standings, 1);
    SELECT * INTO pick FROM unnest(standings) s WHERE s.candidate_id = choice.pick;
    rounds := pick.rounds;
    SELECT max(s.gap), max(_pgdyno.margin_between(s, pick)) FILTER (WHERE NOT s.is_dropped)
    INTO widest_gap, margin FROM unnest(standings) s;
    SELECT count(*) FILTER (WHERE c.state IN ('active', 'dropped')) - cardinality(standings),
           bool_or(c.state IN ('failed', 'set_aside'))
    INTO untried, one_failed FROM _pgdyno.candidate c WHERE c.subject_id = p_subject_id;

    verdict := CASE
        WHEN choice.pick IS NULL THEN NULL
        WHEN cardinality(standings) = 1 AND untried = 0 AND NOT one_failed THEN 'no_difference'
        WHEN rounds < clear_after OR untried > 0 THEN 'provisional'
        WHEN widest_gap <= tolerance AND margin <= tolerance AND NOT one_failed THEN 'no_difference'
        WHEN choice.rivals IS NOT NULL THEN 'provisional'
        WHEN choice.has_slower OR one_failed THEN 'clear'
        ELSE 'no_difference' END;
    settled := verdict <> 'provisional' AND choice.rivals IS NULL AND rounds >= clear_after;
END $$;
