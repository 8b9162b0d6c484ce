-- Starting a sweep. A new argument goes at the end of pgdyno.sweep(), and into the two lists here.

CREATE FUNCTION pgdyno.sweep(
    name text DEFAULT NULL, preset text DEFAULT NULL,
    rows bigint DEFAULT NULL, ordering text[] DEFAULT NULL, key text DEFAULT NULL,
    distinct_keys bigint DEFAULT NULL, definition text DEFAULT NULL,
    index text DEFAULT NULL, indexes_of text DEFAULT NULL, ddl text DEFAULT NULL,
    vary jsonb DEFAULT NULL, settings jsonb DEFAULT NULL,
    rounds int DEFAULT NULL, tolerance numeric DEFAULT NULL,
    budget interval DEFAULT NULL, trial_timeout interval DEFAULT NULL,
    disk_limit text DEFAULT NULL, unlogged boolean DEFAULT NULL, keep boolean DEFAULT NULL,
    target text DEFAULT NULL, seed bigint DEFAULT NULL, sample text DEFAULT NULL, confirm boolean DEFAULT NULL,
    concurrently boolean DEFAULT NULL, source text DEFAULT NULL, cache text DEFAULT NULL, which text DEFAULT NULL,
    alternatives text[] DEFAULT NULL, queries text[] DEFAULT NULL, recall numeric DEFAULT NULL,
    check_rows boolean DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    new _pgdyno.sweep;
BEGIN
    new.name := name;
    new.rows := rows;
    new.ordering := ordering;
    new.key := key;
    new.distinct_keys := distinct_keys;
    new.definition := definition;
    new.index_name := index;
    new.indexes_of := indexes_of;
    new.ddl := ddl;
    new.vary := vary;
    new.settings := settings;
    new.rounds := rounds;
    new.tolerance := tolerance;
    new.budget := budget;
    new.trial_timeout := trial_timeout;
    new.unlogged := coalesce(unlogged, false);
    new.keep := coalesce(keep, false);
    new.seed := seed;
    new.sample := sample;
    new.confirm := coalesce(confirm, false);
    new.is_concurrent := coalesce(sweep.concurrently, false);
    new.source_name := source;
    new.which := which;
    new.alternatives := alternatives;
    new.queries := queries;
    new.recall := recall;
    new.check_rows := coalesce(check_rows, true);
    -- This function runs on the caller's search_path in order to note it, and so calls nothing that the path decides.
    new.search_path := pg_catalog.current_setting('search_path');
    RETURN _pgdyno.enqueue_sweep(new, preset, disk_limit, coalesce(target, 'store'), cache);
END $$;
COMMENT ON FUNCTION pgdyno.sweep IS
    'Checks a sweep, enqueues it in the caller''s transaction and returns its name. '
    'Give arguments by name; all are optional.';

-- The arguments that repeat a sweep.
CREATE FUNCTION _pgdyno.arguments_of(p_sweep_id bigint) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_strip_nulls(to_jsonb(arguments)) FROM (
        SELECT rows, ordering, key, distinct_keys, definition, index_name AS index, indexes_of, ddl,
               _pgdyno.shown_vary(vary, varied_options) AS vary,
               nullif(settings, '{}') AS settings,
               rounds, tolerance, budget, trial_timeout,
               disk_limit || 'B' AS disk_limit,
               nullif(unlogged, false) AS unlogged,
               nullif(keep, false) AS keep,
               nullif(target_name, 'store') AS target,
               seed, _pgdyno.sample_to_repeat(sweep) AS sample,
               nullif(confirm AND num_nonnulls(sample, budget) > 0, false) AS confirm,
               nullif(is_concurrent, false) AS concurrently,
               source_name AS source,
               CASE WHEN is_cold THEN 'cold' END AS cache,
               which, alternatives, queries, recall, nullif(check_rows, true) AS check_rows
        FROM _pgdyno.sweep WHERE id = p_sweep_id) arguments
$$;

-- A source that is the target is none.
CREATE FUNCTION _pgdyno.with_addresses(p_sweep _pgdyno.sweep, p_target _pgdyno.target) RETURNS _pgdyno.sweep
LANGUAGE plpgsql AS $$
DECLARE
    source _pgdyno.target := p_target;
BEGIN
    IF p_sweep.source_name IS NOT NULL THEN
        source := _pgdyno.target_for(p_sweep.source_name, 'source');
    END IF;
    p_sweep.target_id := p_target.id;
    p_sweep.target_name := p_target.name;
    p_sweep.source_address_id := nullif(source.id, p_target.id);
    p_sweep.source_name := nullif(source.name, p_target.name);
    -- On another server, and in pgdyno's own sessions, the role's default path applies.
    IF source.conninfo IS NOT NULL OR p_sweep.search_path = current_setting('search_path') THEN
        p_sweep.search_path := NULL;
    END IF;
    RETURN p_sweep;
END $$;

-- With exit_on_error, even an error that is caught would end the caller's session.
CREATE FUNCTION _pgdyno.enqueue_sweep(
    p_sweep _pgdyno.sweep, p_preset text, p_disk_limit text, p_target text, p_cache text)
RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET exit_on_error = off SET array_nulls = on SET jit = off AS $$
DECLARE
    target _pgdyno.target;
BEGIN
    p_sweep := _pgdyno.checked_arguments(p_sweep, p_preset, p_disk_limit, p_cache);
    target := _pgdyno.target_for(p_target, 'target');
    p_sweep.id := nextval(pg_get_serial_sequence('_pgdyno.sweep', 'id'));
    WHILE p_sweep.name IS NULL AND EXISTS (SELECT FROM _pgdyno.sweep WHERE name = 'sweep-' || p_sweep.id) LOOP
        p_sweep.id := nextval(pg_get_serial_sequence('_pgdyno.sweep', 'id'));
    END LOOP;
    p_sweep.name := coalesce(p_sweep.name, 'sweep-' || p_sweep.id);
    PERFORM _pgdyno.check_name('sweep', p_sweep.name);
    p_sweep := _pgdyno.with_consequences(_pgdyno.with_addresses(p_sweep, target));
    p_sweep.is_outdated := false;
    p_sweep.needs_speed_test := false;
    p_sweep.state := 'queued';
    p_sweep.inspected := false;
    p_sweep.is_extended := false;
    p_sweep.spent := '0';
    p_sweep.setbacks := 0;
    p_sweep.created_at := clock_timestamp();

    INSERT INTO _pgdyno.sweep SELECT p_sweep.* ON CONFLICT ON CONSTRAINT one_sweep_per_name DO NOTHING;
    IF NOT FOUND THEN
        PERFORM _pgdyno.refuse(format('the name "%s" is in use by another sweep', p_sweep.name),
                               'Choose another name, or drop that sweep first.');
    END IF;
    PERFORM _pgdyno.begin_planning(p_sweep, target);
    PERFORM _pgdyno.advance(target.id);
    RETURN p_sweep.name;
END $$;
