-- Comes after the code. Each public function that was put aside meets the one that now has its name.
--
-- With the same arguments and result, the old one returns with the new body, so its grants and users' views on it
-- are untouched. Otherwise the new one gets its grants, and it is dropped. If a view still calls it, it stays in the
-- private schema and calls the new one, whose arguments and columns begin with its own.

DO $$
DECLARE
    old       pg_proc;
    new       pg_proc;
    statement text;
BEGIN
    FOR old IN SELECT * FROM pg_proc WHERE pronamespace = '_pgdyno'::regnamespace AND proname LIKE 'waiting\_%' LOOP
        SELECT * INTO STRICT new FROM pg_proc
        WHERE pronamespace = 'pgdyno'::regnamespace AND 'waiting_' || proname = old.proname;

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

        IF NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = old.oid) THEN
            EXECUTE format('DROP FUNCTION _pgdyno.%I', old.proname);
            CONTINUE;
        END IF;
        EXECUTE format(
            'CREATE OR REPLACE FUNCTION _pgdyno.%1$I(%2$s) RETURNS %3$s LANGUAGE sql %4$s AS %5$L;
             ALTER FUNCTION _pgdyno.%1$I RENAME TO %6$I',
            old.proname, pg_get_function_arguments(old.oid), pg_get_function_result(old.oid),
            CASE old.provolatile WHEN 'v' THEN 'VOLATILE' ELSE 'STABLE' END,
            format('SELECT %s FROM pgdyno.%I(%s)',
                   coalesce((SELECT string_agg(quote_ident(name), ', ')
                             FROM unnest(old.proargnames[old.pronargs + 1:]) name), '*'),
                   new.proname,
                   (SELECT string_agg('$' || place, ', ') FROM generate_series(1, old.pronargs) place)),
            new.proname || '_until_' || left(md5(gen_random_uuid()::text), 8));
    END LOOP;
END $$;

-- This code may fit a model otherwise than the last did.
DO $$
BEGIN
    DELETE FROM _pgdyno.model;
    PERFORM _pgdyno.keep_models(subject_id) FROM _pgdyno.series WHERE is_sample GROUP BY subject_id;
END $$;
