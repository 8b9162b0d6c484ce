-- The functions in this folder run on a target, where nothing is installed: their bodies travel as
-- DO blocks. So they call nothing of pgdyno's, take their input from the setting pgdyno.request
-- and leave their answer in pgdyno.reply. They are functions here so that they can be checked.

CREATE OR REPLACE FUNCTION _pgdyno.script(p_routine regproc, p_request jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($script$SELECT set_config('pgdyno.request', %L, true); DO %L; SELECT current_setting('pgdyno.reply')$script$,
                  p_request, prosrc)
    FROM pg_proc WHERE oid = p_routine
$$;

-- Runs a script in this very session, and takes back all that it did.
CREATE OR REPLACE FUNCTION _pgdyno.ask_here(p_script text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    reply text;
BEGIN
    EXECUTE p_script INTO reply;
    RAISE SQLSTATE 'DY000';
EXCEPTION WHEN SQLSTATE 'DY000' THEN
    RETURN reply::jsonb;
END $$;
