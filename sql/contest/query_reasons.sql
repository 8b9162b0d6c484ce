-- The words for a choice by query time: what the pick does to the reads, and what to the writes.

CREATE FUNCTION _pgdyno.times_out(p_candidate _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (SELECT FROM unnest(p_lookups) WHERE definition_id = (p_candidate.definition).id AND timed_out)
$$;

-- Costs are in the order of the queries.
CREATE FUNCTION _pgdyno.read_ms(p_candidate _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sum(CASE WHEN used_index THEN median_ms ELSE p_candidate.costs[query] END) FROM unnest(p_lookups)
    WHERE definition_id = (p_candidate.definition).id AND NOT is_write AND p_candidate.costs IS NOT NULL
$$;

CREATE FUNCTION _pgdyno.show_reads(p_candidate _pgdyno.candidate_index, p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _pgdyno.times_out(p_candidate, p_lookups) THEN 'over ' ELSE '' END
        || _pgdyno.milliseconds(_pgdyno.read_ms(p_candidate, p_lookups))
$$;

-- '2.1 times', '40 times'
CREATE FUNCTION _pgdyno.times(p_ratio float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN p_ratio < 9.95 THEN round(p_ratio::numeric, 1)::text
                ELSE _pgdyno.grouped(round(p_ratio::numeric, 1 - floor(log(p_ratio))::int)::bigint) END || ' times'
$$;

-- 'query 2 (UPDATE) takes 2.1 times as long and writes 5.0 times the WAL (HOT updates: 0%, from 98%)'
CREATE FUNCTION _pgdyno.write_costs(p_sweep_id bigint, p_definition_id bigint, p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(concat(
        format('query %s (%s) ', number, command),
        CASE WHEN own.timed_out THEN 'reaches its time limit'
             WHEN ratio < 0.8 THEN format('is %s%s as fast', CASE WHEN today.timed_out THEN 'over ' END,
                                          _pgdyno.times(1 / ratio))
             ELSE format('takes %s as long', _pgdyno.times(ratio)) END,
        ' and writes ' || _pgdyno.times(own.wal_bytes::float8 / nullif(today.wal_bytes, 0)) || ' the WAL',
        CASE WHEN abs(own.hot_share - today.hot_share) >= 0.1 THEN format(
            ' (HOT updates: %s, from %s)', _pgdyno.percent(own.hot_share), _pgdyno.percent(today.hot_share)) END),
        '; ' ORDER BY number)
    FROM unnest(p_lookups) own JOIN _pgdyno.todays_lookups(p_lookups) today USING (query)
    JOIN _pgdyno.query asked ON (sweep_id, number) = (p_sweep_id, query),
         CAST(_pgdyno.write_ms(own, today) / today.median_ms AS float8) ratio
    WHERE own.definition_id = p_definition_id AND own.is_write
$$;

-- Both sides in a sentence, for the pick or else for the first index. NULL if there is no write.
CREATE FUNCTION _pgdyno.trade_off(p_sweep_id bigint, p_indexes _pgdyno.candidate_index[], p_lookups _pgdyno.lookup[])
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat('With ', CASE WHEN own.is_picked THEN 'it' ELSE (own.definition).label END, ', ',
                  CASE WHEN gain > 1.05 THEN format('reading is %s%s as fast, and ',
                      CASE WHEN _pgdyno.times_out(today, p_lookups) THEN 'over ' END, _pgdyno.times(gain)) END)
           || _pgdyno.write_costs(p_sweep_id, (own.definition).id, p_lookups) || '.'
    FROM unnest(p_indexes) own, unnest(p_indexes) today,
         CAST(_pgdyno.read_ms(today, p_lookups) / nullif(_pgdyno.read_ms(own, p_lookups), 0) AS float8) gain
    WHERE _pgdyno.builds_nothing(today.definition) AND NOT _pgdyno.builds_nothing(own.definition)
    ORDER BY own.is_picked DESC, (own.definition).id LIMIT 1
$$;

CREATE FUNCTION _pgdyno.indexes_in_use(p_lookups _pgdyno.lookup[], p_is_one boolean) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT 'Today ' || string_agg(format('%s uses %s', CASE WHEN p_is_one THEN 'it' ELSE 'query ' || query END,
                                         array_to_string(present_indexes, ' and ')), '; ' ORDER BY query) || '.'
    FROM _pgdyno.todays_lookups(p_lookups) WHERE present_indexes <> '{}' AND (p_is_one OR NOT is_write)
$$;

CREATE FUNCTION _pgdyno.lost_rows(p_lookups _pgdyno.lookup[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('With %s, query %s returns %s of its %s rows, so that does not serve. '
                  'A recall, with the vector as $1, finds the settings that restore them.',
                  (_pgdyno.get_definition(definition_id)).label, query, trim_scale(round(rows_returned::numeric, 1)),
                  trim_scale(round(rows_today::numeric, 1)))
    FROM _pgdyno.lossy_lookups(p_lookups) ORDER BY definition_id, query LIMIT 1
$$;

CREATE FUNCTION _pgdyno.pick_in_words(
    p_sweep _pgdyno.sweep, p_indexes _pgdyno.candidate_index[], p_lookups _pgdyno.lookup[])
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    reads    _pgdyno.lookup[] := ARRAY(SELECT own FROM unnest(p_lookups) own WHERE NOT is_write);
    writes   boolean := cardinality(reads) < cardinality(p_lookups);
    is_one   boolean := (SELECT count(DISTINCT query) = 1 FROM unnest(reads));
    queries  text := CASE WHEN writes THEN 'the read' || CASE WHEN is_one THEN '' ELSE 's' END
                          WHEN is_one THEN 'the query' ELSE 'the queries' END;
    take     text := CASE WHEN is_one THEN 'it takes' ELSE 'together they take' END;
    pick     _pgdyno.candidate_index := (SELECT candidate FROM unnest(p_indexes) candidate WHERE is_picked);
    today    _pgdyno.candidate_index := (SELECT candidate FROM unnest(p_indexes) candidate WHERE (advice).pick IS NULL);
    place    text := (SELECT 'On a sample of ' || _pgdyno.grouped(max(table_rows) FILTER (WHERE share < 1))
                             || ' rows ' || take FROM unnest(p_lookups));
    without  text := _pgdyno.show_reads(today, reads);
    new_index text := CASE WHEN EXISTS (SELECT FROM unnest(p_lookups) WHERE present_indexes <> '{}')
                           THEN 'new index' ELSE 'index' END;
    quickest float8 := (SELECT min(_pgdyno.read_ms(candidate, reads))
                        FROM unnest(_pgdyno.eligible_indexes(p_indexes)) candidate);
BEGIN
    place := coalesce(place, upper(left(take, 1)) || substr(take, 2));
    IF NOT EXISTS (SELECT FROM unnest(p_lookups) WHERE NOT timed_out) THEN
        RETURN format('Nothing can be said: %s reached the time limit with every definition. Raise trial_timeout.',
                      CASE WHEN is_one AND NOT writes THEN queries ELSE 'the queries' END);
    ELSIF reads = '{}' AND (pick.advice).pick IS NULL THEN
        RETURN format('No %s helps the writes.', new_index);
    ELSIF reads = '{}' AND EXISTS (SELECT FROM unnest(p_lookups) WHERE used_index) THEN
        RETURN format('Use %s: the writes take the least time with it.', (pick.definition).label);
    ELSIF reads = '{}' THEN
        RETURN format('Use %s: no index slows the writes less. No read was given, so nothing says how well it serves.',
                      (pick.definition).label);
    ELSIF (pick.advice).pick IS NULL THEN
        RETURN format('No %s helps %s%s. %s %s with no new index.', new_index, queries,
                      CASE WHEN NOT EXISTS (SELECT FROM unnest(reads) WHERE used_index)
                           THEN ': the planner used none' END, place, without);
    ELSIF (today.definition).changes_constraint
          AND NOT EXISTS (SELECT FROM unnest(reads) WHERE definition_id = (pick.definition).id AND used_index) THEN
        RETURN format('Use %s for its constraint: the planner does not use it for %s. %s %s with no new index.',
                      (pick.definition).label, queries, place, without);
    END IF;
    RETURN format('Use %s: %s. %s %s%s.', (pick.definition).label,
        CASE WHEN pick.serves THEN format('it is the %s that serves %s within %s of the best',
                 CASE WHEN writes THEN 'cheapest to write' ELSE 'smallest' END,
                 CASE WHEN is_one OR writes THEN queries ELSE 'every query' END,
                 CASE WHEN _pgdyno.read_ms(pick, reads) > quickest * (1 + p_sweep.tolerance / 100) THEN 'the noise'
                      ELSE p_sweep.tolerance || '%' END)
             ELSE 'none is the best for every query, and this one takes the least time for all' END,
        place, _pgdyno.show_reads(pick, reads), ', and ' || without || ' with no new index');
END $$;

CREATE FUNCTION _pgdyno.query_reason(
    p_sweep _pgdyno.sweep, p_indexes _pgdyno.candidate_index[], p_lookups _pgdyno.lookup[])
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws(' ', _pgdyno.pick_in_words(p_sweep, p_indexes, p_lookups),
                     _pgdyno.indexes_in_use(p_lookups, cardinality(p_sweep.queries) = 1),
                     _pgdyno.trade_off(p_sweep.id, p_indexes, p_lookups), _pgdyno.lost_rows(p_lookups))
$$;
