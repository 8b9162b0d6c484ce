-- What the routines of this folder find out for a migration.

-- schema_name is where the relation is, or would be created. table_name is its own or, for an index, its table's.
CREATE TYPE _pgdyno.resolved_name AS (
    name                  text,
    search_path           text,
    schema_name           text,
    table_name            text,
    is_partitioned        boolean,
    is_tiny               boolean,
    has_triggers          boolean, -- or rules, or foreign keys in either direction
    has_insert_triggers   boolean, -- or rules, on it or on its partitions
    is_referenced         boolean,
    has_default_partition boolean, -- that may hold rows
    not_null_columns      text[],
    namesake              text);   -- a relation in another schema, if the name has none

-- A new column's type that is a domain, with the type that it rests on.
CREATE TYPE _pgdyno.resolved_domain AS (effect_id bigint, base_type text, has_default boolean, has_checks boolean);

CREATE TYPE _pgdyno.failed_change AS (effect_id bigint, problem text);
