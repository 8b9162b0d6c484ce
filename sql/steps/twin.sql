-- The twin step makes the twin of one dataset. Its table is then loaded like any other, and before it is frozen, the
-- statements of a migration that come before its builds run on it.

-- NULL if the job no longer counts.
CREATE FUNCTION _pgdyno.twin_step_order_for(p_job_id bigint) RETURNS _pgdyno.twin_step_order
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.twin_order_for(sweep, _pgdyno.real_server(sweep.id), _pgdyno.target_server(sweep.id), CASE
               WHEN dataset.timing_twin_id IS NOT NULL THEN _pgdyno.contents_for_timing(sweep.id, 'tables')
               ELSE ROW(ARRAY[_pgdyno.copy_request(source.table_name, _pgdyno.columns_of(source.id))],
                        source.replay_before IS NOT NULL, false, true, false, NULL, NULL, NULL)
                        ::_pgdyno.twin_contents END),
           _pgdyno.address_of_rows(sweep),
           ARRAY(SELECT _pgdyno.scratch_table_for(each, each.table_name, true, false)
                 FROM _pgdyno.datasets_with(dataset.id) each)
    FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = step.sweep_id,
         _pgdyno.dataset_of(step) dataset, _pgdyno.get_source(dataset.source_id) source
    WHERE job_id = p_job_id
$$;

-- A table that the plan could have, and this twin cannot, has changed on the source.
CREATE FUNCTION _pgdyno.finish_twin(p_job_id bigint, p_has_table boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    made    _pgdyno.dataset := _pgdyno.dataset_of(step);
    failure _pgdyno.failure;
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF p_has_table THEN
        UPDATE _pgdyno.dataset SET has_twin = true WHERE id IN (SELECT id FROM _pgdyno.datasets_with(made.id));
    ELSE
        failure.code := '42804';
        PERFORM _pgdyno.fail_copy(made, failure);
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;

-- NULL if no statement comes before the builds. A routine's body may name a column that is only filler here.
CREATE FUNCTION _pgdyno.replay_order_for(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset) RETURNS _pgdyno.replay_order
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.twin_script(_pgdyno.replayed_statements(source), p_sweep.search_path,
                               _pgdyno.date_settings((_pgdyno.real_server(p_sweep.id)).settings)
                                   || '{"(check_function_bodies,off)"}'),
           _pgdyno.built_table(p_dataset),
           _pgdyno.call_of('_pgdyno.advance_sequences', jsonb_build_object('table', table_name))
    FROM _pgdyno.get_source(p_dataset.source_id) source WHERE replay_before IS NOT NULL
$$;

-- The other statements keep their answers.
CREATE FUNCTION _pgdyno.give_up_copy(p_source_id bigint, p_why text) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET state = 'no_answer', note = p_why
    FROM _pgdyno.build JOIN _pgdyno.subject ON subject.build_id = build.id
    WHERE source_id = p_source_id AND (statement.sweep_id, statement.position) = (build.sweep_id, build.position)
      AND state = 'rehearsed';
    UPDATE _pgdyno.series SET state = 'done', error = p_why
    FROM _pgdyno.subject WHERE source_id = p_source_id AND subject_id = subject.id AND state = 'open';
$$;

CREATE FUNCTION _pgdyno.why_replay_failed(p_source _pgdyno.source, p_failure _pgdyno.replay_failure) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%s comes before it, and %s', _pgdyno.place_at(p_source.sweep_id, p_failure.position),
                  CASE p_failure.code WHEN '42501' THEN 'reads another table than the one that is copied, '
                                                        'or reaches outside the twin'
                                      ELSE format('failed on the copy with SQLSTATE %s', p_failure.code) END)
$$;
