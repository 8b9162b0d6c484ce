-- What the scripts of a rebuild need to know.

-- A file's number is unique only within one database and tablespace, so its path takes its place. It is NULL for an
-- earlier sweep, whose script then skips no rebuild.
ALTER TABLE _pgdyno.real_index DROP filenode, ADD file_path text;
ALTER TABLE _pgdyno.listed_index DROP filenode, ADD file_path text;

-- False if the table's files could not be read and it has no statistics either. Its sizes then say nothing.
ALTER TABLE _pgdyno.listed_index ADD has_size boolean NOT NULL DEFAULT true;
