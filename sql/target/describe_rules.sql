-- In a twin: the columns and constraints of the table in pgdyno.relation that were changed after the transaction in
-- pgdyno.began, as a table_rules.

CREATE FUNCTION _pgdyno.describe_rules() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own   pg_catalog.oid := pg_catalog.current_setting('pgdyno.relation', true);
    began pg_catalog.xid := pg_catalog.current_setting('pgdyno.began', true);
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL DateStyle = ISO;
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        'columns', ARRAY(
            SELECT jsonb_build_object(
                'number', attnum, 'name', CASE WHEN NOT attisdropped THEN attname END,
                'type', format_type(atttypid, atttypmod),
                'is_required', attnotnull AND NOT EXISTS (
                    SELECT FROM pg_constraint
                    WHERE conrelid = own AND contype = 'n' AND conkey = ARRAY[attnum] AND NOT convalidated),
                'labels', (SELECT array_agg(enumlabel) FROM pg_enum WHERE enumtypid = atttypid),
                'generation', CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END,
                'value', CASE WHEN atthasmissing THEN (attmissingval::text::text[])[1] END,
                'is_constant', atthasmissing OR adbin IS NULL AND attidentity = '' AND typdefault IS NULL)
            FROM pg_attribute LEFT JOIN pg_type ON pg_type.oid = atttypid
            LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = own AND attnum > 0
              AND (age(pg_attribute.xmin) < age(began) OR attnum IN (
                  SELECT conkey[1] FROM pg_constraint
                  WHERE conrelid = own AND contype = 'n' AND age(xmin) < age(began)))
            ORDER BY attnum),
        'constraints', ARRAY(
            SELECT jsonb_build_object(
                'name', 'the constraint ' || quote_ident(conname), 'bare_name', conname,
                'definition', pg_get_constraintdef(oid),
                'columns', conkey, 'expression', pg_get_expr(conbin, conrelid),
                'parent_oid', nullif(confrelid, 0), 'parent_columns', confkey)
            FROM pg_constraint
            WHERE conrelid = own AND contype IN ('c', 'f') AND convalidated AND conparentid = 0
              AND age(xmin) < age(began)
            UNION ALL
            SELECT jsonb_build_object(
                'name', 'the index ' || quote_ident(relname), 'definition', pg_get_indexdef(indexrelid),
                'expression', pg_get_expr(indpred, own),
                'keys', ARRAY(SELECT pg_get_indexdef(indexrelid, number, false)
                              FROM generate_series(1, indnkeyatts) number),
                'columns', array_remove(indkey::int[], 0) || ARRAY(
                    SELECT refobjsubid FROM pg_depend
                    WHERE (classid, objid, refobjid) = (pg_class.tableoid, indexrelid, own) AND refobjsubid > 0))
            FROM pg_index JOIN pg_class ON oid = indexrelid
            WHERE indrelid = own AND indisunique AND NOT indisexclusion AND age(pg_index.xmin) < age(began)
            UNION ALL
            SELECT jsonb_build_object('name', 'the bounds of its partition', 'expression', bounds, 'columns', ARRAY(
                SELECT attnum FROM pg_attribute WHERE attrelid = own AND attnum > 0 AND strpos(bounds, attname) > 0))
            FROM pg_inherits, pg_get_partition_constraintdef(own) bounds
            WHERE inhrelid = own AND age(xmin) < age(began) AND bounds IS NOT NULL))::text, true);
END $$;
