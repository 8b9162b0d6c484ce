-- What a new index has in common with those that the table has today.

-- An old index that the sweep names is being replaced. What is said of the index that was asked for holds whichever
-- is picked.
CREATE FUNCTION _pgdyno.warn_of_overlap(p_sweep _pgdyno.sweep, p_definition _pgdyno.definition, p_is_built boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    subject text := (_pgdyno.get_subject(p_definition.subject_id)).name;
    new     text := coalesce(p_definition.label, 'the new index');
    named   text[] := _pgdyno.names_in(concat(p_sweep.index_name, CASE WHEN p_sweep.is_migration THEN p_sweep.ddl END));
    old     record;
BEGIN
    FOR old IN SELECT * FROM _pgdyno.overlaps_of(p_definition) WHERE _pgdyno.bare_name(name) <> ALL (named) LOOP
        IF old.covers THEN
            PERFORM _pgdyno.warn(p_sweep.id, subject, 'index_exists',
                CASE WHEN old.is_covered THEN format('%s is the same as %s.', old.name, new)
                     ELSE format('%s, which is %s, already covers %s.', old.name, substr(old.clause, 7), new) END,
                CASE WHEN old.is_covered THEN 'A second one takes disk and slows writes, and speeds up no query.'
                     WHEN p_sweep.queries IS NOT NULL THEN 'A narrower one seldom speeds up a query.'
                     ELSE 'A narrower one seldom speeds up a query. --query shows whether it does.' END,
                CASE WHEN NOT p_definition.is_asked THEN p_definition.id END)
            -- The warning already_built says so too.
            WHERE NOT p_is_built OR p_sweep.queries IS NOT NULL;
            RETURN;
        END IF;
    END LOOP;
    PERFORM _pgdyno.warn_of_definition(p_definition, 'index_needless',
        format('%s, which is %s, will be needless, since %s covers it.', name, substr(clause, 7), new),
        format(E'Once the new one is in use, you may drop the old:\nDROP INDEX %s%s;',
               CASE WHEN NOT source.is_partitioned THEN 'CONCURRENTLY ' END, _pgdyno.printable(name)))
    FROM _pgdyno.overlaps_of(p_definition),
         _pgdyno.get_source((_pgdyno.get_subject(p_definition.subject_id)).source_id) source
    WHERE NOT covers AND NOT is_constraint AND _pgdyno.bare_name(name) <> ALL (named);
END $$;
