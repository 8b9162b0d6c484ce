-- The prices of a build's work, fitted to builds that differ only in size and memory.

-- A build that spilled, or did not, is modelled so even where the need's estimate says otherwise.
CREATE OR REPLACE FUNCTION _pgdyno.observed_terms(p_version int, p_method text, p_sorts boolean, p_kb_per_row float8, p_seen _pgdyno.observation,
    OUT scan float8[], OUT sort float8[], OUT total float8[], OUT apart boolean)
LANGUAGE sql IMMUTABLE AS $$
    SELECT t.* FROM _pgdyno.terms(p_version, p_method, p_sorts, p_seen.rows,
        CASE WHEN p_seen.spilled AND p_method <> 'gin' THEN greatest(p_kb_per_row * p_seen.rows, 1.01 * p_seen.memory_kb)
             WHEN NOT p_seen.spilled THEN least(p_kb_per_row * p_seen.rows, p_seen.memory_kb) ELSE p_kb_per_row * p_seen.rows END,
        p_seen.memory_kb, p_seen.launched) t
$$;

-- Each phase that the trace tells apart is an equation of its own. The build's variance, from noise and from
-- what the model cannot explain, is shared among them by their length; the trace's rounding adds to it.
CREATE OR REPLACE FUNCTION _pgdyno.fit(p_version int, p_method text, p_sorts boolean, p_kb_per_row float8, p_seen _pgdyno.observation[],
    OUT factors float8[], OUT covariance float8[], OUT noise float8)
LANGUAGE sql IMMUTABLE AS $$
    WITH seen AS MATERIALIZED (
        SELECT o.n, o.seconds, o.squares, o.scan_seconds, o.sort_seconds, t.*, t.scan IS NOT NULL AND o.scan_seconds IS NOT NULL AS phased
        FROM unnest(p_seen) o, _pgdyno.observed_terms(p_version, p_method, p_sorts, p_kb_per_row, o) t),
    -- Where few builds were repeated, the noise leans on a usual 8%.
    usual AS (SELECT sqrt((sum(squares) + 2 * 0.08 ^ 2) / (sum(n - 1) + 2)) AS noise,
                     sum(seconds) / sum((SELECT sum(term) FROM unnest(total) term)) AS factor FROM seen),
    equation AS (
        SELECT e.x, e.y, sqrt(s.seconds * greatest(e.y, 0.1 * s.seconds) * (u.noise ^ 2 / s.n + 0.03 ^ 2) + CASE WHEN s.phased THEN 0.005 ^ 2 ELSE 0 END) AS error
        FROM seen s, usual u, LATERAL (VALUES
            (NOT s.phased, s.total, s.seconds),
            (s.phased AND NOT s.apart, _pgdyno.plus(s.scan, s.sort), s.scan_seconds + s.sort_seconds),
            (s.phased AND s.apart, s.scan, s.scan_seconds),
            (s.phased AND s.apart, s.sort, s.sort_seconds),
            (s.phased, _pgdyno.plus(_pgdyno.plus(s.total, s.scan, -1), s.sort, -1), s.seconds - s.scan_seconds - s.sort_seconds)) e (applies, x, y)
        WHERE e.applies)
    SELECT f.factors, f.covariance, u.noise
    FROM usual u, (SELECT array_agg(x) AS x, array_agg(y) AS y, array_agg(error) AS error FROM equation) e,
         _pgdyno.least_squares(e.x, e.y, e.error, u.factor) f
$$;

-- Fitted without the largest size, by how much does the model miss that? miss is the mean, as a logarithm,
-- and NULL if there is one size. Noise makes a miss too, and the fitted prices' doubt has that already.
CREATE OR REPLACE FUNCTION _pgdyno.self_check(p_version int, p_method text, p_sorts boolean, p_kb_per_row float8, p_seen _pgdyno.observation[], p_noise float8,
    OUT miss float8, OUT beyond_noise float8)
LANGUAGE sql IMMUTABLE AS $$
    WITH largest AS (SELECT max(o.rows) AS rows FROM unnest(p_seen) o),
    rest AS MATERIALIZED (
        SELECT f.factors, smaller.n
        FROM (SELECT array_agg(o) AS seen, sum(o.n) AS n FROM unnest(p_seen) o, largest l WHERE o.rows < l.rows HAVING count(*) > 0) smaller,
             _pgdyno.fit(p_version, p_method, p_sorts, p_kb_per_row, smaller.seen) f)
    SELECT miss, abs(miss) - least(abs(miss), 1.64 * error)
    FROM (SELECT avg(ln(greatest(1e-9, _pgdyno.dot(t.total, r.factors)) / o.seconds)), p_noise * sqrt(1.0 / sum(o.n) + 1.0 / min(r.n))
          FROM rest r, largest l, unnest(p_seen) o, _pgdyno.observed_terms(p_version, p_method, p_sorts, p_kb_per_row, o) t
          WHERE o.rows = l.rows) c (miss, error)
$$;

-- What the model itself may be off by, as a logarithm: a floor for a machine's drift, and more for
-- each doubling between the largest size measured and the one asked for. A check that went
-- badly, or none, makes that more.
CREATE OR REPLACE FUNCTION _pgdyno.model_doubt(p_method text, p_doublings float8, p_miss float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sqrt(floor ^ 2 + greatest((growth * p_doublings) ^ 2, coalesce(p_miss, 3 * growth) ^ 2 * p_doublings))
    FROM (SELECT CASE p_method WHEN 'btree' THEN 0.12 ELSE 0.15 END, CASE p_method WHEN 'btree' THEN 0.05 ELSE 0.18 END) d (floor, growth)
$$;
