-- Lists of settings. The public functions and views have them as JSON objects.

CREATE FUNCTION _pgdyno.value_in(p_settings _pgdyno.setting[], p_name text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    setting _pgdyno.setting;
BEGIN
    FOREACH setting IN ARRAY p_settings LOOP
        IF setting.name = p_name THEN
            RETURN setting.value;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION _pgdyno.as_json(p_settings _pgdyno.setting[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(name, value), '{}') FROM unnest(p_settings)
$$;

-- The public column "settings" has all that vary can name.
CREATE FUNCTION _pgdyno.shown_settings(p_candidate _pgdyno.candidate) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT _pgdyno.as_json(p_candidate.settings
                           || (SELECT varied_options FROM _pgdyno.definition WHERE id = p_candidate.definition_id))
$$;

-- The argument, with the options of the index back in it.
CREATE FUNCTION _pgdyno.shown_vary(p_vary jsonb, p_options _pgdyno.setting[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(coalesce(p_vary, '{}') || jsonb_object_agg(name, listed), p_vary)
    FROM (SELECT name, jsonb_agg(value ORDER BY ordinality) AS listed
          FROM unnest(p_options) WITH ORDINALITY GROUP BY name) options
$$;

CREATE FUNCTION _pgdyno.fixed_settings(p_sweep _pgdyno.sweep) RETURNS _pgdyno.setting[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT ROW(key, value)::_pgdyno.setting FROM jsonb_each_text(p_sweep.settings) ORDER BY key)
$$;

-- With a NULL value, the settings as they are.
CREATE FUNCTION _pgdyno.with_setting(p_settings _pgdyno.setting[], p_name text, p_value text)
RETURNS _pgdyno.setting[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT setting FROM unnest(p_settings) setting WHERE setting.name <> p_name OR p_value IS NULL
                 UNION ALL
                 SELECT ROW(p_name, p_value)::_pgdyno.setting WHERE p_value IS NOT NULL
                 ORDER BY 1)
$$;

CREATE FUNCTION _pgdyno.with_memory(p_settings _pgdyno.setting[], p_kb numeric) RETURNS _pgdyno.setting[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.with_setting(p_settings, 'maintenance_work_mem', _pgdyno.show_quantity(p_kb, 'kB'))
$$;

CREATE FUNCTION _pgdyno.with_workers(p_settings _pgdyno.setting[], p_workers int) RETURNS _pgdyno.setting[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.with_setting(p_settings, 'max_parallel_maintenance_workers', p_workers::text)
$$;

CREATE FUNCTION _pgdyno.server_setting(p_server _pgdyno.server, p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.value_in(p_server.settings, p_name) $$;

CREATE FUNCTION _pgdyno.server_bytes(p_server _pgdyno.server, p_name text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT pg_size_bytes(_pgdyno.value_in(p_server.settings, p_name)) $$;

-- What a build has where no candidate says otherwise: the sweep's fixed value, or else the server's.
CREATE FUNCTION _pgdyno.current_value(p_sweep _pgdyno.sweep, p_name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(p_sweep.settings->>p_name, _pgdyno.server_setting(_pgdyno.build_server(p_sweep.id), p_name))
$$;

CREATE FUNCTION _pgdyno.current_memory_kb(p_sweep _pgdyno.sweep) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT _pgdyno.kilobytes(_pgdyno.current_value(p_sweep, 'maintenance_work_mem')) $$;

-- The search_path for definitions as the server prints them, which leave out pg_catalog and no other schema.
-- The rest of the user's path is for the bodies of the functions that they call. NULL is the role's own.
CREATE FUNCTION _pgdyno.build_path(p_sweep _pgdyno.sweep) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_sweep.search_path LIKE '%, pg\_catalog%' THEN 'pg_catalog, ' ELSE '' END || p_sweep.search_path
$$;
