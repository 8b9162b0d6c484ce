-- 12 million rides in a few cities, in the order of their start.
SELECT setseed(0.28);
CREATE TABLE trips AS
SELECT id, floor(200000 * random() ^ 2)::int AS driver_id, md5(floor(random() * 4e6)::text)::uuid AS rider,
       timestamptz '2025-01-01 UTC' + (id * 2 + random() * 3600) * interval '1 s' AS started_at,
       round((4 + 90 * random() ^ 3)::numeric, 2) AS fare,
       upper(left(md5(random()::text), 8)) AS receipt,
       (ARRAY['Lisbon', 'Porto', 'Braga', 'Faro', 'Coimbra'])[1 + floor(5 * random() ^ 2)] AS city,
       ARRAY[floor(12 * random()), 100 + floor(30000 * random() ^ 3)]::int[] AS zones
FROM (SELECT generate_series(1, 12000000::bigint)) numbered (id);
VACUUM ANALYZE trips;
