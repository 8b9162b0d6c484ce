-- A hash index gets its buckets by the planner's count of rows, which a migration's earlier statements may outdate.

-- The most rows that the planner may assume once those statements have run. NULL if they change no rows.
ALTER TABLE _pgdyno.source ADD assumed_rows float8;

-- The part of index_bytes that is in new hash indexes.
ALTER TABLE _pgdyno.timing ADD bucket_bytes bigint NOT NULL DEFAULT 0;
