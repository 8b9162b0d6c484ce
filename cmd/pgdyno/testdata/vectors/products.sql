-- 100,000 vectors of length 1, for the inner product: variants of 5,000 products in 40 departments.
CREATE EXTENSION vector;
SELECT setseed(0.61);
CREATE FUNCTION scattered(width float8) RETURNS vector VOLATILE
RETURN ARRAY(SELECT random_normal(0, width / sqrt(d)) FROM generate_series(1, 128) d)::vector;
CREATE TABLE departments AS SELECT department, scattered(1) AS centre FROM generate_series(0, 39) department;
CREATE TABLE products AS
SELECT product, centre + scattered(0.7) AS centre
FROM generate_series(0, 4999) product JOIN departments ON department = product % 40;
CREATE TABLE drawn AS
SELECT id, l2_normalize(centre + scattered(0.7))::vector(128) AS embedding
FROM (SELECT id, floor(5000 * random()) AS product FROM generate_series(1, 100500) id) variants JOIN products USING (product);
CREATE TABLE items AS SELECT * FROM drawn WHERE id <= 100000 ORDER BY id;
CREATE TABLE questions AS SELECT embedding FROM drawn WHERE id > 100000;
DROP TABLE drawn;
VACUUM ANALYZE;
