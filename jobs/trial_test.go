package jobs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

var loggedStatement = regexp.MustCompile(`(?m)^(\d+) LOG:  (?:statement|execute [^:]*): ` +
	`(DROP INDEX|CHECKPOINT|SET maintenance_work_mem = '\w+'|CREATE INDEX)|^(\d+) LOG:  begin index sort: .*(workMem = \d+)`)

func TestTheServersLogShowsEachTrialInOrder(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	server := pgtest.Start(t, pgtest.Default, pgtest.Settings{"log_statement": "all", "log_line_prefix": "%p "})
	store := server.Store(t)
	installing := server.Log(t)
	Sweep(t, store, `rows => 5000, rounds => 3, vary => '{"maintenance_work_mem": ["1MB", "2MB", "48MB"]}', `+Serial)

	var got []string
	backend := ""
	for _, m := range loggedStatement.FindAllStringSubmatch(server.Log(t)[len(installing):], -1) {
		if m[1]+m[3] != backend {
			backend, got = m[1]+m[3], append(got, "")
		}
		got[len(got)-1] += m[2] + m[4] + "; "
	}
	want := store.Text(`SELECT format('DROP INDEX; CHECKPOINT; SET maintenance_work_mem = %L; CREATE INDEX; workMem = %s; ',
		settings->>'maintenance_work_mem', memory_kb) FROM pgdyno.trials ORDER BY attempt`)
	if len(got) != 20 || strings.Join(got, "\n") != want {
		t.Errorf("by backend, the log has:\n%s\nwant:\n%s", strings.Join(got, "\n"), want)
	}

	store.Expect("done|18|18|", SweepState)
	store.Expect("w:ok ok ok ok ok ok ok ok ok ok w:ok ok ok ok ok ok ok ok ok ok", Attempts)
	store.Expect("6|3|3|t", `SELECT count(*), min(n), max(n), bool_and(low_seconds <= median_seconds AND median_seconds <= high_seconds AND vs_fastest >= 1) FROM pgdyno.results`)
	store.Expect("20", `SELECT count(*) FROM _pgdyno_river.river_job WHERE kind = 'pgdyno_trial' AND state = 'completed'`)
	store.Expect("t|128MB", `SELECT server_version = current_setting('server_version'), server_settings->>'shared_buffers' FROM pgdyno.sweeps`)
	// One dataset is on disk at a time.
	store.Expect("inspect load freeze cleanup load freeze cleanup",
		`SELECT string_agg(substr(kind, 8), ' ' ORDER BY id) FROM _pgdyno_river.river_job WHERE kind <> 'pgdyno_trial'`)
	store.ExpectTidy()
}

func TestTheSeedDecidesTheOrderOfTrials(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Store(t)
	for name, seed := range map[string]string{"a": "1", "b": "1", "c": "2"} {
		Enqueue(store, `name => '`+name+`', seed => `+seed+`, rows => 10, rounds => 2, vary => '{"work_mem": [64, 65, 66, 67, 68, 69]}', `+OneSubject)
	}
	Work(t, store)
	rounds := strings.Fields(store.Text(`SELECT string_agg(settings->>'work_mem', '' ORDER BY attempt) FROM pgdyno.trials WHERE NOT warmup GROUP BY sweep, round ORDER BY sweep, round`))
	if !slices.Equal(rounds[:2], rounds[2:4]) || rounds[0] == rounds[1] || rounds[0] == rounds[4] {
		t.Errorf("two rounds each of seeds 1, 1 and 2: %q", rounds)
	}
}

// The clock is the server's and starts with CREATE INDEX, so a wait before that is not counted.
func TestOnlyTheBuildIsTimed(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	store.Exec(`CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.4); END';
		CREATE EVENT TRIGGER dawdle ON ddl_command_start WHEN TAG IN ('DROP INDEX') EXECUTE FUNCTION dawdle();
		CREATE FUNCTION nap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN $1; END'`)
	Sweep(t, store, `rows => 2, definition => 'btree (nap(id))', `+OneSubject+OneValue)
	store.Expect("t|t|t", `SELECT bool_and(seconds >= 0.2), bool_and(setup_seconds >= 0.4),
		bool_and(seconds + setup_seconds < extract(epoch FROM finished_at - started_at)) FROM pgdyno.trials`)
}

func TestABuildThatOverlapsAnothersIsMarked(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := OwnStore(t)
	gate := pgtest.NewGate(store, "true")
	store.Exec(`CREATE TABLE theirs AS SELECT 1 AS id`)
	theirs := store.As(store.User).Conn().PgConn().Exec(t.Context(), `CREATE INDEX ON theirs USING `+pgtest.GatedIndex)
	gate.AwaitBuild("")
	Sweep(t, store, `rows => 10, `+OneSubject+OneValue)
	gate.Open()
	pgtest.Must(t, theirs.Close())
	Sweep(t, store, `name => 'quiet', rows => 10, `+OneSubject+OneValue)

	store.Expect("quiet|f\ns|t", `SELECT DISTINCT sweep, overlapped FROM pgdyno.trials ORDER BY 1`)
	store.Expect("s", `SELECT sweep FROM pgdyno.warnings WHERE code = 'disturbed'`)
}

func TestOneBuildAtATimeAcrossStoresAndDatabases(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	first := OwnStore(t)
	second := first.Server.Store(t)
	gate := pgtest.NewGate(first, "true")
	Enqueue(first, Gated+OneValue+`rounds => 15, `)
	waitFirst, _ := StartRunner(t, first)
	gate.AwaitBuild("")
	Enqueue(second, `rows => 20000, rounds => 15, `+OneSubject+OneValue)
	waitSecond, _ := StartRunner(t, second)
	second.Await("another pgdyno step on the same server", `SELECT waiting_for FROM pgdyno.sweeps`)
	gate.Open()
	waitFirst()
	waitSecond()

	spans := first.Text(`SELECT range_agg(tstzrange(started_at, finished_at)) FROM pgdyno.trials`)
	second.Expect("16|0", `SELECT count(*), count(*) FILTER (WHERE tstzrange(started_at, finished_at) && $1::tstzmultirange) FROM pgdyno.trials`, spans)
}

func TestOneStoreDrivesTwoVersionsAtOnce(t *testing.T) {
	t.Parallel()
	store := pgtest.Store(t)
	var targets []*pgtest.DB
	var gates []pgtest.Gate
	for name, major := range map[string]int{"old": 14, "new": 18} {
		target := pgtest.Start(t, major, nil).Database(t)
		targets, gates = append(targets, target), append(gates, pgtest.NewGate(target, "true"))
		store.Exec(`SELECT pgdyno.add_target($1, $2)`, name, target.Conninfo())
		Enqueue(store, Gated+TwoValues+`name => '`+name+`', target => '`+name+`', `)
	}
	before := targets[0].Dump("--schema-only")
	wait, _ := StartRunner(t, store)
	// Both builds stand at their gates at the same moment.
	gates[0].AwaitBuild("")
	gates[1].AwaitBuild("")
	gates[0].Open()
	gates[1].Open()
	wait()

	store.Exec(`SELECT pgdyno.remove_target('old')`)
	store.Expect("new|new|done|18|2\nold|old|done|14|2", `SELECT name, target, state, left(server_version, 2), trials_done FROM pgdyno.sweeps ORDER BY 1`)
	store.Refuses(`SELECT pgdyno.extend('old')`, "was removed")
	if targets[0].Dump("--schema-only") != before {
		t.Error("something is left on the target")
	}
}

func TestARoleThatMayNotCheckpointAndHasTimeouts(t *testing.T) {
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	admin.Exec(`CREATE FUNCTION nap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN $1; END'`)
	role := admin.NewRole("CREATE")
	admin.Exec(`ALTER ROLE ` + role.User + ` SET statement_timeout = '100ms'; ALTER ROLE ` + role.User + ` SET default_transaction_isolation = serializable`)
	role.Install()
	role.Exec(`SET statement_timeout = 0`)
	Sweep(t, role, `rows => 1, definition => 'btree (nap(id))', `+OneValue)

	role.Expect("ok|f|4", `SELECT outcome, checkpointed, count(*) FROM pgdyno.trials GROUP BY 1, 2`)
	role.Expect("1|t", `SELECT count(*), bool_and(hint LIKE '%GRANT pg_checkpoint TO `+role.User+`;') FROM pgdyno.warnings WHERE code = 'no_checkpoint'`)
	pgtest.Contains(t, role.Text(Warning, "role_timeout"), "statement_timeout = 100ms")
	role.Refuses(`SELECT pgdyno.sweep(vary => '{"temp_file_limit": ["1GB"]}')`, "GRANT SET ON PARAMETER temp_file_limit")
}
