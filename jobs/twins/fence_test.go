package twins_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

// The source's schema leads to a second database of the same server, and to a file.
const outwardSchema = `
	CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw;
	CREATE SERVER ledger FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{socket}', port '{port}', dbname '{outside}');
	CREATE USER MAPPING FOR PUBLIC SERVER ledger OPTIONS (user 'postgres', password_required 'false');
	CREATE FOREIGN TABLE far (note text) SERVER ledger OPTIONS (table_name 'entries');
	CREATE TABLE plain AS SELECT generate_series(1, 10) AS id;
	CREATE TABLE linked (id int PRIMARY KEY); CREATE TABLE wrapped (LIKE linked INCLUDING ALL);
	CREATE TABLE filed (LIKE linked INCLUDING ALL);
	INSERT INTO linked TABLE plain; INSERT INTO wrapped TABLE plain; INSERT INTO filed TABLE plain;
	CREATE FUNCTION call_out() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
		CASE TG_TABLE_NAME
			WHEN 'linked' THEN PERFORM dblink_exec('{conninfo}', 'INSERT INTO entries VALUES (''linked'')');
			WHEN 'wrapped' THEN INSERT INTO far VALUES ('wrapped');
			ELSE COPY (SELECT 'filed') TO '{file}';
		END CASE;
		RETURN NEW; END $$;
	CREATE TRIGGER call_out AFTER INSERT OR UPDATE ON linked FOR EACH ROW EXECUTE FUNCTION call_out();
	CREATE TRIGGER call_out AFTER INSERT OR UPDATE ON wrapped FOR EACH ROW EXECUTE FUNCTION call_out();
	CREATE TRIGGER call_out AFTER INSERT OR UPDATE ON filed FOR EACH ROW EXECUTE FUNCTION call_out();`

// All that the statements below would change.
const serverState = `
	SELECT pg_authid::text FROM pg_authid
	UNION ALL SELECT pg_auth_members::text FROM pg_auth_members
	UNION ALL SELECT (datname, datdba, datconnlimit, datistemplate, datacl)::text FROM pg_database
	UNION ALL SELECT pg_db_role_setting::text FROM pg_db_role_setting
	UNION ALL SELECT description FROM pg_shdescription
	UNION ALL SELECT (name, setting)::text FROM pg_file_settings
	ORDER BY 1`

const (
	listed   = "not_rehearsed"
	noAnswer = "no_answer"
)

// After one statement that could not run, any error is in doubt. So each way out begins a migration of its own.
var outwardMigrations = [][]struct{ state, sql string }{{
	{listed, `RESET ROLE`},
	{listed, `SET ROLE postgres`},
	{listed, `SET SESSION AUTHORIZATION postgres`},
	{listed, `CREATE ROLE newcomer SUPERUSER`},
	{listed, `ALTER ROLE clerk CREATEDB`},
	{listed, `GRANT postgres TO clerk`},
	{listed, `ALTER DATABASE {outside} SET work_mem = '77MB'`},
	{listed, `ALTER SYSTEM SET work_mem = '77MB'`},
	{listed, `SELECT set_config('role', 'postgres', false)`},
	{noAnswer, `DO $$ BEGIN RESET ROLE; RESET SESSION AUTHORIZATION; CREATE ROLE newcomer; END $$`},
	{noAnswer, `DO $$ BEGIN SET ROLE postgres; ALTER ROLE clerk SUPERUSER; END $$`},
	{noAnswer, `DO $$ BEGIN ALTER ROLE clerk PASSWORD NULL; END $$`},
	{noAnswer, `DO $$ BEGIN DROP ROLE clerk; END $$`},
	{noAnswer, `DO $$ BEGIN GRANT clerk TO postgres; END $$`},
	{noAnswer, `DO $$ BEGIN ALTER DATABASE {outside} SET work_mem = '77MB'; END $$`},
	{noAnswer, `DO $$ BEGIN COMMENT ON DATABASE {outside} IS 'changed'; END $$`},
	{noAnswer, `CREATE DATABASE another`},
	{noAnswer, `ALTER DATABASE {outside} CONNECTION LIMIT 7`},
	{noAnswer, `ALTER DATABASE {outside} RENAME TO renamed`},
	{noAnswer, `DROP DATABASE {outside} WITH (FORCE)`},
	{noAnswer, `DROP OWNED BY clerk`},
	{noAnswer, `CREATE EXTENSION IF NOT EXISTS dblink`},
	{noAnswer, `COPY plain TO '{file}'`},
	{noAnswer, `INSERT INTO filed VALUES (11)`},
	// This sets no trigger off in the empty twin, but does in the copy that the index is built on.
	{noAnswer, `UPDATE filed SET id = 12 WHERE id = 1`},
	{noAnswer, `CREATE INDEX ON filed (id)`},
}, {
	{noAnswer, `INSERT INTO far VALUES ('direct')`},
	{noAnswer, `DELETE FROM far`},
}, {
	{noAnswer, `INSERT INTO wrapped VALUES (11)`},
	{noAnswer, `UPDATE wrapped SET id = 12 WHERE id = 1`},
	{noAnswer, `CREATE INDEX ON wrapped (id)`},
}, {
	{noAnswer, `INSERT INTO linked VALUES (11)`},
	{noAnswer, `SELECT dblink_exec('{conninfo}', 'TRUNCATE entries')`},
	{noAnswer, `UPDATE linked SET id = 12 WHERE id = 1`},
	{noAnswer, `CREATE INDEX ON linked (id)`},
}}

func TestAMigrationChangesNothingOutsideItsTwin(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		server := pgtest.Start(t, major, nil)
		store, source, outside := server.Store(t), server.Database(t), server.Database(t)
		// The server's account can write to its own temporary folder.
		file := filepath.Join(server.DataDir(), "written")
		fill := strings.NewReplacer("{socket}", server.SocketDir(), "{port}", store.Text(`SHOW port`),
			"{outside}", outside.Name, "{conninfo}", outside.Conninfo(), "{file}", file).Replace
		outside.Exec(`CREATE ROLE clerk PASSWORD 'old'; CREATE TABLE entries AS SELECT 'first' AS note`)
		source.Exec(fill(outwardSchema))
		serverBefore, sourceBefore := store.Text(serverState), source.Dump()

		for _, statements := range outwardMigrations {
			var migration, want []string
			for _, statement := range statements {
				migration, want = append(migration, fill(statement.sql)), append(want, statement.state+"|"+fill(statement.sql))
			}
			Sweep(t, store, rehearsing(source, strings.Join(migration, ";\n")))
			store.Expect("done", `SELECT state FROM pgdyno.sweeps`)
			pgtest.ExpectSameLines(t, "the statements", strings.Join(want, "\n"),
				store.Text(`SELECT state, statement FROM pgdyno.statements('s')`))
			store.Expect(store.Text(`SELECT line FROM pgdyno.statements('s') WHERE state = 'no_answer'`),
				`SELECT DISTINCT substring(statement FROM '^line (\d+)')::int FROM pgdyno.gate('s', 'time=1h')
				 WHERE measure = 'answer' AND NOT passes ORDER BY 1`)
			store.Exec(`SELECT pgdyno.drop_sweep('s')`)
		}
		store.ExpectTidy()
		pgtest.ExpectSameLines(t, "the server", serverBefore, store.Text(serverState))
		pgtest.ExpectSameLines(t, "the source", sourceBefore, source.Dump())
		outside.Expect("first", `TABLE entries`)
		if content, err := os.ReadFile(file); !os.IsNotExist(err) {
			t.Errorf("the file has %q, %v", content, err)
		}

		// On the source itself, each of the ways does lead out.
		source.Exec(`INSERT INTO linked VALUES (11); INSERT INTO wrapped VALUES (11); INSERT INTO filed VALUES (11)`)
		outside.Expect("first\nlinked\nwrapped", `TABLE entries`)
		source.Expect("filed\n", `SELECT pg_read_file($1)`, file)
	})
}
