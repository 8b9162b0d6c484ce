-- What a server says of one of its settings, as in pg_settings.
CREATE TYPE _pgdyno.setting_entry AS (
    name          text,
    type          text,
    unit          text,
    min           numeric,
    max           numeric,
    choices       text[],
    context       text,
    is_allowed    boolean, -- the role may SET it
    is_configured boolean,
    value         text);

-- A CREATE INDEX statement in its parts. clause is all that follows the table's name.
CREATE TYPE _pgdyno.index_statement AS (
    is_unique     boolean,
    is_concurrent boolean,
    index_name    text,
    is_only       boolean,
    table_name    text,
    clause        text);
