-- The arguments that make a sweep a contest, and the checks of them that need no server.

CREATE FUNCTION _pgdyno.known_options() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT unnest((_pgdyno.traits(_pgdyno.known_methods())).options)) $$;

-- Moves the options of the index out of vary, which then has only settings.
CREATE FUNCTION _pgdyno.with_options_apart(p_sweep _pgdyno.sweep) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    given  text;
    option text;
    listed jsonb;
BEGIN
    FOR given, option, listed IN
        SELECT key, lower(btrim(key)), _pgdyno.listed_values('vary', key, value) FROM jsonb_each(p_sweep.vary)
        WHERE lower(btrim(key)) = ANY (_pgdyno.known_options())
    LOOP
        p_sweep.vary := nullif(p_sweep.vary - given, '{}');
        p_sweep.varied_options := ARRAY(
            SELECT each FROM unnest(p_sweep.varied_options || ARRAY(
                SELECT ROW(option, lower(btrim(value)))::_pgdyno.setting FROM jsonb_array_elements_text(listed)))
                WITH ORDINALITY all_given (name, value, place), CAST(ROW(name, value) AS _pgdyno.setting) each
            GROUP BY each ORDER BY min(place));
    END LOOP;
    PERFORM _pgdyno.refuse(format('%s is an option of the index, and no setting', name),
                           format('Write WITH (%1$s = ...) in the definition, or use --vary %1$s=...', name))
    FROM jsonb_object_keys(p_sweep.settings) key, lower(btrim(key)) name WHERE name = ANY (_pgdyno.known_options());
    PERFORM _pgdyno.refuse(format('"%s" is no setting and no option', key), format('Did you mean %s?', meant))
    FROM jsonb_object_keys(p_sweep.vary) key, _pgdyno.nearest(lower(btrim(key)), _pgdyno.known_options(), 2) meant
    WHERE meant IS NOT NULL;
    RETURN p_sweep;
END $$;

CREATE FUNCTION _pgdyno.one_value_hint(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('Give one value for all queries, with --settings %s=..., and start a sweep for each.', p_name)
$$;

-- What to write instead of varying a setting that bears only on queries; NULL for any other.
CREATE FUNCTION _pgdyno.query_setting_hint(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN EXISTS (SELECT FROM _pgdyno.known_methods() method, _pgdyno.traits(method)
                     WHERE p_name IN (search_setting, split_part(search_setting, '.', 2)))
            THEN 'Leave it out. With --recall, pgdyno tries its values on each index and says which to use.'
        WHEN p_name ~ '^(enable_|jit)|_cost$|^max_parallel_workers_per_gather$'
            THEN _pgdyno.one_value_hint(p_name)
    END
$$;

-- Any other sweep goes on, with the warning of risks.sql.
CREATE FUNCTION _pgdyno.refuse_query_settings(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s is a setting of queries, and changes no build', name), hint)
    FROM jsonb_object_keys(p_sweep.vary) key, lower(btrim(key)) name, _pgdyno.query_setting_hint(name) hint
    WHERE hint IS NOT NULL
      AND (_pgdyno.is_contest(p_sweep) OR name IN ('ef_search', 'probes')
           OR NOT p_sweep.is_migration AND split_part(name, '.', 1) = _pgdyno.method_in((_pgdyno.read_ddl(
                  coalesce(p_sweep.ddl, _pgdyno.ddl_of_definition(p_sweep.definition)))).clause))
$$;

-- The candidates of a definition share their query times, and a recall sets the search setting itself.
CREATE FUNCTION _pgdyno.refuse_untimed_settings(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s bears on the queries too, and they are not timed for each of its values', name),
                          _pgdyno.one_value_hint(name))
    FROM jsonb_each(p_sweep.vary), lower(btrim(key)) name
    WHERE jsonb_array_length(_pgdyno.listed_values('vary', name, value)) > 1
      AND (p_sweep.recall IS NOT NULL AND name = 'work_mem'
           OR p_sweep.queries IS NOT NULL
              AND name ~ '^(work_mem|hash_mem_multiplier|max_parallel_workers)$|^(effective|min_parallel)_');

    SELECT _pgdyno.refuse(format('%s is in settings, but a recall is measured at each of its values', name),
                          _pgdyno.query_setting_hint(name))
    FROM jsonb_object_keys(p_sweep.settings) key, lower(btrim(key)) name,
         _pgdyno.known_methods() method, _pgdyno.traits(method)
    WHERE p_sweep.recall IS NOT NULL AND name IN (search_setting, method || '.iterative_scan')
$$;

CREATE FUNCTION _pgdyno.checked_contest(p_sweep _pgdyno.sweep) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
BEGIN
    p_sweep := _pgdyno.with_options_apart(p_sweep);
    PERFORM _pgdyno.refuse_query_settings(p_sweep);
    IF NOT _pgdyno.is_contest(p_sweep) THEN
        RETURN p_sweep;
    ELSIF p_sweep.is_migration OR p_sweep.indexes_of IS NOT NULL THEN
        PERFORM _pgdyno.refuse(
            'alternatives, queries, recall and options in vary are for one index, and this sweep has several',
            'Name one, with --index or with a single CREATE INDEX in --ddl.');
    ELSIF NOT (p_sweep.recall > 0 AND p_sweep.recall <= 1) THEN
        PERFORM _pgdyno.refuse(format('recall is %s, which is out of range', p_sweep.recall),
                               'Give a share above 0 and up to 1, such as 0.95.');
    ELSIF p_sweep.recall IS NOT NULL AND cardinality(p_sweep.queries) > 1 THEN
        PERFORM _pgdyno.refuse('a recall is measured on one query, and this sweep has several',
                               'Start a sweep for each.');
    ELSIF array_position(p_sweep.alternatives || p_sweep.queries, NULL) IS NOT NULL THEN
        PERFORM _pgdyno.refuse('alternatives or queries has a NULL', 'Leave it out.');
    END IF;
    PERFORM _pgdyno.refuse_untimed_settings(p_sweep);
    PERFORM _pgdyno.check_count('the number of queries', cardinality(p_sweep.queries), _pgdyno.limit_on('queries')),
            _pgdyno.check_count('the number of alternatives', cardinality(p_sweep.alternatives),
                                _pgdyno.limit_on('definitions'));
    PERFORM _pgdyno.check_query(number, query) FROM unnest(p_sweep.queries) WITH ORDINALITY given (query, number);
    -- All are built in one way, or their times would not compare.
    SELECT p_sweep.is_concurrent OR bool_or((_pgdyno.read_alternative(alternative)).is_concurrent) IS TRUE
    INTO p_sweep.is_concurrent FROM unnest(p_sweep.alternatives) alternative;
    RETURN p_sweep;
END $$;
