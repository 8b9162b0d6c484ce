-- One table of 24 partitions that grow from month to month. 96 indexes; :scale multiplies the rows.
SELECT setseed(0.17);

CREATE TABLE readings (id bigint, month int, device int, serial text, tags int[], value float8)
PARTITION BY LIST (month);
SELECT format('CREATE TABLE readings_%1$s PARTITION OF readings FOR VALUES IN (%1$s)', month)
FROM generate_series(1, 24) month \gexec

INSERT INTO readings
SELECT month * 1e8 + n, month, (random() * 20000)::int, md5(random()::text),
       ARRAY[(random() * 50)::int, (random() * 5000)::int], random()
FROM generate_series(1, 24) month, generate_series(1, :scale * (60000 + 12000 * month)) n;
ALTER TABLE readings ADD PRIMARY KEY (id, month);
CREATE INDEX ON readings (device, value);
CREATE INDEX ON readings (serial);
CREATE INDEX ON readings USING gin (tags);
VACUUM ANALYZE;
