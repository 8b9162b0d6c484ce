-- A predicate, or NULLs among vectors, give an index fewer rows than its table.

ALTER TABLE _pgdyno.definition ADD indexed_share float8 NOT NULL DEFAULT 1; -- as the plan estimates it
ALTER TABLE _pgdyno.measurement ADD indexed_rows bigint;                    -- as a search for neighbours counts them
