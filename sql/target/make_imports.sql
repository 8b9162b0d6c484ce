-- On the target: what a copy needs around it. The probe and each scratch table get their own, from the same routines.

-- The schemas for the imports, the extensions, and the guest: a role with no rights, for all that comes from the
-- source. internal/scratch/drop.go takes them away again.
CREATE FUNCTION _pgdyno.make_room() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
    guest   text := request->>'guest';
    schema  text;
    wanted  record;
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL client_min_messages = error;
    IF guest IS NOT NULL THEN
        EXECUTE format('CREATE ROLE %I', guest);
        IF NOT current_setting('is_superuser')::boolean THEN
            -- By name: the keyword crashes a server that has supautils before 3.2.3.
            EXECUTE format('GRANT %I TO %I', guest, current_user);
        END IF;
    END IF;
    FOR schema IN SELECT jsonb_array_elements_text(request->'schemas') LOOP
        EXECUTE format('CREATE SCHEMA %I', schema);
        IF guest IS NOT NULL THEN
            EXECUTE format('GRANT ALL ON SCHEMA %I TO %I', schema, guest);
        END IF;
    END LOOP;

    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'extensions') AS asked (name text, schema text, is_optional boolean)
    LOOP
        BEGIN
            IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = wanted.name) THEN
                IF to_regnamespace('pgdyno_extensions') IS NULL THEN
                    CREATE SCHEMA pgdyno_extensions;
                    GRANT USAGE ON SCHEMA pgdyno_extensions TO PUBLIC;
                END IF;
                EXECUTE format('CREATE EXTENSION %I SCHEMA pgdyno_extensions', wanted.name);
            ELSIF guest IS NOT NULL AND NOT has_schema_privilege(guest, wanted.schema, 'USAGE') THEN
                EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', wanted.schema, guest);
            END IF;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR undefined_file THEN
            CONTINUE WHEN wanted.is_optional;
            RAISE invalid_parameter_value USING
                MESSAGE = format('the index needs the extension %I, which cannot be created on the target: %s',
                                 wanted.name, SQLERRM),
                HINT = format('Have a superuser run CREATE EXTENSION %I; there.', wanted.name);
        END;
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.make_imports() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
    wanted  record;
BEGIN
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL check_function_bodies = off;
    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'imports')
            AS asked (label text, statement text, stand_in text, obstacle text, way_out text)
    LOOP
        BEGIN
            EXECUTE wanted.statement;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
                    OR invalid_schema_name OR config_file_error OR internal_error THEN
            IF wanted.stand_in IS NULL THEN
                RAISE invalid_parameter_value USING HINT = wanted.way_out, MESSAGE = format(
                    'the index needs %s, which cannot be made on the target: %s',
                    wanted.label, coalesce(wanted.obstacle, SQLERRM));
            END IF;
            EXECUTE wanted.stand_in;
        END;
    END LOOP;
END $$;

-- Ends statements for run_as_guest() that have left a reply.
CREATE FUNCTION _pgdyno.raising_reply() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT $do$; DO 'BEGIN RAISE SQLSTATE ''DY000'' USING MESSAGE = current_setting(''pgdyno.reply''); END'$do$
$$;

-- Runs statements with the guest's rights, and with no way back to the session's. SET ROLE has one: RESET ROLE.
-- REFRESH MATERIALIZED VIEW runs its query as the view's owner, under the restrictions that an index's functions have.
-- To give a reply, the statements must raise DY000, which also undoes them.
CREATE FUNCTION _pgdyno.run_as_guest() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
BEGIN
    EXECUTE format($run$
        CREATE FUNCTION %1$I.pgdyno_work() RETURNS boolean LANGUAGE plpgsql AS $work$ BEGIN
            EXECUTE current_setting('pgdyno.request')::jsonb->>'statements';
            RETURN true;
        END $work$;
        GRANT EXECUTE ON FUNCTION %1$I.pgdyno_work() TO %2$I;
        CREATE MATERIALIZED VIEW %1$I.pgdyno_work AS SELECT %1$I.pgdyno_work() WITH NO DATA;
        ALTER MATERIALIZED VIEW %1$I.pgdyno_work OWNER TO %2$I;
        REFRESH MATERIALIZED VIEW %1$I.pgdyno_work;
        DROP MATERIALIZED VIEW %1$I.pgdyno_work;
        DROP FUNCTION %1$I.pgdyno_work()$run$, request->>'schema', request->>'guest');
EXCEPTION WHEN SQLSTATE 'DY000' THEN
    PERFORM set_config('pgdyno.reply', SQLERRM, true);
END $$;
