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

-- Its tokens, of which a parameter is one.
CREATE FUNCTION _pgdyno.query_tokens(p_query text) RETURNS text[]
LANGUAGE sql AS $$
    SELECT array_agg(CASE WHEN token = '$' AND next ~ '^\d+$' THEN token || next ELSE token END ORDER BY place)
    FROM (SELECT token, place, lead(token) OVER in_order AS next, lag(token) OVER in_order AS last
          FROM unnest(_pgdyno.statement_tokens('query', p_query)) WITH ORDINALITY listed (token, place)
          WINDOW in_order AS (ORDER BY place)) paired
    WHERE (last = '$' AND token ~ '^\d+$') IS NOT TRUE
$$;

-- NULL for any other token.
CREATE FUNCTION _pgdyno.parameter_number(p_token text) RETURNS int
LANGUAGE sql IMMUTABLE AS $$ SELECT substring(p_token FROM '^\$(\d{1,9})$')::int $$;

-- The query for format(), which takes an argument for each parameter. pg_stat_statements prints every constant as a
-- parameter: also the 1 of SELECT 1 and count(1), which needs no other value, and that of date '...', where no
-- parameter is valid.
CREATE FUNCTION _pgdyno.query_template(p_query text) RETURNS text
LANGUAGE sql AS $$
    WITH tokens AS (
        SELECT token, place, _pgdyno.parameter_number(token) AS number
        FROM unnest(_pgdyno.query_tokens(p_query)) WITH ORDINALITY listed (token, place)),
    words AS (
        SELECT place, lower(lag(token) OVER in_order) AS last, lower(lag(token, 2) OVER in_order) AS before_last,
               lower(lead(token) OVER in_order) AS next, lead(number) OVER in_order AS next_number,
               bool_or(lower(token) = 'insert') OVER in_order AS inserts
        FROM tokens WHERE token <> ' ' WINDOW in_order AS (ORDER BY place))
    SELECT string_agg(CASE
               WHEN number IS NULL AND next_number IS NOT NULL AND lower(token) = ANY (types) THEN ''
               WHEN number IS NULL THEN replace(token, '%', '%%')
               WHEN last = ANY (types) THEN format('(%%%s$s::%s)', number, last)
               WHEN last = 'select' AND next IN ('from', 'as') AND NOT inserts
                 OR (before_last, last, next) = ('count', '(', ')') THEN '1'
               ELSE format('%%%s$s', number) END, '' ORDER BY place)
    FROM tokens LEFT JOIN words USING (place), CAST('{date, timestamp, timestamptz, interval}' AS text[]) types
$$;

CREATE FUNCTION _pgdyno.parameter_numbers(p_query text) RETURNS int[]
LANGUAGE sql AS $$
    SELECT ARRAY(SELECT DISTINCT found[1]::int
                 FROM regexp_matches(_pgdyno.query_template(p_query), '%%|%(\d+)\$s', 'g') found
                 WHERE found[1] IS NOT NULL ORDER BY 1)
$$;

-- EXPLAIN ANALYZE would carry out a SELECT INTO even in a transaction that may only read.
CREATE FUNCTION _pgdyno.check_query(p_number bigint, p_query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name  text := _pgdyno.query_name(p_number, p_query);
    words text[] := ARRAY(SELECT lower(token) FROM unnest(_pgdyno.statement_tokens(name, p_query)) token
                          WHERE token NOT IN (' ', '('));
BEGIN
    IF (words[1] IN ('select', 'with', 'table', 'insert', 'update', 'delete', 'merge')) IS NOT TRUE THEN
        PERFORM _pgdyno.refuse(name || ' is no SELECT, INSERT, UPDATE, DELETE or MERGE',
                               'Give the query alone, without EXPLAIN.');
    ELSIF EXISTS (SELECT FROM generate_subscripts(words, 1) at
                  WHERE words[at] = 'into' AND words[at - 1] NOT IN ('.', 'as', 'insert', 'merge')) THEN
        PERFORM _pgdyno.refuse(name || ' makes a table', 'Leave out its INTO.');
    END IF;
    PERFORM _pgdyno.check_count(format('the number of a parameter in %s', name), number, _pgdyno.limit_on('parameters'))
    FROM unnest(_pgdyno.parameter_numbers(p_query)) number;
END $$;
