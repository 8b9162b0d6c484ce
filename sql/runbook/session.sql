-- A subject's whole runbook: the session's settings around its statements. It needs nothing of another subject's.

-- The subject's real_index rows. One that has none gets rows that know only of its tables.
CREATE OR REPLACE FUNCTION _pgdyno.tree_of(p_subject _pgdyno.subject) RETURNS _pgdyno.real_index[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tree _pgdyno.real_index[] := ARRAY(
        SELECT real_index FROM _pgdyno.real_index WHERE subject_id = p_subject.id ORDER BY position);
    leaf _pgdyno.real_index;
BEGIN
    IF cardinality(tree) = 0 THEN
        -- What an earlier revision noted is enough for an index with a name, on a table without partitions.
        SELECT p_subject.id, 0, (parse_ident(dataset.source->>'name'))[1], asked.index_name, 'missing'
        INTO leaf.subject_id, leaf.position, leaf.schema_name, leaf.index_name, leaf.state
        FROM _pgdyno.dataset JOIN _pgdyno.sweep ON sweep.id = dataset.sweep_id,
             LATERAL (SELECT (_pgdyno.read_ddl(sweep.ddl)).index_name WHERE sweep.ddl IS NOT NULL) asked
        WHERE dataset.id = p_subject.dataset_id AND asked.index_name IS NOT NULL
          AND NOT (dataset.source->>'partitioned')::boolean;
        leaf.is_leaf := true;
        FOR leaf.table_name, leaf.heap_bytes, leaf.parallel_workers IN
            SELECT l.source, l.heap_bytes, l.parallel_workers
            FROM _pgdyno.dataset, _pgdyno.leaves(dataset) l WHERE dataset.id = p_subject.dataset_id
        LOOP
            tree := tree || leaf;
        END LOOP;
    END IF;
    RETURN tree;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.build_settings(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject,
    p_advice _pgdyno.recommendation, p_pick _pgdyno.candidate, p_tree _pgdyno.real_index[])
RETURNS TABLE (name text, value text) LANGUAGE sql IMMUTABLE AS $$
    -- The server's definition leaves the tablespace out, and REINDEX keeps it.
    SELECT 'default_tablespace', tablespace
    FROM coalesce(CASE WHEN p_sweep.ddl IS NULL THEN p_tree[1].tablespace END, p_subject.tablespace) tablespace
    WHERE tablespace IS NOT NULL
      AND (p_sweep.index_name IS NULL AND p_sweep.indexes_of IS NULL
           OR p_tree[1].state = 'invalid' AND NOT p_tree[1].is_leaf)
    UNION ALL
    (SELECT key, value
     FROM jsonb_each_text(CASE WHEN _pgdyno.keeps_settings(p_advice.ground) THEN p_sweep.settings
                               ELSE p_pick.settings END)
     ORDER BY key)
    UNION ALL
    SELECT 'min_parallel_table_scan_size', '0'
    FROM unnest(p_tree) leaf
    WHERE leaf.is_leaf AND 'setting' =
        _pgdyno.way_to_workers(p_sweep.server, p_subject, p_pick, leaf.heap_bytes, leaf.parallel_workers)
    HAVING count(*) > 0
$$;

-- A statement that blocks makes a queue behind it while it waits for its lock, so it must not wait long. A
-- concurrent build's waits block no one, and a timeout in them would throw its work away.
CREATE OR REPLACE FUNCTION _pgdyno.with_lock_timeouts(p_lines _pgdyno.runbook_line[])
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    line      _pgdyno.runbook_line;
    wanted    text;
    in_effect text;
BEGIN
    FOREACH line IN ARRAY p_lines LOOP
        wanted := CASE line.blocks WHEN 'nothing' THEN '0' ELSE '''2s''' END;
        IF line.kind IN ('step', 'build') AND wanted IS DISTINCT FROM in_effect THEN
            RETURN NEXT _pgdyno.line('setting', 'SET lock_timeout = ' || wanted);
            in_effect := wanted;
        END IF;
        RETURN NEXT line;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.preamble(p_sweep _pgdyno.sweep) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN NEXT _pgdyno.line('preamble', 'SET statement_timeout = 0');
    IF (p_sweep.server->>'version_num')::int >= 170000 THEN
        RETURN NEXT _pgdyno.line('preamble', 'SET transaction_timeout = 0');
    END IF;
    IF p_sweep.search_path IS NOT NULL THEN
        RETURN NEXT _pgdyno.line('preamble', 'SET search_path = ' || _pgdyno.printable(_pgdyno.build_path(p_sweep)));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.subject_runbook(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_advice _pgdyno.recommendation)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Where the pick only lends its figures, its workers are not asked for either.
    pick     _pgdyno.candidate := (SELECT c FROM _pgdyno.candidate c
                                   WHERE c.id = p_advice.pick AND NOT _pgdyno.only_lends_figures(p_advice.ground));
    source   text := (SELECT d.source->>'name' FROM _pgdyno.dataset d WHERE d.id = p_subject.dataset_id);
    tree     _pgdyno.real_index[] := _pgdyno.tree_of(p_subject);
    building _pgdyno.runbook_line[];
    settings _pgdyno.runbook_line[];
    resets   _pgdyno.runbook_line[];
BEGIN
    IF p_advice.pick IS NULL OR _pgdyno.lacks_facts(p_sweep, p_subject) THEN
        RETURN;
    ELSIF tree[1].subject_id IS NOT NULL THEN
        building := ARRAY(SELECT _pgdyno.building_lines(p_sweep, p_subject, pick, tree));
    ELSE
        building := ARRAY(SELECT _pgdyno.with_workers_option(
            _pgdyno.bare_build(p_sweep, p_subject, coalesce(source, 'your_table')),
            _pgdyno.tables_needing_option(p_sweep, p_subject, pick, tree), pick.workers));
    END IF;
    SELECT array_agg(_pgdyno.line('setting', _pgdyno.set_statement(name, value))),
           array_agg(_pgdyno.line('setting', format('RESET %I', name)))
    INTO settings, resets FROM _pgdyno.build_settings(p_sweep, p_subject, p_advice, pick, tree);

    IF source IS NULL THEN
        RETURN QUERY SELECT * FROM unnest(settings || building);
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.preamble(p_sweep);
    IF EXISTS (SELECT FROM unnest(building) line WHERE line.kind <> 'psql' AND strpos(line.statement, '\') > 0) THEN
        RETURN NEXT _pgdyno.line('setting', 'SET standard_conforming_strings = on');
    END IF;
    RETURN QUERY SELECT * FROM unnest(settings);
    RETURN QUERY SELECT * FROM _pgdyno.with_lock_timeouts(building);
    -- The next index may be one that keeps the server's settings.
    RETURN QUERY SELECT * FROM unnest(resets) WHERE p_sweep.indexes_of IS NOT NULL;
END $$;

-- All of a sweep's lines, with the figures of each build. A partition has its share of the time and of the bytes.
CREATE OR REPLACE FUNCTION _pgdyno.sweep_runbook(p_sweep _pgdyno.sweep)
RETURNS TABLE (subject_id bigint, place bigint, line _pgdyno.runbook_line, keeps_settings boolean,
               seconds float8, low_seconds float8, high_seconds float8,
               index_bytes bigint, temp_bytes bigint, wal_bytes bigint)
LANGUAGE sql STABLE AS $$
    SELECT subject.id, row_number() OVER (ORDER BY subject.id, listed.place), listed.line,
           _pgdyno.keeps_settings(advice.ground),
           advice.seconds * share, advice.low_seconds * share, advice.high_seconds * share,
           (advice.index_bytes * share)::bigint,
           -- What was measured is the peak, which the largest partition reached.
           (advice.temp_bytes * CASE WHEN share IS NOT NULL THEN least(1, share / largest.part) END)::bigint,
           -- Where the rehearsal wrote none or could not read it, a logged index writes about its own size.
           (CASE WHEN p_sweep.unlogged OR advice.wal_bytes IS NULL THEN advice.index_bytes
                 ELSE advice.wal_bytes END * share)::bigint
    FROM _pgdyno.subject,
         _pgdyno.recommendation_for(p_sweep, subject) advice,
         LATERAL (SELECT greatest(1, max(heap_bytes))::float8 / greatest(1, sum(heap_bytes)) AS part
                  FROM unnest(_pgdyno.tree_of(subject))) largest,
         LATERAL (SELECT each_line AS line, each_line.share, row_number() OVER () AS place
                  FROM _pgdyno.subject_runbook(p_sweep, subject, advice) each_line) listed
    WHERE subject.sweep_id = p_sweep.id AND subject.sample_of IS NULL
$$;
