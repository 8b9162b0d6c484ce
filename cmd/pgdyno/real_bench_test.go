//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// processes are a server's postmaster, and then its children.
func processes(server *pgtest.Server) (pids []int) {
	lock, _ := os.ReadFile(filepath.Join(server.DataDir(), "postmaster.pid"))
	postmaster, _, _ := strings.Cut(string(lock), "\n")
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]s/task/%[1]s/children", postmaster))
	for _, word := range strings.Fields(postmaster + " " + string(children)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

// throttle holds a server to a share of one core, as a container's limit does, until it is released.
func throttle(server *pgtest.Server, share float64) (release func()) {
	const period = 20 * time.Millisecond
	var one, all unix.CPUSet
	one.Set(0)
	_ = unix.SchedGetaffinity(0, &all)
	each := func(do func(pid int) error) {
		for _, pid := range processes(server) {
			_ = do(pid) // it may have ended
		}
	}
	each(func(pid int) error { return unix.SchedSetaffinity(pid, &one) })
	ctx, stop := context.WithCancel(context.Background())
	var stopping sync.WaitGroup
	stopping.Go(func() {
		for ctx.Err() == nil {
			each(func(pid int) error { return unix.Kill(pid, unix.SIGSTOP) })
			time.Sleep(time.Duration((1 - share) * float64(period)))
			each(func(pid int) error { return unix.Kill(pid, unix.SIGCONT) })
			time.Sleep(time.Duration(share * float64(period)))
		}
	})
	return func() {
		stop()
		stopping.Wait()
		each(func(pid int) error { return unix.SchedSetaffinity(pid, &all) })
	}
}

// BenchmarkRealSpeed sets the forecast for a source against its real build, with one of the two servers held back.
func BenchmarkRealSpeed(b *testing.B) {
	source := pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on"}).Database(b)
	target, store := pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on"}).Database(b), pgtest.Store(b)
	source.Exec(`CREATE TABLE parcels AS SELECT hashint4(n) AS code, ARRAY[n % 1000, hashint4(n) % 20000] AS labels FROM generate_series(1, 6000000) n`)
	source.Exec(`VACUUM ANALYZE parcels`)
	for _, c := range []struct {
		name   string
		server *pgtest.Server
		share  float64
	}{{"equal", nil, 1}, {"source-half", source.Server, 0.5}, {"source-quarter", source.Server, 0.25},
		{"target-half", target.Server, 0.5}, {"target-quarter", target.Server, 0.25}} {
		b.Run(c.name, func(b *testing.B) {
			if c.server != nil {
				defer throttle(c.server, c.share)()
			}
			figures := medians{}
			for b.Loop() {
				for _, definition := range []string{"btree (code)", "gin (labels)"} {
					cliOn(b, store).run("run", "--name", "s", "--source", source.Conninfo(), "--target", target.Conninfo(), "--sample", "auto",
						"--ddl", "CREATE INDEX ON parcels USING "+definition)
					told := func(column string) float64 {
						return number(b, store, `SELECT `+column+` FROM pgdyno.totals('s'), pgdyno.sweeps WHERE subject IS NULL`)
					}
					took := paste(b, source, store.Text(`SELECT pgdyno.script('s')`))
					fmt.Printf("%s, %s: took %.1f s, told %.1f (%.1f to %.1f) by a ratio of %.2f\n", c.name, definition, took,
						told("seconds"), told("low_seconds"), told("high_seconds"), told("speed_ratio"))
					figures.add("error-%", 100*math.Abs(told("seconds")/took-1))
					figures.add("unscaled-error-%", 100*math.Abs(told("seconds / speed_ratio")/took-1))
					dropIndex(b, source)
					cliOn(b, store).run("drop", "s")
				}
			}
			figures.report(b)
		})
	}
}

const watchedTables = `
	CREATE EXTENSION vector; CREATE EXTENSION pg_trgm;
	CREATE TABLE letters AS SELECT n % 7 AS box, left(md5(n::text), 20) COLLATE "und-x-icu" AS code FROM generate_series(1, 36000000) n;
	CREATE TABLE notes AS SELECT md5(n::text) || ' ' || md5(n || 'x') AS body FROM generate_series(1, 4000000) n;
	CREATE TABLE photos AS SELECT ARRAY(SELECT random() + 0 * n FROM generate_series(1, 64))::vector(64) AS v FROM generate_series(1, 80000) n`

var watchedBuilds = []struct{ name, ddl, settings string }{
	{"serial", "CREATE INDEX ON letters (box, code)", "max_parallel_maintenance_workers=0"},
	{"parallel", "CREATE INDEX ON letters (box, code)", "max_parallel_maintenance_workers=1"},
	{"concurrent", "CREATE INDEX CONCURRENTLY ON letters (box, code)", "max_parallel_maintenance_workers=0"},
	{"gin", "CREATE INDEX ON notes USING gin (body gin_trgm_ops)", "max_parallel_maintenance_workers=0"},
	{"hnsw", "CREATE INDEX ON photos USING hnsw (v vector_l2_ops)", "max_parallel_maintenance_workers=0"},
}

// errorOfEnd is the median error of the whole time that was told, from a share of the way on. No figure counts as 100%.
func errorOfEnd(b *testing.B, output string, took, from float64) float64 {
	var errors []float64
	for _, status := range statuses(b, output) {
		if *status.Seconds >= from*took && status.SecondsLeft == nil {
			errors = append(errors, 100)
		} else if *status.Seconds >= from*took {
			errors = append(errors, 100*math.Abs((*status.Seconds+*status.SecondsLeft)/took-1))
		}
	}
	return median(errors)
}

// shareInRange is the percentage of the ranges that held the end, to within the second that a look may be old.
func shareInRange(b *testing.B, output string, took float64) float64 {
	var told, held float64
	for _, status := range statuses(b, output) {
		if left := took - *status.Seconds; status.SecondsLeft != nil {
			if told++; *status.LowSecondsLeft <= left+1 && left-1 <= *status.HighSecondsLeft {
				held++
			}
		}
	}
	return 100 * held / told
}

func processorSeconds(pid int) float64 {
	own, err := psutil.NewProcess(int32(pid))
	if err != nil {
		return math.NaN()
	}
	times, err := own.Times()
	if err != nil {
		return math.NaN()
	}
	return times.User + times.System
}

// BenchmarkWatch follows each build with its sweep and without. A watch's cost is all the processor time that it and its
// backend take, which is more than it can add to a build and less noisy to measure.
func BenchmarkWatch(b *testing.B) {
	db, store := pgtest.Start(b, 18, pgtest.Settings{"fsync": "on"}).Database(b), pgtest.Shared(b, 18).Store(b)
	db.Exec(watchedTables)
	db.Exec(`VACUUM ANALYZE`)
	for _, c := range watchedBuilds {
		b.Run(c.name, func(b *testing.B) {
			figures := medians{}
			for b.Loop() {
				memory := map[bool]string{false: "64MB", true: "32MB"}[c.name == "hnsw"]
				cliOn(b, store).run("run", "--name", "s", "--source", db.Conninfo(), "--sample", "auto", "--ddl", c.ddl,
					"--settings", c.settings, "--settings", "maintenance_work_mem="+memory)
				told := cliOn(b, store).start("watch", "s", "--format", "json")
				db.Await("1", `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgdyno watch'`)
				backend := int(number(b, db, `SELECT pid FROM pg_stat_activity WHERE application_name = 'pgdyno watch'`))
				untold := cli{t: b}.start("watch", "--source", db.Conninfo(), "--format", "json")
				time.Sleep(2 * time.Second)
				spent := func() float64 { return processorSeconds(backend) + processorSeconds(told.Process.Pid) }
				before, after := spent(), make(chan float64, 1)
				time.AfterFunc(30*time.Second, func() { after <- spent() })
				took := paste(b, db, store.Text(`SELECT pgdyno.script('s')`))
				told.wait()
				untold.wait()
				figures.add("real-s", took)
				figures.add("forecast-s", number(b, store, `SELECT forecast_seconds FROM pgdyno.real_builds WHERE sweep = 's'`))
				figures.add("with-sweep-%", errorOfEnd(b, told.stdout.String(), took, 0.25))
				figures.add("without-%", errorOfEnd(b, untold.stdout.String(), took, 0.5))
				figures.add("with-sweep-in-range-%", shareInRange(b, told.stdout.String(), took))
				figures.add("without-in-range-%", shareInRange(b, untold.stdout.String(), took))
				figures.add("cost-%", 100*(<-after-before)/30)
				dropIndex(b, db)
				cliOn(b, store).run("drop", "s")
				store.Exec(`DELETE FROM _pgdyno.real_build`)
			}
			figures.report(b)
		})
	}
}
