-- On the target or the source: its version, its settings, what the role may do, and who else would feel a sweep.

CREATE FUNCTION _pgdyno.describe_server() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    version_num    int := current_setting('server_version_num')::int;
    is_superuser   boolean := current_setting('is_superuser')::boolean;
    scratch        oid := to_regnamespace('pgdyno_scratch');
    vector         pg_extension := (SELECT extension FROM pg_extension extension WHERE extname = 'vector');
    trigrams       oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'pg_trgm');
    user_path      text := coalesce(current_setting('pgdyno.request')::jsonb->>'search_path',
                                    (SELECT reset_val FROM pg_settings WHERE name = 'search_path'));
    publications   text[] := ARRAY(SELECT pubname::text FROM pg_publication WHERE puballtables);
    granted        text[] := '{}';
    may_read_wal   boolean := true;
    user_schemas   name[];
    server         jsonb;
    catalog        jsonb;
    own            jsonb := (SELECT to_jsonb(pg_database) FROM pg_database WHERE datname = current_database());
    -- The columns have other names in each version.
    locale         text := coalesce(own->>'datlocale', own->>'daticulocale');
    locale_version text;
BEGIN
    PERFORM set_config('search_path', user_path, true);
    user_schemas := pg_catalog.current_schemas(false);
    SET LOCAL search_path = pg_catalog, pg_temp;

    IF version_num >= 150000 THEN
        EXECUTE $q$SELECT ARRAY(SELECT name FROM pg_settings
                                WHERE context = 'superuser' AND has_parameter_privilege(name, 'SET'))$q$
        INTO granted;
        EXECUTE 'SELECT $1 || ARRAY(SELECT pubname::text FROM pg_publication
                                    JOIN pg_publication_namespace ON pnpubid = pg_publication.oid WHERE pnnspid = $2)'
        INTO publications USING publications, scratch;
        EXECUTE 'SELECT pg_database_collation_actual_version($1)' INTO locale_version USING (own->>'oid')::oid;
    END IF;
    -- An extension's settings appear once its library is loaded.
    IF has_schema_privilege(vector.extnamespace, 'USAGE') THEN
        EXECUTE format('SELECT %L::%s.vector', '[1]', vector.extnamespace::regnamespace);
    END IF;
    IF has_schema_privilege(trigrams, 'USAGE') THEN
        EXECUTE format('SELECT %L::text OPERATOR(%s.%%) %1$L', '', trigrams::regnamespace);
    END IF;
    BEGIN
        PERFORM pg_current_wal_insert_lsn(), pg_control_checkpoint();
    EXCEPTION WHEN OTHERS THEN
        may_read_wal := false; -- some managed services withhold both
    END;

    SELECT to_jsonb(seen) INTO server FROM (
        SELECT current_setting('server_version') AS version,
               version_num,
               version() AS build,
               vector.extversion AS pgvector,
               vector.extnamespace::regnamespace::text AS vector_schema,
               extract(epoch FROM pg_postmaster_start_time()) AS started_at,
               datname AS database,
               coalesce(locale, datcollate::text) AS default_collation,
               format('LC_COLLATE %L LC_CTYPE %L LOCALE_PROVIDER ', datcollate, datctype) || CASE own->>'datlocprovider'
                   WHEN 'i' THEN concat('icu ICU_LOCALE ', quote_literal(locale),
                                        ' ICU_RULES ' || quote_literal(own->>'daticurules'))
                   WHEN 'b' THEN 'builtin BUILTIN_LOCALE ' || quote_literal(locale)
                   ELSE 'libc' END AS locale,
               locale_version AS collation_version,
               pg_encoding_to_char(encoding) AS encoding,
               is_superuser,
               (SELECT rolsuper OR rolcreaterole AND rolcreatedb FROM pg_roles WHERE rolname = current_user)
                   AS may_make_twins,
               current_user AS role,
               (SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user AND NOT is_superuser)
                   AS connection_limit,
               pg_is_in_recovery() AS is_standby,
               current_setting('transaction_read_only')::boolean AS is_read_only,
               has_database_privilege(datname, 'CREATE') AS may_create,
               scratch IS NULL OR has_schema_privilege(scratch, 'CREATE') AS may_use_scratch,
               is_superuser OR pg_has_role(to_regrole('pg_checkpoint'), 'USAGE') IS TRUE AS may_checkpoint,
               may_read_wal,
               greatest((SELECT count(*) FROM pg_stat_replication), (SELECT count(*) FROM pg_replication_slots))
                   AS replicas,
               publications,
               -- pgoutput sends only what is published. Other plugins send every table.
               (SELECT min(slot.slot_name::text) FROM pg_replication_slots slot
                WHERE slot.database = datname AND slot.plugin <> 'pgoutput') AS unfiltered_slot
        FROM pg_database WHERE datname = current_database()) seen;

    SELECT jsonb_agg(entry) INTO catalog FROM (
        SELECT lower(name) AS name, vartype AS type, unit, min_val AS min, max_val AS max, enumvals AS choices, context,
               context = 'user' OR is_superuser OR name = ANY (granted) AS is_allowed,
               source <> 'default' AS is_configured,
               -- Strings of the server's own, such as primary_conninfo, can hold passwords.
               CASE WHEN vartype <> 'string' OR context = 'user' THEN reset_val END AS value
        FROM pg_settings) entry;

    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'server', server,
        'catalog', catalog,
        'extensions', ARRAY(
            SELECT jsonb_build_object(
                'name', known.name, 'version', coalesce(extversion, default_version),
                'is_installed', extversion IS NOT NULL, 'is_trusted', control.trusted OR NOT control.superuser)
            FROM pg_available_extensions() known
            LEFT JOIN pg_available_extension_versions() control
                   ON (control.name, control.version) = (known.name, default_version)
            LEFT JOIN pg_extension ON extname = known.name
            WHERE (current_setting('pgdyno.request')::jsonb->>'lists_extensions')::boolean),
        'search_path', (SELECT coalesce(string_agg(quote_ident(schema), ', '), 'pg_catalog')
                        FROM unnest(user_schemas) schema WHERE schema NOT LIKE 'pg\_temp\_%'))::text, true);
END $$;
