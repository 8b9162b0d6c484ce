//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestColourOnlyOnATerminalAndWithoutNoColor(t *testing.T) {
	t.Parallel()
	script, err := exec.LookPath("script")
	if err != nil {
		pgtest.Lacks(t, "script, for a terminal")
	}
	self, err := os.Executable()
	pgtest.Must(t, err)
	c := cliOn(t, pgtest.Store(t))
	c.run("run", "--name", "s", "--rows", "2k", "--rounds", "1", "--vary", "maintenance_work_mem=1MB")
	for env, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		terminal := exec.Command(script, "-qec", self+" report s", "/dev/null")
		terminal.Env = append(append(os.Environ(), beMain+"=1", "TERM=xterm", "NO_COLOR=", env), c.env...)
		out, err := terminal.Output()
		pgtest.Must(t, err)
		if !strings.Contains(string(out), "Recommendation") || strings.Contains(string(out), "\x1b[32m >") != coloured || strings.Contains(string(out), "\x1b") != coloured {
			t.Errorf("with %s: %q", env, out)
		}
	}
}
