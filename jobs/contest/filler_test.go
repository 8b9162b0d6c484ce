package contest_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

func TestNoQueryIsTimedOnFiller(t *testing.T) {
	t.Parallel()
	db, source := pgtest.Store(t), pgtest.Shared(t, pgtest.Default).Database(t)
	source.Exec(`CREATE TABLE orders AS SELECT id, md5(id::text) AS "Note" FROM generate_series(1, 500) id;
		CREATE TABLE parted (LIKE orders) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO parted TABLE orders;
		CREATE FUNCTION noted() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN count(*) FROM orders WHERE "Note" > 'a'; END $$`)
	db.Exec(`SELECT pgdyno.add_target('shop', $1)`, source.Conninfo())
	const unnamed = "uses a column by * or as part of a whole row"
	for _, c := range []struct{ table, query, problem string }{
		{"orders", `SELECT id FROM orders o WHERE o::text LIKE '%a%'`, unnamed},
		{"orders", `SELECT DISTINCT * FROM orders`, unnamed},
		{"orders", `SELECT * FROM orders ORDER BY 2 LIMIT 1`, unnamed},
		{"orders", `SELECT FROM orders o (a, b) WHERE b > 'a'`, unnamed},
		{"orders", `TABLE orders EXCEPT SELECT * FROM orders WHERE id = 1`, unnamed},
		{"parted", `SELECT id FROM parted o WHERE to_jsonb(o) ? 'a'`, unnamed},
		{"orders", `SELECT noted()`, "calls noted(), which may read columns that did not leave the source"},
		{"orders", `SELECT o.*, id * 2, 'o.*' FROM orders o WHERE id = 7 AND EXISTS (SELECT * FROM orders WHERE id = 8)`, ""},
		{"parted", `SELECT DISTINCT * FROM parted WHERE "Note" > 'a'`, ""},
	} {
		sweeptest.Sweep(t, db, `source => 'shop', ddl => 'CREATE INDEX ON `+c.table+` (id)', queries => ARRAY[$q$`+c.query+`$q$], `)
		if c.problem == "" {
			db.Expect("done|2|2|", sweeptest.SweepState)
		} else {
			pgtest.Contains(t, c.query+": "+db.Text(sweeptest.SweepState), "failed|", c.problem)
		}
		db.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}
