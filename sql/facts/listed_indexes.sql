-- What follows from the listed indexes of a rebuild.

-- NULLs for a subject that is not listed.
CREATE FUNCTION _pgdyno.listed_index_of(p_subject _pgdyno.subject) RETURNS _pgdyno.listed_index
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT listed FROM _pgdyno.listed_index listed
            WHERE sweep_id = p_subject.sweep_id AND name = p_subject.name);
END $$;

CREATE FUNCTION _pgdyno.is_listed(p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT (_pgdyno.listed_index_of(p_subject)).position IS NOT NULL $$;

CREATE FUNCTION _pgdyno.listed_name(p_index _pgdyno.listed_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_index.schema_name, p_index.index_name) $$;

CREATE FUNCTION _pgdyno.has_mismatch(p_collation _pgdyno.listed_collation) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_collation.recorded_version <> coalesce(p_collation.actual_version, '')) IS TRUE
$$;
