package jobs_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestLoadingInPiecesGivesTheGeneratedTable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"pgdyno.piece_size": "700kB"}).Store(t)
	Sweep(t, store, `rows => 100003, ordering => '{sorted,random,reversed,nearly_sorted}', seed => 5, keep => true, `+OneValue)
	store.Expect("28", `SELECT count(*) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_load'`)

	for _, ordering := range []string{"sorted", "random", "reversed", "nearly_sorted"} {
		table := store.Text(`SELECT scratch_table FROM pgdyno.subjects WHERE subject = $1`, ordering)
		store.Exec(`SELECT pgdyno.generate($1, 100003, $1, seed => 5)`, ordering)
		store.Expect("t", `SELECT (SELECT array_agg((id, name) ORDER BY ctid) FROM `+table+`) = (SELECT array_agg((id, name) ORDER BY ctid) FROM `+ordering+`)`)
		// PostgreSQL 16 and later may leave some empty pages at the end.
		store.Expect("t|t|t", `SELECT relallvisible >= 541, 'autovacuum_enabled=off' = ANY (reloptions),
			EXISTS (SELECT FROM pg_statistic WHERE starelid = c.oid) FROM pg_class c WHERE oid = $1::regclass`, table)
	}

	store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Work(t, store)
	store.ExpectTidy()
}

func TestEveryKeyLoadsAndBuilds(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Extension("vector")
	store.Exec("ALTER DATABASE " + store.Name + " SET DateStyle = 'SQL, DMY'; ALTER DATABASE " + store.Name + " SET extra_float_digits = -5")
	for _, key := range []string{"int8", "uuid", "text", "timestamptz", "numeric", "point", "int4[]", "vector(5)"} {
		Sweep(t, store, `name => '`+key+`', key => '`+key+`', rows => 500, distinct_keys => 70, seed => 2, keep => true, `+OneSubject+OneValue)
		store.Exec(`DROP TABLE IF EXISTS g`)
		store.Exec(`SELECT pgdyno.generate('g', 500, 'random', $1, 70, 2)`, key)
		table := store.Text(`SELECT scratch_table FROM pgdyno.subjects WHERE sweep = $1`, key)
		store.Expect("t", `SELECT (SELECT array_agg(id::text ORDER BY ctid) FROM `+table+`) = (SELECT array_agg(id::text ORDER BY ctid) FROM g)`)
	}
	store.Expect("8", `SELECT count(*) FROM pgdyno.results WHERE table_rows = 500`)
}

func TestAScratchTableThatWasTamperedWithIsMadeAgain(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for name, tamper := range map[string]func(store *pgtest.DB, table string){
		"dropped":   func(store *pgtest.DB, table string) { store.Exec("DROP TABLE " + table) },
		"truncated": func(store *pgtest.DB, table string) { store.Exec("TRUNCATE " + table) },
		"deleted":   func(store *pgtest.DB, table string) { store.Exec("DELETE FROM " + table) },
		"doubled":   func(store *pgtest.DB, table string) { store.Exec("INSERT INTO " + table + " TABLE " + table) },
		"commented": func(store *pgtest.DB, table string) { store.Exec("COMMENT ON TABLE " + table + " IS 'mine'") },
		"numbered":  func(store *pgtest.DB, table string) { store.Exec("COMMENT ON TABLE " + table + " IS '2026'") },
		"schema":    func(store *pgtest.DB, _ string) { store.Exec("DROP SCHEMA pgdyno_scratch CASCADE") },
		"crash":     func(store *pgtest.DB, _ string) { store.Server.Restart(t, "immediate") },
	} {
		t.Run(name, func(t *testing.T) {
			store := OwnStore(t)
			gate := pgtest.NewGate(store, "true")
			Enqueue(store, `rows => 20000, definition => '`+pgtest.GatedIndex+`', unlogged => true, `+OneSubject+OneValue)
			_, stop := StartRunner(t, store)
			gate.AwaitBuild("")
			stop()
			gate.Open()
			tamper(store, ScratchTable(store))
			Work(t, store)

			store.Expect("w:interrupted w:ok ok", Attempts)
			store.Expect("20000|456 kB|2", `SELECT table_rows, pg_size_pretty(index_bytes),
				(SELECT count(*) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_freeze') FROM pgdyno.results`)
			store.ExpectTidy()
		})
	}
}

func TestCleanUpDropsOnlyWhatPgdynoMade(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	Enqueue(store, Gated+OneValue)
	wait, _ := StartRunner(t, store)
	gate.AwaitBuild("")
	table := ScratchTable(store)
	store.Exec(`CREATE TABLE pgdyno_scratch.mine (); CREATE VIEW my_view AS TABLE ` + table)
	gate.Open()
	wait()

	store.Expect("done|1|1|", SweepState)
	store.Expect("100|0", `SELECT (SELECT count(*) FROM my_view), (SELECT count(*) FROM pgdyno_scratch.mine)`)
	pgtest.Contains(t, store.Text(Warning, "cleanup_failed"), table+" is left on the target: public.my_view depends on it")
}
