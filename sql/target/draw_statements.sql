-- On the target: a query as several statements, in the setting pgdyno.drawn, with values from the copy's own rows in
-- place of its parameters. They depend only on the rows and the seed, and never leave the session. It leaves the
-- search_path as the query needs it.
--
-- A write asks for pgdyno.count of them. After pgdyno.cycle the same rows come again, and what is assigned to them is
-- each time another value.

CREATE FUNCTION _pgdyno.draw_statements() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    list_length  constant int := 5;
    ranked_rows  constant int := 1000; -- of which a range spans a hundredth
    least_blocks constant int := 2000;
    most_bytes   constant int := 32 << 20;
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    count      int := coalesce(request->>'count', current_setting('pgdyno.count', true));
    cycle      int := coalesce(request->>'count', current_setting('pgdyno.cycle', true));
    own_jit    text := current_setting('jit');
    parameters jsonb;
    stride     int;
    drawn      record;
    wanted     int;
    percent    float8;
    pool       jsonb;
    pools      jsonb := '{}';
    sizes      jsonb := '{}';
BEGIN
    PERFORM set_config('search_path', request->>'search_path', true), set_config('jit', 'off', true);
    SELECT coalesce(jsonb_agg(listed), '[]'), coalesce(max(row_offset + length), 1) INTO parameters, stride
    FROM (SELECT *, row_number() OVER (PARTITION BY alias ORDER BY number) - 1 AS place,
                 CASE WHEN role IN ('list', 'several') THEN list_length ELSE 1 END AS length
          FROM jsonb_to_recordset(request->'parameters') AS given (
              number int, type text, role text, table_name text, alias text, expression text, row_offset int)) listed;
    FOR drawn IN
        SELECT alias, min(table_name) AS table_name, min(role) AS role, bool_or(role = 'upper bound') AS has_range,
               string_agg(CASE role WHEN 'upper bound' THEN format(
                   '(last_value(%1$s) OVER (ORDER BY %1$s ROWS BETWEEN CURRENT ROW AND $1 / 100 FOLLOWING))::text',
                   expression) ELSE format('(%s)::text', expression) END, ', ' ORDER BY place) AS values,
               coalesce(string_agg(format('(%s) IS NOT NULL', expression), ' AND ')
                            FILTER (WHERE role NOT IN ('assigned', 'kept', 'inserted')), 'true') AS condition
        FROM jsonb_to_recordset(parameters) AS own (role text, table_name text, alias text, expression text, place int)
        GROUP BY alias
    LOOP
        SELECT least(100, 100.0 * greatest(least_blocks, cycle) / greatest(1, sum(relpages))),
               greatest(CASE WHEN drawn.has_range THEN ranked_rows END, least(
                   cycle * stride, most_bytes * sum(greatest(1, reltuples)) / greatest(1, sum(pg_table_size(oid)))))
        INTO percent, wanted FROM pg_class
        WHERE relkind <> 'p' AND (oid = drawn.table_name::regclass
                                  OR oid IN (SELECT relid FROM pg_partition_tree(drawn.table_name::regclass)));
        -- A column may have values in only a few blocks.
        FOREACH percent IN ARRAY ARRAY[CASE drawn.role WHEN 'inserted' THEN 100 ELSE percent END, 100] LOOP
            EXECUTE format($draw$
                SELECT jsonb_agg(%1$s) FROM (
                    SELECT pgdyno_place, ARRAY[%2$s] AS own FROM (
                        SELECT %3$s AS pgdyno_place, * FROM %4$s %5$I TABLESAMPLE SYSTEM ($2) REPEATABLE ($3)
                        WHERE %6$s ORDER BY 1 DESC LIMIT $1) %5$I) drawn$draw$,
                CASE drawn.role WHEN 'assigned' THEN 'DISTINCT own' ELSE 'own ORDER BY pgdyno_place' END, drawn.values,
                -- New rows are like the last ones.
                CASE drawn.role WHEN 'inserted' THEN 'ctid' ELSE 'hashtidextended(ctid, $3 # tableoid::int8)' END,
                drawn.table_name, drawn.alias, drawn.condition)
            INTO pool USING greatest(1, wanted), percent, (request->>'seed')::int8 # hashtext(drawn.alias);
            EXIT WHEN jsonb_array_length(pool) >= wanted / 2.0 OR percent = 100;
        END LOOP;
        IF pool IS NULL THEN
            RAISE SQLSTATE 'DYQ01' USING MESSAGE = format(
                'has no values for its parameters, since the copy of %s has none', drawn.table_name);
        END IF;
        pools := pools || jsonb_build_object(drawn.alias, pool);
        sizes := sizes || jsonb_build_object(drawn.alias, jsonb_array_length(pool));
        -- Such rows cannot be used twice.
        IF drawn.role IN ('inserted', 'held vector') THEN
            count := greatest(1, least(count, jsonb_array_length(pool) / CASE drawn.role WHEN 'inserted' THEN stride
                                                                                         ELSE 1 END));
        END IF;
    END LOOP;

    PERFORM set_config('pgdyno.drawn', array_agg(statement ORDER BY turn)::text, true)
    FROM (SELECT turn, format(request->>'template', VARIADIC array_agg(literal ORDER BY number)) AS statement
          FROM generate_series(0, CASE WHEN parameters = '[]' THEN 0 ELSE count - 1 END) turn
          CROSS JOIN generate_series(1, greatest(1, (request->>'last_number')::int)) number
          LEFT JOIN jsonb_to_recordset(parameters) AS own (
              number int, type text, role text, alias text, row_offset int, place int, length int) USING (number),
          LATERAL (
              SELECT CASE role WHEN 'list' THEN format('(ARRAY[%s]::%s)', string_agg(value, ', '), type)
                               ELSE string_agg(format('(%s::%s)', value, type), ', ') END AS literal
              FROM generate_series(0, length - 1) item,
                   quote_nullable(pools #>> ARRAY[alias, (CASE role
                       WHEN 'assigned' THEN turn % cycle + turn / cycle
                       WHEN 'held vector' THEN turn
                       ELSE turn % cycle * stride + row_offset + item END % (sizes->>alias)::int)::text,
                                                  place::text]) value) written
          GROUP BY turn) statements;
    PERFORM set_config('jit', own_jit, true);
END $$;
