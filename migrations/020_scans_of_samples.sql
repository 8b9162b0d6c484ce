-- How many times over a statement has read the tables of which the twin has a sample.
-- NULL where that was not counted.
ALTER TABLE _pgdyno.timing ADD sample_scans float8;
