-- Checks the arguments of pgdyno.sweep() as far as that needs no server, and fills in their defaults.

CREATE FUNCTION _pgdyno.checked_arguments(p_sweep _pgdyno.sweep, p_preset text, p_disk_limit text, p_cache text)
RETURNS _pgdyno.sweep LANGUAGE plpgsql AS $$
BEGIN
    p_sweep.vary := nullif(p_sweep.vary, '{}');
    -- Whatever their bounds and dimensions were, they count from 1.
    p_sweep.alternatives := nullif(ARRAY(SELECT unnest(p_sweep.alternatives)), '{}');
    p_sweep.queries := nullif(ARRAY(SELECT unnest(p_sweep.queries)), '{}');
    p_sweep.alternatives := _pgdyno.without_secrets('an alternative', p_sweep.alternatives);
    p_sweep.queries := _pgdyno.without_secrets('a query', p_sweep.queries);
    p_sweep.definition := (_pgdyno.without_secrets('definition', ARRAY[p_sweep.definition]))[1];
    p_sweep.sample := btrim(p_sweep.sample);
    p_sweep.disk_limit := _pgdyno.read_size('disk_limit', p_disk_limit);
    p_sweep.is_cold := _pgdyno.asks_for_cold(p_cache);
    p_sweep := _pgdyno.checked_question(p_sweep, p_preset);
    p_sweep.which := _pgdyno.checked_which(p_sweep);
    p_sweep.is_migration := false;
    p_sweep.migration_settings := '{}';
    IF p_sweep.ddl IS NOT NULL THEN
        p_sweep := _pgdyno.with_checked_ddl(p_sweep);
    END IF;
    RETURN _pgdyno.checked_contest(p_sweep);
END $$;
