-- Whether one index does all that another does.

CREATE FUNCTION _pgdyno.index_parts(p_clause text, p_is_unique boolean) RETURNS _pgdyno.index_parts
LANGUAGE sql IMMUTABLE AS $$
    WITH nested AS (
        SELECT lexeme, place, sum((lexeme = '(')::int - (lexeme = ')')::int) OVER (ORDER BY place) AS depth
        FROM unnest((_pgdyno.lexemes(p_clause)).lexemes) WITH ORDINALITY listed (lexeme, place)),
    parted AS (
        SELECT *, coalesce(max(array_position('{INCLUDE, NULLS, WITH, WHERE}', lexeme)) FILTER (WHERE depth = 0)
                               OVER (ORDER BY place), 0) AS part,
               count(*) FILTER (WHERE lexeme = ',' AND depth = 1) OVER (ORDER BY place) AS commas
        FROM nested),
    items AS (
        SELECT part, commas, btrim(string_agg(lexeme, '' ORDER BY place)) AS item FROM parted
        WHERE part <= 1 AND (depth > 1 OR depth = 1 AND lexeme NOT IN ('(', ',')) GROUP BY part, commas)
    SELECT _pgdyno.method_in(p_clause), p_is_unique,
           ARRAY(SELECT item FROM items WHERE part = 0 ORDER BY commas),
           ARRAY(SELECT item FROM items WHERE part = 1 ORDER BY item),
           btrim(concat(string_agg(lexeme, '' ORDER BY place) FILTER (WHERE part = 2))),
           btrim(concat(string_agg(lexeme, '' ORDER BY place) FILTER (WHERE part = 3))),
           btrim(concat(string_agg(lexeme, '' ORDER BY place) FILTER (WHERE part = 4)))
    FROM parted
$$;

-- It finds the same rows by the same keys, has the same columns, and refuses the same rows.
CREATE FUNCTION _pgdyno.covers(p_wide _pgdyno.index_parts, p_narrow _pgdyno.index_parts) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_wide.method, p_wide.predicate) = (p_narrow.method, p_narrow.predicate)
       AND p_narrow.included <@ (p_wide.keys || p_wide.included)
       AND CASE WHEN (_pgdyno.traits(p_wide.method)).serves_prefixes
                THEN p_wide.keys[:cardinality(p_narrow.keys)] = p_narrow.keys
                ELSE (p_wide.keys, p_wide.options) = (p_narrow.keys, p_narrow.options) END
       AND (NOT p_narrow.is_unique
            OR p_wide.is_unique AND (p_wide.keys, p_wide.nulls) = (p_narrow.keys, p_narrow.nulls))
$$;

-- The indexes that the table has today and that cover a definition, or that it covers.
CREATE FUNCTION _pgdyno.overlaps_of(p_definition _pgdyno.definition)
RETURNS TABLE (name text, clause text, is_constraint boolean, covers boolean, is_covered boolean)
LANGUAGE sql STABLE AS $$
    SELECT name, clause, is_constraint, covers, is_covered
    FROM _pgdyno.index_parts(p_definition.clause, p_definition.is_unique) new,
         _pgdyno.present_index, _pgdyno.index_parts(clause, present_index.is_unique) old,
         _pgdyno.covers(old, new) covers, _pgdyno.covers(new, old) is_covered
    WHERE source_id = (_pgdyno.get_subject(p_definition.subject_id)).source_id AND (covers OR is_covered)
      AND p_definition.exclusion IS NULL
    ORDER BY covers AND is_covered DESC, name
$$;

-- The index that a sweep names, and that its definitions would take the place of. NULL if a constraint needs it.
CREATE FUNCTION _pgdyno.replaced_index(p_subject_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT present.name
    FROM _pgdyno.subject JOIN _pgdyno.present_index present USING (source_id)
    JOIN _pgdyno.real_index own ON own.definition_id = (_pgdyno.asked_definition(subject.id)).id AND position = 0
    WHERE subject.id = p_subject_id AND replaces_index AND NOT is_constraint
      AND present.name = format('%I.%I', schema_name, index_name)
$$;
