-- What is installed, for any role that may see the schema pgdyno.

CREATE FUNCTION pgdyno.version(OUT migration int, OUT revision int, OUT checksum text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT schema_version.version, installation.revision, installation.checksum
    FROM _pgdyno.schema_version, _pgdyno.installation
$$;
COMMENT ON FUNCTION pgdyno.version IS
    'The last migration of the store''s tables, and the revision and checksum of its functions and views.';
