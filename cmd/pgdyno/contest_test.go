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
	pgtest.Contains(t, report, "2 definitions on 30,000 rows", "query 1", ">  btree (customer, id)", "no new index", "not on the copy")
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
