-- On the target: its version, its settings, what the role may do, and who else would feel a sweep.

CREATE OR REPLACE FUNCTION _pgdyno.describe_server() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    version       int := current_setting('server_version_num')::int;
    superuser     boolean := current_setting('is_superuser')::boolean;
    scratch       oid := to_regnamespace('pgdyno_scratch');
    granted       text[] := '{}';
    publications  text[] := ARRAY(SELECT p.pubname::text FROM pg_publication p WHERE p.puballtables);
    vector_schema text := (SELECT e.extnamespace::regnamespace::text FROM pg_extension e WHERE e.extname = 'vector');
    reads_wal     boolean := true;
    user_path     text := coalesce(current_setting('pgdyno.request')::jsonb->>'search_path',
                                   (SELECT s.reset_val FROM pg_settings s WHERE s.name = 'search_path'));
    user_schemas  name[];
BEGIN
    PERFORM set_config('search_path', user_path, true);
    user_schemas := pg_catalog.current_schemas(false);
    SET LOCAL search_path = pg_catalog, pg_temp;

    IF version >= 150000 THEN
        EXECUTE $q$SELECT ARRAY(SELECT name FROM pg_settings WHERE context = 'superuser' AND has_parameter_privilege(name, 'SET'))$q$
            INTO granted;
        EXECUTE 'SELECT $1 || ARRAY(SELECT pubname::text FROM pg_publication p, pg_publication_namespace n WHERE n.pnpubid = p.oid AND n.pnnspid = $2)'
            INTO publications USING publications, scratch;
    END IF;
    -- An extension's settings appear once its library is loaded.
    IF vector_schema IS NOT NULL AND has_schema_privilege(vector_schema::regnamespace, 'USAGE') THEN
        EXECUTE format('SELECT %L::%s.vector', '[1]', vector_schema);
    END IF;
    BEGIN
        PERFORM pg_current_wal_insert_lsn(), pg_control_checkpoint();
    EXCEPTION WHEN OTHERS THEN
        reads_wal := false; -- some managed services withhold both
    END;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'version', current_setting('server_version'),
        'version_num', version,
        'build', version(),
        'database', current_database(),
        'collation', (SELECT coalesce(to_jsonb(d)->>'datlocale', to_jsonb(d)->>'daticulocale', d.datcollate::text)
                      FROM pg_database d WHERE d.datname = current_database()),
        'role', current_user,
        'connection_limit', (SELECT r.rolconnlimit FROM pg_roles r WHERE r.rolname = session_user AND NOT superuser),
        'standby', pg_is_in_recovery(),
        'read_only', current_setting('transaction_read_only')::boolean,
        'may_create', has_database_privilege(current_database(), 'CREATE'),
        'may_use_scratch', scratch IS NULL OR has_schema_privilege(scratch, 'CREATE'),
        'may_checkpoint', superuser OR coalesce(pg_has_role(to_regrole('pg_checkpoint'), 'USAGE'), false),
        'reads_wal', reads_wal,
        'replicas', greatest((SELECT count(*) FROM pg_stat_replication), (SELECT count(*) FROM pg_replication_slots)),
        'publications', publications,
        -- pgoutput sends only what is published. Other plugins send every table.
        'unfiltered_slot', (SELECT min(s.slot_name::text) FROM pg_replication_slots s
                            WHERE s.database = current_database() AND s.plugin <> 'pgoutput'),
        'search_path', (SELECT coalesce(string_agg(quote_ident(schema), ', '), 'pg_catalog') FROM unnest(user_schemas) schema
                        WHERE schema NOT LIKE 'pg\_temp\_%'),
        'started_at', extract(epoch FROM pg_postmaster_start_time()),
        'vector_schema', vector_schema,
        'pgvector', (SELECT e.extversion FROM pg_extension e WHERE e.extname = 'vector'),
        'catalog', (
            SELECT jsonb_object_agg(lower(s.name), jsonb_strip_nulls(jsonb_build_object(
                'type', s.vartype, 'unit', s.unit, 'min', s.min_val, 'max', s.max_val, 'choices', s.enumvals,
                'context', s.context,
                'allowed', s.context = 'user' OR superuser OR s.name = ANY (granted),
                'configured', s.source <> 'default',
                -- Strings of the server's own, such as primary_conninfo, can hold passwords.
                'value', CASE WHEN s.vartype <> 'string' OR s.context = 'user' THEN s.reset_val END)))
            FROM pg_settings s)
    )::text, true);
END $$;
