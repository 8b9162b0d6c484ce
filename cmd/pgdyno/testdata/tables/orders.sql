-- The table that the forecasts were tuned on: orders as a shop has them. Of :rows * 5/4 rows a fifth were deleted.
CREATE EXTENSION IF NOT EXISTS pg_trgm;
SELECT setseed(0.14);
CREATE TABLE orders AS
SELECT id,
       1 + floor(random() * :rows / 3)::int AS customer_id,       -- about three orders each, anywhere
       (id / 4)::int AS basket_id,                                -- about three, side by side
       floor(exp(random() * ln(:rows / 10.0)))::int AS product_id, -- by Zipf's law
       (ARRAY['shipped', 'returned', 'cancelled', 'open'])[1 + floor(random() ^ 6 * 4)] AS status,
       timestamptz '2020-01-01 UTC' + (id + random() * 600) * interval '10 s' AS placed_at,
       round((random() ^ 3 * 900)::numeric, 2) AS total,
       CASE WHEN random() < 0.1 THEN floor(random() * 5000)::int END AS coupon_id,
       initcap(translate(substr(md5(person::text), 1, 5 + person % 7), '0123456789', 'éolnrstuäi')) || '.'
           || translate(substr(md5(person::text), 20, 6), '0123456789', 'aeimnorstk') || '@example.com' AS email,
       'https://shop.example.com/account/orders/invoice/' || substr(md5(id::text), 1, 12) AS invoice_url,
       point(random() ^ 2 * 20, random() ^ 2 * 10) AS ships_to,
       jsonb_build_object('channel', (ARRAY['web', 'app', 'phone'])[1 + floor(random() ^ 2 * 3)],
                          'campaign', floor(exp(random() * ln(5000.0)))::int,
                          'referrer', 'r' || floor(random() ^ 4 * :rows / 8)) AS details
FROM (SELECT id, floor(random() * :rows)::int AS person FROM generate_series(1, :rows::bigint * 5 / 4) id) numbered;
DELETE FROM orders WHERE random() < 0.2;
VACUUM ANALYZE orders;
