-- What follows from the kind of a sweep's question. No later folder asks for the kind: it reads these columns, or
-- works on whatever statements and listed indexes there are.

CREATE FUNCTION _pgdyno.with_consequences(p_sweep _pgdyno.sweep) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
BEGIN
    p_sweep.has_twins := _pgdyno.needs_twins(p_sweep);
    p_sweep.needs_second_look := _pgdyno.is_rehearsal(p_sweep);
    p_sweep.reviews_samples := NOT _pgdyno.is_rebuild(p_sweep) AND NOT _pgdyno.is_contest(p_sweep);
    p_sweep.skips_failed_tables := _pgdyno.is_rebuild(p_sweep);
    p_sweep.needs_every_index := p_sweep.indexes_of IS NOT NULL;
    -- The next index may be one that keeps the server's settings.
    p_sweep.resets_settings := p_sweep.indexes_of IS NOT NULL;
    p_sweep.covers_collations := _pgdyno.is_whole_database(p_sweep) AND p_sweep.which <> 'invalid';
    -- A restore builds every index, and none concurrently.
    p_sweep.tells_of_restore := (p_sweep.which = 'all' AND NOT p_sweep.is_concurrent) IS TRUE;
    p_sweep.why_no_schedule := CASE WHEN p_sweep.is_migration THEN 'a migration runs in its own order'
                                    WHEN _pgdyno.is_contest(p_sweep) THEN 'it chooses one index'
                                    WHEN NOT _pgdyno.is_rehearsal(p_sweep) THEN 'its rows are generated' END;
    p_sweep.query_settings := CASE WHEN p_sweep.queries IS NULL THEN '{}'::text[] ELSE '{
        seq_page_cost, random_page_cost, max_parallel_workers_per_gather, jit, timezone, datestyle,
        default_text_search_config, pg_trgm.similarity_threshold, pg_trgm.word_similarity_threshold,
        pg_trgm.strict_word_similarity_threshold}' END;
    RETURN p_sweep;
END $$;

CREATE FUNCTION _pgdyno.note_consequences(p_sweep _pgdyno.sweep, p_subject_id bigint) RETURNS _pgdyno.subject
LANGUAGE sql AS $$
    UPDATE _pgdyno.subject
    SET chosen_by = CASE WHEN p_sweep.recall IS NOT NULL THEN 'recall'
                         WHEN p_sweep.queries IS NOT NULL THEN 'query_time'
                         WHEN _pgdyno.is_contest(p_sweep) THEN 'size'
                         ELSE 'build_time' END,
        replaces_index = coalesce((_pgdyno.get_build(build_id)).is_rebuild,
                                  num_nonnulls(p_sweep.index_name, p_sweep.indexes_of) > 0),
        runs_as_written = p_sweep.is_migration,
        -- These have too few trials to spend one on warming up, and their table has just been read.
        needs_warmup = NOT (_pgdyno.is_rebuild(p_sweep) OR p_sweep.recall IS NOT NULL OR _pgdyno.asks_briefly(p_sweep)),
        has_brief_census = _pgdyno.is_rebuild(p_sweep)
    WHERE id = p_subject_id
    RETURNING subject
$$;

-- A share serves tables of all sizes there, and one that is too small for it is no reason to refuse.
CREATE FUNCTION _pgdyno.has_many_tables(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sweep.is_migration OR _pgdyno.is_rebuild(p_sweep) $$;

-- Whether the sweep leaves it to pgdyno how much to build: with sample = auto, or on a user's table with no word on
-- the effort.
CREATE FUNCTION _pgdyno.asks_briefly(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT NOT _pgdyno.is_contest(p_sweep) AND NOT _pgdyno.is_rebuild(p_sweep)
       AND (_pgdyno.is_auto(p_sweep) OR _pgdyno.is_rehearsal(p_sweep)
                AND num_nonnulls(p_sweep.sample, p_sweep.budget, p_sweep.vary, p_sweep.rounds) = 0)
$$;
