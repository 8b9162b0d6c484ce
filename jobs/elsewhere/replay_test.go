package elsewhere_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// accounts makes tables of these names. Two of their codes differ only in case.
func accounts(names ...string) (tables string) {
	for _, name := range names {
		tables += fmt.Sprintf(`
			CREATE TABLE %[1]s (id serial PRIMARY KEY, owner text, code varchar(40) UNIQUE, at timestamptz, n int,
			                    twice int GENERATED ALWAYS AS (n * 2) STORED);
			INSERT INTO %[1]s (owner, code, at, n)
			SELECT md5(n::text), CASE n WHEN 2 THEN 'C1' ELSE 'c' || n END, now(), n FROM generate_series(1, 2000) n;`, name)
	}
	return tables
}

const parts = `
	CREATE TABLE parted (id int, tag text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1500); CREATE TABLE high PARTITION OF parted DEFAULT;
	INSERT INTO parted SELECT n, md5(n::text) FROM generate_series(1, 2000) n;
	CREATE TABLE base (id int); CREATE TABLE heir () INHERITS (base); INSERT INTO heir SELECT generate_series(1, 2000);`

// expectRealSizes runs the migration for real, and compares each index that was timed.
func (p pair) expectRealSizes(migration string, names ...string) {
	p.source.Restore(migration)
	for _, name := range names {
		p.store.Expect(name+"|"+p.source.Text(`SELECT sum(pg_relation_size(coalesce(relid, $1::regclass)))
			FROM (SELECT) one LEFT JOIN pg_partition_tree($1::regclass) ON true`, name),
			`SELECT subject, index_bytes FROM pgdyno.results WHERE subject = $1`, name)
	}
}

func TestABuildIsTimedAfterAllThatStandsBeforeIt(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	// On a shared server, another test's transaction would keep dead rows in the real indexes.
	p := pairOf(pgtest.Store(t), pgtest.Start(t, pgtest.Default, nil).Database(t), accounts("a", "b", "c", "d")+parts+`CREATE SEQUENCE numbers; CREATE DOMAIN numbered AS bigint DEFAULT nextval('numbers')`)
	const migration = `
		DO $$ BEGIN CREATE INDEX hidden ON parted (tag); END $$;
		TRUNCATE low;
		CREATE FUNCTION recent() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM a WHERE at > now()';
		ALTER TABLE a ADD tag text, ADD counted int DEFAULT nextval('numbers'), ADD by_domain numbered;
		UPDATE a SET tag = owner || owner;
		CREATE INDEX filled ON a (tag, counted, by_domain);
		ALTER TABLE b ADD parent int REFERENCES b ON DELETE SET NULL, ADD other int CONSTRAINT fk REFERENCES a (id), DROP CONSTRAINT b_code_key;
		ALTER TABLE b RENAME owner TO keeper;
		ALTER TABLE b ADD slug text CONSTRAINT own UNIQUE;
		CREATE INDEX referring ON b (parent, other, keeper) WHERE keeper <> 'owner to nobody';
		UPDATE c SET owner = md5(c::text);
		CREATE INDEX whole ON c (owner);
		INSERT INTO d (n) SELECT generate_series(1, 20000);
		REINDEX INDEX d_pkey`
	Sweep(t, p.store, Serial+p.arguments(migration))
	p.store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	p.store.Expect("", `SELECT array_agg(line) FROM pgdyno.statements('s') WHERE state <> 'rehearsed'`)
	pgtest.Contains(t, p.store.Text(`SELECT definition FROM pgdyno.subjects WHERE subject = 'referring'`), "'owner to nobody'")
	p.source.Expect("f", `SELECT is_called FROM numbers`)
	p.expectRealSizes(strings.Replace(migration, "TRUNCATE low;", "", 1), "hidden", "filled", "own", "referring", "whole", "d_pkey")
}

func TestABuildThatNoCopyOfOneTableCanStandForIsTimedWithTheStatements(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, accounts("a", "b", "c", "d")+parts+`CREATE EXTENSION citext`)
	const builds = `SELECT state, note, seconds > 0 FROM pgdyno.statements('s') WHERE 'build' = ANY (work)`
	Sweep(t, p.store, p.arguments(`ALTER TABLE base ADD size int; CREATE INDEX ON heir (size);
		BEGIN; DELETE FROM d WHERE n > 9; CREATE INDEX ON d (owner); COMMIT;`))
	p.store.Expect("rehearsed||t\nrehearsed||t", builds)

	for migration, why := range map[string]string{
		"ALTER TABLE a ALTER code TYPE citext; SELECT 1":                                   "1 row of public.a would repeat a key",
		"INSERT INTO b (id, n, at) VALUES (0, 1, now()); CREATE UNIQUE INDEX ON b (n)":     "a duplicate key",
		"UPDATE c SET n = 1 WHERE id = 2; CREATE UNIQUE INDEX ON c (twice)":                "a duplicate key",
		"UPDATE low SET tag = '' WHERE id = 7; CREATE INDEX ON parted ((1 / length(tag)))": "22012",
	} {
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		Sweep(t, p.store, p.arguments(migration))
		pgtest.Contains(t, migration+": "+p.store.Text(builds), ": fails|", why)
		p.source.Refuses("BEGIN; " + migration)
		p.source.Exec("ROLLBACK")
	}
}

func TestABuildThatGoesBeforeItsTransactionIsTimedWithoutIt(t *testing.T) {
	t.Parallel()
	p := newPair(t, accounts("a"))
	Sweep(t, p.store, `concurrently => true, `+p.arguments("BEGIN; DELETE FROM a WHERE n > 9; CREATE INDEX early ON a (owner); COMMIT;"))
	p.expectRealSizes(p.store.Text(`SELECT pgdyno.script('s')`), "early")
}

func TestWithoutATwinAMigrationMayOnlyBuild(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	owner := store.Server.Database(t).NewRole("CREATE")
	owner.Exec(`CREATE SCHEMA AUTHORIZATION CURRENT_USER;` + accounts("a"))
	sweep := func(migration string) {
		store.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
		Sweep(t, store, OneValue+"target => "+quote.Literal(owner.Conninfo())+", ddl => "+quote.Literal(migration)+", ")
	}
	sweep("SET lock_timeout = '1s'; REINDEX INDEX a_pkey; CREATE INDEX CONCURRENTLY z ON a (n);")
	store.Expect("not_rehearsed|nothing|\nrehearsed|reads and writes|t\nrehearsed|nothing|t", `SELECT state, blocks, seconds > 0 FROM pgdyno.statements('s')`)
	for _, migration := range []string{
		"ALTER TABLE a ADD size int", "SET work_memory = 64; CREATE INDEX ON a (n)",
		"CREATE INDEX z ON a (n); CREATE INDEX z ON a (at)", "CREATE INDEX ON a (n); REINDEX TABLE a",
	} {
		sweep(migration)
		pgtest.Contains(t, migration+store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed|", "needs a twin", "--source")
	}
	owner.ExpectTidy()
}

func TestAQueryMeansInATwinWhatItMeansOnTheSource(t *testing.T) {
	t.Parallel()
	p := newPair(t, accounts("a")+`CREATE EXTENSION pg_trgm`)
	for _, setting := range []string{"timezone = 'Asia/Tokyo'", "datestyle = 'German'", "default_text_search_config = german", "pg_trgm.similarity_threshold = 0.9"} {
		p.source.Exec("ALTER DATABASE " + p.source.Name + " SET " + setting)
	}
	const query = `SELECT 1 / (show_limit() > 0.8 AND to_tsvector('Häuser') = 'haus:1' AND to_timestamp(id)::text = '01.01.1970 09:00:05 JST')::int FROM a WHERE id = 5`
	p.reader.Expect("1", query)
	Sweep(t, p.store, "queries => ARRAY["+quote.Literal(query)+"], "+p.arguments("CREATE INDEX ON a (id, n)"))
	p.store.Expect("done|2|2|", SweepState)
}

func TestTheKeysOfChangedColumnsAreCountedOrBounded(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, `SELECT setseed(0); CREATE SEQUENCE numbers;
		CREATE TABLE sale AS SELECT (random() * 30000)::int AS buyer, (random() * 20000)::int::text AS shop, n % 9000 AS day, n AS ticket
		                     FROM generate_series(1, 120000) n`)
	const migration = `
		ALTER TABLE sale ALTER buyer TYPE bigint, ALTER shop TYPE int USING shop::int, ALTER ticket TYPE bigint USING nextval('numbers') / 4,
		                 ADD week int;
		ALTER TABLE sale RENAME buyer TO customer;
		CREATE INDEX converted ON sale (shop) WHERE shop > 10000;
		CREATE INDEX volatile ON sale (ticket);
		ALTER TABLE sale ADD label text GENERATED ALWAYS AS (repeat(day::text, 9)) STORED;
		CREATE INDEX generated ON sale (label);
		UPDATE sale SET week = shop / 70;
		CREATE INDEX widened ON sale (customer);
		CREATE INDEX untouched ON sale (day);
		CREATE INDEX filled ON sale (week);
		CREATE INDEX filled_hash ON sale USING hash (week)`
	Sweep(t, p.store, `sample => '1/16', seed => 1, check_rows => false, `+Serial+p.arguments(migration))
	p.source.Expect("f", `SELECT is_called FROM numbers`)
	// The UPDATE has added to the earlier indexes.
	p.source.Restore(migration + "; VACUUM FULL sale")
	const told = `SELECT bytes_are_upper_bounds, index_bytes / $2::float8 BETWEEN $3::float8 AND $4::float8 FROM pgdyno.totals('s') WHERE subject = $1`
	size := func(index string) string { return p.source.Text(`SELECT pg_relation_size($1::regclass)`, index) }
	for _, index := range []string{"widened", "converted", "generated", "untouched"} {
		p.store.Expect("f|t", told, index, size(index), "0.88", "1.12")
	}
	for _, index := range []string{"volatile", "filled", "filled_hash"} {
		p.store.Expect("t|t", told, index, size(index), "0.95", "4")
	}
}

func TestNoFunctionRunsOnTheSourceBehindATypeOrAnOperator(t *testing.T) {
	t.Parallel()
	source := pgtest.Shared(t, pgtest.Default).Database(t)
	source.Exec(`
		CREATE FUNCTION own(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
		CREATE DOMAIN checked AS int CHECK (own(VALUE) > 0);
		CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = own);
		CREATE TYPE mood AS ENUM ('calm');
		CREATE FUNCTION score(mood) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT 1';
		CREATE CAST (mood AS bigint) WITH FUNCTION score`)
	store := pgtest.Store(t)
	guard := store.Text(`SELECT _pgdyno.body_of('_pgdyno.barred_function')`)
	for expression, want := range map[string]string{
		"n::checked": "the checks of the type checked", "CAST(NULL AS public.checked)": "the checks of the type checked",
		"## n": "own", "feeling::bigint": "score", "checked + 1 AS checked": "", "CAST(n::text AS mood)": "",
	} {
		words := store.Text(`SELECT _pgdyno.possible_calls($1)::text`, expression)
		source.Expect(want, guard, words, "false")
		source.Expect("", guard, words, "true")
	}
	source.Exec(`DROP CAST (mood AS bigint); CREATE CAST (mood AS bigint) WITH FUNCTION score AS IMPLICIT`)
	source.Expect("score", guard, "{+}", "false")
	source.Expect("", guard, "{+}", "true")
}

func TestABuildAfterABackfillInItsTransactionHasAnUpperBound(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, `CREATE TABLE sale AS SELECT n % 9000 AS day FROM generate_series(1, 60000) n`)
	const migration = `BEGIN; ALTER TABLE sale ADD week int; UPDATE sale SET week = day; CREATE INDEX filled ON sale (week); COMMIT`
	Sweep(t, p.store, `sample => '1/8', rounds => 1, `+Serial+p.arguments(migration))
	p.source.Restore(migration)
	p.store.Expect("t|t", `SELECT bytes_are_upper_bounds, index_bytes > $1::int8 FROM pgdyno.totals('s') WHERE subject IS NULL`,
		p.source.Text(`SELECT pg_relation_size('filled')`))
}

// The planner takes the pages that an UPDATE adds to be full, until something counts the rows. A build does that, but from
// PostgreSQL 18 on only where autovacuum is on.
func TestAHashIndexHasBucketsForTheRowsThatThePlannerAssumes(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	const (
		backfill = `ALTER TABLE sale ADD week int; UPDATE sale SET week = day;`
		btree    = `CREATE INDEX ON sale (week);`
		hash     = `CREATE INDEX hashed ON sale USING hash (week);`
		deletion = `DELETE FROM sale WHERE day > 900; CREATE INDEX hashed ON sale USING hash (day)`

		vacuumed   = `CREATE TABLE sale AS SELECT n % 9000 AS day FROM generate_series(1, 90000) n;`
		unvacuumed = vacuumed + `ALTER TABLE sale SET (autovacuum_enabled = off);`
		sparse     = `CREATE TABLE sale WITH (autovacuum_enabled = off) AS SELECT n % 9000 AS day, md5('') AS gone FROM generate_series(1, 150000) n;
		              ALTER TABLE sale DROP gone;`
		// A sample has few rows of each key, which overflow no bucket.
		repeating = `CREATE TABLE sale AS SELECT n % 160 AS day FROM generate_series(1, 156000) n;`
	)
	for name, c := range map[string]struct{ table, migration, sample, isBound, most string }{
		"counted by a build":      {vacuumed, "BEGIN;" + backfill + btree + hash + "COMMIT", "100%", "f", "1.05"},
		"not counted by one":      {unvacuumed, "BEGIN;" + backfill + btree + hash + "COMMIT", "100%", "f", "1.05"},
		"timed on a sample":       {repeating, "BEGIN;" + backfill + hash + "COMMIT", "1/16", "t", "3"},
		"built on a copy":         {unvacuumed, backfill + hash, "100%", "t", "1.3"},
		"on a denser copy":        {sparse, backfill + hash, "100%", "t", "1.3"},
		"forecast after a DELETE": {unvacuumed, deletion, "1/4", "t", "1.3"},
		"built after a DELETE":    {unvacuumed, deletion, "100%", "t", "1.3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := pgtest.Shared(t, 18)
			p := pairOf(server.Store(t), server.Database(t), c.table+"ANALYZE sale")
			Sweep(t, p.store, `sample => '`+c.sample+`', rounds => 1, `+Serial+p.arguments(c.migration))
			p.source.Restore(c.migration)
			p.store.Expect(c.isBound+"|t", `SELECT bytes_are_upper_bounds, index_bytes / $1::float8 BETWEEN 0.97 AND $2::float8
				FROM pgdyno.statements('s') WHERE statement ~ 'hashed'`, p.source.Text(`SELECT pg_relation_size('hashed')`), c.most)
			p.store.Expect("", `SELECT subject FROM pgdyno.forecast('s') told JOIN pgdyno.totals('s') total USING (subject)
				WHERE abs(told.index_bytes::float8 / total.index_bytes - 1) > 0.05`)
		})
	}
}
