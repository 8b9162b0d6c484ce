package rehearsal_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	. "github.com/pgdyno/pgdyno/internal/sweeptest"
)

const (
	freshYard = `DROP SCHEMA IF EXISTS yard CASCADE; CREATE SCHEMA yard; SET search_path = yard;`
	crateRows = `SELECT n AS id, n % 4 AS bay, md5(n::text) AS code FROM generate_series(1, 400) n`
	plainYard = `CREATE TABLE crate WITH (parallel_workers = 1, fillfactor = 90) AS ` + crateRows + `;`
	viewYard  = `CREATE MATERIALIZED VIEW crate AS ` + crateRows + `;`
	treeYard  = `CREATE TABLE crate (id int NOT NULL, bay int NOT NULL, code text) PARTITION BY LIST (bay);
		CREATE TABLE near PARTITION OF crate FOR VALUES IN (0, 1) WITH (parallel_workers = 1);
		CREATE TABLE far PARTITION OF crate DEFAULT PARTITION BY HASH (id);
		CREATE TABLE far0 PARTITION OF far FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE far1 PARTITION OF far FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO crate ` + crateRows + `;`

	withIndex      = `CREATE INDEX wanted ON crate (code);`
	withConstraint = `ALTER TABLE crate ADD CONSTRAINT wanted PRIMARY KEY (id, bay);`
	madeInvalid    = `UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'wanted'::regclass;`

	newIndex     = `ddl => 'CREATE INDEX wanted ON yard.crate (code)', `
	existing     = `index => 'yard.wanted', `
	concurrently = `concurrently => true, `
)

// shape is a job, what its builds block, and how many of them and of indexes there are.
type shape struct {
	tables, arguments, blocks string
	builds, indexes           string
}

var shapes = map[string]shape{
	"new":                         {plainYard, newIndex, "writes", "1", "1"},
	"new, concurrent":             {plainYard, newIndex + concurrently, "nothing", "1", "1"},
	"new, over a leftover":        {plainYard + withIndex + madeInvalid, newIndex, "writes", "1", "1"},
	"existing":                    {plainYard + withIndex, existing, "reads and writes", "1", "1"},
	"existing, concurrent":        {plainYard + withIndex, existing + concurrently, "nothing", "1", "1"},
	"invalid":                     {plainYard + withIndex + madeInvalid, existing, "reads and writes", "1", "1"},
	"invalid, concurrent":         {plainYard + withIndex + madeInvalid, existing + concurrently, "nothing", "1", "1"},
	"constraint":                  {plainYard + withConstraint, existing, "reads and writes", "1", "1"},
	"constraint, concurrent":      {plainYard + withConstraint, existing + concurrently, "nothing", "1", "1"},
	"view":                        {viewYard, newIndex, "writes", "1", "1"},
	"view, concurrent":            {viewYard, newIndex + concurrently, "nothing", "1", "1"},
	"tree":                        {treeYard, newIndex, "writes", "1", "5"},
	"tree, concurrent":            {treeYard, `ddl => 'CREATE INDEX CONCURRENTLY wanted ON yard.crate (code)', `, "nothing", "3", "5"},
	"tree, on only":               {treeYard, `ddl => 'CREATE INDEX wanted ON ONLY yard.crate (code)', `, "nothing", "3", "5"},
	"tree, over a leftover":       {treeYard + `CREATE INDEX wanted ON far0 (code);` + madeInvalid + `ALTER INDEX wanted RENAME TO failed;`, newIndex, "writes", "1", "5"},
	"tree, begun":                 {treeYard + `CREATE INDEX wanted ON ONLY crate (code);`, newIndex, "nothing", "3", "5"},
	"tree, existing":              {treeYard + withIndex, existing, "reads and writes", "3", "5"},
	"tree, constraint concurrent": {treeYard + withConstraint, existing + concurrently, "nothing", "3", "5"},
	"tree, half built": {treeYard + `CREATE INDEX wanted ON ONLY crate (code); CREATE INDEX done ON near (code);
		ALTER INDEX wanted ATTACH PARTITION done; CREATE INDEX loose ON far0 (code);`, existing, "nothing", "1", "5"},
	"tree, half built constraint": {treeYard + `ALTER TABLE ONLY crate ADD CONSTRAINT wanted PRIMARY KEY (id, bay);`, existing, "nothing", "3", "5"},
}

// job is a shape that has been rehearsed.
type job struct {
	shape
	db                 *pgtest.DB
	statements, blocks []string
	options            string
}

const tableOptions = `SELECT relname, ARRAY(SELECT unnest(reloptions) ORDER BY 1) FROM pg_class
	WHERE relnamespace = 'yard'::regnamespace AND relkind IN ('r', 'm') ORDER BY 1`

func rehearse(t *testing.T, major int, s shape) job {
	t.Helper()
	j := job{shape: s, db: pgtest.Shared(t, major).Store(t)}
	j.reset()
	j.options = j.db.Text(tableOptions)
	// With so little memory, only the table's option gives the build its workers.
	Sweep(t, j.db, s.arguments+OneValue+`settings => '{"max_parallel_maintenance_workers": 2}', `)
	j.statements = strings.Split(j.db.Text(`SELECT string_agg(statement, '¶' ORDER BY position) FROM pgdyno.runbook('s')`), "¶")
	j.blocks = strings.Split(j.db.Text(`SELECT blocks FROM pgdyno.runbook('s')`), "\n")
	return j
}

func (j job) reset() {
	j.db.Exec(freshYard + j.tables + `RESET search_path`)
}

// run runs the first statements in a session of their own, whose defaults would spoil a careless script.
func (j job) run(count int) {
	session := j.session()
	defer session.Close()
	for _, statement := range j.statements[:count] {
		session.Exec(statement)
	}
}

func (j job) session() *pgtest.DB {
	session := j.db.As(j.db.User)
	session.Exec(`SET search_path = ''; SET lock_timeout = '7s'`)
	return session
}

func (j job) expectDone() {
	j.db.Expect("t|"+j.indexes, `SELECT bool_and(indisvalid) AND bool_or(relname = 'wanted'), count(*)
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE relnamespace = 'yard'::regnamespace`)
	j.db.Expect(j.options, tableOptions)
}

// met says what a reader and a writer wait for just now.
func (j job) met(t *testing.T, application *pgtest.DB) string {
	t.Helper()
	waits := func(statement string) bool {
		_, err := application.Try(`BEGIN; SET LOCAL lock_timeout = '20ms'; ` + statement)
		application.Exec(`ROLLBACK`)
		if hint.Code(err) != "55P03" {
			pgtest.Must(t, err)
		}
		return err != nil
	}
	write := `INSERT INTO yard.crate SELECT -id, bay, code FROM (` + crateRows + `) more`
	if j.tables == viewYard {
		write = `SELECT`
	}
	switch {
	case waits(`SELECT FROM yard.crate WHERE code = ''`):
		return "reads and writes"
	case waits(write):
		return "writes"
	}
	return "nothing"
}

// whileItWaits starts a concurrent statement behind an old transaction, and calls act if it has to wait for that.
func (j job) whileItWaits(t *testing.T, session *pgtest.DB, statement string, act func(pid string)) error {
	t.Helper()
	old := j.db.As(j.db.User)
	defer old.Close()
	old.Exec(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM yard.crate`)
	pid, conn, ended := session.Text(`SELECT pg_backend_pid()`), session.Conn(), make(chan error, 1)
	go func() { ended <- conn.PgConn().Exec(context.Background(), statement).Close() }()
	pgtest.Await(t, statement, func() bool {
		return len(ended) > 0 || j.db.Text(`SELECT cardinality(pg_blocking_pids($1))`, pid) != "0"
	})
	if len(ended) == 0 {
		act(pid)
	}
	old.Exec(`COMMIT`)
	return <-ended
}

func (j job) expectBlocksAsItSays(t *testing.T) {
	t.Helper()
	session, application := j.session(), j.db.As(j.db.User)
	for i, statement := range j.statements {
		met, timeout := "nothing", session.Text(`SHOW lock_timeout`)
		if strings.Contains(statement, "CONCURRENTLY") {
			pgtest.Must(t, j.whileItWaits(t, session, statement, func(string) { met = j.met(t, application) }))
			if timeout != "0" {
				t.Errorf("a lock_timeout of %s could end: %s", timeout, statement)
			}
		} else {
			// Until the commit it has the locks that it ran with.
			session.Exec("BEGIN;\n" + statement)
			met = j.met(t, application)
			session.Exec(`COMMIT`)
		}
		if j.blocks[i] != "nothing" && timeout != "2s" {
			t.Errorf("with a lock_timeout of %s a queue could form behind: %s", timeout, statement)
		}
		// A view has no writer, and whether a query locks a partitioned index depends on the version.
		mayMeetLess := j.tables == viewYard && j.blocks[i] == "writes" || strings.Contains(statement, "ATTACH PARTITION yard.far_")
		if met != j.blocks[i] && (met != "nothing" || !mayMeetLess) {
			t.Errorf("it is said to block %s, and blocks %s: %s", j.blocks[i], met, statement)
		}
	}
}

func (j job) expectToSurviveACutAnywhere(t *testing.T) {
	t.Helper()
	for i, statement := range j.statements {
		if strings.HasPrefix(statement, "SET ") {
			continue
		}
		j.reset()
		j.run(i + 1)
		j.run(len(j.statements))
		j.expectDone()

		if strings.Contains(statement, "INDEX CONCURRENTLY") && !strings.HasPrefix(statement, "DROP") {
			j.reset()
			j.run(i)
			session := j.session()
			err := j.whileItWaits(t, session, statement, func(pid string) { j.db.Exec(`SELECT pg_cancel_backend($1)`, pid) })
			session.Close()
			if hint.Code(err) != "57014" {
				t.Errorf("a cancel gave %v: %s", err, statement)
			}
			j.run(len(j.statements))
			j.expectDone()
		}
	}
}

// A job has a short form unless it goes by partitions.
func (j job) expectShortFormToBuildOnce(t *testing.T) {
	t.Helper()
	short := j.db.Text(`SELECT string_agg(short_form, E'\n' ORDER BY position) FROM pgdyno.runbook('s')`)
	if goesByPartitions := j.indexes != "1" && (j.builds != "1" || j.shape.blocks == "nothing"); goesByPartitions != (short == "") {
		t.Errorf("the short form is %q", short)
	}
	if short == "" {
		return
	}
	j.reset()
	j.db.Restore(short)
	j.expectDone()
	if strings.Contains(short, "CREATE INDEX") && j.db.TryScript(short) == nil {
		t.Errorf("it passes over an index of that name: %s", short)
	}
}

func TestEveryShapeOfScript(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	OnOldestAndNewest(t, func(t *testing.T, major int) {
		for name, s := range shapes {
			t.Run(name, func(t *testing.T) {
				j := rehearse(t, major, s)
				j.db.Expect(s.blocks+"|"+s.builds+"|t", `SELECT blocks, count(*), bool_and(low_seconds < seconds AND seconds < high_seconds AND index_bytes > 0)
					FROM pgdyno.runbook('s') WHERE seconds IS NOT NULL GROUP BY blocks`)
				j.db.Expect(strings.Join(j.statements, "\n"), `SELECT statement FROM pgdyno.recommend('s')`)
				if !slices.ContainsFunc(j.statements, func(statement string) bool { return strings.Contains(statement, "SET (parallel_workers = 2)") }) {
					t.Error("the script does not set the table's option")
				}

				// What the first run built, the second leaves alone.
				const files = `SELECT array_agg(relfilenode ORDER BY relname) FROM pg_class WHERE relnamespace = 'yard'::regnamespace`
				script, before := j.db.Text(`SELECT pgdyno.script('s')`), j.db.Text(files)
				j.db.Restore(script)
				j.expectDone()
				built := j.db.Text(files)
				j.db.Restore(script)
				j.db.Expect(built, files)
				if built == before {
					t.Error("nothing was built")
				}

				j.reset()
				j.expectBlocksAsItSays(t)
				j.expectDone()
				j.expectToSurviveACutAnywhere(t)
				j.expectShortFormToBuildOnce(t)
			})
		}
	})
}
