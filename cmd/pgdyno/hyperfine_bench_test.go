//go:build linux

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var fullPower = flag.Int("bench.full", 24, "BenchmarkAgainstHyperfine uses 2^N rows")

// BenchmarkAgainstHyperfine asks both for the best of the classic values. The table that hyperfine needs is not in its time.
func BenchmarkAgainstHyperfine(b *testing.B) {
	hyperfine, err := exec.LookPath("hyperfine")
	if err != nil {
		pgtest.Lacks(b, "hyperfine")
	}
	db, m, rows := durableStore(b), medians{}, fmt.Sprint(1<<*fullPower)
	db.Exec(`SELECT pgdyno.generate('t', $1, 'random', seed => 1)`, rows)
	db.Exec(`VACUUM (FREEZE, ANALYZE) t`)
	psql := fmt.Sprintf(`%s -Xq "%s"`, db.Server.Binaries.Program("psql"), db.Conninfo())
	for b.Loop() {
		db.Exec(`CHECKPOINT`)
		var name string
		own := seconds(func() {
			name = strings.TrimSpace(cliOn(b, db).run("enqueue", "--preset", "classic", "--rows", rows, "--ordering", "random", "--seed", "1", "--sample", "1/8"))
			fmt.Print(cliOn(b, db).run("resume", name))
		})
		results := filepath.Join(b.TempDir(), "results.json")
		theirs := seconds(func() {
			command := exec.CommandContext(b.Context(), hyperfine, "--style", "basic", "--export-json", results, "--parameter-list", "memory", "1MB,32MB,128MB,512MB,1GB,2GB,4GB",
				"--command-name", "{memory}", "--prepare", psql+` -c "DROP INDEX IF EXISTS ix" -c CHECKPOINT`,
				psql+` -c "SET max_parallel_maintenance_workers = 0" -c "SET maintenance_work_mem = '{memory}'" -c "CREATE INDEX ix ON t (id)"`)
			command.Stdout = os.Stdout
			pgtest.Must(b, command.Run())
		})
		export, err := os.ReadFile(results)
		pgtest.Must(b, err)
		m.add("pgdyno-s", own)
		m.add("hyperfine-s", theirs)
		m.add("times-sooner", theirs/own)
		m.add("pick-slower-%", number(b, db, `SELECT 100 * (min(mean) FILTER (WHERE command = (SELECT candidate FROM pgdyno.recommend($1))) / min(mean) - 1)
			FROM jsonb_to_recordset($2::jsonb->'results') r (command text, mean float8)`, name, string(export)))
	}
	m.report(b)
}
