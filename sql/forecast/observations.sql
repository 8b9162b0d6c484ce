-- What a forecast rests on: the trials of a definition, on samples and at full size.

CREATE FUNCTION _pgdyno.observed_series(p_definition _pgdyno.definition, p_samples_only boolean)
RETURNS SETOF _pgdyno.series LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.series WHERE subject_id = p_definition.subject_id AND (is_sample OR NOT p_samples_only)
$$;

-- A hash or GiST build that did not sort has inserted row by row.
CREATE FUNCTION _pgdyno.family_of_build(p_method _pgdyno.method, p_sorts boolean) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_method.family = 'sort' AND NOT (p_method.always_sorts OR p_sorts) THEN 'tree'
                ELSE p_method.family END
$$;

-- A long build lives through the machine's quick and slow moments alike, so the time is a mean and not a median.
-- An outlier is capped at 1.5 times the median.
CREATE FUNCTION _pgdyno.observations(p_definition _pgdyno.definition, p_samples_only boolean)
RETURNS _pgdyno.observation[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(observation::_pgdyno.observation), '{}') FROM (
        SELECT coalesce(candidate.stands_for, ARRAY[candidate.id]) AS stands_for,
               candidate.variant,
               _pgdyno.family_of_build(_pgdyno.traits(p_definition.method), summary.sort_runs IS NOT NULL),
               coalesce(candidate.workers, summary.workers_requested, 0) AS workers,
               coalesce(summary.workers_launched, 0) AS workers_launched,
               greatest(1, coalesce(summary.table_rows, dataset.rows)) AS row_count,
               candidate.memory_kb,
               summary.n,
               timed.seconds,
               timed.least_seconds,
               timed.sum_of_squares,
               timed.seconds * timed.scan_share AS scan_seconds,
               timed.seconds * timed.sort_share AS sort_seconds,
               summary.spilled,
               summary.sort_runs,
               dataset.heap_bytes,
               summary.temp_bytes,
               timed.wal_bytes,
               summary.index_bytes
        FROM _pgdyno.observed_series(p_definition, p_samples_only) series
        JOIN _pgdyno.dataset ON dataset.id = series.dataset_id
        CROSS JOIN _pgdyno.summaries(series.id) summary
        JOIN _pgdyno.candidate ON candidate.id = summary.candidate_id
        CROSS JOIN LATERAL (
            SELECT avg(capped) AS seconds,
                   min(trial.seconds) AS least_seconds,
                   var_pop(ln(capped)) * count(*) AS sum_of_squares,
                   avg(coalesce(trial.phases->>'scan', trial.phases->>'performing k-means')::float8 / trial.seconds)
                       AS scan_share,
                   avg((trial.phases->>'sort')::float8 / trial.seconds) AS sort_share,
                   min(trial.wal_bytes) AS wal_bytes -- other sessions only ever add to it
            FROM _pgdyno.timed_trials(candidate.id) trial, least(trial.seconds, 1.5 * summary.median_seconds) capped)
            timed
        WHERE candidate.definition_id = p_definition.id) observation
$$;

-- The plan estimated the memory and the temp files of a sort from the width of its keys. The files that were really
-- written correct both. p_observations are all of one family.
CREATE FUNCTION _pgdyno.behaviour_of(p_definition _pgdyno.definition, p_observations _pgdyno.observation[])
RETURNS _pgdyno.behaviour LANGUAGE plpgsql STABLE AS $$
DECLARE
    telling_bytes constant int := 2097152; -- smaller files are mostly padding
    subject    _pgdyno.subject := _pgdyno.get_subject(p_definition.subject_id);
    table_rows float8 := greatest(1, (_pgdyno.whole_dataset(subject.source_id)).rows);
    server     _pgdyno.server := _pgdyno.target_server(subject.sweep_id);
    written    float8;
    behaviour  _pgdyno.behaviour;
BEGIN
    SELECT min(family), min(temp_bytes::float8 / row_count) FILTER (WHERE temp_bytes > telling_bytes)
    INTO behaviour.family, written FROM unnest(p_observations);

    behaviour.version_num := server.version_num;
    behaviour.buffer_bytes := _pgdyno.server_bytes(server, 'shared_buffers');
    behaviour.centre_rows := _pgdyno.rows_for_centres(_pgdyno.clusters_of(p_definition));
    behaviour.may_follow_order := (_pgdyno.traits(p_definition.method)).repeats IS DISTINCT FROM 'chained';
    behaviour.need_is_known := behaviour.family IN ('sort', 'graph');
    behaviour.most_sort_kb := p_definition.most_sort_kb;
    behaviour.temp_per_row := coalesce(written, p_definition.temp_bytes / table_rows);
    IF behaviour.family <> 'sort' THEN
        behaviour.kb_per_row := coalesce(p_definition.needed_kb, p_definition.temp_bytes / 1024.0) / table_rows;
    ELSIF p_definition.needed_kb > 0 AND p_definition.temp_bytes > 0 THEN
        behaviour.kb_per_row := behaviour.temp_per_row * p_definition.needed_kb / p_definition.temp_bytes;
    ELSE
        -- A tuple takes about 20 bytes more in memory than in a file.
        behaviour.kb_per_row := (behaviour.temp_per_row + least(behaviour.temp_per_row, 20)) / 1024;
    END IF;
    RETURN behaviour;
END $$;

CREATE FUNCTION _pgdyno.of_family(p_observations _pgdyno.observation[], p_family text) RETURNS _pgdyno.observation[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT seen FROM unnest(p_observations) seen WHERE family = p_family) $$;

CREATE FUNCTION _pgdyno.build_of(p_behaviour _pgdyno.behaviour, p_rows float8, p_memory_kb float8, p_workers int,
    p_index_bytes float8)
RETURNS _pgdyno.build_shape LANGUAGE sql IMMUTABLE AS $$
    SELECT p_behaviour.family, p_behaviour.version_num, p_rows, greatest(1, p_behaviour.kb_per_row * p_rows),
           _pgdyno.usable_kb(p_memory_kb, p_behaviour.most_sort_kb, p_workers), p_workers,
           coalesce(p_index_bytes, 0), p_behaviour.buffer_bytes, p_behaviour.centre_rows
$$;

-- A build that spilled, or did not, is modelled so even where the estimate of its need says otherwise.
CREATE FUNCTION _pgdyno.observed_build(p_behaviour _pgdyno.behaviour, p_seen _pgdyno.observation)
RETURNS _pgdyno.build_shape LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    build _pgdyno.build_shape := _pgdyno.build_of(
        p_behaviour, p_seen.row_count, p_seen.memory_kb, p_seen.workers_launched, p_seen.index_bytes);
BEGIN
    IF p_seen.spilled THEN
        build.needed_kb := greatest(build.needed_kb, 1.01 * build.memory_kb);
    ELSIF NOT p_seen.spilled THEN
        build.needed_kb := least(build.needed_kb, build.memory_kb);
    END IF;
    RETURN build;
END $$;
