-- On the target, in a transaction that is rolled back: values that only the server can judge,
-- such as the name of a tablespace.

CREATE OR REPLACE FUNCTION _pgdyno.try_settings() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name  text;
    value text;
BEGIN
    FOR name, value IN SELECT pair->>0, pair->>1 FROM jsonb_array_elements(current_setting('pgdyno.request')::jsonb) pair LOOP
        BEGIN
            PERFORM set_config(name, value, true);
            SET LOCAL search_path = pg_catalog, pg_temp;
        EXCEPTION WHEN OTHERS THEN
            RAISE invalid_parameter_value USING MESSAGE = format('"%s" is not a value for %s: %s', value, name, SQLERRM),
                HINT = 'Give a value that SET accepts on the target.';
        END;
    END LOOP;
    PERFORM set_config('pgdyno.reply', '{}', true);
END $$;
