-- On the source's server: whose rights an index's functions would have. PostgreSQL runs them as the owner of the
-- table that is indexed, which for a copy is the runner's role unless the copy is handed over.

CREATE FUNCTION _pgdyno.describe_owner() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    source   regclass := current_setting('pgdyno.request')::jsonb->>'table';
    owner    pg_roles := (SELECT r FROM pg_roles r JOIN pg_class c ON c.relowner = r.oid WHERE c.oid = source);
    runner   pg_roles := (SELECT r FROM pg_roles r WHERE r.rolname = current_user);
    may_set  text := CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END;
    outranks boolean;
BEGIN
    outranks := NOT pg_has_role(owner.oid, runner.oid, 'USAGE') AND (
        runner.rolsuper
        OR runner.rolcreaterole > owner.rolcreaterole
        OR runner.rolreplication > owner.rolreplication
        OR runner.rolbypassrls > owner.rolbypassrls
        OR EXISTS (SELECT FROM pg_roles other
                   WHERE other.oid <> runner.oid AND other.rolname <> 'pg_checkpoint'
                     AND pg_has_role(other.oid, 'MEMBER') AND NOT pg_has_role(owner.oid, other.oid, 'MEMBER'))
        OR EXISTS (SELECT FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
                   WHERE c.relkind IN ('r', 'p', 'm', 'v') AND c.relnamespace::regnamespace::text <> 'pgdyno_scratch'
                     AND has_table_privilege(c.oid, privilege)
                     AND NOT has_table_privilege(owner.oid, c.oid, privilege)));
    PERFORM set_config('pgdyno.reply', jsonb_build_object('owner', jsonb_build_object(
        'name', owner.rolname,
        'is_outranked', outranks,
        'may_be_given_tables', pg_has_role(owner.oid, 'USAGE') AND pg_has_role(owner.oid, may_set)))::text, true);
END $$;

-- A function that the relations $1 use, or that has one of the names $2, or that those call in turn, and whose owner
-- could gain the runner's rights through it. This body travels as a query.
CREATE FUNCTION _pgdyno.foreign_function(oid[], text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE used (catalog, object) AS (
        SELECT 'pg_class'::regclass::oid, unnest($1)
        UNION ALL
        SELECT 'pg_proc'::regclass::oid, oid FROM pg_proc WHERE proname = ANY ($2)
        UNION
        SELECT next.*
        FROM used, LATERAL (
            SELECT d.refclassid, d.refobjid FROM pg_depend d
            WHERE d.classid = used.catalog AND d.objid = used.object AND d.objsubid = 0
              AND d.refclassid = ANY ('{pg_proc,pg_operator,pg_type}'::regclass[])
            UNION ALL
            SELECT 'pg_constraint'::regclass::oid, k.oid FROM pg_constraint k
            WHERE used.catalog = 'pg_type'::regclass AND k.contypid = used.object
            UNION ALL
            -- The catalog has no dependencies for a body that is a string.
            SELECT 'pg_proc'::regclass::oid, callee.oid
            FROM pg_proc caller, regexp_matches(caller.prosrc, '(?:"((?:[^"]|"")+)"|([[:alnum:]_$]+))\s*\(', 'g') named
            JOIN pg_proc callee ON callee.proname = coalesce(replace(named[1], '""', '"'), lower(named[2]))::name
            WHERE used.catalog = 'pg_proc'::regclass AND caller.oid = used.object) next)
    SELECT min(p.oid::regprocedure::text)
    FROM pg_proc p
    WHERE p.oid IN (SELECT object FROM used WHERE catalog = 'pg_proc'::regclass)
      AND NOT pg_has_role(p.proowner, current_user, 'USAGE')
$$;
