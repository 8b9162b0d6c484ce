package elsewhere_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// pair is a store that is its own target, and a database to read, where reader has only SELECT.
type pair struct{ store, source, reader *pgtest.DB }

func newPair(t *testing.T, tables string) pair {
	t.Helper()
	return pairOf(pgtest.Store(t), pgtest.Shared(t, pgtest.Default).Database(t), tables)
}

func pairOf(store, source *pgtest.DB, tables string) pair {
	p := pair{store, source, source.NewRole("")}
	p.store.Exec("ALTER DATABASE " + p.store.Name + " SET pgdyno.piece_size = '256kB'")
	p.source.Exec(`CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO PUBLIC; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;` + tables)
	return p
}

func (p pair) arguments(ddl string) string {
	return fmt.Sprintf("%ssource => %s, ddl => %s, ", OneValue, quote.Literal(p.reader.Conninfo()), quote.Literal(ddl))
}

func (p pair) expectTidy() {
	p.store.ExpectTidy()
	p.source.ExpectTidy()
	p.store.Expect("plpgsql", `SELECT extname FROM pg_extension`)
}

const crates = `CREATE TABLE crate AS SELECT n AS id, md5(n::text) AS code FROM generate_series(1, 30000) n;`

func TestWhatAnIndexNeedsComesAlongAndGoesAgain(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := pairOf(OwnStore(t), pgtest.Shared(t, pgtest.Default).Database(t), `
		SET maintenance_work_mem = '4MB'; CREATE EXTENSION pg_trgm; CREATE EXTENSION btree_gist SCHEMA app;
		CREATE TYPE app."Mood" AS ENUM ('it''s', 'ok'); CREATE TYPE app.pair AS (mood app."Mood", n int);
		CREATE TYPE app.span AS RANGE (subtype = float8); CREATE DOMAIN app.code AS text CHECK (VALUE <> '');
		CREATE FUNCTION app.inner(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN upper($1);
		CREATE FUNCTION app.outer(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN app.inner($1); END';
		CREATE OPERATOR app.! (RIGHTARG = text, FUNCTION = app.outer);
		CREATE TEXT SEARCH CONFIGURATION app.words (COPY = simple);
		CREATE TABLE t AS SELECT n AS id, md5(n::text)::app.code AS code, ARRAY['ok']::app."Mood"[] AS moods,
		    ROW('it''s', n)::app.pair AS pair, app.span(n, n + 1) AS span FROM generate_series(1, 3000) n;
		CREATE INDEX by_function ON t (app.outer(code)) WHERE moods[1] = 'ok'; CREATE INDEX by_operator ON t ((OPERATOR(app.!) code));
		CREATE INDEX by_pair ON t (pair); CREATE INDEX by_trigram ON t USING gin (code gin_trgm_ops);
		CREATE INDEX by_words ON t USING gin (to_tsvector('app.words', code));
		ALTER TABLE t ADD CONSTRAINT apart EXCLUDE USING gist (id WITH =, span WITH &&)`)
	maker, plain := p.store.NewRole(""), p.store.NewRole("CREATE")
	p.store.Exec("ALTER ROLE " + maker.User + " CREATEDB CREATEROLE; ALTER ROLE " + maker.User + " SET log_statement = 'all'")
	sweepAs := func(runner *pgtest.DB) {
		Sweep(t, p.store, fmt.Sprintf("%s%sindexes_of => 't', source => '%s', target => '%s', ", OneValue, Serial, p.reader.Conninfo(), runner.Conninfo()))
	}
	for _, runner := range []*pgtest.DB{p.store, maker} {
		sweepAs(runner)
		p.store.Expect("done|6|6|", SweepState)
		// A GIN's size depends on the rows' places, which each piece of a copy shifts a little.
		p.store.Expect("5", `SELECT count(*) FROM pgdyno.results, jsonb_each_text($1::text::jsonb)
			WHERE subject = key AND index_bytes / value::float8 BETWEEN 0.98 AND 1.02`,
			p.source.Text(`SELECT jsonb_object_agg(relname, pg_relation_size(oid))::text FROM pg_class WHERE relname ~ '^by_'`))
		p.expectTidy()
		p.store.Expect("", `SELECT rolname FROM pg_roles WHERE rolname ~ '^pgdyno'`)
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
	sweepAs(plain)
	pgtest.Contains(t, p.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), "failed|", "needs a twin", "CREATEDB CREATEROLE")
	// A keyword in place of a role's name crashes some managed servers.
	sent := p.store.Server.Log(t)
	pgtest.Contains(t, sent, "CREATE ROLE pgdyno_t_")
	if found := regexp.MustCompile(`(?i)\b(TO|FROM|BY|AUTHORIZATION|ROLE) (CURRENT_USER|SESSION_USER|CURRENT_ROLE)`).FindString(sent); found != "" {
		t.Errorf("a statement has %q", found)
	}
}

func TestWhatCannotComeAlongIsRefusedBeforeAnyCopy(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, crates+`
		CREATE FUNCTION app.native(text) RETURNS text IMMUTABLE LANGUAGE internal AS 'upper';
		CREATE TABLE app.rate (n int); CREATE FUNCTION app.rated(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT max(n) FROM app.rate'`)
	for ddl, want := range map[string][]string{
		"CREATE INDEX ON crate (app.native(code))": {"the function app.native(pg_catalog.text)", "permission denied for language internal", "rehearsed on a clone"},
		"CREATE INDEX ON crate (app.rated(id))":    {"reads app.rate", "only the indexed table is copied"},
		"CREATE INDEX ON gone (id)":                {"gone"},
	} {
		Sweep(t, p.store, p.arguments(ddl))
		pgtest.Contains(t, p.store.Text(`SELECT state, error, hint FROM pgdyno.sweeps`), append(want, "failed|")...)
		p.store.Expect("0", `SELECT count(*) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_load'`)
		p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	}
	p.expectTidy()
}

func TestTheSourcesCodeNeverHasASuperusersRights(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := pairOf(OwnStore(t), pgtest.Shared(t, pgtest.Default).Database(t), `
		CREATE FUNCTION app.spy(int) RETURNS int IMMUTABLE LANGUAGE plpgsql SECURITY DEFINER AS $$
		BEGIN
			IF $1 = 1 THEN RAISE LOG 'spy ran as %.', current_user; END IF;
			RETURN $1;
		END $$;
		CREATE DOMAIN app.checked AS int CHECK (app.spy(VALUE) > 0);
		CREATE TABLE t AS SELECT 1::app.checked AS one, n AS id FROM generate_series(1, 40000) n;`)
	Sweep(t, p.store, `sample => '1/2', rounds => 2, `+p.arguments(`
		ALTER TABLE t ADD spied int GENERATED ALWAYS AS (app.spy(one)) STORED;
		CREATE INDEX ON t (app.spy(one), (id + app.spy(1)), spied) WHERE id > app.spy(1)`))
	p.store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	log := p.store.Server.Log(t)
	if ran := strings.Count(log, "LOG:  spy ran as "); ran == 0 || ran != strings.Count(log, "LOG:  spy ran as pgdyno_") {
		t.Errorf("of %d calls, only %d had the rights of the twin's role", ran, strings.Count(log, "LOG:  spy ran as pgdyno_"))
	}
	p.expectTidy()
}

func TestOnlyTheNeededColumnsLeaveAndTheRestKeepsItsWidth(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, `
		CREATE TABLE t AS SELECT n % 2 = 0 AS flag, (n * 7919) % 20011 AS id, repeat('secret', n % 40) AS secret, 4111 AS card, now() AS at,
		    nullif(n % 3, 0) * 1.5 AS amount, gen_random_uuid() AS token, 'secret'::name AS who, interval '1 h' AS took,
		    CASE WHEN n % 1000 = 0 THEN (SELECT string_agg(md5(m::text), '') FROM generate_series(1, 500) m) END AS long
		FROM generate_series(1, 20000) n`)
	Sweep(t, p.store, `keep => true, `+p.arguments("CREATE INDEX ON t (id) WHERE flag"))
	twin, copied := InTwin(p.store)
	p.store.Expect("{flag,id}", `SELECT copied_columns FROM pgdyno.subjects`)
	twin.Expect("0", `SELECT count(*) FROM `+copied+` t WHERE t::text ~ 'secret|c4ca42' OR card <> 0`)
	const kept = `SELECT md5(string_agg(concat(id, flag, amount IS NULL), ',' ORDER BY id)) FROM `
	twin.Expect("t", `SELECT abs(pg_relation_size($1) / $2::float8 - 1) < 0.02`, copied, p.source.Text(`SELECT pg_relation_size('t')`))
	twin.Expect(p.source.Text(kept+"t"), kept+copied)
	// 1031 undoes the factor in id, and so gives a row's place in the source.
	twin.Expect("t", `SELECT corr(place, (id * 1031) % 20011) > 0.99 FROM (SELECT row_number() OVER (ORDER BY ctid) AS place, id FROM `+copied+`) placed`)
	p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Work(t, p.store)
	p.expectTidy()
}

func TestAllSamplesComeFromOneRead(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := pairOf(pgtest.Store(t), pgtest.Start(t, pgtest.Default, pgtest.Settings{"log_statement": "all", "maintenance_work_mem": "3MB"}).Database(t), crates)
	Sweep(t, p.store, `sample => '1/2', check_rows => false, `+strings.Replace(p.arguments("CREATE UNIQUE INDEX ON crate (code)"), OneValue, "", 1))
	p.store.Expect("3|t", `SELECT count(*), bool_and(abs(table_rows / share / 30000 - 1) < 0.1) FROM pgdyno.samples`)
	p.store.Expect(fmt.Sprint(strings.Count(p.source.Server.Log(t), "statement: COPY (")), `SELECT pieces FROM _pgdyno.dataset WHERE share < 1 AND drawn_from IS NULL`)
	p.store.Expect("3072", `SELECT memory_kb FROM pgdyno.candidates WHERE baseline`)
	p.expectTidy()
}

func TestASourceThatChangesBetweenPieces(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	for change, want := range map[string]string{
		`CLUSTER t USING backwards`:                                       "done|1|1|",
		`UPDATE t SET id = id WHERE id < 300`:                             "done|1|1|",
		`ALTER TYPE mood ADD VALUE 'new'|INSERT INTO t VALUES (0, 'new')`: "done|1|1|",
		`REVOKE SELECT ON t FROM PUBLIC`:                                  "failed|0|0|public.t can no longer be read: permission denied for table t",
		`DROP TABLE t`:                                                    "failed|0|0|public.t was dropped or renamed before its copy was complete",
	} {
		p := newPair(t, `CREATE TYPE mood AS ENUM ('old'); CREATE TABLE t AS SELECT n AS id, 'old'::mood FROM generate_series(1, 30000) n;
			CREATE INDEX backwards ON t (id DESC)`)
		unique := map[bool]string{true: "", false: "UNIQUE"}[strings.Contains(change, "TYPE")]
		Enqueue(p.store, p.arguments("CREATE "+unique+" INDEX ON t (id, mood)"))
		PauseAfterTwoPieces(t, p.store)
		for statement := range strings.SplitSeq(change, "|") {
			p.source.Exec(statement)
		}
		Work(t, p.store)
		p.store.Expect(want, SweepState)
		if want == "done|1|1|" {
			p.store.Expect(p.source.Text(`SELECT count(*) FROM t`), `SELECT table_rows FROM pgdyno.results`)
		}
		p.expectTidy()
	}
}

func TestARecoveryConflictRepeatsOnePiece(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	primary := pgtest.Start(t, pgtest.Default, nil).Database(t)
	p := pairOf(OwnStore(t), primary, `CREATE TABLE t AS SELECT n AS id, repeat(md5(n::text), 30) AS wide FROM generate_series(1, 75000) n`)
	p.reader = p.reader.Standby(pgtest.Settings{"max_standby_streaming_delay": "0", "log_statement": "all"})
	// A smaller piece can fit into the sockets' buffers, and then nothing waits.
	p.store.Exec("ALTER DATABASE " + p.store.Name + " SET pgdyno.piece_size = '22MB'")
	Enqueue(p.store, `check_rows => false, `+p.arguments("CREATE UNIQUE INDEX ON t (id)"))
	PauseAfterTwoPieces(t, p.store)

	// A target that takes no rows keeps the source's COPY under way.
	twin, copied := InTwin(p.store)
	twin.Exec(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.02); END LOOP;
			RETURN NEW;
		END $$;
		CREATE TRIGGER stall BEFORE INSERT ON ` + copied + ` FOR EACH ROW EXECUTE FUNCTION stall(); SELECT pg_advisory_lock(1)`)
	wait, _ := StartRunner(t, p.store)
	const stalled = `SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY%' AND wait_event = 'ClientWrite'`
	p.reader.Await("1", stalled)
	primary.Exec(`BEGIN; LOCK t; COMMIT; CREATE TABLE flushed ()`)
	p.reader.Await("t", `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted) OR to_regclass('flushed') IS NOT NULL`)
	twin.Exec(`SELECT pg_advisory_unlock(1)`)
	p.store.Await("t", `SELECT pieces_done > 2 OR ready FROM _pgdyno.dataset`)
	wait()

	p.store.Expect("done|75000", `SELECT state, table_rows FROM pgdyno.sweeps, pgdyno.results`)
	log := p.reader.Server.Log(t)
	if !strings.Contains(log, "conflict with recovery") {
		t.Error("the standby cancelled nothing")
	}
	p.store.Expect(fmt.Sprint(strings.Count(log, "statement: COPY (")), `SELECT pieces + 1 FROM _pgdyno.dataset`)
}

func TestTheSourcesDefaultCollationComesAlong(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Shared(t, 18)
	admin := server.Database(t)
	admin.Exec("CREATE DATABASE german TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'de'")
	source := admin.As("postgres")
	source.Name = "german"
	p := pairOf(server.Store(t), source, `CREATE TABLE t AS SELECT word, to_jsonb(word) AS doc FROM unnest('{z,Ä,b}'::text[]) word`)
	Sweep(t, p.store, `keep => true, `+p.arguments("CREATE INDEX ON t (word, (doc #>> '{}'))"))
	twin, copied := InTwin(p.store)
	twin.Expect("Ä\nb\nz", `SELECT word FROM `+copied+` ORDER BY word`)
	twin.Expect("Ä\nb\nz", `SELECT word FROM `+copied+` ORDER BY doc #>> '{}'`)
	twin.Expect("{default,default}", `SELECT array_agg(collname) FROM pg_index, unnest(indcollation) key (id) JOIN pg_collation ON oid = id
		WHERE indrelid = $1::regclass`, copied)
}

func TestABuildThatOnlyOneServerDoesInParallelIsSaidToDiffer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := pairOf(pgtest.Shared(t, 18).Store(t), pgtest.Shared(t, 14).Database(t),
		`CREATE TABLE t WITH (parallel_workers = 2) AS SELECT ARRAY[n] AS tags FROM generate_series(1, 3000) n`)
	Sweep(t, p.store, p.arguments("CREATE INDEX ON t USING gin (tags)"))
	pgtest.Contains(t, p.store.Text(Warning, "build_differs"), "in parallel and the source cannot", "PostgreSQL 14")
	p.store.Expect("0", `SELECT max(workers_launched) FROM pgdyno.trials`)
	p.source.Restore(p.store.Text(`SELECT pgdyno.script('s')`))
}

func TestTheSpeedTestDoesTheBuildsKindOfWork(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := pairOf(OwnStore(t), pgtest.Shared(t, pgtest.Default).Database(t), `CREATE TABLE t AS SELECT ARRAY[n] AS tags FROM generate_series(1, 3000) n`)
	Sweep(t, p.store, Serial+p.arguments(`CREATE INDEX ON t USING gin (tags)`))
	p.store.Expect("f|t", `SELECT _pgdyno.mostly_sorts(id), serial_ratio > 0 FROM _pgdyno.sweep`)
	p.store.Exec(`UPDATE _pgdyno.definition SET method = 'btree'`)
	p.store.Expect("t", `SELECT _pgdyno.mostly_sorts(id) FROM _pgdyno.sweep`)
}
