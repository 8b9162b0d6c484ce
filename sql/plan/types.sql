-- An index that a sweep is about, with all that the inquiry has found out about it so far.
CREATE TYPE _pgdyno.wanted_index AS (
    asked    _pgdyno.index_statement, -- as it would be run on the real table
    existing _pgdyno.existing_index,
    probed   _pgdyno.probed_index,
    members  _pgdyno.real_index[]);

-- Settings to try, and why.
CREATE TYPE _pgdyno.proposal AS (settings _pgdyno.setting[], chosen_for text);

-- A small sample reads only a strip of "length" blocks in each "period" of blocks, which is "reach" of them all.
CREATE TYPE _pgdyno.strips AS (length int, period bigint, reach float8);
