package connect

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgdyno/pgdyno/internal/hint"
)

var errPooler = hint.With(errors.New("a pooler, such as PgBouncer in transaction mode, shares its sessions between clients, so settings and locks would not hold"),
	"Connect to PostgreSQL's own port.")

// BackendPID asks the server, since behind a proxy conn.PID is a number of the proxy's own.
func BackendPID(ctx context.Context, conn *pgconn.PgConn) (uint32, error) {
	results, err := conn.Exec(ctx, "SELECT pg_catalog.pg_backend_pid()").ReadAll()
	if err != nil {
		return 0, err
	}
	pid, err := strconv.ParseUint(string(results[0].Rows[0][0]), 10, 32)
	return uint32(pid), err
}

// refuseSharedSession lets a proxy pass that gives each client a backend of its own.
func refuseSharedSession(ctx context.Context, conn *pgconn.PgConn, config *pgconn.Config) error {
	own, err := BackendPID(ctx, conn)
	if err != nil || own == conn.PID() {
		return err
	}
	second, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer second.Close(ctx)
	for range 3 {
		other, err := BackendPID(ctx, second)
		if err != nil {
			return err
		}
		again, err := BackendPID(ctx, conn)
		if err != nil {
			return err
		}
		if other == own || again != own {
			return errPooler
		}
	}
	return nil
}
