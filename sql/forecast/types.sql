-- A forecast of a build's time is made in five steps, each in a file of its own:
--
--   observations.sql  sums up the trials: one observation for each size and candidate
--   work.sql          counts each kind of work that a build of any size does, and has its usual price
--   fit.sql           finds by what factor each price on this server differs, by regression.sql, and checks the fit
--   estimates.sql     counts the work at the size asked for, and how far the candidate's own trials lay from the fit
--   predictions.sql   prices that work, corrects it by that residual, adds a range, and compares the candidates
--
-- models.sql keeps the fits, bytes.sql gives the sizes of the files, with the repeats.sql of the keys, disk.sql adds
-- the time to read them, caveats.sql says what to distrust, and recommendation.sql turns the predictions into advice.
-- startup.sql tells whether the samples were large enough. docs/forecasting.md has an outline for users.
--
-- A variant is a definition with all of its settings but memory and workers; its number is unique in a subject.
-- A finalist is a candidate that "confirm" builds at full size after the samples.
--
-- A candidate that was asked for is built on each sample with its own memory, which gives runs of the real length.
-- Further builds have that memory scaled with the rows, which gives the real number of runs.

-- One candidate's timed trials on one size.
CREATE TYPE _pgdyno.observation AS (
    stands_for       bigint[], -- the candidates, asked for, whose own memory it has
    variant          int,
    family           text,     -- of the behaviour that it showed
    workers          int,
    workers_launched int,
    row_count        bigint,
    memory_kb        bigint,
    n                int,
    seconds          float8,   -- their mean
    least_seconds    float8,
    sum_of_squares   float8,   -- of the deviations of the times' logarithms
    scan_seconds     float8,   -- NULL where no phases were seen. For clusters, the time to find their centres
    sort_seconds     float8,
    spilled          boolean,
    sort_runs        int,
    heap_bytes       bigint,
    temp_bytes       bigint,
    wal_bytes        bigint,
    index_bytes      bigint);

-- The seconds that a build takes on no rows, and their share of its time at two sizes.
CREATE TYPE _pgdyno.startup AS (seconds float8, of_smallest float8, of_largest float8);

CREATE TYPE _pgdyno.time_bounds AS (least_seconds float8, most_seconds float8);

-- How a definition's builds go, whatever their size.
CREATE TYPE _pgdyno.behaviour AS (
    family        text,    -- whose formulas apply: sort (btree), graph (HNSW), inverted (GIN), summary (BRIN) or tree
    version_num   int,
    kb_per_row    float8,  -- the memory, for each row of the table, at which it no longer spills
    need_is_known boolean, -- if not, kb_per_row is only a scale
    most_sort_kb  bigint,
    temp_per_row  float8,
    buffer_bytes  float8,  -- shared_buffers
    centre_rows   float8,  -- the most that k-means draws
    may_follow_order boolean); -- keys that come in order go to the same pages, as hashed ones never do

-- One build, real or imagined: all that its work depends on.
CREATE TYPE _pgdyno.build_shape AS (
    family       text,
    version_num  int,
    row_count    float8,
    needed_kb    float8,
    memory_kb    float8,
    workers      int,
    index_bytes  float8,
    buffer_bytes float8,
    centre_rows  float8);

-- How one process's share of a sort goes.
CREATE TYPE _pgdyno.sort_shape AS (
    runs      float8,
    run_kb    float8,
    passes    int,     -- without the leader's merge of a parallel sort
    last_runs float8); -- how many runs meet in the last pass

-- The seconds that a build's work would take at the usual prices. Each array has an element for each kind of work.
CREATE TYPE _pgdyno.usual_costs AS (scan float8[], sort float8[], write float8[], total float8[]);

-- One line of the regression: the sum of costs times price factors is seconds, give or take standard_error.
CREATE TYPE _pgdyno.equation AS (costs float8[], seconds float8, standard_error float8);

CREATE TYPE _pgdyno.regression AS (factors float8[], covariance float8[]);

-- is_rough says that the measured sizes leave the figure in doubt.
CREATE TYPE _pgdyno.bytes_estimate AS (bytes bigint, is_rough boolean);

-- The seconds are NULL if the disk was not measured.
CREATE TYPE _pgdyno.disk_use AS (
    bytes            float8,  -- the table and the temp files
    outgrows_cache   boolean, -- they will not fit the cache, and the measured ones did
    seconds_per_byte float8,
    seconds          float8,  -- that the disk adds to the model's time
    most_seconds     float8,
    busy_seconds     float8); -- for which the disk is busy; no less is told

-- What a model says of one candidate at one size.
CREATE TYPE _pgdyno.estimate AS (
    candidate_id   bigint,
    model          _pgdyno.model,
    build          _pgdyno.build_shape,
    wanted_workers int,      -- what the server would ask for; the model may be of another number
    wanted_family  text,     -- likewise, how the server would build
    costs          float8[], -- the build's total usual costs
    doublings      float8,   -- of the size, beyond the smallest or the largest that was measured
    residual       float8,   -- by how much the candidate's own trials differ from the model, as a logarithm
    quickest_share float8,   -- the quickest trials on the largest size, over their mean
    spills         boolean,  -- NULL where the need is not known
    merge_passes   int,
    no_spill_kb    bigint,
    temp_bytes     bigint,
    wal_bytes      bigint,
    index_bytes    bigint,
    disk           _pgdyno.disk_use,
    bounds         _pgdyno.time_bounds, -- NULL unless the samples were mostly start-up
    caveat         text);

CREATE TYPE _pgdyno.prediction AS (
    estimate     _pgdyno.estimate,
    standing     _pgdyno.standing,
    seconds      float8,
    low_seconds  float8,
    high_seconds float8);
