-- What to distrust in a forecast, in words.

-- p_seen is what the model was fitted to. p_outgrowing_bytes is NULL unless the build will outgrow the
-- cache, and p_wanted is the workers that the server would ask for at that size.
CREATE OR REPLACE FUNCTION _pgdyno.caveat(p_server jsonb, p_subject _pgdyno.subject, p_seen _pgdyno.observation[], p_doublings float8, p_miss float8,
    p_rough_bytes boolean, p_spills boolean, p_wanted int, p_launched int, p_temp_bytes bigint, p_outgrowing_bytes float8) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(concat_ws(' ',
        CASE WHEN p_outgrowing_bytes IS NOT NULL
             THEN format('The table and its temp files (%s) will outgrow the cache (effective_cache_size is %s), which the measured rows did not: a slow disk can make it longer still.',
                         _pgdyno.size(p_outgrowing_bytes::numeric), _pgdyno.size(pg_size_bytes(_pgdyno.server_setting(p_server, 'effective_cache_size')))) END,
        CASE WHEN p_subject.method <> 'btree' AND p_doublings > 0.1 THEN format('The cost of a %s build is not modelled well, and its size need not be linear in the rows.', p_subject.method)
             WHEN p_rough_bytes THEN 'The measured indexes are too small, or their size is not linear in the rows, so the bytes are rough.' END,
        CASE WHEN m.sizes = 1 AND p_doublings > 0.1 THEN 'The sweep had a single size, so the model could not check itself; use sample.'
             WHEN abs(p_miss) > 0.15 THEN format('Fitted without its largest size, the model missed that by %s.', _pgdyno.percent(abs(exp(p_miss) - 1))) END,
        CASE WHEN p_spills AND m.spilled IS NOT TRUE THEN 'This build will spill and none of the measured ones did, so the cost of that is a guess.' END,
        CASE WHEN p_wanted <> model.workers AND p_subject.unsafe_function IS NULL
             THEN format('At this size the server asks for %s, and the time is for %s.', _pgdyno.plural(p_wanted, 'worker'), p_launched) END,
        CASE WHEN m.longest < 0.1 AND p_doublings > 1 THEN 'The measured builds took under a tenth of a second, too little to scale well.' END,
        CASE WHEN p_temp_bytes > 1024 * nullif(_pgdyno.read_quantity(temp_file_limit, 'kB'), -1) * (p_launched + 1)
             THEN 'Its temp files will pass temp_file_limit, and the build will then fail.' END), '')
    FROM (SELECT count(DISTINCT o.rows), bool_or(o.spilled), max(o.seconds) FROM unnest(p_seen) o) m (sizes, spilled, longest),
         (SELECT (p_seen[1]).*) model, coalesce(model.kind->>'temp_file_limit', _pgdyno.server_setting(p_server, 'temp_file_limit')) temp_file_limit
$$;
