//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const ownFiles = `SELECT pg_relation_filenode(oid) AS file, pg_table_size(oid) AS bytes FROM pg_class
	WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm', 'i')`

// runForReal runs a statement on a fresh copy of a database, which begins with a checkpoint.
func runForReal(b *testing.B, source *pgtest.DB, statement string) (time, disk, wal float64) {
	b.Helper()
	admin, clone := source.As("postgres"), source.As("postgres")
	admin.Name, clone.Name = "postgres", "for_real"
	admin.Exec("CREATE DATABASE for_real STRATEGY FILE_COPY TEMPLATE " + source.Name)
	defer admin.Close()
	defer admin.Exec("DROP DATABASE for_real WITH (FORCE)")
	defer clone.Close()
	clone.Exec(`CREATE TEMP TABLE before AS ` + ownFiles)
	start := clone.Text(`SELECT pg_current_wal_insert_lsn()`)
	time = seconds(func() { clone.Exec(statement) })
	return time,
		number(b, clone, `SELECT sum(greatest(0, now.bytes - coalesce(before.bytes, 0))) FROM (`+ownFiles+`) now LEFT JOIN before USING (file)`),
		number(b, clone, `SELECT pg_current_wal_insert_lsn() - $1::pg_lsn`, start)
}

// BenchmarkStatements forecasts each statement of testdata/statements from a sixteenth of the rows, and holds that to
// the median of three real runs. The baseline scales the larger sample's time by the rows. Disk and WAL are judged
// where there is over a megabyte of them.
func BenchmarkStatements(b *testing.B) {
	store := durableStore(b)
	c := cliOn(b, store)
	errors := map[string][]float64{}
	var judged, inRange float64
	for _, name := range []string{"shop", "debian"} {
		tables, statements, _ := strings.Cut(readFile(b, "testdata/statements/"+name+".sql"), "\n-- Judged\n")
		source := store.Server.Database(b)
		source.Restore(tables + "\nVACUUM (FREEZE, ANALYZE)")
		for statement := range strings.Lines(statements) {
			statement = strings.TrimSpace(statement)
			c.run("run", "--name", "s", "--source", source.Conninfo(), "--ddl", statement, "--sample", "1/16")
			var times, disks, wals [3]float64
			for i := range times {
				times[i], disks[i], wals[i] = runForReal(b, source, statement)
			}
			judged++
			const figures = ` FROM pgdyno.statements('s')`
			if note := store.Text(`SELECT note` + figures); note != "" {
				b.Logf("%.60s: no answer, since %s", statement, note)
				errors["time"], errors["baseline"] = append(errors["time"], math.Inf(1)), append(errors["baseline"], math.Inf(1))
				c.run("drop", "s")
				continue
			}
			time := median(times[:])
			low, high := number(b, store, `SELECT low_seconds`+figures), number(b, store, `SELECT high_seconds`+figures)
			line := fmt.Sprintf("%-60.60s %5.2f s in %5.2f to %5.2f", statement, time, low, high)
			if low <= time && time <= high {
				inRange++
			}
			compare := func(measure string, real float64, query string) {
				off := number(b, store, query)/real - 1
				errors[measure], line = append(errors[measure], math.Abs(off)), line+fmt.Sprintf("  %s %+.0f%%", measure, 100*off)
			}
			compare("time", time, `SELECT seconds`+figures)
			compare("baseline", time, `SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds / share) FROM _pgdyno.timing
				WHERE timing_twin_id = (SELECT min(id) FROM _pgdyno.timing_twin)`)
			if disk := median(disks[:]); disk > 1<<20 {
				compare("disk", disk, `SELECT table_bytes + index_bytes`+figures)
			}
			if wal := median(wals[:]); wal > 1<<20 {
				compare("WAL", wal, `SELECT wal_bytes`+figures)
			}
			fmt.Println(line)
			c.run("drop", "s")
		}
	}
	for measure, all := range errors {
		b.ReportMetric(100*median(all), measure+"-median-%")
		b.ReportMetric(100*slices.Max(all), measure+"-worst-%")
	}
	b.ReportMetric(100*inRange/judged, "in-range-%")
}

// BenchmarkSearch looks for one bad row in a million from a sample of 1%. It holds the search to a scan of the table for
// checks of single rows, and to a build for duplicates. All are serial.
func BenchmarkSearch(b *testing.B) {
	store, m := durableStore(b), medians{}
	c, source := cliOn(b, store), store.Server.Database(b)
	source.Restore(`
		CREATE TABLE shop AS SELECT generate_series(1, 1000) AS id; ALTER TABLE shop ADD PRIMARY KEY (id);
		CREATE TABLE sale AS
		SELECT CASE n WHEN 654321 THEN hashint4(1) ELSE hashint4(n) END::bigint << 20 | CASE n WHEN 654321 THEN 1 ELSE n END AS id,
		       md5(CASE n WHEN 654321 THEN 1 ELSE n END::text) AS code, nullif(n, 654321) AS number,
		       CASE n WHEN 654321 THEN 0 ELSE 1 + n % 1000 END AS shop, CASE n WHEN 654321 THEN 'none' ELSE n::text END AS amount,
		       CASE n WHEN 654321 THEN (SELECT string_agg(md5(part::text), '') FROM generate_series(1, 200) part) ELSE 'a note' END AS note
		FROM generate_series(1, 1000000) n;
		VACUUM (FREEZE, ANALYZE);`)
	source.Exec(`SET max_parallel_workers_per_gather = 0; SET max_parallel_maintenance_workers = 0`)
	const scan = `SELECT count(note) FROM sale`
	for b.Loop() {
		for _, kind := range []struct{ name, statement, against string }{
			{"null", `ALTER TABLE sale ALTER number SET NOT NULL`, scan},
			{"check", `ALTER TABLE sale ADD CHECK (shop > 0)`, scan},
			{"cast", `ALTER TABLE sale ALTER amount TYPE int USING amount::int`, scan},
			{"long-key", `CREATE INDEX ON sale (note)`, scan},
			{"orphan", `ALTER TABLE sale ADD FOREIGN KEY (shop) REFERENCES shop`, scan},
			{"duplicate-bigint", `ALTER TABLE sale ADD UNIQUE (id)`, `BEGIN; CREATE INDEX ON sale (id); ROLLBACK`},
			{"duplicate-text", `ALTER TABLE sale ADD UNIQUE (code)`, `BEGIN; CREATE INDEX ON sale (code); ROLLBACK`},
		} {
			c.exits(exitFailed, "run", "--name", "s", "--source", source.Conninfo(), "--ddl", "SELECT 1; "+kind.statement, "--sample", "1%", "--rounds", "1")
			store.Expect("1", `SELECT bad_rows FROM pgdyno.statements('s') WHERE state = 'fails'`)
			search := number(b, store, `SELECT extract(epoch FROM finalized_at - attempted_at) FROM _pgdyno_river.river_job
				WHERE kind = 'pgdyno_search' ORDER BY id DESC LIMIT 1`)
			m.add(kind.name+"-s", search)
			m.add(kind.name+"-ratio", search/seconds(func() { source.Exec(kind.against) }))
			c.run("drop", "s")
		}
	}
	m.report(b)
}
