//go:build unix

package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A twin has none of the source's rows to close a pgtest.Gate with, but sees the locks of the whole server.
const heldSource = `
	CREATE TABLE t AS SELECT generate_series(1, 100) AS id;
	CREATE FUNCTION held(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		WHILE id < 2 AND EXISTS (SELECT FROM pg_lock_status() WHERE locktype = 'advisory' AND (classid, objid) = (7, id)) LOOP
			PERFORM pg_sleep(0.02);
		END LOOP;
		RETURN id;
	END $$`

const heldMigration = `SELECT held(0); ALTER TABLE t ADD note text; CREATE INDEX ON t (held(id))`

// A hold is what keeps one kind of step in the midst of its work, for as long as a transaction on the source is open.
type hold struct {
	step, sql string
	// waiting is a condition on the backend that is kept.
	waiting string
}

const sleepsIn = `wait_event = 'PgSleep' AND query LIKE `

// In the order of the steps. Each hold is taken while the one before it lasts.
var holds = []hold{
	{"inspect", `SELECT pg_advisory_xact_lock(7, 0)`, sleepsIn + `'%SELECT held%'`},
	{"twin", `COMMENT ON DATABASE template0 IS NULL`, `wait_event = 'object' AND query LIKE 'CREATE DATABASE%'`},
	{"load", `LOCK t`, `wait_event = 'relation'`},
	{"freeze", `SELECT pg_advisory_xact_lock(7, 0)`, sleepsIn + `'%SELECT held%'`},
	{"trial", `SELECT pg_advisory_xact_lock(7, 1)`, sleepsIn + `'CREATE INDEX%'`},
	{"cleanup", `DO $$ BEGIN EXECUTE (SELECT format('COMMENT ON ROLE %s IS NULL', rolname) FROM pg_roles WHERE rolname ~ '^pgdyno_t'); END $$`,
		`wait_event = 'object' AND query LIKE '%DROP ROLE%'`},
}

// twinSweep has a server of its own, whose superuser's sessions hold the steps.
type twinSweep struct {
	cli
	store, source *pgtest.DB
	holder        *pgtest.DB
}

func newTwinSweep(t *testing.T) *twinSweep {
	t.Helper()
	store := pgtest.Start(t, pgtest.Default, nil).Store(t)
	source := store.Server.Database(t)
	source.Exec(heldSource)
	return &twinSweep{cli: cliOn(t, store), store: store, source: source}
}

// take gives up the last hold for this one.
func (s *twinSweep) take(h hold) {
	next := s.source.As("postgres")
	next.Exec("BEGIN; " + h.sql)
	s.release()
	s.holder = next
}

func (s *twinSweep) release() {
	if s.holder != nil {
		s.holder.Exec("ROLLBACK")
		s.holder.Close()
		s.holder = nil
	}
}

// await returns once a step is kept, by a backend that began after the given time.
func (s *twinSweep) await(h hold, since string) {
	s.t.Helper()
	var step string
	pgtest.Await(s.t, "the "+h.step+" step to be held", func() bool {
		step = s.store.Text(`SELECT kind FROM _pgdyno.step, pg_stat_activity WHERE backend_start > $1 AND `+h.waiting+`
			UNION SELECT 'none' WHERE NOT EXISTS (SELECT FROM pgdyno.sweeps WHERE finished_at IS NULL)`, since)
		return step != ""
	})
	if step != h.step {
		s.t.Fatalf("the hold for %s kept %s: %s", h.step, step, s.store.Text(`SELECT name, state, error FROM pgdyno.sweeps`))
	}
}

func (s *twinSweep) enqueue(name string) {
	s.store.Exec(`SELECT pgdyno.sweep(name => $1, source => $2, ddl => $3, rounds => 1, vary => '{"work_mem": ["4MB"]}')`,
		name, s.source.Conninfo(), heldMigration)
}

func (s *twinSweep) now() string { return s.store.Text(`SELECT now()`) }

func (s *twinSweep) expectEnd(runner *process, state string) {
	s.t.Helper()
	runner.wait()
	s.store.Expect(state+"|", `SELECT DISTINCT state, error FROM pgdyno.sweeps`)
	s.store.ExpectTidy()
}

// killAtEach kills a runner in each step, and sees the next one take that step up. The first hold is taken already.
func (s *twinSweep) killAtEach(runner *process, steps []hold) {
	since := "-infinity"
	for i, h := range steps {
		s.await(h, since)
		runner.kill()
		since, runner = s.now(), s.start("work", "--until-idle")
		s.await(h, since)
		if i+1 < len(steps) {
			s.take(steps[i+1])
		}
	}
	s.release()
	s.expectEnd(runner, "done")
}

func TestARunnerKilledAtEachStepOfATwin(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newTwinSweep(t)
	s.enqueue("s")
	s.take(holds[0])
	since := s.now()
	runner := s.start("work", "--until-idle")
	for i, h := range holds {
		s.await(h, since)
		runner.kill()
		if s.store.Text(pgtest.Twins) == "" {
			t.Errorf("the %s step was killed with no twin to leave", h.step)
		}
		if i+1 < len(holds) {
			// The step is done again, and must not meet the hold of the next one before it has met its own.
			since, runner = s.now(), s.start("work", "--until-idle")
			s.await(h, since)
			s.take(holds[i+1])
		}
	}
	s.release()
	s.expectEnd(s.start("work", "--until-idle"), "done")
	s.store.Expect("1|100", `SELECT count(*), min(table_rows) FROM pgdyno.trials WHERE outcome = 'ok' AND NOT warmup`)
}

func TestASweepCancelledAtEachStepOfATwin(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newTwinSweep(t)
	for last, h := range holds {
		s.enqueue(h.step)
		s.take(holds[0])
		runner := s.start("work", "--until-idle")
		for i := range last {
			s.await(holds[i], "-infinity")
			s.take(holds[i+1])
		}
		s.await(h, "-infinity")
		s.store.Exec(`SELECT pgdyno.cancel($1)`, h.step)
		if h.step == "cleanup" {
			s.release()
		}
		s.expectEnd(runner, "cancelled")
		s.release()
	}
}

// Each is held by the one row that gives held() its lock's number.
const (
	timedSource    = `CREATE INDEX ON t (held(id - 2)) WHERE id = 2`
	timedMigration = `ALTER TABLE t ADD token uuid DEFAULT gen_random_uuid(), ADD CHECK (held(id) > 0)`
)

var timedHolds = []hold{
	{"search", `SELECT pg_advisory_xact_lock(7, 1)`, sleepsIn + `'%pgdyno.request%'`},
	{"complete", `SELECT pg_advisory_xact_lock(7, 0)`, sleepsIn + `'CREATE INDEX%'`},
	{"timing", `SELECT pg_advisory_xact_lock(7, 1)`, sleepsIn + `'%ALTER TABLE%'`},
}

func TestARunnerKilledAndASweepCancelledAtEachStepOfTiming(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newTwinSweep(t)
	s.source.Exec(timedSource)
	start := func(name string) *process {
		s.store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		s.store.Exec(`SELECT pgdyno.sweep(name => $1, source => $2, ddl => $3, rounds => 2)`, name, s.source.Conninfo(), timedMigration)
		s.take(timedHolds[0])
		return s.start("work", "--until-idle")
	}

	s.killAtEach(start("killed"), timedHolds)
	s.store.Expect("rehearsed|0|2", `SELECT state, bad_rows, (SELECT count(*) FROM _pgdyno.timing) FROM pgdyno.statements('killed')`)

	for last, h := range timedHolds {
		runner := start(h.step)
		for i := range last {
			s.await(timedHolds[i], "-infinity")
			s.take(timedHolds[i+1])
		}
		s.await(h, "-infinity")
		s.store.Exec(`SELECT pgdyno.cancel($1)`, h.step)
		s.expectEnd(runner, "cancelled")
		s.release()
	}
}

// A write is held only where its trigger fires, which is on the copy of the twin.
func TestARunnerKilledWhileAQueryRuns(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newTwinSweep(t)
	s.source.Exec(timedSource + `; CREATE TABLE u AS TABLE t;
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM held(-1); RETURN NEW; END';
		CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch()`)
	steps := []hold{
		{"complete", `SELECT pg_advisory_xact_lock(7, 0)`, sleepsIn + `'CREATE INDEX%'`},
		{"trial", `SELECT pg_advisory_xact_lock(7, 1)`, sleepsIn + `'%pgdyno.request%'`},
		{"trial", `SELECT pg_advisory_xact_lock(7, -1)`, sleepsIn + `'DO %' AND datname LIKE '%round'`},
	}
	s.store.Exec(`SELECT pgdyno.sweep(name => 's', source => $1, ddl => 'CREATE INDEX ON t (id)', rounds => 1, queries => ARRAY[
		'SELECT held(u.id) FROM t JOIN u USING (id) WHERE t.id >= $1 OR t.id = 1', 'UPDATE t SET id = id WHERE id = 50'])`, s.source.Conninfo())
	s.take(steps[0])
	s.killAtEach(s.start("work", "--until-idle"), steps)
	s.store.Expect("4|4|2", `SELECT count(*), sum(n), count(wal_bytes) FROM pgdyno.queries`)
}

func TestADraftTwinIsDropped(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newTwinSweep(t)
	run := []string{"run", "--source", s.source.Conninfo(), "--ddl", heldMigration, "--rounds", "1", "--vary", "work_mem=4MB"}
	startHeld := func(h hold) *process {
		s.release()
		s.take(h)
		since, planner := s.now(), s.start(run...)
		s.store.Await("1", fmt.Sprintf(`SELECT count(*) FROM pg_stat_activity WHERE backend_start > '%s' AND %s`, since, h.waiting))
		return planner
	}
	// While it is made, and while it is used.
	for _, h := range []hold{holds[1], holds[0]} {
		planner := startHeld(h)
		pgtest.Must(t, planner.Process.Signal(syscall.SIGINT))
		if status := planner.wait(); status != exitInterrupted {
			t.Errorf("ended with %d:\n%s", status, &planner.stderr)
		}
		s.store.ExpectTidy()
	}

	// No store knows of these, so they wait for the next plan.
	startHeld(holds[0]).kill()
	startHeld(holds[1]).kill()
	s.release()
	pgtest.Contains(t, s.store.Text(pgtest.Twins), "database|pgdyno_draft_")
	s.expectEnd(s.start(run...), "done")
}
