package migrations_test

import (
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pgdyno/pgdyno/internal/hint"
	"github.com/pgdyno/pgdyno/internal/pgtest"
	"github.com/pgdyno/pgdyno/jobs"
	"github.com/pgdyno/pgdyno/migrations"
	"github.com/pgdyno/pgdyno/sql"
)

var snapshot = flag.Bool("snapshot", false, "write testdata/revision-N.sql.gz, a filled store of this revision")

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestSeveralOrdinaryRolesInstallAtOnce(t *testing.T) {
	t.Parallel()
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	_, advice := hint.Split(migrations.Migrate(t.Context(), admin.NewRole("").Config()))
	pgtest.Contains(t, advice, "CREATE privilege")

	owner := admin.NewRole("CREATE")
	var installs sync.WaitGroup
	for range 6 {
		config := owner.Config()
		installs.Go(func() {
			if err := migrations.Migrate(t.Context(), config); err != nil {
				t.Error(err)
			}
		})
	}
	installs.Wait()
	pgtest.Must(t, migrations.Check(t.Context(), owner.Conn()))
	admin.Expect("plpgsql", `SELECT string_agg(extname, ',') FROM pg_extension`)

	const written = `SELECT xmin FROM _pgdyno.installation`
	before := admin.Text(written)
	owner.Install()
	admin.Expect(before, written)

	// Whoever upgrades it, the store keeps its owner.
	admin.Exec(`DROP FUNCTION pgdyno.pause; UPDATE _pgdyno.installation SET checksum = 'older'`)
	admin.Install()
	admin.Expect(owner.User, `SELECT DISTINCT proowner::regrole FROM pg_proc WHERE pronamespace = 'pgdyno'::regnamespace`)
	owner.Refuses(`SELECT pgdyno.pause('none')`, "there is no sweep")
}

func TestANewerStoreIsRefused(t *testing.T) {
	t.Parallel()
	for _, upgrade := range []string{`UPDATE _pgdyno.schema_version SET version = version + 1`, `UPDATE _pgdyno.installation SET revision = revision + 1, checksum = 'newer'`} {
		db := pgtest.Store(t)
		db.Exec(upgrade)
		before := db.Dump()
		for _, err := range []error{migrations.Migrate(t.Context(), db.Config()), jobs.Work(t.Context(), jobs.Config{Store: db.Config()})} {
			if !errors.Is(err, migrations.ErrNewerStore) {
				t.Errorf("got %v", err)
			}
		}
		if db.Dump() != before {
			t.Error("the store was changed")
		}
	}
}

func work(t *testing.T, db *pgtest.DB) {
	t.Helper()
	pgtest.Must(t, jobs.Work(t.Context(), jobs.Config{Store: db.Config(), UntilIdle: true}))
}

// fill leaves a finished sweep, a sampled one, a failed one, one that is paused half-way with its scratch table, and one in the queue.
func fill(t *testing.T, db *pgtest.DB) {
	t.Helper()
	const vary = `vary => '{"maintenance_work_mem": ["1MB", "8MB"]}'`
	db.Exec(`SELECT pgdyno.add_target('far', 'host=/nowhere'), pgdyno.sweep(name => 'done', rows => 50000, rounds => 3, ` + vary + `),
			pgdyno.sweep(name => 'sampled', rows => 4000, sample => '25%', confirm => true, rounds => 1, ` + vary + `),
			pgdyno.sweep(name => 'failed', rows => 9, distinct_keys => 1, definition => 'UNIQUE btree (id)'),
			pgdyno.sweep(name => 'paused', rows => 20, rounds => 3, ` + vary + `);
		CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE _pgdyno.sweep SET state = 'paused' WHERE name = 'paused'; RETURN NEW; END $$;
		CREATE TRIGGER halt AFTER UPDATE ON _pgdyno.trial FOR EACH ROW WHEN (NEW.table_rows = 20 AND NEW.round = 2) EXECUTE FUNCTION halt()`)
	work(t, db)
	db.Exec(`DROP FUNCTION halt CASCADE; SELECT pgdyno.sweep(name => 'queued', rows => 30, rounds => 3, ` + vary + `)`)
}

// expectUsable finishes what fill left.
func expectUsable(t *testing.T, db *pgtest.DB) {
	t.Helper()
	db.Exec(`SELECT pgdyno.resume('paused'), pgdyno.extend('done', 1)`)
	work(t, db)
	db.Expect("done|done|16\nfailed|failed|0\npaused|done|12\nqueued|done|12", `SELECT name, state, trials_done FROM pgdyno.sweeps WHERE sample IS NULL ORDER BY 1`)
	db.Expect("2", `SELECT count(statement) FROM pgdyno.recommend('done')`)
	db.ExpectTidy()
}

func TestAStoreRestoredFromADumpWorks(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	original := pgtest.Store(t)
	fill(t, original)
	restored := pgtest.Start(t, pgtest.Default, nil).Database(t)
	restored.Restore(original.Dump())
	const results = `SELECT * FROM pgdyno.results ORDER BY sweep, subject, share, memory_kb`
	restored.Expect(original.Text(results), results)
	pgtest.Must(t, migrations.Check(t.Context(), restored.Conn()))
	expectUsable(t, restored)
}

func TestTheScriptInstallsWhatMigrateDoes(t *testing.T) {
	t.Parallel()
	script, err := migrations.Script()
	pgtest.Must(t, err)
	admin := pgtest.Shared(t, pgtest.Default).Database(t)
	owner := admin.NewRole("CREATE")
	owner.Restore(script)
	admin.Restore(script)
	pgtest.Must(t, migrations.Check(t.Context(), owner.Conn()))
	migrated := pgtest.Store(t)
	pgtest.ExpectSameLines(t, "the script's schema", schemaOf(migrated), schemaOf(admin))
	const versions = `SELECT line, version FROM _pgdyno_river.river_migration ORDER BY 2`
	owner.Expect(migrated.Text(versions), versions)
	owner.Exec(`SELECT pgdyno.sweep(rows => 100, rounds => 1)`)
	work(t, owner)
	owner.Expect("done", `SELECT state FROM pgdyno.sweeps`)

	owner.Exec(`UPDATE _pgdyno.installation SET revision = revision + 1`)
	psql := exec.Command(admin.Server.Binaries.Program("psql"), "-X", owner.Conninfo())
	psql.Stdin = strings.NewReader(script)
	out, _ := psql.CombinedOutput()
	pgtest.Contains(t, string(out), "newer pgdyno")
	owner.Expect(fmt.Sprint(sql.Revision+1), `SELECT revision FROM pgdyno.version()`)
}

// Each file in testdata is a filled store as a release left it. Migrate upgrades it, and so does the script.
func TestEveryReleasedStoreUpgrades(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	if *snapshot {
		writeSnapshot(t)
	}
	released, err := filepath.Glob("testdata/revision-*.sql.gz")
	if err != nil || len(released) == 0 {
		t.Fatal("no released store was found", err)
	}
	fresh := schemaOf(pgtest.Store(t))
	script, err := migrations.Script()
	pgtest.Must(t, err)

	for i, path := range slices.Concat(released, released) {
		db := pgtest.Shared(t, pgtest.Default).Database(t)
		db.RestoreSnapshot(path)
		db.Expect("t", `SELECT revision < $1 OR checksum = $2 FROM pgdyno.version()`, fmt.Sprint(sql.Revision), sql.Checksum())
		if t.Failed() {
			t.Fatalf("sql/ has changed since %s was released: raise sql.Revision", path)
		}
		expectSameViews := watchViews(db, "subjects")
		db.Exec(`UPDATE _pgdyno.installation SET checksum = 'so that even the current revision is installed again'`)
		reader := db.NewRole("")
		db.Exec("GRANT USAGE ON SCHEMA pgdyno TO " + reader.User + "; GRANT SELECT ON ALL TABLES IN SCHEMA pgdyno TO " + reader.User + "; GRANT EXECUTE ON FUNCTION pgdyno.sweep TO " + reader.User)
		if i < len(released) {
			db.Install()
		} else {
			db.Restore(script)
		}
		reader.Expect("t|t|4", `SELECT bool_and(has_table_privilege(oid, 'SELECT')), has_function_privilege('pgdyno.sweep'::regproc, 'EXECUTE'),
			(SELECT count(seconds) FROM pgdyno.forecast('done', 1000000)) FROM pg_class WHERE relnamespace = 'pgdyno'::regnamespace`)
		db.Exec("DROP OWNED BY " + reader.User)
		expectSameViews()
		pgtest.ExpectSameLines(t, "the upgraded schema of "+path, fresh, schemaOf(db))
		if i < len(released) {
			expectUsable(t, db)
		}
	}
}

// watchViews makes a user's view on each of ours, which holds on to its columns as they are. The function
// that it returns checks that they still show the same rows.
func watchViews(db *pgtest.DB, more ...string) (expectSame func()) {
	contents := map[string]string{}
	for i, view := range append(more, "results", "trials", "candidates", "targets") {
		db.Exec(fmt.Sprintf("CREATE VIEW mine_%d AS SELECT * FROM pgdyno.%s", i, view))
		query := fmt.Sprintf("SELECT mine::text FROM mine_%d mine ORDER BY 1", i)
		contents[query] = db.Text(query)
	}
	return func() {
		for query, want := range contents {
			db.Expect(want, query)
		}
	}
}

// Revision 2 noted less of a real table than a script needs.
func TestRehearsalsOfRevision2KeepTheirResultsAndGoOn(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	db.RestoreSnapshot("testdata/rehearsals-2.sql.gz")
	db.Exec(`CREATE TABLE told AS SELECT * FROM pgdyno.forecast('sampled', 1000000)`)
	expectSameViews := watchViews(db, "subjects", "samples", "sweeps")
	db.Install()
	expectSameViews()
	// The times come from today's model, which sees that these samples of 3 to 5 ms were mostly start-up.
	db.Expect("t|t|t\nt|t|t", `SELECT today.seconds BETWEEN 2 AND 3.5, told.seconds BETWEEN today.low_seconds AND today.high_seconds,
		(today.index_bytes, today.temp_bytes) = (told.index_bytes, told.temp_bytes)
		FROM told JOIN pgdyno.forecast('sampled', 1000000) today USING (candidate)`)

	db.Exec(`SELECT pgdyno.resume('stopped')`)
	work(t, db)
	db.Expect("done|7", `SELECT state, count(*) FROM pgdyno.sweeps GROUP BY 1`)
	db.Expect("7|0", `SELECT count(DISTINCT name) FILTER (WHERE seconds > 0), count(statement) FROM pgdyno.sweeps, pgdyno.recommend(name)`)
	db.Expect("7", `SELECT count(DISTINCT sweep) FROM pgdyno.warnings WHERE code = 'no_script'`)
	db.Refuses(`SELECT pgdyno.script('copied')`, "has no script")
	db.Expect("", `SELECT name FROM pgdyno.sweeps, pgdyno.gate(name, 'time=1h') WHERE passes`)
	db.Exec(`SELECT pgdyno.extend('hollow', 1)`)
	work(t, db)
	db.Expect("no_script", `SELECT code FROM pgdyno.warnings WHERE sweep = 'hollow' AND concerns = 'real build'`)
	db.Exec(`SELECT pgdyno.drop_sweep('kept')`)
	work(t, db)
	db.ExpectTidy()
}

// This store has a finished and a stopped sweep of each kind.
func TestRehearsalsOfRevision9KeepTheirResultsAndGoOn(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Shared(t, pgtest.Default).Database(t)
	db.RestoreSnapshot("testdata/rehearsals-9.sql.gz")
	db.Exec(`UPDATE _pgdyno.target SET conninfo = $1 WHERE name = 'replica'`, db.Clone().Conninfo())
	// A dump has no roles, and these sweeps were stopped between two steps. So a copy is given its role again, and
	// the release's own functions begin a step.
	db.Exec(fmt.Sprintf(`CREATE ROLE pgdyno_t_e24f41f6c9d2; COMMENT ON ROLE pgdyno_t_e24f41f6c9d2 IS 'from database %s';
		ALTER TABLE pgdyno_scratch.t_e24f41f6c9d2 OWNER TO pgdyno_t_e24f41f6c9d2;
		GRANT USAGE ON SCHEMA pgdyno_scratch TO pgdyno_t_e24f41f6c9d2;
		SELECT pgdyno.resume('stopped-migration')`, db.Name))
	db.Expect("trial", `SELECT kind FROM _pgdyno.step, _pgdyno.begin_step(job_id)`)
	// The three sweeps that now have twins give up their scratch tables, and one of them cannot go on.
	expectSameViews := watchViews(db, "subjects WHERE sweep !~ '^stopped-(choice|migration|source)'",
		"sweeps WHERE name <> 'stopped-migration'", "samples", "queries WHERE sweep <> 'stopped-choice'",
		"definitions('choice')", "indexes('rebuild')")
	const subjects = `SELECT to_jsonb(subjects) - 'scratch_table' FROM pgdyno.subjects ORDER BY sweep, subject`
	subjectsBefore := db.Text(subjects)
	const advice = `SELECT name, subject, candidate, seconds, verdict FROM pgdyno.sweeps, pgdyno.recommend(name)
		WHERE state = 'done' AND sample IS NULL ORDER BY 1, 2`
	adviceBefore := db.Text(advice)
	db.Install()
	expectSameViews()
	db.Expect(subjectsBefore, subjects)
	db.Expect(adviceBefore, advice)
	// Its one index is not picked before it has been compared with none.
	db.Expect("hash (customer)|0.038|f", `SELECT candidate, median_ms, picked FROM pgdyno.queries WHERE sweep = 'stopped-choice'`)
	// The migration has filled in what the planner would.
	db.Expect("", `SELECT sweep FROM _pgdyno.sweep WHERE sweep::text <> _pgdyno.with_consequences(sweep)::text`)
	db.Expect("", `SELECT subject FROM _pgdyno.subject
		WHERE subject::text <> _pgdyno.note_consequences(_pgdyno.get_sweep(sweep_id), id)::text`)

	db.Exec(`SELECT pgdyno.resume(name) FROM pgdyno.sweeps WHERE state = 'paused'`)
	work(t, db)
	db.Expect("stopped-migration|failed|an earlier pgdyno began this migration, and did not run its statements in a twin|Start a new sweep.",
		`SELECT name, state, error, hint FROM pgdyno.sweeps WHERE state <> 'done' OR error IS NOT NULL`)
	db.Expect("stopped-choice|9\nstopped-index|6\nstopped-migration|1\nstopped-rebuild|3\nstopped-sampled|9\nstopped-source|6",
		`SELECT name, trials_done FROM pgdyno.sweeps WHERE name ~ '^stopped' ORDER BY 1`)
	// A copy in a twin is the same as the scratch table that it follows.
	db.Expect("stopped-choice|1\nstopped-source|1", `SELECT sweep, count(DISTINCT (table_rows, index_bytes)) FROM pgdyno.trials
		WHERE sweep ~ '^stopped-(choice|source)' AND candidate IN (SELECT candidate FROM pgdyno.trials first WHERE first.sweep = trials.sweep ORDER BY attempt LIMIT 1)
		GROUP BY 1 ORDER BY 1`)
	db.ExpectTidy()

	db.Refuses(`SELECT pgdyno.extend('migration', 1)`, "with no twin", "Start a new sweep.")
	db.Exec(`SELECT pgdyno.extend('source', 1)`)
	work(t, db)
	db.Expect("done|8|", `SELECT state, trials_done, error FROM pgdyno.sweeps WHERE name = 'source'`)
	// On so small a table a quick machine may need no new index, which leaves nothing to judge or to run.
	const buildsAnIndex = `name NOT IN (SELECT sweep FROM pgdyno.queries WHERE picked AND definition IS NULL)`
	db.Expect("migration\nstopped-migration",
		`SELECT DISTINCT name FROM pgdyno.sweeps, pgdyno.gate(name, 'time=1h') WHERE NOT passes AND `+buildsAnIndex+` ORDER BY 1`)
	db.Refuses(`SELECT pgdyno.script('migration')`, "an earlier pgdyno read it")
	for _, name := range db.Column(`SELECT name FROM pgdyno.sweeps WHERE NOT is_migration AND ` + buildsAnIndex + ` ORDER BY 1`) {
		db.Clone().Restore(db.Text(`SELECT pgdyno.script($1)`, name))
	}
	db.ExpectTidy()
}

func TestStoppedSweepsThatNowNeedTwinsSaySoToARoleThatMayMakeNone(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	// Not on the server of the test above, whose role would be taken for this copy's.
	owner := pgtest.Shared(t, 14).Database(t).NewRole("CREATE")
	owner.RestoreSnapshot("testdata/rehearsals-9.sql.gz")
	owner.Exec(`UPDATE _pgdyno.target SET conninfo = $1 WHERE name = 'replica'`, owner.Conninfo())
	owner.Install()
	owner.Exec(`SELECT CASE WHEN name ~ 'choice|source' THEN pgdyno.resume(name) ELSE pgdyno.cancel(name) END
		FROM pgdyno.sweeps WHERE state = 'paused'`)
	work(t, owner)
	for _, name := range []string{"stopped-choice", "stopped-source"} {
		pgtest.Contains(t, owner.Text(`SELECT state, trials_done, error, hint FROM pgdyno.sweeps WHERE name = $1`, name),
			"failed|1|", "needs a twin", "CREATEDB CREATEROLE")
	}
	owner.ExpectTidy()
}

// From 18 on NOT NULL constraints have names, which a dump of an older server does not carry.
var notNullName = regexp.MustCompile(`CONSTRAINT \w+_not_null\d* `)

func schemaOf(db *pgtest.DB) string {
	return notNullName.ReplaceAllString(db.Dump("--schema-only", "--no-owner", "--no-privileges", "--schema=*pgdyno", "--schema=_pgdyno_river"), "")
}

// The oldest server's dump restores on all the others.
func writeSnapshot(t *testing.T) {
	db := pgtest.Shared(t, 14).Store(t)
	fill(t, db)
	db.Exec(`UPDATE _pgdyno.server SET build = NULL`)
	file, err := os.Create(fmt.Sprintf("testdata/revision-%d.sql.gz", sql.Revision))
	pgtest.Must(t, err)
	packed := gzip.NewWriter(file)
	_, err = io.WriteString(packed, db.Dump("--no-owner"))
	pgtest.Must(t, errors.Join(err, packed.Close(), file.Close()))
}
