//go:build linux

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// docs/benchmarks.md has the commands and the figures. Each iteration has both sides of a comparison.

var benchPower = flag.Int("bench.power", 23, "BenchmarkLoad and BenchmarkRunnerMemory use 2^N rows")

// durableStore is configured as the private local server is.
func durableStore(b *testing.B) *pgtest.DB {
	b.Helper()
	return pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on"}).Store(b)
}

func number(b *testing.B, db *pgtest.DB, query string, arguments ...string) float64 {
	b.Helper()
	value, err := strconv.ParseFloat(db.Text(query, arguments...), 64)
	pgtest.Must(b, err)
	return value
}

func seconds(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

// medians reports the median of each figure over the iterations.
type medians map[string][]float64

func (m medians) add(unit string, value float64) { m[unit] = append(m[unit], value) }

func (m medians) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, values := range m {
		b.ReportMetric(median(values), unit)
	}
}

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// BenchmarkLoad makes both classic tables by doubling and ORDER BY random(), and with pgdyno. Then it
// builds the index on each of the two shuffled tables.
func BenchmarkLoad(b *testing.B) {
	db, m := durableStore(b), medians{}
	for b.Loop() {
		db.Exec(`CHECKPOINT`)
		original := seconds(func() {
			db.Exec(`CREATE SEQUENCE ids CACHE 100000; CREATE TABLE ordered (id int4, name text); INSERT INTO ordered VALUES (nextval('ids'), 'dyno')`)
			for range *benchPower {
				db.Exec(`INSERT INTO ordered SELECT nextval('ids'), name FROM ordered`)
			}
			db.Exec(`VACUUM ordered`)
			db.Exec(`CREATE TABLE shuffled AS SELECT * FROM ordered ORDER BY random()`)
			db.Exec(`VACUUM shuffled`)
		})
		db.Exec(`TRUNCATE _pgdyno_river.river_job; CHECKPOINT`)
		// BRIN keeps the trials, which are not measured here, short.
		cliOn(b, db).run("run", "--name", "s", "--rows", fmt.Sprint("2^", *benchPower), "--definition", "brin (id)", "--vary", "work_mem=4MB", "--rounds", "1", "--keep")
		own := number(b, db, `SELECT extract(epoch FROM sum(finalized_at - created_at)) FROM _pgdyno_river.river_job WHERE kind IN ('pgdyno_load', 'pgdyno_freeze')`)
		m.add("original-s", original)
		m.add("pgdyno-s", own)
		m.add("times-faster", original/own)

		db.Exec(`SET max_parallel_maintenance_workers = 0`)
		for unit, table := range map[string]string{"build-shuffled-s": "shuffled", "build-random-s": db.Text(`SELECT scratch_table FROM pgdyno.subjects WHERE subject = 'random'`)} {
			db.Exec(`CHECKPOINT`)
			m.add(unit, seconds(func() { db.Exec(`CREATE INDEX ON ` + table + ` (id)`) }))
		}
		db.Exec(`DROP TABLE ordered, shuffled; DROP SEQUENCE ids`)
		cliOn(b, db).run("drop", "s")
	}
	m.report(b)
}

// ownMilliseconds is the mean time from one trial's end to the next one's, less drop, checkpoint and build.
func ownMilliseconds(b *testing.B, db *pgtest.DB, binary string) (name string, own float64) {
	b.Helper()
	c := cliOn(b, db)
	c.binary = binary
	c.run("run", "--rows", "100k", "--ordering", "random", "--vary", "maintenance_work_mem=1MB,2MB,4MB,8MB,16MB", "--rounds", "10")
	name = db.Text(`SELECT name FROM _pgdyno.sweep ORDER BY id DESC LIMIT 1`)
	return name, number(b, db, `
		SELECT 1000 * avg(own) FROM (SELECT extract(epoch FROM finished_at - lag(finished_at) OVER (ORDER BY attempt)) - seconds - setup_seconds AS own
		                             FROM pgdyno.trials WHERE sweep = $1) t`, name)
}

// BenchmarkOwnTime compares an empty store with one of 500 sweeps, 100,000 trials and their jobs.
func BenchmarkOwnTime(b *testing.B) {
	empty, m := durableStore(b), medians{}
	full := empty.Server.Store(b)
	for range 500 {
		full.Exec(`SELECT pgdyno.cancel(pgdyno.sweep(rows => 1, rounds => 10, vary => '{"work_mem": [64, 65, 66, 67, 68, 69, 70, 71, 72, 73]}'))`)
	}
	full.Exec(`UPDATE _pgdyno.sweep SET state = 'done'; UPDATE _pgdyno.series SET state = 'done';
		INSERT INTO _pgdyno.trial (candidate_id, round, job_id, outcome, seconds, finished_at)
		SELECT id, round, -(id * 10 + round), 'ok', 1 + random(), now() FROM _pgdyno.candidate, generate_series(1, 10) round;
		INSERT INTO _pgdyno_river.river_job (kind, queue, args, state, finalized_at) SELECT 'pgdyno_trial', 'target_1', '{}', 'completed', now() FROM _pgdyno.trial`)
	full.Exec(`VACUUM ANALYZE`)
	full.Expect("100000", `SELECT count(*) FROM pgdyno.trials`)

	for b.Loop() {
		_, own := ownMilliseconds(b, empty, "")
		m.add("empty-ms/trial", own)
		name, own := ownMilliseconds(b, full, "")
		m.add("full-ms/trial", own)
		m.add("status-ms", 1000*seconds(func() { cliOn(b, full).run("status", name) }))
		m.add("status-all-ms", 1000*seconds(func() { cliOn(b, full).run("status") }))
		m.add("report-ms", 1000*seconds(func() { cliOn(b, full).run("report", name) }))
	}
	m.report(b)
}

var benchOther = flag.String("bench.other", "", "the path of another pgdyno, for BenchmarkBesideAnother")

// BenchmarkBesideAnother compares this pgdyno's own time for a trial with another's, in turns on one server.
func BenchmarkBesideAnother(b *testing.B) {
	if *benchOther == "" {
		b.Skip("give -bench.other")
	}
	own, m := durableStore(b), medians{}
	other := own.Server.Database(b)
	for b.Loop() {
		_, milliseconds := ownMilliseconds(b, own, "")
		m.add("this-ms/trial", milliseconds)
		_, milliseconds = ownMilliseconds(b, other, *benchOther)
		m.add("other-ms/trial", milliseconds)
	}
	m.report(b)
}

// builtBinary is pgdyno without the tests' code.
func builtBinary(b *testing.B) string {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "pgdyno")
	pgtest.Must(b, exec.CommandContext(b.Context(), "go", "build", "-o", binary, ".").Run())
	return binary
}

// BenchmarkRunnerMemory is the peak resident size of the real binary, for a small table and a large one.
func BenchmarkRunnerMemory(b *testing.B) {
	db, m := durableStore(b), medians{}
	binary := builtBinary(b)
	for b.Loop() {
		for _, power := range []int{10, *benchPower} {
			run := exec.CommandContext(b.Context(), binary, "run", "--rows", fmt.Sprint("2^", power), "--ordering", "random", "--vary", "maintenance_work_mem=1MB", "--rounds", "1")
			run.Env = append(os.Environ(), "PGDYNO_DB="+db.Conninfo())
			pgtest.Must(b, run.Run())
			m.add(fmt.Sprintf("MB-at-2^%d", power), float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
		}
	}
	m.report(b)
}

// BenchmarkCancel is the time from pgdyno.cancel() to the end of the build.
func BenchmarkCancel(b *testing.B) {
	db := durableStore(b)
	gate := pgtest.NewGate(db, "true")
	cliOn(b, db).start("work")
	longest := 0.0
	for i := 0; b.Loop(); i++ {
		name := db.Text(`SELECT pgdyno.sweep(rows => 1, definition => $1)`, pgtest.GatedIndex)
		gate.AwaitBuild("")
		time.Sleep(time.Duration(i*53%500) * time.Millisecond) // anywhere between two heartbeats
		longest = max(longest, seconds(func() {
			db.Exec(`SELECT pgdyno.cancel($1)`, name)
			gate.AwaitNoBuild()
		}))
	}
	medians{"longest-s": {longest}}.report(b)
}
