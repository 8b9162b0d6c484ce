-- The lines of a sweep's subjects, with the figures of each build.

-- A partition has its share of the time and of the bytes.
CREATE FUNCTION _pgdyno.costed(p_line _pgdyno.runbook_line, p_advised _pgdyno.advised_subject)
RETURNS _pgdyno.costed_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject      _pgdyno.subject := p_advised.subject;
    advice       _pgdyno.recommendation := p_advised.advice;
    largest_part float8;
    costed       _pgdyno.costed_line;
BEGIN
    costed.subject := subject.name;
    costed.line := p_line;
    costed.keeps_settings := _pgdyno.keeps_settings(advice.ground);
    IF p_line.share IS NULL OR advice.pick IS NULL THEN
        RETURN costed;
    END IF;
    costed.gain := CASE WHEN NOT costed.keeps_settings THEN advice.gain END;
    costed.seconds := advice.seconds * p_line.share;
    costed.low_seconds := advice.low_seconds * p_line.share;
    costed.high_seconds := advice.high_seconds * p_line.share;
    costed.index_bytes := advice.index_bytes * p_line.share;
    -- What was measured is the peak, which the largest partition reached.
    SELECT greatest(1, max(heap_bytes))::float8 / greatest(1, sum(heap_bytes)) INTO largest_part
    FROM _pgdyno.leaves(_pgdyno.whole_dataset(subject.source_id));
    costed.temp_bytes := advice.temp_bytes * least(1, p_line.share / largest_part);
    costed.wal_bytes := p_line.share * _pgdyno.real_wal(subject.sweep_id, advice.index_bytes, advice.wal_bytes);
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
CREATE FUNCTION _pgdyno.lines_of(p_subject _pgdyno.subject, p_advice _pgdyno.recommendation)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_subject.build_id IS NULL THEN
        RETURN QUERY SELECT * FROM _pgdyno.subject_runbook(p_subject, p_advice);
    ELSIF p_advice.pick IS NOT NULL THEN
        RETURN QUERY SELECT * FROM _pgdyno.migrated_lines(
            ROW(p_subject, p_advice), false);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.subjects_runbook(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.costed_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    advised _pgdyno.advised_subject;
    line    _pgdyno.runbook_line;
    costed  _pgdyno.costed_line;
    place   bigint := 0;
BEGIN
    FOR advised IN
        SELECT subject, _pgdyno.recommendation_for(id) FROM _pgdyno.subject WHERE sweep_id = p_sweep.id ORDER BY id
    LOOP
        FOR line IN SELECT * FROM _pgdyno.subject_runbook(advised.subject, advised.advice) LOOP
            costed := _pgdyno.costed(line, advised);
            place := place + 1;
            costed.place := place;
            RETURN NEXT costed;
        END LOOP;
    END LOOP;
END $$;
