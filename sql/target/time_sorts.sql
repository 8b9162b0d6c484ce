-- On any server: sorts the same numbers over and over for a moment, and replies with the seconds that one sort took. It
-- reads no table and writes no file. The first tenth of a second does not count, since a limit on a server's processors
-- lets a short burst pass.

CREATE FUNCTION _pgdyno.time_sorts() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    burst  constant interval := '0.1 s';
    length constant interval := '0.3 s';
    first  timestamptz := clock_timestamp();
    began  timestamptz;
    sorts  int := 0;
BEGIN
    SET LOCAL work_mem = '4MB';
    SET LOCAL jit = off;
    LOOP
        PERFORM count(*) FROM (SELECT hashint4(generate_series(1, 10000)) ORDER BY 1 OFFSET 0) sorted;
        IF began IS NOT NULL THEN
            sorts := sorts + 1;
            EXIT WHEN clock_timestamp() - began >= length;
        ELSIF clock_timestamp() - first >= burst THEN
            began := clock_timestamp();
        END IF;
    END LOOP;
    PERFORM set_config('pgdyno.reply', (extract(epoch FROM clock_timestamp() - began) / sorts)::text, true);
END $$;
