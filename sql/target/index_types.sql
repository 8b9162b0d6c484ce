-- What the routines of this folder find out about one index.

CREATE TYPE _pgdyno.existing_index AS (
    name               text,
    qualified_name     text,
    ddl                text,
    exclusion          text,    -- what follows ADD CONSTRAINT name, if it is behind an exclusion constraint
    lacks_partitions   boolean, -- it is a partitioned index that is not complete
    tablespace         text,
    may_use_tablespace boolean,
    bytes              bigint);

CREATE TYPE _pgdyno.index_column AS (
    name           text,
    expression     text,
    is_key         boolean,
    length         int,     -- this and the next two are those of what the index stores, as in pg_attribute
    type           text,
    modifier       int,
    is_converted   boolean, -- its operator class stores another type than the value's
    operator_class text,
    loose_collation text,   -- one by which values of other bytes can be equal
    is_equal_image boolean); -- values that are equal have the same bytes, so a btree may store them once

-- A column of its table.
CREATE TYPE _pgdyno.used_column AS (number int, name text, is_generated boolean, storage text);

-- An index as it came out on an empty table like the source.
CREATE TYPE _pgdyno.probed_index AS (
    problem          text, -- why it cannot be built on a copy
    hint             text,
    code             text,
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
    used_columns     _pgdyno.used_column[],
    takes_whole_row  boolean,
    uses_locale      boolean, -- the database's own
    calls_own_function boolean,
    read_table       text,    -- one that such a function names
    migrated_values  text,    -- a select list on today's row for the used columns, if a migration changes them first
    is_unlike_source boolean); -- no such list can tell its keys, since rows or functions change first

-- share is that of the rows that the predicate lets in. With a barred function, nothing was measured.
CREATE TYPE _pgdyno.measured_key AS (share numeric, key_bytes numeric, barred_function text);
