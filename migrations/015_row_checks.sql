-- The source's rows are searched for those that would fail a statement or a build.

ALTER TABLE _pgdyno.sweep ADD check_rows boolean NOT NULL DEFAULT true;
ALTER TABLE _pgdyno.statement ADD bad_rows bigint;
ALTER TABLE _pgdyno.source_column ADD is_required boolean NOT NULL DEFAULT false; -- it has a valid NOT NULL
ALTER TABLE _pgdyno.listed_index
    ADD unique_keys text[],     -- as in SQL, if it is unique
    ADD unique_condition text;  -- that the rows meet which must differ in those

-- A table as it is searched. rows is what stands after FROM, and blocks is the length of its largest partition.
CREATE TYPE _pgdyno.searched_table AS (name text, rows text, blocks bigint, heap_bytes bigint, row_count bigint);

-- One way in which a row can fail. Its SQL is for the table as it is today.
CREATE TABLE _pgdyno.row_check (
    id                   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sweep_id             bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    position             int,  -- of the statement that it would fail,
    subject              text, -- or else the name of the index
    definition_id        bigint REFERENCES _pgdyno.definition ON DELETE CASCADE, -- where definitions compete
    kind                 text NOT NULL
        CHECK (kind IN ('null', 'check', 'error', 'long key', 'maybe long key', 'duplicate', 'orphan')),
    rule                 text NOT NULL, -- in words
    searched             _pgdyno.searched_table NOT NULL,
    -- A row is bad if it meets the condition, or that raises an error. With keys, it only says which rows count.
    condition            text,
    keys                 text[],
    parent               _pgdyno.searched_table,
    parent_keys          text[],
    finder               text,          -- a statement that finds such rows
    allows_own_functions boolean NOT NULL,
    -- One of these two ends it.
    problem              text,          -- why it was not checked
    bad_rows             bigint,
    is_lower_bound       boolean NOT NULL DEFAULT false
);
CREATE INDEX ON _pgdyno.row_check (sweep_id);
CREATE INDEX ON _pgdyno.row_check (definition_id) WHERE definition_id IS NOT NULL;
