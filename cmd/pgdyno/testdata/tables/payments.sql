-- :rows narrow rows, about eight to an account.
SELECT setseed(0.41);
CREATE TABLE payments AS
SELECT id, (random() * :rows / 8)::int AS account_id, (random() ^ 4 * 1e6)::int AS cents,
       timestamptz '2024-01-01 UTC' + id * interval '1 s' AS paid_at
FROM (SELECT generate_series(1, :rows::bigint)) numbered (id);
VACUUM ANALYZE payments;
