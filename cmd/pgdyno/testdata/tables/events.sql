-- 2^24 events of an application, in six partitions that grow from one to the next.
SELECT setseed(0.41);
CREATE TABLE events (id bigint, at timestamptz, user_id int, kind text, token uuid, place point, payload jsonb)
PARTITION BY RANGE (id);
SELECT format('CREATE TABLE events_%s PARTITION OF events FOR VALUES FROM (%s) TO (%s)',
              part, floor(2 ^ 24 * ((part - 1) / 6.0) ^ 1.5), floor(2 ^ 24 * (part / 6.0) ^ 1.5))
FROM generate_series(1, 6) part \gexec
INSERT INTO events
SELECT id, timestamptz '2024-01-01 UTC' + id * interval '1 s', random() * random() * 3e6,
       (ARRAY['view', 'view', 'view', 'click', 'click', 'search', 'purchase'])[1 + floor(random() * 7)],
       md5(id::text)::uuid, point(360 * random() - 180, 60 * (random() - random())),
       jsonb_build_object('page', floor(1 / (random() + 1e-6) ^ 0.9)::int, 'visit', (id / 40 + random() * 50)::int)
FROM generate_series(0, (1 << 24) - 1) id;
VACUUM ANALYZE events;
