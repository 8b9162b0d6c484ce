package rehearsal_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// shop is a target with tables, and the role bench that may only read them.
type shop struct {
	store, admin, bench *pgtest.DB
}

func newShop(t *testing.T, server *pgtest.Server, tables string) shop {
	t.Helper()
	s := shop{store: pgtest.Store(t), admin: server.Database(t)}
	s.bench = s.admin.NewRole("CREATE")
	s.admin.Exec("REVOKE TEMPORARY ON DATABASE " + s.admin.Name + " FROM PUBLIC")
	s.admin.Restore(tables)
	// Not on partitions, as is usual.
	s.admin.Exec(s.admin.Text(`SELECT string_agg(format('GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %2$s;', relnamespace::regnamespace, $1::text, oid::regclass), '')
		FROM pg_class WHERE relkind IN ('r', 'p', 'm') AND NOT relispartition AND oid >= 16384`, s.bench.User))
	s.store.Exec(`SELECT pgdyno.add_target('shop', $1)`, s.bench.Conninfo())
	s.store.Exec("ALTER DATABASE " + s.store.Name + " SET pgdyno.piece_size = '512kB'")
	return s
}

const onShop = `target => 'shop', `

// expectFaithful rehearses an existing index with the server's own settings, and compares the two.
func (s shop) expectFaithful(t *testing.T, index string, sameSize bool) {
	t.Helper()
	Sweep(t, s.store, onShop+`keep => true, vary => '{"work_mem": "4MB"}', index => $$`+index+`$$, `)
	s.store.Expect("done|1|1|", SweepState)
	const definition = `SELECT indisunique, indisvalid, regexp_replace(pg_get_indexdef(indexrelid), '^.*? USING (?=[a-z]+ \()', '')
		FROM pg_index WHERE indexrelid = $1::regclass`
	s.admin.Expect(s.admin.Text(definition, index), definition, ScratchTable(s.store)+"_idx")
	if sameSize {
		size := s.admin.Text(`SELECT coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree($1)), pg_relation_size($1))`, index)
		s.store.Expect("t", `SELECT abs(index_bytes - $1) <= 0.02 * $1 FROM pgdyno.results`, size)
	}
	s.store.Expect("", Warning, "copy_differs")
}

func TestEveryKindOfIndexIsRehearsedFaithfully(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	tables, err := os.ReadFile("testdata/shop.sql")
	pgtest.Must(t, err)
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), "CREATE EXTENSION pg_trgm;\n"+string(tables))
	before := s.admin.Dump("--schema-only")

	const storage = `
		SELECT coalesce(pg_get_expr(c.relpartbound, c.oid), ''), pg_get_partkeydef(c.oid),
		       ARRAY(SELECT unnest(c.reloptions) EXCEPT SELECT unnest('{autovacuum_enabled=on,autovacuum_enabled=off}'::text[]) ORDER BY 1),
		       ARRAY(SELECT (attname, atttypid, atttypmod, attcollation, attstorage, attcompression)::text FROM pg_attribute
		             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attname)
		FROM pg_class c WHERE c.oid = $1::regclass OR c.oid IN (SELECT relid FROM pg_partition_tree($1)) ORDER BY 1`
	indexes := strings.Split(s.admin.Text(`SELECT indexrelid::regclass, indrelid::regclass FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE relnamespace = '"Odd Shop"'::regnamespace AND NOT relispartition`), "\n")
	if len(indexes) != 15 {
		t.Fatalf("the shop has %d indexes", len(indexes))
	}
	for _, line := range indexes {
		index, table, _ := strings.Cut(line, "|")
		// These two choose among equal pages at random.
		s.expectFaithful(t, index, !strings.Contains(index, "by_quadrant") && !strings.Contains(index, "one_at_a_time"))
		scratch := ScratchTable(s.store)
		s.admin.Expect(s.admin.Text(storage, table), storage, scratch)
		if table == `"Odd Shop".base` {
			table = "ONLY " + table
		}
		const rows = `SELECT md5(string_agg(t::text, '' ORDER BY t.ctid, t::text)) FROM %s t`
		if !strings.Contains(table, "visits") {
			s.admin.Expect(s.admin.Text(fmt.Sprintf(rows, table)), fmt.Sprintf(rows, scratch))
		}
		s.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}

	// Each leaf fits into 1MB; one flat table of their rows would not.
	Sweep(t, s.store, onShop+Serial+`indexes_of => '"Odd Shop".visits', vary => '{"maintenance_work_mem": "1MB"}', `)
	s.store.Expect("by_page|40000|f", `SELECT subject, table_rows, spilled FROM pgdyno.results`)
	Sweep(t, s.store, onShop+OneValue+`name => 'all', indexes_of => '"Odd Shop"."Sales"', `)
	s.store.Expect("12|1|1", `SELECT count(*), (SELECT count(*) FROM _pgdyno.dataset d JOIN _pgdyno.sweep s ON s.id = d.sweep_id WHERE s.name = 'all'),
		(SELECT count(*) FROM pgdyno.warnings WHERE code = 'exclusion_constraint') FROM pgdyno.results WHERE sweep = 'all'`)
	if s.admin.Dump("--schema-only") != before {
		t.Error("the database's schema has changed")
	}
}

func TestVectorIndexesAndTheirWorkers(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Start(t, 18, pgtest.Settings{"max_parallel_maintenance_workers": "1"})
	server.Database(t).Extension("vector")
	s := newShop(t, server, `
		CREATE EXTENSION vector;
		CREATE TABLE toasted (v vector(1536)); CREATE TABLE plain (v vector(1536)); ALTER TABLE plain ALTER v SET STORAGE PLAIN;
		INSERT INTO toasted SELECT array_fill(n, '{1536}') FROM generate_series(1, 1500) n; INSERT INTO plain TABLE toasted;
		CREATE TABLE small AS SELECT ARRAY[random(), random(), random()]::vector(3) AS v FROM generate_series(1, 2000);
		CREATE INDEX graph ON small USING hnsw (v vector_cosine_ops) WITH (m = 8);
		CREATE INDEX lists ON small USING ivfflat (v) WITH (lists = 5)`)
	for _, index := range []string{"graph", "lists"} {
		s.expectFaithful(t, index, false)
		s.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}

	for name, table := range map[string]string{"s": "toasted", "plain": "plain"} {
		Sweep(t, s.store, onShop+`name => '`+name+`', vary => '{"maintenance_work_mem": "64MB"}',
			ddl => 'CREATE INDEX ON `+table+` USING hnsw (v vector_l2_ops) WITH (m = 2, ef_construction = 4)', `)
	}
	s.store.Expect("plain|1\ns|0", `SELECT sweep, workers_launched FROM pgdyno.results ORDER BY 1`)
	pgtest.Contains(t, s.store.Text(Warning, "workers_not_launched"), "follow the size of the heap", "leaves out TOAST")
}

const orders = `
	CREATE TABLE orders (id int PRIMARY KEY, touched int DEFAULT 0, secret text) WITH (autovacuum_enabled = off);
	INSERT INTO orders SELECT n, 0, 'hush-' || lpad((n % 50000)::text, 5) FROM generate_series(1, 60000) n;
	ANALYZE orders;`

func TestTheSourceIsOnlyEverRead(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), orders)
	before := s.admin.Dump("--schema-only")
	const chores = `SELECT vacuum_count, analyze_count FROM pg_stat_user_tables WHERE relname = 'orders'`
	Enqueue(s.store, onShop+TwoValues+`index => 'orders_pkey', rounds => 3, `)
	Enqueue(s.store, onShop+TwoValues+`name => 'new', ddl => 'CREATE UNIQUE INDEX CONCURRENTLY ON orders (id, secret)', `)

	// The writer fails the moment it has to wait. Its updates move rows from copied blocks to later ones.
	ctx, stopWriting := context.WithCancel(t.Context())
	writer, locks := s.admin.As("postgres").Conn(), map[string]bool{}
	written := make(chan error)
	go func() {
		_, err := writer.Exec(context.Background(), `SET lock_timeout = 1`)
		for id := 1; err == nil && ctx.Err() == nil; id = id%20000 + 7 {
			var modes []string
			err = writer.QueryRow(context.Background(), `WITH w AS (UPDATE orders SET touched = touched + 1 WHERE id = $1)
				SELECT array_agg(mode) FROM pg_locks WHERE relation IN ('orders'::regclass, 'orders_pkey'::regclass) AND pid <> pg_backend_pid()`, id).Scan(&modes)
			for _, mode := range modes {
				locks[mode] = true
			}
		}
		written <- err
	}()
	Work(t, s.store)
	stopWriting()
	pgtest.Must(t, <-written)

	if len(locks) != 1 || !locks["AccessShareLock"] {
		t.Errorf("pgdyno's locks on the source: %v", locks)
	}
	s.store.Expect("new|done|2\ns|done|6", `SELECT name, state, trials_done FROM pgdyno.sweeps ORDER BY 1`)
	s.store.Expect("t", `SELECT bool_and(table_rows BETWEEN 55000 AND 60000) FROM pgdyno.results`)
	s.admin.Expect("0|1", chores)
	if s.admin.Dump("--schema-only") != before {
		t.Error("the database's schema has changed")
	}
}

func TestALockedSourceIsWaitedForAndARewrittenOneCopiedAgain(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), orders)
	Enqueue(s.store, onShop+OneValue+`index => 'orders_pkey', keep => true, `)
	PauseAfterTwoPieces(t, s.store)

	locker := s.admin.As("postgres")
	locker.Exec(`BEGIN; LOCK orders`)
	wait, _ := StartRunner(t, s.store)
	s.store.Await("t|a lock that another session holds on the table", `SELECT step LIKE 'copying public.orders, piece 3 of %', waiting_for FROM pgdyno.sweeps`)
	locker.Exec(`CREATE INDEX backwards ON orders (id DESC); CLUSTER orders USING backwards; ANALYZE orders; COMMIT`)
	wait()

	s.store.Expect("done|1|1|", SweepState)
	s.admin.Expect("t", `SELECT array_agg(id ORDER BY ctid) = ARRAY(SELECT generate_series(60000, 1, -1)) FROM `+ScratchTable(s.store))
}

func TestNoRowLeavesTheTarget(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Shared(t, pgtest.Default), orders+`
		CREATE FUNCTION blab(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE out_of_memory USING MESSAGE = $1, HINT = $1; END $$;
		CREATE FUNCTION insist(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN ASSERT false, $1; END $$;
		CREATE FUNCTION cancel(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE query_canceled USING MESSAGE = $1; END $$;`)
	snoop := s.admin.NewRole("")
	s.bench.Exec(`ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, ` + snoop.User + `; ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC`)
	for name, ddl := range map[string]string{
		"twins": "UNIQUE INDEX ON orders (secret)", "cast": "INDEX ON orders ((secret::int))", "raise": "INDEX ON orders (blab(secret))",
		"assert": "INDEX ON orders (insist(secret))", "width": "INDEX ON orders ((secret::numeric))", "s": "INDEX ON orders (secret)",
		"word": "INDEX ON orders ((repeat(left(secret, 4), 800)::tsquery))", "cancel": "INDEX ON orders (cancel(secret))",
	} {
		Enqueue(s.store, onShop+OneValue+`keep => true, name => '`+name+`', ddl => 'CREATE `+ddl+`', `)
	}
	Work(t, s.store)

	pgtest.Contains(t, s.store.Text(`SELECT name, state, error FROM pgdyno.sweeps`),
		"twins|failed|could not create unique index", "cast|failed|the server raised SQLSTATE 22P02", "raise|failed|", "width|failed|", "s|done|",
		"word|failed|the server raised SQLSTATE 54000", "cancel|failed|")
	if strings.Contains(s.store.Dump(), "hush") {
		t.Error("a row's contents are in the store")
	}
	snoop.Refuses("TABLE "+ScratchTable(s.store), "permission denied")
}

func TestAConcurrentBuildThatWasCutOffIsBuiltAnew(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.Start(t, pgtest.Default, nil), orders)
	gate := pgtest.NewGate(s.admin, "true")
	const ddl = "create index concurrently if not exists \"New\" on orders using btree (gate(orders.id))"
	Enqueue(s.store, onShop+OneValue+"ddl => '-- V7__add.sql\r\n"+ddl+";\r\n', ")
	wait, _ := StartRunner(t, s.store)
	first := gate.AwaitBuild("")
	s.admin.Exec(`SELECT pg_cancel_backend($1)`, first)
	gate.AwaitBuild(first)
	s.admin.Expect("CREATE INDEX CONCURRENTLY", `SELECT command FROM pg_stat_progress_create_index`)
	gate.Open()
	wait()

	s.store.Expect("w:interrupted w:ok ok", Attempts)
	s.store.Expect("New|t", `SELECT subject, index_bytes > 1000000 FROM pgdyno.results`)
	pgtest.Contains(t, s.store.Text(Statement), `CREATE INDEX CONCURRENTLY IF NOT EXISTS "New" ON public.orders USING btree (public.gate(id));`)
	pgtest.Contains(t, s.store.Text(Warning, "concurrent_build"), "Live writes")
}

func TestBloatIsReportedAndTablespacesAreKept(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, pgtest.Settings{"allow_in_place_tablespaces": "on"})
	s := newShop(t, server, orders+`DELETE FROM orders WHERE id % 2 = 0;
		CREATE TABLESPACE open LOCATION ''; CREATE TABLESPACE closed LOCATION ''; GRANT CREATE ON TABLESPACE open TO PUBLIC;
		ALTER TABLE orders SET TABLESPACE closed; ALTER INDEX orders_pkey SET TABLESPACE open;`)
	const places = `SELECT string_agg(coalesce(spcname, 'default'), ' ' ORDER BY relname) FROM pg_class c LEFT JOIN pg_tablespace t ON t.oid = reltablespace
		WHERE starts_with('pgdyno_scratch.' || relname, $1)`
	for _, what := range []string{`index => 'orders_pkey', `, `ddl => 'CREATE INDEX ON orders (id) TABLESPACE open WHERE id > 0', `} {
		Sweep(t, s.store, onShop+OneValue+what+`keep => true, `)
		s.admin.Expect("default open", places, ScratchTable(s.store))
		pgtest.Contains(t, s.store.Text(Warning, "copy_differs"), "dead rows", "GRANT CREATE ON TABLESPACE closed")
		s.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
}

func TestAnOldTransactionCostsACopyNoRows(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, nil)
	s := newShop(t, server, "CREATE TABLE orders (id int PRIMARY KEY)")
	s.admin.As("postgres").Exec(`BEGIN; SELECT pg_current_xact_id()`)
	s.admin.Exec(`INSERT INTO orders SELECT generate_series(1, 60000)`)
	Sweep(t, s.store, onShop+OneValue+`index => 'orders_pkey', `)
	s.store.Expect("60000", `SELECT table_rows FROM pgdyno.results`)
	pgtest.Contains(t, s.store.Text(Warning, "not_frozen"), "old transaction")
}

func TestTimesOfDifferentSizesAreNeverMixed(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	s := newShop(t, pgtest.Shared(t, pgtest.Default), orders)
	Sweep(t, s.store, onShop+OneValue+`index => 'orders_pkey', `)
	s.admin.Exec(`INSERT INTO orders SELECT generate_series(60001, 70000)`)
	s.store.Exec(`SELECT pgdyno.extend('s', 1)`)
	Work(t, s.store)
	s.store.Expect("1|60000|60000", `SELECT n, r.table_rows, s.table_rows FROM pgdyno.results r, pgdyno.subjects s`)
	pgtest.Contains(t, s.store.Text(Warning, "source_changed"), "70000 rows", "new sweep")
	s.admin.ExpectTidy()
}

func TestNamesMeanWhatTheyMeantToTheCaller(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE t AS SELECT 1 AS id; CREATE SCHEMA "A B"; SET search_path = "A B";
		CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2);
		CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'`)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON ONLY t (f(id))', `)
	store.Expect(`"A B".t|2`, `SELECT source, table_rows FROM pgdyno.subjects`)
	pgtest.Contains(t, store.Text(Statement), `SET search_path = "A B";`, `t_f_idx ON ONLY "A B".t USING btree ("A B".f(id));`)
}

func TestColumnsThatOnlyVersion18Has(t *testing.T) {
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Exec(`CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL); INSERT INTO t VALUES (1), (NULL);
		ALTER TABLE t ADD NOT NULL id NOT VALID`)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX ON t (id)', keep => true, `)
	store.Expect("(1) ()", `SELECT string_agg(t::text, ' ') FROM `+ScratchTable(store)+` t`)
}

func TestTheDiskForANewGINIndexFollowsItsValues(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	store.Extension("pg_trgm")
	store.Exec(`CREATE TABLE t AS SELECT (SELECT string_agg(md5(n || '-' || k), ' ') FROM generate_series(1, 10) k) AS body FROM generate_series(1, 5000) n`)
	Sweep(t, store, `vary => '{"work_mem": "4MB"}', ddl => 'CREATE INDEX ON t USING gin (body gin_trgm_ops)', `)
	store.Expect("t", `SELECT disk_index_bytes::float8 / index_bytes BETWEEN 0.5 AND 2 FROM pgdyno.sweeps, pgdyno.results`)
}
