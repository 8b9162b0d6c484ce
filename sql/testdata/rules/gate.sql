-- Limits as people type them.
SELECT measure, amount FROM _pgdyno.read_limits(' Time = 10m, disk=50 gb,blocking=0,');
SELECT _pgdyno.read_limits('');
SELECT _pgdyno.read_limits('speed=1s');
SELECT _pgdyno.read_limits('time');
SELECT _pgdyno.read_limits('time=10');
SELECT _pgdyno.read_limits('time=1s,time=2s');
SELECT _pgdyno.read_limits('time=soon');
SELECT _pgdyno.read_limits('disk=5s');
SELECT _pgdyno.read_limits('blocking=-5s');

-- A script's line that builds an index. Each writes 1 byte of WAL.
CREATE FUNCTION line(place int, name text, blocks text, replaces boolean, high float8, most float8, size int, temp int)
RETURNS _pgdyno.costed_line LANGUAGE sql AS $$
    SELECT name, place, NULL::int, _pgdyno.build_line('', blocks, 1, replaces), false, high, high, high, most,
           size, temp, 1, 0
$$;
CREATE FUNCTION ends(VARIADIC lines _pgdyno.costed_line[])
RETURNS TABLE (measure text, amount float8, culprit text, lacks_settings boolean) LANGUAGE sql AS $$
    SELECT measure, amount, culprit, lacks_settings FROM _pgdyno.upper_ends(NULL, _pgdyno.serial_runs(lines)) ORDER BY 1
$$;

-- Times add up, and so does what blocks: 10 + 30 + 5 and 10 + 5. The disk peaks in b, at 100 + 200 + 900 and 3 of WAL.
SELECT * FROM ends(line(1, 'a', 'writes', false, 10, 10, 100, 0), line(2, 'b', 'nothing', false, 30, 30, 200, 900),
                   line(3, 'c', 'reads and writes', false, 5, 5, 400, 0));

-- A rebuilt index frees the old one's disk, so only the larger counts: 400 + 50 and 2 of WAL.
SELECT * FROM ends(line(1, 'a', 'nothing', true, 10, 10, 400, 50), line(2, 'b', 'nothing', true, 20, 20, 300, 0));

-- One statement builds both, in any order: 100 + 200 + 70 and 2 of WAL. Without the advised settings b takes 60, not 20.
SELECT * FROM ends(line(1, 'a', 'writes', false, 10, 10, 100, 70), line(1, 'b', 'writes', false, 20, 60, 200, 0));

-- With nothing to build there is no culprit.
SELECT * FROM ends(VARIADIC '{}');
