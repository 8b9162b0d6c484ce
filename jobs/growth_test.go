package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// storeWithSlowStarts has a table of 80,000 rows whose index the plan takes for far dearer than it is, so that auto
// begins with its smallest samples. The builds are real, but each is recorded as taking 1 s to start and 0.25 ms for a
// row, which is 21 s on all rows.
func storeWithSlowStarts(t *testing.T) *pgtest.DB {
	t.Helper()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT hashint4(id) AS id FROM generate_series(1, 80000) id; ANALYZE t;
		CREATE FUNCTION dear() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN NEW.index_bytes := 1e4 * NEW.index_bytes; RETURN NEW; END $$;
		CREATE TRIGGER dear BEFORE INSERT ON _pgdyno.definition FOR EACH ROW EXECUTE FUNCTION dear();
		CREATE FUNCTION slow_start() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN NEW.seconds := 1 + 0.00025 * NEW.table_rows; NEW.phases := NULL; RETURN NEW; END $$;
		CREATE TRIGGER slow_start BEFORE UPDATE ON _pgdyno.trial FOR EACH ROW WHEN (NEW.seconds > 0) EXECUTE FUNCTION slow_start()`)
	return store
}

const (
	onT         = `ddl => 'CREATE INDEX ON t (id)', seed => 1, ` + Serial + OneValue
	sampleSizes = `SELECT string_agg(round(80000 * share::numeric, -2)::text, ' ' ORDER BY share) FROM pgdyno.samples`
	doubts      = `SELECT count(*) FROM pgdyno.warnings WHERE code = 'time_unchecked'`
	inRange     = `SELECT CASE WHEN 21 BETWEEN low_seconds AND high_seconds THEN 'in range' ELSE (low_seconds, high_seconds)::text END
		FROM pgdyno.forecast('s')`
)

func TestAutoGrowsItsSamplesUntilTheRowsTakeMostOfTheTime(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	Sweep(t, store, onT+`sample => 'auto', rounds => NULL, `)
	store.Expect("done|8|8|", SweepState)
	store.Expect("200 700 2700 10500", sampleSizes)
	store.Expect("t", `SELECT seconds BETWEEN 0.8 * 21 AND 1.25 * 21 FROM pgdyno.recommend('s')`)
	store.Expect("in range", inRange)
	store.Expect("0", doubts)
	store.ExpectTidy()
}

func TestTheIndexesOfATableShareTheSamplesThatGrew(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	Sweep(t, store, `ddl => 'CREATE INDEX a ON t (id); CREATE INDEX b ON t (id DESC)', sample => 'auto', seed => 1, `+Serial+OneValue)
	store.Expect("done|8|8|", SweepState)
	store.Expect("8|4", `SELECT count(*), count(DISTINCT share) FROM pgdyno.samples`)
	store.ExpectTidy()
}

func TestAChoiceAmongDefinitionsIsMadeOnTheSampleThatGrew(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	Sweep(t, store, onT+`sample => 'auto', queries => ARRAY['SELECT FROM t WHERE id = 7'], `)
	store.Expect("btree (id)|9100\nno new index|9100", `SELECT substring(candidate FROM 'btree .id.|no new index'), round(80000 * share::numeric, -2)
		FROM pgdyno.queries ORDER BY 1`)
}

func TestSamplesThatCannotGrowGiveOnlyARange(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	for arguments, sizes := range map[string]string{
		`sample => '1%', `:                        "200 300 700",
		`sample => '150', `:                       "100",
		`sample => 'auto', disk_limit => '1GB', `: "200 700",
	} {
		Sweep(t, store, onT+arguments)
		store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
		store.Expect(sizes, sampleSizes)
		store.Expect("in range", inRange)
		store.Expect("1|provisional", `SELECT round(low_seconds), verdict FROM pgdyno.forecast('s'), pgdyno.recommend('s')`)
		store.Expect("1", doubts)
		pgtest.Contains(t, store.Text(`SELECT pgdyno.script('s')`), "only the ends of the range are known")
		store.Expect("f", `SELECT passes FROM pgdyno.gate('s', 'time=1min')`)
		store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}

func TestSamplesDoNotGrowPastTheBudget(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	// Loading the largest sample is recorded as taking half of the budget.
	store.Exec(`CREATE FUNCTION slow_load() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.spent := '30 min'; RETURN NEW; END $$;
		CREATE TRIGGER slow_load BEFORE UPDATE ON _pgdyno.dataset FOR EACH ROW WHEN (NEW.ready AND NEW.rows BETWEEN 500 AND 1000)
		EXECUTE FUNCTION slow_load()`)
	Sweep(t, store, onT+`sample => 'auto', budget => '1 h', `)
	store.Expect("200 700", sampleSizes)
	store.Expect("1", doubts)

	store.Exec(`SELECT pgdyno.extend('s', 1)`)
	Work(t, store)
	store.Expect("200 700 2700 10500", sampleSizes)
	store.Expect("0", doubts)
}

func TestABrinSampleGrowsUntilItsBuildCanBeTimed(t *testing.T) {
	t.Parallel()
	store := storeWithSlowStarts(t)
	store.Exec(`CREATE OR REPLACE FUNCTION dear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.index_bytes := 1e11; RETURN NEW; END $$;
		CREATE OR REPLACE FUNCTION slow_start() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN NEW.seconds := 0.0001 * NEW.table_rows; NEW.phases := NULL; RETURN NEW; END $$`)
	Sweep(t, store, `ddl => 'CREATE INDEX ON t USING brin (id)', seed => 1, sample => 'auto', rounds => NULL, `+Serial+OneValue)
	store.Expect("200 700 2700", sampleSizes)
}
