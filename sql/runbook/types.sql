-- One statement of a runbook. One of the kind psql is only in the script for psql.
CREATE TYPE _pgdyno.runbook_line AS (
    statement     text,
    blocks        text,
    kind          text,     -- preamble, guard, setting, build, step, check, written (a migration's own), or psql
    purpose       text,     -- for a statement that does not explain itself
    share         float8,   -- of the subject's rows that a build indexes
    replaces      boolean,  -- the build frees an old index's disk
    done_if       text,     -- a query by which psql can tell that the build is done
    is_precaution boolean); -- it has nothing to do on the table as the rehearsal found it

-- All that a subject's runbook is made from.
CREATE TYPE _pgdyno.real_job AS (
    sweep      _pgdyno.sweep,
    server     _pgdyno.server,       -- the one that has the table
    subject    _pgdyno.subject,
    definition _pgdyno.definition,
    pick       _pgdyno.candidate,    -- NULL where the build runs with the server's own workers
    settings   _pgdyno.setting[],    -- to set for it
    tree       _pgdyno.real_index[]); -- the table's, and then its partitions'

-- A line with the figures of one subject's build. A statement that builds several has a row for each, at one place.
CREATE TYPE _pgdyno.costed_line AS (
    subject        text,
    place          bigint,
    written_at     int,     -- the position of the migration's statement that it comes from
    line           _pgdyno.runbook_line,
    keeps_settings boolean,
    seconds        float8,
    low_seconds    float8,
    high_seconds   float8,
    most_seconds   float8,  -- as in the answer
    index_bytes    bigint,
    temp_bytes     bigint,
    wal_bytes      bigint,
    table_bytes    bigint);

-- A transaction or a lone statement that a second run of a script skips: see reruns.sql.
CREATE TYPE _pgdyno.skippable_part AS (
    first          int,
    last           int,
    done_if        text,
    settings       text,
    mark           bigint,   -- NULL if it leaves a sign of its own
    is_transaction boolean,
    is_wrapped     boolean); -- it gets a transaction, to be committed with its mark
