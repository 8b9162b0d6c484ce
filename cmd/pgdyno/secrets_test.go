package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/localserver"
	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// privateServer is that of a localCLI.
func (c cli) privateServer() *localserver.Server {
	const variable = "PGDYNO_DIR="
	place := slices.IndexFunc(c.env, func(set string) bool { return strings.HasPrefix(set, variable) })
	return &localserver.Server{Dir: strings.TrimPrefix(c.env[place], variable)}
}

func (c cli) withEnv(variables ...string) cli {
	c.env = slices.Concat(c.env, variables)
	return c
}

func expectNone(t testing.TB, where, text string, secrets ...string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(line, secret) }) {
			t.Errorf("%s has a secret: %.300s", where, line)
		}
	}
}

func expectNoFileWith(t testing.TB, folder string, secrets ...string) {
	t.Helper()
	if files := pgtest.FilesWith(t, folder, secrets...); files != nil {
		t.Errorf("these files in %s have a secret: %q", folder, files)
	}
}

// expectNoTrace looks for secrets in a sweep's reports of every format, its plan for make and the store. Then it drops
// the sweep, and looks in the private server's folder. c is a localCLI.
func (c cli) expectNoTrace(sweep string, secrets ...string) {
	c.t.Helper()
	reports := c.t.TempDir()
	for _, format := range formats {
		// Not every sweep has every format, and a refusal could quote a secret too.
		report := c.start("report", sweep, "--details", "--format", format, "-o", filepath.Join(reports, format))
		if status := report.wait(); status != 0 && format != "sql" && format != "make" {
			c.t.Errorf("the %s report ended with %d: %s", format, status, &report.stderr)
		}
		expectNone(c.t, "the output of the "+format+" report", report.stdout.String()+report.stderr.String(), secrets...)
	}
	expectNoFileWith(c.t, reports, secrets...)
	// In the server's files a long value is compressed.
	expectNone(c.t, "the store", c.run("psql", "-XAtc", `
		SELECT query_to_xml('TABLE ' || oid::regclass, true, false, '') FROM pg_class
		WHERE relkind = 'r' AND relnamespace::regnamespace::text LIKE '\_pgdyno%'`), secrets...)
	c.run("drop", sweep)
	expectNoFileWith(c.t, c.privateServer().Dir, secrets...)
}

const rowMarker, passwordMarker = "marked-row", "marked-password"

// markedSource has a table whose values all hold rowMarker, and a reader with passwordMarker.
func markedSource(t *testing.T) (source, reader *pgtest.DB) {
	source = pgtest.Shared(t, pgtest.Default).Database(t)
	reader = source.NewRole("")
	source.Exec(fmt.Sprintf(`
		CREATE TABLE t AS SELECT '%s-' || n %% 50 AS note FROM generate_series(1, 2000) n; CREATE INDEX by_note ON t (note);
		GRANT SELECT ON t TO %s; ALTER ROLE %[2]s PASSWORD '%s'`, rowMarker, reader.User, passwordMarker))
	return source, reader
}

func TestNoRowOrPasswordOutlivesItsSweep(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	source, reader := markedSource(t)
	keywords := fmt.Sprintf("host=127.0.0.1 port=%d dbname=%s user=%s", source.Server.Port(), source.Name, reader.User)
	url := fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s", reader.User, passwordMarker, source.Server.Port(), source.Name)
	passwords, services := filepath.Join(t.TempDir(), "passwords"), filepath.Join(t.TempDir(), "services")
	pgtest.Must(t, os.WriteFile(passwords, []byte("*:*:*:*:"+passwordMarker+"\n"), 0o600))
	pgtest.Must(t, os.WriteFile(services, []byte("[shop]\n"+strings.ReplaceAll(keywords+" password="+passwordMarker, " ", "\n")), 0o600))

	c := localCLI(t)
	for _, sweep := range []struct {
		name, variable, source, flag, value string
		status                              int
	}{
		{"variable", "PGPASSWORD=" + passwordMarker, keywords, "--indexes-of", "public.*", 0},
		{"url", "", url, "--ddl", "CREATE UNIQUE INDEX ON t (note)", exitFailed},
		{"keywords", "", keywords + " password=" + passwordMarker, "--ddl", "CREATE INDEX ON t ((note::int))", exitFailed},
		{"file", "PGPASSFILE=" + passwords, keywords, "--index", "by_note", 0},
		{"service", "PGSERVICEFILE=" + services, "service=shop", "--index", "by_note", 0},
	} {
		run := c.withEnv(sweep.variable).exits(sweep.status, "run", "--name", sweep.name, "--source", sweep.source,
			sweep.flag, sweep.value, "--rounds", "1", "--vary", "work_mem=4MB", "--details")
		expectNone(t, "the run of "+sweep.name, run.stdout.String()+run.stderr.String(), rowMarker, passwordMarker)
	}
	server := c.privateServer()
	pgtest.Contains(t, strings.Join(pgtest.FilesWith(t, server.Dir, rowMarker), " "), "server.log", "pg_wal")
	expectNoFileWith(t, server.Dir, passwordMarker)
	c.expectNoTrace("variable", rowMarker, passwordMarker)
	c.expectNoTrace("keywords", rowMarker, passwordMarker)

	// A crash leaves the file of a table that was being made.
	c.exits(2, "psql", "-Xc", `BEGIN; CREATE TABLE lost AS SELECT 'marked' || '-row'; CHECKPOINT;
		DO $$ BEGIN EXECUTE format('COPY lost TO PROGRAM ''kill -9 %s''', pg_backend_pid()); END $$`)
	c.run("status")
	pgtest.Contains(t, strings.Join(pgtest.FilesWith(t, server.Dir, rowMarker), " "), "base")
	c.run("stop")
	expectNoFileWith(t, server.Dir, rowMarker, passwordMarker)
	pgtest.Contains(t, c.run("report", "file"), "by_note")
}
