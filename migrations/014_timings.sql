-- A migration's statements are timed in twins that have rows.
--
--   sweep ─ statement ─ reach
--         ─ timing_twin ─ dataset
--                       ─ timing

ALTER TABLE _pgdyno.statement
    ADD needs_timing boolean NOT NULL DEFAULT false,
    ADD is_only_tried boolean NOT NULL DEFAULT false, -- it is brief, and runs there only to see whether it fails
    ADD was_drawn_for boolean NOT NULL DEFAULT false, -- those twins have the rows that it needs
    ADD blocked_tables text[] NOT NULL DEFAULT '{}', -- those that its transaction keeps writers from by then
    ADD closed_tables text[] NOT NULL DEFAULT '{}',  -- of those, the ones that it keeps readers from too
    -- Its own answer, on the real rows:
    ADD is_forecast boolean,
    ADD seconds float8,
    ADD low_seconds float8,
    ADD high_seconds float8,
    ADD table_bytes bigint,
    ADD index_bytes bigint,
    ADD temp_bytes bigint,
    ADD wal_bytes bigint,
    ADD locked_rows bigint;

UPDATE _pgdyno.statement SET blocked_tables = ARRAY['its tables'] WHERE blocks <> 'nothing';
UPDATE _pgdyno.statement SET closed_tables = blocked_tables WHERE blocks = 'reads and writes';

-- A table of the source's whose rows a statement needs. Columns are given by their positions.
CREATE TABLE _pgdyno.reach (
    sweep_id       bigint NOT NULL,
    position       int NOT NULL,
    table_name     text NOT NULL,
    -- Of a table that is 'referenced' it needs only the rows that others point to.
    role           text NOT NULL CHECK (role IN ('referenced', 'read', 'written', 'rewritten', 'materialized view')),
    named_columns  int[] NOT NULL, -- by the statement, or by code that it sets to work
    needed_columns int[] NOT NULL, -- those, and the ones of the indexes and constraints that it sets to work
    FOREIGN KEY (sweep_id, position) REFERENCES _pgdyno.statement ON DELETE CASCADE
);
CREATE INDEX ON _pgdyno.reach (sweep_id, position);

-- A foreign key or a join between two such tables.
CREATE TABLE _pgdyno.link (
    sweep_id       bigint NOT NULL,
    position       int NOT NULL,
    child          text NOT NULL,
    child_columns  int[] NOT NULL,
    parent         text NOT NULL,
    parent_columns int[] NOT NULL,
    is_to_key      boolean NOT NULL, -- the parent's columns are unique
    FOREIGN KEY (sweep_id, position) REFERENCES _pgdyno.statement ON DELETE CASCADE
);
CREATE INDEX ON _pgdyno.link (sweep_id, position);

-- A twin with a share of the rows of all those tables. Its datasets have one table_name.
CREATE TABLE _pgdyno.timing_twin (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sweep_id   bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    share      float8 NOT NULL,
    rounds     int NOT NULL DEFAULT 0, -- that are done
    last_round int NOT NULL
);
CREATE INDEX ON _pgdyno.timing_twin (sweep_id);

ALTER TABLE _pgdyno.source
    -- Which of its rows such a twin has. NULL for the source of a build.
    ADD drawing text CHECK (drawing IN ('all', 'sample', 'referenced')),
    ADD drawn_by text[]; -- the columns whose hash draws a sample, if its rows must join those of another
ALTER TABLE _pgdyno.source_column ADD is_generated boolean NOT NULL DEFAULT false;
ALTER TABLE _pgdyno.dataset ADD timing_twin_id bigint REFERENCES _pgdyno.timing_twin ON DELETE CASCADE;
CREATE INDEX ON _pgdyno.dataset (timing_twin_id) WHERE timing_twin_id IS NOT NULL;
ALTER TABLE _pgdyno.step ADD dataset_id bigint REFERENCES _pgdyno.dataset ON DELETE SET NULL; -- with no series

-- What one statement took in one round. It has the commit that follows it.
CREATE TABLE _pgdyno.timing (
    timing_twin_id bigint NOT NULL REFERENCES _pgdyno.timing_twin ON DELETE CASCADE,
    round          int NOT NULL,
    position       int NOT NULL,
    share          float8 NOT NULL, -- of the real rows of the table that it mainly works on
    least_share    float8 NOT NULL, -- of any that it works on
    most_share     float8 NOT NULL,
    seconds        float8 NOT NULL,
    wal_bytes      bigint,
    table_bytes    bigint NOT NULL,
    index_bytes    bigint NOT NULL,
    sorted_bytes   bigint NOT NULL, -- the most that it sorted or hashed at once
    subplan_bytes  bigint NOT NULL, -- of its largest hashed subplan that reads a sample
    rescans        boolean NOT NULL, -- its plan reads a whole sample again for each row of another
    written_rows   bigint NOT NULL,
    locked_rows    bigint NOT NULL,
    PRIMARY KEY (timing_twin_id, position, round)
);
