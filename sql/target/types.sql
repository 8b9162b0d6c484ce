-- What the routines of this folder find out. Each replies with a JSON object that has some of the fields of
-- _pgdyno.facts, and ask.sql turns the replies into that type.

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
    has_any_length boolean,
    type           text,
    modifier       int);

-- An index as it came out on the probe, an empty table like the source.
CREATE TYPE _pgdyno.probed_index AS (
    problem          text, -- why it could not be built; all but the next two is then NULL
    hint             text,
    code_in_function text, -- the problem's SQLSTATE, if it arose in the body of a function
    ddl              text, -- as the server prints it, so that every name in it has its schema
    method           text,
    options          _pgdyno.setting[],
    tablespace       text,
    collations       text[],
    unsafe_function  text,
    foreign_function text, -- one whose owner could gain the runner's rights through it
    columns          _pgdyno.index_column[],
    predicate        text,
    has_expressions  boolean,
    share            numeric, -- of the rows, that the predicate lets in
    key_bytes        numeric);

-- What the real table and its partitions have of one index.
CREATE TYPE _pgdyno.located_index AS (members _pgdyno.real_index[]);

CREATE TYPE _pgdyno.facts AS (
    is_proxied       boolean,
    -- describe_server
    server           _pgdyno.server,
    catalog          _pgdyno.setting_entry[],
    search_path      text,
    -- try_settings
    settings_hold    boolean,
    -- describe_source
    source           _pgdyno.source,
    relations        _pgdyno.relation[],
    columns          _pgdyno.source_column[],
    existing_indexes _pgdyno.existing_index[],
    -- describe_owner
    owner            _pgdyno.table_owner,
    -- try_indexes; these and the located indexes are in the order of _pgdyno.wanted_indexes()
    publication      text, -- one that took the probe in
    probed_rows      bigint,
    row_bytes        numeric,
    probed_indexes   _pgdyno.probed_index[],
    -- locate_indexes
    located_indexes  _pgdyno.located_index[]);
