-- Of a search for neighbours: the rows that the index has. A predicate or NULLs make them fewer than the table's.
ALTER TABLE _pgdyno.measurement ADD indexed_rows bigint;
