-- On the target: the life of a scratch table. Its comment says how far it is loaded, and changes in
-- the same transaction as its rows, so that no piece can be loaded twice.

-- Makes the table and its partitions, which only the role can reach. With "owner" they are given to that
-- role, whose rights an index's functions then have.
CREATE OR REPLACE FUNCTION _pgdyno.make_scratch() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    schema    regnamespace := request->>'schema';
    owner     text := request->>'owner';
    tables    regclass[];
    member    regclass;
    statement text;
BEGIN
    FOR statement IN SELECT jsonb_array_elements_text(request->'create') LOOP
        EXECUTE statement;
    END LOOP;
    member := format('%s.%I', schema, request->>'table');
    tables := ARRAY(SELECT member UNION SELECT t.relid FROM pg_partition_tree(member) t);
    -- Default privileges may have opened them to others.
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', object.name,
                               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (SELECT c.oid::regclass::text AS name, c.relowner AS owned_by, c.relacl AS acl
              FROM pg_class c WHERE c.oid = ANY (tables)
              UNION ALL
              SELECT 'SCHEMA ' || schema, n.nspowner, n.nspacl
              FROM pg_namespace n WHERE n.oid = schema AND owner IS NOT NULL) object,
             aclexplode(object.acl) a
        WHERE a.grantee <> object.owned_by AND a.grantee <> (SELECT oid FROM pg_roles WHERE rolname = current_user)
    LOOP
        EXECUTE statement;
    END LOOP;
    IF owner IS NOT NULL THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %s TO %I', schema, owner);
        FOREACH member IN ARRAY tables LOOP
            EXECUTE format('ALTER TABLE %s OWNER TO %I', member, owner);
        END LOOP;
        EXECUTE format('REVOKE CREATE ON SCHEMA %s FROM %I', schema, owner);
    END IF;
    PERFORM set_config('pgdyno.reply', '{}', true);
END $$;

-- A subscriber stops at the first row of a table that it lacks. An event trigger may publish a table as it is made.
CREATE OR REPLACE FUNCTION _pgdyno.refuse_published() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    publication text;
BEGIN
    SELECT min(p.pubname::text) INTO publication FROM pg_publication_tables p
    WHERE p.schemaname = request->>'schema' AND starts_with(p.tablename, left(request->>'table', 14));
    IF publication IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('publication "%s" takes in new tables: it would send the scratch table to subscribers, '
                             'and stop those that lack it', publication),
            HINT = 'Use unlogged (--unlogged): unlogged tables are never published. '
                   'If an event trigger adds tables to the publication, have it skip schemas named pgdyno_*.';
    END IF;
END $$;

-- Runs the INSERT of one piece, and leaves its count for survey_scratch.
CREATE OR REPLACE FUNCTION _pgdyno.copy_piece() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    added bigint;
BEGIN
    EXECUTE current_setting('pgdyno.request')::jsonb->>'insert';
    GET DIAGNOSTICS added = ROW_COUNT;
    PERFORM set_config('pgdyno.rows_added', added::text, true);
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.make_scratch_schema() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF to_regnamespace('pgdyno_scratch') IS NULL THEN
        CREATE SCHEMA pgdyno_scratch;
        COMMENT ON SCHEMA pgdyno_scratch IS 'Made by pgdyno, which drops it when it is empty.';
    END IF;
    PERFORM set_config('pgdyno.reply', '{}', true);
END $$;

-- Reports whether the table is as pgdyno left it. With "mark" in the request, that is noted first;
-- with "index", that is reported on too. It runs twice for each trial, so it keeps to few queries.
CREATE OR REPLACE FUNCTION _pgdyno.survey_scratch() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request');
    scratch regclass := to_regclass(request->>'table');
    index   regclass := to_regclass(request->>'index');
    leaves  oid[] := ARRAY[scratch];
    leaf    oid;
    noted   jsonb;
    files   bigint := 0;
    bytes   bigint := 0;
    changes bigint := 0;
    filled  boolean;
BEGIN
    IF scratch IS NULL THEN
        PERFORM set_config('pgdyno.reply', '{"intact": false}', true);
        RETURN;
    ELSIF pg_relation_filenode(scratch) IS NULL THEN
        leaves := ARRAY(SELECT t.relid::oid FROM pg_partition_tree(scratch) t WHERE t.isleaf);
    END IF;
    FOREACH leaf IN ARRAY leaves LOOP
        files := files + pg_relation_filenode(leaf)::bigint;
        bytes := bytes + pg_relation_size(leaf, 'main');
        -- Before version 15 these counters take tens of milliseconds to read.
        IF current_setting('server_version_num')::int >= 150000 THEN
            changes := changes + pg_stat_get_tuples_deleted(leaf) + pg_stat_get_tuples_updated(leaf);
        END IF;
    END LOOP;
    -- If someone has replaced the comment, the table is not known to be intact.
    BEGIN
        noted := obj_description(scratch, 'pg_class');
        noted := CASE WHEN jsonb_typeof(noted) = 'object' THEN noted END;
    EXCEPTION WHEN data_exception THEN
        noted := NULL;
    END;
    IF request ? 'mark' THEN
        noted := coalesce(noted, '{}') || (request->'mark') || jsonb_build_object('files', files, 'bytes', bytes, 'rows',
            coalesce((noted->>'rows')::bigint, 0) + coalesce(nullif(current_setting('pgdyno.rows_added', true), '')::bigint, 0));
        EXECUTE format('COMMENT ON TABLE %s IS %L', scratch, noted);
    END IF;
    -- TRUNCATE gives a table new files; DELETE, and a crash if it is unlogged, do not.
    IF (request->>'is_handed_over')::boolean THEN
        -- Planning a query would compute the constant parts of the index's expressions, with this role's rights.
        filled := bytes > 0;
    ELSE
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', scratch) INTO filled;
    END IF;

    noted := coalesce(noted, '{}') || jsonb_build_object(
        'intact', ((noted->>'files')::bigint = files AND filled = ((noted->>'rows')::bigint > 0) AND changes = 0
                   AND (NOT noted ? 'frozen' OR (noted->>'bytes')::bigint = bytes)) IS TRUE,
        'has_dead_rows', bytes > (noted->>'bytes')::bigint);
    IF index IS NOT NULL THEN
        bytes := pg_relation_size(index, 'main');
        IF pg_relation_filenode(index) IS NULL THEN
            bytes := (SELECT sum(pg_relation_size(t.relid)) FROM pg_partition_tree(index) t);
        END IF;
        noted := noted || jsonb_build_object('index_bytes', bytes, 'index_valid', (SELECT i.indisvalid FROM pg_index i WHERE i.indexrelid = index));
    END IF;
    PERFORM set_config('pgdyno.reply', noted::text, true);
END $$;

-- Gives older transactions and snapshots five seconds to end. VACUUM freezes only rows that all of them see.
CREATE OR REPLACE FUNCTION _pgdyno.await_old_snapshots() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    loaded xid := pg_snapshot_xmax(pg_current_snapshot())::xid;
BEGIN
    FOR tries IN 1..100 LOOP
        EXIT WHEN NOT EXISTS (SELECT FROM pg_stat_activity a
                              WHERE a.pid <> pg_backend_pid()
                                AND (age(a.backend_xid) > age(loaded) OR (a.datname = current_database() AND age(a.backend_xmin) > age(loaded))));
        PERFORM pg_sleep(0.05), pg_stat_clear_snapshot();
    END LOOP;
    PERFORM set_config('pgdyno.reply', '{}', true);
END $$;

-- Names the server's present life, which ends with a restart or a crash. A crash of one backend
-- leaves the postmaster's start time as it was, but empties every unlogged table.
CREATE OR REPLACE FUNCTION _pgdyno.feel_pulse() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request');
    canary  text := request->>'canary';
    existed boolean := to_regclass(canary) IS NOT NULL;
    token   uuid;
    crashed boolean;
BEGIN
    IF to_regclass(request->>'table') IS NULL THEN
        PERFORM set_config('pgdyno.reply', '{}', true);
        RETURN;
    ELSIF NOT existed THEN
        EXECUTE format('CREATE UNLOGGED TABLE %s (token uuid, after_crash boolean)', canary);
    END IF;
    EXECUTE format('SELECT token, after_crash FROM %s', canary) INTO token, crashed;
    IF token IS NULL THEN
        EXECUTE format('INSERT INTO %s VALUES (gen_random_uuid(), $1) RETURNING token, after_crash', canary) INTO token, crashed USING existed;
    END IF;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'life', token || ' ' || extract(epoch FROM pg_postmaster_start_time()), 'token', token, 'after_crash', crashed)::text, true);
END $$;

-- What the loaded table is like, and for a copy how its order compares with the source's.
CREATE OR REPLACE FUNCTION _pgdyno.measure_scratch() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
BEGIN
    PERFORM set_config('pgdyno.reply', (
        SELECT jsonb_build_object(
            'toast_bytes', coalesce(sum(CASE c.reltoastrelid WHEN 0 THEN 0 ELSE pg_total_relation_size(c.reltoastrelid) END), 0),
            'unfrozen_pages', sum(c.relpages - c.relallvisible),
            'pages', sum(c.relpages),
            'reordered', jsonb_agg(drift.attname) FILTER (WHERE drift.attname IS NOT NULL))
        FROM jsonb_to_recordset(request->'leaves') leaf (name text, source text)
        JOIN pg_class c ON c.oid = format('pgdyno_scratch.%I', leaf.name)::regclass
        LEFT JOIN LATERAL (
            SELECT copy.attname
            FROM pg_stats copy, pg_stats original
            WHERE copy.schemaname = 'pgdyno_scratch' AND copy.tablename = c.relname
              AND original.schemaname = (parse_ident(leaf.source))[1] AND original.tablename = (parse_ident(leaf.source))[2]
              AND original.attname = copy.attname AND NOT original.inherited
              AND abs(copy.correlation - original.correlation) > 0.1
            ORDER BY abs(copy.correlation - original.correlation) DESC LIMIT 1) drift ON true)::text, true);
END $$;

-- Drops by name and never with CASCADE, so nothing goes that pgdyno did not make. Each dropped partition
-- takes several locks, so they go in batches, and "more" in the reply asks for another call.
CREATE OR REPLACE FUNCTION _pgdyno.drop_scratch() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    batch_size constant int := 200;
    scratch    regclass;
    batch      regclass[];
    dependent  regclass;
BEGIN
    FOR scratch IN
        SELECT to_regclass(format('pgdyno_scratch.%I', name))
        FROM jsonb_array_elements_text(current_setting('pgdyno.request')::jsonb->'tables') name
    LOOP
        CONTINUE WHEN scratch IS NULL;
        SELECT r.ev_class INTO dependent FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
        WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = scratch;
        IF FOUND THEN
            RAISE dependent_objects_still_exist USING MESSAGE = format('%s depends on it', dependent);
        END IF;
        batch := ARRAY(
            WITH RECURSIVE tree AS (
                SELECT scratch::oid AS member, 0 AS level
                UNION ALL
                SELECT c.oid, tree.level + 1
                FROM tree JOIN pg_inherits i ON i.inhparent = tree.member JOIN pg_class c ON c.oid = i.inhrelid
                WHERE c.relispartition)
            SELECT member FROM tree ORDER BY level DESC LIMIT batch_size);
        EXECUTE 'DROP TABLE ' || array_to_string(batch, ', ');
        IF scratch <> ALL (batch) THEN
            PERFORM set_config('pgdyno.reply', '{"more": true}', true);
            RETURN;
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM pg_namespace n
               WHERE n.nspname = 'pgdyno_scratch' AND pg_has_role(n.nspowner, 'USAGE')
                 AND obj_description(n.oid, 'pg_namespace') LIKE 'Made by pgdyno%'
                 AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid)) THEN
        DROP SCHEMA pgdyno_scratch;
    END IF;
    PERFORM set_config('pgdyno.reply', '{}', true);
END $$;
