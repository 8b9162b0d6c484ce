-- How bad input is refused, and the limits past which it is.

-- A message may quote input of any length. What is wrong stands at its start or at its end.
CREATE FUNCTION _pgdyno.abridged(p_message text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN length(p_message) > 500 THEN left(p_message, 250) || ' ... ' || right(p_message, 200)
                ELSE p_message END
$$;

CREATE FUNCTION _pgdyno.refuse(p_message text, p_hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = _pgdyno.abridged(p_message), HINT = _pgdyno.abridged(p_hint);
END $$;

CREATE FUNCTION _pgdyno.limit_on(p_what text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_what
        WHEN 'rows' THEN 1::bigint << 36
        WHEN 'forecast' THEN 1::bigint << 40
        WHEN 'candidates' THEN 1000
        WHEN 'rounds' THEN 1000
        WHEN 'settings' THEN 50
        WHEN 'name' THEN 200
        WHEN 'statement' THEN 20000
        WHEN 'migration' THEN 1 << 20
        WHEN 'builds' THEN 500
        WHEN 'listed indexes' THEN 20000
        WHEN 'jobs' THEN 64
        WHEN 'definitions' THEN 100
        WHEN 'queries' THEN 20
        WHEN 'parameters' THEN 1000
        WHEN 'small table' THEN 10000
    END
$$;

CREATE FUNCTION _pgdyno.check_count(p_argument text, p_value bigint, p_most bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format('%s is %s, which is out of range', p_argument, p_value),
                          format('Give a number from 1 to %s.', p_most))
    WHERE p_value NOT BETWEEN 1 AND p_most
$$;

CREATE FUNCTION _pgdyno.check_name(p_kind text, p_name text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('%s cannot be the name of a %s', coalesce(to_json(left(p_name, 60))::text, 'NULL'), p_kind),
        format('Use 1 to %s characters, and no control characters.', _pgdyno.limit_on('name')))
    WHERE p_name IS NULL OR btrim(p_name) = '' OR length(p_name) > _pgdyno.limit_on('name') OR p_name ~ '[[:cntrl:]]'
$$;

-- Levenshtein's distance; fuzzystrmatch has it too, but the store needs no extension.
CREATE FUNCTION _pgdyno.edit_distance(p_a text, p_b text) RETURNS int
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    b     text[] := string_to_array(p_b, NULL);
    above int[] := ARRAY(SELECT generate_series(0, length(p_b)));
    line  int[];
    a     text;
BEGIN
    FOREACH a IN ARRAY string_to_array(p_a, NULL) LOOP
        line := ARRAY[above[1] + 1];
        FOR j IN 1..length(p_b) LOOP
            line[j + 1] := least(line[j] + 1, above[j + 1] + 1, above[j] + (a <> b[j])::int);
        END LOOP;
        above := line;
    END LOOP;
    RETURN above[length(p_b) + 1];
END $$;

-- The known word that p_word is most likely a slip for, or NULL.
CREATE FUNCTION _pgdyno.nearest(p_word text, p_known text[], p_within int) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT word
    FROM (SELECT word, _pgdyno.edit_distance(p_word, word) AS distance
          FROM unnest(p_known) word WHERE abs(length(word) - length(p_word)) <= p_within OFFSET 0) d
    WHERE distance <= p_within
    ORDER BY distance, word LIMIT 1
$$;
