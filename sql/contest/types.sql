-- A contest chooses among the definitions of one index, in three steps:
--
--   lookups.sql    sums up the measurements of each query, and forecasts a recall from the samples
--   candidates.sql gives each definition its best settings, its size and its query times, and picks one
--   advice.sql     puts that into words, with those of query_reasons.sql

-- One query, or the search for neighbours at one value of the setting, on one definition at one size.
CREATE TYPE _pgdyno.lookup AS (
    definition_id   bigint,
    query           int,
    search_value    int,
    iterative_scan  text,
    share           float8,
    table_rows      bigint,
    n               int,
    used_index      boolean,
    timed_out       boolean,
    median_ms       float8, -- of the runs in the quickest round
    most_ms         float8, -- and in the slowest
    buffers         bigint,
    recall          float8,
    recall_error    float8,
    indexed_rows    bigint,
    held_rows       int,
    rows_returned   float8,
    is_short        boolean,
    present_indexes text[],
    is_write        boolean,
    wal_bytes       bigint,
    hot_share       float8,
    -- Of a search, on the whole table:
    expected_recall float8,
    low_recall      float8,
    expected_ms     float8);

CREATE TYPE _pgdyno.candidate_index AS (
    definition  _pgdyno.definition,
    advice      _pgdyno.answer, -- for it alone
    search      _pgdyno.lookup,         -- the first that reaches the recall, or else the best
    costs       float8[],               -- the milliseconds that it is judged by; NULL if it misses the recall
    serves      boolean,                -- all are within the tolerance of the best
    is_unbeaten boolean,
    is_picked   boolean);
