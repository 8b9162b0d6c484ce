-- Samples. A sampled subject keeps the candidates that were asked for, and has a subject below it for
-- each sample size, on a dataset of its own and with the candidates that the model needs.

ALTER TABLE _pgdyno.sweep ADD sample text, ADD confirm boolean NOT NULL DEFAULT false;

ALTER TABLE _pgdyno.dataset
    ADD sample_of bigint REFERENCES _pgdyno.dataset ON DELETE CASCADE,
    ADD share float8 NOT NULL DEFAULT 1;
CREATE INDEX ON _pgdyno.dataset (sample_of) WHERE sample_of IS NOT NULL;

ALTER TABLE _pgdyno.subject
    ADD sample_of bigint REFERENCES _pgdyno.subject ON DELETE CASCADE,
    DROP CONSTRAINT one_subject_per_name,
    ADD CONSTRAINT one_subject_per_name_and_size UNIQUE (sweep_id, name, dataset_id);
CREATE INDEX ON _pgdyno.subject (sample_of) WHERE sample_of IS NOT NULL;

ALTER TABLE _pgdyno.candidate
    ADD stands_for bigint[], -- the candidates, asked for, that are not built because this one is
    DROP CONSTRAINT candidate_state_check,
    ADD CONSTRAINT candidate_state_check CHECK (state IN ('active', 'dropped', 'failed', 'set_aside', 'forecast'));

-- One candidate's builds on one size, as a forecast takes them. kind is its settings but for memory and
-- workers, and squares the sum of the squared deviations of its times' logarithms.
CREATE TYPE _pgdyno.observation AS (
    stands_for bigint[], kind jsonb, workers int, launched int, rows bigint, memory_kb bigint,
    n int, seconds float8, squares float8, scan_seconds float8, sort_seconds float8,
    spilled boolean, sort_runs int, temp_bytes bigint, wal_bytes bigint, index_bytes bigint);

DROP FUNCTION IF EXISTS _pgdyno.memory_to_fit;

-- pgdyno.sweep gains the arguments sample and confirm. Whoever was granted the old function gets the new one.
DO $$
DECLARE
    old regprocedure := to_regprocedure('pgdyno.sweep(text, text, bigint, text[], text, bigint, text, text, text, text, jsonb, jsonb,
                                                      int, numeric, interval, interval, text, boolean, boolean, text, bigint)');
    grantee text;
BEGIN
    CREATE FUNCTION pgdyno.new_sweep(text, text, bigint, text[], text, bigint, text, text, text, text, jsonb, jsonb,
                                     int, numeric, interval, interval, text, boolean, boolean, text, bigint, text, boolean)
    RETURNS text LANGUAGE sql AS 'SELECT NULL::text';
    FOR grantee IN SELECT a.grantee::regrole FROM pg_proc p, aclexplode(p.proacl) a WHERE p.oid = old AND a.grantee <> 0 LOOP
        EXECUTE 'GRANT EXECUTE ON FUNCTION pgdyno.new_sweep TO ' || grantee;
    END LOOP;
    DROP FUNCTION IF EXISTS pgdyno.sweep;
    ALTER FUNCTION pgdyno.new_sweep RENAME TO sweep;
END $$;

-- Reports now read pgdyno.samples too, so whoever may read pgdyno.subjects gets it. Its columns come with the code.
DO $$
DECLARE
    grantee text;
BEGIN
    CREATE VIEW pgdyno.samples AS SELECT NULL::text AS sweep;
    FOR grantee IN SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END FROM pg_class c, aclexplode(c.relacl) a
                   WHERE c.oid = to_regclass('pgdyno.subjects') AND a.privilege_type = 'SELECT' AND a.grantee <> c.relowner LOOP
        EXECUTE 'GRANT SELECT ON pgdyno.samples TO ' || grantee;
    END LOOP;
END $$;
