-- A subject's candidates at any size: the time with its range, the bytes, and what to distrust.

-- A row for each candidate that something can be said of; p_rows is by default the subject's own.
-- Candidates with one "build" do the same work. The error of a standing is that of the ratio to the fastest: from
-- the fitted prices, and from the model itself, which grows with the distance.
CREATE OR REPLACE FUNCTION _pgdyno.predictions(p_subject_id bigint, p_rows bigint)
RETURNS TABLE (candidate_id bigint, standing _pgdyno.standing, table_rows bigint,
               seconds float8, low_seconds float8, high_seconds float8, workers int, spills boolean, merge_passes int,
               no_spill_kb bigint, temp_bytes bigint, wal_bytes bigint, index_bytes bigint,
               measured_rows bigint, rounds int, miss float8, outgrows_cache boolean, caveat text)
LANGUAGE plpgsql STABLE SET jit = off ROWS 7 AS $$
#variable_conflict use_column
DECLARE
    subject _pgdyno.subject := (SELECT j FROM _pgdyno.subject j WHERE j.id = p_subject_id);
    sweep   _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = subject.sweep_id);
    dataset _pgdyno.dataset := (SELECT d FROM _pgdyno.dataset d WHERE d.id = subject.dataset_id);
    version int := sweep.server->>'version_num';
    size    float8 := greatest(1, coalesce(p_rows, dataset.rows));
    scale   float8 := size / greatest(1, dataset.rows);
    cache   float8 := pg_size_bytes(_pgdyno.server_setting(sweep.server, 'effective_cache_size'));
    planned float8 := subject.index_bytes::float8 / greatest(1, dataset.rows);
    pages   float8 := (SELECT 8192 * count(*) FROM _pgdyno.leaves(dataset));
    logged  boolean := NOT sweep.unlogged AND _pgdyno.server_setting(sweep.server, 'wal_level') <> 'minimal'
                       AND (dataset.source @> '{"relations": [{"unlogged": true}]}') IS NOT TRUE;
    seen    _pgdyno.observation[] := ARRAY(SELECT _pgdyno.observations(p_subject_id, _pgdyno.is_sampled(p_subject_id) AND scale = 1));
    need    record := _pgdyno.memory_need(subject, dataset.rows, seen);
BEGIN
    RETURN QUERY
    WITH fitted AS MATERIALIZED (
        SELECT g.*, row_number() OVER () AS model, f.*, own_check.*,
               index.bytes AS index_bytes, index.rough, wal.bytes AS wal_bytes, temp.bytes AS temp_bytes,
               greatest(0, ln(size / g.largest), ln(g.smallest / size)) / ln(2.0::float8) AS doublings
        FROM (SELECT o.kind, o.workers, array_agg(o) AS seen, mode() WITHIN GROUP (ORDER BY o.launched) AS launched, min(o.n) AS rounds,
                     min(o.rows) AS smallest, max(o.rows) AS largest,
                     array_agg(o.rows) AS sizes, array_agg(o.index_bytes) AS indexes, array_agg(o.wal_bytes) AS wals, array_agg(o.temp_bytes) AS temps
              FROM unnest(seen) o GROUP BY o.kind, o.workers) g,
             _pgdyno.fit(version, subject.method, need.sorts, need.kb_per_row, g.seen) f,
             _pgdyno.self_check(version, subject.method, need.sorts, need.kb_per_row, g.seen, f.noise) own_check,
             _pgdyno.bytes_at(size, g.sizes, g.indexes, planned, pages) index,
             _pgdyno.bytes_at(size, g.sizes, g.wals, CASE WHEN logged THEN 0.9 * planned ELSE 0 END, 8 * pages) wal,
             _pgdyno.bytes_at(size, g.sizes, g.temps, 0, 0) temp),
    matched AS (
        SELECT c.id, c.memory_kb, wanted, f.*, t.total, shape.passes, own.residual,
               preferred.preference, preferred.needs_option,
               CASE WHEN need.known THEN need.kb_per_row * size > c.memory_kb END AS spills
        FROM _pgdyno.candidate c JOIN _pgdyno.preferences(p_subject_id, scale) preferred ON preferred.candidate_id = c.id,
             coalesce(c.workers, _pgdyno.unpinned_workers(sweep, subject, dataset, c.memory_kb, scale)) wanted,
             LATERAL (SELECT * FROM fitted m WHERE m.kind = _pgdyno.other_settings(c.settings) ORDER BY abs(m.workers - wanted), m.workers LIMIT 1) f,
             _pgdyno.terms(version, subject.method, need.sorts, size, need.kb_per_row * size, c.memory_kb, f.launched) t,
             _pgdyno.sort_shape(version, need.kb_per_row * size, c.memory_kb, f.launched + 1) shape,
             -- How far the candidate's own times are from the model. That counts for less at a distance, if the model knows what memory does.
             LATERAL (SELECT coalesce(avg(ln(o.seconds / greatest(1e-9, _pgdyno.dot(ot.total, f.factors)))), 0) * CASE WHEN need.known THEN 0.5 ^ f.doublings ELSE 1 END
                      FROM unnest(f.seen) o, _pgdyno.observed_terms(version, subject.method, need.sorts, need.kb_per_row, o) ot
                      WHERE c.id = ANY (o.stands_for)) own (residual)
        WHERE c.subject_id = p_subject_id AND subject.state <> 'failed' AND c.state NOT IN ('failed', 'set_aside')),
    pooled AS (
        SELECT *, first_value(id) OVER twins AS build, greatest(1e-6, _pgdyno.dot(total, factors)) * exp(avg(residual) OVER twins) AS time
        FROM matched
        WINDOW twins AS (PARTITION BY model, CASE WHEN spills IS NOT FALSE THEN id END ORDER BY preference
                         ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)),
    fastest AS (SELECT * FROM pooled ORDER BY time LIMIT 1)
    SELECT p.id,
           ROW(p.id, p.preference, p.needs_option, p.build, ln(p.time / fastest.time),
               CASE WHEN p.build = fastest.build THEN 0
                    ELSE sqrt(4 * ratio.variance + 0.05 ^ 2 + (0.04 * p.doublings) ^ 2) END,
               p.rounds, false,
               _pgdyno.forecast_nature(subject.method, p.spills, merging.passes, p.launched))::_pgdyno.standing,
           size::bigint, p.time, p.time * exp(-reach), p.time * exp(reach) * CASE WHEN outgrows THEN 1.5 ELSE 1 END * lacking,
           p.launched, p.spills, merging.passes,
           CASE WHEN need.known THEN _pgdyno.no_spill_kb(subject.method, ceil(need.kb_per_row * size)::bigint, p.launched) END,
           temp, p.wal_bytes, p.index_bytes, p.largest, p.rounds, p.miss, outgrows,
           _pgdyno.caveat(sweep.server, subject, p.seen, p.doublings, p.miss, p.rough, p.spills, p.wanted, p.launched, temp, CASE WHEN outgrows THEN bytes END)
    FROM pooled p, fastest,
         LATERAL (SELECT CASE WHEN need.sorts THEN p.passes + (p.launched > 0)::int END AS passes) merging,
         -- Within one model, errors in the prices partly cancel.
         LATERAL (SELECT CASE WHEN p.model = fastest.model
             THEN _pgdyno.variance_along(_pgdyno.plus(p.total, fastest.total, -p.time / fastest.time), p.covariance)
                  / p.time ^ 2
             ELSE _pgdyno.variance_along(p.total, p.covariance) / p.time ^ 2
                  + _pgdyno.variance_along(fastest.total, fastest.covariance) / fastest.time ^ 2 END AS variance) ratio,
         LATERAL (SELECT CASE WHEN NOT need.sorts THEN p.temp_bytes WHEN p.spills OR p.launched > 0 THEN (need.temp_per_row * size)::bigint ELSE 0 END) t (temp),
         LATERAL (SELECT (dataset.heap_bytes + dataset.toast_bytes) * scale + coalesce(temp, 0)) b (bytes),
         LATERAL (SELECT bytes > cache AND bytes * p.largest / size <= cache,
                         CASE WHEN p.wanted < p.launched THEN (p.launched + 1.0) / (p.wanted + 1) ELSE 1 END::float8) o (outgrows, lacking),
         LATERAL (SELECT sqrt(_pgdyno.model_doubt(subject.method, p.doublings, p.beyond_noise) ^ 2
                              + 1.64 ^ 2 * least(1, _pgdyno.variance_along(p.total, p.covariance) / p.time ^ 2))) r (reach);
END $$;
