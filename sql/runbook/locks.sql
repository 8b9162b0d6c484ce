-- What each statement of a migration blocks while it runs.

CREATE FUNCTION _pgdyno.blocking_levels() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY['nothing', 'writes', 'reads and writes'] $$;

CREATE FUNCTION _pgdyno.most_blocking(p_blocks text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN 'reads and writes' = ANY (p_blocks) THEN 'reads and writes'
                WHEN 'writes' = ANY (p_blocks) THEN 'writes' ELSE 'nothing' END
$$;

-- Nobody uses a table that the migration has just made, or one that is not there.
CREATE FUNCTION _pgdyno.locks_for_others(p_effect _pgdyno.effect) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_effect.created_at IS NULL
       AND NOT (p_effect.is_conditional AND p_effect.name IS NOT NULL AND p_effect.real_table IS NULL)
$$;

-- A lock lasts until the commit, so a statement also blocks what those before it in its transaction do.
CREATE FUNCTION _pgdyno.judged_statements(p_sweep_id bigint)
RETURNS TABLE (written _pgdyno.statement, blocks text, may_scan boolean, state text, note text)
LANGUAGE sql STABLE SET enable_nestloop = off AS $$
    WITH own AS (
        SELECT position,
               max(array_position(_pgdyno.blocking_levels(), blocks)) FILTER (WHERE _pgdyno.locks_for_others(effect))
                   AS level,
               bool_or(_pgdyno.is_unmeasured_scan(effect)) AS may_scan,
               CASE WHEN bool_or(_pgdyno.is_unanswered(effect)) THEN 'no_answer'
                    WHEN bool_or(state = 'rehearsed') THEN 'rehearsed'
                    WHEN bool_or(_pgdyno.is_build(kind)) THEN 'no_work' END AS state,
               coalesce(min(note) FILTER (WHERE _pgdyno.is_unanswered(effect)), min(note),
                        min('replayed on the copy, but not timed') FILTER (WHERE state = 'replayed')) AS note
        FROM _pgdyno.effect WHERE sweep_id = p_sweep_id GROUP BY position)
    SELECT statement,
           (_pgdyno.blocking_levels())[CASE WHEN kind = 'sql' THEN
               max(coalesce(level, 1)) OVER (PARTITION BY coalesce(transaction, position) ORDER BY position)
               ELSE 1 END],
           coalesce(may_scan, false), coalesce(state, 'not_rehearsed'), note
    FROM _pgdyno.statement LEFT JOIN own USING (position)
    WHERE sweep_id = p_sweep_id
    ORDER BY position
$$;
