package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// factsAgree checks, for each finalist, the forecast of all that is not a time.
const factsAgree = `
	SELECT f.candidate, f.spills = r.spilled, f.merge_passes = r.merge_passes, abs(f.index_bytes - r.index_bytes) < 0.05 * r.index_bytes,
	       abs(f.temp_bytes - r.temp_bytes) <= 0.05 * r.temp_bytes, f.measured_seconds = r.median_seconds
	FROM pgdyno.forecast('s') f JOIN pgdyno.results r USING (subject, settings, table_rows) ORDER BY f.memory_kb`

func TestSamplesAnswerForTheFullSize(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 400000, sample => '25%', rounds => 2, `+OneSubject+Serial+TwoValues)
	store.Expect("done|t", `SELECT state, trials_done = trials_planned FROM pgdyno.sweeps`)
	store.Expect("25000 50000 100000", `SELECT string_agg(table_rows::text, ' ' ORDER BY table_rows) FROM (SELECT DISTINCT table_rows FROM pgdyno.trials) t`)
	store.Expect("t", `SELECT max(attempt) FILTER (WHERE round = 1) < max(attempt) FILTER (WHERE round = 2 AND table_rows = 25000) FROM pgdyno.trials`)
	store.Expect("t|t", `SELECT r.seconds = f.seconds, r.reason LIKE '%on 400,000 rows%' FROM pgdyno.recommend('s') r JOIN pgdyno.forecast('s') f USING (settings) WHERE f.picked`)
	store.ExpectTidy()

	store.Exec(`SELECT pgdyno.extend('s', 1)`)
	Work(t, store)
	store.Expect("done|3|100000", `SELECT DISTINCT state, n, max(table_rows) OVER () FROM pgdyno.sweeps, pgdyno.results`)
	store.ExpectTidy()
}

func TestConfirmBuildsTheFinalists(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]string{"int4": "", "numeric": "key => 'numeric', ", "duplicates": "distinct_keys => 130000, "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := pgtest.Store(t)
			// Past a million rows a numeric key gets wider, which no sample of the first rows would show.
			Sweep(t, store, `rows => 1300000, sample => '10%', confirm => true, `+data+OneSubject+Serial+`vary => '{"maintenance_work_mem": ["8MB", "256MB", "512MB"]}', `)
			store.Expect("8MB|t|t|t|t|t\n256MB|t|t|t|t|t", factsAgree)
			store.Expect("512MB", `SELECT candidate FROM pgdyno.candidates WHERE state = 'forecast'`)
			pgtest.Contains(t, store.Text(`SELECT reason FROM pgdyno.recommend('s')`), "finalists", "The samples had forecast", "and it took")
			store.ExpectTidy()
		})
	}
}

func TestASampleOfATable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`ALTER DATABASE ` + store.Name + ` SET pgdyno.piece_size = '2MB';
		CREATE TABLE t (id int PRIMARY KEY, block int) PARTITION BY RANGE (id);
		CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (100000); CREATE TABLE t2 PARTITION OF t DEFAULT;
		INSERT INTO t SELECT i, i % 100 FROM generate_series(1, 300000) i; CREATE INDEX rare ON t (id) WHERE block = 0`)
	store.Close()
	before := store.Dump("--schema=public")
	for _, percent := range []string{"1", "10"} {
		store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		Sweep(t, store, `indexes_of => 't', keep => true, seed => 1, sample => '`+percent+`%', `+Serial+TwoValues)
		store.Expect("done|6|t", `SELECT state, count(*), bool_and(table_rows <= 1.05 * 3000 * $1::float8) FROM pgdyno.sweeps, pgdyno.samples GROUP BY 1`, percent)
		// The rows are spread over the table, drawn singly, none twice, and in their order.
		store.Expect("t|t|t|t|t", `SELECT count(*) > 0.8 * 3000 * $1::float8, abs(avg(id) - 150000) < 15000, count(DISTINCT id) = count(*),
				avg((id = before + 1)::int) < 0.4, avg((id > before)::int) > 0.99
			FROM (SELECT id, lag(id) OVER (ORDER BY tableoid, ctid) AS before FROM `+store.Text(`SELECT scratch_table FROM pgdyno.samples ORDER BY table_rows DESC LIMIT 1`)+`) s`,
			percent)
	}
	store.Expect("t", `SELECT bool_and(abs(index_bytes::float8 / (SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree('t_pkey')) - 1) < 0.1)
		FROM pgdyno.forecast('s') WHERE subject = 't_pkey'`)
	if store.Dump("--schema=public") != before {
		t.Error("the table was changed")
	}
}

func TestSamplesGetTheWorkersOfTheFullSize(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	Sweep(t, store, `rows => 10000000, sample => '20k', vary => '{"maintenance_work_mem": ["16MB", "256MB"]}', `+OneSubject)
	store.Expect("16MB|0\n256MB|2", `SELECT candidate, workers FROM pgdyno.forecast('s')`)
	store.Expect("0|0\n2|2", `SELECT DISTINCT settings->>'max_parallel_maintenance_workers', workers_launched FROM pgdyno.trials ORDER BY 1`)
}

func TestFailuresOnASample(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	Sweep(t, store, `rows => 400000, sample => '25%', settings => '{"temp_file_limit": "1MB", "max_parallel_maintenance_workers": 0}', `+OneSubject+TwoValues)
	store.Expect("1MB|failed|f\n64MB|forecast|t", `SELECT candidate, state, seconds IS NOT NULL FROM pgdyno.candidates JOIN pgdyno.forecast('s') USING (candidate) ORDER BY position`)
	store.Expect("64MB", `SELECT candidate FROM pgdyno.recommend('s')`)
	pgtest.Contains(t, store.Text(Warning, "candidate_failed"), "1MB: on a sample:", "temp_file_limit")

	// Only 4MB is built, and it stands for 64MB.
	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	pgtest.NewGate(store, "true")
	Sweep(t, store, `sample => '100', rows => 400, trial_timeout => '100 ms', definition => '`+pgtest.GatedIndex+`', vary => '{"maintenance_work_mem": ["4MB", "64MB"]}', `+OneSubject+Serial)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "every candidate failed", "on a sample")

	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, store, `rows => 4000, distinct_keys => 10, definition => 'UNIQUE btree (id)', sample => '25%', confirm => true, `+OneSubject)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "could not create unique index")
	store.Expect("w:failed", Attempts)
	store.ExpectTidy()
}

func TestFailedFinalistsLeaveTheForecast(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	// Every build that spills fails, but only at full size, and the plan's estimate hides that.
	store.Exec(`CREATE FUNCTION too_low() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.temp_bytes := NEW.temp_bytes / 10; RETURN NEW; END $$;
		CREATE TRIGGER too_low BEFORE INSERT ON _pgdyno.definition FOR EACH ROW EXECUTE FUNCTION too_low()`)
	Sweep(t, store, `rows => 400000, sample => '5%', confirm => true, settings => '{"temp_file_limit": "2MB", "max_parallel_maintenance_workers": 0}', `+
		`vary => '{"maintenance_work_mem": ["2MB", "3MB", "4MB", "5MB"]}', `+OneSubject)
	store.Expect("done|provisional|forecast", `SELECT s.state, verdict, c.state FROM pgdyno.sweeps s, pgdyno.recommend('s') JOIN pgdyno.candidates c USING (settings)`)
	pgtest.Contains(t, store.Text(`SELECT reason FROM pgdyno.recommend('s')`), "By samples")
	pgtest.Contains(t, store.Text(`SELECT caveat FROM pgdyno.forecast('s', 4000000) WHERE picked`), "will pass temp_file_limit")
}

func TestABuildThatWouldPassTheTempFileLimitAtFullSizeIsNotAdvised(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	const limited = `rows => 400000, sample => '2%', settings => '{"temp_file_limit": "2MB", "max_parallel_maintenance_workers": 0}', ` + OneSubject
	Sweep(t, store, limited+TwoValues)
	store.Expect("1MB|failed\n64MB|forecast", `SELECT candidate, state FROM pgdyno.candidates ORDER BY position`)

	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, store, limited+OneValue)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "at full size its temp files of about 7.6MB would pass temp_file_limit")
	store.Expect("f", `SELECT bool_and(passes) FROM pgdyno.gate('s', 'time=1h')`)
}

func TestTinySamplesGiveNoTinyIndex(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 500000000, sample => '300', `+OneSubject+Serial+OneValue)
	store.Expect("t|t", `SELECT index_bytes BETWEEN 10e9 AND 12e9, caveat LIKE '%bytes are rough%' FROM pgdyno.forecast('s')`)
}

func TestABudgetGivesAnAnswerForAHugeTable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	Sweep(t, store, `preset => 'classic', rows => 1 << 26, budget => '30 s', confirm => true, `+OneSubject)
	store.Expect("done|t", `SELECT state, (SELECT max(table_rows) < 1e7 FROM pgdyno.trials) FROM pgdyno.sweeps`)
	store.Expect("provisional|t", `SELECT verdict, reason LIKE '%on 67,108,864 rows%' FROM pgdyno.recommend('s')`)
	pgtest.Contains(t, store.Text(Warning, "out_of_budget"), "no time to build the finalists")
	store.ExpectTidy()
	store.Exec(`SELECT pgdyno.extend('s')`)
	store.Expect("t", `SELECT arguments->>'sample' = (SELECT max(table_rows)::text FROM pgdyno.samples) FROM pgdyno.sweeps`)
}

func TestAGraphsMemoryIsForecast(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Extension("vector")
	Sweep(t, store, `rows => 6000, key => 'vector(8)', definition => 'hnsw (id vector_l2_ops) WITH (m = 8, ef_construction = 16)', sample => '50%', confirm => true, `+
		`vary => '{"maintenance_work_mem": ["1MB", "8MB"]}', `+OneSubject+Serial)
	store.Expect("1MB|t|t|4096\n8MB|f|f|4096", `SELECT f.candidate, f.spills, r.spilled, f.no_spill_kb FROM pgdyno.forecast('s') f
		JOIN pgdyno.results r USING (settings, table_rows) ORDER BY f.memory_kb`)
}
