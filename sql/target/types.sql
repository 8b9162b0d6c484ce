-- What the routines of this folder find out. Each replies with a JSON object that has some of the fields of one of the
-- three types of facts below, and ask.sql puts the replies together by their topic.

-- inquiry.Question. The statements are for the 'target', the 'source' or the 'twin'. For the 'runner' they are a data
-- directory, for a 'new twin' a twin_order, and for the 'observer' that of twin/script.sql. topic is one of the first
-- three, 'sweep', or 'table' or 'query' and a number.
CREATE TYPE _pgdyno.question AS (server text, topic text, statements text);

-- One that the server could have.
CREATE TYPE _pgdyno.extension AS (name text, version text, is_installed boolean, is_trusted boolean);

CREATE TYPE _pgdyno.table_owner AS (
    name                text,
    is_outranked        boolean, -- the runner's role has rights that this one lacks
    may_be_given_tables boolean);

-- build.Reads: the times of reading the same blocks twice.
CREATE TYPE _pgdyno.reads AS (first_seconds float8, second_seconds float8);

-- Keys that a census saw alike, with the means for one of them. A frequent key's strips and rows are its drawn rows.
CREATE TYPE _pgdyno.key_tally AS (
    is_frequent boolean,
    crowding    float8, -- grows with the logarithm of the rows to a strip, and is 0 for one
    keys        float8,
    strips      float8,
    rows        float8,
    key_bytes   float8);

-- From describe_server.
CREATE TYPE _pgdyno.server_facts AS (
    server      _pgdyno.server,
    catalog     _pgdyno.setting_entry[],
    search_path text,
    extensions  _pgdyno.extension[]);

-- Columns, as in SQL.
CREATE TYPE _pgdyno.key_list AS (keys text[]);

-- Of one table to copy, or of generated rows. The lists of indexes are in the order of _pgdyno.wanted_indexes().
CREATE TYPE _pgdyno.table_facts AS (
    topic                     text,
    problem                   text, -- why a table of a rebuild cannot be rehearsed
    -- describe_source
    source                    _pgdyno.source,
    relations                 _pgdyno.relation[],
    columns                   _pgdyno.source_column[],
    existing_indexes          _pgdyno.existing_index[],
    present_indexes           _pgdyno.present_index[],
    estimated_rows            float8, -- by the statistics
    valid_constraints         text[], -- the definitions of its checks, foreign keys and unique indexes
    unique_keys               _pgdyno.key_list[],
    -- describe_owner
    owner                     _pgdyno.table_owner,
    -- try_indexes
    publication               text, -- one that took the probe in
    probed_indexes            _pgdyno.probed_index[],
    -- measure_keys
    probed_rows               bigint,
    row_bytes                 numeric,
    measured_keys             _pgdyno.measured_key[],
    -- locate_indexes
    located_indexes           _pgdyno.located_index[],
    -- count_keys
    strips_read               bigint,
    tallies                   _pgdyno.key_tally[],
    -- time_reads
    strips_timed              int,
    reads                     _pgdyno.reads);

CREATE TYPE _pgdyno.scanned_table AS (alias text, table_name text);

CREATE TYPE _pgdyno.query_facts AS (
    topic           text,
    -- describe_query
    command         text,
    written_table   text,
    written_columns text[],
    unique_columns  text[],  -- those of them in a unique index
    locks_rows      boolean,
    calls_code      boolean, -- planning it may call a function of the user's
    parameter_types text[],
    conditions      text[],  -- those in its plan that have a parameter
    scanned_tables  _pgdyno.scanned_table[],
    reach           _pgdyno.reached_table[],
    -- plan_generically, on the source
    shape           text[]);

CREATE TYPE _pgdyno.cache_means AS (
    buffercache_version int[],
    has_pgfincore       boolean,
    may_flood_buffers   boolean,
    data_directory      text,
    lock_file_digest    text); -- of postmaster.pid

CREATE TYPE _pgdyno.facts AS (
    -- the runner
    has_runner       boolean,
    is_proxied       boolean,
    free_bytes       bigint, -- on the target's disks, if it sees them
    lock_file_digest text, -- of what it finds in the target's data_directory
    -- describe_server
    target           _pgdyno.server_facts,
    source           _pgdyno.server_facts, -- NULL if the table is on the target
    -- describe_caches
    caches           _pgdyno.cache_means,
    -- try_settings
    settings_hold    boolean,
    -- the twin, and describe_sizes
    twin             _pgdyno.server_facts,
    missing          _pgdyno.missing_object[],
    observations     _pgdyno.observed_statement[],
    sizes            _pgdyno.table_size[],
    invalid_indexes  _pgdyno.invalid_index[],
    -- list_indexes, find_collations and locate_indexes, for a rebuild
    listed_indexes   _pgdyno.listed_index[],
    collation_uses   _pgdyno.collation_use[],
    collations       _pgdyno.known_collation[],
    located_indexes  _pgdyno.located_index[],
    tables           _pgdyno.table_facts[],
    queries          _pgdyno.query_facts[]);
