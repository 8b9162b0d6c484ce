-- The limits as a user gives them.

-- 'time=10m,disk=50GB,blocking=5s' in seconds and bytes.
CREATE FUNCTION _pgdyno.read_limits(p_text text) RETURNS TABLE (measure text, given text, amount float8)
LANGUAGE plpgsql AS $$
DECLARE
    advice constant text := 'Write it like time=10m,disk=50GB,blocking=5s, with any of the three.';
    item   text;
    seen   text[] := '{}';
BEGIN
    FOREACH item IN ARRAY regexp_split_to_array(btrim(coalesce(p_text, ''), E', \t\r\n'), '\s*,\s*') LOOP
        measure := lower(btrim(split_part(item, '=', 1)));
        given := btrim(substring(item FROM '=(.*)'));
        IF measure NOT IN ('time', 'disk', 'blocking') OR given IS NULL THEN
            PERFORM _pgdyno.refuse(format('fail_over has "%s", which is no limit', item), advice);
        ELSIF measure = ANY (seen) THEN
            PERFORM _pgdyno.refuse(format('fail_over has %s twice', measure), advice);
        ELSIF given ~ '^[\d.]*[1-9][\d.]*$' THEN
            PERFORM _pgdyno.refuse(format('fail_over has %s with no unit', item), advice);
        END IF;
        seen := seen || measure;
        amount := CASE measure WHEN 'disk' THEN _pgdyno.read_quantity(given, 'B')
                               ELSE extract(epoch FROM _pgdyno.read_interval('the limit on ' || measure, given)) END;
        IF (amount >= 0) IS NOT TRUE THEN
            PERFORM _pgdyno.refuse(format('the limit on %s is "%s", which cannot be one', measure, given), advice);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
