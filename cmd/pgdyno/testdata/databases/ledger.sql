-- Two large tables have the slow indexes, beside 20 small ones. 50 indexes; :scale multiplies the rows.
SELECT setseed(0.16);

CREATE TABLE postings AS
SELECT id, (random() * 400000)::int AS account_id, (random() ^ 3 * 1e5)::numeric(12, 2) AS amount,
       timestamptz '2020-01-01 UTC' + id * interval '10 s' AS posted_at, md5(id::text)::uuid AS token
FROM generate_series(1, :scale * 3000000) id;
ALTER TABLE postings ADD PRIMARY KEY (id);
CREATE INDEX ON postings (account_id, posted_at);
CREATE INDEX ON postings (amount);
CREATE INDEX ON postings (token);
CREATE INDEX ON postings (posted_at) WHERE amount > 50000;
CREATE INDEX ON postings USING brin (posted_at);

CREATE TABLE payees AS
SELECT id, initcap(left(md5(id::text), 9)) || '@example.com' AS email, left(md5((id % 70000)::text), 12) AS town,
       point(random(), random()) AS place
FROM generate_series(1, :scale * 1200000) id;
ALTER TABLE payees ADD PRIMARY KEY (id);
CREATE INDEX ON payees (lower(email));
CREATE INDEX ON payees (town);
CREATE INDEX ON payees USING gist (place);

SELECT format('CREATE TABLE codes_%s AS SELECT id, md5(id::text) AS code FROM generate_series(1, %s) id', n, 500 * n),
       format('ALTER TABLE codes_%s ADD PRIMARY KEY (id), ADD UNIQUE (code)', n)
FROM generate_series(1, 20) n \gexec
VACUUM ANALYZE;
