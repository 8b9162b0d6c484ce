//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// startPgBouncer returns a connection string that reaches the database through it.
func startPgBouncer(t *testing.T, db *pgtest.DB, mode string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			pgtest.Lacks(t, "pgbouncer")
		}
	}
	db.Exec(`ALTER ROLE postgres PASSWORD 'pooled'`)
	port := pgtest.FreePort(t)
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	pgtest.Must(t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\npooled = host=127.0.0.1 port=%d dbname=%s user=postgres password=pooled\n"+
		"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n", db.Server.Port(), db.Name, port, mode), 0o644))
	arguments := []string{config}
	if os.Geteuid() == 0 {
		arguments = append(arguments, "-u", "nobody")
	}
	bouncer := exec.CommandContext(t.Context(), program, arguments...)
	pgtest.Must(t, bouncer.Start())
	t.Cleanup(func() { _ = bouncer.Wait() }) // the context's end kills it

	conninfo := fmt.Sprintf("postgres://postgres@127.0.0.1:%d/pooled?sslmode=disable", port)
	pgtest.Await(t, "PgBouncer", func() bool {
		conn, err := pgx.Connect(t.Context(), conninfo)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return conninfo
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	target := pgtest.Start(t, pgtest.Default, nil).Database(t)
	c := cliOn(t, db)

	pooled := startPgBouncer(t, target, "transaction")
	for _, flag := range []string{"--target", "--db"} {
		pgtest.Contains(t, c.exits(exitFailed, with(small, "run", flag, pooled)...).stderr.String(), "PgBouncer in transaction mode", "PostgreSQL's own port")
	}
	db.Expect("0", `SELECT count(*) FROM pgdyno.sweeps`)

	report := c.run("run", "--target", startPgBouncer(t, target, "session"), "--rows", "50k", "--ordering", "random", "--rounds", "2", "--vary", "maintenance_work_mem=1MB,32MB")
	pgtest.Contains(t, strings.Join(strings.Fields(report), " "), "through a proxy or a pooler")
	db.Expect("1MB|t|2\n32MB|f|2", `SELECT candidate, spilled, n FROM pgdyno.results ORDER BY memory_kb`)
}

func TestAStandbyIsRefused(t *testing.T) {
	t.Parallel()
	standby := pgtest.Start(t, pgtest.Default, nil).Database(t)
	pgtest.Must(t, os.WriteFile(filepath.Join(standby.Server.DataDir(), "standby.signal"), nil, 0o666))
	pgtest.Must(t, os.Chmod(filepath.Join(standby.Server.DataDir(), "standby.signal"), 0o666))
	standby.Server.Restart(t, "fast")
	refusal := cliOn(t, pgtest.Store(t)).exits(exitUsage, "run", "--dry-run", "--target", standby.Conninfo())
	pgtest.Contains(t, refusal.stderr.String(), "is a standby", "--source")
}
