-- 1.5 million hotel stays in the order of their booking, with keys that come in that order and keys that do not.
SELECT setseed(0.53);
CREATE TABLE stays AS
SELECT tstzrange(arrival, arrival + (1 + floor(14 * random() ^ 3)) * interval '1 day') AS nights,
       numrange(price, price * 1.2) AS prices,
       point(hashint4(town) / 2e7 + random(), hashint4(-town) / 4e7 + random()) AS hotel,
       box(corner, corner + point(random(), random())) AS map_view,
       inet '10.0.0.0' + floor(1.6e7 * random() ^ 2)::int AS address,
       format('/towns/%s/hotels/%s', town, floor(3000 * random())) AS page
FROM (SELECT timestamptz '2024-01-01 UTC' + id * interval '40 s' + 60 * random() ^ 2 * interval '1 day' AS arrival,
             round((30 + 400 * random() ^ 2)::numeric, 2) AS price, floor(2000 * random() ^ 3)::int AS town,
             point(300 * random(), 150 * random()) AS corner
      FROM generate_series(1, 1500000) id) booked;
VACUUM ANALYZE stays;
