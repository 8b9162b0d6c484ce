//go:build unix

package main

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var (
	chaosFaults = flag.Int("chaos.faults", 34, "how many faults TestChaos injects")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "the seed of their order")
	chaosOutage = flag.Duration("chaos.outage", 2*time.Second, "how long the store's first outage lasts")
)

const (
	chaosPassword = "s3cret-of-the-test"
	chaosRows     = "100003"
)

// chaos is three runners, a source and two targets: the store's own server and another. All of the runners'
// connections go through proxies.
type chaos struct {
	*testing.T
	random                 *rand.Rand
	store, other, source   *pgtest.DB
	sourceProxy            *pgtest.Proxy
	storeProxy, otherProxy *pgtest.Proxy
	runners                [3]*process
	outage                 time.Duration
	output                 strings.Builder
}

// A fault returns once the runners and the servers are there again. What it returns runs after
// work has gone on.
type fault struct {
	name   string
	weight int
	// crash faults count against the build that they cut off.
	crash  bool
	inject func(*chaos) (afterwards func())
}

var faults = []fault{
	{"runner killed", 4, false, func(c *chaos) func() { return c.replaceRunner(syscall.SIGKILL) }},
	{"runner killed at a twin", 1, false, (*chaos).killTwinMaker},
	{"runner interrupted", 2, false, func(c *chaos) func() { return c.replaceRunner(syscall.SIGINT) }},
	{"runner terminated", 2, false, func(c *chaos) func() { return c.replaceRunner(syscall.SIGTERM) }},
	{"runner frozen", 1, false, (*chaos).freezeRunner},
	{"store restarted", 2, false, func(c *chaos) func() { return c.restart(c.store, "fast", 0) }},
	{"store crashed", 2, true, func(c *chaos) func() { return c.restart(c.store, "immediate", 0) }},
	{"store down", 1, false, (*chaos).takeStoreDown},
	{"target restarted", 2, false, func(c *chaos) func() { return c.restart(c.other, "fast", 0) }},
	{"target crashed", 1, true, func(c *chaos) func() { return c.restart(c.other, "immediate", 0) }},
	{"target crashed at a twin", 1, true, func(c *chaos) func() { c.awaitTwinMaker(); return c.restart(c.other, "immediate", 0) }},
	{"source restarted", 1, false, func(c *chaos) func() { c.awaitCopy(); return c.restart(c.source, "fast", 0) }},
	{"source killed", 2, false, func(c *chaos) func() { c.awaitCopy(); return c.restart(c.source, "immediate", time.Second) }},
	{"source connections cut", 1, false, func(c *chaos) func() { c.awaitCopy(); c.sourceProxy.Cut(c.some()); return nil }},
	{"backend killed", 3, true, func(c *chaos) func() { return c.endBackend(true) }},
	{"backend terminated", 2, false, func(c *chaos) func() { return c.endBackend(false) }},
	{"connections cut", 4, false, func(c *chaos) func() { c.eitherProxy().Cut(c.some()); return nil }},
	{"store connections silenced", 1, false, func(c *chaos) func() { c.storeProxy.Silence(c.some()); return nil }},
	{"target connections silenced", 1, false, func(c *chaos) func() { c.otherProxy.Silence(c.some()); return nil }},
}

func TestChaos(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	c := newChaos(t)
	delays := map[string][]time.Duration{}
	var deck []fault
	for range *chaosFaults {
		if len(deck) == 0 {
			deck = c.shuffledFaults()
		}
		f := deck[0]
		deck = deck[1:]
		c.keepBusy()
		c.awaitForgiveness(f)
		time.Sleep(time.Duration(c.random.IntN(400)) * time.Millisecond)

		afterwards := f.inject(c)
		delays[f.name] = append(delays[f.name], c.awaitWork(f))
		if afterwards != nil {
			afterwards()
		}
	}
	c.store.Await("0", `SELECT count(*) FROM pgdyno.sweeps WHERE state IN ('queued', 'running')`)
	for _, runner := range c.runners {
		c.retire(runner, syscall.SIGKILL)
	}
	c.verify()

	for _, name := range slices.Sorted(maps.Keys(delays)) {
		d := delays[name]
		slices.Sort(d)
		t.Logf("%-28s %4d faults; work went on after %5.1f s (median), %5.1f s (most)", name, len(d), d[len(d)/2].Seconds(), d[len(d)-1].Seconds())
	}
	t.Log(c.store.Text(`SELECT format('%s sweeps, %s results, %s interrupted attempts', count(DISTINCT sweep),
		count(*) FILTER (WHERE outcome = 'ok' AND NOT warmup), count(*) FILTER (WHERE outcome = 'interrupted')) FROM pgdyno.trials`))
}

func newChaos(t *testing.T) *chaos {
	settings := pgtest.Settings{"log_line_prefix": "[%p] ", "max_connections": "200"}
	c := &chaos{T: t, random: rand.New(rand.NewPCG(*chaosSeed, 0)), outage: *chaosOutage}
	c.store = pgtest.Start(t, pgtest.Default, settings).Store(t)
	c.other = pgtest.Start(t, pgtest.Default, settings).Database(t)
	c.storeProxy, c.otherProxy = pgtest.NewProxy(t, c.store.Server), pgtest.NewProxy(t, c.other.Server)
	c.store.Exec("ALTER DATABASE " + c.store.Name + " SET pgdyno.piece_size = '1MB'")
	c.other.Exec("CREATE ROLE bench SUPERUSER LOGIN PASSWORD '" + chaosPassword + "'")
	c.store.Exec(`SELECT pgdyno.add_target('other', $1)`, c.otherURL("bench"))
	c.source = pgtest.Start(t, pgtest.Default, nil).Database(t)
	c.sourceProxy = pgtest.NewProxy(t, c.source.Server)
	c.source.Exec(`CREATE DOMAIN key AS int; CREATE TABLE t AS SELECT n::key AS id, 'dyno' AS name FROM generate_series(1, ` + chaosRows + `) n;
		CREATE ROLE reader LOGIN PASSWORD '` + chaosPassword + `'; GRANT SELECT ON t TO reader`)
	c.store.Exec(`SELECT pgdyno.add_target('source', $1)`, c.sourceURL("reader"))
	for i := range c.runners {
		// A role for each tells which of them holds a lease.
		c.store.Exec(fmt.Sprintf("CREATE ROLE runner%d SUPERUSER LOGIN PASSWORD '%s'", i, chaosPassword))
		c.startRunner(i)
	}
	return c
}

func urlThrough(proxy *pgtest.Proxy, user string, db *pgtest.DB) string {
	return fmt.Sprintf("postgres://%s@127.0.0.1:%d/%s?sslmode=disable", user, proxy.Port, db.Name)
}

func (c *chaos) otherURL(user string) string  { return urlThrough(c.otherProxy, user, c.other) }
func (c *chaos) sourceURL(user string) string { return urlThrough(c.sourceProxy, user, c.source) }

func (c *chaos) startRunner(i int) {
	since := time.Now().Format(time.RFC3339Nano)
	store := urlThrough(c.storeProxy, fmt.Sprint("runner", i, ":", chaosPassword), c.store)
	c.runners[i] = cli{t: c}.start("work", "--db", store, "--target", c.otherURL("bench:"+chaosPassword), "--source", c.sourceURL("reader:"+chaosPassword))
	c.store.Await("t", `SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE classid = _pgdyno.lock_class('presence')::oid AND usename = $1 AND backend_start > $2`,
		fmt.Sprint("runner", i), since)
}

func (c *chaos) retire(runner *process, signal syscall.Signal) {
	if err := runner.Process.Signal(signal); err != nil {
		c.Fatalf("a runner ended by itself:\n%s", &runner.stderr)
	}
	if status := runner.wait(); signal != syscall.SIGKILL && status != exitInterrupted {
		c.Errorf("after %v a runner ended with %d:\n%s", signal, status, &runner.stderr)
	}
	c.output.WriteString(runner.stderr.String())
}

func (c *chaos) shuffledFaults() (deck []fault) {
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// keepBusy sees that each target has a sweep in reserve. The index is unique, so a piece that was
// loaded twice would fail it. Some sweeps build on samples first, and some copy the source into twins,
// where every other one runs a migration.
func (c *chaos) keepBusy() {
	c.store.Exec(`
		SELECT pgdyno.sweep(target => t.name, rounds => 4, unlogged => $2, sample => CASE WHEN sampled THEN '1/2' END, confirm => sampled,
			source => CASE WHEN copied THEN 'source' END,
			ddl => CASE WHEN copied THEN concat(CASE WHEN migrated THEN 'ALTER TABLE t ADD note text, ADD CHECK (id IS NOT NULL); ' END, 'CREATE UNIQUE INDEX ON t (id)') END,
			rows => CASE WHEN NOT copied THEN $1::bigint END, definition => CASE WHEN NOT copied THEN 'UNIQUE btree (id)' END,
			vary => '{"maintenance_work_mem": ["1MB", "2MB", "8MB"]}', settings => '{"max_parallel_maintenance_workers": 0}')
		FROM _pgdyno.target t, generate_series(1, 3 - (SELECT count(*) FROM _pgdyno.sweep s WHERE s.target_id = t.id AND s.state IN ('queued', 'running'))) n,
			LATERAL (SELECT (count(*) + n) % 4 = 1, (count(*) + n + t.id) % 3 = 0, (count(*) + n) % 2 = 0
			         FROM _pgdyno.sweep s WHERE s.target_id = t.id) k (sampled, copied, migrated)
		WHERE t.name <> 'source'`,
		chaosRows, strconv.FormatBool(c.random.IntN(3) == 0))
}

// awaitCopy returns while the source is being read.
func (c *chaos) awaitCopy() {
	pgtest.Await(c, "a copy of the source", func() bool {
		c.keepBusy()
		return c.store.Text(`SELECT count(*) FROM _pgdyno.step JOIN _pgdyno.sweep ON sweep.id = sweep_id
			WHERE kind = 'load' AND source_name IS NOT NULL AND (_pgdyno.dataset_of(step)).drawn_from IS NULL`) != "0"
	})
}

// awaitTwinMaker returns a runner that is making a twin on the other target, to plan in or to load.
func (c *chaos) awaitTwinMaker() int {
	var maker string
	pgtest.Await(c, "a twin to be made", func() bool {
		c.keepBusy()
		maker = c.store.Text(`SELECT right(usename, 1) FROM _pgdyno.step JOIN _pgdyno.scratch USING (table_name, target_id)
			JOIN pg_locks ON (classid, objid) = (_pgdyno.lock_class('lease')::oid, target_id::oid) JOIN pg_stat_activity USING (pid)
			WHERE is_twin AND kind IN ('inspect', 'twin') AND target_id = (SELECT id FROM _pgdyno.target WHERE name = 'other')`)
		return maker != ""
	})
	i, _ := strconv.Atoi(maker)
	return i
}

func (c *chaos) killTwinMaker() func() {
	i := c.awaitTwinMaker()
	c.retire(c.runners[i], syscall.SIGKILL)
	return func() { c.startRunner(i) }
}

// awaitForgiveness keeps faults from piling up on one build so far that pgdyno would rightly blame
// the candidate: two crashes in a row, or five cuts.
func (c *chaos) awaitForgiveness(f fault) {
	most := "2"
	if f.crash {
		most = "0"
	}
	c.store.Await("0", `SELECT count(*) FROM _pgdyno.candidate c JOIN _pgdyno.series ON series.id = c.series_id
		WHERE series.state = 'open' AND c.state = 'active'
		  AND (SELECT count(*) FROM _pgdyno.attempts_since_success(c.id) a WHERE a.outcome = 'interrupted') > $1`, most)
}

// awaitWork returns how long it takes until each target has done a step that began after the fault.
func (c *chaos) awaitWork(f fault) time.Duration {
	healed := time.Now()
	pgtest.Await(c, "work to go on after: "+f.name, func() bool {
		waiting, err := c.store.Try(`SELECT count(*) FROM _pgdyno.targets_with_work() t WHERE NOT EXISTS (
			SELECT FROM _pgdyno_river.river_job j WHERE j.queue = t.queue AND j.state = 'completed' AND j.finalized_at > $1 AND j.attempted_at > $1)`,
			healed.Format(time.RFC3339Nano))
		return err == nil && waiting == "0"
	})
	return time.Since(healed)
}

func (c *chaos) leaseHolder() int {
	var holders []string
	pgtest.Await(c, "a runner to hold a lease", func() bool {
		c.keepBusy()
		holders = strings.Fields(c.store.Text(`SELECT right(usename, 1) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE classid = _pgdyno.lock_class('lease')::oid ORDER BY objid`))
		return len(holders) > 0
	})
	i, _ := strconv.Atoi(holders[c.random.IntN(2)%len(holders)])
	return i
}

func (c *chaos) replaceRunner(signal syscall.Signal) func() {
	i := c.leaseHolder()
	c.retire(c.runners[i], signal)
	return func() { c.startRunner(i) }
}

func (c *chaos) freezeRunner() func() {
	runner := c.runners[c.leaseHolder()]
	pgtest.Must(c, runner.Process.Signal(syscall.SIGSTOP))
	return func() { pgtest.Must(c, runner.Process.Signal(syscall.SIGCONT)) }
}

func (c *chaos) restart(db *pgtest.DB, mode string, outage time.Duration) func() {
	_, err := db.Server.Stop(c.Context(), mode)
	pgtest.Must(c, err)
	time.Sleep(outage)
	_, err = db.Server.Start(c.Context())
	pgtest.Must(c, err)
	return nil
}

func (c *chaos) takeStoreDown() func() {
	outage := c.outage
	c.outage = min(outage, 2*time.Second)
	return c.restart(c.store, "fast", outage)
}

func (c *chaos) endBackend(outright bool) func() {
	db := []*pgtest.DB{c.store, c.other}[c.random.IntN(2)]
	// A step's backend may end by itself at any moment, and then another is chosen.
	pgtest.Await(c, "a backend to end", func() bool {
		c.keepBusy()
		pid := db.Text(`SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'pgdyno % job %' AND state = 'active' AND query ~ '^(CREATE|COPY)' LIMIT 1`)
		if pid == "" || !outright {
			return pid != "" && db.Text(`SELECT pg_terminate_backend($1)`, pid) == "t"
		}
		pgtest.Kill(c, pid)
		time.Sleep(100 * time.Millisecond)
		db.Await("1", `SELECT 1`)
		return true
	})
	return nil
}

func (c *chaos) eitherProxy() *pgtest.Proxy {
	return []*pgtest.Proxy{c.storeProxy, c.otherProxy}[c.random.IntN(2)]
}

// some chooses all connections or about half of them, without drawing on the faults' own sequence.
func (c *chaos) some() func() bool {
	all, random := c.random.IntN(2) == 0, rand.New(rand.NewPCG(c.random.Uint64(), 0))
	return func() bool { return all || random.IntN(2) == 0 }
}

func (c *chaos) verify() {
	c.store.Expect("", `SELECT name, state, error, trials_done FROM pgdyno.sweeps WHERE state <> 'done' OR trials_done <> trials_planned OR (sample IS NULL AND trials_done <> CASE WHEN source IS NULL THEN 24 ELSE 12 END)`)
	c.store.Expect("", `SELECT sweep, subject FROM pgdyno.subjects WHERE is_forecast`)
	c.store.Expect("", `SELECT sweep, subject, candidate, round, outcome, error FROM pgdyno.trials WHERE (outcome IN ('ok', 'interrupted')) IS NOT TRUE`)
	c.store.Expect("t|t", `SELECT count(*) >= 100 AND count(*) = (SELECT sum(trials_done) FROM pgdyno.sweeps), count(*) = count(DISTINCT (sweep, subject, share, settings, round))
		FROM pgdyno.trials WHERE outcome = 'ok' AND NOT warmup`)
	c.store.Expect("4", `SELECT DISTINCT n FROM pgdyno.results`)
	c.store.Expect("t", `SELECT count(*) > 0 FROM pgdyno.trials WHERE outcome = 'interrupted'`)
	c.store.Expect("f\nt", `SELECT DISTINCT is_migration FROM pgdyno.sweeps WHERE source IS NOT NULL ORDER BY 1`)
	c.store.Expect("rehearsed|t|0", `SELECT DISTINCT timed.state, seconds > 0, bad_rows FROM pgdyno.sweeps, pgdyno.statements(name) timed WHERE is_migration`)
	// A missing or doubled piece would also show in the index's size.
	c.store.Expect("12500|1\n25000|1\n50001|1\n"+chaosRows+"|1", `SELECT table_rows, count(DISTINCT index_bytes) FROM pgdyno.trials JOIN pgdyno.sweeps ON name = sweep
		WHERE outcome = 'ok' AND (source IS NULL OR share = 1) GROUP BY 1 ORDER BY 1`)
	// Every trial follows a warm-up in the same life of its server.
	c.store.Expect("0", `WITH t AS (SELECT t.*, c.series_id FROM _pgdyno.trial t JOIN _pgdyno.candidate c ON c.id = t.candidate_id WHERE outcome = 'ok')
		SELECT count(*) FROM (SELECT FROM t GROUP BY series_id, server_life HAVING (array_agg(round ORDER BY id))[1] <> 0) cold`)

	for _, db := range []*pgtest.DB{c.store, c.other} {
		db.ExpectTidy()
		db.Expect("", `SELECT rolname FROM pg_roles WHERE rolname ~ '^pgdyno' UNION SELECT datname FROM pg_database WHERE datname ~ '^pgdyno'`)
		expectBuildsInTurn(c.T, db.Server.Log(c))
	}
	if strings.Contains(c.output.String()+c.store.Dump(), chaosPassword) {
		c.Error("the password was printed or stored")
	}
}

var traceLine = regexp.MustCompile(`(?m)^\[(\d+)\] LOG:  (begin index sort|worker -1 |performsort of|\w+ sort of worker)`)

// expectBuildsInTurn reads the server's own log: once a build has begun, no earlier one speaks again.
func expectBuildsInTurn(t *testing.T, log string) {
	t.Helper()
	builder := ""
	lines := traceLine.FindAllStringSubmatch(log, -1)
	for _, line := range lines {
		if line[2] == "begin index sort" {
			builder = line[1]
		} else if line[1] != builder {
			t.Fatalf("backend %s went on building after %s had begun", line[1], builder)
		}
	}
	if len(lines) == 0 {
		t.Error("the log shows no build")
	}
}
