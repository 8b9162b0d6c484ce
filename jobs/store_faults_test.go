package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
	"github.com/pgdyno/pgdyno/jobs"
)

// sabotaged has a sweep in the queue, and a trigger that does something at an event of the store.
func sabotaged(t *testing.T, store *pgtest.DB, event, harm string) *pgtest.DB {
	t.Helper()
	Enqueue(store, OneValue+OneSubject+`rows => 1000, sample => '100', `)
	store.Exec(`CREATE FUNCTION harm() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + harm + `; RETURN NEW; END $$;
		CREATE TRIGGER harm AFTER ` + event + ` EXECUTE FUNCTION harm()`)
	return store
}

const savingAResult = `UPDATE ON _pgdyno.trial FOR EACH ROW WHEN (NEW.outcome = 'ok')`

func TestAnErrorOfTheStoreIsNotTheIndexs(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for _, event := range []string{savingAResult, `INSERT ON _pgdyno.step FOR EACH ROW WHEN (NEW.kind = 'trial')`, `INSERT ON _pgdyno.model`} {
		store := sabotaged(t, pgtest.Store(t), event, `RAISE 'no room for that'`)
		Work(t, store)
		store.Expect("failed|the store failed three times in a row, last with: no room for that", `SELECT state, error FROM pgdyno.sweeps`)
		store.Expect("forecast", `SELECT state FROM pgdyno.candidates`)
		store.ExpectTidy()
	}
}

func TestAStoreThatIsAlwaysTooSlowIsGivenUp(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := sabotaged(t, OwnStore(t), savingAResult, `PERFORM pg_sleep(60)`)
	// Two of the three tries are taken as made, since each takes nine seconds.
	store.Exec(`CREATE FUNCTION hurry() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE _pgdyno.sweep SET setbacks = 2; RETURN NEW; END';
		CREATE TRIGGER hurry AFTER INSERT ON _pgdyno.trial EXECUTE FUNCTION hurry()`)
	Work(t, store)
	pgtest.Contains(t, store.Text(SweepState), "failed|0|0|the store failed three times in a row", "statement timeout")
}

func TestARunnerEndsWhenTheStoreCannotEvenNoteAFailure(t *testing.T) {
	t.Parallel()
	store := sabotaged(t, pgtest.Store(t), `UPDATE ON _pgdyno.trial FOR EACH ROW`, `RAISE 'no room for that'`)
	message, _ := hint.Split(jobs.Work(t.Context(), jobs.Config{Store: store.Config(), UntilIdle: true}))
	pgtest.Contains(t, message, "the store keeps failing: no room for that")
}

func TestALargePlanMayTakeLongerThanOtherCalls(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT 1 AS id`)
	store.Exec(`SELECT pgdyno.sweep(name => 's', rounds => 1, vary => '{"work_mem": "1MB"}',
		ddl => string_agg(format('DROP TABLE IF EXISTS %s_%s;', repeat('x', 50), n), '') || 'CREATE INDEX ON t (id)') FROM generate_series(1, 1500) n`)
	store.Exec(`CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(10.5); RETURN NEW; END';
		CREATE TRIGGER delay AFTER INSERT ON _pgdyno.subject EXECUTE FUNCTION delay()`)
	Work(t, store)
	store.Expect("done|1|1|", SweepState)
}
