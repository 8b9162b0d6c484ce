-- The answer of a statement that was timed as a whole: its medians in the twins, carried to the real rows.

-- The medians of a statement's rounds in one twin. least_seconds is the quickest, and spread is half the distance
-- from that to the slowest.
CREATE FUNCTION _pgdyno.timings_of(p_statement _pgdyno.statement, p_is_safe_form boolean)
RETURNS SETOF _pgdyno.twin_figures LANGUAGE sql STABLE AS $$
    SELECT avg(timing.share), avg(least_share), avg(most_share), count(*)::int,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds), min(seconds),
           (max(seconds) - min(seconds)) / 2, percentile_cont(0.5) WITHIN GROUP (ORDER BY wal_bytes),
           avg(table_bytes), avg(index_bytes), avg(sorted_bytes), avg(subplan_bytes), avg(written_rows),
           avg(locked_rows), bool_or(rescans), avg(bucket_bytes), max(sample_scans), avg(triggering_rows)
    FROM _pgdyno.timing_twin twin JOIN _pgdyno.timing ON timing_twin_id = twin.id
    WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position AND is_safe_form = p_is_safe_form
    GROUP BY twin.id ORDER BY twin.share DESC
$$;

-- A figure at all rows, on the line through its values at two shares. The line never rises faster than the rows do,
-- and is that fast if the shares are too close to tell.
CREATE FUNCTION _pgdyno.at_all_rows(p_share float8, p_value float8, p_smaller_share float8, p_smaller_value float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT p_value + (1 - p_share) * least(p_value / p_share, CASE WHEN p_smaller_share < p_share / 2
        THEN greatest(0, (p_value - p_smaller_value) / (p_share - p_smaller_share)) END)
$$;

-- A setting's bytes at a statement: the migration's, or else the real server's.
CREATE FUNCTION _pgdyno.memory_at(p_statement _pgdyno.statement, p_name text) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT coalesce(1024 * _pgdyno.read_quantity(_pgdyno.value_at(p_statement, p_name), 'kB'),
                    _pgdyno.server_bytes(_pgdyno.real_server(p_statement.sweep_id), p_name))
$$;

-- A build's workers hand over their rows in files, whatever the memory. It gets some if its table is large enough.
CREATE FUNCTION _pgdyno.most_sorted_in_memory(p_statement _pgdyno.statement) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT p_statement.work && '{build,rewrite}' THEN _pgdyno.memory_at(p_statement, 'work_mem')
                WHEN workers = '0' THEN memory
                ELSE least(memory, _pgdyno.server_bytes(server, 'min_parallel_table_scan_size')) END
    FROM _pgdyno.real_server(p_statement.sweep_id) server,
         _pgdyno.memory_at(p_statement, 'maintenance_work_mem') memory,
         coalesce(_pgdyno.value_at(p_statement, 'max_parallel_maintenance_workers'),
                  _pgdyno.server_setting(server, 'max_parallel_maintenance_workers')) workers
$$;

CREATE FUNCTION _pgdyno.with_answer(
    p_statement _pgdyno.statement, p_large _pgdyno.twin_figures, p_small _pgdyno.twin_figures)
RETURNS _pgdyno.statement LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Two real runs differ by about this much, and the rows outgrow caches that held a sample.
    real_noise   constant float8 := 1.15;
    lower_margin constant float8 := 1.3;
    upper_margin constant float8 := 1.5;
    clock_noise  constant float8 := 0.001;
    share        float8 := p_large.share;
    noise        float8 := greatest(clock_noise, p_large.spread,
                                    CASE p_large.rounds WHEN 1 THEN p_large.seconds / 10 END);
    sorted_bytes float8 := _pgdyno.at_all_rows(share, p_large.sorted_bytes, p_small.share, p_small.sorted_bytes);
BEGIN
    p_statement.is_forecast := share < 1;
    -- The line through both samples comes no nearer to real times than this, and leans low.
    p_statement.seconds := p_large.seconds / share;
    p_statement.low_seconds := _pgdyno.at_all_rows(share, greatest(0, p_large.seconds - noise), p_small.share,
                                                   p_small.seconds)
                               / CASE WHEN share < 1 THEN lower_margin ELSE real_noise END;
    p_statement.high_seconds := (p_large.seconds + noise) / share * CASE WHEN share < 1 THEN upper_margin
        ELSE real_noise END;
    -- A stall in the smaller twin looks the same, but not in the quickest rounds.
    IF _pgdyno.time_lags_rows(share, p_large.seconds, p_small.share, p_small.seconds)
       AND _pgdyno.time_lags_rows(share, p_large.least_seconds, p_small.share, p_small.least_seconds) THEN
        p_statement.seconds := _pgdyno.at_all_rows(share, p_large.seconds, p_small.share, p_small.seconds);
        p_statement.high_seconds := upper_margin
            * _pgdyno.at_all_rows(share, p_large.seconds + noise, p_small.share, p_small.seconds - p_small.spread);
    END IF;
    p_statement.low_seconds := p_statement.low_seconds * share / p_large.most_share;
    p_statement.high_seconds := p_statement.high_seconds * share / p_large.least_share;
    -- A few rows fill the same pages in both samples, so the line through those may be flat.
    p_statement.wal_bytes := CASE WHEN p_large.triggering_rows > 0 AND p_large.written_rows < _pgdyno.telling_rows()
        THEN p_large.wal_bytes / share
        ELSE _pgdyno.at_all_rows(share, p_large.wal_bytes, p_small.share, p_small.wal_bytes) END;
    p_statement.table_bytes := _pgdyno.at_all_rows(share, p_large.table_bytes, p_small.share, p_small.table_bytes);
    p_statement.index_bytes := _pgdyno.at_all_rows(share, p_large.index_bytes, p_small.share, p_small.index_bytes);
    -- Other indexes are densest on all rows. A hash index may then be twice as large for each row: a quarter more
    -- buckets by their rounding, and three quarters more pages if repeated keys overflow those.
    IF share < 1 THEN
        p_statement.index_bytes := p_statement.index_bytes + p_large.bucket_bytes / share;
    END IF;
    p_statement.locked_rows := CASE WHEN share < 1 AND p_large.triggering_rows < _pgdyno.telling_rows() THEN NULL
        ELSE _pgdyno.at_all_rows(share, p_large.locked_rows, p_small.share, p_small.locked_rows) END;
    p_statement.temp_bytes := CASE WHEN sorted_bytes > _pgdyno.most_sorted_in_memory(p_statement) THEN sorted_bytes
                                   ELSE 0 END;
    RETURN _pgdyno.statement_on_real_server(p_statement);
END $$;

CREATE FUNCTION _pgdyno.keep_statement_answers(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    twins   int := (SELECT count(*) FROM _pgdyno.timing_twin WHERE sweep_id = p_sweep_id);
    timed   _pgdyno.statement;
    written _pgdyno.twin_figures[];
    figures _pgdyno.twin_figures[];
    is_gone boolean; -- another statement's safe form has its work
    why_not text;
    answer  _pgdyno.statement;
BEGIN
    FOR timed IN
        SELECT * FROM _pgdyno.statement
        WHERE sweep_id = p_sweep_id AND needs_timing AND NOT is_only_tried AND state <> 'fails'
    LOOP
        is_gone := EXISTS (SELECT FROM _pgdyno.safe_step
                           WHERE sweep_id = p_sweep_id AND position = timed.position AND sql IS NULL);
        written := ARRAY(SELECT _pgdyno.timings_of(timed, false));
        figures := CASE WHEN is_gone OR _pgdyno.forms_to_time(p_sweep_id) = 1 THEN written
                        ELSE ARRAY(SELECT _pgdyno.timings_of(timed, true)) END;
        why_not := CASE WHEN cardinality(figures) < twins THEN 'the budget ran out before it was timed'
                        ELSE _pgdyno.why_samples_mislead(timed, figures[1], figures[2]) END;
        answer := CASE WHEN why_not IS NULL AND NOT is_gone THEN _pgdyno.with_answer(timed, figures[1], figures[2]) END;
        UPDATE _pgdyno.statement
        SET state = CASE WHEN why_not IS NULL THEN 'rehearsed' ELSE 'no_answer' END, note = why_not,
            hint = CASE WHEN why_not IS NOT NULL AND cardinality(figures) = twins
                        THEN 'Try a larger --sample, or 100%.' END,
            written_seconds = CASE WHEN why_not IS NULL
                THEN (_pgdyno.with_answer(timed, written[1], written[2])).seconds END,
            is_forecast = answer.is_forecast, seconds = answer.seconds, low_seconds = answer.low_seconds,
            high_seconds = answer.high_seconds, table_bytes = answer.table_bytes, index_bytes = answer.index_bytes,
            temp_bytes = answer.temp_bytes, wal_bytes = answer.wal_bytes, locked_rows = answer.locked_rows
        WHERE sweep_id = p_sweep_id AND position = timed.position;
    END LOOP;
END $$;
