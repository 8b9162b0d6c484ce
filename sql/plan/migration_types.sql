-- A table of a twin, with the rows that it has for real by then and the twin lacks: 'none', 'few' or 'many'.
CREATE TYPE _pgdyno.used_table AS (
    oid       oid,
    origin    text,
    namesake  text, -- a table of its name in another schema
    rows      text,
    filled_at int); -- the statement that may have given it its first

-- What a statement does with such a table.
CREATE TYPE _pgdyno.real_use AS (
    use _pgdyno.table_use, rows text, namesake text, filled_at int, is_read boolean, is_written boolean);

CREATE TYPE _pgdyno.migration_so_far AS (
    has_met_rows boolean, -- it has read a table whose rows the twin lacks
    unrun_at     int,     -- the first statement that did not run
    regrouped    oid[],   -- the partitioned tables whose old partitions it has changed
    grown        oid[],   -- and those that it has given new ones
    derived      oid[],   -- the tables that took values from one that it has filled
    seeded       oid[],   -- those that it has given a few rows, which no copy gets
    underfilled  oid[]);  -- small ones that it has changed by single rows of a large one, which a twin may lack

-- Those of a transaction so far. own_blocks is by the last statement's alone.
CREATE TYPE _pgdyno.held_locks AS (
    transaction int, locks _pgdyno.taken_lock[], words text, blocks text, own_blocks text,
    blocked_tables text[], closed_tables text[]);

-- A statement of a transaction, as far as it bears on moving a build past it: see migration_forms.sql.
CREATE TYPE _pgdyno.statement_traits AS (
    "position"      int,
    words           text[],  -- in lower case, those in its constants too
    tables          text[],  -- the real ones that it concerns
    is_passive      boolean, -- BEGIN, COMMIT or a setting, which a build takes along
    is_barrier      boolean, -- it may undo a part of the transaction, or all of its settings
    is_dml          boolean,
    may_change_rows boolean,
    is_on_tables    boolean, -- all that it does is known, and is done to tables that it names
    drops_index     boolean, -- or a constraint
    may_redefine    boolean, -- it may drop, rename or replace what a build needs, or use the index unnamed
    is_reshaped     boolean,
    moved           text);

-- A column as the statements so far leave it. expression gives its values from today's columns, if they are known.
-- rule is what those had to meet for its last change.
CREATE TYPE _pgdyno.migrated_column AS (
    number int, name text, type text, expression text, is_required boolean, is_new boolean, keeps_values boolean,
    rule _pgdyno.row_check);

-- oid is the table's in the twin, and a column's place is its number.
CREATE TYPE _pgdyno.migrated_table AS (
    oid oid, facts _pgdyno.table_facts, searched _pgdyno.searched_table, columns _pgdyno.migrated_column[],
    allows_own_functions boolean);

-- An ALTER TABLE: its words up to the table's name, that name, and its actions as outlines.
CREATE TYPE _pgdyno.alteration AS (opening text, table_name text, actions text[]);
