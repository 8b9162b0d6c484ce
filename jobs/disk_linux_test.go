package jobs_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// onSmallDisk moves a new server to a disk of 400MB in memory. leave fills that until so many megabytes are free.
func onSmallDisk(t *testing.T) (server *pgtest.Server, leave func(megabytes int64)) {
	server = pgtest.Start(t, pgtest.Default, nil)
	_, err := server.Stop(t.Context(), "fast")
	pgtest.Must(t, err)
	data, aside := server.DataDir(), filepath.Join(server.Dir, "aside")
	pgtest.Must(t, os.Rename(data, aside))
	pgtest.Must(t, os.Mkdir(data, 0o700))
	if err := syscall.Mount("tmpfs", data, "tmpfs", 0, "size=400m"); err != nil {
		t.Skipf("this test needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() {
		_, err := server.Stop(context.Background(), "immediate")
		pgtest.Must(t, errors.Join(err, syscall.Unmount(data, syscall.MNT_DETACH)))
	})
	pgtest.Must(t, exec.Command("cp", "-Rp", aside+"/.", data).Run())
	server.Restart(t, "fast")

	return server, func(megabytes int64) {
		filler, err := os.Create(filepath.Join(data, "filler"))
		pgtest.Must(t, err)
		defer filler.Close()
		var stat syscall.Statfs_t
		pgtest.Must(t, syscall.Fstatfs(int(filler.Fd()), &stat))
		pgtest.Must(t, syscall.Fallocate(int(filler.Fd()), 0, 0, int64(stat.Bavail)*stat.Bsize-megabytes<<20))
	}
}

func TestATargetsDiskIsNeverFilled(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server, leave := onSmallDisk(t)
	store, admin := pgtest.Store(t), server.Database(t)
	store.Exec(`SELECT pgdyno.add_target('small', $1)`, admin.NewRole("CREATE").Conninfo())
	store.Exec("ALTER DATABASE " + store.Name + " SET pgdyno.piece_size = '4MB'")
	const onSmall, outcome = `target => 'small', ` + OneValue, `SELECT state, error, hint FROM pgdyno.sweeps`

	Sweep(t, store, onSmall+OneSubject+`rows => 10000000, `)
	pgtest.Contains(t, store.Text(outcome), "failed|the sweep needs about", "the target's disk has only", "Free some")
	store.Exec(`SELECT pgdyno.drop_sweep('s')`)

	// Something else takes the room that the plan counted on.
	Enqueue(store, onSmall+OneSubject+`rows => 1500000, `)
	PauseAfterTwoPieces(t, store)
	leave(70)
	Work(t, store)
	pgtest.Contains(t, store.Text(outcome), "failed|the target's disk is nearly full: the disk of "+server.DataDir(), "Free some")
	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	admin.ExpectTidy()
	if log := server.Log(t); strings.Contains(log, "No space left") {
		t.Errorf("the server ran out of room:\n%s", log)
	}

	leave(150)
	gate := pgtest.NewGate(admin, "true")
	Enqueue(store, onSmall+Gated)
	StartRunner(t, store)
	gate.AwaitBuild("")
	_, err := server.Stop(t.Context(), "immediate")
	pgtest.Must(t, err)
	leave(0)
	store.Await("Its disk is full", `SELECT substring(waiting_for FROM 'Its disk is full') FROM pgdyno.sweeps`)
}
