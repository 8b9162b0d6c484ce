-- The orders that runners get and the reports that they make. Each travels as JSON and has a struct of the same
-- shape in Go. An order says what is wanted; the runner writes the statements.

-- target.Address. No conninfo means the store's own database.
CREATE TYPE _pgdyno.address AS (name text, token text, conninfo text);

-- scratch.Table. A leaf is a table that holds rows: the table itself, or a partition.
CREATE TYPE _pgdyno.scratch_leaf AS ("position" int, source text, parallel_workers int);
CREATE TYPE _pgdyno.scratch_member AS (schema_name text, name text);
CREATE TYPE _pgdyno.scratch_table AS (
    name text, owner text, twin text, members _pgdyno.scratch_member[], leaves _pgdyno.scratch_leaf[]);

-- For the twin step.
CREATE TYPE _pgdyno.twin_step_order AS (
    twin _pgdyno.twin_order, source _pgdyno.address, tables _pgdyno.scratch_table[]);

-- load.Generator. keys_query gives the column id for the slots from chunk.first_slot to chunk.last_slot.
CREATE TYPE _pgdyno.generator AS (key_type text, filler text, keys_query text, slots bigint, slots_per_chunk bigint);

-- load.Sample. Of each period of blocks the first "length" are read, and each row there is kept with that chance.
CREATE TYPE _pgdyno.sampling AS (length int, period bigint, chance float8, seed bigint, key text[]);

-- load.Column. One that is not copied is NULL where the original is, and else has the filler or, with none, as many
-- bytes as the original.
CREATE TYPE _pgdyno.column_order AS (
    name         text,
    is_virtual   boolean,
    is_unchecked boolean,
    is_copied    boolean,
    filler       text,
    stays_inline boolean,
    keeps_toast  boolean);

-- load.Reading: see buffers.sql. A piece is picked from a scan, or else is spread over so many seconds if the query
-- says that the source is in use.
CREATE TYPE _pgdyno.source_reading AS (is_scan boolean, piece_seconds float8, in_use_query text);

-- load.Original. A copy in a twin gets its rows from the source, or from a larger sample.
CREATE TYPE _pgdyno.original AS (
    relations        _pgdyno.relation[],
    columns          _pgdyno.column_order[],
    blocks           bigint,  -- of its largest leaf
    needs_uniqueness boolean, -- a row that is copied twice would fail a build
    sample           _pgdyno.sampling,
    reading          _pgdyno.source_reading,
    source           _pgdyno.address,
    drawn_from       _pgdyno.scratch_table,
    search_path      text,    -- for the functions of generated columns
    compression      text);   -- the source's default, if the target has another

-- load.HoldOut: the statements move at most so many rows into a table beside the loaded one.
CREATE TYPE _pgdyno.hold_out_order AS (most_rows int, statements text);

-- load.Replay.
CREATE TYPE _pgdyno.replay_order AS (script jsonb, "table" _pgdyno.scratch_table, preparing text);

-- load.Order, with either a generator or an original.
CREATE TYPE _pgdyno.load_order AS (
    pieces      int,
    is_unlogged boolean,
    generator   _pgdyno.generator,
    original    _pgdyno.original,
    hold_out    _pgdyno.hold_out_order,
    replay      _pgdyno.replay_order);

CREATE TYPE _pgdyno.load_report AS (
    pieces_done   int,
    was_rewritten boolean,
    lacks_table   boolean, -- its twin is gone, or no longer as pgdyno left it
    lacks_origin  boolean, -- the same for the sample to draw from
    written_share float8); -- of the source's rows, between the first piece and the last

-- twin.Failure.
CREATE TYPE _pgdyno.replay_failure AS ("position" int, code text);

CREATE TYPE _pgdyno.freeze_report AS (
    is_whole         boolean, -- if not, nothing was frozen
    rows             bigint,
    held_out         int,     -- of those rows
    heap_bytes       bigint,
    toast_bytes      bigint,
    pages            bigint,
    unfrozen_pages   bigint,
    reordered_column text,    -- one whose order differs from what the source's statistics say
    loaded_rows      bigint,  -- before a replay
    loaded_bytes     bigint,
    failure          _pgdyno.replay_failure);

-- load.Member and load.Link, for a twin with several tables.
CREATE TYPE _pgdyno.twin_member AS ("table" _pgdyno.scratch_table, pieces int, original _pgdyno.original);
CREATE TYPE _pgdyno.link_order AS (
    parent int, keys_query text, condition text, batch_seconds float8, in_use_query text);

CREATE TYPE _pgdyno.completion_order AS (
    members   _pgdyno.twin_member[],
    links     _pgdyno.link_order[],
    schema    _pgdyno.twin_order,
    source    _pgdyno.address,
    compacts  boolean,
    finishing text);

-- With no measures, the twin must be loaded again.
CREATE TYPE _pgdyno.completion_report AS (
    measures _pgdyno.freeze_report[], lacks_origin boolean, missing _pgdyno.missing_object[]);

CREATE TYPE _pgdyno.timing_order AS (members _pgdyno.twin_member[], observation jsonb);

-- badrows.Table, badrows.Check, badrows.Order and badrows.Finding.
CREATE TYPE _pgdyno.search_table AS (
    rows text, row_count bigint, pieces int, blocks bigint, reading _pgdyno.source_reading);
CREATE TYPE _pgdyno.search_check AS (
    id bigint, "table" int, expression text, confirming text, parent int, parent_hash text);
CREATE TYPE _pgdyno.search_order AS (
    source        _pgdyno.address,
    tables        _pgdyno.search_table[],
    checks        _pgdyno.search_check[],
    trying        text,
    counting      text,
    settings      text,
    limit_seconds float8);
CREATE TYPE _pgdyno.search_finding AS (
    id bigint, bad_rows bigint, is_lower_bound boolean, raises boolean, problem text, is_unsound boolean);

-- The request of target/count_keys.sql: the table has so many strips of that length.
CREATE TYPE _pgdyno.census_plan AS (seconds float8, length bigint, strips bigint, followed float8);

-- target.ConcurrencyTest: so many sessions run the statements at once, and each replies with a number of seconds.
CREATE TYPE _pgdyno.concurrency_order AS (sessions int, statements text);

-- target.SpeedTest and target.SpeedTurn.
CREATE TYPE _pgdyno.speed_order AS (source _pgdyno.address, sessions int[], statements text);
CREATE TYPE _pgdyno.speed_turn AS (sessions int, source_seconds float8, target_seconds float8);

-- scratch.Pulse. A server's life ends with a restart or a crash, and its token only with a crash.
CREATE TYPE _pgdyno.pulse AS (is_intact boolean, life text, token text, follows_crash boolean);

-- build.Action. The kinds are in internal/build/actions.go.
CREATE TYPE _pgdyno.action AS (kind text, workers int, settings _pgdyno.setting[], statements text);

-- build.Index.
CREATE TYPE _pgdyno.index_order AS (clause text, is_unique boolean, is_concurrent boolean, exclusion text);

-- build.Writes. Each script has a copy of the twin to itself, and its last statement gives the reply.
CREATE TYPE _pgdyno.write_script AS (statements text[]);
CREATE TYPE _pgdyno.write_order AS (scripts _pgdyno.write_script[], names_strategy boolean);

-- build.Order: actions around one timed build, or with no index around none.
CREATE TYPE _pgdyno.trial_order AS (
    defaults         _pgdyno.setting[],
    before           _pgdyno.action[],
    index            _pgdyno.index_order,
    after            _pgdyno.action[],
    writes           _pgdyno.write_order,
    limit_seconds    float8,
    is_traced        boolean,
    reads_wal        boolean,
    has_private_rows boolean);

-- build.Reading, taken just before and just after the build.
CREATE TYPE _pgdyno.reading AS (at timestamptz, lsn pg_lsn, redo pg_lsn, other_builds boolean);

-- trace.Evidence. phases, here and below, becomes the public column of that name.
CREATE TYPE _pgdyno.trace AS (
    lines             int,
    sorts_per_table   int,
    workers_requested int,
    workers_launched  int,
    spilled           boolean,
    sort_runs         int,
    merge_passes      int,
    temp_blocks       bigint,
    graph_full_at     bigint,
    cpu_seconds       float8,
    phases            jsonb);

-- target.Observations.
CREATE TYPE _pgdyno.watch AS (
    overlapped      boolean,
    waited_for_lock boolean,
    waited_seconds  float8, -- for other transactions
    blocker         text,   -- the last of them
    frozen_seconds  float8,
    phases          jsonb);

-- build.Report.
CREATE TYPE _pgdyno.build_report AS (
    checkpointed    boolean,
    settings        _pgdyno.setting[],
    setup_seconds   float8,
    start           _pgdyno.reading,
    stop            _pgdyno.reading,
    runner_seconds  float8,
    trace           _pgdyno.trace,
    watched         _pgdyno.watch,
    table_is_intact boolean,
    index_is_valid  boolean,
    index_bytes     bigint,
    cached_before   bigint,
    cached_after    bigint,
    cache_problem   text,
    reads           _pgdyno.reads,
    measurements    _pgdyno.measurement[],
    query_problem   text);

-- Why a step ended early.
CREATE TYPE _pgdyno.failure AS (
    origin        text,   -- store, source or target
    code          text,   -- a SQLSTATE: see failures.sql
    message       text,
    hint          text,
    file          text,   -- the server's source file that raised it
    build_seconds float8, -- 0 if no build began
    watched       _pgdyno.watch);
