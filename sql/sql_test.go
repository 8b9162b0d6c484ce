package sql_test

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The installer skips this check, so that files need no order among themselves.
func TestSQLBodiesNameWhatExists(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	const defineAgain = `DO $$ DECLARE function oid; BEGIN
		FOR function IN SELECT oid FROM pg_proc WHERE pronamespace IN ('pgdyno'::regnamespace, '_pgdyno'::regnamespace) LOOP
			EXECUTE pg_get_functiondef(function);
		END LOOP; END $$`
	db.Exec(defineAgain)

	db.Exec(`BEGIN; SET LOCAL check_function_bodies = off;
		CREATE FUNCTION _pgdyno.planted() RETURNS int LANGUAGE sql AS 'SELECT nope FROM _pgdyno.trial'; COMMIT`)
	db.Refuses(defineAgain, `column "nope" does not exist`)
}

// Debian has plpgsql_check for its own PostgreSQL, which is 15.
func TestPLpgSQLBodies(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, 15).Store(t)
	db.Extension("plpgsql_check")
	const check = `
		SELECT p.oid::regproc, c.lineno, c.message
		FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang AND l.lanname = 'plpgsql',
		     plpgsql_check_function_tb(p.oid, fatal_errors => false, extra_warnings => false) c
		WHERE p.pronamespace IN ('pgdyno'::regnamespace, '_pgdyno'::regnamespace)
		  -- It would have a cast on every literal that a variable starts with.
		  AND (c.level, c.sqlstate) <> ('warning', '42804')`
	db.Expect("", check)

	db.Exec(`CREATE FUNCTION _pgdyno.planted() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT nope FROM _pgdyno.trial); END'`)
	pgtest.Contains(t, db.Text(check), `column "nope" does not exist`)
}

func TestEverythingPublicHasAComment(t *testing.T) {
	t.Parallel()
	pgtest.Store(t).Expect("", `
		SELECT proname FROM pg_proc WHERE pronamespace = 'pgdyno'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
		UNION ALL SELECT relname FROM pg_class WHERE relnamespace = 'pgdyno'::regnamespace AND obj_description(oid, 'pg_class') IS NULL
		UNION ALL SELECT relname || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		          WHERE relnamespace = 'pgdyno'::regnamespace AND col_description(c.oid, attnum) IS NULL`)
}

func TestOnlyTheOwnerAndMembersChangeTheStore(t *testing.T) {
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	owner, member, reader, stranger := admin.NewRole("CREATE"), admin.NewRole(""), admin.NewRole(""), admin.NewRole("")
	owner.Install()
	admin.Exec("GRANT " + owner.User + " TO " + member.User)
	owner.Exec("GRANT USAGE ON SCHEMA pgdyno TO " + reader.User + "; GRANT SELECT ON ALL TABLES IN SCHEMA pgdyno TO " + reader.User)

	member.Exec(`SELECT pgdyno.sweep(name => 's', rows => 100, rounds => 1), pgdyno.sweep(rows => 9000, sample => '5%'); SELECT pgdyno.add_target('t', 'host=/nowhere')`)
	simulate(owner, "s", "{1}", 0)
	member.Exec(`SELECT pgdyno.sweep(rows => 100, queries => '{TABLE your_table}')`)
	figures(owner, `('btree (id)', 900, 1, '{10}')`)
	owner.Exec(`INSERT INTO _pgdyno.real_build (subject, pid, started_at, waited_seconds, is_comparable) VALUES ('i', 1, now(), 0, true)`)
	for _, view := range strings.Fields(admin.Text(`SELECT viewname FROM pg_views WHERE schemaname = 'pgdyno'`)) {
		reader.Expect("t", "SELECT count(v::text) > 0 FROM pgdyno."+view+" v")
		stranger.Refuses("TABLE pgdyno."+view, "permission denied")
	}
	reader.Expect("2", `SELECT count(reason) FROM pgdyno.recommend('s')`)
	reader.Expect("t", `SELECT count(*) > 0 FROM pgdyno.runbook('s'), pgdyno.totals('s'), pgdyno.script('s')`)
	reader.Expect("t|t", `SELECT (SELECT count(seconds) > 0 FROM pgdyno.forecast('s', pgdyno.read_count('5M'))), (SELECT count(ratio) > 0 FROM pgdyno.compare('s', 's'))`)
	for _, call := range []string{"sweep()", "add_target('u', 'host=x')", "remove_target('t')", "pause('s')", "resume('s')",
		"cancel('s')", "extend('s')", "drop_sweep('s')", "generate('g')"} {
		reader.Refuses("SELECT pgdyno."+call, "permission denied for function")
	}
	reader.Refuses(`TABLE _pgdyno.sweep`, "permission denied for schema")
	reader.Refuses(`TABLE _pgdyno_river.river_job`, "permission denied for schema")
}
