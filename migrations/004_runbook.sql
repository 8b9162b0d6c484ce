-- What a script for the real table must know, and what keeps a rehearsal from harming its target.

ALTER TABLE _pgdyno.sweep ADD is_concurrent boolean NOT NULL DEFAULT false;

ALTER TABLE _pgdyno.dataset
    ADD rewrites int NOT NULL DEFAULT 0, -- how often the source was rewritten under the copy
    ADD owner text;                      -- the role that is given the copy, so that builds run with its rights

ALTER TABLE _pgdyno.scratch ADD problem text; -- why it could not be dropped

ALTER TABLE _pgdyno.subject
    ADD least_kb bigint,              -- the memory below which the build fails
    ALTER statement DROP NOT NULL;    -- only for subjects that have no real_index

-- The index that a subject stands for, on the real table and on each of its partitions, as the plan found it.
CREATE TABLE _pgdyno.real_index (
    subject_id       bigint NOT NULL REFERENCES _pgdyno.subject ON DELETE CASCADE,
    position         int NOT NULL,     -- 0 is the table itself, and a partition comes after its parent
    parent           int,
    table_name       text NOT NULL,    -- as in SQL, with its schema
    is_leaf          boolean NOT NULL,
    heap_bytes       bigint NOT NULL,
    parallel_workers int,              -- the table's option
    schema_name      text NOT NULL,
    index_name       text NOT NULL,    -- a free one, if the index is missing
    state            text NOT NULL CHECK (state IN ('missing', 'invalid', 'valid')),
    is_attached      boolean NOT NULL,
    constraint_sql   text,             -- what follows ADD CONSTRAINT name, if the index is behind one
    is_exclusion     boolean NOT NULL,
    tablespace       text,
    filenode         bigint,
    leftovers        text[] NOT NULL,  -- the names that a failed REINDEX CONCURRENTLY has left, or would leave
    PRIMARY KEY (subject_id, position)
);

-- Where a candidate stands among the others, by trials or by a forecast.
CREATE TYPE _pgdyno.standing AS (
    candidate_id bigint,
    preference   bigint,  -- 1 for the one that changes least
    needs_option boolean, -- only ALTER TABLE gives it its workers
    build        bigint,  -- the preferred one of the candidates that do the same work
    gap          float8,  -- the logarithm of its time's ratio to the fastest
    error        float8,  -- its part of a 95% margin for a difference of gaps
    rounds       int,
    is_dropped   boolean,
    nature       text);   -- what a forecast says that the build will do

-- ground is why that candidate: see _pgdyno.choose. A rival could still take its place.
CREATE TYPE _pgdyno.choice AS (pick bigint, ground text, rivals bigint[], has_slower boolean);

-- What to build a subject with, and what that will take. The figures are those of the candidate "pick".
CREATE TYPE _pgdyno.recommendation AS (
    pick bigint, ground text, verdict text, reason text, gain float8, rivals bigint[],
    seconds float8, low_seconds float8, high_seconds float8, workers int,
    index_bytes bigint, temp_bytes bigint, wal_bytes bigint);

-- One statement of a runbook.
CREATE TYPE _pgdyno.runbook_line AS (
    statement text,
    blocks    text,
    kind      text,     -- preamble, setting, build, step, check, or psql for a command that only psql has
    purpose   text,     -- for a statement that does not explain itself
    share     float8,   -- of the subject's rows that a build indexes
    replaces  boolean,  -- the build frees an old index's disk
    done_if   text);    -- a query by which psql can tell that the build is done

DROP FUNCTION IF EXISTS _pgdyno.answer;
DROP FUNCTION IF EXISTS _pgdyno.begin_trial;
DROP FUNCTION IF EXISTS _pgdyno.doubt;
DROP FUNCTION IF EXISTS _pgdyno.forecast_standings;
DROP FUNCTION IF EXISTS _pgdyno.forecast_verdict;
DROP FUNCTION IF EXISTS _pgdyno.gain;
DROP FUNCTION IF EXISTS _pgdyno.judge;
DROP FUNCTION IF EXISTS _pgdyno.plan_piece;
DROP FUNCTION IF EXISTS _pgdyno.predictions;
DROP FUNCTION IF EXISTS _pgdyno.read_ddl;
DROP FUNCTION IF EXISTS _pgdyno.reason;
DROP FUNCTION IF EXISTS _pgdyno.statements;
DROP FUNCTION IF EXISTS _pgdyno.try_indexes_script;

-- pgdyno.sweep gains the argument concurrently. Whoever was granted the old function gets the new one.
DO $$
DECLARE
    grantee text;
BEGIN
    CREATE FUNCTION pgdyno.new_sweep(
        text, text, bigint, text[], text, bigint, text, text, text, text, jsonb, jsonb,
        int, numeric, interval, interval, text, boolean, boolean, text, bigint, text, boolean, boolean)
    RETURNS text LANGUAGE sql AS 'SELECT NULL::text';
    FOR grantee IN
        SELECT granted.grantee::regrole
        FROM pg_proc old, aclexplode(old.proacl) granted
        WHERE old.oid = 'pgdyno.sweep'::regproc AND granted.grantee <> 0
    LOOP
        EXECUTE 'GRANT EXECUTE ON FUNCTION pgdyno.new_sweep TO ' || grantee;
    END LOOP;
    DROP FUNCTION pgdyno.sweep;
    ALTER FUNCTION pgdyno.new_sweep RENAME TO sweep;
END $$;
