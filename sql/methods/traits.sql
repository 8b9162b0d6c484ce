-- The traits of each index method. To add a method, add its name, and a branch with what sets it apart from an unknown
-- one. types.sql says what each trait means.

CREATE FUNCTION _pgdyno.known_methods() RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$ SELECT unnest('{btree, hash, gist, spgist, gin, brin, hnsw, ivfflat}'::text[]) $$;

CREATE FUNCTION _pgdyno.method_of_clause(p_clause text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(_pgdyno.method_in(p_clause), 'btree') $$;

CREATE FUNCTION _pgdyno.traits(p_method text) RETURNS _pgdyno.method
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    method _pgdyno.method;
BEGIN
    method.family := 'tree';
    method.is_known := true;
    method.options := '{}';
    method.serves_prefixes := false;
    method.always_sorts := false;
    method.gains_from_neighbours := false;
    method.workers_follow_heap := true;
    method.index_per_tuple_byte := 2;
    method.index_per_row := 8;
    method.temp_per_tuple_byte := 0;
    method.temp_per_row := 0;
    method.has_known_sort_memory := false;
    method.never_spills_untraced := false;
    method.has_untraced_files := false;
    method.trace_covers_build := true;
    method.rough_ns_per_index_byte := 100;
    method.drift := 0.15;
    method.error_per_doubling := 0.14;
    method.least_sample_seconds := 0.8;

    CASE p_method
    WHEN 'btree' THEN
        method.options := '{fillfactor, deduplicate_items}';
        method.family := 'sort';
        method.serves_prefixes := true;
        method.always_sorts := true;
        method.parallel_since := 110000;
        method.repeats := 'merged';
        method.longest_key_bytes := 2704; -- a third of a page
        method.index_per_tuple_byte := 1 / 0.9; -- its pages are filled to 90%
        method.index_per_row := 4 / 0.9;
        method.has_known_sort_memory := true;
        method.rough_ns_per_index_byte := 30;
        method.drift := 0.12;
        method.error_per_doubling := 0.07;
        method.least_sample_seconds := NULL;
    WHEN 'hash' THEN
        method.options := '{fillfactor}';
        method.family := 'sort';
        method.fixed_key_bytes := 8;
        method.repeats := 'chained';
        method.least_sample_seconds := NULL;
        method.has_known_sort_memory := true;
        method.rough_ns_per_index_byte := 30;
    WHEN 'gist' THEN
        method.options := '{fillfactor, buffering}';
        method.family := 'sort';
        method.has_untraced_files := true; -- a build that does not sort may buffer in a file
    WHEN 'spgist' THEN
        method.options := '{fillfactor}';
        method.never_spills_untraced := true;
    WHEN 'gin' THEN
        method.options := '{fastupdate}';
        method.family := 'inverted';
        method.parallel_since := 180000;
        method.repeats := 'inverted';
        method.gains_from_neighbours := true;
        method.index_per_tuple_byte := 3;
        method.index_per_row := 0;
        method.temp_per_tuple_byte := 2;
        method.rough_ns_per_index_byte := 30;
    WHEN 'brin' THEN
        method.options := '{pages_per_range, autosummarize}';
        method.family := 'summary';
        method.parallel_since := 170000;
        method.least_sample_seconds := 0.3;
        method.index_per_tuple_byte := 0;
        method.index_per_row := 0;
        method.never_spills_untraced := true;
    WHEN 'hnsw' THEN
        method.options := '{m, ef_construction}';
        method.search_setting := 'hnsw.ef_search';
        method.iterative_scans := '{strict_order, relaxed_order}';
        method.family := 'graph';
        method.parallel_since_pgvector := '{0,6}';
        method.workers_follow_heap := false;
        method.never_spills_untraced := true;
        method.rough_ns_per_index_byte := 1500;
        method.least_sample_seconds := 1.5;
    WHEN 'ivfflat' THEN
        method.options := '{lists}';
        method.search_setting := 'ivfflat.probes';
        method.iterative_scans := '{relaxed_order}';
        method.family := 'clusters';
        method.parallel_since_pgvector := '{0,5}';
        method.trace_covers_build := false;
        method.least_sample_seconds := 1.5;
        method.rough_ns_per_index_byte := 30;
    ELSE
        method.is_known := false;
        method.error_per_doubling := 0.3;
    END CASE;

    -- A sort's file has each tuple with its length.
    IF method.family IN ('sort', 'clusters') THEN
        method.temp_per_tuple_byte := 1;
        method.temp_per_row := 4;
    END IF;
    RETURN method;
END $$;

CREATE FUNCTION _pgdyno.family_of(p_definition _pgdyno.definition) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT (_pgdyno.traits(p_definition.method)).family $$;
