-- On the target: values that only the server can judge, such as the name of a tablespace.

CREATE FUNCTION _pgdyno.try_settings() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    setting record;
BEGIN
    FOR setting IN
        SELECT * FROM jsonb_to_recordset(current_setting('pgdyno.request')::jsonb) AS asked (name text, value text)
    LOOP
        BEGIN
            PERFORM set_config(setting.name, setting.value, true);
            SET LOCAL search_path = pg_catalog, pg_temp;
        EXCEPTION WHEN OTHERS THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('"%s" is not a value for %s: %s',
                                 left(setting.value, 80), setting.name, left(SQLERRM, 200)),
                HINT = 'Give a value that SET accepts on the target.';
        END;
    END LOOP;
    PERFORM set_config('pgdyno.reply', '{"settings_hold": true}', true);
END $$;
