-- How many times over a statement has read a twin's sample, and its lookups in that one's indexes. All tables that the
-- migration has made count as one, which has no name.
CREATE TYPE _pgdyno.sample_scans AS (table_name text, scans float8, lookups float8, found_rows float8);

-- Both are NULL where they were not counted.
ALTER TABLE _pgdyno.timing
    ADD sample_scans    _pgdyno.sample_scans[],
    ADD triggering_rows bigint; -- the fewest rows of one sample that may have set off triggers or foreign keys

-- The rows of one batch, if the statement loops over such.
ALTER TABLE _pgdyno.reach ADD batch_rows bigint;
