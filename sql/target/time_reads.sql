-- Where the rows are: reads some long strips twice, to learn what their first reading costs more.

CREATE FUNCTION _pgdyno.time_reads() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request     jsonb := current_setting('pgdyno.request')::jsonb;
    reading     text := format('SELECT count(*) FROM %s WHERE ctid >= $1 AND ctid < $2', request->>'rows');
    deadline    timestamptz := clock_timestamp() + (request->>'seconds')::float8 * interval '1 s';
    seconds     float8[] := '{0,0}';
    strips_read int := 0;
    in_use      boolean;
    strip       record;
    began       timestamptz;
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET LOCAL max_parallel_workers_per_gather = 0;
    EXECUTE request->>'in_use_query' INTO in_use;
    EXECUTE reading USING tid '(0,0)', tid '(0,0)'; -- the locks and the catalogs are no part of the time
    FOR strip IN
        SELECT format('(%s,0)', first_block)::tid AS first,
               format('(%s,0)', first_block::bigint + (request->>'length')::bigint)::tid AS next
        FROM jsonb_array_elements_text(request->'first_blocks') first_block
    LOOP
        FOR turn IN 1..2 LOOP
            began := clock_timestamp();
            EXECUTE reading USING strip.first, strip.next;
            seconds[turn] := seconds[turn] + extract(epoch FROM clock_timestamp() - began);
        END LOOP;
        strips_read := strips_read + 1;
        EXIT WHEN clock_timestamp() > deadline OR in_use AND strips_read >= (request->>'most_strips')::bigint;
    END LOOP;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'strips_timed', strips_read,
        'reads', jsonb_build_object('first_seconds', seconds[1], 'second_seconds', seconds[2]))::text, true);
END $$;
