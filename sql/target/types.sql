-- What the routines of this folder find out. Each replies with a JSON object that has some of the fields of one of the
-- three types of facts below, and ask.sql puts the replies together by their topic.

-- target.Question. server is 'target', 'source' or 'runner'. topic is one of the first two, 'sweep', or 'table' and a
-- number.
CREATE TYPE _pgdyno.question AS (server text, topic text, statements text);

-- One that the server could have. schema_name is NULL unless the database has it.
CREATE TYPE _pgdyno.extension AS (name text, schema_name text, has_fixed_schema boolean, version text);

CREATE TYPE _pgdyno.existing_index AS (
    name               text,
    qualified_name     text,
    ddl                text,
    exclusion          text,    -- what follows ADD CONSTRAINT name, if it is behind an exclusion constraint
    lacks_partitions   boolean, -- it is a partitioned index that is not complete
    tablespace         text,
    may_use_tablespace boolean,
    bytes              bigint);

CREATE TYPE _pgdyno.table_owner AS (
    name                text,
    is_outranked        boolean, -- the runner's role has rights that this one lacks
    may_be_given_tables boolean);

CREATE TYPE _pgdyno.index_column AS (
    name           text,
    expression     text,
    is_key         boolean,
    length         int,     -- this and the next two are those of what the index stores, as in pg_attribute
    type           text,
    modifier       int,
    is_converted   boolean, -- its operator class stores another type than the value's
    operator_class text,
    is_equal_image boolean); -- values that are equal have the same bytes, so a btree may store them once

-- An index as it came out on the probe, an empty table like the source.
CREATE TYPE _pgdyno.probed_index AS (
    problem          text, -- why it could not be built; all but the next two is then NULL
    hint             text,
    code_in_function text, -- the problem's SQLSTATE, if it arose in the body of a function
    ddl              text, -- as the server prints it, so that every name in it has its schema
    constraint_sql   text, -- what follows ADD CONSTRAINT name, if it was made so
    is_exclusion     boolean,
    is_unique        boolean,
    method           text,
    options          _pgdyno.setting[],
    tablespace       text,
    collations       text[],
    unsafe_function  text,
    foreign_function text, -- one whose owner could gain the runner's rights through it
    columns          _pgdyno.index_column[],
    predicate        text,
    unique_keys      text[],  -- of a unique index: each key with what decides its equality, in a fixed order
    has_expressions  boolean,
    used_columns     int[],   -- by their numbers in the probe
    default_collated text[],  -- the expressions that have the target's default collation in place of the source's
    sorts_by_default boolean);

-- share is that of the rows that the predicate lets in.
CREATE TYPE _pgdyno.measured_key AS (share numeric, key_bytes numeric);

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

-- Of one table to copy, or of generated rows. The lists of indexes are in the order of _pgdyno.wanted_indexes().
CREATE TYPE _pgdyno.table_facts AS (
    topic                     text,
    problem                   text, -- why a table of a listing cannot be rehearsed
    -- describe_source
    source                    _pgdyno.source,
    relations                 _pgdyno.relation[],
    columns                   _pgdyno.source_column[],
    existing_indexes          _pgdyno.existing_index[],
    estimated_rows            float8, -- by the statistics
    -- describe_owner
    owner                     _pgdyno.table_owner,
    -- find_imports
    imports                   _pgdyno.import[],
    -- try_indexes
    publication               text, -- one that took the probe in
    probed_indexes            _pgdyno.probed_index[],
    failed_changes            _pgdyno.failed_change[],
    lacks_default_collation   boolean,
    is_partitioned_by_default boolean,
    collation_versions        text[], -- by the position of the import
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
    -- resolve_names
    names            _pgdyno.resolved_name[],
    indexed_tables   _pgdyno.resolved_name[],
    domains          _pgdyno.resolved_domain[],
    -- list_indexes, find_collations and locate_indexes, for a listing
    listed_indexes   _pgdyno.listed_index[],
    collation_uses   _pgdyno.collation_use[],
    collations       _pgdyno.known_collation[],
    located_indexes  _pgdyno.located_index[],
    tables           _pgdyno.table_facts[]);
