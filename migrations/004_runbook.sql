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
