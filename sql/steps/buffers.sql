-- How a source is read so that an application's pages stay in its shared buffers. Only a sequential scan has a ring
-- of buffers to itself. Each block of a range, and of TOAST, takes a buffer from the others.

-- What may be read without any care. The server itself uses a ring for tables above this size. NULL, for no limit, if
-- the table is on the target, whose buffers the copy and its builds take anyway.
CREATE FUNCTION _pgdyno.buffer_allowance(p_sweep _pgdyno.sweep) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.server_bytes(_pgdyno.real_server(p_sweep.id), 'shared_buffers') / 4)::bigint
    WHERE _pgdyno.has_own_source(p_sweep)
$$;

-- For the census, which on a source that is in use reads only as many strips as the allowance holds.
CREATE FUNCTION _pgdyno.strip_limit(p_sweep _pgdyno.sweep, p_whole _pgdyno.dataset, p_length bigint) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'in_use_query', _pgdyno.body_of('_pgdyno.is_in_use'),
        'most_strips', ceil(_pgdyno.buffer_allowance(p_sweep) * all_strips
                            / greatest(1, p_whole.heap_bytes + p_whole.toast_bytes))::bigint)
    FROM (SELECT max(blocks)::numeric / p_length AS all_strips FROM unnest(_pgdyno.leaf_blocks(p_whole)) blocks) longest
$$;

-- The time over which to spread the reading of some bytes, or NULL if all that will be read is within the allowance.
-- In 10 s that is as much as all buffers hold. A page then stays if it is read every few seconds.
CREATE FUNCTION _pgdyno.paced_seconds(p_sweep _pgdyno.sweep, p_bytes float8, p_all_bytes float8) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT 2.5 * p_bytes / allowance FROM _pgdyno.buffer_allowance(p_sweep) allowance WHERE p_all_bytes > allowance
$$;

-- p_reach is the share of the table's blocks that the dataset is drawn from.
CREATE FUNCTION _pgdyno.reading_of(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_reach float8)
RETURNS _pgdyno.source_reading LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A scan cannot start in the middle, so each piece passes over the whole table. That pays only for a few pieces.
    most_scans         constant int := 10;
    allowance          bigint := _pgdyno.buffer_allowance(p_sweep);
    heap_bytes         numeric;
    bytes_without_ring numeric;
    read_bytes         float8;
    reading            _pgdyno.source_reading;
BEGIN
    SELECT sum(leaf.heap_bytes),
           coalesce(sum(leaf.heap_bytes) FILTER (WHERE leaf.heap_bytes <= allowance), 0) + p_dataset.toast_bytes
    INTO heap_bytes, bytes_without_ring
    FROM _pgdyno.leaves(p_dataset) leaf;
    read_bytes := p_reach * heap_bytes + p_dataset.toast_bytes;
    IF allowance IS NULL OR read_bytes <= allowance THEN
        RETURN NULL;
    END IF;
    reading.is_scan := bytes_without_ring <= allowance
        AND (_pgdyno.pieces_for(heap_bytes) <= most_scans OR p_dataset.pieces = 1 AND p_dataset.share = 1);
    IF NOT reading.is_scan THEN
        reading.piece_seconds := _pgdyno.paced_seconds(p_sweep, read_bytes / p_dataset.pieces, read_bytes);
        reading.in_use_query := _pgdyno.body_of('_pgdyno.is_in_use');
    END IF;
    RETURN reading;
END $$;
