-- A subject's answer is stored, and so is what follows from the kind of a sweep's question.
--
--   subject ─ answer

-- Settings for one build, and what it takes with them on a server that does nothing else.
CREATE TYPE _pgdyno.setup AS (
    candidate_id bigint, -- that has its other settings; NULL for the sweep's fixed ones
    memory_kb    bigint,
    workers      int,
    seconds      float8,
    low_seconds  float8,
    high_seconds float8,
    index_bytes  bigint,
    temp_bytes   bigint,
    wal_bytes    bigint);

-- What to build a subject with, and what that will take. The installer fills it: see sql/answer/.
CREATE TABLE _pgdyno.answer (
    subject_id         bigint PRIMARY KEY REFERENCES _pgdyno.subject ON DELETE CASCADE,
    pick               bigint,          -- the candidate whose figures these are; NULL if nothing is to be built
    ground             text,            -- why that one: see sql/analysis/choosing.sql
    verdict            text CHECK (verdict IN ('clear', 'no_difference', 'provisional')),
    reason             text,
    gain               float8,          -- the share of the time at the current settings that it saves
    rivals             bigint[],
    is_forecast        boolean NOT NULL,
    seconds            float8,
    low_seconds        float8,
    high_seconds       float8,
    workers            int,
    index_bytes        bigint,
    temp_bytes         bigint,
    wal_bytes          bigint,
    current_temp_bytes bigint,          -- at the current settings
    setups             _pgdyno.setup[], -- of all candidates that have a time, for a schedule to choose from
    -- Where definitions compete:
    definition_id      bigint,
    search             _pgdyno.setting, -- that reaches the recall
    session_search     _pgdyno.setting, -- the same, but never below the default
    -- For the gate, at the settings that the real build will have:
    most_seconds       float8,
    extra_temp_bytes   bigint,
    why_unjudged       text
);

-- sql/plan/consequences.sql sets the following for new sweeps.

ALTER TABLE _pgdyno.sweep
    ADD needs_second_look boolean NOT NULL DEFAULT false,   -- its tables may change before it is extended
    ADD reviews_samples boolean NOT NULL DEFAULT false,     -- their rounds may end as soon as the advice is steady
    ADD skips_failed_tables boolean NOT NULL DEFAULT false, -- and ends as done even if all have failed
    ADD needs_every_index boolean NOT NULL DEFAULT false,   -- a script that lacks one ends with an error
    ADD resets_settings boolean NOT NULL DEFAULT false,     -- after each build of its script
    ADD covers_collations boolean NOT NULL DEFAULT false,   -- its plan can end a collation's mismatch
    ADD tells_of_restore boolean NOT NULL DEFAULT false,    -- its builds are those of pg_restore
    ADD why_no_schedule text,
    ADD query_settings text[] NOT NULL DEFAULT '{}';      -- that trials take over from the real server

UPDATE _pgdyno.sweep
SET needs_second_look = num_nonnulls(index_name, indexes_of, ddl) > 0,
    reviews_samples = num_nonnulls(which, alternatives, queries, recall, varied_options) = 0,
    skips_failed_tables = which IS NOT NULL,
    needs_every_index = indexes_of IS NOT NULL,
    resets_settings = indexes_of IS NOT NULL,
    covers_collations = (indexes_of ~ '^\s*\*\s*(\.\s*\*\s*)?$' AND which <> 'invalid') IS TRUE,
    tells_of_restore = (which = 'all' AND NOT is_concurrent) IS TRUE,
    why_no_schedule = CASE
        WHEN is_migration THEN 'a migration runs in its own order'
        WHEN num_nonnulls(alternatives, queries, recall, varied_options) > 0 THEN 'it chooses one index'
        WHEN num_nonnulls(index_name, indexes_of, ddl) = 0 THEN 'its rows are generated' END,
    query_settings = CASE WHEN queries IS NULL THEN '{}'::text[] ELSE '{
        seq_page_cost, random_page_cost, max_parallel_workers_per_gather, jit, timezone, datestyle,
        default_text_search_config, pg_trgm.similarity_threshold, pg_trgm.word_similarity_threshold,
        pg_trgm.strict_word_similarity_threshold}' END;

ALTER TABLE _pgdyno.subject
    -- What its candidates are judged by. With any but the first, definitions compete.
    ADD chosen_by text NOT NULL DEFAULT 'build_time'
        CHECK (chosen_by IN ('build_time', 'size', 'query_time', 'recall')),
    ADD replaces_index boolean NOT NULL DEFAULT false,  -- its asked definition is that of an index on the real table
    ADD runs_as_written boolean NOT NULL DEFAULT false, -- so the real build may lack the advised settings
    ADD needs_warmup boolean NOT NULL DEFAULT true,
    ADD has_brief_census boolean NOT NULL DEFAULT false;

UPDATE _pgdyno.subject
SET chosen_by = CASE WHEN recall IS NOT NULL THEN 'recall'
                     WHEN queries IS NOT NULL THEN 'query_time'
                     WHEN num_nonnulls(alternatives, varied_options) > 0 THEN 'size'
                     ELSE 'build_time' END,
    replaces_index = coalesce((SELECT is_rebuild FROM _pgdyno.build WHERE id = build_id),
                              num_nonnulls(index_name, indexes_of) > 0),
    runs_as_written = is_migration,
    needs_warmup = num_nonnulls(which, recall) = 0,
    has_brief_census = which IS NOT NULL
FROM _pgdyno.sweep WHERE sweep.id = sweep_id;

ALTER TABLE _pgdyno.crowd RENAME TO concurrency_test;
ALTER TABLE _pgdyno.concurrency_test RENAME CONSTRAINT crowd_pkey TO concurrency_test_pkey;
ALTER TABLE _pgdyno.concurrency_test RENAME CONSTRAINT crowd_sweep_id_fkey TO concurrency_test_sweep_id_fkey;
UPDATE _pgdyno.step SET kind = 'concurrency_test' WHERE kind = 'crowd';
DO $$
BEGIN
    -- A dry run has none of River's tables.
    IF to_regclass('_pgdyno_river.river_job') IS NOT NULL THEN
        UPDATE _pgdyno_river.river_job SET kind = 'pgdyno_concurrency_test' WHERE kind = 'pgdyno_crowd';
    END IF;
END $$;
