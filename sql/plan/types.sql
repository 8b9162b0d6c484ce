-- An index that a sweep is about, with all that the inquiry has found out about it so far.
CREATE TYPE _pgdyno.wanted_index AS (
    asked          _pgdyno.index_statement, -- as it would be run on the real table
    build_id       bigint,                  -- in a migration
    existing       _pgdyno.existing_index,
    probed         _pgdyno.probed_index,
    measured       _pgdyno.measured_key,
    members        _pgdyno.real_index[],
    -- In a contest:
    is_rival       boolean,                 -- it is not the one that was asked for, but an alternative or a variation
    is_tried       boolean,                 -- it is not just the pattern for its variations
    options        _pgdyno.setting[]);      -- those that make it a variation

-- Settings to try, and why.
CREATE TYPE _pgdyno.proposal AS (settings _pgdyno.setting[], chosen_for text);

-- A small sample reads only a strip of "length" blocks in each "period" of blocks, which is "reach" of them all.
CREATE TYPE _pgdyno.strips AS (length int, period bigint, reach float8);
