-- Searches for a vector's nearest neighbours, and the options to try for them.

-- Recall is the share of so many exact neighbours that a search finds.
CREATE FUNCTION _pgdyno.neighbours() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 10 $$;

-- The vectors that are held out of the index, to serve as the queries.
CREATE FUNCTION _pgdyno.enough_held_rows() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 500 $$;

-- A sample gets more, since the error of its recall grows on the way to the full size.
CREATE FUNCTION _pgdyno.most_held_rows(p_on_sample boolean) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.enough_held_rows() * CASE WHEN p_on_sample THEN 3 ELSE 1 END $$;

-- With a query of the user's, each costs an exact search by that query.
CREATE FUNCTION _pgdyno.held_rows_for_a_query() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 200 $$;

-- Of few vectors, no more than this share is held out.
CREATE FUNCTION _pgdyno.most_held_share() RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT 0.1 $$;

-- NULLs for a class that recall is not measured for.
CREATE FUNCTION _pgdyno.vector_class(p_operator_class text, OUT type text, OUT operator text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT parts[1], operator
    FROM regexp_match(p_operator_class, '^(vector|halfvec)_(\w+)_ops$') parts
    JOIN (VALUES ('l2', '<->'), ('ip', '<#>'), ('cosine', '<=>'), ('l1', '<+>')) known (distance, operator)
        ON distance = parts[2]
$$;

CREATE FUNCTION _pgdyno.is_approximate(p_definition _pgdyno.definition) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_pgdyno.traits(p_definition.method)).search_setting IS NOT NULL $$;

-- The one whose distances count.
CREATE FUNCTION _pgdyno.first_vector_definition(p_subject_id bigint) RETURNS _pgdyno.definition
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.definition WHERE subject_id = p_subject_id AND _pgdyno.is_approximate(definition)
    ORDER BY id LIMIT 1
$$;

CREATE FUNCTION _pgdyno.present_vector_indexes(p_subject_id bigint) RETURNS SETOF _pgdyno.present_index
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.present_index
    WHERE source_id = (_pgdyno.get_subject(p_subject_id)).source_id
      AND (_pgdyno.traits(_pgdyno.method_in(clause))).search_setting IS NOT NULL
    ORDER BY name
$$;

-- With a definition that is no vector index, a query is still searched for in one that the table has today.
CREATE FUNCTION _pgdyno.searched_definition(p_definition _pgdyno.definition) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$
DECLARE
    present text;
BEGIN
    IF NOT _pgdyno.is_approximate(p_definition) THEN
        present := (SELECT clause FROM _pgdyno.present_vector_indexes(p_definition.subject_id) LIMIT 1);
    END IF;
    p_definition.method := coalesce(_pgdyno.method_in(present), p_definition.method);
    p_definition.clause := coalesce(present, p_definition.clause);
    RETURN p_definition;
END $$;

CREATE FUNCTION _pgdyno.iterative_setting(p_definition _pgdyno.definition) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT p_definition.method || '.iterative_scan' $$;

-- Each about a quarter more than the last or, where the choice is made, an eighth. A graph gives no more rows than
-- its setting, and clusters run out.
CREATE FUNCTION _pgdyno.search_values(p_definition _pgdyno.definition, p_decides boolean) RETURNS int[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT least(value, _pgdyno.clusters_of(p_definition))
        FROM unnest('{1,2,3,4,5,6,8,10,12,15,20,25,32,40,50,64,80,100,128,160,200,256,320,400,500,640,800,1000}'
                    || CASE WHEN p_decides THEN '{7,9,11,13,17,22,28,36,45,57,72,90,114,144,180}'::int[] END) value
        WHERE value >= _pgdyno.neighbours() OR _pgdyno.family_of(p_definition) = 'clusters' ORDER BY 1)
$$;

-- pgvector's own value of the search setting.
CREATE FUNCTION _pgdyno.default_search_value(p_definition _pgdyno.definition) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE _pgdyno.family_of(p_definition) WHEN 'graph' THEN 40 ELSE 1 END $$;

-- For a sweep that asks for a recall and varies nothing: graphs from sparse to dense, or three numbers of clusters.
-- Searches are quickest with some times the root of the rows, but k-means takes time and memory by their square.
CREATE FUNCTION _pgdyno.options_to_try(p_method _pgdyno.method, p_rows float8)
RETURNS TABLE (options _pgdyno.setting[]) LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[('m', m::text), ('ef_construction', ef::text)]::_pgdyno.setting[]
    FROM (VALUES (8, 128), (12, 128), (16, 64), (16, 128), (32, 128)) graphs (m, ef) WHERE p_method.family = 'graph'
    UNION ALL
    SELECT ARRAY[('lists', (most_lists / part)::int::text)]::_pgdyno.setting[]
    FROM power(2, round(_pgdyno.log2(greatest(16, p_rows)) / 2)) root,
         least(4 * root, greatest(4096, 2 * root), 32768) most_lists, unnest('{4,2,1}'::int[]) part
    WHERE p_method.family = 'clusters'
$$;

-- With each doubling of the rows, the share of neighbours that a search misses is raised to some power. This is what
-- is known of it before any sample, from the sets in docs/benchmarks.md. More rows to a cluster make a search surer.
-- A graph's misses may grow slowly over small samples, but do not keep to that.
CREATE FUNCTION _pgdyno.usual_miss_power(p_family text) RETURNS _pgdyno.miss_power
LANGUAGE sql IMMUTABLE AS $$
    SELECT usual, spread, lowest, highest, margin
    FROM (VALUES ('graph', 0.91, 0.04, 0.82, 0.92, 0.985), ('clusters', 1.055, 0.02, 0.95, 1.08, 0.95))
        known (family, usual, spread, lowest, highest, margin)
    WHERE family = p_family
$$;

-- A graph with few links loses its way among more rows sooner than its samples show, so its power is multiplied by a
-- further margin. That is 0.95 at m = 8, and 1 for other indexes. On the products of docs/benchmarks.md, m = 8 with
-- ef_construction = 64 found 0.968 on an eighth and 0.862 on all rows.
CREATE FUNCTION _pgdyno.sparse_margin(p_definition _pgdyno.definition) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(1, coalesce(_pgdyno.option_of(p_definition, 'm'), _pgdyno.default_m()) / ample_m) ^ steepness
    FROM (VALUES (12.0::float8, 0.12)) constants (ample_m, steepness)
$$;

-- One neighbour of all that are searched for. A sample on which none was missed promises no better.
CREATE FUNCTION _pgdyno.least_miss(p_held_rows float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 1 / (greatest(1, p_held_rows) * _pgdyno.neighbours()) $$;

-- The vectors that a sample's index needs. With fewer a search sees most of a graph, or the centres are nearly the
-- rows, and so it is nearly exact.
CREATE FUNCTION _pgdyno.telling_rows(p_definition _pgdyno.definition) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(10 * _pgdyno.clusters_of(p_definition), 2500) $$;

-- The power to which, at worst, a sample of fewer than telling_rows() raises the share of misses; else 1.
CREATE FUNCTION _pgdyno.optimism(p_definition _pgdyno.definition, p_rows float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 + greatest(0, _pgdyno.telling_rows(p_definition) / greatest(1, p_rows) - 1) / 4
$$;
