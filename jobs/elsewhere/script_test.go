package elsewhere_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// Two schemas have a crate. The role that runs migrations finds tenant's, and the one that rehearses finds public's.
const depot = `
	DROP SCHEMA IF EXISTS tenant, public CASCADE; CREATE SCHEMA public AUTHORIZATION %[1]s; CREATE SCHEMA tenant AUTHORIZATION %[1]s;
	GRANT USAGE ON SCHEMA public, tenant TO PUBLIC; SET ROLE %[1]s;
	CREATE TABLE public.crate AS SELECT n AS id, md5(n::text) AS code FROM generate_series(1, 300) n;
	CREATE TABLE tenant.crate AS TABLE public.crate; CREATE TABLE public.label AS TABLE public.crate;
	CREATE INDEX label_code ON public.label (code);
	CREATE TABLE public.pallet (id int NOT NULL, tag text) PARTITION BY HASH (id);
	CREATE TABLE public.pallet_0 PARTITION OF public.pallet FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE public.pallet_1 PARTITION OF public.pallet FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO public.pallet TABLE public.crate;
	CREATE TABLE public.visit AS SELECT date '2024-01-01' AS day, timestamptz '2024-01-01 00:00Z' AS at;
	CREATE TABLE public.version (n int PRIMARY KEY);
	CREATE FUNCTION public.fold(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN lower($1);
	CREATE FUNCTION tenant.fold(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN upper($1);
	GRANT SELECT ON ALL TABLES IN SCHEMA public, tenant TO PUBLIC; RESET ROLE;`

// The last statement of each file, and what makes it fail.
const (
	lastStatement = "INSERT INTO public.version VALUES (7);"
	failLast      = "INSERT INTO public.version VALUES (7)"
)

// A tool runs a file in a session of its own.
type tool func(session *pgtest.DB, file string) error

func asOneMessage(session *pgtest.DB, file string) error {
	defer session.Close()
	_, err := session.Try(file)
	return err
}

func inTransaction(session *pgtest.DB, file string) error {
	return asOneMessage(session, "BEGIN;\n"+file+"\n;COMMIT")
}

func withPsql(session *pgtest.DB, file string) error { return session.TryScript(file) }

// depots has the database that is rehearsed, and two more like it.
type depots struct {
	pair
	ofFile, ofScript *pgtest.DB
	owner            string
}

func newDepots(t *testing.T) depots {
	t.Helper()
	server := pgtest.Shared(t, pgtest.Default)
	d := depots{ofFile: server.Database(t), ofScript: server.Database(t)}
	d.owner = d.ofFile.NewRole("").User
	d.ofFile.Exec("ALTER ROLE " + d.owner + " SET search_path = tenant, public")
	d.pair = newPair(t, fmt.Sprintf(depot, d.owner))
	return d
}

// run gives the clone its first state and the change, and then has the owner run a file on it.
func (d depots) run(clone *pgtest.DB, change string, runs tool, file string) error {
	clone.Exec(fmt.Sprintf(depot, d.owner) + change)
	clone.Exec(`SELECT lo_unlink(oid) FROM pg_largeobject_metadata`)
	return runs(clone.As(d.owner), file)
}

func (d depots) arguments(name, file string, concurrently bool) string {
	return fmt.Sprintf("concurrently => %t, %s", concurrently, d.pair.arguments("-- pgdyno file: "+name+"\n"+file))
}

func (d depots) script(t *testing.T, name, file string, concurrently bool) string {
	t.Helper()
	Sweep(t, d.store, d.arguments(name, file, concurrently))
	defer d.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	return d.store.Text(`SELECT pgdyno.script('s')`)
}

// rowsOf leaves out the large objects with which a failed script notes how far it came.
func rowsOf(db *pgtest.DB) string { return db.Dump("--data-only", "--no-blobs") }

func TestAScriptDoesWhatItsFileDoes(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	d := newDepots(t)
	for _, file := range []struct {
		name       string
		runs       tool
		text       string
		concurrent int // builds that the concurrent form has
	}{
		{"V1__local_path.sql", inTransaction, "SET LOCAL search_path = public; DELETE FROM crate WHERE id > 9; CREATE INDEX ON crate (code);", 1},
		{"V2__own_path.sql", inTransaction, "DELETE FROM crate WHERE id > 9; CREATE INDEX ON tenant.crate (code);", 1},
		{"V3__session_path.sql", inTransaction,
			"SET search_path = public; ALTER TABLE crate ADD weight int; CREATE INDEX by_weight ON crate (weight); UPDATE crate SET id = 0 WHERE id < 5;", 1},
		{"4_settings.up.sql", asOneMessage, "SET LOCAL lock_timeout = '9s'; SET LOCAL TIME ZONE 'Asia/Tokyo'; SET LOCAL work_mem = '5MB';\n" +
			"CREATE INDEX ON label (id); UPDATE crate SET code = concat(current_setting('lock_timeout'), current_setting('work_mem'), to_timestamp(id));", 1},
		{"5/migration.sql", asOneMessage, "-- AlterTable\r\nALTER TABLE \"label\" ADD COLUMN \"note\" TEXT NOT NULL DEFAULT 'a\r\nb';\r\n\r\n" +
			"-- CreateIndex\r\nCREATE INDEX \"label_note_idx\" ON \"label\"(\"note\") WHERE note <> 'c\r\n';\r\nUPDATE crate SET code = $$\r$$ || E'\r\n';\r\n", 1},
		{"6_goose.sql", inTransaction, "-- +goose Up\nDROP INDEX label_code;\nCREATE UNIQUE INDEX label_key ON label (code);\nDELETE FROM crate;", 1},
		{"7_goose.sql", withPsql, "-- +goose NO TRANSACTION\n-- +goose Up\nDELETE FROM crate WHERE id < 9;\nCREATE INDEX CONCURRENTLY IF NOT EXISTS a ON label (id);", 1},
		{"8_dbmate.sql", inTransaction, "-- migrate:up\nALTER TABLE label ADD CONSTRAINT label_key UNIQUE (id);\nDELETE FROM crate WHERE id = 3;\n" +
			"CREATE TABLE public.tag (label int REFERENCES label (id));\nCREATE INDEX ON public.tag (label);", 1},
		{"django.sql", withPsql, "BEGIN;\nALTER TABLE label ADD size int;\nCREATE INDEX by_size ON label (size);\nCOMMIT;\nDELETE FROM crate WHERE id > 5;", 1},
		{"V10__partitions.sql", inTransaction, "CREATE INDEX by_tag ON pallet (tag); ALTER TABLE pallet ADD PRIMARY KEY (id); TRUNCATE crate;", 4},
		{"11/up.sql", inTransaction, "UPDATE label SET code = 'x' WHERE id < 9; REINDEX TABLE label; COMMENT ON INDEX label_code IS 'new';", 1},
		{"V12__renamed.sql", inTransaction, "ALTER TABLE public.crate RENAME TO box; CREATE INDEX by_code ON public.box (public.fold(code), id); SET LOCAL work_mem = 64;", 0},
		{"V13__own_names.sql", inTransaction, "CREATE INDEX by_fold ON label (fold(code)); DELETE FROM crate;", 1},
		{"V14__zone.sql", inTransaction, "SET LOCAL timezone = 'Asia/Tokyo'; CREATE UNIQUE INDEX lately ON visit (day) WHERE at >= '2024-01-01';", 1},
		{"retyped.sql", withPsql, "ALTER TABLE visit ALTER day TYPE timestamp;\nCREATE INDEX ON visit (at) WHERE day >= '2024-01-01 12:00';", 1},
		{"plain.sql", withPsql, "CREATE INDEX ON label (id, code);\nSET search_path = public;\nDELETE FROM crate WHERE id > 9;\nCREATE UNIQUE INDEX ON crate (id);", 2},
	} {
		text := file.text + "\n" + lastStatement
		scripts := []string{d.script(t, file.name, text, false)}
		if file.concurrent == 0 {
			// The build can fail on a row, and comes too late to undo the last statement.
			Enqueue(d.store, d.arguments(file.name, text, true))
			Work(t, d.store)
			pgtest.Contains(t, d.store.Text(`SELECT error, hint FROM pgdyno.sweeps`), "cannot stand in the transaction", "Split the file")
			d.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		} else {
			scripts = append(scripts, d.script(t, file.name, text, true))
			if got := strings.Count(scripts[1], "INDEX CONCURRENTLY") - strings.Count(scripts[1], "DROP INDEX CONCURRENTLY"); got != file.concurrent {
				t.Errorf("%s has %d concurrent builds, not %d:\n%s", file.name, got, file.concurrent, scripts[1])
			}
		}

		pgtest.Must(t, d.run(d.ofFile, "", file.runs, text))
		want := d.ofFile.Dump()
		for _, script := range scripts {
			if err := d.run(d.ofScript, "", withPsql, script); err != nil {
				t.Errorf("%s: %v\n%s", file.name, err, script)
			} else if d.ofScript.Dump() != want {
				t.Errorf("%s ends in another schema or other rows than:\n%s", file.name, script)
			}
		}

		pgtest.Contains(t, fmt.Sprint(d.run(d.ofFile, failLast, file.runs, text)), "version_pkey")
		want = rowsOf(d.ofFile)
		for _, script := range scripts {
			pgtest.Contains(t, fmt.Sprint(d.run(d.ofScript, failLast, withPsql, script)), "version_pkey")
			if rowsOf(d.ofScript) != want {
				t.Errorf("%s fails with other rows than:\n%s", file.name, script)
			}
		}
	}
}

func TestAScriptThatFailsOrWouldMeanSomethingElseChangesNoRow(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	d := newDepots(t)
	for _, file := range []struct{ text, change, want string }{
		{"CREATE UNIQUE INDEX ON label (id); DELETE FROM crate;", "INSERT INTO label VALUES (1)", "could not create unique index"},
		{"DELETE FROM label; CREATE INDEX ON crate (code);", "", "may stand for other objects"},
	} {
		script := d.script(t, "V1__x.sql", file.text, true)
		d.ofFile.Exec(fmt.Sprintf(depot, d.owner) + file.change)
		pgtest.Contains(t, fmt.Sprint(d.run(d.ofScript, file.change, withPsql, script)), file.want)
		if rowsOf(d.ofScript) != rowsOf(d.ofFile) {
			t.Errorf("rows were changed by:\n%s", script)
		}
	}
}

func TestAMigrationsReindexIsNeverSkipped(t *testing.T) {
	t.Parallel()
	p := newPair(t, `CREATE TABLE crate AS SELECT generate_series(1, 300) AS id; CREATE INDEX by_id ON crate (id)`)
	Sweep(t, p.store, `concurrently => true, `+p.arguments("COMMENT ON TABLE crate IS 'new'; REINDEX INDEX by_id"))
	const file = `SELECT pg_relation_filenode('by_id')`
	p.source.Exec(`REINDEX INDEX by_id`)
	before := p.source.Text(file)
	pgtest.Must(t, withPsql(p.source, p.store.Text(`SELECT pgdyno.script('s')`)))
	if p.source.Text(file) == before {
		t.Error("the index was not rebuilt")
	}
}

func TestAConstantIsReadAsTheSourceReadsIt(t *testing.T) {
	t.Parallel()
	p := newPair(t, `CREATE TABLE visit AS SELECT now() AS at`)
	p.source.Exec(fmt.Sprintf("ALTER DATABASE %s SET timezone = 'Asia/Tokyo'; ALTER DATABASE %[1]s SET datestyle = 'German, DMY'", p.source.Name))
	Sweep(t, p.store, p.arguments("CREATE INDEX lately ON visit (at) WHERE at >= '1.2.2024'"))
	pgtest.Must(t, withPsql(p.source, p.store.Text(`SELECT pgdyno.script('s')`)))
	p.source.Expect("(at >= '2024-01-31 15:00:00+00'::timestamp with time zone)",
		`SET timezone = UTC; SET datestyle = ISO; SELECT pg_get_expr(indpred, indrelid) FROM pg_index WHERE indexrelid = 'lately'::regclass`)
}

func TestARetryDoesNotPassOverAnInvalidIndex(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	p := newPair(t, `CREATE TABLE crate AS SELECT generate_series(1, 300) AS id`)
	const file = "SET lock_timeout = '50ms';\nCREATE INDEX CONCURRENTLY IF NOT EXISTS by_id ON crate (id);"
	const failing = `SELECT message FROM pgdyno.gate('s', 'time=1h') WHERE measure = 'answer'`
	Sweep(t, p.store, p.arguments(file))
	pgtest.Contains(t, p.store.Text(Warning, "lock_timeout"), "line 2", "50ms", "INVALID")
	script := p.store.Text(`SELECT pgdyno.script('s')`)

	old := p.source.As("postgres")
	old.Exec(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM crate`)
	pgtest.Contains(t, fmt.Sprint(withPsql(p.source, script)), "lock timeout")
	old.Exec(`COMMIT`)
	pgtest.Contains(t, fmt.Sprint(withPsql(p.source, script)), "index by_id is invalid")

	p.store.Exec(`SELECT pgdyno.drop_sweep('s')`)
	Sweep(t, p.store, p.arguments(file))
	_, wayOut, _ := strings.Cut(p.store.Text(failing), "an INVALID index has that name, and would stay so; first run ")
	p.source.Exec(strings.TrimSuffix(wayOut, "."))
	pgtest.Must(t, withPsql(p.source, script))
	p.source.Expect("t", `SELECT indisvalid FROM pg_index WHERE indexrelid = `+quote.Literal("by_id")+`::regclass`)
}

func TestAConcurrentRebuildOfPartitionsBlocksOnlyForAMoment(t *testing.T) {
	t.Parallel()
	p := newPair(t, `CREATE TABLE pallet (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE pallet_0 PARTITION OF pallet FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO pallet SELECT generate_series(1, 300)`)
	Sweep(t, p.store, p.arguments("REINDEX TABLE CONCURRENTLY pallet"))
	p.store.Expect("writes", `SELECT blocks FROM pgdyno.statements('s')`)
	p.store.Expect("nothing|0", `SELECT blocks, blocking_high_seconds FROM pgdyno.totals('s') WHERE subject IS NULL`)
	p.store.Expect("SET lock_timeout = 0;", `SELECT statement FROM pgdyno.runbook('s') WHERE statement LIKE '%lock_timeout%'`)
	pgtest.Contains(t, p.store.Text(Warning, "lock_timeout"), "line 1", "for a moment", "--concurrently")
}
