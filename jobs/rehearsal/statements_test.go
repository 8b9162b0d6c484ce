package rehearsal_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const script = `SELECT pgdyno.script('s')`

func yardStore(t *testing.T, tables string) *pgtest.DB {
	t.Helper()
	store := pgtest.Store(t)
	store.Exec(freshYard + tables + `RESET search_path`)
	return store
}

func TestAScriptMeansTheSameInAnySession(t *testing.T) {
	t.Parallel()
	store := yardStore(t, plainYard+`CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
		CREATE TABLE public.crate AS TABLE crate; CREATE FUNCTION public.tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1';`)
	Sweep(t, store, OneValue+`target => '`+store.Conninfo()+` search_path=yard', ddl => $$CREATE INDEX ON crate (tidy(code)) WHERE code <> '\'$$, `)
	session := "SET search_path = public;\n"
	if store.Server.Binaries.Major < 19 {
		session += "SET standard_conforming_strings = off;\n"
	}
	store.Restore(session + store.Text(script))
	store.Expect(`CREATE INDEX crate_tidy_idx ON yard.crate USING btree (yard.tidy(code)) WHERE (code <> '\'::text)`,
		`SELECT indexdef FROM pg_indexes WHERE tablename = 'crate'`)
}

func TestAScriptKeepsAnyNameAndValue(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	const table, index = "\"a\n\\! b $$ ' %s é\"", "\"\x1b[2J -- \u202e\""
	const definition = " (split_part(code, '\t', 1)) WHERE code <> '\r\n$$\\'"
	for _, form := range []string{"", "CONCURRENTLY"} {
		store := yardStore(t, `CREATE TABLE `+table+` AS `+crateRows+`;`)
		Sweep(t, store, OneValue+`settings => '{"max_parallel_maintenance_workers": 2}',
			ddl => $ddl$CREATE INDEX `+form+index+` ON yard.`+table+definition+`$ddl$, `)
		if strings.ContainsAny(store.Text(script), "\x1b\r\u202e") {
			t.Error("the script has control codes")
		}
		store.Restore(store.Text(script))
		store.Exec(`CREATE INDEX twin ON yard.` + table + definition)
		store.Expect("2|1|t", `SELECT count(*), count(DISTINCT substring(indexdef FROM ' USING .*')), bool_or(indexname = $1) FROM pg_indexes WHERE schemaname = 'yard'`,
			strings.Trim(index, `"`))
	}
}

func TestAScriptNeverTakesAnotherIndexForItsOwn(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := yardStore(t, plainYard+`CREATE INDEX wanted ON crate (id); CREATE INDEX wanted_ccnew ON crate (bay);`)
	const indexes = `SELECT string_agg(indexname || substring(indexdef FROM ' \(.*'), ', ' ORDER BY indexname) FROM pg_indexes WHERE schemaname = 'yard'`
	for _, arguments := range []string{newIndex + concurrently, existing + concurrently} {
		Sweep(t, store, OneValue+arguments)
		store.Restore(store.Text(script))
		store.Expect("wanted (id), wanted1 (code), wanted_ccnew (bay)", indexes)
		store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}

	// The name is taken only after the rehearsal.
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX late ON yard.crate (code)', `)
	store.Exec(`CREATE TABLE yard.pallet (id int); CREATE INDEX late ON yard.pallet (id)`)
	store.Refuses(store.Text(Statement), "index not valid")

	Enqueue(store, `name => 'again', ddl => 'CREATE INDEX wanted1 ON yard.crate (code)', `)
	store.Expect("already_built|real build", `SELECT code, concerns FROM pgdyno.warnings WHERE sweep = 'again' AND subject IS NOT NULL`)
}

func TestAScriptFailsIfAnotherIndexHasTakenItsName(t *testing.T) {
	t.Parallel()
	store := yardStore(t, plainYard+`ALTER TABLE crate ADD sealed timestamptz;
		CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = int4eq);`)
	const wanted = `(lower(code)) WHERE sealed > '2020-01-02 03:00+00' AND id OPERATOR(yard.===) 1 AND code <> 'a1'`
	Sweep(t, store, OneValue+`ddl => $$CREATE INDEX ON yard.crate `+wanted+`$$, `)
	for _, other := range []string{
		`INDEX ON yard.crate ` + strings.Replace(wanted, "(code)", "(code || 'x')", 1),
		`INDEX ON yard.crate ` + strings.Replace(wanted, "a1", "a2", 1),
		`UNIQUE INDEX ON yard.crate ` + wanted,
	} {
		store.Exec(`CREATE ` + other)
		store.Refuses(store.Text(Statement), "another has its name")
		store.Exec(`DROP INDEX yard.crate_lower_idx`)
	}
	store.Exec(`SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'; SET search_path = yard`)
	store.Exec(store.Text(`SELECT string_agg(statement, ' ' ORDER BY position) FROM pgdyno.runbook('s') WHERE statement NOT LIKE 'SET%'`))
}

func TestARebuildDropsLeftoversAndNothingElse(t *testing.T) {
	t.Parallel()
	store := yardStore(t, plainYard+withIndex+madeInvalid+`ALTER INDEX wanted RENAME TO wanted_ccnew;`+withIndex)
	const indexes = `SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE schemaname = 'yard'`
	Enqueue(store, `name => 'leftover', index => 'yard.wanted_ccnew', `+OneValue)
	pgtest.Contains(t, store.Text(`SELECT hint FROM pgdyno.warnings WHERE code = 'leftover_index'`), "\nDROP INDEX CONCURRENTLY yard.wanted_ccnew;")
	Sweep(t, store, OneValue+existing)

	store.Exec(`CREATE INDEX wanted_ccold ON yard.crate (id)`)
	store.Refuses(store.Text(`SELECT statement FROM pgdyno.runbook('s') WHERE statement LIKE 'DO %' ORDER BY position LIMIT 1`), "no leftover")
	store.Exec(`ALTER INDEX yard.wanted_ccold RENAME TO spared`)
	store.Restore(store.Text(script))
	store.Expect("spared wanted", indexes)
}

func TestTheCheckOfAnExclusionConstraintIsRehearsedToo(t *testing.T) {
	t.Parallel()
	// Only the check calls the operator's function.
	store := yardStore(t, `CREATE TABLE crate AS SELECT generate_series(1, 4) AS id;
		CREATE FUNCTION same(int, int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
			IF current_setting('application_name') LIKE 'pgdyno %' THEN RAISE SQLSTATE 'P0777'; END IF; RETURN false; END $$;
		CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = same, COMMUTATOR = ===);
		CREATE OPERATOR CLASS same_ops FOR TYPE int USING hash AS OPERATOR 1 ===, FUNCTION 1 hashint4(int);
		ALTER TABLE crate ADD CONSTRAINT apart EXCLUDE USING hash (id same_ops WITH ===);`)
	store.Exec(`INSERT INTO yard.crate VALUES (1)`)
	Sweep(t, store, OneValue+`index => 'yard.apart', `)
	pgtest.Contains(t, store.Text(`SELECT error FROM pgdyno.sweeps`), "P0777")
}

func TestTheDefaultTablespaceCanBeAskedFor(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, pgtest.Settings{"allow_in_place_tablespaces": "on"}).Store(t)
	store.Exec(`CREATE TABLESPACE slow LOCATION ''`)
	store.Exec(freshYard + plainYard)
	Sweep(t, store, OneValue+`ddl => 'CREATE INDEX wanted ON crate (code) TABLESPACE pg_default', `)
	store.Restore("SET default_tablespace = slow;\n" + store.Text(script))
	store.Expect("0", `SELECT reltablespace FROM pg_class WHERE relname = 'wanted'`)
}

func TestAHalfBuiltExclusionConstraintIsRefused(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Shared(t, 18).Store(t)
	store.Exec(freshYard + treeYard + `ALTER TABLE ONLY crate ADD CONSTRAINT apart EXCLUDE (bay WITH =, id WITH =)`)
	store.Refuses(`SELECT pgdyno.sweep(index => 'apart')`, "exclusion constraint", "Add it to each of them")
}

func TestALeftoverIsClearedButABuildUnderWayIsNot(t *testing.T) {
	t.Parallel()
	plain, concurrent := rehearse(t, pgtest.Default, shapes["new"]), rehearse(t, pgtest.Default, shapes["new, concurrent"])
	plain.db.Exec(`SET search_path = yard;` + withIndex + madeInvalid)
	plain.db.Restore(plain.db.Text(script))
	plain.expectDone()

	pgtest.Must(t, concurrent.whileItWaits(t, concurrent.session(), `CREATE INDEX CONCURRENTLY wanted ON yard.crate (code)`, func(string) {
		concurrent.db.Refuses(concurrent.db.Text(`SELECT statement FROM pgdyno.runbook('s') WHERE statement LIKE '%RENAME%'`), "a build is under way")
	}))
	concurrent.expectDone()
	pgtest.Contains(t, concurrent.db.Text(Statement), "undo this with: ALTER TABLE yard.crate SET (parallel_workers = 1);")
}

func TestAPlainBuildThatFailsLeavesTheTablesOptions(t *testing.T) {
	t.Parallel()
	j := rehearse(t, pgtest.Default, shape{tables: plainYard, arguments: `ddl => 'CREATE UNIQUE INDEX ON yard.crate (code)', `})
	j.db.Exec(`INSERT INTO yard.crate TABLE yard.crate`)
	failures := 0
	for _, statement := range j.statements {
		if _, err := j.db.Try(statement); err != nil {
			failures++
		}
		j.db.Expect(j.options, tableOptions)
	}
	if failures != 2 {
		t.Errorf("%d statements failed, not the build and the check", failures)
	}
}

func TestAnExclusionConstraintHasNoConcurrentForm(t *testing.T) {
	t.Parallel()
	store := yardStore(t, plainYard+withIndex+`ALTER TABLE crate ADD CONSTRAINT apart EXCLUDE (id WITH =);`)
	store.Refuses(`SELECT pgdyno.sweep(index => 'yard.apart', concurrently => true)`, "exclusion constraint", "Leave out concurrently")
	Sweep(t, store, OneValue+concurrently+`indexes_of => 'yard.crate', `)
	store.Expect("wanted|nothing\n|nothing", `SELECT subject, blocks FROM pgdyno.totals('s')`)
	pgtest.Contains(t, store.Text(Warning, "no_concurrent_form"), "left out")
	Sweep(t, store, OneValue+`name => 'plain', indexes_of => 'yard.crate', `)
	store.Expect("wanted|t\napart|f\n|t", `SELECT subject, has_concurrent_form FROM pgdyno.totals('plain')`)
	// A rebuild frees the old index, so the peak is that of one.
	store.Expect("t", `SELECT whole.peak_bytes = whole.wal_bytes + max(one.index_bytes + one.temp_bytes)
		FROM pgdyno.totals('plain') whole, pgdyno.totals('plain') one WHERE whole.subject IS NULL AND one.subject IS NOT NULL
		GROUP BY whole.peak_bytes, whole.wal_bytes`)
}

func TestATimeoutCoversAllPartitionsOfAConcurrentBuild(t *testing.T) {
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, nil).Store(t)
	// Each partition alone would be in time.
	store.Exec(freshYard + treeYard + `DELETE FROM crate WHERE id NOT IN (SELECT min(id) FROM crate GROUP BY tableoid);
		CREATE FUNCTION nap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN $1; END'`)
	Sweep(t, store, OneValue+concurrently+`ddl => 'CREATE INDEX ON crate (nap(id))', trial_timeout => '1.2s', `)
	store.Expect("w:timed_out", Attempts)
	store.ExpectTidy()
}

func TestWhatASampleMissesComesWithAQueryThatFindsIt(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	store.Exec(`CREATE TABLE feed AS SELECT n AS id, n::text AS url, n::text AS number, 'x'::varchar(20) AS short FROM generate_series(1, 9000) n;
		INSERT INTO feed SELECT 1, string_agg(md5(n::text), ''), 'none' FROM generate_series(1, 110) n;
		INSERT INTO feed VALUES (NULL), (NULL)`)
	query := func(ddl, code string) string {
		name := store.Text(`SELECT pgdyno.sweep(ddl => $1, sample => '10%', check_rows => false)`, ddl)
		_, query, _ := strings.Cut(store.Text(`SELECT hint FROM pgdyno.warnings WHERE sweep = $1 AND code LIKE $2 AND concerns = 'real build'`, name, code), "\n")
		return query
	}
	store.Expect(store.Text(`SELECT * FROM feed WHERE number = 'none'`), query(`CREATE INDEX ON feed (url)`, "long_keys_unchecked"))
	store.Refuses(`CREATE INDEX ON feed (url)`, "index row size")
	store.Expect("1|2", query(`CREATE UNIQUE INDEX ON feed (id) WHERE id < 5 OR id IS NULL`, "unique_unchecked"))
	store.Refuses(strings.Replace(query(`CREATE INDEX ON feed ((number::int))`, "expression_unchecked"), "RAISE NOTICE", "RAISE", 1), `"none"`)
	if got := query(`CREATE INDEX ON feed (id, short)`, "%"); got != "" {
		t.Errorf("short keys drew: %s", got)
	}
}

func TestIVFFlatGetsTheMemoryThatItsFullSizeNeeds(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, 18, pgtest.Settings{"maintenance_work_mem": "8MB", "shared_buffers": "16MB"}).Store(t)
	store.Extension("vector")
	store.Exec(`CREATE TABLE docs AS SELECT ARRAY[random(), random(), random()]::vector(3) AS v FROM generate_series(1, 20000)`)
	const ddl = `CREATE INDEX ON docs USING ivfflat (v) WITH (lists = 300)`
	for _, sample := range []string{"5%", "100%"} {
		Sweep(t, store, Serial+`ddl => '`+ddl+`', sample => '`+sample+`', `)
		pgtest.Contains(t, store.Text(`SELECT candidate, reason FROM pgdyno.recommend('s')`), "20MB|Use 20MB", "fails at the current 8MB")
		store.Restore(store.Text(script))
		// The server's own figure is the judge of the plan's.
		store.Refuses(ddl, store.Text(`SELECT format('memory required is %s MB', least_kb / 1024 + 1) FROM _pgdyno.definition`))
		store.Exec(`DROP INDEX docs_v_idx; SELECT pgdyno.drop_sweep('s')`)
	}
	store.Refuses(`SELECT pgdyno.sweep(rows => 5000000, key => 'vector(3)', definition => 'ivfflat (id) WITH (lists = 30000)')`, "needs at least", "fewer lists")
}
