-- Which statements of a migration give way to their concurrent form, and where that stands in the script.
--
-- A concurrent build cannot be in a transaction, and the rest of the transaction must stay one. So the build goes
-- before it if it can, where its failure changes nothing, or else after it. If neither surely gives what the file
-- gives, the sweep is refused.

-- Whether a statement does nothing but build, so that concurrent builds can take its place.
CREATE FUNCTION _pgdyno.only_builds(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql AS $$
    SELECT p_statement.command IN ('CREATE INDEX', 'REINDEX')
        OR outline ~* '^alter table (if exists )?(only )?\S+ add (constraint \S+ )?(unique|primary key) '
           AND strpos(outline, ' , ') = 0
    FROM _pgdyno.outline_of(p_statement.sql) outline
$$;

CREATE FUNCTION _pgdyno.statements_in_transaction(p_sweep_id bigint, p_transaction int)
RETURNS _pgdyno.statement_traits[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(
        position, words, tables,
        kind IN ('begin', 'commit') OR sql ~* '^(re)?set\M' OR setting_name IS NOT NULL,
        sql ~* '^(rollback|abort|savepoint|prepare\s+transaction|(commit|end)\M.*\mchain|reset\s+all)\M'
            OR kind = 'psql',
        is_dml,
        is_dml OR changes_rows OR is_opaque OR (command ~ '^(DO|CALL|SELECT)' AND setting_name IS NULL) IS TRUE
            OR altered_tables <> '{}' AND 'drop' = ANY (words),
        (command ~ ' (TABLE|INDEX|TRIGGER|POLICY)$|^REINDEX' AND NOT is_opaque) IS TRUE,
        sql ~* '\mdrop\s+(index|constraint)\M',
        NOT is_dml AND words && '{drop,rename,replace,schema,cluster,repack,reindex,attach,detach}',
        is_reshaped, NULL)::_pgdyno.statement_traits ORDER BY position)
    FROM _pgdyno.statement, _pgdyno.words_in(sql) words, texticregexeq(sql, '^(insert|update|delete|merge)\M') is_dml
    WHERE sweep_id = p_sweep_id AND transaction = p_transaction
$$;

-- Whether some rows can fail the build, or the build can change which rows are let in.
CREATE FUNCTION _pgdyno.depends_on_rows(p_build _pgdyno.build) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT bool_or(is_unique OR has_expressions)
    FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id
    WHERE build_id = p_build.id
$$;

CREATE FUNCTION _pgdyno.concerns_table(p_other _pgdyno.statement_traits, p_build _pgdyno.build) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_build.table_origin = ANY (p_other.tables)
        OR p_other.words @> _pgdyno.words_in(_pgdyno.bare_name(p_build.table_origin))
        OR p_other.words @> _pgdyno.words_in(_pgdyno.bare_name(p_build.table_name))
$$;

CREATE FUNCTION _pgdyno.names_index(p_other _pgdyno.statement_traits, p_build _pgdyno.build) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_build.index_name IS NOT NULL AND p_other.words @> _pgdyno.words_in(p_build.index_name)
$$;

-- The first statement that keeps a build from going before its transaction, or NULL.
CREATE FUNCTION _pgdyno.obstacle_before(p_build _pgdyno.build, p_others _pgdyno.statement_traits[]) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT other.position
    FROM _pgdyno.depends_on_rows(p_build) depends_on_rows, unnest(p_others) other
    WHERE is_barrier OR other.position < p_build.position AND CASE
        WHEN is_passive OR moved = 'before' THEN false
        WHEN _pgdyno.names_index(other, p_build) THEN true
        -- A view, a partition or a trigger can take rows to the build's table under another name.
        WHEN depends_on_rows AND may_change_rows THEN true
        WHEN is_dml THEN false
        WHEN drops_index AND NOT 'alter' = ANY (words) THEN false
        ELSE NOT is_on_tables OR _pgdyno.concerns_table(other, p_build) END
    LIMIT 1
$$;

-- The same for going after it. A build that fails there must not leave rows changed, or an old index gone.
CREATE FUNCTION _pgdyno.obstacle_after(p_build _pgdyno.build, p_others _pgdyno.statement_traits[]) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT other.position
    FROM _pgdyno.depends_on_rows(p_build) depends_on_rows, unnest(p_others) other
    WHERE is_barrier OR NOT is_passive AND NOT is_reshaped AND (
        depends_on_rows AND may_change_rows
        OR drops_index AND _pgdyno.concerns_table(other, p_build)
        OR other.position > p_build.position AND (
            may_redefine OR _pgdyno.names_index(other, p_build)
            OR depends_on_rows AND _pgdyno.concerns_table(other, p_build)))
    LIMIT 1
$$;

CREATE FUNCTION _pgdyno.move_builds(p_sweep_id bigint, p_transaction int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    others  _pgdyno.statement_traits[] := _pgdyno.statements_in_transaction(p_sweep_id, p_transaction);
    build   _pgdyno.build;
    earlier int;
    later   int;
    own     _pgdyno.statement_traits;
BEGIN
    FOR build IN
        SELECT DISTINCT ON (position) each.* FROM _pgdyno.build each JOIN _pgdyno.statement USING (sweep_id, position)
        WHERE sweep_id = p_sweep_id AND transaction = p_transaction AND is_reshaped
        ORDER BY position
    LOOP
        SELECT min(_pgdyno.obstacle_before(each, others)), min(_pgdyno.obstacle_after(each, others)) INTO earlier, later
        FROM _pgdyno.build each WHERE sweep_id = p_sweep_id AND position = build.position;
        PERFORM _pgdyno.refuse_at(file, line,
            format('the concurrent form of this build cannot stand in the transaction, nor before it (because of %s), '
                   'nor after it (because of %s)',
                   _pgdyno.place_at(p_sweep_id, earlier), _pgdyno.place_at(p_sweep_id, later)),
            'Split the file in three: what stands before the build, the build alone, and what follows it. '
            'Give each to --ddl-file. Or leave out --concurrently.')
        FROM _pgdyno.statement_of(build) WHERE earlier IS NOT NULL AND later IS NOT NULL;
        own := others[build.position - p_transaction + 1];
        own.moved := CASE WHEN earlier IS NULL THEN 'before' ELSE 'after' END;
        others[build.position - p_transaction + 1] := own;
        UPDATE _pgdyno.statement SET moved = own.moved WHERE sweep_id = p_sweep_id AND position = build.position;
    END LOOP;
END $$;

-- The concurrent form rebuilds each index by its name, which for that of TOAST only a superuser may do.
CREATE FUNCTION _pgdyno.check_rebuilds_are_whole(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(file, line,
        format('the concurrent form of this statement would leave out the TOAST index of %s', relation.name),
        'Write CONCURRENTLY in the statement yourself, outside any transaction. Or name each index in a REINDEX INDEX.')
    FROM _pgdyno.build JOIN _pgdyno.statement USING (sweep_id, position)
    JOIN _pgdyno.subject ON subject.build_id = build.id JOIN _pgdyno.relation USING (source_id)
    WHERE build.sweep_id = p_sweep_id AND is_reshaped AND is_rebuild AND NOT 'index' = ANY (_pgdyno.names_in(sql))
      -- An empty TOAST table has one page, which is its index's.
      AND toast_bytes > _pgdyno.server_setting(_pgdyno.real_server(p_sweep_id), 'block_size')::int
$$;

-- The script uses a definition as it is written, on partitions and on an empty table too.
CREATE FUNCTION _pgdyno.check_definitions_fit_any_table(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(file, line, 'the script cannot use a definition that names its own table',
                             'Write the columns without the table''s name.')
    FROM _pgdyno.build JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep_id AND is_reshaped AND command = 'CREATE INDEX' AND EXISTS (
        SELECT FROM (SELECT token, lead(token) OVER (ORDER BY place) AS next
                     FROM unnest(_pgdyno.tokens('ddl', (_pgdyno.read_ddl(sql)).clause))
                          WITH ORDINALITY listed (token, place)) paired
        WHERE next = '.' AND _pgdyno.unquoted(token) = _pgdyno.bare_name(table_name)
          AND parse_ident(table_name) <> array_fill(_pgdyno.unquoted(token), '{2}'));
$$;

-- A transaction no longer has the locks of a build that has left it. Another statement may have needed the same, which
-- the twin could not see, unless it only reads or writes rows.
CREATE FUNCTION _pgdyno.release_locks_of_builds(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET blocks = left_over.blocks, locks = NULL
    FROM (SELECT position, bool_or(is_reshaped) OVER so_far AS has_changed,
                 CASE WHEN is_reshaped OR kind <> 'sql' THEN 'nothing' ELSE _pgdyno.most_blocking(
                     array_agg(CASE WHEN command ~ '^(INSERT|UPDATE|DELETE|MERGE|SELECT|(RE)?SET|COMMENT)' IS NOT FALSE
                                    THEN own_blocks ELSE blocks END) FILTER (WHERE NOT is_reshaped) OVER so_far) END
                     AS blocks
          FROM _pgdyno.statement WHERE sweep_id = p_sweep_id
          WINDOW so_far AS (PARTITION BY coalesce(transaction, position) ORDER BY position)) left_over
    WHERE sweep_id = p_sweep_id AND statement.position = left_over.position AND has_changed
$$;

-- A statement gives way only if the concurrent builds do all that it does.
CREATE FUNCTION _pgdyno.settle_forms(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET is_reshaped = true
    WHERE sweep_id = p_sweep_id AND (state = 'rehearsed' OR may_scan) AND position IN (
        SELECT position FROM _pgdyno.build LEFT JOIN _pgdyno.subject ON subject.build_id = build.id
        WHERE build.sweep_id = p_sweep_id
        GROUP BY position
        HAVING bool_and(subject.is_concurrent IS TRUE AND NOT build.is_concurrent AND NOT keeps_form));
    SELECT _pgdyno.check_rebuilds_are_whole(p_sweep_id);
    SELECT _pgdyno.check_definitions_fit_any_table(p_sweep_id);
    SELECT _pgdyno.release_locks_of_builds(p_sweep_id)
    WHERE EXISTS (SELECT FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND is_reshaped);
    SELECT _pgdyno.move_builds(p_sweep_id, transaction)
    FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND is_reshaped AND transaction IS NOT NULL
    GROUP BY transaction ORDER BY transaction;
$$;
