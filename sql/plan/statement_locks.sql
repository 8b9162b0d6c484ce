-- What a statement blocks: by the locks that it took in the twin, and those of the statements before it in its
-- transaction.

CREATE FUNCTION _pgdyno.most_blocking(p_blocks text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN 'reads and writes' = ANY (p_blocks) THEN 'reads and writes'
                WHEN 'writes' = ANY (p_blocks) THEN 'writes' ELSE 'nothing' END
$$;

CREATE FUNCTION _pgdyno.united(p_some text[], p_others text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT DISTINCT unnest(p_some || p_others) ORDER BY 1) $$;

CREATE FUNCTION _pgdyno.lock_strength(p_mode text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_position('{AccessShareLock, RowShareLock, RowExclusiveLock, ShareUpdateExclusiveLock, ShareLock,
                            ShareRowExclusiveLock, ExclusiveLock, AccessExclusiveLock}'::text[], p_mode)
$$;

-- The planner locks every index of a table. Nobody writes to a materialized view.
CREATE FUNCTION _pgdyno.blocked_by_lock(p_lock _pgdyno.taken_lock) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_lock.mode = 'AccessExclusiveLock' THEN 'reads and writes'
                WHEN _pgdyno.lock_strength(p_lock.mode) >= _pgdyno.lock_strength('ShareLock')
                 AND p_lock.kind <> 'materialized view' THEN 'writes'
                ELSE 'nothing' END
$$;

-- Whether the locks are those of a concurrent build. A rebuild keeps writers out too, while it lists the partitions.
CREATE FUNCTION _pgdyno.is_concurrent_by(p_locks _pgdyno.taken_lock[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(bool_and(_pgdyno.blocked_by_lock(taken) = 'nothing')
                    OR bool_or(mode = 'ShareUpdateExclusiveLock' AND kind NOT LIKE '%index'), true)
    FROM unnest(p_locks) taken
$$;

-- 'public.orders: AccessExclusiveLock, public.shops: RowShareLock', the strongest first. An index is named only for a
-- lock that no query would take.
CREATE FUNCTION _pgdyno.locks_in_words(p_locks _pgdyno.taken_lock[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT concat(array_to_string(listed[:8], ', '),
                  ' and ' || nullif(greatest(0, cardinality(listed) - 8), 0) || ' more')
    FROM (SELECT array_agg(name || ': ' || mode ORDER BY strength DESC, is_index, place DESC) AS listed
          FROM (SELECT DISTINCT ON (name) name, mode, ordinality AS place, kind LIKE '%index' AS is_index, strength
                FROM unnest(p_locks) WITH ORDINALITY, _pgdyno.lock_strength(mode) strength
                WHERE kind NOT LIKE '%index' OR strength > _pgdyno.lock_strength('RowExclusiveLock')
                ORDER BY name, strength DESC) strongest) summed
    WHERE listed IS NOT NULL
$$;

-- A row that is changed stays locked until the commit, too. Its lock counts as one on the table.
CREATE FUNCTION _pgdyno.row_locks(p_use _pgdyno.table_use) RETURNS _pgdyno.taken_lock
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'rows', p_use.name, 'ExclusiveLock', coalesce(p_use.root_origin, p_use.origin, p_use.name)
$$;

CREATE FUNCTION _pgdyno.held_after(
    p_held _pgdyno.held_locks, p_statement _pgdyno.statement, p_taken _pgdyno.taken_lock[], p_uses _pgdyno.real_use[])
RETURNS _pgdyno.held_locks LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    own _pgdyno.taken_lock[] := p_taken || ARRAY(
        SELECT _pgdyno.row_locks(use) FROM unnest(p_uses)
        WHERE (use).is_shared AND (rows <> 'none' OR (use).written > 0) AND concat(p_statement.command) !~ '^REFRESH'
          AND ((use).locks_rows OR (use).changed > 0 OR is_written AND is_read AND NOT (use).is_planned));
BEGIN
    IF (p_held.transaction = p_statement.transaction) IS NOT TRUE OR p_statement.kind = 'commit'
       OR p_statement.command = 'COMMIT' THEN
        p_held := ROW(p_statement.transaction, '{}', NULL, 'nothing', 'nothing', '{}', '{}');
    END IF;
    SELECT _pgdyno.most_blocking(array_agg(blocks)),
           _pgdyno.united(p_held.blocked_tables, array_agg(table_name) FILTER (WHERE blocks <> 'nothing')),
           _pgdyno.united(p_held.closed_tables, array_agg(table_name) FILTER (WHERE blocks = 'reads and writes'))
    INTO p_held.own_blocks, p_held.blocked_tables, p_held.closed_tables
    FROM unnest(own) taken, _pgdyno.blocked_by_lock(taken) blocks;
    p_held.blocks := _pgdyno.most_blocking(ARRAY[p_held.blocks, p_held.own_blocks]);
    IF p_taken IS NOT NULL THEN
        p_held.locks := p_held.locks || p_taken;
        p_held.words := _pgdyno.locks_in_words(p_held.locks);
    END IF;
    RETURN p_held;
END $$;
