-- Where the rows are: a census of how often an index's keys repeat. It reads strips in a random order until its time
-- is up. No key, and no hash of one, leaves the server: the reply has only counts.
--
-- To need little memory it follows only a share of the keys, chosen by their hash. That would miss or catch a frequent
-- key by luck, so those are counted on the same share of the rows instead, the ones that are "drawn".

CREATE FUNCTION _pgdyno.count_keys() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := current_setting('pgdyno.request')::jsonb;
    census  text := $query$
        WITH seen AS MATERIALIZED (
            SELECT pgdyno_strip.first_block, key.*
            FROM (SELECT *
                  FROM (SELECT number * $1 AS first_block, (number + 1) * $1 AS next_block
                        FROM pg_catalog.generate_series(0, $2 - 1) number
                        ORDER BY pg_catalog.hashint8extended(number, $3) LIMIT $6) shuffled
                  WHERE pg_catalog.clock_timestamp() < $4 OFFSET 0) pgdyno_strip
            LEFT JOIN LATERAL (
                SELECT hash, pg_catalog.count(*) AS rows, pg_catalog.max(bytes) AS bytes,
                       pg_catalog.count(*) FILTER (WHERE place & 4294967295 < $5) AS drawn
                FROM (%s) entry WHERE place & 4294967295 < $5 OR hash & 4294967295 < $5 GROUP BY hash) key ON true),
        keys AS (
            SELECT pg_catalog.count(*) FILTER (WHERE drawn > 0) >= 8 AS is_frequent, hash,
                   pg_catalog.count(*)::float8 AS strips, pg_catalog.sum(rows)::float8 AS rows,
                   pg_catalog.sum(drawn)::float8 AS drawn, pg_catalog.max(bytes) AS bytes
            FROM seen GROUP BY hash),
        counted AS (
            SELECT is_frequent, bytes, CASE WHEN is_frequent THEN drawn ELSE strips END AS strips,
                   CASE WHEN is_frequent THEN drawn ELSE rows END AS rows
            FROM keys WHERE hash IS NOT NULL AND (is_frequent OR hash & 4294967295 < $5)),
        tally AS (
            SELECT is_frequent, pg_catalog.count(*) AS keys, pg_catalog.avg(strips) AS strips,
                   pg_catalog.avg(rows) AS rows, pg_catalog.avg(bytes) AS key_bytes,
                   pg_catalog.ceil(pg_catalog.ln(rows / strips) / 2::float8) AS crowding
            FROM counted
            GROUP BY is_frequent, crowding, least(strips, 9),
                     pg_catalog.floor(3::float8 * pg_catalog.ln(strips)))
        SELECT pg_catalog.jsonb_build_object(
            'strips_read', (SELECT pg_catalog.count(DISTINCT first_block) FROM seen),
            'tallies', ARRAY(SELECT tally FROM tally))$query$;
    trigrams name := (SELECT nspname FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace
                      WHERE extname = 'pg_trgm');
    deadline timestamptz := clock_timestamp() + (request->>'seconds')::float8 * interval '1 s';
    length   bigint := request->>'length';
    strips   bigint := request->>'strips';
    seed     bigint := request->>'seed';
    followed bigint := (request->>'followed')::float8 * 2 ^ 32;
    in_use   boolean;
    reply    jsonb := '{"strips_read": 0}';
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL row_security = off;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET LOCAL work_mem = '32MB';
    EXECUTE request->>'in_use_query' INTO in_use;
    BEGIN
        census := format(census, format(request->>'keys_query', trigrams));
        PERFORM set_config('search_path', 'pg_catalog, ' || (request->>'search_path'), true);
        EXECUTE census INTO reply
        USING length, strips, seed, deadline, followed, CASE WHEN in_use THEN (request->>'most_strips')::bigint END;
        SET LOCAL search_path = pg_catalog, pg_temp;
    EXCEPTION
        WHEN lock_not_available OR transaction_rollback THEN
            RAISE; -- worth another try
        WHEN OTHERS OR assert_failure THEN
            NULL; -- a type without a hash function, or an error that may quote a row
    END;
    PERFORM set_config('pgdyno.reply', reply::text, true);
END $$;
