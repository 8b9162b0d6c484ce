package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// The buckets of 400,000 rows take 12MB, and those of a sample less than any candidate.
func TestAHashIndexSortsOnlyIfItsBucketsPassTheMemory(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 400000, sample => '1/4', definition => 'hash (id)', confirm => true, vary => '{"maintenance_work_mem": ["4MB", "64MB"]}', `+OneSubject+Serial)
	store.Expect("4MB|t|t|t\n64MB|f|t|t", `
		SELECT f.candidate, f.temp_bytes > 0, abs(f.temp_bytes - r.temp_bytes) <= 0.05 * r.temp_bytes, abs(f.index_bytes - r.index_bytes) < 0.05 * r.index_bytes
		FROM pgdyno.forecast('s') f JOIN pgdyno.results r USING (settings, table_rows) ORDER BY f.memory_kb`)
}

func TestBuildsThatSortOnTheSideHaveTempFiles(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for name, index := range map[string]string{
		"gin":     `rows => 300000, key => 'int4[]', definition => 'gin (id)', vary => '{"maintenance_work_mem": "64MB"}', settings => '{"max_parallel_maintenance_workers": 1}', `,
		"ivfflat": `rows => 200000, key => 'vector(8)', definition => 'ivfflat (id vector_l2_ops) WITH (lists = 10)', ` + OneValue + Serial,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := pgtest.Shared(t, 18).Store(t)
			store.Extension("vector")
			Enqueue(store, index+`sample => '1/8', confirm => true, `+OneSubject)
			planned := store.Text(`SELECT disk_temp_bytes FROM pgdyno.sweeps`)
			Work(t, store)
			store.Expect("t|t|t", `SELECT r.temp_bytes > 0, abs(f.temp_bytes - r.temp_bytes) < 0.25 * r.temp_bytes, $1::float8 / r.temp_bytes BETWEEN 0.9 AND 3
				FROM pgdyno.forecast('s') f JOIN pgdyno.results r USING (settings, table_rows)`, planned)
		})
	}
}

func TestAMinimalWalHasNoIndexInIt(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"wal_level": "minimal", "max_wal_senders": "0"}).Store(t)
	Sweep(t, store, `rows => 8000000, sample => '400k', `+OneSubject+Serial+OneValue)
	store.Expect("t|t", `SELECT total_wal_bytes <= disk_table_bytes, wal_bytes < 0.05 * index_bytes FROM pgdyno.sweeps, pgdyno.forecast('s')`)

	// As if another session had written during the builds on the largest sample.
	store.Exec(`UPDATE _pgdyno.trial SET wal_bytes = wal_bytes + 4e6 WHERE table_rows = (SELECT max(table_rows) FROM _pgdyno.trial)`)
	store.Expect("t", `SELECT wal_bytes < 0.05 * index_bytes FROM pgdyno.forecast('s')`)
}

func TestAConcurrentBuildWritesEvenAMinimalWal(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"wal_level": "minimal", "max_wal_senders": "0"}).Store(t)
	store.Exec(`CREATE TABLE t AS SELECT id FROM generate_series(1, 400000) id; ANALYZE t`)
	Sweep(t, store, `ddl => 'CREATE INDEX CONCURRENTLY ON t (id)', sample => '1/2', `+Serial+OneValue)
	store.Expect("t|t", `SELECT total_wal_bytes > disk_table_bytes, wal_bytes > 0.7 * index_bytes FROM pgdyno.sweeps, pgdyno.forecast('s')`)
}

func TestOneUnloggedPartitionLeavesTheWalOfTheOthers(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE TABLE t (id int) PARTITION BY RANGE (id);
		CREATE TABLE kept PARTITION OF t DEFAULT; CREATE UNLOGGED TABLE staged PARTITION OF t FOR VALUES FROM (1) TO (1000);
		INSERT INTO t SELECT generate_series(1, 200000); ANALYZE t`)
	Sweep(t, store, `ddl => 'CREATE INDEX ON t (id)', sample => '1/2', `+Serial+OneValue)
	store.Expect("t", `SELECT wal_bytes > 0.7 * index_bytes FROM pgdyno.forecast('s')`)
}

func TestAutoBuildsASmallTableWhole(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 20000, sample => ' Auto ', `+OneSubject+OneValue)
	store.Expect("done|20000|0", `SELECT state, table_rows, (SELECT count(*) FROM pgdyno.samples) FROM pgdyno.sweeps, pgdyno.results`)
}

// The store gets the times of a machine without noise, since one stall on the smallest sample looks like start-up.
func TestAutoAnswersForALargeTableFromFewBuilds(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	for startup, want := range map[string]string{"0.005": "{1,4}|2", "0.1": "{1,4,16}|2"} {
		store.Exec(`CREATE OR REPLACE FUNCTION set_time() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				NEW.seconds := ` + startup + ` + NEW.table_rows * 3e-7; NEW.phases := NULL; RETURN NEW; END $$;
			CREATE OR REPLACE TRIGGER set_time BEFORE UPDATE ON _pgdyno.trial FOR EACH ROW WHEN (NEW.outcome = 'ok') EXECUTE FUNCTION set_time()`)
		Sweep(t, store, `rows => 30000000, sample => 'auto', rounds => NULL, `+OneSubject+Serial)
		store.Expect("done|t", `SELECT state, trials_done = trials_planned FROM pgdyno.sweeps`)
		store.Expect("t", `SELECT min(table_rows) BETWEEN 5e4 AND 25e4 FROM pgdyno.trials`)
		store.Expect(want, `SELECT array_agg(DISTINCT round(table_rows / smallest)), max(round)
			FROM pgdyno.trials, (SELECT min(table_rows)::float8 AS smallest FROM pgdyno.trials) sizes`)
		store.Expect("t", `SELECT count(*) <= 3 AND count(*) = count(seconds) FROM pgdyno.forecast('s')`)
		store.ExpectTidy()
		store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}
