-- A subject's candidates: the grid that vary spans or, without it, those of proposals.sql.

-- Every combination of the varied values, each with the fixed settings.
CREATE FUNCTION _pgdyno.grid(p_sweep _pgdyno.sweep) RETURNS _pgdyno.proposal[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    points  _pgdyno.proposal[] := ARRAY[ROW(_pgdyno.fixed_settings(p_sweep), NULL)::_pgdyno.proposal];
    setting text;
    listed  jsonb;
BEGIN
    FOR setting, listed IN SELECT key, value FROM jsonb_each(p_sweep.vary) LOOP
        points := ARRAY(
            SELECT ROW(_pgdyno.with_setting(point.settings, setting, given.value), NULL)::_pgdyno.proposal
            FROM unnest(points) WITH ORDINALITY point, jsonb_array_elements_text(listed) WITH ORDINALITY given
            ORDER BY point.ordinality, given.ordinality);
    END LOOP;
    RETURN points;
END $$;

-- Names a candidate by what sets it apart: '64MB, 2 workers'.
CREATE FUNCTION _pgdyno.label(p_sweep _pgdyno.sweep, p_settings _pgdyno.setting[], p_memory_kb bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT concat_ws(', ', _pgdyno.show_quantity(p_memory_kb, 'kB'), string_agg(
        CASE name WHEN 'max_parallel_maintenance_workers' THEN _pgdyno.plural(value::int, 'worker')
                  ELSE name || '=' || value END,
        ', ' ORDER BY name <> 'max_parallel_maintenance_workers', name))
    FROM unnest(p_settings) WHERE name <> 'maintenance_work_mem' AND NOT p_sweep.settings ? name
$$;

-- Whether the memory and the varied settings give the build that the server would do by itself.
CREATE FUNCTION _pgdyno.is_servers_own(p_sweep _pgdyno.sweep, p_candidate _pgdyno.candidate) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(bool_and(setting.value IS NOT DISTINCT FROM CASE setting.name
        WHEN 'max_parallel_maintenance_workers' THEN _pgdyno.unpinned_workers(
            server, _pgdyno.get_definition(p_candidate.definition_id),
            _pgdyno.get_dataset((_pgdyno.get_series(p_candidate.series_id)).dataset_id), p_candidate.memory_kb)::text
        ELSE _pgdyno.server_setting(server, setting.name) END), true)
    FROM _pgdyno.build_server(p_sweep.id) server, unnest(p_candidate.settings) setting
    WHERE NOT p_sweep.settings ? setting.name OR setting.name = 'maintenance_work_mem'
$$;

-- A candidate that is yet to get its series, its definition and its variant.
CREATE FUNCTION _pgdyno.new_candidate(p_sweep _pgdyno.sweep, p_settings _pgdyno.setting[]) RETURNS _pgdyno.candidate
LANGUAGE plpgsql STABLE AS $$
DECLARE
    candidate _pgdyno.candidate;
BEGIN
    candidate.settings := p_settings;
    candidate.memory_kb := coalesce(_pgdyno.kilobytes(_pgdyno.value_in(p_settings, 'maintenance_work_mem')),
                                    _pgdyno.current_memory_kb(p_sweep));
    candidate.workers := _pgdyno.value_in(p_settings, 'max_parallel_maintenance_workers');
    candidate.label := _pgdyno.label(p_sweep, p_settings, candidate.memory_kb);
    candidate.shuffle_key := _pgdyno.as_json(p_settings);
    candidate.baseline := false;
    candidate.state := 'active';
    RETURN candidate;
END $$;

-- In a contest its definition is part of its name, or with p_is_only all of it.
CREATE FUNCTION _pgdyno.of_definition(p_candidate _pgdyno.candidate, p_definition _pgdyno.definition, p_is_only boolean)
RETURNS _pgdyno.candidate LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    p_candidate.definition_id := p_definition.id;
    p_candidate.shuffle_key := concat(p_candidate.shuffle_key, p_definition.label);
    p_candidate.label := coalesce(CASE WHEN p_is_only THEN p_definition.label END,
                                  concat_ws(', ', p_candidate.label, p_definition.label));
    RETURN p_candidate;
END $$;

CREATE FUNCTION _pgdyno.insert_candidate(p_candidate _pgdyno.candidate) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    p_candidate.id := nextval(pg_get_serial_sequence('_pgdyno.candidate', 'id'));
    INSERT INTO _pgdyno.candidate OVERRIDING SYSTEM VALUE SELECT p_candidate.*;
END $$;

-- Adds the candidates for one definition to a series at full size, by rising memory and workers.
CREATE FUNCTION _pgdyno.add_candidates(p_sweep _pgdyno.sweep, p_series _pgdyno.series, p_definition _pgdyno.definition)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    proposals     _pgdyno.proposal[];
    variants_used int := (SELECT coalesce(max(variant), 0) FROM _pgdyno.candidate WHERE series_id = p_series.id);
    listed        record;
    added         _pgdyno.candidate;
BEGIN
    IF _pgdyno.is_contest(p_sweep) THEN
        proposals := _pgdyno.rival_proposals(p_sweep, p_definition);
    ELSIF p_sweep.vary IS NULL AND _pgdyno.is_rebuild(p_sweep) THEN
        proposals := _pgdyno.few_proposals(
            p_sweep, p_definition, (_pgdyno.listed_index_of(_pgdyno.get_subject(p_series.subject_id))).effort);
    ELSIF p_sweep.vary IS NULL THEN
        proposals := _pgdyno.proposals(p_sweep, p_definition);
        -- A migration has many builds.
        IF p_sweep.is_migration AND coalesce(p_definition.least_kb, 0) <= _pgdyno.current_memory_kb(p_sweep)
           AND _pgdyno.is_short_build(p_definition, _pgdyno.get_dataset(p_series.dataset_id)) THEN
            SELECT coalesce(array_agg(own), proposals) INTO proposals FROM unnest(proposals) own
            WHERE chosen_for = 'the server''s current setting';
        END IF;
    ELSE
        proposals := _pgdyno.grid(p_sweep);
    END IF;
    FOR listed IN
        SELECT made AS candidate, proposal.chosen_for,
               dense_rank() OVER (ORDER BY ARRAY(
                   SELECT other FROM unnest(proposal.settings) other
                   WHERE other.name NOT IN ('maintenance_work_mem', 'max_parallel_maintenance_workers'))) AS variant
        FROM unnest(proposals) WITH ORDINALITY proposal, _pgdyno.new_candidate(p_sweep, proposal.settings) made
        ORDER BY made.memory_kb, made.workers, proposal.ordinality
    LOOP
        added := _pgdyno.of_definition(listed.candidate, p_definition, cardinality(proposals) = 1);
        added.series_id := p_series.id;
        added.variant := variants_used + listed.variant;
        added.chosen_for := listed.chosen_for;
        added.baseline := NOT _pgdyno.builds_nothing(p_definition) AND coalesce(
            listed.chosen_for = 'the server''s current setting', _pgdyno.is_servers_own(p_sweep, added));
        PERFORM _pgdyno.insert_candidate(added);
    END LOOP;
END $$;
