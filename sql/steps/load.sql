-- The load step: one piece of a scratch table. The target knows how far a table is loaded; the store only follows.

CREATE FUNCTION _pgdyno.generator_for(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.generator
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_slots_per_chunk constant int := 8192;
    bytes_per_chunk      constant int := 400000;
    recipe        _pgdyno.recipe := _pgdyno.dataset_recipe(p_sweep, p_dataset);
    vector_schema text := (_pgdyno.target_server(p_sweep.id)).vector_schema;
    stretch       bigint;
    generator     _pgdyno.generator;
BEGIN
    generator.key_type := _pgdyno.key_type(p_sweep.key, vector_schema);
    generator.filler := _pgdyno.filler();
    generator.slots := _pgdyno.slots(recipe);
    generator.slots_per_chunk := greatest(1, least(most_slots_per_chunk,
        bytes_per_chunk * p_dataset.rows / greatest(1, p_dataset.heap_bytes + p_dataset.toast_bytes)));
    generator.keys_query := _pgdyno.qualified_keys_query(recipe, 'chunk.first_slot', 'chunk.last_slot', vector_schema);

    -- A numeric is as wide as its digits, so a sample's keys are spread over the whole table's range, by a factor
    -- that makes no trailing zeros.
    IF p_sweep.key = 'numeric' AND p_dataset.share < 1 THEN
        stretch := (coalesce(p_sweep.distinct_keys, p_sweep.rows) / coalesce(recipe.distinct_keys, recipe.rows)) | 1;
        generator.keys_query := format('SELECT id * %s AS id FROM (%s) unstretched',
                                       stretch + CASE WHEN stretch % 5 = 0 THEN 2 ELSE 0 END, generator.keys_query);
    END IF;
    RETURN generator;
END $$;

-- For a load or a freeze step. NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.load_order_for(p_job_id bigint) RETURNS _pgdyno.load_order
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dataset    _pgdyno.dataset := _pgdyno.dataset_of((SELECT step FROM _pgdyno.step WHERE job_id = p_job_id));
    sweep      _pgdyno.sweep := _pgdyno.get_sweep(dataset.sweep_id);
    load_order _pgdyno.load_order;
BEGIN
    IF dataset.id IS NULL THEN
        RETURN NULL;
    END IF;
    load_order.pieces := dataset.pieces;
    load_order.is_unlogged := sweep.unlogged;
    IF _pgdyno.is_copy(dataset) THEN
        load_order.original := _pgdyno.original_of(sweep, dataset);
    ELSE
        load_order.generator := _pgdyno.generator_for(sweep, dataset);
    END IF;
    load_order.hold_out := _pgdyno.hold_out_order(sweep, dataset);
    load_order.replay := _pgdyno.replay_order_for(sweep, dataset);
    RETURN load_order;
END $$;

-- Notes that a copy has to start again because its source changed. The third time, the sweep gives up.
CREATE FUNCTION _pgdyno.note_restart(p_dataset _pgdyno.dataset, p_how text, p_cause text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    most_restarts constant int := 3;
BEGIN
    UPDATE _pgdyno.dataset SET rewrites = rewrites + 1 WHERE id = p_dataset.id RETURNING * INTO p_dataset;
    IF p_dataset.rewrites >= most_restarts THEN
        PERFORM _pgdyno.fail_table(p_dataset,
            format('%s was %s %s times while it was being copied, %s, and each time the copy had to start again',
                   (_pgdyno.get_source(p_dataset.source_id)).table_name, p_how, p_dataset.rewrites, p_cause),
            'Rehearse while it is left alone, or on a table that you fill from it.');
    END IF;
END $$;

CREATE FUNCTION _pgdyno.finish_load(p_job_id bigint, p_report _pgdyno.load_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    most_written_share constant float8 := 0.01;
    -- It holds back VACUUM in the whole database.
    longest_snapshot   constant interval := '10 min';
    step   _pgdyno.step := _pgdyno.hold_step(p_job_id);
    loaded _pgdyno.dataset := _pgdyno.dataset_of(step);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    UPDATE _pgdyno.dataset SET pieces_done = p_report.pieces_done WHERE id = loaded.id;
    IF p_report.lacks_table THEN
        PERFORM _pgdyno.unload(loaded.id);
    ELSIF p_report.lacks_origin THEN
        PERFORM _pgdyno.unload(loaded.drawn_from);
    ELSIF p_report.was_rewritten AND loaded.drawn_from IS NULL THEN
        PERFORM _pgdyno.note_restart(loaded, 'rewritten', 'as by REFRESH MATERIALIZED VIEW or TRUNCATE');
    ELSIF p_report.written_share > most_written_share AND loaded.spent > longest_snapshot THEN
        PERFORM _pgdyno.fail_table(loaded,
            format('%s of %s was written to while it was copied, and a copy in one snapshot would hold that for %s',
                   _pgdyno.percent(p_report.written_share), (_pgdyno.get_source(loaded.source_id)).table_name,
                   date_trunc('second', loaded.spent)),
            'Rehearse on a smaller sample, at a quieter time, or on a clone.');
    ELSIF p_report.written_share > most_written_share THEN
        -- A row that moves between two pieces is missed, or copied twice. One piece has one snapshot.
        PERFORM _pgdyno.start_dataset_anew(loaded.id);
        UPDATE _pgdyno.dataset SET pieces = 1 WHERE id = loaded.id;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
