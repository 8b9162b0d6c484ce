-- A warning that is derived from the trials whenever it is read.
CREATE TYPE _pgdyno.finding AS (code text, message text, hint text);
