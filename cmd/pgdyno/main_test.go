package main

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// The test binary doubles as pgdyno, so that tests can signal and kill real processes.
const beMain = "PGDYNO_TEST_BE_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(beMain) != "" {
		main()
	}
	pgtest.Main(m)
}

// process is one run of pgdyno.
type process struct {
	*exec.Cmd
	stdout, stderr syncBuffer
	wait           func() int
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// cli runs pgdyno with some environment.
type cli struct {
	t   testing.TB
	env []string
	// binary is another pgdyno than this one.
	binary string
}

func cliOn(t testing.TB, db *pgtest.DB) cli {
	return cli{t: t, env: []string{"PGDYNO_DB=" + db.Conninfo()}}
}

// self is this test, which is pgdyno in a cli's environment.
func self(t testing.TB) string {
	t.Helper()
	path, err := os.Executable()
	pgtest.Must(t, err)
	return path
}

func (c cli) start(arguments ...string) *process {
	c.t.Helper()
	p := &process{Cmd: exec.Command(cmp.Or(c.binary, self(c.t)), arguments...)}
	p.Env = append(append(os.Environ(), beMain+"=1", "PGDYNO_DB="), c.env...)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	pgtest.Must(c.t, p.Start())
	p.wait = sync.OnceValue(func() int {
		if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); ok {
			return exit.ExitCode()
		}
		return 0
	})
	c.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	p.wait()
}

// exits runs pgdyno to its end, and checks its status.
func (c cli) exits(status int, arguments ...string) *process {
	c.t.Helper()
	p := c.start(arguments...)
	if got := p.wait(); got != status {
		c.t.Fatalf("pgdyno %q ended with %d, not %d\n%s%s", arguments, got, status, &p.stdout, &p.stderr)
	}
	return p
}

// run returns the output of a command that must succeed.
func (c cli) run(arguments ...string) string {
	c.t.Helper()
	return c.exits(0, arguments...).stdout.String()
}
