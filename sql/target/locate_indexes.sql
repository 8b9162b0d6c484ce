-- On the source's server: for each index of a sweep, what the real table and its partitions have of it
-- already, and a free name where they have nothing. It reads catalogs only.

CREATE FUNCTION _pgdyno.locate_indexes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    request   jsonb := current_setting('pgdyno.request')::jsonb;
    wanted    record;
    member    record;
    found_one oid;
    located   oid[];    -- by position, from 0
    claimed   text[] := '{}';
    stem      text;
    suffix    text;
    name      text;
    taken     oid;
    leftovers text[];
    tree      jsonb[];
    trees     jsonb[] := '{}';
BEGIN
    SET LOCAL lock_timeout = '2s';
    SET LOCAL standard_conforming_strings = on;
    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(request->'indexes')
            AS w (existing regclass, asked_name text, columns text, suffix text, is_always_new boolean,
                  is_unique boolean, clause text, relations jsonb, is_rival boolean)
    LOOP
        -- Of rivals only one is built.
        claimed := CASE WHEN wanted.is_rival THEN '{}' ELSE claimed END;
        located := '{}';
        tree := '{}';
        FOR member IN
            SELECT m.position, m.parent, c.oid, c.relname, c.relnamespace, n.nspname
            FROM jsonb_to_recordset(coalesce(wanted.relations, request->'relations'))
                AS m (position int, parent int, relation_oid oid)
            JOIN pg_class c ON c.oid = m.relation_oid JOIN pg_namespace n ON n.oid = c.relnamespace
            ORDER BY m.position
        LOOP
            -- The index that was named; or the one that is attached; or one like it, which is used as it is
            -- if it is valid. On the table itself, an index that the user named must also have that name,
            -- unless it is in a contest.
            SELECT i.indexrelid INTO found_one
            FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid LEFT JOIN pg_inherits h ON h.inhrelid = c.oid,
                 LATERAL (SELECT i.indisunique = wanted.is_unique AND NOT i.indisexclusion
                                 AND right(pg_get_indexdef(c.oid), length(wanted.clause)) = wanted.clause
                                 AS is_alike) likeness
            WHERE i.indrelid = member.oid AND CASE
                WHEN member.position > 0
                    THEN coalesce(h.inhparent = located[member.parent], h.inhrelid IS NULL AND is_alike)
                WHEN wanted.existing IS NOT NULL THEN c.oid = wanted.existing
                WHEN wanted.is_rival IS NOT NULL AND is_alike AND i.indisvalid THEN true
                WHEN wanted.asked_name IS NULL THEN is_alike AND c.relname ~ '_idx\d*$' AND NOT wanted.is_always_new
                ELSE c.relname = wanted.asked_name::name AND (is_alike OR (NOT i.indisvalid AND c.relkind = 'i')) END
            ORDER BY h.inhparent NULLS LAST, i.indisvalid DESC, c.oid LIMIT 1;
            located[member.position] := found_one;

            leftovers := '{}';
            IF found_one IS NOT NULL THEN
                name := (SELECT c.relname FROM pg_class c WHERE c.oid = found_one);
                -- REINDEX CONCURRENTLY takes the first of name_ccnew, name_ccnew1 and so on that is free.
                FOREACH suffix IN ARRAY '{_ccnew,_ccold}'::text[] LOOP
                    FOR attempt IN 0..999 LOOP
                        stem := name;
                        WHILE octet_length(concat(stem, suffix, nullif(attempt, 0))) > 63 LOOP
                            stem := left(stem, -1);
                        END LOOP;
                        stem := concat(stem, suffix, nullif(attempt, 0));
                        SELECT c.oid INTO taken FROM pg_class c
                        WHERE c.relname = stem::name AND c.relnamespace = member.relnamespace;
                        IF taken IS NULL OR EXISTS (SELECT FROM pg_index i WHERE i.indexrelid = taken
                                                    AND i.indrelid = member.oid AND NOT i.indisvalid) THEN
                            leftovers := leftovers || stem;
                        END IF;
                        EXIT WHEN taken IS NULL;
                    END LOOP;
                END LOOP;
            ELSE
                -- As the server would name it.
                FOR attempt IN 0..999 LOOP
                    stem := CASE WHEN member.position = 0 THEN wanted.asked_name END;
                    suffix := concat(CASE WHEN stem IS NULL THEN wanted.suffix END, nullif(attempt, 0));
                    stem := coalesce(stem, concat_ws('_', member.relname, wanted.columns));
                    WHILE octet_length(stem || suffix) > 63 LOOP
                        stem := left(stem, -1);
                    END LOOP;
                    name := stem || suffix;
                    EXIT WHEN member.relnamespace || '.' || name <> ALL (claimed) AND NOT EXISTS (
                        SELECT FROM pg_class c WHERE c.relname = name::name AND c.relnamespace = member.relnamespace);
                END LOOP;
                claimed := claimed || (member.relnamespace || '.' || name);
            END IF;

            tree := tree || (
                SELECT jsonb_build_object(
                    'position', member.position,
                    'schema_name', member.nspname,
                    'index_name', name,
                    'state', CASE i.indisvalid WHEN true THEN 'valid' WHEN false THEN 'invalid' ELSE 'missing' END,
                    'is_attached', c.relispartition IS TRUE,
                    'constraint_sql', (SELECT pg_get_constraintdef(k.oid) FROM pg_constraint k
                                       WHERE k.conindid = c.oid AND k.conrelid = member.oid
                                         AND k.contype IN ('p', 'u', 'x')),
                    'is_exclusion', i.indisexclusion IS TRUE,
                    'tablespace', (SELECT t.spcname FROM pg_tablespace t WHERE t.oid = c.reltablespace),
                    'file_path', pg_relation_filepath(c.oid),
                    'leftovers', leftovers)
                FROM (SELECT) one
                LEFT JOIN pg_class c ON c.oid = found_one LEFT JOIN pg_index i ON i.indexrelid = found_one);
        END LOOP;
        trees := trees || jsonb_build_object('members', tree);
    END LOOP;
    PERFORM set_config('pgdyno.reply', jsonb_build_object('located_indexes', trees)::text, true);
END $$;
