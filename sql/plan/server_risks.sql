-- What the plan warns of where the rows come from another server than the target.

-- What bears on a build's time or size, where the two servers differ. The carried settings do not.
CREATE FUNCTION _pgdyno.differences_from_source(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts)
RETURNS TABLE (what text, on_source text, on_target text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    source _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    target _pgdyno.server := _pgdyno.target_server(p_sweep.id);
BEGIN
    RETURN QUERY
    SELECT * FROM (
        VALUES ('version', split_part(source.version, ' ', 1), split_part(target.version, ' ', 1))
        UNION ALL
        SELECT name, _pgdyno.server_setting(source, name), _pgdyno.server_setting(target, name)
        FROM unnest('{shared_buffers, wal_level, fsync, block_size}'::text[]) name
        -- A build that sorts writes its pages past the buffers.
        WHERE name <> 'shared_buffers' OR p_sweep.is_migration OR p_sweep.queries IS NOT NULL OR EXISTS (
            SELECT FROM _pgdyno.subject JOIN _pgdyno.definition ON subject_id = subject.id
            WHERE sweep_id = p_sweep.id AND NOT (_pgdyno.traits(method)).always_sorts)
        UNION ALL
        SELECT 'the version of the default collation', source.collation_version, (p_facts.twin).server.collation_version
        WHERE source.locale = (p_facts.twin).server.locale
        UNION ALL
        SELECT 'the version of the extension ' || name, there.version, here.version
        FROM unnest((p_facts.source).extensions) there JOIN unnest((p_facts.target).extensions) here USING (name)
        WHERE there.is_installed AND name = ANY (target.twin_extensions)) compared (what, on_source, on_target)
    WHERE compared.on_source <> compared.on_target;
END $$;

CREATE FUNCTION _pgdyno.warn_of_other_server(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    source _pgdyno.server := _pgdyno.real_server(p_sweep.id);
    target _pgdyno.server := _pgdyno.target_server(p_sweep.id);
    listed text := (SELECT string_agg(format('%s (%s there, %s here)', what, on_source, on_target), ', ')
                    FROM _pgdyno.differences_from_source(p_sweep, p_facts));
BEGIN
    PERFORM _pgdyno.warn(p_sweep.id, NULL, 'other_server', format('The source differs from the target in %s.', listed),
                         'The times allow for its processors, but not for its disks or its cache.')
    WHERE listed IS NOT NULL;
    PERFORM _pgdyno.warn(p_sweep.id, NULL, 'other_server', 'The source is a standby, and the times are for its speed.',
                         'Check that its primary has the same processors and settings.')
    WHERE source.is_standby;

    PERFORM _pgdyno.warn(p_sweep.id, subject.name, 'build_differs',
        CASE WHEN _pgdyno.builds_in_parallel(source, definition)
             THEN format('The source builds %s indexes in parallel and the target cannot, so the real build may be '
                         'faster, and may write other temp files.', definition.method)
             ELSE format('The target builds %s indexes in parallel and the source cannot, so it was rehearsed '
                         'without workers.', definition.method) END,
        format('For the very same build, use a target with PostgreSQL %s.', source.version_num / 10000))
    FROM _pgdyno.subject JOIN _pgdyno.definition ON definition.subject_id = subject.id AND definition.is_asked
    WHERE subject.sweep_id = p_sweep.id
      AND _pgdyno.builds_in_parallel(source, definition) <> _pgdyno.builds_in_parallel(target, definition)
    ORDER BY subject.id;
END $$;
