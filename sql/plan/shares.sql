-- Whether a sweep takes samples, and how large: as it was told, as its budget allows, or as pgdyno sees fit.

-- A table that is copied whole only if the sweep says so.
CREATE FUNCTION _pgdyno.is_large_table(p_bytes numeric) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_bytes > pg_size_bytes('1GB') $$;

-- The sweep's own, or auto if it has no budget either and one of its tables is large.
CREATE FUNCTION _pgdyno.sample_for(p_sweep _pgdyno.sweep, p_tables _pgdyno.table_facts[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_sweep.sample, CASE WHEN p_sweep.budget IS NULL AND EXISTS (
        SELECT FROM unnest(p_tables) each
        WHERE each.problem IS NULL
          AND _pgdyno.is_large_table((SELECT sum(heap_bytes + toast_bytes) FROM unnest(each.relations))))
        THEN 'auto' END)
$$;

-- The sample with which a new sweep does as this one did. A large table may have been built whole without one: by an
-- earlier revision, or within a budget that extend has lifted. The latter was not brief, as a new one would be.
CREATE FUNCTION _pgdyno.sample_to_repeat(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(p_sweep.sample, CASE WHEN p_sweep.budget IS NULL AND EXISTS (
        SELECT FROM _pgdyno.source JOIN _pgdyno.relation ON relation.source_id = source.id
        WHERE source.sweep_id = p_sweep.id
        GROUP BY source.id HAVING _pgdyno.is_large_table(sum(heap_bytes + toast_bytes))
        UNION ALL
        SELECT FROM _pgdyno.subject
        WHERE sweep_id = p_sweep.id AND p_sweep.is_extended AND needs_warmup AND _pgdyno.asks_briefly(p_sweep))
        THEN '100%' END)
$$;

-- Samples, finalists and contests have no rule for stopping early, but for that of sample = auto in steps/review.sql.
-- A recall rests on hundreds of searches in each round.
CREATE FUNCTION _pgdyno.sampled_rounds(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_sweep.rounds, CASE WHEN p_sweep.recall IS NULL THEN 3 ELSE 1 END) $$;

-- Those that a clear verdict takes.
CREATE FUNCTION _pgdyno.least_sampled_rounds(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN _pgdyno.is_auto(p_sweep) THEN 2 ELSE 3 END $$;

-- The share of the rows that a budget allows, by rough speeds: 1 if three rounds fit at full size, or if
-- builds are so short that smaller ones would save nothing. Where the guess is wrong the budget still ends the sweep.
CREATE FUNCTION _pgdyno.share_within_budget(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE plpgsql STABLE AS $$
DECLARE
    planned_part     constant float8 := 0.6;  -- of the budget
    ladder           constant float8 := 1.75; -- the three sizes together, in units of the largest
    seconds_per_step constant float8 := 0.1;
    seconds_per_byte constant float8 := 15e-9; -- of loading
    budget   float8 := extract(epoch FROM p_sweep.budget);
    rounds   int := _pgdyno.sampled_rounds(p_sweep);
    loading  float8;
    smallest bigint;
    work     record;
    spare    float8;
BEGIN
    SELECT sum(heap_bytes + toast_bytes) * seconds_per_byte,
           coalesce(min(rows) FILTER (WHERE _pgdyno.has_subject(source_id) AND (
                        NOT _pgdyno.has_many_tables(p_sweep) OR rows > _pgdyno.limit_on('small table'))), 0)
    INTO loading, smallest FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id;
    SELECT max(build) AS longest, sum(build) AS warmups, sum(build * counted.candidates) AS full_round,
           sum(build * on_a_sample) AS sampled_round, sum(on_a_sample) AS sampled_builds
    INTO work
    FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id,
         _pgdyno.rough_seconds(definition, _pgdyno.whole_dataset(subject.source_id)) build,
         LATERAL (SELECT count(*) AS candidates, count(DISTINCT (variant, workers)) AS models
                  FROM _pgdyno.candidate WHERE definition_id = definition.id) counted,
         LATERAL (SELECT least(counted.candidates, 4 * counted.models) + counted.models AS on_a_sample) sampled
    WHERE subject.sweep_id = p_sweep.id;

    IF work.longest IS NULL OR work.longest < 0.25 OR smallest < 16 * _pgdyno.smallest_sample(p_sweep)
       OR loading + work.warmups + least(3, rounds) * work.full_round <= budget THEN
        RETURN 1;
    END IF;
    spare := greatest(0.2 * budget, planned_part * budget - 3 * seconds_per_step * rounds * work.sampled_builds);
    RETURN greatest(4.0 * _pgdyno.smallest_sample(p_sweep) / smallest,
                    least(0.25, spare / (ladder * (loading + work.warmups + rounds * work.sampled_round))));
END $$;

-- The builds of a sweep without samples, if it stops as early as it can.
CREATE FUNCTION _pgdyno.rough_seconds_at_full_size(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.sampled_rounds(p_sweep)
           * sum(_pgdyno.rough_seconds(definition, _pgdyno.whole_dataset(subject.source_id)))
    FROM _pgdyno.subject
    JOIN _pgdyno.definition ON definition.subject_id = subject.id
    JOIN _pgdyno.candidate ON candidate.definition_id = definition.id
    WHERE subject.sweep_id = p_sweep.id
$$;

-- The least share that can promise the sweep's recall with its full margin, unless the misses grow very fast; NULL if
-- it asks for none. reaches() accepts a little less, but a smaller sample would make that pick less sure.
-- It must also have vectors enough for the index and for the queries.
CREATE FUNCTION _pgdyno.share_for_recall(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT max(greatest(2 ^ -doublings, _pgdyno.telling_rows(definition) / (1 - held) / vectors,
                        _pgdyno.enough_held_rows() / held / vectors))
    FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id,
         _pgdyno.usual_miss_power(_pgdyno.family_of(definition)), _pgdyno.most_held_share() held,
         greatest(1, p_whole.rows * indexed_share) vectors,
         LATERAL (SELECT 2 * _pgdyno.least_miss(_pgdyno.enough_held_rows()) AS least_low_miss) perfect,
         greatest(least_low_miss, least(0.5, 1 - p_sweep.recall::float8)) miss,
         -- It is enough that the densest graph can promise it.
         LATERAL (SELECT ln(ln(miss) / ln(least_low_miss)) / ln(lowest * max(_pgdyno.sparse_margin(rival)))
                         AS doublings
                  FROM _pgdyno.definition rival
                  WHERE rival.subject_id = subject.id AND rival.method = definition.method
                    AND rival.label IS NOT NULL) reach
    WHERE subject.source_id = p_whole.source_id AND label IS NOT NULL AND p_sweep.recall IS NOT NULL
      AND _pgdyno.is_approximate(definition)
$$;

-- How long the largest sample's build should take. A longer real build gets somewhat longer ones, since they have
-- further to carry. In a rebuild shorter ones will do, as their noise evens out.
CREATE FUNCTION _pgdyno.seconds_to_time(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _pgdyno.asks_briefly(p_sweep) THEN coalesce(least_sample_seconds, 0.3) ELSE 0.4 END
         * sqrt(greatest(CASE WHEN _pgdyno.is_rebuild(p_sweep) THEN 0.25 ELSE 1 END,
                         _pgdyno.rough_seconds_of(p_subject) / 30))
    FROM _pgdyno.traits((_pgdyno.asked_definition(p_subject.id)).method)
$$;

CREATE FUNCTION _pgdyno.processor_cache_kb() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 32768::float8 $$;

-- A sort has a key of up to 8 bytes at hand, and must fetch a longer one for each tie. That costs far more once a run
-- outgrows the processor's caches, so a sample should do so too, as far as that is cheap. NULL for other builds.
CREATE FUNCTION _pgdyno.share_beyond_caches(p_definition _pgdyno.definition, p_whole _pgdyno.dataset) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT least(most_share, 2 * _pgdyno.processor_cache_kb() / greatest(1, p_definition.needed_kb))
    FROM (VALUES (1.0 / 32, 24)) constants (most_share, short_tuple_bytes)
    WHERE (_pgdyno.traits(p_definition.method)).always_sorts
      AND p_definition.temp_bytes
          > short_tuple_bytes * p_whole.rows * _pgdyno.largest_leaf_share(p_whole) * p_definition.indexed_share
$$;

-- For sample = auto: the share at which the largest sample's builds are long enough to time, or 1 for a table that is
-- quick to build whole. Queries say little on a very small share.
CREATE FUNCTION _pgdyno.share_to_time(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN share > 0.25 THEN 1 ELSE share END
    FROM (-- The indexes of a table share its samples, and the quickest must not make the slowest too dear.
          SELECT greatest(least(max(own_share), 4 * min(own_share)),
                          8.0 * _pgdyno.smallest_sample(p_sweep) / greatest(1, p_whole.rows),
                          CASE WHEN num_nonnulls(p_sweep.queries, p_sweep.recall) > 0 THEN 1.0 / 32 END,
                          _pgdyno.share_for_recall(p_sweep, p_whole),
                          max(_pgdyno.share_beyond_caches(_pgdyno.asked_definition(subject.id), p_whole))
                              FILTER (WHERE NOT _pgdyno.is_rebuild(p_sweep))) AS share
          FROM _pgdyno.subject,
               LATERAL (SELECT _pgdyno.seconds_to_time(p_sweep, subject)
                               / greatest(1e-6, _pgdyno.rough_seconds_of(subject)) AS own_share) timed
          WHERE subject.source_id = p_whole.source_id) chosen
$$;

CREATE FUNCTION _pgdyno.plan_samples(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    by_budget float8 := CASE WHEN p_sweep.budget IS NOT NULL THEN _pgdyno.share_within_budget(p_sweep) END;
    whole     _pgdyno.dataset;
    allowed   float8;
    quickest  float8;
BEGIN
    FOR whole IN
        SELECT * FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id AND _pgdyno.has_subject(source_id) ORDER BY id
    LOOP
        PERFORM _pgdyno.join_companions(whole);
        PERFORM _pgdyno.refuse(format('a recall cannot be measured on %s', _pgdyno.plural(whole.rows, 'row')),
                               'It takes 100 rows at least, and is sure only with thousands.')
        WHERE p_sweep.recall IS NOT NULL AND whole.rows < 100;
        allowed := CASE WHEN _pgdyno.is_auto(p_sweep) THEN least(_pgdyno.share_to_time(p_sweep, whole), by_budget,
                                                                 _pgdyno.share_for_companions(p_sweep, whole))
                        ELSE coalesce(_pgdyno.read_sample(p_sweep.sample, whole.rows), by_budget, 1) END;
        -- A share that suits the large tables would say little of a small one.
        CONTINUE WHEN allowed = 1 OR whole.rows <= _pgdyno.limit_on('small table')
                      AND (p_sweep.is_migration OR _pgdyno.is_rebuild(p_sweep) AND NOT _pgdyno.is_auto(p_sweep));
        SELECT min(_pgdyno.rough_seconds(_pgdyno.asked_definition(id), whole)) INTO quickest
        FROM _pgdyno.subject WHERE source_id = whole.source_id;
        IF p_sweep.confirm AND quickest > 2 * extract(epoch FROM p_sweep.budget) THEN
            PERFORM _pgdyno.refuse(
                format('building the finalists at full size would take far more than the budget of %s', p_sweep.budget),
                'Raise the budget, or leave out confirm.');
        END IF;
        PERFORM _pgdyno.warn(p_sweep.id, NULL, 'small_sample',
            format('The sample may be too small to promise a recall of %s.', p_sweep.recall),
            'With --sample auto and no budget, pgdyno takes one that is large enough.')
        WHERE p_sweep.recall IS NOT NULL AND allowed < least(1, _pgdyno.share_for_recall(p_sweep, whole)) / 2;
        PERFORM _pgdyno.choose_drawing_keys(p_sweep.id);
        PERFORM _pgdyno.add_samples(p_sweep, whole, allowed);
    END LOOP;
END $$;
