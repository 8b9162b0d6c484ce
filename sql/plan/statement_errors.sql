-- Whether a statement's error in the twin is one that the real run will have too.

-- What the twin lacks, of all that a statement names. Code has its names in a constant.
CREATE FUNCTION _pgdyno.missing_and_named(p_statement _pgdyno.statement, p_missing _pgdyno.missing_object[])
RETURNS SETOF _pgdyno.missing_object LANGUAGE sql IMMUTABLE AS $$
    SELECT * FROM unnest(p_missing)
    WHERE name <> '' AND strpos(lower(p_statement.twin_sql), lower(name)) > 0
      AND CASE WHEN p_statement.twin_sql ~* '^do\M'
               THEN _pgdyno.words_in(name) <@ _pgdyno.words_in(p_statement.twin_sql)
               ELSE name = ANY (_pgdyno.names_in(p_statement.twin_sql)) END
      AND (kind <> 'extension' OR table_name IS NULL
           OR _pgdyno.words_in(_pgdyno.bare_name(table_name)) <@ _pgdyno.words_in(p_statement.twin_sql))
$$;

CREATE FUNCTION _pgdyno.lack_in_words(p_missing _pgdyno.missing_object) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT format('the twin lacks the %s %s (%s)', p_missing.kind, p_missing.identity, coalesce(p_missing.problem,
        CASE p_missing.kind WHEN 'extension' THEN 'the target has no such package, or it could reach outside a twin'
                            ELSE 'no twin has such an object' END))
$$;

-- For a statement that has run: it names what the twin lacks, or works on a table that lacks a part.
CREATE FUNCTION _pgdyno.why_twin_differs(
    p_statement _pgdyno.statement, p_uses _pgdyno.real_use[], p_missing _pgdyno.missing_object[])
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.lack_in_words(lacked)
    FROM (SELECT named FROM _pgdyno.missing_and_named(p_statement, p_missing) named
          UNION ALL
          SELECT away FROM unnest(p_missing) away
          WHERE kind = 'tablespace' AND p_statement.sql ~* '\mset\s+tablespace\M'
          UNION ALL
          SELECT part FROM unnest(p_missing) part JOIN unnest(p_uses) ON (use).origin = table_name
          WHERE kind !~ '^(extension|policy|statistics)'
            AND (is_written OR p_statement.command = 'REINDEX' OR (use).has_new_file AND kind <> 'trigger')
    ) listed (lacked)
    LIMIT 1
$$;

-- A block may choose what to do by a table's size, or by whether it has been used.
CREATE FUNCTION _pgdyno.why_twin_misleads(p_statement _pgdyno.statement) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'it goes by ' || min(word) || ', which tells it nothing in an empty twin'
    FROM unnest(_pgdyno.words_in(p_statement.twin_sql)) word
    WHERE p_statement.twin_sql ~* '^do\M' AND word ~ '^(reltuples|relpages|pg_\w+_size|pg_stats?(_\w+)?|indisvalid)$'
$$;

CREATE FUNCTION _pgdyno.lack_of_rows() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'the twin has none of the real rows' $$;

-- Such as the row that a foreign key points to.
CREATE FUNCTION _pgdyno.only_lacks_rows(p_seen _pgdyno.observed_statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_seen.is_planned AND NOT p_seen.calls_code AND (p_seen.error).code IN ('23502', '23503')
$$;

-- NULL if the statement will fail.
CREATE FUNCTION _pgdyno.why_error_proves_nothing(
    p_statement _pgdyno.statement, p_seen _pgdyno.observed_statement, p_past _pgdyno.migration_so_far,
    p_facts _pgdyno.facts)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A name, a function or a form that one version has, and another has not.
    unknown_to_server constant text := '^(42601|42883|42704|42P17|0A000|22023|3F000)$';
    error   _pgdyno.statement_error := p_seen.error;
    is_code boolean := p_seen.calls_code OR p_statement.twin_sql ~* '^(do|call)\M';
    why     text;
BEGIN
    why := CASE
        WHEN error.code = '57014' THEN 'a twin gives a statement one minute'
        WHEN error.code IN ('42501', '3D000', '58P01') OR error.routine ~ '^(get_role(spec)?_|parse_extension_control)'
            THEN 'a twin has no other role or database, and nothing that reaches outside it'
        WHEN p_statement.sql ~ '\$\{|\{\{'
          OR p_statement.tool = 'psql' AND error.code = '42601' AND p_statement.sql ~ '(?<![:\w]):[''"a-zA-Z_]'
            THEN 'its placeholders are not filled in'
        WHEN error.code = '25001' THEN NULL
        WHEN p_past.unrun_at IS NOT NULL
            THEN _pgdyno.place_at(p_statement.sweep_id, p_past.unrun_at) || ' did not run before it'
        WHEN p_past.has_met_rows AND (is_code OR error.code ~ '^(2[1237]|44|P0)' AND NOT error.is_in_text)
            THEN _pgdyno.lack_of_rows()
        WHEN is_code AND p_statement.sql ~* '\m(current_(database|catalog|user|role)|session_user|pg_roles|pg_user)\M'
          OR is_code AND error.code_takes_own_values AND error.code ~ '^(2[23]|P0)' AND NOT error.is_in_text
            THEN 'a twin is another database, with another role'
        WHEN _pgdyno.why_twin_misleads(p_statement) IS NOT NULL THEN _pgdyno.why_twin_misleads(p_statement)
        WHEN error.code ~ unknown_to_server
         AND (p_facts.target).server.version_num / 10000 < (p_facts.source).server.version_num / 10000
            THEN 'the target''s PostgreSQL is older than the source''s' END;
    IF why IS NULL THEN
        SELECT _pgdyno.lack_in_words(lacked) INTO why
        FROM (SELECT named FROM _pgdyno.missing_and_named(p_statement, p_facts.missing) named
              UNION ALL
              SELECT other FROM unnest(p_facts.missing) other
              WHERE CASE WHEN table_name IS NULL AND kind = 'extension' THEN error.code ~ '^(42883|42704|3F000)$'
                         ELSE error.code <> '25001' AND _pgdyno.words_in(_pgdyno.bare_name(table_name))
                                                        <@ _pgdyno.words_in(p_statement.sql) AND table_name <> '' END
        ) listed (lacked) LIMIT 1;
    END IF;
    RETURN why || format(', and there it failed with: %s', error.message);
END $$;

CREATE FUNCTION _pgdyno.failing(p_statement _pgdyno.statement, p_error _pgdyno.statement_error)
RETURNS _pgdyno.statement LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    p_statement.state := 'fails';
    p_statement.note := _pgdyno.abridged(p_error.message);
    p_statement.hint := CASE
        WHEN p_error.code = '25001' THEN _pgdyno.way_out_of_transaction(p_statement)
        WHEN p_error.code = '0A000' AND p_statement.sql ~* '^create\M.*\mconcurrently\M'
            THEN 'Leave out CONCURRENTLY, and rehearse with --concurrently for the statements that do the same.'
        WHEN p_error.code = '42601' AND p_error.message ~* '"(create|alter|drop|insert|update|delete|comment)"'
            THEN 'Is a semicolon missing before it?'
        WHEN p_error.code IN ('42P07', '42701', '42710')
            THEN 'Choose another name, or rehearse against a database that has not had the migration.'
        WHEN p_error.hint IS NULL AND p_error.code IN ('42P01', '42703', '42704', '42883', '3F000')
            THEN 'Correct it. If an earlier migration makes what it needs, give that file too.'
        ELSE coalesce(p_error.hint, 'Correct it.') END;
    IF p_error.code = '25001' AND p_statement.is_wrapped THEN
        p_statement.note := format('%s, and %s runs it in one', p_statement.note, p_statement.tool);
    END IF;
    RETURN p_statement;
END $$;
