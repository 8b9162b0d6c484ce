-- The definitions of a contest: the one that was asked for, its alternatives, and each of those with varied options.

-- Every combination of the varied options that the method has. No row if it has none of them.
CREATE FUNCTION _pgdyno.option_grid(p_varied _pgdyno.setting[], p_method _pgdyno.method)
RETURNS TABLE (options _pgdyno.setting[]) LANGUAGE sql IMMUTABLE AS $$
    WITH RECURSIVE axes AS (
        SELECT ROW(name, value)::_pgdyno.setting AS option, ordinality,
               dense_rank() OVER (ORDER BY array_position(p_method.options, name)) AS axis
        FROM unnest(p_varied) WITH ORDINALITY WHERE name = ANY (p_method.options)),
    points AS (
        SELECT ARRAY[option] AS options, ARRAY[ordinality] AS places, axis FROM axes WHERE axis = 1
        UNION ALL
        SELECT options || option, places || ordinality, axes.axis FROM points JOIN axes ON axes.axis = points.axis + 1)
    SELECT options FROM points WHERE axis = (SELECT max(axis) FROM axes) ORDER BY places
$$;

-- p_written, and then its variations. It competes itself if it exists, or has options and pgdyno chooses the others.
CREATE FUNCTION _pgdyno.with_variations(p_sweep _pgdyno.sweep, p_rows float8, p_written _pgdyno.wanted_index)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    written   _pgdyno.index_statement := p_written.asked;
    method    _pgdyno.method := _pgdyno.traits(_pgdyno.method_of_clause(written.clause));
    chooses   boolean := p_sweep.recall IS NOT NULL AND num_nonnulls(p_sweep.vary, p_sweep.varied_options) = 0
                         AND NOT p_written.is_rival;
    varied    _pgdyno.index_statement := written;
    variation _pgdyno.wanted_index;
    all_of    _pgdyno.wanted_index[] := '{}';
BEGIN
    variation.is_rival := true;
    variation.is_tried := true;
    -- An index that exists keeps its name.
    varied.index_name := CASE WHEN (p_written.existing).name IS NULL THEN written.index_name END;
    FOR variation.options IN
        SELECT options FROM _pgdyno.option_grid(p_sweep.varied_options, method)
        UNION ALL
        SELECT options FROM _pgdyno.options_to_try(method, p_rows) WHERE chooses
    LOOP
        varied.clause := _pgdyno.with_options(written.clause, variation.options);
        variation.asked := varied;
        all_of := all_of || variation;
    END LOOP;
    p_written.is_tried := all_of = '{}' OR (p_written.existing).name IS NOT NULL
        OR chooses AND written.clause ~* '\mwith ?\(';
    RETURN QUERY SELECT * FROM unnest(p_written || all_of) WHERE is_tried OR NOT is_rival;
END $$;

CREATE FUNCTION _pgdyno.with_rivals(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts, p_asked _pgdyno.wanted_index)
RETURNS SETOF _pgdyno.wanted_index LANGUAGE plpgsql AS $$
DECLARE
    row_count   float8 := coalesce(p_sweep.rows, p_table.estimated_rows);
    written     text;
    alternative _pgdyno.wanted_index;
BEGIN
    IF NOT _pgdyno.is_contest(p_sweep) THEN
        RETURN NEXT p_asked;
        RETURN;
    END IF;
    p_asked.is_rival := false;
    RETURN QUERY SELECT * FROM _pgdyno.with_variations(p_sweep, row_count, p_asked);
    alternative.is_rival := true;
    FOREACH written IN ARRAY coalesce(p_sweep.alternatives, '{}') LOOP
        alternative.asked := _pgdyno.read_alternative(written);
        RETURN QUERY SELECT * FROM _pgdyno.with_variations(p_sweep, row_count, alternative);
    END LOOP;
END $$;

CREATE FUNCTION _pgdyno.list_options(p_options _pgdyno.setting[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT string_agg(name || '=' || value, ', ') FROM unnest(p_options) $$;

-- Refuses what is wrong with a contest before any server has judged its definitions.
CREATE FUNCTION _pgdyno.check_rivals(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.check_count('the number of definitions', count(*) FILTER (WHERE is_tried),
                               _pgdyno.limit_on('definitions'))
    FROM _pgdyno.asked_indexes(p_sweep, p_table);

    SELECT _pgdyno.refuse(format('an alternative is on %s, and the index on %s', written, (p_table.source).table_name),
                          'All definitions must be on one table. Start a sweep for each table.')
    FROM unnest(p_sweep.alternatives) alternative, concat((_pgdyno.read_alternative(alternative)).table_name) written
    WHERE CASE WHEN written <> '' THEN parse_ident(written) NOT IN (parse_ident((p_table.source).table_name),
                                                                    ARRAY[(p_table.source).bare_name]) END;

    SELECT _pgdyno.refuse(
        format('%s has no option %s', method, name),
        concat('It has ' || nullif(array_to_string((_pgdyno.traits(method)).options, ' and '), '') || '. ',
               'To try another method or other options, give the whole definition with --alternative.'))
    FROM (SELECT name FROM unnest(p_sweep.varied_options)
          EXCEPT
          SELECT name FROM _pgdyno.asked_indexes(p_sweep, p_table), unnest(options)) unused,
         (SELECT _pgdyno.method_of_clause((asked).clause) FROM _pgdyno.asked_indexes(p_sweep, p_table) LIMIT 1)
             first (method);
$$;

-- A combination of options may be impossible, as a large m is with a small ef_construction. A value that is so in
-- all of its combinations is a mistake.
CREATE FUNCTION _pgdyno.check_probed_rivals(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS void
LANGUAGE sql AS $$
    WITH wanted AS MATERIALIZED (SELECT * FROM _pgdyno.wanted_indexes(p_sweep, p_table))
    SELECT _pgdyno.refuse(format('the index %s cannot be built: %s', (asked).clause, (probed).problem),
                          coalesce((probed).hint, 'Correct it, or leave it out.'))
    FROM wanted
    WHERE (probed).problem IS NOT NULL AND (options IS NULL OR NOT options <@ ARRAY(
        SELECT unnest(options) FROM wanted WHERE (probed).problem IS NULL));

    SELECT _pgdyno.refuse(
        CASE WHEN is_searched THEN format('%s differs from the first definition in its distance or its WHERE',
                                          (asked).clause)
             ELSE format('recall cannot be measured for this %s index: %s', method, (asked).clause) END,
        CASE WHEN is_searched THEN 'Recall compares searches for the same neighbours. Start a sweep for each kind.'
             ELSE 'It is for HNSW and IVFFlat on vector or halfvec. For another index, give the search as --query.' END)
    FROM (SELECT asked, (probed).method, (operator, (probed).predicate) IS DISTINCT FROM
                        first_value((operator, (probed).predicate)) OVER (ORDER BY place) AS differs,
                 is_searched, bool_or(is_searched) OVER () AS any_is_searched
          FROM (SELECT *, row_number() OVER () AS place FROM _pgdyno.wanted_indexes(p_sweep, p_table)) wanted,
               _pgdyno.vector_class((probed).columns[1].operator_class),
               LATERAL (SELECT num_nulls(operator, (_pgdyno.traits((probed).method)).search_setting) = 0
                                   AS is_searched) own
          WHERE (probed).problem IS NULL) judged
    WHERE p_sweep.recall IS NOT NULL
      AND CASE WHEN p_sweep.queries IS NULL THEN differs OR NOT is_searched ELSE NOT any_is_searched END;
$$;

-- NULLs if the subject has none like it.
CREATE FUNCTION _pgdyno.definition_for(p_subject_id bigint, p_wanted _pgdyno.wanted_index) RETURNS _pgdyno.definition
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT definition FROM _pgdyno.definition
            WHERE subject_id = p_subject_id
              AND CASE WHEN p_wanted.is_rival THEN _pgdyno.is_same_index(definition, p_wanted) ELSE is_asked END);
END $$;

-- Its options, where nothing else differs.
CREATE FUNCTION _pgdyno.rival_label(p_sweep _pgdyno.sweep, p_wanted _pgdyno.wanted_index) RETURNS text
LANGUAGE sql AS $$
    SELECT coalesce(CASE WHEN p_sweep.alternatives IS NULL THEN _pgdyno.list_options(p_wanted.options) END,
                    concat(CASE WHEN _pgdyno.is_unique(p_wanted) THEN 'unique ' END,
                           substr(_pgdyno.probed_clause(p_wanted), length('USING ') + 1)))
$$;

-- Whether two indexes accept and refuse the same rows, at the same moment. A new index is never an exclusion
-- constraint, and never deferrable.
CREATE FUNCTION _pgdyno.enforces_the_same(p_asked _pgdyno.wanted_index, p_rival _pgdyno.wanted_index) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.exclusion_of(p_asked) IS NULL
       AND NOT EXISTS (SELECT FROM unnest(p_asked.members) WHERE constraint_sql ~ ' DEFERRABLE')
       AND (p_asked.probed).unique_keys = (p_rival.probed).unique_keys
       AND (NOT _pgdyno.is_unique(p_asked)
            OR (p_asked.probed).predicate IS NOT DISTINCT FROM (p_rival.probed).predicate)
$$;

-- Gives a subject that has its asked definition the others, and labels all that compete. Two that the server prints
-- alike are one.
CREATE FUNCTION _pgdyno.add_rivals(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_table _pgdyno.table_facts)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    asked  _pgdyno.wanted_index := (SELECT each FROM _pgdyno.wanted_indexes(p_sweep, p_table) each WHERE NOT is_rival);
    wanted _pgdyno.wanted_index;
    known  _pgdyno.definition;
BEGIN
    FOR wanted IN SELECT * FROM _pgdyno.wanted_indexes(p_sweep, p_table) WHERE is_tried LOOP
        IF (wanted.probed).problem IS NOT NULL THEN
            PERFORM _pgdyno.warn(p_sweep.id, NULL, 'impossible_options',
                format('%s is left out: %s.', _pgdyno.list_options(wanted.options), (wanted.probed).problem),
                'The other combinations are tried.');
            CONTINUE;
        END IF;
        known := _pgdyno.definition_for(p_subject.id, wanted);
        IF known.id IS NULL THEN
            known := _pgdyno.add_definition(p_subject, wanted, _pgdyno.census_query(p_sweep, p_table, wanted));
            PERFORM _pgdyno.add_real_indexes(p_subject, known, wanted);
        END IF;
        UPDATE _pgdyno.definition
        SET label = _pgdyno.rival_label(p_sweep, wanted), varied_options = wanted.options,
            changes_constraint = NOT is_asked AND NOT _pgdyno.enforces_the_same(asked, wanted),
            -- A variation of an index that exists belongs where that is.
            tablespace = coalesce(tablespace, (_pgdyno.asked_definition(p_subject.id)).tablespace)
        WHERE id = known.id AND label IS NULL;
    END LOOP;
    INSERT INTO _pgdyno.definition (id, subject_id, is_asked, method, clause, is_unique, index_bytes, temp_bytes,
                                    repeats_matter, label, changes_constraint)
    SELECT nextval(pg_get_serial_sequence('_pgdyno.definition', 'id')), p_subject.id, false, 'none', '', false, 0, 0,
           false, 'no new index',
           (_pgdyno.is_unique(asked) OR _pgdyno.exclusion_of(asked) IS NOT NULL) AND (asked.existing).name IS NULL
               AND NOT EXISTS (SELECT FROM _pgdyno.overlaps_of(_pgdyno.asked_definition(p_subject.id)) WHERE covers)
    WHERE p_sweep.queries IS NOT NULL;
END $$;

-- The sweep's settings and the server's, but with the memory that the build needs or that its graph fits in. That may
-- be up to half of the cache.
CREATE FUNCTION _pgdyno.rival_proposals(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition)
RETURNS _pgdyno.proposal[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT ROW(CASE WHEN _pgdyno.value_in(settings, 'maintenance_work_mem') IS NULL
                        THEN _pgdyno.with_memory(settings, greatest(_pgdyno.current_memory_kb(p_sweep), wanted_kb))
                        ELSE settings END, NULL)::_pgdyno.proposal
        FROM unnest(_pgdyno.grid(p_sweep)) LIMIT CASE WHEN _pgdyno.builds_nothing(p_definition) THEN 1 END)
    FROM (SELECT greatest(_pgdyno.memory_ceiling_kb(p_sweep),
                          min(_pgdyno.server_bytes(server, 'effective_cache_size')) / 2097152 * 1024) AS most_kb
          FROM _pgdyno.server WHERE sweep_id = p_sweep.id) servers,
         least(most_kb, coalesce(
             _pgdyno.enough_memory_kb(p_definition),
             CASE WHEN _pgdyno.family_of(p_definition) = 'graph'
                  THEN _pgdyno.no_spill_kb('graph', p_definition.needed_kb, 1) ELSE 0 END)) wanted_kb
$$;
