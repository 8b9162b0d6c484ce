-- The settings that a migration makes for itself.

-- The forms of SET that have words of their own, as name = value.
CREATE FUNCTION _pgdyno.in_general_form(p_sql text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    words text;
    name  text;
BEGIN
    FOR words, name IN
        VALUES ('schema', 'search_path'), ('time zone', 'timezone'), ('role', 'role'),
               ('session authorization', 'session_authorization')
    LOOP
        p_sql := regexp_replace(p_sql, format('^(set (?:session |local )?)%s (?!=|to )', words),
                                format('\1%s = ', name), 'i');
        p_sql := regexp_replace(p_sql, format('^reset %s$', words), 'reset ' || name, 'i');
    END LOOP;
    RETURN p_sql;
END $$;

-- SET [SESSION | LOCAL] name {= | TO} value, RESET name, or pg_dump's call of set_config() with constants.
CREATE FUNCTION _pgdyno.setting_made_by(p_sql text) RETURNS _pgdyno.setting
LANGUAGE sql IMMUTABLE AS $$
    SELECT lower(found[1]), CASE WHEN lower(found[2]) <> 'default' THEN found[2] END
    FROM _pgdyno.in_general_form(p_sql) sql,
         coalesce(regexp_match(sql, '^set (?:session |local )? ?"?([\w.]+)"? ?(?:=|\mto\M) ?(.*)$', 'i'),
                  regexp_match(sql, '^reset ([\w.]+)$', 'i'),
                  regexp_match(sql, '^select (?:pg_catalog\.)?set_config \( *''([\w.]+)'' *, *''([^'']*)'' *,'
                                    ' *(?:true|false) *\)$', 'i')) found
    WHERE left(p_sql, 30) ~* '^(re)?set |set_config' AND found IS NOT NULL
$$;

-- Whether the setting that a statement makes ends with its transaction.
CREATE FUNCTION _pgdyno.sets_locally(p_sql text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sql ~* '^set\s+local\M|^select.*,\s*true\s*\)$' $$;

CREATE FUNCTION _pgdyno.for_the_session(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(regexp_replace(p_sql, '^set\s+local\M', 'SET', 'i'),
                          '^(select.*,\s*)true(\s*\))$', '\1false\2', 'i')
$$;

-- SET takes each schema as a name or as a string, and set_config() takes the list as it is.
CREATE FUNCTION _pgdyno.path_in(p_value text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT coalesce(string_agg(CASE WHEN item LIKE '''%' THEN quote_ident(btrim(item, '''')) ELSE item END, ', '),
                    'pg_catalog')
    FROM regexp_split_to_table(btrim(p_value), '\s*,\s*') item WHERE btrim(item, '''') <> ''
$$;

-- The last SET or RESET of a setting that still holds when a statement begins, or NULL.
CREATE FUNCTION _pgdyno.setting_in_force(p_at _pgdyno.statement, p_name text) RETURNS _pgdyno.statement
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.statement
    WHERE sweep_id = p_at.sweep_id AND setting_name IN (p_name, 'all')
      AND position < p_at.position AND file IS NOT DISTINCT FROM p_at.file
      AND (NOT _pgdyno.sets_locally(sql) OR transaction = p_at.transaction)
    ORDER BY position DESC LIMIT 1
$$;

-- The value that the migration has given a setting by the time of a statement, or NULL.
CREATE FUNCTION _pgdyno.value_at(p_at _pgdyno.statement, p_name text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT btrim((_pgdyno.setting_in_force(p_at, p_name)).setting_value, '''') $$;
