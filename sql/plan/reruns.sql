-- The script of a safe form commits a transaction and then goes on, so it may fail later and be run again. It must then
-- skip what it has committed. It tells by a sign: an object that a statement has made.

-- Until its check is validated, a safe form's NOT NULL is only that check.
CREATE FUNCTION _pgdyno.has_sign_sql(p_sign _pgdyno.sign) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_sign.kind
        WHEN 'table' THEN format('to_regclass(%s) IS NOT NULL', _pgdyno.literal(p_sign.table_name))
        WHEN 'column' THEN _pgdyno.has_column_sql(p_sign.table_name, p_sign.name, 'NOT attisdropped')
        WHEN 'constraint' THEN _pgdyno.has_constraint_sql(p_sign.table_name, p_sign.name)
        WHEN 'not null' THEN _pgdyno.has_column_sql(p_sign.table_name, p_sign.name, 'attnotnull') || ' OR '
            || _pgdyno.has_constraint_sql(p_sign.table_name, _pgdyno.not_null_check_name(p_sign.name)) END
$$;

-- On the real rows, code may make an object that it did not make in the twin, or leave one out.
CREATE FUNCTION _pgdyno.code_may_decide(p_statement _pgdyno.statement, p_sign _pgdyno.sign) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_statement.is_opaque OR EXISTS (
        SELECT FROM _pgdyno.statement
        WHERE sweep_id = p_statement.sweep_id AND position < coalesce(p_statement.transaction, p_statement.position)
          AND is_opaque AND sql ~* '\m(create|alter)\M'
          AND _pgdyno.words_in(sql) @> _pgdyno.words_in(_pgdyno.bare_name(p_sign.table_name)))
$$;

-- Steps that are committed one by one each tell for themselves whether they are done.
CREATE FUNCTION _pgdyno.plan_reruns(p_sweep_id bigint, p_observations _pgdyno.observed_statement[]) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET done_if = _pgdyno.has_sign_sql(seen.sign)
    FROM unnest(p_observations) seen
    WHERE sweep_id = p_sweep_id AND statement.position = seen.position AND (seen.sign).kind IS NOT NULL
      AND NOT is_reshaped AND (transaction IS NOT NULL OR NOT _pgdyno.has_safe_form(statement))
      AND NOT _pgdyno.code_may_decide(statement, seen.sign)
$$;
