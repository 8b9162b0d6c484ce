-- Settings and their values, checked against a server's catalog of them (see describe_server).

-- Trials depend on these, so a sweep may not set them.
CREATE OR REPLACE FUNCTION _pgdyno.reserved_settings() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{application_name, client_connection_check_interval, client_encoding, client_min_messages,
             default_transaction_read_only, exit_on_error, idle_session_timeout, lock_timeout,
             standard_conforming_strings, statement_timeout, trace_sort, transaction_deferrable,
             transaction_isolation, transaction_read_only, transaction_timeout}'::text[]
$$;

CREATE OR REPLACE FUNCTION _pgdyno.check_settable(p_name text, p_entry jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(format(message, p_name), format(hint, p_name))
    FROM (VALUES
        (1, p_name = ANY (_pgdyno.reserved_settings()), 'setting "%s" is one that pgdyno sets itself',
         'Leave %s out. To limit a build''s time, use trial_timeout.'),
        (2, p_entry->>'context' = 'postmaster', 'setting "%s" needs a restart of the server, so a sweep cannot set it',
         'Run one sweep for each value of %s, and restart the server between them.'),
        (3, p_entry->>'context' NOT IN ('user', 'superuser'), 'setting "%s" cannot be changed within a session, so a sweep cannot set it',
         'Run one sweep for each value of %s, and change the server''s configuration between them.'),
        (4, NOT (p_entry->>'allowed')::boolean, 'setting "%s" needs a privilege that the role lacks on the target',
         'On PostgreSQL 15 and later a superuser can give it: GRANT SET ON PARAMETER %s TO the role.')
    ) rule (rank, broken, message, hint)
    WHERE broken ORDER BY rank LIMIT 1
$$;

-- The value as SHOW would give it, so that 1024, '1 mb' and '1MB' are one candidate.
CREATE OR REPLACE FUNCTION _pgdyno.canonical_value(p_name text, p_value text, p_entry jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    word    text := lower(btrim(p_value));
    unit    text := p_entry->>'unit';
    choices text[];
    number  numeric;
BEGIN
    IF p_entry->>'type' IN ('integer', 'real') THEN
        number := _pgdyno.read_quantity(p_value, unit);
        number := CASE WHEN p_entry->>'type' = 'integer' AND unit IS NOT NULL THEN round(number) ELSE number END;
        IF number IS NULL OR (p_entry->>'type' = 'integer' AND number <> trunc(number)) THEN
            PERFORM _pgdyno.refuse(format('"%s" is not a value for %s', p_value, p_name),
                CASE (_pgdyno.base_unit(unit)).kind
                    WHEN 'bytes' THEN 'Give a size, such as 64MB or 1.5GB.'
                    WHEN 'time' THEN 'Give a time, such as 200ms or 5s.'
                    ELSE CASE p_entry->>'type' WHEN 'integer' THEN 'Give a whole number.' ELSE 'Give a number.' END END);
        ELSIF number NOT BETWEEN (p_entry->>'min')::numeric AND (p_entry->>'max')::numeric THEN
            PERFORM _pgdyno.refuse(format('%s is out of range for %s', p_value, p_name),
                format('This server takes %s to %s.', _pgdyno.show_quantity((p_entry->>'min')::numeric, unit),
                       _pgdyno.show_quantity((p_entry->>'max')::numeric, unit)));
        END IF;
        RETURN _pgdyno.show_quantity(number, unit);
    ELSIF p_entry->>'type' IN ('bool', 'enum') THEN
        choices := coalesce(nullif(ARRAY(SELECT jsonb_array_elements_text(p_entry->'choices')), '{}'), '{on,off}');
        word := CASE WHEN word IN ('true', 'yes', '1') THEN 'on' WHEN word IN ('false', 'no', '0') THEN 'off' ELSE word END;
        IF word <> ALL (choices) THEN
            PERFORM _pgdyno.refuse(format('"%s" is not a value for %s', p_value, p_name),
                                   format('Choose from %s.', array_to_string(choices, ', ')));
        END IF;
        RETURN word;
    END IF;
    RETURN p_value;
END $$;

-- Checks {"setting": [values]}, where one value may stand for a list, and returns it in canonical
-- form. Unless p_exact, the catalog is another server's than the target's and only slips are refused.
CREATE OR REPLACE FUNCTION _pgdyno.canonical_settings(p_argument text, p_given jsonb, p_catalog jsonb, p_exact boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    result  jsonb := '{}';
    setting text;
    listed  jsonb;
    entry   jsonb;
    meant   text;
BEGIN
    FOR setting, listed IN
        SELECT lower(btrim(g.key)), CASE jsonb_typeof(g.value) WHEN 'array' THEN g.value ELSE jsonb_build_array(g.value) END
        FROM jsonb_each(p_given) g
    LOOP
        IF result ? setting THEN
            PERFORM _pgdyno.refuse(format('%s names %s twice', p_argument, setting), 'Give all its values in one list.');
        ELSIF listed = '[]' OR listed @? 'strict $[*] ? (@ == null || @.type() == "object" || @.type() == "array")' THEN
            PERFORM _pgdyno.refuse(format('%s has no usable value for %s: %s', p_argument, setting, listed),
                                   'Give a string or a number, or in vary a list of them.');
        ELSIF p_argument = 'settings' AND jsonb_array_length(listed) > 1 THEN
            PERFORM _pgdyno.refuse(format('settings has several values for %s', setting), 'Give one, or move it to vary.');
        END IF;

        entry := CASE WHEN p_exact THEN p_catalog->setting ELSE (p_catalog->setting) - '{min,max,allowed}'::text[] END;
        IF entry IS NULL THEN
            meant := _pgdyno.nearest(setting, ARRAY(SELECT jsonb_object_keys(p_catalog)), CASE WHEN p_exact THEN 4 ELSE 2 END);
            IF p_exact OR meant IS NOT NULL THEN
                PERFORM _pgdyno.refuse(format('the server has no setting "%s"', setting), coalesce(
                    'Did you mean ' || meant || '?',
                    CASE WHEN setting LIKE '%.%' THEN 'A name with a dot must be defined by an extension that the server has loaded.'
                         ELSE 'pg_settings lists the names. An option of the index, such as fillfactor, belongs in its WITH clause.' END));
            END IF;
        END IF;
        PERFORM _pgdyno.check_settable(setting, entry);

        result := result || jsonb_build_object(setting, (
            SELECT jsonb_agg(d.value ORDER BY d.place)
            FROM (SELECT CASE WHEN p_exact OR entry->>'type' <> 'enum'
                              THEN _pgdyno.canonical_value(setting, v.value, entry) ELSE v.value END AS value,
                         min(v.place) AS place
                  FROM jsonb_array_elements_text(listed) WITH ORDINALITY v (value, place) GROUP BY 1) d));
    END LOOP;
    RETURN result;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.with_canonical_settings(p_sweep _pgdyno.sweep, p_catalog jsonb, p_exact boolean)
RETURNS _pgdyno.sweep LANGUAGE plpgsql AS $$
DECLARE
    clash text;
BEGIN
    p_sweep.vary := nullif(_pgdyno.canonical_settings('vary', p_sweep.vary, p_catalog, p_exact), '{}');
    p_sweep.settings := (SELECT coalesce(jsonb_object_agg(s.key, s.value->0), '{}')
                         FROM jsonb_each(_pgdyno.canonical_settings('settings', p_sweep.settings, p_catalog, p_exact)) s);
    clash := (SELECT min(k) FROM jsonb_object_keys(p_sweep.settings) k WHERE p_sweep.vary ? k);
    IF clash IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('%s is both in vary and in settings', clash), 'Vary it or fix it, not both.');
    END IF;
    RETURN p_sweep;
END $$;

-- SET would take a list such as 'a, b' for a single name.
CREATE OR REPLACE FUNCTION _pgdyno.set_statement(p_name text, p_value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_value ~ '[,"]' THEN format('SELECT pg_catalog.set_config(%L, %L, false)', p_name, p_value)
                ELSE format('SET %I = %L', p_name, p_value) END
$$;
