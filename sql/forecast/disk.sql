-- What a build reads from the disk beyond what the measured ones did, and what that adds to its time.

-- The rate of the real table's own disk if a census measured that, or else of the largest cold sample.
CREATE FUNCTION _pgdyno.disk_rate(p_source_id bigint) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT disk_seconds_per_byte FROM _pgdyno.dataset
    WHERE source_id = p_source_id AND disk_seconds_per_byte IS NOT NULL ORDER BY share DESC LIMIT 1
$$;

-- p_measured_share is the largest size that was built, over this one. p_extra_bytes is the free space of the real
-- table, which its copy lacks.
CREATE FUNCTION _pgdyno.disk_use(
    p_subject _pgdyno.subject, p_table_bytes float8, p_extra_bytes float8, p_temp_bytes float8, p_passes int,
    p_measured_share float8)
RETURNS _pgdyno.disk_use LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_cold     boolean := (_pgdyno.get_sweep(p_subject.sweep_id)).is_cold;
    cache_bytes float8 := _pgdyno.server_bytes(_pgdyno.real_server(p_subject.sweep_id), 'effective_cache_size');
    disk        _pgdyno.disk_use;
BEGIN
    disk.bytes := p_table_bytes + coalesce(p_temp_bytes, 0);
    disk.outgrows_cache := disk.bytes > cache_bytes AND disk.bytes * p_measured_share <= cache_bytes;
    disk.seconds_per_byte := _pgdyno.disk_rate(p_subject.source_id);
    -- A concurrent build reads the table twice, and only a cached one is there for the second time.
    disk.seconds := disk.seconds_per_byte * CASE
        WHEN disk.outgrows_cache AND p_table_bytes > cache_bytes
            THEN p_table_bytes * (1 + p_subject.is_concurrent::int) - (p_table_bytes - p_extra_bytes) * is_cold::int
        ELSE p_extra_bytes * is_cold::int END;
    -- Each pass writes the temp files and reads them. How much of that the cache absorbs is not known.
    disk.most_seconds := disk.seconds + disk.seconds_per_byte * disk.outgrows_cache::int
                                      * 2 * coalesce(p_temp_bytes, 0) * greatest(1, p_passes);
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
             THEN 'The disk was not measured, so the upper end has a guess of half as much again; '
                  '--cache cold measures it.'
             ELSE format('The time allows for the disk as measured %s: %s more for each GB than from the cache.',
                         CASE WHEN p_sweep.is_cold THEN 'in the cold trials' ELSE 'by reading parts of the table' END,
                         _pgdyno.seconds(p_disk.seconds_per_byte * 2 ^ 30)) END)
    WHERE p_disk.outgrows_cache
$$;
