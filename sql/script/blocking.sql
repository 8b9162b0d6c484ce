-- For how long the real run keeps an application from each table.

-- The runs that block. A migration's has one for each table that its transaction has locked by then.
CREATE FUNCTION _pgdyno.blocking_runs(p_sweep _pgdyno.sweep, p_runs _pgdyno.run[]) RETURNS _pgdyno.run[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    run      _pgdyno.run;
    item     _pgdyno.item;
    written  _pgdyno.statement;
    name     text;
    blocking _pgdyno.run[] := '{}';
BEGIN
    FOR run IN SELECT * FROM unnest(p_runs) each WHERE (each.item).blocks <> 'nothing' LOOP
        item := run.item;
        SELECT * INTO written FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND position = item.number;
        FOREACH name IN ARRAY coalesce(nullif(written.blocked_tables, '{}'), ARRAY[item.table_name]) LOOP
            item.table_name := name;
            item.blocks := coalesce(_pgdyno.blocks_of_table(written, name), item.blocks);
            run.item := item;
            blocking := blocking || run;
        END LOOP;
    END LOOP;
    RETURN blocking;
END $$;

CREATE FUNCTION _pgdyno.blocks_of_table(p_statement _pgdyno.statement, p_table text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_table = ANY (p_statement.closed_tables) THEN 'reads and writes'
                WHEN p_table = ANY (p_statement.blocked_tables) THEN 'writes' END
$$;

-- A table has no time if some of the work that blocks it has none.
CREATE FUNCTION _pgdyno.tables_blocked(p_sweep _pgdyno.sweep, p_jobs int, p_memory_limit text)
RETURNS TABLE (table_name text, blocks text, seconds float8, high_seconds float8,
               from_seconds float8, until_seconds float8, read_seconds float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    runs _pgdyno.run[];
BEGIN
    IF p_jobs IS NULL AND p_memory_limit IS NULL
      AND EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep.id) THEN
        RETURN QUERY
        SELECT name, _pgdyno.most_blocking(array_agg(_pgdyno.blocks_of_table(statement, name))),
               CASE WHEN every(timed.seconds IS NOT NULL) THEN sum(timed.seconds) END,
               CASE WHEN every(timed.seconds IS NOT NULL) THEN sum(most_seconds) END,
               min(ends_at - coalesce(timed.seconds, 0)),
               CASE WHEN every(timed.seconds IS NOT NULL) THEN max(ends_at) END,
               CASE WHEN every(timed.seconds IS NOT NULL)
                    THEN coalesce(sum(timed.seconds) FILTER (WHERE name = ANY (closed_tables)), 0) END
        FROM (SELECT *, coalesce(sum(each.seconds) OVER (ORDER BY place), 0) AS ends_at
              FROM _pgdyno.summed_lines(p_sweep) each) timed
        JOIN _pgdyno.statement ON (sweep_id, position) = (p_sweep.id, written_at), unnest(blocked_tables) name
        WHERE (timed.line).blocks <> 'nothing'
          AND (timed.seconds IS NOT NULL OR (timed.line).kind = 'build' OR _pgdyno.is_untimed(statement))
        GROUP BY name;
        RETURN;
    END IF;
    runs := _pgdyno.plan_of(p_sweep, p_jobs, p_memory_limit);
    RETURN QUERY
    SELECT blocked.table_name, blocked.blocks,
           CASE WHEN is_known THEN blocked.seconds END, CASE WHEN is_known THEN blocked.high_seconds END,
           blocked.from_seconds, CASE WHEN is_known THEN blocked.until_seconds END,
           CASE WHEN blocked.blocks = 'writes' THEN 0 WHEN is_known THEN blocked.seconds END
    FROM _pgdyno.blocked_by(runs) blocked, LATERAL (
        SELECT blocked.table_name NOT IN (SELECT (item).table_name FROM unnest(runs) WHERE (item).basis = 'unknown')
            AS is_known) judged;
END $$;
