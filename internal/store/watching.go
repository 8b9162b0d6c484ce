package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/target"
	"github.com/pgdyno/pgdyno/internal/watch"
)

// RealBuild is a row of pgdyno.real_builds.
type RealBuild struct {
	Subject                  string
	Seconds, ForecastSeconds *float64
	WaitedSeconds            float64
	IsValid                  *bool
}

const realBuildsQuery = `
	SELECT subject, seconds, forecast_seconds, waited_seconds, is_valid FROM pgdyno.real_builds WHERE sweep = $1 ORDER BY started_at`

// WatchPlan returns the statements of a sweep's script that take time, and the way to the server that has its tables.
func WatchPlan(ctx context.Context, conn *pgx.Conn, name string) (lines []watch.Line, server target.Address, err error) {
	if _, err := StatusOf(ctx, conn, name); err != nil {
		return nil, server, err
	}
	err = conn.QueryRow(ctx, `
		SELECT to_jsonb(ARRAY(SELECT line FROM _pgdyno.watched_lines(sweep) line)), to_jsonb(_pgdyno.address_of_rows(sweep))
		FROM _pgdyno.sweep_named($1) sweep`, name).Scan(&lines, &server)
	return lines, server, err
}

// SourceNamed returns the way to a server that pgdyno.targets has.
func SourceNamed(ctx context.Context, conn *pgx.Conn, name string) (server target.Address, err error) {
	err = conn.QueryRow(ctx, `SELECT name, token, conninfo FROM _pgdyno.target_named($1, 'source')`, name).
		Scan(&server.Name, &server.Token, &server.Conninfo)
	return server, err
}

// RecordRealBuild takes an empty name for a build that is no sweep's.
func RecordRealBuild(ctx context.Context, conn *pgx.Conn, sweep string, build watch.Outcome) error {
	_, err := conn.Exec(ctx, `SELECT _pgdyno.record_real_build($1, jsonb_populate_record(NULL::_pgdyno.watched_build, $2))`, sweep, build)
	return err
}
