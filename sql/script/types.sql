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
