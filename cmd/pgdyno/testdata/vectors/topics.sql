-- 120,000 short vectors as a text model gives them: each is a mix of 24 directions, near one of 200 topics of
-- unequal sizes.
CREATE EXTENSION vector;
SELECT setseed(0.16);
CREATE TABLE directions AS
SELECT d, ARRAY(SELECT random_normal() + 0 * d FROM generate_series(1, 96))::vector AS direction
FROM generate_series(1, 24) d;
CREATE TABLE topics AS SELECT topic, d, random_normal() AS weight FROM generate_series(0, 199) topic, directions;
CREATE TABLE drawn AS
SELECT id, sum(direction * array_fill(weight + random_normal(0, 0.8), '{96}')::vector)::halfvec(96) AS embedding
FROM (SELECT id, floor(200 * random() ^ 2) AS topic FROM generate_series(1, 120500) id) texts
JOIN topics USING (topic) JOIN directions USING (d)
GROUP BY id;
CREATE TABLE items AS SELECT * FROM drawn WHERE id <= 120000 ORDER BY id;
CREATE TABLE questions AS SELECT embedding FROM drawn WHERE id > 120000;
DROP TABLE drawn;
VACUUM ANALYZE;
