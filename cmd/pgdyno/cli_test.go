package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/text"
)

var small = []string{"--rows", "2k", "--rounds", "1", "--vary", "maintenance_work_mem=1MB,32MB"}

func with(arguments []string, more ...string) []string { return append(more, arguments...) }

// localCLI uses a private server in a new folder.
func localCLI(t testing.TB) cli {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgdyno-test-")
	pgtest.Must(t, err)
	c := cli{t: t, env: []string{"PGDYNO_DIR=" + dir, "PGDYNO_PG_BIN=" + pgtest.Binaries(t, pgtest.Default).Dir}}
	t.Cleanup(func() {
		c.run("stop")
		pgtest.Must(t, os.RemoveAll(dir))
	})
	return c
}

func TestTheClassicExperimentOnAPrivateServer(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	c := localCLI(t)
	c.env = append(c.env, "PGHOST=/production", "PGPORT=1", "PGDATABASE=production", "DATABASE_URL=postgres:///production")
	run := c.exits(0, "run", "--preset", "quick", "--rows", "5000", "--rounds", "2")

	report := run.stdout.String()
	if !strings.HasPrefix(report, "Recommendation\n") {
		t.Errorf("the report opens with something else:\n%s", report)
	}
	table := `(?s)%s: btree \(id\) on 5,000 generated rows.*? 1MB +0\.\d+ +█.* 32MB .* 128MB .* 512MB .* 1GB .* 2GB .* 4GB .*`
	if !regexp.MustCompile(fmt.Sprintf(table, "sorted") + fmt.Sprintf(table, "random")).MatchString(report) {
		t.Errorf("a table is missing:\n%s", report)
	}
	for line := range strings.Lines(report) {
		if text.Width(line) > 101 {
			t.Errorf("too wide: %s", line)
		}
	}
	pgtest.Contains(t, run.stderr.String(), "Making a private PostgreSQL", "Trials: 28,", "sweep-1 [28/28] done\n")
	if strings.ContainsAny(run.stderr.String(), "\r\x1b") {
		t.Error("progress in a pipe has control codes")
	}

	if got := c.run("psql", "--", "-XAtc", "SELECT current_setting('listen_addresses'), current_setting('fsync'), count(*) FROM pgdyno.results"); got != "|on|14\n" {
		t.Errorf("psql printed %q", got)
	}
	c.exits(1, "psql", "-Xc", "SELECT nonsense")
	pgtest.Contains(t, c.exits(0, "stop").stderr.String(), "Stopped")
	pgtest.Contains(t, c.exits(0, "stop").stderr.String(), "No server")
	if again := c.run("report", "sweep-1"); again != report {
		t.Errorf("after a restart the report is:\n%s", again)
	}
}

func TestFromOneSelectToResults(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	c := cliOn(t, db)
	pgtest.Contains(t, c.exits(1, "status").stderr.String(), "no pgdyno store", "pgdyno migrate")
	c.run("migrate")
	c.run("psql", "-Xc", `SELECT pgdyno.sweep(name => 'it''s', rows => 2000, rounds => 1, vary => '{"maintenance_work_mem": ["1MB", "2MB"]}')`)
	pgtest.Contains(t, c.run("status"), "it's  store   queued     0/4  no runner")
	c.run("work", "--until-idle")
	db.Expect("4", `SELECT count(*) FROM pgdyno.results WHERE sweep = 'it''s'`)
	pgtest.Contains(t, c.run("status", "it's", "--watch"), "it's [4/4] done")

	file := filepath.Join(t.TempDir(), "report.txt")
	c.run("report", "it's", "-o", file)
	saved, err := os.ReadFile(file)
	pgtest.Must(t, err)
	pgtest.Contains(t, string(saved), "Sweep it's: done")
	pgtest.Contains(t, c.run("extend", "it's", "--rounds", "2"), "trials: 12")
	c.run("drop", "it's")
	pgtest.Contains(t, c.exits(1, "report", "it's").stderr.String(), `no sweep "it's"`, "pgdyno status")
}

func TestRefusalsAreTheSameFromSQLAndTheCommandLine(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	far := pgtest.Shared(t, pgtest.Default).Database(t)
	c := cliOn(t, db)
	for arguments, flags := range map[string][]string{
		`rows => 0`: {"--rows", "0"},
		`vary => '{"maintenence_work_mem": ["1MB"]}'`: {"--vary", "maintenence_work_mem=1MB"},
		`vary => '{"maintenance_work_mem": ["1kB"]}'`: {"--vary", "maintenance_work_mem=1kB"},
		`vary => '{"shared_buffers": ["1GB"]}'`:       {"--vary", "shared_buffers=1GB"},
		`definition => 'btree (id); SELECT 1'`:        {"--definition", "btree (id); SELECT 1"},
		`definition => 'btree (nope)'`:                {"--definition", "btree (nope)"},
	} {
		_, err := db.Try("SELECT pgdyno.sweep(" + arguments + ")")
		message, advice := hint.Split(err)
		for _, target := range []string{"store", far.Conninfo()} {
			if got := c.exits(exitUsage, with(flags, "run", "--target", target)...).stderr.String(); got != "pgdyno: "+message+"\nhint: "+advice+"\n" {
				t.Errorf("%q on %s printed:\n%s\nbut SQL said: %s", flags, target, got, message)
			}
		}
	}
	for _, wrong := range [][]string{{"run", "--bogus"}, {"frobnicate"}, {"completion", "tcsh"}, {"report"}, {"run", "--vary", "1MB"}, {"run", "--budget", "soon"}, {"run", "--rounds", "9e9"},
		{"run", "--name", "caf\xe9"}, {"run", "--rows", "1", "--rows", "2"}} {
		pgtest.Contains(t, c.exits(exitUsage, wrong...).stderr.String(), "\nhint: ")
	}

	closed := fmt.Sprint("127.0.0.1:", pgtest.FreePort(t))
	for _, flag := range []string{"--target", "--db"} {
		pgtest.Contains(t, c.exits(exitFailed, "run", flag, "postgres://me@"+closed+"/x").stderr.String(), "cannot connect to the", closed, "connection refused", "hint: Check")
	}
	db.Expect("0|1", `SELECT count(*), (SELECT count(*) FROM pgdyno.targets) FROM pgdyno.sweeps`)
}

func TestADryRunPrintsThePlanAndDoesNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	bench := admin.NewRole("CREATE")
	admin.Exec(`CREATE TABLE t AS SELECT generate_series(1, 50000) AS id; GRANT SELECT ON t TO PUBLIC; ALTER ROLE ` + bench.User + ` SET statement_timeout = '5s'`)
	pgtest.Contains(t, cliOn(t, db).run("run", "--dry-run", "--target", bench.Conninfo(), "--ddl", "CREATE INDEX ON t (id)", "--sample", "100%"),
		"Subject t_idx: btree (id) on 50,000 rows copied from public.t", "(no spill)", "Trials: at most", "+ index", "+ temp files", "+ WAL",
		"may not run CHECKPOINT", "statement_timeout = 5s")
	db.Expect("0|1", `SELECT count(*), (SELECT count(*) FROM pgdyno.targets) FROM pgdyno.sweeps`)
	db.ExpectTidy()
	admin.ExpectTidy()
}

func TestTheLocalServersDiskIsChecked(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	pgtest.Contains(t, localCLI(t).exits(exitUsage, "run", "--rows", "2^36", "--key", "uuid").stderr.String(), "TB of disk (table", "disk has only", "PGDYNO_DIR")
}

func TestAFailedSweepEndsWithStatus1(t *testing.T) {
	t.Parallel()
	run := cliOn(t, pgtest.Store(t)).exits(exitFailed, with(small, "run", "--distinct-keys", "2", "--definition", "unique btree (id)")...)
	pgtest.Contains(t, run.stderr.String(), "pgdyno: could not create unique index")
}

func TestASweepWithoutTheTrialsThatWereAskedForEndsWithStatus1(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	pgtest.Contains(t, c.exits(exitFailed, "run", "--rows", "10", "--budget", "1ms").stderr.String(), "pgdyno: The budget of")

	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 100) AS id`)
	c.run("run", "--name", "s", "--ddl", "CREATE INDEX ON t (id)", "--rounds", "1", "--vary", "work_mem=1MB")
	db.Exec(`INSERT INTO t SELECT generate_series(1, 100)`)
	pgtest.Contains(t, c.exits(exitFailed, "extend", "s").stderr.String(), "pgdyno: No more trials were run")
}

func TestPasswordsAreNeverStoredOrPrinted(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	far := pgtest.Start(t, pgtest.Default, nil).Database(t)
	far.Exec(`CREATE ROLE bench SUPERUSER LOGIN PASSWORD 'top secret'`)
	address := fmt.Sprintf("127.0.0.1:%d/%s", far.Server.Port(), far.Name)
	url := "postgres://bench:top%20secret@" + address
	files := t.TempDir()
	pgtest.Must(t, os.WriteFile(files+"/pass", []byte("*:*:*:bench:top secret\n"), 0o600))
	pgtest.Must(t, os.WriteFile(files+"/services", fmt.Appendf(nil, "[far]\nhost=127.0.0.1\nport=%d\ndbname=%s\nuser=bench\npassword=top secret\n", far.Server.Port(), far.Name), 0o600))

	c := cliOn(t, db)
	output := ""
	for _, step := range []struct {
		status    int
		env       string
		arguments []string
	}{
		{0, "", with(small, "run", "--target", url)},
		{0, "", []string{"target", "add", "far", url}},
		{1, "", with(small, "enqueue", "--target", "far")},
		{1, "", with(small, "enqueue", "--target", "postgres://bench:wrong-secret@"+address)},
		{0, "PGPASSFILE=" + files + "/pass", with(small, "enqueue", "--target", "far")},
		{0, "", []string{"work", "--until-idle", "--target", url}},
		{0, "PGSERVICEFILE=" + files + "/services", with(small, "run", "--target", "service=far")},
		{0, "", []string{"psql", "--db", url, "-Xc", "SELECT 1"}},
		{2, "", []string{"run", url}},
		{2, "", []string{"target", "add", url, "far"}},
		{1, "", []string{"status", url}},
		{1, "", []string{"run", "--target", "postgres://bench:top@secret@" + address}},
		{1, "", []string{"run", "--db", "postgres://bench:top/secret@" + address}},
		{0, "", []string{"target", "list"}},
		{0, "", []string{"status"}},
	} {
		p := cli{t: t, env: append([]string{step.env}, c.env...)}.exits(step.status, step.arguments...)
		output += p.stdout.String() + p.stderr.String()
	}
	db.Expect("done|3", `SELECT state, count(*) FROM pgdyno.sweeps GROUP BY 1`)
	pgtest.Contains(t, output, "password authentication failed", "The password was not stored")
	for line := range strings.Lines(output + db.Dump("--data-only") + db.Server.Log(t)) {
		if strings.Contains(line, "secret") {
			t.Errorf("a password got out: %s", line)
		}
	}
}

func TestAReaderCanUseStatusAndReport(t *testing.T) {
	t.Parallel()
	db := pgtest.Store(t)
	cliOn(t, db).run(with(small, "run", "--name", "s")...)
	reader := db.NewRole("")
	db.Exec("GRANT USAGE ON SCHEMA pgdyno TO " + reader.User + "; GRANT SELECT ON ALL TABLES IN SCHEMA pgdyno TO " + reader.User)
	c := cliOn(t, reader)
	pgtest.Contains(t, c.run("status")+c.run("report", "s"), "done", "Recommendation")
	pgtest.Contains(t, c.run("status", "s", "--watch"), "done")
	for _, verb := range []string{"run", "work"} {
		pgtest.Contains(t, c.exits(exitFailed, verb).stderr.String(), "permission denied", "its owner or a member")
	}
}
