//go:build linux

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var benchRows = flag.Int("bench.rows", 12_000_000, "the rows of BenchmarkStream's table, of which 12 million take 2GB")

// BenchmarkStream copies a table to another server with a pipe between two psql, and with pgdyno: once with all
// of its columns, and once with filler for all but one.
func BenchmarkStream(b *testing.B) {
	store, m := durableStore(b), medians{}
	source := pgtest.Start(b, pgtest.Default, nil).Database(b)
	const table = `CREATE TABLE t (id bigint, at timestamptz, amount numeric, code text, note text)`
	source.Exec(fmt.Sprintf(table+`; INSERT INTO t SELECT n, now() + n * interval '1 s', n / 100.0, md5(n::text), repeat('note ', n %% 33) FROM generate_series(1, %d) n`, *benchRows))
	source.Exec(`VACUUM (FREEZE) t`)
	m.add("table-MB", number(b, source, `SELECT pg_relation_size('t') >> 20`))
	binary := builtBinary(b)

	for b.Loop() {
		store.Exec(table + ` WITH (autovacuum_enabled = off); CHECKPOINT`)
		piped := seconds(func() { pipe(b, source, store) })
		m.add("psql-s", piped)
		store.Exec(`DROP TABLE t`)
		// The predicate keeps the trials, which are not measured here, short.
		for name, columns := range map[string]string{"all": "id, at, amount, code, note", "filler": "id"} {
			store.Exec(`TRUNCATE _pgdyno_river.river_job; CHECKPOINT`)
			run := exec.CommandContext(b.Context(), binary, "run", "--source", source.Conninfo(), "--ddl", "CREATE INDEX ON t ("+columns+") WHERE id < 0",
				"--vary", "work_mem=4MB", "--rounds", "1", "--sample", "100%")
			run.Env = append(os.Environ(), "PGDYNO_DB="+store.Conninfo())
			pgtest.Must(b, run.Run())
			own := loadSeconds(b, store)
			m.add(name+"-s", own)
			m.add(name+"/psql", own/piped)
			m.add(name+"-runner-MB", float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
		}
	}
	m.report(b)
}

// BenchmarkTimeElsewhere rehearses one index on its table's own server, and from there on another of that version.
func BenchmarkTimeElsewhere(b *testing.B) {
	store, m := durableStore(b), medians{}
	source := pgtest.Start(b, pgtest.Default, pgtest.Settings{"fsync": "on"}).Database(b)
	source.Exec(shop(1_000_000))
	rehearse := func(server ...string) float64 {
		cliOn(b, store).run(with(server, "run", "--name", "s", "--ddl", shopIndex, "--vary", "maintenance_work_mem=64MB", "--rounds", "5")...)
		defer cliOn(b, store).run("drop", "s")
		return number(b, store, `SELECT median_seconds FROM pgdyno.results`)
	}
	for b.Loop() {
		own, elsewhere := rehearse("--target", source.Conninfo()), rehearse("--source", readerURL(source))
		m.add("own-s", own)
		m.add("elsewhere-s", elsewhere)
		m.add("elsewhere/own", elsewhere/own)
	}
	m.report(b)
}
