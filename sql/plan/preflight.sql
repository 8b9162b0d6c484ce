-- What can be said before any work: the disk that a sweep needs, and its risks.

-- The most that is on disk at one time, if every sort spills.
CREATE OR REPLACE FUNCTION _pgdyno.disk_needs(p_sweep_id bigint,
    OUT table_bytes bigint, OUT index_bytes bigint, OUT temp_bytes bigint, OUT wal_bytes bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.tables::bigint, n.indexes::bigint, n.temp,
           CASE WHEN s.unlogged THEN 0
                ELSE least(pg_size_bytes(_pgdyno.server_setting(s.server, 'max_wal_size')), n.tables + n.indexes) END::bigint
    FROM _pgdyno.sweep s, LATERAL (
        SELECT CASE WHEN s.keep THEN sum(f.tables) ELSE max(f.tables) END, CASE WHEN s.keep THEN sum(f.indexes) ELSE max(f.indexes) END, max(f.temp)
        -- The samples of a table are there together.
        FROM (SELECT sum(d.heap_bytes + d.toast_bytes), sum(largest.index), max(largest.temp)
              FROM _pgdyno.dataset d,
                   LATERAL (SELECT max(j.index_bytes), max(j.temp_bytes) FROM _pgdyno.subject j WHERE j.dataset_id = d.id) largest (index, temp)
              WHERE d.sweep_id = s.id AND (s.confirm OR NOT EXISTS (SELECT FROM _pgdyno.dataset part WHERE part.sample_of = d.id))
              GROUP BY coalesce(d.sample_of, d.id)) f (tables, indexes, temp)) n (tables, indexes, temp)
    WHERE s.id = p_sweep_id AND s.server IS NOT NULL
$$;

-- The WAL that a whole sweep writes, at most: each table once, and each index for a warm-up and every trial.
CREATE OR REPLACE FUNCTION _pgdyno.total_wal(p_sweep_id bigint) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN sweep.unlogged THEN 0 ELSE sum(dataset.heap_bytes + dataset.toast_bytes + built.bytes) END::bigint
    FROM _pgdyno.sweep
    JOIN _pgdyno.dataset ON dataset.sweep_id = sweep.id,
    LATERAL (
        SELECT sum(subject.index_bytes * (1 + _pgdyno.last_round(subject.last_round) * tried.candidates)) AS bytes
        FROM _pgdyno.subject, LATERAL (
            SELECT least(count(*), CASE WHEN _pgdyno.is_sampled(subject.id) THEN _pgdyno.most_finalists() END)
                AS candidates
            FROM _pgdyno.candidate WHERE candidate.subject_id = subject.id) tried
        WHERE subject.dataset_id = dataset.id AND (sweep.confirm OR NOT _pgdyno.is_sampled(subject.id))) built
    WHERE sweep.id = p_sweep_id
    GROUP BY sweep.unlogged
$$;

CREATE OR REPLACE FUNCTION _pgdyno.check_disk(p_sweep_id bigint, p_available numeric, p_what text, p_hint text) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.refuse(
        format('the sweep needs about %s of disk (table %s + index %s + temp files %s + WAL %s), but %s %s',
               _pgdyno.size(total), _pgdyno.size(n.table_bytes), _pgdyno.size(n.index_bytes), _pgdyno.size(n.temp_bytes),
               _pgdyno.size(n.wal_bytes), p_what, _pgdyno.size(p_available)),
        p_hint)
    FROM _pgdyno.disk_needs(p_sweep_id) n, LATERAL (SELECT n.table_bytes + n.index_bytes + n.temp_bytes + n.wal_bytes) t (total)
    WHERE total > p_available
$$;

CREATE OR REPLACE FUNCTION _pgdyno.note_risks(p_sweep _pgdyno.sweep, p_facts jsonb) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO _pgdyno.warning (sweep_id, subject, code, message, hint)
    SELECT p_sweep.id, risk.*
    FROM (
        SELECT NULL, 'replicas', 'The target has replicas or replication slots, which get the WAL of the scratch table and of every build.',
               'Watch their lag, or use unlogged, which leaves WAL out of the times.'
        WHERE (p_sweep.server->>'replicas')::int > 0 AND NOT p_sweep.unlogged
        UNION ALL
        SELECT NULL, 'logical_slot',
               format('The logical replication slot "%s" decodes every table, so each row of the scratch table '
                      'goes to whoever reads that slot.', p_sweep.server->>'unfiltered_slot'),
               'Use unlogged (--unlogged): the rows of unlogged tables are not in the WAL.'
        WHERE p_sweep.server->>'unfiltered_slot' IS NOT NULL AND NOT p_sweep.unlogged
        UNION ALL
        SELECT NULL, 'unlogged', 'Unlogged scratch tables write no WAL, so a build on a logged table will take longer.',
               'Rely on the ranking more than on the seconds.'
        WHERE p_sweep.unlogged
        UNION ALL
        SELECT NULL, 'pooler', 'The target is reached through a proxy or a pooler. Each connection had a session of its own, so settings hold.',
               'Connect directly if you can: a proxy may cut off a long build.'
        WHERE (p_facts->>'proxied')::boolean
        UNION ALL
        SELECT NULL, 'role_timeout', format('Role "%s" has %s = %s. pgdyno lifts it in its own sessions.', p_sweep.server->>'role', name, value),
               format('The real build needs SET %s = 0 too, which the script for a table has.', name)
        FROM unnest('{statement_timeout,transaction_timeout}'::text[]) name, _pgdyno.server_setting(p_sweep.server, name) value
        WHERE value <> '0'
        UNION ALL
        SELECT j.name, 'memory_capped',
               format('The build needs about %s to fit in memory. pgdyno asks for at most %s, since it cannot see the server''s RAM.',
                      _pgdyno.size(j.needed_kb * 1024), _pgdyno.show_quantity(ceiling, 'kB')),
               format('If the server has it to spare: --vary maintenance_work_mem=%s,%s',
                      _pgdyno.show_quantity(ceiling, 'kB'), _pgdyno.show_quantity(_pgdyno.no_spill_kb(j.method, j.needed_kb,
                          coalesce((p_sweep.settings->>'max_parallel_maintenance_workers')::int, _pgdyno.unpinned_workers(p_sweep, j, d, j.needed_kb, 1))), 'kB'))
        FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id, _pgdyno.memory_ceiling(p_sweep.server) ceiling
        WHERE j.sweep_id = p_sweep.id AND j.sample_of IS NULL AND j.needed_kb > ceiling AND p_sweep.vary IS NULL AND NOT p_sweep.settings ? 'maintenance_work_mem'
        UNION ALL
        SELECT j.name, 'concurrent_build', 'Live writes and long transactions will add to the time of a concurrent build.',
               'It was timed on a quiet copy, so build when the table is least busy.'
        FROM _pgdyno.subject j WHERE j.sweep_id = p_sweep.id AND j.sample_of IS NULL AND j.is_concurrent
        UNION ALL
        SELECT i->>'name', 'no_concurrent_form',
               'It is left out, since PostgreSQL cannot rebuild the index of an exclusion constraint concurrently.',
               _pgdyno.way_for_exclusion(i)
        FROM jsonb_array_elements(p_facts->'source'->'indexes') i
        WHERE _pgdyno.lacks_concurrent_form(p_sweep, i)
        UNION ALL
        SELECT DISTINCT NULL, 'copy_differs', format('The role may not use tablespace "%s", so the default one stands in for it.', o->>'tablespace'),
               format('GRANT CREATE ON TABLESPACE %I TO %I;', o->>'tablespace', p_sweep.server->>'role')
        FROM jsonb_array_elements((p_facts->'source'->'relations') || (p_facts->'source'->'indexes')) o
        WHERE NOT (o->>'may_use_tablespace')::boolean
    ) risk
$$;
