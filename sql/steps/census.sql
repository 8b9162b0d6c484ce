-- The census step comes before a real table's samples. It asks the table's server what no sample can tell: how often
-- a subject's keys repeat in the whole table and, if that outgrows the cache, how fast it is read.

-- The first of a subject's definitions that is yet to have its keys counted, or else the asked one.
CREATE FUNCTION _pgdyno.counted_definition(p_subject_id bigint) RETURNS _pgdyno.definition
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.definition WHERE subject_id = p_subject_id
    ORDER BY keys_query IS NULL OR is_counted, id LIMIT 1
$$;

-- Definitions with the same keys share a census.
CREATE FUNCTION _pgdyno.end_census(p_subject_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.definition SET is_counted = true
    WHERE subject_id = p_subject_id AND keys_query = (_pgdyno.counted_definition(p_subject_id)).keys_query;
    UPDATE _pgdyno.subject
    SET needs_census = (SELECT keys_query IS NOT NULL AND NOT is_counted FROM _pgdyno.counted_definition(p_subject_id))
    WHERE id = p_subject_id;
$$;

-- It may take as long as three builds on the largest sample, but from 0.5 to 10 s, and a brief one as long as one.
-- All of a sweep's together get a twentieth of its budget at most.
CREATE FUNCTION _pgdyno.census_plan_for(p_subject _pgdyno.subject) RETURNS _pgdyno.census_plan
LANGUAGE plpgsql STABLE AS $$
DECLARE
    keys_to_follow  constant float8 := 1e5;
    keys_per_second constant float8 := 4e6;
    sweep      _pgdyno.sweep := _pgdyno.get_sweep(p_subject.sweep_id);
    definition _pgdyno.definition := _pgdyno.counted_definition(p_subject.id);
    whole      _pgdyno.dataset := _pgdyno.whole_dataset(p_subject.source_id);
    largest    float8 := (SELECT max(share) FROM _pgdyno.dataset WHERE source_id = whole.source_id AND share < 1);
    build      float8 := largest * _pgdyno.rough_seconds_of(p_subject);
    blocks     bigint := (SELECT greatest(1, max(leaf)) FROM unnest(_pgdyno.leaf_blocks(whole)) leaf);
    -- Only its order of magnitude counts.
    keys       float8 := greatest(1, whole.rows) * CASE _pgdyno.family_of(definition) WHEN 'inverted' THEN 8 ELSE 1 END;
    plan       _pgdyno.census_plan;
BEGIN
    plan.seconds := least(CASE WHEN p_subject.has_brief_census THEN greatest(0.1, build)
                               ELSE greatest(0.5, 3 * build) END,
                          10,
                          extract(epoch FROM sweep.budget) / 20
                              / (SELECT count(*) FROM _pgdyno.subject WHERE sweep_id = sweep.id));
    plan.length := _pgdyno.census_strip_blocks(blocks);
    plan.strips := ceil(blocks::numeric / plan.length);
    plan.followed := least(1, keys_to_follow / least(keys, keys_per_second * plan.seconds));
    RETURN plan;
END $$;

-- Up to 32 strips of 32MB at random places: long enough for the system to read ahead, as it will in the build.
-- None is longer than the source's buffers can spare.
CREATE FUNCTION _pgdyno.strips_to_time(p_whole _pgdyno.dataset, OUT first_blocks bigint[], OUT length bigint)
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT number * length FROM generate_series(0, longest / length - 1) number
                 ORDER BY _pgdyno.seeded((_pgdyno.get_sweep(p_whole.sweep_id)).seed, 'read ' || number) LIMIT 32),
           length
    FROM least(4096, _pgdyno.buffer_allowance(_pgdyno.get_sweep(p_whole.sweep_id)) / 8192) strip_blocks,
         LATERAL (SELECT max(blocks),
                         greatest(1, least(max(blocks), strip_blocks * max(blocks) / greatest(1, sum(blocks))))
                  FROM unnest(_pgdyno.leaf_blocks(p_whole)) blocks) leaves (longest, exact_length),
         CAST(exact_length AS bigint) length
$$;

-- A cold sweep times the disk in its trials. Among very many partitions the strips are so short as to time only seeks.
CREATE FUNCTION _pgdyno.needs_read_rate(p_whole _pgdyno.dataset) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_whole.disk_seconds_per_byte IS NULL AND NOT (_pgdyno.get_sweep(p_whole.sweep_id)).is_cold
       AND p_whole.heap_bytes > _pgdyno.server_bytes(_pgdyno.real_server(p_whole.sweep_id), 'effective_cache_size')
       AND (_pgdyno.strips_to_time(p_whole)).length >= 128
$$;

CREATE FUNCTION _pgdyno.subject_of(p_step _pgdyno.step) RETURNS _pgdyno.subject
LANGUAGE sql STABLE AS $$ SELECT _pgdyno.get_subject((_pgdyno.get_series(p_step.series_id)).subject_id) $$;

-- The routines look at the clock only between strips, and one strip of dear keys could lock the table for minutes.
CREATE FUNCTION _pgdyno.ask_in_time(p_plan _pgdyno.census_plan, p_statements text) RETURNS _pgdyno.question
LANGUAGE sql STABLE AS $$
    SELECT server, topic, format('SET LOCAL statement_timeout = %s; ', round(2000 * (p_plan.seconds + 1))) || statements
    FROM _pgdyno.ask('source', 'table 1', p_statements)
$$;

-- One round. The reads are timed first, before the count has brought any of the table into the cache.
CREATE FUNCTION _pgdyno.census_questions(p_job_id bigint, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject _pgdyno.subject := _pgdyno.subject_of((SELECT step FROM _pgdyno.step WHERE job_id = p_job_id));
    sweep   _pgdyno.sweep := _pgdyno.get_sweep(subject.sweep_id);
    whole   _pgdyno.dataset := _pgdyno.whole_dataset(subject.source_id);
    query   text := (_pgdyno.counted_definition(subject.id)).keys_query;
    plan    _pgdyno.census_plan;
    timed   record;
BEGIN
    IF subject.id IS NULL OR p_facts.tables <> '{}' THEN
        RETURN;
    END IF;
    plan := _pgdyno.census_plan_for(subject);
    IF _pgdyno.needs_read_rate(whole) THEN
        timed := _pgdyno.strips_to_time(whole);
        RETURN NEXT _pgdyno.ask_in_time(plan, _pgdyno.call_of('_pgdyno.time_reads',
            to_jsonb(timed) || _pgdyno.strip_limit(sweep, whole, timed.length) || jsonb_build_object(
                'rows', _pgdyno.source_rows(_pgdyno.get_source(whole.source_id)), 'seconds', plan.seconds / 2)));
    END IF;
    IF query IS NOT NULL THEN
        RETURN NEXT _pgdyno.ask_in_time(plan, _pgdyno.call_of('_pgdyno.count_keys',
            to_jsonb(plan) || _pgdyno.strip_limit(sweep, whole, plan.length) || jsonb_build_object(
                'keys_query', query, 'search_path', _pgdyno.build_path(sweep), 'seed', sweep.seed)));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.note_read_rate(p_whole _pgdyno.dataset, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.dataset
    SET disk_seconds_per_byte = _pgdyno.disk_seconds_per_byte(p_table.reads, (
        SELECT sum(least(strips.length, blocks - first_block))
               * _pgdyno.server_setting(_pgdyno.real_server(p_whole.sweep_id), 'block_size')::int
        FROM _pgdyno.strips_to_time(p_whole) strips, unnest(strips.first_blocks[:p_table.strips_timed]) first_block
        JOIN unnest(_pgdyno.leaf_blocks(p_whole)) blocks ON first_block < blocks))
    WHERE id = p_whole.id AND p_table.strips_timed > 0
$$;

CREATE FUNCTION _pgdyno.finish_census(p_job_id bigint, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    counted _pgdyno.subject := _pgdyno.subject_of(step);
    replied _pgdyno.table_facts := p_facts.tables[1];
    plan    _pgdyno.census_plan;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    plan := _pgdyno.census_plan_for(counted);
    PERFORM _pgdyno.note_read_rate(_pgdyno.whole_dataset(counted.source_id), replied);
    IF replied.strips_read > 0 THEN
        INSERT INTO _pgdyno.key_class (definition_id, keys, strips, rows_per_strip, key_bytes)
        SELECT definition.id, keys, strips, rows_per_strip, key_bytes
        FROM _pgdyno.key_classes(replied.tallies, replied.strips_read::float8 / plan.strips, plan.followed),
             _pgdyno.definition
        WHERE subject_id = counted.id AND keys_query = (_pgdyno.counted_definition(counted.id)).keys_query;
    END IF;
    PERFORM _pgdyno.end_census(counted.id);
    PERFORM _pgdyno.end_step(step);
END $$;
