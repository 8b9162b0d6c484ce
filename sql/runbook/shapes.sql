-- The statements that build one subject's index on the real table, for each shape that the job can have.

-- The tables that hold rows and get the pick's workers only by their option. Of several partitions the largest
-- decides, as it did for the choice: a small one is not worth an ALTER TABLE of its own.
CREATE FUNCTION _pgdyno.tables_needing_option(p_job _pgdyno.real_job) RETURNS _pgdyno.real_index[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(leaf ORDER BY leaf.position)
    FROM unnest(p_job.tree) leaf
    WHERE leaf.is_leaf
      AND _pgdyno.way_to_workers(p_job.server, p_job.pick, leaf.heap_bytes, leaf.parallel_workers) = 'option'
    HAVING max(leaf.heap_bytes) = (SELECT max(heap_bytes) FROM unnest(p_job.tree))
$$;

CREATE FUNCTION _pgdyno.build_line(p_statement text, p_blocks text, p_share float8, p_replaces boolean)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement || ';', p_blocks, 'build', NULL, p_share, p_replaces, NULL, false
$$;

-- The planner locks every index of a table, so even a query that would not use this one waits.
CREATE FUNCTION _pgdyno.blocked_by_rebuild(p_is_concurrent boolean) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN p_is_concurrent THEN 'nothing' ELSE 'reads and writes' END $$;

-- Two of the names are those that the next failure would leave.
CREATE FUNCTION _pgdyno.has_leftovers(p_leftovers text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT cardinality(p_leftovers) > 2 $$;

-- Builds, or with p_rebuild rebuilds, the index of one table that holds rows.
CREATE FUNCTION _pgdyno.leaf_lines(
    p_job _pgdyno.real_job, p_leaf _pgdyno.real_index, p_share float8, p_rebuild boolean, p_needs_option boolean)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name          text := _pgdyno.printable(_pgdyno.sql_name(p_leaf));
    is_concurrent boolean := (p_job.subject).is_concurrent;
    build         _pgdyno.runbook_line;
BEGIN
    IF p_rebuild THEN
        RETURN QUERY SELECT marked.*
                     FROM _pgdyno.has_leftovers(p_leaf.leftovers) has_some, _pgdyno.clear_leftovers(p_leaf) line,
                          _pgdyno.precaution_if(NOT has_some, line) marked
                     WHERE is_concurrent OR has_some;
        build := _pgdyno.build_line(concat('REINDEX INDEX ', CASE WHEN is_concurrent THEN 'CONCURRENTLY ' END, name),
                                    _pgdyno.blocked_by_rebuild(is_concurrent), p_share, true);
        build.done_if := _pgdyno.was_rebuilt_query(p_job.server, p_leaf);
    ELSE
        RETURN QUERY SELECT marked.* FROM _pgdyno.clear_invalid(p_leaf) line,
                                          _pgdyno.precaution_if(p_leaf.state <> 'invalid', line) marked;
        build := _pgdyno.build_line(_pgdyno.create_if_missing(p_job.definition, p_leaf, true, false),
                                    'nothing', p_share, false);
        build := _pgdyno.precaution_if(p_leaf.state = 'valid', build);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
        build, CASE WHEN p_needs_option THEN ARRAY[p_leaf] END, (p_job.pick).workers);
END $$;

-- One CREATE INDEX, which on a partitioned table builds what its partitions lack.
CREATE FUNCTION _pgdyno.plain_lines(p_job _pgdyno.real_job) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    top   _pgdyno.real_index := p_job.tree[1];
    share float8 := (SELECT coalesce(sum(heap_bytes) FILTER (WHERE state <> 'valid'), sum(heap_bytes))
                            / greatest(1, sum(heap_bytes))
                     FROM unnest(p_job.tree) WHERE is_leaf);
BEGIN
    -- The server would attach a partition's invalid index, as it would a valid one.
    RETURN QUERY SELECT line.* FROM unnest(p_job.tree) leaf, _pgdyno.clear_invalid(leaf) line
                 WHERE leaf.is_leaf AND leaf.state = 'invalid';
    IF top.is_leaf AND top.state <> 'invalid' THEN
        RETURN NEXT _pgdyno.clear_invalid_in_psql(top);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
        _pgdyno.precaution_if(top.state = 'valid', _pgdyno.build_line(
            _pgdyno.create_if_missing(p_job.definition, top, false, false), 'writes', share, false)),
        _pgdyno.tables_needing_option(p_job), (p_job.pick).workers);
END $$;

-- The partitioned indexes that are missing. Each is invalid until all its partitions' indexes are attached.
CREATE FUNCTION _pgdyno.parent_lines(p_job _pgdyno.real_job) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (p_job.tree[1]).constraint_sql IS NOT NULL
                THEN _pgdyno.add_constraint(member, (p_job.tree[1]).constraint_sql)
                ELSE _pgdyno.line('step', _pgdyno.create_if_missing(p_job.definition, member, false, true), 'writes')
            END
    FROM unnest(p_job.tree) member WHERE NOT member.is_leaf AND member.state = 'missing' ORDER BY member.position
$$;

-- From the bottom up. These come last and together, since each locks its partition for a moment.
CREATE FUNCTION _pgdyno.attaching_lines(p_tree _pgdyno.real_index[])
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    child _pgdyno.real_index;
BEGIN
    FOR child IN
        SELECT * FROM unnest(p_tree) member
        WHERE member.position > 0 AND NOT (member.is_attached AND member.state = 'valid')
        ORDER BY member.is_leaf DESC, CASE WHEN member.is_leaf THEN member.position ELSE -member.position END
    LOOP
        IF child.is_leaf AND child.constraint_sql IS NULL AND p_tree[1].constraint_sql IS NOT NULL THEN
            RETURN NEXT _pgdyno.add_constraint(child, p_tree[1].constraint_sql);
        END IF;
        RETURN NEXT _pgdyno.line('step', _pgdyno.printable(format('ALTER INDEX %s ATTACH PARTITION %s',
            _pgdyno.sql_name(p_tree[child.parent + 1]), _pgdyno.sql_name(child))), 'reads and writes');
    END LOOP;
END $$;

-- Whether the job is to build an index anew that the table has.
CREATE FUNCTION _pgdyno.exists_now(p_job _pgdyno.real_job) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (p_job.subject).replaces_index AND (p_job.definition).is_asked IS NOT FALSE $$;

CREATE FUNCTION _pgdyno.building_lines(p_job _pgdyno.real_job) RETURNS SETOF _pgdyno.runbook_line
LANGUAGE plpgsql STABLE AS $$
DECLARE
    top         _pgdyno.real_index := p_job.tree[1];
    is_new      boolean := NOT _pgdyno.exists_now(p_job);
    -- An invalid partitioned index is not rebuilt but completed.
    rebuilds    boolean := NOT is_new AND (top.is_leaf OR top.state = 'valid');
    needing     int[] := ARRAY(SELECT position FROM unnest(_pgdyno.tables_needing_option(p_job)));
    total_bytes float8 := (SELECT greatest(1, sum(heap_bytes)) FROM unnest(p_job.tree));
    leaf        _pgdyno.real_index;
BEGIN
    IF NOT rebuilds AND NOT (p_job.subject).is_concurrent THEN
        RETURN QUERY SELECT * FROM _pgdyno.plain_lines(p_job);
    ELSE
        RETURN QUERY SELECT * FROM _pgdyno.parent_lines(p_job);
        FOR leaf IN
            SELECT * FROM unnest(p_job.tree) WHERE is_leaf AND (rebuilds OR state <> 'valid' OR position = 0)
        LOOP
            -- An index that is attached cannot be dropped.
            RETURN QUERY SELECT * FROM _pgdyno.leaf_lines(p_job, leaf, leaf.heap_bytes / total_bytes,
                p_rebuild => rebuilds OR (leaf.is_attached AND leaf.state = 'invalid'),
                p_needs_option => leaf.position = ANY (needing));
        END LOOP;
        RETURN QUERY SELECT * FROM _pgdyno.attaching_lines(p_job.tree);
    END IF;
    RETURN NEXT CASE WHEN is_new THEN _pgdyno.check_created(top, p_job.definition)
                     ELSE _pgdyno.check_rebuilt(p_job.tree) END;
    -- After the check, so that no other index of that name becomes the constraint's.
    IF is_new AND (p_job.subject).is_concurrent AND top.is_leaf AND top.state = 'missing'
       AND top.constraint_sql IS NOT NULL THEN
        RETURN NEXT _pgdyno.add_constraint(top, top.constraint_sql);
    END IF;
END $$;

-- The one statement for generated rows, which have no real table.
CREATE FUNCTION _pgdyno.example_build(p_job _pgdyno.real_job) RETURNS _pgdyno.runbook_line
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.build_line(
        _pgdyno.printable(_pgdyno.create_index((p_job.definition).is_unique, (p_job.subject).is_concurrent,
                                               NULL, 'your_table', (p_job.definition).clause)),
        CASE WHEN (p_job.subject).is_concurrent THEN 'nothing' ELSE 'writes' END, 1, false)
$$;
