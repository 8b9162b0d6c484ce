package sql_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
	"github.com/pgdyno/pgdyno/internal/store"
	"github.com/pgdyno/pgdyno/internal/target"
)

const yard = `
	CREATE TABLE crate AS SELECT n AS id, md5(n::text) AS code FROM generate_series(1, 100) n;
	CREATE TABLE pallet AS SELECT n AS id FROM generate_series(1, 100) n;
	CREATE UNIQUE INDEX crate_key ON crate (id); CREATE INDEX crate_code ON crate (code);
	CREATE TABLE hollow (id int); CREATE TABLE parted (LIKE crate) PARTITION BY RANGE (id);
	CREATE SCHEMA app; CREATE TABLE app.hollow AS TABLE pallet;
	CREATE SEQUENCE numbers; CREATE DOMAIN numbered AS bigint DEFAULT nextval('numbers');
	CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`

func yardStore(t testing.TB) *pgtest.DB {
	t.Helper()
	db := pgtest.Store(t)
	db.Exec(yard)
	return db
}

// plan enqueues a migration as the sweep "m" as the command line does, which observes it in a twin.
func plan(db *pgtest.DB, request store.Request) error {
	db.Exec(`SELECT pgdyno.drop_sweep(name) FROM pgdyno.sweeps`)
	request["name"], request["vary"] = "m", `{"maintenance_work_mem": "1MB"}`
	submission := store.Submission{Request: request, Targets: target.Addresses{Store: db.Config()}}
	_, err := store.Enqueue(context.Background(), db.Conn(), submission)
	return err
}

// planned gives the result of a query about the migration, or else its refusal.
func planned(db *pgtest.DB, ddl, query string) string {
	return plannedAs(db, store.Request{"ddl": ddl}, query)
}

func plannedAs(db *pgtest.DB, request store.Request, query string) string {
	if err := plan(db, request); err != nil {
		message, advice := hint.Split(err)
		return "refused: " + message + "\n" + advice
	}
	return db.Text(query)
}

// read gives the result of a query about a migration that no twin has run yet, and leaves nothing.
func read(db *pgtest.DB, ddl, query string) string {
	db.Exec(`BEGIN`)
	defer db.Exec(`ROLLBACK`)
	db.Exec(`SELECT pgdyno.sweep(name => 'm', ddl => $1)`, ddl)
	return db.Text(query)
}

// Each statement is its line, what it blocks, and its subjects or else its state. A ! marks one that may scan.
const outlineOfMigration = `
	SELECT string_agg(concat(line, ':', left(blocks, 1), ':', coalesce(array_to_string(subjects, '+'), nullif(nullif(state, 'not_rehearsed'), 'rehearsed')),
	                         CASE WHEN may_scan THEN '!' END), ' ')
	FROM pgdyno.statements('m')`

func file(name, text string) string { return "-- pgdyno file: " + name + "\n" + text + "\n" }

var migrations = []struct{ name, ddl, want string }{
	{"a transaction", "BEGIN; CREATE INDEX a ON crate (code); COMMIT;", "1:n: 1:w:a 1:n:"},
	{"a setting", "SET lock_timeout = '5s';\nCREATE INDEX CONCURRENTLY a ON crate (code);", "1:n: 2:n:a"},
	{"two tables", `CREATE INDEX "a" ON "crate"("code"); CREATE INDEX "b" ON "pallet"("id");`, "1:w:a 1:w:b"},
	{"a constraint", "ALTER TABLE ONLY crate ADD CONSTRAINT crate_pkey PRIMARY KEY (id);", "1:r:crate_pkey!"},
	{"two constraints", "ALTER TABLE pallet ADD UNIQUE (id), ADD CONSTRAINT x EXCLUDE (id WITH =);", "1:r:pallet_id_key+x"},
	{"a new column", "ALTER TABLE crate ADD COLUMN sealed_at timestamptz;\nCREATE INDEX ON crate (sealed_at);", "1:r: 2:w:crate_sealed_at_idx"},
	{"a new column with its key", "ALTER TABLE pallet ADD no serial UNIQUE;", "1:r:no_answer!"},
	{"a new table", "CREATE TABLE label (id int PRIMARY KEY);\nCREATE INDEX ON label (id);\nDO $$ BEGIN PERFORM 1; PERFORM 2; END $$;", "1:n: 2:n:no_work 3:n:"},
	{"a new table that is filled", "CREATE TABLE label AS TABLE crate;\nCREATE INDEX ON label (id);", "1:n: 2:n:no_answer"},
	{"a hidden build", "SELECT 1;\nDO $$ BEGIN CREATE INDEX ON crate (id); END $$;", "1:n: 2:w:crate_id_idx"},
	{"an empty table", "CREATE INDEX ON hollow (id); CREATE INDEX IF NOT EXISTS crate_code ON crate (code);", "1:w:no_work 1:w:no_work"},
	{"rebuilds", "REINDEX INDEX CONCURRENTLY crate_key;\nREINDEX TABLE crate;", "1:n:crate_key 2:r:crate_code+crate_key #2"},
	{"a renamed table", "ALTER TABLE crate RENAME TO box;\nALTER TABLE box RENAME code TO tag;\nCREATE INDEX a ON box (tag);", "1:r: 2:r: 3:w:a"},
	{"a table in place of another", "DROP TABLE pallet;\nCREATE TABLE pallet (id int);\nCREATE INDEX ON pallet (id);", "1:r: 2:n: 3:w:no_work"},
	{"statements in quotes", "COMMENT ON TABLE crate IS 'a; CREATE INDEX ON crate (id);'; /* CREATE INDEX; /* ; */ */\n" +
		"CREATE FUNCTION f() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT 2; END;\nCREATE INDEX a ON crate (id)", "1:n: 2:n: 3:w:a"},
	{"filled by a CTE", "CREATE TABLE label (LIKE crate);\nWITH m AS (TABLE crate) INSERT INTO label TABLE m;\nCREATE INDEX ON label (id);", "1:n: 2:n: 3:n:no_answer"},
	{"filled by code", "DO $$ BEGIN INSERT INTO hollow TABLE pallet; END $$;\nCREATE INDEX ON hollow (id);", "1:n:no_answer! 2:w:no_answer"},
	{"filled by a partition", "ALTER TABLE parted ATTACH PARTITION crate DEFAULT;\nCREATE INDEX ON parted (id);", "1:r: 2:w:no_answer"},
	{"built by attaching", "CREATE INDEX ON parted (id);\nALTER TABLE parted ATTACH PARTITION crate DEFAULT;", "1:w:no_work 2:r:no_answer"},
	{"built by a routine", "CREATE PROCEDURE p() LANGUAGE sql AS 'CREATE INDEX ON crate (id)';\nCALL p();", "1:n: 2:w:crate_id_idx"},
	{"a hidden key", "SET work_mem = 64;\nDO $$ BEGIN ALTER TABLE crate ADD n int UNIQUE; END $$;\n\\i other.sql\n", "1:n: 2:r:crate_n_key 3:n:no_answer"},
	{"no such schema", "REINDEX SCHEMA gone", "1:n:fails"},
	{"another schema", "SET SCHEMA 'app';\nCREATE INDEX a ON hollow (id);", "1:n: 2:w:a"},
	{"a local path", "SET search_path = app; BEGIN; SET LOCAL search_path = public; COMMIT;\nCREATE INDEX a ON hollow (id);", "1:n: 1:n: 1:n: 1:n: 2:w:a"},
	{"a name like a down file's", file("8_drill_down.sql", "CREATE INDEX a ON crate (id);") + file("8_down.sql", "nonsense"), "1:w:a"},
	{"Flyway", file("db/V7__crates.sql", "ALTER TABLE crate ADD weight int;\nCREATE INDEX a ON crate (weight);"), ":n: 1:r: 2:r:a :n:"},
	{"Flyway, concurrently", file("V8__x.sql", "CREATE INDEX CONCURRENTLY a ON crate (id);\nCREATE INDEX CONCURRENTLY b ON crate (id);"), "1:n:a 2:n:b"},
	{"Prisma", "-- AlterTable\nALTER TABLE \"crate\" ADD COLUMN \"n\" INTEGER NOT NULL DEFAULT 0;\n\n-- CreateIndex\nCREATE INDEX \"a\" ON \"crate\"(\"n\");",
		":n: 2:r: 5:r:a :n:"},
	{"Django", "BEGIN;\n--\n-- Create index\n--\nCREATE INDEX \"a\" ON \"crate\" (\"code\" varchar_pattern_ops);\nCOMMIT;", "1:n: 5:w:a 6:n:"},
	{"Alembic", "BEGIN;\n-- Running upgrade 1 -> 2\nCREATE INDEX a ON crate (code);\nUPDATE pallet SET id = 2;\nCOMMIT;", "1:n: 3:w:a 4:w: 5:n:"},
	{"goose", "-- +goose Up\nCREATE INDEX a ON crate (id);\n-- +goose Down\nCREATE INDEX b ON gone (id);", "2:w:a"},
	{"dbmate", "-- migrate:up transaction:false\nLOCK crate;\nCREATE INDEX a ON crate (id);\n-- migrate:down\nDROP INDEX a;", ":n: 2:r: 3:r:a :n:"},
	{"pg_dump", "\\restrict k\nSELECT pg_catalog.set_config('search_path', '', false);\nCOPY public.hollow (id) FROM stdin;\n1;'\n\\.\n" +
		"CREATE INDEX a ON public.crate USING btree (code);", "1:n: 2:n: 3:n: 6:w:a"},
	{"two files", file("1.up.sql", "ALTER TABLE crate ADD n int;") + file("1.down.sql", "nonsense") + file("2.up.sql", "\nCREATE INDEX a ON crate (n);"), "1:r: 2:w:a"},
}

func TestMigrationsAsToolsWriteThem(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	for _, m := range migrations {
		if got := planned(db, m.ddl, outlineOfMigration); got != m.want {
			t.Errorf("%s: got %q, want %q", m.name, got, m.want)
		}
	}
}

func TestAByteOrderMarkAndCRLFChangeNothing(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	const all = `SELECT *, (SELECT arguments->'ddl' FROM pgdyno.sweeps), (SELECT array_agg(twin_sql ORDER BY position) FROM _pgdyno.statement)
		FROM pgdyno.statements('m')`
	for _, m := range migrations[len(migrations)-6:] {
		if got, want := read(db, "\uFEFF"+strings.ReplaceAll(m.ddl, "\n", "\r\n"), all), read(db, m.ddl, all); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", m.name, got, want)
		}
	}
}

func TestAMigrationThatCannotBeReadIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	for third, want := range map[string]string{
		"SELECT 'open;":                       "never closed",
		"/* open":                             "never closed",
		"DO $x$ BEGIN END $y$;":               "never closed",
		"CREATE INDEX ON crate (id;":          "",
		"add_index :crate, :id;":              `begins with "add_index"`,
		"ALTER ROLE app PASSWORD $$secret$$;": "never stores",
		"SELECT dblink_connect('host=h password = secret');": "never stores",
		"\\connect postgres://app:secret@h/db\n":             "never stores",
		"ALTER ROLE app PASSWORD 'secret';":                  "never stores",
	} {
		db.Refuses(`SELECT pgdyno.sweep(ddl => `+quote.Literal(file("m.sql", "BEGIN;\n\n"+third+"\nCOMMIT;"))+`)`, "m.sql, line 3", want)
	}
	db.Refuses(`SELECT pgdyno.sweep(ddl => repeat('SELECT 1; ', 110000))`, "larger than 1MB")
	db.Expect("0", `SELECT count(*) FROM pgdyno.sweeps`)
}

const troubles = `SELECT message, hint FROM pgdyno.warnings WHERE code IN ('fails', 'not_rehearsed')`

func TestAStatementThatTheServerRefusesFailsWithItsLine(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	for third, want := range map[string][]string{
		"CREATE INDEX ON crate (id)\nCREATE INDEX ON crate (code);": {"fails at", "syntax error", "semicolon"},
		"CREATE INDEX ON gone (id);":                                {"fails at", `relation "gone" does not exist`},
		"CREATE INDEX ON ${table} (id);":                            {"no answer", "placeholders"},
		"CREATE INDEX CONCURRENTLY ON crate (id);":                  {"fails at", "inside a transaction"},
	} {
		pgtest.Contains(t, planned(db, file("m.sql", "BEGIN;\n\n"+third+"\nCOMMIT;"), troubles), append(want, "line 3")...)
	}
	pgtest.Contains(t, planned(db, "-- +goose Up\nCREATE INDEX CONCURRENTLY ON crate (id);", troubles), "fails at line 2", "NO TRANSACTION")
	pgtest.Contains(t, planned(db, "SET work_mem = 64; CREATE INDEX CONCURRENTLY ON parted (id)", troubles), "fails at line 1", "--concurrently")
}

func TestAStatementBlocksWhatItsLocksDo(t *testing.T) {
	t.Parallel()
	db := yardStore(t)
	statements := []string{
		"CREATE INDEX ON crate (id)", "REINDEX INDEX crate_key", "DROP INDEX crate_code", "DROP INDEX IF EXISTS gone",
		"ALTER INDEX crate_key RENAME TO other", "ALTER TABLE crate ADD n int", "ALTER TABLE crate ALTER id SET NOT NULL",
		"ALTER TABLE crate ALTER id SET STATISTICS 10", "ALTER TABLE crate SET (fillfactor = 50)", "ALTER TABLE crate DISABLE TRIGGER ALL",
		"ALTER TABLE pallet ADD FOREIGN KEY (id) REFERENCES crate (id) NOT VALID", "ALTER TABLE crate ADD CHECK (id > 0) NOT VALID",
		"CREATE TABLE label (id int REFERENCES crate (id))", "CREATE TABLE label (id int PRIMARY KEY)",
		"CREATE TRIGGER t BEFORE INSERT ON crate FOR EACH ROW EXECUTE FUNCTION noop()", "CREATE POLICY p ON crate USING (true)",
		"LOCK crate IN SHARE MODE", "LOCK TABLE crate IN ROW EXCLUSIVE MODE", "TRUNCATE pallet",
		"COMMENT ON TABLE crate IS ''", "ANALYZE crate", "CREATE VIEW v AS TABLE crate", "ALTER TABLE IF EXISTS gone DROP n",
	}
	pgtest.Must(t, plan(db, store.Request{"ddl": "BEGIN; " + strings.Join(statements, "; SHOW work_mem; ROLLBACK;\nBEGIN; ") + "; SHOW work_mem; ROLLBACK"}))
	for i, statement := range statements {
		said := db.Text(`SELECT blocks FROM pgdyno.statements('m') WHERE line = $1 AND statement ^@ 'SHOW'`, fmt.Sprint(i+1))
		// The planner opens every index of a table, so a lock on one stops readers too.
		db.Exec(`BEGIN; CREATE TEMP TABLE old AS SELECT oid, relkind FROM pg_class WHERE relnamespace = 'public'::regnamespace; ` + statement)
		db.Expect(said, `
			SELECT CASE WHEN bool_or(mode = 'AccessExclusiveLock') THEN 'reads and writes'
			            WHEN bool_or(mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock')) THEN 'writes' ELSE 'nothing' END
			FROM pg_locks JOIN old ON old.oid = relation WHERE pid = pg_backend_pid() -- `+statement)
		db.Exec(`ROLLBACK`)
	}
}

// BenchmarkReadMigration enqueues and lists a migration of many statements, and one of a single long one.
func BenchmarkReadMigration(b *testing.B) {
	db := yardStore(b)
	shapes := map[string]func(int) string{
		"tables": func(n int) string {
			return fmt.Sprintf("-- Table %[1]d\nCREATE TABLE t%[1]d (id int PRIMARY KEY, note text DEFAULT ';');\n"+
				"ALTER TABLE t%[1]d ADD crate int REFERENCES crate (id);\nCREATE INDEX i%[1]d ON t%[1]d (crate);\n", n)
		},
		"insert": func(n int) string {
			if n == 0 {
				return "INSERT INTO crate VALUES (0, '')"
			}
			return fmt.Sprintf(",\n(%d, 'it''s; a code')", n)
		},
	}
	for shape, part := range shapes {
		for _, size := range []int{100_000, 1_000_000} {
			var ddl strings.Builder
			for n := 0; ddl.Len() < size; n++ {
				ddl.WriteString(part(n))
			}
			b.Run(fmt.Sprintf("%s-%dkB", shape, size/1000), func(b *testing.B) {
				for b.Loop() {
					planned(db, ddl.String()+";\nCREATE INDEX ON crate (id);",
						`SELECT count(*) FROM pgdyno.statements('m'); SELECT count(*) FROM pgdyno.gate('m', 'time=1s,disk=1GB')`)
				}
			})
		}
	}
}
