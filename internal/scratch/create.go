package scratch

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// NoAutovacuum is the option of every leaf. Autovacuum would run during builds.
const NoAutovacuum = "autovacuum_enabled = off, toast.autovacuum_enabled = off"

// Only a schema with this comment is dropped.
const schemaComment = "Made by pgdyno, which drops it when it is empty."

// CreateSchema makes the scratch schema unless it exists.
func CreateSchema(ctx context.Context, conn *pgx.Conn) error {
	var exists bool
	if err := conn.QueryRow(ctx, `SELECT to_regnamespace($1) IS NOT NULL`, Schema).Scan(&exists); err != nil || exists {
		return err
	}
	_, err := conn.Exec(ctx,
		fmt.Sprintf("CREATE SCHEMA %[1]s; COMMENT ON SCHEMA %[1]s IS %s", Schema, quote.Literal(schemaComment)))
	return err
}

// Securing is the statement that closes a new table to all other roles, whatever the default privileges
// say, and hands it to its Owner. It belongs in the transaction that makes the table.
func (t Table) Securing() string {
	return quote.Do(fmt.Sprintf(`
DECLARE
    scratch   regclass := %s;
    new_owner text := nullif(%s, '');
    schema    regnamespace := %s;
    members   regclass[] := ARRAY(SELECT member FROM %s);`,
		t.literal(), quote.Literal(t.Owner), quote.Literal(Schema), tree("scratch")) + securingBody)
}

const securingBody = `
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', object.name,
                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT oid::regclass::text AS name, relowner AS owned_by, relacl AS acl
              FROM pg_class WHERE oid = ANY (members)
              UNION ALL
              SELECT 'SCHEMA ' || schema, nspowner, nspacl
              FROM pg_namespace WHERE oid = schema AND new_owner IS NOT NULL) object,
             aclexplode(object.acl)
        WHERE grantee NOT IN (object.owned_by, (SELECT oid FROM pg_roles WHERE rolname = current_user))
    LOOP
        EXECUTE statement;
    END LOOP;
    IF new_owner IS NOT NULL THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %s TO %I', schema, new_owner);
        FOREACH scratch IN ARRAY members LOOP
            EXECUTE format('ALTER TABLE %s OWNER TO %I', scratch, new_owner);
        END LOOP;
        EXECUTE format('REVOKE CREATE ON SCHEMA %s FROM %I', schema, new_owner);
    END IF;
END`

// EnablingTriggers is the statement that turns on those of a table in a twin, which were off while it was loaded.
func (t Table) EnablingTriggers() string {
	var statements []string
	for position := range t.Members {
		statements = append(statements, "ALTER TABLE "+t.Member(position)+" ENABLE TRIGGER USER")
	}
	return strings.Join(statements, "; ")
}

// RefusingPublications is the statement that fails if a publication has taken the table in, as an event
// trigger may have it do. A subscriber would stop at the first row. The error's SQLSTATE is DYP01 and
// its message is the publication's name.
func (t Table) RefusingPublications() string {
	return quote.Do(fmt.Sprintf(`
DECLARE
    publication text := (SELECT min(pubname::text) FROM pg_publication_tables
                         WHERE schemaname = %s AND starts_with(tablename, %s));
BEGIN
    IF publication IS NOT NULL THEN
        RAISE SQLSTATE 'DYP01' USING MESSAGE = publication;
    END IF;
END`, quote.Literal(Schema), quote.Literal(t.Name)))
}
