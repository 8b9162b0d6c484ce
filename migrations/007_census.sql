-- Cold builds, the disk's speed, and how often a table's keys repeat.
--
--   definition ─ key_class    keys that repeat alike

ALTER TABLE _pgdyno.sweep ADD is_cold boolean NOT NULL DEFAULT false;

-- How the target of a cold sweep takes a table out of shared buffers, and out of the operating system's cache.
ALTER TABLE _pgdyno.server
    ADD buffer_eviction text CHECK (buffer_eviction IN ('evict', 'flood')),
    ADD file_eviction text CHECK (file_eviction IN ('pgfincore', 'runner'));

ALTER TABLE _pgdyno.trial
    ADD cached_bytes bigint, -- of the table, when a cold build began
    ADD read_bytes bigint;   -- of the table, that it brought into the operating system's cache

-- How much longer it took to read these rows than to read them again. NULL if that was not measured.
ALTER TABLE _pgdyno.dataset ADD disk_seconds_per_byte float8;

ALTER TABLE _pgdyno.subject ADD needs_census boolean NOT NULL DEFAULT false;

ALTER TABLE _pgdyno.definition
    ADD most_sort_kb bigint, -- one process's sort has no use for more
    ADD repeats_matter boolean NOT NULL DEFAULT false, -- to the size of an index on a real table
    ADD keys_query text;     -- gives a hash of each key in a strip of the real table; NULL if none is to be counted

-- What a census estimates of the whole table. A strip is a few adjacent blocks.
CREATE TABLE _pgdyno.key_class (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    definition_id  bigint NOT NULL REFERENCES _pgdyno.definition ON DELETE CASCADE,
    keys           float8 NOT NULL,
    strips         float8 NOT NULL, -- in which each of them occurs
    rows_per_strip float8 NOT NULL,
    key_bytes      float8 NOT NULL
);
CREATE INDEX ON _pgdyno.key_class (definition_id);

-- A hash index is built in two ways, each with its own model. The models are fitted again when they are needed.
DELETE FROM _pgdyno.model;
ALTER TABLE _pgdyno.model
    ADD family text NOT NULL,
    DROP CONSTRAINT model_pkey,
    ADD PRIMARY KEY (definition_id, samples_only, variant, workers, family);

-- Samples are read in other strips now, so one that is half loaded starts again in a new table.
WITH half_loaded AS (
    UPDATE _pgdyno.dataset SET table_name = DEFAULT, pieces_done = 0
    WHERE share < 1 AND pieces > 1 AND pieces_done < pieces AND drawn_from IS NULL
      AND source_id IN (SELECT id FROM _pgdyno.source WHERE table_name IS NOT NULL)
      AND id IN (SELECT dataset_id FROM _pgdyno.scratch)
    RETURNING id),
abandoned AS (
    UPDATE _pgdyno.scratch SET dataset_id = NULL WHERE dataset_id IN (SELECT id FROM half_loaded) RETURNING table_name)
DELETE FROM _pgdyno.step WHERE kind = 'load' AND table_name IN (SELECT table_name FROM abandoned);
