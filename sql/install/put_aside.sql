-- Comes before the code. The public functions, which the setting pgdyno.public_functions names, wait in the private
-- schema until replace.sql has seen what takes their place.

DO $$
DECLARE
    function pg_proc;
BEGIN
    FOR function IN
        SELECT * FROM pg_proc
        WHERE pronamespace = 'pgdyno'::regnamespace
          AND proname = ANY (current_setting('pgdyno.public_functions')::name[])
    LOOP
        EXECUTE format('ALTER FUNCTION pgdyno.%1$I RENAME TO %2$I; ALTER FUNCTION pgdyno.%2$I SET SCHEMA _pgdyno',
                       function.proname, function.proname || '_until_upgraded');
    END LOOP;
END $$;
