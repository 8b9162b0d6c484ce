-- Answers are for the real server, and learn from the builds that were watched there.
--
--   sweep ─ real_build

-- How many times as long the source takes as the target. 1 where that is within the noise, and NULL if not measured.
ALTER TABLE _pgdyno.sweep
    ADD needs_speed_test boolean NOT NULL DEFAULT false,
    ADD serial_ratio float8,
    ADD parallel_ratio float8, -- with as many processes as a build may have
    ADD speed_doubt float8,    -- the factor by which those may be off
    ADD learned_ratio float8;  -- of earlier real builds to their forecasts

ALTER TABLE _pgdyno.answer ADD speed_ratio float8; -- that its times have been scaled by

-- It outlives its sweep, so that later ones still learn from it.
CREATE TABLE _pgdyno.real_build (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sweep_id         bigint REFERENCES _pgdyno.sweep ON DELETE SET NULL,
    subject          text NOT NULL,
    source_name      text,
    target_name      text,
    pid              int NOT NULL,
    started_at       timestamptz NOT NULL,
    seconds          float8,          -- NULL if its end was not seen
    waited_seconds   float8 NOT NULL,
    is_comparable    boolean NOT NULL, -- it ran as scripted, on the sweep's table, and no wait was missed
    is_valid         boolean,
    forecast_seconds float8,
    learned_ratio    float8,          -- that the forecast had in it
    CONSTRAINT one_row_per_real_build UNIQUE (started_at, pid)
);
CREATE INDEX ON _pgdyno.real_build (sweep_id);

-- Reports now read pgdyno.real_builds too, so whoever may read pgdyno.results gets it. Its columns come with the code.
DO $$
DECLARE
    reader text;
BEGIN
    CREATE VIEW pgdyno.real_builds AS SELECT NULL::text AS sweep;
    FOR reader IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class, aclexplode(relacl)
        WHERE oid = to_regclass('pgdyno.results') AND privilege_type = 'SELECT' AND grantee <> relowner
    LOOP
        EXECUTE 'GRANT SELECT ON pgdyno.real_builds TO ' || reader;
    END LOOP;
END $$;
