package main

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestNoPasswordInAMigrationIsKept(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	const secret, build = "hunter-marker", "\nCREATE INDEX ON t (note);"
	source, reader := markedSource(t)
	c := localCLI(t)
	arguments := func(flag, sql string) []string {
		sql = strings.ReplaceAll(sql, "SECRET", secret)
		if flag == "--ddl-file" {
			sql = writeFile(t, "m.sql", sql)
		}
		return []string{"run", "--source", reader.Conninfo(), "--rounds", "1", "--vary", "work_mem=4MB", flag, sql}
	}
	for _, sql := range []string{
		"\\set pw SECRET\nALTER ROLE app PASSWORD :'pw';",
		"\\set admin_password 'SECRET'",
		"\\set x SECRET\nCREATE USER app WITH ENCRYPTED PASSWORD :'x';",
		"DO $$ BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', 'app', 'SECRET'); END $$;",
		"SELECT 'CREATE ROLE app LOGIN PASSWORD ' || quote_literal('SECRET') \\gexec",
		"ALTER SYSTEM SET primary_conninfo = 'host=db password=SECRET';",
		"CREATE SUBSCRIPTION s CONNECTION 'postgresql://db/shop?password=SECRET' PUBLICATION p;",
		"CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'app', password 'SECRET');",
		"COMMENT ON TABLE t IS 'from postgres://app:SECRET@db/shop';",
		"\\! PGPASSWORD=SECRET psql",
		"UPDATE users SET password = 'SECRET';",
		"INSERT INTO users (name, hash) VALUES ('admin', crypt('SECRET', gen_salt('bf')));",
		"INSERT INTO users (name, password) VALUES ('admin', 'SECRET');",
		"CREATE /* for the app */ ROLE app PASSWORD 'SECRET';",
		"INSERT INTO users (name, password) SELECT 'admin', 'SECRET' WHERE NOT EXISTS (TABLE users);",
		"UPDATE users SET user_password = 'SECRET';",
		"INSERT INTO users (name, password_hash) VALUES ('admin', md5('SECRET'));",
		"INSERT INTO settings (key, value) VALUES ('smtp_password', 'SECRET');",
		"DO $$ DECLARE pw text := 'SECRET'; BEGIN PERFORM make_login(pw); END $$;",
		"DO $$ BEGIN\n-- the password is SECRET\nNULL; END $$;",
		"CREATE FUNCTION f() RETURNS int LANGUAGE sql AS $$ /* pwd: SECRET */ SELECT 1 $$;",
		"SELECT vault.create_secret('SECRET', 'mail');",
		"COPY t FROM PROGRAM 'curl -u app:SECRET files/t.csv';",
		"SET app.jwt_secret = 'SECRET';",
	} {
		stderr := c.exits(exitUsage, arguments("--ddl-file", sql+build)...).stderr.String()
		pgtest.Contains(t, stderr, "m.sql, line ", "never stores")
		expectNone(t, "the refusal", stderr, secret)
	}
	query := append(arguments("--query", "SELECT FROM t WHERE password = 'SECRET'"), "--ddl", build)
	pgtest.Contains(t, c.exits(exitUsage, query...).stderr.String(), "never stores")

	const comments = "-- psql postgres://app:SECRET@db/shop\nCREATE INDEX /* the password is\nSECRET */ ON t (note) -- PGPASSWORD=SECRET\n;"
	c.run(append(arguments("--ddl", comments), "--name", "index")...)
	c.run(append(arguments("--ddl-file", comments+`
		ALTER TABLE t ADD password text, ADD token text DEFAULT ''; COMMENT ON COLUMN t.password IS 'The user''s password';
		ALTER ROLE app PASSWORD NULL; CREATE ROLE other PASSWORD '${pw}'; UPDATE t SET password = NULL WHERE password = '';
		INSERT INTO t (note, password) SELECT 'copy', password FROM t WHERE note = 'old'; CREATE TYPE login AS ENUM ('password', 'key');`), "--name", "file")...)
	expectNoFileWith(t, c.privateServer().Dir, secret)
	c.expectNoTrace("index", secret)
	c.expectNoTrace("file", secret)

	// Nothing names this one as a password, so the store has it until its sweep is dropped.
	c.run(append(arguments("--ddl-file", "INSERT INTO t (note) VALUES ('SECRET');"), "--name", "unnamed")...)
	c.run("drop", "unnamed")
	expectNoFileWith(t, c.privateServer().Dir, secret)
	c.run("run", "--name", "far", "--target", source.Conninfo(), "--ddl-file", writeFile(t, "m.sql", "INSERT INTO t (note) VALUES ('"+secret+"');"))
	c.run("drop", "far")
	expectNoFileWith(t, c.privateServer().Dir, secret)
}
