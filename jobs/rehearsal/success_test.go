package rehearsal_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const wantedFile = `SELECT pg_relation_filenode('yard.wanted')`

func TestAScriptIsHeldToItsWholeDefinition(t *testing.T) {
	t.Parallel()
	store := yardStore(t, plainYard+`ALTER TABLE crate ADD sealed date;
		CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE RETURN lower($1);
		CREATE FUNCTION public.tidy(text) RETURNS text IMMUTABLE RETURN $1;`)
	const wanted = `(yard.tidy(code)) WITH (fillfactor = 70) WHERE sealed > '2020-01-02' AND bay <> -1 AND id > 5`
	Sweep(t, store, OneValue+`ddl => $$CREATE INDEX ON yard.crate `+wanted+`$$, `)
	Sweep(t, store, OneValue+`name => 'plain', ddl => 'CREATE INDEX crate_tidy_idx ON yard.crate (code)', `)
	for _, difference := range [][2]string{
		{"2020-01-02", "2021-01-02"}, {"-1", "-2"}, {"> 5", "> 55"}, {"yard.", "public."}, {"70", "80"}, {wanted, "(code DESC)"}, {wanted, "(id, code)"},
	} {
		store.Exec(`CREATE INDEX crate_tidy_idx ON yard.crate ` + strings.Replace(wanted, difference[0], difference[1], 1))
		store.Refuses(store.Text(Statement), "another has its name", "rehearse again")
		store.Refuses(store.Text(`SELECT statement FROM pgdyno.recommend('plain')`), "another has its name")
		store.Exec(`DROP INDEX yard.crate_tidy_idx`)
	}

	// The check needs no right beyond those of the build, and leaves nothing.
	owner := store.NewRole("")
	store.Exec(`ALTER TABLE yard.crate OWNER TO ` + owner.User + `; GRANT ALL ON SCHEMA yard TO ` + owner.User +
		`; REVOKE TEMP ON DATABASE ` + store.Name + ` FROM PUBLIC`)
	owner.Restore(store.Text(script))
	store.Expect("crate crate_tidy_idx", `SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'yard'::regnamespace`)
}

func TestARebuildIsSkippedOnlyWhereItWasDone(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, pgtest.Settings{"allow_in_place_tablespaces": "on"})
	store, other := server.Store(t), server.Database(t)
	store.Exec(`CREATE TABLESPACE slow LOCATION ''`)
	store.Exec(freshYard + plainYard + withIndex)
	other.Exec(freshYard + plainYard + withIndex)
	Sweep(t, store, OneValue+existing)
	expectRebuild := func(db *pgtest.DB, want bool, where string) {
		before := db.Text(wantedFile)
		db.Restore(store.Text(script))
		if got := db.Text(wantedFile) != before; got != want {
			t.Errorf("%s, the index was rebuilt: %v", where, got)
		}
	}
	expectRebuild(other, true, "in another database")
	store.Exec(`ALTER INDEX wanted SET TABLESPACE slow`)
	expectRebuild(store, true, "after a move to another tablespace")
	store.Exec(`ALTER INDEX wanted SET TABLESPACE pg_default`)
	store.Exec(`REINDEX INDEX wanted`)
	expectRebuild(store, false, "after a rebuild")
}

func TestABuildInACloneStopsNoScript(t *testing.T) {
	t.Parallel()
	plain, concurrent := rehearse(t, pgtest.Default, shapes["new"]), shapes["new, concurrent"]
	Sweep(t, plain.db, `name => 'concurrent', `+concurrent.arguments+OneValue)
	clone := job{db: plain.db.Clone()}
	pgtest.Must(t, clone.whileItWaits(t, clone.session(), `CREATE INDEX CONCURRENTLY wanted ON yard.crate (code)`, func(string) {
		for _, sweep := range []string{"s", "concurrent"} {
			plain.db.Exec(`SET search_path = yard;` + withIndex + madeInvalid)
			plain.db.Restore(plain.db.Text(`SELECT pgdyno.script($1)`, sweep))
			plain.expectDone()
			plain.db.Exec(`DROP INDEX wanted`)
		}
	}))
}

func TestARebuildFailsIfItMissedAPartition(t *testing.T) {
	t.Parallel()
	j := rehearse(t, pgtest.Default, shapes["tree, existing"])
	j.db.Exec(`CREATE TABLE yard.late (LIKE yard.crate INCLUDING INDEXES); ALTER TABLE yard.crate ATTACH PARTITION yard.late FOR VALUES IN (9)`)
	j.db.Refuses(j.db.Text(Statement), "it has new partitions", "Rehearse again")
}
