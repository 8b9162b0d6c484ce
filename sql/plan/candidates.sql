-- A subject's candidates: the grid that vary spans or, without it, values chosen for the subject.

CREATE OR REPLACE FUNCTION _pgdyno.grid(p_vary jsonb) RETURNS jsonb[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    points  jsonb[] := ARRAY['{}'::jsonb];
    setting text;
    listed  jsonb;
BEGIN
    FOR setting, listed IN SELECT v.key, v.value FROM jsonb_each(p_vary) v LOOP
        points := ARRAY(SELECT p.point || jsonb_build_object(setting, v.value)
                        FROM unnest(points) WITH ORDINALITY p (point, place), jsonb_array_elements(listed) WITH ORDINALITY v (value, place)
                        ORDER BY p.place, v.place);
    END LOOP;
    RETURN points;
END $$;

-- SQL cannot see a server's RAM. A quarter of an effective_cache_size that someone has set is
-- memory that the server has, and so is as much again as shared_buffers.
CREATE OR REPLACE FUNCTION _pgdyno.memory_ceiling(p_server jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(
        _pgdyno.kilobytes(_pgdyno.server_setting(p_server, 'maintenance_work_mem')),
        _pgdyno.kilobytes(_pgdyno.server_setting(p_server, 'shared_buffers')),
        CASE WHEN (p_server->>'cache_size_configured')::boolean
             THEN _pgdyno.kilobytes(_pgdyno.server_setting(p_server, 'effective_cache_size')) / 4096 * 1024 END)
$$;

-- Up to a figure that someone would type: 1MB to 8MB, then 10, 12, 14, 16, 20, 24 and so on.
CREATE OR REPLACE FUNCTION _pgdyno.round_memory(p_kb numeric) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT (ceil(greatest(p_kb, 1024) / stride) * stride)::bigint
    FROM greatest(1024, 2 ^ (floor(log(2, greatest(p_kb, 1024))) - 2)) stride
$$;

-- A tenth to spare, since the need is an estimate. The processes of a sort get equal shares of the
-- memory, but not of the rows. A parallel HNSW build keeps about 4MB for other things.
CREATE OR REPLACE FUNCTION _pgdyno.no_spill_kb(p_method text, p_needed_kb bigint, p_workers int) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT _pgdyno.round_memory(CASE WHEN p_workers = 0 THEN fit WHEN p_method = 'hnsw' THEN fit + 4096 ELSE fit * 1.4 END)
    FROM _pgdyno.round_memory(p_needed_kb * 1.1) fit
$$;

CREATE OR REPLACE FUNCTION _pgdyno.enough_memory_kb(p_subject _pgdyno.subject) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.round_memory(p_subject.least_kb * 1.05) WHERE p_subject.least_kb IS NOT NULL
$$;

-- What a merge takes for each run, and how many runs it takes at most, as in tuplesort.c.
CREATE OR REPLACE FUNCTION _pgdyno.kb_per_merged_run(p_version int DEFAULT NULL) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_version < 150000 THEN 264.0 ELSE 272.0 END $$;

CREATE OR REPLACE FUNCTION _pgdyno.most_merged_runs() RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT 500.0 $$;

-- Memory around the points at which the build changes its nature, for a build with p_workers.
CREATE OR REPLACE FUNCTION _pgdyno.telling_memory(p_subject _pgdyno.subject, p_current_kb bigint, p_workers int, p_small_too boolean)
RETURNS TABLE (kb numeric, why text) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    fit      numeric := _pgdyno.no_spill_kb(p_subject.method, p_subject.needed_kb, 0);
    one_pass numeric := 1.25 * greatest(sqrt(p_subject.needed_kb * _pgdyno.kb_per_merged_run()), p_subject.needed_kb / _pgdyno.most_merged_runs());
    no_spill numeric := _pgdyno.no_spill_kb(p_subject.method, p_subject.needed_kb, p_workers);
BEGIN
    IF p_subject.method = 'hnsw' THEN
        RETURN QUERY SELECT no_spill, 'the graph fits';
        RETURN QUERY SELECT no_spill - fit / 2, 'half of the graph fits' WHERE p_small_too;
    ELSIF fit IS NOT NULL THEN
        RETURN QUERY VALUES (no_spill, 'no spill'),
                            (least(fit, one_pass * (p_workers + 1)), 'one merge pass' || CASE WHEN p_workers > 0 THEN ' in each process' ELSE '' END);
        RETURN QUERY SELECT * FROM (VALUES (least(fit, one_pass) / 4, 'several merge passes'), (fit / 2, 'a few long runs')) v WHERE p_small_too;
        RETURN QUERY SELECT sqrt(one_pass * fit / 2), 'between one merge pass and no spill' WHERE p_small_too AND fit > 32 * one_pass;
    ELSIF p_subject.least_kb > p_current_kb THEN
        RETURN QUERY VALUES (_pgdyno.enough_memory_kb(p_subject)::numeric, 'the least at which it builds'),
                            (_pgdyno.enough_memory_kb(p_subject) * 2, 'twice the least');
    ELSE
        RETURN QUERY VALUES (p_current_kb::numeric, 'the current memory'), (p_current_kb * 4.0, 'more than now');
        RETURN QUERY SELECT * FROM (VALUES (p_current_kb / 16.0, 'much less than now'), (p_current_kb / 4.0, 'less than now')) v (kb, why)
                     WHERE p_small_too AND v.kb >= coalesce(p_subject.least_kb, 0);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.chosen_candidates(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_dataset _pgdyno.dataset)
RETURNS TABLE (settings jsonb, why text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    current text := _pgdyno.server_setting(p_sweep.server, 'maintenance_work_mem');
    fixed   int := p_sweep.settings->>'max_parallel_maintenance_workers';
    most    int := (SELECT min(coalesce(p_sweep.settings->>name, _pgdyno.server_setting(p_sweep.server, name))::int)
                    FROM unnest('{max_parallel_maintenance_workers,max_parallel_workers,max_worker_processes}'::text[]) name);
    parallel boolean := p_subject.unsafe_function IS NULL AND _pgdyno.builds_in_parallel(p_sweep.server, p_subject.method) IS TRUE;
    -- An HNSW build is long even on a small heap.
    vary_workers boolean := fixed IS NULL AND most > 0 AND parallel
        AND (p_subject.method = 'hnsw' OR p_dataset.heap_bytes + p_dataset.toast_bytes
                >= pg_size_bytes(_pgdyno.server_setting(p_sweep.server, 'min_parallel_table_scan_size')));
    ceiling bigint := greatest(_pgdyno.memory_ceiling(p_sweep.server), _pgdyno.enough_memory_kb(p_subject));
BEGIN
    IF ceiling > _pgdyno.memory_ceiling(p_sweep.server) AND NOT p_sweep.settings ? 'maintenance_work_mem'
       AND ceiling > _pgdyno.kilobytes(_pgdyno.server_setting(p_sweep.server, 'effective_cache_size')) / 2 THEN
        PERFORM _pgdyno.refuse(
            format('%s needs at least %s of memory, which the server may not have',
                   p_subject.name, _pgdyno.size(p_subject.least_kb * 1024)),
            format('Use fewer lists or, if the server has it to spare, --vary maintenance_work_mem=%s.',
                   _pgdyno.show_quantity(ceiling, 'kB')));
    END IF;
    RETURN QUERY
    SELECT DISTINCT ON (c.point) c.point, c.purpose
    FROM (SELECT jsonb_build_object('maintenance_work_mem', current) || p_sweep.settings,
                 CASE WHEN p_sweep.settings ? 'maintenance_work_mem' THEN 'the fixed settings' ELSE 'the server''s current setting' END, 0
          UNION ALL
          SELECT jsonb_strip_nulls(jsonb_build_object(
                     'maintenance_work_mem', _pgdyno.show_quantity(least(wanted_kb, ceiling), 'kB'),
                     'max_parallel_maintenance_workers', CASE WHEN vary_workers THEN w.workers::text END)) || p_sweep.settings,
                 CASE WHEN p_sweep.settings ? 'maintenance_work_mem' THEN 'another number of workers'
                      WHEN wanted_kb > ceiling THEN 'the most that the server can be expected to have'
                      WHEN wanted_kb > _pgdyno.round_memory(m.kb) THEN 'the least that gets these workers'
                      ELSE m.why END,
                 m.place
          FROM unnest(CASE WHEN vary_workers THEN ARRAY[0, (most + 1) / 2, most] WHEN parallel THEN ARRAY[coalesce(fixed, 0)] ELSE '{0}' END) w (workers),
               _pgdyno.telling_memory(p_subject, _pgdyno.kilobytes(current), w.workers, w.workers = 0 OR NOT vary_workers)
                   WITH ORDINALITY m (kb, why, place),
               -- The server launches a worker only if each process gets 32MB.
               _pgdyno.round_memory(greatest(m.kb, CASE WHEN vary_workers AND w.workers > 0
                                                        THEN 32768 * (w.workers + 1) END)) wanted_kb
         ) c (point, purpose, place)
    ORDER BY c.point, c.place;
END $$;

-- Names a candidate by what sets it apart: '64MB, 2 workers'.
CREATE OR REPLACE FUNCTION _pgdyno.label(p_settings jsonb, p_fixed jsonb) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(CASE s.key
               WHEN 'maintenance_work_mem' THEN s.value
               WHEN 'max_parallel_maintenance_workers' THEN _pgdyno.plural(s.value::int, 'worker')
               ELSE s.key || '=' || s.value END,
           ', ' ORDER BY s.key <> 'maintenance_work_mem', s.key <> 'max_parallel_maintenance_workers', s.key)
    FROM jsonb_each_text(p_settings) s
    WHERE NOT p_fixed ? s.key OR s.key = 'maintenance_work_mem'
$$;

-- Whether the memory and the varied settings give the build that the server would do by itself.
CREATE OR REPLACE FUNCTION _pgdyno.is_current(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_dataset _pgdyno.dataset, p_settings jsonb)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce(bool_and(s.value IS NOT DISTINCT FROM CASE s.key
        WHEN 'max_parallel_maintenance_workers' THEN (
            SELECT _pgdyno.unpinned_workers(p_sweep, p_subject, p_dataset,
                _pgdyno.kilobytes(coalesce(p_settings->>'maintenance_work_mem', _pgdyno.server_setting(p_sweep.server, 'maintenance_work_mem'))), 1)::text)
        ELSE _pgdyno.server_setting(p_sweep.server, s.key) END), true)
    FROM jsonb_each_text(p_settings) s WHERE NOT p_sweep.settings ? s.key OR s.key = 'maintenance_work_mem'
$$;

CREATE OR REPLACE FUNCTION _pgdyno.add_candidates(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_dataset _pgdyno.dataset)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO _pgdyno.candidate (subject_id, settings, label, memory_kb, workers, baseline, chosen_for)
    SELECT p_subject.id, c.settings, _pgdyno.label(jsonb_build_object('maintenance_work_mem', memory) || c.settings, p_sweep.settings),
           _pgdyno.kilobytes(memory), (c.settings->>'max_parallel_maintenance_workers')::int,
           CASE WHEN p_sweep.vary IS NULL THEN c.why = 'the server''s current setting'
                ELSE _pgdyno.is_current(p_sweep, p_subject, p_dataset, c.settings) END,
           c.why
    FROM (SELECT p_sweep.settings || g.point, NULL, g.place
          FROM unnest(_pgdyno.grid(p_sweep.vary)) WITH ORDINALITY g (point, place) WHERE p_sweep.vary IS NOT NULL
          UNION ALL
          SELECT a.settings, a.why, 0 FROM _pgdyno.chosen_candidates(p_sweep, p_subject, p_dataset) a WHERE p_sweep.vary IS NULL
         ) c (settings, why, place),
         coalesce(c.settings->>'maintenance_work_mem', _pgdyno.server_setting(p_sweep.server, 'maintenance_work_mem')) memory
    ORDER BY 4, 5, c.place
$$;
