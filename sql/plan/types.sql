-- An index that a sweep is about, with all that the inquiry has found out about it so far.
CREATE TYPE _pgdyno.wanted_index AS (
    asked          _pgdyno.index_statement, -- as it would be run on the real table
    constraint_sql text,                    -- or what follows ADD CONSTRAINT name
    effect_id      bigint,                  -- in a migration
    search_path    text,                    -- if the migration sets one
    existing       _pgdyno.existing_index,
    probed         _pgdyno.probed_index,    -- with the names that the source has
    measured       _pgdyno.measured_key,
    members        _pgdyno.real_index[],
    -- In a contest:
    is_rival       boolean,                 -- it is not the one that was asked for, but an alternative or a variation
    is_tried       boolean,                 -- it is not just the pattern for its variations
    options        _pgdyno.setting[]);      -- those that make it a variation

-- What the statements for one copy of a table are made from. The copy is the probe or a scratch table.
CREATE TYPE _pgdyno.copy_plan AS (
    sweep      _pgdyno.sweep,
    source     _pgdyno.server,
    target     _pgdyno.server,
    table_name text,
    columns    _pgdyno.source_column[],
    imports    _pgdyno.import[],
    prefix     text);

-- Settings to try, and why.
CREATE TYPE _pgdyno.proposal AS (settings _pgdyno.setting[], chosen_for text);

-- A small sample reads only a strip of "length" blocks in each "period" of blocks, which is "reach" of them all.
CREATE TYPE _pgdyno.strips AS (length int, period bigint, reach float8);
