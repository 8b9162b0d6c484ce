package contest_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestNoQueryIsTimedOnFiller(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, `CREATE TABLE orders AS SELECT id, md5(id::text) AS "Note" FROM generate_series(1, 500) id;
		CREATE TABLE parted (LIKE orders) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO parted TABLE orders;
		CREATE FUNCTION noted() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN count(*) FROM orders WHERE "Note" > 'a'; END $$`)
	const both = "{id,Note}"
	for _, c := range []struct{ table, query, copied string }{
		{"orders", `SELECT id FROM orders o WHERE o::text LIKE '%a%'`, both},
		{"orders", `SELECT DISTINCT * FROM orders`, both},
		{"orders", `SELECT * FROM orders ORDER BY 2 LIMIT 1`, both},
		{"orders", `SELECT FROM orders o (a, b) WHERE b > 'a'`, both},
		{"orders", `TABLE orders EXCEPT SELECT * FROM orders WHERE id = 1`, both},
		{"parted", `SELECT id FROM parted o WHERE to_jsonb(o) ? 'a'`, both},
		{"orders", `SELECT noted()`, both},
		{"orders", `SELECT o.*, id * 2, 'o.*' FROM orders o WHERE id = 7 AND EXISTS (SELECT * FROM orders WHERE id = 8)`, "{id}"},
		{"parted", `SELECT * FROM parted WHERE id = $1`, "{id}"},
	} {
		s.ask(`ddl => 'CREATE INDEX ON `+c.table+` (id)', `, c.query)
		s.store.Expect(c.query+"|done|"+c.copied, `SELECT $1, state, (SELECT copied_columns FROM pgdyno.subjects) FROM pgdyno.sweeps`, c.query)
	}
}
