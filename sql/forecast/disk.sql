-- What a build reads from the disk and writes to it beyond what the measured ones did, and what that adds to its time.
-- pgdyno may not write on a source, so a disk is taken to write as fast as it reads.

-- The rate of the real table's own disk if a census measured that, or else of the largest cold sample.
CREATE FUNCTION _pgdyno.disk_rate(p_source_id bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT disk_seconds_per_byte FROM _pgdyno.dataset
    WHERE source_id = p_source_id AND disk_seconds_per_byte IS NOT NULL ORDER BY share DESC LIMIT 1
$$;

-- p_scale is this size over the whole table's, and p_measured_share the largest that was built over this one.
-- p_free_share is the free space of the real table, which its copy lacks.
CREATE FUNCTION _pgdyno.disk_use(
    p_subject _pgdyno.subject, p_scale float8, p_measured_share float8, p_free_share float8,
    p_estimate _pgdyno.estimate)
RETURNS _pgdyno.disk_use LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A table that was read faster may have been cached, which says nothing of a larger one.
    surely_disk constant float8 := 1e-9; -- seconds for a byte
    is_cold     boolean := (_pgdyno.get_sweep(p_subject.sweep_id)).is_cold;
    cache_bytes float8 := _pgdyno.server_bytes(_pgdyno.real_server(p_subject.sweep_id), 'effective_cache_size');
    whole       _pgdyno.dataset := _pgdyno.whole_dataset(p_subject.source_id);
    heap_bytes  float8 := p_scale * whole.heap_bytes;
    toast_bytes float8 := p_scale * whole.toast_bytes;
    -- What the model's prices have already.
    cold_bytes  float8 := heap_bytes * (1 - p_free_share) * is_cold::int;
    -- Each pass writes the temp files and reads them.
    pass_bytes  float8 := coalesce(p_estimate.temp_bytes, 0) * greatest(1, p_estimate.merge_passes);
    index_bytes float8 := coalesce(p_estimate.index_bytes, 0);
    heap_reads  int;
    disk        _pgdyno.disk_use;
BEGIN
    disk.bytes := heap_bytes + toast_bytes + coalesce(p_estimate.temp_bytes, 0);
    disk.outgrows_cache := disk.bytes > cache_bytes AND disk.bytes * p_measured_share <= cache_bytes;
    disk.seconds_per_byte := _pgdyno.disk_rate(p_subject.source_id);
    IF NOT is_cold AND p_scale > 1.1 AND disk.seconds_per_byte < surely_disk THEN
        disk.seconds_per_byte := NULL;
    END IF;
    -- A concurrent build reads the table twice, and only a cached one is there for the second time.
    heap_reads := CASE WHEN disk.outgrows_cache AND heap_bytes > cache_bytes THEN 1 + p_subject.is_concurrent::int
                       ELSE is_cold::int END;
    disk.seconds := disk.seconds_per_byte * (heap_bytes * heap_reads - cold_bytes);
    disk.most_seconds := disk.seconds;
    IF disk.outgrows_cache THEN
        -- The system writes while the build goes on, which at worst waits for all of it. The keys may be in TOAST.
        disk.busy_seconds := disk.seconds_per_byte * (heap_bytes * heap_reads + pass_bytes + index_bytes);
        disk.most_seconds := disk.seconds + disk.seconds_per_byte * (toast_bytes + 2 * pass_bytes + index_bytes);
    END IF;
    RETURN disk;
END $$;

CREATE FUNCTION _pgdyno.disk_caveat(p_sweep _pgdyno.sweep, p_disk _pgdyno.disk_use) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(
        'The table and its temp files (%s) will outgrow the cache (effective_cache_size is %s), '
        'which the measured rows did not. %s',
        _pgdyno.size(p_disk.bytes::numeric),
        _pgdyno.size(_pgdyno.server_bytes(_pgdyno.real_server(p_sweep.id), 'effective_cache_size')),
        CASE WHEN p_disk.seconds_per_byte IS NULL
             THEN 'The disk was not measured, so the upper end has a guess of half as much again; --cache cold '
                  'measures it.'
             ELSE format('The time allows for reads as measured %s: %s more for each GB than from the cache. '
                         'Writes are taken to be as slow.',
                         CASE WHEN p_sweep.is_cold THEN 'in the cold trials' ELSE 'by reading parts of the table' END,
                         _pgdyno.seconds(p_disk.seconds_per_byte * 2 ^ 30)) END)
    WHERE p_disk.outgrows_cache
$$;
