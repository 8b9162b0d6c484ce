-- The tables and keys of TPC-H, with 2.9M generated rows. A third of the customers order nothing, as there.
SELECT setseed(0.26);
CREATE FUNCTION up_to(most int) RETURNS int VOLATILE RETURN 1 + floor(most * random())::int;
CREATE TABLE nation AS SELECT n AS n_nationkey, 'NATION ' || n AS n_name, n % 5 AS n_regionkey FROM generate_series(1, 25) n;
CREATE TABLE supplier AS
SELECT n AS s_suppkey, 'Supplier#' || n AS s_name, up_to(25) AS s_nationkey, up_to(10000)::numeric AS s_acctbal
FROM generate_series(1, 3200) n;
CREATE TABLE part AS
SELECT n AS p_partkey, md5(n::text) AS p_name, 'Brand#' || up_to(25) AS p_brand, 'TYPE ' || up_to(150) AS p_type,
       up_to(50) AS p_size, 900 + up_to(1200)::numeric AS p_retailprice
FROM generate_series(1, 64000) n;
CREATE TABLE partsupp AS
SELECT p_partkey AS ps_partkey, 1 + (p_partkey + 800 * turn) % 3200 AS ps_suppkey, up_to(9999) AS ps_availqty,
       up_to(1000)::numeric AS ps_supplycost, repeat(md5(random()::text), 3) AS ps_comment
FROM part, generate_series(0, 3) turn ORDER BY 1;
CREATE TABLE customer AS
SELECT n AS c_custkey, 'Customer#' || n AS c_name, up_to(25) AS c_nationkey, up_to(2000000000)::text AS c_phone,
       up_to(10000)::numeric AS c_acctbal, 'SEGMENT ' || up_to(5) AS c_mktsegment, repeat(md5(random()::text), 2) AS c_comment
FROM generate_series(1, 48000) n;
CREATE TABLE orders AS
SELECT n AS o_orderkey, 3 * up_to(16000) - up_to(2) AS o_custkey, (ARRAY['F', 'O', 'P'])[1 + (random() < 0.5)::int + (random() < 0.03)::int] AS o_orderstatus,
       up_to(400000)::numeric AS o_totalprice, date '1992-01-01' + up_to(2400) AS o_orderdate,
       up_to(5) || '-PRIORITY' AS o_orderpriority, 'Clerk#' || up_to(320) AS o_clerk, md5(random()::text) AS o_comment
FROM generate_series(1, 500000) n;
CREATE TABLE lineitem AS
SELECT o_orderkey AS l_orderkey, line AS l_linenumber, part AS l_partkey, 1 + (part + 800 * up_to(4)) % 3200 AS l_suppkey,
       up_to(50)::numeric AS l_quantity, up_to(100000)::numeric AS l_extendedprice, o_orderdate + up_to(120) AS l_shipdate,
       'MODE ' || up_to(7) AS l_shipmode, left(md5(random()::text), 24) AS l_comment
FROM (SELECT o_orderkey, o_orderdate, line, up_to(64000) AS part FROM orders, generate_series(1, 1 + o_orderkey % 7) line) lines;

ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey), ADD FOREIGN KEY (s_nationkey) REFERENCES nation;
ALTER TABLE part ADD PRIMARY KEY (p_partkey);
ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey), ADD FOREIGN KEY (ps_partkey) REFERENCES part,
    ADD FOREIGN KEY (ps_suppkey) REFERENCES supplier;
ALTER TABLE customer ADD PRIMARY KEY (c_custkey), ADD FOREIGN KEY (c_nationkey) REFERENCES nation;
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey), ADD FOREIGN KEY (o_custkey) REFERENCES customer;
ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber), ADD FOREIGN KEY (l_orderkey) REFERENCES orders,
    ADD FOREIGN KEY (l_partkey, l_suppkey) REFERENCES partsupp;
VACUUM ANALYZE;
