-- What the queries took, and what the samples say of the recall on the whole table.

-- At every size. The candidates of a definition build the same index, so they share their measurements.
CREATE FUNCTION _pgdyno.measured_lookups(p_subject_id bigint) RETURNS SETOF _pgdyno.lookup
LANGUAGE sql STABLE AS $$
    SELECT candidate.definition_id, query, search_value, dataset.share, max(trial.table_rows), count(*)::int,
           mode() WITHIN GROUP (ORDER BY used_index), mode() WITHIN GROUP (ORDER BY timed_out),
           percentile_cont(0.5) WITHIN GROUP (ORDER BY ms), min(ms), max(ms),
           percentile_disc(0.5) WITHIN GROUP (ORDER BY buffers), avg(recall), avg(recall_error),
           NULL::float8, NULL::float8, NULL::float8
    FROM _pgdyno.series
    JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
    JOIN _pgdyno.candidate ON candidate.series_id = series.id
    JOIN _pgdyno.trial ON trial.candidate_id = candidate.id
    JOIN _pgdyno.measurement ON measurement.trial_id = trial.id
    WHERE series.subject_id = p_subject_id
    GROUP BY candidate.definition_id, query, search_value, dataset.share
$$;

-- The logarithm of the growth in misses with each doubling of the rows. Single searches miss too seldom to tell it,
-- so all of a family's count together, each size against the largest sample.
CREATE FUNCTION _pgdyno.miss_growth(p_lookups _pgdyno.lookup[], p_family text) RETURNS float8
LANGUAGE sql STABLE AS $$
    WITH searches AS (
        SELECT * FROM unnest(p_lookups)
        WHERE query = 0 AND share < 1 AND _pgdyno.family_of(_pgdyno.get_definition(definition_id)) = p_family),
    sizes AS (
        SELECT ln(sum(1 - large.recall) / sum(1 - small.recall)) AS growth,
               _pgdyno.log2(max(large.share) / small.share) AS doublings
        FROM searches large JOIN searches small USING (definition_id, search_value)
        WHERE large.share = (SELECT max(share) FROM searches) AND small.share < large.share AND large.recall > 0.7
        GROUP BY small.share HAVING least(sum(1 - large.recall), sum(1 - small.recall)) > 0.01)
    SELECT greatest(ln(bounds.slowest), least(ln(bounds.fastest), coalesce(
               (SELECT sum(growth * doublings) / sum(doublings ^ 2) FROM sizes), ln(bounds.usual))))
    FROM _pgdyno.miss_growth_bounds(p_family) bounds
$$;

CREATE FUNCTION _pgdyno.with_more_misses(p_recall float8, p_odds_factor float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT recall / (recall + (1 - recall) * p_odds_factor) FROM greatest(0, p_recall) recall
$$;

-- How much longer a search takes on the whole table. Among clusters it compares the query with each centre, and then
-- sorts the rows of the nearest ones. A graph's paths grow with the logarithm of its rows.
CREATE FUNCTION _pgdyno.search_scale(p_definition _pgdyno.definition, p_lookup _pgdyno.lookup) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce((fixed_work + row_work / p_lookup.share) / (fixed_work + row_work),
                    ln(row_count / p_lookup.share) / ln(row_count))
    FROM greatest(2, p_lookup.table_rows::float8) row_count, _pgdyno.clusters_of(p_definition) lists,
         LATERAL (SELECT 200 + lists AS fixed_work, 2 * row_count * p_lookup.search_value / lists AS row_work) work
$$;

-- Those of the whole table or, with p_on_samples, of each definition's largest sample. The low recall is a standard
-- error below the measured one and, from a sample, allows for misses that grow faster than they were seen to.
CREATE FUNCTION _pgdyno.lookups(p_subject_id bigint, p_on_samples boolean) RETURNS SETOF _pgdyno.lookup
LANGUAGE plpgsql STABLE AS $$
DECLARE
    growth_margin constant float8 := ln(1.05);
    measured   _pgdyno.lookup[] := ARRAY(SELECT each FROM _pgdyno.measured_lookups(p_subject_id) each);
    lookup     _pgdyno.lookup;
    definition _pgdyno.definition;
    growth     float8;
    doublings  float8;
BEGIN
    FOR lookup IN
        SELECT * FROM unnest(measured)
        WHERE (definition_id, share) IN (SELECT definition_id, max(share) FROM unnest(measured)
                                         WHERE (share < 1) = p_on_samples GROUP BY definition_id)
        ORDER BY definition_id, query, search_value
    LOOP
        IF lookup.query = 0 THEN
            IF lookup.definition_id IS DISTINCT FROM definition.id THEN
                definition := _pgdyno.get_definition(lookup.definition_id);
                growth := _pgdyno.miss_growth(measured, _pgdyno.family_of(definition));
            END IF;
            doublings := -_pgdyno.log2(lookup.share);
            lookup.expected_recall := _pgdyno.with_more_misses(lookup.recall, exp(growth * doublings));
            -- A sample on which nothing was missed does not promise that of more rows.
            lookup.low_recall := _pgdyno.with_more_misses(
                lookup.recall - greatest(lookup.recall_error, CASE WHEN p_on_samples THEN 0.0002 END),
                exp((growth + growth_margin) * doublings));
            lookup.expected_ms := lookup.median_ms * _pgdyno.search_scale(definition, lookup);
        END IF;
        RETURN NEXT lookup;
    END LOOP;
END $$;

-- Where a search on so small a share may stop: even the fastest growth in misses would leave the recall reached.
CREATE FUNCTION _pgdyno.enough_recall(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition, p_share float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 - (1 - p_sweep.recall::float8) / 2
               / (_pgdyno.miss_growth_bounds(_pgdyno.family_of(p_definition))).fastest ^ -_pgdyno.log2(p_share)
$$;
