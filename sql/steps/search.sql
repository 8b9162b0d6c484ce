-- The search step: reads some tables of the source once, for all of their row checks.

-- Those of the next table, and of all that foreign keys tie to it.
CREATE FUNCTION _pgdyno.next_checks(p_sweep_id bigint) RETURNS SETOF _pgdyno.row_check
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE pending AS (
        SELECT * FROM _pgdyno.row_check WHERE sweep_id = p_sweep_id AND problem IS NULL AND bad_rows IS NULL),
    tied (name) AS (
        (SELECT (searched).name FROM pending ORDER BY id LIMIT 1)
        UNION
        SELECT other FROM tied JOIN pending ON name IN ((searched).name, (parent).name),
                          unnest(ARRAY[(searched).name, (parent).name]) other)
    SELECT * FROM pending WHERE (searched).name IN (TABLE tied) ORDER BY id
$$;

CREATE FUNCTION _pgdyno.is_searching(p_sweep_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _pgdyno.row_check WHERE sweep_id = p_sweep_id AND problem IS NULL AND bad_rows IS NULL);
END $$;

-- A table of one piece is scanned with a ring of buffers, and a larger one is paced: see buffers.sql.
CREATE FUNCTION _pgdyno.table_to_search(p_sweep _pgdyno.sweep, p_table _pgdyno.searched_table)
RETURNS _pgdyno.search_table LANGUAGE sql STABLE AS $$
    SELECT p_table.rows, p_table.row_count, pieces, p_table.blocks,
           CASE WHEN pieces = 1 AND p_table.rows LIKE 'ONLY %' THEN ROW(true, NULL, NULL)::_pgdyno.source_reading
                ELSE ROW(false, _pgdyno.paced_seconds(p_sweep, p_table.heap_bytes / pieces, p_table.heap_bytes),
                         _pgdyno.body_of('_pgdyno.is_in_use'))::_pgdyno.source_reading END
    FROM _pgdyno.pieces_for(p_table.heap_bytes) pieces
$$;

-- A slow function must not keep a piece's lock and snapshot for long. This allows it to read 2MB a second.
CREATE FUNCTION _pgdyno.timeout_for_pieces(p_sweep _pgdyno.sweep, p_tables _pgdyno.searched_table[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SET statement_timeout = ''%ss''; ', ceil(10 + max(
               own.heap_bytes::float8 / planned.pieces / pg_size_bytes('2MB')
               + coalesce((planned.reading).piece_seconds, 0))))
    FROM unnest(p_tables) own, _pgdyno.table_to_search(p_sweep, own) planned
$$;

-- The seed is new for each search and is kept nowhere, so a hash tells nothing of its key.
CREATE FUNCTION _pgdyno.hash_of(p_keys text[], p_seed bigint) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT format('pg_catalog.hash_record_extended(ROW(%s), %s)', array_to_string(p_keys, ', '), p_seed)
$$;

-- Of the hashes in $2, those whose rows in the blocks $1 are bad indeed. Two keys may have one hash, and a row that
-- moves between two pieces is read twice.
CREATE FUNCTION _pgdyno.confirming_query(p_check _pgdyno.row_check, p_hash text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(
        'SELECT DISTINCT pgdyno_hash FROM (SELECT block AS first_block, block + 1 AS next_block'
        ' FROM pg_catalog.unnest($1::int8[]) block) pgdyno_strip,'
        ' LATERAL (SELECT %1$s, %2$s FROM %3$s WHERE %4$s OFFSET 0) child (pgdyno_hash, %5$s)'
        ' WHERE pgdyno_hash = ANY ($2::int8[]) %6$s',
        p_hash, array_to_string(p_check.keys, ', '), (p_check.searched).rows,
        format('%s AND %s', _pgdyno.in_strip(), p_check.condition), names,
        CASE p_check.kind WHEN 'duplicate' THEN format('GROUP BY pgdyno_hash, %s HAVING count(*) > 1', names)
             ELSE format('AND NOT EXISTS (SELECT FROM %s WHERE (%s) = (%s))', (p_check.parent).rows,
                         array_to_string(p_check.parent_keys, ', '), names) END)
    FROM _pgdyno.key_names(p_check.keys) names
$$;

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.search_order_for(p_job_id bigint) RETURNS _pgdyno.search_order
LANGUAGE plpgsql AS $$
DECLARE
    sweep   _pgdyno.sweep := _pgdyno.get_sweep((SELECT sweep_id FROM _pgdyno.step WHERE job_id = p_job_id));
    seed    bigint := abs(hashtextextended(gen_random_uuid()::text, 0) / 2);
    checks  _pgdyno.row_check[] := ARRAY(SELECT _pgdyno.next_checks(sweep.id));
    tables  _pgdyno.searched_table[];
    names   text[];
    timeout text;
    wanted  _pgdyno.search_order;
BEGIN
    IF sweep.id IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT array_agg(own ORDER BY name), array_agg(name ORDER BY name) INTO tables, names
    FROM (SELECT DISTINCT ON (own.name) own, own.name FROM unnest(checks) each, unnest(ARRAY[searched, parent]) own
          WHERE own.name IS NOT NULL) listed;
    timeout := _pgdyno.timeout_for_pieces(sweep, tables);
    wanted.source := _pgdyno.address_of_rows(sweep);
    wanted.tables := ARRAY(SELECT _pgdyno.table_to_search(sweep, own) FROM unnest(tables) own);
    wanted.checks := ARRAY(
        SELECT ROW(id, array_position(names, (searched).name) - 1,
                   coalesce('CASE WHEN ' || condition || ' THEN ' || hash || ' END', condition),
                   CASE WHEN keys IS NOT NULL THEN _pgdyno.confirming_query(each, hash) END,
                   array_position(names, (parent).name) - 1, _pgdyno.hash_of(parent_keys, seed))::_pgdyno.search_check
        FROM unnest(checks) each, _pgdyno.hash_of(keys, seed) hash);
    wanted.trying := timeout || _pgdyno.call_of('_pgdyno.try_checks', jsonb_build_object(
        'search_path', 'pg_catalog, ' || sweep.search_path,
        'barred_function_query', _pgdyno.body_of('_pgdyno.barred_function'),
        'checks', ARRAY(
            SELECT jsonb_build_object(
                'queries', ARRAY(SELECT format('SELECT %s FROM %s WHERE ctid < ''(1,0)'' LIMIT 1', expression, rows)
                                 FROM (VALUES (concat_ws(', ', condition, _pgdyno.hash_of(keys, seed)),
                                               (searched).rows),
                                              (_pgdyno.hash_of(parent_keys, seed),
                                              (parent).rows)) own (expression, rows)
                                 WHERE expression IS NOT NULL),
                'words', _pgdyno.possible_calls(array_to_string(condition || keys || parent_keys, ' ')),
                'allows_own_functions', allows_own_functions)
            FROM unnest(checks))));
    wanted.counting := format('DO %L', _pgdyno.body_of('_pgdyno.count_errors'));
    wanted.settings := timeout
        || format('SELECT set_config(''search_path'', %L, false); SET max_parallel_workers_per_gather = 0; '
                  'SET row_security = off', 'pg_catalog, ' || sweep.search_path)
        || concat('; ' || (SELECT string_agg(format('SET %I = %L', name, value), '; ')
                           FROM unnest(_pgdyno.date_settings((_pgdyno.real_server(sweep.id)).settings))));
    wanted.limit_seconds := CASE WHEN sweep.budget IS NOT NULL
                                 THEN greatest(0.001, extract(epoch FROM sweep.budget / 3 - sweep.spent)) END;
    RETURN wanted;
END $$;

CREATE FUNCTION _pgdyno.give_up_search(p_sweep_id bigint, p_why text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.row_check SET problem = p_why WHERE id IN (SELECT id FROM _pgdyno.next_checks(p_sweep_id))
$$;

CREATE FUNCTION _pgdyno.finish_search(p_job_id bigint, p_findings _pgdyno.search_finding[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step _pgdyno.step := _pgdyno.hold_step(p_job_id);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    UPDATE _pgdyno.row_check
    SET problem = why.problem, is_lower_bound = found.is_lower_bound,
        bad_rows = CASE WHEN why.problem IS NULL THEN found.bad_rows END,
        finder = CASE WHEN found.is_unsound THEN NULL ELSE own.finder END
    FROM unnest(p_findings) found JOIN _pgdyno.row_check own USING (id), LATERAL (
        SELECT coalesce(nullif(found.problem, ''), CASE WHEN found.raises AND own.kind NOT IN ('error', 'check')
                                                        THEN 'its values raise an error on some rows' END)
                                                            AS problem) why
    WHERE row_check.id = found.id;
    UPDATE _pgdyno.statement
    SET bad_rows = summed.bad_rows, state = CASE WHEN summed.bad_rows > 0 THEN 'fails' ELSE state END,
        note = coalesce(_pgdyno.bad_rows_in_words(worst), note), hint = coalesce(_pgdyno.way_to_bad_rows(worst), hint)
    FROM (SELECT position, sum(bad_rows) AS bad_rows,
                 (array_agg(row_check ORDER BY id) FILTER (WHERE bad_rows > 0))[1] AS worst
          FROM _pgdyno.row_check WHERE sweep_id = step.sweep_id AND bad_rows IS NOT NULL AND kind <> 'maybe long key'
          GROUP BY position) summed
    WHERE sweep_id = step.sweep_id AND statement.position = summed.position;
    PERFORM _pgdyno.end_step(step);
END $$;
