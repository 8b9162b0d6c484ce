-- Comes after the code. Each public function that was put aside meets the one that now has its name.
--
-- With the same arguments and result, the old one returns with the new body, so its grants and users' views on it
-- are untouched. Otherwise the new one gets its grants, and user_views.sql takes the old one away.

DO $$
DECLARE
    old       pg_proc;
    new       pg_proc;
    statement text;
BEGIN
    FOR old IN
        SELECT * FROM pg_proc WHERE pronamespace = '_pgdyno'::regnamespace AND proname LIKE '%\_until\_upgraded'
    LOOP
        SELECT * INTO STRICT new FROM pg_proc
        WHERE pronamespace = 'pgdyno'::regnamespace AND proname || '_until_upgraded' = old.proname;

        IF pg_get_function_arguments(old.oid) = pg_get_function_arguments(new.oid)
           AND pg_get_function_result(old.oid) = pg_get_function_result(new.oid) THEN
            EXECUTE format(
                'DROP FUNCTION pgdyno.%1$I;
                 ALTER FUNCTION _pgdyno.%2$I SET SCHEMA pgdyno;
                 ALTER FUNCTION pgdyno.%2$I RENAME TO %1$I;
                 %3$s;
                 COMMENT ON FUNCTION pgdyno.%1$I IS %4$L',
                new.proname, old.proname, pg_get_functiondef(new.oid), obj_description(new.oid, 'pg_proc'));
            CONTINUE;
        END IF;

        EXECUTE format('REVOKE ALL ON FUNCTION pgdyno.%I FROM PUBLIC', new.proname);
        FOR statement IN
            SELECT format('GRANT EXECUTE ON FUNCTION pgdyno.%I TO %s %s', new.proname,
                          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                          CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM aclexplode(coalesce(old.proacl, acldefault('f', old.proowner)))
        LOOP
            EXECUTE statement;
        END LOOP;
    END LOOP;
END $$;

-- This code may fit a model, or answer, otherwise than the last did.
DO $$
BEGIN
    DELETE FROM _pgdyno.model;
    PERFORM _pgdyno.keep_models(subject_id) FROM _pgdyno.series WHERE is_sample GROUP BY subject_id;
    DELETE FROM _pgdyno.answer;
    PERFORM _pgdyno.keep_answers(sweep, 'infinity') FROM _pgdyno.sweep;
END $$;
