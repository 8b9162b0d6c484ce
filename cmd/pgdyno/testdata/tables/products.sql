-- The vectors that the forecasts were tuned on: :rows of 64 dimensions, in 200 clusters.
CREATE EXTENSION IF NOT EXISTS vector;
SELECT setseed(0.14);
CREATE TABLE products AS
SELECT id, ARRAY(SELECT hashint4(id % 200 * 64 + dimension) / 2e9 + random() FROM generate_series(1, 64) dimension)
               ::vector(64) AS embedding
FROM generate_series(1, :rows) id;
VACUUM ANALYZE products;
