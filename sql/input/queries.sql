-- The queries that are timed after each build. The target's parser judges them; this finds what it must not be given.

-- A sweep that chooses among definitions of one index.
CREATE FUNCTION _pgdyno.is_contest(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT num_nonnulls(p_sweep.alternatives, p_sweep.queries, p_sweep.recall, p_sweep.varied_options) > 0
$$;

CREATE FUNCTION _pgdyno.query_name(p_number bigint, p_query text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('query %s (%s)', p_number, CASE WHEN length(line) > 60 THEN left(line, 57) || '...' ELSE line END)
    FROM btrim(regexp_replace(p_query, '\s+', ' ', 'g')) line
$$;

-- EXPLAIN ANALYZE would carry out a SELECT INTO even in a transaction that may only read.
CREATE FUNCTION _pgdyno.check_query(p_number bigint, p_query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name  text := _pgdyno.query_name(p_number, p_query);
    words text[] := ARRAY(SELECT lower(token) FROM unnest(_pgdyno.statement_tokens(name, p_query)) token
                          WHERE token NOT IN (' ', '('));
BEGIN
    IF words[1] IN ('insert', 'update', 'delete', 'merge') OR EXISTS (
        SELECT FROM generate_subscripts(words, 1) at WHERE words[at] = 'into' AND words[at - 1] NOT IN ('.', 'as'))
    THEN
        PERFORM _pgdyno.refuse(name || ' writes', 'Give a SELECT with the same WHERE.');
    ELSIF (words[1] IN ('select', 'with', 'table')) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(name || ' is not a SELECT', 'Give the query alone, without EXPLAIN.');
    ELSIF '$' = ANY (words) THEN
        PERFORM _pgdyno.refuse(name || ' has a parameter', 'Write a typical value in its place.');
    END IF;
END $$;
