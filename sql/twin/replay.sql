-- The statements that run on a copy before its builds.

-- A copy has no key for a foreign key to point to, and the other tables have no rows.
CREATE FUNCTION _pgdyno.without_foreign_keys(p_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.replaced_in_code(p_sql, format(
        '(\mforeign\s+key\s*%2$s\s*)?\mreferences\s+%1$s(\.%1$s)?(\s*%2$s)?'
        '(\s*(match\s+\w+|(not\s+)?deferrable|initially\s+\w+'
        '|on\s+(delete|update)\s+(no\s+action|restrict|cascade|set\s+(null|default)(\s*%2$s)?)))*',
        '("[^"]+"|\w+)', '\([^)]*\)'), 'CHECK (true)')
$$;

-- In a twin: moves each sequence of the table in pgdyno.request past the values that its column has.
CREATE FUNCTION _pgdyno.advance_sequences() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    copy      text := current_setting('pgdyno.request')::jsonb->>'table';
    advancing text;
BEGIN
    FOR advancing IN
        SELECT format('SELECT setval(%L, max(%I)) FROM %s HAVING max(%2$I) > 0', sequence, attname, copy)
        FROM pg_attribute, pg_get_serial_sequence(copy, attname) sequence
        WHERE attrelid = copy::regclass AND attnum > 0 AND NOT attisdropped AND sequence IS NOT NULL
    LOOP
        EXECUTE advancing;
    END LOOP;
END $$;

-- One is vital if it changes the table or some code. Of the others, those that build or add rows are left out.
CREATE FUNCTION _pgdyno.replayed_statements(p_source _pgdyno.source) RETURNS _pgdyno.twin_statement[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    copied   text[] := ARRAY(SELECT name FROM _pgdyno.relation WHERE source_id = p_source.id);
    next     _pgdyno.statement;
    is_vital boolean;
    replayed _pgdyno.twin_statement[] := '{}';
BEGIN
    FOR next IN
        SELECT * FROM _pgdyno.statement
        WHERE sweep_id = p_source.sweep_id AND position < p_source.replay_before AND command IS NOT NULL
        ORDER BY position
    LOOP
        is_vital := next.changes_code OR next.altered_tables && copied;
        CONTINUE WHEN NOT is_vital AND (
            next.command IN ('CREATE INDEX', 'REINDEX', 'DROP INDEX', 'INSERT') OR 'build' = ANY (next.work));
        IF next.command IN ('ALTER TABLE', 'DO') THEN
            next.twin_sql := _pgdyno.without_foreign_keys(next.twin_sql);
        END IF;
        replayed := replayed || _pgdyno.for_twin(next, is_vital);
    END LOOP;
    RETURN replayed;
END $$;
