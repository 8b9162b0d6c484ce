-- The statements that check and record the version of a collation.

-- It names no database, since a plan may be tried on a clone beside the real one.
CREATE FUNCTION _pgdyno.refresh_statement(p_collation _pgdyno.listed_collation) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_collation.name
        WHEN 'default' THEN _pgdyno.do_block(
            ' EXECUTE format(''ALTER DATABASE %I REFRESH COLLATION VERSION'', current_database()); ')
        ELSE _pgdyno.printable(format('ALTER COLLATION %s REFRESH VERSION', p_collation.name)) END || ';'
$$;

-- A replica may have been upgraded before its primary, where a rebuild would then be for nothing.
CREATE FUNCTION _pgdyno.version_check(p_collation _pgdyno.listed_collation) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.do_block(format(E' IF %s\n  IS DISTINCT FROM %s THEN RAISE USING MESSAGE = %s; END IF; ',
        CASE p_collation.name
            WHEN 'default' THEN '(SELECT pg_database_collation_actual_version(oid) FROM pg_database '
                                'WHERE datname = current_database())'
            ELSE format('pg_collation_actual_version(%s::regcollation)', _pgdyno.literal(p_collation.name)) END,
        _pgdyno.literal(p_collation.actual_version),
        _pgdyno.literal(format('this server does not have version %s of the collation %s',
                               p_collation.actual_version, p_collation.name)))) || ';'
$$;
