-- On the source: a migration must not act there, so its expressions may call only functions that compute. This gives
-- one that some words may call and must not, or NULL. A word calls a function by its own name, by that of its operator,
-- or by that of the type that it casts to. An implicit cast needs no word. A domain, or a type made of one, has checks
-- that may call anything. The body travels as a query.

CREATE FUNCTION _pgdyno.barred_function(words text[], allows_own_functions boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH hidden (oid) AS (
        SELECT oprcode::oid FROM pg_operator
        WHERE oid >= 16384 AND EXISTS (SELECT FROM unnest($1::text[]) word WHERE strpos(word, oprname::text) > 0)
        UNION ALL
        SELECT castfunc FROM pg_cast JOIN pg_type ON pg_type.oid = casttarget
        WHERE pg_cast.oid >= 16384
          AND (ARRAY[typname::text, split_part(format_type(casttarget, NULL), ' ', 1)] && $1
               OR castcontext = 'i' AND NOT $2)),
    of_extension AS (SELECT objid FROM pg_depend WHERE deptype = 'e')
    SELECT proname::text FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE (proname = ANY ($1::name[]) OR pg_proc.oid IN (TABLE hidden EXCEPT TABLE of_extension))
      AND prokind = 'f' AND NOT 'internal'::regtype = ANY (proargtypes) AND prorettype <> 'trigger'::regtype
      AND (provolatile = 'v' OR pg_proc.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND NOT $2)
    UNION ALL
    SELECT 'the checks of the type ' || typname FROM pg_type
    WHERE typname = ANY ($1::name[]) AND typtype NOT IN ('b', 'e') AND oid >= 16384 AND NOT $2
      AND oid NOT IN (TABLE of_extension)
    ORDER BY 1 LIMIT 1
$$;
