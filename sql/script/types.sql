-- watch.Line and watch.PhaseShare.
CREATE TYPE _pgdyno.phase_share AS (phase text, share float8);
CREATE TYPE _pgdyno.watched_line AS (
    subject       text,
    table_name    text,
    index_name    text,
    is_new        boolean,
    texts         text[],
    is_concurrent boolean,
    seconds       float8,
    low_seconds   float8,
    high_seconds  float8,
    phases        _pgdyno.phase_share[], -- none unless it builds one index
    rows_before   float8,                -- this and the next are those of graph_cliff()
    time_before   float8);

-- watch.Outcome.
CREATE TYPE _pgdyno.watched_build AS (
    pid               int,
    subject           text,
    started_at        timestamptz,
    seconds           float8,
    waited_seconds    float8,
    forecast_seconds  float8,
    is_valid          boolean,
    was_seen_whole    boolean,
    is_as_scripted    boolean,
    table_oid         bigint,
    server_started_at timestamptz);
