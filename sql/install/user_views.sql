-- Comes after replace.sql. What is still put aside has other arguments or columns than its successor, so users' views
-- that call it are made again on that. CREATE OR REPLACE keeps a view's owner, grants, comments and dependents.

DO $$
DECLARE
    installer constant text := current_setting('role');
    outdated  oid[] := ARRAY(SELECT oid FROM pg_proc
                             WHERE pronamespace = '_pgdyno'::regnamespace AND proname LIKE '%\_until\_%');
    dependent record;
    problem   text;
BEGIN
    FOR dependent IN
        SELECT DISTINCT view.oid AS view, pg_get_userbyid(view.relowner) AS owner, view.relkind,
               'WITH (' || array_to_string(view.reloptions, ', ') || ')' AS options,
               coalesce(pg_describe_object('pg_class'::regclass, view.oid, 0),
                        pg_describe_object(classid, objid, objsubid)) AS name
        FROM pg_depend
        LEFT JOIN pg_rewrite rule ON classid = 'pg_rewrite'::regclass AND rule.oid = objid AND rule.ev_type = '1'
        LEFT JOIN pg_class view ON view.oid = rule.ev_class
        WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (outdated)
        ORDER BY name
    LOOP
        problem := 'only a plain view can be made again';
        IF dependent.relkind = 'v' THEN
            BEGIN
                -- Reading a definition can run its owner's code, such as a domain's check.
                PERFORM set_config('role', dependent.owner, true);
                EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', dependent.view::regclass, dependent.options,
                    regexp_replace(pg_get_viewdef(dependent.view),
                                   '\m_pgdyno\.(\w+)_until_(upgraded|[0-9a-f]{8})\(', 'pgdyno.\1(', 'g'));
                PERFORM set_config('role', installer, true);
                CONTINUE;
            EXCEPTION WHEN OTHERS THEN
                problem := SQLERRM;
            END;
        END IF;
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s calls a function of pgdyno that has changed, and cannot follow it: %s',
                             dependent.name, problem),
            HINT = 'Nothing was changed. Drop it, upgrade, and make it again.' || CASE
                WHEN dependent.relkind = 'v' AND NOT pg_has_role(session_user, dependent.owner, 'MEMBER')
                THEN format(' Or upgrade as a role that is also a member of "%s".', dependent.owner) ELSE '' END;
    END LOOP;

    IF outdated <> '{}' THEN
        EXECUTE 'DROP FUNCTION ' || array_to_string(outdated::regprocedure[], ', ');
    END IF;
END $$;
