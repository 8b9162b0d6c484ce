-- What the search for bad rows has found, in words.

-- '3 rows of public.orders have NULL in region'
CREATE FUNCTION _pgdyno.bad_rows_in_words(p_check _pgdyno.row_check) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT format('%s%s row%s of %s %s', CASE WHEN p_check.is_lower_bound THEN 'at least ' END,
                  _pgdyno.grouped(p_check.bad_rows), CASE WHEN p_check.bad_rows > 1 THEN 's' END,
                  (p_check.searched).name,
                  format(CASE p_check.kind WHEN 'null' THEN 'would have NULL in %s'
                                           WHEN 'duplicate' THEN 'would repeat a key of %s'
                                           WHEN 'orphan' THEN 'would point to no row by %s'
                                           WHEN 'long key' THEN 'would be too long for %s'
                                           WHEN 'maybe long key' THEN 'may be too long for %s'
                                           ELSE 'would fail %s' END, p_check.rule))
$$;

CREATE FUNCTION _pgdyno.way_to_bad_rows(p_check _pgdyno.row_check) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$ SELECT E'Mend those first. This finds them:\n' || p_check.finder $$;

-- Whether all rows are built on or migrated, and so meet the check's rule anyway.
CREATE FUNCTION _pgdyno.is_met_by_all_rows(p_check _pgdyno.row_check) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
               SELECT FROM _pgdyno.subject LEFT JOIN _pgdyno.build ON build.id = build_id,
                           _pgdyno.full_series(subject.id) series
               WHERE subject.sweep_id = p_check.sweep_id
                 AND (subject.name = p_check.subject OR p_check.rule = 'the index ' || quote_ident(build.index_name))
                 AND (NOT _pgdyno.is_sampled(subject.id) OR series.state = 'failed' OR _pgdyno.has_times(series.id)))
        OR EXISTS (SELECT FROM _pgdyno.statement JOIN _pgdyno.timing_twin USING (sweep_id)
                   WHERE sweep_id = p_check.sweep_id AND position = p_check.position AND was_drawn_for AND share = 1
                     AND (NOT is_only_tried OR rounds = 0 AND needs_timing))
        OR EXISTS (SELECT FROM _pgdyno.timing JOIN _pgdyno.timing_twin ON timing_twin.id = timing_twin_id
                   WHERE sweep_id = p_check.sweep_id AND position = p_check.position AND timing.least_share = 1
                     AND p_check.rule = 'errors of the statement')
$$;

-- The checks that count: where definitions compete, those of the one to build.
CREATE FUNCTION _pgdyno.telling_checks(p_sweep_id bigint) RETURNS SETOF _pgdyno.row_check
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.row_check
    WHERE sweep_id = p_sweep_id AND (problem IS NOT NULL OR bad_rows > 0)
      AND (problem IS NULL AND kind <> 'maybe long key' OR NOT _pgdyno.is_met_by_all_rows(row_check))
      AND NOT EXISTS (SELECT FROM _pgdyno.statement
                      WHERE sweep_id = p_sweep_id AND position = row_check.position AND (is_ignored OR state = 'fails'))
      AND (definition_id IS NULL OR definition_id IN (
          SELECT (_pgdyno.advised_definition(own)).id FROM _pgdyno.subject own WHERE sweep_id = p_sweep_id))
    ORDER BY id
$$;

CREATE FUNCTION _pgdyno.unchecked_in_words(p_check _pgdyno.row_check) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('The rows of %s could not be checked for %s%s, since %s.', (p_check.searched).name,
                  CASE p_check.kind WHEN 'null' THEN 'NULLs in ' WHEN 'duplicate' THEN 'duplicates in '
                                    WHEN 'long key' THEN 'the length of ' WHEN 'maybe long key' THEN 'the length of '
                                    ELSE '' END || p_check.rule,
                  ' (' || _pgdyno.place_at(p_check.sweep_id, p_check.position) || ')', p_check.problem)
$$;
