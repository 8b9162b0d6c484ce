-- A twin is another database with another role, and its sequences start anew.

CREATE FUNCTION _pgdyno.twins_own_values() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '\m(nextval|currval|lastval|current_(database|catalog|user|role|setting)|session_user)\M'
$$;

-- In a twin: whether any of the user's functions takes such a value, for twin.Error.
CREATE FUNCTION _pgdyno.own_values_query() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('SELECT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE oid >= 16384 AND prosrc ~* %L)',
                  _pgdyno.twins_own_values())
$$;
