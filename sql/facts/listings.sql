-- What follows from the rows of a listing.

-- NULLs for a subject of another kind of sweep.
CREATE FUNCTION _pgdyno.listed_index_of(p_subject _pgdyno.subject) RETURNS _pgdyno.listed_index
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT listed FROM _pgdyno.listed_index listed
            WHERE sweep_id = p_subject.sweep_id AND name = p_subject.name);
END $$;

CREATE FUNCTION _pgdyno.listed_name(p_index _pgdyno.listed_index) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT format('%I.%I', p_index.schema_name, p_index.index_name) $$;

CREATE FUNCTION _pgdyno.has_mismatch(p_collation _pgdyno.listed_collation) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_collation.recorded_version <> coalesce(p_collation.actual_version, '')) IS TRUE
$$;

-- Only such a plan can end a collation's mismatch.
CREATE FUNCTION _pgdyno.covers_all_collated(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.is_whole_database(p_sweep) AND p_sweep.which <> 'invalid' $$;

-- A share serves tables of all sizes there, and one that is too small for it is no reason to refuse.
CREATE FUNCTION _pgdyno.has_many_tables(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT p_sweep.is_migration OR _pgdyno.is_listing(p_sweep) $$;
