//go:build unix

package main

import (
	"flag"
	"syscall"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

// Past a minute River's default timeout would end a job; past two, anything like it is ruled out.
var longBuild = flag.Duration("long-build", 0, "how long TestALongBuildSurvivesItsRunner holds a build")

const attempts = `SELECT string_agg(CASE WHEN warmup THEN 'w:' ELSE '' END || outcome, ' ' ORDER BY attempt) FROM pgdyno.trials`

// gatedSweep holds up the builds at 1MB. With this seed the trial at 64MB comes first.
func gatedSweep(t *testing.T) (*pgtest.DB, pgtest.Gate, []string) {
	t.Helper()
	db := pgtest.Start(t, pgtest.Default, nil).Store(t)
	return db, pgtest.NewGate(db, "current_setting('maintenance_work_mem') = '1MB'"), []string{"run", "--name", "my sweep", "--seed", "1",
		"--rows", "100", "--ordering", "sorted", "--rounds", "1", "--definition", pgtest.GatedIndex, "--vary", "maintenance_work_mem=1MB,64MB"}
}

func TestALongBuildSurvivesItsRunner(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db, gate, run := gatedSweep(t)
	c := cliOn(t, db)
	runner := c.start(run...)
	orphan := gate.AwaitBuild("")
	runner.kill()
	db.Await("no runner", `SELECT waiting_for FROM pgdyno.sweeps`)

	runner = c.start("work", "--until-idle")
	gate.AwaitBuild(orphan)
	db.Expect("0", `SELECT count(*) FROM pg_stat_activity WHERE pid = $1`, orphan)
	time.Sleep(*longBuild)
	gate.Open()
	if status := runner.wait(); status != 0 {
		t.Fatalf("the runner ended with %d:\n%s", status, &runner.stderr)
	}
	db.Expect("w:ok ok interrupted ok", attempts)
	db.Expect("t", `SELECT median_seconds >= extract(epoch FROM $1::interval) FROM pgdyno.results WHERE candidate = '1MB'`, longBuild.String())
	db.ExpectTidy()
}

func TestARunnerKilledWhileLoading(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Start(t, pgtest.Default, pgtest.Settings{"pgdyno.piece_size": "4MB"}).Store(t)
	// A piece's rows are in, and not yet committed, when it sets the table's comment. The third waits there.
	db.Exec(`CREATE SEQUENCE pieces; CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT object_type = 'table' AND obj_description(objid, 'pg_class') NOT LIKE '%frozen%' FROM pg_event_trigger_ddl_commands()) THEN
				PERFORM pg_sleep(600) WHERE nextval('public.pieces') = 3;
			END IF; END $$;
		CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('COMMENT') EXECUTE FUNCTION hold()`)
	c := cliOn(t, db)
	runner := c.start("run", "--rows", "400k", "--ordering", "sorted", "--rounds", "1", "--vary", "work_mem=1MB", "--keep")
	db.Await("loading sorted, piece 3 of 5|1", `SELECT left(step, 28), (SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep') FROM pgdyno.sweeps`)
	runner.kill()
	c.run("work", "--until-idle")

	db.Expect("6", `SELECT last_value FROM pieces`)
	db.Expect("400000|400000|t", `SELECT count(*), count(*) FILTER (WHERE id = place), max(ctid) < '(2163,0)'
		FROM (SELECT id, ctid, row_number() OVER (ORDER BY ctid) AS place FROM `+db.Text(`SELECT scratch_table FROM pgdyno.subjects`)+`) t`)
}

func TestCtrlCEndsTheBuildAndSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	db, gate, run := gatedSweep(t)
	c := cliOn(t, db)
	runner := c.start(run...)
	gate.AwaitBuild("")
	pgtest.Must(t, runner.Process.Signal(syscall.SIGINT))
	if status := runner.wait(); status != exitInterrupted {
		t.Errorf("ended with %d", status)
	}
	pgtest.Contains(t, runner.stderr.String(), "pgdyno resume 'my sweep'")
	db.Expect("w:ok ok interrupted", attempts)
	gate.AwaitNoBuild()

	c.run("pause", "my sweep")
	gate.Open()
	pgtest.Contains(t, c.run("resume", "my sweep"), "Sweep my sweep: done")
	db.Expect("w:ok ok interrupted w:ok ok", attempts)
}

func TestAFrozenRunnersBuildIsEndedAndItsLateResultIgnored(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db, gate, run := gatedSweep(t)
	c := cliOn(t, db)
	frozen := c.start(run...)
	orphan := gate.AwaitBuild("")
	pgtest.Must(t, frozen.Process.Signal(syscall.SIGSTOP))

	second := c.start("work", "--until-idle")
	gate.AwaitBuild(orphan)
	db.Expect("0", `SELECT count(*) FROM pg_stat_activity WHERE pid = $1`, orphan)
	pgtest.Must(t, frozen.Process.Signal(syscall.SIGCONT))
	gate.Open()
	if frozen.wait() != 0 || second.wait() != 0 {
		t.Fatalf("%s\n%s", &frozen.stderr, &second.stderr)
	}
	db.Expect("w:ok ok interrupted ok", attempts)
	db.ExpectTidy()
}

func TestCancelCleansUpWithoutAnotherRunner(t *testing.T) {
	t.Parallel()
	db, gate, run := gatedSweep(t)
	c := cliOn(t, db)
	runner := c.start(run...)
	gate.AwaitBuild("")
	runner.kill()
	c.run("cancel", "my sweep")
	db.Expect("cancelled||1", `SELECT state, waiting_for, trials_done FROM pgdyno.sweeps`)
	db.ExpectTidy()
	pgtest.Contains(t, c.run("report", "my sweep"), "Recommendation so far (cancelled)", "1 candidate had")
}
