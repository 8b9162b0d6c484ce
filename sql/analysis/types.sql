-- Where a candidate stands among the others, by trials or by a forecast.
CREATE TYPE _pgdyno.standing AS (
    candidate_id bigint,
    preference   bigint,  -- 1 for the one that changes least
    needs_option boolean, -- only ALTER TABLE gives it its workers
    twin         bigint,  -- the preferred one of the candidates that do the same build, which may be itself
    gap          float8,  -- the logarithm of its time's ratio to the fastest
    error        float8,  -- its part of a 95% margin for a difference of gaps
    rounds       int,
    is_dropped   boolean,
    nature       text);   -- what a forecast says that the build will do

-- ground is why that candidate: see choosing.sql. A rival could still take its place.
CREATE TYPE _pgdyno.choice AS (pick bigint, ground text, rivals bigint[], has_slower boolean);

-- The choice by a series' trials, and how sure it is.
CREATE TYPE _pgdyno.judgement AS (
    standings  _pgdyno.standing[],
    choice     _pgdyno.choice,
    verdict    text,
    is_settled boolean, -- more rounds would not change it
    untried    int,     -- candidates that are yet to get a time
    rounds     int,
    margin     float8); -- the widest between the pick and another
