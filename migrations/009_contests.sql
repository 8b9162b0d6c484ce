-- The choice among definitions of one index.
--
--   trial ─ measurement    the time of one query after the build, or of a search for neighbours at one setting

-- varied_options is the part of vary that names options of the index, with an element for each value.
ALTER TABLE _pgdyno.sweep
    ADD alternatives text[], ADD queries text[], ADD recall numeric, ADD varied_options _pgdyno.setting[];

ALTER TABLE _pgdyno.definition
    ADD label text,                                     -- NULL unless it competes with others
    ADD varied_options _pgdyno.setting[],
    ADD has_expressions boolean NOT NULL DEFAULT false,
    ADD predicate text,
    ADD first_key text,                                 -- its expression
    ADD first_class text,                               -- and its operator class
    ADD is_counted boolean NOT NULL DEFAULT false;      -- its census is over

-- So many of its rows are not in the table, but serve as queries.
ALTER TABLE _pgdyno.dataset ADD held_out int NOT NULL DEFAULT 0;

-- A warning that holds only if this definition is the one to build.
ALTER TABLE _pgdyno.warning ADD definition_id bigint REFERENCES _pgdyno.definition ON DELETE CASCADE;
CREATE INDEX ON _pgdyno.warning (definition_id) WHERE definition_id IS NOT NULL;

ALTER TABLE _pgdyno.real_index ADD definition_id bigint REFERENCES _pgdyno.definition ON DELETE CASCADE;
UPDATE _pgdyno.real_index SET definition_id = definition.id
FROM _pgdyno.definition WHERE definition.subject_id = real_index.subject_id AND is_asked;
ALTER TABLE _pgdyno.real_index DROP CONSTRAINT real_index_pkey, ADD PRIMARY KEY (definition_id, position);
CREATE INDEX ON _pgdyno.real_index (subject_id);

CREATE TABLE _pgdyno.measurement (
    trial_id     bigint NOT NULL REFERENCES _pgdyno.trial ON DELETE CASCADE,
    query        int NOT NULL,     -- its place in the sweep's queries, or 0 for the search for neighbours
    search_value int NOT NULL,     -- of the method's search setting; 0 for a query
    used_index   boolean NOT NULL,
    timed_out    boolean NOT NULL, -- ms is then the limit
    ms           float8 NOT NULL,
    buffers      bigint,
    recall       float8,
    recall_error float8,           -- its standard error
    PRIMARY KEY (trial_id, query, search_value)
);

-- Reports now read pgdyno.queries too, so whoever may read pgdyno.results gets it. Its columns come with the code.
DO $$
DECLARE
    reader text;
BEGIN
    CREATE VIEW pgdyno.queries AS SELECT NULL::text AS sweep;
    FOR reader IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class, aclexplode(relacl)
        WHERE oid = to_regclass('pgdyno.results') AND privilege_type = 'SELECT' AND grantee <> relowner
    LOOP
        EXECUTE 'GRANT SELECT ON pgdyno.queries TO ' || reader;
    END LOOP;
END $$;
