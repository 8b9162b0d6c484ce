-- On the target: moves some rows of a loaded copy into a table beside it, so that no index has seen them, and gives
-- each the distances of its exact nearest neighbours, unless a query of the user's says which those are.

CREATE FUNCTION _pgdyno.hold_out() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    copy       regclass := request->>'copy';
    held       regclass := request->>'held';
    neighbours int := request->>'neighbours';
    chunk      bigint := request->>'blocks_per_chunk';
    schema     regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
    distance   text := format('OPERATOR(%s.%s)', schema, request->>'operator');
    -- The casts take a vector out of TOAST once, and not for each pair.
    vector     text := format('(%s)::real[]::%s.%I', request->>'key', schema, request->>'type');
    is_indexed text := format('(%s) IS NOT NULL AND (%s)', request->>'key', request->>'predicate');
    blocks     bigint := (SELECT max(pg_relation_size(member)) / current_setting('block_size')::int
                          FROM (SELECT copy UNION SELECT relid FROM pg_partition_tree(copy)) tree (member));
    wanted     bigint;
    nearest    float8[]; -- by held row, and then by rank
BEGIN
    SET LOCAL work_mem = '64MB';
    SET LOCAL jit = off;
    -- It has pg_catalog first.
    PERFORM set_config('search_path', request->>'search_path', true);
    EXECUTE format('SELECT least($1, floor(count(*) * $2)) FROM %s WHERE %s', copy, is_indexed)
    INTO wanted USING (request->>'most_rows')::int, (request->>'most_share')::numeric;
    -- A vector of zeros has no angle to any other.
    EXECUTE format($move$
        WITH drawn AS MATERIALIZED (
            SELECT leaf, place FROM (
                SELECT tableoid AS leaf, ctid AS place, %3$s AS key FROM %1$s WHERE %4$s
                ORDER BY hashtidextended(ctid, $2) LIMIT 2 * $1) few
            WHERE (key %5$s key) <> 'NaN' LIMIT $1),
        moved AS (DELETE FROM %1$s WHERE (tableoid, ctid) IN (TABLE drawn) RETURNING *)
        INSERT INTO %2$s TABLE moved$move$, copy, held, request->>'key', is_indexed, distance)
    USING wanted, (request->>'seed')::bigint;

    FOR part IN 0..blocks / chunk LOOP
        EXIT WHEN neighbours = 0;
        EXECUTE format($search$
            WITH others AS MATERIALIZED (SELECT %3$s AS key FROM %1$s WHERE ctid >= $1 AND ctid < $2 AND %4$s),
            asked AS MATERIALIZED (SELECT row_number() OVER (ORDER BY ctid)::int AS number, %3$s AS key FROM %2$s)
            SELECT array_agg(ARRAY(
                SELECT others.key %5$s asked.key FROM others
                UNION ALL
                SELECT coalesce($3[number][rank], 'infinity') FROM generate_series(1, $4) rank
                ORDER BY 1 LIMIT $4) ORDER BY number)
            FROM asked$search$, copy, held, vector, is_indexed, distance)
        INTO nearest
        USING format('(%s,0)', part * chunk)::tid, format('(%s,0)', (part + 1) * chunk)::tid, nearest, neighbours;
    END LOOP;
    EXECUTE format($note$
        UPDATE %1$s
        SET pgdyno_distances = ARRAY(SELECT d FROM unnest($1[pgdyno_number:pgdyno_number]) d WHERE d < 'infinity')
        FROM (SELECT ctid AS pgdyno_place, row_number() OVER (ORDER BY ctid)::int AS pgdyno_number FROM %1$s) numbered
        WHERE ctid = pgdyno_place$note$, held)
    USING nearest;
    SET LOCAL search_path = pg_catalog, pg_temp;
END $$;
