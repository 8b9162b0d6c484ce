package rehearsal_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestAPublicationOfAllTablesNeedsUnlogged(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Logical).Database(t)
	store.Exec(`CREATE PUBLICATION everything FOR ALL TABLES; ALTER DATABASE ` + store.Name + ` SET pgdyno.allow_publication = on`)
	store.Install()
	store.Refuses(`SELECT pgdyno.sweep()`, `"everything" is FOR ALL TABLES`, "unlogged")

	Sweep(t, store, `rows => 10, unlogged => true, keep => true, `+OneSubject+OneValue)
	store.Expect("done|1|1|", SweepState)
	store.Expect("0", `SELECT count(*) FROM pg_publication_tables WHERE schemaname = 'pgdyno_scratch'`)
}

func TestReplicasAreARisk(t *testing.T) {
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`SELECT pg_create_physical_replication_slot('replica')`)
	Enqueue(store, "")
	pgtest.Contains(t, store.Text(Warning, "replicas"), "WAL", "unlogged")
}

func TestRowLevelSecurityNeverShrinksACopy(t *testing.T) {
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	bench := admin.NewRole("CREATE")
	bench.Install()
	admin.Exec(`CREATE TABLE t AS SELECT generate_series(1, 1000) AS id; CREATE POLICY few ON t USING (id < 10)`)
	const rehearse = `SELECT pgdyno.sweep(ddl => 'CREATE INDEX ON t (id)')`
	bench.Refuses(rehearse, "may not read public.t", "GRANT SELECT ON public.t TO "+bench.User)

	admin.Exec(`GRANT SELECT ON t TO PUBLIC`)
	Enqueue(bench, `ddl => 'CREATE INDEX ON t (id)', `)
	admin.Exec(`ALTER TABLE t ENABLE ROW LEVEL SECURITY`)
	bench.Refuses(rehearse, "row-level security on public.t", "BYPASSRLS")
	Work(t, bench)
	pgtest.Contains(t, bench.Text(SweepState), "failed|0|", "row-level security")
}

func TestARoleWithTooFewConnectionsIsRefused(t *testing.T) {
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	role := admin.NewRole("CREATE")
	role.Install()
	admin.Exec("ALTER ROLE " + role.User + " CONNECTION LIMIT 2")
	role.Refuses(`SELECT pgdyno.sweep()`, "only 2 connections", "CONNECTION LIMIT 20")
}

func TestATakenNameAndALockedTable(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1); CREATE INDEX hollow ON ONLY p (id)`)
	Enqueue(store, `ddl => 'CREATE INDEX IF NOT EXISTS hollow ON p (id DESC)', `)
	pgtest.Contains(t, store.Text(Warning, "name_in_use"), "another name")

	store.As(store.User).Exec(`BEGIN; LOCK p`)
	store.Refuses(`SELECT pgdyno.sweep(indexes_of => 'p')`, "exclusive lock on p", "Try again")
}
