//go:build linux

package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var fullPower = flag.Int("bench.full", 24, "the full size of BenchmarkForecast's btrees and of BenchmarkAgainstHyperfine is 2^N rows")

// forecastErrors sets a sampled sweep's forecast beside three rounds at full size.
type forecastErrors struct{ times, inside, widths, bytes []float64 }

func (e *forecastErrors) measure(b *testing.B, db *pgtest.DB, flags ...string) {
	b.Helper()
	c := cliOn(b, db)
	c.run(with(flags, "run", "--name", "samples", "--sample", "1/8")...)
	c.run(with(flags, "run", "--name", "facts", "--rounds", "3")...)
	for line := range strings.Lines(db.Text(`
		SELECT f.seconds / r.median_seconds - 1, (r.median_seconds BETWEEN f.low_seconds AND f.high_seconds)::int, f.high_seconds / f.seconds - 1,
		       greatest(abs(f.index_bytes::float8 / r.index_bytes - 1), abs(f.wal_bytes::float8 / r.wal_bytes - 1), abs((f.temp_bytes + 1.0) / (r.temp_bytes + 1) - 1)),
		       format('%s, %s, %s: forecast %s (%s to %s), fact %s (%s to %s), passes %s for %s', (SELECT max(key) FROM pgdyno.subjects), subject, f.candidate,
		              _pgdyno.seconds(f.seconds), _pgdyno.seconds(f.low_seconds), _pgdyno.seconds(f.high_seconds),
		              _pgdyno.seconds(r.median_seconds), _pgdyno.seconds(r.low_seconds), _pgdyno.seconds(r.high_seconds), f.merge_passes, r.merge_passes)
		FROM pgdyno.forecast('samples') f JOIN pgdyno.results r USING (subject, settings) WHERE r.sweep = 'facts'`)) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		var figures [4]float64
		for i, list := range []*[]float64{&e.times, &e.inside, &e.widths, &e.bytes} {
			var err error
			figures[i], err = strconv.ParseFloat(fields[i], 64)
			pgtest.Must(b, err)
			*list = append(*list, math.Abs(figures[i]))
		}
		fmt.Printf("%s; time %+.1f%%, bytes %.1f%%\n", fields[4], 100*figures[0], 100*figures[3])
	}
	db.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
}

func (e *forecastErrors) report(b *testing.B) {
	inside := 0.0
	for _, one := range e.inside {
		inside += one
	}
	b.ReportMetric(100*median(e.times), "median-error-%")
	b.ReportMetric(100*slices.Max(e.times), "worst-error-%")
	b.ReportMetric(100*inside/float64(len(e.inside)), "in-range-%")
	b.ReportMetric(100*median(e.widths), "median-range-%")
	b.ReportMetric(100*slices.Max(e.widths), "widest-range-%")
	b.ReportMetric(100*slices.Max(e.bytes), "worst-bytes-%")
}

// BenchmarkForecast judges forecasts from samples of at most 1/8.
func BenchmarkForecast(b *testing.B) {
	db := durableStore(b)
	b.Run("btree", func(b *testing.B) {
		var errors forecastErrors
		// A sweep has one memory value, which leaves the model the fewest samples: three passes or more, one pass, or no spill.
		// They take turns, and three iterations give each to every key and ordering.
		memory := []string{"64MB", "2GB", "2MB"}
		for turn := 0; b.Loop(); turn++ {
			for i, key := range []string{"int4", "uuid", "text"} {
				for j, ordering := range []string{"sorted", "random"} {
					errors.measure(b, db.In(b), "--rows", fmt.Sprint("2^", *fullPower), "--key", key, "--ordering", ordering,
						"--vary", "maintenance_work_mem="+memory[(i+j+turn)%3], "--vary", "max_parallel_maintenance_workers=0,1")
				}
			}
		}
		errors.report(b)
	})
	for name, flags := range map[string][]string{
		"gin":  {"--rows", "2^20", "--key", "int4[]", "--definition", "gin (id)", "--vary", "maintenance_work_mem=8MB,256MB"},
		"hnsw": {"--rows", "2^14", "--key", "vector(32)", "--definition", "hnsw (id vector_l2_ops)", "--vary", "maintenance_work_mem=8MB,64MB"},
	} {
		b.Run(name, func(b *testing.B) {
			db := db.Server.Store(b)
			db.Extension("vector")
			var errors forecastErrors
			for b.Loop() {
				errors.measure(b, db, with(flags, "--ordering", "random", "--settings", "max_parallel_maintenance_workers=0")...)
			}
			errors.report(b)
		})
	}
}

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
