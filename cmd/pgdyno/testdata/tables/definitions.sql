-- The lines of the GNU Collaborative International Dictionary of English, from Debian's dict-gcide, each with a made-up
-- place and period.
CREATE EXTENSION IF NOT EXISTS pg_trgm;
SELECT setseed(0.28);
CREATE TEMPORARY TABLE printed (line text);
\copy printed FROM PROGRAM 'zcat /usr/share/dictd/gcide.dict.dz | tr -cd "\n -[]-~" | grep "[a-z]"'
CREATE TABLE definitions AS
SELECT copy || ' ' || btrim(line) AS line, point(100 * random() ^ 2, 100 * random()) AS place,
       int4range(first, first + 1 + floor(500 * random() ^ 4)::int) AS period
FROM (SELECT copy, line, floor(1e7 * random())::int AS first FROM generate_series(1, 2) copy, printed) repeated;
VACUUM ANALYZE definitions;
