-- What a sample's recall says of the whole table. The figures are pgvector 0.8's, and every check must be true.
CREATE FUNCTION search(share float8, indexed_rows bigint, held_rows int, recall float8, error float8)
RETURNS _pgdyno.lookup LANGUAGE sql AS $$
    SELECT jsonb_populate_record(NULL::_pgdyno.lookup, jsonb_build_object(
        'definition_id', 1, 'search_value', 10, 'iterative_scan', 'off',
        'share', share, 'indexed_rows', indexed_rows, 'held_rows', held_rows,
        'recall', recall, 'recall_error', error))
$$;
CREATE FUNCTION built(method text, clause text) RETURNS _pgdyno.definition LANGUAGE sql AS $$
    SELECT jsonb_populate_record(NULL::_pgdyno.definition, jsonb_build_object('method', method, 'clause', clause))
$$;

-- The share of neighbours missed on a 32nd, a 16th and an eighth of the rows, and on all.
SELECT name, family, on_all, round(expected::numeric, 3) AS expected, round(most::numeric, 3) AS most,
       abs(expected - on_all) < 0.025 AS is_near, most >= on_all AS is_covered
FROM (VALUES ('images',                        'graph',    '{0.011, 0.009, 0.020}'::float8[], 0.05),
             ('topics',                        'graph',    '{0.029, 0.033, 0.048}', 0.1),
             ('topics whose misses grow late', 'graph',    '{0.018, 0.020, 0.023}', 0.058),
             ('noise',                         'graph',    '{0.005, 0.010, 0.026}', 0.1),
             ('words',                         'clusters', '{0.111, 0.096, 0.081}', 0.05),
             ('topics',                        'clusters', '{0.226, 0.176, 0.147}', 0.1)
     ) sets (name, family, misses, on_all),
     LATERAL (SELECT array_agg(search(2 ^ (size - 6.0), 9000, 500, 1 - miss, sqrt(miss / 4000)) ORDER BY size)
              FROM unnest(misses) WITH ORDINALITY sizes (miss, size)) sampled (searches),
     _pgdyno.seen_miss_power(searches, _pgdyno.usual_miss_power(family)),
     LATERAL (SELECT 1 - _pgdyno.carried_recall(searches[3], 0, power, 1, 0) AS expected,
                     1 - _pgdyno.carried_recall(searches[3], 1, power * margin, 1, 0) AS most) carried;

-- One size of sample gets a wider margin. On all 33,000 Gaussian vectors the recall was 0.932, and the usual margin
-- would promise over 0.95.
SELECT round(low::numeric, 3) AS low, low BETWEEN 0.932 - 0.01 AND 0.932 AS is_just_below
FROM search(0.119, 3587, 398, 0.9884, 0.0018) search,
     _pgdyno.seen_miss_power(ARRAY[search], _pgdyno.usual_miss_power('graph')),
     _pgdyno.carried_recall(search, 1, power * margin, 1, 0) low;

-- The margin of clusters covers how far off the forecasts for 1,024 lists were, from an eighth of the topics and the
-- products. 500 queries measured all rows, to about 0.005.
SELECT forecast, on_all, round(low::numeric, 3) AS low, low < on_all + 0.005 AS is_covered
FROM (VALUES (0.923, 0.904), (0.963, 0.941), (0.937, 0.896), (0.973, 0.954), (0.991, 0.980)) seen (forecast, on_all),
     _pgdyno.usual_miss_power('clusters'),
     _pgdyno.carried_recall(search(0.125, 11250, 1250, forecast, sqrt((1 - forecast) / 4000)), 1, margin, 1, 0) low;

-- A sparse graph's margin is as wide as was measured, on an eighth of the products and on all.
SELECT clause, on_all, round(low::numeric, 3) AS low, abs(low - on_all) < 0.015 AS is_near
FROM (VALUES ($$WITH (m='8', ef_construction='64')$$,   0.968, 0.005, 0.862),
             ($$WITH (ef_construction='64', m='8')$$,   0.968, 0.005, 0.862),
             ($$WITH (m='16', ef_construction='128')$$, 0.991, 0.002, 0.973),
             ($$WITH (ef_construction='128')$$,         0.991, 0.002, 0.973)) seen (clause, recall, error, on_all),
     _pgdyno.usual_miss_power('graph'),
     _pgdyno.carried_recall(search(0.125, 11639, 500, recall, error), 1,
                            usual * margin * _pgdyno.sparse_margin(built(NULL, clause)), 1, 0) low;

-- Misses from rounding do not grow like a graph's. On an eighth of the topics and on all, the longest searches missed
-- 0.0006. The last two must still promise 0.99, and the first must not.
SELECT recall, on_all, round(low::numeric, 4) AS low, low < on_all AS is_covered, (low >= 0.99) = promises AS is_right
FROM (VALUES (0.9948, 0.0012, 0.985, false), (0.9986, 0.0005, 0.9926, true), (0.9992, 0.0004, 0.997, true)
     ) seen (recall, error, on_all, promises),
     _pgdyno.usual_miss_power('graph'),
     _pgdyno.carried_recall(search(0.125, 15000, 500, recall, error), 1, usual * margin, 1, 0.0006) low;

-- A sample with few vectors, here of Gaussian noise, promises no more than all rows keep.
SELECT seen.method, vectors, on_all, round(low::numeric, 3) AS low, low < on_all + 0.005 AS is_covered
FROM (VALUES ('hnsw',    NULL,                    160,  18, 0.075, 0.982, 0.01,  0.765),
             ('hnsw',    NULL,                    175,  19, 0.048, 1,     0,     0.941),
             ('hnsw',    NULL,                   1637, 182, 0.076, 1,     0,     0.98),
             ('ivfflat', $$WITH (lists='512')$$, 1620, 180, 0.075, 0.993, 0.002, 0.97)
     ) seen (method, clause, vectors, held, share, recall, error, on_all),
     built(method, clause) built, _pgdyno.usual_miss_power(_pgdyno.family_of(built)),
     _pgdyno.carried_recall(search(share, vectors, held, recall, error), 1, usual * margin,
                            _pgdyno.optimism(built, vectors), 0) low;

-- Only on a sample may the low recall be a hundredth short. The first and the third reach what was asked.
SELECT given.*, _pgdyno.reaches(jsonb_populate_record(NULL::_pgdyno.lookup, to_jsonb(given)), asked)
FROM (VALUES (0.95, 0.125, 0.956, 0.941), (0.95, 0.125, 0.956, 0.939), (0.99, 0.125, 0.991, 0.981),
             (0.99, 0.125, 0.991, 0.979), (0.99, 0.125, 0.989, 0.986), (0.99, 1, 0.991, 0.989)
     ) given (asked, share, expected_recall, low_recall);
