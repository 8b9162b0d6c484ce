-- What the routines of this folder find out about existing indexes and their collations.

-- What the real table and its partitions have of one index.
CREATE TYPE _pgdyno.located_index AS (members _pgdyno.real_index[]);

-- need is what the index takes from the collation: its 'order', only its 'equality', or 'all'.
CREATE TYPE _pgdyno.collation_use AS (index_oid oid, collation_oid oid, need text);

CREATE TYPE _pgdyno.known_collation AS (
    oid              oid,
    name             text,
    is_deterministic boolean,
    order_can_change boolean,
    can_change       boolean, -- its order, or what it takes for a letter or a capital
    recorded_version text,
    actual_version   text);
