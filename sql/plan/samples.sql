-- The ladder of samples that stands in for a table too large to build on many times.

CREATE FUNCTION _pgdyno.smallest_sample() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 100 $$;

-- Samples and finalists have no rule for stopping early.
CREATE FUNCTION _pgdyno.sampled_rounds(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_sweep.rounds, 3) $$;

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
           coalesce(min(rows) FILTER (WHERE NOT p_sweep.is_migration OR rows > _pgdyno.limit_on('small table')), 0)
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

    IF work.longest IS NULL OR work.longest < 0.25 OR smallest < 16 * _pgdyno.smallest_sample()
       OR loading + work.warmups + least(3, rounds) * work.full_round <= budget THEN
        RETURN 1;
    END IF;
    spare := greatest(0.2 * budget, planned_part * budget - 3 * seconds_per_step * rounds * work.sampled_builds);
    RETURN greatest(4.0 * _pgdyno.smallest_sample() / smallest,
                    least(0.25, spare / (ladder * (loading + work.warmups + rounds * work.sampled_round))));
END $$;

-- A small sample of a copy reads only about 32 times the rows that it keeps. Every partition starts with a strip,
-- so the period is halved until that favours none of them, and until there are enough strips.
CREATE FUNCTION _pgdyno.strips_of(p_leaf_blocks bigint[], p_share float8) RETURNS _pgdyno.strips
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    length      constant int := 16;
    period      bigint := greatest(length, floor(length / (32 * p_share)));
    all_blocks  float8 := (SELECT sum(blocks) FROM unnest(p_leaf_blocks) blocks);
    read_blocks float8;
BEGIN
    LOOP
        SELECT sum(blocks / period * length + least(length, blocks % period)) INTO read_blocks
        FROM unnest(p_leaf_blocks) blocks;
        EXIT WHEN period = length
               OR (read_blocks >= 64 * length AND read_blocks * period / length <= 1.02 * all_blocks);
        period := greatest(length, period / 2);
    END LOOP;
    RETURN ROW(length, period, coalesce(read_blocks / nullif(all_blocks, 0), 1));
END $$;

CREATE FUNCTION _pgdyno.leaf_blocks(p_dataset _pgdyno.dataset) RETURNS bigint[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(leaf.heap_bytes / _pgdyno.server_setting(server, 'block_size')::int)
    FROM _pgdyno.real_server(p_dataset.sweep_id) server, _pgdyno.leaves(p_dataset) leaf
$$;

CREATE FUNCTION _pgdyno.add_sample_dataset(p_whole _pgdyno.dataset, p_most_share float8) RETURNS _pgdyno.dataset
LANGUAGE plpgsql AS $$
DECLARE
    kept_share float8 := p_most_share;
    read_share float8 := p_most_share;
    added      _pgdyno.dataset;
BEGIN
    IF _pgdyno.is_copy(p_whole) THEN
        -- A copy's rows are drawn by chance, so it aims three standard deviations below the limit.
        kept_share := p_most_share * (1 - 3 / sqrt(p_whole.rows * p_most_share));
        read_share := (_pgdyno.strips_of(_pgdyno.leaf_blocks(p_whole), kept_share)).reach;
    END IF;
    INSERT INTO _pgdyno.dataset (sweep_id, source_id, share, rows, heap_bytes, toast_bytes, pieces)
    VALUES (p_whole.sweep_id, p_whole.source_id, kept_share, floor(p_whole.rows * kept_share::numeric),
            p_whole.heap_bytes * kept_share, p_whole.toast_bytes * kept_share,
            _pgdyno.pieces_for((p_whole.heap_bytes * read_share + p_whole.toast_bytes * kept_share)::numeric))
    RETURNING * INTO added;
    RETURN added;
END $$;

-- The memory to build with on a sample, for a candidate that was asked for. A lower rank is more use.
CREATE FUNCTION _pgdyno.sample_memory(p_definition _pgdyno.definition, p_memory_kb bigint, p_share float8)
RETURNS TABLE (rank int, kb bigint) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    method    _pgdyno.method := _pgdyno.traits(p_definition.method);
    needed_kb bigint := p_definition.needed_kb * p_share;
    scaled_kb bigint := greatest(1024, 1024 * round(p_memory_kb * p_share / 1024));
    spill_kb  bigint := greatest(1024, needed_kb / 16384 * 1024);
BEGIN
    -- The candidate's own memory gives runs of the real length. An inverted index goes by how often memory fills.
    RETURN QUERY SELECT 1, CASE method.family WHEN 'inverted' THEN scaled_kb ELSE p_memory_kb END;
    -- Memory scaled with the rows gives the real number of runs.
    RETURN QUERY SELECT 2, scaled_kb WHERE scaled_kb < needed_kb;
    -- One that spills, so that a larger table than the one asked about can be forecast too.
    RETURN QUERY SELECT 3, spill_kb WHERE spill_kb < needed_kb AND method.has_known_sort_memory;
END $$;

-- The builds on one sample, all with the workers that the full size gets. Of the values that fit in memory one is
-- enough, and of the others that no candidate has, one to a factor of four.
CREATE FUNCTION _pgdyno.add_sample_candidates(
    p_sweep _pgdyno.sweep, p_series _pgdyno.series, p_definition _pgdyno.definition)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server      _pgdyno.server := _pgdyno.build_server(p_sweep.id);
    sample      _pgdyno.dataset := _pgdyno.get_dataset(p_series.dataset_id);
    whole       _pgdyno.dataset := _pgdyno.whole_dataset(sample.source_id);
    is_serial   boolean := _pgdyno.builds_in_parallel(server, p_definition) IS FALSE;
    needed_kb   bigint := p_definition.needed_kb * sample.share;
    build       record;
    added       _pgdyno.candidate;
BEGIN
    FOR build IN
        WITH wanted AS (
            SELECT asked.variant, asked.settings, memory.rank, memory.kb,
                   CASE WHEN is_serial THEN asked.workers ELSE real_workers END AS workers,
                   CASE memory.rank WHEN 1 THEN asked.id END AS stands_for,
                   memory.kb >= _pgdyno.no_spill_kb(_pgdyno.family_of(p_definition), needed_kb, real_workers) AS fits
            FROM _pgdyno.candidate asked,
                 coalesce(asked.workers, _pgdyno.unpinned_workers(server, p_definition, whole, asked.memory_kb))
                     real_workers,
                 _pgdyno.sample_memory(p_definition, asked.memory_kb, sample.share) memory
            WHERE asked.series_id = (_pgdyno.full_series(p_series.subject_id)).id
              AND asked.definition_id = p_definition.id AND asked.state <> 'failed'),
        ranked AS (
            SELECT *, row_number() OVER near AS place, array_remove(array_agg(stands_for) OVER same, NULL) AS all_for
            FROM wanted
            WINDOW near AS (PARTITION BY variant, workers, CASE WHEN fits THEN -1 ELSE floor(log(4, kb)) END
                            ORDER BY rank, kb, stands_for),
                   same AS (PARTITION BY variant, workers, CASE WHEN fits THEN -1 ELSE kb END))
        SELECT DISTINCT ON (kb, variant, workers) * FROM ranked
        WHERE place = 1 OR (rank = 1 AND fits IS NOT TRUE)
        ORDER BY kb, variant, workers
    LOOP
        added := _pgdyno.new_candidate(
            p_sweep, _pgdyno.with_workers(_pgdyno.with_memory(build.settings, build.kb), build.workers));
        added.series_id := p_series.id;
        added.definition_id := p_definition.id;
        added.variant := build.variant;
        added.stands_for := build.all_for;
        PERFORM _pgdyno.insert_candidate(added);
    END LOOP;
END $$;

-- Gives a source its samples: the largest that is allowed, a half and a quarter of that.
CREATE FUNCTION _pgdyno.add_samples(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset, p_share float8) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    full_series bigint[] := ARRAY(SELECT id FROM _pgdyno.series WHERE dataset_id = p_whole.id);
    divisor     int;
    sample      _pgdyno.dataset;
    new_series  _pgdyno.series;
BEGIN
    -- A share serves a migration's tables of all sizes. So few rows are more likely a share without its % sign.
    IF p_sweep.is_migration AND coalesce(p_sweep.sample, '') !~ '^\d\d?$' THEN
        p_share := greatest(p_share, 4.0 * _pgdyno.smallest_sample() / p_whole.rows);
    ELSIF p_whole.rows * p_share < _pgdyno.smallest_sample() THEN
        PERFORM _pgdyno.refuse(
            format('sample is %s, which is %s of %s; a build on fewer than %s says nothing', p_sweep.sample,
                   _pgdyno.plural(floor(p_whole.rows * p_share::numeric)::bigint, 'row'), p_whole.rows,
                   _pgdyno.smallest_sample()),
            'Give a larger sample, such as 10%, or leave it out.');
    END IF;
    -- A sample would build with less.
    UPDATE _pgdyno.candidate
    SET state = 'failed', reason = format('at full size the build needs %s', _pgdyno.size(definition.least_kb * 1024)),
        hint = format('This method does not spill. Use at least %s.',
                      _pgdyno.show_quantity(_pgdyno.enough_memory_kb(definition), 'kB'))
    FROM _pgdyno.definition
    WHERE series_id = ANY (full_series) AND definition.id = definition_id AND memory_kb < definition.least_kb;

    FOREACH divisor IN ARRAY '{4,2,1}'::int[] LOOP
        CONTINUE WHEN p_whole.rows * p_share / divisor < _pgdyno.smallest_sample();
        sample := _pgdyno.add_sample_dataset(p_whole, p_share / divisor);
        FOR new_series IN
            INSERT INTO _pgdyno.series (subject_id, dataset_id, is_sample, last_round)
            SELECT id, sample.id, true, _pgdyno.sampled_rounds(p_sweep)
            FROM _pgdyno.subject WHERE source_id = p_whole.source_id ORDER BY subject.id
            RETURNING *
        LOOP
            PERFORM _pgdyno.add_sample_candidates(p_sweep, new_series, definition)
            FROM _pgdyno.definition WHERE subject_id = new_series.subject_id ORDER BY id;
        END LOOP;
    END LOOP;
    UPDATE _pgdyno.dataset
    SET drawn_from = sample.id, pieces = _pgdyno.pieces_for(sample.heap_bytes + sample.toast_bytes)
    WHERE source_id = p_whole.source_id AND share < sample.share AND _pgdyno.has_own_source(p_sweep);
    UPDATE _pgdyno.series SET last_round = _pgdyno.sampled_rounds(p_sweep) WHERE id = ANY (full_series);
    UPDATE _pgdyno.candidate SET state = 'forecast' WHERE series_id = ANY (full_series) AND state = 'active';
END $$;

CREATE FUNCTION _pgdyno.plan_samples(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    by_budget float8 := CASE WHEN p_sweep.budget IS NOT NULL THEN _pgdyno.share_within_budget(p_sweep) END;
    whole     _pgdyno.dataset;
    allowed   float8;
    quickest  float8;
BEGIN
    FOR whole IN SELECT * FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id ORDER BY id LOOP
        allowed := coalesce(_pgdyno.read_sample(p_sweep.sample, whole.rows), by_budget, 1);
        -- A migration has tables of all sizes, and a sample of a small one would say little.
        CONTINUE WHEN allowed = 1 OR p_sweep.is_migration AND whole.rows <= _pgdyno.limit_on('small table');
        SELECT min(_pgdyno.rough_seconds(_pgdyno.asked_definition(id), whole)) INTO quickest
        FROM _pgdyno.subject WHERE source_id = whole.source_id;
        IF p_sweep.confirm AND quickest > 2 * extract(epoch FROM p_sweep.budget) THEN
            PERFORM _pgdyno.refuse(
                format('building the finalists at full size would take far more than the budget of %s', p_sweep.budget),
                'Raise the budget, or leave out confirm.');
        END IF;
        PERFORM _pgdyno.add_samples(p_sweep, whole, allowed);
    END LOOP;
END $$;
