package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// growToast brings the table docs to that size with empty TOAST pages, as a vacuumed table may have. The file is sparse.
func growToast(t *testing.T, db *pgtest.DB, bytes int64) {
	t.Helper()
	heap, err := strconv.ParseInt(db.Text(`SELECT pg_relation_size('docs')`), 10, 64)
	pgtest.Must(t, err)
	file := db.Text(`SELECT pg_relation_filepath(reltoastrelid) FROM pg_class WHERE oid = 'docs'::regclass`)
	pgtest.Must(t, os.Truncate(filepath.Join(db.Text(`SHOW data_directory`), file), bytes-heap))
}

func TestATableOverAGigabyteIsSampledUnlessAllRowsAreAskedFor(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	db.Exec(`CREATE TABLE docs (id int, body text) WITH (autovacuum_enabled = off);
		INSERT INTO docs SELECT id, 'x' FROM generate_series(1, 40000) id;
		CREATE INDEX by_id ON docs (id); CREATE INDEX by_body ON docs (lower(body)); ANALYZE docs`)
	const ddl = `ddl => 'CREATE INDEX ON docs (id DESC)'`
	planned := func(want, arguments string) {
		t.Helper()
		db.Exec(`BEGIN; SELECT pgdyno.sweep(` + arguments + `)`)
		db.Expect(want, `SELECT sample, arguments->>'sample', EXISTS (TABLE pgdyno.samples) FROM pgdyno.sweeps`)
		db.Exec(`ROLLBACK`)
	}
	growToast(t, db, 1<<30-1<<20)
	planned("||f", ddl)
	planned("||f", ddl+`, confirm => true`)

	growToast(t, db, 1<<30+1<<20)
	for _, arguments := range []string{ddl, ddl + `, confirm => true`, `index => 'by_id'`, `indexes_of => 'docs'`, `indexes_of => 'public.*'`} {
		planned("auto|auto|t", arguments)
	}
	planned("100%|100%|f", ddl+`, sample => '100%'`)
	planned("||f", ddl+`, budget => '1 day'`)
	planned("||f", `preset => 'classic'`)

	const note = "--sample auto is the default for a table over 1GB; --sample 100% builds on all rows"
	onOneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	run := []string{"run", "--name", "s", "--index", "by_id", "--rounds", "1", "--vary", "maintenance_work_mem=4MB"}
	pgtest.Contains(t, onOneLine(c.run(append(run, "--dry-run")...)), note)
	pgtest.Contains(t, onOneLine(c.run("run", "--dry-run", "--ddl", "ALTER TABLE docs ADD n int; CREATE INDEX ON docs (id DESC)")), note)
	ran := c.exits(0, run...)
	pgtest.Contains(t, onOneLine(ran.stderr.String()), note)
	pgtest.Contains(t, ran.stdout.String(), "as forecast from samples")
	pgtest.Contains(t, onOneLine(c.run("report", "s", "--details")), note)
	pgtest.Contains(t, c.run("report", "s", "--format", "toml"), `sample = "auto"`)
	c.run("extend", "s", "--rounds", "1")
	db.Expect("done|auto|0", `SELECT state, sample, (SELECT count(*) FROM pgdyno.results WHERE share = 1) FROM pgdyno.sweeps`)

	// The budget allowed all rows, and extend lifts it.
	c.run("drop", "s")
	c.run(append(run, "--budget", "24h")...)
	db.Exec(`SELECT pgdyno.extend('s', 1)`)
	db.Expect("|100%", `SELECT budget, arguments->>'sample' FROM pgdyno.sweeps`)
}
