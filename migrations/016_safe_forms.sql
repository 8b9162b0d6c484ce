-- With concurrently, other statements than builds have a form that blocks less, too.

-- One statement of such a form. A statement that another's form takes in has one with no sql.
CREATE TABLE _pgdyno.safe_step (
    sweep_id bigint NOT NULL,
    position int NOT NULL,
    number   int NOT NULL,
    sql      text,
    blocks   text NOT NULL,
    is_heavy boolean NOT NULL, -- it has the statement's work on the rows
    is_after boolean NOT NULL, -- it waits for the commit of the statement's transaction
    PRIMARY KEY (sweep_id, position, number),
    FOREIGN KEY (sweep_id, position) REFERENCES _pgdyno.statement ON DELETE CASCADE
);

-- The rounds of such a migration take turns at its two forms.
ALTER TABLE _pgdyno.timing ADD is_safe_form boolean NOT NULL DEFAULT false;
ALTER TABLE _pgdyno.statement
    ADD done_if text,           -- a condition that holds once its transaction is committed, and not before
    ADD written_blocks text,    -- this and the next are of the file as it is written
    ADD written_seconds float8;
