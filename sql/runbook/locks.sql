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

-- A lock lasts until the commit, so a statement also blocks what those before it in its transaction do. One that
-- is_untimed may do work that no figure counts.
CREATE FUNCTION _pgdyno.judged_statements(p_sweep_id bigint)
RETURNS TABLE (written _pgdyno.statement, blocks text, may_scan boolean, is_untimed boolean, state text, note text)
LANGUAGE sql STABLE SET enable_nestloop = off AS $$
    WITH own AS (
        SELECT position,
               max(array_position(_pgdyno.blocking_levels(), blocks)) FILTER (WHERE _pgdyno.locks_for_others(effect))
                   AS level,
               bool_or(_pgdyno.is_unmeasured_scan(effect)) AS may_scan,
               coalesce(min(note) FILTER (WHERE _pgdyno.is_unanswered(effect)),
                        min('it may scan or rewrite a table, and was not timed')
                            FILTER (WHERE _pgdyno.is_unmeasured_scan(effect))) AS why_untimed,
               CASE WHEN bool_or(state = 'rehearsed') THEN 'rehearsed'
                    WHEN bool_or(_pgdyno.is_build(kind)) THEN 'no_work' END AS state,
               coalesce(min(note), min('replayed on the copy, but not timed') FILTER (WHERE state = 'replayed')) AS note
        FROM _pgdyno.effect WHERE sweep_id = p_sweep_id GROUP BY position)
    SELECT statement,
           (_pgdyno.blocking_levels())[CASE WHEN kind = 'sql' AND NOT is_reshaped THEN
               max(CASE WHEN is_reshaped THEN 1 ELSE coalesce(level, 1) END)
                   OVER (PARTITION BY coalesce(transaction, position) ORDER BY position)
               ELSE 1 END],
           coalesce(may_scan, false),
           why_untimed IS NOT NULL,
           CASE WHEN is_ignored THEN 'ignored'
                WHEN why_untimed IS NOT NULL THEN 'no_answer'
                ELSE coalesce(state, 'not_rehearsed') END,
           coalesce(why_untimed, note)
    FROM _pgdyno.statement LEFT JOIN own USING (position)
    WHERE sweep_id = p_sweep_id
    ORDER BY position
$$;

CREATE FUNCTION _pgdyno.ignored_positions(p_sweep_id bigint) RETURNS int[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT position FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND is_ignored)
$$;
