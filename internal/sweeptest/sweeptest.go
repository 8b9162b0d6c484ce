// Package sweeptest enqueues and works sweeps, for the tests of the runner.
package sweeptest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/jobs"
)

// Arguments that many sweeps share.
const (
	OneSubject = `ordering => '{random}', `
	Serial     = `settings => '{"max_parallel_maintenance_workers": 0}', `
	OneValue   = `vary => '{"maintenance_work_mem": ["4MB"]}', `
	TwoValues  = `vary => '{"maintenance_work_mem": ["1MB", "64MB"]}', `
	Gated      = `rows => 100, definition => '` + pgtest.GatedIndex + `', ` + OneSubject
)

// Enqueue makes the sweep "s" of one round, unless the arguments say otherwise.
func Enqueue(store *pgtest.DB, arguments string) {
	for _, standard := range [][2]string{{"name", "'s'"}, {"rounds", "1"}} {
		if !regexp.MustCompile(`\b` + standard[0] + ` =>`).MatchString(arguments) {
			arguments += standard[0] + " => " + standard[1] + ", "
		}
	}
	store.Exec("SELECT pgdyno.sweep(" + strings.TrimSuffix(arguments, ", ") + ")")
}

// StartRunner works in the background until the store is idle. wait waits for that, and stop ends
// the runner as Ctrl-C does.
func StartRunner(t *testing.T, store *pgtest.DB) (wait, stop func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	config := jobs.Config{Store: store.Config(), UntilIdle: true}
	ended := make(chan error, 1)
	go func() { ended <- jobs.Work(ctx, config) }()
	wait = sync.OnceFunc(func() {
		if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
			t.Errorf("the runner ended with: %v", err)
		}
	})
	stop = func() {
		cancel()
		wait()
	}
	t.Cleanup(stop)
	return wait, stop
}

// Work runs steps until the store is idle, and checks that they have left no stale answer.
func Work(t *testing.T, store *pgtest.DB) {
	t.Helper()
	wait, _ := StartRunner(t, store)
	wait()
	store.Expect("", `SET LOCAL search_path = pg_catalog; SELECT kept, today FROM _pgdyno.answer kept, _pgdyno.decide(kept.subject_id) today
		WHERE (kept.pick, kept.reason, kept.why_unjudged, kept.most_seconds::float4, kept.index_bytes) IS DISTINCT FROM
		      (today.pick, today.reason, today.why_unjudged, today.most_seconds::float4, today.index_bytes)`)
}

// Sweep enqueues one and works it to its end.
func Sweep(t *testing.T, store *pgtest.DB, arguments string) {
	t.Helper()
	Enqueue(store, arguments)
	Work(t, store)
}

// Plan enqueues a sweep, works it until it has its plan, and leaves it for the next runner.
func Plan(t *testing.T, store *pgtest.DB, arguments string) {
	t.Helper()
	Enqueue(store, arguments)
	workUntil(t, store, "sweep", "NEW.inspected AND NOT OLD.inspected")
}

// PauseAfterTwoPieces works the sweep so far, and leaves it for the next runner.
func PauseAfterTwoPieces(t *testing.T, store *pgtest.DB) {
	t.Helper()
	workUntil(t, store, "dataset", "OLD.pieces_done = 1 AND NEW.pieces_done = 2")
}

func workUntil(t *testing.T, store *pgtest.DB, table, change string) {
	t.Helper()
	store.Exec(`CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE _pgdyno.sweep SET state = 'paused'; RETURN NEW; END $$;
		CREATE TRIGGER halt AFTER UPDATE ON _pgdyno.` + table + ` FOR EACH ROW WHEN (` + change + `) EXECUTE FUNCTION halt()`)
	Work(t, store)
	store.Exec(`DROP FUNCTION halt CASCADE; SELECT pgdyno.resume('s')`)
}

// OwnStore is on a server of its own, for tests that hold its build lock for long, or crash it.
func OwnStore(t *testing.T) *pgtest.DB {
	t.Helper()
	return pgtest.Start(t, pgtest.Default, nil).Store(t)
}

// OnOldestAndNewest runs a test on 14 and on 18.
func OnOldestAndNewest(t *testing.T, test func(t *testing.T, major int)) {
	for _, major := range []int{14, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			t.Parallel()
			test(t, major)
		})
	}
}

// Queries about the sweep "s".
const (
	SweepState = `SELECT state, trials_done, trials_planned, error FROM pgdyno.sweeps WHERE name = 's'`
	// Attempts lists them in order, with a w for each warm-up.
	Attempts  = `SELECT string_agg(CASE WHEN warmup THEN 'w:' ELSE '' END || outcome, ' ' ORDER BY attempt) FROM pgdyno.trials WHERE sweep = 's'`
	Statement = `SELECT statement FROM pgdyno.recommend('s')`
	Warning   = `SELECT message, hint FROM pgdyno.warnings WHERE sweep = 's' AND code = $1`
)

// InTwin returns a session in the twin that has the copy of the sweep "s", and the copy's name there.
func InTwin(store *pgtest.DB) (twin *pgtest.DB, table string) {
	twin = store.As(store.User)
	twin.Name, table, _ = strings.Cut(ScratchTable(store), ".")
	return twin, table
}

// ScratchTable names that of the sweep "s".
func ScratchTable(store *pgtest.DB) string {
	return store.Text(`SELECT max(scratch_table) FROM pgdyno.subjects WHERE sweep = 's'`)
}
