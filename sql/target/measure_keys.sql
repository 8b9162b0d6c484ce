-- Where the rows are: counts a few of them, and measures each index's keys on those.

CREATE FUNCTION _pgdyno.measure_keys() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    wanted      record;
    measurement text;
    barred      text;
    share       numeric;
    key_bytes   numeric;
    probed_rows bigint;
    row_bytes   numeric;
    keys        jsonb[] := '{}';
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL row_security = off;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    EXECUTE format('SELECT count(*), avg(%s) FROM %s', request->>'row_width', request->>'rows')
    INTO probed_rows, row_bytes;

    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'keys')
            asked (width text, predicate text, columns text, calls text[])
    LOOP
        barred := NULL;
        IF wanted.calls IS NOT NULL THEN
            EXECUTE request->>'barred_function_query' INTO barred USING wanted.calls, false;
        END IF;
        -- An expression may be slow, so the rows end after a second.
        measurement := format(
            'SELECT pg_catalog.avg(((%1$s) IS TRUE)::int), pg_catalog.avg(%2$s) FILTER (WHERE %1$s)'
            ' FROM (SELECT %3$s FROM %4$s WHERE pg_catalog.clock_timestamp() < %5$L OFFSET 0) sample',
            coalesce(wanted.predicate, 'true'), wanted.width, wanted.columns, request->>'rows',
            clock_timestamp() + interval '1 s');
        share := NULL;
        key_bytes := NULL;
        IF wanted.width IS NOT NULL AND barred IS NULL THEN
            BEGIN
                PERFORM set_config('search_path', 'pg_catalog, ' || (request->>'search_path'), true);
                EXECUTE measurement INTO share, key_bytes;
                SET LOCAL search_path = pg_catalog, pg_temp;
            EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
                NULL; -- the message may quote a row; the first build will fail likewise
            END;
        END IF;
        keys := keys || jsonb_build_object(
            'share', coalesce(share, 1), 'key_bytes', key_bytes, 'barred_function', barred);
    END LOOP;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'probed_rows', probed_rows, 'row_bytes', row_bytes, 'measured_keys', keys)::text, true);
END $$;
