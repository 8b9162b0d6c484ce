-- What the size of a hash index and the time of a GIN build depend on.

-- The most rows that the planner may assume once a migration's earlier statements have run, which sets the buckets.
-- NULL if they change no rows.
ALTER TABLE _pgdyno.source ADD assumed_rows float8;

-- The part of index_bytes that is in new hash indexes.
ALTER TABLE _pgdyno.timing ADD bucket_bytes bigint NOT NULL DEFAULT 0;

-- Its samples read as few strips as they can, and so keep rows that lie together.
ALTER TABLE _pgdyno.source ADD keeps_neighbours boolean NOT NULL DEFAULT false;
