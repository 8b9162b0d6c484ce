package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Target is a row of pgdyno.targets.
type Target struct {
	Name, Conninfo, Problem string
}

// Targets returns them by name.
func Targets(ctx context.Context, q Querier) ([]Target, error) {
	return collect[Target](ctx, q, `SELECT name, concat(conninfo) AS conninfo, concat(problem) AS problem FROM pgdyno.targets ORDER BY name`)
}

// IsClean reports whether the target has no scratch table that waits to be dropped.
func IsClean(ctx context.Context, conn *pgx.Conn, target string) (clean bool, err error) {
	err = conn.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM _pgdyno.target t, _pgdyno.garbage(t.id) WHERE t.name = $1)`, target).Scan(&clean)
	return clean, err
}
