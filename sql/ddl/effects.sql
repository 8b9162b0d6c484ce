-- What a statement does, as far as a rehearsal must know: an effect for each relation that it builds on, changes
-- or locks. name is that relation, unless this says otherwise.
--
--   index           CREATE INDEX. new_name is the index's, and detail the whole statement
--   constraint      a primary key, or a unique or exclusion constraint. detail follows ADD CONSTRAINT new_name
--   reindex         of the index "name"
--   reindex_table
--   reindex_schema  of the schema "name", or with none of the database
--   hidden_build    code that may build an index
--   hidden_rows     code that may add rows to any table
--   builder         creates the routine new_name, whose body builds an index
--   add_column      detail is what the copy's column gets after its name
--   rename_column, drop_column, create_table, drop_table
--   rename_table    to new_name, or into the schema "detail"
--   rows            changes a table's rows, or their type. detail is 'attach' for a new partition
--   enum            creates the type "name", with the labels "detail"
--   extension       creates the extension new_name
--   setting         sets new_name to detail; NULL resets it
--   code            runs what pgdyno cannot see into
--   lock            anything else. detail is 'partition' where the table gains one, 'detach' where it loses one,
--                   'inherit' where it gains a parent, 'trigger' for a new trigger or rule, 'insert' for given rows

CREATE FUNCTION _pgdyno.effect_of(
    p_kind text, p_word text, p_blocks text DEFAULT 'nothing', p_may_scan boolean DEFAULT false,
    p_is_conditional boolean DEFAULT false, p_new_name text DEFAULT NULL, p_detail text DEFAULT NULL)
RETURNS _pgdyno.effect LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    effect _pgdyno.effect;
BEGIN
    PERFORM _pgdyno.name_parts(p_word);
    effect.kind := p_kind;
    effect.name := _pgdyno.as_sql(p_word);
    effect.blocks := p_blocks;
    effect.may_scan := p_may_scan;
    effect.is_conditional := p_is_conditional;
    effect.new_name := p_new_name;
    effect.detail := _pgdyno.as_sql(p_detail);
    effect.is_concurrent := false;
    effect.is_only := false;
    effect.keeps_form := false;
    effect.is_light := false;
    RETURN effect;
END $$;

CREATE FUNCTION _pgdyno.is_build(p_kind text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_kind IN ('index', 'constraint', 'reindex', 'reindex_table', 'reindex_schema', 'hidden_build')
$$;

-- One effect for each name of a list, such as that of DROP TABLE.
CREATE FUNCTION _pgdyno.effects_on_each(p_kind text, p_list text, p_blocks text, p_may_scan boolean DEFAULT false)
RETURNS SETOF _pgdyno.effect LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.effect_of(p_kind, _pgdyno.first_word(_pgdyno.past(item, 'if exists', 'only')), p_blocks, p_may_scan,
                             _pgdyno.begins(p_list, 'if exists'))
    FROM unnest(string_to_array(p_list, ' , ')) item
$$;

-- A foreign key locks the table that it points to.
CREATE FUNCTION _pgdyno.referenced_tables(p_outline text) RETURNS SETOF _pgdyno.effect
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.effect_of('lock', found[1], 'writes')
    FROM regexp_matches(regexp_replace(p_outline, '''[^'']*''', '', 'g'),
                        '[ \x01]references[ \x01]*((?:(?:"[^"]+"|(?<=[ \x01.])\w+)\.?)+)', 'gi') found
$$;

CREATE FUNCTION _pgdyno.index_effect(p_outline text) RETURNS _pgdyno.effect
LANGUAGE plpgsql AS $$
DECLARE
    parts  _pgdyno.index_statement := _pgdyno.read_ddl(_pgdyno.as_sql(p_outline));
    effect _pgdyno.effect := _pgdyno.effect_of(
        'index', parts.table_name, CASE WHEN parts.is_concurrent THEN 'nothing' ELSE 'writes' END,
        p_is_conditional => _pgdyno.has_phrase(p_outline, 'if not exists'),
        p_new_name => parts.index_name::name, p_detail => p_outline);
BEGIN
    effect.is_concurrent := parts.is_concurrent;
    effect.is_only := parts.is_only;
    RETURN effect;
END $$;

-- REINDEX [(options)] INDEX | TABLE | SCHEMA | DATABASE | SYSTEM [CONCURRENTLY] [name]
CREATE FUNCTION _pgdyno.reindex_effect(p_rest text) RETURNS _pgdyno.effect
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    options       text := CASE WHEN p_rest LIKE '(%' THEN _pgdyno.first_word(p_rest) END;
    rest          text := CASE WHEN options IS NULL THEN p_rest ELSE _pgdyno.after_first_word(p_rest) END;
    scope         text := lower(_pgdyno.first_word(rest));
    named         text := _pgdyno.past(rest, scope, 'concurrently');
    is_concurrent boolean := _pgdyno.has_phrase(rest, 'concurrently')
                          OR _pgdyno.as_sql(options) ~* 'concurrently(?! (false|off|0))';
    effect        _pgdyno.effect;
BEGIN
    IF scope NOT IN ('index', 'table', 'schema', 'database', 'system') THEN
        RAISE syntax_error USING MESSAGE = 'REINDEX must say INDEX, TABLE, SCHEMA or DATABASE';
    END IF;
    effect := _pgdyno.effect_of(
        CASE scope WHEN 'index' THEN 'reindex' WHEN 'table' THEN 'reindex_table' WHEN 'system' THEN 'hidden_build'
                   ELSE 'reindex_schema' END,
        CASE WHEN scope IN ('index', 'table', 'schema') THEN named END,
        CASE WHEN is_concurrent THEN 'nothing' ELSE 'reads and writes' END);
    effect.is_concurrent := is_concurrent IS TRUE;
    RETURN effect;
END $$;

-- p_rest follows CREATE TABLE or CREATE MATERIALIZED VIEW.
CREATE FUNCTION _pgdyno.new_table_effects(p_rest text) RETURNS SETOF _pgdyno.effect
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    rest   text := _pgdyno.past(p_rest, 'if not exists');
    name   text := _pgdyno.first_word(rest);
    parent text := _pgdyno.word_after(rest, 'partition of');
BEGIN
    RETURN NEXT _pgdyno.effect_of('create_table', name, p_is_conditional => rest <> p_rest);
    IF _pgdyno.has_phrase(rest, 'as') AND NOT _pgdyno.has_phrase(rest, 'with no data') THEN
        RETURN NEXT _pgdyno.effect_of('rows', name, p_may_scan => true);
        RETURN NEXT _pgdyno.effect_of('lock', NULL, p_may_scan => true);
    ELSIF parent IS NOT NULL THEN
        RETURN NEXT _pgdyno.effect_of('lock', parent, 'reads and writes', p_detail => 'partition');
    END IF;
    RETURN QUERY SELECT * FROM _pgdyno.referenced_tables(rest);
END $$;

CREATE FUNCTION _pgdyno.object_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{access,aggregate,cast,collation,conversion,database,default,domain,event,extension,foreign,function,group,
             index,language,large,materialized,operator,owned,policy,procedural,procedure,publication,role,routine,
             rule,schema,sequence,server,statistics,subscription,system,table,tablespace,text,transform,trigger,
             trusted,type,user,view}'::text[]
$$;

-- The kind of object that a CREATE, an ALTER or a DROP is about.
CREATE FUNCTION _pgdyno.object_kind(p_rest text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    kind text := lower(_pgdyno.first_word(p_rest));
BEGIN
    IF kind <> ALL (_pgdyno.object_kinds()) THEN
        RAISE syntax_error USING MESSAGE = format('PostgreSQL has no kind of object "%s"', left(kind, 40));
    END IF;
    RETURN kind;
END $$;

-- Code is judged by the words in it.
CREATE FUNCTION _pgdyno.may_build(p_code text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_code ~* '\m(create\s+(unique\s+)?index|reindex)\M'
        OR p_code ~* '\madd\M[^;]*\m(primary\s+key|unique|exclude)\M(?!\s+using\s+index)'
$$;

CREATE FUNCTION _pgdyno.create_effects(p_outline text) RETURNS SETOF _pgdyno.effect
LANGUAGE plpgsql AS $$
DECLARE
    object text := _pgdyno.past(p_outline, 'create', 'or replace', 'unique', 'global', 'local', 'temporary', 'temp',
                                'unlogged', 'recursive', 'constraint');
    kind   text := _pgdyno.object_kind(object);
    rest   text := _pgdyno.after_first_word(object);
BEGIN
    IF kind = 'index' THEN
        RETURN NEXT _pgdyno.index_effect(p_outline);
    ELSIF kind IN ('table', 'materialized') THEN
        RETURN QUERY SELECT * FROM _pgdyno.new_table_effects(_pgdyno.past(object, 'table', 'materialized view'));
    ELSIF kind = 'trigger' THEN
        RETURN NEXT _pgdyno.effect_of('lock', _pgdyno.word_after(rest, 'on'), 'writes', p_detail => 'trigger');
    ELSIF kind IN ('policy', 'rule') THEN
        RETURN NEXT _pgdyno.effect_of(
            'lock', _pgdyno.word_after(rest, CASE kind WHEN 'rule' THEN 'to' ELSE 'on' END), 'reads and writes',
            p_detail => CASE kind WHEN 'rule' THEN 'trigger' END);
    ELSIF kind = 'view' AND _pgdyno.begins(p_outline, 'create or replace') THEN
        RETURN NEXT _pgdyno.effect_of('lock', _pgdyno.first_word(rest), 'reads and writes', p_is_conditional => true);
    ELSIF kind = 'type' AND _pgdyno.has_phrase(rest, 'as enum') THEN
        RETURN NEXT _pgdyno.effect_of('enum', _pgdyno.first_word(rest), p_detail => _pgdyno.word_after(rest, 'enum'));
    ELSIF kind IN ('function', 'procedure') AND _pgdyno.may_build(_pgdyno.as_sql(rest)) THEN
        RETURN NEXT _pgdyno.effect_of('builder', NULL, p_new_name => _pgdyno.bare_name(_pgdyno.first_word(rest)));
    ELSIF kind IN ('database', 'subscription') THEN
        RETURN NEXT _pgdyno.effect_of('lock', NULL, p_may_scan => true);
    ELSIF kind = 'extension' THEN
        RETURN NEXT _pgdyno.effect_of('extension', NULL,
            p_new_name => _pgdyno.bare_name(_pgdyno.first_word(_pgdyno.past(rest, 'if not exists'))));
    END IF;
END $$;

CREATE FUNCTION _pgdyno.drop_effects(p_object text) RETURNS SETOF _pgdyno.effect
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    kind text := _pgdyno.object_kind(p_object);
    rest text := _pgdyno.past(p_object, kind, 'view', 'concurrently');
BEGIN
    IF kind IN ('table', 'materialized') THEN
        RETURN QUERY SELECT * FROM _pgdyno.effects_on_each('drop_table', rest, 'reads and writes');
    ELSIF kind IN ('index', 'view') AND NOT _pgdyno.begins(p_object, 'index concurrently') THEN
        RETURN QUERY SELECT * FROM _pgdyno.effects_on_each('lock', rest, 'reads and writes');
    ELSIF kind IN ('trigger', 'policy', 'rule') THEN
        RETURN NEXT _pgdyno.effect_of('lock', _pgdyno.word_after(rest, 'on'), 'reads and writes',
                                      p_is_conditional => _pgdyno.begins(rest, 'if exists'));
    ELSIF _pgdyno.has_phrase(rest, 'cascade') THEN
        RETURN NEXT _pgdyno.effect_of('lock', NULL, 'reads and writes');
    END IF;
END $$;

CREATE FUNCTION _pgdyno.code_effects(p_sql text) RETURNS SETOF _pgdyno.effect
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    builds boolean := _pgdyno.may_build(p_sql);
    locks  boolean := p_sql ~* '\m((alter|drop)\s+table|drop\s+(index|trigger)|truncate|lock\s+table|reindex)\M';
    blocks text := CASE WHEN locks THEN 'reads and writes' WHEN builds THEN 'writes' ELSE 'nothing' END;
BEGIN
    RETURN NEXT _pgdyno.effect_of('code', NULL, blocks, true);
    IF builds THEN
        RETURN NEXT _pgdyno.effect_of('hidden_build', NULL, blocks);
    END IF;
    IF p_sql ~* '\m((insert|merge)\s+into|copy|call)\M' THEN
        RETURN NEXT _pgdyno.effect_of('hidden_rows', NULL);
    END IF;
END $$;

CREATE FUNCTION _pgdyno.lock_effects(p_rest text) RETURNS SETOF _pgdyno.effect
LANGUAGE sql IMMUTABLE AS $$
    SELECT _pgdyno.effects_on_each('lock', p_rest, CASE
        WHEN NOT _pgdyno.has_phrase(p_rest, 'mode') OR _pgdyno.has_phrase(p_rest, 'in access exclusive')
            THEN 'reads and writes'
        WHEN p_rest ~* ' in (share|share row exclusive|exclusive) mode' THEN 'writes'
        ELSE 'nothing' END)
$$;

-- Whether some SQL reads no table: it has no query, and calls only what PostgreSQL itself has for single values.
CREATE FUNCTION _pgdyno.is_self_contained(p_sql text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT code !~* '\m(select|table|from|using)\M'
       AND _pgdyno.is_harmless_default(regexp_replace(code, '\m(values|conflict|row|in|and|or|not|where|set|any'
           '|(pg_catalog\.)?(nextval|setval|pg_get_serial_sequence)|([\w.]+\.)?uuid_generate_v4)\s*\(', ',(', 'gi'))
    FROM regexp_replace(_pgdyno.as_sql(p_sql), '''[^'']*''', '', 'g') code
$$;

-- It raises invalid_name or syntax_error for what it cannot read.
CREATE FUNCTION _pgdyno.effects_of(p_outline text) RETURNS SETOF _pgdyno.effect
LANGUAGE plpgsql AS $$
DECLARE
    harmless constant text[] := '{abort,begin,checkpoint,close,comment,commit,deallocate,discard,end,grant,import,
                                  listen,load,notify,prepare,reassign,release,revoke,rollback,savepoint,security,
                                  show,start,unlisten}';
    running  constant text[] := '{call,copy,declare,do,execute,explain,fetch,move,select,table,values,with}';
    command text := lower(_pgdyno.first_word(p_outline));
    rest    text := _pgdyno.after_first_word(p_outline);
    head    text := _pgdyno.as_sql(left(p_outline, 2000));
BEGIN
    CASE
    WHEN command = 'create' THEN
        RETURN QUERY SELECT * FROM _pgdyno.create_effects(p_outline);
    WHEN command = 'alter' THEN
        RETURN QUERY SELECT * FROM _pgdyno.alter_effects(rest);
    WHEN command = 'drop' THEN
        RETURN QUERY SELECT * FROM _pgdyno.drop_effects(rest);
    WHEN command = 'reindex' THEN
        RETURN NEXT _pgdyno.reindex_effect(rest);
    WHEN command IN ('set', 'reset') OR command = 'select' AND EXISTS (SELECT FROM _pgdyno.setting_effect(head)) THEN
        RETURN QUERY SELECT * FROM _pgdyno.setting_effect(head);
    WHEN command IN ('insert', 'copy') AND rest NOT LIKE '(%' THEN
        -- What stands in the file itself is too little to count, unless a trigger takes it up.
        RETURN QUERY
        SELECT effect.*
        FROM (SELECT _pgdyno.has_phrase(rest, 'from stdin') OR _pgdyno.has_phrase(rest, 'values')
                     AND _pgdyno.is_self_contained(regexp_replace(rest, '^into [^ ]+( as [^ ]+)?( \([^ ]*)?', '', 'i'))
                     AS is_given OFFSET 0) given,
             _pgdyno.effect_of(CASE WHEN is_given THEN 'lock' ELSE 'rows' END,
                               _pgdyno.first_word(_pgdyno.past(rest, 'into')),
                               p_may_scan => true, p_detail => CASE WHEN is_given THEN 'insert' END) effect;
    WHEN command IN ('update', 'delete', 'merge') THEN
        RETURN NEXT _pgdyno.effect_of(
            'rows', _pgdyno.first_word(_pgdyno.past(rest, 'from', 'into', 'only')), 'writes', p_may_scan => true);
    WHEN command = 'truncate' THEN
        RETURN QUERY SELECT * FROM _pgdyno.effects_on_each('rows', _pgdyno.past(rest, 'table'), 'reads and writes');
    WHEN command = 'lock' THEN
        RETURN QUERY SELECT * FROM _pgdyno.lock_effects(_pgdyno.past(rest, 'table'));
    WHEN command = 'refresh' THEN
        RETURN NEXT _pgdyno.effect_of(
            'rows', _pgdyno.first_word(_pgdyno.past(rest, 'materialized view', 'concurrently')),
            CASE WHEN _pgdyno.has_phrase(rest, 'concurrently') THEN 'nothing' ELSE 'reads and writes' END, true);
    WHEN command IN ('cluster', 'vacuum', 'analyze', 'analyse') THEN
        RETURN NEXT _pgdyno.effect_of('lock', NULL,
            CASE WHEN command = 'cluster' OR command = 'vacuum' AND rest ~* '\mfull\M' THEN 'reads and writes'
                 ELSE 'nothing' END, command IN ('cluster', 'vacuum'));
    WHEN command = 'select' AND _pgdyno.has_phrase(rest, 'into') THEN
        RETURN QUERY SELECT * FROM _pgdyno.new_table_effects(_pgdyno.first_word(_pgdyno.past(
            substr(rest, strpos(lower(rest COLLATE "C"), ' into ') + 6), 'temporary', 'temp', 'unlogged', 'table'))
            || ' as');
    WHEN command = 'select' AND left(rest, 30) ~* '^(pg_catalog\.)?setval ' AND _pgdyno.is_self_contained(rest) THEN
        NULL;
    WHEN command = ANY (running) OR command LIKE '(%' THEN
        RETURN QUERY SELECT * FROM _pgdyno.code_effects(_pgdyno.as_sql(p_outline));
    WHEN command LIKE '--%' THEN
        -- A step in Python.
        RETURN QUERY SELECT * FROM _pgdyno.code_effects('copy');
    WHEN command LIKE '\\%' THEN
        RETURN QUERY SELECT * FROM _pgdyno.code_effects('copy')
        WHERE command !~ '^\\((un)?(restrict|set)|q?echo|warn|pset|timing|encoding|if|elif|else|endif)\M'
           OR command ~ '`|.\\';
        RETURN QUERY SELECT * FROM _pgdyno.effect_of('hidden_build', NULL) WHERE command ~ '^\\(i|ir|include\w*)\x01';
    WHEN command = ANY (harmless) THEN
        NULL;
    ELSE
        RAISE syntax_error USING
            MESSAGE = format('no statement of SQL begins with "%s"', left(_pgdyno.as_sql(command), 40));
    END CASE;
END $$;
