package sql_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/quote"
)

// Its tables are too large to count as tiny.
func warehouse(t *testing.T) *pgtest.DB {
	t.Helper()
	db := pgtest.Store(t)
	db.Exec(`CREATE TABLE crate (id int PRIMARY KEY, code text); INSERT INTO crate SELECT n, md5(n::text) FROM generate_series(1, 3000) n;
		CREATE TABLE label AS TABLE crate; CREATE TABLE version (n int); INSERT INTO version VALUES (1);
		CREATE TABLE kind (id int PRIMARY KEY); INSERT INTO kind VALUES (1);
		CREATE TABLE pallet (id int PRIMARY KEY, kind int REFERENCES kind ON UPDATE CASCADE) PARTITION BY RANGE (id);
		CREATE TABLE pallet_rest PARTITION OF pallet DEFAULT; CREATE TABLE pallet_low PARTITION OF pallet FOR VALUES FROM (-9) TO (0);
		INSERT INTO pallet SELECT id, 1 FROM crate; CREATE TABLE trip (pallet int REFERENCES pallet); INSERT INTO trip SELECT id FROM crate;
		CREATE TABLE log (day int) PARTITION BY RANGE (day);
		CREATE TABLE watched (n int); CREATE SCHEMA tenant; CREATE TABLE tenant.twice AS TABLE crate; CREATE TABLE twice (id int);
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE crate SET id = id; RETURN NEW; END';
		CREATE TRIGGER touch BEFORE INSERT ON watched FOR EACH ROW EXECUTE FUNCTION touch();
		CREATE FUNCTION tally() RETURNS int LANGUAGE sql AS 'SELECT sum(length(code))::int FROM crate'`)
	return db
}

const unanswered = `SELECT string_agg(line::text, ',') FROM pgdyno.statements('m') WHERE state = 'no_answer'`

// The server shows that the first two lists are what they claim to be.
func TestWhatMayScanOrRewriteHasNoAnswerAndWhatIsLightHasOne(t *testing.T) {
	t.Parallel()
	db := warehouse(t)
	scans := func(statement string) bool {
		const rowsRead = `SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE schemaname = 'public'`
		db.Exec(`BEGIN`)
		defer db.Exec(`ROLLBACK`)
		before := db.Text(rowsRead)
		db.Exec(statement)
		return db.Text(`SELECT (`+rowsRead+`) - `+before+` >= 3000`) == "t"
	}
	for isHeavy, statements := range map[bool][]string{
		true: {
			"ALTER TABLE crate ALTER id TYPE bigint", "CLUSTER crate USING crate_pkey", "UPDATE crate SET code = ''",
			"ALTER TABLE label ADD FOREIGN KEY (id) REFERENCES crate", "ALTER TABLE label ADD n int DEFAULT 1 REFERENCES crate",
			"ALTER TABLE label ADD n int CHECK (n > 0) DEFAULT 1", "ALTER TABLE label ADD n serial", "ALTER TABLE label ADD PRIMARY KEY (id)",
			"INSERT INTO version VALUES (tally())", "INSERT INTO version VALUES ((SELECT count(code) FROM crate))",
			"INSERT INTO label SELECT * FROM crate UNION ALL VALUES (0, '')", "UPDATE version SET n = tally()", "VALUES (tally())",
			"INSERT INTO version VALUES (1), (TALLY ())",
			"SELECT set_config('app.n', tally()::text, true)", "WITH changed AS (DELETE FROM kind WHERE false) DELETE FROM label",
			"UPDATE kind SET id = 2", "CREATE TABLE pallet_high PARTITION OF pallet FOR VALUES FROM (9000) TO (9999)",
			"CREATE MATERIALIZED VIEW kept AS TABLE crate", `ALTER TABLE label ADD n "serial"`, "INSERT INTO watched VALUES (1)",
		},
		false: {
			"ALTER TABLE crate ADD n int", "ALTER TABLE crate ADD n int NOT NULL DEFAULT 0", "ALTER TABLE label ADD n int REFERENCES crate",
			"CREATE TABLE box (id int PRIMARY KEY, crate int NOT NULL REFERENCES crate)", "ALTER TABLE crate DROP code",
			"ALTER TABLE label ADD CHECK (id > 0) NOT VALID", "INSERT INTO crate (id, code) VALUES (0, 'select f(x) from y') ON CONFLICT (id) DO NOTHING",
			"INSERT INTO label VALUES (1, now()::text)", "UPDATE version SET n = 2 WHERE n IN (1)", "SET LOCAL ROLE postgres",
			"CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (1) TO (2)", "SELECT pg_catalog.set_config('app.n', '', true)",
			"CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'DELETE FROM crate'",
		},
	} {
		for _, statement := range statements {
			if got := planned(db, file("m.sql", statement), unanswered) == "1"; got != isHeavy {
				t.Errorf("%s: has no answer: %t", statement, got)
			}
			if got := scans(statement); got != isHeavy {
				t.Errorf("%s: reads a table: %t", statement, got)
			}
		}
	}
	for _, statement := range []string{
		"ALTER TABLE label ADD n int NOT NULL", "ALTER TABLE pallet DETACH PARTITION pallet_low",
		"VACUUM FULL crate", "DECLARE c CURSOR WITH HOLD FOR TABLE crate", "\\connect other",
		"SELECT 'ANALYZE' \\gexec", `\echo done \\ DELETE FROM crate`, "-- THIS OPERATION CANNOT BE WRITTEN AS SQL",
	} {
		if planned(db, file("m.sql", statement), unanswered) != "1" {
			t.Errorf("%s has an answer", statement)
		}
	}
}

func TestAStatementIsLightOnlyWhileNoEarlierOneMayHaveChangedThat(t *testing.T) {
	t.Parallel()
	db := warehouse(t)
	const ignore, trigger = "-- pgdyno: ignore\n", " FOR EACH ROW EXECUTE FUNCTION touch();\n"
	for _, test := range []struct{ ddl, want string }{
		{"CREATE DOMAIN public.positive AS int CHECK (VALUE > 0);\nALTER TABLE crate ADD n positive;\nALTER TABLE crate ADD m int", "2"},
		{"ALTER TABLE version RENAME TO old;\nALTER TABLE label RENAME TO version;\nUPDATE version SET id = 0", "3"},
		{"CREATE TABLE box (id int);\nALTER TABLE box ADD CHECK (id > 0);\n" + ignore + "INSERT INTO box SELECT id FROM crate;\nALTER TABLE box SET UNLOGGED", "5"},
		{"CREATE TABLE base (id int);\nALTER TABLE label INHERIT base;\nALTER TABLE base ADD n serial", "3"},
		{ignore + "INSERT INTO version SELECT id FROM crate;\nUPDATE version SET n = 0", "3"},
		{ignore + "UPDATE crate SET id = id;\nUPDATE version SET n = 0;\nINSERT INTO version VALUES (3)", ""},
		{"INSERT INTO version VALUES (2);\nCREATE TRIGGER t BEFORE INSERT ON version" + trigger + "INSERT INTO version VALUES (3)", "3"},
		{ignore + "INSERT INTO watched VALUES (1);\nINSERT INTO watched VALUES (2)", "3"},
		{"SET ROLE postgres;\nCREATE INDEX ON twice (id);\nUPDATE twice SET id = 0;\nCREATE INDEX ON public.twice (id)", "2,3"},
		{ignore + "SELECT set_config('search_path', lower('TENANT'), false);\nALTER TABLE twice ALTER id TYPE bigint", "3"},
	} {
		if got := planned(db, file("m.sql", test.ddl), unanswered+` AND note <> 'it has no timed build'`); got != test.want {
			t.Errorf("%s\nhas no answer in the lines %q, not %q", test.ddl, got, test.want)
		}
	}
}

// A sweep without builds needs nothing of a runner but its end.
func gateOf(db *pgtest.DB, ddl string) string {
	return planned(db, file("V1__m.sql", ddl), `UPDATE _pgdyno.sweep SET state = 'done';
		SELECT measure, passes, upper_end, message FROM pgdyno.gate('m', 'time=1ms')`)
}

func TestUntimedWorkPassesNoGateAndIsNoZero(t *testing.T) {
	t.Parallel()
	db := warehouse(t)
	const rewrite = "ALTER TABLE crate ALTER id TYPE bigint;"
	for ddl, want := range map[string]string{
		"ALTER TABLE crate ADD n int;": "time|t|0|It may take 0.000 s, within time=1ms.",
		rewrite: "time|f||Whether it stays within time=1ms is not known.\n" +
			"answer|f||There is no answer for line 1 (ALTER TABLE crate ALTER id TYPE bigint): it rewrites a table, and that was not timed.",
		"-- pgdyno: ignore (the password table is small)\r\n-- Agreed.\r\n" + rewrite: "time|t|0|It may take 0.000 s, within time=1ms.\n" +
			`ignored|t||The gate leaves out line 3 (ALTER TABLE crate ALTER id TYPE bigint), as "-- pgdyno: ignore" asks.`,
	} {
		if got := gateOf(db, ddl); got != want {
			t.Errorf("%s:\n%s", ddl, got)
		}
	}
	if got := planned(db, "--PGDYNO:ignore\nCLUSTER crate USING crate_pkey; DELETE FROM crate;\nSELECT '\n-- pgdyno: ignore\n';\nDELETE FROM label", unanswered); got != "2,6" {
		t.Errorf("the comment is for one statement, and these have no answer: %s", got)
	}
	for _, stray := range []string{rewrite + " -- pgdyno: ignore\n" + rewrite, "-- pgdyno: ignor\n" + rewrite, "DELETE -- pgdyno: ignore\nFROM crate", "-- pgdyno: ignore"} {
		db.Refuses(`SELECT pgdyno.sweep(ddl => `+quote.Literal(file("m.sql", stray))+`)`, "m.sql, line 1", "a line of its own")
	}

	const total = `SELECT blocks, seconds, high_seconds, blocking_seconds, peak_bytes FROM pgdyno.totals('m') WHERE subject IS NULL`
	for ddl, want := range map[string]string{
		rewrite: "reads and writes||||", "-- pgdyno: ignore\n" + rewrite: "reads and writes||||", "UPDATE crate SET id = id": "writes||||",
		"DO $$ BEGIN PERFORM tally(); END $$": "||||", "CREATE TABLE box ()": "nothing|0|0|0|",
	} {
		if got := planned(db, file("m.sql", ddl), total); got != want {
			t.Errorf("%s: the total is %q, not %q", ddl, got, want)
		}
	}
}

func TestABuildAfterAStepInPythonHasNoAnswerAndNoScript(t *testing.T) {
	t.Parallel()
	db := warehouse(t)
	django := strings.Join([]string{"BEGIN;", "ALTER TABLE label ADD slug text NULL;", "--", "-- Raw Python operation", "--",
		"-- THIS OPERATION CANNOT BE WRITTEN AS SQL", "--", "CREATE INDEX ON label (slug);", "COMMIT;"}, "\n")
	if got := planned(db, django, unanswered); got != "6,8" {
		t.Errorf("these have no answer: %s", got)
	}
	db.Exec(`UPDATE _pgdyno.sweep SET state = 'done'`)
	db.Refuses(`SELECT pgdyno.script('m')`, "written in Python")
}
