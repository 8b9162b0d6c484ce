-- A SQL_ASCII database may have bytes that are no UTF-8 in its names and definitions. Each arrives as U+FFFD (see
-- target/ask.sql), so no statement can be written for what has one.

CREATE FUNCTION _pgdyno.has_stray_bytes(p_server _pgdyno.server, p_text text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_server.encoding = 'SQL_ASCII' AND p_text IS NOT NULL
                THEN position(decode('efbfbd', 'hex') IN convert_to(p_text, 'UTF8')) > 0 ELSE false END
$$;

CREATE FUNCTION _pgdyno.stray_bytes_problem(p_what text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_what || ' has bytes that are no UTF-8, as the encoding SQL_ASCII allows'
$$;

CREATE FUNCTION _pgdyno.stray_bytes_hint() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'Write it in UTF-8, or build the index unrehearsed.' $$;

-- The copy needs the names of the table, its partitions and its columns.
CREATE FUNCTION _pgdyno.check_names(p_server _pgdyno.server, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(_pgdyno.stray_bytes_problem(what), _pgdyno.stray_bytes_hint())
    FROM (SELECT format('the name or the bound of %s', name), concat(name, bound, partition_key)
          FROM unnest(p_table.relations)
          UNION ALL
          SELECT format('the name or the type of column "%s" of %s', name, (p_table.source).table_name), name || type
          FROM unnest(p_table.columns)) named (what, words)
    WHERE _pgdyno.has_stray_bytes(p_server, words)
$$;

-- The probe built such an index with other constants than the real one has, if at all.
CREATE FUNCTION _pgdyno.probed_unless_stray(
    p_sweep _pgdyno.sweep, p_server _pgdyno.server, p_table _pgdyno.table_facts)
RETURNS _pgdyno.probed_index[] LANGUAGE plpgsql AS $$
DECLARE
    probed   _pgdyno.probed_index[] := p_table.probed_indexes;
    left_out _pgdyno.probed_index;
    place    int;
BEGIN
    IF probed IS NULL OR NOT _pgdyno.has_stray_bytes(p_server, p_table.existing_indexes::text) THEN
        RETURN probed;
    END IF;
    left_out.problem := _pgdyno.stray_bytes_problem('its name or its definition');
    left_out.hint := _pgdyno.stray_bytes_hint();
    FOR place IN
        SELECT ordinality FROM _pgdyno.asked_indexes(p_sweep, p_table) WITH ORDINALITY
        WHERE _pgdyno.has_stray_bytes(p_server, (existing).ddl)
    LOOP
        probed[place] := left_out;
    END LOOP;
    RETURN probed;
END $$;

CREATE FUNCTION _pgdyno.note_stray_names(p_sweep_id bigint, p_server _pgdyno.server) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.listed_index SET problem = _pgdyno.stray_bytes_problem('its name or its table''s')
    WHERE sweep_id = p_sweep_id AND _pgdyno.has_stray_bytes(p_server, index_name || table_name)
$$;
