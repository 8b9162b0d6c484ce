-- The settings around a build in a migration's runbook. Afterwards each is as the migration had it.

-- Gives a setting the value that the migration has given it when p_at begins, in the migration's own words.
CREATE FUNCTION _pgdyno.restoring_line(p_at _pgdyno.statement, p_name text, p_is_local boolean)
RETURNS _pgdyno.runbook_line LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.line('setting', CASE
        WHEN made.sql IS NOT NULL AND p_is_local
            THEN regexp_replace(regexp_replace(made.sql, '^set\s+(local\s+|session\s+(?!auth))?', 'SET LOCAL ', 'i'),
                                '^(select.*,\s*)false(\s*\))$', '\1true\2', 'i')
        WHEN made.sql IS NOT NULL THEN _pgdyno.for_the_session(made.sql)
        ELSE format('SET %s%I = %s', CASE WHEN p_is_local THEN 'LOCAL ' END, p_name,
                    CASE WHEN p_name IN ('statement_timeout', 'transaction_timeout') THEN '0' ELSE 'DEFAULT' END) END)
    FROM (SELECT) one LEFT JOIN _pgdyno.setting_in_force(p_at, p_name) made ON made.setting_value IS NOT NULL
$$;

-- The advised settings, or with p_undoes the lines that take them back. In a transaction both end with it.
CREATE FUNCTION _pgdyno.advised_lines(p_answer _pgdyno.answer, p_written _pgdyno.statement, p_undoes boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_undoes THEN _pgdyno.restoring_line(p_written, name, is_local)
                WHEN is_local THEN _pgdyno.line('setting', regexp_replace(_pgdyno.set_statement(name, value),
                                                                          '^SET', 'SET LOCAL'))
                ELSE _pgdyno.line('setting', _pgdyno.set_statement(name, value)) END
    FROM _pgdyno.build_settings(_pgdyno.job_for(p_answer)),
         LATERAL (SELECT p_written.transaction IS NOT NULL AND p_written.moved IS NULL AS is_local) scope
    WHERE p_answer.pick IS NOT NULL AND (name <> 'default_tablespace' OR p_written.is_reshaped)
$$;

-- The place in the session where a statement runs: its own, or outside the transaction that it was moved from.
CREATE FUNCTION _pgdyno.place_in_session(p_written _pgdyno.statement) RETURNS _pgdyno.statement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_written.moved IS NOT NULL THEN
        SELECT CASE p_written.moved WHEN 'before' THEN min(position) ELSE max(position) END INTO p_written.position
        FROM _pgdyno.statement WHERE sweep_id = p_written.sweep_id AND transaction = p_written.transaction;
        p_written.transaction := NULL;
    END IF;
    RETURN p_written;
END $$;

-- A build that is moved out of its transaction takes that one's settings along, and with p_undoes gives them up.
CREATE FUNCTION _pgdyno.carried_lines(p_written _pgdyno.statement, p_undoes boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.restoring_line(CASE WHEN p_undoes THEN outside ELSE p_written END, made.setting_name, false)
    FROM _pgdyno.place_in_session(p_written) outside, LATERAL (
        SELECT each.setting_name, min(each.position) AS first_position
        FROM _pgdyno.statement each
        WHERE each.sweep_id = p_written.sweep_id AND each.transaction = p_written.transaction
          AND each.setting_name <> 'lock_timeout'
        GROUP BY each.setting_name) made
    WHERE p_written.moved IS NOT NULL
      AND (_pgdyno.setting_in_force(p_written, made.setting_name)).position
          IS DISTINCT FROM (_pgdyno.setting_in_force(outside, made.setting_name)).position
    ORDER BY CASE WHEN p_undoes THEN -first_position ELSE first_position END
$$;

CREATE FUNCTION _pgdyno.sets_lock_timeout(p_sweep_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND setting_name = 'lock_timeout')
$$;
