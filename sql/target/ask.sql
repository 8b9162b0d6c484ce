-- How the routines of this folder are run. Nothing is installed on other servers, so their bodies travel as DO blocks.
-- They call nothing of pgdyno's, take their input from the setting pgdyno.request and leave their answer in
-- pgdyno.reply. They are in SQL because psql plans a sweep with no runner, and functions so that they can be checked.
--
-- Their search_path is pg_catalog. One that sets the user's, for the user's SQL, sets it back at once.

CREATE FUNCTION _pgdyno.body_of(p_routine regproc) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT prosrc FROM pg_proc WHERE oid = p_routine $$;

-- The statements that run a routine. The last one gives its reply.
CREATE FUNCTION _pgdyno.call_of(p_routine regproc, p_request jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($call$SELECT set_config('pgdyno.request', %L, true); DO %L; $call$,
                  p_request, _pgdyno.body_of(p_routine))
        || $call$SELECT current_setting('pgdyno.reply', true)$call$
$$;

-- Runs statements and takes back all that they did. Their locks are gone before the reply is sent, which a
-- client that has stopped reading would hold up.
CREATE FUNCTION _pgdyno.run_and_undo() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- A run of characters in UTF-8, by their first bytes and then their last, or else any one byte.
    utf8_or_byte constant text := $re$(?x) (
        (?: [\x01-\x7f]
          | (?: [\xc2-\xdf]
              | \xe0[\xa0-\xbf] | \xed[\x80-\x9f] | [\xe1-\xec\xee\xef][\x80-\xbf]
              | (?: \xf0[\x90-\xbf] | [\xf1-\xf3][\x80-\xbf] | \xf4[\x80-\x8f] ) [\x80-\xbf] ) [\x80-\xbf] )+ ) | .$re$;
    reply text;
BEGIN
    BEGIN
        EXECUTE current_setting('pgdyno.request')::jsonb->>'statements' INTO reply;
        RAISE SQLSTATE 'DY000';
    EXCEPTION WHEN SQLSTATE 'DY000' THEN
        NULL;
    WHEN OTHERS THEN
        IF (current_setting('pgdyno.request')::jsonb->>'may_fail')::boolean IS NOT TRUE THEN
            RAISE;
        END IF;
        reply := jsonb_build_object('problem', SQLERRM);
    END;
    -- Such a database may hold bytes that are no UTF-8, which could not be sent. Each becomes U+FFFD.
    IF getdatabaseencoding() = 'SQL_ASCII' AND reply COLLATE "C" ~ E'[\\x80-\\xff]' THEN
        reply := (SELECT string_agg(coalesce(part[1], convert_from(decode('efbfbd', 'hex'), 'SQL_ASCII')), '')
                  FROM regexp_matches(reply COLLATE "C", utf8_or_byte, 'g') part);
    END IF;
    PERFORM set_config('pgdyno.reply', reply, true);
END $$;

-- A question that leaves nothing on its server. With p_may_fail, an error is its reply.
CREATE FUNCTION _pgdyno.ask(p_server text, p_topic text, p_statements text, p_may_fail boolean DEFAULT false)
RETURNS _pgdyno.question LANGUAGE sql STABLE AS $$
    SELECT p_server, p_topic, _pgdyno.call_of(
        '_pgdyno.run_and_undo', jsonb_build_object('statements', p_statements, 'may_fail', p_may_fail))
$$;

-- Asks this very session, and leaves its settings as they were.
CREATE FUNCTION _pgdyno.ask_here(p_question text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    reply text;
BEGIN
    EXECUTE p_question INTO reply;
    RAISE SQLSTATE 'DY000';
EXCEPTION WHEN SQLSTATE 'DY000' THEN
    RETURN reply::jsonb;
END $$;

-- p_replies is a JSON array of objects, each with the topic of a question and the reply to it.
CREATE FUNCTION _pgdyno.facts_in(p_replies jsonb) RETURNS _pgdyno.facts
LANGUAGE sql STABLE AS $$
    WITH merged AS (
        SELECT topic, jsonb_object_agg(field.key, field.value) AS fields
        FROM jsonb_to_recordset(p_replies) AS answered (topic text, reply jsonb), jsonb_each(reply) field
        GROUP BY topic)
    SELECT jsonb_populate_record(NULL::_pgdyno.facts,
        coalesce((SELECT fields FROM merged WHERE topic = 'sweep'), '{}') || jsonb_build_object(
            'target', (SELECT fields FROM merged WHERE topic = 'target'),
            'source', (SELECT fields FROM merged WHERE topic = 'source'),
            'twin', (SELECT fields FROM merged WHERE topic = 'twin'),
            'tables', ARRAY(SELECT fields || jsonb_build_object('topic', topic) FROM merged
                            WHERE topic LIKE 'table %' ORDER BY length(topic), topic),
            'queries', ARRAY(SELECT fields || jsonb_build_object('topic', topic) FROM merged
                             WHERE topic LIKE 'query %' ORDER BY length(topic), topic)))
$$;
