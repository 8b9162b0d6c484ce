-- What is installed, for any role that may see the schema pgdyno.

CREATE OR REPLACE FUNCTION pgdyno.version(OUT migration int, OUT revision int, OUT checksum text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT m.version, i.revision, i.checksum FROM _pgdyno.schema_version m, _pgdyno.installation i
$$;
COMMENT ON FUNCTION pgdyno.version IS 'The last migration of the store''s tables, and the revision and checksum of its functions and views.';
