package elsewhere_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestAnApplicationsPagesStayInTheSourcesBuffers(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	// 4MB of these are for the catalogs, from which a twin gets its schema.
	small := pgtest.Settings{"shared_buffers": "28MB", "effective_cache_size": "28MB", "autovacuum": "off"}
	p := pairOf(pgtest.Store(t), pgtest.Start(t, pgtest.Default, small).Database(t), `
		CREATE EXTENSION pg_buffercache;
		CREATE TABLE big WITH (fillfactor = 10) AS SELECT n % 5000 AS id, repeat('x', 200) FROM generate_series(1, 30000) n;
		CREATE TABLE hot WITH (fillfactor = 10) AS SELECT repeat('x', 500) FROM generate_series(1, 500)`)
	p.source.Exec(`VACUUM (FREEZE)`)
	p.store.Exec("ALTER DATABASE " + p.store.Name + " SET pgdyno.piece_size = '32MB'")
	p.store.Close()
	const cached = `SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('hot') AND relforknumber = 0`

	for _, sample := range []string{"100%", "10%"} {
		Enqueue(p.store, `sample => '`+sample+`', `+p.arguments("CREATE INDEX ON big (id)"))
		for range 5 {
			p.source.Exec(`SELECT count(*) FROM hot`)
		}
		Work(t, p.store)
		p.store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
		p.source.Expect(p.source.Text(`SELECT pg_relation_size('hot') / 8192`), cached)
		if sample == "100%" {
			p.store.Expect("30000", `SELECT table_rows FROM pgdyno.results`)
		} else {
			p.store.Expect("true true", `SELECT (disk_seconds_per_byte IS NOT NULL) || ' ' || EXISTS (TABLE _pgdyno.key_class)
				FROM _pgdyno.dataset WHERE share = 1`)
		}
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}

	// No scan of these has a ring, since each is under a quarter of the buffers.
	p.source.Exec(`CREATE TABLE parted (id int, filler text) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO parted SELECT n, repeat('x', 1000) FROM generate_series(1, 7000) n`)
	Enqueue(p.store, p.arguments("CREATE UNIQUE INDEX ON parted (id)"))
	wait, _ := StartRunner(t, p.store)
	p.source.Await("PgSleep", `SELECT wait_event FROM pg_stat_activity WHERE query LIKE 'COPY%'`)
	wait()
	p.store.Expect("7000", `SELECT table_rows FROM pgdyno.results`)
}

func TestATableThatIsUpdatedDuringItsCopyIsCopiedInOneSnapshot(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for _, test := range []struct{ server, ddl string }{
		{"source", "CREATE UNIQUE INDEX ON crate (id)"},
		{"source", "CREATE INDEX ON crate (id)"},
		{"target", "CREATE UNIQUE INDEX ON crate (id)"},
	} {
		p := newPair(t, crates)
		Enqueue(p.store, OneValue+test.server+" => "+quote.Literal(p.source.Conninfo())+", ddl => "+quote.Literal(test.ddl)+", ")
		PauseAfterTwoPieces(t, p.store)
		p.source.Exec(`UPDATE crate SET code = upper(code) WHERE id % 3 = 0`)
		Work(t, p.store)
		p.store.Expect("done|1|1|", SweepState)
		p.store.Expect("30000", `SELECT table_rows FROM pgdyno.results`)
		p.expectTidy()
	}
}

func TestNoSnapshotIsHeldForLong(t *testing.T) {
	t.Parallel()
	p := newPair(t, crates)
	Enqueue(p.store, p.arguments("CREATE INDEX ON crate (id)"))
	PauseAfterTwoPieces(t, p.store)
	p.store.Exec(`UPDATE _pgdyno.dataset SET spent = '1 h'`)
	p.source.Exec(`UPDATE crate SET code = upper(code) WHERE id % 3 = 0`)
	Work(t, p.store)
	pgtest.Contains(t, p.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed|", "would hold that for 01:00:", "smaller sample")
	p.expectTidy()
}
