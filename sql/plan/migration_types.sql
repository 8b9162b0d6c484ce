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
