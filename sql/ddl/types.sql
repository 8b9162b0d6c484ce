-- One of the files that make up a migration, without its down part.
CREATE TYPE _pgdyno.migration_file AS (
    name       text,     -- NULL for text that came from no file
    text       text,
    is_wrapped boolean,  -- its tool runs it in one transaction
    is_marked  boolean); -- the file itself would say if not

-- A statement as it stands in a file, without the semicolon, and its outline: see outlines.sql.
CREATE TYPE _pgdyno.written_statement AS (line int, sql text, outline text);
