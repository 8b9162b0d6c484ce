-- On the source: why each of some expressions may not or cannot be computed on its table. The reply has the start of a
-- badrows.Finding for each.

CREATE FUNCTION _pgdyno.try_checks() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request    jsonb := current_setting('pgdyno.request')::jsonb;
    next       record;
    barred     text;
    problem    text;
    is_unsound boolean;
    findings   jsonb[] := '{}';
BEGIN
    FOR next IN
        SELECT * FROM jsonb_to_recordset(request->'checks')
            listed (queries text[], words text[], allows_own_functions boolean)
    LOOP
        EXECUTE request->>'barred_function_query' INTO barred USING next.words, next.allows_own_functions;
        problem := 'it calls ' || barred || ', which pgdyno does not run on the source';
        is_unsound := barred IS NOT NULL;
        BEGIN
            IF problem IS NULL THEN
                PERFORM set_config('search_path', request->>'search_path', true);
                EXECUTE pg_catalog.array_to_string(next.queries, '; ');
                SET LOCAL search_path = pg_catalog, pg_temp;
            END IF;
        EXCEPTION
            WHEN insufficient_privilege THEN
                problem := 'the role lacks a privilege for that';
            WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR invalid_schema_name THEN
                problem := format('the source cannot compute it before the migration (SQLSTATE %s)', SQLSTATE);
                is_unsound := true;
            WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
                NULL; -- the search counts such rows
        END;
        findings := findings || jsonb_build_object('problem', problem, 'is_unsound', is_unsound);
    END LOOP;
    PERFORM set_config('pgdyno.reply', to_jsonb(findings)::text, true);
END $$;

-- On the source: how many rows in some blocks make an expression raise an error, up to a limit. It reads a strip
-- at a time, and halves those that have any. The last strip has all blocks up to request.limit.
CREATE FUNCTION _pgdyno.count_errors() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := pg_catalog.current_setting('pgdyno.request')::jsonb;
    query   text := pg_catalog.format('SELECT pg_catalog.count(%s) FROM %s WHERE ',
                                      request->>'expression', request->>'rows');
    strip   constant int := 64;
    last    bigint := (request->>'end')::bigint - 1;
    ranges  int8range[] := ARRAY(
        SELECT pg_catalog.int8range(first, CASE WHEN first + strip > last THEN (request->>'limit')::bigint
                                                ELSE first + strip END)
        FROM pg_catalog.generate_series((request->>'first')::bigint, last, strip) first);
    blocks  int8range;
    middle  bigint;
    within  text;
    leaf    oid;
    place   tid;
    errors  int := 0;
BEGIN
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_tidscan = on;
    WHILE ranges <> '{}' AND errors < (request->>'most')::int LOOP
        blocks := ranges[1];
        ranges := ranges[2:];
        within := format('ctid >= ''(%s,0)'' AND ctid < ''(%s,0)''', lower(blocks), upper(blocks));
        BEGIN
            EXECUTE query || within;
            CONTINUE;
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
            middle := (lower(blocks) + upper(blocks)) / 2;
        END;
        IF middle > lower(blocks) THEN
            ranges := ARRAY[int8range(lower(blocks), middle), int8range(middle, upper(blocks))] || ranges;
            CONTINUE;
        END IF;
        FOR leaf, place IN EXECUTE format('SELECT tableoid, ctid FROM %s WHERE %s', request->>'rows', within) LOOP
            BEGIN
                EXECUTE query || format('ctid = %L AND tableoid = %s', place, leaf);
            EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
                errors := errors + 1;
            END;
        END LOOP;
    END LOOP;
    PERFORM set_config('pgdyno.reply', errors::text, true);
END $$;
