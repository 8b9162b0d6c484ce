package pgtest

import (
	"context"
	"os/exec"
	"sync"
	"testing"
)

// storeTemplate is a database with pgdyno installed, which every server has.
const storeTemplate = "store_template"

// A seed is a stopped server. Copying it takes a tenth of the time of initdb and an installation.
var seeds = struct {
	sync.Mutex
	byBinaries map[string]*Server
}{byBinaries: map[string]*Server{}}

func seedFor(t testing.TB, major int) *Server {
	t.Helper()
	seeds.Lock()
	defer seeds.Unlock()
	dir := Binaries(t, major).Dir
	if seeds.byBinaries[dir] == nil {
		seed := unstarted(t, major, nil)
		seed.launch(t)
		admin, store := seed.open(t, "postgres", "postgres"), seed.open(t, storeTemplate, "postgres")
		admin.Exec("CREATE DATABASE " + storeTemplate)
		store.Install()
		store.Close()
		admin.Exec("ALTER DATABASE " + storeTemplate + " ALLOW_CONNECTIONS false")
		admin.Close()
		_, err := seed.Stop(context.Background(), "fast")
		Must(t, err)
		seeds.byBinaries[dir] = seed
	}
	return seeds.byBinaries[dir]
}

func start(t testing.TB, major int, settings Settings) *Server {
	t.Helper()
	seed, server := seedFor(t, major), unstarted(t, major, settings)
	if out, err := exec.Command("cp", "-Rp", seed.DataDir(), server.DataDir()).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s%v", err, out, server.remove())
	}
	server.launch(t)
	return server
}
