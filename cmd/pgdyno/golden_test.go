package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var update = flag.Bool("update", false, "write the files in testdata/reports")

// Each file is named for its sweep and its format.
func TestReportsMatchTheirGoldenFiles(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	db.RestoreSnapshot("../../migrations/testdata/rehearsals-9.sql.gz")
	db.Install()
	c, folder := cliOn(t, db), t.TempDir()
	reports := map[string]string{}
	for _, name := range []string{
		"index.txt", "index.md", "index.html", "index.csv", "index.json", "index.toml", "index.sql",
		"sampled.txt", "source.txt", "migration.txt", "migration.md", "rebuild.txt", "choice.txt", "choice.sql",
	} {
		c.run("report", strings.TrimSuffix(name, filepath.Ext(name)), "-o", filepath.Join(folder, name))
		reports[name] = readFile(t, filepath.Join(folder, name))
	}
	c.run("report", "rebuild", "--format", "make", "--jobs", "2", "-o", filepath.Join(folder, "plan"))
	reports["rebuild.mk"] = readFile(t, filepath.Join(folder, "plan", "Makefile"))

	for name, report := range reports {
		golden := filepath.Join("testdata", "reports", name)
		if *update {
			pgtest.Must(t, os.WriteFile(golden, []byte(report), 0o644))
		}
		pgtest.ExpectSameLines(t, name, readFile(t, golden), report)
	}
}
