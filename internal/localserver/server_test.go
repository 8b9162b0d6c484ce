//go:build unix

package localserver_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/localserver"
	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func newServer(t *testing.T, folder string, places ...string) *localserver.Server {
	t.Helper()
	top, err := os.MkdirTemp("", "pgdyno-test-")
	pgtest.Must(t, err)
	pgtest.Must(t, os.Chmod(top, 0o755))
	server := &localserver.Server{
		Dir: filepath.Join(top, folder), Say: func(string) {}, Settings: map[string]string{"fsync": "off"},
		Places: func(context.Context) []string { return places },
		// No test may reach beyond this machine.
		Mirror: fmt.Sprint("http://127.0.0.1:", pgtest.FreePort(t)),
	}
	t.Cleanup(func() {
		_, err := server.Stop(context.Background(), "immediate")
		pgtest.Must(t, err)
		pgtest.Must(t, os.RemoveAll(server.SocketDir()))
		pgtest.Must(t, os.RemoveAll(top))
	})
	return server
}

func startError(t *testing.T, server *localserver.Server) string {
	t.Helper()
	_, err := server.Start(t.Context())
	if err == nil {
		t.Fatal("it started")
	}
	message, advice := hint.Split(err)
	return message + "\n" + advice
}

func TestSeveralStartAtOnceInAnyFolder(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"it's a folder", strings.Repeat("long,", 30)} {
		server := newServer(t, folder, "/nowhere", pgtest.Binaries(t, pgtest.Default).Dir)
		var starts sync.WaitGroup
		for range 3 {
			starts.Go(func() {
				if _, err := server.Start(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		starts.Wait()
		for _, private := range []string{server.SocketDir(), server.DataDir()} {
			if info, err := os.Stat(private); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("%s is not private: %v", private, err)
			}
		}
	}
}

func TestDataKeepsToItsVersion(t *testing.T) {
	t.Parallel()
	old, newest := pgtest.Binaries(t, 14), pgtest.Binaries(t, 18)
	if found, _ := localserver.Newest(t.Context(), []string{old.Dir, newest.Dir, old.Dir}, 0); found != newest {
		t.Errorf("the newest is %v", found)
	}
	server := newServer(t, "data", newest.Dir)
	server.BinDir = old.Dir
	_, err := server.Start(t.Context())
	pgtest.Must(t, err)

	server.BinDir = newest.Dir
	pgtest.Contains(t, startError(t, server), "is PostgreSQL 18", "is 14", "PGDYNO_DIR")
	_, err = server.Stop(t.Context(), "immediate")
	pgtest.Must(t, err)
	server.BinDir = ""
	if used, err := server.Start(t.Context()); err != nil || used != old {
		t.Errorf("started again with %v: %v", used, err)
	}
}

func TestBinariesThatAreNotThere(t *testing.T) {
	t.Parallel()
	server := newServer(t, "data")
	server.BinDir = "/nowhere"
	pgtest.Contains(t, startError(t, server), "/nowhere has no initdb", "PGDYNO_PG_BIN")
}

func TestFetchedBinariesMustMatchTheirChecksum(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "not PostgreSQL")
	}))
	defer mirror.Close()
	said := ""
	server := newServer(t, "data")
	server.Mirror, server.Say = mirror.URL, func(words string) { said += words }

	pgtest.Contains(t, startError(t, server), "cannot fetch PostgreSQL", "SHA-256 mismatch", "install postgresql", "--db")
	pgtest.Contains(t, said, "Fetching PostgreSQL 18", "checksum")
	if requests.Load() != 1 {
		t.Errorf("%d requests", requests.Load())
	}
}

func TestRootIsToldWhichFolderIsInTheWay(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		pgtest.Lacks(t, "root")
	}
	server := newServer(t, "closed/data", pgtest.Binaries(t, pgtest.Default).Dir)
	pgtest.Must(t, os.Mkdir(filepath.Dir(server.Dir), 0o700))
	pgtest.Contains(t, startError(t, server), "cannot enter "+filepath.Dir(server.Dir)+" ", "PGDYNO_DIR")
}
