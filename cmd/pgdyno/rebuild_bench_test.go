//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A benchDatabase is made by the file of its name in testdata/databases. Its store is on the same server.
type benchDatabase struct {
	b         *testing.B
	db, store *pgtest.DB
}

func loadDatabase(b *testing.B, name string, scale int) benchDatabase {
	b.Helper()
	server := pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on", "effective_cache_size": "16GB"})
	d := benchDatabase{b, server.Database(b), server.Store(b)}
	paste(b, d.db, "", "--set", fmt.Sprint("scale=", scale), "--file", "../databases/"+name+".sql")
	return d
}

// time runs a command of env after a checkpoint, with the server's programs on the path.
func (d benchDatabase) time(arguments ...string) float64 {
	d.b.Helper()
	d.db.Exec(`CHECKPOINT`)
	path := "PATH=" + d.db.Server.Binaries.Dir + ":" + os.Getenv("PATH")
	command := exec.CommandContext(d.b.Context(), "env", append([]string{path}, arguments...)...)
	return seconds(func() {
		if output, err := command.CombinedOutput(); err != nil {
			d.b.Fatalf("%v: %s", err, output)
		}
	})
}

func (d benchDatabase) reindexdb(jobs int) float64 {
	return d.time("reindexdb", fmt.Sprint("--jobs=", jobs), "--dbname", d.db.Conninfo())
}

// ask makes the sweep "s" and its plan.
func (d benchDatabase) ask() (folder string, took float64) {
	folder = filepath.Join(d.b.TempDir(), "plan")
	d.db.Exec(`CHECKPOINT`)
	return folder, seconds(func() {
		fmt.Print(cliOn(d.b, d.store).run("run", "--name", "s", "--target", d.db.Conninfo(), "--indexes-of", "*", "--sample", "auto", "--format", "make", "-o", folder))
	})
}

func (d benchDatabase) told(column, condition string) float64 {
	return number(d.b, d.store, `SELECT `+column+` FROM pgdyno.schedule_totals('s') WHERE `+condition)
}

func (d benchDatabase) restore(dump string, flags ...string) float64 {
	restored := d.db.Server.Database(d.b)
	defer d.db.Exec(`DROP DATABASE ` + restored.Name + ` WITH (FORCE)`)
	options := d.store.Text(`SELECT restore_options FROM pgdyno.schedule_totals('s') WHERE lanes = 2`)
	return d.time(append([]string{"PGOPTIONS=" + options, "pg_restore", "--jobs=2", "--dbname", restored.Conninfo(), dump}, flags...)...)
}

// restoreIndexes is what the indexes add to a restore. --section=post-data alone would take them in another order.
func (d benchDatabase) restoreIndexes(dump string) float64 {
	return d.restore(dump) - d.restore(dump, "--section=pre-data", "--section=data")
}

// BenchmarkRebuild sets the plan against reindexdb, and its forecasts against the facts. Each iteration asks anew,
// and starts with another of the rivals.
func BenchmarkRebuild(b *testing.B) {
	for _, name := range []string{"catalogue", "ledger", "telemetry"} {
		b.Run(name, func(b *testing.B) {
			d, m, dump := loadDatabase(b, name, 1), medians{}, filepath.Join(b.TempDir(), "dump")
			d.time("pg_dump", "--format=directory", "--compress=0", "--jobs=2", "--file", dump, d.db.Conninfo())
			for round := 0; b.Loop(); round++ {
				folder, asking := d.ask()
				rivals, took := []int{0, 2, 4, 1}, map[int]float64{}
				for i := range rivals {
					if jobs := rivals[(i+round)%len(rivals)]; jobs == 0 {
						took[jobs] = d.time("make", "-C", folder, "DB="+d.db.Conninfo())
						m.add("plan-s", took[jobs])
					} else {
						took[jobs] = d.reindexdb(jobs)
						m.add(fmt.Sprintf("reindexdb-j%d-s", jobs), took[jobs])
					}
				}
				restoring := d.restoreIndexes(dump)
				m.add("asking-s", asking)
				m.add("restore-s", restoring)
				m.add("plan-error-%", 100*(d.told("seconds", "is_chosen")/took[0]-1))
				m.add("restore-error-%", 100*(d.told("restore_seconds", "lanes = 2")/restoring-1))
				fmt.Printf("make %.1f s; reindexdb with 1, 2 and 4 jobs %.1f, %.1f and %.1f s; pg_restore %.1f s\n", took[0], took[1], took[2], took[4], restoring)
				cliOn(b, d.store).run("drop", "s")
			}
			best := math.Inf(1)
			for unit, times := range m {
				if strings.HasPrefix(unit, "reindexdb") {
					best = min(best, median(times))
				}
			}
			m.add("times-as-fast", best/median(m["plan-s"]))
			m.report(b)
		})
	}
}

// BenchmarkAskingToRebuild is for a database that reindexdb needs about five minutes for.
func BenchmarkAskingToRebuild(b *testing.B) {
	d, m := loadDatabase(b, "catalogue", 14), medians{}
	for b.Loop() {
		_, asking := d.ask()
		rebuilding := d.reindexdb(1)
		m.add("asking-s", asking)
		m.add("reindexdb-s", rebuilding)
		m.add("asking/reindexdb", asking/rebuilding)
		cliOn(b, d.store).run("drop", "s")
	}
	m.report(b)
}

// BenchmarkManyIndexes is the time and the memory to plan, report and write the folder.
func BenchmarkManyIndexes(b *testing.B) {
	binary := builtBinary(b)
	for _, tables := range []int{50, 500} {
		b.Run(fmt.Sprint(4*tables), func(b *testing.B) {
			d, m := loadDatabase(b, "tenants", tables), medians{}
			c := cliOn(b, d.store)
			c.binary = binary
			for b.Loop() {
				var run *process
				m.add("run-s", seconds(func() {
					run = c.exits(0, "run", "--name", "s", "--target", d.db.Conninfo(), "--indexes-of", "*", "--sample", "auto", "--format", "make", "-o", b.TempDir())
				}))
				m.add("MB", float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
				m.add("lines", float64(strings.Count(run.stdout.String(), "\n")))
				m.add("report-s", seconds(func() { c.run("report", "s") }))
				c.run("drop", "s")
			}
			m.report(b)
		})
	}
}
