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

-- Private functions and types go, but for the migrations' own. A function that a user depends on gives up its name.
DO $$
DECLARE
    generators constant name[] :=
        '{seeded,bits_for,slots,shuffle_query,scatter_query,key_expression,keys_query,filler}';
    unused    text;
    statement text;
BEGIN
    SELECT string_agg(function.oid::regprocedure::text, ', ') INTO unused
    FROM pg_proc function
    WHERE function.pronamespace = '_pgdyno'::regnamespace AND function.proname <> ALL (generators)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = function.oid);
    IF unused IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || unused;
    END IF;

    FOR statement IN
        SELECT format('ALTER FUNCTION %s RENAME TO %I', oid::regprocedure,
                      proname || '_until_' || left(md5(gen_random_uuid()::text), 8))
        FROM pg_proc
        WHERE pronamespace = '_pgdyno'::regnamespace AND proname <> ALL (generators) AND proname !~ '_until_'
    LOOP
        EXECUTE statement;
    END LOOP;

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
