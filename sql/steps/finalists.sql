-- What follows a subject's samples: its end or, with "confirm", trials of the finalists at full size.

CREATE OR REPLACE FUNCTION _pgdyno.most_finalists() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 3 $$;

-- Whether any of the subject's own candidates is, or was, to be built.
CREATE OR REPLACE FUNCTION _pgdyno.has_finalists(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.candidate c WHERE c.subject_id = p_subject_id
                   AND (c.state = 'active' OR EXISTS (SELECT FROM _pgdyno.trial t WHERE t.candidate_id = c.id)))
$$;

-- The finalists are the pick, its rivals, and the next fastest if there is no rival. A current setting that is
-- a rival comes first among those. They are built only if the load, a warm-up and one round fit the budget.
CREATE OR REPLACE FUNCTION _pgdyno.end_sampling(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    forecast  _pgdyno.recommendation;
    finalists bigint[];
    takes     interval;
BEGIN
    IF p_sweep.confirm THEN
        forecast := _pgdyno.forecast_recommendation(p_sweep, p_subject);
        SELECT array_agg(id), make_interval(secs => least(1e9, sum(seconds) + max(seconds))) INTO finalists, takes
        FROM (SELECT candidate.id, predicted.seconds, is_rival,
                     row_number() OVER (ORDER BY candidate.id = forecast.pick DESC, is_rival DESC,
                                                 candidate.baseline AND is_rival DESC, predicted.seconds) AS place
              FROM _pgdyno.predictions(p_subject.id, NULL) predicted
              JOIN _pgdyno.candidate ON candidate.id = predicted.candidate_id,
                   coalesce(candidate.id = ANY (forecast.rivals), false) is_rival
              WHERE (predicted.standing).build = candidate.id) ranked
        WHERE place <= CASE WHEN is_rival THEN _pgdyno.most_finalists() ELSE 2 END;
    END IF;
    takes := takes + (SELECT min(d.spent / d.share) FROM _pgdyno.dataset d WHERE d.sample_of = p_subject.dataset_id AND d.spent > '0');

    IF finalists IS NULL OR p_sweep.spent + takes > p_sweep.budget THEN
        PERFORM _pgdyno.close_subject(p_subject.id, finalists IS NOT NULL);
    ELSE
        UPDATE _pgdyno.candidate c SET state = 'active', stands_for = twins.ids
        FROM (SELECT (p.standing).build, array_agg(p.candidate_id) AS ids
              FROM _pgdyno.predictions(p_subject.id, NULL) p GROUP BY 1) twins
        WHERE c.id = ANY (finalists) AND c.id = twins.build;
    END IF;
END $$;
