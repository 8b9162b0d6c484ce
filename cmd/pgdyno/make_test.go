//go:build linux

package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// A rebuild is a database with a store beside it, and the folder for its plan.
type rebuild struct {
	cli
	db, store *pgtest.DB
	folder    string
}

func newRebuild(t *testing.T, server *pgtest.Server, schema string) rebuild {
	t.Helper()
	r := rebuild{db: server.Database(t), store: server.Store(t), folder: filepath.Join(t.TempDir(), "the plan")}
	r.cli = cliOn(t, r.store)
	r.db.Exec(schema)
	return r
}

// plan makes the sweep "s", writes its folder, and returns its report.
func (r rebuild) plan(flags ...string) string {
	r.t.Helper()
	return r.run(with(flags, "run", "--name", "s", "--source", r.db.Conninfo(), "--indexes-of", "*", "--format", "make", "-o", r.folder)...)
}

// startMake gives it a process group of its own.
func (r rebuild) startMake(conninfo string, targets ...string) (*exec.Cmd, *syncBuffer) {
	r.t.Helper()
	command, output := exec.CommandContext(r.t.Context(), "make", with(targets, "-C", r.folder, "DB="+cmp.Or(conninfo, r.db.Conninfo()))...), &syncBuffer{}
	command.Env = append(os.Environ(), "PATH="+r.db.Server.Binaries.Dir+":"+os.Getenv("PATH"))
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	pgtest.Must(r.t, command.Start())
	return command, output
}

func (r rebuild) make(succeeds bool, targets ...string) string {
	r.t.Helper()
	command, output := r.startMake("", targets...)
	if err := command.Wait(); succeeds != (err == nil) {
		r.t.Fatalf("make %s ended with %v:\n%s", targets, err, output)
	}
	return output.String()
}

const (
	usersIndexes = `FROM pg_index JOIN pg_class ON oid = indexrelid WHERE oid >= 16384 AND relkind = 'i' AND relnamespace <> 'pg_toast'::regnamespace`
	noteFiles    = `DROP TABLE IF EXISTS noted; CREATE TABLE noted AS SELECT relname, relfilenode ` + usersIndexes
	rebuilt      = `SELECT string_agg(relname, ',' ORDER BY relname) ` + usersIndexes + ` AND relfilenode NOT IN (SELECT relfilenode FROM noted)`
	notRebuilt   = `SELECT string_agg(relname, ',' ORDER BY relname) ` + usersIndexes + ` AND relfilenode IN (SELECT relfilenode FROM noted)`
	sixTables    = `DO $$ BEGIN FOR n IN 1..6 LOOP
		EXECUTE format('CREATE TABLE t%1$s AS SELECT id, md5(id::text) AS name FROM generate_series(1, 300 * %1$s) id;
		                ALTER TABLE t%1$s ADD PRIMARY KEY (id); CREATE INDEX ON t%1$s (name)', n);
		END LOOP; END $$; ANALYZE;`
)

func TestMakeGoesOnAfterItWasKilled(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	r := newRebuild(t, pgtest.Start(t, pgtest.Default, nil), sixTables)
	r.db.Extension("amcheck")
	gate := pgtest.NewGate(r.db, "current_query() LIKE 'REINDEX%'")
	r.db.Exec(`CREATE INDEX gated ON t1 (public.gate(id))`)
	r.plan("--concurrently", "--jobs", "2")
	r.db.Exec(noteFiles)
	const atGate = `FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE 'REINDEX%'`

	// The build of the first is ended with its client, and that of the second outlives it.
	for _, endsBuild := range []bool{true, false} {
		first, _ := r.startMake("")
		r.db.Await("1", `SELECT count(*) `+atGate)
		pgtest.Contains(t, r.make(false), "make is running here already")
		pgtest.Must(t, syscall.Kill(-first.Process.Pid, syscall.SIGKILL))
		_ = first.Wait() // it was killed
		if endsBuild {
			r.db.Exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'pgdyno build'`)
			r.db.Expect("t", `SELECT count(*) > 0 `+usersIndexes+` AND NOT indisvalid`)
		}
	}
	last, output := r.startMake("")
	pgtest.Await(t, "make to wait", func() bool { return strings.Contains(output.String(), "Waiting for the builds of an earlier make") })
	gate.Open()
	if err := last.Wait(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	pgtest.Contains(t, output.String(), "[13/13] 0:00:", "(planned 0:00:", "All indexes of the plan are built: 13.")
	r.db.Expect("", notRebuilt)
	r.db.Expect("13|t", `SELECT count(bt_index_parent_check(oid, true)::text), bool_and(indisvalid) `+usersIndexes)

	r.db.Exec(noteFiles)
	r.make(true)
	r.db.Expect("", rebuilt)
}

func TestMakeNamesAFailureAndThenDoesOnlyWhatIsLeft(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), sixTables+`
		CREATE TABLE fault AS SELECT false AS is_on;
		CREATE FUNCTION fragile(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN IF (SELECT is_on FROM public.fault) THEN RAISE 'it broke'; END IF; RETURN id; END $$;
		CREATE INDEX fragile ON t1 (fragile(id))`)
	r.plan("--jobs", "1")
	r.db.Exec(`UPDATE fault SET is_on = true;` + noteFiles)
	pgtest.Contains(t, r.make(false), "Not built: 1 of 13.\n  public.fragile, in indexes/public_fragile-", "ERROR:  P0001: it broke")
	r.db.Expect("fragile", notRebuilt)

	// Another number of jobs keeps what is done.
	r.run("report", "s", "--jobs", "4", "--format", "make", "-o", r.folder)
	r.db.Exec(`UPDATE fault SET is_on = false;` + noteFiles)
	pgtest.Contains(t, r.make(true), "Done before: 12.")
	r.db.Expect("fragile", rebuilt)

	// Another sweep does not.
	r.run("drop", "s")
	r.plan("--jobs", "4")
	r.db.Exec(noteFiles)
	r.make(true)
	r.db.Expect("", notRebuilt)
}

func TestWhatMakeDidOnACloneDoesNotCount(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), sixTables+noteFiles)
	r.plan()
	clone := pgtest.Start(t, pgtest.Default, nil).Database(t)
	clone.Exec(sixTables)
	tryOnClone := func() {
		trial, output := r.startMake(clone.Conninfo())
		if err := trial.Wait(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	tryOnClone()
	r.make(true)
	r.db.Expect("", notRebuilt)

	r.db.Exec(noteFiles)
	tryOnClone()
	r.make(true)
	r.db.Expect("", rebuilt)
}

func TestMakeTriesAgainAfterALockTimeout(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), `CREATE TABLE t (id int PRIMARY KEY);`+noteFiles)
	r.plan()
	application := r.db.As("postgres")
	application.Exec(`BEGIN; INSERT INTO t VALUES (1)`)
	command, output := r.startMake("")
	pgtest.Await(t, "a second try", func() bool { return strings.Contains(output.String(), "Once more") })
	application.Exec(`COMMIT`)
	pgtest.Must(t, command.Wait())
	r.db.Expect("", notRebuilt)
}

func TestOddNamesAndPasswordsStayTextInAPlan(t *testing.T) {
	t.Parallel()
	const password = `a$(shell touch hit)b $x#\;"y`
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), `
		CREATE SCHEMA "it's $HOME"; CREATE TABLE "it's $HOME"."a ""b""" (id int); CREATE TABLE plain (id int);
		CREATE INDEX "$(shell touch hit)" ON "it's $HOME"."a ""b""" (id);
		CREATE INDEX U&"line\000a\005c! touch hit" ON plain (id);
		CREATE INDEX "`+"`touch hit`"+` :DBNAME %s ż" ON plain (id);
		CREATE INDEX "Same" ON plain (id); CREATE INDEX same ON plain (id); CREATE INDEX same ON "it's $HOME"."a ""b""" (id);`+noteFiles)
	conninfo := r.db.Conninfo() + " password='" + strings.ReplaceAll(password, `\`, `\\`) + "'"
	r.run("run", "--source", conninfo, "--indexes-of", "*", "--concurrently", "--format", "make", "-o", r.folder)
	command, output := r.startMake(conninfo)
	if err := command.Wait(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	pgtest.Contains(t, output.String(), `"it's $HOME"."$(shell touch hit)"`, "`touch hit` :DBNAME %s ż", "built: 6.")
	r.db.Expect("", notRebuilt)
	if _, err := os.Stat(filepath.Join(r.folder, "hit")); err == nil {
		t.Error("a name or the password was run")
	}
	if found, _ := exec.CommandContext(t.Context(), "grep", "-rlF", "b $x", r.folder).Output(); len(found) > 0 {
		t.Errorf("the password is in %s", found)
	}
}

func TestVersionsAreRefreshedOnlyWhenAllIsRebuilt(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, 18), `
		CREATE COLLATION "Polish" (provider = icu, locale = 'pl');
		CREATE TABLE words (id int PRIMARY KEY, word text COLLATE "Polish" UNIQUE);
		UPDATE pg_collation SET collversion = '1.0' WHERE collname = 'Polish';`+noteFiles)
	const mismatch = `SELECT collversion <> pg_collation_actual_version(oid) FROM pg_collation WHERE collname = 'Polish'`
	pgtest.Contains(t, r.plan("--which", "collated"), "MISMATCH for 1 index", "words_word_key", "make -C plan refresh")
	pgtest.Contains(t, r.make(false, "refresh"), "not rebuilt yet: 1")
	pgtest.Contains(t, r.make(true), "make refresh")
	r.db.Expect("words_word_key", rebuilt)
	r.db.Expect("t", mismatch)
	r.make(true, "refresh")
	r.db.Expect("f", mismatch)
}

func TestARefreshIsOfTheDatabaseThatWasRebuilt(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t, 18)
	r := newRebuild(t, server, "")
	const options = "LOCALE_PROVIDER icu ICU_LOCALE 'de' COLLATION_VERSION '1.0'"
	r.db = server.DatabaseWith(t, options)
	clone, notUpgraded := server.DatabaseWith(t, options), server.Database(t)
	for _, db := range []*pgtest.DB{r.db, clone, notUpgraded} {
		db.Exec(`CREATE TABLE words (word text PRIMARY KEY)`)
	}
	r.plan("--which", "collated")
	for _, target := range []string{"all", "refresh"} {
		command, output := r.startMake(clone.Conninfo(), target)
		if err := command.Wait(); err != nil || strings.Contains(output.String(), "WARNING") {
			t.Errorf("make %s: %v, %s", target, err, output)
		}
		command, output = r.startMake(notUpgraded.Conninfo(), target)
		if command.Wait() == nil || !strings.Contains(output.String(), "does not have version") {
			t.Errorf("make %s on another version: %s", target, output)
		}
	}
	const isOld = `SELECT datcollversion = '1.0' FROM pg_database WHERE datname = current_database()`
	r.db.Expect("t", isOld)
	clone.Expect("f", isOld)
}

func TestThePlanOfOneTableRuns(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), `
		CREATE TABLE log (id int PRIMARY KEY, note text) PARTITION BY HASH (id); CREATE INDEX ON log (note);
		CREATE TABLE log_0 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE log_1 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO log SELECT id, id FROM generate_series(1, 500) id;`+noteFiles)
	report := r.run("run", "--target", r.db.Conninfo(), "--indexes-of", "log", "--rounds", "1", "--jobs", "2", "--format", "make", "-o", r.folder)
	pgtest.Contains(t, report, "2 indexes on 1 table, with 2 jobs")
	r.make(true)
	r.db.Expect("", notRebuilt)
}

func TestThePrintedRestoreRuns(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), sixTables+`DO $$ BEGIN FOR n IN 1..100 LOOP CREATE INDEX ON t1 (id); END LOOP; END $$`)
	report := r.plan()
	if lines := strings.Count(report, "\n"); lines > 30 {
		t.Errorf("the report has %d lines:\n%s", lines, report)
	}
	restored := r.db.Server.Database(t)
	command := exec.CommandContext(t.Context(), "sh", "-ec",
		`pg_dump --format=custom --file="$DUMP" "$OLD_URL"`+"\n"+regexp.MustCompile(`PGOPTIONS=.*\n.*`).FindString(report))
	command.Env = append(os.Environ(), "PATH="+r.db.Server.Binaries.Dir+":"+os.Getenv("PATH"),
		"DUMP="+filepath.Join(t.TempDir(), "dump"), "OLD_URL="+r.db.Conninfo(), "NEW_URL="+restored.Conninfo())
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	restored.Expect("112", `SELECT count(*) `+usersIndexes)
}

func TestWhatCannotBeScheduledIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), sixTables)
	all := []string{"run", "--source", r.db.Conninfo(), "--indexes-of", "*"}
	taken := filepath.Dir(writeFile(t, "Makefile", "all:\n"))
	for words, flags := range map[string][]string{
		"Name it, as with -o plan": append(all, "--format", "make"),
		"jobs":                     append(all, "--jobs", "0"),
		"which is not a size":      append(all, "--memory-limit", "much"),
		"out of range":             append(all, "--memory-limit", "8"),
		"the format sql has none":  append(all, "--jobs", "2", "--format", "sql"),
		"there is no which":        append(all, "--which", "broken"),
		"its rows are generated":   {"run", "--jobs", "2"},
		"there is no schema sales": {"run", "--source", r.db.Conninfo(), "--indexes-of", "sales.*"},
	} {
		pgtest.Contains(t, r.exits(2, flags...).stderr.String(), words)
	}
	pgtest.Contains(t, r.exits(1, append(all, "--format", "make", "-o", taken)...).stderr.String(), "has other files")
	r.store.Expect("0", `SELECT count(*) FROM pgdyno.sweeps`)
}

func TestAPlanThatLacksAnIndexDoesNotSucceed(t *testing.T) {
	t.Parallel()
	r := newRebuild(t, pgtest.Shared(t, pgtest.Default), `
		CREATE TABLE t (id int PRIMARY KEY, n int, CONSTRAINT apart EXCLUDE (n WITH =)); INSERT INTO t VALUES (1, 1);`+noteFiles)
	r.run("run", "--name", "s", "--source", r.db.Conninfo(), "--indexes-of", "t", "--concurrently", "--rounds", "1", "--format", "make", "-o", r.folder)
	pgtest.Contains(t, r.make(false), "the sweep has no script for apart")
	r.db.Expect("t_pkey", rebuilt)

	psql := exec.CommandContext(t.Context(), r.db.Server.Binaries.Program("psql"), "--no-psqlrc", r.db.Conninfo())
	psql.Stdin = strings.NewReader(r.run("report", "s", "--format", "sql"))
	output, err := psql.CombinedOutput()
	if pgtest.Contains(t, string(output), "the sweep has no script for apart"); err == nil {
		t.Error("the script succeeded")
	}

	// No runner has listed the indexes of this one.
	r.store.Exec(`SELECT pgdyno.add_target('shop', $1)`, r.db.Conninfo())
	r.store.Exec(`SELECT pgdyno.sweep(name => 'queued', target => 'shop', indexes_of => '*')`)
	r.run("report", "queued", "--format", "make", "-o", r.folder)
	pgtest.Contains(t, r.make(false), "the sweep has no script for any index")
}
