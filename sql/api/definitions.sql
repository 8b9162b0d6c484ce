-- The definitions of a contest, side by side.

-- After "confirm", those that were no finalists keep the figures of the samples, and are no longer judged.
CREATE FUNCTION pgdyno.definitions(sweep text)
RETURNS TABLE (subject text, candidate text, definition text, method text, is_unique boolean,
               index_bytes bigint, seconds float8, query_ms float8, recall float8, search_settings jsonb,
               serves boolean, is_unbeaten boolean, picked boolean, is_forecast boolean, problem text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 5 AS $$
    SELECT asked.name, shown.label, nullif(rival.clause, ''), rival.method, rival.is_unique,
           (advice).index_bytes, (advice).seconds,
           coalesce((search).median_ms, total_ms), (search).expected_recall,
           _pgdyno.search_as_json(_pgdyno.search_of(rival, (search).search_value), _pgdyno.iterative_scan_of(search)),
           (serves AND decides) IS TRUE, (is_unbeaten AND decides) IS TRUE, (is_picked AND decides) IS TRUE,
           on_samples, CASE WHEN on_samples IS NULL AND _pgdyno.has_failed(shown) THEN shown.reason END
    FROM _pgdyno.sweep_named(sweep) named
    JOIN _pgdyno.subject asked ON asked.sweep_id = named.id
    JOIN _pgdyno.definition rival ON rival.subject_id = asked.id AND rival.label IS NOT NULL
    LEFT JOIN (
        SELECT DISTINCT ON ((definition).id) candidate.*, _pgdyno.total_ms(candidate), on_samples,
               on_samples = rests AS decides
        FROM _pgdyno.subject, _pgdyno.rests_on_samples(subject.id) rests,
             LATERAL (SELECT rests UNION SELECT _pgdyno.is_sampled(subject.id)) stages (on_samples),
             _pgdyno.judged_indexes(subject.id, on_samples) candidate
        WHERE sweep_id = (SELECT id FROM _pgdyno.sweep_named(sweep)) AND chosen_by <> 'build_time'
        ORDER BY (definition).id, on_samples) judged ON (judged.definition).id = rival.id
    CROSS JOIN _pgdyno.shown_candidate((advice).pick, rival.id) shown
    ORDER BY rival.id
$$;
COMMENT ON FUNCTION pgdyno.definitions IS
    'A row for each definition that competes: its size, its build time, its query time or recall, and how it fared.';
