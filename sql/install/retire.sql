-- Comes before the migrations. It takes the installed code away, so that tables, types and signatures are free to
-- change. Nothing is dropped with CASCADE: whatever a user has built on the public views and functions stays.
--
-- The setting pgdyno.public_views has the views' names.

-- A view keeps its identity, columns and grants, but for the moment selects nothing.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', view.oid::regclass,
                      string_agg(format('NULL::%s AS %I', format_type(atttypid, atttypmod), attname), ', '
                                 ORDER BY attnum))
        FROM pg_class view JOIN pg_attribute ON attrelid = view.oid
        WHERE view.relnamespace = 'pgdyno'::regnamespace
          AND view.relname = ANY (current_setting('pgdyno.public_views')::name[])
        GROUP BY view.oid
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Private functions and types go, but for the migrations' own, and for public ones that an upgrade has put aside.
DO $$
DECLARE
    generators constant name[] :=
        '{seeded,bits_for,slots,shuffle_query,scatter_query,key_expression,keys_query,filler}';
    unused     text;
    dependents text;
BEGIN
    SELECT string_agg(oid::regprocedure::text, ', ') INTO unused
    FROM pg_proc
    WHERE pronamespace = '_pgdyno'::regnamespace AND proname <> ALL (generators) AND proname NOT LIKE '%\_until\_%';
    BEGIN
        IF unused IS NOT NULL THEN
            EXECUTE 'DROP ROUTINE ' || unused;
        END IF;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s, which is private to pgdyno', split_part(dependents, E'\n', 1)),
            HINT = 'Nothing was changed. Drop it, upgrade, and make it again on the schema pgdyno.';
    END;

    -- One type can hold another, so each pass may free more.
    LOOP
        SELECT string_agg(type.oid::regtype::text, ', ') INTO unused
        FROM pg_type type JOIN pg_class ON pg_class.oid = type.typrelid AND pg_class.relkind = 'c'
        WHERE type.typnamespace = '_pgdyno'::regnamespace
          AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
                                                  AND refobjid IN (type.oid, type.typarray));
        EXIT WHEN unused IS NULL;
        EXECUTE 'DROP TYPE ' || unused;
    END LOOP;
END $$;
