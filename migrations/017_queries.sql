-- Queries run in a twin that has every table which they need, as it is.
--
--   sweep ─ query
--         ─ source ─ present_index

-- Where a parameter gets its values from. No value is ever stored.
CREATE TYPE _pgdyno.parameter AS (
    number     int,
    type       text,
    role       text,  -- see sql/plan/parameters.sql
    table_name text,  -- NULL for the table of the index
    alias      text,  -- the parameters of one alias take their values from one row
    expression text,
    row_offset int);  -- or from so many rows further on

CREATE TABLE _pgdyno.query (
    sweep_id    bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    number      int NOT NULL,                    -- its place in the sweep's queries
    command     text NOT NULL DEFAULT 'SELECT',  -- or the INSERT, UPDATE, DELETE or MERGE that it has
    table_name  text,                            -- that it writes to
    locks_rows  boolean NOT NULL DEFAULT false,
    parameters  _pgdyno.parameter[] NOT NULL DEFAULT '{}',
    source_plan text[],                          -- the real server's scans and joins; NULL if it was not asked
    PRIMARY KEY (sweep_id, number)
);
INSERT INTO _pgdyno.query (sweep_id, number) SELECT id, generate_subscripts(queries, 1) FROM _pgdyno.sweep;

-- A valid index that the real table has today.
CREATE TABLE _pgdyno.present_index (
    source_id     bigint NOT NULL REFERENCES _pgdyno.source ON DELETE CASCADE,
    name          text NOT NULL, -- as in SQL, with its schema
    clause        text NOT NULL, -- what follows the table's name in CREATE INDEX
    is_unique     boolean NOT NULL,
    is_constraint boolean NOT NULL,
    PRIMARY KEY (source_id, name)
);

-- Those with no position are of the sweep's queries.
ALTER TABLE _pgdyno.reach ALTER position DROP NOT NULL, REPLICA IDENTITY FULL,
    ADD FOREIGN KEY (sweep_id) REFERENCES _pgdyno.sweep ON DELETE CASCADE;
ALTER TABLE _pgdyno.link ALTER position DROP NOT NULL, REPLICA IDENTITY FULL,
    ADD FOREIGN KEY (sweep_id) REFERENCES _pgdyno.sweep ON DELETE CASCADE;

-- A twin for queries has no rounds of its own. Its first dataset is the one that trials build on.
ALTER TABLE _pgdyno.timing_twin ADD is_complete boolean NOT NULL DEFAULT false; -- it has its indexes and constraints

-- A write's figures are for one run of it.
ALTER TABLE _pgdyno.measurement
    ADD iterative_scan text NOT NULL DEFAULT 'off',
    ADD rows_returned float8,                    -- or written
    ADD is_short boolean NOT NULL DEFAULT false, -- a search returned fewer rows than the exact one
    ADD wal_bytes bigint,
    ADD hot_share float8,                        -- of the rows that it updated
    ADD present_indexes text[],                  -- those of the table that it used
    ADD plan text[],                             -- as in query.source_plan
    DROP CONSTRAINT measurement_pkey,
    ADD PRIMARY KEY (trial_id, query, search_value, iterative_scan);

ALTER TABLE _pgdyno.answer ADD iterative_scan _pgdyno.setting; -- that goes with its search
