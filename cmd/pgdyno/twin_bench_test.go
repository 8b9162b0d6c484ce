//go:build linux

package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A transaction for each table, since one for all would run out of locks.
const chainOfTables = `
	DO $$ BEGIN
		FOR n IN 1..%d LOOP
			EXECUTE format('CREATE TABLE t%%1$s (id int PRIMARY KEY, parent int REFERENCES t%%2$s, name text, made timestamptz);
			                CREATE INDEX ON t%%1$s (parent)', n, greatest(1, n - 1));
			COMMIT;
		END LOOP;
		INSERT INTO t1 SELECT n, 1, md5(n::text), now() FROM generate_series(1, 1000) n;
	END $$`

// BenchmarkTwin is the time from the command until the first build begins, on a source of 200 and of 2,000 tables that
// each have a primary key, a second index and a foreign key. The index is asked for alone, and as a migration, which
// needs all of the schema. The memory is the peak resident size of the real binary, which Linux counts
// from that of this process.
func BenchmarkTwin(b *testing.B) {
	db, m := durableStore(b), medians{}
	c := cliOn(b, db)
	c.binary = builtBinary(b)
	server, sources := pgtest.Start(b, pgtest.Default, nil), map[int]*pgtest.DB{}
	for _, tables := range []int{200, 2000} {
		sources[tables] = server.Database(b)
		sources[tables].Exec(fmt.Sprintf(chainOfTables, tables))
		sources[tables].Exec(`VACUUM ANALYZE`)
	}
	for b.Loop() {
		for kind, ddl := range map[string]string{
			"index":     "CREATE INDEX ON t1 (name)",
			"migration": "ALTER TABLE t1 ADD note text; CREATE INDEX ON t1 (name, note)",
		} {
			for tables, source := range sources {
				db.Exec(`CHECKPOINT`)
				began := db.Text(`SELECT now()`)
				run := c.exits(0, "run", "--name", "s", "--source", source.Conninfo(), "--ddl", ddl, "--vary", "work_mem=4MB", "--rounds", "1")
				m.add(fmt.Sprintf("%s-%d-s", kind, tables),
					number(b, db, `SELECT extract(epoch FROM min(started_at) - $1::timestamptz) FROM pgdyno.trials`, began))
				m.add(fmt.Sprintf("%s-%d-MB", kind, tables), float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
				c.run("drop", "s")
			}
		}
	}
	m.report(b)
}
