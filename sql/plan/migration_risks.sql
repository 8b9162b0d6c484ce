-- What the plan warns of in a migration.

-- 'line 3; line 7 and 12 more'; NULL for no position.
CREATE FUNCTION _pgdyno.list_places(p_sweep_id bigint, p_positions int[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT array_to_string(places[:5], '; ')
        || CASE WHEN cardinality(places) > 5 THEN format(' and %s more', cardinality(places) - 5) ELSE '' END
    FROM (SELECT array_agg(place ORDER BY first) AS places
          FROM (SELECT _pgdyno.place_at(p_sweep_id, position) AS place, min(position) AS first
                FROM unnest(p_positions) position GROUP BY 1) each) listed
    WHERE places IS NOT NULL
$$;

CREATE FUNCTION _pgdyno.builds_concurrently(p_statement _pgdyno.statement) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement.command IN ('CREATE INDEX', 'REINDEX') AND p_statement.sql ~* '\mconcurrently\M'
$$;

CREATE FUNCTION _pgdyno.warn_of_statements(p_sweep _pgdyno.sweep, p_sizes _pgdyno.table_size[]) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.warn(p_sweep.id, NULL, 'statement_timeout',
        format('The migration sets statement_timeout to %s, which ends any build that takes longer.', timeout),
        'Compare it with the times, or set it to 0 before the builds.')
    FROM unnest(_pgdyno.values_at_builds(p_sweep.id, 'statement_timeout')) timeout WHERE timeout !~ '^0+ ?[a-z]*$';

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'lock_timeout',
        format('A concurrent build waits for older transactions (%s). The migration''s lock_timeout of %s can end it '
               'there, which leaves an INVALID index, and IF NOT EXISTS would pass over that on a retry.',
               _pgdyno.list_places(p_sweep.id, array_agg(position)), timeout),
        'Set lock_timeout to 0 before it. Those waits block no reads and no writes.')
    FROM _pgdyno.statement, _pgdyno.value_at(statement, 'lock_timeout') timeout
    WHERE sweep_id = p_sweep.id AND _pgdyno.builds_concurrently(statement) AND timeout !~ '^0+ ?[a-z]*$'
    GROUP BY timeout;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'lock_timeout',
        format('A concurrent REINDEX of a partitioned table (%s) blocks writes while it lists the partitions: for a '
               'moment, or until an open write has ended. A lock_timeout would also end its builds, so it has none.',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'Leave out the word CONCURRENTLY and give --concurrently, for a script that rebuilds each partition''s index.')
    FROM _pgdyno.statement JOIN _pgdyno.build USING (sweep_id, position)
    WHERE sweep_id = p_sweep.id AND is_concurrent AND blocks <> 'nothing' HAVING count(*) > 0;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'no_lock_timeout',
        format('It takes a lock with no lock_timeout (%s). While that waits for an open transaction, all %s of the '
               'table wait behind it.', _pgdyno.list_places(p_sweep.id, array_agg(position)),
               _pgdyno.most_blocking(array_agg(own_blocks))),
        'Begin the file with SET lock_timeout = ''2s'', and run it again if that ends it.')
    FROM _pgdyno.statement
    WHERE sweep_id = p_sweep.id AND own_blocks <> 'nothing' AND NOT is_reshaped AND state <> 'fails'
      AND NOT p_sweep.is_concurrent
      AND locks ~ ' (Share|ShareRowExclusive|(Access)?Exclusive)Lock' AND command !~ '^(UPDATE|DELETE|MERGE)'
      AND NOT _pgdyno.builds_concurrently(statement)
      AND coalesce(_pgdyno.value_at(statement, 'lock_timeout'), '0') ~ '^0+ ?[a-z]*$'
    HAVING count(*) > 0;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'search_path',
        format('%s is taken for %s, by the search_path of role "%s". There is also %s.',
               quote_ident(_pgdyno.bare_name(name)), name, (_pgdyno.real_server(p_sweep.id)).role, namesake),
        'If the role that runs the migration has another path, write the schema, or give this role that path.')
    FROM unnest(p_sizes) JOIN _pgdyno.statement ON name = ANY (tables)
    WHERE sweep_id = p_sweep.id AND namesake IS NOT NULL AND search_path IS NULL AND _pgdyno.has_bare_name(sql, name)
    GROUP BY name, namesake ORDER BY min(position) LIMIT 5;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'tool_version',
        format('Prisma before 7.4 runs a file in one transaction, where a concurrent build fails (%s).',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'For those versions, make it the only statement of its migration.')
    FROM _pgdyno.statement
    WHERE sweep_id = p_sweep.id AND tool = 'Prisma' AND _pgdyno.builds_concurrently(statement)
      AND EXISTS (SELECT FROM _pgdyno.statement other
                  WHERE other.sweep_id = p_sweep.id AND other.position <> statement.position
                    AND other.file IS NOT DISTINCT FROM statement.file)
    HAVING count(*) > 0;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'empty_file', format('%s is empty.', name), 'Check what wrote it.')
    FROM _pgdyno.files_in(p_sweep.ddl) file WHERE _pgdyno.is_empty_file(file) LIMIT 20;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'no_script', format('The migration has no script, since %s.', why_no_script),
                        'Run your own file, with the settings of the report.')
    FROM _pgdyno.statement WHERE sweep_id = p_sweep.id AND why_no_script IS NOT NULL GROUP BY why_no_script;

    -- A file that names no tool is read as psql runs it.
    SELECT _pgdyno.warn(p_sweep.id, NULL, 'no_transaction',
        format('The statements are taken to run one by one. If your tool runs them in one transaction, '
               'its heavy statements also block what earlier ones do (%s).',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'To see that, put BEGIN before them and COMMIT after them.')
    FROM _pgdyno.statement
    WHERE sweep_id = p_sweep.id AND blocks = 'reads and writes' AND NOT p_sweep.is_concurrent
      AND position < (SELECT max(position) FROM _pgdyno.statement
                      WHERE sweep_id = p_sweep.id AND (needs_timing OR 'build' = ANY (work)))
      AND (SELECT count(transaction) = 0 AND NOT bool_or(_pgdyno.builds_concurrently(each) IS TRUE)
           FROM _pgdyno.statement each WHERE sweep_id = p_sweep.id)
    HAVING count(*) > 0;
$$;

CREATE FUNCTION _pgdyno.warn_of_migrated_build(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    build   _pgdyno.build := _pgdyno.get_build(p_subject.build_id);
    changes int[] := ARRAY(SELECT position FROM _pgdyno.statements_before(build)
                           WHERE is_opaque AND NOT build.table_origin = ANY (altered_tables));
BEGIN
    IF changes <> '{}' THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'rows_differ',
            format('It is built on the rows as they are now, but the migration may change those first (%s).',
                   _pgdyno.list_places(p_sweep.id, changes)),
            'Its time, its size and its duplicates may differ. Rehearse the build again when that part has run.');
    END IF;
    -- Without a twin nothing else has seen this.
    IF build.number IS NULL AND NOT build.is_rebuild AND (
        (p_wanted.members[1]).state <> 'missing' OR (p_wanted.members[1]).index_name <> build.index_name::name
        OR build.is_concurrent AND cardinality(p_wanted.members) > 1)
    THEN
        UPDATE _pgdyno.statement
        SET state = 'no_answer',
            note = 'its name is in use or its table is partitioned, and no twin can tell the outcome'
        WHERE sweep_id = p_sweep.id AND position = build.position;
    END IF;
    IF p_sweep.is_concurrent AND NOT p_subject.is_concurrent THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'no_concurrent_form',
            'It is rehearsed as it is written, and blocks.',
            CASE WHEN (p_wanted.probed).is_exclusion
                 THEN 'PostgreSQL cannot build an exclusion constraint concurrently.'
                 ELSE 'Give the index or the constraint a statement of its own.' END);
    END IF;
END $$;
