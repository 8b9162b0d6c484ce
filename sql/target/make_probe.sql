-- On the target: the probe, an empty table like the one to build on, which is never committed. It is partitioned as
-- the source is, but has no partitions.

CREATE FUNCTION _pgdyno.make_probe() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    schema    text := request->>'schema';
    owner     text := request->>'owner';
    function  text;
    statement text;
    made      regclass;
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL client_min_messages = error;
    SET LOCAL row_security = off;

    -- Making the table, or its index, can call a function already.
    IF request->>'foreign_function_query' IS NOT NULL THEN
        EXECUTE request->>'foreign_function_query' INTO function
        USING ARRAY(SELECT name::regclass::oid FROM jsonb_array_elements_text(request->'partitioned_tables') name),
              ARRAY(SELECT jsonb_array_elements_text(request->'function_names'));
    END IF;
    IF function IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = function || (request->>'refusal'), HINT = request->>'way_out';
    END IF;

    EXECUTE format('CREATE SCHEMA %I', schema);
    FOR statement IN SELECT jsonb_array_elements_text(request->'statements') LOOP
        EXECUTE statement;
    END LOOP;
    -- An index's functions have the rights of its table's owner.
    IF owner IS NOT NULL THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %I TO %I', schema, owner);
        FOR made IN SELECT oid FROM pg_class WHERE relnamespace = schema::regnamespace AND relkind IN ('r', 'p') LOOP
            EXECUTE format('ALTER TABLE %s OWNER TO %I', made, owner);
        END LOOP;
    END IF;
END $$;
