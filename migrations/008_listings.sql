-- The rebuild of many indexes at once.
--
--   sweep ─ listed_index        an index in its scope, rehearsed or not
--         ─ listed_collation    a collation that those depend on
--         ─ crowd               the time of a build beside others

-- NULL unless the sweep lists its indexes from the catalogs.
ALTER TABLE _pgdyno.sweep ADD which text CHECK (which IN ('all', 'collated', 'invalid'));

-- Only the kind "index" is rebuilt. A leftover is of a failed REINDEX CONCURRENTLY, an incomplete index is a
-- partitioned one that some partitions lack, and "own" ones are pgdyno's.
CREATE TABLE _pgdyno.listed_index (
    sweep_id           bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    position           int NOT NULL,
    name               text NOT NULL, -- its subject's, if it has one
    kind               text NOT NULL CHECK (kind IN ('index', 'catalog', 'leftover', 'incomplete', 'own')),
    index_oid          oid NOT NULL,
    table_oid          oid NOT NULL,
    root_oid           oid NOT NULL, -- of the partitioned index that it is part of, or its own
    schema_name        text NOT NULL,
    index_name         text NOT NULL,
    table_name         text NOT NULL,
    method             text NOT NULL,
    options            _pgdyno.setting[] NOT NULL,
    key_type           text NOT NULL,
    key_modifier       int NOT NULL,
    is_valid           boolean NOT NULL,
    is_constraint      boolean NOT NULL,
    is_exclusion       boolean NOT NULL,
    is_computed        boolean NOT NULL, -- it has an expression or a predicate
    calls_own_function boolean NOT NULL, -- one that is not PostgreSQL's
    rows               bigint NOT NULL,  -- that it indexes, by the statistics
    heap_bytes         bigint NOT NULL,
    toast_bytes        bigint NOT NULL,
    index_bytes        bigint NOT NULL,
    parallel_workers   int,
    collations         text[] NOT NULL,  -- those that can change
    filenode           bigint,
    leftovers          text[],
    effort             text CHECK (effort IN ('brief', 'thorough')), -- NULL if it is not to be rehearsed
    problem            text,             -- why it cannot be
    PRIMARY KEY (sweep_id, position),
    UNIQUE (sweep_id, name)
);

CREATE TABLE _pgdyno.listed_collation (
    sweep_id         bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    name             text NOT NULL, -- as in SQL, or default for the database's
    recorded_version text,
    actual_version   text,
    PRIMARY KEY (sweep_id, name)
);

-- So many sessions built the same index at once. seconds is the slowest one's, and NULL if that failed.
CREATE TABLE _pgdyno.crowd (
    sweep_id bigint NOT NULL REFERENCES _pgdyno.sweep ON DELETE CASCADE,
    round    int NOT NULL,
    builds   int NOT NULL,
    seconds  float8,
    PRIMARY KEY (sweep_id, round, builds)
);
