-- On the real server, in a plan's check.sql: fails unless all that depends on a collation fits today's libraries.
-- pgdyno.reply has what find_collations has just found, and pgdyno.unrebuilt the indexes that make has not rebuilt.
--
-- No rebuild moves a row to its partition, tests a constraint or computes a stored column, so those tables are read.

CREATE FUNCTION _pgdyno.check_collated() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    user_path text := current_setting('pgdyno.request')::jsonb->>'search_path';
    unrebuilt regclass[] := current_setting('pgdyno.unrebuilt');
    counter   text := 'pg_temp.pgdyno_count()';
    rule      record;
    query     text;
    bad_rows  bigint;
    faults    text[] := '{}';
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF unrebuilt <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('indexes that depend on a collation, and that this plan has not rebuilt: %s',
                             cardinality(unrebuilt)),
            DETAIL = array_to_string(unrebuilt, E'\n'),
            HINT = 'To rebuild them one by one, run the same with: make unplanned';
    END IF;

    -- The planner would take the very rules for granted, and a policy would hide rows.
    SET LOCAL constraint_exclusion = off;
    SET LOCAL row_security = off;
    FOR rule IN
        WITH RECURSIVE collated AS (
            SELECT * FROM jsonb_to_recordset(current_setting('pgdyno.reply')::jsonb->'collation_uses')
                AS use (kind text, object_oid oid, has_unknown_code boolean)),
        -- Domains and ranges with such a rule, and the types that hold one.
        strict_types AS (
            SELECT contypid AS type_oid, has_unknown_code FROM collated JOIN pg_constraint ON oid = object_oid
            WHERE kind = 'check' AND contypid <> 0 AND (convalidated OR has_unknown_code)
            UNION
            SELECT object_oid, has_unknown_code FROM collated WHERE kind = 'range'
            UNION
            SELECT holder.*, has_unknown_code FROM strict_types, LATERAL (
                SELECT oid FROM pg_type WHERE type_oid IN (typelem, typbasetype)
                UNION ALL
                SELECT reltype FROM pg_attribute JOIN pg_class ON oid = attrelid
                WHERE atttypid = type_oid AND reltype <> 0
                UNION ALL
                SELECT rngmultitypid FROM pg_range WHERE rngtypid = type_oid) holder),
        rules (has_unknown_code, table_oid, fault, condition) AS (
            SELECT has_unknown_code, relid::oid, 'lie outside the bounds of their partition',
                   'NOT ' || pg_get_partition_constraintdef(relid)
            FROM collated, pg_partition_tree(object_oid) WHERE kind = 'partition key' AND isleaf
            UNION
            SELECT has_unknown_code, conrelid, format('fail the constraint %I', conname),
                   format('NOT (%s)', pg_get_expr(conbin, conrelid))
            FROM collated JOIN pg_constraint ON oid = object_oid WHERE kind = 'check' AND convalidated
            UNION
            SELECT has_unknown_code, adrelid, format('have an outdated value in the generated column %I', attname),
                   format('%I::text COLLATE "C" IS DISTINCT FROM (%s)::%s::text COLLATE "C"',
                          attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
            FROM collated JOIN pg_attrdef ON oid = object_oid
            JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE kind = 'generated column'
            UNION
            SELECT has_unknown_code, attrelid, format('have a value in %I that its type no longer takes', attname),
                   format('%1$I::text::%2$s::text COLLATE "C" <> %1$I::text COLLATE "C"',
                          attname, format_type(atttypid, atttypmod))
            FROM strict_types JOIN pg_attribute ON atttypid = type_oid)
        SELECT DISTINCT oid::regclass AS name, fault, condition,
               -- A forced policy would stop the owner, who need not stand in where no code of a user's runs.
               CASE WHEN NOT relforcerowsecurity OR bool_or(has_unknown_code) OVER (PARTITION BY oid)
                    THEN relowner::regrole END AS owner
        FROM rules JOIN pg_class ON oid = table_oid
        WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384 AND condition IS NOT NULL
        ORDER BY name, fault
    LOOP
        query := format('FROM ONLY %s WHERE %s', rule.name, rule.condition);
        BEGIN
            -- As in a REINDEX, a table's functions get its owner's rights, and not those of a superuser who checks.
            EXECUTE format('CREATE FUNCTION %s RETURNS bigint SECURITY DEFINER '
                           'SET search_path = pg_catalog, %s LANGUAGE sql AS %L',
                           counter, user_path, 'SELECT count(*) ' || query);
            IF rule.owner IS NOT NULL THEN
                EXECUTE format('ALTER FUNCTION %s OWNER TO %s', counter, rule.owner);
            END IF;
            EXECUTE 'SELECT ' || counter INTO bad_rows;
            -- Takes the function away, and frees the table.
            RAISE SQLSTATE 'DY000';
        EXCEPTION
            WHEN SQLSTATE 'DY000' THEN
                IF bad_rows > 0 THEN
                    faults := faults || format(E'Rows of %s that %s: %s. To find them:\n  SELECT * %s;',
                                               rule.name, rule.fault, bad_rows, query);
                END IF;
            WHEN check_violation OR data_exception THEN
                faults := faults || format('Rows of %s %s: %s.', rule.name, rule.fault, SQLERRM);
        END;
    END LOOP;
    IF faults <> '{}' THEN
        RAISE check_violation USING
            MESSAGE = 'some rows do not fit the collations as they are now',
            DETAIL = array_to_string(faults, E'\n'),
            HINT = 'To move a row, delete it from its partition and insert it into the table. '
                   'To compute a column anew, set one that it reads to itself. Otherwise change the row or the rule.';
    END IF;
END $$;
