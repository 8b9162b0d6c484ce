-- What a forecast rests on: the results of a subject and of its samples.

-- A row for each size and candidate. Asked about its own size, a sampled subject answers from its
-- samples alone, so that the finalists' times stay a check on the forecast. A long build lives through
-- the machine's quick and slow moments alike, so the time is a mean; a stray build counts as half again the median.
CREATE OR REPLACE FUNCTION _pgdyno.observations(p_subject_id bigint, p_samples_only boolean) RETURNS SETOF _pgdyno.observation
LANGUAGE sql STABLE ROWS 15 AS $$
    SELECT coalesce(c.stands_for, ARRAY[c.id]), _pgdyno.other_settings(c.settings),
           coalesce(c.workers, m.workers_requested, 0), coalesce(m.workers_launched, 0), built_on, c.memory_kb, m.n, t.seconds, t.squares,
           t.seconds * t.scan, t.seconds * t.sort, m.spilled, m.sort_runs, m.temp_bytes, t.wal, m.index_bytes
    FROM _pgdyno.subject j JOIN _pgdyno.dataset d ON d.id = j.dataset_id JOIN _pgdyno.candidate c ON c.subject_id = j.id
    JOIN LATERAL _pgdyno.summaries(j.id) m ON m.candidate_id = c.id,
         greatest(1, coalesce(m.table_rows, d.rows)) built_on,
         LATERAL (SELECT avg(capped) AS seconds, var_pop(ln(capped)) * count(*) AS squares,
                         avg((phases->>'scan')::float8 / seconds) AS scan, avg((phases->>'sort')::float8 / seconds) AS sort,
                         -- Other sessions only ever add to it.
                         min(wal_bytes) AS wal
                  FROM _pgdyno.trial, least(seconds, 1.5 * m.median_seconds) capped WHERE candidate_id = c.id AND outcome = 'ok' AND round > 0) t
    WHERE j.sample_of = p_subject_id OR (j.id = p_subject_id AND NOT p_samples_only)
$$;

-- Whether the build is one sort, and the memory for each row of the table at which it no longer spills.
-- The plan's estimate of a sort's need is corrected by the size of the files that it really wrote.
-- Where the need is not known, "known" is false and kb_per_row only a scale.
CREATE OR REPLACE FUNCTION _pgdyno.memory_need(p_subject _pgdyno.subject, p_rows bigint, p_seen _pgdyno.observation[],
    OUT sorts boolean, OUT known boolean, OUT kb_per_row float8, OUT temp_per_row float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT s.sorts, s.sorts OR p_subject.needed_kb IS NOT NULL,
           CASE WHEN NOT s.sorts THEN coalesce(p_subject.needed_kb, p_subject.temp_bytes / 1024.0) / rows
                WHEN p_subject.needed_kb > 0 AND p_subject.temp_bytes > 0 THEN temp * p_subject.needed_kb / p_subject.temp_bytes
                ELSE (temp + least(temp, 20)) / 1024 END,
           temp
    FROM (SELECT p_subject.method = 'btree' OR (p_subject.method IN ('hash', 'gist') AND coalesce(bool_and(o.sort_runs IS NOT NULL), false)) AS sorts,
                 min(o.temp_bytes::float8 / o.rows) FILTER (WHERE o.temp_bytes > 2097152) AS written
          FROM unnest(p_seen) o) s,
         greatest(1, p_rows::float8) rows, coalesce(s.written, p_subject.temp_bytes / rows) temp
$$;

-- Bytes at p_rows, on the line through the two largest sizes: that leaves out what every index has, such
-- as its first pages. Each figure may be off by p_slack, since files grow by pages, and within that the
-- line takes the slope nearest to p_guess. "rough" says that the slack or a bend leaves the answer in doubt.
CREATE OR REPLACE FUNCTION _pgdyno.bytes_at(p_rows float8, p_sizes bigint[], p_bytes bigint[], p_guess float8, p_slack float8, OUT bytes bigint, OUT rough boolean)
LANGUAGE sql IMMUTABLE AS $$
    WITH sized AS (SELECT rows::float8, percentile_cont(0.5) WITHIN GROUP (ORDER BY bytes) AS bytes
                   FROM unnest(p_sizes, p_bytes) s (rows, bytes) WHERE bytes IS NOT NULL GROUP BY rows),
    largest AS (SELECT *, bytes - lag(bytes, 1, p_slack) OVER (ORDER BY rows) AS more_bytes, rows - lag(rows, 1, 0::float8) OVER (ORDER BY rows) AS more_rows
                FROM sized ORDER BY rows DESC LIMIT 1)
    SELECT line::bigint, p_rows > 1.1 * l.rows AND greatest(abs(line - proportion), p_slack * (p_rows - l.rows) / l.more_rows) > greatest(0.05 * line, 1048576)
    FROM largest l,
         LATERAL (SELECT l.bytes * p_rows / l.rows, greatest(0, l.more_bytes - p_slack, least(l.more_bytes + p_slack, p_guess * l.more_rows)) / l.more_rows) p (proportion, slope),
         coalesce(CASE WHEN p_rows > l.rows THEN l.bytes + slope * (p_rows - l.rows) END, proportion) line
$$;
