-- On any server: does the same small work over and over for a moment, and replies with the seconds of one time. That is
-- a sort, which stays in a core's own cache, or else lookups in a table of some MB, which depend on the shared cache
-- and the memory. It reads no table and writes no file. The first tenth of a second does not count, since a limit on a
-- server's processors lets a short burst pass.

CREATE FUNCTION _pgdyno.time_work() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    burst  constant interval := '0.1 s';
    length constant interval := '0.3 s';
    sorts  boolean := current_setting('pgdyno.request')::jsonb->>'sorts';
    first  timestamptz := clock_timestamp();
    began  timestamptz;
    done   int := 0;
BEGIN
    SET LOCAL work_mem = '16MB';
    SET LOCAL enable_hashagg = on;
    PERFORM set_config('enable_sort', sorts::text, true);
    SET LOCAL jit = off;
    LOOP
        IF sorts THEN
            PERFORM count(*) FROM (SELECT hashint4(generate_series(1, 10000)) ORDER BY 1 OFFSET 0) sorted;
        ELSE
            PERFORM count(*)
            FROM (SELECT DISTINCT key % 50000 FROM (SELECT hashint4(generate_series(1, 200000))) keys (key)) found;
        END IF;
        IF began IS NOT NULL THEN
            done := done + 1;
            EXIT WHEN clock_timestamp() - began >= length;
        ELSIF clock_timestamp() - first >= burst THEN
            began := clock_timestamp();
        END IF;
    END LOOP;
    PERFORM set_config('pgdyno.reply', (extract(epoch FROM clock_timestamp() - began) / done)::text, true);
END $$;
