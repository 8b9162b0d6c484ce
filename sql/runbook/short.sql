-- The short form of a runbook: what to run once, by hand, on the table as the rehearsal found it.

-- NULL for a line that it does without. A build has no IF NOT EXISTS, which would pass over the invalid index of a
-- failed try. p_follows_lock says that an earlier line has set a lock_timeout.
CREATE FUNCTION _pgdyno.short_form(p_line _pgdyno.runbook_line, p_server _pgdyno.server, p_follows_lock boolean)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_line.is_for_reruns OR p_line.kind IN ('check', 'psql') THEN NULL
        WHEN p_line.statement = 'SET search_path = public;' THEN NULL
        WHEN _pgdyno.server_setting(p_server, lifted) = '0' AND NOT (p_follows_lock AND lifted = 'lock_timeout')
            THEN NULL
        WHEN p_line.kind = 'build'
            THEN regexp_replace(p_line.statement, '^(CREATE (UNIQUE )?INDEX (CONCURRENTLY )?)IF NOT EXISTS ', '\1')
        ELSE p_line.statement END
    FROM substring(p_line.statement FROM '^SET (\w+_timeout) = 0;$') lifted
$$;
