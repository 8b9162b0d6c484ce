-- The statements that build one subject's index on the real table, for each shape that the job can have.

-- The tables that hold rows and get the pick's workers only by their option. Of several partitions the largest
-- decides, as it did for the choice: a small one is not worth an ALTER TABLE of its own.
CREATE OR REPLACE FUNCTION _pgdyno.tables_needing_option(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_pick _pgdyno.candidate, p_tree _pgdyno.real_index[])
RETURNS _pgdyno.real_index[] LANGUAGE sql IMMUTABLE AS $$
    WITH needing AS (
        SELECT leaf FROM unnest(p_tree) leaf
        WHERE leaf.is_leaf AND 'option' =
            _pgdyno.way_to_workers(p_sweep.server, p_subject, p_pick, leaf.heap_bytes, leaf.parallel_workers))
    SELECT array_agg(leaf ORDER BY (leaf).position) FROM needing
    HAVING max((leaf).heap_bytes) = (SELECT max(heap_bytes) FROM unnest(p_tree))
$$;

CREATE OR REPLACE FUNCTION _pgdyno.build_line(p_statement text, p_blocks text, p_share float8, p_replaces boolean)
RETURNS _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT p_statement || ';', p_blocks, 'build', NULL, p_share, p_replaces, NULL
$$;

-- Builds, or with p_rebuild rebuilds, the index of one table that holds rows.
CREATE OR REPLACE FUNCTION _pgdyno.leaf_lines(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject,
    p_leaf _pgdyno.real_index, p_share float8, p_rebuild boolean, p_option_workers int)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name  text := _pgdyno.printable(_pgdyno.sql_name(p_leaf));
    build _pgdyno.runbook_line;
BEGIN
    IF p_rebuild AND p_subject.is_concurrent THEN
        RETURN QUERY SELECT * FROM _pgdyno.clear_leftovers(p_leaf);
        build := _pgdyno.build_line('REINDEX INDEX CONCURRENTLY ' || name, 'nothing', p_share, true);
    ELSIF p_rebuild THEN
        -- Two of the names are those that the next failure would leave.
        RETURN QUERY SELECT * FROM _pgdyno.clear_leftovers(p_leaf) WHERE cardinality(p_leaf.leftovers) > 2;
        -- The planner locks every index of a table, so even a query that would not use this one waits.
        build := _pgdyno.build_line('REINDEX INDEX ' || name, 'reads and writes', p_share, true);
    ELSE
        RETURN QUERY SELECT * FROM _pgdyno.clear_invalid(p_leaf);
        build := _pgdyno.build_line(_pgdyno.create_if_missing(p_subject, p_leaf, true, false), 'nothing', p_share, false);
    END IF;
    IF p_rebuild THEN
        build.done_if := _pgdyno.was_rebuilt_query(p_sweep, p_leaf);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
        build, CASE WHEN p_option_workers IS NOT NULL THEN ARRAY[p_leaf] END, p_option_workers);
END $$;

-- One CREATE INDEX, which on a partitioned table builds what its partitions lack.
CREATE OR REPLACE FUNCTION _pgdyno.plain_lines(
    p_subject _pgdyno.subject, p_tree _pgdyno.real_index[], p_needing _pgdyno.real_index[], p_workers int)
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    top   _pgdyno.real_index := p_tree[1];
    share float8 := (SELECT coalesce(sum(heap_bytes) FILTER (WHERE state <> 'valid'), sum(heap_bytes))
                            / greatest(1, sum(heap_bytes))
                     FROM unnest(p_tree) WHERE is_leaf);
BEGIN
    -- The server would attach a partition's invalid index, as it would a valid one.
    RETURN QUERY SELECT line.* FROM unnest(p_tree) leaf, _pgdyno.clear_invalid(leaf) line
                 WHERE leaf.is_leaf AND leaf.state = 'invalid';
    IF top.is_leaf AND top.state <> 'invalid' THEN
        RETURN NEXT _pgdyno.clear_invalid_in_psql(top);
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.with_workers_option(
        _pgdyno.build_line(_pgdyno.create_if_missing(p_subject, top, false, false), 'writes', share, false),
        p_needing, p_workers);
END $$;

-- The partitioned indexes that are missing. Each is invalid until all its partitions' indexes are attached.
CREATE OR REPLACE FUNCTION _pgdyno.parent_lines(p_subject _pgdyno.subject, p_tree _pgdyno.real_index[])
RETURNS SETOF _pgdyno.runbook_line LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_tree[1].constraint_sql IS NOT NULL THEN _pgdyno.add_constraint(member, p_tree[1].constraint_sql)
                ELSE _pgdyno.line('step', _pgdyno.create_if_missing(p_subject, member, false, true), 'writes') END
    FROM unnest(p_tree) member WHERE NOT member.is_leaf AND member.state = 'missing' ORDER BY member.position
$$;

-- From the bottom up. These come last and together, since each locks its partition for a moment.
CREATE OR REPLACE FUNCTION _pgdyno.attaching_lines(p_tree _pgdyno.real_index[])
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

-- p_tree is in the order of its positions. p_pick is NULL where the build runs with the server's own workers.
CREATE OR REPLACE FUNCTION _pgdyno.building_lines(
    p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_pick _pgdyno.candidate, p_tree _pgdyno.real_index[])
RETURNS SETOF _pgdyno.runbook_line LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    top         _pgdyno.real_index := p_tree[1];
    -- An invalid partitioned index is not rebuilt but completed.
    rebuilds    boolean := p_sweep.ddl IS NULL AND (top.is_leaf OR top.state = 'valid');
    needing     _pgdyno.real_index[] := _pgdyno.tables_needing_option(p_sweep, p_subject, p_pick, p_tree);
    total_bytes float8 := (SELECT greatest(1, sum(heap_bytes)) FROM unnest(p_tree));
    leaf        _pgdyno.real_index;
BEGIN
    IF NOT rebuilds AND NOT p_subject.is_concurrent THEN
        RETURN QUERY SELECT * FROM _pgdyno.plain_lines(p_subject, p_tree, needing, p_pick.workers);
    ELSE
        RETURN QUERY SELECT * FROM _pgdyno.parent_lines(p_subject, p_tree);
        FOR leaf IN
            SELECT * FROM unnest(p_tree) WHERE is_leaf AND (rebuilds OR state <> 'valid' OR position = 0)
        LOOP
            -- An index that is attached cannot be dropped.
            RETURN QUERY SELECT * FROM _pgdyno.leaf_lines(p_sweep, p_subject, leaf, leaf.heap_bytes / total_bytes,
                rebuilds OR (leaf.is_attached AND leaf.state = 'invalid'),
                CASE WHEN leaf.position IN (SELECT position FROM unnest(needing)) THEN p_pick.workers END);
        END LOOP;
        RETURN QUERY SELECT * FROM _pgdyno.attaching_lines(p_tree);
    END IF;
    RETURN NEXT _pgdyno.check_valid(
        top, CASE WHEN p_sweep.ddl IS NOT NULL THEN _pgdyno.definition_pattern(p_subject) END);
END $$;

-- Revisions 1 and 2 noted no real_index. That suffices for one statement, but not to build partition by partition.
CREATE OR REPLACE FUNCTION _pgdyno.lacks_facts(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_subject.statement IS NOT NULL AND (dataset.source->>'partitioned')::boolean IS TRUE
       AND CASE WHEN p_sweep.ddl IS NULL THEN p_subject.statement LIKE 'DROP INDEX%'
                ELSE (_pgdyno.read_ddl(p_sweep.ddl)).is_only END
    FROM _pgdyno.dataset WHERE dataset.id = p_subject.dataset_id
$$;

-- The one statement for generated rows, which have no real table, and for a subject without a real_index.
CREATE OR REPLACE FUNCTION _pgdyno.bare_build(p_sweep _pgdyno.sweep, p_subject _pgdyno.subject, p_table text)
RETURNS _pgdyno.runbook_line LANGUAGE sql AS $$
    SELECT CASE WHEN p_subject.statement LIKE 'REINDEX%'
        THEN _pgdyno.build_line(_pgdyno.printable(p_subject.statement), 'reads and writes', 1, true)
        ELSE _pgdyno.build_line(
            _pgdyno.printable(_pgdyno.create_index(p_subject.is_unique, p_subject.is_concurrent,
                CASE WHEN p_sweep.ddl IS NOT NULL THEN (_pgdyno.read_ddl(p_sweep.ddl)).index_name END,
                p_table, p_subject.definition)),
            CASE WHEN p_subject.is_concurrent THEN 'nothing' ELSE 'writes' END, 1, false) END
$$;
