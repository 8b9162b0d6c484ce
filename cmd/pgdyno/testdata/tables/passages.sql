-- 50,000 vectors of 256 dimensions that vary along only 16 directions, as embeddings of text roughly do, and as many
-- short ones without any structure.
CREATE EXTENSION IF NOT EXISTS vector;
SELECT setseed(0.53);
CREATE TABLE passages AS
SELECT ARRAY(SELECT themes[1 + dimension % 16] * (hashint4(dimension) / 2e9::float8) + 0.05 * random()
             FROM generate_series(1, 256) dimension)::vector(256) AS meaning,
       ARRAY(SELECT random() + 0 * id FROM generate_series(1, 32))::vector(32) AS noise
FROM (SELECT id, ARRAY(SELECT random() - random() + 0 * id FROM generate_series(1, 16)) AS themes
      FROM generate_series(1, 50000) id OFFSET 0) written;
VACUUM ANALYZE passages;
