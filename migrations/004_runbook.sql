-- What a script for the real table must know, and what keeps a rehearsal from harming its target.

ALTER TABLE _pgdyno.sweep ADD is_concurrent boolean NOT NULL DEFAULT false;

ALTER TABLE _pgdyno.dataset
    ADD rewrites int NOT NULL DEFAULT 0, -- how often the source was rewritten under the copy
    ADD owner text;                      -- the role that is given the copy, so that builds run with its rights

ALTER TABLE _pgdyno.scratch ADD problem text; -- why it could not be dropped

DROP FUNCTION IF EXISTS _pgdyno.plan_piece;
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
