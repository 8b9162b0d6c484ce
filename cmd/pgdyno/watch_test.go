//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/internal/watch"
)

// site is a real server of its own, since watch follows all that is built on one. Its builds wait at a gate.
type site struct {
	cli
	db, store *pgtest.DB
	gate      pgtest.Gate
}

func newSite(t *testing.T, major int) site {
	t.Helper()
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Start(t, major, nil).Database(t)
	db.Exec(`CREATE TABLE t AS SELECT generate_series(1, 2000) AS id`)
	store := pgtest.Store(t)
	return site{cliOn(t, store), db, store, pgtest.NewGate(db, "current_database() !~ '^pgdyno_'")}
}

// begin runs a script in a session of its own. The result waits for its end.
func (s site) begin(script string) (wait func() error) {
	ended := make(chan error, 1)
	go func() { ended <- s.db.TryScript(script) }()
	return func() error { return <-ended }
}

func (s site) watch(arguments ...string) *process {
	return s.start(with([]string{"watch", "--source", s.db.Conninfo()}, arguments...)...)
}

func (s site) awaitWords(p *process, words string) {
	s.t.Helper()
	pgtest.Await(s.t, "watch to say: "+words, func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), words) })
}

func statuses(t testing.TB, output string) (all []watch.Status) {
	t.Helper()
	for line := range strings.Lines(output[:strings.LastIndex(output, "\n")+1]) {
		var status watch.Status
		pgtest.Must(t, json.Unmarshal([]byte(line), &status))
		all = append(all, status)
	}
	return all
}

func (s site) awaitStatus(p *process, what string, holds func(watch.Status) bool) {
	s.t.Helper()
	pgtest.Await(s.t, what, func() bool { return slices.ContainsFunc(statuses(s.t, p.stdout.String()), holds) })
}

func (s site) expectExit(p *process, status int, words ...string) {
	s.t.Helper()
	if got := p.wait(); got != status {
		s.t.Errorf("watch ended with %d, not %d\n%s%s", got, status, &p.stdout, &p.stderr)
	}
	pgtest.Contains(s.t, p.stdout.String()+p.stderr.String(), words...)
}

func TestWatchNamesAnOldTransactionBeforeAndDuringTheWait(t *testing.T) {
	s := newSite(t, 14)
	old := s.db.As("postgres")
	pid := old.Text(`SELECT pg_backend_pid()`)
	old.Exec(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'Xyzzy'`)
	words, lines := s.watch(), s.watch("--format", "json")
	s.awaitWords(words, "A concurrent build would wait for process "+pid+" (postgres, idle in transaction, open for")

	built := s.begin(`CREATE INDEX CONCURRENTLY i ON t (id)`)
	s.awaitWords(words, "waiting for old snapshots; ")
	s.awaitStatus(lines, "a wait of two seconds", func(status watch.Status) bool {
		return fmt.Sprint(status.WaitsFor) == "["+pid+"]" && *status.Seconds > 2 && status.SecondsLeft == nil &&
			(status.WorkSecondsLeft == nil || *status.WorkSecondsLeft < 1)
	})
	old.Exec(`COMMIT`)
	pgtest.Must(t, built())
	s.expectExit(words, 0, "It has waited since", "public.i is built")
	s.expectExit(lines, 0, `"replica_lag_seconds":null`)
	s.store.Expect("|public.i|t|t|", `SELECT sweep, subject, is_valid, waited_seconds BETWEEN 1.5 AND seconds, forecast_seconds FROM pgdyno.real_builds`)
	if strings.Contains(words.stdout.String()+lines.stdout.String()+s.store.Dump(), "Xyzzy") {
		t.Error("another session's query has left the server")
	}
}

func TestWatchCountsTheQueueBehindALock(t *testing.T) {
	s := newSite(t, pgtest.Default)
	reader := s.db.As("postgres")
	reader.Exec(`BEGIN; TABLE t`)
	lines, words := s.watch("--format", "json"), s.watch()
	altered := s.begin(`/* wider */ ALTER TABLE t ALTER id TYPE bigint`)
	s.awaitStatus(lines, "the rewrite to wait", func(status watch.Status) bool { return len(status.WaitsFor) == 1 && status.BlockedSessions == 0 })
	waiting := []func() error{s.begin(`TABLE t`), s.begin(`INSERT INTO t VALUES (0)`), altered}
	s.awaitStatus(lines, "two sessions behind it", func(status watch.Status) bool { return status.BlockedSessions == 2 })
	s.awaitWords(words, "Waiting behind it: 2 sessions.")
	s.db.Expect("", `SELECT locktype FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE application_name = 'pgdyno watch' AND relation >= 16384`)
	reader.Exec(`COMMIT`)
	for _, wait := range waiting {
		pgtest.Must(t, wait())
	}
	s.expectExit(words, 0, "only a sweep of it can tell its end", "ALTER TABLE has ended")
	s.expectExit(lines, 0)
}

func TestWatchShowsALaggingStandbyAndRefusesToWatchIt(t *testing.T) {
	s := newSite(t, pgtest.Default)
	s.db.Close()
	standby := s.db.Standby(pgtest.Settings{"wal_receiver_status_interval": "1s"})
	pgtest.Contains(t, s.exits(1, "watch", "--source", standby.Conninfo()).stderr.String(), "is a standby", "its primary")
	standby.Exec(`SELECT pg_wal_replay_pause()`)
	lines := s.watch("--format", "json")
	built := s.begin(`CREATE INDEX CONCURRENTLY ON t USING ` + pgtest.GatedIndex)
	s.awaitStatus(lines, "a lag", func(status watch.Status) bool {
		s.db.Exec(`INSERT INTO gate VALUES (false); DELETE FROM gate WHERE NOT closed`)
		return status.ReplicaLagSeconds != nil && *status.ReplicaLagSeconds >= 2
	})
	s.gate.Open()
	pgtest.Must(t, built())
	s.expectExit(lines, 0, "is built")
}

func TestWatchEndsWithOneIfACancelledBuildLeavesItsIndexInvalid(t *testing.T) {
	s := newSite(t, pgtest.Default)
	stranger := s.db.NewRole("")
	words, blind := s.watch(), s.start("watch", "--source", stranger.Conninfo())
	failed := s.begin(`CREATE INDEX CONCURRENTLY i ON t USING ` + pgtest.GatedIndex)
	s.awaitWords(words, "CREATE INDEX CONCURRENTLY on public.t")
	s.awaitWords(blind, "pg_read_all_stats")
	s.db.Exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index`)
	if failed() == nil {
		t.Error("the build was not cancelled")
	}
	s.expectExit(words, 1, "has FAILED", "an index was left invalid: public.i")
	s.expectExit(blind, 1, "could not see")

	// One that is not concurrent leaves nothing.
	s.db.Exec(`GRANT pg_read_all_stats TO ` + stranger.User)
	words, failed = s.start("watch", "--source", stranger.Conninfo()), s.begin(`CREATE INDEX ON t USING `+pgtest.GatedIndex)
	s.awaitWords(words, "CREATE INDEX on public.t")
	s.db.Exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index`)
	_ = failed()
	s.expectExit(words, 0, "has FAILED")
	s.store.Expect("f\nf", `SELECT is_valid FROM pgdyno.real_builds`)
}

func TestWatchTellsAReindexThatFailedFromOneThatDidNot(t *testing.T) {
	s := newSite(t, pgtest.Default)
	s.db.Exec(`CREATE INDEX i ON t (id)`)
	writer := s.db.As("postgres")
	for _, isCancelled := range []bool{false, true} {
		writer.Exec(`BEGIN; INSERT INTO t VALUES (0)`)
		words, ended := s.watch(), s.begin(`REINDEX INDEX CONCURRENTLY i`)
		s.awaitWords(words, "It has waited since")
		s.db.Exec(fmt.Sprint(`SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index WHERE `, isCancelled))
		if isCancelled {
			_ = ended()
			s.expectExit(words, 1, "left invalid: public.i_ccnew")
		} else {
			writer.Exec(`COMMIT`)
			pgtest.Must(t, ended())
			s.expectExit(words, 0, "public.i is built")
		}
	}
}

func TestWatchOutlivesALostConnectionAndARestart(t *testing.T) {
	s := newSite(t, 18)
	lines := s.watch("--format", "json")
	failed := s.begin(`CREATE INDEX CONCURRENTLY i ON t USING ` + pgtest.GatedIndex)
	s.awaitStatus(lines, "the build", func(status watch.Status) bool { return status.Phase != nil })
	s.db.Expect("t", `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgdyno watch'`)
	seen := *statuses(t, lines.stdout.String())[0].Seconds
	s.awaitStatus(lines, "the build again", func(status watch.Status) bool { return *status.Seconds > seen+2.5 })
	s.db.Server.Restart(t, "immediate")
	_ = failed()
	s.expectExit(lines, 1, "an index was left invalid: public.i")
	s.store.Expect("f|", `SELECT is_valid, seconds FROM pgdyno.real_builds`)
}

func TestWatchFollowsAScriptAndLaterSweepsLearnFromIt(t *testing.T) {
	s := newSite(t, pgtest.Default)
	s.db.Exec(`CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_sleep(1.2) WHERE id = 1; RETURN id; END'`)
	sweep := func(name string) {
		s.run("run", "--name", name, "--source", s.db.Conninfo(), "--rounds", "1", "--check-rows=false",
			"--ddl", `CREATE INDEX first ON t (slow(id)); CREATE INDEX second ON t (slow(id - 1))`)
	}
	sweep("it's")
	s.store.Exec(`UPDATE _pgdyno.sweep SET serial_ratio = 1, parallel_ratio = 1; DELETE FROM _pgdyno.answer`) // whatever the noise said
	pgtest.Contains(t, s.run("report", "it's"), "The times are for the source")
	script := s.store.Text(`SELECT pgdyno.script($1)`, "it's")
	command := regexp.MustCompile(`(?m)^-- To follow it: pgdyno (.*)`).FindStringSubmatch(script)[1]
	shell := cli{t: t, binary: "sh", env: s.env}
	words := shell.start("-c", `"$0" `+command, self(t))
	s.awaitWords(words, "Waiting for a build to start")

	s.db.Exec(`CREATE OR REPLACE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_sleep(CASE WHEN current_database() ~ ''^pgdyno_'' THEN 1.2 ELSE 2.4 END) WHERE id = 1; RETURN id; END'`)
	s.db.Restore(script)
	s.expectExit(words, 0, "first (1 of 2, process", "The statements to come take about", "second is built", "the forecast was")
	s.store.Expect("first|t\nsecond|t", `SELECT subject, is_valid FROM pgdyno.real_builds WHERE sweep = $1 AND seconds >= 2.2 ORDER BY started_at`, "it's")
	pgtest.Contains(t, s.run("report", "it's"), "first took", "; the forecast was")
	pgtest.Contains(t, s.run("watch", "it's"), "there already")

	// Two builds, and one more that counts as just as forecast.
	want := s.store.Text(`SELECT round((exp(sum(ln(seconds / forecast_seconds)) / 3))::numeric, 3) FROM pgdyno.real_builds`)
	s.run("drop", "it's")
	s.db.Exec(`DROP INDEX first, second`)
	sweep("later")
	s.store.Expect(want, `SELECT round(learned_ratio::numeric, 3) FROM _pgdyno.sweep`)
	s.store.Expect("t|t", `SELECT abs(told.seconds / median_seconds / speed_ratio - 1) < 1e-9, abs(speed_ratio / learned_ratio / serial_ratio - 1) < 1e-9
		FROM pgdyno.totals('later') told JOIN pgdyno.results USING (subject), pgdyno.sweeps, _pgdyno.sweep WHERE subject = 'first'`)
}
