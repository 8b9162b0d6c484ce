-- Targets: the servers that are measured. A source is named in the same way, and is only read.

CREATE FUNCTION _pgdyno.is_conninfo(p_text text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_text ~ '^postgres(ql)?://|^\s*\w+\s*=' $$;

-- The messages never quote the string, which may hold a password. p_role is 'target' or 'source'.
CREATE FUNCTION _pgdyno.check_conninfo(p_conninfo text, p_role text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _pgdyno.is_conninfo(p_conninfo) IS NOT TRUE OR p_conninfo ~ '[[:cntrl:]]' THEN
        PERFORM _pgdyno.refuse(format('the %s is not a connection string', p_role),
                               'Write it like postgres://user@host/database or host=... dbname=...');
    -- A key in a URL may be percent-encoded, so any such key counts.
    ELSIF p_conninfo ~* '://[^/@]*:[^@]*@|(password|secret|_key)\s*=|[?&][^=&]*%[^=&]*=' THEN
        PERFORM _pgdyno.refuse('the connection string holds a password, which pgdyno never stores',
                               'Leave it out. Put it in the runner''s password file or service file, '
                               'or give the whole URL to pgdyno work --' || p_role || '.');
    END IF;
END $$;

CREATE FUNCTION pgdyno.add_target(name text, conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF _pgdyno.is_conninfo(name) OR name LIKE '%://%' THEN
        PERFORM _pgdyno.refuse('the name of a target cannot be a connection string',
                               'Give the name first and the connection string second.');
    END IF;
    PERFORM _pgdyno.check_name('target', name);
    PERFORM _pgdyno.check_conninfo(conninfo, 'target');
    INSERT INTO _pgdyno.target (name, conninfo) VALUES (add_target.name, add_target.conninfo)
    ON CONFLICT ON CONSTRAINT one_target_per_name DO NOTHING;
    IF NOT EXISTS (SELECT FROM _pgdyno.target
                   WHERE target.name = add_target.name AND target.conninfo = add_target.conninfo) THEN
        PERFORM _pgdyno.refuse(format('the name "%s" is in use by another target', name),
                               'Choose another name, or remove that target first.');
    END IF;
END $$;
COMMENT ON FUNCTION pgdyno.add_target IS 'Names a server to measure. The connection string may not hold a password.';

CREATE FUNCTION _pgdyno.target_named(p_name text, p_role text) RETURNS _pgdyno.target
LANGUAGE plpgsql AS $$
DECLARE
    target _pgdyno.target := (SELECT t FROM _pgdyno.target t WHERE t.name = p_name);
BEGIN
    IF target.id IS NULL THEN
        PERFORM _pgdyno.refuse(
            CASE WHEN p_name ~ '[@=]|://' THEN format('the %s is neither a known name nor a connection string', p_role)
                 ELSE format('there is no %s "%s"', p_role, p_name) END,
            'Give a name from pgdyno.targets, or a URL such as postgres://user@host/database.');
    END IF;
    RETURN target;
END $$;

-- A connection string that is new becomes a target, and is its name.
CREATE FUNCTION _pgdyno.target_for(p_target text, p_role text) RETURNS _pgdyno.target
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT _pgdyno.is_conninfo(p_target) THEN
        RETURN _pgdyno.target_named(p_target, p_role);
    END IF;
    PERFORM _pgdyno.check_conninfo(p_target, p_role);
    INSERT INTO _pgdyno.target (name, conninfo)
    SELECT p_target, p_target WHERE NOT EXISTS (SELECT FROM _pgdyno.target t WHERE t.conninfo = p_target)
    ON CONFLICT DO NOTHING;
    RETURN (SELECT t FROM _pgdyno.target t WHERE t.conninfo = p_target ORDER BY t.id LIMIT 1);
END $$;

CREATE FUNCTION pgdyno.remove_target(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target _pgdyno.target := _pgdyno.target_named(name, 'target');
    busy   text;
    tables text;
BEGIN
    PERFORM FROM _pgdyno.target t WHERE t.id = target.id FOR UPDATE;
    SELECT min(sweep.name) INTO busy FROM _pgdyno.sweep
    WHERE target.id IN (target_id, source_address_id) AND state IN ('queued', 'running', 'paused');
    IF target.conninfo IS NULL THEN
        PERFORM _pgdyno.refuse('the target "store" is built in', 'Only targets that were added can be removed.');
    ELSIF busy IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('sweep "%s" still needs the target "%s"', busy, name),
                               'Let it finish, or cancel it.');
    END IF;
    SELECT string_agg(_pgdyno.scratch_name(scratch, NULL), ', ') INTO tables
    FROM _pgdyno.scratch WHERE target_id = target.id;
    IF tables IS NOT NULL THEN
        RAISE WARNING USING MESSAGE = format('%s may be left on the target', tables),
            HINT = 'If the server still exists, drop the schema pgdyno_scratch there, '
                   'and the databases and roles whose names begin with pgdyno_t_.';
    END IF;
    PERFORM _pgdyno.withdraw(t.job_id, NULL) FROM _pgdyno.step t WHERE t.target_id = target.id;
    DELETE FROM _pgdyno.target t WHERE t.id = target.id;
END $$;
COMMENT ON FUNCTION pgdyno.remove_target IS 'Forgets a target that has no unfinished sweep. Its results stay.';
