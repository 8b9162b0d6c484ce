-- The freeze step ends a load. Here the store learns what the table is really like, and whether it can be trusted.

CREATE FUNCTION _pgdyno.warn_of_copy(p_dataset _pgdyno.dataset, p_report _pgdyno.freeze_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    not_copied constant text := 'free space, dead rows and dropped columns are not copied.';
    source     text := (_pgdyno.get_source(p_dataset.source_id)).table_name;
    real_bytes numeric := (SELECT sum(heap_bytes) FROM _pgdyno.leaves(p_dataset));
BEGIN
    IF p_dataset.share < 1 THEN
        IF p_dataset.rows > 1000 AND p_report.rows < p_dataset.rows / 2 THEN
            PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'copy_differs',
                format('A sample of %s got under half of the rows that were expected.', source),
                'If the table has shrunk, the forecast is for its earlier size. Start a new sweep.');
        ELSIF p_dataset.rows > 10000 AND p_report.heap_bytes < 0.8 * p_dataset.share * real_bytes THEN
            PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'copy_differs',
                format('The samples are denser than %s: %s', source, not_copied),
                'The forecast allows for reading the real table''s pages, but not for checking its dead rows.');
        END IF;
        RETURN;
    END IF;
    IF abs(p_report.heap_bytes - real_bytes) > greatest(0.02 * real_bytes, pg_size_bytes('512kB')) THEN
        PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'copy_differs',
            format('The copy takes %s and %s takes %s: %s',
                   _pgdyno.size(p_report.heap_bytes), source, _pgdyno.size(real_bytes), not_copied),
            'Expect the scan of the real table to differ in that proportion.');
    END IF;
    IF abs(p_report.rows - p_dataset.rows) > 0.05 * p_dataset.rows THEN
        PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'copy_differs',
            format('The copy has %s rows, and a sample of %s suggested %s.', p_report.rows, source, p_dataset.rows),
            'If the table was being written to, copy it again at a quieter time.');
    END IF;
    IF p_report.reordered_column IS NOT NULL THEN
        PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'copy_differs',
            format('The copy''s rows are not in the order that the statistics of %s show for column "%s".',
                   source, p_report.reordered_column),
            'Those statistics may be stale. If they are not, an index on that column will build at another speed.');
    END IF;
END $$;

-- The plan's estimate is never ten times too high. It may be twice, unless the plan counted every row or the source
-- was seen to be rewritten.
CREATE FUNCTION _pgdyno.was_emptied(p_dataset _pgdyno.dataset, p_rows bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_rows <= p_dataset.rows / 10
        OR p_rows < p_dataset.rows / 2 AND (p_dataset.rewrites > 0 OR _pgdyno.was_counted_whole(p_dataset))
$$;

CREATE FUNCTION _pgdyno.accept_table(p_dataset _pgdyno.dataset, p_report _pgdyno.freeze_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    telling_rows constant int := 100000;
BEGIN
    IF p_report.unfrozen_pages > 64 + 0.1 * p_report.pages THEN
        PERFORM _pgdyno.warn(p_dataset.sweep_id, NULL, 'not_frozen',
            'An old transaction or replication slot on the target kept VACUUM from freezing the scratch table.',
            'Builds check each row a little longer. Look for old transactions in pg_stat_activity.');
    END IF;
    UPDATE _pgdyno.dataset
    SET ready = true, rewrites = 0, held_out = p_report.held_out,
        rows = p_report.rows, heap_bytes = p_report.heap_bytes, toast_bytes = p_report.toast_bytes
    WHERE id = p_dataset.id;
    -- A large sample counts a large table's rows better than the plan could.
    IF p_dataset.share < 1 AND p_report.rows > telling_rows AND _pgdyno.is_copy(p_dataset) THEN
        UPDATE _pgdyno.dataset SET rows = p_report.rows / p_dataset.share
        WHERE source_id = p_dataset.source_id AND share = 1 AND spent = '0'
          AND NOT _pgdyno.was_counted_whole(p_dataset);
    END IF;
END $$;

-- Until the real table is analysed, the planner takes the pages that a migration adds to be as full as the others were.
CREATE FUNCTION _pgdyno.note_assumed_rows(p_dataset _pgdyno.dataset, p_report _pgdyno.freeze_report) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.source
    SET assumed_rows = greatest(assumed_rows, p_report.loaded_rows / p_dataset.share * (1 + added_bytes / real_bytes))
    FROM (SELECT greatest(0, p_report.heap_bytes - p_report.loaded_bytes) / p_dataset.share AS added_bytes,
                 greatest(1, sum(heap_bytes)) AS real_bytes
          FROM _pgdyno.leaves(p_dataset)) pages
    WHERE id = p_dataset.source_id
$$;

CREATE FUNCTION _pgdyno.finish_freeze(p_job_id bigint, p_report _pgdyno.freeze_report) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    dataset _pgdyno.dataset := _pgdyno.dataset_of(step);
    origin  _pgdyno.source := _pgdyno.get_source(dataset.source_id);
    source  text := origin.table_name;
    -- A sample that is drawn anew may get other rows.
    by_chance float8 := CASE WHEN dataset.share < 1 THEN 5 * sqrt(dataset.rows) END;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF (p_report.failure).code IS NOT NULL THEN
        PERFORM _pgdyno.give_up_copy(origin.id, _pgdyno.why_replay_failed(origin, p_report.failure));
    ELSIF NOT p_report.is_whole THEN
        PERFORM _pgdyno.unload(dataset.id);
    ELSIF source IS NULL AND p_report.rows <> dataset.rows THEN
        PERFORM _pgdyno.fail_sweep(step.sweep_id,
            format('the scratch table got %s rows instead of %s', p_report.rows, dataset.rows),
            'Look for something that changes tables in the schema pgdyno_scratch.');
    ELSIF abs(p_report.rows - dataset.rows) > greatest(0.02 * dataset.rows, by_chance)
          AND EXISTS (SELECT FROM _pgdyno.series WHERE dataset_id = dataset.id AND _pgdyno.has_times(id)) THEN
        -- Times from tables of different sizes must not be mixed.
        PERFORM _pgdyno.warn(step.sweep_id, NULL, 'source_changed',
            format('No more trials were run: a new copy of %s has %s rows, and the times so far are for %s.',
                   source, p_report.rows, dataset.rows),
            'Start a new sweep for the table as it is now.');
        PERFORM _pgdyno.close_series(id, false) FROM _pgdyno.series WHERE dataset_id = dataset.id AND state = 'open';
    ELSIF origin.is_altered AND dataset.share < 1 AND p_report.rows < least(100, dataset.rows / 2) THEN
        PERFORM _pgdyno.give_up_copy(origin.id, 'the statements before it leave too few rows in a sample');
    ELSIF origin.is_altered THEN
        PERFORM _pgdyno.note_assumed_rows(dataset, p_report);
        PERFORM _pgdyno.accept_table(dataset, p_report);
        -- The whole table will be as the largest sample is, and not as the source has it now.
        UPDATE _pgdyno.dataset whole
        SET rows = p_report.rows / dataset.share, heap_bytes = p_report.heap_bytes / dataset.share,
            toast_bytes = p_report.toast_bytes / dataset.share
        WHERE whole.source_id = origin.id AND whole.share = 1 AND whole.spent = '0' AND NOT EXISTS (
            SELECT FROM _pgdyno.dataset larger WHERE larger.source_id = origin.id AND larger.ready
              AND larger.share > dataset.share);
    ELSIF _pgdyno.was_emptied(dataset, p_report.rows) THEN
        PERFORM _pgdyno.fail_table(dataset,
            format('the copy of %s got %s where about %s were expected: the table was emptied meanwhile',
                   source, _pgdyno.plural(p_report.rows, 'row'), dataset.rows),
            'Start the sweep again when the table holds its usual rows.');
    ELSE
        PERFORM _pgdyno.warn_of_copy(dataset, p_report) WHERE source IS NOT NULL;
        PERFORM _pgdyno.accept_table(dataset, p_report);
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;
