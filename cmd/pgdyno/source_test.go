//go:build unix

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

const readerPassword = "s3cret-of-the-reader"

// shop has a partitioned table whose index needs an enum, a domain, an ICU collation, an extension and a function.
func shop(rows int) string {
	return fmt.Sprintf(`
		CREATE EXTENSION citext; CREATE SCHEMA app;
		CREATE TYPE app.state AS ENUM ('new', 'paid', 'sent');
		CREATE DOMAIN app.sku AS text CHECK (VALUE ~ '^s');
		CREATE COLLATION app.german (provider = icu, locale = 'de-DE');
		CREATE FUNCTION app.tidy(text) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT lower(btrim($1))';
		CREATE TABLE orders (id int, state app.state, sku app.sku, town text COLLATE app.german, mail citext, note text, card text, at timestamptz)
		    PARTITION BY RANGE (id);
		CREATE TABLE orders_old PARTITION OF orders FOR VALUES FROM (0) TO (%[1]d / 2);
		CREATE TABLE orders_new PARTITION OF orders DEFAULT;
		INSERT INTO orders SELECT n, (enum_range(NULL::app.state))[1 + n %% 3], 's' || n %% 1000, md5((n %% 997)::text), n || '@Example.com', ' Note ' || n %% 50,
		    repeat('4111', n %% 20), now() FROM generate_series(1, %[1]d) n;
		CREATE ROLE reader LOGIN PASSWORD '%s'; GRANT USAGE ON SCHEMA app TO reader; GRANT SELECT ON orders TO reader`, rows, readerPassword)
}

const shopIndex = "CREATE INDEX wide ON orders (state, town, sku, mail, app.tidy(note));"

func readerURL(db *pgtest.DB) string {
	return fmt.Sprintf("postgres://reader:%s@127.0.0.1:%d/%s", readerPassword, db.Server.Port(), db.Name)
}

func TestFromAStandbyOntoAnEmptyServerOfAnotherVersion(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	primary := pgtest.Start(t, 17, nil).Database(t)
	primary.Exec(shop(40000))
	standby := primary.Standby(nil)
	store, sameVersion := pgtest.Start(t, 18, nil).Store(t), pgtest.Start(t, 17, nil).Database(t)
	c := cliOn(t, store)
	command := []string{"run", "--source", readerURL(standby), "--ddl-file", writeFile(t, "V7__orders.sql", shopIndex), "--rounds", "1"}

	run := c.exits(0, append(command, "--name", "newer", "--sample", "20%", "--fail-over", "time=10m,blocking=5m", "--format", "markdown")...)
	pgtest.Contains(t, strings.Join(strings.Fields(run.stderr.String()), " "),
		"rows of public.orders leave it for the target store, with the values of id, state, sku, town, mail, note.")
	pgtest.Contains(t, run.stdout.String(), "**Passes:**", "The times are for the source", "version (17.", "| line 1 ", "The source is a standby")
	if strings.Contains(run.stdout.String()+run.stderr.String()+store.Dump(), readerPassword) {
		t.Error("the password was printed or stored")
	}

	c.run(append(command, "--name", "same", "--target", sameVersion.Conninfo(), "--vary", "maintenance_work_mem=64MB")...)
	primary.Restore(c.run("report", "newer", "--format", "sql"))
	store.Expect("t", `SELECT abs(index_bytes / $1::float8 - 1) < 0.02 FROM pgdyno.results WHERE sweep = 'same'`,
		primary.Text(`SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree('wide')`))
	for _, target := range []*pgtest.DB{store, sameVersion} {
		target.ExpectTidy()
		target.Expect("plpgsql", `SELECT extname FROM pg_extension UNION ALL SELECT rolname FROM pg_roles WHERE rolname ~ '^pgdyno'`)
	}
}

func TestAFrozenRunnerHoldsNothingOnTheSource(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	store := pgtest.Start(t, pgtest.Default, nil).Store(t)
	source := store.Server.Database(t)
	source.Exec(`CREATE TABLE t AS SELECT n AS id, repeat('x', 1000) AS wide FROM generate_series(1, 20000) n`)
	store.Exec(`SELECT pgdyno.sweep(name => 's', source => $1, ddl => 'CREATE INDEX ON t (id)', rounds => 1, vary => '{"work_mem": "1MB"}')`, source.Conninfo())
	// The plan reads the table too, so the lock is taken only when the twin is made.
	store.Exec(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
		CREATE TRIGGER hold AFTER UPDATE ON _pgdyno.dataset FOR EACH ROW WHEN (NEW.has_twin AND NOT OLD.has_twin) EXECUTE FUNCTION hold();
		SELECT pg_advisory_lock(1)`)
	runner := cliOn(t, store).start("work", "--until-idle")
	const waiting = `SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = $1`
	store.Await("1", waiting, "advisory")
	source.Exec(`BEGIN; LOCK t`)
	store.Exec(`SELECT pg_advisory_unlock(1)`)
	store.Await("1", waiting, "relation")
	pgtest.Must(t, runner.Process.Signal(syscall.SIGSTOP))
	source.Exec(`COMMIT`)

	const holding = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'`
	source.Await("1", holding+` AND wait_event = 'ClientWrite'`)
	source.Await("0", holding+` AND state <> 'idle'`)
	pgtest.Must(t, runner.Process.Signal(syscall.SIGCONT))
	runner.wait()
	store.Expect("done|", `SELECT state, error FROM pgdyno.sweeps`)
	store.Expect("20000", `SELECT table_rows FROM pgdyno.results`)
}
