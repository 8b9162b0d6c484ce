-- Which definition is picked. docs/choosing.md explains the rules.

-- Whether a query is as quick as at its best. Times whose rounds overlap count as equal if the work is no more. So do
-- those that differ by less than a round trip to the server, of which a sample gets its share.
CREATE FUNCTION _pgdyno.keeps_up(p_own _pgdyno.lookup, p_best _pgdyno.lookup, p_within float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_own.median_ms <= p_best.median_ms * p_within + greatest(0.005, round_trip_ms * p_own.share)
            OR p_own.median_ms <= p_best.most_ms * p_within AND p_own.buffers <= p_best.buffers * p_within) IS TRUE
    FROM (VALUES (0.05)) constants (round_trip_ms)
$$;

-- Whatever the noise says, a read is as it is today with an index that its plan does not use, or that only stands in
-- for a present one.
CREATE FUNCTION _pgdyno.changes_plan(p_own _pgdyno.lookup, p_today _pgdyno.lookup) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (p_own.used_index OR p_own.present_indexes IS DISTINCT FROM p_today.present_indexes)
       AND NOT (p_own.used_index AND (p_today.buffers <= 1.25 * p_own.buffers) IS NOT FALSE AND EXISTS (
           SELECT FROM _pgdyno.overlaps_of(_pgdyno.get_definition(p_own.definition_id))
           WHERE covers AND _pgdyno.bare_name(name) = ANY (p_today.present_indexes))) IS TRUE
$$;

CREATE FUNCTION _pgdyno.todays_lookups(p_lookups _pgdyno.lookup[]) RETURNS SETOF _pgdyno.lookup
LANGUAGE sql STABLE AS $$
    SELECT * FROM unnest(p_lookups) WHERE _pgdyno.builds_nothing(_pgdyno.get_definition(definition_id))
$$;

-- Nor is a write any quicker with such an index.
CREATE FUNCTION _pgdyno.write_ms(p_own _pgdyno.lookup, p_today _pgdyno.lookup) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT greatest(p_own.median_ms, CASE WHEN NOT _pgdyno.changes_plan(p_own, p_today) THEN p_today.median_ms END)
$$;

-- The definitions with which a query returns fewer rows than today, as only a vector index can make it.
CREATE FUNCTION _pgdyno.lossy_lookups(p_lookups _pgdyno.lookup[])
RETURNS TABLE (definition_id bigint, query int, rows_returned float8, rows_today float8) LANGUAGE sql STABLE AS $$
    SELECT own.definition_id, query, own.rows_returned, today.rows_returned
    FROM unnest(p_lookups) own JOIN _pgdyno.todays_lookups(p_lookups) today USING (query)
    WHERE query > 0 AND NOT own.is_write AND own.used_index AND own.rows_returned < today.rows_returned
      AND _pgdyno.is_approximate(_pgdyno.get_definition(own.definition_id))
$$;

-- A definition serves by its reads. The best is that of the definitions that can be picked. With no read, and no write
-- that uses it, only the cost of an index was asked about.
CREATE FUNCTION _pgdyno.query_costs(p_lookups _pgdyno.lookup[], p_within float8)
RETURNS TABLE (definition_id bigint, costs float8[], serves boolean) LANGUAGE sql STABLE AS $$
    WITH counted AS (
        SELECT own.definition_id, query, own.is_write, _pgdyno.get_definition(own.definition_id) AS definition,
               own.definition_id IN (SELECT definition_id FROM _pgdyno.lossy_lookups(p_lookups)) AS is_lossy,
               CASE WHEN today.query IS NULL OR own.is_write OR _pgdyno.changes_plan(own, today) THEN own
                    ELSE today END AS lookup
        FROM unnest(p_lookups) own LEFT JOIN _pgdyno.todays_lookups(p_lookups) today USING (query))
    SELECT counted.definition_id, array_agg((lookup).median_ms ORDER BY query) FILTER (WHERE NOT is_lossy),
           coalesce(bool_and(NOT is_lossy AND _pgdyno.keeps_up(lookup, best, p_within)) FILTER (WHERE NOT is_write),
                    bool_and(NOT _pgdyno.builds_nothing(definition))
                        OR EXISTS (SELECT FROM unnest(p_lookups) WHERE used_index))
    FROM counted
    JOIN (SELECT DISTINCT ON (query) query, lookup AS best FROM counted
          ORDER BY query, is_lossy, (definition).changes_constraint, (lookup).median_ms) quickest
        USING (query)
    GROUP BY counted.definition_id
$$;

-- Of some definitions, those whose writes take the least time and then write the least WAL. Fewer than three rounds do
-- not show the noise, which is then taken to be a quarter.
CREATE FUNCTION _pgdyno.cheapest_to_write(p_definition_ids bigint[], p_lookups _pgdyno.lookup[], p_within float8)
RETURNS bigint[] LANGUAGE sql STABLE AS $$
    WITH writes AS (
        SELECT own.definition_id, sum(_pgdyno.write_ms(own, today)) AS ms,
               CASE WHEN count(own.wal_bytes) = count(*) THEN sum(own.wal_bytes) END AS wal_bytes,
               greatest(p_within, sum(own.most_ms) / sum(own.median_ms), CASE WHEN min(own.n) < 3 THEN 1.25 END)
                   AS noise
        FROM unnest(p_lookups) own LEFT JOIN _pgdyno.todays_lookups(p_lookups) today USING (query)
        WHERE own.is_write AND own.definition_id = ANY (p_definition_ids) GROUP BY own.definition_id),
    quick AS (SELECT * FROM writes WHERE ms <= (SELECT min(ms) * max(noise) FROM writes))
    SELECT coalesce(array_agg(definition_id), p_definition_ids) FROM quick
    WHERE wal_bytes <= (SELECT min(wal_bytes) * p_within FROM quick) IS NOT FALSE
$$;

-- On a sample the low recall is a bad case, and most tables do better. To rule out even a small shortfall there
-- would cost all of them query time.
CREATE FUNCTION _pgdyno.reaches(p_search _pgdyno.lookup, p_recall float8) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_search.is_short IS NOT TRUE AND p_search.expected_recall >= p_recall
       AND p_search.low_recall >= p_recall - CASE WHEN p_search.share < 1 THEN small_shortfall ELSE 0 END
    FROM (VALUES (0.01)) constants (small_shortfall)
$$;

-- Each kind of scan has its least value that reaches the recall. Of those that read as much, the one that loses no row
-- and keeps the order comes first. An index that the search does not use is no candidate.
CREATE FUNCTION _pgdyno.search_costs(p_lookups _pgdyno.lookup[], p_within float8, p_recall float8)
RETURNS TABLE (definition_id bigint, costs float8[], serves boolean, search _pgdyno.lookup) LANGUAGE sql STABLE AS $$
    WITH by_scan AS (
        SELECT DISTINCT ON (definition_id, iterative_scan) search, reaches
        FROM unnest(p_lookups) search, _pgdyno.get_definition(definition_id) definition,
             LATERAL (SELECT _pgdyno.reaches(search, p_recall)
                             AND (used_index OR _pgdyno.builds_nothing(definition)) AS reaches) judged
        WHERE query = 0
        ORDER BY definition_id, iterative_scan, CASE WHEN reaches THEN search_value END,
                 used_index DESC, is_short, low_recall DESC, search_value),
    chosen AS (
        SELECT DISTINCT ON ((search).definition_id) search, CASE WHEN reaches THEN (search).expected_ms END AS ms
        FROM (SELECT *, min((search).buffers) FILTER (WHERE reaches) OVER (PARTITION BY (search).definition_id) AS least
              FROM by_scan) compared
        ORDER BY (search).definition_id, reaches DESC, CASE WHEN NOT reaches THEN (search).low_recall END DESC,
                 (search).buffers > least * p_within,
                 array_position('{strict_order, relaxed_order, off}', (search).iterative_scan))
    SELECT (search).definition_id, CASE WHEN ms IS NOT NULL THEN ARRAY[ms] END,
           (ms <= p_within * min(ms) OVER ()) IS TRUE, search
    FROM chosen
$$;

-- Each definition that has figures, with all but the verdict on it.
CREATE FUNCTION _pgdyno.candidate_indexes(p_subject_id bigint, p_on_samples boolean)
RETURNS SETOF _pgdyno.candidate_index LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject   _pgdyno.subject := _pgdyno.get_subject(p_subject_id);
    sweep     _pgdyno.sweep := _pgdyno.get_sweep(subject.sweep_id);
    within    float8 := 1 + sweep.tolerance / 100;
    rival     _pgdyno.definition;
    candidate _pgdyno.candidate_index;
    advice    _pgdyno.answer;
    indexes   _pgdyno.candidate_index[] := '{}';
    lookups   _pgdyno.lookup[];
BEGIN
    FOR rival IN SELECT * FROM _pgdyno.definition WHERE subject_id = p_subject_id AND label IS NOT NULL ORDER BY id LOOP
        candidate.definition := rival;
        advice := NULL;
        IF NOT _pgdyno.builds_nothing(rival) THEN
            advice := _pgdyno.settings_advice(rival, p_on_samples);
        ELSE
            advice.seconds := 0;
            advice.index_bytes := 0;
        END IF;
        candidate.advice := advice;
        indexes := indexes || ARRAY(SELECT candidate WHERE advice.seconds IS NOT NULL);
    END LOOP;
    lookups := ARRAY(SELECT lookup FROM _pgdyno.lookups(p_subject_id, p_on_samples) lookup
                     WHERE definition_id IN (SELECT (definition).id FROM unnest(indexes)));

    -- To keep an index that is in use is no smaller than to build it anew.
    IF EXISTS (SELECT FROM _pgdyno.todays_lookups(lookups)
               WHERE _pgdyno.bare_name(_pgdyno.replaced_index(p_subject_id)) = ANY (present_indexes)) THEN
        FOR place IN 1..cardinality(indexes) LOOP
            candidate := indexes[place];
            CONTINUE WHEN NOT _pgdyno.builds_nothing(candidate.definition);
            advice := candidate.advice;
            advice.index_bytes := (SELECT (own.advice).index_bytes FROM unnest(indexes) own
                                   WHERE (own.definition).is_asked);
            candidate.advice := advice;
            indexes[place] := candidate;
        END LOOP;
    END IF;

    IF subject.chosen_by = 'recall' THEN
        RETURN QUERY SELECT own.definition, own.advice, judged.search, judged.costs, judged.serves, false, false
                     FROM unnest(indexes) own JOIN _pgdyno.search_costs(lookups, within, sweep.recall::float8) judged
                         ON judged.definition_id = (own.definition).id;
    ELSIF subject.chosen_by = 'query_time' THEN
        RETURN QUERY SELECT own.definition, own.advice, own.search, judged.costs, judged.serves, false, false
                     FROM unnest(indexes) own JOIN _pgdyno.query_costs(lookups, within) judged
                         ON judged.definition_id = (own.definition).id;
    ELSE
        RETURN QUERY SELECT own.definition, own.advice, own.search, '{}'::float8[], true, false, false
                     FROM unnest(indexes) own;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.total_ms(p_candidate _pgdyno.candidate_index) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT sum(ms) FROM unnest(p_candidate.costs) ms $$;

-- It is no worse on any count, and better on one.
CREATE FUNCTION _pgdyno.beats(p_a _pgdyno.candidate_index, p_b _pgdyno.candidate_index) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_a.costs IS NOT NULL AND bool_and(a <= b) AND bool_or(a < b)
    FROM unnest(p_a.costs || ARRAY[(p_a.advice).index_bytes, (p_a.advice).seconds],
                p_b.costs || ARRAY[(p_b.advice).index_bytes, (p_b.advice).seconds]) counts (a, b)
$$;

-- The others are measured and shown, but never picked.
CREATE FUNCTION _pgdyno.eligible_indexes(p_indexes _pgdyno.candidate_index[]) RETURNS _pgdyno.candidate_index[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT candidate FROM unnest(p_indexes) candidate WHERE NOT (definition).changes_constraint)
$$;

CREATE FUNCTION _pgdyno.lacks_baseline(p_subject_id bigint, p_indexes _pgdyno.candidate_index[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.has_queries((_pgdyno.get_subject(p_subject_id)).sweep_id)
       AND NOT EXISTS (SELECT FROM unnest(p_indexes) WHERE _pgdyno.builds_nothing(definition))
$$;

-- Of those that serve, the cheapest to write and then the smallest. Of equal sizes an index that exists, or else the
-- quickest to build. Where each query has another best, it is the one with the least time for all together.
CREATE FUNCTION _pgdyno.judged_indexes(p_subject_id bigint, p_on_samples boolean) RETURNS SETOF _pgdyno.candidate_index
LANGUAGE plpgsql STABLE SET jit = off ROWS 5 AS $$
DECLARE
    equal_size constant float8 := 1.01;
    asked_exists boolean := (_pgdyno.get_subject(p_subject_id)).replaces_index;
    indexes      _pgdyno.candidate_index[] := ARRAY(SELECT _pgdyno.candidate_indexes(p_subject_id, p_on_samples));
    eligible     _pgdyno.candidate_index[] := _pgdyno.eligible_indexes(indexes);
    serving      bigint[] := _pgdyno.cheapest_to_write(
        ARRAY(SELECT (definition).id FROM unnest(eligible) WHERE serves),
        ARRAY(SELECT lookup FROM _pgdyno.lookups(p_subject_id, p_on_samples) lookup
              WHERE (_pgdyno.get_subject(p_subject_id)).chosen_by = 'query_time'),
        1 + (_pgdyno.sweep_of_subject(p_subject_id)).tolerance / 100);
    pick         bigint;
BEGIN
    -- "No new index" wins only against some index, and an index only against that.
    IF EXISTS (SELECT FROM unnest(eligible) WHERE (advice).pick IS NOT NULL)
       AND NOT _pgdyno.lacks_baseline(p_subject_id, indexes) THEN
        pick := coalesce(
            (SELECT (definition).id FROM unnest(eligible)
             WHERE (definition).id = ANY (serving) AND (advice).index_bytes <= equal_size * (
                 SELECT min((advice).index_bytes) FROM unnest(eligible) WHERE (definition).id = ANY (serving))
             ORDER BY asked_exists AND (definition).is_asked DESC, (advice).seconds, (definition).id LIMIT 1),
            (SELECT (definition).id FROM unnest(eligible) own WHERE costs IS NOT NULL
             ORDER BY _pgdyno.total_ms(own), (advice).index_bytes LIMIT 1));
    END IF;

    RETURN QUERY
    SELECT own.definition, own.advice, own.search, own.costs, own.serves,
           own.costs IS NOT NULL AND NOT EXISTS (SELECT FROM unnest(eligible) other WHERE _pgdyno.beats(other, own)),
           ((own.definition).id = pick) IS TRUE
    FROM unnest(indexes) own ORDER BY (own.definition).id;
END $$;

-- For "confirm": the pick and those next to it, each with its best settings, and "no new index". A vector index is
-- dear to build, so a recall gets one finalist fewer.
CREATE FUNCTION _pgdyno.contest_finalists(p_subject _pgdyno.subject, p_series _pgdyno.series)
RETURNS TABLE (candidate_id bigint, seconds float8) LANGUAGE sql STABLE AS $$
    (SELECT (advice).pick, (advice).seconds FROM _pgdyno.judged_indexes(p_series.subject_id, true) candidate
     WHERE (advice).pick IS NOT NULL AND NOT (definition).changes_constraint
     ORDER BY is_picked DESC, _pgdyno.total_ms(candidate), (search).low_recall DESC, (advice).index_bytes
     LIMIT _pgdyno.most_finalists() - (p_subject.chosen_by = 'recall')::int)
    UNION ALL
    SELECT id, 0 FROM _pgdyno.candidate
    WHERE series_id = p_series.id AND _pgdyno.builds_nothing(_pgdyno.get_definition(definition_id))
$$;
