-- One statement of a runbook.
CREATE TYPE _pgdyno.runbook_line AS (
    statement text,
    blocks    text,
    kind      text,    -- preamble, setting, build, step, check, or psql for a command that only psql has
    purpose   text,    -- for a statement that does not explain itself
    share     float8,  -- of the subject's rows that a build indexes
    replaces  boolean, -- the build frees an old index's disk
    done_if   text);   -- a query by which psql can tell that the build is done

-- All that a subject's runbook is made from.
CREATE TYPE _pgdyno.real_job AS (
    sweep      _pgdyno.sweep,
    server     _pgdyno.server,       -- the one that has the table
    subject    _pgdyno.subject,
    definition _pgdyno.definition,
    pick       _pgdyno.candidate,    -- NULL where the build runs with the server's own workers
    tree       _pgdyno.real_index[]); -- the table's, and then its partitions'
