package twins_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// These take a superuser, or reach outside a database.
const leftOut = `
	CREATE OPERATOR CLASS shop.by_mood FOR TYPE shop.mood USING hash AS OPERATOR 1 shop.===, FUNCTION 1 shop.rank_of;
	CREATE INDEX customer_mood ON shop.customer USING hash (mood shop.by_mood);
	CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	CREATE FOREIGN TABLE shop.prices (price numeric) SERVER files OPTIONS (filename 'prices.csv');
	CREATE PUBLICATION sales FOR TABLE shop.sale;`

var dumpComments = regexp.MustCompile(`(?m)^(--.*)?\n`)

// A twin's sequences are logged, since PostgreSQL 14 has no others.
func schemaOf(db *pgtest.DB) string {
	dump := db.Dump("--schema-only", "--no-owner", "--no-privileges", "--no-comments")
	return strings.ReplaceAll(dumpComments.ReplaceAllString(dump, ""), "UNLOGGED SEQUENCE", "SEQUENCE")
}

func TestATwinHasTheSourcesSchema(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	schema, err := os.ReadFile("testdata/schema.sql")
	pgtest.Must(t, err)
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		server := pgtest.Shared(t, major)
		store, source := server.Store(t), server.Database(t)
		source.Restore(string(schema))
		want := schemaOf(source)
		source.Exec(leftOut)

		// The twin in which a migration is planned lasts for as long as its statements.
		Enqueue(store, rehearsing(source, `SELECT pg_sleep(3600);
			ALTER TABLE shop.bare ADD id int;
			DROP INDEX IF EXISTS shop.customer_mood;
			CREATE INDEX ON shop.sale USING hash ((NULL::shop.mood) shop.by_mood)`))
		wait, _ := StartRunner(t, store)
		const sleeping = `FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname IN (SELECT name FROM (` + pgtest.Twins + `) own)`
		store.Await("t", `SELECT EXISTS (SELECT `+sleeping+`) OR state = 'failed' FROM pgdyno.sweeps`)
		store.Expect("", `SELECT error FROM pgdyno.sweeps`)
		twin := store.As("postgres")
		twin.Name = store.Text(`SELECT datname ` + sleeping)
		pgtest.ExpectSameLines(t, "the twin's schema", want, schemaOf(twin))
		twin.Close()

		store.Exec(`SELECT pg_cancel_backend(pid) ` + sleeping)
		wait()
		store.Expect("1|no_answer|a twin gives a statement one minute\n2|rehearsed|\n"+
			"3|no_answer|the twin lacks the index shop.customer_mood\n4|no_answer|line 1 did not run before it",
			`SELECT line, state, substring(note FROM '^[^,(]*[^,( ]') FROM pgdyno.statements('s')`)
		store.ExpectTidy()
	})
}

// Its partitions have the identity only from PostgreSQL 17 on.
func TestAPartitionedTableWithAnIdentityIsCopied(t *testing.T) {
	t.Parallel()
	store, source := pgtest.Shared(t, 18).Store(t), pgtest.Shared(t, 14).Database(t)
	source.Exec(`CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, kind int) PARTITION BY LIST (kind);
		CREATE TABLE t_all PARTITION OF t DEFAULT; INSERT INTO t (kind) SELECT generate_series(1, 100)`)
	Sweep(t, store, rehearsing(source, "CREATE INDEX ON t (id)"))
	store.Expect("done|1|1|", SweepState)
	store.ExpectTidy()
}
