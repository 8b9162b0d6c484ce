-- On the target: gives the probe, or a copy, the columns that a migration adds, renames or drops before its builds.

CREATE FUNCTION _pgdyno.change_columns() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    wanted   record;
    failures jsonb[] := '{}';
BEGIN
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL client_min_messages = error;
    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'changes') AS asked (effect_id bigint, sql text, search_path text)
    LOOP
        BEGIN
            PERFORM set_config('search_path', wanted.search_path, true);
            EXECUTE wanted.sql;
            SET LOCAL search_path = pg_catalog, pg_temp;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
                    OR invalid_schema_name THEN
            IF NOT (request->>'is_probe')::boolean THEN
                RAISE;
            END IF;
            failures := failures || jsonb_build_object('effect_id', wanted.effect_id, 'problem', SQLERRM);
        END;
    END LOOP;
    PERFORM set_config('pgdyno.failed_changes', to_jsonb(failures)::text, true);
END $$;
