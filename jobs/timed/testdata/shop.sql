ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
CREATE TABLE country (code text PRIMARY KEY);
CREATE TABLE customer (id int PRIMARY KEY, email text, country text REFERENCES country, secret text);
CREATE TABLE orders (
    id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customer, status text, total int, amount text,
    note text, updated_at timestamptz);
CREATE TABLE item (order_id int, quantity int);
CREATE TABLE audit (id bigserial PRIMARY KEY, order_id int, what text);
CREATE TABLE visit (day int, page text) PARTITION BY RANGE (day);
CREATE TABLE visit_old PARTITION OF visit FOR VALUES FROM (0) TO (10);
CREATE TABLE visit_new (LIKE visit);
INSERT INTO country SELECT 'c' || n FROM generate_series(0, 9) n;
INSERT INTO customer SELECT n, 'u' || n || '@example.com', 'c' || n % 10, 'secret-' || n FROM generate_series(1, 12000) n;
INSERT INTO orders (customer_id, status, total, amount, note)
SELECT 1 + n % 12000, 'new', n % 1000, n % 77, md5(n::text) FROM generate_series(1, 24000) n;
INSERT INTO item SELECT 1 + n / 2, n % 7 FROM generate_series(0, 47999) n;
INSERT INTO visit SELECT n % 10, 'home' FROM generate_series(1, 12000) n;
INSERT INTO visit_new SELECT 10 + n % 10, 'cart' FROM generate_series(1, 12000) n;
CREATE INDEX ON visit (page);
CREATE INDEX by_customer ON orders (customer_id);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at := now();
    INSERT INTO audit (order_id, what) VALUES (NEW.id, NEW.status);
    RETURN NEW;
END $$;
CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
CREATE MATERIALIZED VIEW counted AS SELECT order_id, sum(quantity) FROM item GROUP BY order_id;
VACUUM ANALYZE;
