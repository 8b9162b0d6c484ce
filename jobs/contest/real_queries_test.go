package contest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

const shopTables = `
	CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, secret text);
	CREATE TABLE orders (id bigserial PRIMARY KEY, customer int NOT NULL REFERENCES customers, placed date NOT NULL,
	                     status varchar(10), seen int, tags text[], code text UNIQUE) WITH (fillfactor = 70);
	CREATE TABLE items (order_id bigint REFERENCES orders ON DELETE CASCADE, line int, price numeric, PRIMARY KEY (order_id, line));
	CREATE TABLE coupons (customer int);
	INSERT INTO customers SELECT n, 'Xyzzy' || n, md5(n::text) FROM generate_series(1, 2000) n;
	INSERT INTO orders (customer, placed, status, seen, tags, code)
	SELECT 1 + n % 2000, date '2020-01-01' + n / 20, (ARRAY['new', 'paid', 'done'])[1 + n % 3], n, ARRAY['t' || n % 100], 'Xyzzy' || n
	FROM generate_series(1, 20000) n;
	INSERT INTO items SELECT n, line, n % 97 FROM generate_series(1, 20000) n, generate_series(1, 2) line;
	CREATE VIEW open_orders AS SELECT id, customer FROM orders WHERE status <> 'done';
	CREATE MATERIALIZED VIEW regulars AS SELECT id FROM customers WHERE secret IS NOT NULL;
	CREATE FUNCTION total(of bigint) RETURNS numeric LANGUAGE plpgsql AS 'BEGIN RETURN sum(price) FROM items WHERE order_id = of; END';
	ANALYZE;`

// shop is a source that pgdyno may only read, and a store on its server.
type shop struct {
	*testing.T
	source, store *pgtest.DB
	reader        string
}

func newShop(t *testing.T, major int, tables string) shop {
	t.Helper()
	return shopOn(t, pgtest.Shared(t, major), tables)
}

func shopOn(t *testing.T, server *pgtest.Server, tables string) shop {
	t.Helper()
	s := shop{T: t, source: server.Database(t), store: server.Store(t)}
	s.source.Exec("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;" + tables)
	s.reader = s.source.NewRole("").Conninfo()
	return s
}

// ask works the sweep "s", in place of any earlier one.
func (s shop) ask(arguments string, queries ...string) {
	s.Helper()
	s.store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
	for i, query := range queries {
		queries[i] = quote.Literal(query)
	}
	sweeptest.Sweep(s.T, s.store, fmt.Sprintf("%ssource => %s, queries => ARRAY[%s]::text[], ",
		arguments, quote.Literal(s.reader), strings.Join(queries, ", ")))
	s.store.ExpectTidy()
}

const (
	outcome   = `SELECT state, error FROM pgdyno.sweeps`
	rowsToday = `SELECT string_agg(round(rows_returned)::text, ' ' ORDER BY query_number) FROM pgdyno.queries WHERE definition IS NULL`
)

func TestJoinsViewsAndFunctionsFindTheirRows(t *testing.T) {
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newShop(t, major, shopTables)
		s.ask(byCustomer,
			`SELECT c.name, i.price FROM customers c JOIN orders o ON o.customer = c.id JOIN items i ON i.order_id = o.id WHERE c.id = $1`,
			`SELECT total(id) FROM orders LEFT JOIN coupons USING (customer) WHERE customer = $1 AND total(id) IS NOT NULL`,
			`SELECT FROM open_orders JOIN regulars ON regulars.id = customer WHERE customer = 3`,
			`SELECT id FROM orders WHERE customer = $1 FOR UPDATE`)
		s.store.Expect("done|", outcome)
		s.store.Expect("20 10 6 10", rowsToday)
		s.store.Expect("4", `SELECT count(*) FROM pgdyno.queries WHERE used_index`)
		s.store.Expect("public.customers|{id,name}\npublic.items|{order_id,line,price}\npublic.regulars|{id}",
			`SELECT table_name, columns FROM pgdyno.reads('s') WHERE purpose = 'queries'`)
		pgtest.Contains(t, s.store.Text(advice), "Use btree (customer)")
	})
}

// It comes in the first timed pass over the eight sets of values, and would add 250 ms to their mean.
func TestOneStallStaysOutOfAQuerysTime(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables+`;
		CREATE FUNCTION stalls_once() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
			PERFORM pg_sleep(2) WHERE length(set_config('test.calls', concat(current_setting('test.calls', true), '.'), true)) = 12;
			RETURN true;
		END $$`)
	s.ask(byCustomer, `SELECT id FROM orders WHERE customer = $1 AND (SELECT stalls_once())`)
	s.store.Expect("2|t", `SELECT count(*), max(median_ms) < 200 FROM pgdyno.queries`)
}

func TestAParameterGetsValuesFromItsColumnAndNoneIsStored(t *testing.T) {
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		s := newShop(t, major, shopTables)
		var queries, rows []string
		for condition, want := range map[string]string{
			`code = $1 AND status = $2 AND $3 = customer`: "1",
			`lower(code) = lower($7)`:                     "1",
			`code IN ($1, $2, $3)`:                        "3",
			`code = ANY ($1)`:                             "5",
			`id IN ($1 /*, ... */)`:                       "5",
			`$1 = ANY (tags) AND code <> $2 AND id <> $3`: "200",
			`tags @> ARRAY[$1]`:                           "200",
			`tags && $1 AND code LIKE 'X%'`:               "200",
			`(id, code) >= ($1, $2) AND id <= $1`:         "1",
			`placed = date $1 AND EXISTS (SELECT $2 FROM items WHERE order_id = id) AND id > 19 AND id < 20000`: "20",
		} {
			queries, rows = append(queries, "SELECT id FROM orders WHERE "+condition), append(rows, want)
		}
		s.ask(byCustomer, append(queries, `SELECT FROM orders WHERE id BETWEEN $1 AND $2`)...)
		s.store.Expect("done|", outcome)
		s.store.Expect(strings.Join(rows, " "), rowsToday+" AND query_number <= 10")
		var spanned int
		_, err := fmt.Sscan(s.store.Text(rowsToday+" AND query_number = 11"), &spanned)
		if err != nil || spanned < 120 || spanned > 300 {
			t.Errorf("a range has %d rows, and a hundredth is 200 (%v)", spanned, err)
		}
		s.store.Expect("11", `SELECT count(DISTINCT (query_number, rows_returned)) FROM pgdyno.queries`)
		pgtest.Contains(t, s.store.Text(sweeptest.Warning, "drawn_range"), "In query 11, $1, $2 are the ends of a range")
		if strings.Contains(s.store.Dump(), "Xyzzy") {
			t.Error("the store has a value of a row")
		}
	})
}

func TestAnyOtherParameterIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables)
	for query, problem := range map[string]string{
		`SELECT FROM orders WHERE customer = $1 AND code LIKE $2 LIMIT $3`:       "has no value for $2, $3",
		`SELECT FROM orders GROUP BY customer HAVING max(seen) > $1`:             "has no value for $1",
		`UPDATE orders SET seen = seen + $1 WHERE id = $2`:                       "has no value for $1",
		`SELECT FROM orders WHERE id % $1 = 0 AND int4range(0, seen) @> $2::int`: "has no value for $1, $2",
		`SELECT FROM orders WHERE $2 IS NULL`:                                    "cannot tell the type of $2",
	} {
		s.ask(byCustomer, query)
		pgtest.Contains(t, s.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed|", problem, "a typical value in its place")
	}
}

func TestTheBaselineIsTheTableAsItIs(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables+`
		CREATE INDEX by_day ON orders (customer, placed); CREATE INDEX by_status ON orders (status);
		CREATE STATISTICS pairs ON customer, status FROM orders;
		CREATE INDEX broken ON orders (seen); UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'broken'::regclass; ANALYZE`)
	s.ask(byCustomer, `SELECT code FROM orders WHERE customer = $1`,
		`SELECT FROM orders, pg_stats_ext WHERE statistics_name = 'pairs' AND seen = 1 AND status IS NOT NULL`)
	pgtest.Contains(t, s.store.Text(advice), "no new index|No new index helps", "Today query 1 uses by_day.")
	s.store.Expect("10 1", rowsToday)
	pgtest.Contains(t, s.store.Text(sweeptest.Warning, "index_exists"), "public.by_day, which is btree (customer, placed), already covers btree (customer)")
	s.store.Expect("0", `SELECT count(*) FROM pgdyno.runbook('s')`)

	s.ask(`ddl => 'CREATE INDEX again ON orders (customer, placed)', `)
	pgtest.Contains(t, s.store.Text(sweeptest.Warning, "index_exists"), "public.by_day is the same as the new index")
	s.ask(`ddl => 'CREATE INDEX again ON orders (customer, placed); ANALYZE orders', `)
	pgtest.Contains(t, s.store.Text(sweeptest.Warning, "index_exists"), "public.by_day is the same")
	s.ask(`ddl => 'CREATE INDEX again ON orders (customer, placed); DROP INDEX by_day', `)
	s.store.Expect("", sweeptest.Warning, "index_exists")

	s.ask(`ddl => 'CREATE INDEX ON orders (status, placed)', `)
	_, dropping, _ := strings.Cut(s.store.Text(sweeptest.Warning, "index_needless"), "\n")
	s.source.Exec(dropping)
	s.source.Expect("", `SELECT to_regclass('by_status')`)
}

func TestAWriteIsTimedWithItsWALAndReachesNoRealTable(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		// Other tests' checkpoints would thin out the runs whose WAL counts.
		s := shopOn(t, pgtest.Start(t, major, nil), shopTables)
		// pgdyno could write here.
		s.reader = s.source.Conninfo()
		before := s.source.Dump()
		s.ask(`ddl => 'CREATE INDEX ON orders (customer, seen)', alternatives => '{"(customer) WITH (fillfactor = 10)"}', `,
			`SELECT code FROM orders WHERE customer = $1`,
			`UPDATE orders SET seen = $1 WHERE id = $2`,
			`INSERT INTO orders (customer, placed, code) VALUES ($1, $2, $3), ($4, now(), $5)`,
			`DELETE FROM orders WHERE id = $1`,
			`INSERT INTO orders AS o (code, customer, placed) VALUES ($1, $2, $3) ON CONFLICT (code) DO UPDATE SET placed = excluded.placed`)
		s.store.Expect("done|", outcome)
		s.store.Expect("10 1 2 1 1", rowsToday)
		s.store.Expect("btree (customer, seen)|0|t\nbtree (customer) WITH (fillfactor='10')|1|f\nno new index|1|f", `
			SELECT candidate, round(hot_share), wal_bytes > 2 * min(wal_bytes) OVER () FROM pgdyno.queries WHERE query_number = 2`)
		s.store.Expect("3|3", `SELECT count(wal_bytes), count(hot_share) FROM pgdyno.queries WHERE query_number = 5`)
		pgtest.Contains(t, s.store.Text(advice), "With it, reading is", "times as fast, and query 2 (UPDATE)", "times the WAL", "query 4 (DELETE)")
		pgtest.ExpectSameLines(t, "the source", before, s.source.Dump())
		if strings.Contains(s.store.Dump(), "Xyzzy") {
			t.Error("the store has a value of a row")
		}
	})
}

func TestACheckpointDoesNotSwellTheWALOfAWrite(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, nil)
	s, admin := shopOn(t, server, shopTables), server.Database(t)
	var checkpoints sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer checkpoints.Wait()
	defer stop()
	checkpoints.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			admin.Exec(`CHECKPOINT`)
		}
	})
	s.ask(byCustomer, `UPDATE orders SET seen = $1 WHERE id = $2`)
	// A HOT update of this row and its commit take about 170 bytes, and the full pages would add over 1,000.
	s.store.Expect("t\nt", `SELECT wal_bytes BETWEEN 120 AND 250 FROM pgdyno.queries`)
}

func TestWritesAsApplicationsMakeThem(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables+`CREATE INDEX by_day ON orders (customer, placed)`)
	s.ask(`ddl => 'CREATE INDEX ON orders (status)', `,
		`UPDATE orders SET status = 'lost', placed = placed WHERE id = $1`,
		`UPDATE orders SET code = $1, seen = $2 WHERE id = $3`,
		`INSERT INTO orders (tags, customer, placed) VALUES (ARRAY['a', 'b'], $1, $2)`)
	s.store.Expect("btree (status)|0 1\nno new index|1 1",
		`SELECT candidate, string_agg(round(hot_share)::text, ' ' ORDER BY query_number) FROM pgdyno.queries GROUP BY 1 ORDER BY 1`)
	pgtest.Contains(t, s.store.Text(advice), "Use btree (status)", "No read was given")

	s.ask(byCustomer, `DELETE FROM orders WHERE customer = $1`)
	pgtest.Contains(t, s.store.Text(advice), "no new index|No new index helps the writes. Today it uses by_day.")
}

func TestAlternativesToANamedIndexAreTimedInItsPlace(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables+`CREATE INDEX old ON orders (customer, code)`)
	s.ask(`index => 'old', alternatives => '{(customer), brin (seen)}', `, `SELECT seen FROM orders WHERE customer = $1`)
	s.store.Expect("no new index", `SELECT candidate FROM pgdyno.queries WHERE present_indexes <> '{}'`)
	pgtest.Contains(t, s.store.Text(advice), "btree (customer)|")
}

func TestAWriteThatDoesNoWorkHasNoTime(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables)
	for query, problem := range map[string]string{
		`UPDATE orders SET seen = 0 WHERE id = -1`:         "wrote no row on the copy",
		`UPDATE orders SET customer = -1 WHERE id = $1`:    "failed on the copy with SQLSTATE 23503",
		`UPDATE orders SET seen = code::int WHERE id = $1`: "failed on the copy with SQLSTATE 22P02",
	} {
		s.ask(byCustomer, query)
		s.store.Expect("failed|query 1 ("+query+") "+problem, outcome)
	}
}

func TestSamplesJoinAndAnotherPlanIsSaid(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, shopTables+`CREATE INDEX by_seen ON orders (seen); ANALYZE`)
	s.ask(byCustomer+`sample => '25%', rounds => 3, `, `SELECT price FROM orders JOIN items ON order_id = id WHERE id = $1`)
	s.store.Expect("2", rowsToday)
	s.store.Expect("", sweeptest.Warning, "plan_differs")
	s.store.Expect("public.items|f", `SELECT table_name, is_whole FROM pgdyno.reads('s')`)

	s.ask(byCustomer+`sample => '1%', `, `SELECT code FROM orders WHERE seen = $1`)
	pgtest.Contains(t, s.store.Text(sweeptest.Warning, "plan_differs"), "the source plans query 1 with public.by_seen, and the sample with a scan of public.orders")
	pgtest.Contains(t, s.store.Text(`SELECT verdict, reason FROM pgdyno.recommend('s')`), "provisional|", "plans a query otherwise")
}

func TestQueriesOnPartitions(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Default, `
		CREATE TABLE events (id int PRIMARY KEY, kind int, twice int GENERATED ALWAYS AS (2 * kind) STORED) PARTITION BY RANGE (id);
		CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (5000);
		CREATE TABLE late PARTITION OF events DEFAULT;
		INSERT INTO events SELECT n, n % 1000 FROM generate_series(0, 9999) n; ANALYZE`)
	s.ask(`ddl => 'CREATE INDEX ON events (kind)', `, `SELECT FROM events WHERE kind = $1 AND twice = $2`, `UPDATE events SET kind = $1 WHERE id = $2`)
	s.store.Expect("10 1", rowsToday)
	s.store.Expect("btree (kind)", usedBy)
	s.ask(`ddl => 'CREATE INDEX ON late (kind)', `, `SELECT FROM late WHERE kind = $1`)
	s.store.Expect("5", rowsToday)
	s.ask(`ddl => 'CREATE INDEX ON late (kind)', `, `SELECT FROM events WHERE kind = $1`)
	pgtest.Contains(t, s.store.Text(outcome), "failed|public.late is a partition of public.events")
	s.source.Exec(`CREATE INDEX own ON late (kind)`)
	s.ask(`ddl => 'CREATE INDEX ON events (kind)', `, `SELECT FROM events WHERE kind = $1`)
	pgtest.Contains(t, s.store.Text(outcome), "failed|the partition public.late has the new index already, as own")
}
