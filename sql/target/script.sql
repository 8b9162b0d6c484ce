-- The functions in this folder run on a target, where nothing is installed: their bodies travel as
-- DO blocks. So they call nothing of pgdyno's, take their input from the setting pgdyno.request
-- and leave their answer in pgdyno.reply. They are functions here so that they can be checked.
--
-- Their search_path is pg_catalog. One that sets the user's, for the user's SQL, sets it back at once.

CREATE OR REPLACE FUNCTION _pgdyno.body_of(p_routine regproc) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT prosrc FROM pg_proc WHERE oid = p_routine $$;

CREATE OR REPLACE FUNCTION _pgdyno.script(p_routine regproc, p_request jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($script$SELECT set_config('pgdyno.request', %L, true); DO %L; $script$,
                  p_request, _pgdyno.body_of(p_routine))
        || $script$SELECT current_setting('pgdyno.reply', true)$script$
$$;

-- Runs a script and takes back all that it did. Its locks are gone before its reply is sent, which a
-- client that has stopped reading would hold up.
CREATE OR REPLACE FUNCTION _pgdyno.try_and_undo() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    reply text;
BEGIN
    EXECUTE current_setting('pgdyno.request')::jsonb->>'script' INTO reply;
    RAISE SQLSTATE 'DY000';
EXCEPTION WHEN SQLSTATE 'DY000' THEN
    PERFORM set_config('pgdyno.reply', reply, true);
END $$;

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
