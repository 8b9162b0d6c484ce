-- What the plan warns of in a migration.

-- 'line 3, line 7 and 12 more'; NULL for no position.
CREATE FUNCTION _pgdyno.list_places(p_sweep_id bigint, p_positions int[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT array_to_string(ARRAY(SELECT _pgdyno.place_at(p_sweep_id, position) FROM unnest(sorted[:5]) position), '; ')
        || CASE WHEN cardinality(sorted) > 5 THEN format(' and %s more', cardinality(sorted) - 5) ELSE '' END
    FROM (SELECT array_agg(DISTINCT position ORDER BY position) AS sorted FROM unnest(p_positions) position) listed
    WHERE sorted IS NOT NULL
$$;

-- Whether it may read or rewrite all of a table that has rows, in a time that nothing measured.
CREATE FUNCTION _pgdyno.is_unmeasured_scan(p_effect _pgdyno.effect) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_effect.may_scan AND (p_effect.created_at IS NULL OR p_effect.kind = 'rows')
$$;

-- A build that has no time, or none for a part of it, or that will fail.
CREATE FUNCTION _pgdyno.is_unanswered(p_effect _pgdyno.effect) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.is_build(p_effect.kind) AND p_effect.note IS NOT NULL AND p_effect.state <> 'no_work'
$$;

CREATE FUNCTION _pgdyno.warn_of_statements(p_sweep _pgdyno.sweep) RETURNS void
LANGUAGE sql AS $$
    SELECT _pgdyno.warn(p_sweep.id, NULL, 'not_rehearsed',
        format('The totals leave out a build (%s): %s.', _pgdyno.list_places(p_sweep.id, array_agg(position)), note),
        'If it needs what an earlier statement makes, run that part first, and rehearse the rest.')
    FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND state = 'unrehearsed' AND _pgdyno.is_build(kind)
    GROUP BY note ORDER BY min(position) LIMIT 20;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'may_rewrite',
        format('NOT REHEARSED, and may rewrite or scan a table: %s. The totals leave that out.',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'It can take longer, and block for longer, than all the builds. Time it on a clone.')
    FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND _pgdyno.is_unmeasured_scan(effect) HAVING count(*) > 0;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'table_exists',
        format('The migration creates a table that is there already (%s), and pgdyno took that for new and empty.',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'Rehearse against a database that has not had the migration.')
    FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND kind = 'create_table' AND note IS NOT NULL HAVING count(*) > 0;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'setting_differs',
        format('The migration''s builds differ in %s, and all were rehearsed from the first one''s.', name),
        'Rehearse the others apart, each with its SET.')
    FROM unnest(_pgdyno.followed_settings()) name WHERE cardinality(_pgdyno.values_at_builds(p_sweep.id, name)) > 1;

    SELECT _pgdyno.warn(p_sweep.id, NULL, 'statement_timeout',
        format('The migration sets statement_timeout to %s, which ends any build that takes longer.', timeout),
        'Compare it with the times, or set it to 0 before the builds.')
    FROM unnest(_pgdyno.values_at_builds(p_sweep.id, 'statement_timeout')) timeout WHERE timeout !~ '^0+ ?[a-z]*$';

    -- A file that names no tool is read as psql runs it.
    SELECT _pgdyno.warn(p_sweep.id, NULL, 'no_transaction',
        format('The statements are taken to run one by one. If your tool runs them in one transaction, '
               'the builds also block what earlier statements do (%s).',
               _pgdyno.list_places(p_sweep.id, array_agg(position))),
        'To see that, put BEGIN before them and COMMIT after them.')
    FROM _pgdyno.effect
    WHERE sweep_id = p_sweep.id AND blocks = 'reads and writes' AND real_table IS NOT NULL AND NOT p_sweep.is_concurrent
      AND position < (SELECT max(position) FROM _pgdyno.effect WHERE sweep_id = p_sweep.id AND state = 'rehearsed')
      AND (SELECT NOT bool_or(is_concurrent) FROM _pgdyno.effect WHERE sweep_id = p_sweep.id)
      AND (SELECT count(transaction) = 0 FROM _pgdyno.statement WHERE sweep_id = p_sweep.id)
    HAVING count(*) > 0;
$$;

CREATE FUNCTION _pgdyno.warn_of_migrated_build(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_wanted _pgdyno.wanted_index)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    build   _pgdyno.effect := _pgdyno.get_effect(p_subject.effect_id);
    changes int[] := ARRAY(SELECT position FROM _pgdyno.effect
                           WHERE sweep_id = p_sweep.id AND real_table = build.real_table AND kind = 'rows'
                             AND position <= build.position);
BEGIN
    IF changes <> '{}' THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'rows_differ',
            format('It is built on the rows as they are now, but the migration changes those first (%s).',
                   _pgdyno.list_places(p_sweep.id, changes)),
            'Its time, its size and its duplicates may differ. Rehearse the build again when that part has run.');
    END IF;
    IF p_sweep.is_concurrent AND NOT p_subject.is_concurrent THEN
        PERFORM _pgdyno.warn(p_sweep.id, p_subject.name, 'no_concurrent_form',
            'It is rehearsed as it is written, and blocks.',
            CASE WHEN (p_wanted.probed).is_exclusion
                 THEN 'PostgreSQL cannot build an exclusion constraint concurrently.'
                 ELSE 'Give the constraint an ALTER TABLE of its own, outside any transaction.' END);
    END IF;
END $$;
