-- What it means for a candidate, a subject or a sweep to fail. An extension that fails keeps the answer there was.

CREATE FUNCTION _pgdyno.sweep_has_times(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.series_of(p_sweep_id) WHERE _pgdyno.has_times(id))
        OR EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND seconds IS NOT NULL)
$$;

-- Of one subject, or with NULL of all.
CREATE FUNCTION _pgdyno.end_extension(p_sweep_id bigint, p_subject_id bigint, p_error text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.warn(p_sweep_id, (_pgdyno.get_subject(p_subject_id)).name, 'extension_failed',
                        format('The answer rests on the rounds so far, since the next one failed: %s.', p_error),
                        coalesce(p_hint, 'Extend the sweep again when that is mended.'));
    UPDATE _pgdyno.series
    SET state = 'done',
        round = coalesce((SELECT max(timed.round) FROM _pgdyno.candidate, _pgdyno.timed_trials(candidate.id) timed
                          WHERE series_id = series.id), round)
    WHERE id IN (SELECT id FROM _pgdyno.series_of(p_sweep_id))
      AND state = 'open' AND subject_id = coalesce(p_subject_id, subject_id);
    SELECT _pgdyno.end_timing(p_sweep_id) WHERE _pgdyno.is_timing(p_sweep_id);
$$;

CREATE FUNCTION _pgdyno.fail_sweep(p_sweep_id bigint, p_error text, p_hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (_pgdyno.get_sweep(p_sweep_id)).is_extended AND _pgdyno.sweep_has_times(p_sweep_id) THEN
        PERFORM _pgdyno.end_extension(p_sweep_id, NULL, p_error, p_hint);
        PERFORM _pgdyno.conclude(p_sweep_id);
    ELSE
        UPDATE _pgdyno.sweep SET state = 'failed', error = p_error, hint = p_hint, finished_at = clock_timestamp()
        WHERE id = p_sweep_id;
    END IF;
END $$;

CREATE FUNCTION _pgdyno.fail_table(p_dataset _pgdyno.dataset, p_error text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    SELECT CASE WHEN (_pgdyno.get_sweep(p_dataset.sweep_id)).skips_failed_tables
        THEN _pgdyno.give_up_table(p_dataset.sweep_id, (_pgdyno.get_source(p_dataset.source_id)).table_name, p_error)
        ELSE _pgdyno.fail_sweep(p_dataset.sweep_id, p_error, p_hint) END
$$;

CREATE FUNCTION _pgdyno.on_a_sample(p_reason text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'on a sample: ' || p_reason $$;

-- A candidate that is only forecast is out with the one that was built in its place.
CREATE FUNCTION _pgdyno.pass_on_failures(p_series_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.candidate asked
    SET state = built.state, hint = built.hint,
        reason = CASE asked.series_id WHEN built.series_id THEN built.reason ELSE _pgdyno.on_a_sample(built.reason) END
    FROM _pgdyno.candidate built
    WHERE built.series_id = p_series_id AND _pgdyno.has_failed(built)
      AND asked.id = ANY (built.stands_for) AND asked.state = 'forecast'
$$;

-- p_trial has the outcome, error_code, error and hint to note. p_fault is whose it is: the candidate's or, where no
-- other setting would help, the definition's or the subject's.
CREATE FUNCTION _pgdyno.fail_trial(p_trial _pgdyno.trial, p_fault text DEFAULT 'candidate') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own   _pgdyno.series := _pgdyno.get_series((_pgdyno.get_candidate(p_trial.candidate_id)).series_id);
    sweep _pgdyno.sweep := _pgdyno.sweep_of_subject(own.subject_id);
BEGIN
    UPDATE _pgdyno.trial
    SET outcome = p_trial.outcome, error_code = p_trial.error_code, error = p_trial.error, hint = p_trial.hint,
        finished_at = coalesce(finished_at, clock_timestamp())
    WHERE id = p_trial.id;
    IF sweep.is_extended AND (EXISTS (SELECT FROM _pgdyno.timed_trials(p_trial.candidate_id))
                              OR p_fault = 'subject' AND _pgdyno.has_times(own.id)) THEN
        PERFORM _pgdyno.end_extension(sweep.id, own.subject_id, p_trial.error, p_trial.hint);
        RETURN;
    END IF;

    UPDATE _pgdyno.candidate SET state = 'failed', reason = p_trial.error, hint = p_trial.hint
    WHERE id = p_trial.candidate_id;
    PERFORM _pgdyno.pass_on_failures(own.id);
    IF p_fault = 'definition' THEN
        UPDATE _pgdyno.candidate SET state = 'failed', reason = p_trial.error, hint = p_trial.hint
        WHERE definition_id = (_pgdyno.get_candidate(p_trial.candidate_id)).definition_id AND state <> 'failed';
    ELSIF p_fault = 'subject' THEN
        UPDATE _pgdyno.series SET state = 'failed', error = p_trial.error, hint = p_trial.hint
        WHERE subject_id = own.subject_id AND (own.is_sample OR id = own.id);
    END IF;
END $$;
