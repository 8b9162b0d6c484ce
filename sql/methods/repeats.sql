-- The size of an index whose keys repeat, by the layout of its pages. These are of 8kB.

-- Where ^ would raise an error for underflow, this is as good as 0.
CREATE FUNCTION _pgdyno.chance_of_all(p_chance float8, p_times float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT exp(greatest(-100, p_times * ln(greatest(1e-300, p_chance)))) $$;

-- A census reads a table in strips of so many blocks.
CREATE FUNCTION _pgdyno.census_strip_blocks(p_blocks float8) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(16, floor(p_blocks / 16384))::bigint $$;

-- What is left of a class in a sample that reads the share p_reach of the strips, and keeps p_share of all rows.
CREATE FUNCTION _pgdyno.keys_in_sample(p_class _pgdyno.key_class, p_share float8, p_reach float8,
    OUT keys float8, OUT single_keys float8, OUT rows float8)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    row_is_left float8 := 1 - p_share / p_reach;
    -- The chances that one strip gives none of a key's rows, and exactly one.
    gives_none  float8 := 1 - p_reach + p_reach * _pgdyno.chance_of_all(row_is_left, p_class.rows_per_strip);
    gives_one   float8 := p_share * p_class.rows_per_strip
                        * _pgdyno.chance_of_all(row_is_left, p_class.rows_per_strip - 1);
BEGIN
    keys := p_class.keys * (1 - _pgdyno.chance_of_all(gives_none, p_class.strips));
    single_keys := p_class.keys * p_class.strips * gives_one * _pgdyno.chance_of_all(gives_none, p_class.strips - 1);
    rows := p_class.keys * p_class.strips * p_class.rows_per_strip * p_share;
END $$;

-- A btree stores a repeated key once for each list of its rows, at 6 bytes a row. As in nbtsort.c, a build ends a list
-- at a tenth of a page.
CREATE FUNCTION _pgdyno.merged_bytes(p_class _pgdyno.key_class, p_share float8, p_reach float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    usable   constant float8 := 0.89; -- of a page, at the usual fillfactor
    kept     record := _pgdyno.keys_in_sample(p_class, p_share, p_reach);
    tuple    float8 := 8 + p_class.key_bytes;
    per_list float8 := floor((812 - tuple) / 6);
    lists    float8;
BEGIN
    IF per_list < 2 THEN
        RETURN kept.rows * (tuple + 4) / usable;
    END IF;
    lists := greatest(kept.keys - kept.single_keys, (kept.rows - kept.single_keys) / per_list + kept.keys / 2
                                                    - kept.single_keys / 2);
    -- A tuple has a pointer of 4 bytes, and a list 3 of padding on average.
    RETURN (kept.single_keys * (tuple + 4) + lists * (tuple + 7) + 6 * (kept.rows - kept.single_keys)) / usable;
END $$;

-- GIN stores each key once, in pages that a build leaves half full. The key's rows are beside it, as the distances
-- between them, until they pass a third of a page and get full pages of their own.
CREATE FUNCTION _pgdyno.inverted_layout(p_class _pgdyno.key_class, p_share float8, p_reach float8, p_blocks float8,
    p_is_one_batch boolean)
RETURNS _pgdyno.layout LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Later batches go between the entries of the first.
    fill         float8 := CASE WHEN p_is_one_batch THEN 0.5 ELSE 0.62 END;
    kept         record := _pgdyno.keys_in_sample(p_class, p_share, p_reach);
    entry        float8 := 16 + p_class.key_bytes;
    -- A distance takes one more byte from each of these numbers of blocks on. A row is the first of its strip, or near
    -- the one before it.
    row_bytes    float8 := 1 + (
        SELECT sum(share * exp(-least(100, blocks / apart)))
        FROM unnest('{0.5, 8, 1024, 131072}'::float8[]) blocks,
             (VALUES (1 / p_class.rows_per_strip, greatest(1, p_blocks) / p_class.strips),
                     (1 - 1 / p_class.rows_per_strip, _pgdyno.census_strip_blocks(p_blocks) / p_class.rows_per_strip))
                 distances (share, apart));
    list         float8 := 9 + row_bytes * (kept.rows / greatest(1e-9, kept.keys) - 1);
BEGIN
    RETURN CASE WHEN entry + list <= 2712 THEN ROW(kept.keys * (entry + list) / fill, 0, 0)::_pgdyno.layout
                WHEN list < 7800 THEN ROW(kept.keys * entry / fill, kept.keys * 8192, 0)::_pgdyno.layout
                ELSE ROW(kept.keys * entry / fill, 0, kept.keys * 8192 * (list / 7800 + 1.5))::_pgdyno.layout END;
END $$;

CREATE FUNCTION _pgdyno.bytes_of(p_layout _pgdyno.layout) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT p_layout.beside_keys + p_layout.lone_pages + p_layout.trees $$;

-- 1 if both have each kind of page in the same share, and 0 if they have no kind in common.
CREATE FUNCTION _pgdyno.likeness(p_one _pgdyno.layout, p_other _pgdyno.layout) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(p_one.beside_keys / one, p_other.beside_keys / other)
         + least(p_one.lone_pages / one, p_other.lone_pages / other) + least(p_one.trees / one, p_other.trees / other)
    FROM greatest(1, _pgdyno.bytes_of(p_one)) one, greatest(1, _pgdyno.bytes_of(p_other)) other
$$;

-- The buckets that a hash index starts with, as in hashpage.c: enough for the table's rows at its fillfactor, rounded
-- up to a power of two or, past 512, to a quarter of the way to the next.
CREATE FUNCTION _pgdyno.buckets_for(p_definition _pgdyno.definition, p_rows float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN wanted <= 512 THEN power ELSE ceil(wanted / (power / 8)) * power / 8 END
    FROM coalesce(_pgdyno.option_of(p_definition, 'fillfactor'), 75) fillfactor,
         greatest(2, floor(p_rows / (8192 * fillfactor / 100 / 20))) wanted,
         pow(2, ceil(ln(wanted) / ln(2::float8) - 1e-9)) power
$$;

-- A copy is analysed before its builds. The real table may not be, after a migration has changed its rows, and a hash
-- index then gets up to so many bytes of further buckets.
CREATE FUNCTION _pgdyno.spare_bucket_bytes(p_definition _pgdyno.definition) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT greatest(0, 8192 * sum(_pgdyno.buckets_for(p_definition, assumed_rows * leaves.share)
                                  - _pgdyno.buckets_for(p_definition, whole.rows * leaves.share)))::bigint
    FROM _pgdyno.subject JOIN _pgdyno.source ON source.id = source_id, _pgdyno.whole_dataset(source.id) whole,
         LATERAL (SELECT heap_bytes / greatest(1, sum(heap_bytes) OVER ()) AS share FROM _pgdyno.leaves(whole)) leaves
    WHERE subject.id = p_definition.subject_id AND assumed_rows IS NOT NULL
      AND (_pgdyno.traits(p_definition.method)).repeats = 'chained'
$$;

-- A hash index has a page for each bucket, and a chain of further ones where a bucket overflows. Until the number of
-- buckets is a power of two, some of them hold twice as much as the others. p_classes are those of one table.
CREATE FUNCTION _pgdyno.chained_bytes(p_buckets float8, p_classes _pgdyno.key_class[], p_scale float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    WITH entries AS (
        SELECT p_scale * coalesce(sum(keys * repeats) FILTER (WHERE repeats > per_page), 0) / per_page AS long_chains,
               greatest(1, p_scale * sum(keys * repeats) FILTER (WHERE repeats <= per_page)) AS spread,
               greatest(1, p_scale * sum(keys * repeats ^ 2) FILTER (WHERE repeats <= per_page)) AS variance, per_page
        FROM (VALUES (407)) page (per_page)
        LEFT JOIN (SELECT keys, strips * rows_per_strip AS repeats FROM unnest(p_classes)) class ON true
        GROUP BY per_page),
    -- A bucket's load is about normal, and a logistic curve stands in for that distribution.
    overflow AS (
        SELECT sum(buckets / (1 + exp(least(100, greatest(-100,
                   1.7 * (page * per_page - spread / parts) / sqrt(variance / parts)))))) AS pages
        FROM entries, pow(2, floor(ln(p_buckets) / ln(2::float8) + 1e-9)) power,
             LATERAL (VALUES (2 * power - p_buckets, power),
                             (2 * (p_buckets - power), 2 * power)) kind (buckets, parts),
             generate_series(1, 8) page)
    SELECT 8192 * (2 + p_buckets + long_chains + pages) FROM entries, overflow
$$;

-- A hash build sorts its rows only if its buckets would not fit into the memory, or into shared buffers.
CREATE FUNCTION _pgdyno.sorts_into_buckets(
    p_definition _pgdyno.definition, p_server _pgdyno.server, p_rows float8, p_memory_kb float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT 8 * _pgdyno.buckets_for(p_definition, p_rows)
        >= least(p_memory_kb, _pgdyno.server_bytes(p_server, 'shared_buffers') / 1024)
$$;
