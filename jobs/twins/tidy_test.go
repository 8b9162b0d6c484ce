package twins_test

import (
	"fmt"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestAnOrdinaryRolesTwinIsKeptAndDropped(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, pgtest.Settings{"autovacuum_naptime": "1"})
	store, source := server.Store(t), server.Database(t)
	source.Exec(`CREATE TABLE t AS SELECT generate_series(1, 100) AS id`)
	maker := store.NewRole("CREATE")
	arguments := fmt.Sprintf("keep => true, target => '%s', %s", maker.Conninfo(), rehearsing(source, "CREATE INDEX ON t (id)"))

	store.Exec("ALTER ROLE " + maker.User + " CREATEDB CREATEROLE NOINHERIT")
	Sweep(t, store, arguments)
	pgtest.Contains(t, store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed", "could not drop a twin", "INHERIT;")
	store.ExpectTidy()

	store.Exec("SELECT pgdyno.drop_sweep('s'); ALTER ROLE " + maker.User + " INHERIT")
	Sweep(t, store, arguments)
	twin := keptTwin(store)
	store.Expect(fmt.Sprintf("database|%[1]s\nrole|%[1]s", twin.Name), pgtest.Twins)
	source.Expect("", pgtest.Twins)

	// Autovacuum is at work there when it is dropped.
	twin.Exec(`CREATE TABLE busy WITH (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)
		AS SELECT generate_series(1, 100000)`)
	twin.Close()
	store.Await("1", `SELECT count(*) FROM pg_stat_activity WHERE datname = $1 AND query ~ '^autovacuum.*busy'`, twin.Name)
	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Work(t, store)
	store.ExpectTidy()
}

func TestATwinThatItsMigrationHasClosedIsUsedAndDropped(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 14).Store(t)
	source := store.Server.Database(t)
	source.Exec(`CREATE TABLE t AS SELECT generate_series(1, 100) AS id`)
	Sweep(t, store, rehearsing(source, `
		DO $$ BEGIN
			EXECUTE format('ALTER DATABASE %1$I IS_TEMPLATE true CONNECTION LIMIT 0;
			                ALTER DATABASE %1$I SET default_transaction_read_only = on', current_database());
		END $$;
		ALTER TABLE t ADD note text;
		CREATE INDEX ON t (note)`))
	store.Expect("done|1|1|", SweepState)
	store.ExpectTidy()
}

// keptTwin is the superuser's way into that of the sweep "s".
func keptTwin(store *pgtest.DB) *pgtest.DB {
	twin := store.As("postgres")
	twin.Name = store.Text(`SELECT split_part($1, '.', 1)`, ScratchTable(store))
	return twin
}
