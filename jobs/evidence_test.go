package jobs_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

var tempFile = regexp.MustCompile(`(?m)^pgdyno \w+ job (\d+) LOG:  temporary file: .* size (\d+)`)

func TestEvidenceAgreesWithTheServersOwnRecords(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		server := pgtest.Start(t, major, pgtest.Settings{"log_temp_files": "0", "log_line_prefix": "%a ", "autovacuum": "off"})
		// The store is elsewhere, so that all WAL on this server is the sweep's.
		store, target := pgtest.Store(t), server.Database(t).NewRole("CREATE")
		admin := target.As("postgres")
		admin.Exec(`CREATE TABLE wal (job bigint, at pg_lsn); GRANT ALL ON wal TO PUBLIC;
			CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
				INSERT INTO public.wal VALUES (substring(current_setting('application_name') FROM 'job (\d+)')::bigint, pg_current_wal_insert_lsn()); END $$;
			CREATE EVENT TRIGGER before ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION note();
			CREATE EVENT TRIGGER after ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION note()`)
		Sweep(t, store, `rows => 300000, keep => true, target => '`+target.Conninfo()+`', `+OneSubject+
			`vary => '{"maintenance_work_mem": ["1MB", "8MB", "64MB"], "max_parallel_maintenance_workers": [0, 1]}', `)

		store.Expect("1MB, 0 workers|0|t|2|t\n1MB, 1 worker|1|t|3|t\n8MB, 0 workers|0|t|1|t\n8MB, 1 worker|1|t|2|t\n64MB, 0 workers|0|f|0|f\n64MB, 1 worker|1|f|1|t",
			`SELECT candidate, workers_launched, spilled, merge_passes, temp_bytes > 0 FROM pgdyno.results ORDER BY memory_kb, workers_launched`)
		store.Expect(admin.Text(`SELECT pg_relation_size($1::text || '_idx')`, ScratchTable(store)), `SELECT DISTINCT index_bytes FROM pgdyno.trials`)
		store.Expect("t|t|t", `SELECT bool_and(settings <@ settings_in_effect), bool_and(cpu_seconds BETWEEN 0.01 AND seconds * (workers_launched + 1) + 0.05),
			bool_and((SELECT sum(value::float8) FROM jsonb_each_text(phases)) BETWEEN 0.01 AND seconds + 0.03) FROM pgdyno.trials`)

		log := server.Log(t)
		logged := map[string]int{}
		for _, m := range tempFile.FindAllStringSubmatch(log, -1) {
			size, _ := strconv.Atoi(m[2])
			logged[m[1]] += size
		}
		for _, job := range strings.Fields(store.Text(`SELECT job_id FROM _pgdyno.trial`)) {
			runs := strings.Count(log, "job "+job+" LOG:  worker -1 finished writing run") + strings.Count(log, "job "+job+" LOG:  worker 0 finished writing run") +
				strings.Count(log, "job "+job+" LOG:  worker 1 finished writing run")
			wal := admin.Text(`SELECT max(at) - min(at) FROM wal WHERE job = $1`, job)
			store.Expect("t|t|t", `SELECT abs(temp_bytes - $2) <= 16384, sort_runs = $3, wal_bytes - $4 BETWEEN 0 AND 0.02 * wal_bytes FROM _pgdyno.trial WHERE job_id = $1`,
				job, fmt.Sprint(logged[job]), fmt.Sprint(runs), wal)
			// From 15 on the server announces each pass.
			if passes := strings.Count(log, "job "+job+" LOG:  starting merge pass"); major >= 15 {
				store.Expect("t", `SELECT merge_passes = $2 OR workers_launched > 0 FROM _pgdyno.trial WHERE job_id = $1`, job, fmt.Sprint(passes))
			}
		}
	})
}

func TestWorkersAgreeWithPgStatActivity(t *testing.T) {
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		store := pgtest.Start(t, major, pgtest.Settings{"max_parallel_workers": "2"}).Store(t)
		store.Exec(`CREATE FUNCTION held(int) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN
			WHILE EXISTS (SELECT FROM pg_lock_status() WHERE locktype = 'advisory' AND classid = 0 AND objid = 7) LOOP PERFORM pg_sleep(0.02); END LOOP;
			RETURN $1; END $$`)
		Enqueue(store, `rows => 1000, definition => 'btree (held(id))', settings => '{"max_parallel_maintenance_workers": 3}', `+OneSubject+OneValue)
		store.Exec(`SELECT pg_advisory_lock(7)`)
		wait, _ := StartRunner(t, store)
		store.Await("2", `SELECT count(*) FROM pg_stat_activity WHERE leader_pid IS NOT NULL AND wait_event = 'PgSleep'`)
		store.Exec(`SELECT pg_advisory_unlock(7)`)
		wait()

		store.Expect("3|2", `SELECT workers_requested, workers_launched FROM pgdyno.trials WHERE warmup`)
		pgtest.Contains(t, store.Text(Warning, "workers_not_launched"), "3 workers requested", "max_parallel_workers = 2")
		pgtest.Contains(t, store.Text(Statement), "SET max_parallel_maintenance_workers = '3';", "ALTER TABLE your_table SET (parallel_workers = 3);\n"+
			"  CREATE INDEX ON your_table USING btree (public.held(id));\n  ALTER TABLE your_table RESET (parallel_workers);")
	})
}

func TestMemoryAlsoChangesWorkersUnlessTheyArePinned(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	Sweep(t, store, `rows => 600000, vary => '{"maintenance_work_mem": ["32MB", "64MB", "256MB"]}', `+OneSubject)
	store.Expect("0 1 2", `SELECT string_agg(workers_launched::text, ' ' ORDER BY memory_kb) FROM pgdyno.results`)
	store.Expect("f|t", `SELECT spilled, temp_bytes > 0 FROM pgdyno.results WHERE candidate = '256MB'`)
	pgtest.Contains(t, store.Text(Warning, "workers_varied"), "Memory was not the only thing that changed", "from 0 to 2 workers")
}

func TestWhyNoWorkerWasLaunched(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE FUNCTION risky(int) RETURNS int IMMUTABLE PARALLEL UNSAFE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'`)
	for arguments, why := range map[string]string{
		`settings => '{"max_parallel_maintenance_workers": 2, "max_parallel_workers": 0}', `:         "max_parallel_workers = 0",
		`settings => '{"max_parallel_maintenance_workers": 2}', definition => 'btree (risky(id))', `: "public.risky(integer) is not PARALLEL SAFE",
	} {
		Sweep(t, store, arguments+`rows => 1000, `+OneSubject+OneValue)
		store.Expect("0", `SELECT DISTINCT workers_launched FROM pgdyno.trials`)
		pgtest.Contains(t, store.Text(Warning, "workers_not_launched"), why)
		store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}

func TestGINHasWorkersFromVersion18(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for major, want := range map[int]string{17: "0 0|1", 18: "0 1|0"} {
		store := pgtest.Start(t, major, nil).Store(t)
		store.Extension("pg_trgm")
		Sweep(t, store, `rows => 5000, key => 'text', definition => 'gin (id gin_trgm_ops)', vary => '{"max_parallel_maintenance_workers": [0, 1]}', `+OneSubject)
		store.Expect(want, `SELECT string_agg(workers_launched::text, ' ' ORDER BY candidate),
			(SELECT count(*) FROM pgdyno.warnings WHERE code = 'workers_no_effect' AND message LIKE 'Workers have no effect%') FROM pgdyno.results`)
		// GIN does not say when it runs out of memory.
		store.Expect("0", `SELECT count(spilled) FROM pgdyno.trials`)
	}
}

func TestWhereAnHNSWGraphStopsFitting(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, 18, nil).Store(t)
	store.Extension("vector")
	Sweep(t, store, `rows => 10000, key => 'vector(32)', definition => 'hnsw (id vector_l2_ops) WITH (ef_construction = 32)',
		vary => '{"maintenance_work_mem": ["1MB", "4MB", "16MB"]}', `+OneSubject+Serial)
	store.Expect("1MB|t|1200|0\n4MB|t|5000|0\n16MB|f||0",
		`SELECT candidate, spilled, CASE WHEN graph_full_at < 2000 THEN trunc(graph_full_at, -2) ELSE round(graph_full_at, -3) END, temp_bytes FROM pgdyno.results ORDER BY memory_kb`)
	store.Expect("t|t", `SELECT needed_kb BETWEEN 7500 AND 8500, (SELECT bool_and(phases ? 'loading tuples') FROM pgdyno.trials) FROM pgdyno.subjects`)
	pgtest.Contains(t, store.Text(`SELECT reason FROM pgdyno.recommend('s')`), "16MB (the graph fits in memory)")
}

// The candidates that pgdyno chooses really lie on the sides of the points that they are named for.
func TestChosenCandidatesDoWhatTheyWereChosenFor(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		store := pgtest.Start(t, major, nil).Store(t)
		Sweep(t, store, `rows => 250000, key => 'uuid', `+OneSubject+Serial)
		store.Expect("several merge passes|t|2\none merge pass|t|1\na few long runs|t|1\nno spill|f|0\nthe server's current setting|f|0",
			`SELECT chosen_for, spilled, merge_passes FROM pgdyno.results JOIN pgdyno.candidates USING (sweep, subject, settings, memory_kb) ORDER BY memory_kb`)
	})
}

func TestCandidatesThatDoTheSameBuildCountAsOne(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 1000, rounds => 5, vary => '{"maintenance_work_mem": ["1GB", "64MB", "8MB"]}', `+OneSubject)
	store.Expect("64MB|no_difference|0.0", `SELECT candidate, verdict, gain_percent FROM pgdyno.recommend('s')`)
	pgtest.Contains(t, store.Text(Warning, "all_alike"), "the sort fits in memory")
	pgtest.Contains(t, store.Text(Warning, "all_cached"), "effective_cache_size")
}

func TestACheckpointInsideABuildIsMarked(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "current_setting('maintenance_work_mem') = '1MB'")
	Enqueue(store, Gated+TwoValues)
	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	store.Exec(`CHECKPOINT`)
	gate.Open()
	wait()
	store.Expect("1MB|t\n64MB|f", `SELECT candidate, checkpoint_inside FROM pgdyno.trials WHERE NOT warmup ORDER BY memory_kb`)
	pgtest.Contains(t, store.Text(Warning, "checkpoint_inside"), "max_wal_size")
}

// Tracing a sort for every row would be most of what is timed.
func TestAnExpressionThatSortsIsTimedWithoutTheTrace(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE FUNCTION least_of(int[]) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n FROM unnest($1) n ORDER BY n LIMIT 1'`)
	Sweep(t, store, `rows => 2000, key => 'int4[]', definition => 'btree (least_of(id))', `+OneSubject+OneValue)
	store.Expect("w:interrupted w:ok ok", Attempts)
	store.Expect("1|0|||", `SELECT n, workers_launched, spilled, temp_bytes, sort_runs FROM pgdyno.results`)
}

// Debian's PostgreSQL, which is 15, comes with translations.
func TestEvidenceInGerman(t *testing.T) {
	pgtest.Slow(t)
	locales, err := os.MkdirTemp("", "pgdyno-locales-")
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, os.RemoveAll(locales)) })
	pgtest.Must(t, os.Chmod(locales, 0o755))
	if exec.CommandContext(t.Context(), "localedef", "-i", "de_DE", "-f", "UTF-8", locales+"/de_DE.UTF-8").Run() != nil {
		pgtest.Lacks(t, "localedef and the sources of the German locale")
	}
	t.Setenv("LOCPATH", locales)
	server := pgtest.Start(t, 15, pgtest.Settings{"lc_messages": "de_DE.UTF-8"})
	store := server.Database(t).NewRole("CREATE")
	store.Install()
	Sweep(t, store, `rows => 200000, settings => '{"max_parallel_maintenance_workers": 1}', `+OneSubject+OneValue)
	if !strings.Contains(server.Log(t), "verstrichen") {
		pgtest.Lacks(t, "a PostgreSQL 15 with translations")
	}
	store.Expect("1|t|2|t|t", `SELECT workers_launched, spilled, merge_passes, temp_bytes > 0, cpu_seconds > 0 FROM pgdyno.results`)
}

func TestTheValidationOfAConcurrentBuildSaysNothingOfItsMemory(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT box(point(n, n)) AS b FROM generate_series(1, 500) n`)
	Sweep(t, store, TwoValues+`ddl => 'CREATE INDEX CONCURRENTLY ON t USING gist (b)', `)
	store.Expect("2|0|0", `SELECT count(*), count(spilled), count(cpu_seconds) FROM pgdyno.results`)
}
