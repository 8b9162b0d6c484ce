-- On the source: a migration must not act there, so any word of its expressions that names a function must name one
-- that only computes. This gives one that does not, or NULL. Its body travels as a query.

CREATE FUNCTION _pgdyno.barred_function(words text[], allows_own_functions boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT min(proname::text) FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE proname = ANY ($1::name[]) AND prokind = 'f' AND NOT 'internal'::regtype = ANY (proargtypes)
      AND prorettype <> 'trigger'::regtype
      AND (provolatile = 'v' OR pg_proc.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND NOT $2)
$$;
