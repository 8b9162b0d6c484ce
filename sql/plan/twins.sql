-- Whether a sweep has twins, and the one in which it is planned.

CREATE FUNCTION _pgdyno.needs_twins(p_sweep _pgdyno.sweep) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_sweep.is_migration OR _pgdyno.has_own_source(p_sweep)
        OR p_sweep.queries IS NOT NULL AND _pgdyno.is_rehearsal(p_sweep)
$$;

CREATE FUNCTION _pgdyno.refuse_without_twins(p_server _pgdyno.server) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('a migration, a source or a query needs a twin, and role "%s" may not make one on the target',
               p_server.role),
        format('Give the table''s server as --source, with no --target and no --db, so that the twin is on the private '
               'server. Or run: ALTER ROLE %I CREATEDB CREATEROLE;', p_server.role))
$$;

-- Where no twin can be made, a migration of the target's own tables may still do nothing but CREATE INDEX and REINDEX.
-- Those are probed and copied as one index is, and block what the runbook says of that.
CREATE FUNCTION _pgdyno.do_without_twins(p_sweep _pgdyno.sweep, p_target _pgdyno.server_facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    a_rebuild constant text := '(?i)^reindex (index|table)( concurrently)? (\S+)$';
    next      _pgdyno.statement;
    outline   text;
    rebuilt   text[];
    asked     _pgdyno.index_statement;
    held      _pgdyno.held_locks;
BEGIN
    PERFORM _pgdyno.refuse_without_twins(p_target.server)
    WHERE NOT p_sweep.is_migration OR _pgdyno.has_own_source(p_sweep);
    UPDATE _pgdyno.sweep SET has_twins = false WHERE id = p_sweep.id;
    DELETE FROM _pgdyno.build WHERE sweep_id = p_sweep.id;
    FOR next IN
        SELECT * FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND twin_sql IS NOT NULL ORDER BY position
    LOOP
        outline := _pgdyno.outline_of(next.sql);
        rebuilt := regexp_match(outline, a_rebuild);
        asked := CASE WHEN _pgdyno.creates_index(outline) THEN _pgdyno.read_ddl(next.sql) END;
        asked.is_concurrent := coalesce(asked.is_concurrent, rebuilt[2] IS NOT NULL);
        next.command := CASE WHEN rebuilt IS NOT NULL THEN 'REINDEX'
                             WHEN asked.clause IS NOT NULL THEN 'CREATE INDEX' END;
        PERFORM _pgdyno.refuse_without_twins(p_target.server)
        WHERE next.command IS NULL AND next.kind = 'sql' AND NOT EXISTS (
                  SELECT FROM unnest(p_target.catalog) WHERE name = next.setting_name AND name <> 'search_path')
           OR asked.is_only OR asked.is_concurrent AND _pgdyno.is_in_transaction(next)
           -- It may meet an index that an earlier statement has made.
           OR EXISTS (SELECT FROM _pgdyno.build WHERE sweep_id = p_sweep.id AND NOT is_rebuild
                        AND (rebuilt IS NOT NULL OR index_name = asked.index_name));

        next.state := CASE WHEN next.command IS NULL THEN 'not_rehearsed' ELSE 'rehearsed' END;
        next.note := NULL;
        next.work := CASE WHEN next.command IS NULL THEN '{}' ELSE '{build}' END;
        held := _pgdyno.held_after(held, next, ARRAY(
            SELECT ROW('other', named, CASE
                WHEN asked.is_concurrent THEN 'ShareUpdateExclusiveLock'
                WHEN rebuilt IS NULL THEN 'ShareLock' ELSE 'AccessExclusiveLock' END,
                -- An index may be on any table.
                'its tables')::_pgdyno.taken_lock
            FROM _pgdyno.as_sql(coalesce(rebuilt[3], asked.table_name)) named WHERE next.command IS NOT NULL), '{}');
        PERFORM _pgdyno.save_observed(next, held);
        INSERT INTO _pgdyno.build (sweep_id, position, copy, table_origin, index_origin, table_name, index_name,
                                   is_rebuild, is_concurrent)
        SELECT p_sweep.id, next.position, next.position, named, CASE lower(rebuilt[1]) WHEN 'index' THEN named END,
               named, asked.index_name, rebuilt IS NOT NULL, asked.is_concurrent
        FROM _pgdyno.as_sql(coalesce(rebuilt[3], asked.table_name)) named WHERE next.command IS NOT NULL;
    END LOOP;
END $$;

-- The twin of a migration or of queries has all of the schema. Any other has the sweep's tables, with the true type of
-- each column that an index may use.
CREATE FUNCTION _pgdyno.twin_questions(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS SETOF _pgdyno.question
LANGUAGE plpgsql AS $$
DECLARE
    home     _pgdyno.server_facts := _pgdyno.real_facts(p_facts);
    is_whole boolean := p_sweep.is_migration OR p_sweep.queries IS NOT NULL;
    contents _pgdyno.twin_contents := ROW('{}', is_whole, is_whole, false, NOT p_sweep.is_migration, NULL, NULL, NULL);
BEGIN
    contents.copies := ARRAY(
        SELECT _pgdyno.copy_request((each.source).table_name, _pgdyno.probed_columns(p_sweep, each))
        FROM unnest(p_facts.tables) each WHERE each.problem IS NULL AND NOT is_whole);
    RETURN NEXT ROW(text 'new twin', text 'sweep', to_jsonb(
        _pgdyno.twin_order_for(p_sweep, home.server, _pgdyno.server_in(p_sweep, p_facts.target), contents))::text);
    RETURN NEXT _pgdyno.ask('twin', 'twin', _pgdyno.server_question(NULL));
    RETURN QUERY SELECT * FROM _pgdyno.query_questions(p_sweep, p_facts, p_facts.tables[1]);
    IF p_sweep.is_migration THEN
        RETURN NEXT ROW(text 'observer', text 'sweep', _pgdyno.observation_order(
            p_sweep.id, home.search_path, (_pgdyno.server_in(p_sweep, home)).settings)::text);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.sizes_question(p_facts _pgdyno.facts) RETURNS _pgdyno.question
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.ask('source', 'sweep', _pgdyno.call_of('_pgdyno.describe_sizes', to_jsonb(ARRAY(
        SELECT origin FROM unnest(_pgdyno.used_tables(p_facts))))))
$$;

-- The table itself, one of its partitions, or the type of a column that is needed.
CREATE FUNCTION _pgdyno.check_table_is_there(
    p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts, p_missing _pgdyno.missing_object[])
RETURNS void LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('%s cannot be copied, since %s', (p_table.source).table_name, _pgdyno.lack_in_words(lacked)),
        _pgdyno.way_to_missing())
    FROM unnest(p_missing) lacked JOIN unnest(p_table.relations) relation ON relation.name IN (identity, table_name)
    WHERE kind IN ('table', 'materialized view')
       OR kind = 'extension' AND lacked.name IN (
           SELECT name FROM unnest(_pgdyno.probed_columns(p_sweep, p_table)) WHERE is_copied)
    LIMIT 1
$$;

CREATE FUNCTION _pgdyno.way_to_missing() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'Install its package or locale on the target''s machine, or name a --target of the source''s version that '
           'has it. One index can also be rehearsed on a clone, without --source.'
$$;

-- Gives an index the problem that keeps a copy from timing it, if there is one.
CREATE FUNCTION _pgdyno.with_problem(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_probed _pgdyno.probed_index)
RETURNS _pgdyno.probed_index LANGUAGE plpgsql AS $$
DECLARE
    home   _pgdyno.server := (_pgdyno.real_facts(p_facts)).server;
    lacked _pgdyno.missing_object;
BEGIN
    IF p_probed.takes_whole_row THEN
        p_probed.problem := 'an expression takes the whole row';
        p_probed.hint := 'The copy is another table, with another row type. Name the columns, or build it unrehearsed.';
    ELSIF p_probed.problem IS NOT NULL AND NOT p_sweep.is_migration THEN
        SELECT * INTO lacked FROM unnest(p_facts.missing)
        WHERE _pgdyno.words_in(name) <@ _pgdyno.words_in(p_probed.problem) AND name <> ''
           OR kind = 'extension' AND p_probed.code IN ('42883', '42704', '3F000')
        ORDER BY kind = 'extension' LIMIT 1;
        IF FOUND THEN
            p_probed.problem := format('%s; %s', p_probed.problem, _pgdyno.lack_in_words(lacked));
            p_probed.hint := _pgdyno.way_to_missing();
        END IF;
    ELSIF p_sweep.has_twins AND p_probed.read_table IS NOT NULL THEN
        p_probed.problem := format('a function of the index reads %s, and only the indexed table is copied',
                                   p_probed.read_table);
        p_probed.hint := 'Rehearse the one index on a clone, without --source.';
    ELSIF p_probed.uses_locale AND (p_facts.twin).server.locale <> home.locale THEN
        p_probed.problem := format('it needs the source''s default collation, %s, which the target lacks',
                                   home.default_collation);
        p_probed.hint := 'Another would sort at another speed, or find other letters. Install that locale on the '
                         'target''s machine, as with locale-gen, and restart the target (pgdyno stop). '
                         'ICU takes PostgreSQL 15, and the builtin provider 17.';
    END IF;
    RETURN p_probed;
END $$;
