-- What the turns of a speed test say. Each has the source's seconds for one of the target's.
SELECT what, round(ratio::numeric, 2) AS ratio, round(doubt::numeric, 2) AS doubt
FROM (VALUES ('equal', '{1, 1, 1}'::float8[]), ('within the drift', '{1.1, 1.12, 1.08}'),
             ('one turn within it', '{1.5, 1.4, 1.1}'), ('half as fast', '{2, 2.1, 1.9}'),
             ('four times as fast', '{0.25, 0.24, 0.26}')) cases (what, seconds),
     _pgdyno.speed_in(ARRAY(SELECT ROW(1, each, 1)::_pgdyno.speed_turn FROM unnest(seconds) each), 1);

-- How builds slow each other on the source, where the target has a processor for each of four, or for one.
SELECT what, _pgdyno.slowdowns_on_real_server(
           jsonb_populate_record(NULL::_pgdyno.sweep, jsonb_build_object('serial_ratio', alone, 'parallel_ratio', together)),
           on_target, 2)::numeric(3, 1)[] AS on_source
FROM (VALUES ('not measured', NULL, NULL, '{1, 1, 1, 1}'::float8[]), ('as many, half as fast', 2, 2.1, '{1, 1, 1, 1}'),
             ('one processor', 1, 2, '{1, 1, 1, 1}'), ('more processors', 1, 0.5, '{1, 2, 3, 4}'))
    cases (what, alone, together, on_target);
