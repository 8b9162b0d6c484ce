//go:build linux

package jobs_test

import (
	"os"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/cache"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const cold = `cache => 'cold', rows => 50000, ` + OneSubject + Serial + OneValue

// coldStore has small shared buffers, which are quick to flood, and fsync, without which pages stay dirty and cached.
func coldStore(t *testing.T, major int, mayFlood string) *pgtest.DB {
	t.Helper()
	return pgtest.Start(t, major, pgtest.Settings{"fsync": "on", "shared_buffers": "8MB", "pgdyno.may_flood_buffers": mayFlood}).Store(t)
}

func expectColdTrials(store *pgtest.DB) {
	store.Expect("done|cold", `SELECT state, cache FROM pgdyno.sweeps`)
	// The kernel keeps a page that is in use at that moment.
	store.Expect("t|t", `SELECT DISTINCT cached_bytes <= 16384, read_bytes > 40 * table_rows FROM pgdyno.trials WHERE outcome = 'ok'`)
	store.Expect("", Warning, "all_cached")
	store.Expect("plpgsql", `SELECT extname FROM pg_extension`)
	store.ExpectTidy()
}

func TestColdBuildsReadTheDisk(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		store := coldStore(t, major, "on")
		Sweep(t, store, cold+`rounds => 2, `)
		expectColdTrials(store)
	})
}

func TestPgfincoreMakesBuildsCold(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, 15, "on")
	store.Extension("pgfincore")
	store.Exec(`DROP EXTENSION pgfincore`)
	Sweep(t, store, cold)
	store.Expect("pgfincore", `SELECT file_eviction FROM _pgdyno.server`)
	expectColdTrials(store)
}

func TestOnlyTheCopyOfATableIsEvicted(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, 18, "off")
	store.Exec(`CREATE EXTENSION pg_buffercache;
		CREATE TABLE t (id int, note text STORAGE EXTERNAL) PARTITION BY HASH (id);
		CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO t SELECT n, repeat('x', 3000) FROM generate_series(1, 100) n`)
	Sweep(t, store, `cache => 'cold', ddl => 'CREATE INDEX ON t (md5(note))', `+Serial+OneValue)
	store.Expect("ok|t|t", `SELECT DISTINCT outcome, cached_bytes <= 16384, read_bytes > 300000 FROM pgdyno.trials`)
	store.Expect("1", `SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t0') AND relforknumber = 0`)
}

func TestAColdForecastHasTheMeasuredRate(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, pgtest.Default, "on")
	Sweep(t, store, cold+`sample => '1/2', `)
	expectColdTrials(store)
	pgtest.Contains(t, store.Text(`SELECT caveat FROM pgdyno.forecast('s', 1 << 30)`), "will outgrow the cache", "as measured in the cold trials")

	// On a disk of 10MB a second, the table, the temp files and the index take longer than all else.
	store.Exec(`UPDATE _pgdyno.dataset SET disk_seconds_per_byte = 1e-7`)
	store.Expect("t|t", `
		SELECT DISTINCT seconds > 1e-7 * (40::float8 * table_rows + temp_bytes + index_bytes), high_seconds > seconds
		FROM pgdyno.forecast('s', 1 << 30)`)
}

func TestABuildThatPushesItsTableOutOfTheCacheWasCold(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, pgtest.Default, "on")
	store.Exec(`CREATE TABLE t AS SELECT generate_series(200000, 1, -1) AS id`)
	atLastRow := pgtest.NewGate(store, "current_query() LIKE 'CREATE INDEX%'")
	Enqueue(store, `cache => 'cold', ddl => 'CREATE INDEX ON t USING `+pgtest.GatedIndex+`', `+Serial+OneValue)
	wait, _ := StartRunner(t, store)
	atLastRow.AwaitBuild("")
	file := store.Text(`SELECT current_setting('data_directory') || '/' || pg_relation_filepath($1::regclass)`, ScratchTable(store))
	_, err := cache.Evict([]string{file})
	pgtest.Must(t, err)
	atLastRow.Open()
	wait()
	store.Expect("ok", `SELECT DISTINCT outcome FROM pgdyno.trials`)
}

func TestColdIsRefusedWithoutTheMeans(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, 14, "off")
	store.Refuses(`SELECT pgdyno.sweep(cache => 'cold')`, "pg_buffercache_evict", "PostgreSQL 17", "pgdyno.may_flood_buffers")
	store.Refuses(`SELECT pgdyno.sweep(cache => 'tepid')`, "tepid", "warm", "cold")

	owner := store.Server.Database(t).NewRole("CREATE")
	owner.Install()
	owner.Refuses(`SELECT pgdyno.sweep(cache => 'cold')`, "need a superuser", "private server")
}

func TestAnEvictionThatFailsIsNotBlamedOnTheIndex(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, pgtest.Default, "on")
	store.Exec(`CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no extensions here'; END $$;
		CREATE EVENT TRIGGER forbid ON ddl_command_start WHEN TAG IN ('CREATE EXTENSION') EXECUTE FUNCTION forbid()`)
	Sweep(t, store, cold)
	pgtest.Contains(t, store.Text(SweepState), "failed|0|", "were not cold", "no extensions here")
}

func TestAWarmBuildIsNeverCalledCold(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := coldStore(t, pgtest.Default, "on")
	// The files of a tmpfs cannot leave the cache.
	inMemory, err := os.MkdirTemp("/dev/shm", "pgdyno-test-")
	if err != nil {
		pgtest.Lacks(t, "/dev/shm")
	}
	t.Cleanup(func() { _ = os.RemoveAll(inMemory) })
	pgtest.Must(t, os.Chmod(inMemory, 0o777))
	store.Exec(`COPY (SELECT) TO PROGRAM 'cat; mkdir ` + inMemory + `/space'`)
	store.Exec(`CREATE TABLESPACE memory LOCATION '` + inMemory + `/space'`)
	store.Exec(`CREATE TABLE t TABLESPACE memory AS SELECT n AS id FROM generate_series(1, 10000) n`)

	Sweep(t, store, `cache => 'cold', ddl => 'CREATE INDEX ON t (id)', `+Serial+OneValue)
	pgtest.Contains(t, store.Text(SweepState), "failed|0|", "were not cold", "stayed in the cache")
	if attempts := store.Text(Attempts); strings.Contains(attempts, "ok") {
		t.Errorf("the attempts are %s", attempts)
	}
	store.ExpectTidy()
}
