-- One of the files that make up a migration, without its down part. name is NULL for text that came from no file.
CREATE TYPE _pgdyno.migration_file AS (name text, text text);

-- A statement as it stands in a file, without the semicolon, and its outline: see outlines.sql.
CREATE TYPE _pgdyno.written_statement AS (line int, sql text, outline text, is_ignored boolean);

-- The lines of a file from first_line to the next batch, which its tool sends in one way:
--
--   transaction  between a BEGIN and a COMMIT of its own
--   message      all at once, which PostgreSQL runs as one transaction if there are several statements
--   statements   one by one
CREATE TYPE _pgdyno.batch AS (first_line int, sending text);
