package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const waiting = `SELECT string_agg(concat_ws(': ', name, state, waiting_for), ', ' ORDER BY name) FROM pgdyno.sweeps`

func TestPauseLetsTheNextSweepGoAndResumeWarmsUp(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	Enqueue(store, Gated+OneValue)
	Enqueue(store, `name => 'next', rows => 10, `+OneSubject+OneValue)
	store.Expect("next: queued: no runner, s: queued: no runner", waiting)

	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	store.Expect(`next: queued: sweep "s", s: running`, waiting)
	store.Await("random, warm-up: 4MB|t", `SELECT step, phase LIKE 'scanning table%' FROM pgdyno.sweeps WHERE name = 's'`)
	store.Exec(`SELECT pgdyno.pause('s')`)
	store.Expect(`next: queued: sweep "s", s: paused: the current step to end`, waiting)
	gate.Open()
	wait()
	store.Expect("next: done, s: paused: resume", waiting)

	store.Exec(`SELECT pgdyno.resume('s')`)
	Work(t, store)
	store.Expect("w:ok w:ok ok", Attempts)
	store.Refuses(`SELECT pgdyno.pause('s')`, "whose state is done")
	store.Refuses(`SELECT pgdyno.resume('nope')`, `no sweep "nope"`)
	store.ExpectTidy()
}

func TestCancelAndDropStopTheBuildAndCleanUp(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for function, left := range map[string]string{"cancel": "cancelled|0|0|", "drop_sweep": ""} {
		store := OwnStore(t)
		gate := pgtest.NewGate(store, "true")
		Enqueue(store, Gated+OneValue)
		wait, _ := StartRunner(t, store)
		gate.AwaitBuild("")
		store.Exec(`SELECT pgdyno.` + function + `('s')`)
		// The gate stays closed, so only a cancel can end the build.
		gate.AwaitNoBuild()
		wait()
		store.Expect(left, SweepState)
		store.ExpectTidy()
	}
}

func TestAFinishedSweepCanBeGivenMoreRounds(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Sweep(t, store, `rows => 1000, rounds => 2, `+OneSubject+TwoValues)
	store.Refuses(`SELECT pgdyno.extend('s', 999)`, "1 to 998")
	store.Exec(`SELECT pgdyno.extend('s', 3)`)
	store.Expect("queued|4|10|", SweepState)
	Work(t, store)
	store.Expect("done|10|10|", SweepState)
	store.Expect("w:ok ok ok ok ok w:ok ok ok ok ok ok ok", Attempts)
	store.ExpectTidy()
}

func TestWithoutRoundsTheSweepStopsWhenItIsClear(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE FUNCTION nap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		PERFORM pg_sleep(CASE current_setting('work_mem') WHEN '1MB' THEN 0.6 ELSE 0.05 END); RETURN $1; END $$`)
	Sweep(t, store, `rows => 1, definition => 'btree (nap(id))', vary => '{"work_mem": ["1MB", "2MB"]}', rounds => NULL, `+OneSubject)
	store.Expect("64MB, work_mem=2MB|clear", `SELECT candidate, verdict FROM pgdyno.recommend('s')`)
	store.Expect("dropped active", `SELECT string_agg(state, ' ' ORDER BY position) FROM pgdyno.candidates`)
	store.Expect("t", `SELECT max(n) < 10 AND min(n) < max(n) FROM pgdyno.results`)
}

func TestTheBudgetEndsEvenABuild(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	pgtest.NewGate(store, "true")
	Sweep(t, store, Gated+OneValue+`budget => '3s', `)
	store.Expect("done|0|0|", SweepState)
	store.Expect("interrupted|the budget ran out", `SELECT outcome, error FROM pgdyno.trials`)
	store.Expect("|No trial has finished.", `SELECT verdict, reason FROM pgdyno.recommend('s')`)
	pgtest.Contains(t, store.Text(Warning, "out_of_budget"), "00:00:03", "extend")
	store.ExpectTidy()
}

func TestSubjectsShareTheBudget(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	Sweep(t, store, `rows => 10, rounds => 1000, budget => '6s', `+TwoValues)
	store.Expect("done|t", `SELECT state, trials_done BETWEEN 4 AND 3999 FROM pgdyno.sweeps`)
	store.Expect("4|2", `SELECT count(*), (SELECT count(*) FROM pgdyno.warnings WHERE code = 'out_of_budget') FROM pgdyno.results`)
}

func TestASweepWaitsForItsTargetAndSaysSo(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	target := pgtest.Start(t, pgtest.Default, nil).Database(t)
	_, err := target.Server.Stop(t.Context(), "fast")
	pgtest.Must(t, err)
	Enqueue(store, `rows => 10, target => '`+target.Conninfo()+`', `+OneSubject+OneValue)
	Enqueue(store, `name => 'wrong', vary => '{"my.typo": 1}', target => '`+target.Conninfo()+`', `)
	wait, _ := StartRunner(t, store)
	store.Await("t", `SELECT waiting_for LIKE 'the target: cannot connect to the target at %' FROM pgdyno.sweeps WHERE name = 's'`)
	store.Refuses(`SELECT pgdyno.remove_target('`+target.Conninfo()+`')`, "still needs")

	_, err = target.Server.Start(t.Context())
	pgtest.Must(t, err)
	wait()
	store.Expect("done|1|1|", SweepState)
	// What SQL could not check at once fails the sweep in the same words.
	store.Expect(`failed|the server has no setting "my.typo"`, `SELECT state, error FROM pgdyno.sweeps WHERE name = 'wrong'`)
	target.ExpectTidy()
}
