-- Tables and indexes that are hard to copy. The role that rehearses them owns none of them.
CREATE SCHEMA "Odd Shop";
SET search_path = "Odd Shop", public;
SELECT setseed(0.5);

CREATE TYPE mood AS ENUM ('new', 'paid', 'sent');
CREATE FUNCTION squash(text) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN RETURN replace($1, ''a'', ''''); END';

CREATE TABLE "Sales" (
    id      int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    gone    text,
    "Buyer" text COLLATE "POSIX" NOT NULL,
    state   mood DEFAULT 'new',
    sold    timestamptz,
    place   point,
    tags    int[],
    period  int4range,
    memo    text COMPRESSION pglz,
    cents   bigint GENERATED ALWAYS AS (id * 100) STORED,
    CONSTRAINT one_at_a_time EXCLUDE USING gist (period WITH &&)
) WITH (fillfactor = 70, parallel_workers = 1, toast_tuple_target = 512, autovacuum_enabled = on);
ALTER TABLE "Sales" DROP gone, ALTER memo SET STORAGE MAIN;
INSERT INTO "Sales" ("Buyer", state, sold, place, tags, period, memo)
SELECT md5(n::text), CASE WHEN n > 7700 THEN 'new' ELSE 'sent' END::mood, timestamptz '2024-06-01 00:00+00' + n * interval '1 hour',
       point(random(), random()), ARRAY[n % 7, n % 1000], int4range(n, n + 1), left(md5((-n)::text), 12)
FROM generate_series(1, 8000) n;
REINDEX TABLE "Sales";

CREATE INDEX "By Buyer" ON "Sales" ("Buyer" text_pattern_ops DESC NULLS LAST, sold) INCLUDE (cents) WITH (fillfactor = 50);
CREATE UNIQUE INDEX by_expression ON "Sales" (squash("Buyer") COLLATE "C");
CREATE INDEX only_new ON "Sales" (sold) WHERE state = 'new' AND sold > '2024-07-03 04:05+00';
CREATE INDEX "i ON ""Odd Shop"".""Sales"" USING x" ON "Sales" (id) WHERE memo <> '"Odd Shop"."Sales"; --\';
CREATE INDEX by_hash ON "Sales" USING hash (memo);
CREATE INDEX by_tags ON "Sales" USING gin (tags) WITH (fastupdate = off);
CREATE INDEX by_trigram ON "Sales" USING gin (memo gin_trgm_ops);
CREATE INDEX by_place ON "Sales" USING gist (place);
CREATE INDEX by_quadrant ON "Sales" USING spgist (place);
CREATE INDEX by_range ON "Sales" USING brin (sold) WITH (pages_per_range = 2);

-- A child by plain inheritance is no part of its parent's indexes.
CREATE TABLE base AS SELECT generate_series(1, 3000) AS id;
CREATE TABLE heir () INHERITS (base);
INSERT INTO heir SELECT generate_series(1, 9000);
CREATE INDEX base_only ON base (id);

CREATE MATERIALIZED VIEW totals AS SELECT "Buyer", cents FROM "Sales";
CREATE UNIQUE INDEX on_view ON totals ("Buyer");

CREATE TABLE visits (day int, shard int, page text) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF visits FOR VALUES FROM (MINVALUE) TO (20) WITH (fillfactor = 50);
CREATE TABLE middle PARTITION OF visits FOR VALUES FROM (20) TO (60) PARTITION BY HASH (shard);
CREATE TABLE middle_0 PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE middle_1 PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE late (page text, shard int, day int);
ALTER TABLE visits ATTACH PARTITION late DEFAULT;
ALTER TABLE late ALTER page SET STORAGE EXTERNAL;
INSERT INTO visits SELECT n % 80, n, left(md5(n::text), 12) FROM generate_series(1, 40000) n;
CREATE INDEX by_page ON visits (page);

VACUUM ANALYZE;
