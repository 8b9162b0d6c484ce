package jobs_test

import (
	"runtime"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const outcomes = `SELECT string_agg(candidate || ' ' || outcome, ', ' ORDER BY memory_kb, attempt) FROM pgdyno.trials WHERE sweep = 's' AND NOT warmup`

func TestACandidateFailsOnceAndTheSweepGoesOn(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	pgtest.NewGate(store, "current_setting('maintenance_work_mem') = '4MB'")
	// No test can safely exhaust the machine's memory or disk, so a function raises their errors.
	store.Exec(`CREATE FUNCTION want(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		CASE current_setting('maintenance_work_mem')
			WHEN '8MB' THEN RAISE out_of_memory USING MESSAGE = 'no memory';
			WHEN '16MB' THEN RAISE disk_full USING MESSAGE = 'no disk';
			ELSE RETURN id; END CASE; END $$`)
	Sweep(t, store, `rows => 50000, definition => 'btree (gate(want(id)))', rounds => 2, trial_timeout => '4s', settings => '{"temp_file_limit": "64kB"}',
		vary => '{"maintenance_work_mem": ["1MB", "4MB", "8MB", "16MB", "32MB"]}', `+OneSubject)

	store.Expect("done|6|6|", SweepState)
	store.Expect("1MB failed, 4MB timed_out, 8MB failed, 16MB failed, 32MB ok, 32MB ok", outcomes)
	pgtest.Contains(t, store.Text(Warning, "candidate_failed"),
		"1MB: temporary file size exceeds", "Raise temp_file_limit", "4MB: canceling statement due to statement timeout", "Raise trial_timeout",
		"8MB: no memory|The server does not have this much", "16MB: no disk|Free some disk")
	store.Expect("32MB|provisional|t", `SELECT candidate, verdict, reason LIKE '%The build failed at 1MB, 4MB, 8MB, 16MB%' FROM pgdyno.recommend('s')`)
}

func TestASubjectThatCannotBeBuiltFailsOnce(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 100, distinct_keys => 5, definition => 'UNIQUE btree (id)', rounds => 5, `+OneSubject+TwoValues)
	store.Expect("w:failed", Attempts)
	pgtest.Contains(t, store.Text(SweepState), `failed|0|0|could not create unique index "random"`)
	pgtest.Contains(t, store.Text(Warning, "subject_failed"), "Remove the duplicates")
	store.ExpectTidy()
}

func TestIVFFlatWithTooLittleMemory(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Extension("vector")
	Sweep(t, store, `rows => 3000, key => 'vector(16)', definition => 'ivfflat (id) WITH (lists = 200)', `+OneSubject+TwoValues)
	store.Expect("1MB failed, 64MB ok", outcomes)
	pgtest.Contains(t, store.Text(Warning, "candidate_failed"), "memory required is", "does not spill")
}

func TestParallelHNSWWithTooLittleSharedMemory(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		pgtest.Lacks(t, "Linux, which refuses at once a segment larger than /dev/shm")
	}
	store := pgtest.Shared(t, 18).Store(t)
	store.Extension("vector")
	Sweep(t, store, `rows => 300, key => 'vector(8)', definition => 'hnsw (id vector_l2_ops)', vary => '{"maintenance_work_mem": ["16MB", "2047GB"]}',
		settings => '{"max_parallel_maintenance_workers": 1}', `+OneSubject)
	store.Expect("16MB ok, 2047GB failed", outcomes)
	pgtest.Contains(t, store.Text(Warning, "candidate_failed"), "shared memory segment", "/dev/shm", "shm_size")
}

func TestACandidateThatCrashesTheServerTwiceIsSetAside(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "current_setting('maintenance_work_mem') = '1GB'")
	// This seed puts 1GB before 2GB in the first round.
	Enqueue(store, Gated+`rounds => 2, seed => 1, vary => '{"maintenance_work_mem": ["64MB", "1GB", "2GB"]}', `)
	wait, _ := StartRunner(t, store)
	first := gate.AwaitBuild("")
	pgtest.Kill(t, first)
	pgtest.Kill(t, gate.AwaitBuild(first))
	wait()

	store.Expect("64MB ok, 64MB ok, 1GB interrupted, 1GB failed, 2GB skipped", outcomes)
	store.Expect("3", `SELECT count(*) FROM pgdyno.trials WHERE warmup AND outcome = 'ok'`)
	pgtest.Contains(t, store.Text(Warning, "candidate_failed"), "1GB: the server crashed twice", "2GB: set aside, since the server crashed twice at 1GB")
	store.Expect("done|4|4|", SweepState)
	store.ExpectTidy()
}

func TestRestartsAreNotTheCandidatesFault(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "current_setting('maintenance_work_mem') = '1MB'")
	Enqueue(store, Gated+TwoValues)
	wait, _ := StartRunner(t, store)
	for _, mode := range []string{"immediate", "immediate", "fast"} {
		gate.AwaitBuild("")
		store.Server.Restart(t, mode)
	}
	gate.AwaitBuild("")
	gate.Open()
	wait()
	store.Expect("1MB interrupted, 1MB interrupted, 1MB interrupted, 1MB ok, 64MB ok", outcomes)
	store.Expect("4", `SELECT count(*) FROM pgdyno.trials WHERE warmup AND outcome = 'ok'`)
}

func TestABuildThatIsAlwaysCutOffIsNotTriedForEver(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "current_setting('maintenance_work_mem') = '1MB'")
	Enqueue(store, Gated+TwoValues)
	wait, _ := StartRunner(t, store)
	pid := ""
	for _, function := range []string{"pg_cancel_backend", "pg_terminate_backend", "pg_cancel_backend", "pg_terminate_backend", "pg_cancel_backend"} {
		pid = gate.AwaitBuild(pid)
		store.Exec("SELECT "+function+"($1)", pid)
	}
	wait()
	store.Expect("1MB interrupted, 1MB interrupted, 1MB interrupted, 1MB interrupted, 1MB failed, 64MB ok", outcomes)
}

func TestLosingTheWatchersConnectionCostsNoBuild(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	Enqueue(store, Gated+OneValue)
	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	store.Expect("t", `SELECT bool_and(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity WHERE application_name ~ '^pgdyno \w+$'`)
	gate.Open()
	wait()
	store.Expect("w:ok ok", Attempts)
}

func TestAStepThatIsAlwaysCutOffFailsItsSweep(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE FUNCTION watchdog() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE query_canceled USING MESSAGE = ''too long''; END';
		CREATE EVENT TRIGGER watchdog ON ddl_command_end WHEN TAG IN ('COMMENT') EXECUTE FUNCTION watchdog()`)
	Sweep(t, store, `rows => 10, `+OneSubject+OneValue)
	store.Expect("failed|0|0|the load step was cut off ten times in a row, last by: too long", SweepState)
	store.ExpectTidy()
}

func TestAReaderOfTheScratchTableIsWaitedForInTheOpen(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	Enqueue(store, Gated+OneValue)
	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	dump := store.As(store.User)
	dump.Exec(`BEGIN; LOCK ` + ScratchTable(store) + ` IN ACCESS SHARE MODE`)
	gate.Open()
	store.Await("a lock that another session holds on the table", `SELECT waiting_for FROM pgdyno.sweeps`)
	dump.Exec(`COMMIT`)
	wait()
	store.Expect("w:ok ok", Attempts)
}

func TestWaitingForALockedSourceKeepsTheBudget(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE TABLE t AS SELECT 1 AS id`)
	Enqueue(store, `ddl => 'CREATE INDEX ON t (id)', budget => '1s', `)
	store.As(store.User).Exec(`BEGIN; LOCK t`)
	Work(t, store)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "the budget ran out while waiting for a lock")
}

func TestATargetThatIsGoneKeepsNoRunnerBusy(t *testing.T) {
	t.Parallel()
	store, target := pgtest.Store(t), pgtest.Start(t, pgtest.Default, nil).Database(t)
	gate := pgtest.NewGate(target, "true")
	Enqueue(store, Gated+OneValue+`target => '`+target.Conninfo()+`', `)
	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	_, err := target.Server.Stop(t.Context(), "immediate")
	pgtest.Must(t, err)
	store.Exec(`SELECT pgdyno.cancel('s')`)
	wait()
	store.Await("cancelled|no runner", `SELECT state, waiting_for FROM pgdyno.sweeps`)
	store.Exec(`SELECT pgdyno.remove_target($1)`, target.Conninfo())
	store.ExpectTidy()
}
