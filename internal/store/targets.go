package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// Target is a row of pgdyno.targets.
type Target struct {
	Name, Conninfo, Problem string
	Leftovers               []string
}

// Targets returns them by name.
func Targets(ctx context.Context, q Querier) ([]Target, error) {
	return collect[Target](ctx, q, `SELECT name, concat(conninfo) AS conninfo, concat(problem) AS problem, leftovers FROM pgdyno.targets ORDER BY name`)
}

// Cleanup is where the dropping of a sweep's scratch tables stands.
type Cleanup struct {
	// Pending is set while a table on the sweep's target waits to be dropped.
	Pending bool
	// Leftover names the sweep's tables that could not be dropped, and says why.
	Leftover, Hint string
}

// Err is nil unless a table could not be dropped.
func (c Cleanup) Err() error {
	if c.Leftover == "" {
		return nil
	}
	return hint.With(errors.New(c.Leftover), c.Hint)
}

// CleanupOf returns it for one sweep.
func CleanupOf(ctx context.Context, conn *pgx.Conn, name string) (c Cleanup, err error) {
	err = conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM _pgdyno.garbage(s.target_id)), concat(l.message), concat(l.hint)
		FROM _pgdyno.sweep_named($1) s,
		     LATERAL (SELECT string_agg(message, '; ') AS message, min(hint) AS hint FROM _pgdyno.leftovers() WHERE sweep_id = s.id) l`,
		name).Scan(&c.Pending, &c.Leftover, &c.Hint)
	return c, err
}
