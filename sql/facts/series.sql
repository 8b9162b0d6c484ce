-- What a series holds.

CREATE FUNCTION _pgdyno.series_of(p_sweep_id bigint) RETURNS SETOF _pgdyno.series
LANGUAGE sql STABLE AS $$
    SELECT series.* FROM _pgdyno.subject JOIN _pgdyno.series ON series.subject_id = subject.id
    WHERE subject.sweep_id = p_sweep_id
$$;

CREATE FUNCTION _pgdyno.candidates_of(p_series _pgdyno.series, p_definition_id bigint) RETURNS SETOF _pgdyno.candidate
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.candidate WHERE series_id = p_series.id AND definition_id = p_definition_id
$$;

CREATE FUNCTION _pgdyno.is_sampled(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM _pgdyno.series WHERE subject_id = p_subject_id AND is_sample) $$;

CREATE FUNCTION _pgdyno.last_round(p_series _pgdyno.series) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(p_series.last_round, 10) $$;

CREATE FUNCTION _pgdyno.most_finalists() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 3 $$;

-- The trials that count: those that built the index, without warm-ups.
CREATE FUNCTION _pgdyno.timed_trials(p_candidate_id bigint) RETURNS SETOF _pgdyno.trial
LANGUAGE sql STABLE AS $$
    SELECT * FROM _pgdyno.trial WHERE candidate_id = p_candidate_id AND outcome = 'ok' AND round > 0 AND seconds > 0
$$;

-- Also one that builds nothing.
CREATE FUNCTION _pgdyno.has_result(p_candidate_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.trial WHERE candidate_id = p_candidate_id AND outcome = 'ok' AND round > 0)
$$;

CREATE FUNCTION _pgdyno.has_times(p_series_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.candidate, _pgdyno.timed_trials(candidate.id) WHERE series_id = p_series_id)
$$;

CREATE FUNCTION _pgdyno.has_failed(p_candidate _pgdyno.candidate) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_candidate.state IN ('failed', 'set_aside') $$;

-- Whether any of the candidates that were asked for is, or was, to be built at full size.
CREATE FUNCTION _pgdyno.has_finalists(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM _pgdyno.candidate
        WHERE series_id = (_pgdyno.full_series(p_subject_id)).id
          AND (state = 'active' OR EXISTS (SELECT FROM _pgdyno.trial WHERE trial.candidate_id = candidate.id)))
$$;
