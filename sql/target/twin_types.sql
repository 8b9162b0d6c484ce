-- What a twin is made from, and what is found out in one. sql/twin/ has the rest.

-- A row of code_statements() or table_statements(). A lower rank comes first.
CREATE TYPE _pgdyno.schema_object AS (catalog oid, object oid, name text, table_oid oid, rank int, statement text);

CREATE TYPE _pgdyno.twin_contents AS (
    copies          jsonb[], -- the tables that may be copied, from copy_request()
    is_whole        boolean, -- it has all other tables too
    has_constraints boolean, -- and indexes
    is_for_rows     boolean,
    is_for_queries  boolean, -- which use no invalid index
    -- Where migrations or queries are timed, tables have both rows and constraints:
    part            text,    -- 'tables', which come before the rows, or the 'rest'
    foreign_keys    jsonb[], -- those that the rows meet
    refreshed       text[]); -- the materialized views that are filled

-- twin.Order.
CREATE TYPE _pgdyno.twin_order AS (locales text[], schema_query text, search_path text);

-- twin.Object, of those that a twin lacks. A column whose type it lacks has the kind and identity of the extension.
CREATE TYPE _pgdyno.missing_object AS (
    kind text, identity text, name text, table_name text, problem text, code text);

-- twin.Statement.
CREATE TYPE _pgdyno.twin_statement AS (
    "position" int, file text, sql text, query text, is_control boolean, is_wrapped boolean, is_vital boolean);

-- From describe_rules. A dropped column has no name. The old rows have the value in a new one that is constant.
CREATE TYPE _pgdyno.described_column AS (
    number int, name text, type text, is_required boolean, labels text[], generation text, value text,
    is_constant boolean);
CREATE TYPE _pgdyno.described_constraint AS (
    name           text,   -- in words
    bare_name      text,
    definition     text,
    columns        int[],
    expression     text,   -- of a check, or the predicate of a unique index
    keys           text[], -- of that index
    parent_oid     oid,
    parent_columns int[]);
CREATE TYPE _pgdyno.table_rules AS (columns _pgdyno.described_column[], constraints _pgdyno.described_constraint[]);

-- twin.Error, twin.Lock, twin.NewIndex and twin.Use.
CREATE TYPE _pgdyno.statement_error AS (
    code text, message text, hint text, routine text, is_in_text boolean, code_takes_own_values boolean);
CREATE TYPE _pgdyno.taken_lock AS (kind text, name text, mode text, table_name text);
CREATE TYPE _pgdyno.new_index AS (method text, bytes bigint);
CREATE TYPE _pgdyno.table_use AS (
    oid           oid,
    root_oid      oid,
    name          text,
    origin        text,
    root_origin   text,
    is_shared     boolean,
    is_created    boolean,
    is_redefined  boolean,
    has_new_file  boolean,
    is_writable   boolean,
    written       bigint,
    changed       bigint,
    scans         bigint,
    build_scans   bigint,
    scanned_rows  bigint,
    lookups       bigint,
    found_rows    bigint,
    is_planned    boolean,
    is_searched   boolean,
    is_changed    boolean,
    locks_rows    boolean,
    cascades      boolean,
    table_bytes   bigint,
    index_bytes   bigint,
    new_indexes   _pgdyno.new_index[],
    rules         _pgdyno.table_rules);

-- twin.Reach, twin.Sign and twin.Cost.
CREATE TYPE _pgdyno.reached_table AS (
    table_name text, role text, named_columns int[], needed_columns int[],
    child_columns int[], parent text, parent_columns int[], is_to_key boolean, batch_rows bigint);
CREATE TYPE _pgdyno.sign AS (kind text, table_name text, name text);
CREATE TYPE _pgdyno.cost AS (seconds float8, wal_bytes bigint);

-- twin.Build.
CREATE TYPE _pgdyno.observed_build AS (
    table_oid    oid,
    table_origin text,
    index_origin text,
    table_name   text,
    index_name   text,
    is_rebuild   boolean,
    described    _pgdyno.probed_index);

-- twin.Observation.
CREATE TYPE _pgdyno.observed_statement AS (
    "position"   int,
    command      text,
    seconds      float8,
    error        _pgdyno.statement_error,
    is_planned   boolean,
    calls_code   boolean,
    changes_code boolean,
    locks        _pgdyno.taken_lock[],
    tables       _pgdyno.table_use[],
    builds       _pgdyno.observed_build[],
    reach        _pgdyno.reached_table[],
    sign         _pgdyno.sign,
    cost         _pgdyno.cost,
    plan         jsonb);

-- From describe_sizes. A table that is not listed is taken to be large.
CREATE TYPE _pgdyno.table_size AS (name text, bytes bigint, namesake text);

-- An index on the source that a failed concurrent build has left.
CREATE TYPE _pgdyno.invalid_index AS (name text, qualified_name text, is_partitioned boolean);
