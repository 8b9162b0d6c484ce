-- On the target, in several sessions at once: builds a small index a few times, and replies with the mean time. Each
-- has a table of its own, which nobody else sees and which is rolled back.

CREATE FUNCTION _pgdyno.time_builds() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    builds  constant int := 3;
    request jsonb := current_setting('pgdyno.request')::jsonb;
    schema  text := 'pgdyno_probe_' || pg_backend_pid();
    began   timestamptz;
BEGIN
    -- A sort that spills uses the memory bus and the file system, as large builds do.
    SET LOCAL maintenance_work_mem = '4MB';
    SET LOCAL max_parallel_maintenance_workers = 0;
    EXECUTE format('CREATE SCHEMA %I', schema);
    EXECUTE format('CREATE %s TABLE %I.numbers AS SELECT hashint4(n)::text COLLATE "C" AS key '
                   'FROM generate_series(1, 400000) n',
                   CASE WHEN (request->>'is_unlogged')::boolean THEN 'UNLOGGED' END, schema);
    began := clock_timestamp();
    FOR build IN 1..builds LOOP
        EXECUTE format('CREATE INDEX ON %I.numbers (key)', schema);
    END LOOP;
    PERFORM set_config('pgdyno.reply', (extract(epoch FROM clock_timestamp() - began) / builds)::text, true);
END $$;
