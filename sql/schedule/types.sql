-- A schedule is made in four steps:
--
--   items.sql       each index to build, with its setups. rough.sql has those that were not rehearsed
--   tasks.sql       gives each a setup within the memory limit, and joins them into tasks, the longest first
--   simulation.sql  plays that through on the lanes, with the locks and the slowdown that builds cause each other
--   plans.sql       does so for a few policies, and keeps the quickest
--
-- A task is what one psql session does from start to end. Whichever lane is free takes the next one, so the plan's
-- locks and memory limit must hold however long each really takes.
--
-- restore.sql plays pg_restore through in the same way, and lines.sql writes the statements.

-- basis is where its figures come from: 'measured' on a copy, 'forecast' from samples, 'scaled' from another part of
-- its partitioned index, 'rough', or 'unknown' if not even its size is known. In a gate, 'unadvised' is for a build
-- that is slower than its answer, since it lacks the advised settings.
CREATE TYPE _pgdyno.item AS (
    number         int,
    subject        text,
    index_name     text,
    table_name     text,
    table_number   int,
    family         text,
    basis          text,
    reason         text,    -- why it is rough or unknown
    blocks         text,
    is_concurrent  boolean,
    needs_table    boolean, -- no other build may run on its table meanwhile
    holds_snapshot boolean, -- every concurrent build that ends meanwhile waits for it
    is_constraint  boolean,
    table_bytes    bigint,
    old_bytes      bigint,  -- of the index that it replaces
    least_kb       bigint,
    needed_kb      bigint,
    setups           _pgdyno.setup[]); -- by rising workers and memory

-- A listed index that has been rehearsed.
CREATE TYPE _pgdyno.example AS (index _pgdyno.listed_index, basis text, setups _pgdyno.setup[]);

-- How the examples compare with their rough times: for a method, or for one sort of its keys.
CREATE TYPE _pgdyno.calibration AS (
    method      text,
    sort_of_key text,   -- NULL for all
    factor      float8, -- their time over the rough one
    workers     int,
    speedup     float8);

-- One build in a plan. The last three are from the simulation.
CREATE TYPE _pgdyno.run AS (
    item      _pgdyno.item, -- without its setups
    setup       _pgdyno.setup,
    cores     float8,       -- how many builds with no workers its load is worth
    task      int,
    lane      int,
    starts_at float8,
    ends_at   float8);

-- All that plans are made from.
CREATE TYPE _pgdyno.workload AS (
    sweep        _pgdyno.sweep,
    items        _pgdyno.item[],
    slowdowns    float8[], -- of each of 1, 2, 3 and more builds that run together
    current_kb   bigint,
    spare_kb     bigint,
    limit_kb     bigint,   -- NULL if none was given
    worker_pool  int,
    lone_seconds float8);  -- of the concurrency test's build with no company; NULL if not measured

CREATE TYPE _pgdyno.total_time AS (seconds float8, low_seconds float8, high_seconds float8);
