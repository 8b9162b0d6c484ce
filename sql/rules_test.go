package sql_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var update = flag.Bool("update", false, "write the .out files in testdata/rules")

// psql runs each file of testdata/rules in a store of its own, and must print the .out file beside it.
func TestRules(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob("testdata/rules/*.sql")
	if err != nil || len(scripts) == 0 {
		t.Fatal("no file was found", err)
	}
	for _, script := range scripts {
		stem := strings.TrimSuffix(script, ".sql")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			t.Parallel()
			db := pgtest.Store(t)
			input, err := os.ReadFile(script)
			pgtest.Must(t, err)
			psql := exec.Command(db.Server.Binaries.Program("psql"), "-Xqa", "-P", "footer=off", "-v", "SHOW_CONTEXT=never", db.Conninfo())
			psql.Stdin = strings.NewReader(string(input))
			psql.Env = append(os.Environ(), "LC_ALL=C")
			output, err := psql.CombinedOutput()
			pgtest.Must(t, err)
			if *update {
				pgtest.Must(t, os.WriteFile(stem+".out", output, 0o644))
			}
			expected, err := os.ReadFile(stem + ".out")
			pgtest.Must(t, err)
			pgtest.ExpectSameLines(t, "the output of "+script, string(expected), string(output))
		})
	}
}
