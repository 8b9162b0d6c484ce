-- :scale tables of many sizes, with four indexes each.
SELECT setseed(0.18);

SELECT format($$
    CREATE TABLE tenant_%1$s AS
    SELECT id, (random() * 1000)::int AS owner_id, md5(id::text) AS name, random() AS score
    FROM generate_series(1, %2$s) id$$, n, (100 * 2000 ^ (n % 50 / 49.0))::int),
    format('ALTER TABLE tenant_%s ADD PRIMARY KEY (id)', n),
    format('CREATE INDEX ON tenant_%s (owner_id)', n),
    format('CREATE INDEX ON tenant_%s (name)', n),
    format('CREATE INDEX ON tenant_%s (score)', n)
FROM generate_series(1, :scale) n \gexec
VACUUM ANALYZE;
