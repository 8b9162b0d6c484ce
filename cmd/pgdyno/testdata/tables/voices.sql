-- 80,000 vectors of 192 dimensions, around 500 speakers of unequal weight.
CREATE EXTENSION IF NOT EXISTS vector;
SELECT setseed(0.28);
CREATE TABLE voices AS
SELECT ARRAY(SELECT hashint4(speaker * 192 + dimension) / 2e9::float8 + 1.5 * random() FROM generate_series(1, 192) dimension)
           ::vector(192) AS print
FROM (SELECT floor(500 * random() ^ 2)::int AS speaker FROM generate_series(1, 80000)) spoken;
VACUUM ANALYZE voices;
