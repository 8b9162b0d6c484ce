-- A shop of 5M generated rows. Each line after "-- Judged" is a statement to judge, on the database as it is here.
CREATE TABLE customer (id int PRIMARY KEY, email text NOT NULL UNIQUE, country text, joined_at timestamptz, spent numeric);
CREATE TABLE orders (
    id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customer, status text, total numeric(10, 2),
    placed_at timestamptz, updated_at timestamptz, details jsonb);
CREATE TABLE item (order_id int, place smallint, product_id int, quantity int, price text, PRIMARY KEY (order_id, place));
CREATE TABLE history (id bigserial PRIMARY KEY, order_id int, old_status text, changed_at timestamptz);
CREATE TABLE visit (at date, customer_id int, page text) PARTITION BY RANGE (at);
CREATE TABLE visit_2025 PARTITION OF visit FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
CREATE TABLE visit_2026 (LIKE visit);
SELECT setseed(0.25);
INSERT INTO customer
SELECT n, left(md5(n::text), 12) || '@example.com', 'c' || floor(30 * random() ^ 2), date '2020-01-01' + n / 200
FROM generate_series(1, 300000) n;
INSERT INTO orders (customer_id, status, total, placed_at, details)
SELECT 1 + floor(300000 * random() ^ 1.5), (ARRAY['shipped', 'shipped', 'shipped', 'paid', 'void'])[1 + floor(5 * random())],
       500 * random(), timestamptz '2022-01-01' + n * interval '1 min',
       jsonb_build_object('channel', 'c' || floor(8 * random()), 'coupon', left(md5(random()::text), 8))
FROM generate_series(1, 1000000) n;
INSERT INTO item
SELECT 1 + n / 2, n % 2, floor(20000 * random()), 1 + floor(4 * random()), round(90 * random()::numeric, 2)
FROM generate_series(0, 1999999) n;
INSERT INTO visit SELECT date '2025-01-01' + n / 2000, floor(300000 * random()), '/p/' || n % 999 FROM generate_series(0, 699999) n;
INSERT INTO visit_2026 SELECT date '2026-01-01' + n / 3000, floor(300000 * random()), '/p/' || n % 999 FROM generate_series(0, 999999) n;
CREATE INDEX orders_by_customer ON orders (customer_id, placed_at);
CREATE INDEX ON item (product_id);
CREATE INDEX ON visit (customer_id);
CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO history (order_id, old_status, changed_at) VALUES (OLD.id, OLD.status, now());
    NEW.updated_at := now();
    RETURN NEW;
END $$;
CREATE TRIGGER keep_history BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION keep_history();
CREATE FUNCTION round_up_quantities() RETURNS void LANGUAGE sql AS 'UPDATE item SET quantity = 2 WHERE quantity = 1 AND place = 0';
CREATE MATERIALIZED VIEW sold AS SELECT product_id, sum(quantity) AS pieces, count(DISTINCT order_id) AS orders FROM item GROUP BY 1;
-- Judged
ALTER TABLE orders ALTER id TYPE bigint
ALTER TABLE item ALTER price TYPE numeric USING price::numeric
ALTER TABLE orders ADD channel text GENERATED ALWAYS AS (details->>'channel') STORED
ALTER TABLE customer ADD token uuid NOT NULL DEFAULT gen_random_uuid()
ALTER TABLE item ADD FOREIGN KEY (order_id) REFERENCES orders
ALTER TABLE orders ADD CHECK (details ? 'coupon' AND total >= 0)
ALTER TABLE item ALTER quantity SET NOT NULL
UPDATE orders SET status = 'cancelled' WHERE status = 'void'
UPDATE customer SET spent = summed.total FROM (SELECT customer_id, sum(total) AS total FROM orders GROUP BY 1) summed WHERE customer_id = id
CLUSTER orders USING orders_by_customer
VACUUM FULL item
ALTER TABLE visit ATTACH PARTITION visit_2026 FOR VALUES FROM ('2026-01-01') TO ('2027-01-01')
REFRESH MATERIALIZED VIEW sold
SELECT round_up_quantities()
