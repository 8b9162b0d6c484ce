//go:build linux

package main

import (
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestNoStoreIsInstalledWhereItWouldStopASubscriber(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t, pgtest.Default, pgtest.Logical).Database(t)
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY)`)
	subscriber := db.Subscribe("FOR ALL TABLES")
	before, c := db.Dump(), cliOn(t, db)

	for _, arguments := range [][]string{{"migrate"}, {"run", "--dry-run"}, {"run", "--unlogged"}, {"work", "--until-idle"}} {
		refused := c.start(arguments...)
		if refused.wait() == 0 {
			t.Errorf("%q was accepted", arguments)
		}
		pgtest.Contains(t, refused.stderr.String(), `publication "pub"`, "another database")
	}
	script := writeFile(t, "install.sql", c.run("migrate", "--print"))
	pgtest.Contains(t, c.exits(3, "psql", "-Xf", script).stderr.String(), `publication "pub"`)
	if db.Dump() != before {
		t.Error("the database was changed")
	}
	db.Exec(`INSERT INTO t VALUES (1)`)
	subscriber.Await("1", `TABLE t`)
}

func TestADryRunInstallsNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 1000) AS id`)
	before := db.Dump()
	pgtest.Contains(t, cliOn(t, db).run("run", "--dry-run", "--ddl", "CREATE INDEX ON t (id)"),
		"Trials:", "copies its rows", "of WAL in all", "CHECKPOINT", "the server's log")
	if db.Dump() != before {
		t.Error("the database was changed")
	}
}

func TestARunnerThatStandsStillHoldsNoLockOnTheSource(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t, pgtest.Default, pgtest.Settings{"pgdyno.piece_size": "256kB"}).Store(t)
	// The trigger holds a piece's transaction open, with the source's lock, for as long as the test has its own.
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 50000) AS id;
		CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			WHILE EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'public.t'::regclass)
			      AND NOT pg_try_advisory_xact_lock(1) LOOP
				PERFORM pg_sleep(0.02);
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER hold ON ddl_command_start WHEN TAG IN ('COMMENT') EXECUTE FUNCTION hold();
		SELECT pg_advisory_lock(1)`)
	runner := cliOn(t, db).start("run", "--ddl", "CREATE INDEX ON t (id)", "--rounds", "1")
	db.Await("1", `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE relation = 't'::regclass AND wait_event = 'PgSleep'`)
	pgtest.Must(t, runner.Process.Signal(syscall.SIGSTOP))
	db.Exec(`SELECT pg_advisory_unlock(1)`)

	// Far less than the minute after which the server ends an idle transaction.
	db.Exec(`SET lock_timeout = '30s'; ALTER TABLE t ADD note text`)
	pgtest.Must(t, runner.Process.Signal(syscall.SIGCONT))
	if runner.wait() != 0 {
		t.Error(runner.stderr.String())
	}
}

func TestATableThatCannotBeDroppedStaysOnRecord(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c := cliOn(t, db)
	c.run(with(small, "run", "--name", "s", "--ordering", "random", "--keep")...)
	table := db.Text(`SELECT scratch_table FROM pgdyno.subjects`)
	db.Exec(`CREATE VIEW mine AS TABLE ` + table)

	for range 2 {
		pgtest.Contains(t, c.exits(exitFailed, "drop", "s").stderr.String(), table+" is left on the target: public.mine depends on it", "work --until-idle")
	}
	pgtest.Contains(t, c.run("report", "s"), table)
	db.Exec(`SELECT pgdyno.drop_sweep('s')`)
	c.run("work", "--until-idle")
	pgtest.Contains(t, c.run("target", "list"), table)

	db.Exec(`DROP VIEW mine`)
	c.run("work", "--until-idle")
	db.ExpectTidy()
}
