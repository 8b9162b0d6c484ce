-- How often the whole table's keys repeat, from a census that read only the share p_reach of its strips.

-- The chances that a key in p_strips strips is seen in 1, 2, ... p_most of them.
CREATE FUNCTION _pgdyno.chances_to_be_seen(p_strips float8, p_reach float8, p_most int) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    chance  float8 := (1 - p_reach) ^ p_strips;
    chances float8[] := '{}';
BEGIN
    FOR times IN 1..p_most LOOP
        chance := chance * greatest(0, p_strips - times + 1) / times * p_reach / (1 - p_reach);
        chances := chances || chance;
    END LOOP;
    RETURN chances;
END $$;

-- p_seen[j] keys were seen in j strips. A key that was seen once may be unique, or have its twins in strips that were
-- not read; how many were seen twice and more tells which. This finds the most likely numbers of keys by their true
-- strips, with the EM algorithm, and leaves out those that would have been seen more often than p_seen goes.
CREATE FUNCTION _pgdyno.unseen_repeats(p_seen float8[], p_reach float8) RETURNS TABLE (keys float8, strips float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    iterations constant int := 300;
    most     int := cardinality(p_seen);
    -- Every number up to 12, and then two to a doubling.
    grid     float8[] := ARRAY(SELECT CASE WHEN step <= 12 THEN step ELSE round(12 * sqrt(2) ^ (step - 12)) END
                               FROM generate_series(1, 12 + ceil(2 * _pgdyno.log2(2 / p_reach))::int) step);
    chances  float8[] := ARRAY(SELECT _pgdyno.chances_to_be_seen(size, p_reach, most) FROM unnest(grid) size);
    -- The share of each size's keys that p_seen counts.
    in_view  float8[] := ARRAY(SELECT sum(chances[size][times]) FROM generate_subscripts(grid, 1) size,
                                      generate_series(1, most) times GROUP BY size ORDER BY size);
    -- Where the counts cannot tell, the start decides, and the less was read the fewer repeats it assumes.
    counts   float8[] := ARRAY(SELECT size ^ -2 * CASE size WHEN 1 THEN 1 ELSE least(1, p_reach / 0.1) ^ 2 END
                               FROM unnest(grid) size);
    expected float8[];
    credit   float8;
BEGIN
    FOR iteration IN 1..iterations LOOP
        expected := array_fill(1e-100::float8, ARRAY[most]);
        FOR size IN 1..cardinality(grid) LOOP
            FOR times IN 1..most LOOP
                expected[times] := expected[times] + counts[size] * chances[size][times];
            END LOOP;
        END LOOP;
        FOR size IN 1..cardinality(grid) LOOP
            credit := 0;
            FOR times IN 1..most LOOP
                credit := credit + chances[size][times] * p_seen[times] / expected[times];
            END LOOP;
            counts[size] := greatest(1e-30, counts[size] * credit / in_view[size]);
        END LOOP;
    END LOOP;
    RETURN QUERY SELECT counted * (viewed + (1 - p_reach) ^ size), size
                 FROM unnest(counts, in_view, grid) fitted (counted, viewed, size) WHERE counted > 1e-6;
END $$;

-- p_followed is the share of the keys that the census followed, and of the rows that it drew.
CREATE FUNCTION _pgdyno.key_classes(p_tallies _pgdyno.key_tally[], p_reach float8, p_followed float8)
RETURNS TABLE (keys float8, strips float8, rows_per_strip float8, key_bytes float8)
LANGUAGE sql IMMUTABLE AS $$
    WITH tally AS (
        SELECT *, NOT is_frequent AND strips <= 8 AND p_reach < 0.98 AS is_rare FROM unnest(p_tallies)),
    rare AS (
        SELECT crowding, sum(keys * rows) / sum(keys * strips) AS rows_per_strip,
               sum(keys * key_bytes) / sum(keys) AS key_bytes
        FROM tally WHERE is_rare GROUP BY crowding)
    SELECT keys, strips / p_reach / p_followed, 1, key_bytes FROM tally WHERE is_frequent
    UNION ALL
    SELECT keys / p_followed, CASE WHEN strips > 8 THEN strips / p_reach ELSE strips END, rows / strips, key_bytes
    FROM tally WHERE NOT is_frequent AND NOT is_rare
    UNION ALL
    SELECT unseen.keys / p_followed, unseen.strips, rare.rows_per_strip, rare.key_bytes
    FROM rare, _pgdyno.unseen_repeats(ARRAY(
        SELECT coalesce(tally.keys, 0) FROM generate_series(1, 8) times
        LEFT JOIN tally ON is_rare AND tally.crowding = rare.crowding AND round(tally.strips) = times
        ORDER BY times), p_reach) unseen
$$;
