-- What follows a subject's samples: its end or, with "confirm", trials of the finalists at full size.

CREATE OR REPLACE FUNCTION _pgdyno.most_finalists() RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT 3 $$;

-- Whether any of the subject's own candidates is, or was, to be built.
CREATE OR REPLACE FUNCTION _pgdyno.has_finalists(p_subject_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.candidate c WHERE c.subject_id = p_subject_id
                   AND (c.state = 'active' OR EXISTS (SELECT FROM _pgdyno.trial t WHERE t.candidate_id = c.id)))
$$;

-- The finalists are the pick, its rivals, and the next fastest if there is no rival. They are built only
-- if the load, a warm-up and one round fit the budget.
CREATE OR REPLACE FUNCTION _pgdyno.end_sampling(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    finalists bigint[];
    takes     interval;
BEGIN
    SELECT array_agg(f.candidate_id), make_interval(secs => least(1e9, sum(f.seconds) + max(f.seconds))) INTO finalists, takes
    FROM (SELECT *, row_number() OVER (ORDER BY s.picked DESC, s.rival DESC, s.seconds, s.cost) AS place
          FROM _pgdyno.forecast_standings(p_subject.id) s WHERE p_sweep.confirm AND s.build = s.candidate_id) f
    WHERE f.place <= CASE WHEN f.rival THEN _pgdyno.most_finalists() ELSE 2 END;
    takes := takes + (SELECT min(d.spent / d.share) FROM _pgdyno.dataset d WHERE d.sample_of = p_subject.dataset_id AND d.spent > '0');

    IF finalists IS NULL OR p_sweep.spent + takes > p_sweep.budget THEN
        PERFORM _pgdyno.close_subject(p_subject.id, finalists IS NOT NULL);
    ELSE
        UPDATE _pgdyno.candidate c SET state = 'active', stands_for = twins.ids
        FROM (SELECT p.build, array_agg(p.candidate_id) FROM _pgdyno.predictions(p_subject.id, NULL) p GROUP BY p.build) twins (build, ids)
        WHERE c.id = ANY (finalists) AND c.id = twins.build;
    END IF;
END $$;
