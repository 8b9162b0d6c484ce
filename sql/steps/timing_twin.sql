-- The steps that fill a twin for a migration or for queries: twin, load for each piece of each table, and complete.
-- Its indexes, constraints and triggers come last, so that they neither slow the rows nor act on them.

CREATE FUNCTION _pgdyno.contents_for_timing(p_sweep_id bigint, p_part text) RETURNS _pgdyno.twin_contents
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT _pgdyno.copy_request(table_name, _pgdyno.columns_of(id), p_keeps_virtual => true)
                 FROM _pgdyno.source WHERE sweep_id = p_sweep_id AND drawing IS NOT NULL),
           true, true, false, _pgdyno.has_queries(p_sweep_id), p_part,
           ARRAY(SELECT jsonb_build_object('child', (child).table_name, 'parent', (parent).table_name,
                                           'columns', child_columns)
                 FROM _pgdyno.timed_links(p_sweep_id)),
           ARRAY(SELECT table_name FROM _pgdyno.timed_reach(p_sweep_id) WHERE role = 'materialized view')
$$;

CREATE FUNCTION _pgdyno.members_of(p_twin_id bigint) RETURNS _pgdyno.twin_member[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT ROW(_pgdyno.built_table(dataset), pieces,
                            _pgdyno.original_of(_pgdyno.get_sweep(sweep_id), dataset))::_pgdyno.twin_member
                 FROM _pgdyno.dataset WHERE timing_twin_id = p_twin_id ORDER BY id)
$$;

-- Each key takes a page of the index and one of the table from the source's buffers, unless its neighbour has.
CREATE FUNCTION _pgdyno.link_orders(p_sweep _pgdyno.sweep, p_twin_id bigint) RETURNS SETOF _pgdyno.link_order
LANGUAGE sql STABLE AS $$
    SELECT member.place::int,
           format('SELECT json_agg(own)::text FROM (SELECT own, (row_number() OVER (ORDER BY own) - 1) / %s AS batch'
                  ' FROM (SELECT DISTINCT %s FROM %s child WHERE num_nulls(%s) = 0 AND NOT EXISTS ('
                  'SELECT FROM %s parent WHERE (%s) = (%s))) own) numbered GROUP BY batch',
                  batch, keys.as_parents, _pgdyno.source_rows(child), keys.of_child, _pgdyno.source_rows(parent),
                  keys.of_parent, keys.of_child),
           format('(%s) IN (SELECT * FROM json_to_recordset(%s) wanted (%s))', keys.bare, chr(1), keys.typed),
           CASE WHEN drawn_from IS NULL THEN _pgdyno.paced_seconds(
               p_sweep, 2 * batch * 8192, (_pgdyno.whole_dataset((parent).id)).heap_bytes) END,
           _pgdyno.body_of('_pgdyno.is_in_use')
    FROM (SELECT 2000 AS batch) constants, _pgdyno.timed_links(p_sweep.id)
    JOIN (SELECT source_id, drawn_from, row_number() OVER (ORDER BY id) - 1 AS place
          FROM _pgdyno.dataset WHERE timing_twin_id = p_twin_id) member ON source_id = (parent).id,
    LATERAL (SELECT string_agg(format('child.%I', own), ', ') AS of_child,
                    string_agg(format('child.%I::%s AS %I', own, _pgdyno.of_any_length(type), other), ', ')
                        AS as_parents,
                    string_agg(format('parent.%I', other), ', ') AS of_parent,
                    string_agg(quote_ident(other), ', ') AS bare,
                    string_agg(format('%I %s', other, type), ', ') AS typed
             FROM unnest(child_columns, parent_columns) pair (own, other)
             JOIN _pgdyno.source_column ON source_column.source_id = (parent).id AND name = other) keys
    WHERE is_to_key AND NOT _pgdyno.has_subject((parent).id)
$$;

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.completion_order_for(p_job_id bigint) RETURNS _pgdyno.completion_order
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.members_of(twin.id),
           ARRAY(SELECT _pgdyno.link_orders(sweep, twin.id)),
           _pgdyno.twin_order_for(sweep, _pgdyno.real_server(sweep.id), _pgdyno.target_server(sweep.id), contents),
           _pgdyno.address_of_rows(sweep),
           -- From version 16 on, COPY leaves up to 64 empty pages, in which a sample could grow unseen.
           twin.share < 1 AND (_pgdyno.target_server(sweep.id)).version_num >= 160000
               AND EXISTS (SELECT FROM _pgdyno.timed_reach(sweep.id) WHERE role = 'written'),
           concat_ws('; ', format('SELECT set_config(''search_path'', %L, false)', 'pg_catalog, ' || sweep.search_path),
               (SELECT string_agg(format('%s; ANALYZE %s', _pgdyno.call_of(
                           '_pgdyno.advance_sequences', jsonb_build_object('table', table_name)), table_name), '; ')
                FROM _pgdyno.source WHERE sweep_id = sweep.id AND drawing IS NOT NULL),
               (SELECT string_agg(format('DO %L',
                                         format('BEGIN IF to_regclass(%L) IS NOT NULL THEN ANALYZE %s; END IF; END',
                                                         name, name)), '; ')
                FROM unnest(contents.refreshed) name))
    FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = step.sweep_id, _pgdyno.timing_twin_of(step) twin,
         _pgdyno.contents_for_timing(sweep.id, 'rest') contents
    WHERE job_id = p_job_id
$$;

-- An index or a constraint that the twin lacks would make its statements seem quicker.
CREATE FUNCTION _pgdyno.why_twin_is_incomplete(p_sweep_id bigint, p_missing _pgdyno.missing_object[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('the copy of %s could not be given the %s %s (SQLSTATE %s)', source.table_name, kind, lacked.name,
                  code)
    FROM unnest(p_missing) lacked
    JOIN _pgdyno.relation ON relation.name = lacked.table_name JOIN _pgdyno.source ON source.id = source_id
    WHERE sweep_id = p_sweep_id AND drawing IS NOT NULL AND code <> ''
      AND kind IN ('index', 'table constraint', 'trigger')
      -- A sample that is built on lacks some of the rows that others point to.
      AND NOT (code = '23503' AND _pgdyno.has_queries(p_sweep_id))
      AND (code LIKE '23%' OR EXISTS (
              SELECT FROM _pgdyno.timed_reach(p_sweep_id) reach
              WHERE reach.table_name = source.table_name
                AND (role = 'written' OR (role = 'rewritten' OR reach.position IS NULL) AND kind <> 'trigger')))
    LIMIT 1
$$;

CREATE FUNCTION _pgdyno.finish_completion(p_job_id bigint, p_report _pgdyno.completion_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    twin    _pgdyno.timing_twin := _pgdyno.timing_twin_of(step);
    first   _pgdyno.dataset := _pgdyno.dataset_of(step);
    why_not text;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF p_report.measures IS NULL THEN
        PERFORM _pgdyno.unload(CASE WHEN p_report.lacks_origin THEN first.drawn_from ELSE first.id END);
    ELSE
        SELECT coalesce(_pgdyno.why_twin_is_incomplete(step.sweep_id, p_report.missing), min(format(
                   'the copy of %s got %s where about %s were expected', source.table_name,
                   _pgdyno.plural((p_report.measures[ordinality]).rows, 'row'), member.rows))
               FILTER (WHERE drawing <> 'referenced' AND member.rows > 1000
                         AND (p_report.measures[ordinality]).rows < member.rows / 10))
        INTO why_not
        FROM _pgdyno.datasets_with(first.id) WITH ORDINALITY member JOIN _pgdyno.source ON source.id = source_id;
        UPDATE _pgdyno.dataset
        SET ready = true, rewrites = 0, rows = measured.rows, heap_bytes = measured.heap_bytes,
            toast_bytes = measured.toast_bytes
        FROM _pgdyno.datasets_with(first.id) WITH ORDINALITY member
        JOIN unnest(p_report.measures) WITH ORDINALITY measured USING (ordinality)
        WHERE dataset.id = member.id;
        UPDATE _pgdyno.timing_twin SET is_complete = true WHERE id = twin.id;
        PERFORM CASE WHEN step.series_id IS NULL THEN _pgdyno.give_up_timing(step.sweep_id, 0, why_not)
                     ELSE _pgdyno.warn(step.sweep_id, NULL, 'twin_differs',
                                       format('The queries ran on other tables than yours: %s.', why_not),
                                       'Rehearse again at a quieter time, or on a clone.') END
        WHERE why_not IS NOT NULL;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
