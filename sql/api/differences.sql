-- What differs between two sweeps, other than their times.

-- What a sweep was run on and with.
CREATE FUNCTION _pgdyno.circumstances(p_sweep _pgdyno.sweep) RETURNS TABLE (kind text, what text, value text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    server  _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    planned record;
BEGIN
    SELECT string_agg(DISTINCT (_pgdyno.whole_dataset(source_id)).rows::text, ', ') AS row_counts,
           string_agg(DISTINCT (_pgdyno.get_source(source_id)).table_name, ', ') AS tables,
           string_agg(DISTINCT (_pgdyno.asked_definition(id)).clause, '; ') AS clauses
    INTO planned FROM _pgdyno.subject WHERE sweep_id = p_sweep.id;

    RETURN QUERY VALUES
        ('server', 'version',       server.version),
        ('server', 'platform',      substring(server.build FROM ' on (.*)')),
        ('server', 'pgvector',      server.pgvector),
        ('server', 'collation',     server.default_collation),
        ('server', 'target',        p_sweep.target_name),
        ('data',   'rows',          planned.row_counts),
        ('data',   'table',         planned.tables),
        ('data',   'definition',    planned.clauses),
        ('data',   'key',           p_sweep.key),
        ('data',   'ordering',      (SELECT string_agg(name, ', ' ORDER BY name) FROM unnest(p_sweep.ordering) name)),
        ('data',   'distinct_keys', p_sweep.distinct_keys::text),
        ('data',   'unlogged',      p_sweep.unlogged::text),
        ('sweep',  'cache',         CASE WHEN p_sweep.is_cold THEN 'cold' ELSE 'warm' END);
    RETURN QUERY SELECT 'setting', own.name, own.value FROM unnest(server.settings) own;
    RETURN QUERY SELECT 'sweep', 'SET ' || name, coalesce(p_sweep.settings->>name, 'varied')
                 FROM _pgdyno.named_settings(p_sweep) name;
END $$;

CREATE FUNCTION pgdyno.differences(a text, b text) RETURNS TABLE (kind text, what text, a_value text, b_value text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT kind, what, of_a.value, of_b.value
    FROM _pgdyno.circumstances(_pgdyno.sweep_named(a)) of_a
    FULL JOIN _pgdyno.circumstances(_pgdyno.sweep_named(b)) of_b USING (kind, what)
    WHERE of_a.value IS DISTINCT FROM of_b.value
      -- A server's value of an unusual setting is on record only where the sweep set it.
      AND NOT (kind = 'setting' AND num_nulls(of_a.value, of_b.value) = 1
               AND what IN (SELECT _pgdyno.named_settings(_pgdyno.sweep_named(name)) FROM unnest(ARRAY[a, b]) name))
    ORDER BY array_position('{server,setting,data,sweep}', kind), what <> 'version', what
$$;
COMMENT ON FUNCTION pgdyno.differences IS
    'What differs between two sweeps'' servers, their settings, the data and what the sweeps set. '
    'SQL cannot see hardware.';
