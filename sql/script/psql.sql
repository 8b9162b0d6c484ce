-- Lines as a file for psql.

CREATE FUNCTION _pgdyno.psql_text(p_line _pgdyno.runbook_line, p_seconds float8) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    comment text := concat_ws(' ', p_line.purpose, CASE
        WHEN p_line.kind = 'written' OR p_line.statement = '\endif' OR p_line.statement LIKE '--%' THEN NULL
        WHEN p_line.kind = 'build' AND p_seconds IS NULL THEN format('Blocks %s. It has no time.', p_line.blocks)
        WHEN p_line.kind = 'build'
            THEN format('Blocks %s. Takes about %s.', p_line.blocks, _pgdyno.seconds(greatest(p_seconds, 0.001)))
        WHEN p_line.kind = 'check' THEN 'Fails unless the index is valid. Blocks nothing.'
        WHEN p_line.blocks <> 'nothing' THEN format('Blocks %s for a moment.', p_line.blocks)
        WHEN p_line.kind IN ('step', 'psql') THEN 'Blocks nothing.' END);
    text    text := concat(E'\n-- ' || nullif(comment, '') || E'\n', p_line.statement);
BEGIN
    IF p_line.done_if IS NULL THEN
        RETURN text;
    END IF;
    RETURN concat_ws(E'\n', E'\n' || p_line.done_if || ' \gset', '\if :pgdyno_done',
                     '\echo Skipping an index that was rebuilt after the rehearsal.', '\else' || text, '\endif');
END $$;

CREATE FUNCTION _pgdyno.for_psql(p_statements text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT concat(E'\\set ON_ERROR_STOP on\n\\set AUTOCOMMIT on\n',
                  CASE WHEN p_statements ~ '[^\x01-\x7f]' THEN E'\\encoding UTF8\n' END, p_statements, E'\n')
$$;
