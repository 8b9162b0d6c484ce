-- A small table has the slowest index: trigrams of the articles' texts, which are in TOAST. That is about half of the
-- work. 75 indexes; :scale multiplies the rows.
SELECT setseed(0.15);
CREATE EXTENSION pg_trgm;

SELECT format($$
    CREATE TABLE sales_%1$s AS
    SELECT id, (random() * 50000)::int AS article_id, (random() * 1e6)::int AS customer_id,
           timestamptz '2024-01-01 UTC' + id * interval '1 min' AS sold_at, md5(id::text) AS receipt,
           repeat('x', 40) AS remark
    FROM generate_series(1, %2$s) id$$, region, :scale * (200000 + 20000 * region)),
    format('ALTER TABLE sales_%s ADD PRIMARY KEY (id)', region),
    format('CREATE INDEX ON sales_%s (article_id)', region),
    format('CREATE INDEX ON sales_%s (customer_id, sold_at)', region),
    format('CREATE INDEX ON sales_%s (sold_at)', region),
    format('CREATE INDEX ON sales_%s (receipt)', region),
    format('CREATE INDEX ON sales_%s (article_id, customer_id)', region)
FROM generate_series(1, 12) region \gexec

CREATE TABLE articles AS
SELECT id, md5(id::text) AS code,
       (SELECT string_agg(left(md5((random() ^ 2 * 30000)::int::text), 7), ' ') FROM generate_series(1, 300 + id % 80))
           AS description
FROM generate_series(1, :scale * 13000) id;
ALTER TABLE articles ADD PRIMARY KEY (id);
CREATE UNIQUE INDEX ON articles (code);
CREATE INDEX ON articles USING gin (description gin_trgm_ops);
VACUUM ANALYZE;
