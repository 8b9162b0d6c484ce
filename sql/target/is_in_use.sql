-- On the source: whether an application is at work there. A session whose state the role may not see counts as one.
-- This body travels as a query.

CREATE FUNCTION _pgdyno.is_in_use() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND application_name NOT LIKE 'pgdyno%'
          AND (state = 'idle' AND state_change < now() - interval '10 s') IS NOT TRUE)
$$;
