-- Settings and their values, checked against a server's catalog of them.

CREATE FUNCTION _pgdyno.check_settable(p_name text, p_entry _pgdyno.setting_entry) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- Trials depend on these.
    reserved constant text[] := '{
        application_name, client_connection_check_interval, client_encoding, client_min_messages,
        default_transaction_read_only, exit_on_error, idle_session_timeout, lock_timeout,
        standard_conforming_strings, statement_timeout, trace_sort, transaction_deferrable,
        transaction_isolation, transaction_read_only, transaction_timeout}';
BEGIN
    IF p_name = ANY (reserved) THEN
        PERFORM _pgdyno.refuse(format('setting "%s" is one that pgdyno sets itself', p_name),
                               format('Leave %s out. To limit a build''s time, use trial_timeout.', p_name));
    ELSIF p_entry.context = 'postmaster' THEN
        PERFORM _pgdyno.refuse(
            format('setting "%s" needs a restart of the server, so a sweep cannot set it', p_name),
            format('Run one sweep for each value of %s, and restart the server between them.', p_name));
    ELSIF p_entry.context NOT IN ('user', 'superuser') THEN
        PERFORM _pgdyno.refuse(
            format('setting "%s" cannot be changed within a session, so a sweep cannot set it', p_name),
            format('Run one sweep for each value of %s, and change the server''s configuration between them.', p_name));
    ELSIF NOT p_entry.is_allowed THEN
        PERFORM _pgdyno.refuse(
            format('setting "%s" needs a privilege that the role lacks on the target', p_name),
            format('On PostgreSQL 15 and later a superuser can give it: GRANT SET ON PARAMETER %s TO the role.',
                   p_name));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.canonical_number(p_entry _pgdyno.setting_entry, p_value text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    number   numeric := _pgdyno.read_quantity(p_value, p_entry.unit);
    is_whole boolean := p_entry.type = 'integer';
BEGIN
    IF is_whole AND p_entry.unit IS NOT NULL THEN
        number := round(number);
    END IF;
    IF number IS NULL OR (is_whole AND number <> trunc(number)) THEN
        PERFORM _pgdyno.refuse(format('"%s" is not a value for %s', p_value, p_entry.name),
            CASE (_pgdyno.base_unit(p_entry.unit)).kind
                WHEN 'bytes' THEN 'Give a size, such as 64MB or 1.5GB.'
                WHEN 'time' THEN 'Give a time, such as 200ms or 5s.'
                ELSE CASE WHEN is_whole THEN 'Give a whole number.' ELSE 'Give a number.' END END);
    ELSIF number NOT BETWEEN p_entry.min AND p_entry.max THEN
        PERFORM _pgdyno.refuse(format('%s is out of range for %s', p_value, p_entry.name),
                               format('This server takes %s to %s.', _pgdyno.show_quantity(p_entry.min, p_entry.unit),
                                      _pgdyno.show_quantity(p_entry.max, p_entry.unit)));
    END IF;
    RETURN _pgdyno.show_quantity(number, p_entry.unit);
END $$;

CREATE FUNCTION _pgdyno.canonical_choice(p_entry _pgdyno.setting_entry, p_value text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    choices text[] := coalesce(p_entry.choices, '{on,off}');
    word    text := lower(btrim(p_value));
BEGIN
    word := CASE WHEN word IN ('true', 'yes', '1') THEN 'on' WHEN word IN ('false', 'no', '0') THEN 'off' ELSE word END;
    IF word <> ALL (choices) THEN
        PERFORM _pgdyno.refuse(format('"%s" is not a value for %s', p_value, p_entry.name),
                               format('Choose from %s.', array_to_string(choices, ', ')));
    END IF;
    RETURN word;
END $$;

-- The value as SHOW would give it, so that 1024, '1 mb' and '1MB' are one candidate.
CREATE FUNCTION _pgdyno.canonical_value(p_entry _pgdyno.setting_entry, p_value text) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN p_entry.type IN ('integer', 'real') THEN _pgdyno.canonical_number(p_entry, p_value)
                WHEN p_entry.type IN ('bool', 'enum') THEN _pgdyno.canonical_choice(p_entry, p_value)
                ELSE p_value END
$$;

-- A setting's entry, if a sweep may set it. Unless p_exact, the catalog is another server's than the target's.
-- Then only a likely slip is refused, and the entry leaves out what differs between servers.
CREATE FUNCTION _pgdyno.settable_entry(p_name text, p_catalog _pgdyno.setting_entry[], p_exact boolean)
RETURNS _pgdyno.setting_entry LANGUAGE plpgsql AS $$
DECLARE
    entry _pgdyno.setting_entry;
    meant text;
BEGIN
    SELECT * INTO entry FROM unnest(p_catalog) WHERE name = p_name;
    IF NOT FOUND THEN
        meant := _pgdyno.nearest(p_name, ARRAY(SELECT name FROM unnest(p_catalog)),
                                 CASE WHEN p_exact THEN 4 ELSE 2 END);
        IF p_exact OR meant IS NOT NULL THEN
            PERFORM _pgdyno.refuse(format('the server has no setting "%s"', p_name), CASE
                WHEN meant IS NOT NULL THEN format('Did you mean %s?', meant)
                WHEN p_name LIKE '%.%'
                    THEN 'A name with a dot must be defined by an extension that the server has loaded.'
                ELSE 'pg_settings lists the names. '
                     'For an option of an extension''s index, give each WITH clause as an alternative.' END);
        END IF;
    ELSIF NOT p_exact THEN
        entry.min := NULL;
        entry.max := NULL;
        entry.is_allowed := NULL;
        entry.type := nullif(entry.type, 'enum');
    END IF;
    PERFORM _pgdyno.check_settable(p_name, entry);
    RETURN entry;
END $$;

-- One value may stand for a list.
CREATE FUNCTION _pgdyno.listed_values(p_argument text, p_name text, p_given jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := CASE jsonb_typeof(p_given) WHEN 'array' THEN p_given ELSE jsonb_build_array(p_given) END;
BEGIN
    IF listed = '[]' OR listed @? 'strict $[*] ? (@ == null || @.type() == "object" || @.type() == "array")' THEN
        PERFORM _pgdyno.refuse(format('%s has no usable value for %s: %s', p_argument, p_name, listed),
                               'Give a string or a number, or in vary a list of them.');
    END IF;
    RETURN listed;
END $$;

-- Checks the argument {"setting": [values]}, and returns it in canonical form.
CREATE FUNCTION _pgdyno.canonical_settings(
    p_argument text, p_given jsonb, p_catalog _pgdyno.setting_entry[], p_exact boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    result  jsonb := '{}';
    setting text;
    listed  jsonb;
    entry   _pgdyno.setting_entry;
BEGIN
    FOR setting, listed IN
        SELECT lower(btrim(key)), _pgdyno.listed_values(p_argument, lower(btrim(key)), value) FROM jsonb_each(p_given)
    LOOP
        IF result ? setting THEN
            PERFORM _pgdyno.refuse(format('%s names %s twice', p_argument, setting),
                                   'Give all its values in one list.');
        ELSIF p_argument = 'settings' AND jsonb_array_length(listed) > 1 THEN
            PERFORM _pgdyno.refuse(format('settings has several values for %s', setting),
                                   'Give one, or move it to vary.');
        END IF;
        entry := _pgdyno.settable_entry(setting, p_catalog, p_exact);
        result := result || jsonb_build_object(setting, ARRAY(
            SELECT _pgdyno.canonical_value(entry, value)
            FROM jsonb_array_elements_text(listed) WITH ORDINALITY given (value, place)
            GROUP BY 1 ORDER BY min(place)));
    END LOOP;
    RETURN result;
END $$;

CREATE FUNCTION _pgdyno.with_canonical_settings(
    p_sweep _pgdyno.sweep, p_catalog _pgdyno.setting_entry[], p_exact boolean)
RETURNS _pgdyno.sweep LANGUAGE plpgsql AS $$
DECLARE
    clash text;
BEGIN
    p_sweep.vary := nullif(_pgdyno.canonical_settings('vary', p_sweep.vary, p_catalog, p_exact), '{}');
    p_sweep.settings := (SELECT coalesce(jsonb_object_agg(key, value->0), '{}')
                         FROM jsonb_each(_pgdyno.canonical_settings('settings', p_sweep.settings, p_catalog, p_exact)));
    clash := (SELECT min(name) FROM jsonb_object_keys(p_sweep.settings) name WHERE p_sweep.vary ? name);
    IF clash IS NOT NULL THEN
        PERFORM _pgdyno.refuse(format('%s is both in vary and in settings', clash), 'Vary it or fix it, not both.');
    END IF;
    RETURN p_sweep;
END $$;
