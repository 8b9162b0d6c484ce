-- Counts as people type them, for psql and for roles that may only read.

CREATE FUNCTION pgdyno.read_count(count text) RETURNS bigint
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT _pgdyno.read_count('rows', count)
$$;
COMMENT ON FUNCTION pgdyno.read_count IS 'A number of rows as the command line takes it: 5M, 5_000_000, 5e6 or 2^29.';
