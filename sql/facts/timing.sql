-- The twins in which a migration's statements or a contest's queries are timed.

CREATE FUNCTION _pgdyno.new_scratch_name() RETURNS text
LANGUAGE sql AS $$ SELECT 't_' || left(md5(gen_random_uuid()::text), 12) $$;

CREATE FUNCTION _pgdyno.is_timing(p_sweep_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _pgdyno.timing_twin WHERE sweep_id = p_sweep_id AND rounds < last_round);
END $$;

-- A dataset, and any others in its twin.
CREATE FUNCTION _pgdyno.datasets_with(p_dataset_id bigint) RETURNS SETOF _pgdyno.dataset
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.dataset
    WHERE id = p_dataset_id OR timing_twin_id = (SELECT timing_twin_id FROM _pgdyno.dataset WHERE id = p_dataset_id)
    ORDER BY id
$$;

CREATE FUNCTION _pgdyno.timed_reach(p_sweep_id bigint) RETURNS SETOF _pgdyno.reach
LANGUAGE sql STABLE AS $$
    SELECT reach.* FROM _pgdyno.reach LEFT JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep_id AND (position IS NULL OR needs_timing OR was_drawn_for)
$$;

CREATE FUNCTION _pgdyno.has_subject(p_source_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.subject WHERE source_id = p_source_id) $$;

CREATE FUNCTION _pgdyno.has_queries(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.query WHERE sweep_id = p_sweep_id) $$;

CREATE FUNCTION _pgdyno.is_write(p_query _pgdyno.query) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_query.command <> 'SELECT' $$;

-- A rewrite copies what is in TOAST too, so filler must have those bytes.
CREATE FUNCTION _pgdyno.keeps_toast(p_source _pgdyno.source) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_source.drawing IS NOT NULL AND EXISTS (
        SELECT FROM _pgdyno.timed_reach(p_source.sweep_id)
        WHERE table_name = p_source.table_name AND role = 'rewritten')
$$;

CREATE FUNCTION _pgdyno.column_names(p_source_id bigint, p_positions int[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(name ORDER BY ordinality)
    FROM unnest(p_positions) WITH ORDINALITY listed (position) JOIN _pgdyno.source_column USING (position)
    WHERE source_id = p_source_id HAVING count(*) = cardinality(p_positions)
$$;

-- The links between the tables that are loaded, by columns that the source has.
CREATE FUNCTION _pgdyno.timed_links(p_sweep_id bigint)
RETURNS TABLE (child _pgdyno.source, child_columns text[], parent _pgdyno.source, parent_columns text[],
               is_to_key boolean)
LANGUAGE sql STABLE AS $$
    SELECT child_source, child_names, parent_source, parent_names, is_to_key
    FROM (SELECT DISTINCT child, child_columns, parent, parent_columns, is_to_key FROM _pgdyno.link
          WHERE sweep_id = p_sweep_id
            AND (position IS NULL OR position IN (SELECT position FROM _pgdyno.timed_reach(p_sweep_id)))) link
    JOIN _pgdyno.source child_source ON child_source.table_name = link.child
    JOIN _pgdyno.source parent_source ON parent_source.table_name = link.parent,
         _pgdyno.column_names(child_source.id, link.child_columns) child_names,
         _pgdyno.column_names(parent_source.id, link.parent_columns) parent_names
    WHERE child_source.sweep_id = p_sweep_id AND child_source.drawing IS NOT NULL AND child_names IS NOT NULL
      AND parent_source.sweep_id = p_sweep_id AND parent_source.drawing IS NOT NULL AND parent_names IS NOT NULL
    ORDER BY child_source.id, parent_source.id, child_names
$$;

-- Those of the real server with which statements are timed.
CREATE FUNCTION _pgdyno.timing_settings() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{maintenance_work_mem, work_mem, hash_mem_multiplier, effective_cache_size, seq_page_cost, random_page_cost,
             max_parallel_maintenance_workers, max_parallel_workers_per_gather, min_parallel_table_scan_size,
             parallel_setup_cost, default_text_search_config}'::text[]
$$;

CREATE FUNCTION _pgdyno.has_safe_form(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.safe_step
                   WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position)
$$;

-- The forms of a migration that are timed: the file's and, if it has one, the safe form.
CREATE FUNCTION _pgdyno.forms_to_time(p_sweep_id bigint) RETURNS int
LANGUAGE sql STABLE AS $$ SELECT 1 + EXISTS (SELECT FROM _pgdyno.safe_step WHERE sweep_id = p_sweep_id)::int $$;

CREATE FUNCTION _pgdyno.times_safe_form_next(p_twin _pgdyno.timing_twin) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT p_twin.rounds % _pgdyno.forms_to_time(p_twin.sweep_id) = 1 $$;
