-- What comes along with a copy, and the statements that make it on the target: see facts/imports.sql, and
-- find_imports.sql and make_imports.sql in target/.

-- All the SQL that will run on a table's copy.
CREATE FUNCTION _pgdyno.sql_on_copy(p_sweep _pgdyno.sweep, p_table _pgdyno.table_facts) RETURNS text
LANGUAGE sql AS $$
    SELECT concat_ws(' ',
        (SELECT string_agg(concat_ws(' ', (asked).clause, constraint_sql), ' ')
         FROM _pgdyno.asked_indexes(p_sweep, p_table)),
        (SELECT string_agg(concat_ws(' ', detail, quote_ident(column_name)), ' ')
         FROM _pgdyno.column_changes(p_sweep.id, (p_table.source).table_name)),
        (SELECT string_agg(DISTINCT partition_key, ' ') FROM unnest(p_table.relations)),
        array_to_string(p_sweep.queries, E'\n'))
$$;

CREATE FUNCTION _pgdyno.imports_question(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS text LANGUAGE sql AS $$
    SELECT _pgdyno.call_of('_pgdyno.find_imports', jsonb_build_object(
        'table', (p_table.source).table_name,
        'sql', sql,
        'columns', _pgdyno.names_in(sql),
        'search_path', concat_ws(', ', (p_facts.source).search_path, (
            SELECT string_agg(DISTINCT search_path, ', ') FROM _pgdyno.asked_indexes(p_sweep, p_table))),
        'needed_query', _pgdyno.body_of('_pgdyno.needed_objects'),
        'definition_query', _pgdyno.body_of('_pgdyno.definition_of_object')))
    FROM _pgdyno.sql_on_copy(p_sweep, p_table) sql
$$;

CREATE FUNCTION _pgdyno.with_extension_placed(p_import _pgdyno.import, p_target _pgdyno.server_facts)
RETURNS _pgdyno.import LANGUAGE plpgsql AS $$
DECLARE
    known _pgdyno.extension := (SELECT extension FROM unnest(p_target.extensions) extension
                                WHERE name = _pgdyno.unquoted(p_import.identity));
BEGIN
    IF known.name IS NULL THEN
        PERFORM _pgdyno.refuse(format('the index needs the extension %s, which the target lacks', p_import.identity),
            format('Install its package for PostgreSQL %s on the target''s machine, or name a --target that has it.',
                   (p_target.server).version_num / 10000));
    ELSIF known.schema_name IS NULL AND known.has_fixed_schema THEN
        PERFORM _pgdyno.refuse(
            format('the index needs the extension %s, which cannot go into a schema of pgdyno''s', p_import.identity),
            format('Run CREATE EXTENSION %s; on the target.', p_import.identity));
    END IF;
    p_import.copy_schema := coalesce(known.schema_name, 'pgdyno_extensions');
    p_import.copy_version := known.version;
    RETURN p_import;
END $$;

CREATE FUNCTION _pgdyno.new_import(p_kind text, p_schema text, p_name text, p_statement text) RETURNS _pgdyno.import
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    import _pgdyno.import;
BEGIN
    import.kind := p_kind;
    import.schema_name := p_schema;
    import.identity := CASE p_kind WHEN 'extension' THEN quote_ident(p_name) ELSE format('%I.%I', p_schema, p_name) END;
    import.names := CASE p_kind WHEN 'extension' THEN '{}' ELSE ARRAY[p_name] END;
    import.statement := p_statement;
    RETURN import;
END $$;

-- The enums that a migration creates for the copy's columns and, on a target of its own, the extensions.
CREATE FUNCTION _pgdyno.imports_from_migration(
    p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS SETOF _pgdyno.import LANGUAGE sql AS $$
    SELECT _pgdyno.new_import('extension', 'public', new_name, NULL)
    FROM _pgdyno.effect JOIN unnest((p_facts.target).extensions) known ON known.name = new_name
    WHERE sweep_id = p_sweep.id AND kind = 'extension' AND _pgdyno.has_own_source(p_sweep) AND NOT has_fixed_schema
    UNION ALL
    (SELECT DISTINCT ON (relation)
            _pgdyno.new_import('type', parts[1], parts[2], format('CREATE TYPE %s AS ENUM %s', relation, detail))
     FROM _pgdyno.effect, parse_ident(relation) parts
     WHERE sweep_id = p_sweep.id AND kind = 'enum'
       AND parts[2] = ANY ((SELECT _pgdyno.names_in(_pgdyno.sql_on_copy(p_sweep, p_table)))::text[])
     ORDER BY relation, position DESC)
$$;

-- All of a table's imports in their order, with the schemas that the target has settled.
CREATE FUNCTION _pgdyno.imports_for(p_sweep _pgdyno.sweep, p_facts _pgdyno.facts, p_table _pgdyno.table_facts)
RETURNS _pgdyno.import[] LANGUAGE plpgsql AS $$
DECLARE
    source  _pgdyno.server := (p_facts.source).server;
    wanted  _pgdyno.import[] := p_table.imports;
    import  _pgdyno.import;
    imports _pgdyno.import[] := '{}';
BEGIN
    IF source.collation_options <> ((p_facts.target).server).collation_options THEN
        import := _pgdyno.new_import('default collation', 'pgdyno', 'default',
                                     format('CREATE COLLATION pgdyno."default" (%s)', source.collation_options));
        import.version := source.collation_version;
        wanted := import || wanted;
    END IF;
    IF p_sweep.is_migration THEN
        wanted := wanted || ARRAY(SELECT made FROM _pgdyno.imports_from_migration(p_sweep, p_facts, p_table) made
                                  WHERE made.identity NOT IN (SELECT identity FROM unnest(wanted)));
    END IF;
    FOREACH import IN ARRAY coalesce(wanted, '{}') LOOP
        import.position := cardinality(imports) + 1;
        IF import.kind = 'extension' THEN
            import := _pgdyno.with_extension_placed(import, p_facts.target);
        ELSIF import.obstacle IS NOT NULL THEN
            import.copy_schema := import.schema_name;
        END IF;
        import.copy_version := coalesce(import.copy_version, p_table.collation_versions[import.position]);
        imports := imports || import;
    END LOOP;
    RETURN imports;
END $$;

-- A function's own search_path names the source's schemas. And from 17 on, one that has none finds only pg_catalog
-- while an index is built, so it needs one if it finds another import by the session's on an older source.
CREATE FUNCTION _pgdyno.function_for_copy(p_statement text, p_path text, p_needs_path boolean) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    head text := substring(p_statement FROM '^(.*?)\n(?:AS |RETURN |BEGIN ATOMIC)');
    body text := substr(p_statement, length(head) + 1);
BEGIN
    IF head ~ '\n SET search_path TO ' OR p_needs_path THEN
        head := regexp_replace(head, '\n SET search_path TO [^\n]*', '') || E'\n SET search_path TO ' || p_path;
    END IF;
    RETURN regexp_replace(head, '(\n [A-Z ]*)LEAKPROOF', '\1') || body;
END $$;

CREATE FUNCTION _pgdyno.import_to_make(p_copy _pgdyno.copy_plan, p_import _pgdyno.import) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    statement  text := _pgdyno.for_copy(p_import.statement, p_copy.imports, p_copy.prefix);
    stand_in   text;
    bare_names text[];
BEGIN
    IF p_import.kind = 'function' AND p_import.obstacle IS NULL THEN
        bare_names := ARRAY(SELECT _pgdyno.unquoted(part[1])
                            FROM regexp_matches(statement, '(?<![.\w"])("[^"]+"|\w+)', 'g') part);
        statement := _pgdyno.function_for_copy(
            statement, _pgdyno.path_for_copy(p_copy.sweep, (p_copy.sweep).search_path, p_copy.imports, p_copy.prefix),
            (p_copy.source).version_num < 170000 AND (p_copy.target).version_num >= 170000
            AND EXISTS (SELECT FROM unnest(p_copy.imports) WHERE names && bare_names));
    ELSIF p_import.kind = 'default collation' THEN
        -- It is refused only if an index sorts by it, which the probe shows.
        stand_in := format('CREATE COLLATION %1$s FROM "C"; COMMENT ON COLLATION %1$s IS ''A stand-in.''',
                           _pgdyno.default_collation_for(p_copy.imports, p_copy.prefix));
    END IF;
    RETURN jsonb_build_object(
        'label', format('the %s %s', p_import.kind, p_import.identity),
        'statement', statement, 'stand_in', stand_in, 'obstacle', p_import.obstacle,
        'way_out', CASE
            WHEN p_import.kind = 'collation'
                THEN 'Install that locale on the target''s machine, restart the target, and there run '
                     'SELECT pg_import_system_collations(''pg_catalog'');'
            WHEN p_import.obstacle IS NOT NULL
                THEN 'Create it on the target yourself, under that name, or rehearse on a clone without --source.'
            ELSE 'Use a target of the source''s version, or rehearse on a clone without --source.' END);
END $$;

CREATE FUNCTION _pgdyno.template_of(p_copy _pgdyno.copy_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT p_copy.prefix || '.pgdyno_template' WHERE _pgdyno.has_own_source(p_copy.sweep) $$;

-- An empty table with the columns of the copy. Filler is never compressed, so that it keeps its width.
CREATE FUNCTION _pgdyno.template_statement(p_copy _pgdyno.copy_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    WITH listed AS (
        SELECT own.position, quote_ident(own.name) AS name,
               CASE WHEN own.is_copied THEN concat_ws(' ',
                   _pgdyno.for_copy(own.type, p_copy.imports, p_copy.prefix),
                   CASE own.compression WHEN 'p' THEN 'COMPRESSION pglz' WHEN 'l' THEN 'COMPRESSION lz4' END,
                   'COLLATE ' || CASE own.collation_name
                       WHEN 'default' THEN _pgdyno.default_collation_for(p_copy.imports, p_copy.prefix)
                       ELSE _pgdyno.for_copy(own.collation_name, p_copy.imports, p_copy.prefix) END)
                   ELSE (_pgdyno.filler_for(own)).type END AS type,
               CASE WHEN own.length > 0 THEN NULL WHEN own.storage = 'p' THEN 'PLAIN'
                    WHEN own.storage = 'e' OR NOT own.is_copied THEN 'EXTERNAL'
                    WHEN own.storage = 'm' THEN 'MAIN' ELSE 'EXTENDED' END AS storage
        FROM unnest(p_copy.columns) own WHERE NOT own.is_virtual)
    SELECT concat(format('CREATE UNLOGGED TABLE %s (%s)', template,
                         string_agg(name || ' ' || type, ', ' ORDER BY position)),
                  string_agg(format('; ALTER TABLE %s ALTER %s SET STORAGE ', template, name) || storage, ''))
    FROM listed, _pgdyno.template_of(p_copy) template GROUP BY template
$$;

CREATE FUNCTION _pgdyno.guest_of(p_copy _pgdyno.copy_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _pgdyno.guest_for(p_copy.sweep, p_copy.target, p_copy.prefix) $$;

CREATE FUNCTION _pgdyno.as_guest(p_copy _pgdyno.copy_plan, p_statements text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN guest IS NULL THEN p_statements ELSE _pgdyno.call_of('_pgdyno.run_as_guest',
        jsonb_build_object('guest', guest, 'schema', p_copy.prefix, 'statements', p_statements)) END
    FROM _pgdyno.guest_of(p_copy) guest
$$;

-- The part that takes the runner's own rights.
CREATE FUNCTION _pgdyno.room_statements(p_copy _pgdyno.copy_plan) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.call_of('_pgdyno.make_room', jsonb_build_object(
        'guest', _pgdyno.guest_of(p_copy),
        'schemas', p_copy.prefix || ARRAY(SELECT DISTINCT copy_schema FROM _pgdyno.placed(p_copy.imports, p_copy.prefix)
                                          WHERE starts_with(copy_schema, p_copy.prefix)),
        'extensions', ARRAY(
            SELECT jsonb_build_object(
                'name', _pgdyno.unquoted(identity), 'schema', copy_schema, 'is_optional', names = '{}')
            FROM unnest(p_copy.imports) WHERE kind = 'extension' ORDER BY position)))
$$;

-- The part that is the guest's. NULL if there is nothing to make.
CREATE FUNCTION _pgdyno.import_statements(p_copy _pgdyno.copy_plan) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT _pgdyno.call_of('_pgdyno.make_imports', jsonb_build_object('imports',
        ARRAY(SELECT _pgdyno.import_to_make(p_copy, import) FROM unnest(p_copy.imports) import
              WHERE import.kind <> 'extension' ORDER BY import.position)
        || ARRAY(SELECT jsonb_build_object('label', 'its columns', 'statement', _pgdyno.template_statement(p_copy),
                                           'way_out', 'Use a target of the source''s version.')
                 WHERE _pgdyno.has_own_source(p_copy.sweep))))
    WHERE _pgdyno.has_own_source(p_copy.sweep) OR cardinality(p_copy.imports) > 0
$$;
