-- The tables that statements.sql finds. Those with rows have 400, on more pages than a small table has.
CREATE SCHEMA attic;
CREATE EXTENSION btree_gist;
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN amount AS int;
CREATE SEQUENCE ticket;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * $1; END';

CREATE TABLE shop (id int PRIMARY KEY, name text);
CREATE TABLE crate (id int PRIMARY KEY, shop int, code varchar(40), price numeric(8, 2), packed timestamp, note text,
                    weight amount, mood mood);
CREATE INDEX crate_code ON crate (code);
CREATE INDEX crate_packed ON crate (packed);
CREATE INDEX crate_note ON crate (note);
CREATE TABLE blank (id int, name text);
CREATE SEQUENCE first_of_two OWNED BY crate.id;
CREATE SEQUENCE second_of_two OWNED BY crate.id;
CREATE TABLE log (id int NOT NULL, name text) PARTITION BY RANGE (id);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (1000);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (1000) TO (2000);
CREATE TABLE event (id int NOT NULL, name text) PARTITION BY RANGE (id);
CREATE TABLE event_rest PARTITION OF event DEFAULT;

CREATE VIEW attic.filler AS SELECT id, repeat(md5(id::text), 6) AS name FROM generate_series(1, 400) id;
INSERT INTO shop TABLE attic.filler;
INSERT INTO crate SELECT id, id, id, id, '2020-01-01', name, id, 'calm' FROM attic.filler;
INSERT INTO log TABLE attic.filler UNION ALL SELECT id + 1000, name FROM attic.filler;
INSERT INTO event TABLE attic.filler;
CREATE TABLE bare AS TABLE attic.filler;
CREATE TABLE heir AS TABLE attic.filler;
CREATE TABLE busy AS TABLE attic.filler;
CREATE TABLE spare AS TABLE attic.filler;
CREATE TABLE log_2 AS SELECT id + 2000 AS id, name FROM attic.filler;
CREATE TABLE log_3 AS SELECT id + 3000 AS id, name FROM attic.filler;
ALTER TABLE log_2 ALTER id SET NOT NULL;
ALTER TABLE log_3 ALTER id SET NOT NULL, ADD CHECK (id >= 3000 AND id < 4000);
DROP VIEW attic.filler;

CREATE VIEW shop_names AS SELECT id, name FROM shop;
CREATE MATERIALIZED VIEW shop_copy AS SELECT id, name FROM shop;
CREATE UNIQUE INDEX ON shop_copy (id);
ANALYZE;
