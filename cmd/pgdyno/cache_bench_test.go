//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const hotPages, readsPerSecond = 4000, 2000

// hitShare is the share of hits that an application has on the table hot while work runs. It reads rows at random, at
// a steady rate.
func hitShare(b *testing.B, source *pgtest.DB, work func()) float64 {
	b.Helper()
	application := source.As(source.User)
	defer application.Close()
	application.Exec(`SET enable_seqscan = off`)
	for range 5 {
		application.Exec(`SELECT count(*) FROM hot WHERE ctid >= '(0,0)'`)
	}
	conn, ended := application.Conn(), make(chan error)
	ctx, stop := context.WithCancel(b.Context())
	var hits, misses int
	go func() {
		const batch = 20
		var err error
		for ticks := time.Tick(batch * time.Second / readsPerSecond); err == nil && ctx.Err() == nil; <-ticks {
			pages := make([]int, batch)
			for i := range pages {
				pages[i] = rand.N(hotPages)
			}
			var hit, missed int
			err = conn.QueryRow(b.Context(), `SELECT * FROM read_hot($1)`, pages).Scan(&hit, &missed)
			hits, misses = hits+hit, misses+missed
		}
		ended <- err
	}()
	work()
	stop()
	pgtest.Must(b, <-ended)
	return float64(hits) / float64(hits+misses)
}

// BenchmarkSourceCache reads a table of 440MB on a source with 64MB of shared buffers, beside an application.
func BenchmarkSourceCache(b *testing.B) {
	store, m := durableStore(b), medians{}
	source := pgtest.Start(b, pgtest.Default, pgtest.Settings{"shared_buffers": "64MB", "effective_cache_size": "256MB"}).Database(b)
	const table = `CREATE TABLE t (id bigint, at timestamptz, amount numeric, code text, note text)`
	source.Exec(table + `; INSERT INTO t SELECT n, now() + n * interval '1 s', n / 100.0, md5((n % 50000)::text), repeat('note ', n % 33)
		FROM generate_series(1, 2600000) n`)
	source.Exec(`CREATE TABLE hot (page text); ALTER TABLE hot ALTER page SET STORAGE PLAIN`)
	source.Exec(`INSERT INTO hot SELECT repeat('x', 5000) FROM generate_series(1, $1::int)`, strconv.Itoa(hotPages))
	source.Exec(`CREATE FUNCTION read_hot(pages int[], OUT hits int, OUT misses int) LANGUAGE plpgsql AS $$
		DECLARE
			plan json;
		BEGIN
			EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT FROM hot WHERE ctid = ANY (%L)',
			               ARRAY(SELECT format('(%s,1)', page) FROM unnest(pages) page)) INTO plan;
			hits := plan->0->'Plan'->>'Shared Hit Blocks';
			misses := plan->0->'Plan'->>'Shared Read Blocks';
		END $$`)
	source.Exec(`VACUUM (FREEZE, ANALYZE) t, hot`)
	m.add("table-MB", number(b, source, `SELECT pg_relation_size('t') >> 20`))
	source.Exec(`CHECKPOINT`)
	source.Close()

	rehearse := func(ddl string, flags ...string) {
		cliOn(b, store).run(with(flags, "run", "--source", source.Conninfo(), "--ddl", ddl, "--vary", "work_mem=4MB")...)
	}
	for b.Loop() {
		var piped float64
		store.Exec(table + ` WITH (autovacuum_enabled = off); CHECKPOINT`)
		m.add("psql-hits", hitShare(b, source, func() { piped = seconds(func() { pipe(b, source, store) }) }))
		store.Exec(`DROP TABLE t; TRUNCATE _pgdyno_river.river_job; CHECKPOINT`)

		// The predicate keeps the trials, which read nothing on the source, short.
		m.add("copy-hits", hitShare(b, source, func() {
			rehearse("CREATE INDEX ON t (id, at, amount, code, note) WHERE id < 0", "--sample", "100%", "--rounds", "1")
		}))
		own := loadSeconds(b, store)
		m.add("psql-s", piped)
		m.add("copy-s", own)
		m.add("copy/psql", own/piped)
		m.add("auto-hits", hitShare(b, source, func() {
			m.add("auto-s", seconds(func() { rehearse("CREATE INDEX ON t (code)", "--sample", "auto") }))
		}))
	}
	m.report(b)
}

// pipe copies the table t from one psql to another.
func pipe(b *testing.B, from, to *pgtest.DB) {
	b.Helper()
	pgtest.Must(b, exec.CommandContext(b.Context(), "bash", "-o", "pipefail", "-c",
		`"$0" -X "$1" -c 'COPY t TO STDOUT' | "$0" -X "$2" -c 'COPY t FROM STDIN'`,
		to.Server.Binaries.Program("psql"), from.Conninfo(), to.Conninfo()).Run())
}

func loadSeconds(b *testing.B, store *pgtest.DB) float64 {
	b.Helper()
	return number(b, store, `SELECT extract(epoch FROM max(finalized_at) - min(created_at)) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_load'`)
}
