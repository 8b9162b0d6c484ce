-- Where a rebuild spends its time: on the builds that decide the total. The others get their figures from those.

-- Of a partitioned index only the largest part is rehearsed. The longest builds are taken for as long as asking costs
-- under a fifth of the rebuild, or under a minute. A thorough effort also tries workers and more memory.
CREATE FUNCTION _pgdyno.share_out_effort(p_sweep_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    trivial_seconds  constant float8 := 0.1;
    seconds_to_start constant float8 := 1; -- of the steps around one index's builds
    most_subjects    constant int := 200;
BEGIN
    WITH parts AS MATERIALIZED (
        SELECT root_oid, position, heap_bytes, table_oid, problem,
               _pgdyno.rough_seconds(listed) AS seconds, _pgdyno.most_rough_seconds(listed) AS most_seconds
        FROM _pgdyno.listed_index listed WHERE sweep_id = p_sweep_id AND kind = 'index'),
    whole AS (
        SELECT (array_agg(position ORDER BY heap_bytes DESC, table_oid))[1] AS position,
               sum(seconds) AS seconds, sum(most_seconds) AS most_seconds,
               seconds_to_start + least(max(seconds), 2 + max(seconds) / 10) AS asking
        FROM parts WHERE problem IS NULL GROUP BY root_oid),
    ranked AS (
        SELECT *, row_number() OVER by_time AS place, sum(asking) OVER by_time AS asking_so_far,
               sum(seconds) OVER () AS total
        FROM whole WINDOW by_time AS (ORDER BY most_seconds DESC, position))
    UPDATE _pgdyno.listed_index listed
    SET effort = CASE WHEN place <= 2 OR seconds >= total / 10 THEN 'thorough' ELSE 'brief' END
    FROM ranked
    WHERE listed.sweep_id = p_sweep_id AND listed.position = ranked.position
      AND most_seconds >= greatest(trivial_seconds, total / 1000)
      AND place <= most_subjects AND asking_so_far <= greatest(60, total / 5);
END $$;

-- A build with no workers and the current memory, or with what its method needs.
CREATE FUNCTION _pgdyno.few_proposals(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition, p_effort text)
RETURNS _pgdyno.proposal[] LANGUAGE sql STABLE AS $$
    WITH tried AS (
        SELECT coalesce((p_sweep.settings->>'max_parallel_maintenance_workers')::int, 0) AS workers
        UNION
        SELECT max(allowed) FROM unnest(_pgdyno.workers_to_try(p_sweep, p_definition)) allowed
        HAVING p_effort = 'thorough' AND count(*) > 0),
    usual AS (
        SELECT workers, ceiling_kb, greatest(
                   _pgdyno.current_memory_kb(p_sweep), _pgdyno.enough_memory_kb(p_definition),
                   CASE WHEN workers > 0 THEN _pgdyno.kb_per_process() * (workers + 1) END,
                   CASE WHEN _pgdyno.family_of(p_definition) = 'graph'
                        THEN least(ceiling_kb, _pgdyno.no_spill_kb('graph', p_definition.needed_kb, workers)) END) AS kb
        FROM tried, _pgdyno.memory_ceiling_kb(p_sweep) ceiling_kb),
    memory AS (
        SELECT workers, kb FROM usual
        UNION
        SELECT workers, greatest(usual.kb, least(ceiling_kb, _pgdyno.round_memory(telling.kb)))
        FROM usual, _pgdyno.telling_memory(p_definition, usual.kb, workers) telling
        WHERE p_effort = 'thorough' AND NOT telling.is_small)
    SELECT array_agg(DISTINCT ROW(_pgdyno.with_workers(
        CASE WHEN p_sweep.settings ? 'maintenance_work_mem' THEN fixed ELSE _pgdyno.with_memory(fixed, kb) END,
        workers), NULL)::_pgdyno.proposal)
    FROM memory, _pgdyno.fixed_settings(p_sweep) fixed
$$;

-- In a rebuild the errors of many builds even out, so each needs few rounds.
CREATE FUNCTION _pgdyno.limit_rounds(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.series
    SET last_round = coalesce(p_sweep.rounds, CASE (_pgdyno.listed_index_of(subject)).effort
        WHEN 'thorough' THEN 2 WHEN 'brief' THEN 1 ELSE _pgdyno.sampled_rounds(p_sweep) END)
    FROM _pgdyno.subject WHERE subject.sweep_id = p_sweep.id AND series.subject_id = subject.id
$$;

-- A listed index has a size to go by, where a new one has only an estimate.
CREATE FUNCTION _pgdyno.rough_seconds_of(p_subject _pgdyno.subject) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT coalesce(_pgdyno.rough_seconds(_pgdyno.listed_index_of(p_subject)),
                    _pgdyno.rough_seconds(_pgdyno.asked_definition(p_subject.id),
                                          _pgdyno.whole_dataset(p_subject.source_id)))
$$;
