-- The script of a safe form commits a transaction and then goes on, so it may fail later and be run again. It must then
-- skip what it has committed. It tells by an object that a statement has made.

-- An object that is new to the twin may still be on the source, if the migration has dropped or renamed it first.
CREATE FUNCTION _pgdyno.may_have_been_there(p_statement _pgdyno.statement, p_table text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM _pgdyno.statement, _pgdyno.words_in(sql) words
        WHERE sweep_id = p_statement.sweep_id AND position <= p_statement.position
          AND (words && '{drop,rename,schema}' OR is_opaque)
          AND (words @> _pgdyno.words_in(_pgdyno.bare_name(p_table)) OR words && '{cascade}' OR p_table = ANY (tables)))
$$;

CREATE FUNCTION _pgdyno.plan_reruns(p_sweep_id bigint, p_observations _pgdyno.observed_statement[]) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET done_if = made.condition
    FROM (SELECT position, min(condition) AS condition
          FROM _pgdyno.statement JOIN unnest(p_observations) seen USING (position), unnest(seen.tables) use, LATERAL (
              SELECT format('to_regclass(%s) IS NOT NULL', _pgdyno.literal(use.name))
              WHERE use.is_created AND seen.command = 'CREATE TABLE' AND use.name !~ '^pg_temp'
              UNION ALL
              SELECT _pgdyno.has_column_sql(use.name, name, 'NOT attisdropped') FROM unnest((use.rules).columns)
              WHERE seen.command = 'ALTER TABLE' AND name = _pgdyno.unquoted(_pgdyno.as_sql(
                  substring(_pgdyno.outline_of(sql) FROM '(?i) add (?:column )?(\S+)')))
                AND use.is_redefined
              UNION ALL
              SELECT step.done_if FROM _pgdyno.safe_step step
              WHERE (step.sweep_id, step.position) = (p_sweep_id, statement.position) AND transaction IS NOT NULL
                AND _pgdyno.bare_name(use.name) = _pgdyno.bare_name((_pgdyno.alteration_in(statement.sql)).table_name)
          ) signs (condition)
          WHERE sweep_id = p_sweep_id AND condition IS NOT NULL AND NOT _pgdyno.may_have_been_there(statement, use.name)
          GROUP BY position) made
    WHERE sweep_id = p_sweep_id AND statement.position = made.position
$$;
