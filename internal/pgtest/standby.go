package pgtest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Standby starts a server that streams from this one, and returns the same database and role there.
func (db *DB) Standby(settings Settings) *DB {
	t := db.t
	t.Helper()
	primary := db.Server
	all := Settings{"primary_conninfo": fmt.Sprintf("host=%s port=%d user=postgres", primary.SocketDir(), primary.Port())}
	maps.Copy(all, settings)
	standby := unstarted(t, primary.Binaries.Major, all)
	standby.BinDir, standby.Binaries = primary.Binaries.Dir, primary.Binaries
	copyStopped(t, primary, standby)
	signal := filepath.Join(standby.DataDir(), "standby.signal")
	Must(t, os.WriteFile(signal, nil, 0o666))
	Must(t, os.Chmod(signal, 0o666))
	standby.launch(t)
	t.Cleanup(func() { Must(t, standby.remove()) })
	db.As("postgres").Await("streaming", `SELECT state FROM pg_stat_replication`)
	return standby.open(t, db.Name, db.User)
}

func copyStopped(t testing.TB, from, to *Server) {
	t.Helper()
	_, err := from.Stop(t.Context(), "fast")
	Must(t, err)
	Must(t, exec.Command("cp", "-Rp", from.DataDir(), to.DataDir()).Run())
	_, err = from.Start(t.Context())
	Must(t, err)
}
