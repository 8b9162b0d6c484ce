-- What the queries of a contest took. Columns are only ever appended.

-- Each candidate has the measurements of its definition, at the largest size that has any.
CREATE FUNCTION _pgdyno.query_rows(p_subject_id bigint)
RETURNS TABLE (candidate text, query text, search_settings jsonb, picked boolean, definition text,
               candidate_id bigint, lookup _pgdyno.lookup)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 20 AS $$
    SELECT own.label,
           coalesce(sweep.queries[greatest(1, (lookup).query)],
                    format('the %s nearest neighbours', _pgdyno.neighbours())),
           _pgdyno.search_as_json(tried, scan),
           (own.id = advised.id AND ((lookup).query > 0 OR (lookup).search_value = 0
                                     OR tried = advice.search AND scan.value IS NOT DISTINCT FROM
                                                                  (advice.iterative_scan).value)) IS TRUE,
           nullif(built.clause, ''), own.id, lookup
    FROM _pgdyno.sweep_of_subject(p_subject_id) sweep
    CROSS JOIN _pgdyno.answer_for(p_subject_id) advice
    CROSS JOIN _pgdyno.shown_candidate(advice.pick, advice.definition_id) advised
    CROSS JOIN (SELECT lookup, rank() OVER (PARTITION BY definition_id ORDER BY share DESC) AS place
                FROM unnest('{f,t}'::boolean[]) on_samples, _pgdyno.lookups(p_subject_id, on_samples) lookup) measured
    JOIN _pgdyno.definition built ON built.id = (lookup).definition_id
    CROSS JOIN _pgdyno.candidates_of(_pgdyno.full_series(p_subject_id), built.id) own
    CROSS JOIN _pgdyno.search_of(built, (lookup).search_value) tried
    CROSS JOIN _pgdyno.iterative_scan_of(lookup) scan
    WHERE place = 1
    ORDER BY own.id, (lookup).query, (lookup).iterative_scan, (lookup).search_value
$$;

CREATE OR REPLACE VIEW pgdyno.queries AS
SELECT sweep.name AS sweep, subject.name AS subject, timed.candidate, timed.query, timed.search_settings,
       (lookup).used_index, (lookup).median_ms, (lookup).recall, timed.picked, timed.definition,
       (lookup).buffers, (lookup).timed_out, (lookup).n, (lookup).table_rows, (lookup).share,
       (lookup).expected_recall, (lookup).low_recall, timed.candidate_id,
       CASE WHEN sweep.queries[1] IS NULL THEN 0 ELSE greatest(1, (lookup).query) END AS query_number,
       (lookup).rows_returned, (lookup).wal_bytes, (lookup).hot_share, (lookup).present_indexes
FROM _pgdyno.sweep
JOIN _pgdyno.subject ON subject.sweep_id = sweep.id
CROSS JOIN _pgdyno.query_rows(subject.id) timed
WHERE subject.chosen_by IN ('query_time', 'recall');
COMMENT ON VIEW pgdyno.queries IS
    'A row for each subject, candidate, query and search setting. With a share under 1, the figures are a sample''s.';
