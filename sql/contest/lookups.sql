-- What the queries took, and what the samples say of the recall on the whole table.

-- At every size. The candidates of a definition build the same index, so they share their measurements.
-- A round's runs follow each other within a moment, which other work can only slow, so the quickest round counts.
CREATE FUNCTION _pgdyno.measured_lookups(p_subject_id bigint) RETURNS SETOF _pgdyno.lookup
LANGUAGE sql STABLE AS $$
    SELECT candidate.definition_id, query, search_value, iterative_scan, dataset.share, max(trial.table_rows),
           count(*)::int,
           mode() WITHIN GROUP (ORDER BY used_index), mode() WITHIN GROUP (ORDER BY timed_out),
           min(ms), max(ms),
           percentile_disc(0.5) WITHIN GROUP (ORDER BY buffers), avg(recall), avg(recall_error),
           max(coalesce(indexed_rows, trial.table_rows)), max(dataset.held_out),
           avg(rows_returned), bool_or(is_short), mode() WITHIN GROUP (ORDER BY present_indexes),
           bool_or(_pgdyno.is_write(asked)) IS TRUE, max(measurement.wal_bytes), avg(hot_share),
           NULL::float8, NULL::float8, NULL::float8
    FROM _pgdyno.series
    JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    JOIN _pgdyno.candidate ON candidate.series_id = series.id
    JOIN _pgdyno.trial ON trial.candidate_id = candidate.id
    JOIN _pgdyno.measurement ON measurement.trial_id = trial.id
    LEFT JOIN _pgdyno.query asked ON (asked.sweep_id, asked.number) = (dataset.sweep_id, measurement.query)
    WHERE series.subject_id = p_subject_id
    GROUP BY candidate.definition_id, query, search_value, iterative_scan, dataset.share
$$;

-- How many times longer a query took in its slowest round than in its quickest, if that is more than a quiet machine
-- explains; else NULL. The shortest queries vary so on any machine.
CREATE FUNCTION _pgdyno.unsteadiness(p_lookups _pgdyno.lookup[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT max(most_ms / median_ms) FROM unnest(p_lookups)
    WHERE query > 0 AND NOT is_write AND median_ms >= 0.5 AND most_ms > 1.25 * median_ms
$$;

-- A search that used no vector index.
CREATE FUNCTION _pgdyno.is_exact(p_search _pgdyno.lookup) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT (p_search.used_index AND _pgdyno.is_approximate(definition)) AND NOT EXISTS (
        SELECT FROM _pgdyno.present_vector_indexes(definition.subject_id)
        WHERE _pgdyno.bare_name(name) = ANY (p_search.present_indexes))
    FROM _pgdyno.get_definition(p_search.definition_id) definition
$$;

-- The vectors of the whole table, which has the sample's held-out ones too.
CREATE FUNCTION _pgdyno.whole_vectors(p_search _pgdyno.lookup) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_search.indexed_rows + p_search.held_rows) / p_search.share $$;

-- How often the vectors that a sample indexes must double to be the whole table's.
CREATE FUNCTION _pgdyno.doublings_left(p_search _pgdyno.lookup) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.log2(_pgdyno.whole_vectors(p_search) / greatest(1, p_search.indexed_rows))
$$;

-- The power that the samples show, drawn towards the usual one as far as their noise calls for. Single searches miss
-- too seldom to tell it, so all count together by their misses, each size against the largest. A level is
-- ln(-ln(miss)), to which each doubling adds the logarithm of the power, and an error is that of a level.
-- One size shows no power, and then the margin must also cover the spread of the power among tables.
CREATE FUNCTION _pgdyno.seen_miss_power(
    p_searches _pgdyno.lookup[], p_known _pgdyno.miss_power, OUT power float8, OUT margin float8)
LANGUAGE sql IMMUTABLE AS $$
    WITH searches AS (
        SELECT definition_id, search_value, iterative_scan, share, miss,
               _pgdyno.doublings_left(search) AS doublings_left,
               ln(-ln(miss)) AS level, recall_error / miss / -ln(miss) AS error
        FROM (SELECT *, search, 1 - recall AS miss FROM unnest(p_searches) search
              WHERE recall BETWEEN 0.001 AND 0.99999 AND is_short IS NOT TRUE) imperfect),
    sizes AS (
        SELECT avg(small.doublings_left - large.doublings_left) AS doublings,
               sum(large.miss * (large.level - small.level)) / sum(large.miss) AS change,
               greatest(1e-6, sum(large.miss * (large.error ^ 2 + small.error ^ 2)) / sum(large.miss)) AS variance
        FROM searches large JOIN searches small USING (definition_id, search_value, iterative_scan)
        WHERE large.share = (SELECT max(share) FROM searches) AND small.share < large.share AND large.miss < 0.3
        GROUP BY small.share),
    evidence (log_power, weight) AS (
        SELECT change / doublings, doublings ^ 2 / variance FROM sizes
        UNION ALL
        SELECT ln(p_known.usual), 1 / p_known.spread ^ 2)
    SELECT greatest(p_known.lowest, least(p_known.highest, exp(sum(log_power * weight) / sum(weight)))),
           least(p_known.margin, CASE WHEN NOT EXISTS (TABLE sizes) THEN 1 - 1.5 * p_known.spread END)
    FROM evidence
$$;

-- The searches at one size of all definitions that have the same method, key and operator class as this one.
CREATE FUNCTION _pgdyno.like_searches(p_lookups _pgdyno.lookup[], p_definition _pgdyno.definition, p_share float8)
RETURNS TABLE (search _pgdyno.lookup, built _pgdyno.definition) LANGUAGE sql STABLE AS $$
    SELECT lookup, other
    FROM unnest(p_lookups) lookup JOIN _pgdyno.definition other ON other.id = lookup.definition_id
    WHERE lookup.query = 0 AND lookup.share = p_share
      AND (other.method, other.first_key, other.first_class)
          = (p_definition.method, p_definition.first_key, p_definition.first_class)
$$;

-- The share of neighbours that a graph on halfvec misses however long it searches, since rounding swaps the last
-- neighbour with the next. Rounding explains only a small share: more is the graph's fault.
CREATE FUNCTION _pgdyno.rounding_miss(p_lookups _pgdyno.lookup[], p_definition _pgdyno.definition, p_share float8)
RETURNS float8 LANGUAGE sql STABLE AS $$
    SELECT least(0.002, coalesce(1 - max((search).recall), 0))
    FROM _pgdyno.like_searches(p_lookups, p_definition, p_share)
    WHERE _pgdyno.family_of(built) = 'graph' AND (_pgdyno.vector_class((built).first_class)).type = 'halfvec'
$$;

-- What the recall of a search becomes on all rows, with p_errors standard errors taken off. The misses from rounding
-- hardly grow with the rows, so they are doubled instead.
CREATE FUNCTION _pgdyno.carried_recall(
    p_search _pgdyno.lookup, p_errors int, p_power float8, p_optimism float8, p_rounding_miss float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, CASE WHEN p_search.share = 1 THEN p_search.recall - p_errors * p_search.recall_error
        ELSE 1 - 2 * p_rounding_miss
               - least(1, miss + p_errors * error) ^ (p_power ^ _pgdyno.doublings_left(p_search) / p_optimism) END)
    FROM _pgdyno.least_miss(p_search.held_rows) one,
         greatest(one, 1 - p_search.recall - p_rounding_miss) miss,
         greatest(one, p_search.recall_error * sqrt(miss / (miss + p_rounding_miss))) error
$$;

-- The work of a search if the index had p_rows. Among clusters it counts rows: the query is compared with each centre,
-- which is cheap, and the rows of the nearest ones are sorted. In a graph it counts buffers, which grow with the
-- logarithm of the rows.
CREATE FUNCTION _pgdyno.search_work(p_definition _pgdyno.definition, p_search _pgdyno.lookup, p_rows float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(planning_rows + lists * rows_per_centre + p_rows * p_search.search_value / lists,
                    planning_buffers + p_search.buffers * log(greatest(2, p_rows)) / log(greatest(2, sampled_rows)))
    FROM _pgdyno.clusters_of(p_definition) lists, CAST(p_search.indexed_rows AS float8) sampled_rows,
         (VALUES (250, 100, 0.25)) constants (planning_rows, planning_buffers, rows_per_centre)
$$;

-- A sample's searches are so short that one definition's times say more of the moment than of the index. So like
-- searches share a price for their work.
CREATE FUNCTION _pgdyno.ms_per_work(p_lookups _pgdyno.lookup[], p_definition _pgdyno.definition, p_share float8)
RETURNS float8 LANGUAGE sql STABLE AS $$
    SELECT percentile_cont(0.5) WITHIN GROUP (
        ORDER BY (search).median_ms / _pgdyno.search_work(built, search, (search).indexed_rows))
    FROM _pgdyno.like_searches(p_lookups, p_definition, p_share) WHERE (search).used_index
$$;

-- Those of the whole table or, with p_on_samples, of each definition's largest sample. The low recall is a standard
-- error below the measured one and, from a sample, allows for misses that grow faster than they were seen to, and for
-- all of the sample's optimism and a sparse graph's margin. The expected recall allows for half of those.
CREATE FUNCTION _pgdyno.lookups(p_subject_id bigint, p_on_samples boolean) RETURNS SETOF _pgdyno.lookup
LANGUAGE plpgsql STABLE AS $$
DECLARE
    measured   _pgdyno.lookup[] := ARRAY(SELECT each FROM _pgdyno.measured_lookups(p_subject_id) each);
    has_query  boolean := _pgdyno.has_queries((_pgdyno.get_subject(p_subject_id)).sweep_id);
    lookup     _pgdyno.lookup;
    definition _pgdyno.definition;
    power      float8;
    margin     float8;
    optimism   float8;
    sparse     float8;
    rounding   float8;
    price      float8;
BEGIN
    FOR lookup IN
        SELECT * FROM unnest(measured)
        WHERE (definition_id, share) IN (SELECT definition_id, max(share) FROM unnest(measured)
                                         WHERE (share < 1) = p_on_samples GROUP BY definition_id)
        ORDER BY definition_id, query, iterative_scan, search_value
    LOOP
        IF lookup.query = 0 AND _pgdyno.is_exact(lookup) THEN
            lookup.expected_recall := lookup.recall;
            lookup.low_recall := lookup.recall;
            lookup.expected_ms := lookup.median_ms / lookup.share;
        ELSIF lookup.query = 0 THEN
            IF lookup.definition_id IS DISTINCT FROM definition.id THEN
                definition := _pgdyno.searched_definition(_pgdyno.get_definition(lookup.definition_id));
                SELECT * INTO power, margin FROM _pgdyno.seen_miss_power(ARRAY(
                    SELECT search FROM unnest(measured) search JOIN _pgdyno.definition built ON built.id = definition_id
                    WHERE query = 0 AND share < 1 AND built.method = definition.method
                      AND _pgdyno.optimism(built, indexed_rows) < 1.07),
                    _pgdyno.usual_miss_power(_pgdyno.family_of(definition)));
                optimism := _pgdyno.optimism(definition, lookup.indexed_rows);
                sparse := _pgdyno.sparse_margin(definition);
                rounding := _pgdyno.rounding_miss(measured, definition, lookup.share);
                price := _pgdyno.ms_per_work(measured, definition, lookup.share);
            END IF;
            lookup.expected_recall := _pgdyno.carried_recall(lookup, 0, power * sqrt(sparse), sqrt(optimism), rounding);
            lookup.low_recall := _pgdyno.carried_recall(lookup, 1, power * sparse * margin, optimism, rounding);
            -- What a filter adds to a search is its own.
            IF has_query THEN
                price := lookup.median_ms / _pgdyno.search_work(definition, lookup, lookup.indexed_rows);
            END IF;
            lookup.expected_ms := CASE WHEN lookup.share = 1 THEN lookup.median_ms
                ELSE price * _pgdyno.search_work(definition, lookup, _pgdyno.whole_vectors(lookup)) END;
        END IF;
        RETURN NEXT lookup;
    END LOOP;
END $$;

-- Where the searches on a dataset may stop: even the fastest growth in misses would leave the recall reached. On a
-- sample, one miss promises as much as none. The dataset may not be ready yet, so its vectors are estimates.
CREATE FUNCTION _pgdyno.enough_recall(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition, p_on _pgdyno.dataset)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 - greatest(wanted_miss ^ least(20, optimism * worst_power ^ _pgdyno.log2(p_on.share)) / 2,
                        CASE WHEN p_on.share < 1 THEN 1.5 * _pgdyno.least_miss(held_rows) END)
    FROM _pgdyno.usual_miss_power(_pgdyno.family_of(p_definition)),
         CAST(lowest * margin * _pgdyno.sparse_margin(p_definition) AS float8) worst_power,
         CAST(1 - p_sweep.recall AS float8) wanted_miss,
         CAST(p_on.rows * p_definition.indexed_share AS float8) all_vectors,
         least(_pgdyno.most_held_rows(p_on.share < 1), _pgdyno.most_held_share() * all_vectors) held_rows,
         CAST(all_vectors - held_rows AS float8) vectors,
         LATERAL (SELECT CASE WHEN p_on.share = 1 THEN 1 ELSE _pgdyno.optimism(p_definition, vectors) END AS optimism) f
$$;
