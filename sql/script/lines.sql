-- The runbook of any sweep.

CREATE FUNCTION _pgdyno.has_listed_indexes(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.listed_index WHERE sweep_id = p_sweep.id) $$;

-- The lines of its statements, of its listed indexes as one job builds them, and of its other subjects. A sweep has
-- only one of the three.
CREATE FUNCTION _pgdyno.sweep_runbook(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    answer   _pgdyno.answer;
    lines    _pgdyno.costed_line[] := '{}';
    costed   _pgdyno.costed_line;
    failing  text;
    place    bigint := 0;
BEGIN
    RETURN QUERY SELECT * FROM _pgdyno.migration_runbook(p_sweep);
    FOR answer IN
        SELECT kept.* FROM _pgdyno.subject, _pgdyno.answer_for(subject.id) kept
        WHERE sweep_id = p_sweep.id AND build_id IS NULL AND NOT _pgdyno.is_listed(subject) ORDER BY id
    LOOP
        lines := lines || ARRAY(SELECT _pgdyno.costed(line, answer) FROM _pgdyno.subject_runbook(answer) line);
    END LOOP;
    IF lines <> '{}' THEN
        failing := _pgdyno.check_none_left_out(p_sweep, ARRAY(SELECT subject FROM unnest(lines)));
    END IF;
    IF failing IS NOT NULL THEN
        costed.subject := (lines[cardinality(lines)]).subject;
        costed.line := _pgdyno.line('psql', failing, p_purpose => 'Fails, since the script lacks some indexes.');
        lines := lines || costed;
    END IF;
    IF _pgdyno.has_listed_indexes(p_sweep) THEN
        lines := ARRAY(SELECT _pgdyno.run_lines(p_sweep, run) FROM unnest(_pgdyno.plan_of(p_sweep, 1, NULL)) run);
    END IF;
    FOREACH costed IN ARRAY lines LOOP
        place := place + 1;
        costed.place := place;
        RETURN NEXT costed;
    END LOOP;
END $$;

-- A row for each line, with the figures of all that it builds.
CREATE FUNCTION _pgdyno.summed(p_lines _pgdyno.costed_line[]) RETURNS SETOF _pgdyno.costed_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT (array_agg(subject ORDER BY ordinality))[1], place, written_at, line, bool_and(keeps_settings),
           sum(seconds), sum(low_seconds), sum(high_seconds), sum(most_seconds),
           sum(index_bytes)::bigint, max(temp_bytes), sum(wal_bytes)::bigint, sum(table_bytes)::bigint
    FROM unnest(p_lines) WITH ORDINALITY GROUP BY place, written_at, line
$$;

CREATE FUNCTION _pgdyno.summed_lines(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE sql STABLE AS $$ SELECT * FROM _pgdyno.summed(ARRAY(SELECT _pgdyno.sweep_runbook(p_sweep))) $$;

-- The timed lines as a plan for one job, in which each takes its longest. A table's bytes count as an index's.
CREATE FUNCTION _pgdyno.serial_runs(p_lines _pgdyno.costed_line[]) RETURNS _pgdyno.run[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    built _pgdyno.costed_line;
    item  _pgdyno.item;
    clock float8 := 0;
    runs  _pgdyno.run[] := '{}';
BEGIN
    FOR built IN SELECT * FROM _pgdyno.summed(p_lines) WHERE most_seconds IS NOT NULL ORDER BY place LOOP
        item.number := built.written_at;
        item.subject := built.subject;
        item.basis := CASE WHEN built.most_seconds > built.high_seconds THEN 'unadvised' END;
        item.blocks := (built.line).blocks;
        built.index_bytes := built.index_bytes + coalesce(built.table_bytes, 0);
        item.old_bytes := CASE WHEN (built.line).replaces THEN built.index_bytes ELSE 0 END;
        runs := runs || ROW(item, ROW(NULL, NULL, NULL, built.most_seconds, built.most_seconds, built.most_seconds,
                                      built.index_bytes, built.temp_bytes, built.wal_bytes),
                            1, 1, 1, clock, clock + built.most_seconds)::_pgdyno.run;
        clock := clock + built.most_seconds;
    END LOOP;
    RETURN runs;
END $$;
