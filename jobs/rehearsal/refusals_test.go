package rehearsal_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
	"github.com/pgdyno/pgdyno/jobs"
)

func TestOneOddIndexDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Extension("btree_gist")
	store.Exec(`CREATE TABLE stay (room int, during int4range, CONSTRAINT one_guest PRIMARY KEY (room, during WITHOUT OVERLAPS));
		INSERT INTO stay SELECT n, int4range(n, n + 1) FROM generate_series(1, 100) n;
		CREATE FUNCTION room_of(stay) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1.room; END';
		CREATE INDEX whole_row ON stay (room_of(stay)); CREATE INDEX plain ON stay (room);
		CREATE INDEX bare_row ON stay ((stay))`)
	Sweep(t, store, OneValue+`indexes_of => 'stay', `)
	store.Expect("one_guest\nplain", `SELECT subject FROM pgdyno.results ORDER BY 1`)
	store.Expect("bare_row|real build\nwhole_row|real build", `SELECT subject, concerns FROM pgdyno.warnings WHERE code = 'not_rehearsed' ORDER BY 1`)
	for _, index := range []string{"bare_row", "whole_row"} {
		store.Refuses(`SELECT pgdyno.sweep(index => '`+index+`')`, "takes the whole row")
	}
	store.Exec(`CREATE TABLE files AS SELECT oid AS index, relfilenode AS file FROM pg_class WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace`)
	pgtest.Contains(t, fmt.Sprint(store.TryScript(store.Text(`SELECT pgdyno.script('s')`))), "exit status 3", "no script for bare_row, whole_row")
	store.Expect("one_guest\nplain", `SELECT index::regclass::text FROM files WHERE file <> pg_relation_filenode(index) ORDER BY 1`)
}

func TestAFunctionThatCannotFindAnotherGetsAHint(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Exec(`CREATE TABLE t AS SELECT 'x' AS word;
		CREATE FUNCTION helper(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1';
		CREATE FUNCTION inlined(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT helper($1)';
		CREATE FUNCTION called(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN helper($1); END'`)
	store.Refuses(`SELECT pgdyno.sweep(ddl => 'CREATE INDEX ON t (inlined(word))')`, "helper(text) does not exist", "SET search_path")
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON t (called(word))', `)
	pgtest.Contains(t, store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed|", "42883 (undefined_function)", "SET search_path")

	store.Exec(`ALTER FUNCTION called SET search_path = public; SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON t (called(word))', `)
	store.Expect("done|1|1|", SweepState)
}

func TestARolesOddSettingsChangeNothing(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	owner := admin.NewRole("CREATE")
	admin.Exec(`ALTER ROLE ` + owner.User + ` SET exit_on_error = on; ALTER ROLE ` + owner.User + ` SET array_nulls = off;
		CREATE SCHEMA AUTHORIZATION ` + owner.User)
	owner.Install()
	owner.Exec(orders + `SELECT pgdyno.generate('g', 10)`)
	Enqueue(owner, OneValue+`index => 'orders_pkey', sample => '10%', `)
	Enqueue(owner, OneSubject+`name => 'far', rows => 10, target => '`+owner.Conninfo()+`', `)
	Work(t, owner)
	owner.Expect("done|2|2", `SELECT state, count(*), count(statement) FROM pgdyno.sweeps, pgdyno.recommend(name) GROUP BY 1`)
	const everything = `SELECT pgdyno.script('s'), ARRAY(SELECT f FROM pgdyno.forecast('s') f), ARRAY(SELECT w FROM pgdyno.warnings w)`
	owner.Expect(admin.Text(everything), everything)
}

func TestPgvectorNeedOnlyBeOnTheCallersPath(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Exec(`CREATE SCHEMA "Far Away"; SET search_path = "Far Away"`)
	store.Extension("vector")
	Sweep(t, store, OneValue+OneSubject+`rows => 100, key => 'vector(8)', definition => 'hnsw (id vector_l2_ops)', `)
	store.Expect("done|1|1|", SweepState)
}

func TestTheStoresDialFuncIsUsed(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	Enqueue(store, OneValue+OneSubject+`rows => 10, `)
	config := store.Config()
	socket := config.Host
	config.Host = "/nowhere"
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, socket+address[len("/nowhere"):])
	}
	pgtest.Must(t, jobs.Work(t.Context(), jobs.Config{Store: config, UntilIdle: true}))
	store.Expect("done|1|1|", SweepState)
}
