-- All of a sweep's warnings: those of its series, those of the whole sweep, and those that were noted as they arose.

CREATE FUNCTION _pgdyno.sweep_findings(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    long_seconds constant int := 300;
    server       _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    cache_bytes  bigint := _pgdyno.server_bytes(server, 'effective_cache_size');
    table_bytes  bigint := (SELECT max(heap_bytes + toast_bytes) FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id);
    checkpoints  boolean := (SELECT bool_and(trial.checkpointed)
                             FROM _pgdyno.series_of(p_sweep.id) series
                             JOIN _pgdyno.candidate ON candidate.series_id = series.id
                             JOIN _pgdyno.trial ON trial.candidate_id = candidate.id);
BEGIN
    IF NOT coalesce(checkpoints, server.may_checkpoint) THEN
        RETURN QUERY SELECT 'no_checkpoint',
            format('Role "%s" may not run CHECKPOINT, so a build can pay for the writes of the one before it.',
                   server.role),
            format('%sGRANT pg_checkpoint TO %I;',
                   CASE WHEN server.version_num < 150000 THEN 'On PostgreSQL 14 only a superuser may. From 15 on: ' END,
                   server.role);
    END IF;
    IF table_bytes < cache_bytes AND NOT p_sweep.is_cold
       AND NOT EXISTS (SELECT FROM _pgdyno.dataset WHERE sweep_id = p_sweep.id AND _pgdyno.is_copy(dataset)) THEN
        RETURN QUERY SELECT 'all_cached',
            format('The table (%s) is smaller than effective_cache_size (%s), '
                   'so the builds most likely read it from memory.',
                   _pgdyno.size(table_bytes), _pgdyno.size(cache_bytes)),
            'A table larger than RAM can rank the candidates otherwise. Use --cache cold to see.';
    END IF;
    IF p_sweep.state IN ('queued', 'running', 'paused') AND num_nulls(p_sweep.sample, p_sweep.budget) = 2
       AND _pgdyno.rough_seconds_at_full_size(p_sweep) > long_seconds THEN
        RETURN QUERY SELECT 'long_sweep',
            'Each candidate is built several times on all the rows, so the sweep will be long.',
            'With --sample auto it builds on small samples, and forecasts the full size.';
    END IF;
    RETURN QUERY SELECT 'cleanup_failed', message, hint FROM _pgdyno.leftovers() WHERE sweep_id = p_sweep.id;
END $$;

-- Versions differ in the memory that a sort needs, so one server may spill where the other does not.
CREATE FUNCTION _pgdyno.spill_differs(p_subject _pgdyno.subject) RETURNS SETOF _pgdyno.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM _pgdyno.definition WHERE subject_id = p_subject.id AND real_needed_kb <> needed_kb) THEN
        RETURN QUERY
        SELECT 'build_differs',
               format('With %s the sort most likely spills on the %s only: it needs about %s there, and else %s.',
                      _pgdyno.show_quantity(memory_kb, 'kB'),
                      CASE WHEN definition.real_needed_kb > memory_kb THEN 'source' ELSE 'target' END,
                      _pgdyno.size(1024.0 * high_kb), _pgdyno.size(1024.0 * low_kb)),
               'For the very same build, use a target of the source''s version.'
        FROM _pgdyno.get_candidate((_pgdyno.answer_for(p_subject.id)).pick) pick,
             _pgdyno.get_definition(pick.definition_id) definition,
             least(definition.real_needed_kb, definition.needed_kb) low_kb,
             greatest(definition.real_needed_kb, definition.needed_kb) high_kb
        WHERE memory_kb >= low_kb AND memory_kb < high_kb;
    END IF;
END $$;

-- The statements that fail or have no answer, apart from those that are yet to be timed.
CREATE FUNCTION _pgdyno.statement_findings(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.finding
LANGUAGE sql STABLE AS $$
    WITH judged AS (
        SELECT statement, position, state, note, hint, may_scan FROM _pgdyno.statement
        WHERE sweep_id = p_sweep.id AND NOT is_ignored AND NOT p_sweep.is_outdated
          AND (state = 'fails' OR NOT (needs_timing AND _pgdyno.is_timing(p_sweep.id))))
    (SELECT 'fails', format('The migration fails at %s: %s.', _pgdyno.place_of(statement), note), hint
     FROM judged WHERE state = 'fails' ORDER BY position LIMIT 20)
    UNION ALL
    (SELECT CASE WHEN may_scan THEN 'may_rewrite' ELSE 'not_rehearsed' END,
            format('There is no answer for %s: %s.', _pgdyno.list_places(p_sweep.id, array_agg(position)), note),
            CASE WHEN note LIKE 'an INVALID %' THEN 'Then rehearse the file again.'
                 ELSE coalesce(min(hint), 'Try it on a clone.')
                      || ' For --fail-over to accept it, put "-- pgdyno: ignore" on the line before it.' END
     FROM judged WHERE state = 'no_answer' AND note NOT LIKE '% comes before it and fails'
       AND EXISTS (SELECT FROM _pgdyno.server WHERE sweep_id = p_sweep.id)
     GROUP BY note, may_scan ORDER BY min(position) LIMIT 20)
$$;

CREATE FUNCTION _pgdyno.row_findings(p_sweep_id bigint) RETURNS TABLE (subject text, code text, message text, hint text)
LANGUAGE sql STABLE AS $$
    SELECT subject,
           CASE WHEN kind LIKE '%long key' AND (problem IS NOT NULL OR kind = 'maybe long key')
               THEN 'long_keys_unchecked'
                WHEN problem IS NULL THEN 'fails'
                WHEN kind = 'duplicate' THEN 'unique_unchecked'
                WHEN kind = 'error' AND rule LIKE 'the index %' THEN 'expression_unchecked' ELSE 'rows_unchecked' END,
           CASE WHEN problem IS NOT NULL THEN _pgdyno.unchecked_in_words(own)
                ELSE format('The build %s fail: %s.', CASE kind WHEN 'maybe long key' THEN 'may' ELSE 'will' END,
                            _pgdyno.bad_rows_in_words(own)) END,
           CASE WHEN problem IS NULL THEN _pgdyno.way_to_bad_rows(own)
                ELSE concat('A sample most likely misses a bad row. --sample 100% tries all.',
                            E' Or run this, which must find none:\n' || finder) END
    FROM _pgdyno.telling_checks(p_sweep_id) own
$$;

-- What samples cannot check, a build at full size has.
CREATE FUNCTION _pgdyno.is_outdated(p_warning _pgdyno.warning) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_warning.code LIKE '%\_unchecked' AND EXISTS (
        SELECT FROM _pgdyno.subject, _pgdyno.full_series(subject.id) series
        WHERE subject.sweep_id = p_warning.sweep_id AND subject.name = p_warning.subject
          AND (series.state = 'failed' OR _pgdyno.has_times(series.id)))
$$;

-- Those of the plan and the steps that still hold, and are not about a definition that lost.
CREATE FUNCTION _pgdyno.kept_warnings(p_sweep_id bigint) RETURNS SETOF _pgdyno.warning
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.warning
    WHERE sweep_id = p_sweep_id AND NOT _pgdyno.is_outdated(warning)
      AND (definition_id IS NULL OR definition_id IN (
          SELECT (_pgdyno.advised_definition(own)).id FROM _pgdyno.subject own WHERE sweep_id = p_sweep_id))
    ORDER BY id
$$;

-- The subjects and the statements whose sizes are only upper bounds. No census is taken for the indexes of a statement
-- that is timed as a whole.
CREATE FUNCTION _pgdyno.bounded_sizes(p_sweep_id bigint) RETURNS TABLE (subject text, "position" int)
LANGUAGE sql STABLE AS $$
    SELECT name, position FROM _pgdyno.subject LEFT JOIN _pgdyno.build ON build.id = build_id
    WHERE subject.sweep_id = p_sweep_id
      AND (name IN (SELECT kept.subject FROM _pgdyno.kept_warnings(p_sweep_id) kept WHERE code = 'keys_uncounted')
           OR build_id IS NOT NULL AND _pgdyno.spare_bucket_bytes(_pgdyno.asked_definition(subject.id)) > 0)
    UNION ALL
    SELECT NULL, position FROM _pgdyno.statement
    WHERE sweep_id = p_sweep_id AND is_forecast AND index_bytes > 0 AND work && '{build,rewrite}'
$$;

CREATE FUNCTION _pgdyno.findings(p_sweep_id bigint) RETURNS TABLE (subject text, code text, message text, hint text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 3 AS $$
    -- The samples of one subject often have the same to say.
    (SELECT subject.name, finding.code, finding.message, finding.hint
     FROM _pgdyno.get_sweep(p_sweep_id) sweep
     JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
     JOIN _pgdyno.series ON series.subject_id = subject.id
     CROSS JOIN _pgdyno.series_findings(sweep, series) WITH ORDINALITY finding
     GROUP BY subject.name, finding.code, finding.message, finding.hint
     ORDER BY min(series.id), min(finding.ordinality))
    UNION ALL
    SELECT NULL, code, message, hint FROM _pgdyno.sweep_findings(_pgdyno.get_sweep(p_sweep_id))
    UNION ALL
    SELECT NULL, code, message, hint FROM _pgdyno.statement_findings(_pgdyno.get_sweep(p_sweep_id))
    UNION ALL
    SELECT * FROM _pgdyno.row_findings(p_sweep_id)
    UNION ALL
    SELECT name, finding.* FROM _pgdyno.subject, _pgdyno.spill_differs(subject) finding WHERE sweep_id = p_sweep_id
    UNION ALL
    SELECT subject, code, message, hint FROM _pgdyno.kept_warnings(p_sweep_id)
$$;

-- Whether a warning is about what will happen when the script runs, or about how it was measured.
CREATE FUNCTION _pgdyno.concern_of(p_code text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_code LIKE '%\_unchecked'
                  OR p_code IN ('subject_failed', 'concurrent_build', 'name_in_use', 'already_built', 'no_script',
                                'exclusion_constraint', 'no_concurrent_form', 'not_rehearsed', 'leftover_index',
                                'copy_differs', 'source_changed', 'extension_failed', 'may_rewrite', 'table_exists',
                                'fails', 'no_lock_timeout', 'keys_uncounted',
                                'statement_timeout', 'no_transaction', 'rows_differ', 'other_server', 'build_differs',
                                'incomplete_index', 'own_indexes', 'index_exists', 'index_needless', 'old_index_stays',
                                'memory_capped', 'lock_timeout', 'search_path', 'tool_version', 'empty_file')
                THEN 'real build' ELSE 'rehearsal' END
$$;
