-- The ladder of samples that stands in for a table too large to build on many times.

-- For a recall a tenth of the rows serve as queries, and fewer would not tell it.
CREATE FUNCTION _pgdyno.smallest_sample(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_sweep.recall IS NULL THEN 100 ELSE 1000 END $$;

-- A small sample of a copy reads only about 8 times the rows that it keeps, or just those if it keeps neighbours. Every
-- partition starts with a strip, so the period is halved until that favours none of them, and until there are enough
-- strips. The rows are then thinned all the more.
CREATE FUNCTION _pgdyno.strips_of(p_leaf_blocks bigint[], p_share float8, p_keeps_neighbours boolean)
RETURNS _pgdyno.strips LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    length      constant int := 16;
    spread      int := CASE WHEN p_keeps_neighbours THEN 1 ELSE 8 END;
    period      bigint := greatest(length, floor(length / (spread * p_share)));
    all_blocks  float8 := (SELECT sum(blocks) FROM unnest(p_leaf_blocks) blocks);
    read_blocks float8;
BEGIN
    LOOP
        SELECT sum(blocks / period * length + least(length, blocks % period)) INTO read_blocks
        FROM unnest(p_leaf_blocks) blocks;
        EXIT WHEN period = length
               OR (read_blocks >= 256 * length AND read_blocks * period / length <= 1.02 * all_blocks);
        period := greatest(length, period / 2);
    END LOOP;
    RETURN ROW(length, period, coalesce(read_blocks / nullif(all_blocks, 0), 1));
END $$;

CREATE FUNCTION _pgdyno.leaf_blocks(p_dataset _pgdyno.dataset) RETURNS bigint[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(leaf.heap_bytes / _pgdyno.server_setting(server, 'block_size')::int)
    FROM _pgdyno.real_server(p_dataset.sweep_id) server, _pgdyno.leaves(p_dataset) leaf
$$;

-- Those that a sample of this share reads. One that is drawn by a key must see every row.
CREATE FUNCTION _pgdyno.strips_for(p_dataset _pgdyno.dataset, p_share float8) RETURNS _pgdyno.strips
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.strips_of(_pgdyno.leaf_blocks(p_dataset), CASE WHEN drawn_by IS NULL THEN p_share ELSE 1 END,
                             keeps_neighbours)
    FROM _pgdyno.get_source(p_dataset.source_id)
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
        read_share := (_pgdyno.strips_for(p_whole, kept_share)).reach;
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
RETURNS TABLE (rank int, kb bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    method    _pgdyno.method := _pgdyno.traits(p_definition.method);
    needed_kb bigint := p_definition.needed_kb * p_share;
    scaled_kb bigint := greatest(1024, 1024 * round(p_memory_kb * p_share / 1024));
    spill_kb  bigint := greatest(1024, needed_kb / 16384 * 1024);
    subject   _pgdyno.subject := _pgdyno.get_subject(p_definition.subject_id);
    whole     _pgdyno.dataset := _pgdyno.whole_dataset(subject.source_id);
    leaf_rows float8 := whole.rows * _pgdyno.largest_leaf_share(whole);
BEGIN
    -- A sample has fewer buckets, so it sorts as the full size does only with less memory than they take.
    IF method.repeats = 'chained' THEN
        RETURN QUERY
        SELECT 1, least(p_memory_kb, CASE
            WHEN _pgdyno.sorts_into_buckets(p_definition, _pgdyno.real_server(subject.sweep_id), leaf_rows, p_memory_kb)
            THEN 1024 * greatest(1, floor(_pgdyno.buckets_for(p_definition, 0.9 * p_share * leaf_rows) / 128))::bigint
            END);
        RETURN;
    END IF;
    -- The candidate's own memory gives runs of the real length.
    RETURN QUERY SELECT 1, p_memory_kb;
    -- Memory scaled with the rows gives the real number of runs.
    RETURN QUERY SELECT 2, scaled_kb WHERE scaled_kb < needed_kb;
    -- One that spills, so that a larger table than the one asked about can be forecast too.
    RETURN QUERY SELECT 3, spill_kb WHERE spill_kb < needed_kb AND method.has_known_sort_memory;
END $$;

-- The builds on one sample, all with the workers that the full size gets. Of the values that fit in memory one is
-- enough, and of the others that no candidate has, one to a factor of four.
CREATE FUNCTION _pgdyno.add_sample_candidates(
    p_sweep _pgdyno.sweep, p_series _pgdyno.series, p_definition _pgdyno.definition, p_is_largest boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server      _pgdyno.server := _pgdyno.build_server(p_sweep.id);
    sample      _pgdyno.dataset := _pgdyno.get_dataset(p_series.dataset_id);
    whole       _pgdyno.dataset := _pgdyno.whole_dataset(sample.source_id);
    is_serial   boolean := _pgdyno.builds_in_parallel(server, p_definition) IS FALSE;
    needed_kb   bigint := p_definition.needed_kb * sample.share;
    has_buckets boolean := (_pgdyno.traits(p_definition.method)).repeats IS NOT DISTINCT FROM 'chained';
    -- Only a thorough sweep of one index prepares for other sizes than its own.
    most_rank   int := CASE WHEN _pgdyno.asks_briefly(p_sweep) THEN 1 + p_is_largest::int
                            WHEN _pgdyno.is_rebuild(p_sweep) OR _pgdyno.is_contest(p_sweep) THEN 2 ELSE 3 END;
    build       record;
    added       _pgdyno.candidate;
BEGIN
    FOR build IN
        WITH wanted AS (
            SELECT asked.variant, asked.settings, memory.rank, memory.kb,
                   CASE WHEN is_serial THEN asked.workers ELSE real_workers END AS workers,
                   CASE memory.rank WHEN 1 THEN asked.id END AS stands_for,
                   memory.kb >= _pgdyno.no_spill_kb(_pgdyno.family_of(p_definition), needed_kb, real_workers)
                       AND NOT (has_buckets AND _pgdyno.sorts_into_buckets(
                           p_definition, server, sample.rows * _pgdyno.largest_leaf_share(whole), memory.kb)) AS fits
            FROM _pgdyno.candidate asked,
                 coalesce(asked.workers, _pgdyno.unpinned_workers(server, p_definition, whole, asked.memory_kb))
                     real_workers,
                 _pgdyno.sample_memory(p_definition, asked.memory_kb, sample.share) memory
            WHERE asked.series_id = (_pgdyno.full_series(p_series.subject_id)).id
              AND asked.definition_id = p_definition.id AND asked.state <> 'failed'
              AND memory.rank <= most_rank),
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
        added := _pgdyno.of_definition(added, p_definition, _pgdyno.builds_nothing(p_definition));
        added.series_id := p_series.id;
        added.variant := build.variant;
        added.stands_for := build.all_for;
        PERFORM _pgdyno.insert_candidate(added);
    END LOOP;
END $$;

-- Queries are timed only on a sample that may decide, which is the largest. A recall is measured on all.
CREATE FUNCTION _pgdyno.add_sample_series(
    p_sweep _pgdyno.sweep, p_subject_id bigint, p_sample _pgdyno.dataset, p_is_largest boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    added _pgdyno.series;
BEGIN
    INSERT INTO _pgdyno.series (subject_id, dataset_id, is_sample, last_round)
    VALUES (p_subject_id, p_sample.id, true, _pgdyno.sampled_rounds(p_sweep))
    RETURNING * INTO added;
    PERFORM _pgdyno.join_companions(p_sample) WHERE p_is_largest OR p_sweep.recall IS NOT NULL;
    PERFORM _pgdyno.add_sample_candidates(p_sweep, added, definition, p_is_largest)
    FROM _pgdyno.definition
    WHERE subject_id = p_subject_id AND (p_is_largest OR NOT _pgdyno.builds_nothing(definition))
    ORDER BY id;
END $$;

-- Gives a source its samples: the largest that is allowed, a half and a quarter of that. A rebuild and a brief
-- sweep do without the half.
CREATE FUNCTION _pgdyno.add_samples(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset, p_share float8) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    full_series bigint[] := ARRAY(SELECT id FROM _pgdyno.series WHERE dataset_id = p_whole.id);
    divisor     int;
    sample      _pgdyno.dataset;
BEGIN
    -- So few rows are more likely a share without its % sign.
    IF _pgdyno.has_many_tables(p_sweep) AND coalesce(p_sweep.sample, '') !~ '^\d\d?$' THEN
        p_share := greatest(p_share, 4.0 * _pgdyno.smallest_sample(p_sweep) / p_whole.rows);
    ELSIF p_whole.rows * p_share < _pgdyno.smallest_sample(p_sweep) THEN
        PERFORM _pgdyno.refuse(
            format('sample is %s, which is %s of %s; a build on fewer than %s says nothing', p_sweep.sample,
                   _pgdyno.plural(floor(p_whole.rows * p_share::numeric)::bigint, 'row'), p_whole.rows,
                   _pgdyno.smallest_sample(p_sweep)),
            'Give a larger sample, such as 10%, or leave it out.');
    END IF;
    -- A sample would build with less.
    UPDATE _pgdyno.candidate
    SET state = 'failed', reason = format('at full size the build needs %s', _pgdyno.size(definition.least_kb * 1024)),
        hint = format('This method does not spill. Use at least %s.',
                      _pgdyno.show_quantity(_pgdyno.enough_memory_kb(definition), 'kB'))
    FROM _pgdyno.definition
    WHERE series_id = ANY (full_series) AND definition.id = definition_id AND memory_kb < definition.least_kb;

    -- Queries want rows from all over the table.
    UPDATE _pgdyno.source SET keeps_neighbours = true
    WHERE id = p_whole.source_id AND p_sweep.queries IS NULL AND (
        SELECT bool_and((_pgdyno.traits(method)).gains_from_neighbours)
        FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id WHERE source_id = source.id);

    FOREACH divisor IN ARRAY '{4,2,1}'::int[] LOOP
        CONTINUE WHEN p_whole.rows * p_share / divisor < _pgdyno.smallest_sample(p_sweep)
                   OR divisor = 2 AND (_pgdyno.is_rebuild(p_sweep) OR _pgdyno.asks_briefly(p_sweep));
        sample := _pgdyno.add_sample_dataset(p_whole, p_share / divisor);
        PERFORM _pgdyno.add_sample_series(p_sweep, id, sample, divisor = 1)
        FROM _pgdyno.subject WHERE source_id = p_whole.source_id ORDER BY id;
    END LOOP;
    UPDATE _pgdyno.dataset
    SET drawn_from = sample.id, pieces = _pgdyno.pieces_for(sample.heap_bytes + sample.toast_bytes)
    WHERE source_id = p_whole.source_id AND share < sample.share AND _pgdyno.has_own_source(p_sweep)
      AND (SELECT replay_before IS NULL AND NOT keeps_neighbours FROM _pgdyno.get_source(source_id))
      AND timing_twin_id IS NULL;
    UPDATE _pgdyno.subject SET needs_census = true WHERE source_id = p_whole.source_id AND _pgdyno.is_copy(p_whole);
    UPDATE _pgdyno.series SET last_round = _pgdyno.sampled_rounds(p_sweep) WHERE id = ANY (full_series);
    UPDATE _pgdyno.candidate SET state = 'forecast' WHERE series_id = ANY (full_series) AND state = 'active';
END $$;
