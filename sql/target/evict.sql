-- On the target: takes a scratch table out of the caches, or only counts what is in them. The extensions that it
-- needs are rolled back with the question, unless the database had them.

CREATE FUNCTION _pgdyno.evict() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- A buffer that is in much use outlasts five turns of the clock sweep.
    most_floods constant int := 8;
    request      jsonb := current_setting('pgdyno.request')::jsonb;
    scratch      regclass := request->>'table';
    evicts       boolean := request->>'evicts';
    segment      bigint := pg_size_bytes(current_setting('segment_size'));
    page         int := current_setting('block_size');
    relations    regclass[];
    buffers      text;
    buffered     bigint := 0;
    fincore      regnamespace;
    cached_bytes bigint := 0;
    files        text[] := '{}';
BEGIN
    SET LOCAL client_min_messages = error;
    -- The leaves, their TOAST tables, and the indexes of those.
    relations := ARRAY(
        SELECT relation FROM pg_class class LEFT JOIN pg_index toast ON toast.indrelid = class.reltoastrelid,
             unnest(ARRAY[class.oid, toast.indrelid, toast.indexrelid]) relation
        WHERE (class.oid = scratch OR class.oid IN (SELECT relid FROM pg_partition_tree(scratch)))
          AND pg_relation_size(relation) > 0);

    IF evicts THEN
        CREATE EXTENSION IF NOT EXISTS pg_buffercache SCHEMA pgdyno_scratch;
        SELECT format('%s.pg_buffercache WHERE relforknumber = 0 AND reldatabase = %s AND relfilenode = ANY (%L)',
                      extnamespace::regnamespace, (SELECT oid FROM pg_database WHERE datname = current_database()),
                      ARRAY(SELECT pg_relation_filenode(relation) FROM unnest(relations) relation))
        INTO buffers FROM pg_extension WHERE extname = 'pg_buffercache';
        IF request->>'buffer_eviction' = 'evict' THEN
            EXECUTE (SELECT format('SELECT count(%s.pg_buffercache_evict(bufferid)) FROM %s',
                                   extnamespace::regnamespace, buffers)
                     FROM pg_extension WHERE extname = 'pg_buffercache');
        END IF;
        FOR flood IN 0..most_floods LOOP
            EXECUTE 'SELECT count(*) FROM ' || buffers INTO buffered;
            EXIT WHEN buffered = 0 OR flood = most_floods OR request->>'buffer_eviction' <> 'flood';
            -- A row to a page. INSERT, unlike a scan or a COPY, goes through all of shared buffers.
            EXECUTE format('CREATE UNLOGGED TABLE %1$s (filler text) WITH (fillfactor = 10);'
                           'INSERT INTO %1$s SELECT repeat(''x'', %2$s) FROM generate_series(1, %3$s)',
                           'pgdyno_scratch.flood_' || flood, page / 16,
                           pg_size_bytes(current_setting('shared_buffers')) / page);
        END LOOP;
    END IF;

    IF request->>'file_eviction' = 'pgfincore' THEN
        CREATE EXTENSION IF NOT EXISTS pgfincore SCHEMA pgdyno_scratch;
        fincore := (SELECT extnamespace FROM pg_extension WHERE extname = 'pgfincore');
        IF evicts THEN
            -- 20 is its number for POSIX_FADV_DONTNEED.
            EXECUTE format('SELECT count(*) FROM unnest($1) relation, %s.pgfadvise(relation, text ''main'', 20)',
                           fincore) USING relations;
        END IF;
        EXECUTE format('SELECT coalesce(sum(pages_mem * os_page_size), 0)'
                       ' FROM unnest($1) relation, %s.pgfincore(relation, text ''main'', false)', fincore)
        INTO cached_bytes USING relations;
    ELSE
        files := ARRAY(
            SELECT concat(current_setting('data_directory'), '/', pg_relation_filepath(relation),
                          '.' || nullif(number, 0))
            FROM unnest(relations) relation, generate_series(0, (pg_relation_size(relation) - 1) / segment) number);
    END IF;
    PERFORM set_config('pgdyno.reply',
                       jsonb_build_object('bytes', buffered * page + cached_bytes, 'files', files)::text, true);
EXCEPTION WHEN OTHERS THEN
    -- An error would be blamed on the index.
    PERFORM set_config('pgdyno.reply', jsonb_build_object('problem', SQLERRM)::text, true);
END $$;
