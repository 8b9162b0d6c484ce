-- Both are NULL where they were not counted.
ALTER TABLE _pgdyno.timing
    ADD sample_scans    float8, -- how many times over the statement has read the tables of which the twin has a sample
    ADD triggering_rows bigint; -- the fewest rows of one sample that may have set off triggers or foreign keys
