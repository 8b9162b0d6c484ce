package rehearsal_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// The tests here change a source while it is copied, or after its sweep has ended.

const parted = `
	CREATE TABLE parted (id int, note text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (100000);
	INSERT INTO parted SELECT n, 'x' FROM generate_series(1, 30000) n;`

// inPieces is a store whose own tables are copied in several pieces.
func inPieces(t *testing.T, tables string) *pgtest.DB {
	t.Helper()
	store := pgtest.Store(t)
	store.Exec("ALTER DATABASE " + store.Name + " SET pgdyno.piece_size = '256kB'")
	store.Exec(tables)
	return store
}

func TestASourceThatChangesInMidCopy(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for change, want := range map[string]string{
		`TRUNCATE parted`: "failed|0|0|the copy of public.parted got 0 rows where about 30000 were expected: the table was emptied meanwhile",
		`TRUNCATE parted; INSERT INTO parted VALUES (1)`: "failed|0|0|the copy of public.parted got 1 row where about 30000 were expected: the table was emptied meanwhile",
		`DROP TABLE parted`:            "failed|0|0|public.parted was dropped or renamed before its copy was complete",
		`ALTER TABLE parted DROP note`: "done|1|1|",
		`CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted SELECT n FROM generate_series(100000, 120000) n`: "done|1|1|",
	} {
		store := inPieces(t, parted)
		Enqueue(store, OneValue+`ddl => 'CREATE INDEX ON parted (id)', `)
		PauseAfterTwoPieces(t, store)
		store.Exec(change)
		Work(t, store)
		store.Expect(want, SweepState)
		if want == "done|1|1|" {
			store.Expect(store.Text(`SELECT count(*) FROM parted`), `SELECT table_rows FROM pgdyno.results`)
		} else {
			store.Expect("0", `SELECT count(seconds) FROM pgdyno.recommend('s')`)
		}
		store.ExpectTidy()
	}
}

func TestAnExtensionLooksAtTheTableAgain(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := inPieces(t, parted)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX CONCURRENTLY by_id ON parted (id)', `)
	store.Exec(`CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (100000);
		ALTER TABLE parted ADD weight int NOT NULL DEFAULT 1; SELECT pgdyno.extend('s', 1)`)
	Work(t, store)
	store.Expect("done|2|2|", SweepState)
	store.Restore(store.Text(`SELECT pgdyno.script('s')`))
	store.Expect("t|3", `SELECT bool_and(indisvalid), count(*) FROM pg_partition_tree('by_id') JOIN pg_index ON indexrelid = relid`)

	store.Exec(`SELECT pgdyno.extend('s', 1)`)
	Work(t, store)
	pgtest.Contains(t, store.Text(Warning, "already_built"), "builds nothing")
	store.ExpectTidy()
}

func TestAFailedExtensionKeepsTheAnswer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for change, cause := range map[string]string{
		`INSERT INTO parted VALUES (1)`: "could not create unique index",
		`DROP TABLE parted`:             "parted",
	} {
		store := inPieces(t, parted)
		Sweep(t, store, OneValue+`ddl => 'CREATE UNIQUE INDEX ON parted (id)', `)
		const answer = `SELECT candidate, seconds, statement FROM pgdyno.recommend('s')`
		before := store.Text(answer)
		store.Exec(change + `; SELECT pgdyno.extend('s')`)
		Work(t, store)
		store.Expect("done|1|1|", SweepState)
		store.Expect(before, answer)
		pgtest.Contains(t, store.Text(Warning, "extension_failed"), "rests on the rounds so far", cause)
		store.ExpectTidy()
	}
}

func TestASourceThatIsEmptiedBeforeItsCopyGivesNoAnswer(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	// Larger than the plan reads, and yet one piece.
	store.Exec(`CREATE TABLE wide AS SELECT n AS id, repeat('x', 1000) FROM generate_series(1, 10000) n;
		CREATE FUNCTION empty() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM public.wide WHERE id > 3; RETURN NEW; END';
		CREATE TRIGGER empty AFTER INSERT ON _pgdyno.scratch EXECUTE FUNCTION empty()`)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON wide (id)', `)
	pgtest.Contains(t, store.Text(SweepState), "failed|", "got 3 rows")
}

func TestAnExtensionNoticesAnIndexThatIsGone(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX kept ON t (id); CREATE INDEX gone ON t (id)`)
	Sweep(t, store, OneValue+`indexes_of => 't', `)
	store.Exec(`DROP INDEX gone; SELECT pgdyno.extend('s')`)
	Work(t, store)
	pgtest.Contains(t, store.Text(`SELECT pgdyno.script('s')`), "-- Warning", "gone was dropped or changed")
}
