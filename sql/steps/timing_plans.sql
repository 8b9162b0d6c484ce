-- What a statement's plan on samples tells of its work on all rows.

-- The nodes of a plan that scan a table of which the twin has only a share.
CREATE FUNCTION _pgdyno.scans_of_samples(p_sweep_id bigint, p_plan jsonb) RETURNS SETOF jsonb
LANGUAGE sql STABLE AS $$
    SELECT node FROM jsonb_path_query(p_plan, 'strict $.**') node
    WHERE node->>'Node Type' LIKE '% Scan' AND node ? 'Relation Name' AND node->>'Relation Name' NOT IN (
        SELECT _pgdyno.bare_name(relation.name) FROM _pgdyno.source JOIN _pgdyno.relation ON source_id = source.id
        WHERE sweep_id = p_sweep_id AND drawing = 'all')
$$;

CREATE FUNCTION _pgdyno.is_hashed_subplan(p_node jsonb, p_plan jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_node ? 'Subplan Name'
       AND p_plan::text ~ format('hashed SubPlan %s\M', substring(p_node->>'Subplan Name' FROM '\w+$'))
$$;

-- What a plan holds in memory or spills, in bytes: at most in one node, and in a hashed subplan on a sample. The
-- planner counts 24 bytes for each row beside its columns.
CREATE FUNCTION _pgdyno.memory_of_plan(
    p_sweep_id bigint, p_plan jsonb, OUT sorted_bytes bigint, OUT subplan_bytes bigint)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(bytes) FILTER (WHERE node->>'Node Type' IN ('Sort', 'Hash', 'Materialize', 'Aggregate')), 0),
           coalesce(max(bytes) FILTER (WHERE _pgdyno.is_hashed_subplan(node, p_plan)
                                         AND EXISTS (SELECT FROM _pgdyno.scans_of_samples(p_sweep_id, node))), 0)
    FROM jsonb_path_query(p_plan, 'strict $.**') node,
         CAST(least(1e15, (node->>'Plan Rows')::float8 * (24 + _pgdyno.aligned((node->>'Plan Width')::numeric)))
              AS bigint) bytes
    WHERE node ? 'Node Type'
$$;

-- Whether a subplan, or the inner side of a nested loop, reads all of a sample while another is scanned outside it.
-- Such work grows with the square of the rows, however quick it is on the few that a sample has.
CREATE FUNCTION _pgdyno.rescans_sample(p_sweep_id bigint, p_plan jsonb) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM jsonb_path_query(p_plan, 'strict $.** ? (exists (@."Plans"))') node,
                    jsonb_array_elements(node->'Plans') part,
                    LATERAL (SELECT count(*) AS scans, bool_or(scan->>'Node Type' = 'Seq Scan') AS reads_all
                             FROM _pgdyno.scans_of_samples(p_sweep_id, part) scan) repeated
        WHERE CASE part->>'Parent Relationship'
                  WHEN 'SubPlan' THEN NOT _pgdyno.is_hashed_subplan(part, p_plan)
                  WHEN 'Inner' THEN node->>'Node Type' = 'Nested Loop' END
          AND reads_all AND scans < (SELECT count(*) FROM _pgdyno.scans_of_samples(p_sweep_id, node)))
$$;

-- The tables of samples in which a plan may look for rows that are not there: by an anti join, or by a subquery in a
-- filter, such as NOT IN or count(*) = 0.
CREATE FUNCTION _pgdyno.negated_samples(p_sweep_id bigint, p_plan jsonb) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(scan->>'Relation Name')
    FROM jsonb_path_query(p_plan, 'strict $.** ? (exists (@."Plans"))') node,
         jsonb_array_elements(node->'Plans') part, _pgdyno.scans_of_samples(p_sweep_id, part) scan
    WHERE CASE part->>'Parent Relationship'
              WHEN 'Inner' THEN node->>'Join Type' = 'Anti'
              WHEN 'Outer' THEN node->>'Join Type' = 'Right Anti'
              WHEN 'SubPlan' THEN concat(node->>'Filter', ' ', node->>'Join Filter')
                                  ~ format('SubPlan %s\M', substring(part->>'Subplan Name' FROM '\w+$')) END
$$;

-- One of those that lacks children of the plan's other table, or NULL. It has them all if both were drawn by that key,
-- but for the rows that further tables have brought. Those count once they may be a tenth of the p_written rows.
CREATE FUNCTION _pgdyno.sample_with_false_gaps(
    p_twin _pgdyno.timing_twin, p_seen _pgdyno.observed_statement, p_written numeric)
RETURNS text LANGUAGE sql STABLE AS $$
    WITH links AS (
        SELECT child, parent, dataset.rows AS child_rows,
               ((child).drawn_by = child_columns AND (parent).drawn_by = parent_columns) IS TRUE AS is_drawn_by,
               EXISTS (SELECT FROM _pgdyno.relation
                       WHERE source_id = (child).id AND _pgdyno.bare_name(name) = ANY (negated)) AS is_negated
        FROM _pgdyno.negated_samples(p_twin.sweep_id, p_seen.plan) negated, _pgdyno.timed_links(p_twin.sweep_id)
        JOIN _pgdyno.dataset ON (dataset.source_id, timing_twin_id) = ((child).id, p_twin.id)
        WHERE negated IS NOT NULL)
    SELECT min((child).table_name) FROM links
    WHERE is_negated
      AND EXISTS (SELECT FROM unnest(p_seen.tables) WHERE is_planned AND (parent).table_name IN (origin, root_origin))
      AND (NOT is_drawn_by OR p_written / 10 <= (
          SELECT sum(child_rows) FROM links other WHERE (other.parent).id = (links.parent).id AND NOT is_drawn_by))
$$;
