package scratch

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Each dropped partition takes several locks, and the server has room for only some thousands.
const dropBatch = 200

// The deepest first. pg_partition_tree would lock them all.
const nextToDrop = `
WITH RECURSIVE tree AS (
    SELECT scratch::oid AS member, 0 AS level FROM to_regclass($1) scratch WHERE scratch IS NOT NULL
    UNION ALL
    SELECT inhrelid, level + 1
    FROM tree JOIN pg_inherits ON inhparent = member JOIN pg_class ON pg_class.oid = inhrelid
    WHERE relispartition)
SELECT ARRAY(SELECT member::regclass::text FROM tree ORDER BY level DESC LIMIT $2),
       (SELECT min(ev_class::regclass::text)
        FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
        WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = to_regclass($1))`

// Drop drops a table outside a twin, if it exists. It never uses CASCADE, so nothing goes that pgdyno did not make.
func (t Table) Drop(ctx context.Context, conn *pgx.Conn) error {
	if err := t.dropMembers(ctx, conn); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, "DROP TABLE IF EXISTS "+t.Held().String()+"; "+t.droppingImports())
	return err
}

// DroppingIndex is the statements that drop what the last trial on the table built.
func (t Table) DroppingIndex(mayBeConstraint bool) string {
	var statements []string
	if mayBeConstraint {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT IF EXISTS %s", t, t.Index(0)))
	}
	statements = append(statements, "DROP INDEX IF EXISTS "+t.qualifiedIndex(0))
	// A concurrent build that was cut off leaves the indexes of some partitions.
	if t.IsPartitioned() {
		for _, leaf := range t.Leaves {
			statements = append(statements, "DROP INDEX IF EXISTS "+t.qualifiedIndex(leaf.Position))
		}
	}
	return strings.Join(statements, "; ")
}

func (t Table) dropMembers(ctx context.Context, conn *pgx.Conn) error {
	for {
		var batch []string
		var view *string
		err := conn.QueryRow(ctx, nextToDrop, t.String(), dropBatch).Scan(&batch, &view)
		if err != nil || len(batch) == 0 {
			return err
		}
		if view != nil {
			// The server would say so only at the last batch, when the view's rows are gone.
			return &pgconn.PgError{Code: pgerrcode.DependentObjectsStillExist, Message: *view + " depends on it"}
		}
		if _, err := conn.Exec(ctx, "DROP TABLE "+strings.Join(batch, ", ")); err != nil {
			return err
		}
	}
}

const isSchemaUnused = `
SELECT EXISTS (
    SELECT FROM pg_namespace schema
    WHERE nspname = $1 AND pg_has_role(nspowner, 'USAGE') AND obj_description(oid, 'pg_namespace') = $2
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = schema.oid))`

// CleanUp drops the table unless it is to be kept, all that came with it, and the schema if that is then empty.
func (t Table) CleanUp(ctx context.Context, conn *pgx.Conn, keep bool) error {
	if _, err := conn.Exec(ctx, "DROP TABLE IF EXISTS "+t.canary()); err != nil || keep {
		return err
	}
	if err := t.Drop(ctx, conn); err != nil {
		return err
	}
	var isUnused bool
	if err := conn.QueryRow(ctx, isSchemaUnused, Schema, schemaComment).Scan(&isUnused); err != nil || !isUnused {
		return err
	}
	_, err := conn.Exec(ctx, "DROP SCHEMA "+Schema)
	return err
}
