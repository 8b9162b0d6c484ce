-- What pgdyno knows of an index method. Only traits.sql knows methods by their names.
--
-- The family says how the method builds, and so which formulas apply:
--   sort      sorts all rows, and writes them in order
--   graph     links each row to its neighbours, in memory for as long as the graph fits
--   inverted  gathers many entries for each row in memory, and empties that whenever it is full
--   summary   notes a few bytes for each range of blocks
--   clusters  finds centres in memory, or fails, and then sorts the rows by their centre
--   tree      inserts the rows one by one
CREATE TYPE _pgdyno.method AS (
    family                  text,
    is_known                boolean,
    always_sorts            boolean, -- otherwise one of the sort family may fall back on inserting

    parallel_since          int,     -- the server's version number; NULL for never
    parallel_since_pgvector int[],
    workers_follow_heap     boolean, -- a small table gets fewer workers than are allowed

    -- A tuple is a row's key with its header.
    fixed_key_bytes         numeric, -- where the method keeps something else than the value
    longest_key_bytes       int,     -- a longer key fails the build
    repeats                 text,    -- how it stores equal keys: merged, inverted or chained; NULL for like others
    index_per_tuple_byte    numeric,
    index_per_row           numeric,
    temp_per_tuple_byte     numeric,
    temp_per_row            numeric,
    has_known_sort_memory   boolean, -- the memory at which its sort fits can be computed

    never_spills_untraced   boolean, -- a trace that shows no spill means that there was none
    has_untraced_files      boolean,
    trace_covers_build      boolean, -- it does no large part of its work outside the sort

    options                 text[],  -- that its WITH takes
    serves_prefixes         boolean, -- an index finds rows by its first keys alone
    search_setting          text,    -- by which a search for neighbours trades time for recall
    iterative_scans         text[],  -- the ways in which one can go on until a filter has passed enough rows

    rough_ns_per_index_byte float8,  -- good to a factor of three
    gains_from_neighbours   boolean, -- it is quicker where a row has the keys of those just before it
    least_sample_seconds    float8,  -- a shorter build stays within the caches, which flatters it; or NULL
    -- These two are set so that the ranges hold 90% of the builds of the benchmark Forecast/tuned.
    drift                   float8,  -- of a build's time from day to day: half a 90% range, in log seconds
    error_per_doubling      float8); -- of a forecast, in the same unit

-- Bytes for each indexed row. memory is NULL where no amount is known at which the build stops spilling.
CREATE TYPE _pgdyno.bytes_per_row AS (memory numeric, index numeric, temp numeric);

-- What the sizes of an index's entries follow from.
CREATE TYPE _pgdyno.key_shape AS (
    bytes      numeric, -- of a row's key with its padding, on average
    type       text,    -- of the first column
    dimensions int,     -- its type's modifier
    options    _pgdyno.setting[]);

CREATE TYPE _pgdyno.miss_power AS (
    usual   float8,
    spread  float8,  -- among tables, as the standard deviation of its logarithm
    lowest  float8,
    highest float8,
    margin  float8); -- the factor on it, for a recall that can be relied on

-- A definition as the server prints it, taken apart.
CREATE TYPE _pgdyno.index_parts AS (
    method text, is_unique boolean, keys text[], included text[], nulls text, options text, predicate text);

-- An index's bytes, by the kinds of page that hold its rows. Only GIN has any but the first.
CREATE TYPE _pgdyno.layout AS (
    beside_keys float8,
    lone_pages  float8,  -- posting trees of one page, however empty
    trees       float8); -- those of several
