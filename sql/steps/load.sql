-- The load and freeze steps. The target knows how far a table is loaded; the store only follows.

CREATE OR REPLACE FUNCTION _pgdyno.survey_script(p_dataset _pgdyno.dataset, p_request jsonb DEFAULT '{}') RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.script('_pgdyno.survey_scratch', p_request || jsonb_build_object(
        'table', _pgdyno.in_scratch(p_dataset.table_name), 'is_handed_over', p_dataset.owner IS NOT NULL))
$$;

CREATE OR REPLACE FUNCTION _pgdyno.load_surveys(p_dataset _pgdyno.dataset) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_remove(ARRAY[_pgdyno.survey_script(p_dataset), CASE WHEN p_dataset.source IS NOT NULL AND p_dataset.pieces > 1 THEN
        _pgdyno.script('_pgdyno.survey_source', (SELECT jsonb_agg(l.source) FROM _pgdyno.leaves(p_dataset) l)) END], NULL)
$$;

-- The pieces that can be built on: none if the table or its source was tampered with.
CREATE OR REPLACE FUNCTION _pgdyno.sound_pieces(p_survey jsonb) RETURNS int
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (p_survey->>'intact')::boolean
                 AND (p_survey ? 'frozen' OR p_survey->>'source_files' IS NOT DISTINCT FROM p_survey->>'source_files_now')
                THEN (p_survey->>'pieces')::int ELSE 0 END
$$;

-- COPY's text for a piece, some thousand lines to a row: a message for each line would cost more
-- than making the keys does.
CREATE OR REPLACE FUNCTION _pgdyno.feed_query(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_piece int) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    recipe _pgdyno.recipe := _pgdyno.dataset_recipe(p_sweep, p_dataset);
    first  bigint := div(_pgdyno.slots(recipe)::numeric * p_piece, p_dataset.pieces);
    last   bigint := div(_pgdyno.slots(recipe)::numeric * (p_piece + 1), p_dataset.pieces) - 1;
    stretch bigint := div(coalesce(p_sweep.distinct_keys, p_sweep.rows), coalesce(recipe.distinct_keys, recipe.rows))::bigint | 1;
    chunk  bigint := greatest(1, least(8192, 400000 * p_dataset.rows / greatest(1, p_dataset.heap_bytes + p_dataset.toast_bytes)));
BEGIN
    RETURN format($q$SELECT (SELECT string_agg(%s::text, E'\n') || E'\n' FROM (%s) k) FROM generate_series(%s::int8, %s::int8, %s) chunk$q$,
                  -- A numeric is as wide as its digits, so a sample's keys are spread over the whole table's range.
                  CASE WHEN p_sweep.key = 'numeric' AND p_dataset.sample_of IS NOT NULL
                       THEN format('(id * %s)', stretch + 2 * (stretch % 5 = 0)::int) ELSE 'id' END,
                  _pgdyno.qualified_keys_query(recipe, 'chunk', format('least(chunk + %s, %s)', chunk - 1, last),
                                               p_sweep.server->>'vector_schema'),
                  first, last, chunk);
END $$;

-- A piece of a copy is a range of blocks, the same in every partition. Pieces have different
-- snapshots, so a row that an UPDATE moves could be copied twice, and a unique index would then
-- fail. For such an index, rows written since the copy began are left out.
-- A sample draws single rows as BERNOULLI does, but by a hash of their place: TABLESAMPLE would read
-- the whole table for each piece.
CREATE OR REPLACE FUNCTION _pgdyno.copy_statement(p_sweep _pgdyno.sweep, p_dataset _pgdyno.dataset, p_piece int, p_began pg_snapshot)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    blocks bigint := (SELECT max(l.heap_bytes) / _pgdyno.server_setting(p_sweep.server, 'block_size')::int FROM _pgdyno.leaves(p_dataset) l);
    rows   text := format('SELECT %s FROM %s WHERE ',
        (SELECT string_agg(quote_ident(c->>'name'), ', ') FROM jsonb_array_elements(p_dataset.source->'columns') c WHERE NOT (c->>'virtual')::boolean),
        _pgdyno.source_rows(p_dataset.source));
BEGIN
    IF p_piece > 0 AND EXISTS (SELECT FROM _pgdyno.subject j WHERE j.dataset_id = p_dataset.id
                               AND (j.is_unique OR _pgdyno.exclusion_of(j) IS NOT NULL)) THEN
        rows := rows || format('age(xmin) NOT BETWEEN -100000 AND age(%L::xid) AND xmin <> ALL (%L::xid[]) AND ',
                               pg_snapshot_xmax(p_began)::xid, ARRAY(SELECT pg_snapshot_xip(p_began)::xid));
    END IF;
    IF p_dataset.sample_of IS NULL THEN
        rows := rows || concat_ws(' AND ',
            format('ctid >= ''(%s,0)''', blocks * p_piece / p_dataset.pieces),
            CASE WHEN p_piece < p_dataset.pieces - 1 THEN format('ctid < ''(%s,0)''', blocks * (p_piece + 1) / p_dataset.pieces) END);
    ELSE
        SELECT format($q$SELECT drawn.* FROM generate_series(%s::int8, %s::int8, %s) pgdyno_strip (block), LATERAL (
                         %s ctid >= format('(%%s,0)', pgdyno_strip.block)::tid AND ctid < format('(%%s,0)', pgdyno_strip.block + %s)::tid
                         AND hashtidextended(ctid, %s # tableoid::int8) & 4294967295 < %s OFFSET 0) drawn$q$,
                      strips * p_piece / p_dataset.pieces * s.period, strips * (p_piece + 1) / p_dataset.pieces * s.period - 1, s.period,
                      rows, s.length, _pgdyno.seeded(p_sweep.seed, 'sample'), round(4294967296 * p_dataset.share / s.reach)::bigint)
        INTO rows FROM _pgdyno.strips(p_sweep, p_dataset, p_dataset.share) s, div(blocks + s.period - 1, s.period) n, CAST(n AS bigint) strips;
    END IF;
    RETURN format('INSERT INTO %s %s', _pgdyno.in_scratch(p_dataset.table_name), rows);
END $$;

-- What to run for the next piece: "clear", the scripts of "prepare", for generated rows "copy" of what "feed"
-- returns, and "commit". With no "commit", nothing is left to load.
--
-- A transaction that locks the source is one message, so the lock ends even if the runner stands still. It
-- commits locally, so the lock does not wait for a standby either.
CREATE OR REPLACE FUNCTION _pgdyno.plan_piece(p_job_id bigint, p_replies jsonb,
    OUT clear text, OUT prepare text[], OUT copy text, OUT feed text, OUT commit text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    opening constant text :=
        'BEGIN; SET LOCAL synchronous_commit = local; SET LOCAL enable_seqscan = off; SET LOCAL jit = off';
    step    _pgdyno.step := (SELECT t FROM _pgdyno.step t WHERE t.job_id = p_job_id);
    sweep   _pgdyno.sweep := (SELECT s FROM _pgdyno.sweep s WHERE s.id = step.sweep_id);
    dataset _pgdyno.dataset := _pgdyno.dataset_of(step);
    survey  jsonb := _pgdyno.merged(p_replies);
    piece   int := _pgdyno.sound_pieces(survey);
    scratch text := _pgdyno.in_scratch(dataset.table_name);
    named   jsonb := jsonb_build_object('schema', 'pgdyno_scratch', 'table', dataset.table_name);
    noted   jsonb := jsonb_build_object('pieces', piece + 1);
    make    text;
    guard   text := _pgdyno.script('_pgdyno.refuse_published', named);
    mark    text;
BEGIN
    IF dataset.id IS NULL OR piece = dataset.pieces THEN
        RETURN;
    END IF;

    IF piece = 0 THEN
        clear := _pgdyno.script('_pgdyno.drop_scratch', jsonb_build_object('tables', ARRAY[dataset.table_name]));
        prepare := ARRAY[_pgdyno.script('_pgdyno.make_scratch_schema', '{}')];
        noted := noted || jsonb_build_object('source_files', survey->'source_files_now', 'snapshot', survey->'snapshot_now');
        -- A snapshot does not list subtransactions, so those under way are given time to end.
        prepare := prepare || ARRAY(SELECT _pgdyno.script('_pgdyno.await_old_snapshots', '{}') WHERE survey ? 'snapshot_now');
        make := _pgdyno.script('_pgdyno.make_scratch', named || jsonb_build_object(
            'owner', dataset.owner,
            'create', _pgdyno.create_statements(sweep, dataset.source, 'pgdyno_scratch', dataset.table_name)));
    ELSIF dataset.source IS NULL OR (survey->>'has_dead_rows')::boolean THEN
        -- Clears out a piece that was cut off, and sets the free space map right, so that rows go on
        -- in order. It also freezes the last piece while that is cached. A copy's rows vary in
        -- width and would slip into the gaps that VACUUM records, so there it runs only at need.
        prepare := ARRAY[format('VACUUM (FREEZE, TRUNCATE false) %s', scratch)];
    END IF;
    mark := _pgdyno.survey_script(dataset, jsonb_build_object('mark', noted));

    IF dataset.source IS NULL THEN
        -- FREEZE is allowed only in the transaction that made the table.
        prepare := prepare || concat_ws('; ', opening, make, guard);
        copy := format('COPY %s (id) FROM STDIN (FREEZE %s)', scratch, (piece = 0)::text);
        feed := _pgdyno.feed_query(sweep, dataset, piece);
        commit := mark || '; COMMIT';
    ELSE
        prepare := prepare || concat_ws('; ', opening, make, guard, 'COMMIT');
        commit := concat_ws('; ',
            opening,
            _pgdyno.script('_pgdyno.copy_piece', jsonb_build_object(
                'insert', _pgdyno.copy_statement(sweep, dataset, piece, (survey->>'snapshot')::pg_snapshot))),
            mark,
            'COMMIT');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION _pgdyno.finish_load(p_job_id bigint, p_replies jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    most_rewrites constant int := 3;
    step      _pgdyno.step := _pgdyno.hold_step(p_job_id);
    dataset   _pgdyno.dataset := _pgdyno.dataset_of(step);
    -- The first two replies are the surveys from before the piece.
    rewritten boolean := p_replies->0->>'source_files' <> p_replies->1->>'source_files_now'
                         AND NOT p_replies->0 ? 'frozen';
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    END IF;
    UPDATE _pgdyno.dataset d
    SET pieces_done = _pgdyno.sound_pieces(_pgdyno.merged(p_replies)), rewrites = d.rewrites + (rewritten IS TRUE)::int
    WHERE d.id = dataset.id RETURNING * INTO dataset;
    IF dataset.rewrites >= most_rewrites THEN
        PERFORM _pgdyno.fail_sweep(step.sweep_id,
            format('%s was rewritten %s times while it was being copied, as by REFRESH MATERIALIZED VIEW or TRUNCATE, '
                   'and each time the copy had to start again', dataset.source->>'name', dataset.rewrites),
            'Rehearse while it is left alone, or on a table that you fill from it.');
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;

-- The scripts that make a loaded table ready for trials; none if it is not whole.
CREATE OR REPLACE FUNCTION _pgdyno.plan_freeze(p_job_id bigint, p_replies jsonb) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[
        _pgdyno.script('_pgdyno.await_old_snapshots', '{}'),
        -- Twice: after anyone's asynchronous commit, one pass freezes rows but cannot yet mark their pages.
        format('VACUUM (FREEZE) %s', _pgdyno.in_scratch(d.table_name)),
        format('VACUUM (FREEZE, ANALYZE) %s', _pgdyno.in_scratch(d.table_name)),
        _pgdyno.script('_pgdyno.measure_scratch', jsonb_build_object(
            'leaves', (SELECT jsonb_agg(jsonb_build_object('name', l.name, 'source', l.source)) FROM _pgdyno.leaves(d) l))),
        _pgdyno.survey_script(d, '{"mark": {"frozen": true}}')]
    FROM _pgdyno.step t, _pgdyno.dataset_of(t) d
    WHERE t.job_id = p_job_id AND _pgdyno.sound_pieces(_pgdyno.merged(p_replies)) = d.pieces
$$;

CREATE OR REPLACE FUNCTION _pgdyno.note_differences(p_dataset _pgdyno.dataset, p_loaded jsonb) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.warning (sweep_id, code, message, hint)
    SELECT p_dataset.sweep_id, w.code, w.message, w.hint
    FROM (SELECT sum(l.heap_bytes) FROM _pgdyno.leaves(p_dataset) l) original (bytes),
         LATERAL (SELECT p_dataset.source IS NOT NULL AND p_dataset.sample_of IS NULL) copy (whole),
         LATERAL (VALUES
        (whole AND abs((p_loaded->>'bytes')::bigint - original.bytes) > greatest(0.02 * original.bytes, 524288), 'copy_differs',
         format('The copy takes %s and %s takes %s: free space, dead rows and dropped columns are not copied.',
                _pgdyno.size((p_loaded->>'bytes')::bigint), p_dataset.source->>'name', _pgdyno.size(original.bytes)),
         'Expect the scan of the real table to differ in that proportion.'),
        (p_dataset.source IS NOT NULL AND NOT whole AND p_dataset.rows > 10000 AND (p_loaded->>'bytes')::bigint < 0.8 * p_dataset.share * original.bytes, 'copy_differs',
         format('The samples are denser than %s: free space, dead rows and dropped columns are not copied.', p_dataset.source->>'name'),
         'Expect the scan of the real table to take longer than forecast.'),
        (whole AND abs((p_loaded->>'rows')::bigint - p_dataset.rows) > 0.05 * p_dataset.rows, 'copy_differs',
         format('The copy has %s rows, and a sample of %s suggested %s.', p_loaded->>'rows', p_dataset.source->>'name', p_dataset.rows),
         'If the table was being written to, copy it again at a quieter time.'),
        (whole AND p_loaded->>'reordered' IS NOT NULL, 'copy_differs',
         format('The copy''s rows are not in the order that the statistics of %s show for column "%s".', p_dataset.source->>'name', p_loaded->'reordered'->>0),
         'Those statistics may be stale. If they are not, an index on that column will build at another speed.'),
        ((p_loaded->>'unfrozen_pages')::bigint > 64 + 0.1 * (p_loaded->>'pages')::bigint, 'not_frozen',
         'An old transaction or replication slot on the target kept VACUUM from freezing the scratch table.',
         'Builds check each row a little longer. Look for old transactions in pg_stat_activity.')
    ) w (applies, code, message, hint)
    WHERE w.applies
      AND NOT EXISTS (SELECT FROM _pgdyno.warning old WHERE old.sweep_id = p_dataset.sweep_id AND old.message = w.message)
$$;

CREATE OR REPLACE FUNCTION _pgdyno.finish_freeze(p_job_id bigint, p_replies jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step    _pgdyno.step := _pgdyno.hold_step(p_job_id);
    dataset _pgdyno.dataset := _pgdyno.dataset_of(step);
    loaded  jsonb := _pgdyno.merged(p_replies);
BEGIN
    IF step.job_id IS NULL THEN
        RETURN;
    ELSIF _pgdyno.sound_pieces(loaded) < dataset.pieces THEN
        PERFORM _pgdyno.unload(dataset.id);
    ELSIF abs((loaded->>'rows')::bigint - dataset.rows) > 0.02 * dataset.rows AND EXISTS (
            SELECT FROM _pgdyno.subject j JOIN _pgdyno.candidate c ON c.subject_id = j.id JOIN _pgdyno.trial t ON t.candidate_id = c.id
            WHERE j.dataset_id = dataset.id AND t.outcome = 'ok' AND t.round > 0) THEN
        -- Times from tables of different sizes must not be mixed.
        INSERT INTO _pgdyno.warning (sweep_id, code, message, hint)
        VALUES (dataset.sweep_id, 'source_changed',
                format('No more trials were run: a new copy of %s has %s rows, and the times so far are for %s.', dataset.source->>'name', loaded->>'rows', dataset.rows),
                'Start a new sweep for the table as it is now.');
        PERFORM _pgdyno.close_subject(j.id, false) FROM _pgdyno.subject j WHERE j.dataset_id = dataset.id AND j.state = 'open';
    ELSE
        IF dataset.source IS NULL AND (loaded->>'rows')::bigint <> dataset.rows THEN
            RAISE data_corrupted USING MESSAGE = format('the scratch table got %s rows instead of %s', loaded->>'rows', dataset.rows);
        END IF;
        PERFORM _pgdyno.note_differences(dataset, loaded);
        UPDATE _pgdyno.dataset d
        SET ready = true, rewrites = 0,
            rows = (loaded->>'rows')::bigint, heap_bytes = (loaded->>'bytes')::bigint, toast_bytes = (loaded->>'toast_bytes')::bigint
        WHERE d.id = dataset.id;
        -- A large sample counts a large table's rows better than the plan could.
        UPDATE _pgdyno.dataset d SET rows = (loaded->>'rows')::bigint / dataset.share
        WHERE d.id = dataset.sample_of AND d.source IS NOT NULL AND d.spent = '0'
          AND _pgdyno.sample_percent(d.source) < 100 AND (loaded->>'rows')::bigint > 100000;
    END IF;
    PERFORM _pgdyno.end_step(step);
END $$;

-- Forgets that a dataset was loaded.
CREATE OR REPLACE FUNCTION _pgdyno.unload(p_dataset_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.dataset SET ready = false, pieces_done = 0 WHERE id = p_dataset_id;
    UPDATE _pgdyno.subject SET warm_in = NULL WHERE dataset_id = p_dataset_id;
$$;
