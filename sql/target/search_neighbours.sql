-- On the target: searches the copy's index for the neighbours of each held-out row, at rising values of its search
-- setting. A row that it finds counts if it is as near as the last exact neighbour, so any of several ties will do.
-- The index may be on another form of the vector than the one whose distances count. A longer search sees all that a
-- shorter one saw, so a row that has found all its neighbours is searched for again only if it is among the timed.
-- An index that rounds the vectors may then swap the last neighbour, which is too rare to count.

CREATE FUNCTION _pgdyno.search_neighbours() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    least_values constant int := 4;
    timed        constant int := 200;
    explained    constant int := 40;
    request  jsonb := current_setting('pgdyno.request')::jsonb;
    schema   regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
    asking   text := format(
        'SELECT ctid AS place, (%2$s)::real[]::%1$s.%3$I AS own, (%4$s)::real[]::%1$s.%5$I AS exact, '
        'cardinality(pgdyno_distances) AS wanted, pgdyno_distances[cardinality(pgdyno_distances)] AS radius '
        'FROM %6$s WHERE cardinality(pgdyno_distances) > 0 AND ctid <> ALL ($1) ORDER BY hashtid(ctid), ctid',
        schema, request->>'key', request->>'type', request->>'exact_key', request->>'exact_type', request->>'held');
    search   text := format(
        'SELECT count(*) FILTER (WHERE distance <= $3) FROM (SELECT (%3$s) OPERATOR(%1$s.%2$s) $2 AS distance '
        'FROM %5$s WHERE %6$s ORDER BY (%4$s) OPERATOR(%1$s.%2$s) $1 LIMIT %7$s) nearest',
        schema, request->>'operator', request->>'exact_key', request->>'key', request->>'copy', request->>'predicate',
        request->>'neighbours');
    settings int[] := ARRAY(SELECT jsonb_array_elements_text(request->'values'));
    indexed  bigint;
    value    int;
    asked    record;
    plan     jsonb;
    began    timestamptz;
    hits     int;
    times    float8[];
    recalls  float8[];
    buffers  bigint[];
    settled  tid[] := '{}';
    reached  float8[] := '{}'; -- by value
    measured jsonb[] := '{}';
BEGIN
    -- For plpgsql_check. Own and exact are vectors.
    PERFORM 'pragma:type: asked (place tid, own text, exact text, wanted int, radius float8)';
    SET LOCAL transaction_read_only = on;
    SET LOCAL enable_seqscan = off;
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL jit = off;
    -- It has pg_catalog first.
    PERFORM set_config('search_path', request->>'search_path', true);
    EXECUTE format('SELECT count(%s) FROM %s WHERE %s', request->>'key', request->>'copy', request->>'predicate')
    INTO indexed;
    FOREACH value IN ARRAY settings LOOP
        PERFORM set_config(request->>'setting', value::text, true);
        -- Pass 0 warms the cache.
        FOR pass IN least(1, cardinality(reached))..1 LOOP
            times := '{}';
            recalls := array_fill(1, ARRAY[cardinality(settled)]);
            buffers := '{}';
            FOR asked IN EXECUTE asking USING settled LOOP
                EXIT WHEN pass = 0 AND cardinality(times) = timed;
                began := clock_timestamp();
                EXECUTE search INTO hits USING asked.own, asked.exact, asked.radius;
                IF cardinality(times) < timed THEN
                    times := times || 1000 * extract(epoch FROM clock_timestamp() - began)::float8;
                ELSIF hits >= asked.wanted THEN
                    settled := settled || asked.place;
                END IF;
                recalls := recalls || least(1, hits::float8 / asked.wanted);
                IF cardinality(times) <= explained THEN
                    EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, BUFFERS, FORMAT JSON) ' || search
                    INTO plan USING asked.own, asked.exact, asked.radius;
                    buffers := buffers || (plan->0->'Plan'->>'Shared Hit Blocks')::int8
                                        + (plan->0->'Plan'->>'Shared Read Blocks')::int8;
                END IF;
            END LOOP;
        END LOOP;
        EXIT WHEN times = '{}';

        SELECT reached || avg(recall), measured || jsonb_build_object(
            'query', 0, 'search_value', value, 'used_index', plan @? '$.**."Index Name"', 'timed_out', false,
            'ms', percentile_cont(0.5) WITHIN GROUP (ORDER BY ms), 'buffers', round(avg(blocks)),
            'recall', avg(recall), 'recall_error', stddev_pop(recall) / sqrt(count(*)), 'indexed_rows', indexed)
        INTO reached, measured FROM unnest(times, recalls, buffers) searches (ms, recall, blocks);
        -- It ends at the time limit, with recall enough, or where half the value found as much in a graph.
        EXIT WHEN clock_timestamp() - statement_timestamp() > (request->>'limit')::interval
               OR cardinality(reached) >= least_values
                  AND (reached[cardinality(reached)] >= (request->>'enough')::float8
                       OR (request->>'may_stall')::boolean
                          AND reached[cardinality(reached)] <= reached[width_bucket(value / 2, settings)]);
    END LOOP;
    SET LOCAL search_path = pg_catalog, pg_temp;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('measurements', measured, 'problem',
        CASE WHEN measured = '{}' THEN 'the copy has too few vectors to hold some out as queries' END)::text, true);
END $$;
