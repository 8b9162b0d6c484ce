-- Searches for a vector's nearest neighbours, and the options to try for them.

-- Recall is the share of so many exact neighbours that a search finds.
CREATE FUNCTION _pgdyno.neighbours() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 10 $$;

-- NULLs for a class that recall is not measured for.
CREATE FUNCTION _pgdyno.vector_class(p_operator_class text, OUT type text, OUT operator text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT parts[1], operator
    FROM regexp_match(p_operator_class, '^(vector|halfvec)_(\w+)_ops$') parts
    JOIN (VALUES ('l2', '<->'), ('ip', '<#>'), ('cosine', '<=>'), ('l1', '<+>')) known (distance, operator)
        ON distance = parts[2]
$$;

-- Each about a quarter more than the last. A graph gives no more rows than its setting, and clusters run out.
CREATE FUNCTION _pgdyno.search_values(p_definition _pgdyno.definition) RETURNS int[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT least(value, _pgdyno.clusters_of(p_definition))
        FROM unnest('{1,2,3,4,5,6,8,10,12,15,20,25,32,40,50,64,80,100,128,160,200,256,320,400,500,640,800,1000}'::int[])
            value
        WHERE value >= _pgdyno.neighbours() OR _pgdyno.family_of(p_definition) = 'clusters' ORDER BY 1)
$$;

-- For a sweep that asks for a recall and varies nothing: graphs from sparse to dense, or numbers of clusters around
-- the root of the rows.
CREATE FUNCTION _pgdyno.options_to_try(p_method _pgdyno.method, p_rows float8)
RETURNS TABLE (options _pgdyno.setting[]) LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[('m', m::text), ('ef_construction', ef::text)]::_pgdyno.setting[]
    FROM (VALUES (8, 64), (16, 64), (16, 128), (32, 128)) graphs (m, ef) WHERE p_method.family = 'graph'
    UNION ALL
    SELECT ARRAY[('lists', lists::text)]::_pgdyno.setting[]
    FROM generate_series(-1, 1) step, least(32768, 2 ^ (round(log(2, greatest(16, p_rows)::numeric) / 2) + step)::int)
        lists
    WHERE p_method.family = 'clusters'
$$;

-- By how much the odds of missing a neighbour grow with each doubling of the rows, at the same options and setting.
-- More rows to a cluster make a search surer.
CREATE FUNCTION _pgdyno.miss_growth_bounds(p_family text, OUT slowest float8, OUT usual float8, OUT fastest float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT low, middle, high
    FROM (VALUES ('graph', 1.15, 1.4, 1.6), ('clusters', 0.8, 1, 1.2)) bounds (family, low, middle, high)
    WHERE family = p_family
$$;
