-- How a statement's work grows from the smaller twin to the larger, and when those say nothing of all rows.

-- The power of the rows by which a figure grew, or NULL.
CREATE FUNCTION _pgdyno.growth_power(p_share float8, p_value float8, p_smaller_share float8, p_smaller_value float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT ln(p_value / p_smaller_value) / ln(p_share / p_smaller_share)
    WHERE p_smaller_share < p_share / 2 AND p_value > 0 AND p_smaller_value > 0
$$;

-- Linear work has the power 1, and quadratic work 2.
CREATE FUNCTION _pgdyno.most_growth_power() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 1.5::float8 $$;

-- Fewer rows of a sample are mostly chance.
CREATE FUNCTION _pgdyno.telling_rows() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 30 $$;

-- A shorter time is mostly noise.
CREATE FUNCTION _pgdyno.telling_seconds() RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 0.1::float8 $$;

CREATE FUNCTION _pgdyno.time_outgrows_rows(
    p_share float8, p_seconds float8, p_smaller_share float8, p_smaller_seconds float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_seconds > _pgdyno.telling_seconds()
       AND _pgdyno.growth_power(p_share, p_seconds, p_smaller_share, p_smaller_seconds) > _pgdyno.most_growth_power()
$$;

-- Most of a sample's time may go to what does not grow, such as a small table that came whole.
CREATE FUNCTION _pgdyno.time_lags_rows(
    p_share float8, p_seconds float8, p_smaller_share float8, p_smaller_seconds float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.at_all_rows(p_share, p_seconds, p_smaller_share, p_smaller_seconds) < p_seconds / p_share / 2
$$;

-- Whether a lookup for each row will find many more on all rows. A sample has only its share of each group, beside the
-- rows that it has for every lookup: the one that it may start from, and those of other reads of an index.
CREATE FUNCTION _pgdyno.finds_thinned_groups(p_share float8, p_large _pgdyno.sample_scans, p_small _pgdyno.sample_scans)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_large.lookups > 2 * p_small.lookups AND growth > abs(in_small - own_rows)
       AND growth * p_large.lookups >= _pgdyno.telling_rows() AND growth / p_share > few_rows
    FROM (SELECT p_large.found_rows / nullif(p_large.lookups, 0) AS in_large,
                 p_small.found_rows / nullif(p_small.lookups, 0) AS in_small) found_by_one,
         LATERAL (SELECT in_large - in_small AS growth, round(in_small) AS own_rows) compared,
         (VALUES (3)) constants (few_rows)
$$;

-- The table whose reads do not grow as its rows do, in words, or NULL. Linear work reads a sample as often in both
-- twins, but for a few scans by which plans differ. Many scans must not become fewer either: a tiny sample is scanned
-- for each row even where it has an index, which hides how its reads and its time grow.
CREATE FUNCTION _pgdyno.table_read_again(p_large _pgdyno.twin_figures, p_small _pgdyno.twin_figures) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(large.table_name, 'a new table')
    FROM unnest(p_large.sample_scans) large
    LEFT JOIN unnest(p_small.sample_scans) small ON small.table_name IS NOT DISTINCT FROM large.table_name,
         coalesce(small.scans, 0) small_scans, (VALUES (1.5, 3, 30)) constants (unlike, few, many)
    WHERE p_small.sample_scans IS NOT NULL
      AND (large.scans > greatest(unlike * small_scans, small_scans + few)
           OR small_scans > greatest(unlike * large.scans, many)
           OR _pgdyno.finds_thinned_groups(p_large.share, large, small))
    ORDER BY large.scans DESC LIMIT 1
$$;

-- Why the way that it reads samples says nothing of all rows, or NULL.
CREATE FUNCTION _pgdyno.why_reading_misleads(
    p_statement _pgdyno.statement, p_large _pgdyno.twin_figures, p_small _pgdyno.twin_figures)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    read_again  text := _pgdyno.table_read_again(p_large, p_small);
    hash_memory float8 := _pgdyno.memory_at(p_statement, 'work_mem') * coalesce(
        _pgdyno.server_setting(_pgdyno.real_server(p_statement.sweep_id), 'hash_mem_multiplier')::float8, 1);
BEGIN
    RETURN CASE
        WHEN p_large.subplan_bytes / p_large.share > hash_memory
            THEN 'its plan will differ on all rows, where a subquery outgrows work_mem '
                 'and may be read again for each row'
        WHEN p_large.rescans THEN 'it reads a whole table again for each row, which a sample has few of'
        WHEN read_again IS NOT NULL
            THEN format('its reads of %s do not grow as the rows do, as when it reads that again for each row or batch',
                        read_again)
        WHEN p_statement.is_opaque AND p_statement.sql ~* '^do\M.*\mnot\s+in\s*\(\s*select\M'
            THEN 'on all rows its NOT IN may outgrow work_mem, and then reads its subquery again for each row' END;
END $$;

-- Whether a loop will have more batches on all rows, but has too few on a sample to show if each reads the table again.
CREATE FUNCTION _pgdyno.has_too_few_batches(p_statement _pgdyno.statement, p_large _pgdyno.twin_figures) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT batches < telling_batches AND batches / p_large.share > batches + 2
    FROM (SELECT least(p_large.written_rows, p_large.triggering_rows) / nullif(max(batch_rows), 0) AS batches
          FROM _pgdyno.reach WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position) sample,
         (VALUES (12)) constants (telling_batches)
$$;

-- Why its samples say nothing of all rows, or NULL.
CREATE FUNCTION _pgdyno.why_samples_mislead(
    p_statement _pgdyno.statement, p_large _pgdyno.twin_figures, p_small _pgdyno.twin_figures)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    telling_rows constant int := _pgdyno.telling_rows();
    of_reading   text := _pgdyno.why_reading_misleads(p_statement, p_large, p_small);
BEGIN
    RETURN CASE
        WHEN p_large.share = 1 THEN NULL
        WHEN of_reading IS NOT NULL THEN of_reading
        WHEN _pgdyno.has_too_few_batches(p_statement, p_large)
            THEN 'a sample fills too few of its batches, to tell whether each reads the table again'
        -- Other work on the machine only adds time, so the quickest rounds count.
        WHEN _pgdyno.time_outgrows_rows(p_large.share, p_large.least_seconds, p_small.share, p_small.least_seconds)
            THEN format('its time grows faster than the rows: %s on one sample, and %s on a quarter of that',
                        _pgdyno.seconds(p_large.least_seconds), _pgdyno.seconds(p_small.least_seconds))
        WHEN p_statement.is_opaque AND least(p_large.written_rows, p_large.triggering_rows) < telling_rows
         AND EXISTS (SELECT FROM _pgdyno.reach
                     WHERE sweep_id = p_statement.sweep_id AND position = p_statement.position AND role = 'written')
            THEN 'a sample has too few of the rows that it changes, to tell what their triggers or foreign keys do'
        WHEN p_large.written_rows < telling_rows
         AND p_large.triggering_rows / p_large.share > _pgdyno.limit_on('small table')
            THEN 'a sample has too few of the rows that it changes, to tell how much it writes'
        WHEN p_large.written_rows > 4 * telling_rows
         AND _pgdyno.growth_power(p_large.share, p_large.written_rows, p_small.share, greatest(1, p_small.written_rows))
             > _pgdyno.most_growth_power()
            THEN 'the rows that it writes grow faster than the samples, as when those do not join' END;
END $$;
