-- Whether, and by what means, the target of a cold sweep can take a table out of its caches.

-- The target is asked first. If it lacks pgfincore, the runner is asked whether it sees that very server's files.
-- A plan made in psql has no runner, and leaves that question to the one that will work the sweep.
CREATE FUNCTION _pgdyno.cache_questions(p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE plpgsql AS $$
DECLARE
    server _pgdyno.server := (p_facts.target).server;
    caches _pgdyno.cache_means := p_facts.caches;
BEGIN
    IF NOT server.is_superuser THEN
        PERFORM _pgdyno.refuse(
            format('cold builds need a superuser on the target, to empty its caches, and role "%s" is none',
                   server.role),
            _pgdyno.other_way_to_cold());
    ELSIF caches.data_directory IS NULL THEN
        RETURN NEXT _pgdyno.ask('target', 'sweep', _pgdyno.call_of('_pgdyno.describe_caches', '{}'));
    ELSIF p_facts.has_runner AND NOT caches.has_pgfincore AND p_facts.lock_file_digest IS NULL THEN
        RETURN NEXT ROW('runner', 'sweep', caches.data_directory)::_pgdyno.question;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.other_way_to_cold() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'The private server can do it on Linux: give a table''s server as --source, and no --target or --db.'
$$;

CREATE FUNCTION _pgdyno.buffer_eviction(p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    caches _pgdyno.cache_means := p_facts.caches;
BEGIN
    IF caches.buffercache_version IS NULL THEN
        PERFORM _pgdyno.refuse('cold builds need the extension pg_buffercache, which the target lacks',
                               'Install PostgreSQL''s contrib modules on its machine.');
    ELSIF caches.buffercache_version >= '{1,5}' THEN
        RETURN 'evict';
    ELSIF caches.may_flood_buffers IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(
            format('cold builds need pg_buffercache_evict, which the target''s pg_buffercache %s lacks',
                   array_to_string(caches.buffercache_version, '.')),
            CASE WHEN (p_facts.target).server.version_num >= 170000 THEN 'Run ALTER EXTENSION pg_buffercache UPDATE;'
                 ELSE 'It comes with PostgreSQL 17. Without it pgdyno must flood all of shared buffers. If nobody else '
                      'uses the server, set pgdyno.may_flood_buffers = on there. A private server gets that when it '
                      'starts again (pgdyno stop).' END);
    END IF;
    RETURN 'flood';
END $$;

CREATE FUNCTION _pgdyno.file_eviction(p_facts _pgdyno.facts) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF (p_facts.caches).has_pgfincore THEN
        RETURN 'pgfincore';
    ELSIF p_facts.lock_file_digest <> (p_facts.caches).lock_file_digest THEN
        PERFORM _pgdyno.refuse(
            'cold builds need the extension pgfincore on the target, or a runner on Linux that can read the '
            'target''s files, and there is neither',
            'Install pgfincore, or run pgdyno on that machine as the server''s user. ' || _pgdyno.other_way_to_cold());
    END IF;
    RETURN 'runner';
END $$;
