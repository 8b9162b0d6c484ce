package rehearsal_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// besideAnOldTransaction starts a concurrent rehearsal, and returns once its first build waits for that session.
func besideAnOldTransaction(t *testing.T, arguments string) (store, old *pgtest.DB, blocker string, wait func()) {
	t.Helper()
	store = OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	store.Exec(`CREATE TABLE t AS SELECT 1 AS id`)
	Enqueue(store, OneValue+arguments+`ddl => 'CREATE INDEX CONCURRENTLY ON t (gate(id) ) WHERE id > 0', `)
	wait, _ = StartRunner(t, store)
	gate.AwaitBuild("")
	old = store.As(store.User)
	blocker = "process " + old.Text(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_backend_pid()`) + " of role postgres"
	gate.Open()
	store.Await(blocker, `SELECT waiting_for FROM pgdyno.sweeps`)
	return store, old, blocker, wait
}

func TestWaitingForAnOldTransactionIsNoBuildTime(t *testing.T) {
	t.Parallel()
	store, old, blocker, wait := besideAnOldTransaction(t, "")
	old.Exec(`SELECT pg_sleep(1); COMMIT`)
	wait()
	store.Expect("w:ok ok", Attempts)
	store.Expect("t|t", `SELECT waited_seconds > 0.5, seconds + waited_seconds < extract(epoch FROM finished_at - started_at)
		FROM pgdyno.trials WHERE warmup`)
	pgtest.Contains(t, store.Text(Warning, "waited"), blocker, "leave that out")
}

func TestAWaitIsNotTakenForASlowCandidate(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store, _, blocker, wait := besideAnOldTransaction(t, `trial_timeout => '3 s', `)
	wait()
	store.Expect("failed|0|0|trial_timeout passed three times in a row while waiting for "+blocker, SweepState)
	store.Expect("w:interrupted w:interrupted w:interrupted", Attempts)
}

func TestABudgetThatIsSpentWaitingFailsTheSweep(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store, _, blocker, wait := besideAnOldTransaction(t, `budget => '9 s', `)
	wait()
	store.Expect("failed|0|0|the budget ran out while waiting for "+blocker, SweepState)
}
