package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const crateMigration = "ALTER TABLE crate ADD größe int;\nCREATE INDEX by_size ON crate (größe);\n-- pgdyno: ignore\nUPDATE crate SET id = id + 1;\n"

func crateStore(t *testing.T) (*pgtest.DB, cli) {
	t.Helper()
	db := pgtest.Store(t)
	db.Exec(`CREATE TABLE crate AS SELECT generate_series(1, 2000) AS id`)
	return db, cliOn(t, db)
}

func TestTheGateEndsWithStatus3(t *testing.T) {
	t.Parallel()
	db, c := crateStore(t)
	file := writeFile(t, "V1__size.sql", crateMigration)
	pgtest.Contains(t, c.exits(exitUsage, "run", "--ddl-file", file, "--fail-over", "time=10").stderr.String(), "no unit")
	db.Expect("0", `SELECT count(*) FROM pgdyno.sweeps`)

	rewrite := c.exits(exitOverLimit, "run", "--ddl-file", writeFile(t, "V1__wide.sql", "ALTER TABLE crate ALTER id TYPE bigint;"), "--fail-over", "blocking=0")
	pgtest.Contains(t, rewrite.stderr.String(), "It may block public.crate for", "The largest part is line 1")

	vacuum := c.exits(exitOverLimit, "run", "--ddl-file", writeFile(t, "tidy.sql", "VACUUM crate;"), "--fail-over", "time=1h")
	pgtest.Contains(t, vacuum.stderr.String(), "There is no answer for line 1", "dead rows")
	pgtest.Contains(t, strings.Join(strings.Fields(vacuum.stdout.String()), " "),
		"NO ANSWER - Total not known not known", `put "-- pgdyno: ignore" on the line before it`)

	run := c.exits(exitOverLimit, "run", "--name", "m", "--ddl-file", file, "--rounds", "1", "--fail-over", "time=1h", "--fail-over", "blocking=0")
	pgtest.Contains(t, run.stderr.String(), "over the limit blocking=0", "line 2 (CREATE INDEX by_size")
	pgtest.Contains(t, strings.Join(strings.Fields(run.stdout.String()), " "),
		"line 4 UPDATE crate SET id = id + 1 reads and writes ignored", "did not time 1 statement", "Passes It may take", "Fails It may block",
		"Ignored The gate leaves out line 4 (UPDATE crate")
	for _, format := range []string{"markdown", "html", "json"} {
		pgtest.Contains(t, c.run("report", "m", "--fail-over", "disk=1GB", "--format", format), "within disk=1GB", "by_size ON crate")
	}
	c.exits(exitOverLimit, "report", "m", "--fail-over", "disk=1kB")
	pgtest.Contains(t, c.exits(exitOverLimit, "run", "--ddl", "DROP TABLE crates", "--dry-run", "--fail-over", "time=1h").stderr.String(), "fails at line 1")
	c.exits(exitFailed, "run", "--ddl", "DROP TABLE crates", "--dry-run")
	c.exits(exitOverLimit, "run", "--ddl", "CREATE UNIQUE INDEX ON crate ((id % 2))", "--fail-over", "time=1h")
	c.run("run", "--ddl-file", writeFile(t, "none.sql", "CREATE TABLE label (id int);"), "--fail-over", "time=0")
	pgtest.Contains(t, c.run("run", "--ddl-file", writeFile(t, "none.sql", "-- Nothing."), "--ddl-file", writeFile(t, "down.sql", "")), "it has no statement")
}

func TestMigrationFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	db, c := crateStore(t)
	read := func(content string) string {
		c.run("enqueue", "--name", "m", "--ddl-file", writeFile(t, "m.sql", content))
		defer db.Exec(`SELECT pgdyno.drop_sweep('m')`)
		return db.Text(`SELECT line, statement, blocks, subjects FROM pgdyno.statements('m')`)
	}
	windows := strings.ReplaceAll(crateMigration, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	pgtest.Must(t, err)
	want := read(crateMigration)
	for _, content := range []string{"\uFEFF" + windows, wide, strings.TrimSuffix(crateMigration, ";\n")} {
		if got := read(content); got != want {
			t.Errorf("%q reads as\n%s", content, got)
		}
	}

	file := writeFile(t, "m.sql", crateMigration)
	for want, arguments := range map[string][]string{
		"bad.sql, line 2: this is not UTF-8": {"--ddl-file", writeFile(t, "bad.sql", "\n-- gr\xf6\xdfe")},
		"larger than 1MB":                    {"--ddl-file", file, "--ddl-file", writeFile(t, "big.sql", strings.Repeat(" ", 1<<20))},
		"cannot read the migration":          {"--ddl-file", t.TempDir()},
		"none.sql is empty":                  {"--ddl-file", writeFile(t, "down.sql", "DROP TABLE crate;"), "--ddl-file", writeFile(t, "none.sql", "\n")},
		"are both given":                     {"--ddl-file", file, "--ddl", "SELECT 1"},
		"would overwrite the migration":      {"--ddl-file", file, "-o", file},
		"Put --ddl-file before":              {file},
	} {
		pgtest.Contains(t, c.exits(exitUsage, with(arguments, "run")...).stderr.String(), want)
	}
}

func TestAToolsSettingsBesideItsFileAreFollowed(t *testing.T) {
	t.Parallel()
	db, c := crateStore(t)
	db.Exec(`CREATE INDEX by_id ON crate (id)`)
	for name, beside := range map[string][2]string{
		"V1__x.sql": {"V1__x.sql.conf", "executeInTransaction=false\r\n"},
		"up.sql":    {"metadata.toml", "\uFEFFrun_in_transaction = false"},
	} {
		file := writeFile(t, name, "REINDEX INDEX CONCURRENTLY by_id;")
		pgtest.Contains(t, c.exits(exitFailed, "run", "--ddl-file", file).stderr.String(), "fails at line 1", "inside a transaction")
		pgtest.Must(t, os.WriteFile(filepath.Join(filepath.Dir(file), beside[0]), []byte(beside[1]), 0o600))
		db.Expect("{by_id}", `SELECT subjects FROM pgdyno.statements($1) WHERE state <> 'fails'`, strings.TrimSpace(c.run("enqueue", "--ddl-file", file)))
	}
}
