// Package pgtest starts real PostgreSQL servers for tests.
//
// Most tests use the binaries in PGDYNO_PG_BIN, or the newest installed. Tests of one version look
// in the list of folders PGDYNO_TEST_BINS and in the usual places. A test that lacks something is
// skipped, unless PGDYNO_TEST_STRICT is set.
package pgtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/localserver"
)

// Default stands for the version that most tests use.
const Default = 0

// Lacks skips the test, or fails it where nothing may be skipped.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("PGDYNO_TEST_STRICT") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Slow marks a test that takes many seconds. -short skips it.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test is slow")
	}
}

// Binaries finds a major version, or Default.
func Binaries(t testing.TB, major int) localserver.Binaries {
	t.Helper()
	dirs := append(filepath.SplitList(os.Getenv("PGDYNO_TEST_BINS")), localserver.UsualPlaces(t.Context())...)
	if chosen := os.Getenv("PGDYNO_PG_BIN"); chosen != "" && major == Default {
		dirs = []string{chosen}
	} else if chosen != "" {
		dirs = append(dirs, chosen)
	}
	binaries, found := localserver.Newest(t.Context(), dirs, major)
	if !found && major == Default {
		t.Fatal("the tests need PostgreSQL 14 or later: install it, or set PGDYNO_PG_BIN")
	} else if !found {
		Lacks(t, fmt.Sprint("PostgreSQL ", major, " in PGDYNO_TEST_BINS"))
	}
	return binaries
}

// Server is a running server, on a socket and on loopback.
type Server struct {
	*localserver.Server
	Binaries localserver.Binaries
}

// Settings go into a server's configuration.
type Settings = map[string]string

// NeedsDisk is a setting to turn on for cold builds, which fail on files in memory.
const NeedsDisk = "test.needs_disk"

// Start gives a test a server of its own, to crash or to configure.
func Start(t testing.TB, major int, settings Settings) *Server {
	t.Helper()
	server := start(t, major, settings)
	t.Cleanup(func() {
		if err := server.remove(); err != nil {
			t.Error(err)
		}
	})
	return server
}

func unstarted(t testing.TB, major int, settings Settings) *Server {
	t.Helper()
	binaries := Binaries(t, major)
	// Each new session would load PL/pgSQL, and each new server would write its WAL twice.
	all := Settings{"fsync": "off", "shared_preload_libraries": "plpgsql", "wal_init_zero": "off",
		"listen_addresses": "127.0.0.1", "port": strconv.Itoa(FreePort(t))}
	maps.Copy(all, settings)
	// Not t.TempDir, which the account that runs root's servers cannot enter.
	dir, err := os.MkdirTemp(placeFor(t, all), "pgdyno-test-")
	Must(t, err)
	return &Server{&localserver.Server{Dir: dir, BinDir: binaries.Dir, Settings: all, Say: func(string) {}}, binaries}
}

// placeFor is in memory if there is room, where databases are quicker to make and to drop. A benchmark, a
// server with fsync and one that NeedsDisk get a disk.
func placeFor(t testing.TB, settings Settings) string {
	const memory, room = "/dev/shm", 8 << 30
	usage, err := disk.Usage(memory)
	if _, isBenchmark := t.(*testing.B); isBenchmark || settings["fsync"] == "on" || settings[NeedsDisk] == "on" || err != nil || usage.Free < room {
		return os.TempDir()
	}
	return memory
}

func (s *Server) launch(t testing.TB) {
	t.Helper()
	if _, err := s.Start(context.Background()); err != nil {
		log, _ := os.ReadFile(s.LogFile())
		t.Fatalf("%v\n%s%v", err, log, s.remove())
	}
}

func (s *Server) remove() error {
	_, err := s.Stop(context.Background(), "immediate")
	return errors.Join(err, os.RemoveAll(s.Dir))
}

// Restart stops the server in one of pg_ctl's modes, and starts it again.
func (s *Server) Restart(t testing.TB, mode string) {
	t.Helper()
	_, err := s.Stop(t.Context(), mode)
	Must(t, err)
	_, err = s.Start(t.Context())
	Must(t, err)
}

// Log returns all that the server has logged.
func (s *Server) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(s.LogFile())
	Must(t, err)
	return string(log)
}

// FreePort returns a port on loopback that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	listener := listen(t)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	return listener
}

var shared = struct {
	sync.Mutex
	byMajor map[int]*Server
}{byMajor: map[int]*Server{}}

// Shared returns the package's server of a version. The package's TestMain must call Main.
func Shared(t testing.TB, major int) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.byMajor[major] == nil {
		// Autovacuum would start a process for each of hundreds of finished databases each minute.
		shared.byMajor[major] = start(t, major, Settings{"autovacuum_naptime": "20min"})
	}
	return shared.byMajor[major]
}

// Main runs a package's tests, and removes its shared servers.
func Main(m *testing.M) {
	connect.IgnoreAmbientServer()
	// Property tests draw the same cases every time, unless the command line gives another seed.
	if seed := flag.Lookup("rapid.seed"); seed != nil {
		_ = seed.Value.Set("1")
	}
	m.Run()
	for _, server := range slices.AppendSeq(slices.Collect(maps.Values(shared.byMajor)), maps.Values(seeds.byBinaries)) {
		if err := server.remove(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}
