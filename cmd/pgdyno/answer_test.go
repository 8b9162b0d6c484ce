package main

import (
	"html"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const threeIndexes = `CREATE TABLE orders (id int PRIMARY KEY, customer_id int, reference text);
	INSERT INTO orders SELECT n, n % 100, md5(n::text) FROM generate_series(1, 20000) n;
	CREATE INDEX ON orders (customer_id); CREATE INDEX ON orders (reference)`

func TestTheAnswerComesFirstAndFitsAScreen(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	// An ordinary role with a timeout draws more warnings.
	bench := db.NewRole("CREATE")
	db.Exec(threeIndexes + `; GRANT SELECT ON orders TO PUBLIC; ALTER ROLE ` + bench.User + ` SET statement_timeout = '1min'`)
	c := cliOn(t, db)
	for _, job := range []struct {
		arguments []string
		lines     int
		order     string
	}{
		{[]string{"--index", "orders_pkey"}, 14,
			`blocks reads and writes.*--concurrently.*Takes.*Disk.*Keep your settings.*SET statement_timeout = 0; SET lock_timeout = '2s';\s+REINDEX INDEX public.*--format sql s`},
		{[]string{"--index", "orders_pkey", "--concurrently"}, 14, `blocks nothing.*SET statement_timeout = 0;.* SET lock_timeout = 0;\s+REINDEX INDEX CONCURRENTLY.*Warning`},
		{[]string{"--ddl", "CREATE UNIQUE INDEX CONCURRENTLY ON orders (reference)", "--sample", "50%"}, 14,
			`blocks nothing.*forecast from samples.*CREATE UNIQUE INDEX CONCURRENTLY orders.*Warning +Live writes`},
		// No warning about the real build is left out for want of room, and this has three.
		{[]string{"--ddl", "CREATE UNIQUE INDEX ON orders (reference)", "--sample", "50%", "--check-rows=false"}, 17,
			`CREATE UNIQUE INDEX.*Warning.*duplicates.*See --details`},
		{[]string{"--indexes-of", "orders"}, 50, `orders_pkey.*orders_reference_idx.*Total.*Blocks.*REINDEX.*about the rehearsal`},
		{[]string{"--indexes-of", "orders", "--concurrently"}, 50, `Total +nothing.*REINDEX.*--format sql`},
	} {
		report := c.run(with(job.arguments, "run", "--name", "s", "--target", bench.Conninfo(), "--rounds", "1")...)
		if strings.Count(report, "\n") > job.lines || !regexp.MustCompile(`(?s)^Recommendation\n.*`+job.order).MatchString(report) || strings.Contains(report, "ratio") {
			t.Errorf("%q gives:\n%s", job.arguments, report)
		}
		details := strings.Join(strings.Fields(c.run("report", "s", "--details")), " ")
		pgtest.Contains(t, details, "spilled", "about the rehearsal")
		for message := range strings.Lines(db.Text(`SELECT DISTINCT message FROM pgdyno.warnings`)) {
			if times := strings.Count(details, strings.TrimSpace(message)); times != 1 {
				t.Errorf("%q stands %d times in:\n%s", message, times, details)
			}
		}
		c.run("drop", "s")
	}
}

func TestTheScriptOfEveryFormatBuildsTheSameIndex(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(threeIndexes)
	c, script := cliOn(t, db), filepath.Join(t.TempDir(), "build.sql")
	const definition = "(split_part(reference, '\t'::text, 1)) WHERE (reference <> 'a  b\n <i>&'::text)"
	c.run("run", "--name", "s", "--ddl", "CREATE INDEX CONCURRENTLY tabbed ON orders "+definition, "--rounds", "1", "-o", script)

	part := func(format, pattern string) string {
		return regexp.MustCompile(pattern).FindStringSubmatch(c.run("report", "s", "--format", format))[1]
	}
	for _, statements := range []string{
		readFile(t, script),
		part("text", `(?s)\n( +SET .*;)\n +Script`),
		regexp.MustCompile(`(?s)\n( +SET statement_timeout.*END \$\$;)`).FindStringSubmatch(c.run("report", "s", "--details"))[1],
		part("markdown", "(?s)```sql\n(.*?)```"),
		html.UnescapeString(part("html", `(?s)<pre><code>(.*?)</code>`)),
	} {
		db.Restore(statements)
		db.Expect("CREATE INDEX tabbed ON public.orders USING btree "+definition, `SELECT pg_get_indexdef('tabbed'::regclass)`)
		db.Exec(`DROP INDEX tabbed`)
	}

	db.Restore(readFile(t, script))
	if again := c.run("run", "--ddl", "CREATE INDEX IF NOT EXISTS tabbed ON orders "+definition, "--rounds", "1"); strings.Contains(again, "CREATE INDEX") {
		t.Errorf("an index that is there is to be built:\n%s", again)
	}

	failed := c.exits(exitFailed, "run", "--name", "twins", "--ddl", "CREATE UNIQUE INDEX ON orders (customer_id)", "--format", "sql")
	pgtest.Contains(t, failed.stderr.String(), "could not create unique index")
	pgtest.Contains(t, c.exits(exitFailed, "report", "twins", "--format", "sql").stderr.String(), "has no script")
}
