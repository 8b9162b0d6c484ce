-- What the routines of this folder find out about existing indexes and their collations.

-- What the real table and its partitions have of one index.
CREATE TYPE _pgdyno.located_index AS (members _pgdyno.real_index[]);

-- An index, or another kind of object, that a change of these collations can break. Unknown code may use others too.
CREATE TYPE _pgdyno.collation_use AS (kind text, object_oid oid, collations text[], has_unknown_code boolean);

CREATE TYPE _pgdyno.known_collation AS (name text, recorded_version text, actual_version text);
