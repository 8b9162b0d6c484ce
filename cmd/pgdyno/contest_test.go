package main

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestAContestFromFlagsAndFromItsOwnFile(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	db.Exec(`CREATE TABLE orders AS SELECT id, id % 500 AS customer FROM generate_series(1, 30000) id`)
	const query = "SELECT id, $$a, \"b\"$$\nFROM orders WHERE customer IN (7, 8)"
	report := c.run("run", "--name", "first", "--rounds", "1", "--ddl", "CREATE INDEX ON orders (id)", "--vary", "fillfactor=90",
		"--alternative", "CREATE INDEX ON orders (customer, id)", "--query", query)
	pgtest.Contains(t, report, "2 definitions on 30,000 rows", "query 1", ">  btree (customer, id)", "no new index")
	if lines := strings.Count(report, "\n"); lines > 40 {
		t.Errorf("the report has %d lines:\n%s", lines, report)
	}
	pgtest.Contains(t, c.run("report", "first", "--details"), "not used", "Query 1: SELECT id", "buffers")
	pgtest.Contains(t, c.run("report", "first", "--format", "markdown"), "Use btree (customer, id)")

	c.run("run", writeFile(t, "again.toml", c.run("report", "first", "--format", "toml")), "--name", "second")
	db.Expect("1", `SELECT count(DISTINCT arguments) FROM pgdyno.sweeps`)
	pgtest.Contains(t, c.run("report", "first", "second"), "A size", "B size")
	export := decoded[struct {
		Definitions []struct{ Picked bool }
		Queries     []struct{ Query string }
	}](t, c.run("report", "second", "--format", "json"))
	if len(export.Definitions) != 3 || len(export.Queries) != 3 || export.Queries[0].Query != query {
		t.Errorf("%+v", export)
	}
	pgtest.Contains(t, c.exits(2, "run", "--recall", "most").stderr.String(), "not a fraction")
}

func TestARecallSurvivesKilledRunners(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Start(t, 18, pgtest.Settings{"track_activity_query_size": "64kB"}).Store(t)
	db.Extension("vector")
	c := cliOn(t, db)
	c.run("enqueue", "--name", "s", "--rows", "3000", "--key", "vector(16)", "--ordering", "random",
		"--definition", "hnsw (id vector_l2_ops)", "--vary", "m=4,8", "--recall", "0.9")
	db.Exec(`CREATE TABLE moment AS SELECT '%pgdyno_distances float8%' AS pattern;
		CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			WHILE EXISTS (SELECT FROM public.moment WHERE current_query() LIKE pattern) LOOP PERFORM pg_sleep(0.05); END LOOP;
		END $$;
		CREATE EVENT TRIGGER linger ON ddl_command_end EXECUTE FUNCTION linger()`)
	const waiting = `SELECT count(*) FROM pg_stat_activity WHERE wait_event = $1 AND query LIKE $2`
	// One dies while it holds rows out.
	runner := c.start("work")
	db.Await("1", waiting, "PgSleep", "%pgdyno_distances float8%")
	runner.kill()

	// The next is stopped at a build until the rows are locked, and so dies in its search.
	db.Exec(`UPDATE moment SET pattern = '%USING hnsw%'`)
	runner = c.start("work")
	db.Await("1", waiting, "PgSleep", "%USING hnsw%")
	locker := db.As(db.User)
	locker.Exec(`BEGIN; LOCK ` + db.Text(`SELECT attrelid::regclass FROM pg_attribute WHERE attname = 'pgdyno_distances'`))
	db.Exec(`DELETE FROM moment`)
	db.Await("1", waiting, "relation", `%"enough"%`)
	runner.kill()
	locker.Close()

	c.run("resume", "s")
	db.Expect("2|1|2700", `SELECT count(DISTINCT candidate), max(n), min(table_rows) FROM pgdyno.queries`)
	db.ExpectTidy()
}
