-- The ladder of samples that stands in for a table too large to build on many times.

CREATE OR REPLACE FUNCTION _pgdyno.smallest_sample() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 100 $$;

-- Samples and finalists have no rule for stopping early.
CREATE OR REPLACE FUNCTION _pgdyno.sampled_rounds(p_sweep _pgdyno.sweep) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_sweep.rounds, 3) $$;

-- The share of the rows that a budget allows, by rough speeds: 1 if three rounds fit at full size, or if
-- builds are so short that smaller ones would save nothing. The ladder is planned to take 60% of the
-- time, and where that guess is wrong the budget still ends it.
CREATE OR REPLACE FUNCTION _pgdyno.share_within_budget(p_sweep _pgdyno.sweep) RETURNS float8
LANGUAGE sql STABLE AS $$
    WITH work AS (
        SELECT sum(build) AS warmups, sum(build * n.candidates) AS round, max(build) AS longest, min(d.rows) AS rows,
               sum(build * (least(n.candidates, 4 * n.kinds) + n.kinds)) AS sampled_round, sum(least(n.candidates, 4 * n.kinds) + n.kinds) AS builds,
               count(DISTINCT d.id) * max(d.heap_bytes + d.toast_bytes) * 15e-9 AS loading
        FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id,
             _pgdyno.rough_seconds(j.method, d.heap_bytes + d.toast_bytes, j.index_bytes) build,
             LATERAL (SELECT count(*), count(DISTINCT c.settings - 'maintenance_work_mem') FROM _pgdyno.candidate c WHERE c.subject_id = j.id) n (candidates, kinds)
        WHERE j.sweep_id = p_sweep.id)
    SELECT CASE WHEN w.longest < 0.25 OR w.rows < 16 * _pgdyno.smallest_sample() OR w.loading + w.warmups + least(3, rounds) * w.round <= budget THEN 1
                -- The three sizes add up to 1.75 of the largest, and each trial has a tenth of a second around it.
                ELSE greatest(4.0 * _pgdyno.smallest_sample() / w.rows, least(0.25,
                         greatest(0.2 * budget, 0.6 * budget - 0.3 * rounds * w.builds) / (1.75 * (w.loading + w.warmups + rounds * w.sampled_round)))) END
    FROM work w, extract(epoch FROM p_sweep.budget) budget, _pgdyno.sampled_rounds(p_sweep) rounds
$$;

-- A small sample of a copy reads only about 32 times the rows that it keeps: a strip of "length" blocks
-- in each "period", which is "reach" of all. Every partition starts with a strip, so the period is
-- shortened until that favours none of them, and until there are enough strips.
CREATE OR REPLACE FUNCTION _pgdyno.strips(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_share float8, OUT length int, OUT period bigint, OUT reach float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT 16, p.period, coalesce(r.read / r.blocks, 1)
    FROM (SELECT DISTINCT greatest(16, floor(16 / (32 * p_share) / 2 ^ halved))::bigint FROM generate_series(0, 40) halved) p (period),
         LATERAL (SELECT sum(b / p.period * 16 + least(16, b % p.period))::float8, nullif(sum(b), 0)::float8
                  FROM _pgdyno.leaves(p_dataset) l, LATERAL (SELECT l.heap_bytes / _pgdyno.server_setting(p_sweep.server, 'block_size')::int) n (b)) r (read, blocks)
    WHERE p.period = 16 OR (r.read >= 64 * 16 AND r.read * p.period / 16 <= 1.02 * r.blocks)
    ORDER BY p.period DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION _pgdyno.add_sample_dataset(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset, p_share float8) RETURNS _pgdyno.dataset
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.dataset (sweep_id, ordering, source, rows, heap_bytes, toast_bytes, pieces, sample_of, share,
                                 owner)
    SELECT p_whole.sweep_id, p_whole.ordering, p_whole.source, floor(p_whole.rows * p_share::numeric), p_whole.heap_bytes * p_share, p_whole.toast_bytes * p_share,
           _pgdyno.pieces_for((p_whole.toast_bytes * p_share + p_whole.heap_bytes * CASE WHEN p_whole.source IS NULL THEN p_share ELSE s.reach END)::numeric),
           p_whole.id, p_share, p_whole.owner
    FROM _pgdyno.strips(p_sweep, p_whole, p_share) s
    RETURNING *
$$;

-- The builds on one sample, all with the workers that the full size gets. A candidate's own memory
-- gives runs of the real length, and memory scaled with the rows gives the real number of them.
-- Of the values that fit, one is enough; of the scaled ones, one to a factor of four.
CREATE OR REPLACE FUNCTION _pgdyno.add_sample_candidates(p_sweep _pgdyno.sweep, p_sample _pgdyno.subject, p_share float8) RETURNS void
LANGUAGE sql AS $$
    WITH asked AS (
        SELECT c.id, c.memory_kb, w.workers,
               c.settings - 'maintenance_work_mem' || CASE WHEN _pgdyno.builds_in_parallel(p_sweep.server, j.method) IS FALSE THEN '{}'
                   ELSE jsonb_build_object('max_parallel_maintenance_workers', w.workers::text) END AS kind
        FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id JOIN _pgdyno.candidate c ON c.subject_id = j.id,
             coalesce(c.workers, _pgdyno.unpinned_workers(p_sweep, j, d, c.memory_kb, 1)) w (workers)
        WHERE j.id = p_sample.sample_of AND c.state <> 'failed'),
    wanted AS (
        SELECT a.kind, v.*, v.kb >= _pgdyno.no_spill_kb(p_sample.method, p_sample.needed_kb, a.workers) AS fits
        FROM asked a, greatest(1024, 1024 * round(a.memory_kb * p_share / 1024)::bigint) scaled, LATERAL (VALUES
            (1, p_sample.method <> 'gin', a.memory_kb, a.id),
            (1, p_sample.method = 'gin', scaled, a.id),
            (2, p_sample.needed_kb IS NOT NULL, scaled, NULL),
            -- So that a larger table than the one asked about can be forecast too.
            (3, p_sample.method IN ('btree', 'hash'), greatest(1024, p_sample.needed_kb / 16384 * 1024), NULL)) v (rank, applies, kb, stands_for)
        WHERE v.applies AND (v.rank = 1 OR v.kb < p_sample.needed_kb)),
    ranked AS (
        SELECT *, row_number() OVER (PARTITION BY kind, CASE WHEN fits THEN -1 ELSE floor(log(4, kb)) END ORDER BY rank, kb, stands_for) AS place,
               array_remove(array_agg(stands_for) OVER (PARTITION BY kind, CASE WHEN fits THEN -1 ELSE kb END), NULL) AS all_for
        FROM wanted)
    INSERT INTO _pgdyno.candidate (subject_id, settings, label, memory_kb, workers, baseline, stands_for)
    SELECT DISTINCT ON (r.kb, r.kind) p_sample.id, s.settings, _pgdyno.label(s.settings, p_sweep.settings), r.kb,
           (r.kind->>'max_parallel_maintenance_workers')::int, false, r.all_for
    FROM ranked r, LATERAL (SELECT r.kind || jsonb_build_object('maintenance_work_mem', _pgdyno.show_quantity(r.kb, 'kB'))) s (settings)
    WHERE r.place = 1 OR (r.rank = 1 AND r.fits IS NOT TRUE)
    ORDER BY r.kb, r.kind
$$;

-- Gives a planned dataset its samples: the largest that is allowed, a half and a quarter of that.
CREATE OR REPLACE FUNCTION _pgdyno.add_samples(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset, p_share float8) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    rung    float8;
    dataset _pgdyno.dataset;
    sample  _pgdyno.subject;
BEGIN
    IF p_whole.rows * p_share < _pgdyno.smallest_sample() THEN
        PERFORM _pgdyno.refuse(format('sample is %s, which is %s of %s; a build on fewer than %s says nothing', p_sweep.sample,
                                      _pgdyno.plural(floor(p_whole.rows * p_share::numeric)::bigint, 'row'), p_whole.rows, _pgdyno.smallest_sample()),
                               'Give a larger sample, such as 10%, or leave it out.');
    END IF;
    -- A sample would build with less.
    UPDATE _pgdyno.candidate c
    SET state = 'failed', reason = format('at full size the build needs %s', _pgdyno.size(j.least_kb * 1024)),
        hint = format('This method does not spill. Use at least %s.',
                      _pgdyno.show_quantity(_pgdyno.enough_memory_kb(j), 'kB'))
    FROM _pgdyno.subject j WHERE j.id = c.subject_id AND j.dataset_id = p_whole.id AND c.memory_kb < j.least_kb;
    FOR rung IN SELECT p_share / part FROM unnest('{4,2,1}'::int[]) part WHERE p_whole.rows * p_share / part >= _pgdyno.smallest_sample() LOOP
        -- A copy's rows are drawn by chance, so it aims three standard deviations below the limit.
        dataset := _pgdyno.add_sample_dataset(p_sweep, p_whole, rung * CASE WHEN p_whole.source IS NULL THEN 1 ELSE 1 - 3 / sqrt(p_whole.rows * rung) END);
        FOR sample IN
            INSERT INTO _pgdyno.subject (sweep_id, dataset_id, name, method, definition, is_unique, is_concurrent, tablespace,
                                         unsafe_function, needed_kb, index_bytes, temp_bytes, last_round, sample_of)
            SELECT j.sweep_id, dataset.id, j.name, j.method, j.definition, j.is_unique, j.is_concurrent, j.tablespace,
                   j.unsafe_function, j.needed_kb * dataset.share, j.index_bytes * dataset.share, j.temp_bytes * dataset.share,
                   _pgdyno.sampled_rounds(p_sweep), j.id
            FROM _pgdyno.subject j WHERE j.dataset_id = p_whole.id ORDER BY j.id
            RETURNING *
        LOOP
            PERFORM _pgdyno.add_sample_candidates(p_sweep, sample, dataset.share);
        END LOOP;
    END LOOP;
    UPDATE _pgdyno.subject j SET last_round = _pgdyno.sampled_rounds(p_sweep) WHERE j.dataset_id = p_whole.id;
    UPDATE _pgdyno.candidate c SET state = 'forecast'
    FROM _pgdyno.subject j WHERE j.id = c.subject_id AND j.dataset_id = p_whole.id AND c.state = 'active';
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.plan_samples(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- A sweep's datasets all have one size.
    allowed float8 := CASE
        WHEN p_sweep.sample IS NOT NULL THEN _pgdyno.read_sample(p_sweep.sample, (SELECT max(d.rows) FROM _pgdyno.dataset d WHERE d.sweep_id = p_sweep.id))
        WHEN p_sweep.budget IS NOT NULL THEN _pgdyno.share_within_budget(p_sweep) END;
BEGIN
    PERFORM _pgdyno.refuse(format('building the finalists at full size would take far more than the budget of %s', p_sweep.budget), 'Raise the budget, or leave out confirm.')
    FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id
    WHERE j.sweep_id = p_sweep.id AND p_sweep.confirm AND allowed < 1
    HAVING min(_pgdyno.rough_seconds(j.method, d.heap_bytes + d.toast_bytes, j.index_bytes)) > 2 * extract(epoch FROM p_sweep.budget);
    PERFORM _pgdyno.add_samples(p_sweep, d, allowed) FROM _pgdyno.dataset d WHERE d.sweep_id = p_sweep.id AND allowed < 1 ORDER BY d.id;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.is_sampled(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.subject j WHERE j.sample_of = p_subject_id) $$;
