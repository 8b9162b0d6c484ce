-- What someone would write to try indexes by hand. :operator is the distance.
SELECT format($sql$
    CREATE TABLE answers AS
    WITH plain AS MATERIALIZED (SELECT id, embedding::real[]::%2$s AS embedding FROM items)
    SELECT questions.embedding,
           ARRAY(SELECT id FROM plain ORDER BY plain.embedding %1$s questions.embedding::real[]::%2$s LIMIT 10) AS ids
    FROM questions;

    CREATE FUNCTION search(index regclass, setting text, value int, OUT recall float8, OUT ms float8)
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
    DECLARE
        asked record;
        began timestamptz;
        ids   bigint[];
        times float8[];
        hits  int := 0;
    BEGIN
        UPDATE pg_index SET indisvalid = indexrelid = index WHERE indrelid = 'items'::regclass;
        ALTER TABLE items SET (fillfactor = 100); -- makes the planner look again
        PERFORM set_config(setting, value::text, true);
        FOR asked IN TABLE answers LOOP
            began := clock_timestamp();
            EXECUTE 'SELECT ARRAY(SELECT id FROM items ORDER BY embedding %1$s $1 LIMIT 10)' INTO ids USING asked.embedding;
            times := times || 1000 * extract(epoch FROM clock_timestamp() - began)::float8;
            hits := hits + (SELECT count(*) FROM unnest(ids) id WHERE id = ANY (asked.ids));
        END LOOP;
        SELECT hits / (10.0 * count(*)), percentile_cont(0.5) WITHIN GROUP (ORDER BY t) INTO recall, ms FROM unnest(times) t;
    END $$$sql$, :'operator', pg_typeof(embedding)) FROM items LIMIT 1 \gexec
