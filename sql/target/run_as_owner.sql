-- On the target: runs statements on a scratch table with the rights of the role that was given it.

-- Ends statements for run_as_owner() that have left a reply.
CREATE FUNCTION _pgdyno.raising_reply() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT $do$; DO 'BEGIN RAISE SQLSTATE ''DY000'' USING MESSAGE = current_setting(''pgdyno.reply''); END'$do$
$$;

-- Runs statements with the owner's rights, and with no way back to the session's. SET ROLE has one: RESET ROLE.
-- REFRESH MATERIALIZED VIEW runs its query as the view's owner, under the restrictions that an index's functions have.
-- To give a reply, the statements must raise DY000, which also undoes them.
CREATE FUNCTION _pgdyno.run_as_owner() RETURNS void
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
        DROP FUNCTION %1$I.pgdyno_work()$run$, request->>'schema', request->>'owner');
EXCEPTION WHEN SQLSTATE 'DY000' THEN
    PERFORM set_config('pgdyno.reply', SQLERRM, true);
END $$;
