-- A candidate's time at full size: measured if it was, and else forecast from samples.
CREATE TYPE _pgdyno.full_size_time AS (
    subject      text,
    candidate    _pgdyno.candidate,
    table_rows   bigint,
    n            int,
    seconds      float8,
    low_seconds  float8,
    high_seconds float8,
    is_forecast  boolean,
    index_bytes  bigint);
