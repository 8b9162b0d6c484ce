package contest_test

import (
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/sweeptest"
)

const (
	orders = `CREATE TABLE orders AS SELECT id, id % 1000 AS customer, md5(id::text) AS note FROM generate_series(1, 40000) id;
		CREATE TABLE customers (id int); ANALYZE;`
	byCustomer  = `ddl => 'CREATE INDEX ON orders (customer)', `
	ofACustomer = `queries => ARRAY['SELECT note FROM orders WHERE customer = 7'], `
	advice      = `SELECT candidate, reason FROM pgdyno.recommend('s')`
	definitions = `SELECT string_agg(candidate, '; ') FROM pgdyno.definitions('s')`
	usedBy      = `SELECT string_agg(candidate, '; ') FROM pgdyno.queries WHERE used_index`
	realIndexes = `SELECT string_agg(substring(indexdef FROM 'USING (.*)'), '; ' ORDER BY indexname) FROM pg_indexes WHERE tablename = 'orders'`
)

// paste runs the runbook of the sweep "s" on db.
func paste(store, db *pgtest.DB) {
	for _, position := range store.Column(`SELECT position FROM pgdyno.runbook('s')`) {
		db.Exec(store.Text(`SELECT statement FROM pgdyno.runbook('s') WHERE position = $1`, position))
	}
}

func TestTheIndexThatServesTheQueryIsPicked(t *testing.T) {
	t.Parallel()
	sweeptest.OnOldestAndNewest(t, func(t *testing.T, major int) {
		db := pgtest.Shared(t, major).Store(t)
		db.Exec(orders)
		sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON orders (id)', rounds => 2,
			alternatives => ARRAY['create index by_customer on public.orders (customer);', 'btree (id)', 'brin (note)'],
			queries => ARRAY['SELECT public.orders.note FROM public . "orders" WHERE customer = 7; -- one of them'], `)
		db.Expect("btree (id); btree (customer); brin (note); no new index", definitions)
		db.Expect("btree (customer)", usedBy)
		db.Expect("btree (customer)|t|2|{}", `SELECT candidate, buffers < 60, n, search_settings FROM pgdyno.queries WHERE picked`)
		db.Expect("done|8|8|", sweeptest.SweepState)
		pgtest.Contains(t, db.Text(advice), "Use btree (customer)", "with no new index", "three rounds, not 2")
		db.ExpectTidy()

		paste(db, db)
		db.Expect("by_customer", `SELECT indexname FROM pg_indexes WHERE tablename = 'orders'`)
		db.Expect("btree (customer)", realIndexes)
	})
}

func TestAnIndexThatAFunctionScansCountsAsUsed(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE FUNCTION notes(of int) RETURNS SETOF text LANGUAGE plpgsql AS
		'BEGIN RETURN QUERY SELECT note FROM orders WHERE customer = of; END'`)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON orders (customer)', alternatives => ARRAY['(id)'],
		queries => ARRAY['SELECT notes(7) FROM (SELECT count(note) FROM orders WHERE id > 0) all_rows WHERE count > 0'], `)
	db.Expect("btree (customer)", usedBy)
}

func TestOnAnUnsteadyMachineQuickQueriesAreTimedAgain(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders)
	sweeptest.Sweep(t, db, byCustomer+ofACustomer+`rounds => 2, `)
	db.Exec(`UPDATE _pgdyno.measurement SET ms = 20 * round FROM _pgdyno.trial WHERE id = trial_id; SELECT pgdyno.extend('s', 1)`)
	sweeptest.Work(t, db)
	db.Expect("3|3", `SELECT min(n), max(n) FROM pgdyno.queries`)
	db.Expect("t", `SELECT finished_at - started_at > '5 s' FROM _pgdyno.trial JOIN _pgdyno.measurement ON id = trial_id
		WHERE round = 3 AND used_index`)
	db.ExpectTidy()
}

func TestNoIndexMayHelp(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders)
	sweeptest.Sweep(t, db, byCustomer+`queries => ARRAY['SELECT max(note) FROM orders'], `)
	pgtest.Contains(t, db.Text(advice), "no new index|No index helps the query: the planner used none.")
	pgtest.Contains(t, db.Text(`SELECT message FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'answer'`), "build no new index")
	db.Expect("0", `SELECT count(*) FROM pgdyno.runbook('s')`)
}

func TestOptionsAreVariedOnGeneratedRows(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	sweeptest.Sweep(t, db, `rows => 20000, definition => '(id) WITH (fillfactor = 50, deduplicate_items = off) WHERE id > 0',
		vary => '{"FillFactor": [50, 100], "maintenance_work_mem": ["1MB", "2MB"]}', `+sweeptest.OneSubject)
	db.Expect("1MB, fillfactor=50; 2MB, fillfactor=50; 1MB, fillfactor=100; 2MB, fillfactor=100",
		`SELECT string_agg(candidate, '; ' ORDER BY candidate_id) FROM pgdyno.results`)
	db.Expect("100|USING btree (id) WITH (deduplicate_items=off, fillfactor='100') WHERE (id > 0)",
		`SELECT settings->>'fillfactor', definition FROM pgdyno.recommend('s')`)
	db.Expect(`["50", "100"]|t`, `SELECT vary->'fillfactor', arguments->'vary' = vary FROM pgdyno.sweeps`)
	db.Expect("4", `SELECT count(*) FROM pgdyno.compare('s', 's') WHERE a_index_bytes = b_index_bytes`)
}

func TestAVariationOfAnIndexThatExistsIsANewOne(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE INDEX old ON orders (id) WITH (fillfactor = 50)`)
	sweeptest.Sweep(t, db, `index => 'old', vary => '{"fillfactor": 100}', concurrently => true, `)
	pgtest.Contains(t, db.Text(sweeptest.Warning, "old_index_stays"), "orders_id_idx")
	db.Exec(`SELECT pgdyno.extend('s', 1)`)
	sweeptest.Work(t, db)
	db.Expect("done|4|4|", sweeptest.SweepState)
	paste(db, db)
	db.Expect("btree (id) WITH (fillfactor='50'); btree (id) WITH (fillfactor='100')", realIndexes)
}

func TestAnOldIndexBehindAConstraintIsNotToBeDropped(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `ALTER TABLE orders ADD PRIMARY KEY (id)`)
	sweeptest.Sweep(t, db, `index => 'orders_pkey', vary => '{"fillfactor": 100}', `)
	db.Expect("t", `SELECT hint LIKE 'The constraint PRIMARY KEY (id)%needs that%' FROM pgdyno.warnings WHERE code = 'old_index_stays'`)
}

func TestTheIndexThatIsNamedIsKeptIfItWins(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE INDEX old ON orders (id)`)
	sweeptest.Sweep(t, db, `index => 'old', vary => '{"fillfactor": 50}', `)
	pgtest.Contains(t, db.Text(advice), "btree (id)|Use btree (id)", "the index that you have")
	db.Expect("0", `SELECT count(*) FROM pgdyno.runbook('s')`)
}

func TestTheScriptFailsIfAnIndexWithOtherOptionsHasTakenTheName(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON orders (id)', vary => '{"fillfactor": 100}', `)
	db.Exec(`CREATE INDEX ON orders (id) WITH (fillfactor = 10)`)
	db.Refuses(db.Text(`SELECT statement FROM pgdyno.runbook('s') WHERE statement LIKE '%pg_get_indexdef%'`), "another has its name")
}

func TestAPickThatExistsIsNotBuiltAgain(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE INDEX ranges ON orders USING brin (id)`)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON orders (id)', alternatives => ARRAY['brin (id)'], `)
	pgtest.Contains(t, db.Text(advice), "Use brin (id)", "three rounds, not 1")
	pgtest.Contains(t, db.Text(sweeptest.Warning, "already_built"), "public.ranges")
	paste(db, db)
	db.Expect("brin (id)", realIndexes)
}

func TestAnAlternativeThatFailsStopsNoOther(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders)
	sweeptest.Sweep(t, db, byCustomer+ofACustomer+`alternatives => ARRAY['UNIQUE (customer)', 'CREATE UNIQUE INDEX once ON orders (abs(customer))'], `)
	db.Expect("unique btree (customer); unique btree (abs(customer))", definitions+` WHERE problem LIKE 'could not create unique index%'`)
	db.Expect("unique btree (abs(customer))", definitions+` WHERE problem LIKE '%"once"%'`)
	db.Expect("btree (customer)", definitions+` WHERE picked`)
}

func TestSamplesAreMarkedAndConfirmChecksThem(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders)
	const arguments = `ddl => 'CREATE INDEX ON orders (note)', alternatives => ARRAY['(lower(note))'], sample => '25%',
		queries => ARRAY['SELECT id FROM orders WHERE lower(note) = md5(''7'')'], `
	sweeptest.Sweep(t, db, arguments)
	db.Expect("3|t", `SELECT count(*), bool_and(share < 0.26) FROM pgdyno.queries`)
	pgtest.Contains(t, db.Text(advice), "Use btree (lower(note))", "On a sample of", "confirm checks that")
	db.Expect("0", `SELECT count(*) FROM pgdyno.warnings WHERE code = 'small_sample'`)
	db.Exec(`SELECT pgdyno.drop_sweep('s')`)

	sweeptest.Sweep(t, db, arguments+`confirm => true, `)
	db.Expect("3|t", `SELECT count(*), bool_and(share = 1) FROM pgdyno.queries`)
	db.Expect("btree (lower(note))", definitions+` WHERE picked AND NOT is_forecast`)
	paste(db, db)
	db.Expect("1", `SELECT count(*) FROM pg_stats WHERE tablename = 'orders_lower_idx'`)
}

func TestQueriesOnAnotherServerGetTheirColumnsAndFunctions(t *testing.T) {
	t.Parallel()
	db, source := pgtest.Store(t), pgtest.Shared(t, pgtest.Default).Database(t)
	source.Exec(`CREATE SCHEMA app; CREATE TYPE app.state AS ENUM ('open', 'shut');
		CREATE FUNCTION app.as_guest() RETURNS boolean LANGUAGE sql AS $$ SELECT 1 / (current_user LIKE 'pgdyno%')::int = 1 $$;
		CREATE TABLE app.orders (id int, state app.state, secret text, part int) PARTITION BY HASH (part);
		CREATE TABLE app.o0 PARTITION OF app.orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE app.o1 PARTITION OF app.orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO app.orders SELECT id, 'open', 'x', id FROM generate_series(1, 20000) id`)
	db.Exec(`SELECT pgdyno.add_target('shop', $1)`, source.Conninfo())
	sweeptest.Sweep(t, db, `source => 'shop', ddl => 'CREATE INDEX ON app.orders (id)',
		queries => ARRAY['SELECT * FROM app.orders WHERE id = 7 AND state = ''open''::app.state AND app.as_guest()'], `)
	db.Expect("done|2|2|", sweeptest.SweepState)
	db.Expect("btree (id)", usedBy)
	db.Expect("{id,state,part}", `SELECT copied_columns FROM pgdyno.subjects`)
	db.ExpectTidy()
}

func TestAQueryThatGoesWrongOnRowsIsNamedAndQuotesNone(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `
		CREATE FUNCTION peek() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN EXECUTE ''TABLE cust'' || ''omers''; RETURN 1; END';
		CREATE FUNCTION poke() RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO customers VALUES (1); END'`)
	for query, problem := range map[string]string{
		"SELECT note::int FROM orders":      "failed on the copy with SQLSTATE 22P02",
		"SELECT peek() FROM orders LIMIT 1": "reads public.customers, which is not copied",
		"SELECT poke() FROM orders LIMIT 1": "writes",
	} {
		sweeptest.Sweep(t, db, byCustomer+`queries => ARRAY['`+query+`'], `)
		db.Expect("failed|query 1 ("+query+") "+problem, `SELECT state, error FROM pgdyno.sweeps`)
		db.Expect("t", `SELECT (hint LIKE 'Run it in psql%') = (error LIKE '%SQLSTATE%') FROM pgdyno.sweeps`)
		db.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
	db.Expect("0", `SELECT count(*) FROM customers`)
	db.ExpectTidy()
}

func TestAQueryOverItsLimitIsAResult(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE FUNCTION slowly(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_sleep(1) WHERE current_setting('transaction_read_only')::boolean; RETURN id; END $$`)
	sweeptest.Sweep(t, db, `ddl => 'CREATE INDEX ON orders (slowly(id))', trial_timeout => '5 s',
		queries => ARRAY['SELECT note FROM orders WHERE slowly(id) = 7'], `)
	db.Expect("no new index|5000", `SELECT candidate, median_ms FROM pgdyno.queries WHERE timed_out`)
	pgtest.Contains(t, db.Text(advice), "and over 5.00 s with no new index")
}

func TestWhatAContestRefusesAtOnce(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	db.Exec(orders + `CREATE VIEW recent AS TABLE orders`)
	for arguments, words := range map[string][]string{
		`queries => '{SELECT * INTO copy FROM orders}'`:                {"makes a table"},
		`queries => '{TABLE orders, TABLE orders; DROP TABLE orders}'`: {"query 2", "second statement"},
		`queries => '{SELECT FROM orders WHERE id = $9999}'`:           {"the number of a parameter", "out of range"},
		`queries => '{EXPLAIN TABLE orders}'`:                          {"without EXPLAIN"},
		`queries => '{NULL}'`:                                          {"has a NULL"},
		`alternatives => '{CREATE INDEX ON customers (id)}'`:           {"is on customers", "public.orders"},
		`alternatives => '{gin (id)}'`:                                 {"gin (id) cannot be built"},
		`vary => '{"m": [8, 16]}'`:                                     {"btree has no option m", "fillfactor"},
		`vary => '{"filfactor": [70, 90]}'`:                            {"Did you mean fillfactor?"},
		`vary => '{"fillfactor": [5, 90]}'`:                            {"fillfactor = '5'", "out of bounds"},
		`vary => '{"fillfactor": ["90) WHERE (false"]}'`:               {"invalid value"},
		`vary => '{"ef_search": [10, 20]}'`:                            {"setting of queries", "--recall"},
		ofACustomer + `vary => '{"random_page_cost": [1, 4]}'`:         {"--settings random_page_cost"},
		ofACustomer + `vary => '{"work_mem": ["64kB", "64MB"]}'`:       {"bears on the queries", "--settings work_mem"},
		`recall => 0.9, vary => '{"Work_Mem": ["64kB", "64MB"]}'`:      {"bears on the queries", "--settings work_mem"},
		`recall => 0.9, settings => '{"hnsw.ef_search": 40}'`:          {"at each of its values", "Leave it out"},
		`settings => '{"fillfactor": 90}'`:                             {"option of the index", "WITH"},
		`recall => 0.9, queries => '{TABLE orders, TABLE recent}'`:     {"on one query"},
		`recall => 95`:  {"out of range", "0.95"},
		`recall => 0.9`: {"recall cannot be measured", "--query"},
	} {
		db.Refuses(`SELECT pgdyno.sweep(`+byCustomer+arguments+`)`, words...)
	}
	db.Refuses(`SELECT pgdyno.sweep(indexes_of => 'orders', recall => 0.9)`, "for one index")
	for query, words := range map[string][]string{
		`DELETE FROM your_table`:                     {"writes", "a real table"},
		`TABLE your_table FOR UPDATE`:                {"locks rows"},
		`SELECT FROM your_table NATURAL JOIN recent`: {"reads public.orders", "only read your_table"},
	} {
		db.Refuses(`SELECT pgdyno.sweep(queries => '{`+query+`}')`, words...)
	}
	db.Expect("0", `SELECT count(*) FROM pg_prepared_statements WHERE name = 'pgdyno_query'`)
	// Only a twin can tell this.
	sweeptest.Sweep(t, db, byCustomer+`queries => '{SELECT nope FROM orders}', `)
	pgtest.Contains(t, db.Text(outcome), "failed|", `column "nope" does not exist`)
	db.Expect("0", `SELECT count(*) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_twin'`)
	db.ExpectTidy()
}

func TestARunnerThatStopsBetweenQueriesLeavesEachMeasurementOnce(t *testing.T) {
	t.Parallel()
	db := sweeptest.OwnStore(t)
	db.Exec(orders)
	db.Exec(`CREATE ROLE hold`)
	sweeptest.Enqueue(db, byCustomer+`queries => ARRAY['SELECT FROM orders WHERE customer = 7', 'SELECT pg_sleep(99) FROM pg_roles WHERE rolname = ''hold'''], `)
	_, stop := sweeptest.StartRunner(t, db)
	db.Await("1", `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ 'hold'`)
	stop()
	db.Exec(`DROP ROLE hold`)
	sweeptest.Work(t, db)
	db.Expect("t", `SELECT count(*) > 0 FROM pgdyno.trials WHERE outcome = 'interrupted'`)
	db.Expect("4|4", `SELECT count(*), sum(n) FROM pgdyno.queries`)
	db.ExpectTidy()
}
