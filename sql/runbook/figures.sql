-- The lines of a sweep's subjects, with the figures of each build.

-- A partition has its share of the time and of the bytes.
CREATE FUNCTION _pgdyno.costed(p_line _pgdyno.runbook_line, p_answer _pgdyno.answer)
RETURNS _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject      _pgdyno.subject := _pgdyno.get_subject(p_answer.subject_id);
    largest_part float8;
    costed       _pgdyno.costed_line;
BEGIN
    costed.subject := subject.name;
    costed.line := p_line;
    costed.keeps_settings := _pgdyno.keeps_settings(p_answer.ground);
    IF p_line.share IS NULL OR p_answer.pick IS NULL THEN
        RETURN costed;
    END IF;
    costed.seconds := p_answer.seconds * p_line.share;
    costed.low_seconds := p_answer.low_seconds * p_line.share;
    costed.high_seconds := p_answer.high_seconds * p_line.share;
    costed.most_seconds := p_answer.most_seconds * p_line.share;
    costed.index_bytes := p_answer.index_bytes * p_line.share;
    -- What was measured is the peak, which the largest partition reached.
    SELECT greatest(1, max(heap_bytes))::float8 / greatest(1, sum(heap_bytes)) INTO largest_part
    FROM _pgdyno.leaves(_pgdyno.whole_dataset(subject.source_id));
    costed.temp_bytes := p_answer.temp_bytes * least(1, p_line.share / largest_part);
    costed.wal_bytes := p_line.share * _pgdyno.real_wal(subject.sweep_id, p_answer.index_bytes, p_answer.wal_bytes);
    RETURN costed;
END $$;

CREATE FUNCTION _pgdyno.leaves_out_wal(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (_pgdyno.get_sweep(p_sweep_id)).unlogged
        OR _pgdyno.server_setting(_pgdyno.target_server(p_sweep_id), 'wal_level') = 'minimal'
           AND _pgdyno.server_setting(_pgdyno.real_server(p_sweep_id), 'wal_level') <> 'minimal'
$$;

-- Where the rehearsal wrote none or could not read it, a logged index writes about its own size.
CREATE FUNCTION _pgdyno.real_wal(p_sweep_id bigint, p_index_bytes bigint, p_wal_bytes bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_wal_bytes IS NULL OR p_wal_bytes <> p_index_bytes AND _pgdyno.leaves_out_wal(p_sweep_id)
                THEN p_index_bytes ELSE p_wal_bytes END
$$;

-- NULL where a replica that lags can make the server keep any amount.
CREATE FUNCTION _pgdyno.most_wal_kept(p_sweep_id bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.server_bytes(server, 'max_wal_size') FROM _pgdyno.real_server(p_sweep_id) server
    WHERE replicas = 0 AND NOT is_standby
$$;

-- One subject's lines. A migration's may need the statements before them.
CREATE FUNCTION _pgdyno.lines_of(p_answer _pgdyno.answer) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (_pgdyno.get_subject(p_answer.subject_id)).build_id IS NULL THEN
        RETURN QUERY SELECT * FROM _pgdyno.subject_runbook(p_answer);
    ELSIF p_answer.pick IS NOT NULL THEN
        RETURN QUERY SELECT * FROM _pgdyno.migrated_lines(p_answer, false);
    END IF;
END $$;
