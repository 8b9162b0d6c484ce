package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestAnAnswerIsKeptOnlyWhileItsFactsRest(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	const (
		kept    = `SELECT count(*) FROM _pgdyno.answer`
		plant   = `UPDATE _pgdyno.answer SET seconds = 777, most_seconds = 777`
		planted = `SELECT (SELECT count(*) FROM pgdyno.recommend('s') WHERE seconds = 777), (SELECT count(*) FROM pgdyno.runbook('s') WHERE seconds = 777),
			(SELECT passes FROM pgdyno.gate('s', 'time=10m') WHERE measure = 'time')`
	)
	store.Exec(`CREATE TABLE t AS SELECT n AS a, n AS b FROM generate_series(1, 100) n; CREATE INDEX ON t (a); CREATE INDEX ON t (b);
		CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE _pgdyno.sweep SET state = 'paused'; RETURN NEW; END $$;
		CREATE TRIGGER halt AFTER UPDATE ON _pgdyno.series FOR EACH ROW WHEN (NEW.state = 'done') EXECUTE FUNCTION halt()`)

	// The second index may still measure the copy anew.
	Sweep(t, store, `indexes_of => 't', `+Serial+OneValue)
	store.Expect("0|1", `SELECT (`+kept+`), count(seconds) FROM pgdyno.recommend('s')`)
	store.Exec(`DROP FUNCTION halt CASCADE; SELECT pgdyno.resume('s')`)
	Work(t, store)
	store.Expect("2", kept)
	store.Exec(plant)
	store.Expect("2|2|f", planted)

	store.Exec(`UPDATE _pgdyno.installation SET checksum = 'older'`)
	store.Install()
	store.Expect("2", kept)
	store.Expect("0|0|t", planted)

	store.Exec(plant + `; SELECT pgdyno.extend('s', 1)`)
	store.Expect("0|2", `SELECT (`+kept+`), count(seconds) FROM pgdyno.recommend('s')`)
	Work(t, store)
	store.Expect("2", kept)
	store.Expect("0|0|t", planted)
}
