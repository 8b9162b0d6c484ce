-- What a statement took in one twin: see statements.sql.
CREATE TYPE _pgdyno.twin_figures AS (
    share         float8,
    least_share   float8,
    most_share    float8,
    rounds        int,
    seconds       float8,
    least_seconds float8,
    spread        float8,
    wal_bytes     float8,
    table_bytes   float8,
    index_bytes   float8,
    sorted_bytes  float8,
    subplan_bytes float8,
    written_rows  float8,
    locked_rows   float8,
    rescans       boolean,
    bucket_bytes  float8,
    sample_scans  float8);
