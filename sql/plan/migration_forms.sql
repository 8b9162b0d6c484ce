-- Which statements of a migration give way to their concurrent form, and where that stands in the script.
--
-- A concurrent build cannot be in a transaction, and the rest of the transaction must stay one. So the build goes
-- before it if it can, where its failure changes nothing, or else after it. If neither surely gives what the file
-- gives, the sweep is refused.

CREATE FUNCTION _pgdyno.words_in(p_text text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT word FROM regexp_split_to_table(lower(p_text), '\W+') word WHERE word <> '')
$$;

CREATE FUNCTION _pgdyno.statements_in_transaction(p_sweep_id bigint, p_transaction int)
RETURNS _pgdyno.statement_traits[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(ROW(
        statement.position, words, coalesce(effects.tables, '{}'),
        kind IN ('begin', 'commit') OR sql ~* '^(re)?set\M' OR effects.is_setting IS TRUE,
        sql ~* '^(rollback|abort|savepoint|prepare\s+transaction|(commit|end)\M.*\mchain|reset\s+all)\M'
            OR kind = 'psql',
        is_dml,
        is_dml OR effects.may_change_rows IS TRUE,
        effects.is_on_tables IS TRUE,
        sql ~* '\mdrop\s+(index|constraint)\M',
        NOT is_dml AND words && '{drop,rename,replace,schema,cluster,reindex,attach,detach}',
        is_reshaped, NULL)::_pgdyno.statement_traits ORDER BY statement.position)
    FROM _pgdyno.statement,
         _pgdyno.words_in(sql) words,
         texticregexeq(sql, '^(insert|update|delete|merge)\M') is_dml,
         LATERAL (
             SELECT array_agg(real_table) FILTER (WHERE real_table IS NOT NULL) AS tables,
                    bool_and(effect.kind = 'setting') AS is_setting,
                    bool_or(effect.kind IN ('rows', 'code', 'drop_column', 'drop_table')) AS may_change_rows,
                    bool_and(relation IS NOT NULL AND effect.kind <> 'enum') AS is_on_tables
             FROM _pgdyno.effect WHERE sweep_id = p_sweep_id AND effect.position = statement.position) effects
    WHERE sweep_id = p_sweep_id AND transaction = p_transaction
$$;

-- Whether some rows can fail the build, or the build can change which rows are let in.
CREATE FUNCTION _pgdyno.depends_on_rows(p_build _pgdyno.effect) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT bool_or(is_unique OR has_expressions)
    FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id
    WHERE effect_id = p_build.id
$$;

CREATE FUNCTION _pgdyno.concerns_table(p_other _pgdyno.statement_traits, p_build _pgdyno.effect) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_build.real_table = ANY (p_other.tables)
        OR p_other.words @> _pgdyno.words_in(_pgdyno.bare_name(p_build.real_table))
        OR p_other.words @> _pgdyno.words_in(_pgdyno.bare_name(p_build.relation))
$$;

-- PostgreSQL's own names for indexes have such ends.
CREATE FUNCTION _pgdyno.names_index(p_other _pgdyno.statement_traits, p_build _pgdyno.effect) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_build.new_name IS NOT NULL THEN p_other.words @> _pgdyno.words_in(p_build.new_name)
                WHEN p_build.kind = 'reindex' THEN p_other.words @> _pgdyno.words_in(_pgdyno.bare_name(p_build.name))
                ELSE EXISTS (SELECT FROM unnest(p_other.words) word WHERE word ~ '_(idx|key|pkey)\d*$') END
$$;

-- The first statement that keeps a build from going before its transaction, or NULL.
CREATE FUNCTION _pgdyno.obstacle_before(p_build _pgdyno.effect, p_others _pgdyno.statement_traits[]) RETURNS int
LANGUAGE sql STABLE AS $$
    SELECT other.position
    FROM _pgdyno.depends_on_rows(p_build) depends_on_rows, unnest(p_others) other
    WHERE is_barrier OR other.position < p_build.position AND CASE
        WHEN is_passive OR moved = 'before' THEN false
        WHEN _pgdyno.names_index(other, p_build) THEN true
        -- A view, a partition or a trigger can take rows to the build's table under another name.
        WHEN depends_on_rows AND may_change_rows THEN true
        WHEN is_dml THEN false
        WHEN drops_index AND NOT 'alter' = ANY (words) THEN p_build.kind = 'reindex_table'
        ELSE NOT is_on_tables OR _pgdyno.concerns_table(other, p_build) END
    LIMIT 1
$$;

-- The same for going after it. A build that fails there must not leave rows changed, or an old index gone.
CREATE FUNCTION _pgdyno.obstacle_after(p_build _pgdyno.effect, p_others _pgdyno.statement_traits[]) RETURNS int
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
    build   _pgdyno.effect;
    earlier int;
    later   int;
    own     _pgdyno.statement_traits;
BEGIN
    FOR build IN
        SELECT effect.* FROM _pgdyno.effect JOIN _pgdyno.statement USING (sweep_id, position)
        WHERE sweep_id = p_sweep_id AND transaction = p_transaction AND is_reshaped AND state = 'rehearsed'
        ORDER BY position
    LOOP
        earlier := _pgdyno.obstacle_before(build, others);
        later := CASE WHEN earlier IS NOT NULL THEN _pgdyno.obstacle_after(build, others) END;
        PERFORM _pgdyno.refuse_at(file, line,
            format('the concurrent form of this build cannot stand in the transaction, nor before it (because of %s), '
                   'nor after it (because of %s)',
                   _pgdyno.place_at(p_sweep_id, earlier), _pgdyno.place_at(p_sweep_id, later)),
            'Split the file in three: what stands before the build, the build alone, and what follows it. '
            'Give each to --ddl-file. Or leave out --concurrently.')
        FROM _pgdyno.statement_of(build) WHERE later IS NOT NULL;
        own := others[build.position - p_transaction + 1];
        own.moved := CASE WHEN earlier IS NULL THEN 'before' ELSE 'after' END;
        others[build.position - p_transaction + 1] := own;
        UPDATE _pgdyno.statement SET moved = own.moved WHERE sweep_id = p_sweep_id AND position = build.position;
    END LOOP;
END $$;

-- The script names each index, from the catalog as it is now. That is not how an earlier statement leaves it.
CREATE FUNCTION _pgdyno.check_names_are_known(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(file, line,
        format('the script cannot tell what PostgreSQL would call this index after %s',
               _pgdyno.place_at(p_sweep_id, earlier.position)),
        'Give the index or the constraint a name.')
    FROM _pgdyno.effect build JOIN _pgdyno.statement USING (sweep_id, position)
    JOIN _pgdyno.effect earlier ON (earlier.sweep_id, earlier.real_table) = (build.sweep_id, build.real_table)
    WHERE build.sweep_id = p_sweep_id AND is_reshaped AND build.kind IN ('index', 'constraint')
      AND build.new_name IS NULL AND earlier.position < build.position
      AND (earlier.kind IN ('rename_table', 'drop_column')
           OR (_pgdyno.statement_of(earlier)).sql ~* '\m(drop|rename)\s+(index|constraint)\M')
$$;

-- The script uses a definition as it is written, on partitions and on an empty table too.
CREATE FUNCTION _pgdyno.check_definitions_fit_any_table(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse_at(file, line, 'the script cannot use a definition that names its own table',
                             'Write the columns without the table''s name.')
    FROM _pgdyno.effect JOIN _pgdyno.statement USING (sweep_id, position)
    WHERE sweep_id = p_sweep_id AND is_reshaped AND effect.kind = 'index' AND EXISTS (
        SELECT FROM (SELECT token, lead(token) OVER (ORDER BY place) AS next
                     FROM unnest(_pgdyno.tokens('ddl', (_pgdyno.read_ddl(detail)).clause))
                          WITH ORDINALITY listed (token, place)) paired
        WHERE next = '.' AND _pgdyno.unquoted(token) = _pgdyno.bare_name(name)
          AND _pgdyno.unquoted(token) <> (parse_ident(relation))[1]);
$$;

-- A statement gives way only if the concurrent builds do all that it does.
CREATE FUNCTION _pgdyno.settle_forms(p_sweep_id bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE _pgdyno.statement SET is_reshaped = false, moved = NULL WHERE sweep_id = p_sweep_id AND is_reshaped;
    UPDATE _pgdyno.statement SET is_reshaped = true
    WHERE sweep_id = p_sweep_id AND position IN (
        SELECT position
        FROM _pgdyno.effect build
        LEFT JOIN _pgdyno.subject ON subject.effect_id = build.id
        LEFT JOIN _pgdyno.source ON source.id = subject.source_id
        WHERE build.sweep_id = p_sweep_id
        GROUP BY position
        HAVING NOT bool_or(keeps_form)
           AND bool_and(subject.is_concurrent AND (NOT build.is_concurrent OR kind = 'index' AND is_partitioned))
               FILTER (WHERE subject.id IS NOT NULL));
    SELECT _pgdyno.check_names_are_known(p_sweep_id);
    SELECT _pgdyno.check_definitions_fit_any_table(p_sweep_id);
    SELECT _pgdyno.move_builds(p_sweep_id, transaction)
    FROM _pgdyno.statement WHERE sweep_id = p_sweep_id AND is_reshaped AND transaction IS NOT NULL
    GROUP BY transaction ORDER BY transaction;
$$;
